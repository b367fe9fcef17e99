"""Find the installed packages that the rules deny, and the packages that required them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.doctor.fixes import REPAIR
from accelpin.environment.installed import recorded_files
from accelpin.environment.owners import owner_of
from accelpin.models.findings import format_size, join_first
from accelpin.models.health import ERROR, NOTE, OK, Diagnostic
from accelpin.models.metadata import requirements_of
from accelpin.models.target import Environment, InstalledPackage, TargetPython
from accelpin.policy.rules import Policy

Dependents = Mapping[NormalizedName, Sequence[InstalledPackage]]


def leftovers(policy: Policy, environment: Environment, target: TargetPython) -> list[Diagnostic]:
    """Report the denied packages, grouped by the reason why they were installed."""
    denied = [
        package
        for name, package in sorted(environment.installed.items())
        if name not in environment.stack and policy.denial(name)
    ]
    if not denied:
        return [Diagnostic("leftovers", OK, "no packages of another platform")]
    dependents = _dependents(policy, environment)
    groups: dict[tuple[str, bool, str], list[InstalledPackage]] = {}
    for package in denied:
        cause = _why_installed(policy, package, dependents)
        was_allowed = package.record is not None  # accelpin installed it
        groups.setdefault((cause, was_allowed, _fix(package, target)), []).append(package)
    diagnostics = []
    for (cause, was_allowed, fix), packages in groups.items():
        names = tuple(package.name for package in packages)
        size = sum(_size_on_disk(package) for package in packages)
        message = f"{join_first(names, 3)}: {format_size(size)}"
        if was_allowed:
            diagnostics.append(Diagnostic("leftovers", NOTE, f"{message}, installed with --allow"))
        else:
            remove = names if fix == REPAIR else ()
            diagnostics.append(
                Diagnostic("leftovers", ERROR, message, cause=cause, fix=fix, remove=remove)
            )
    return diagnostics


def _fix(package: InstalledPackage, target: TargetPython) -> str:
    """A repair removes only what is the user's, and is in this environment."""
    if owner := owner_of(package, target):
        return f"uninstall with {owner.value}, from {package.location}"
    if target.is_virtual and not package.location.resolve().is_relative_to(target.prefix.resolve()):
        return f"uninstall from {package.location}, which is outside this environment"
    return REPAIR


def _dependents(policy: Policy, environment: Environment) -> Dependents:
    """Return, for each name, the installed packages that require it."""
    dependents: dict[NormalizedName, list[InstalledPackage]] = {}
    for package in environment.installed.values():
        dependencies, _ = requirements_of(package.metadata, policy.markers)
        for dependency in dependencies:
            dependents.setdefault(canonicalize_name(dependency.name), []).append(package)
    return dependents


def _why_installed(policy: Policy, package: InstalledPackage, dependents: Dependents) -> str:
    """Follow the dependents of a package, up to one that the user requested."""
    chain = [package]
    while True:
        candidates = [other for other in dependents.get(chain[-1].name, ()) if other not in chain]
        if not candidates:
            break
        allowed = [other for other in candidates if not policy.denial(other.name)]
        chain.append(allowed[0] if allowed else candidates[0])
        if _was_requested(chain[-1]):
            break
    if len(chain) > 1:
        shown = [other for other in chain[1:] if not policy.denial(other.name)] or [chain[-1]]
        return "required by " + ", which is required by ".join(map(str, shown))
    if _was_requested(package):
        return "requested by name"
    return "installed for a package that has since been removed"


def _was_requested(package: InstalledPackage) -> bool:
    return (package.info / "REQUESTED").exists()


def _size_on_disk(package: InstalledPackage) -> int:
    paths = [package.info.parent / path for path in recorded_files(package)]
    return sum(path.stat().st_size for path in paths if path.is_file())
