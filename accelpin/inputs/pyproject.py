"""The requirements in a pyproject.toml: dependencies, extras, groups and build requirements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from accelpin.inputs.documents import read_text
from accelpin.inputs.reqfile import RequestReader, beside
from accelpin.models.findings import Code, error, note
from accelpin.models.requirements import Option
from accelpin.models.toml import KeyPath, Toml

_EXTRAS = ("project", "optional-dependencies")
_GROUPS = ("dependency-groups",)
_SETUPTOOLS = ("tool", "setuptools", "dynamic")
_POETRY = ("tool", "poetry")
_UV_DEV = ("tool", "uv", "dev-dependencies")
_OTHER_INDEXES = (
    *(("uv", key) for key in ("index", "index-url", "extra-index-url", "find-links")),
    ("poetry", "source"),
    ("pdm", "source"),
)


class Pyproject:
    """Each `add_*` puts one part's requirements, with their lines, into a reader."""

    def __init__(self, path: str) -> None:
        self.toml = Toml(read_text(path), path, Code.UNREADABLE_FILE)
        self._name = canonicalize_name(str(self._at(("project", "name")) or ""))
        self.extras = [*self._keys(_EXTRAS), *self._keys((*_SETUPTOOLS, _EXTRAS[1]))]
        self.groups = [*self._keys(_GROUPS), *self._keys((*_POETRY, "group"))]
        self.groups += ["dev"] if self._at(_UV_DEV) and "dev" not in self.groups else []
        self.requires_python = next(_strings(self._at(("project", "requires-python"))), None)

    def add_dependencies(self, reader: RequestReader, extras: Iterable[str] = ()) -> None:
        reader.texts[self.toml.file] = self.toml.text.split("\n")
        self._add_list(reader, ("project", "dependencies"), [])
        found = self._add_files(reader, (*_SETUPTOOLS, "dependencies"))
        found |= self._add_names(reader, (*_POETRY, "dependencies"))
        dynamic = self._at(("project", "dynamic"))
        if not found and isinstance(dynamic, list) and "dependencies" in dynamic:
            message = "the dependencies are dynamic, so only a build knows them"
            origin, hint = self.toml.origin(("project", "dynamic")), "name the file that has them"
            reader.add(note(Code.UNCHECKED, message, origin=origin, hint=hint))
        for extra in extras:
            self._add_extra(reader, extra, [])

    def add_build_requirements(self, reader: RequestReader) -> None:
        self._add_list(reader, ("build-system", "requires"), [])

    def add_group(self, reader: RequestReader, group: str) -> None:
        self._add_list(reader, self._named(_GROUPS, group), [])
        self._add_names(reader, (*_POETRY, "group", group, "dependencies"))
        if group == "dev":
            self._add_list(reader, _UV_DEV, [])

    def add_other_indexes(self, reader: RequestReader) -> None:
        """Add the indexes that uv, Poetry or PDM would use. accelpin itself does not."""
        for path in _OTHER_INDEXES:
            value = self._at(("tool", *path))
            for position, item in enumerate(value if isinstance(value, list) else [value]):
                for url in _strings(item.get("url") if isinstance(item, dict) else item):
                    origin = self.toml.origin(("tool", *path, position, "url"))
                    reader.add(Option(path[0], url, origin))

    def _at(self, path: KeyPath) -> Any:
        value: Any = self.toml.data
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _keys(self, path: KeyPath) -> list[str]:
        table = self._at(path)
        return list(table) if isinstance(table, dict) else []

    def _named(self, table: KeyPath, name: str) -> KeyPath:
        same = (k for k in self._keys(table) if canonicalize_name(k) == canonicalize_name(name))
        return (*table, next(same, name))

    def _add_extra(self, reader: RequestReader, extra: str, seen: list[KeyPath]) -> None:
        self._add_list(reader, self._named(_EXTRAS, extra), seen)
        self._add_files(reader, self._named((*_SETUPTOOLS, _EXTRAS[1]), extra))

    def _add_list(self, reader: RequestReader, path: KeyPath, seen: list[KeyPath]) -> None:
        items = self._at(path)
        if items is None or path in seen:
            return
        seen.append(path)
        if not isinstance(items, list):
            self._fail(reader, path, f"{path[-1]} must be a list of requirements")
            return
        for position, item in enumerate(items):
            at = (*path, position)
            included = item.get("include-group") if isinstance(item, dict) else None
            if isinstance(included, str) and self._at(self._named(_GROUPS, included)) is not None:
                self._add_list(reader, self._named(_GROUPS, included), seen)
            elif included is not None:
                self._fail(reader, at, f"there is no group named {included!r}")
            elif not isinstance(item, str):
                self._fail(reader, at, "a requirement must be a string")
            elif (own := self._own_extras(item)) is None:
                reader.add_argument(item, origin=self.toml.origin(at))
            else:
                self._add_list(reader, ("project", "dependencies"), seen)
                for extra in own:
                    self._add_extra(reader, extra, seen)

    def _own_extras(self, text: str) -> list[str] | None:
        """Return the extras if the project names itself here, as in `all = ["me[a,b]"]`."""
        if not self._name or not canonicalize_name(text.strip()).startswith(self._name):
            return None
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            return None
        is_own = canonicalize_name(requirement.name) == self._name
        return sorted(requirement.extras) if is_own else None

    def _add_files(self, reader: RequestReader, path: KeyPath) -> bool:
        files = list(_strings(self._at((*path, "file"))))
        for file in files:
            reader.add_file(beside(self.toml.file, file), origin=self.toml.origin(path))
        return bool(files)

    def _add_names(self, reader: RequestReader, path: KeyPath) -> bool:
        """Of Poetry's own notation, only the names and exact versions are read."""
        names = [name for name in self._keys(path) if name != "python"]
        for name in names:
            value = self._at((*path, name))
            table = value if isinstance(value, dict) else {"version": value}
            version, marker = str(table.get("version")), table.get("markers")
            exact = version[:1].isdigit() and not set(version) & set(" ,|")
            text = f"{name}[{','.join(_strings(table.get('extras')))}]".removesuffix("[]")
            text += f" @ {table['url']} " if "url" in table else f"=={version}" if exact else ""
            text += f"; {marker}" if marker else ""
            reader.add_argument(text, origin=self.toml.origin((*path, name)))
        return bool(names)

    def _fail(self, reader: RequestReader, path: KeyPath, message: str) -> None:
        origin, hint = self.toml.origin(path), 'write it as in ["numpy>=1.26", "torch"]'
        reader.add(error(Code.INVALID_REQUIREMENT, message, origin=origin, hint=hint))


def _strings(value: Any) -> Iterator[str]:
    return (item for item in (value if isinstance(value, list) else [value]) if type(item) is str)
