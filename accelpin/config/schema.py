"""Read one rule file into checked settings and rule tables. Each error has its line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from accelpin.config.keys import GROUNDS, KINDS, NOT_FOR_PROJECTS, SETTINGS, TOP_LEVEL, Reader
from accelpin.config.keys import table as read_table
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Finding, Origin, error, suggest
from accelpin.models.rules import Layer
from accelpin.models.toml import Toml
from accelpin.models.urls import is_url
from accelpin.models.values import frozen

FORMAT = 1
_READERS = {name: {**kind.fields, **GROUNDS} for name, kind in KINDS.items()}
_PATH_KEYS = ("url", "index-url", "cache-dir", "rules")
_PATH_TABLE_KEYS = ("source", "by-sdk")

_KeyPath = tuple[str, ...]


@frozen
class RuleTable:
    """One [KIND.ID] table of one file. A later table of the same kind and id changes its keys."""

    kind: str
    id: str
    platform: str | None
    fields: Mapping[str, Any]
    layer: Layer
    origin: Origin

    @property
    def is_enabled(self) -> bool:
        return bool(self.fields.get("enabled", True))

    def merged_over(self, earlier: RuleTable | None) -> RuleTable:
        """Return this table with the keys that only `earlier` has."""
        if earlier is None:
            return self
        inherited = dict(earlier.fields)
        if "url" in self.fields:
            inherited.pop("by-sdk", None)  # those URLs would be used instead of the new one
        return replace(self, fields={**inherited, **self.fields})

    def to_rule(self) -> Any:
        """Return the rule, as the class of its kind. Raises UsageError if a key is missing."""
        kind = KINDS[self.kind]
        for key in kind.required:
            if key not in self.fields:
                hint = "add it; or, to change an existing rule, check the rule's name"
                raise self.error(f"{self.kind}.{self.id} is missing the key {key}", hint)
        attributes = {
            key.replace("-", "_"): value for key, value in self.fields.items() if key != "enabled"
        }
        return kind.make(
            id=self.id,
            layer=self.layer,
            file=self.origin.file,
            platform=self.platform,
            **attributes,
        )

    def error(self, message: str, hint: str) -> UsageError:
        """Return an error at the table's first line."""
        return UsageError(error(Code.INVALID_RULE, message, origin=self.origin, hint=hint))


@dataclass
class Document:
    """The settings and rules of one file, of the environment, or of the command line."""

    layer: Layer
    file: str
    settings: dict[str, Any] = field(default_factory=dict)
    locked: tuple[str, ...] = ()  # the settings that a project may not change
    entries: list[RuleTable] = field(default_factory=list)


def read_document(text: str, file: str, layer: Layer, table: tuple[str, ...] = ()) -> Document:
    """Read a rule file, or the given table of one. Raises UsageError with all its errors."""
    toml = Toml(text, file, Code.INVALID_RULE)
    data = toml.data
    for key in table:
        data = data.get(key, {}) if isinstance(data, dict) else {}
    reader = _DocumentReader(Document(layer, file), lambda path: toml.origin((*table, *path)))
    return reader.read(data)


class _LazyFields(Mapping[str, Any]):
    """A built-in rule's fields, converted on use, because most rules are for other platforms.

    A test checks all the built-in files in the same way as a user's.
    """

    def __init__(self, data: Mapping[str, Any], readers: Mapping[str, Reader]) -> None:
        self._data = data
        self._readers = readers

    def __getitem__(self, key: str) -> Any:
        raw = self._data[key]
        return self._readers[key](raw)

    def __contains__(self, key: object) -> bool:
        return key in self._data

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._data else default


class _DocumentReader:
    """Fills a document, and collects errors so that one run reports them all."""

    def __init__(self, document: Document, origin_of: Callable[[_KeyPath], Origin]) -> None:
        self._document = document
        self._origin_of = origin_of
        self._errors: list[Finding] = []
        self._default_date: str | None = None

    def read(self, data: Any) -> Document:
        top_level = dict(self._read_value(read_table, data, ("accelpin",)) or {})
        self._check_format(top_level.pop("format", FORMAT))
        rules = {key: value for key, value in top_level.items() if key in KINDS}
        others = {key: value for key, value in top_level.items() if key not in KINDS}

        settings = self._read_fields(others, TOP_LEVEL, (), also_suggest=KINDS)
        self._default_date = settings.pop("date", None)
        self._read_locked(settings.pop("locked", ()))
        self._read_rules(rules, settings.pop("platform", None), ())
        for platform, tables in settings.pop("platforms", {}).items():
            path = ("platforms", platform)
            self._read_rules(self._read_value(read_table, tables, path) or {}, platform, path)
        self._document.settings = settings
        if self._errors:
            raise UsageError(*self._errors)
        return self._document

    def _check_format(self, version: object) -> None:
        """Other errors in a file of another format would be misleading, so this one is final."""
        if version != FORMAT:
            message = f"is {version!r}, but this accelpin reads format {FORMAT}"
            self._add_error(("format",), message, "upgrade accelpin")
            raise UsageError(*self._errors)

    def _read_locked(self, keys: tuple[str, ...]) -> None:
        self._document.locked = keys
        for key in sorted(set(keys) - set(SETTINGS)):
            message = f"lists {key!r}, which is not a setting"
            self._add_error(("locked",), message, suggest(key, SETTINGS))

    def _read_rules(self, data: dict[str, Any], platform: str | None, path: _KeyPath) -> None:
        for kind, tables in self._read_fields(data, dict.fromkeys(KINDS, read_table), path).items():
            if KINDS[kind].single:
                self._read_rule(kind, tables, platform=platform, path=(*path, kind))
                continue
            for rule_id, table in tables.items():
                rule_path = (*path, kind, rule_id)
                if isinstance(table, dict):
                    self._read_rule(kind, table, platform=platform, path=rule_path)
                else:
                    hint = f"give each rule a name, as in [{kind}.my-rule]"
                    self._add_error(rule_path, "must be a table", hint)

    def _read_rule(
        self, kind: str, data: dict[str, Any], *, platform: str | None, path: _KeyPath
    ) -> None:
        """The last key of `path` is the rule's id."""
        if self._default_date:
            data = {"date": self._default_date, **data}
        layer = self._document.layer
        fields: Mapping[str, Any]
        if layer is Layer.BUILT_IN:
            fields = _LazyFields(data, _READERS[kind])
            origin = Origin(self._document.file)
        else:
            fields = self._read_fields(data, _READERS[kind], path)
            origin = self._origin_of(path)
            is_locked = fields.pop("locked", False)
            if is_locked and layer is Layer.HOST:
                layer = Layer.LOCKED_HOST
        self._document.entries.append(RuleTable(kind, path[-1], platform, fields, layer, origin))

    def _read_fields(
        self,
        data: dict[str, Any],
        readers: Mapping[str, Reader],
        path: _KeyPath,
        also_suggest: Iterable[str] = (),
    ) -> dict[str, Any]:
        fields = {}
        for key, raw in data.items():
            key_path = (*path, key)
            if key not in readers:
                hint = suggest(key, [*readers, *also_suggest])
                self._add_error(key_path, "is not a known key", hint)
            elif self._document.layer is Layer.PROJECT and _is_for_host_only(key, readers):
                hint = "set it in the host's rule file"
                if key in SETTINGS:
                    hint += " or on the command line"
                self._add_error(key_path, "may not be set by a project", hint)
            else:
                value = self._read_value(readers[key], raw, key_path)
                if value is not None:
                    fields[key] = self._resolve_paths(key, value)
        return fields

    def _resolve_paths(self, key: str, value: Any) -> Any:
        """A path in a rule file is relative to that file, not to the working directory."""
        if key in _PATH_TABLE_KEYS and isinstance(value, dict):
            return {name: self._resolve_path(location) for name, location in value.items()}
        return self._resolve_path(value) if key in _PATH_KEYS else value

    def _resolve_path(self, location: str) -> str:
        if location in (PUBLIC, "") or is_url(location):
            return location
        return os.path.join(os.path.dirname(self._document.file), os.path.expanduser(location))

    def _read_value(self, read: Reader, raw: Any, path: _KeyPath) -> Any:
        """Return the converted value, or None after an error."""
        try:
            return read(raw)
        except (ValueError, re.error) as exc:
            first_line = str(exc).partition("\n")[0]
            hint = "docs/rules.md has an example of each key"
            self._add_error(path, f"is invalid: {first_line}", hint)
            return None

    def _add_error(self, path: _KeyPath, predicate: str, hint: str) -> None:
        """The dotted key is the subject of the message."""
        message = f"{'.'.join(path)} {predicate}"
        origin = self._origin_of(path)
        self._errors.append(error(Code.INVALID_RULE, message, origin=origin, hint=hint))


def _is_for_host_only(key: str, readers: Mapping[str, Reader]) -> bool:
    """A row's `python` key lists versions. Only the `python` setting names a program."""
    return key in NOT_FOR_PROJECTS and readers is not _READERS["rows"]
