"""A source project: unpacking it, and what it says before any of its code runs."""

from __future__ import annotations

import lzma
import os
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

import tomli

from accelpin.model.metadata import MAX_METADATA, headers_of
from accelpin.wheels.archive import BadArchive

_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"


@dataclass(frozen=True)
class Project:
    folder: Path
    requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]
    name: str | None  # if it is declared
    static_headers: str | None  # PKG-INFO, if a build is bound to agree with it (PEP 643)


def unpack(archive: Path, into: Path) -> Path:
    """Unpack a source archive and return the project's folder."""
    try:
        if archive.suffix == ".zip":  # is_zipfile also says yes to a tar that holds a wheel
            _unzip(archive, into)
        else:
            _untar(archive, into)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as problem:
        cause = str(problem).partition("\n")[0].rstrip(":")
        raise BadArchive(f"it cannot be unpacked: {cause}") from None
    entries = list(into.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else into


def _unzip(archive: Path, into: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            path = opened.extract(member, into)  # it strips ".." and leading slashes itself
            if member.external_attr >> 16 & 0o111:
                os.chmod(path, 0o755)


def _untar(archive: Path, into: Path) -> None:
    with tarfile.open(archive) as opened:
        if hasattr(tarfile, "data_filter"):
            opened.extractall(into, filter="data")
            return
        for member in opened:  # before 3.9.17: no links, so that no path can lead out
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise BadArchive(f"its member {member.name!r} would land outside the folder")
            if member.isfile() or member.isdir():
                opened.extract(member, into)


def read_project(folder: Path, is_sdist: bool) -> Project:
    """Read pyproject.toml and PKG-INFO. Raises BadArchive if this is no buildable project."""
    pyproject = folder / "pyproject.toml"
    if not pyproject.is_file() and not (folder / "setup.py").is_file():
        raise BadArchive("it has neither pyproject.toml nor setup.py")
    try:
        data = tomli.loads(pyproject.read_text("utf-8-sig")) if pyproject.is_file() else {}
        system = data.get("build-system", {"requires": _DEFAULT_REQUIRES})
        requires, path = _strings(system["requires"]), _strings(system.get("backend-path", []))
        backend, name = system.get("build-backend"), data.get("project", {}).get("name")
    except (ValueError, KeyError, TypeError, AttributeError) as problem:
        raise BadArchive(f"its pyproject.toml is invalid: {problem}") from None
    headers = _package_info(folder) if is_sdist else ""
    message = HeaderParser().parsestr(headers)
    dynamic = {field.lower() for field in message.get_all("Dynamic", [])}
    binding = message.get("Metadata-Version", "1") >= "2.2"
    static = binding and not dynamic & {"requires-dist", "requires-python", "provides-extra"}
    return Project(
        folder,
        requires,
        str(backend or _DEFAULT_BACKEND),
        path,
        name if isinstance(name, str) else message.get("Name"),
        headers if static else None,
    )


def _package_info(folder: Path) -> str:
    try:
        with (folder / "PKG-INFO").open("rb") as stream:
            return headers_of(stream.read(MAX_METADATA))
    except OSError:
        return ""


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError("[build-system] takes lists of strings")
    return tuple(value)
