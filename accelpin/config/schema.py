"""One rule file's TOML → checked entries and settings, with located errors."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from accelpin.config.keys import (
    GROUNDS,
    KINDS,
    NOT_FOR_PROJECTS,
    SETTINGS,
    TOP_LEVEL,
    Reader,
)
from accelpin.config.keys import table as _table
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Finding, Origin, error, suggest
from accelpin.models.rules import Layer
from accelpin.models.toml import Toml
from accelpin.models.urls import is_url
from accelpin.models.values import frozen

FORMAT = 1
_READERS = {name: {**kind.fields, **GROUNDS} for name, kind in KINDS.items()}


@frozen
class RuleTable:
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
    entries: list[RuleTable] = field(default_factory=list)


def read_document(text: str, file: str, layer: Layer, table: tuple[str, ...] = ()) -> Document:
    """Read a rule file, or the given table of one."""
    toml = Toml(text, file, Code.INVALID_RULE)
    data = toml.data
    for key in table:
        data = data.get(key, {}) if isinstance(data, dict) else {}
    return _Reader(lambda path: toml.origin((*table, *path)), Document(layer, file)).read(data)


class _Unread(Mapping[str, Any]):
    """A built-in rule's fields, read on use: most are for other platforms. A test checks all."""

    def __init__(self, data: Mapping[str, Any], readers: Mapping[str, Reader]) -> None:
        self._data, self._readers = data, readers

    def __getitem__(self, key: str) -> Any:
        raw = self._data[key]
        return self._readers[key](raw)

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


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
            raise UsageError(*self._problems)
        plain = {key: value for key, value in top.items() if key not in KINDS}
        settings = self._fields(plain, TOP_LEVEL, (), also=KINDS)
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
            raise UsageError(*self._problems)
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
        data = {"date": self._date, **data} if self._date else data
        layer, readers = self._document.layer, _READERS[kind]
        if layer is Layer.BUILT_IN:
            entry = RuleTable(
                kind, key, platform, _Unread(data, readers), layer, Origin(self._document.file)
            )
        else:
            fields = self._fields(data, readers, at)
            if fields.pop("locked", False) and layer is Layer.HOST:
                layer = Layer.LOCKED_HOST
            entry = RuleTable(kind, key, platform, fields, layer, self._locate(at))
        self._document.entries.append(entry)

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
            elif self._is_for_host_only(key, readers) and self._document.layer is Layer.PROJECT:
                hint = f"set it in the host's file{' or on the command line' * (key in SETTINGS)}"
                self._fail(path, "may not be set by a project", hint)
            elif (value := self._value(readers[key], raw, path)) is not None:
                fields[key] = self._anchored(key, value)
        return fields

    def _is_for_host_only(self, key: str, readers: Mapping[str, Reader]) -> bool:
        """A row's `python` lists versions; only the setting of that name runs a program."""
        return key in NOT_FOR_PROJECTS and readers is not _READERS["rows"]

    def _anchored(self, key: str, value: Any) -> Any:
        """Make the paths in a file relative to that file, not to the working folder."""
        if key in ("source", "by-sdk") and isinstance(value, dict):
            return {name: self._anchored("url", location) for name, location in value.items()}
        if key not in ("url", "index-url", "cache-dir", "rules") or value in (PUBLIC, ""):
            return value
        directory = os.path.dirname(self._document.file)
        return value if is_url(value) else os.path.join(directory, os.path.expanduser(value))

    def _value(self, read: Reader, raw: Any, path: tuple[str, ...]) -> Any:
        try:
            return read(raw)
        except (ValueError, re.error) as exc:
            cause = str(exc).partition("\n")[0]
            message = cause if cause.startswith("must") else f"is invalid: {cause}"
            self._fail(path, message, "docs/rules.md has an example of each key")
            return None

    def _fail(self, path: tuple[str, ...], message: str, hint: str) -> None:
        text = f"{'.'.join(path)} {message}"
        self._problems.append(error(Code.INVALID_RULE, text, origin=self._locate(path), hint=hint))
