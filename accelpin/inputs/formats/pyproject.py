"""pyproject.toml: its dependencies, extras, dependency groups and build requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from accelpin.inputs.edits import EditedText, FileEntry
from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.projects import keys
from accelpin.inputs.projects.keys import require_defined, strings
from accelpin.inputs.projects.lists import Collector
from accelpin.inputs.projects.tools import ToolTables
from accelpin.inputs.projects.workspaces import directory_of
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_text
from accelpin.models.findings import Code, Origin, warning
from accelpin.models.projects import Choice, ProjectIndex, ProjectSettings, ProjectSource
from accelpin.models.requirements import Change, Option, RequirementLine
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl

if TYPE_CHECKING:
    from accelpin.inputs.setuptools.project import SetuptoolsProject

_POETRY_DEPENDENCIES = ("tool", "poetry", "dependencies")
_PDM_SOURCES = ("tool", "pdm", "source")


class PyprojectFormat(InputFormat):
    name = "pyproject"
    has_extras = True
    shares_lines = True

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> str | None:
        project = Pyproject(path)
        if project.needs_a_build(extras):
            from accelpin.inputs.setuptools.project import needs_a_build

            raise needs_a_build(path)
        for extra in extras:
            require_defined(extra, project.extras, kind="extra", file=path)
        project.add_dependencies(reader, extras)
        if project.toml.get(_PDM_SOURCES):
            message = "PDM's sources are not used: every package comes from pip's indexes"
            hint = "to keep them, install the lock of `pdm export -f pylock -o pylock.toml`"
            where = project.toml.origin(_PDM_SOURCES)
            reader.add(warning(Code.UNSUPPORTED, message, origin=where, hint=hint))
        return project.requires_python()

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        project = Pyproject(path)
        reader = new_reader()
        project.add_dependencies(reader)
        yield Part(reader)
        for extra in project.extras:
            reader = new_reader()
            project.add_dependencies(reader, [extra])
            yield Part(reader, extra=extra)
        for group in project.groups:
            reader = new_reader()
            project.add_group(reader, group)
            yield Part(reader, group=group)
        reader = new_reader()
        project.add_build_requirements(reader)
        project.add_unused_entries(reader)
        yield Part(reader)

    def entries(self, text: str) -> list[FileEntry] | None:
        from accelpin.inputs.projects import fixes  # only --fix and --diff need it

        return fixes.entries(text)

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        from accelpin.inputs.projects import fixes

        return fixes.edit(text, changes)


FORMAT = PyprojectFormat()


def add_group(reader: RequestReader, path: str, group: str, extras: Sequence[str]) -> None:
    """Add one dependency group of a file. Raises UsageError."""
    project = Pyproject(path)
    require_defined(group, project.groups, kind="group", file=path)
    project.add_group(reader, group, extras)


class Pyproject:
    """A parsed file. Each `add_*` method adds one part to a reader. Methods raise UsageError."""

    def __init__(self, path: str, only_tool: str | None = None) -> None:
        """With `only_tool`, which is "uv" or "poetry", the other tool's tables are not read."""
        self._only_tool = only_tool
        self.toml = Toml(read_text(path), path, Code.UNREADABLE_FILE)
        self._tools: ToolTables | None = None

    def tools(self, variables: Mapping[str, str]) -> ToolTables:
        """Return uv's and Poetry's tables. The variables may hold their indexes' credentials."""
        if self._tools is None or self._tools.variables is not variables:
            self._tools = ToolTables(self.toml, variables, self._only_tool)
        return self._tools

    @cached_property
    def extras(self) -> list[str]:
        toml = self.toml
        names = [*toml.keys(keys.EXTRAS), *toml.keys(keys.SETUPTOOLS_EXTRAS)]
        names = names or toml.keys(("tool", "poetry", "extras"))
        return [*names, *(self._setup_extras.extras if self._setup_extras else ())]

    @cached_property
    def groups(self) -> Sequence[str]:
        return list(self.tools({}).groups.values())

    def requires_python(self) -> str | None:
        """Return the project's specifier for Python. Poetry's may have || between alternatives."""
        standard = strings(self.toml.get(("project", "requires-python")))
        if standard:
            return standard[0]
        poetry = self.tools({}).poetry
        return poetry.requires_python() if poetry else None

    @cached_property
    def _setup_dependencies(self) -> SetuptoolsProject | None:
        return self._left_to_setup_py("dependencies")

    @cached_property
    def _setup_extras(self) -> SetuptoolsProject | None:
        return self._left_to_setup_py("optional-dependencies")

    def _is_dynamic(self, key: str) -> bool:
        toml = self.toml
        return "project" not in toml.data or key in strings(toml.get(("project", "dynamic")))

    def _left_to_setup_py(self, key: str) -> SetuptoolsProject | None:
        """Return setup.py and setup.cfg, if they give the value of a key of [project]."""
        toml = self.toml
        is_here = toml.get(("tool", "setuptools", "dynamic", key)) or toml.get(_POETRY_DEPENDENCIES)
        if is_here or not self._is_dynamic(key):
            return None
        from accelpin.inputs.setuptools.project import beside  # slow to import

        return beside(toml.file)

    def needs_a_build(self, extras: Sequence[str]) -> bool:
        """Say whether setup.py or setup.cfg decides what an install with these extras gets."""
        has_dependencies = self._setup_dependencies and self._setup_dependencies.has_dependencies
        return bool(has_dependencies or (extras and self._setup_extras))

    def add_dependencies(self, reader: RequestReader, extras: Iterable[str] = ()) -> None:
        """Add the project's dependencies, and those of some of its extras."""
        toml = self.toml
        extras = list(extras)
        has_files = self.add_static_lists(reader, extras)
        self._add_members(reader)
        is_dynamic = "dependencies" in strings(toml.get(("project", "dynamic")))
        if self._setup_extras:
            self._setup_extras.add_extras(reader, extras)
        if self._setup_dependencies:
            self._setup_dependencies.add_dependencies(reader)
        elif is_dynamic and not (has_files or toml.get(_POETRY_DEPENDENCIES)):
            message = "the dependencies are dynamic, so they are known only after a build"
            origin = toml.origin(("project", "dynamic"))
            hint = "specify the file that lists them"
            reader.add(warning(Code.UNCHECKED, message, origin=origin, hint=hint))

    def add_static_lists(self, reader: RequestReader, extras: Iterable[str]) -> bool:
        """Add all but what setup.py has. Return whether setuptools reads files for the project."""
        collector = self._collector(reader, extras)
        collector.add_dependencies()
        has_files = collector.add_files(keys.SETUPTOOLS_DEPENDENCIES)
        for extra in extras:
            collector.add_extra(extra)
        return has_files

    def add_group(self, reader: RequestReader, group: str, extras: Iterable[str] = ()) -> None:
        """Add a dependency group. Poetry's markers may depend on the `extras`."""
        self._collector(reader, extras).add_group(group)

    def add_build_requirements(self, reader: RequestReader) -> None:
        """Add the requirements of the build system."""
        Collector(self.tools(reader.variables), reader, ()).add_list(keys.BUILD_REQUIRES, None)
        if self._setup_dependencies:
            self._setup_dependencies.add_build_requirements(reader)

    def add_unused_entries(self, reader: RequestReader) -> None:
        """For `check`, add what no other part may use: indexes, and entries for Poetry 1."""
        tools = self.tools(reader.variables)
        indexes: list[ProjectIndex] = []
        if tools.uv_settings:
            indexes += tools.uv_settings.settings(reader.variables).indexes
        if tools.poetry:
            indexes += tools.poetry.indexes
        reader.add(*(Option(i.tool, i.url.address, i.origin) for i in indexes if i.url))
        sources = self.toml.get(_PDM_SOURCES)
        for position, source in enumerate(sources if isinstance(sources, list) else ()):
            for url in strings(source.get("url") if isinstance(source, dict) else None):
                reader.add(Option("pdm", url, self.toml.origin((*_PDM_SOURCES, position, "url"))))
        for line in tools.ignored_poetry_lines():
            reader.add_requirement(line)

    def _collector(self, reader: RequestReader, extras: Iterable[str]) -> Collector:
        toml = self.toml
        tools = self.tools(reader.variables)
        reader.texts[toml.file] = toml.text.split("\n")
        declared = None
        if not (self._is_dynamic("dependencies") or self._is_dynamic("optional-dependencies")):
            declared = {keys.leading_name(text) for _, text in keys.requirement_strings(toml)}
        tools.add_settings(reader, declared, extras)
        return Collector(tools, reader, extras)

    def _add_members(self, reader: RequestReader) -> None:
        """A workspace's root without a project stands for all the members, as in `uv sync`."""
        toml = self.toml
        if "project" in toml.data or toml.get(("tool", "uv", "workspace")) is None:
            return
        origin = toml.origin(("tool", "uv", "workspace", "members"))
        for name, member in self.tools(reader.variables).workspace.members.items():
            url = SafeUrl.from_path(directory_of(member))
            is_package = is_uv_package(member)
            source = ProjectSource(
                name, origin, "", url=url, editable=is_package, is_virtual=not is_package
            )
            reader.add_settings(ProjectSettings(sources=(source,), chosen=(Choice(name),)))
            line = RequirementLine(
                name, name, origin, url=url, editable=is_package, is_virtual=not is_package
            )
            reader.add_requirement(line)


def is_uv_package(toml: Toml) -> bool:
    """Say whether uv installs a project itself, and not only its dependencies."""
    is_package = toml.get(("tool", "uv", "package"))
    return "build-system" in toml.data if is_package is None else bool(is_package)
