"""pyproject.toml: its dependencies, extras, dependency groups and build requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from accelpin.inputs.edits import EditedText, FileEntry, keep_marker
from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.reqfile import RequestReader, resolve_location
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error, warning
from accelpin.models.requirements import Change, Option
from accelpin.models.toml import KeyPath, Span, Toml

if TYPE_CHECKING:
    from accelpin.inputs.setuptools.project import SetuptoolsProject

_DEPENDENCIES = ("project", "dependencies")
_EXTRAS = ("project", "optional-dependencies")
_GROUPS = ("dependency-groups",)
_BUILD_REQUIRES = ("build-system", "requires")
_SETUPTOOLS_DEPENDENCIES = ("tool", "setuptools", "dynamic", "dependencies")
_SETUPTOOLS_EXTRAS = ("tool", "setuptools", "dynamic", "optional-dependencies")
_POETRY_DEPENDENCIES = ("tool", "poetry", "dependencies")
_POETRY_GROUPS = ("tool", "poetry", "group")
_UV_DEV = ("tool", "uv", "dev-dependencies")
_OTHER_INDEXES = (  # a tool, and a key in its table
    ("uv", "index"),
    ("uv", "index-url"),
    ("uv", "extra-index-url"),
    ("uv", "find-links"),
    ("poetry", "source"),
    ("pdm", "source"),
)
_MAX_REFERENCES = 100  # in a chain of lists, and to one list under different markers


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
            _require_defined(extra, project.extras, kind="extra", file=path)
        project.add_dependencies(reader, extras)
        return project.requires_python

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
        project.add_other_indexes(reader)
        yield Part(reader)

    def entries(self, text: str) -> list[FileEntry] | None:
        from accelpin.inputs import toml_edits  # only --fix and --diff need it

        try:
            return toml_edits.entries_of(toml_edits.parse_verbatim(text))
        except (UsageError, RecursionError):
            return None

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        from accelpin.inputs import toml_edits

        toml = toml_edits.parse_verbatim(text)
        change_at: dict[Span, Change] = {}
        for path, requirement in _requirement_strings(toml):
            for change in changes:
                if change.old == requirement and change.origin.line == toml.origin(path).line:
                    change_at.setdefault(toml.span(path), change)
        for span in sorted(change_at, reverse=True):  # from the end, so that no other span moves
            change = change_at[span]
            if change.new:
                text = toml_edits.replace_string(text, span, keep_marker(change.old, change.new))
            else:
                text = toml_edits.remove_item(text, span, change.why)
        return text, [change for change in changes if change in change_at.values()]


FORMAT = PyprojectFormat()


def add_group(reader: RequestReader, path: str, group: str) -> None:
    """Add one dependency group of a file. Raises UsageError."""
    project = Pyproject(path)
    _require_defined(group, project.groups, kind="group", file=path)
    project.add_group(reader, group)


class Pyproject:
    """A parsed file. Each `add_*` method adds one part's requirements to a reader."""

    def __init__(self, path: str) -> None:
        toml = Toml(read_text(path), path, Code.UNREADABLE_FILE)
        self.toml = toml
        self.extras = [*toml.keys(_EXTRAS), *toml.keys(_SETUPTOOLS_EXTRAS)]
        self._setup_dependencies = self._left_to_setup_py("dependencies")
        self._setup_extras = self._left_to_setup_py("optional-dependencies")
        if self._setup_extras:
            self.extras += self._setup_extras.extras
        self.groups = [*toml.keys(_GROUPS), *toml.keys(_POETRY_GROUPS)]
        if toml.get(_UV_DEV) and "dev" not in self.groups:
            self.groups.append("dev")
        requires_python = _strings(toml.get(("project", "requires-python")))
        self.requires_python = requires_python[0] if requires_python else None

    def _left_to_setup_py(self, key: str) -> SetuptoolsProject | None:
        """Return setup.py and setup.cfg, if they give the value of a key of [project]."""
        toml = self.toml
        is_dynamic = "project" not in toml.data or key in _strings(toml.get(("project", "dynamic")))
        is_here = toml.get(("tool", "setuptools", "dynamic", key)) or toml.get(_POETRY_DEPENDENCIES)
        if is_here or not is_dynamic:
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
        reader.texts[toml.file] = toml.text.split("\n")
        collector = _Collector(toml, reader)
        collector.add_list(_DEPENDENCIES)
        has_files = collector.add_files(_SETUPTOOLS_DEPENDENCIES)
        has_poetry_table = collector.add_poetry_table(_POETRY_DEPENDENCIES)
        is_dynamic = "dependencies" in _strings(toml.get(("project", "dynamic")))
        if self._setup_extras:
            self._setup_extras.add_extras(reader, extras)
        if self._setup_dependencies:
            self._setup_dependencies.add_dependencies(reader)
        elif is_dynamic and not (has_files or has_poetry_table):
            message = "the dependencies are dynamic, so they are known only after a build"
            origin = toml.origin(("project", "dynamic"))
            hint = "specify the file that lists them"
            reader.add(warning(Code.UNCHECKED, message, origin=origin, hint=hint))
        for extra in extras:
            collector.add_extra(extra)

    def add_build_requirements(self, reader: RequestReader) -> None:
        """Add the requirements of the build system."""
        _Collector(self.toml, reader).add_list(_BUILD_REQUIRES)
        if self._setup_dependencies:
            self._setup_dependencies.add_build_requirements(reader)

    def add_group(self, reader: RequestReader, group: str) -> None:
        """Add a dependency group, from the standard table and from Poetry's and uv's."""
        collector = _Collector(self.toml, reader)
        collector.add_group(group)
        collector.add_poetry_table((*_POETRY_GROUPS, group, "dependencies"))
        if group == "dev":
            collector.add_list(_UV_DEV)

    def add_other_indexes(self, reader: RequestReader) -> None:
        """Add the indexes that uv, Poetry or PDM would use. accelpin only checks them."""
        for tool, key in _OTHER_INDEXES:
            indexes = _as_list(self.toml.get(("tool", tool, key)))
            for position, index in enumerate(indexes):
                value = index.get("url") if isinstance(index, dict) else index
                for url in _strings(value):
                    origin = self.toml.origin(("tool", tool, key, position, "url"))
                    reader.add(Option(tool, url, origin))


class _Collector:
    """Adds lists of requirements to a reader, and follows their references to other lists."""

    def __init__(self, toml: Toml, reader: RequestReader) -> None:
        self._toml = toml
        self._reader = reader
        self._project_name = canonicalize_name(str(toml.get(("project", "name")) or ""))
        self._depth = 0
        # Each list that was added, with every set of markers that it was added under.
        self._added: dict[KeyPath, list[frozenset[Marker]]] = {}

    def add_extra(self, extra: str) -> None:
        self.add_list(self._path_of(_EXTRAS, extra))
        self.add_files(self._path_of(_SETUPTOOLS_EXTRAS, extra))

    def add_group(self, group: str) -> None:
        path = self._path_of(_GROUPS, group)
        if self._toml.get(path) is None:
            return
        from accelpin.inputs.dependency_groups import include_errors  # most files have no groups

        self.add_list(path)
        try:
            self._reader.add(*include_errors(self._toml, group))
        except RecursionError:
            self._report_limit(path)

    def add_list(self, path: KeyPath) -> None:
        items = self._toml.get(path)
        markers = frozenset(self._reader.markers)
        earlier = self._added.setdefault(path, [])
        if items is None or any(added <= markers for added in earlier):
            return
        if not isinstance(items, list):
            self._report_invalid(path, f"{path[-1]} must be a list of requirements")
        elif self._depth > _MAX_REFERENCES or len(earlier) > _MAX_REFERENCES:
            self._report_limit(path)
        else:
            earlier.append(markers)
            self._depth += 1
            for position, item in enumerate(items):
                self._add_item(item, (*path, position))
            self._depth -= 1

    def _add_item(self, item: Any, path: KeyPath) -> None:
        if isinstance(item, str):
            self._add_requirement(item, path)
        elif isinstance(item, dict) and "include-group" in item:
            group = item["include-group"]
            included = self._path_of(_GROUPS, str(group))
            if isinstance(group, str) and self._toml.get(included) is not None:
                self.add_list(included)
            else:
                self._report_invalid(path, f"there is no group named {group!r}")
        else:
            self._report_invalid(path, "a requirement must be a string")

    def _add_requirement(self, text: str, path: KeyPath) -> None:
        reference = self._self_reference(text)
        if reference is None:
            self._reader.add_argument(text, origin=self._toml.origin(path))
            return
        with self._reader.under_marker(reference.marker):
            self.add_list(_DEPENDENCIES)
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

    def add_files(self, path: KeyPath) -> bool:
        """Add the requirements files that a setuptools table names. Return whether it has any."""
        files = _strings(self._toml.get((*path, "file")))
        for file in files:
            location = resolve_location(self._toml.file, file)
            self._reader.add_file(location, origin=self._toml.origin(path))
        return bool(files)

    def add_poetry_table(self, path: KeyPath) -> bool:
        """Add a table of Poetry's dependencies. Return whether it has any."""
        names = [name for name in self._toml.keys(path) if name != "python"]
        for name in names:
            text = _from_poetry(name, self._toml.get((*path, name)))
            self._reader.add_argument(text, origin=self._toml.origin((*path, name)))
        return bool(names)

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


def _from_poetry(name: str, value: Any) -> str:
    """Convert a Poetry dependency to pip's syntax. A version is kept only if it is exact."""
    table = value if isinstance(value, dict) else {"version": value}
    text = name
    if extras := _strings(table.get("extras")):
        text += f"[{','.join(extras)}]"
    version = str(table.get("version"))
    if "url" in table:
        text += f" @ {table['url']} "
    elif version[:1].isdigit() and not any(separator in version for separator in " ,|"):
        text += f"=={version}"
    if marker := table.get("markers"):
        text += f"; {marker}"
    return text


def _requirement_strings(toml: Toml) -> Iterator[tuple[KeyPath, str]]:
    """Yield each string that is a requirement in pip's syntax, with its path."""
    lists: list[KeyPath] = [_DEPENDENCIES, _BUILD_REQUIRES, _UV_DEV]
    for table in (_EXTRAS, _GROUPS):
        lists += ((*table, name) for name in toml.keys(table))
    for path in lists:
        items = toml.get(path)
        if isinstance(items, list):
            for position, item in enumerate(items):
                if isinstance(item, str):
                    yield (*path, position), item


def _require_defined(name: str, defined: Sequence[str], *, kind: str, file: str) -> None:
    if canonicalize_name(name) not in map(canonicalize_name, defined):
        hint = f"choose from {', '.join(defined)}" if defined else f"the file defines no {kind}s"
        raise UsageError(error(Code.USAGE, f"{file} has no {kind} named {name!r}", hint=hint))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _strings(value: Any) -> list[str]:
    return [item for item in _as_list(value) if isinstance(item, str)]
