"""Which of the project's files an import means, by the rules of Python's path finder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from accelpin.models.values import frozen
from accelpin.verify.project import PACKAGE_FILE, Project
from accelpin.verify.sources import PathChange

_COMPILED = (".so", ".pyd", ".pyc")


@frozen
class Location:
    """Where the target finds a top-level module, without the project on its path."""

    is_found: bool
    file: str | None = None
    is_namespace: bool = False
    is_stdlib: bool = False


@frozen
class Module:
    """A module that is not installed, but lies in a directory that the project's code uses."""

    file: str | None = None  # None for a namespace package, and where there is no code to parse
    directories: tuple[str, ...] = ()  # its __path__


@frozen
class SearchPath:
    """The directories that a program has on `sys.path`, besides the target's own."""

    first: tuple[str, ...]
    last: tuple[str, ...] = ()
    is_incomplete: bool = False  # the code has added a directory that is not known

    def changed(self, change: PathChange, root: str) -> SearchPath:
        """Return the path after an addition. The program's working directory is `root`."""
        if change.directory is None:
            return replace(self, is_incomplete=True)
        directory = os.path.normpath(os.path.join(root, change.directory))
        if change.is_first:
            return replace(self, first=tuple(dict.fromkeys((directory, *self.first))))
        return replace(self, last=tuple(dict.fromkeys((*self.last, directory))))


class ModuleFinder:
    """Looks at the file system, and not at the list of files: generated modules count too."""

    def __init__(self, project: Project, locate: Callable[[str], Location]) -> None:
        self._project = project
        self._locate = locate
        self._listings: dict[str, dict[str, str]] = {}
        self._found: dict[tuple[str, str], Module | None] = {}

    def top_level(self, module: str, path: SearchPath, importer: str | None) -> Module | None:
        """Find the first part of a module's name. Return None if the target has to provide it."""
        found = self._top_level(module.partition(".")[0], path)
        # A script's directory is on the path only if it is run. So when models/timm.py imports
        # timm, or a file beside it imports timm.layers, that file is not what is meant.
        is_single_file = found and found.file and not found.directories
        if found and is_single_file and (found.file == importer or "." in module):
            return None
        return found

    def _top_level(self, name: str, path: SearchPath) -> Module | None:
        first = self.submodule(path.first, name)
        if first and not _is_namespace(first):
            return first
        installed = self._locate(name)
        if installed.file:
            editable = self._editable(installed.file)
            if editable:
                return editable
        if path.is_incomplete and not installed.is_stdlib and name in self._project.module_names:
            return first or self.submodule(path.last, name) or Module()
        if installed.is_found and not installed.is_namespace:
            return None
        found = self.submodule((*path.first, *path.last), name)
        if found is None:
            return None
        # A directory without Python files, such as one of logs, is not what the code means.
        is_empty = _is_namespace(found) and not any(map(self._has_code, found.directories))
        return None if is_empty else found

    def submodule(self, directories: Sequence[str], name: str) -> Module | None:
        """Find a module in some directories. A namespace package is the last choice."""
        portions: list[str] = []
        for directory in directories:
            if (directory, name) not in self._found:
                self._found[directory, name] = self._find_in(directory, name)
            module = self._found[directory, name]
            if module and not _is_namespace(module):
                return module
            if module:
                portions += module.directories
        return Module(None, tuple(portions)) if portions else None

    def package(self, directory: str) -> Module:
        """Return the package that a directory is."""
        file = self._listing(directory).get("__init__")
        return Module(self._parsable(file), (directory,))

    def _find_in(self, directory: str, name: str) -> Module | None:
        listing = self._listing(directory)
        subdirectory = listing.get(f"{name}/")
        if subdirectory and "__init__" in self._listing(subdirectory):
            package = self.package(subdirectory)
            return package if package.file else Module()
        if name in listing:
            return Module(self._parsable(listing[name]))
        return Module(None, (subdirectory,)) if subdirectory else None

    def _listing(self, directory: str) -> dict[str, str]:
        """Map each module's name to its file, and each subdirectory's name with "/" to its path."""
        if directory not in self._listings:
            listing = self._listings[directory] = {}
            try:
                with os.scandir(directory) as entries:
                    for entry in entries:
                        if entry.is_dir():
                            listing[f"{entry.name}/"] = entry.path
                        elif entry.name.endswith(".py") and entry.is_file():
                            listing[entry.name[:-3]] = entry.path
                        elif entry.name.endswith(_COMPILED):
                            listing.setdefault(entry.name.partition(".")[0], entry.path)
            except OSError:
                pass  # as in Python, a directory that cannot be read has no modules
        return self._listings[directory]

    def _parsable(self, file: str | None) -> str | None:
        is_source = file and file.endswith(".py") and self._project.contains(os.path.dirname(file))
        return file if is_source else None

    def _editable(self, file: str) -> Module | None:
        """Return the project's own module if that is what the target has installed."""
        file = os.path.realpath(file)
        directory, name = os.path.split(file)
        if directory not in self._project.directories:
            return None
        return self.package(directory) if name == PACKAGE_FILE else Module(self._parsable(file))

    def _has_code(self, directory: str) -> bool:
        if directory in self._project.directories or not self._project.contains(directory):
            return True
        return any(not name.endswith("/") for name in self._listing(directory))


def _is_namespace(module: Module) -> bool:
    return module.file is None and bool(module.directories)
