"""What an install would overwrite or hide, found before anything is changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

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
    policy: Policy, staged: Sequence[PreparedWheel], environment: Environment
) -> None:
    """Refuse a wheel that would overwrite or shadow a module of the stack, whatever its name."""
    kept = filter(None, map(environment.kept, environment.stack))
    owned = {package.name: list(recorded_files(package)) for package in kept}
    owned.update({s.package.name: list(s.paths) for s in staged if policy.binding(s.package.name)})
    owners = {path: name for name, paths in owned.items() for path in paths if is_module(path)}
    problems: list[Finding] = []
    for item in staged:
        name = item.package.name
        shared = [path for path in item.paths if owners.get(path, name) != name]
        shared = [
            path for path in shared if not policy.binding(name) or environment.kept(owners[path])
        ]
        if shared and not policy.content_allowance(name):
            reason = f"it would overwrite files of {owners[shared[0]]}: {join_first(shared, 3)}"
            hint = f"do without {name}; --allow {name} installs the rest of its files"
            problems += _protected(policy, item.package, reason, hint)
    if problems:
        raise PolicyError(*problems)


def check_search_path(
    policy: Policy, plan: Plan, environment: Environment, destination: Destination
) -> list[Finding]:
    """Look at the copies that will not be removed: those elsewhere, and the unrecorded."""
    findings: list[Finding] = []
    target = destination.target
    for step in plan.steps:
        if step.package and step.old and step.action is Action.REPLACE:
            findings += _other_copy(policy, step.package, step.old, destination)
        elif step.package and step.action is Action.INSTALL and not environment.upgrade_stack:
            findings += _unrecorded(policy, step.package, environment, target)
    errors = [finding for finding in findings if finding.is_error]
    if errors:
        raise PolicyError(*errors)
    return findings


def _other_copy(
    policy: Policy, package: ResolvedPackage, old: InstalledPackage, destination: Destination
) -> Iterator[Finding]:
    directory, path = old.info.parent, destination.search_path
    if destination.holds(old):
        return
    if destination.site not in path or path.index(directory) > path.index(destination.site):
        message = f"{old} stays in {directory}, outside the environment; {package} comes before it"
        yield note(Code.SHADOWED, message, package=package.name)
        return
    reason = f"{old} in {directory} comes earlier on the target's path, and would still be imported"
    hint = "take that folder out of PYTHONPATH"
    if policy.binding(package.name):
        yield from _protected(policy, package, reason, hint)
    else:
        yield warning(Code.SHADOWED, reason, package=package.name, hint=hint)


def _unrecorded(
    policy: Policy, package: ResolvedPackage, environment: Environment, target: TargetPython
) -> Iterator[Finding]:
    """A hand-built member may be importable without any metadata."""
    names = {package.name, *policy.conflicting_names(package.name)}
    if not policy.binding(package.name) or names & set(environment.installed):
        return
    directories = (
        directory / name.replace("-", "_") for directory in target.search_path for name in names
    )
    found: Path | None = next((f for f in directories if (f / "__init__.py").is_file()), None)
    if found:
        reason = (
            f"{found} is already importable, although {package.name} is not recorded as installed"
        )
        yield from _protected(
            policy, package, reason, "if it is to be replaced, pass --upgrade-stack"
        )


def _protected(
    policy: Policy, package: ResolvedPackage, reason: str, hint: str
) -> tuple[Finding, ...]:
    rejection = Rejection(Code.STACK_PROTECTED, reason, hint)
    return (rejection.install_error(package.name, policy.platform, package.origin, package.chain),)
