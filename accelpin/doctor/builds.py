"""Find installed packages, other than the vendor packages, that are built for another platform."""

from __future__ import annotations

from collections.abc import Iterator

from accelpin.environment.installed import InstalledFiles
from accelpin.models.health import ERROR, Diagnostic
from accelpin.models.target import Environment
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.provenance import installed_distribution
from accelpin.policy.rules import Policy


def foreign_builds(
    policy: Policy, environment: Environment, sdk: str | None
) -> Iterator[Diagnostic]:
    """Evaluate what other tools have installed, as `install` would have."""
    evaluator = Evaluator.for_sdk(policy, sdk, environment)
    for name, package in sorted(environment.installed.items()):
        if name in environment.stack or policy.denial(name):
            continue  # StackAudit reports these
        if package.record and package.record.accel in policy.rules.same_hardware:
            continue  # it was evaluated when it was installed
        evidence = evaluator.foreign_build(installed_distribution(package, InstalledFiles()))
        if evidence and evidence.conclusive:
            yield Diagnostic(
                check=name,
                status=ERROR,
                message=str(package.version),
                cause=f"it is a {evidence.build.title} build ({evidence.reason})",
                fix=f"accelpin uninstall {name}; or, if it works here, pass --allow {name}",
            )
