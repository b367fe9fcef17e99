"""The output of `accelpin rules`: one platform's merged rules, each with its layer."""

from __future__ import annotations

import json
import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from typing import Any

from accelpin.models.files import PUBLIC
from accelpin.models.findings import join_first
from accelpin.models.plan import AvailableRow
from accelpin.models.rules import (
    AlternativeRule,
    BoundRule,
    CondaRule,
    DenyRule,
    KernelRule,
    LibraryRules,
    NameRule,
    OptionalRule,
    OverrideRule,
    ProvidesRule,
    Row,
    Rule,
    Rules,
    ShimRule,
    SourceBinding,
    StackRule,
)
from accelpin.models.urls import SafeUrl

_LINE_WIDTH = 100

_Describe = Callable[[Any], list[str]]  # returns a rule's lines; empty ones are left out


def rules_lines(
    rules: Rules,
    libraries: LibraryRules,
    *,
    locations: Mapping[str, str],
    rows: Iterable[Row],
    verbose: bool,
) -> Iterator[str]:
    """Yield the rules by kind. `locations` has each source's URL; `verbose` adds the details."""
    conda = [rule for rule in (*rules.conda_names, rules.conda) if rule.id]
    sections: list[tuple[str, Iterable[Rule], _Describe]] = [
        ("Sources", rules.sources, lambda source: [_format_location(locations[source.id])]),
        ("Pinned", rules.pinned, _describe_binding),
        ("Stack", [rules.stack] if rules.stack.id else [], _describe_stack),
        ("Provided", rules.provides, _describe_provides),
        ("Denied", rules.denied, _describe_denial),
        ("From the operating system", rules.os_packages, _describe_names),
        ("Allowed", rules.allowed, _describe_names),
        ("Optional dependencies", rules.optional, _describe_optional),
        ("Overrides", rules.overrides, _describe_override),
        ("Kept once installed", rules.protected, _describe_names),
        ("Needed by the system", rules.system, _describe_names),
        ("Advice", rules.advice, _describe_names),
        ("GPU kernels", [rules.kernels] if rules.kernels.names else [], _describe_kernels),
        ("Known bounds", libraries.bounds, _describe_bound),
        ("Alternatives", libraries.alternatives, _describe_alternative),
        ("Shims", rules.shims, _describe_shim),
        ("Conda names", conda, partial(_describe_conda, verbose=verbose)),
        ("Rows, in order of preference", rows, _describe_row),
    ]
    for title, section_rules, describe in sections:
        active = [rule for rule in section_rules if _is_active(rule, rules.stack)]
        if active:
            yield ""
            yield title
        for rule in active:
            yield from _rule_lines(rule, describe(rule), verbose)
    if commands := list(_pip_index_commands(rules, locations)):
        yield ""
        yield "To see what the sources have today: `accelpin rules --live`, or"
        yield from commands


def live_lines(
    accel: str, target: str, available: Iterable[AvailableRow], today: date
) -> Iterator[str]:
    """Yield the rows at the sources as TOML for a rule file, with comments on what differs."""
    yield f"# What the sources list for {accel}, for {target}. This is not a test on a device."
    for found in available:
        row = found.row
        comment = f"# {row.id}: {'in the rules' if found.is_listed else 'NEW'}"
        if found.missing:
            comment += f"; not at the source: {', '.join(found.missing)}"
        yield ""
        yield comment
        if not row.members:
            continue
        members = [f"{name} = {_toml_array(entries)}" for name, entries in row.members.items()]
        yield f"[platforms.{json.dumps(accel)}.rows.{json.dumps(row.id)}]"
        yield f"sdk = {_toml_array(row.sdk)}"
        yield f"members = {{ {', '.join(members)} }}"
        yield f"limits = {_toml_array(row.limits)}"
        yield f"evidence = {json.dumps(f'Listed by {found.source}, for {target}')}"
        yield f"date = {today}"


def _toml_array(items: Iterable[object]) -> str:
    return json.dumps([str(item) for item in items])


def _is_active(rule: Rule, stack: StackRule) -> bool:
    return not (isinstance(rule, NameRule) and rule.build in stack.native)


def _rule_lines(rule: Rule, description: list[str], verbose: bool) -> Iterator[str]:
    yield f"  {rule.id}  [{rule.location}]"
    if verbose and rule.evidence:
        description = [*description, f"evidence: {rule.evidence} ({rule.date})"]
    for text in description:
        yield from textwrap.wrap(
            text,
            _LINE_WIDTH,
            initial_indent="    ",
            subsequent_indent="      ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _pip_index_commands(rules: Rules, locations: Mapping[str, str]) -> Iterator[str]:
    for name in filter(None, (rules.stack.anchor, *rules.stack.plugins)):
        bindings = [binding for binding in rules.pinned if name in binding.names]
        location = locations.get(bindings[-1].source) if bindings else None
        if location and location != PUBLIC:
            url = SafeUrl.from_location(location)
            option = "--no-index --find-links" if url.is_local else "--index-url"
            yield f"  pip index versions {name} {option} {shlex.quote(url.display)}"


def _format_location(location: str) -> str:
    if not location:
        return "no index is known: give a directory with --source"
    return "the public index" if location == PUBLIC else SafeUrl.from_location(location).display


def _describe_names(rule: NameRule) -> list[str]:
    return [str(rule.names), rule.reason]


def _describe_binding(rule: SourceBinding) -> list[str]:
    text = f"{rule.names} from {rule.source}"
    if rule.labels:
        text += f", labelled +{' or +'.join(rule.labels.items)}"
        if rule.unlabelled is True:
            text += " or unlabelled"
        elif rule.unlabelled:
            text += f" or unlabelled if {rule.unlabelled}"
    return [text, rule.reason]


def _describe_provides(rule: ProvidesRule) -> list[str]:
    return [f"by {', '.join(rule.by)}"]


def _describe_denial(rule: DenyRule) -> list[str]:
    extras = f" with the extra {rule.extras}" if rule.extras else ""
    instead = f"instead: {rule.instead}" if rule.instead else ""
    return [f"{rule.names}{extras}", rule.reason, instead, rule.advice]


def _describe_optional(rule: OptionalRule) -> list[str]:
    return [f"of {rule.parents}: {rule.names}", rule.reason]


def _describe_override(rule: OverrideRule) -> list[str]:
    return [f"of {rule.parents}: {rule.names} -> {rule.use or 'dropped'}", rule.reason]


def _describe_kernels(rule: KernelRule) -> list[str]:
    return [f"{', '.join(rule.names)} with the extra {rule.extra_prefix}MODEL for each GPU"]


def _describe_bound(rule: BoundRule) -> list[str]:
    needs = [f"{limit}, if that is installed" for limit in rule.limits]
    needs += map(str, rule.requires)
    if rule.requires_python:
        needs.append(f"Python {rule.requires_python}")
    subject = f"{rule.names} {rule.versions}".rstrip()
    if rule.compiled_before:
        subject += f", compiled before {rule.compiled_before},"
    return [f"{subject} needs {'; '.join(needs)}", rule.reason]


def _describe_alternative(rule: AlternativeRule) -> list[str]:
    return [f"{rule.names} -> {rule.instead}, where it has no version", rule.reason]


def _describe_shim(rule: ShimRule) -> list[str]:
    added = list(rule.adds_modules)
    added += [f"{module}.{name}" for module, names in rule.adds_names.items() for name in names]
    return [
        f"adds {', '.join(added)}" if added else "",
        f"imports {rule.import_module} after {rule.after_import}" if rule.import_module else "",
        f"requires {', '.join(map(str, rule.requires))}" if rule.requires else "",
        rule.reason,
    ]


def _describe_conda(rule: CondaRule, verbose: bool) -> list[str]:
    groups = {
        "the same on the index": rule.same.items,
        "renamed": [f"{name} -> {renamed}" for name, renamed in rule.renames.items()],
        "only in conda": rule.own.items,
        "with conda's torch": rule.needs_torch.items,
        "channels": rule.channels.items,
    }
    return [
        f"{title}: {', '.join(names) if verbose else join_first(names)}"
        for title, names in groups.items()
        if names
    ]


def _describe_stack(stack: StackRule) -> list[str]:
    lines = [f"native builds: {', '.join(stack.native) or 'none'}"]
    if stack.plugins:
        lines.append(f"{stack.anchor} also installs {', '.join(stack.plugins)}")
    for name, companions in stack.companions.items():
        lines.append(f"{name} also installs {', '.join(companions)}")
    return lines


def _describe_row(row: Row) -> list[str]:
    members = [f"{name} {' or '.join(entries)}" for name, entries in row.members.items()]
    facts = []
    if row.sdk:
        facts.append(f"SDK {', '.join(row.sdk)}")
    if row.python:
        facts.append(f"Python {', '.join(row.python)}")
    if row.limits:
        facts.append(f"limits {', '.join(map(str, row.limits))}")
    if row.preferred:
        facts.append("preferred")
    status = "verified" if row.verified else "not verified"
    facts.append(f"{status} ({row.date})" if row.date else status)
    return [", ".join(members), "; ".join(facts)]
