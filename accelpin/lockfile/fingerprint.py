"""What a lock was made from, in a form that can be compared without an index.

Only meaning counts: comments, the order of lines, the checkout's path and credentials do not.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from accelpin.inputs.text import read_text
from accelpin.lockfile.arguments import LOCATION_OPTIONS
from accelpin.lockfile.urls import UrlFormatter
from accelpin.models.lock import Lock, LockFingerprint
from accelpin.models.projects import ProjectSettings, UploadCutoff
from accelpin.models.requirements import Option, Request, RequirementLine
from accelpin.models.rules import Layer, Patterns, Rule, Rules
from accelpin.models.urls import SafeUrl, is_url
from accelpin.policy.versions import DENIED

_DIGEST_LENGTH = 12
# Fields that say where or how something was written, and not what it means.
_FOR_MESSAGES = ("origin", "text", "project", "description", "refusal", "findings")
_OWN_LAYERS = (Layer.PROJECT, Layer.ENVIRONMENT, Layer.COMMAND_LINE)


def fingerprint(
    *,
    request: Request,
    options: Sequence[Option],
    given_locks: Sequence[Lock],
    rules: Rules,
    lock: Lock,
    urls: UrlFormatter,
) -> LockFingerprint:
    """Describe a request, with the `options` that choose versions, and the rules for its `lock`.

    `given_locks` has the packages for each target, if the input is itself a lock.
    """
    lines = (*request.requirements, *request.constraints)
    requirements = {_line_text(line, urls) for line in request.requirements}
    constraints = {_line_text(line, urls) for line in request.constraints}
    denied = {text for text in constraints if text.endswith(DENIED)}  # `configure uv` writes 100
    others = {
        "lines": {
            _line_text(line, urls): _plain((line.hashes, line.build_settings), urls)
            for line in lines
            if line.hashes or line.build_settings
        },
        "denied": sorted(denied),
        "options": [_option_text(option, urls) for option in (*options, *request.options)],
        "project": _plain(request.project, urls),
        "conda": _plain(frozenset(request.conda), urls),
        "locks": [_plain(frozenset(given.packages), urls) for given in given_locks],
    }
    return LockFingerprint(
        requirements=tuple(sorted(requirements)),
        constraints=tuple(sorted(constraints - denied)),
        options=_digest({key: value for key, value in others.items() if value}),
        rules=_rule_digests(rules, lock, urls),
    )


def differences(old: LockFingerprint, new: LockFingerprint) -> Iterator[str]:
    """Describe how the inputs and the rules have changed."""
    for kind, before, after in (
        ("requirement", old.requirements, new.requirements),
        ("constraint", old.constraints, new.constraints),
    ):
        yield from (f"the {kind} {text} was removed" for text in sorted({*before} - {*after}))
        yield from (f"the {kind} {text} was added" for text in sorted({*after} - {*before}))
    if old.options != new.options:
        yield "an option, a hash, a project's setting or the lock that is the input has changed"
    for rule in sorted({*old.rules, *new.rules}):
        if rule not in old.rules:
            yield f"the rule {rule} now applies"
        elif rule not in new.rules:
            yield f"the rule {rule} no longer applies"
        elif old.rules[rule] != new.rules[rule]:
            yield f"the rule {rule} has changed"


def _line_text(line: RequirementLine, urls: UrlFormatter) -> str:
    extras = f"[{','.join(sorted(line.extras))}]" if line.extras else ""
    if line.url:  # it decides the name and the version, whether or not they are written
        text = _location(line.url, urls) + extras
    else:
        text = f"{line.name}{extras}{line.specifier}"
    if line.alternatives:
        text += f" ({' || '.join(map(str, line.alternatives))})"
    if line.editable:
        text = f"-e {text}"
    return f"{text} ; {line.marker}" if line.marker else text


def _location(url: SafeUrl, urls: UrlFormatter) -> str:
    if not url.is_local:
        return urls.with_fragment(url)
    fragment = f"#{url.fragment}" if url.fragment else ""
    return urls.input_path(url.path) + fragment


def _option_text(option: Option, urls: UrlFormatter) -> str:
    if is_url(option.value) or option.name in LOCATION_OPTIONS:
        return f"{option.name}={_location(SafeUrl.from_location(option.value), urls)}"
    return f"{option.name}={urls.text(option.value)}"


def _plain(value: Any, urls: UrlFormatter) -> Any:
    """Convert a value for JSON. A field at its default is left out, so that fields can be added."""
    if isinstance(value, SafeUrl):
        return _location(value, urls)
    if isinstance(value, UploadCutoff):
        return [value.package, value.index, _cutoff_text(value)]
    if isinstance(value, ProjectSettings):  # the order of its lists has no meaning
        lists = {key: items for key, items in vars(value).items() if key not in _FOR_MESSAGES}
        if not (value.sources or value.conflicts):
            del lists["chosen"]  # only those depend on it
        return {key: _plain(frozenset(items), urls) for key, items in lists.items() if items}
    if is_dataclass(value):
        return {
            item.name: _plain(getattr(value, item.name), urls)
            for item in fields(value)
            if item.name not in _FOR_MESSAGES and getattr(value, item.name) != item.default
        }
    if isinstance(value, (frozenset, set)):
        return sorted((_plain(item, urls) for item in value), key=json.dumps)
    if isinstance(value, tuple):
        return [_plain(item, urls) for item in value]
    return urls.text(str(value))


def _cutoff_text(cutoff: UploadCutoff) -> str:
    """A cutoff such as "7 days" moves with the clock, so what counts is how it is written."""
    origin = cutoff.origin
    if origin.line is None or not os.path.isfile(origin.file):
        return ""
    line = read_text(origin.file).split("\n")[origin.line - 1]
    return re.sub(r"""#.*|[\s"']""", "", line)


def _names_in(lock: Lock) -> set[str]:
    assert lock.metadata
    names: set[str] = {package.name for package in lock.packages}
    names.update(lock.metadata.image)
    names.update(rewrite.package for rewrite in lock.metadata.rewrites)
    return names


def _rule_digests(rules: Rules, lock: Lock, urls: UrlFormatter) -> dict[str, str]:
    """Only the rules that concern a lock count, so that other changes to them leave it valid."""
    by_rule: dict[str, list[Any]] = {}
    for kind, rule, effect in _effects(rules, lock, urls):
        # The id of an --override is its own text, which may have a URL.
        key = kind if kind == "stack" else f"{kind}.{urls.text(rule.id)}"
        by_rule.setdefault(key, []).append(effect)
    return {key: _digest(sorted(by_rule[key], key=_json)) for key in sorted(by_rule)}


def _effects(rules: Rules, lock: Lock, urls: UrlFormatter) -> Iterator[tuple[str, Rule, Any]]:
    """Yield each rule that concerns one of a lock's packages, with its kind and what it does."""
    assert lock.metadata
    names = sorted(_names_in(lock))

    def matching(patterns: Patterns | Iterable[str]) -> list[str]:
        return [name for name in names if name in patterns]

    for pinned in rules.pinned:
        if matched := matching(pinned.names):
            yield "pinned", pinned, [matched, pinned.source, pinned.labels, pinned.unlabelled]
    for denied in rules.denied:
        if matched := matching(denied.names):
            yield "denied", denied, [matched, denied.instead]
    for allowed in rules.allowed:
        # It may be about a dependency that the lock has left out.
        if allowed.layer in _OWN_LAYERS or matching(allowed.names):
            yield "allowed", allowed, allowed.names
    for optional in rules.optional:
        if matched := matching(optional.parents):
            yield "optional", optional, [matched, optional.names]
    for override in rules.overrides:
        if override.layer in _OWN_LAYERS or matching(override.parents):
            use = override.use and urls.text(override.use)
            yield "overrides", override, [override.parents, override.names, use]
    for provides in rules.provides:
        if provides.id in names or matching(provides.by):
            yield "provides", provides, provides.by
    for bound in rules.bounds:
        if bound.layer is not Layer.BUILT_IN and (matched := matching(bound.names)):
            yield "bounds", bound, [matched, bound.versions, bound.limits, bound.requires]
    row_ids = {target.row for target in lock.metadata.each_target}
    for row in rules.rows:
        if row.id in row_ids:
            members = {name: row.members[name] for name in row.members if name in names}
            yield "rows", row, [members, row.limits]
    stack = rules.stack
    companions = {name: needed for name, needed in stack.companions.items() if name in names}
    if companions or stack.anchor in names:
        yield "stack", stack, [stack.plugins, companions]


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _digest(value: Mapping[str, Any] | Sequence[Any]) -> str:
    return hashlib.sha256(_json(value).encode()).hexdigest()[:_DIGEST_LENGTH]
