"""What uv.lock and poetry.lock have in common: a list `package`, and a pyproject.toml beside."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from packaging.version import Version

from accelpin.inputs.formats.pyproject import Pyproject
from accelpin.inputs.locks import LockDocument, read_lock
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.workspaces import PYPROJECT
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import PolicyError
from accelpin.models.filenames import best_hash, parse_version
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import LockSelection
from accelpin.models.requirements import Hash, Request, RequirementLine

_PACKAGE_HEADER = re.compile(r"\[\[package\]\]\s*")


class ProjectLockDocument(LockDocument):
    """A lock that a project manager keeps for all targets, extras and groups."""

    tool: str

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        toml = read_lock(path)
        super().__init__(toml, toml.text.split("\n"), variables)
        self.top = Table.at(toml, code=Code.INVALID_LOCK)
        self.tables = self.top.tables("package")
        self._requests: dict[tuple[str, ...], Request] = {}

    @cached_property
    def project(self) -> Pyproject | None:
        """The pyproject.toml beside the lock."""
        path = os.path.normpath(os.path.join(os.path.dirname(self.toml.file), PYPROJECT))
        return Pyproject(path) if os.path.isfile(path) else None

    def request(self, extras: tuple[str, ...] = ()) -> Request:
        """Return the project's dependencies and settings: its indexes, and how to build."""
        if extras not in self._requests:
            reader = RequestReader(self.variables, None)
            if self.project:
                self.project.add_static_lists(reader, extras)
            self._requests[extras] = reader.request()
        return self._requests[extras]

    def default_groups(self) -> Collection[str]:
        """Return the groups that the lock's own tool installs unasked."""
        return self.project.tools(self.variables).default_groups(self.tool) if self.project else ()

    def origin_of(self, position: int) -> Origin:
        """Return the line of a package's name."""
        if len(self._header_lines) == len(self.tables):
            return Origin(self.toml.file, self._header_lines[position] + 1)
        return self.tables[position].origin("name")

    @cached_property
    def _header_lines(self) -> list[int]:
        """Finding the position of every value would take longer than parsing the lock."""
        return [
            number
            for number, line in enumerate(self.lines, start=1)
            if line.startswith("[[") and _PACKAGE_HEADER.fullmatch(line)
        ]

    def check_up_to_date(
        self, missing: Iterable[RequirementLine], selection: LockSelection
    ) -> None:
        """Refuse a lock that does not meet some of its project's requirements.

        --adapt resolves the project's own dependencies, as the lock's tool would.
        """
        own = self.request(selection.extras).requirements
        resolved = {line.name for line in own if selection.is_lenient}
        if names := ", ".join(sorted({line.text for line in missing if line.name not in resolved})):
            message = f"this lock is out of date: {PYPROJECT} requires {names}, which it lacks"
            hint = f"run `{self.tool} lock`, or install with -r {PYPROJECT}"
            origin = Origin(self.toml.file)
            raise PolicyError(error(Code.STALE_LOCK, message, origin=origin, hint=hint))


def version_of(table: Table) -> Version | None:
    """Return a package's version. A source tree may have none."""
    text = table.string("version")
    version = parse_version(text) if text else None
    if text and version is None:
        raise table.invalid("version", "is not a version")
    return version


def hash_of(table: Table) -> Hash | None:
    """Read `hash = "sha256:..."`. An index may have given none."""
    text = table.string("hash")
    if not text:
        return None
    algorithm, _, digest = text.partition(":")
    file_hash = best_hash({algorithm: digest})
    if file_hash is None:
        raise table.invalid("hash", "is not a hash that can be checked")
    return file_hash
