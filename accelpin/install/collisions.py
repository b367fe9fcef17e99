"""Find what an install would overwrite or shadow, before anything is changed."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.utils import NormalizedName

from accelpin.environment.installed import recorded_files
from accelpin.install.destination import Destination
from accelpin.install.prepare import PreparedWheel
from accelpin.models.errors import PolicyError
from accelpin.models.filenames import is_module
from accelpin.models.findings import Code, Finding, join_first, note, warning
from accelpin.models.plan import Action, Plan, ResolvedPackage
from accelpin.models.target import Environment, InstalledPackage, TargetPython
from accelpin.policy.rejections import Rejection
from accelpin.policy.rules import Policy


def check_overlaps(
    policy: Policy, wheels: Sequence[PreparedWheel], environment: Environment
) -> None:
    """Refuse any wheel that would overwrite or shadow a module of a vendor package."""
    owners = _vendor_modules(policy, wheels, environment)
    errors = []
    for wheel in wheels:
        name = wheel.package.name
        shared = [path for path in wheel.paths if path in owners and owners[path] != name]
        if shared and policy.binding(name):
            # Vendor packages that are installed together may share modules.
            shared = [path for path in shared if environment.kept(owners[path])]
        if shared and not policy.content_allowance(name):
            reason = f"it would overwrite files of {owners[shared[0]]}: {join_first(shared, 3)}"
            hint = f"do not install {name}, or pass --allow {name} to install its other files"
            errors.append(_stack_protected(policy, wheel.package, reason=reason, hint=hint))
    if errors:
        raise PolicyError(*errors)


def _vendor_modules(
    policy: Policy, wheels: Sequence[PreparedWheel], environment: Environment
) -> dict[str, NormalizedName]:
    """Return the owner of each module of the vendor packages, installed or about to be."""
    files: dict[NormalizedName, list[str]] = {}
    for name in environment.stack:
        if package := environment.kept(name):
            files[package.name] = list(recorded_files(package))
    for wheel in wheels:
        if policy.binding(wheel.package.name):
            files[wheel.package.name] = list(wheel.paths)
    return {path: name for name, paths in files.items() for path in paths if is_module(path)}


def check_search_path(
    policy: Policy, plan: Plan, environment: Environment, destination: Destination
) -> list[Finding]:
    """Report the copies that will not be removed: in other directories, or without metadata."""
    findings = []
    for step in plan.steps:
        finding = None
        if step.package and step.old and step.action is Action.REPLACE:
            finding = _check_old_copy(policy, step.package, old=step.old, destination=destination)
        elif step.package and step.action is Action.INSTALL and not environment.upgrade_stack:
            finding = _check_copy_without_metadata(
                policy, step.package, environment=environment, target=destination.target
            )
        if finding:
            findings.append(finding)
    errors = [finding for finding in findings if finding.is_error]
    if errors:
        raise PolicyError(*errors)
    return findings


def _check_old_copy(
    policy: Policy, package: ResolvedPackage, *, old: InstalledPackage, destination: Destination
) -> Finding | None:
    if destination.contains(old):
        return None
    directory = old.info.parent
    site = destination.site
    search_path = destination.search_path
    earlier = search_path[: search_path.index(site)] if site in search_path else []
    if directory not in earlier:
        message = (
            f"{old} stays in {directory}, outside the environment; {package} is imported instead"
        )
        return note(Code.SHADOWED, message, package=package.name)
    reason = f"{old} in {directory} comes earlier on sys.path, and would still be imported"
    hint = "remove that directory from PYTHONPATH"
    if old.egg:
        hint = f"remove it from PYTHONPATH, or from the .pth file in {old.location} that lists it"
    if policy.binding(package.name):
        return _stack_protected(policy, package, reason=reason, hint=hint)
    return warning(Code.SHADOWED, reason, package=package.name, hint=hint)


def _check_copy_without_metadata(
    policy: Policy, package: ResolvedPackage, *, environment: Environment, target: TargetPython
) -> Finding | None:
    """A vendor package that the user has built may be importable without any metadata."""
    names = {package.name, *policy.conflicting_names(package.name)}
    if not policy.binding(package.name) or not names.isdisjoint(environment.installed):
        return None
    for directory in target.search_path:
        for name in names:
            path = directory / name.replace("-", "_")
            if (path / "__init__.py").is_file():
                reason = (
                    f"{path} is already importable, "
                    f"although {package.name} is not recorded as installed"
                )
                hint = "to replace it, pass --upgrade-stack"
                return _stack_protected(policy, package, reason=reason, hint=hint)
    return None


def _stack_protected(
    policy: Policy, package: ResolvedPackage, *, reason: str, hint: str
) -> Finding:
    rejection = Rejection(Code.STACK_PROTECTED, reason, hint)
    return rejection.install_error(package.name, policy.platform, package.origin, package.chain)
