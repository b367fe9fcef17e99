"""Resolve the vendor packages that are installed, to move them to another SDK or to repair them."""

from __future__ import annotations

from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.config.options import with_requirements
from accelpin.models.errors import usage_error
from accelpin.models.metadata import format_requirement
from accelpin.models.plan import Resolution
from accelpin.operations.resolve import Resolved, resolve_inputs
from accelpin.session import Session


def resolve_installed_stack(session: Session) -> Resolved:
    """Resolve as if the user had named the installed vendor packages."""
    names = _top_level_vendor_packages(session)
    if not names:
        message = (
            f"no requirement was given, and no vendor package for {session.platform.name} "
            "is installed"
        )
        raise usage_error(message, f"name a package, such as {session.policy.anchor or 'NAME'}")
    resolved = _resolve(session, names)
    limits = broken_limits(session, resolved.resolution)
    return _resolve(session, [*names, *limits]) if limits else resolved


def broken_limits(session: Session, resolution: Resolution) -> list[str]:
    """Return the row's limits that an installed package outside the resolution does not meet."""
    limits = session.policy.limits(resolution.row) if resolution.row else []
    broken = []
    for limit in limits:
        name = canonicalize_name(limit.name)
        package = session.environment.installed.get(name)
        if package is None or name in resolution.packages:
            continue
        if not limit.specifier.contains(package.version, prereleases=True):
            broken.append(format_requirement(limit))
    return broken


def _top_level_vendor_packages(session: Session) -> list[str]:
    """Leave out what the others depend on: for another SDK they may need other packages."""
    policy = session.policy
    installed = session.environment.installed
    names = [name for name in sorted(installed) if policy.binding(name)]
    dependencies = {
        canonicalize_name(dependency.name)
        for name in names
        for dependency in policy.dependencies(installed[name].metadata)
    }
    return [name for name in names if name == policy.anchor or name not in dependencies]


def _resolve(session: Session, requirements: list[str]) -> Resolved:
    options = with_requirements(session.options, requirements)
    return resolve_inputs(replace(session, options=options))
