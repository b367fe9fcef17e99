"""The files that make up the environment itself, which no package may write or take away."""

from __future__ import annotations

import os
import re

from accelpin.install.destination import Destination
from accelpin.models.target import HOME

# Also a package, an extension or bytecode of that name, which Python would import in its place.
_GUARD = re.compile(r"(accelpin-guard\.pth|(__pycache__/)?_accelpin_guard(\.[^/]*)?)(/|$)")
_CONFIG = re.compile(r"(bin/)?pyvenv\.cfg(/|$)")  # Python looks beside itself too
_SCRIPTS = re.compile(r"bin/((de)?activate(\.\w+|_this\.py)?|python[\d.]*t?)(/|$)", re.IGNORECASE)


class Reserved:
    def __init__(self, destination: Destination) -> None:
        site = destination.site
        self._sites = [os.path.realpath(directory) for directory in destination.sites]
        # --prefix may name another environment.
        tops = [destination.target.prefix, *([] if destination.directory else [*site.parents][2:3])]
        self._tops = {os.path.realpath(top): (top / "pyvenv.cfg").is_file() for top in tops}
        self._home = str(site / HOME)  # it may be a link to another disk
        self._python = os.path.realpath(destination.target.python)
        self._directories: dict[str, str] = {}

    def owner(self, location: str) -> str | None:
        """Say whose a path is, whether or not a file is there now."""
        directory, name = os.path.split(location)
        if directory not in self._directories:  # lib64 may be a link to lib
            self._directories[directory] = os.path.realpath(directory)
        path = os.path.join(self._directories[directory], name)
        for site in self._sites:
            if HOME in _below(site, path).split("/") or _below(self._home, location):
                return "accelpin's record"
            if _GUARD.match(_below(site, path)):
                return "accelpin's guard"
        if (os.path.realpath(path) if os.path.islink(path) else path) == self._python:
            return "the interpreter"
        for top, is_virtual in self._tops.items():
            if _CONFIG.match(_below(top, path)):
                return "the environment"
            if is_virtual and _SCRIPTS.match(_below(top, path)):
                return "the interpreter" if name.startswith("python") else "the environment"
        return None


def _below(top: str, path: str) -> str:
    start = top.rstrip("/") + "/"
    return path[len(start) :] if path.startswith(start) else ""
