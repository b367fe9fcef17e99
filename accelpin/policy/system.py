"""The packages that a vendor's torch or SDK needs, although no metadata says so."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from accelpin.models.findings import Code, Finding, join_first, note
from accelpin.models.rules import SystemRule
from accelpin.policy.rules import Policy


def missing_system_packages(
    policy: Policy, present: Collection[str]
) -> Iterator[tuple[SystemRule, list[str]]]:
    """Yield each rule that has packages which are not `present`, with their names."""
    if policy.anchor not in present:
        return
    for rule in policy.rules.system:
        if names := [name for name in rule.names.items if name not in present]:
            yield rule, names


def system_fix(rule: SystemRule, names: Collection[str]) -> str:
    """Return the command that installs a rule's missing packages."""
    return rule.fix or f"accelpin install {' '.join(names)}"


def system_notes(policy: Policy, present: Collection[str]) -> Iterator[Finding]:
    """Name the missing packages. Only `doctor` can tell whether a system library replaces one."""
    for rule, names in missing_system_packages(policy, present):
        if not rule.library:
            message = f"not installed: {join_first(names)}"
            yield note(Code.ADVICE, message, rule.reason, hint=system_fix(rule, names))
