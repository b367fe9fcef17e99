"""Findings and plans, for people."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from accelpin.model.files import DIRECT, PUBLIC
from accelpin.model.findings import Finding
from accelpin.model.plan import Action, Plan
from accelpin.model.rules import Platform
from accelpin.model.target import Environment
from accelpin.model.urls import redact

# Control characters, direction overrides and undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST = 2000


def clean(line: str) -> str:
    """Make one line safe to show: users' text stays text, and credentials stay hidden."""
    line = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], redact(line[: 20 * _LONGEST]))
    return line if len(line) <= _LONGEST else line[:_LONGEST] + "..."


def finding_lines(finding: Finding) -> Iterator[str]:
    where = str(finding.origin or "")
    named = not where or any(line.startswith(where) for line in (finding.message, *finding.details))
    place = "" if named else f"{where}: "
    yield f"{finding.severity.value}[{finding.code.value}]: {place}{finding.message}"
    yield from (f"  {line}" for line in finding.details)
    if finding.hint:
        yield f"  hint: {finding.hint}"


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
        if step.pin and step.pin.file:
            yield f"+ {step.name}=={step.pin.version} ({step.pin.file.source})"


def summary_lines(
    plan: Plan, platform: Platform, environment: Environment, places: Mapping[str, str], done: bool
) -> Iterator[str]:
    """Say which row was used and how many packages came from where."""
    incoming, resolution = plan.incoming, plan.resolution
    sdk = f", SDK {resolution.sdk}" if resolution.sdk else ""
    if incoming:
        verb = "Installed" if done else "Would install"
        yield f"{verb} {count(len(incoming), 'package')} for {platform.name}{sdk}"
    else:
        yield f"Nothing to install for {platform.name}{sdk}"
    if resolution.row:
        yield f"  row: {resolution.row.id}"
    by_source: dict[str, list[str]] = {}
    for pin, file in incoming:
        by_source.setdefault(file.source, []).append(str(pin))
    for source in sorted(by_source, key=lambda name: (name == PUBLIC, name)):
        names = by_source[source]
        place = "a URL or path" if source == DIRECT else places.get(source, source)
        listed = "" if source == PUBLIC else f": {', '.join(names)}"
        yield f"  {len(names)} from {place}{listed}"
    kept = [step for step in plan.steps if step.action is Action.KEEP]
    if kept:
        yield f"  {len(kept)} already installed"
    for step in kept:
        if member := environment.stack.get(step.name):
            yield f"  kept: {member.installed} ({member.standing.value}: {member.reason})"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
