"""Findings, plans and locks as text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from accelpin.models.files import DIRECT, PUBLIC
from accelpin.models.findings import Finding, join_first
from accelpin.models.lock import Lock
from accelpin.models.plan import Action, Plan
from accelpin.models.requirements import SKIPPED, Change
from accelpin.models.rules import Platform
from accelpin.models.target import Environment
from accelpin.models.urls import redact

# Control characters, direction overrides and undecodable bytes.
_UNPRINTABLE = r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# Text that a CI runner treats as a command when it is in a log.
_CI_COMMAND = re.compile(r"^\s*::|##(?=\w*\[)")
_MAX_LINE_LENGTH = 2000
_MAX_REDACTED_LENGTH = 20 * _MAX_LINE_LENGTH  # redact before the cut, which could split a password
_MAX_COLUMN_WIDTH = 60
_MAX_SEPARATE_CHANGES = 3
_MAX_REMOVALS = 12


def clean(line: str) -> str:
    """Make one line safe to print: hide credentials, and escape terminal and CI commands."""
    line = redact(line[:_MAX_REDACTED_LENGTH])
    if not line.isprintable():  # the pattern is slow to compile
        line = re.sub(_UNPRINTABLE, _escape_character, line)
    line = _CI_COMMAND.sub(_escape_last_character, line)
    return line if len(line) <= _MAX_LINE_LENGTH else line[:_MAX_LINE_LENGTH] + "..."


def _escape_character(match: re.Match[str]) -> str:
    return ascii(match[0]).strip("'")


def _escape_last_character(match: re.Match[str]) -> str:
    text = match[0]
    return f"{text[:-1]}\\x{ord(text[-1]):x}"


def finding_lines(finding: Finding, quoted: str | None = None) -> Iterator[str]:
    """Yield a finding's lines. `quoted` is the text of the line that the finding is about."""
    accel = f" ({finding.accel})" if finding.accel else ""
    origin = f"{finding.origin}: " if quoted is not None or _needs_origin(finding) else ""
    yield f"{finding.severity.value}[{finding.code.value}]{accel}: {origin}{finding.message}"
    if quoted is not None:
        yield f"  | {quoted.strip()}"
    yield from (f"  {line}" for line in finding.details)
    if finding.hint:
        yield f"  hint: {finding.hint}"
    if finding.fix:
        yield f"  {finding.fix.text}"


def _needs_origin(finding: Finding) -> bool:
    """The origin is not repeated if a line already starts with it, as in "r.txt:2 asks for"."""
    if finding.origin is None:
        return False
    origin = str(finding.origin)
    return not any(line.startswith(origin) for line in (finding.message, *finding.details))


def adapted_lines(changes: Sequence[Change]) -> Iterator[str]:
    """Yield a table of what --adapt has changed."""
    table = list(_adapted_table(changes))
    origin_width = min(_MAX_COLUMN_WIDTH, max(len(origin) for origin, _, _ in table))
    edit_width = min(_MAX_COLUMN_WIDTH, max(len(edit) for _, edit, _ in table))
    yield "Adapted:"
    for origin, edit, change in table:
        yield f"  {origin:{origin_width}}  {edit:{edit_width}}  {change.why}".rstrip()
        if change.lacks:
            yield f"  {'':{origin_width}}    {change.lacks}"


def _adapted_table(changes: Sequence[Change]) -> Iterator[tuple[str, str, Change]]:
    """Yield the origin and the edit of each change, or of many lines skipped for one reason."""
    groups: dict[object, list[Change]] = {}
    for change in changes:
        key = change if change.new else (change.why, change.lacks)
        groups.setdefault(key, []).append(change)
    for group in groups.values():
        if len(group) > _MAX_SEPARATE_CHANGES:
            names = join_first([str(change.package or change.origin) for change in group], 1)
            yield f"{len(group)} lines", f"{names} -> {SKIPPED}", group[0]
            continue
        for change in group:
            yield str(change.origin), f"{change.old} -> {change.new or SKIPPED}", change


def platform_line(platform: Platform) -> str:
    """Return the platform and the SDK, each with why it was chosen."""
    sdk = f", SDK {platform.sdk} ({platform.sdk_reason})" if platform.sdk else ""
    return f"Platform: {platform.name} ({platform.reason}){sdk}"


def change_lines(plan: Plan) -> Iterator[str]:
    """Yield a `-` line for each package that is removed, and a `+` line for each installed."""
    for step in plan.steps:
        if step.action is Action.KEEP:
            continue
        if step.old:
            yield f"- {step.name}=={step.old.version}"
        if step.package and step.package.file:
            yield f"+ {step.name}=={step.package.version} ({step.package.file.source})"


def summary_lines(
    plan: Plan,
    platform: Platform,
    environment: Environment,
    locations: Mapping[str, str],
    done: bool,
) -> Iterator[str]:
    """Yield the summary of an install: its row, and how many packages each source gave."""
    incoming = plan.incoming
    resolution = plan.resolution
    sdk = f", SDK {resolution.sdk}" if resolution.sdk else ""
    if incoming:
        verb = "Installed" if done else "Would install"
        yield f"{verb} {count(len(incoming), 'package')} for {platform.name}{sdk}"
    else:
        yield f"Nothing to install for {platform.name}{sdk}"
    if plan.removals:
        verb = "removed" if done else "would remove"
        yield f"  {verb}: {join_first(plan.removals, _MAX_REMOVALS)}"
    if resolution.row:
        yield f"  row: {resolution.row.id}"
    by_source: dict[str, list[str]] = {}
    for resolved, file in incoming:
        by_source.setdefault(file.source, []).append(str(resolved))
    yield from _source_lines(by_source, locations)
    kept = [step for step in plan.steps if step.action is Action.KEEP]
    if kept:
        yield f"  {len(kept)} already installed"
    for step in kept:
        if member := environment.stack.get(step.name):
            yield f"  kept: {member.installed} ({member.provenance.value}: {member.reason})"


def lock_lines(lock: Lock) -> Iterator[str]:
    """Yield the summary of a lock that accelpin has written."""
    metadata = lock.metadata
    assert metadata
    sdk = f", SDK {metadata.sdk}" if metadata.sdk else ""
    file = "" if lock.file == "-" else f" in {lock.file}"
    yield f"Locked {count(len(lock.packages), 'package')} for {metadata.accel}{sdk}{file}"
    if metadata.row:
        yield f"  row: {metadata.row}"
    by_source: dict[str, list[str]] = {}
    for entry in lock.packages:
        by_source.setdefault(str(entry.source), []).append(str(entry))
    yield from _source_lines(by_source, {})
    if metadata.image:
        packages = [f"{name} {version}" for name, version in metadata.image.items()]
        yield f"  from the image: {', '.join(packages)}"


def _source_lines(
    by_source: Mapping[str, list[str]], locations: Mapping[str, str]
) -> Iterator[str]:
    for source in sorted(by_source, key=lambda name: (name == PUBLIC, name)):
        names = by_source[source]
        location = "a URL or path" if source == DIRECT else locations.get(source, source)
        listed = "" if source == PUBLIC else f": {', '.join(names)}"
        yield f"  {len(names)} from {location}{listed}"


def count(number: int, noun: str) -> str:
    """Return a number and a noun, such as "1 file" or "2 files"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
