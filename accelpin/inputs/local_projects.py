"""The dependencies of local directories, as far as they are known without a build."""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path

from accelpin.inputs.formats.pyproject import Pyproject
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.requirements import RequirementLine

_Project = tuple[Path, frozenset[str]]  # a directory, and the extras that are requested of it


def add_dependencies(reader: RequestReader) -> None:
    """Add the dependencies of each local project in the reader, and of those that they name."""
    # Each requirement, with the projects that led to it.
    pending: deque[tuple[RequirementLine, tuple[_Project, ...]]] = deque(
        (line, ()) for line in reader.requirements
    )
    added: set[tuple[_Project, str]] = set()  # each project, with the marker it was added under
    while pending:
        line, parents = pending.popleft()
        if not (line.url and line.url.is_local):
            continue
        project = (line.url.path, line.extras)
        marker = str(line.marker or "")
        if project in parents or (project, "") in added or (project, marker) in added:
            continue
        added.add((project, marker))
        count = len(reader.requirements)
        _add_project(reader, line, line.url.path)
        pending.extend((found, (*parents, project)) for found in reader.requirements[count:])


def _add_project(reader: RequestReader, line: RequirementLine, directory: Path) -> None:
    if not os.path.isdir(directory):
        return
    path = os.path.relpath(directory / "pyproject.toml")
    with reader.under_marker(line.marker):
        if os.path.isfile(path):
            Pyproject(path).add_dependencies(reader, line.extras)
            return
        from accelpin.inputs.setuptools.project import SetuptoolsProject  # slow to import

        project = SetuptoolsProject(os.path.dirname(path))
        project.add_dependencies(reader)
        project.add_extras(reader, line.extras)
