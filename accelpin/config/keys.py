"""The keys of a rule file, each with the function that reads its value."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.models import rules as model
from accelpin.models.findings import Code, Severity, suggest
from accelpin.models.rules import Patterns
from accelpin.models.values import frozen

Reader = Callable[[Any], Any]

_NAME_PATTERN = re.compile(r"(?:[\w.*?-]|\[[\w!-]+\])+", re.ASCII)
_SEPARATORS = re.compile(r"[-_.]+(?![^\[]*\])")


def _of_type(kind: type, description: str) -> Reader:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"must be {description}")
        return value

    return read


_text = _of_type(str, "a string in quotes")
_flag = _of_type(bool, "true or false")
table = _of_type(dict, "a table")


def _many(read: Reader) -> Reader:
    """A list, or one item without the brackets."""
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def _mapping(key: Reader, read: Reader) -> Reader:
    return lambda value: {key(k): read(v) for k, v in table(value).items()}


def _name(value: Any) -> str:
    return canonicalize_name(_text(value), validate=True)


def name_patterns(value: Any) -> Patterns:
    """Read names or patterns, normalising all but their [...] ranges."""
    patterns = _many(_text)(value)
    for pattern in patterns:
        if not _NAME_PATTERN.fullmatch(pattern):
            raise ValueError(f"{pattern!r} is not a package name or pattern")
    return Patterns(tuple(_SEPARATORS.sub("-", p).lower() for p in patterns))


def _patterns(value: Any) -> Patterns:
    return Patterns(_many(_text)(value))


def _regex(value: Any) -> re.Pattern[str]:
    pattern = re.compile(_text(value), re.MULTILINE)
    if not pattern.groups:
        raise ValueError("must have a group, (...), around the version")
    return pattern


def _release(value: Any) -> str:
    series = _text(value).endswith(".*")
    return str(Version(value.removesuffix(".*"))) + (".*" if series else "")


def _releases(value: Any) -> tuple[str, ...]:
    if value == []:
        raise ValueError("must list a release for each member")
    return tuple(_many(_release)(value))


def _requirement(value: Any) -> Requirement:
    return Requirement(_text(value))


def _requirement_text(value: Any) -> str:
    return value if value == "" else str(_requirement(value))


def override(value: Any) -> model.OverrideRule:
    """Read PARENT:REQUIREMENT, PARENT:-NAME or PARENT:NAME=>REQUIREMENT."""
    match = re.fullmatch(r"([^:]+):\s*(?:-(.+)|(?:([\w.*-]+)\s*=>)?(.+))", _text(value).strip())
    if match is None:
        raise ValueError(
            f"{value!r} is not PARENT:REQUIREMENT, as in lib:torch>=2, or PARENT:-NAME"
        )
    use = _requirement(match[4].strip()) if match[4] else None
    names = name_patterns(match[2] or match[3] or (use and use.name))
    return model.OverrideRule(
        value, names=names, parents=name_patterns(match[1]), use=str(use or "")
    )


def _date(value: Any) -> str:
    return str(datetime.date.fromisoformat(str(value)))


def _number(value: Any) -> str:
    return str(int(value))


def _one_of(words: Iterable[str]) -> Reader:
    known = list(words)

    def read(value: Any) -> Any:
        if value not in known:
            raise ValueError(f"{value!r} is not known; {suggest(_text(value), known)}")
        return value

    return read


def _platform(value: Any) -> str:
    return str(_text(value).strip().lower())


def _sdks(value: Any) -> dict[str, str]:
    """One release, or one for each platform."""
    return dict(_mapping(_platform, _text)(value if isinstance(value, dict) else {"": value}))


_texts = _many(_text)
_NAMED: dict[str, Reader] = {"names": name_patterns, "reason": _text, "build": _text}
GROUNDS: dict[str, Reader] = {"evidence": _text, "date": _date, "locked": _flag, "enabled": _flag}


@frozen
class RuleKind:
    make: type[model.Rule]
    fields: Mapping[str, Reader]
    required: tuple[str, ...] = ()
    single: bool = False  # [stack], not [stack.ID]


KINDS = {
    "stack": RuleKind(
        model.StackRule,
        {
            "title": _text,
            "native": _texts,
            "anchor": _name,
            "plugins": _many(_name),
            "exact": _many(_name),
            "companions": _mapping(_name, _many(_requirement_text)),
            "default-sdk": _text,
            **dict.fromkeys(("porting", "extends"), _text),
            "imitates": _texts,
            "anchor-label": _regex,
            "nearest-sdk": _flag,
            "device": _mapping(_text, _text),
        },
        single=True,
    ),
    "detect": RuleKind(
        model.DetectRule,
        {
            **dict.fromkeys(("paths", "variables", "programs", "pci-vendors", "roots"), _texts),
            **dict.fromkeys(("pci-cards", "overrules"), _texts),
            "packages": name_patterns,
            "fallback": _flag,
        },
        single=True,
    ),
    "conda": RuleKind(
        model.CondaRule, {"renames": _mapping(_text, _name), "own": _patterns}, single=True
    ),
    "sdk-version": RuleKind(
        model.VersionRule,
        {
            "path": _text,
            "variable": _text,
            "command": _texts,
            "pattern": _regex,
            "at-least": _mapping(_number, _text),
        },
        ("pattern",),
    ),
    "sources": RuleKind(
        model.SourceRule, {"url": _text, "by-sdk": _mapping(_text, _text)}, ("url",)
    ),
    "pinned": RuleKind(
        model.SourceBinding,
        {
            **_NAMED,
            "source": _text,
            "labels": _patterns,
            "unlabelled": lambda value: value if isinstance(value, bool) else Marker(_text(value)),
            "sdk-label": _regex,
            "advice": _text,
        },
        ("names", "source"),
    ),
    "denied": RuleKind(
        model.DenyRule,
        {
            **_NAMED,
            **dict.fromkeys(("lacks", "advice"), _text),
            "extras": name_patterns,
            "instead": _requirement_text,
            "same-versions": _flag,
        },
        ("names",),
    ),
    "allowed": RuleKind(model.AllowRule, {**_NAMED, "contents": _flag}, ("names",)),
    "optional": RuleKind(
        model.OptionalRule, {**_NAMED, "parents": name_patterns}, ("names", "parents")
    ),
    "overrides": RuleKind(
        model.OverrideRule,
        {**_NAMED, "parents": name_patterns, "use": _requirement_text},
        ("names", "parents"),
    ),
    "libraries": RuleKind(
        model.LibraryRule, {"title": _text, "names": _patterns}, ("title", "names")
    ),
    "provides": RuleKind(model.ProvidesRule, {"by": _many(_name)}, ("by",)),
    "protected": RuleKind(model.NameRule, _NAMED, ("names",)),
    "advice": RuleKind(model.NameRule, _NAMED, ("names", "reason")),
    "system": RuleKind(model.SystemRule, {**_NAMED, "library": _text, "fix": _text}, ("names",)),
    "checks": RuleKind(
        model.CheckRule,
        {
            **dict.fromkeys(
                ("cause", "fix", "variable", "devices", "library", "holds", "preload"), _text
            ),
            **dict.fromkeys(("lists", "paths", "command", "loads"), _texts),
            "severity": _one_of(severity.value for severity in Severity),
            "least": _of_type(int, "a number"),
            "one-sdk": _patterns,
        },
        ("cause", "fix"),
    ),
    "probes": RuleKind(model.ProbeRule, {"code": _text, "on-request": _flag}, ("code",)),
    "failures": RuleKind(
        model.FailureRule,
        {"text": _patterns, "cause": _text, "fix": _text},
        ("text", "cause", "fix"),
    ),
    "builds": RuleKind(
        model.BuildKind,
        {
            **dict.fromkeys(
                ("labels", "public-labels", "files", "indexes", "build-backends", "build-errors"),
                _patterns,
            ),
            **dict.fromkeys(("conda-packages", "conda-builds", "conda-channels"), _patterns),
            **dict.fromkeys(("backends", "libraries", "sections"), _texts),
            "intruder": _flag,
            "title": _text,
            "portable": _flag,
            "backend-folder": _text,
        },
        ("title",),
    ),
    "rows": RuleKind(
        model.Row,
        {
            "sdk": _texts,
            "python": _texts,
            "members": _mapping(_name, _releases),
            "limits": _many(_requirement),
            "preferred": _flag,
            "verified": _flag,
        },
        ("members",),
    ),
}

SWITCHES = ("upgrade-stack", "no-cache-dir", "offline", "excuses", "adapt", "no-undo")
SETTINGS: dict[str, Reader] = {
    **dict.fromkeys(("index-url", "python", "cache-dir", "rules"), _text),
    **dict.fromkeys(SWITCHES, _flag),
    "accel": _many(_platform),
    "sdk": _sdks,
    "override": _many(override),
    "severity": _mapping(
        _one_of(code.value for code in Code), _one_of([*(s.value for s in Severity), "off"])
    ),
    "source": _mapping(_text, _text),
    "allow": lambda value: name_patterns(value).items,
}
# A project's file may be a stranger's.
NOT_FOR_PROJECTS = {"python", "upgrade-stack", "command", "code", "device", "rules"}


TOP_LEVEL = {**SETTINGS, "platform": _text, "platforms": table, "date": _date, "locked": _texts}
