"""`[tool.uv.sources]`: where uv takes a project's dependencies from."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.uv_indexes import declared_indexes
from accelpin.inputs.projects.values import (
    both,
    git_url_at,
    location,
    marker_at,
    with_subdirectory,
)
from accelpin.inputs.projects.workspaces import Workspace, directory_of, project_name, read_toml
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.projects import ProjectSource
from accelpin.models.requirements import RequirementLine
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl, is_url

_CONDITIONS = ("marker", "extra", "group")
_KEYS_OF_KIND = {
    "git": ("rev", "tag", "branch", "subdirectory", "lfs"),
    "url": ("subdirectory",),
    "path": ("editable", "package"),
    "workspace": ("editable",),
    "index": (),
}


class UvSources:
    """The sources of one project, with those that it inherits from its workspace."""

    def __init__(
        self, toml: Toml, workspace: Workspace, settings: Table, variables: Mapping[str, str]
    ) -> None:
        self._toml = toml
        self._workspace = workspace
        self._variables = variables
        self._entries: dict[NormalizedName, tuple[Table, str]] = {}  # a table, and a key in it
        for document in () if settings.flag("no-sources") else (workspace.root, toml):
            table = Table.at(document, "tool", "uv", "sources")
            self._entries.update({canonicalize_name(key): (table, key) for key in table.data})
        for name in settings.strings("no-sources-package"):
            self._entries.pop(canonicalize_name(name), None)
        self._has_members = bool(workspace.root.get(("tool", "uv", "workspace", "members")))

    @property
    def names(self) -> Collection[NormalizedName]:
        """The packages that have a source."""
        return self._entries

    def of(
        self, name: NormalizedName, extra: str | None = None, groups: Collection[str] = ()
    ) -> Iterator[ProjectSource]:
        """Yield the sources for a requirement in the dependencies, in an extra or in groups."""
        if name not in self._entries:
            return
        table, key = self._entries[name]
        plain = ProjectSource(name, table.origin(key), self._title, tool="uv")
        try:
            entries = table.tables(key)
        except UsageError as exc:
            yield replace(plain, refusal=exc.findings[0])
            return
        for entry in entries:
            source = replace(plain, origin=entry.origin())
            try:
                if _is_for(entry, extra, groups):
                    source = replace(source, marker=marker_at(entry, "marker"))
                    yield self._read(entry, source)
            except UsageError as exc:
                yield replace(source, refusal=exc.findings[0])

    def missing_workspace_source(self, line: RequirementLine) -> ProjectSource | None:
        """uv refuses a requirement on a member that has no source. It is not a public package."""
        if not (self._has_members and line.name) or line.url or line.name in self._entries:
            return None
        if line.name not in self._workspace.members:
            return None
        message = f"{line.name} is a member of the workspace, but has no source"
        hint = f"add `{line.name} = {{ workspace = true }}` to [tool.uv.sources]"
        refusal = error(Code.INVALID_OPTION, message, origin=line.origin, hint=hint)
        return ProjectSource(line.name, line.origin, self._title, tool="uv", refusal=refusal)

    @property
    def _title(self) -> str:
        return project_name(self._toml) or os.path.basename(directory_of(self._toml))

    def _read(self, entry: Table, source: ProjectSource) -> ProjectSource:
        kind = next((kind for kind in _KEYS_OF_KIND if kind in entry), None)
        if kind is None:
            raise entry.invalid("path", f"is missing; a source has {' or '.join(_KEYS_OF_KIND)}")
        for key, value in entry.data.items():
            is_known = key in (kind, *_KEYS_OF_KIND[kind], *_CONDITIONS)
            if not is_known or (key == "lfs" and value):
                hint = f"get {source.name} yourself, and make its source a path"
                raise UsageError(entry.unsupported(key, hint, f"{key} in a {kind} source"))
        if kind == "git":
            return replace(source, url=git_url_at(entry))
        if kind == "url":
            if not is_url(entry.required("url")):
                raise entry.invalid("url", "is not a URL")
            url = SafeUrl.parse(entry.required("url"))
            return replace(source, url=with_subdirectory(url, entry.string("subdirectory")))
        if kind == "index":
            return self._from_index(entry, source)
        if kind == "workspace":
            directory = directory_of(self._member(entry, source.name))
            source = replace(source, url=SafeUrl.from_path(directory))
            return _from_directory(entry, source, editable=entry.flag("editable") is not False)
        source = replace(source, url=location(entry.required("path"), directory_of(entry.toml)))
        return _from_directory(entry, source, editable=bool(entry.flag("editable")))

    def _from_index(self, entry: Table, source: ProjectSource) -> ProjectSource:
        name = entry.required("index")
        for document in (self._toml, self._workspace.root):
            for index in declared_indexes(Table.at(document, "tool", "uv"), self._variables):
                if index.name == name:
                    return replace(source, index=index)
        raise entry.invalid("index", f"is {name!r}, but no [[tool.uv.index]] has that name")

    def _member(self, entry: Table, name: NormalizedName) -> Toml:
        workspace = self._workspace
        if isinstance(entry.data["workspace"], str):
            root = read_toml(os.path.join(directory_of(entry.toml), entry.required("workspace")))
            if root is None:
                raise entry.invalid("workspace", "is not a directory with a pyproject.toml")
            workspace = Workspace(root)
        elif not entry.flag("workspace"):
            raise entry.invalid("workspace", "must be true or a path")
        if name not in workspace.members:
            raise entry.invalid("workspace", f"is set, but the workspace has no member {name}")
        return workspace.members[name]


def with_sources(
    line: RequirementLine, sources: Collection[ProjectSource]
) -> list[RequirementLine]:
    """Return a requirement for each URL or path. The plain one stays for where none applies."""
    lines = [
        replace(
            line,
            specifier=SpecifierSet(),
            marker=both(line.marker, source.marker),
            url=source.url,
            editable=source.editable,
            is_virtual=source.is_virtual,
        )
        for source in sources
        if source.url
    ]
    if not any(source.url and source.marker is None for source in sources):
        lines.append(line)
    return lines


def _is_for(entry: Table, extra: str | None, groups: Collection[str]) -> bool:
    only_extra = entry.string("extra")
    only_group = entry.string("group")
    if only_extra and canonicalize_name(only_extra) != extra:
        return False
    return not only_group or canonicalize_name(only_group) in groups


def _from_directory(entry: Table, source: ProjectSource, editable: bool) -> ProjectSource:
    assert source.url
    if not (source.url.is_local and os.path.isdir(source.url.path)):
        return source  # an archive; or it is missing, which is reported later
    is_package = entry.flag("package")
    if is_package is None:
        project = read_toml(str(source.url.path))
        is_package = project is None or project.get(("tool", "uv", "package")) is not False
    if not is_package and source.marker:
        hint = "put the marker on the requirement instead"
        raise UsageError(entry.unsupported("marker", hint, "a marker on a virtual source"))
    return replace(source, editable=editable and is_package, is_virtual=not is_package)
