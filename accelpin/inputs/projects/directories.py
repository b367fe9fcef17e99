"""The sources and settings of the projects whose directories a request installs.

A project's wheel has only the names of its dependencies. So its tables are read here, before any
index is asked about those names.
"""

from __future__ import annotations

import os
from collections import deque
from dataclasses import replace

from accelpin.inputs.formats.pyproject import Pyproject
from accelpin.inputs.projects.workspaces import PYPROJECT
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.projects import Exclusion, ProjectSettings, ProjectSource
from accelpin.models.requirements import RequirementLine
from accelpin.models.urls import SafeUrl

_MAX_VISITS = 2_000  # a project counts once for each marker that leads to it

_Project = tuple[SafeUrl, frozenset[str]]  # a directory, and the extras that are requested of it


def add_settings(reader: RequestReader) -> None:
    """Add the settings of each directory in the reader, and of those that their sources name."""
    # Each line, with the projects that led to it. A line without a text is only a source.
    pending: deque[tuple[RequirementLine, tuple[_Project, ...]]] = deque(
        (line, ()) for line in (*reader.requirements, *map(_as_line, reader.settings.sources))
    )
    visited: set[tuple[_Project, str, bool]] = set()
    while pending:
        line, parents = pending.popleft()
        if not (line.url and line.url.is_local and os.path.isfile(line.url.path / PYPROJECT)):
            continue
        project = (line.url, line.extras)
        is_required = bool(line.text)
        markers = ("", str(line.marker or ""))
        if project in parents or any((project, m, is_required) in visited for m in markers):
            continue
        visited.add((project, markers[1], is_required))
        if len(visited) > _MAX_VISITS:
            message = f"local projects require each other in more than {_MAX_VISITS:,} ways"
            hint = "that is accelpin's limit; install a lock of the project instead"
            raise UsageError(error(Code.LIMIT_EXCEEDED, message, origin=line.origin, hint=hint))
        pending.extend((found, (*parents, project)) for found in _add_project(reader, line))


def _add_project(reader: RequestReader, line: RequirementLine) -> list[RequirementLine]:
    """Return the project's requirements and sources, which may be directories too."""
    assert line.url
    try:
        project = Pyproject(os.path.relpath(line.url.path / PYPROJECT))
    except UsageError:
        if line.is_virtual:
            raise
        return []  # the build reports a file that is not TOML
    known_sources = set(reader.settings.sources)
    if line.is_virtual:
        assert line.name
        count = len(reader.requirements)
        with reader.under_marker(line.marker):
            project.add_dependencies(reader, line.extras)
        exclusion = Exclusion(line.name, line.origin, is_virtual=True)
        reader.add_settings(ProjectSettings(exclusions=(exclusion,)))
        lines = list(reader.requirements[count:])
    else:
        other = reader.with_same_settings()
        with other.under_marker(line.marker):
            project.add_static_lists(other, line.extras)
        reader.take_settings(other)
        if line.text:
            reader.add_settings(ProjectSettings(dependencies=tuple(other.requirements)))
        lines = [found if line.text else _not_required(found) for found in other.requirements]
    new_sources = [source for source in reader.settings.sources if source not in known_sources]
    return [*lines, *map(_as_line, new_sources)]


def _as_line(source: ProjectSource) -> RequirementLine:
    return RequirementLine(source.name, "", source.origin, marker=source.marker, url=source.url)


def _not_required(line: RequirementLine) -> RequirementLine:
    return replace(line, text="", is_virtual=False)
