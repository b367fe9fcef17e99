"""A source project: unpacking it, and what it says before any of its code runs."""

from __future__ import annotations

import contextlib
import itertools
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from accelpin.models.metadata import MAX_METADATA, fields_of, headers_of
from accelpin.models.values import frozen
from accelpin.wheel.archive import InvalidArchiveError, check_growth

_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"


@frozen
class Project:
    directory: Path
    requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]
    name: str | None  # if it is declared
    headers: str  # what it says of itself before any of its code runs; may be empty
    is_static: bool  # whether a build is bound to agree with that (PEP 621, PEP 643)
    imports: tuple[str, ...]  # the top-level modules that its setup.py names
    redirected: tuple[str, ...]  # the packages for which it tells another tool an index


def unpack(archive: Path, into: Path) -> Path:
    """Unpack a source archive and return the project's folder."""
    try:
        if archive.suffix == ".zip":  # is_zipfile also says yes to a tar that holds a wheel
            _unzip(archive, into)
        else:
            _untar(archive, into)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as exc:
        cause = str(exc).partition("\n")[0].rstrip(":")
        raise InvalidArchiveError(f"it cannot be unpacked: {cause}") from None
    entries = list(into.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else into


def _unzip(archive: Path, into: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        check_growth(archive.stat().st_size, sum(m.file_size for m in opened.infolist()))
        for member in opened.infolist():
            path = opened.extract(member, into)  # it strips ".." and leading slashes itself
            if member.external_attr >> 16 & 0o111:
                os.chmod(path, 0o755)


def _untar(archive: Path, into: Path) -> None:
    with tarfile.open(archive) as opened:
        packed = archive.stat().st_size
        for total in itertools.accumulate(member.size + 512 for member in opened):
            check_growth(packed, total)
        if hasattr(tarfile, "data_filter"):
            opened.extractall(into, filter="data")
            return
        for member in opened:  # before 3.9.17: no links, so that no path can lead out
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise InvalidArchiveError(
                    f"its member {member.name!r} would land outside the folder"
                )
            if member.isfile() or member.isdir():
                opened.extract(member, into)


def read_project(directory: Path, is_sdist: bool) -> Project:
    """Read pyproject.toml and PKG-INFO. Raises BadArchive if this is no buildable project."""
    pyproject = directory / "pyproject.toml"
    if not pyproject.is_file() and not (directory / "setup.py").is_file():
        raise InvalidArchiveError("it has neither pyproject.toml nor setup.py")
    headers = _package_info(directory) if is_sdist else ""
    fields = fields_of(headers)
    first = {key: values[0] for key, values in fields.items()}
    try:
        data = tomli.loads(pyproject.read_text("utf-8-sig")) if pyproject.is_file() else {}
        system = data.get("build-system", {"requires": _DEFAULT_REQUIRES})
        requires, path = _strings(system["requires"]), _strings(system.get("backend-path", []))
        backend, name = system.get("build-backend"), data.get("project", {}).get("name")
        declared, all_declared = _declared(data.get("project", {}), first.get("version", "0"))
        redirected = tuple(
            map(canonicalize_name, data.get("tool", {}).get("uv", {}).get("sources", ()))
        )
    except (ValueError, KeyError, TypeError, AttributeError) as exc:
        raise InvalidArchiveError(f"its pyproject.toml is invalid: {exc}") from None
    dynamic = {field.lower() for field in fields.get("dynamic", [])}
    binding = first.get("metadata-version", "1") >= "2.2"
    static = binding and not dynamic & {"requires-dist", "requires-python", "provides-extra"}
    if not static and all_declared:
        headers, static = declared, True
    elif not static and "requires-dist" not in fields:
        headers = declared or headers + _egg_requirements(directory)
    return Project(
        directory,
        requires,
        str(backend or _DEFAULT_BACKEND),
        path,
        name if isinstance(name, str) else first.get("name"),
        headers,
        static,
        _imports(directory / "setup.py"),
        redirected,
    )


def _imports(script: Path) -> tuple[str, ...]:
    text = script.read_text("utf-8", "replace") if script.is_file() else ""
    return tuple(
        dict.fromkeys(re.findall(r"^[ \t]*(?:import|from)[ \t]+(\w+)", text, re.MULTILINE))
    )


def _declared(table: dict[str, Any], version: str) -> tuple[str, bool]:
    """Return `[project]` as metadata headers, and whether it leaves nothing to the build."""
    if not isinstance(table.get("name"), str):
        return "", False
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {table['name']}",
        f"Version: {table.get('version', version)}",
    ]
    lines += [f"Requires-Python: {table['requires-python']}"] if "requires-python" in table else []
    lines += (f"Requires-Dist: {text}" for text in _strings(table.get("dependencies", [])))
    for extra, texts in table.get("optional-dependencies", {}).items():
        lines.append(f"Provides-Extra: {extra}")
        lines += (f"Requires-Dist: {_for_extra(text, extra)}" for text in _strings(texts))
    open_fields = {"version", "dependencies", "optional-dependencies", "requires-python"}
    is_whole = "version" in table and not open_fields & set(table.get("dynamic", ()))
    return "".join(" ".join(line.split()) + "\n" for line in lines), is_whole


def _for_extra(text: str, extra: str) -> str:
    body, _, marker = text.partition("; " if "@" in text else ";")
    also = f"({marker.strip()}) and " if marker.strip() else ""
    return f'{body.strip()} ; {also}extra == "{canonicalize_name(extra)}"'


def _egg_requirements(directory: Path) -> str:
    """What setuptools noted when it made an sdist, on its author's machine."""
    from importlib.metadata import PathDistribution  # slow to import, and seldom needed

    for info in sorted((*directory.glob("*.egg-info"), *directory.glob("*/*.egg-info")))[:1]:
        with contextlib.suppress(ValueError):
            return "".join(f"\nRequires-Dist: {r}" for r in PathDistribution(info).requires or ())
    return ""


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
