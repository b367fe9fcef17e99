"""Put the settings into a project's pyproject.toml, and read back what an earlier run has put."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tomli
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import RequirementLine
from accelpin.policy.versions import DENIED
from accelpin.uv_settings.arrays import Entry, inline
from accelpin.uv_settings.discovery import INDEX_PREFIX, MARK
from accelpin.uv_settings.document import Document
from accelpin.uv_settings.existing import Replacements
from accelpin.uv_settings.indexes import Routes
from accelpin.uv_settings.project import URL_SETTINGS, UV, UvProject, location
from accelpin.uv_settings.settings import UvSettings

REQUIRED_VERSION = ">=0.11.25"  # the first uv that can drop the dependency of one package
_MAX_GROUP_LENGTH = 100 - len(f"    {MARK}  ")
_EDIT_ERRORS = (ValueError, TypeError, TOMLKitError, RecursionError)


def split_by_author(
    project: UvProject, key: str
) -> tuple[list[RequirementLine], list[RequirementLine]]:
    """Return the requirements in one setting: the user's, and accelpin's. Raises UsageError."""
    lines = project.setting(key)
    try:
        entries = Document(project.root.text).entries((*UV, key))
    except _EDIT_ERRORS as exc:
        raise _cannot_edit(project, str(exc)) from None
    strings = [entry for entry in entries if isinstance(entry.value, str)]
    users = [line for line, entry in zip(lines, strings) if not _is_accelpins(entry)]
    return users, [line for line, entry in zip(lines, strings) if _is_accelpins(entry)]


class SettingsWriter:
    """Edits the text of a project's root. What is already right is left as it is written."""

    def __init__(
        self, project: UvProject, settings: UvSettings, routes: Routes, replacements: Replacements
    ) -> None:
        self._project = project
        self._settings = settings
        self._routes = routes
        self._replacements = replacements
        self.changes: list[str] = []  # one line for each setting that has changed

    def write(self, heading: str) -> str:
        """Return the new text. `heading` is a comment for the constraints. Raises UsageError."""
        root = self._project.root
        try:
            document = Document(root.text)
            self._edit(document, heading)
            is_safe = _other_tables(tomli.loads(document.text)) == _other_tables(root.data)
        except _EDIT_ERRORS as exc:
            raise _cannot_edit(self._project, str(exc)) from None
        if not is_safe:
            raise _cannot_edit(self._project, "the edit would also change other tables")
        return document.text

    def _edit(self, document: Document, heading: str) -> None:
        settings = self._settings
        root = self._project.root
        if root.get((*UV, "required-version")) is None:
            document.set((*UV, "required-version"), REQUIRED_VERSION)
            self.changes.append(f"required-version: + {REQUIRED_VERSION}")
        self._remove_urls(document)
        # Two lists of environments would mean either, and the project's own may be a string.
        if not isinstance(root.get((*UV, "environments")), str):
            has_own = not all(map(_is_accelpins, document.entries((*UV, "environments"))))
            self._set_array(document, "environments", [] if has_own else settings.environments)
        self._set_array(
            document, "constraint-dependencies", settings.constraints, settings.denied, heading
        )
        self._set_array(document, "build-constraint-dependencies", settings.build_constraints)
        self._set_array(document, "override-dependencies", settings.overrides)
        self._set_array(document, "exclude-dependencies", settings.exclusions)
        used_indexes = self._set_sources(document)
        self._set_indexes(document, used_indexes)
        self._set_metadata(document)

    def _set_array(
        self,
        document: Document,
        key: str,
        values: Sequence[Any],
        short_values: Sequence[str] = (),
        heading: str = "",
    ) -> None:
        """Each of `values` gets a line, and `short_values` share lines."""
        entries = document.entries((*UV, key))
        users = [entry.value for entry in entries if not _is_accelpins(entry)]
        values = [value for value in values if value not in users]
        old = [entry.value for entry in entries if _is_accelpins(entry)]
        is_changed = self._record_changes(key, old, [*values, *short_values])
        lines = (line.strip() for line in self._project.root.text.split("\n"))
        if heading and heading not in lines and (values or short_values):
            self.changes.append(f"{key}: + {heading}")
            is_changed = True
        if is_changed:
            groups = [*([value] for value in values), *_grouped(short_values)]
            document.edit_array((*UV, key), _is_accelpins, groups, heading)

    def _remove_urls(self, document: Document) -> None:
        root = self._project.root
        for key in URL_SETTINGS:
            value = root.get((*UV, key))
            removed = list(filter(self._is_removed, value if isinstance(value, list) else [value]))
            if not self._record_changes(key, removed, []):
                continue
            if isinstance(value, list):
                document.edit_array((*UV, key), lambda entry: self._is_removed(entry.value))
            else:
                document.remove((*UV, key))

    def _is_removed(self, url: object) -> bool:
        root = self._project.root
        return isinstance(url, str) and location(root, url) in self._replacements.indexes

    def _set_sources(self, document: Document) -> set[str]:
        """Return the names of accelpin's indexes that are in use."""
        project = self._project
        wanted = dict(self._routes.index_of)
        used = set()
        old = []
        new = []
        for source in project.sources:
            if source.file is not project.root:
                continue
            index = wanted.pop(source.name, None)
            is_replaced = source.key in self._replacements.sources
            if not (is_replaced or source.is_accelpins):
                continue
            old += [{source.key: entry} for entry in source.entries]
            if index is None:
                document.remove((*UV, "sources", source.key))
                continue
            used.add(index)
            new.append({source.key: {"index": index}})
            if source.entries != ({"index": index},):
                document.set((*UV, "sources", source.key), {"index": index})
        for name, index in sorted(wanted.items()):
            used.add(index)
            new.append({name: {"index": index}})
            document.set((*UV, "sources", name), {"index": index})
        self._record_changes("sources", old, new)
        return used

    def _set_indexes(self, document: Document, used: set[str]) -> None:
        def is_leaving(entry: Entry) -> bool:
            is_accelpins = str(entry.value.get("name")).startswith(INDEX_PREFIX)
            return is_accelpins or self._is_removed(entry.value["url"])

        tables = sorted(self._routes.tables.items())
        new = [table for name, table in tables if name in used or table.get("default")]
        old = [entry.value for entry in document.entries((*UV, "index")) if is_leaving(entry)]
        if self._record_changes("index", old, new):
            document.edit_tables((*UV, "index"), is_leaving, new)

    def _set_metadata(self, document: Document) -> None:
        keys = (*UV, "dependency-metadata")
        new = self._settings.metadata
        entries = document.entries(keys)
        for position, entry in enumerate(entries):
            name = entry.value.get("name") if isinstance(entry.value, dict) else None
            for table in new:
                if entry.is_marked or canonicalize_name(str(name)) != table["name"]:
                    continue
                if entry.value == table:  # a formatter has removed the mark
                    new = [other for other in new if other is not table]
                    continue
                message = f"accelpin needs this setting for {name}, to add what that package needs"
                origin = self._project.root.origin((*keys, position))
                hint = "remove this entry; to change one of its dependencies, use --override"
                raise UsageError(error(Code.UV_LIMIT, message, origin=origin, hint=hint))
        old = [entry.value for entry in entries if entry.is_marked]
        if self._record_changes("dependency-metadata", old, new):
            document.edit_tables(keys, _is_accelpins, new)

    def _record_changes(self, key: str, old: Sequence[Any], new: Sequence[Any]) -> bool:
        """Describe the differences, ignoring their order. Return whether there are any."""
        changes = [f"{key}: - {_describe(value)}" for value in old if value not in new]
        changes += [f"{key}: + {_describe(value)}" for value in new if value not in old]
        self.changes += changes
        return bool(changes)


def _is_accelpins(entry: Entry) -> bool:
    return entry.is_marked or (isinstance(entry.value, str) and entry.value.endswith(DENIED))


def _describe(value: Any) -> str:
    if isinstance(value, dict) and "requires-dist" in value:
        return f"{value.get('name')} {value.get('version')}"
    return value if isinstance(value, str) else inline(value)


def _grouped(values: Iterable[str]) -> Iterator[list[str]]:
    """Divide strings into groups that each fit on a line."""
    group: list[str] = []
    for value in values:
        if group and len(inline([*group, value])) > _MAX_GROUP_LENGTH:
            yield group
            group = []
        group.append(value)
    if group:
        yield group


def _other_tables(data: dict[str, Any]) -> str:
    """Return all but uv's settings, as text because nan is not equal to itself."""
    tools = {name: table for name, table in data.get("tool", {}).items() if name != "uv"}
    return repr(([item for item in data.items() if item[0] != "tool"], tools))


def _cannot_edit(project: UvProject, cause: str) -> UsageError:
    message = f"cannot edit this file: {cause}"
    hint = "write uv's settings as a plain [tool.uv] table, as uv's documentation does"
    origin = Origin(project.root.file, project.root.origin(UV).line)
    return UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint))
