"""From the paths in a script or an image to the project's own files.

Neither a script's working directory nor an image's build context is written in the file. So the
file's own directory is tried first, and then each one above it, up to the project's root.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.values import frozen

START = "/\ue002"  # stands for the directory in which a script is started
PROJECT_FILES = ("pyproject.toml", "setup.py")


@frozen
class Copy:
    """A COPY, an ADD or a bind mount in a Dockerfile."""

    source: str  # in the build context; it may be a pattern
    destination: str


class ProjectPaths:
    """Finds the files that one script or Dockerfile names. None is outside the project."""

    def __init__(self, file: str) -> None:
        directory = Path(os.path.abspath(file)).parent
        above = [directory, *directory.parents]
        roots = [path for path in above if os.path.exists(path / ".git")]
        if Path.cwd() in above:
            roots.append(Path.cwd())
        self.root = roots[0] if roots else directory
        self._directories = above[: above.index(self.root) + 1]

    def find(
        self, path: str, copies: tuple[Copy, ...] | None, exists: Callable[[str], bool]
    ) -> str | None:
        """Return the relative path for a path in a script, or in an image that has `copies`."""
        if UNKNOWN in path or "\0" in path:
            return None
        for directory in self._directories:
            if copies is None:
                candidates = [path.replace(START, str(directory), 1)]
            else:
                candidates = [f"{directory}/{source}" for source in _sources(path, copies)]
            for candidate in map(os.path.normpath, candidates):
                if Path(candidate).is_relative_to(self.root) and exists(candidate):
                    return os.path.relpath(candidate)
        return None

    def normalized(self, path: str) -> str:
        """Return a spelling by which two paths can be compared."""
        return posixpath.normpath(path.replace(START, str(self._directories[0]), 1))


def _sources(path: str, copies: tuple[Copy, ...]) -> Iterator[str]:
    """Yield each path in the build context from which a path in the image may come."""
    for copy in reversed(copies):
        relative = posixpath.relpath(path, copy.destination)
        directory, pattern = posixpath.split(copy.source)
        if relative == ".." and pattern in PROJECT_FILES and copy.destination.endswith(pattern):
            yield directory  # as after COPY setup.py /app/setup.py
        if relative.partition("/")[0] == "..":
            continue
        if fnmatchcase(relative, pattern):  # a file that was copied into a directory
            yield posixpath.join(directory, relative)
        yield posixpath.join(copy.source, relative)
        if relative == "." and any(fnmatchcase(name, pattern) for name in PROJECT_FILES):
            yield directory  # enough of a project to install its dependencies
