"""`[tool.poetry]`: dependencies, extras, groups and sources, as Poetry 2 reads them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from packaging.markers import Marker
from packaging.utils import InvalidName, NormalizedName, canonicalize_name

from accelpin.inputs.projects import poetry_constraints
from accelpin.inputs.projects.poetry_constraints import Constraint
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.values import (
    both,
    git_url_at,
    location,
    marker_at,
    with_credentials,
    with_extras,
    with_subdirectory,
)
from accelpin.inputs.projects.workspaces import directory_of, project_name
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin
from accelpin.models.projects import PUBLIC_PRIORITY, BuildSetting, ProjectIndex, ProjectSource
from accelpin.models.requirements import RequirementLine
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl, is_url
from accelpin.models.values import frozen

MAIN = "main"
_KEYS = """
    allow-prereleases allows-prereleases branch develop extras file git markers optional path
    platform python rev source subdirectory tag url version
"""
_PRIORITIES = ("primary", "supplemental", "explicit", "default", "secondary")
_PUBLIC_NAME = "pypi"  # Poetry's name for the public index


@frozen
class Entry:
    """One constraint on a dependency. A dependency may have several, for different markers."""

    line: RequirementLine
    source: ProjectSource | None = None
    develop: bool = False  # also for a URL that is in [project]
    is_optional: bool = False
    prereleases: bool | None = None

    def for_extras(self, extras: Collection[str]) -> Entry:
        """Return the entry with the `extra` clauses of its marker decided."""
        line = line_for_extras(self.line, extras)
        source = replace(self.source, marker=line.marker) if self.source else None
        return replace(self, line=line, source=source)


class PoetryTables:
    """The `[tool.poetry]` of one project."""

    def __init__(self, toml: Toml, variables: Mapping[str, str]) -> None:
        self.table = Table.at(toml, "tool", "poetry")
        self._variables = variables
        self._directory = directory_of(toml)
        self._title = project_name(toml) or os.path.basename(self._directory)
        self._entries: dict[str, tuple[list[Entry], list[Finding]]] = {}

    @cached_property
    def groups(self) -> dict[NormalizedName, Table]:
        """The table of each group."""
        table = self.table.table("group")
        return {canonicalize_name(name): table.table(name) for name in table.data}

    @cached_property
    def extras(self) -> dict[NormalizedName, set[NormalizedName]]:
        """The names of the dependencies in each extra."""
        table = self.table.table("extras")
        return {
            canonicalize_name(extra): set(map(canonicalize_name, table.strings(extra)))
            for extra in table.data
        }

    @cached_property
    def indexes(self) -> list[ProjectIndex]:
        """The sources, with their places in the search."""
        tables = self.table.tables("source")
        return [self._index(table, position) for position, table in enumerate(tables)]

    def requires_python(self) -> str | None:
        """Return the project's constraint on Python, with || between alternatives."""
        table = self.table.table("dependencies")
        return python_constraint(table, "python") if "python" in table else None

    def tables_of(self, group: str) -> list[Table]:
        """Return the tables that list a group's dependencies."""
        tables = []
        if group == MAIN:
            tables.append(self.table.table("dependencies"))
        if group == "dev":
            tables.append(self.table.table("dev-dependencies"))
        if group_table := self.groups.get(canonicalize_name(group)):
            tables.append(group_table.table("dependencies"))
        return tables

    def entries(self, group: str) -> tuple[list[Entry], list[Finding]]:
        """Return a group's entries, and an error for each dependency that cannot be read."""
        if group not in self._entries:
            entries = []
            errors = []
            for table in self.tables_of(group):
                for key in table.data:
                    try:
                        if key.lower() != "python":
                            entries += [self._entry(key, item) for item in constraints(table, key)]
                    except UsageError as exc:
                        errors += [_about_requirement(finding) for finding in exc.findings]
            self._entries[group] = (entries, errors)
        return self._entries[group]

    def builds(self) -> Iterator[BuildSetting]:
        """Yield the constraints on the build requirements of each package."""
        packages = self.table.table("build-constraints")
        for name in packages.data:
            table = packages.table(name)
            lines = tuple(
                self._entry(key, item).line
                for key in table.data
                for item in constraints(table, key)
            )
            yield BuildSetting(canonicalize_name(name), table.origin(), constraints=lines)

    def _entry(self, key: str, table: Table) -> Entry:
        if unknown := table.data.keys() - _KEYS.split():
            raise UsageError(table.unsupported(min(unknown), "check its spelling, or remove it"))
        line = requirement_of(key, table, table.origin())
        url = self._url(table)
        is_source_tree = url is not None and ("git" in table or os.path.isdir(url.path))
        line = replace(line, url=url, editable=is_source_tree and bool(table.flag("develop")))
        source = None
        if url or "source" in table:
            source = ProjectSource(
                canonicalize_name(key),
                line.origin if url else table.origin("source"),
                self._title,
                tool="poetry",
                marker=line.marker,
                url=url,
                editable=line.editable,
            )
        if source and not url:
            source = self._from_index(table, source)
        prereleases = table.flag("allow-prereleases")
        return Entry(
            line=line,
            source=source,
            develop=bool(table.flag("develop")),
            is_optional=bool(table.flag("optional")),
            prereleases=table.flag("allows-prereleases") if prereleases is None else prereleases,
        )

    def _url(self, table: Table) -> SafeUrl | None:
        subdirectory = table.string("subdirectory")
        if "git" in table:
            return git_url_at(table)
        if path := table.string("file") or table.string("path"):
            url = location(path, self._directory)
            if subdirectory and os.path.isdir(url.path):
                return SafeUrl.from_path(url.path / subdirectory)
            return with_subdirectory(url, subdirectory)
        if "url" in table:
            if not is_url(table.required("url")):
                raise table.invalid("url", "is not a URL")
            return with_subdirectory(SafeUrl.parse(table.required("url")), subdirectory)
        return None

    def _from_index(self, table: Table, source: ProjectSource) -> ProjectSource:
        name = table.required("source")
        for index in self.indexes:
            if index.name.lower() == name.lower():
                return replace(source, index=index)
        if name.lower() == _PUBLIC_NAME:
            return replace(source, index=ProjectIndex(name, None, source.origin, tool="poetry"))
        cause = f"is {name!r}, but no [[tool.poetry.source]] has that name"
        return replace(source, refusal=table.invalid("source", cause).findings[0])

    def _index(self, table: Table, position: int) -> ProjectIndex:
        name = table.required("name")
        url = None
        if name.lower() != _PUBLIC_NAME or "url" in table:
            url = location(table.required("url"), self._directory)
            url = with_credentials(url, "POETRY_HTTP_BASIC", name, self._variables)
        priority = table.choice("priority", _PRIORITIES) or "primary"
        if table.flag("secondary"):  # Poetry 1 searched these too, but not in place of PyPI
            priority = "secondary"
        order = PUBLIC_PRIORITY + 1 + position if priority == "supplemental" else PUBLIC_PRIORITY
        return ProjectIndex(
            name=name,
            url=url,
            origin=table.origin("url"),
            tool="poetry",
            priority=None if priority == "explicit" else order,
            replaces_public=url is None or priority in ("primary", "default"),
            is_flat=url is not None and url.filename.endswith((".html", ".htm")),
            needs_match=True,
        )


def constraints(table: Table, key: str) -> list[Table]:
    """Return a dependency's constraints, each as a table, however it is written."""
    value = table.data[key]
    is_list = isinstance(value, list)
    tables = []
    for position, item in enumerate(value if is_list else [value]):
        if not isinstance(item, (str, dict)):
            raise table.invalid(key, "must be a version constraint, a table, or a list of them")
        path = (*table.path, key, position) if is_list else (*table.path, key)
        data = {"version": item} if isinstance(item, str) else item
        tables.append(Table(table.toml, path, data, table.code))
    return tables


def requirement_of(key: str, table: Table, origin: Origin) -> RequirementLine:
    """Convert a constraint to a requirement, without its URL or source. Raises UsageError."""
    try:
        name = canonicalize_name(key, validate=True)
    except InvalidName:
        raise table.invalid("version", f"is for {key!r}, which is not a package name") from None
    extras = sorted(table.strings("extras"))
    has_url = any(kind in table for kind in ("git", "path", "file", "url"))
    constraint = poetry_constraints.parse_constraint("*")
    if "version" in table and not has_url:
        constraint = constraint_at(table, "version")
    text = f"{key}[{','.join(extras)}]" if extras else key
    return RequirementLine(
        name,
        f"{text}{constraint}",
        origin,
        specifier=constraint.specifier,
        alternatives=constraint.alternatives,
        extras=frozenset(extras),
        marker=marker_of(table),
    )


def constraint_at(table: Table, key: str) -> Constraint:
    """Parse the version constraint under a key. Raises UsageError."""
    text = table.required(key)
    try:
        return poetry_constraints.parse_constraint(text)
    except ValueError:
        raise table.invalid(key, f"is {text!r}, which is not a usable constraint") from None


def python_constraint(table: Table, key: str) -> str:
    """Return a constraint on Python as specifiers with || between them. Raises UsageError."""
    text = table.required(key).strip()
    is_minor_version = text.count(".") == 1 and text.replace(".", "").isdigit()
    return f"=={text}.*" if is_minor_version else str(constraint_at(table, key))


def marker_of(table: Table) -> Marker | None:
    """Combine the keys markers, python and platform. Raises UsageError."""
    marker = marker_at(table, "markers")
    converters = {
        "python": poetry_constraints.python_marker,
        "platform": poetry_constraints.platform_marker,
    }
    for key, convert in converters.items():
        if text := table.string(key):
            try:
                marker = both(marker, convert(text))
            except ValueError:
                raise table.invalid(key, f"is {text!r}, which is not a usable constraint") from None
    return marker


def line_for_extras(line: RequirementLine, extras: Collection[str]) -> RequirementLine:
    """In Poetry, `extra` in a project's own markers means the extras that are being installed."""
    if line.marker is None or "extra" not in str(line.marker):
        return line
    return replace(line, marker=with_extras(str(line.marker), extras))


def _about_requirement(finding: Finding) -> Finding:
    is_invalid = finding.code is Code.INVALID_OPTION
    return replace(finding, code=Code.INVALID_REQUIREMENT) if is_invalid else finding
