"""What an install would overwrite or hide, found before anything is changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from accelpin.host.installed import recorded_files
from accelpin.install.destination import Destination
from accelpin.install.stage import Staged, refused
from accelpin.model.errors import Refused
from accelpin.model.filenames import is_module
from accelpin.model.findings import Code, Finding, note, some, warning
from accelpin.model.plan import Action, Pin, Plan
from accelpin.model.target import Environment, Installed, Target
from accelpin.policy.rewrite import Refusal
from accelpin.policy.rules import Policy


def check_overlaps(policy: Policy, staged: Sequence[Staged], environment: Environment) -> None:
    """Refuse a wheel that would overwrite or shadow a module of the stack, whatever its name."""
    kept = filter(None, map(environment.kept, environment.stack))
    owned = {package.name: list(recorded_files(package)) for package in kept}
    owned.update({s.pin.name: list(s.paths) for s in staged if policy.pin(s.pin.name)})
    owners = {path: name for name, paths in owned.items() for path in paths if is_module(path)}
    problems: list[Finding] = []
    for item in staged:
        name = item.pin.name
        shared = [path for path in item.paths if owners.get(path, name) != name]
        shared = [path for path in shared if not policy.pin(name) or environment.kept(owners[path])]
        if shared and not policy.waiver(name):
            reason = f"it would overwrite files of {owners[shared[0]]}: {some(shared, 3)}"
            hint = f"do without {name}; --allow {name} installs the rest of its files"
            problems += _protected(policy, item.pin, reason, hint)
    if problems:
        raise Refused(*problems)


def check_search_path(
    policy: Policy, plan: Plan, environment: Environment, destination: Destination
) -> list[Finding]:
    """Look at the copies that will not be removed: those elsewhere, and the unrecorded."""
    findings: list[Finding] = []
    target = destination.target
    for step in plan.steps:
        if step.pin and step.old and step.action is Action.REPLACE:
            findings += _other_copy(policy, step.pin, step.old, destination)
        elif step.pin and step.action is Action.INSTALL and not environment.upgrade_stack:
            findings += _unrecorded(policy, step.pin, environment, target)
    errors = [finding for finding in findings if finding.is_error]
    if errors:
        raise Refused(*errors)
    return findings


def _other_copy(
    policy: Policy, pin: Pin, old: Installed, destination: Destination
) -> Iterator[Finding]:
    folder, path = old.info.parent, destination.search_path
    if destination.holds(old):
        return
    if destination.site not in path or path.index(folder) > path.index(destination.site):
        message = f"{old} stays in {folder}, outside the environment; {pin} comes before it"
        yield note(Code.SHADOWED, message, package=pin.name)
        return
    reason = f"{old} in {folder} comes earlier on the target's path, and would still be imported"
    hint = "take that folder out of PYTHONPATH"
    if policy.pin(pin.name):
        yield from _protected(policy, pin, reason, hint)
    else:
        yield warning(Code.SHADOWED, reason, package=pin.name, hint=hint)


def _unrecorded(
    policy: Policy, pin: Pin, environment: Environment, target: Target
) -> Iterator[Finding]:
    """A hand-built member may be importable without any metadata."""
    names = {pin.name, *policy.rivals(pin.name)}
    if not policy.pin(pin.name) or names & set(environment.installed):
        return
    folders = (folder / name.replace("-", "_") for folder in target.search_path for name in names)
    found: Path | None = next((f for f in folders if (f / "__init__.py").is_file()), None)
    if found:
        reason = f"{found} is already importable, although {pin.name} is not recorded as installed"
        yield from _protected(policy, pin, reason, "if it is to be replaced, pass --upgrade-stack")


def _protected(policy: Policy, pin: Pin, reason: str, hint: str) -> tuple[Finding, ...]:
    return refused(policy, pin, Refusal(Code.STACK_PROTECTED, reason, hint)).findings
