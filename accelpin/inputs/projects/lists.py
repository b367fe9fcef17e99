"""A project's lists of requirements: dependencies, extras and groups, with their sources."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from accelpin.inputs.projects.keys import (
    DEPENDENCIES,
    EXTRAS,
    GROUPS,
    SETUPTOOLS_EXTRAS,
    UV_DEV,
    strings,
)
from accelpin.inputs.projects.tools import MAIN, Scope, ToolTables
from accelpin.inputs.projects.workspaces import project_name
from accelpin.inputs.reqfile import RequestReader, resolve_location
from accelpin.models.findings import Code, error
from accelpin.models.projects import Choice, ProjectSettings
from accelpin.models.toml import KeyPath

_MAX_REFERENCES = 100  # in a chain of lists, and to one list under different markers


class Collector:
    """Adds lists of requirements to a reader, and follows their references to other lists."""

    def __init__(self, tools: ToolTables, reader: RequestReader, extras: Iterable[str]) -> None:
        """`extras` are those that are being installed."""
        self._toml = tools.toml
        self._tools = tools
        self._reader = reader
        self._project_name = project_name(self._toml)
        self._scope = Scope(chosen_extras=frozenset(map(canonicalize_name, extras)))
        self._depth = 0
        # Each list that was added, with every set of markers that it was added under.
        self._added: dict[KeyPath, list[frozenset[Marker]]] = {}

    def add_dependencies(self) -> None:
        """Add the project's own dependencies."""
        self.add_list(DEPENDENCIES, self._scope)
        self._add_poetry_entries(self._scope)

    def add_extra(self, extra: str) -> None:
        """Add what an extra has besides the dependencies."""
        scope = replace(self._scope, extra=canonicalize_name(extra))
        self._choose(Choice(self._project_name, extra=scope.extra))
        self.add_list(self._path_of(EXTRAS, extra), scope)
        self.add_files(self._path_of(SETUPTOOLS_EXTRAS, extra))
        self._add_poetry_entries(scope)

    def add_group(self, group: str) -> None:
        """Add a dependency group, from the standard table and from Poetry's and uv's."""
        self._add_group(group, outer=())
        path = self._path_of(GROUPS, group)
        if self._toml.get(path) is None:
            return
        from accelpin.inputs.dependency_groups import include_errors  # most files have no groups

        try:
            self._reader.add(*include_errors(self._toml, group))
        except RecursionError:
            self._report_limit(path)

    def add_list(self, path: KeyPath, scope: Scope | None) -> None:
        """Add a list. Without a `scope`, its requirements get no sources."""
        items = self._toml.get(path)
        if items is None or not self._is_new(path):
            return
        if not isinstance(items, list):
            self._report_invalid(path, f"{path[-1]} must be a list of requirements")
            return
        self._depth += 1
        for position, item in enumerate(items):
            self._add_item(item, (*path, position), scope)
        self._depth -= 1

    def add_files(self, path: KeyPath) -> bool:
        """Add the requirements files that a setuptools table names. Return whether it has any."""
        files = strings(self._toml.get((*path, "file")))
        for file in files:
            location = resolve_location(self._toml.file, file)
            self._reader.add_file(location, origin=self._toml.origin(path))
        return bool(files)

    def _is_new(self, path: KeyPath) -> bool:
        """Record that a list is being added, unless it is there already or a limit is reached."""
        markers = frozenset(self._reader.markers)
        earlier = self._added.setdefault(path, [])
        if any(added <= markers for added in earlier):
            return False
        if self._depth > _MAX_REFERENCES or len(earlier) > _MAX_REFERENCES:
            self._report_limit(path)
            return False
        earlier.append(markers)
        return True

    def _choose(self, choice: Choice) -> None:
        if not self._reader.markers:  # or it may not apply, and then it conflicts with nothing
            self._reader.add_settings(ProjectSettings(chosen=(choice,)))

    def _add_group(self, group: str, outer: tuple[str, ...]) -> None:
        name = canonicalize_name(group)
        scope = replace(self._scope, groups=(*outer, name))
        self._choose(Choice(self._project_name, group=name))
        self._tools.add_group_condition(self._reader, name)
        self.add_list(self._path_of(GROUPS, group), scope)
        if name == "dev" and "uv" in self._tools.names:
            self.add_list(UV_DEV, scope)
        self._add_poetry_entries(scope)

    def _add_poetry_entries(self, scope: Scope) -> None:
        group = scope.groups[-1] if scope.groups else MAIN
        path = ("tool", "poetry", "group", group, scope.extra or "")
        if not self._tools.poetry or not self._is_new(path):
            return
        self._tools.add_poetry_entries(self._reader, scope)
        table = self._tools.poetry.groups.get(canonicalize_name(group))
        self._depth += 1
        for included in table.strings("include-groups") if table else ():
            assert table
            if canonicalize_name(included) not in self._tools.groups:
                raise table.invalid("include-groups", f"has {included!r}, which is not a group")
            if canonicalize_name(included) in scope.groups:
                raise table.invalid(
                    "include-groups", f"makes the group {included!r} include itself"
                )
            self._add_group(included, scope.groups)
        self._depth -= 1

    def _add_item(self, item: Any, path: KeyPath, scope: Scope | None) -> None:
        if isinstance(item, str):
            self._add_requirement(item, path, scope)
        elif isinstance(item, dict) and "include-group" in item:
            group = item["include-group"]
            if isinstance(group, str) and canonicalize_name(group) in self._tools.groups:
                self._add_group(group, scope.groups if scope else ())
            else:
                self._report_invalid(path, f"there is no group named {group!r}")
        else:
            self._report_invalid(path, "a requirement must be a string")

    def _add_requirement(self, text: str, path: KeyPath, scope: Scope | None) -> None:
        reference = self._self_reference(text)
        if reference is None:
            self._tools.add_requirement(self._reader, text, self._toml.origin(path), scope)
            return
        with self._reader.under_marker(reference.marker):
            self.add_dependencies()
            for extra in sorted(reference.extras):
                self.add_extra(extra)

    def _self_reference(self, text: str) -> Requirement | None:
        """Parse a requirement if it names the project itself, as in `all = ["me[a,b]"]`."""
        name = self._project_name
        if not name or not canonicalize_name(text.strip()).startswith(name):
            return None
        try:
            requirement = Requirement(text)
        except (InvalidRequirement, RecursionError):
            return None
        return requirement if canonicalize_name(requirement.name) == name else None

    def _path_of(self, table: KeyPath, name: str) -> KeyPath:
        """Return the path of an extra or a group, however the file spells its name."""
        normalized = canonicalize_name(name)
        for key in self._toml.keys(table):
            if canonicalize_name(key) == normalized:
                return (*table, key)
        return (*table, name)

    def _report_invalid(self, path: KeyPath, message: str) -> None:
        origin = self._toml.origin(path)
        hint = 'write it as in ["numpy>=1.26", "torch"]'
        self._reader.add(error(Code.INVALID_REQUIREMENT, message, origin=origin, hint=hint))

    def _report_limit(self, path: KeyPath) -> None:
        message = f"groups or extras include each other more than {_MAX_REFERENCES} times"
        origin = self._toml.origin(path)
        hint = "that is accelpin's limit; list the requirements directly"
        self._reader.add(error(Code.LIMIT_EXCEEDED, message, origin=origin, hint=hint))
