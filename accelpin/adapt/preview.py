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
        # Requirements on the command line share an origin, so their names have to match too.
        if change.origin == finding.origin and (change.origin.line or change.is_about(finding)):
            return replace(finding, fix=Fix(FixKind.REWRITE, _describe(change, finding)))
    return finding


def _describe(change: Change, finding: Finding) -> str:
    if change.new is None:
        return "--adapt skips it"
    if finding.code is Code.FOREIGN_BUILD:
        return f"--adapt uses the nearest {change.package} for this platform"
    return f"--adapt changes it to {change.new}"
