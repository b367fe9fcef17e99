"""The files of the environment itself, which no package may overwrite or remove."""

from __future__ import annotations

import os
import re
from functools import cached_property

from accelpin.install.destination import Destination
from accelpin.models.target import HOME

# Also matches a package, an extension or bytecode that Python would import instead of the guard.
_GUARD = re.compile(r"(accelpin-guard\.pth|(__pycache__/)?_accelpin_guard(\.[^/]*)?)(/|$)")
_CONFIG = re.compile(r"(bin/)?pyvenv\.cfg(/|$)")  # Python also looks next to its executable
_SCRIPTS = re.compile(r"bin/((de)?activate(\.\w+|_this\.py)?|python[\d.]*t?)(/|$)", re.IGNORECASE)
# Every path that these or HOME match has one of these parts. It is quicker to search for them.
_PARTS = re.compile(r"[./_]accelpin|/pyvenv\.cfg|/[Bb][Ii][Nn]/")


class ReservedPaths:
    """The paths that are reserved at one install location."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._home = str(destination.site / HOME)  # not resolved: it may link to another disk
        self._real_directories: dict[str, str] = {}

    @cached_property
    def _sites(self) -> list[str]:
        return [os.path.realpath(site) for site in self._destination.sites]

    @cached_property
    def _python(self) -> str:
        return os.path.realpath(self._destination.target.python)

    @cached_property
    def _prefixes(self) -> dict[str, bool]:
        """The root of each environment that is affected, and whether it is a virtual one."""
        destination = self._destination
        prefixes = [destination.target.prefix]
        if not destination.directory:
            prefixes.append(destination.scheme.data)  # --prefix may name another environment
        return {os.path.realpath(prefix): (prefix / "pyvenv.cfg").is_file() for prefix in prefixes}

    def may_have_reserved_name(self, location: str) -> bool:
        """A quick test. If it fails for a path that does not exist, that path has no `owner`."""
        return bool(_PARTS.search(location) or _PARTS.search(self._real_path(location)))

    def owner(self, location: str) -> str | None:
        """Describe what a path is reserved for, whether or not it exists. None if it is free."""
        path = self._real_path(location)
        name = os.path.basename(location)
        for site in self._sites:
            relative = _relative(site, path)
            if HOME in relative.split("/") or _relative(self._home, location):
                return "accelpin's record"
            if _GUARD.match(relative):
                return "accelpin's guard"
        real_path = os.path.realpath(path) if os.path.islink(path) else path
        if real_path == self._python:
            return "the interpreter"
        for prefix, is_virtual in self._prefixes.items():
            relative = _relative(prefix, path)
            if _CONFIG.match(relative):
                return "the environment"
            if is_virtual and _SCRIPTS.match(relative):
                return "the interpreter" if name.startswith("python") else "the environment"
        return None

    def _real_path(self, location: str) -> str:
        """Resolve the links in a path's directory: lib64 may be a link to lib."""
        directory, _, name = location.rpartition("/")
        if directory not in self._real_directories:
            is_plain = directory.rpartition("/")[2] not in ("", ".", "..")
            if is_plain and not os.path.islink(directory):
                real = self._real_path(directory)
            else:
                real = os.path.realpath(directory or "/").rstrip("/")
            self._real_directories[directory] = real
        return f"{self._real_directories[directory]}/{name}"


def _relative(top: str, path: str) -> str:
    """Return a path relative to `top`, or "" if it is not below `top`."""
    prefix = top.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else ""
