"""Without --adapt: add to an error what --adapt would do about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from accelpin.models.findings import Code, Finding, Fix, FixKind
from accelpin.models.requirements import Change


def with_preview(finding: Finding, changes: Iterable[Change]) -> Finding:
    """Return the finding with the change to its line, if there is one."""
    if not finding.is_error:
        return finding
    for change in changes:
        if _answers(change, finding):
            return replace(finding, fix=Fix(FixKind.REWRITE, _describe(change, finding)))
    return finding


def _answers(change: Change, finding: Finding) -> bool:
    """A line can have a requirement and an index, and the command line has many of each."""
    if change.origin != finding.origin:
        return False
    is_about_index = finding.code is Code.FOREIGN_INDEX
    if is_about_index or change.package is None:
        return is_about_index and change.package is None
    return change.origin.line is not None or change.is_about(finding)


def _describe(change: Change, finding: Finding) -> str:
    if finding.code is Code.FOREIGN_INDEX:
        return "--adapt ignores this index"
    if change.new is None:
        return "--adapt skips it"
    if finding.code is Code.FOREIGN_BUILD:
        return f"--adapt uses the nearest {change.package} for this platform"
    return f"--adapt changes it to {change.new}"
