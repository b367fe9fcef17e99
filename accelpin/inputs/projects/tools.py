"""Applying uv's and Poetry's tables to the requirements of one project."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.projects.keys import BUILD_REQUIRES, GROUPS, leading_name, requirement_strings
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.values import both, parse_marker
from accelpin.inputs.projects.workspaces import Workspace, directory_of, project_name
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.findings import Code, Origin, warning
from accelpin.models.projects import Choice, ProjectSettings, ProjectSource, TargetCondition
from accelpin.models.requirements import Option, RequirementLine
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

if TYPE_CHECKING:
    from accelpin.inputs.projects.poetry import Entry, PoetryTables
    from accelpin.inputs.projects.uv import UvSources
    from accelpin.inputs.projects.uv_settings import UvSettings

MAIN = "main"  # Poetry's name for the dependencies that are in no group
_PROJECT_ROOT = ("file:///${PROJECT_ROOT}", "file://${PROJECT_ROOT}", "{root:uri}")


@frozen
class Scope:
    """The list that a requirement is in."""

    chosen_extras: frozenset[str]  # all that are being installed
    extra: str | None = None
    groups: tuple[str, ...] = ()  # its own group comes last, after those that include it


class ToolTables:
    """What uv and Poetry read in a pyproject.toml. The code for each is imported only if needed."""

    def __init__(
        self, toml: Toml, variables: Mapping[str, str], only_tool: str | None = None
    ) -> None:
        self.toml = toml
        self.directory = directory_of(toml)
        self.workspace = Workspace.of(toml)
        self.variables = variables
        self.names = (only_tool,) if only_tool else ("uv", "poetry")  # of the tools that count

    @cached_property
    def poetry(self) -> PoetryTables | None:
        if "poetry" not in self.names or self.toml.get(("tool", "poetry")) is None:
            return None
        from accelpin.inputs.projects.poetry import PoetryTables

        return PoetryTables(self.toml, self.variables)

    @cached_property
    def uv_settings(self) -> UvSettings | None:
        if "uv" not in self.names:
            return None
        has_table = any(toml.get(("tool", "uv")) for toml in (self.toml, self.workspace.root))
        if not has_table and not os.path.isfile(os.path.join(self.workspace.directory, "uv.toml")):
            return None
        from accelpin.inputs.projects.uv_settings import UvSettings

        return UvSettings(self.workspace)

    @cached_property
    def uv_sources(self) -> UvSources | None:
        if self.uv_settings is None:
            return None
        from accelpin.inputs.projects.uv import UvSources

        return UvSources(self.toml, self.workspace, self.uv_settings.table, self.variables)

    @cached_property
    def groups(self) -> dict[NormalizedName, str]:
        """The name of each dependency group, as it is written."""
        toml = self.toml
        names = list(toml.keys(GROUPS))
        if "poetry" in self.names:
            names += toml.keys(("tool", "poetry", "group"))
        if any(toml.get(("tool", tool, "dev-dependencies")) for tool in self.names):
            names.append("dev")
        return {canonicalize_name(name): name for name in names}

    def default_groups(self) -> list[NormalizedName]:
        """Return the groups that `uv sync` or `poetry install` installs unasked."""
        if "uv" not in self.names:
            tables = self.poetry.groups if self.poetry else {}
            optional = [name for name, table in tables.items() if table.flag("optional")]
            return [name for name in self.groups if name not in optional]
        table = Table.at(self.toml, "tool", "uv")
        if table.data.get("default-groups") == "all":
            return list(self.groups)
        names = table.strings("default-groups") if "default-groups" in table else ["dev"]
        return [name for name in map(canonicalize_name, names) if name in self.groups]

    def add_settings(
        self, reader: RequestReader, declared: Collection[str] | None, extras: Iterable[str]
    ) -> None:
        """Add the sources, and unless the project is another's dependency, all other settings.

        As in a lock, a source counts also if only another package requires its name.
        `declared` has the names in all of the project's lists, or is None if they are dynamic.
        """
        url = SafeUrl.from_path(self.directory)
        is_dependency = any(source.url == url for source in reader.settings.sources)
        chosen_extras = set(map(canonicalize_name, extras))
        sources: list[ProjectSource] = []
        if self.uv_sources:
            for name in self.uv_sources.names:
                if declared is None or name in declared:
                    sources += self.uv_sources.of(name)
                for extra in chosen_extras if declared is None else ():
                    sources += self.uv_sources.of(name, extra)
        if self.poetry:
            for group in [MAIN] if is_dependency else [MAIN, *self.groups]:
                entries, _ = self.poetry.entries(group)
                found = (entry.for_extras(chosen_extras).source for entry in entries)
                sources += filter(None, found)
        name = project_name(self.toml)
        directories = ((url, name),) if name else ()
        reader.add_settings(ProjectSettings(sources=tuple(sources), directories=directories))
        if not is_dependency:
            self._add_root_settings(reader)

    def _add_root_settings(self, reader: RequestReader) -> None:
        if self.uv_settings:
            table = self.uv_settings.table
            for toml in (self.workspace.root, table.toml):
                reader.texts.setdefault(toml.file, toml.text.split("\n"))
            reader.add_settings(self.uv_settings.settings(self.variables))
            reader.add_options(self.uv_settings.options())
            for line in self.uv_settings.constraints():
                reader.add_constraint(line)
        if self.poetry:
            indexes = tuple(self.poetry.indexes)
            reader.add_settings(
                ProjectSettings(indexes=indexes, builds=tuple(self.poetry.builds()))
            )

    def add_group_condition(self, reader: RequestReader, group: str) -> None:
        """Add uv's requires-python of a group."""
        groups = Table.at(self.toml, "tool", "uv", "dependency-groups")
        for key in groups.data:
            table = groups.table(key)
            text = table.string("requires-python")
            if not text or canonicalize_name(key) != group:
                continue
            try:
                clauses = [
                    f'python_full_version {s.operator} "{s.version}"' for s in SpecifierSet(text)
                ]
                marker = parse_marker(" and ".join(clauses))
            except ValueError:
                raise table.invalid("requires-python", "is not a version specifier") from None
            description = f"requires Python {text} for the group {group}"
            condition = TargetCondition(marker, description, table.origin("requires-python"))
            reader.add_settings(ProjectSettings(conditions=(condition,)))

    def add_requirement(
        self, reader: RequestReader, text: str, origin: Origin, scope: Scope | None
    ) -> None:
        """Add a requirement in pip's syntax, with what the tools' tables say about it."""
        expanded = text
        for placeholder in _PROJECT_ROOT:
            expanded = expanded.replace(placeholder, SafeUrl.from_path(self.directory).address)
        line = reader.parse(expanded, origin)
        if line is None:
            return
        lines = [replace(line, text=text)]
        if line.name and scope:
            if self.poetry:
                lines = self._enriched(reader, lines[0], scope)
            lines = [new for old in lines for new in self._with_uv_sources(reader, old, scope)]
        for new in lines:
            reader.add_requirement(new)

    def _with_uv_sources(
        self, reader: RequestReader, line: RequirementLine, scope: Scope
    ) -> list[RequirementLine]:
        assert line.name
        sources: list[ProjectSource] = []
        lines = [line]
        if self.uv_sources:
            from accelpin.inputs.projects.uv import with_sources

            sources += self.uv_sources.of(line.name, scope.extra, scope.groups)
            if missing := self.uv_sources.missing_workspace_source(line):
                sources.append(missing)
            lines = with_sources(line, sources)
        if line.url and not sources:
            title = project_name(self.toml)
            inline = ProjectSource(line.name, line.origin, title, marker=line.marker, url=line.url)
            sources.append(replace(inline, editable=line.editable))
        if sources:
            chosen = () if line.marker or reader.markers else (Choice(line.name),)
            reader.add_settings(ProjectSettings(sources=tuple(sources), chosen=chosen))
        return lines

    # Poetry

    def _enriched(
        self, reader: RequestReader, line: RequirementLine, scope: Scope
    ) -> list[RequirementLine]:
        """Poetry's entry for a name in a standard list adds a source, a marker or a constraint."""
        from accelpin.inputs.projects.poetry import line_for_extras
        from accelpin.inputs.projects.poetry_constraints import are_disjoint

        assert self.poetry
        entries, _ = self.poetry.entries(scope.groups[-1] if scope.groups else MAIN)
        lines = []
        for entry in entries:
            marker = entry.line.marker
            if entry.line.name != line.name:
                continue
            if marker and line.marker and are_disjoint(marker, line.marker):
                continue
            entry = entry.for_extras(scope.chosen_extras)
            _add_poetry_options(reader, entry)
            new = line_for_extras(line, scope.chosen_extras)
            new = replace(new, marker=both(new.marker, entry.line.marker))
            if line.url:
                is_archive = line.url.is_local and not os.path.isdir(line.url.path)
                is_source_tree = line.url.is_local or line.url.scheme.startswith("git+")
                new = replace(new, editable=entry.develop and is_source_tree and not is_archive)
            elif entry.line.url:
                new = replace(new, url=entry.line.url, editable=entry.line.editable)
            elif entry.line.specifier:
                reader.add_constraint(replace(entry.line, extras=frozenset()))
            lines.append(new)
        return lines or [line_for_extras(line, scope.chosen_extras)]

    def add_poetry_entries(self, reader: RequestReader, scope: Scope) -> None:
        """Add the entries of Poetry's table that are dependencies by themselves."""
        assert self.poetry
        group = scope.groups[-1] if scope.groups else MAIN
        entries, errors = self.poetry.entries(group)
        reader.add_settings(ProjectSettings(findings=tuple(errors)))
        for entry in entries:
            if not self._stands_alone(entry, group):
                self._warn_if_ignored(reader, entry, group)
            elif self._is_in_scope(entry, scope):
                entry = entry.for_extras(scope.chosen_extras)
                _add_poetry_options(reader, entry)
                reader.add_requirement(entry.line)

    def ignored_poetry_lines(self) -> list[RequirementLine]:
        """Return the entries that no install of Poetry 2 gets, although Poetry 1 may."""
        lines = []
        for group in [MAIN, *self.groups] if self.poetry else ():
            assert self.poetry
            entries, _ = self.poetry.entries(group)
            lines += [entry.line for entry in entries if self._is_ignored(entry, group)]
        return lines

    def _is_in_scope(self, entry: Entry, scope: Scope) -> bool:
        assert self.poetry
        if scope.extra:
            names = self.poetry.extras.get(canonicalize_name(scope.extra), ())
            return entry.is_optional and entry.line.name in names
        return not entry.is_optional or "extra ==" in str(entry.line.marker)

    def _stands_alone(self, entry: Entry, group: str) -> bool:
        """Beside a standard list, Poetry's table only adds details to that list's entries."""
        if not self._standard_names(group):
            return True
        if group != MAIN:
            return False
        key = "optional-dependencies" if entry.is_optional else "dependencies"
        return key in Table.at(self.toml, "project").strings("dynamic")

    def _is_ignored(self, entry: Entry, group: str) -> bool:
        is_listed = entry.line.name in self._standard_names(group)
        return not is_listed and not self._stands_alone(entry, group)

    def _warn_if_ignored(self, reader: RequestReader, entry: Entry, group: str) -> None:
        if self._is_ignored(entry, group):
            table = "[project]" if group == MAIN else "[dependency-groups]"
            message = f"{entry.line.name} is ignored, as in Poetry 2: {table} does not list it"
            hint = f"add it to {table}, or remove it here"
            reader.add(warning(Code.AMBIGUOUS_LINE, message, origin=entry.line.origin, hint=hint))

    def _standard_names(self, group: str) -> set[NormalizedName]:
        return self._names_by_group.get(group, set())

    @cached_property
    def _names_by_group(self) -> dict[str, set[NormalizedName]]:
        """The names in the standard lists. Those of the extras count as MAIN's."""
        names: dict[str, set[NormalizedName]] = {}
        for path, text in requirement_strings(self.toml):
            if path[0] not in ("tool", BUILD_REQUIRES[0]):
                group = canonicalize_name(str(path[1])) if path[:1] == GROUPS else MAIN
                names.setdefault(group, set()).add(leading_name(text))
        return names


def _add_poetry_options(reader: RequestReader, entry: Entry) -> None:
    if entry.prereleases is not None:
        option = "all-releases" if entry.prereleases else "only-final"
        reader.add_options([Option(option, str(entry.line.name), entry.line.origin)])
