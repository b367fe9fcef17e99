"""One rule file's TOML → checked entries and settings, with located errors."""

from __future__ import annotations

import datetime
import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.model import rules as model
from accelpin.model.errors import BadInput
from accelpin.model.files import PUBLIC
from accelpin.model.findings import Code, Finding, Origin, Severity, error
from accelpin.model.rules import Layer, Patterns
from accelpin.model.toml import Toml
from accelpin.model.urls import is_url

FORMAT = 1
Reader = Callable[[Any], Any]


def _of_type(kind: type, description: str) -> Reader:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"must be {description}")
        return value

    return read


_text = _of_type(str, "a string in quotes")
_flag = _of_type(bool, "true or false")
_table = _of_type(dict, "a table")


def _many(read: Reader) -> Reader:
    """A list, or one item without the brackets."""
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def _mapping(key: Reader, read: Reader) -> Reader:
    return lambda value: {key(k): read(v) for k, v in _table(value).items()}


def _name(value: Any) -> str:
    return canonicalize_name(_text(value), validate=True)


def name_patterns(value: Any) -> Patterns:
    """Read names or patterns, normalising all but their [...] ranges."""
    patterns = _many(_text)(value)
    for pattern in patterns:
        if not re.fullmatch(r"(?:[\w.*?-]|\[[\w!-]+\])+", pattern, re.ASCII):
            raise ValueError(f"{pattern!r} is not a package name or pattern")
    return Patterns(tuple(re.sub(r"[-_.]+(?![^\[]*\])", "-", p).lower() for p in patterns))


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
_GROUNDS: dict[str, Reader] = {"evidence": _text, "date": _date, "locked": _flag, "enabled": _flag}


@dataclass(frozen=True)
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
            "porting": _text,
        },
        single=True,
    ),
    "detect": RuleKind(
        model.DetectRule,
        {
            **dict.fromkeys(("paths", "variables", "programs", "pci-vendors", "roots"), _texts),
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
        {"path": _text, "command": _texts, "pattern": _regex, "at-least": _mapping(_number, _text)},
        ("pattern",),
    ),
    "sources": RuleKind(
        model.SourceRule, {"url": _text, "by-sdk": _mapping(_text, _text)}, ("url",)
    ),
    "pinned": RuleKind(
        model.PinRule,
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
    "system": RuleKind(model.NameRule, _NAMED, ("names",)),
    "builds": RuleKind(
        model.Build,
        {
            **dict.fromkeys(
                ("labels", "public-labels", "files", "indexes", "build-backends"), _patterns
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
_NOT_FOR_PROJECTS = {"python", "upgrade-stack", "command", "rules"}


@dataclass(frozen=True)
class Entry:
    """One table of one file. A later layer's entry of the same kind and id amends it."""

    kind: str
    id: str
    platform: str | None
    fields: Mapping[str, Any]
    layer: Layer
    origin: Origin


@dataclass
class Document:
    """What one layer says."""

    layer: Layer
    file: str
    settings: dict[str, Any] = field(default_factory=dict)
    locked: tuple[str, ...] = ()
    entries: list[Entry] = field(default_factory=list)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint that names the closest known word, or else all of them."""
    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


def read_document(text: str, file: str, layer: Layer, table: tuple[str, ...] = ()) -> Document:
    """Read a rule file, or the given table of one."""
    toml = Toml(text, file, Code.INVALID_RULE)
    data = toml.data
    for key in table:
        data = data.get(key, {}) if isinstance(data, dict) else {}
    return _Reader(lambda path: toml.origin((*table, *path)), Document(layer, file)).read(data)


class _Reader:
    def __init__(self, locate: Callable[[tuple[str, ...]], Origin], document: Document) -> None:
        self._locate = locate
        self._document = document
        self._problems: list[Finding] = []
        self._date: str | None = None

    def read(self, data: Any) -> Document:
        top = dict(self._value(_table, data, ("accelpin",)) or {})
        version = top.pop("format", FORMAT)
        if version != FORMAT:
            message = f"is {version!r}, but this accelpin reads format {FORMAT}"
            self._fail(("format",), message, "upgrade accelpin")
            raise BadInput(*self._problems)
        readers = {**SETTINGS, "platform": _text, "platforms": _table, "date": _date}
        readers["locked"] = _texts
        plain = {key: value for key, value in top.items() if key not in KINDS}
        settings = self._fields(plain, readers, (), also=KINDS)
        self._date = settings.pop("date", None)
        self._document.locked = settings.pop("locked", ())
        for key in set(self._document.locked) - set(SETTINGS):
            self._fail(("locked",), f"names {key!r}, which is no setting", suggest(key, SETTINGS))
        self._rules({k: v for k, v in top.items() if k in KINDS}, settings.pop("platform", None))
        for platform, tables in settings.pop("platforms", {}).items():
            path = ("platforms", platform)
            self._rules(self._value(_table, tables, path) or {}, platform, path)
        self._document.settings = settings
        if self._problems:
            raise BadInput(*self._problems)
        return self._document

    def _rules(self, data: dict[str, Any], platform: str | None, at: tuple[str, ...] = ()) -> None:
        for name, tables in self._fields(data, dict.fromkeys(KINDS, _table), at).items():
            if KINDS[name].single:
                self._entry(name, name, tables, platform, (*at, name))
                continue
            for key, table in tables.items():
                if isinstance(table, dict):
                    self._entry(name, key, table, platform, (*at, name, key))
                else:
                    hint = f"give each rule a name, as in [{name}.my-rule]"
                    self._fail((*at, name, key), "must be a table", hint)

    def _entry(
        self, kind: str, key: str, data: dict[str, Any], platform: str | None, at: tuple[str, ...]
    ) -> None:
        fields = self._fields(data, {**KINDS[kind].fields, **_GROUNDS}, at)
        if self._date:
            fields.setdefault("date", self._date)
        layer = self._document.layer
        if fields.pop("locked", False) and layer is Layer.HOST:
            layer = Layer.LOCKED_HOST
        # Only users' files are located: it takes a search, and built-in ones have no errors.
        origin = Origin(self._document.file) if layer is Layer.BUILT_IN else self._locate(at)
        self._document.entries.append(Entry(kind, key, platform, fields, layer, origin))

    def _fields(
        self,
        data: dict[str, Any],
        readers: Mapping[str, Reader],
        at: tuple[str, ...],
        also: Iterable[str] = (),
    ) -> dict[str, Any]:
        fields = {}
        for key, raw in data.items():
            path = (*at, key)
            if key not in readers:
                self._fail(path, "is not a known key", suggest(key, [*readers, *also]))
            elif key in _NOT_FOR_PROJECTS and self._document.layer is Layer.PROJECT:
                hint = "set it on the command line or in the host's file"
                self._fail(path, "may not be set by a project", hint)
            elif (value := self._value(readers[key], raw, path)) is not None:
                fields[key] = self._anchored(key, value)
        return fields

    def _anchored(self, key: str, value: Any) -> Any:
        """Make the paths in a file relative to that file, not to the working folder."""
        if key in ("source", "by-sdk") and isinstance(value, dict):
            return {name: self._anchored("url", place) for name, place in value.items()}
        if key not in ("url", "index-url", "cache-dir", "rules") or value == PUBLIC:
            return value
        folder = os.path.dirname(self._document.file)
        return value if is_url(value) else os.path.join(folder, os.path.expanduser(value))

    def _value(self, read: Reader, raw: Any, path: tuple[str, ...]) -> Any:
        try:
            return read(raw)
        except (ValueError, re.error) as problem:
            cause = str(problem).partition("\n")[0]
            message = cause if cause.startswith("must") else f"is invalid: {cause}"
            self._fail(path, message, "docs/rules.md has an example of each key")
            return None

    def _fail(self, path: tuple[str, ...], message: str, hint: str) -> None:
        text = f"{'.'.join(path)} {message}"
        self._problems.append(error(Code.INVALID_RULE, text, origin=self._locate(path), hint=hint))
