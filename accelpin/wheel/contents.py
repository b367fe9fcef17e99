"""What a list of files tells, whether they are in a wheel or installed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from accelpin.models.files import Contents, Library

_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_VERSION_FILE = re.compile(r"[^/]+/version\.py")
_VERSION = re.compile(rb"""^__version__(?:\s*:\s*str)?\s*=\s*['"]([^'"\n]+)['"]""", re.MULTILINE)


def is_library(path: str) -> bool:
    return _LIBRARY.search(path) is not None


def contents_of(paths: Iterable[str], read: Callable[[str], bytes]) -> Contents:
    """Collect the paths, and match each package's `version.py` as text: it is never imported."""
    paths = tuple(paths)
    matches = {path: _VERSION.search(read(path)) for path in paths if _VERSION_FILE.fullmatch(path)}
    versions = {path: match[1].decode(errors="replace") for path, match in matches.items() if match}
    return Contents(paths, versions)


def libraries_in(directory: Path, paths: Iterable[str]) -> list[Library]:
    """Read the shared libraries among the given files of a folder."""
    paths = list(filter(is_library, paths))
    if not paths:
        return []
    from accelpin.wheel.elf import read_library  # pyelftools is slow to import

    return list(filter(None, (read_library(path, directory / path) for path in paths)))


def libraries_of_project(directory: Path) -> list[Library]:
    """Read the libraries that were built in place, in a project's own packages."""
    marks = (*directory.glob("*/__init__.py"), *directory.glob("src/*/__init__.py"))
    files = (
        *directory.glob("*.so"),
        *(path for mark in marks for path in mark.parent.rglob("*.so*")),
    )
    return libraries_in(directory, (path.relative_to(directory).as_posix() for path in files))
