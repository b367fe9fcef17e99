"""Leave out of a request what `configure uv` has written.

Those settings are one platform's rules in uv's terms. They are not the project's own wishes: they
would hold back an upgrade, and the other platforms have rules of their own.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from accelpin.inputs.text import read_text
from accelpin.models.findings import Origin
from accelpin.models.projects import BuildSetting, ProjectIndex
from accelpin.models.requirements import Request, RequirementLine
from accelpin.models.values import frozen
from accelpin.policy.versions import DENIED
from accelpin.uv_settings.discovery import INDEX_PREFIX, PYPROJECT, configured_platform, has_mark


@frozen
class GeneratedSettings:
    """What `configure uv` has written into one file."""

    file: str
    accel: str
    marked: frozenset[int]  # the numbers of the lines that end in its mark

    def removed_from(self, request: Request) -> Request:
        """Return a request as it would be if the file had only the user's settings."""
        project = request.project
        project = replace(
            project,
            sources=tuple(s for s in project.sources if not self._has_index(s.index)),
            indexes=tuple(index for index in project.indexes if not self._has_index(index)),
            overrides=self._users(project.overrides),
            exclusions=tuple(e for e in project.exclusions if not self._is_marked(e.origin)),
            metadata=tuple(m for m in project.metadata if not self._is_marked(m.origin)),
            builds=tuple(self._users_builds(project.builds)),
            conditions=tuple(c for c in project.conditions if not self._starts_marked(c.origin)),
        )
        return replace(request, constraints=self._users(request.constraints), project=project)

    def _is_marked(self, origin: Origin) -> bool:
        return origin.file == self.file and origin.line in self.marked

    def _starts_marked(self, key: Origin) -> bool:
        """Whether the first item of an array, which is on the line below its key, is marked."""
        return self._is_marked(replace(key, line=(key.line or 0) + 1))

    def _has_index(self, index: ProjectIndex | None) -> bool:
        """The default index is the same for every platform, so it stays."""
        if index is None or index.replaces_public:
            return False
        return index.origin.file == self.file and index.name.startswith(INDEX_PREFIX)

    def _users(self, lines: Iterable[RequirementLine]) -> tuple[RequirementLine, ...]:
        return tuple(line for line in lines if not self._has_line(line))

    def _has_line(self, line: RequirementLine) -> bool:
        is_denial = line.origin.file == self.file and line.text.endswith(DENIED)
        return is_denial or self._is_marked(line.origin)

    def _users_builds(self, builds: Iterable[BuildSetting]) -> Iterator[BuildSetting]:
        for build in builds:
            constraints = self._users(build.constraints)
            if constraints or not build.constraints:
                yield replace(build, constraints=constraints)


def generated_settings(request: Request) -> Iterator[GeneratedSettings]:
    """Yield those of each configured file in a request. Such a file always has constraints."""
    for file in dict.fromkeys(line.origin.file for line in request.constraints):
        if os.path.basename(file) != PYPROJECT or not os.path.isfile(file):
            continue
        text = read_text(file)
        if platform := configured_platform(text):
            lines = enumerate(text.split("\n"), start=1)
            marked = frozenset(number for number, line in lines if has_mark(line))
            yield GeneratedSettings(file, platform[0], marked)
