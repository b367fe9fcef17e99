"""The merged rules of one platform, each with its layer."""

from __future__ import annotations

import json
import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from typing import TypeVar

from accelpin.models.files import PUBLIC
from accelpin.models.plan import AvailableRow
from accelpin.models.rules import DenyRule, NameRule, Row, Rule, Rules, SourceBinding
from accelpin.models.urls import SafeUrl

R = TypeVar("R", bound=Rule)


def rules_lines(
    rules: Rules, locations: Mapping[str, str], rows: Iterable[Row], verbose: bool
) -> Iterator[str]:
    """`places` has each source's address for the SDK in use. `verbose` adds the evidence."""

    def section(
        title: str, items: Iterable[R], describe: Callable[[R], list[str]]
    ) -> Iterator[str]:
        active = [r for r in items if not isinstance(r, NameRule) or r.build not in native]
        if active:
            yield from ("", title)
        for rule in active:
            yield f"  {rule.id}  [{rule.location}]"
            grounds = (
                [f"evidence: {rule.evidence} ({rule.date})"] if verbose and rule.evidence else []
            )
            for text in filter(None, (*describe(rule), *grounds)):
                yield from _wrapped(text)

    native = rules.stack.native
    yield from section("Sources", rules.sources, lambda s: [_location(locations[s.id])])
    yield from section("Pinned", rules.pinned, _pin)
    yield from section("Stack", [rules.stack] if rules.stack.id else [], lambda _: _stack(rules))
    yield from section("Provided", rules.provides, lambda p: [f"by {', '.join(p.by)}"])
    yield from section("Denied", rules.denied, _denial)
    yield from section("Allowed", rules.allowed, _named)
    yield from section(
        "Optional dependencies", rules.optional, lambda o: [f"of {o.parents}: {o.names}", o.reason]
    )
    yield from section(
        "Overrides",
        rules.overrides,
        lambda o: [f"of {o.parents}: {o.names} -> {o.use or 'dropped'}", o.reason],
    )
    yield from section("Kept once installed", rules.protected, _named)
    yield from section("Needed by the system", rules.system, _named)
    yield from section("Advice", rules.advice, _named)
    yield from section("Rows, in order of preference", rows, _row)
    if queries := list(_queries(rules, locations)):
        yield from ("", "To see what the sources have today: `accelpin rules --live`, or", *queries)


def _queries(rules: Rules, locations: Mapping[str, str]) -> Iterator[str]:
    for name in filter(None, (rules.stack.anchor, *rules.stack.plugins)):
        binding = next(
            (binding for binding in reversed(rules.pinned) if name in binding.names), None
        )
        if binding and locations.get(binding.source, "") not in (PUBLIC, ""):
            url = SafeUrl.from_location(locations[binding.source])
            option = "--no-index --find-links" if url.is_local else "--index-url"
            yield f"  pip index versions {name} {option} {shlex.quote(url.display)}"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        text,
        100,
        initial_indent="    ",
        subsequent_indent="      ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _location(location: str) -> str:
    if not location:
        return "no index is known: give a folder with --source"
    return "the public index" if location == PUBLIC else SafeUrl.from_location(location).display


def _named(rule: NameRule) -> list[str]:
    return [str(rule.names), rule.reason]


def _pin(rule: SourceBinding) -> list[str]:
    label = f", labelled +{' or +'.join(rule.labels.items)}" if rule.labels else ""
    if rule.labels and rule.unlabelled:
        label += " or unlabelled" + ("" if rule.unlabelled is True else f" if {rule.unlabelled}")
    return [f"{rule.names} from {rule.source}{label}", rule.reason]


def _denial(rule: DenyRule) -> list[str]:
    extras = f" with the extra {rule.extras}" if rule.extras else ""
    instead = f"instead: {rule.instead}" if rule.instead else ""
    return [f"{rule.names}{extras}", rule.reason, instead, rule.advice]


def _stack(rules: Rules) -> list[str]:
    stack = rules.stack
    return [
        f"native builds: {', '.join(stack.native) or 'none'}",
        f"{stack.anchor} brings {', '.join(stack.plugins)}" if stack.plugins else "",
        *(
            f"{name} brings {', '.join(dependencies)}"
            for name, dependencies in stack.companions.items()
        ),
    ]


def _row(row: Row) -> list[str]:
    facts = [
        f"SDK {', '.join(row.sdk)}" if row.sdk else "",
        f"Python {', '.join(row.python)}" if row.python else "",
        f"limits {', '.join(map(str, row.limits))}" if row.limits else "",
        "preferred" if row.preferred else "",
        ("verified" if row.verified else "not verified") + (f" ({row.date})" if row.date else ""),
    ]
    members = (f"{name} {' or '.join(releases)}" for name, releases in row.members.items())
    return [", ".join(members), "; ".join(filter(None, facts))]


def live_lines(
    accel: str, target: str, sightings: Iterable[AvailableRow], today: date
) -> Iterator[str]:
    """Valid TOML, to paste into a rule file. The comments compare it with the rules."""
    yield f"# What the sources list for {accel}, for {target}. A listing proves no row on a device."
    for seen in sightings:
        row, lacking = (
            seen.row,
            f"; not at the source: {', '.join(seen.missing)}" * bool(seen.missing),
        )
        yield from ("", f"# {row.id}: {'in the rules' if seen.is_listed else 'NEW'}{lacking}")
        if row.members:
            members = ", ".join(f"{n} = {json.dumps(list(v))}" for n, v in row.members.items())
            yield f"[platforms.{json.dumps(accel)}.rows.{json.dumps(row.id)}]"
            yield f"sdk = {json.dumps(list(row.sdk))}"
            yield f"members = {{ {members} }}"
            yield f"limits = {json.dumps(list(map(str, row.limits)))}"
            yield f"evidence = {json.dumps(f'Listed by {seen.source}, for {target}')}"
            yield f"date = {today}"
