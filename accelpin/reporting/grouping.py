"""Combine the errors that one rule causes, such as for the nvidia-* lines of `pip freeze`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from accelpin.models.findings import Code, Finding, FixKind, Origin

_SMALLEST_GROUP = 3


def grouped(findings: Sequence[Finding]) -> list[Finding]:
    """Group findings for text output. The formats for programs keep one finding for each line."""
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        groups.setdefault(_group_key(finding) or position, []).append(finding)
    result = []
    for group in groups.values():
        if len(group) >= _SMALLEST_GROUP:
            result.append(_combine(group))
        else:
            result.extend(group)
    return result


def _group_key(finding: Finding) -> tuple[object, ...] | None:
    """Return None for a finding that stays separate, such as one with its own replacement."""
    rule = finding.rule
    if finding.code is not Code.DENIED_PACKAGE or rule is None or rule.instead:
        return None
    file = finding.origin.file if finding.origin else None
    return rule.id, rule.file, file, finding.severity, finding.accel, finding.group_hint


def _combine(group: Sequence[Finding]) -> Finding:
    first = group[0]
    rule = first.rule
    assert rule
    message = f"{len(group)} packages are denied by {rule}"
    details = [f"{finding.origin}: {finding.package}" for finding in group]
    if rule.reason:
        details.append(f"for each of them: {rule.reason}")
    hints = ("remove these requirements", rule.advice, "--allow NAME installs one anyway")
    fix = first.fix
    if fix and fix.kind is FixKind.REWRITE:
        fix = replace(fix, text="--adapt skips them")
    return replace(
        first,
        message=message,
        details=tuple(details),
        origin=Origin(first.origin.file) if first.origin else None,
        package=None,
        hint=first.group_hint or "; ".join(filter(None, hints)),
        fix=fix,
    )
