"""The findings of one run of `check`: each once, after ignore comments and settings."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from accelpin.config.layers import COMMON, Layers
from accelpin.inputs.formats import InputFormat, Part
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.findings import COMMAND_LINE, Finding, Origin, Severity
from accelpin.models.requirements import Change
from accelpin.policy.suppressions import Suppressions, apply_severities

if TYPE_CHECKING:
    from accelpin.operations.check_files import InputFile

_EXCLUDE_EXTRAS = "exclude-extras"


class FindingLog:
    """Collects findings. A file that is reached by several paths is reported under the first."""

    def __init__(self, layers: Layers) -> None:
        self.texts: dict[str, Sequence[str]] = {}  # the lines of each file that was read
        self.failure_status = 0
        self.suppressed = 0
        self._layers = layers
        self._excluded: tuple[str, ...] = layers.value(_EXCLUDE_EXTRAS) or ()
        # Each finding, with every file and part that leads to it.
        self._findings: dict[Finding, list[tuple[str, Part | None]]] = {}
        self._failures: list[Finding] = []  # no setting can lower these
        self._formats: dict[str, InputFormat] = {}
        self._names: dict[str, str] = {}  # by each spelling of a path, and by its real path

    def name_of(self, path: str) -> str:
        """Return the path under which a file is reported."""
        if path not in self._names:
            real_path = os.path.realpath(path) if os.path.isfile(path) else path
            self._names[path] = self._names.setdefault(real_path, path)
        return self._names[path]

    def add_texts(self, texts: Mapping[str, Sequence[str]], file: InputFile) -> None:
        """Keep the lines of a file, and of those that it includes."""
        self.texts.update({self.name_of(path): lines for path, lines in texts.items()})
        if file.format:
            self._formats[file.path] = file.format

    def add(
        self,
        findings: Iterable[Finding],
        path: str,
        platform: str = COMMON,
        part: Part | None = None,
    ) -> list[Finding]:
        """Add what was found while a file was checked, and return it as it is kept."""
        accel = None if platform == COMMON else platform
        added = []
        for finding in findings:
            origin = finding.origin
            if origin is None or origin == COMMAND_LINE:
                origin = Origin(path)
            finding = replace(finding, accel=accel, origin=self._renamed(origin))
            self._findings.setdefault(finding, []).append((path, part))
            added.append(finding)
        return added

    def add_failure(self, exc: AccelpinError, path: str, platform: str = COMMON) -> None:
        """Add the reason why something could not be checked."""
        added = self.add(exc.findings, path, platform)
        if not isinstance(exc, PolicyError):
            self._failures += added
            self.failure_status = max(self.failure_status, exc.status)

    def is_excluded(self, part: Part | None) -> bool:
        """Say whether a part is an extra or a group that the settings exempt."""
        name = _optional_name(part)
        return name is not None and canonicalize_name(name) in self._excluded

    def reported(self) -> list[Finding]:
        """Return the findings that count, in the order of the files and their lines."""
        suppressions = self._suppressions
        severities = self._layers.settings.severity
        counted = list(apply_severities(suppressions.applied(self._with_extras()), severities))
        self.suppressed += suppressions.used
        order = {file: position for position, file in enumerate(self.texts)}

        def position(finding: Finding) -> tuple[int, int]:
            origin = finding.origin
            return (order.get(origin.file, -1), origin.line or 0) if origin else (-1, 0)

        return sorted(dict.fromkeys([*self._failures, *counted]), key=position)

    def wanted(self, changes: Iterable[Change], reported: Sequence[Finding]) -> Iterator[Change]:
        """Leave out the changes to lines whose error the user has suppressed or made a note."""
        had_error = {finding.origin for finding in self._findings if finding.is_error}
        accepted = had_error - {f.origin for f in reported if f.severity is not Severity.NOTE}
        for change in changes:
            origin = self._renamed(change.origin)
            if not self._suppressions.covers(origin) and origin not in accepted:
                yield replace(change, origin=origin)

    @cached_property
    def _suppressions(self) -> Suppressions:
        settings = self._layers.settings
        # With --rules, nothing in the files that are checked may weaken the check.
        honoured = not settings.rules_file if settings.excuses is None else settings.excuses
        suppressions = Suppressions(self.texts, honoured)
        for path, file_format in self._formats.items():
            for scope in file_format.comment_scopes(self.texts.get(path, ())):
                suppressions.share([Origin(path, line) for line in scope])
        return suppressions

    def _renamed(self, origin: Origin) -> Origin:
        name = self.name_of(origin.file)
        return origin if name == origin.file else Origin(name, origin.line)

    def _with_extras(self) -> Iterator[Finding]:
        """Drop what only excluded extras bring in. Say of an error which extras it is in."""
        for finding, sources in self._findings.items():
            parts = [part for _, part in sources if not self.is_excluded(part)]
            if not parts:
                self.suppressed += 1
            elif finding.is_error and any(_optional_name(part) for _, part in sources):
                yield self._explained(finding, sources)
            else:
                yield finding

    def _explained(self, finding: Finding, sources: list[tuple[str, Part | None]]) -> Finding:
        optional = [part for _, part in sources if part and _optional_name(part)]
        required_by = [path for path, part in sources if not _optional_name(part)]
        if {path for path, part in sources if part in optional} & set(required_by):
            return finding  # it is among the dependencies, which every extra has too
        titles = {f"the extra {p.extra}" if p.extra else f"the group {p.group}" for p in optional}
        where = " and ".join(sorted(titles))
        if required_by:
            detail = f"it is in {where}, and {required_by[0]} installs it"
            return replace(finding, details=(*finding.details, detail))
        names = {canonicalize_name(_optional_name(part) or "") for part in optional}
        setting = f"{_EXCLUDE_EXTRAS} = {json.dumps(sorted({*self._excluded, *names}))}"
        way_out = f"if that is only for other machines, set `{setting}` in {self._settings_file}"
        finding = replace(
            finding,
            details=(*finding.details, f"only {where} would install it"),
            hint="; ".join(filter(None, (finding.hint, way_out))),
        )
        if finding.group_hint is None:
            return replace(finding, rule=None)  # or it would be grouped, and lose the two above
        group_hint = f"only {where} would install them; {finding.group_hint}; {way_out}"
        return replace(finding, group_hint=group_hint)

    @cached_property
    def _settings_file(self) -> str:
        path = self._layers.project_file
        if path is None:
            path = "pyproject.toml" if os.path.isfile("pyproject.toml") else "accelpin.toml"
        return f"[tool.accelpin] of {path}" if "pyproject" in os.path.basename(path) else path


def _optional_name(part: Part | None) -> str | None:
    return (part.extra or part.group) if part else None
