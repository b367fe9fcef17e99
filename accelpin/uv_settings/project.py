"""What a uv project says about its requirements, sources and indexes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.specs import parse_requirement
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.requirements import RequirementLine
from accelpin.models.toml import KeyPath, Toml
from accelpin.models.urls import SafeUrl, is_url
from accelpin.models.values import entity
from accelpin.uv_settings.discovery import (
    INDEX_PREFIX,
    PYPROJECT,
    directory_of,
    nearest_pyproject,
    read_toml,
    workspace_of,
)

UV = ("tool", "uv")
URL_SETTINGS = ("index-url", "extra-index-url", "find-links")
_TYPE_NAMES: dict[type, str] = {dict: "a table", list: "an array", str: "a string"}
_MAX_LOCK_BYTES = 50_000_000


@entity
class DeclaredIndex:
    """One entry of `[[tool.uv.index]]`, or one URL in URL_SETTINGS, which has no name."""

    name: str
    url: SafeUrl
    written: str = field(repr=False)  # it may have credentials
    is_explicit: bool
    is_default: bool
    origin: Origin


@entity
class DeclaredSource:
    """One key of `[tool.uv.sources]`. It may have an entry for each marker or extra."""

    name: NormalizedName
    key: str
    entries: tuple[dict[str, Any], ...]
    origin: Origin
    file: Toml

    @property
    def index_names(self) -> list[str]:
        return [str(entry["index"]) for entry in self.entries if "index" in entry]

    @property
    def is_accelpins(self) -> bool:
        return any(name.startswith(INDEX_PREFIX) for name in self.index_names)


class UvProject:
    """A workspace, or a project by itself. uv reads its settings only from `root`."""

    def __init__(self, files: list[Toml]) -> None:
        self.files = files
        self.root = files[0]
        self.directory = directory_of(self.root)

    @classmethod
    def find(cls) -> UvProject:
        """Return the project that uv would use in the working directory. Raises UsageError."""
        path = nearest_pyproject(Path.cwd())
        if path is None:
            message = f"there is no {PYPROJECT} in this directory or above it"
            hint = "change to the project's directory, or create a project with `uv init`"
            raise UsageError(error(Code.MISSING_PATH, message, hint=hint))
        project = cls(workspace_of(read_toml(path)))
        root = project.root
        tables = (("project",), ("dependency-groups",), (*UV, "workspace"))
        if all(_typed(root, keys, dict) is None for keys in tables):
            message = "this file has no [project] table, so uv cannot use it"
            hint = "add one with the project's name, version and dependencies"
            raise UsageError(error(Code.USAGE, message, origin=Origin(root.file), hint=hint))
        if (project.directory / "uv.toml").exists():
            message = f"uv reads this file in place of some settings in {PYPROJECT}"
            origin = Origin(os.path.relpath(project.directory / "uv.toml"))
            hint = f"move its settings to the [tool.uv] table of {PYPROJECT}, and delete it"
            raise UsageError(error(Code.UV_LIMIT, message, origin=origin, hint=hint))
        return project

    @property
    def member_names(self) -> set[NormalizedName]:
        return {_name_of(file) for file in self.files}

    @cached_property
    def requirements(self) -> list[tuple[NormalizedName, RequirementLine]]:
        """Each member's requirements, with the member's name. uv locks every extra and group."""
        requirements = []
        for file in self.files:
            lists: list[KeyPath] = [("project", "dependencies"), (*UV, "dev-dependencies")]
            for table in (("project", "optional-dependencies"), ("dependency-groups",)):
                lists += [(*table, key) for key in _typed(file, table, dict) or ()]
            for keys in lists:
                requirements += [(_name_of(file), line) for line in _lines(file, keys)]
        return requirements

    def setting(self, key: str) -> list[RequirementLine]:
        """Return the requirements in a setting such as constraint-dependencies."""
        return list(_lines(self.root, (*UV, key)))

    @cached_property
    def sources(self) -> list[DeclaredSource]:
        """The sources of all members."""
        sources = []
        for file in self.files:
            for key, value in (_typed(file, (*UV, "sources"), dict) or {}).items():
                keys = (*UV, "sources", key)
                entries = tuple(value) if isinstance(value, list) else (value,)
                if not all(isinstance(entry, dict) for entry in entries):
                    raise _wrong_type(file, keys, dict)
                origin = file.origin(keys)
                sources.append(DeclaredSource(canonicalize_name(key), key, entries, origin, file))
        return sources

    def indexes(self, file: Toml) -> list[DeclaredIndex]:
        """Return the indexes that one member declares, also in the settings named as in pip."""
        indexes = []
        for position, table in enumerate(_typed(file, (*UV, "index"), list) or ()):
            keys = (*UV, "index", position)
            if not isinstance(table, dict) or not isinstance(table.get("url"), str):
                raise _wrong_type(file, (*keys, "url"), str)
            index = DeclaredIndex(
                name=str(table.get("name", "")),
                url=location(file, table["url"]),
                written=table["url"],
                is_explicit=table.get("explicit") is True,
                is_default=table.get("default") is True,
                origin=file.origin((*keys, "url")),
            )
            indexes.append(index)
        for key in URL_SETTINGS:
            value = file.get((*UV, key))
            for position, text in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(text, str):
                    index = DeclaredIndex(
                        name="",
                        url=location(file, text),
                        written=text,
                        is_explicit=False,
                        is_default=key == "index-url",
                        origin=file.origin((*UV, key, position)),
                    )
                    indexes.append(index)
        return indexes

    @cached_property
    def locked_names(self) -> set[NormalizedName]:
        """The packages in uv.lock. uv itself reports a lock that cannot be read."""
        path = self.directory / "uv.lock"
        try:
            if path.stat().st_size > _MAX_LOCK_BYTES:
                return set()
            lock = Toml(path.read_text("utf-8"), str(path), Code.INVALID_LOCK).data
            return {canonicalize_name(item["name"], validate=True) for item in lock["package"]}
        except (OSError, ValueError, UsageError, KeyError, TypeError):
            return set()


def location(file: Toml, text: str) -> SafeUrl:
    """Read a URL, or a path that is relative to a file."""
    return SafeUrl.parse(text) if is_url(text) else SafeUrl.from_path(directory_of(file) / text)


def _name_of(file: Toml) -> NormalizedName:
    return canonicalize_name(_typed(file, ("project", "name"), str) or "")


def _lines(file: Toml, keys: KeyPath) -> Iterator[RequirementLine]:
    for position, item in enumerate(_typed(file, keys, list) or ()):
        if isinstance(item, str):
            yield parse_requirement(item, item, file.origin((*keys, position)))
        elif not isinstance(item, dict):  # such as an include-group
            raise _wrong_type(file, (*keys, position), str)


def _typed(file: Toml, keys: KeyPath, kind: type) -> Any:
    """Return a value, or None. Raises UsageError if it or a table above it has the wrong type."""
    if len(keys) > 1:
        _typed(file, keys[:-1], dict)
    value = file.get(keys)
    if value is not None and not isinstance(value, kind):
        raise _wrong_type(file, keys, kind)
    return value


def _wrong_type(file: Toml, keys: KeyPath, kind: type) -> UsageError:
    name = ".".join(key for key in keys if isinstance(key, str))
    subject = f"each item of {name}" if isinstance(keys[-1], int) else name
    message = f"{subject} must be {_TYPE_NAMES[kind]}"
    hint = "correct this value; uv cannot read it either"
    return UsageError(error(Code.INVALID_OPTION, message, origin=file.origin(keys), hint=hint))
