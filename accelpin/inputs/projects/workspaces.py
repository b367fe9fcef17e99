"""uv's workspaces: finding a project's root, and the root's members."""

from __future__ import annotations

import glob
import os
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.projects.tables import Table
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code
from accelpin.models.toml import Toml

PYPROJECT = "pyproject.toml"


def read_toml(directory: str, name: str = PYPROJECT) -> Toml | None:
    """Parse a directory's file, if it is there. Raises UsageError."""
    path = os.path.relpath(os.path.join(directory, name))
    if not os.path.isfile(path):
        return None
    return Toml(read_text(path), path, Code.UNREADABLE_FILE)


def directory_of(toml: Toml) -> str:
    """Return the absolute path of the directory that a file is in."""
    return os.path.dirname(os.path.abspath(toml.file))


def project_name(toml: Toml) -> NormalizedName:
    """Return the name in a pyproject.toml, or an empty one."""
    name = toml.get(("project", "name")) or toml.get(("tool", "poetry", "name"))
    return canonicalize_name(str(name or ""))


class Workspace:
    """A project without a workspace is the root and the only member of its own."""

    def __init__(self, root: Toml) -> None:
        self.root = root
        self.directory = directory_of(root)
        self._table = Table.at(root, "tool", "uv", "workspace")

    @classmethod
    def of(cls, project: Toml) -> Workspace:
        """Return the workspace of a project. As in uv, only the nearest parent project counts."""
        own = cls(project)
        if project.get(("tool", "uv", "workspace")) is not None:
            return own
        directory = own.directory
        while directory != os.path.dirname(directory):
            directory = os.path.dirname(directory)
            try:
                parent = read_toml(directory)
            except UsageError:
                return own  # a file that has nothing to do with the project must not stop it
            if parent:
                workspace = cls(parent)
                return workspace if own.directory in workspace._directories else own
        return own

    @cached_property
    def members(self) -> dict[NormalizedName, Toml]:
        """The pyproject.toml of each member, by the member's name. Raises UsageError."""
        projects = [self.root, *filter(None, map(read_toml, self._directories))]
        return {project_name(toml): toml for toml in projects if toml.get(("project", "name"))}

    @cached_property
    def _directories(self) -> list[str]:
        def patterns(key: str) -> list[str]:
            top = glob.escape(self.directory)
            return [os.path.normpath(os.path.join(top, text)) for text in self._table.strings(key)]

        excluded = patterns("exclude")
        return sorted(
            os.path.normpath(path)
            for pattern in patterns("members")
            for path in glob.glob(pattern, recursive=True)
            if not any(fnmatchcase(path, exclusion) for exclusion in excluded)
        )
