"""For `check --fix` without --resolve: fit versions to the rows in the rules."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.adapt.changes import Changes
from accelpin.models.findings import Code
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import Row
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rows import Rows
from accelpin.policy.versions import (
    could_satisfy,
    lowest_version,
    named_version,
    nearest_first,
    relaxed,
    with_specifier,
)
from accelpin.resolution.messages import describe_row


def relax_to_limits(
    checker: RequirementChecker, lines: Sequence[RequirementLine], changes: Changes
) -> None:
    """Loosen the lines that contradict a limit of the preferred row, such as numpy<2."""
    policy = checker.evaluator.policy
    # As in a resolution, the limits apply only together with the stack.
    names = [line.name for line in lines if line.name]
    if not any(name in policy.row_members or policy.binding(name) for name in names):
        return
    for line in lines:
        assert line.name
        limit = checker.conflicting_limit(line.name, line.specifier)
        if limit is None:
            continue
        specifier = relaxed(line.specifier) & limit.specifier
        if not specifier.is_unsatisfiable():
            why = f"the vendor's packages for {policy.platform} require {limit}"
            changes.record(line, with_specifier(line, specifier), why)


def move_to_nearest_row(
    checker: RequirementChecker, lines: Sequence[RequirementLine], changes: Changes, *, pin: bool
) -> None:
    """Loosen the lines on the stack that the nearest row cannot satisfy, or `pin` them to it."""
    policy = checker.evaluator.policy
    lines = [
        line for line in lines if line.name in policy.row_members and named_version(line.specifier)
    ]
    if not any(line.guessed or _matches_no_row(checker, line) for line in lines):
        return
    row = _nearest_row(checker, lines)
    for line in lines:
        assert line.name
        listed = row.members.get(line.name, ())
        if any(could_satisfy(line.specifier, version) for version in listed):
            continue
        specifier = relaxed(line.specifier)
        matching = [version for version in listed if could_satisfy(specifier, version)]
        if listed and not matching:
            continue  # its minimum is above the row, and a minimum is never removed
        if pin and matching:
            specifier = SpecifierSet(f"=={matching[0]}")
        why = f"the nearest match is {describe_row(policy, row)}"
        changes.record(line, with_specifier(line, specifier), why)


def _matches_no_row(checker: RequirementChecker, line: RequirementLine) -> bool:
    return any(finding.code is Code.NO_ROW for finding in checker.line(line))


def _nearest_row(checker: RequirementChecker, lines: Sequence[RequirementLine]) -> Row:
    """Return the row that is nearest to the anchor's line, or else to another line."""
    policy = checker.evaluator.policy
    listed = Rows(policy, checker.evaluator.selected.sdk).listed()
    # If no SDK is given, only the rows of the preferred SDK are used.
    rows = [selected.row for selected in listed if selected.sdk == listed[0].sdk]
    for line in sorted(lines, key=lambda line: line.name != policy.anchor):
        assert line.name
        by_version: dict[Version, Row] = {}
        for row in rows:
            if line.name in row.members:
                by_version.setdefault(lowest_version(row.members[line.name][0]), row)
        wanted = named_version(line.specifier)
        if wanted and by_version:
            return by_version[nearest_first(by_version, wanted)[0]]
    return rows[0]
