"""Notice a lock that has lost a package, as after a bad merge."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import CoreMetadata
from accelpin.models.findings import Code, Finding, Origin, warning
from accelpin.models.lock import Lock
from accelpin.models.requirements import RequirementLine
from accelpin.policy.projects import applies
from accelpin.policy.rules import Policy


def lost_requirements(policy: Policy, lock: Lock, lines: Iterable[RequirementLine]) -> list[str]:
    """Describe each of the user's requirements that the lock has no package for."""
    names = [
        line.name for line in lines if line.name and not line.is_virtual and applies(policy, line)
    ]
    return [f"{name} is required, but is not in the lock" for name in _lost(policy, lock, names)]


def lost_dependencies(
    policy: Policy, lock: Lock, packages: Iterable[CoreMetadata]
) -> Iterator[Finding]:
    """Warn about each dependency of a lock's packages that the lock has no package for."""
    for package in packages:
        names = [canonicalize_name(dependency.name) for dependency in policy.dependencies(package)]
        for name in _lost(policy, lock, names):
            yield warning(
                Code.STALE_LOCK,
                f"{package.name} {package.version} requires {name}, which is not in the lock",
                origin=Origin(lock.file),
                package=name,
                hint="unless it was made with --no-deps, update it with `accelpin lock`",
            )


def _lost(policy: Policy, lock: Lock, names: Iterable[NormalizedName]) -> Iterator[NormalizedName]:
    """A package may be absent on purpose: dropped, provided by another, or part of the image."""
    if lock.metadata is None:
        return  # another tool's lock does not say what it has dropped
    known = {package.name for package in lock.packages}
    known.update(NormalizedName(rewrite.package) for rewrite in lock.metadata.rewrites)
    for name in dict.fromkeys(names):
        is_up_to_rules = policy.binding(name) or policy.denial(name)
        if not (name in known or is_up_to_rules or policy.conflicting_names(name)):
            yield name
