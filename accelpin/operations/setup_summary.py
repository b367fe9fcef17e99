"""Describe the installs of one `setup` as if they had been a single install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accelpin.models.findings import Code, Finding, as_repeats
from accelpin.models.plan import REPAIR, Action, PlanStep
from accelpin.models.requirements import Change
from accelpin.operations.install import InstallResult
from accelpin.operations.setup_steps import Step


def combined(steps: Sequence[Step], main: Step) -> InstallResult:
    """`main` is the last of the steps that has the project's own request."""
    changes = list(_changes(steps, main))
    repaired = {change.package for change in changes if change.origin == REPAIR}
    findings = [
        finding
        for finding in _other_findings(steps, main)
        if not (finding.code is Code.HELD_BACK and finding.package in repaired)
    ]
    findings += [change.finding for change in changes]
    # In an environment that sees another one's packages, it is usual to hide some of them.
    findings = [as_repeats([f])[0] if f.code is Code.SHADOWED else f for f in findings]
    return replace(
        steps[0].result,
        plan=replace(main.result.plan, steps=_net_plan_steps(steps, main)),
        sources={name: text for step in steps for name, text in step.result.sources.items()},
        findings=tuple(dict.fromkeys(findings)),
        not_inspected=main.result.not_inspected,
    )


def _net_plan_steps(steps: Sequence[Step], main: Step) -> tuple[PlanStep, ...]:
    before = steps[0].result.environment.installed
    by_name = {plan_step.name: plan_step for plan_step in main.result.plan.steps}
    for step in steps:
        for change in step.changes:
            old = before.get(change.name)
            action = Action.REPLACE if old else Action.INSTALL
            if change.package is None:
                action = change.action
            by_name[change.name] = replace(change, old=old, action=action)
    return tuple(by_name[name] for name in sorted(by_name))


def _other_findings(steps: Sequence[Step], main: Step) -> Iterator[Finding]:
    """A step's findings hold unless a later step has replaced the package that they are about."""
    for position, step in enumerate(steps):
        replaced = {change.name for later in steps[position + 1 :] for change in later.changes}
        is_other_request = step.options.inputs != main.options.inputs
        for finding in step.result.findings:
            is_repeat = is_other_request and finding.code is Code.AS_OF
            if not (finding.change or is_repeat or finding.package in replaced):
                yield finding


def _changes(steps: Sequence[Step], main: Step) -> Iterator[Change]:
    """Yield what was adapted. A later step's reason is often only that an earlier one did it."""
    earliest: dict[object, Change] = {}
    for step in steps:
        for change in _changes_of(step):
            earliest.setdefault((change.origin, change.old, change.new), change)
    changes = _changes_of(main)
    of_lines = {change.package for change in changes if change.is_line}
    for change in changes:
        # A project's metadata often repeats the lines of its requirements file.
        is_in_metadata = change.origin == main.options.inputs.origin and not change.is_line
        if not (is_in_metadata and change.package in of_lines):
            yield earliest[change.origin, change.old, change.new]


def _changes_of(step: Step) -> list[Change]:
    return [finding.change for finding in step.result.findings if finding.change]
