"""Unpacking a source project, and reading its metadata without running its code."""

from __future__ import annotations

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from accelpin.models.metadata import MAX_METADATA, fields_of, headers_of
from accelpin.models.values import frozen
from accelpin.wheel.archive import InvalidArchiveError, check_compression_ratio

_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_POETRY_SYSTEM = {"requires": ["poetry-core"], "build-backend": "poetry.core.masonry.api"}
_TAR_HEADER_SIZE = 512
# The fields that affect resolution, by their names in PKG-INFO and in `[project]`.
_RESOLUTION_HEADERS = {"requires-dist", "requires-python", "provides-extra"}
_RESOLUTION_KEYS = {"version", "dependencies", "optional-dependencies", "requires-python"}


@frozen
class Project:
    """What is known about a source tree before it is built."""

    directory: Path
    requires: tuple[str, ...]  # the build requirements
    backend: str
    backend_path: tuple[str, ...]
    name: str | None  # if it is declared
    headers: str  # its core metadata, as far as that is declared; may be empty
    is_static: bool  # whether a build must give the same metadata (PEP 621, PEP 643)
    imports: tuple[str, ...]  # the top-level modules that its setup.py imports


def unpack(archive: Path, into: Path) -> Path:
    """Unpack a source archive and return the project's directory. Raises InvalidArchiveError."""
    try:
        if archive.suffix == ".zip":  # is_zipfile also accepts a tar file that contains a wheel
            _unzip(archive, into)
        else:
            _untar(archive, into)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as exc:
        cause = str(exc).partition("\n")[0].rstrip(":")
        raise InvalidArchiveError(f"the archive cannot be unpacked: {cause}") from None
    entries = list(into.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return into


def _unzip(archive: Path, into: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        members = opened.infolist()
        check_compression_ratio(archive.stat().st_size, sum(member.file_size for member in members))
        for member in members:
            path = opened.extract(member, into)  # it strips ".." and leading slashes itself
            mode = member.external_attr >> 16
            if mode & 0o111:  # executable
                os.chmod(path, 0o755)


def _untar(archive: Path, into: Path) -> None:
    with tarfile.open(archive) as opened:
        packed_size = archive.stat().st_size
        unpacked_size = 0
        for member in opened:
            unpacked_size += member.size + _TAR_HEADER_SIZE
            check_compression_ratio(packed_size, unpacked_size)
        if hasattr(tarfile, "data_filter"):
            opened.extractall(into, filter="data")
            return
        # Python before 3.9.17 has no filter. Links are skipped, since they could point outside.
        for member in opened:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                message = f"{member.name!r} would be unpacked outside the target directory"
                raise InvalidArchiveError(message)
            if member.isfile() or member.isdir():
                opened.extract(member, into)


def read_project(directory: Path, is_sdist: bool) -> Project:
    """Read pyproject.toml and PKG-INFO. Raises InvalidArchiveError if there is nothing to build."""
    pyproject = directory / "pyproject.toml"
    if not pyproject.is_file() and not (directory / "setup.py").is_file():
        raise InvalidArchiveError("the project has neither pyproject.toml nor setup.py")
    headers = _package_info(directory) if is_sdist else ""
    fields = fields_of(headers)
    first_values = {key: values[0] for key, values in fields.items()}
    try:
        data = tomli.loads(pyproject.read_text("utf-8-sig")) if pyproject.is_file() else {}
        poetry = data.get("tool", {}).get("poetry", {})
        is_only_poetrys = "name" in poetry and not (directory / "setup.py").is_file()
        default_system = _POETRY_SYSTEM if is_only_poetrys else {"requires": _DEFAULT_REQUIRES}
        build_system = data.get("build-system", default_system)
        requires = _strings(build_system["requires"])
        backend = str(build_system.get("build-backend") or _DEFAULT_BACKEND)
        backend_path = _strings(build_system.get("backend-path", []))
        table = data.get("project", {})
        name = table.get("name")
        declared = _table_as_headers(table, first_values.get("version", "0"))
        is_table_static = bool(declared) and _is_table_static(table)
        if poetry.get("dependencies", {}).keys() - {"python"} and not table.get("dependencies"):
            is_table_static = False  # Poetry's backend then takes them from its own table
    except (ValueError, KeyError, TypeError, AttributeError) as exc:
        raise InvalidArchiveError(f"the project's pyproject.toml is invalid: {exc}") from None
    is_static = _is_package_info_static(fields)
    if not is_static and is_table_static:
        headers = declared
        is_static = True
    elif not is_static and "requires-dist" not in fields:
        headers = declared or headers + _egg_requirements(directory)
    return Project(
        directory=directory,
        requires=requires,
        backend=backend,
        backend_path=backend_path,
        name=name if isinstance(name, str) else first_values.get("name"),
        headers=headers,
        is_static=is_static,
        imports=_imports(directory / "setup.py"),
    )


def _is_package_info_static(fields: Mapping[str, Sequence[str]]) -> bool:
    """From metadata 2.2 on, a field is static unless it is marked as dynamic (PEP 643)."""
    metadata_version = fields.get("metadata-version", ["1"])[0]
    dynamic = {field.lower() for field in fields.get("dynamic", [])}
    return metadata_version >= "2.2" and _RESOLUTION_HEADERS.isdisjoint(dynamic)


def _is_table_static(table: dict[str, Any]) -> bool:
    return "version" in table and _RESOLUTION_KEYS.isdisjoint(table.get("dynamic", ()))


def _imports(script: Path) -> tuple[str, ...]:
    if not script.is_file():
        return ()
    text = script.read_text("utf-8", "replace")
    modules = re.findall(r"^[ \t]*(?:import|from)[ \t]+(\w+)", text, re.MULTILINE)
    return tuple(dict.fromkeys(modules))


def _table_as_headers(table: dict[str, Any], default_version: str) -> str:
    """Return `[project]` as core metadata, or "" if the table has no name."""
    if not isinstance(table.get("name"), str):
        return ""
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {table['name']}",
        f"Version: {table.get('version', default_version)}",
    ]
    if "requires-python" in table:
        lines.append(f"Requires-Python: {table['requires-python']}")
    for requirement in _strings(table.get("dependencies", [])):
        lines.append(f"Requires-Dist: {requirement}")
    for extra, requirements in table.get("optional-dependencies", {}).items():
        lines.append(f"Provides-Extra: {extra}")
        for requirement in _strings(requirements):
            lines.append(f"Requires-Dist: {_with_extra_marker(requirement, extra)}")
    # A line break inside a value must not start another header.
    return "".join(" ".join(line.split()) + "\n" for line in lines)


def _with_extra_marker(requirement: str, extra: str) -> str:
    separator = "; " if "@" in requirement else ";"  # a URL may contain a semicolon
    body, _, own_marker = requirement.partition(separator)
    marker = f'extra == "{canonicalize_name(extra)}"'
    if own_marker.strip():
        marker = f"({own_marker.strip()}) and {marker}"
    return f"{body.strip()} ; {marker}"


def _egg_requirements(directory: Path) -> str:
    """Return the dependencies that setuptools recorded in an sdist, on its author's machine."""
    from importlib.metadata import PathDistribution  # slow to import, and seldom needed

    egg_infos = [*directory.glob("*.egg-info"), *directory.glob("*/*.egg-info")]
    if not egg_infos:
        return ""
    try:
        requirements = PathDistribution(min(egg_infos)).requires or []
    except ValueError:
        return ""
    return "".join(f"\nRequires-Dist: {requirement}" for requirement in requirements)


def _package_info(directory: Path) -> str:
    try:
        with (directory / "PKG-INFO").open("rb") as stream:
            return headers_of(stream.read(MAX_METADATA)).rstrip()
    except OSError:
        return ""


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError("requirements must be lists of strings")
    return tuple(value)
