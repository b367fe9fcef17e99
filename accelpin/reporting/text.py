"""Findings and plans, for people."""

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
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What CI runners take for a command when they see it in a log.
_COMMAND = re.compile(r"^\s*::|##(?=\w*\[)")
_LONGEST = 2000
_WIDEST_COLUMN = 60
_MOST_SEPARATE_ROWS = 3


def clean(line: str) -> str:
    """Make one line safe to show: users' text stays text, and credentials stay hidden."""
    line = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], redact(line[: 20 * _LONGEST]))
    line = _COMMAND.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):x}", line)
    return line if len(line) <= _LONGEST else line[:_LONGEST] + "..."


def finding_lines(finding: Finding, quoted: str | None = None) -> Iterator[str]:
    """`quoted` is the text of the line that the finding is about."""
    where = str(finding.origin or "")
    named = not where or any(line.startswith(where) for line in (finding.message, *finding.details))
    location = "" if named and quoted is None else f"{where}: "
    accel = f" ({finding.accel})" if finding.accel else ""
    yield f"{finding.severity.value}[{finding.code.value}]{accel}: {location}{finding.message}"
    if quoted is not None:
        yield f"  | {quoted.strip()}"
    yield from (f"  {line}" for line in finding.details)
    if finding.hint:
        yield f"  hint: {finding.hint}"
    if finding.fix:
        yield f"  {finding.fix.text}"


def adapted_lines(changes: Sequence[Change]) -> Iterator[str]:
    """The table of what --adapt has changed. Many lines skipped for one reason share a row."""
    groups: dict[object, list[Change]] = {}
    for change in changes:
        key = change if change.new else (change.why, change.lacks)
        groups.setdefault(key, []).append(change)
    rows = []
    for group in groups.values():
        if len(group) <= _MOST_SEPARATE_ROWS:
            rows += [(str(c.origin), f"{c.old} -> {c.new or SKIPPED}", c) for c in group]
        else:
            names = join_first([str(change.package or change.origin) for change in group], 1)
            rows.append((f"{len(group)} lines", f"{names} -> {SKIPPED}", group[0]))
    origin_width = min(_WIDEST_COLUMN, max(len(origin) for origin, _, _ in rows))
    edit_width = min(_WIDEST_COLUMN, max(len(edit) for _, edit, _ in rows))
    yield "Adapted:"
    for origin, edit, change in rows:
        yield f"  {origin:{origin_width}}  {edit:{edit_width}}  {change.why}".rstrip()
        if change.lacks:
            yield f"  {'':{origin_width}}    {change.lacks}"


def platform_line(platform: Platform) -> str:
    sdk = f", SDK {platform.sdk} ({platform.sdk_reason})" if platform.sdk else ""
    return f"Platform: {platform.name} ({platform.reason}){sdk}"


def change_lines(plan: Plan) -> Iterator[str]:
    """List what leaves and what comes."""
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
    """Say which row was used and how many packages came from where."""
    incoming, resolution = plan.incoming, plan.resolution
    sdk = f", SDK {resolution.sdk}" if resolution.sdk else ""
    if incoming:
        verb = "Installed" if done else "Would install"
        yield f"{verb} {count(len(incoming), 'package')} for {platform.name}{sdk}"
    else:
        yield f"Nothing to install for {platform.name}{sdk}"
    if plan.removals:
        yield f"  {'removed' if done else 'would remove'}: {join_first(plan.removals, 12)}"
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
    """Say what a lock holds."""
    terms = lock.metadata
    assert terms
    sdk, location = (
        f", SDK {terms.sdk}" if terms.sdk else "",
        f" in {lock.file}" * (lock.file != "-"),
    )
    yield f"Locked {count(len(lock.packages), 'package')} for {terms.accel}{sdk}{location}"
    if terms.row:
        yield f"  row: {terms.row}"
    by_source: dict[str, list[str]] = {}
    for entry in lock.packages:
        by_source.setdefault(str(entry.source), []).append(str(entry))
    yield from _source_lines(by_source, {})
    if terms.image:
        yield f"  from the image: {', '.join(f'{n} {v}' for n, v in terms.image.items())}"


def _source_lines(
    by_source: Mapping[str, list[str]], locations: Mapping[str, str]
) -> Iterator[str]:
    for source in sorted(by_source, key=lambda name: (name == PUBLIC, name)):
        names = by_source[source]
        location = "a URL or path" if source == DIRECT else locations.get(source, source)
        listed = "" if source == PUBLIC else f": {', '.join(names)}"
        yield f"  {len(names)} from {location}{listed}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
