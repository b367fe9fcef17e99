"""Find versions and shared libraries among a package's files, in a wheel or installed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from accelpin.models.files import Contents, Library

_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_VERSION_FILE = re.compile(r"[^/]+/version\.py")
_VERSION = re.compile(rb"""^__version__(?:\s*:\s*str)?\s*=\s*['"]([^'"\n]+)['"]""", re.MULTILINE)


def is_library(path: str) -> bool:
    """Return whether a path has the name of a shared library."""
    return _LIBRARY.search(path) is not None


def contents_of(paths: Iterable[str], read: Callable[[str], bytes]) -> Contents:
    """Collect the paths, and the version in each package's `version.py`, without importing it."""
    paths = tuple(paths)
    versions = {}
    for path in filter(_VERSION_FILE.fullmatch, paths):
        if match := _VERSION.search(read(path)):
            versions[path] = match[1].decode(errors="replace")
    return Contents(paths, versions)


def libraries_in(directory: Path, paths: Iterable[str]) -> list[Library]:
    """Read the shared libraries among the given files of a directory."""
    paths = list(filter(is_library, paths))
    if not paths:
        return []
    from accelpin.wheel.elf import read_library  # pyelftools is slow to import

    libraries = (read_library(path, directory / path) for path in paths)
    return [library for library in libraries if library]


def libraries_of_project(directory: Path) -> list[Library]:
    """Read the libraries that were built in place, in a project's own packages."""
    files = list(directory.glob("*.so"))
    for init_file in (*directory.glob("*/__init__.py"), *directory.glob("src/*/__init__.py")):
        files.extend(init_file.parent.rglob("*.so*"))
    return libraries_in(directory, (path.relative_to(directory).as_posix() for path in files))
