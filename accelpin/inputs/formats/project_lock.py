"""What uv.lock and poetry.lock have in common: a list `package`, and a pyproject.toml beside."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from packaging.version import Version

from accelpin.inputs.formats.locked_sources import is_from
from accelpin.inputs.formats.pyproject import Pyproject
from accelpin.inputs.locks import LockDocument, allows_python, read_lock, wrong_target
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.workspaces import PYPROJECT
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import PolicyError
from accelpin.models.filenames import best_hash, parse_version
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import LockedPackage, LockSelection
from accelpin.models.metadata import marker_applies
from accelpin.models.projects import ProjectSource
from accelpin.models.requirements import Hash, Request, RequirementLine
from accelpin.models.target import TargetPython

_PACKAGE_HEADER = re.compile(r"\[\[package\]\]\s*")


class ProjectLockDocument(LockDocument):
    """A lock that a project manager keeps for all targets, extras and groups."""

    tool: str

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        toml = read_lock(path)
        super().__init__(toml, toml.text.split("\n"), variables)
        self.top = Table.at(toml, code=Code.INVALID_LOCK)
        self.tables = self.top.tables("package")
        self.virtual_names: set[str] = set()  # of which only the dependencies are installed
        self._requests: dict[tuple[tuple[str, ...], tuple[str, ...]], Request] = {}

    @cached_property
    def project(self) -> Pyproject | None:
        """The pyproject.toml beside the lock, as the lock's tool reads it."""
        path = os.path.normpath(os.path.join(os.path.dirname(self.toml.file), PYPROJECT))
        return Pyproject(path, only_tool=self.tool) if os.path.isfile(path) else None

    def request(self, selection: LockSelection) -> Request:
        """Return the project's dependencies and settings: its indexes, and how to build."""
        extras = selection.extras
        groups = tuple(self.chosen_groups(selection))
        if (extras, groups) not in self._requests:
            reader = RequestReader(self.variables, None)
            if self.project:
                self.project.add_static_lists(reader, extras)
                for group in groups:
                    self.project.add_group(reader, group, extras)
            self._requests[extras, groups] = reader.request()
        return self._requests[extras, groups]

    def project_lines(
        self, target: TargetPython, selection: LockSelection
    ) -> list[RequirementLine]:
        """Return the project's own requirements for a target."""
        lines = (line for line in self.request(selection).requirements if line.name)
        return [line for line in lines if marker_applies(line.marker, target.markers)]

    def default_groups(self) -> Collection[str]:
        """Return the groups that the lock's own tool installs unasked."""
        return self.project.tools(self.variables).default_groups() if self.project else ()

    def check_python(self, target: TargetPython) -> None:
        """Raise PolicyError unless the lock is for the target's version of Python."""
        if allows_python(self.requires_python, target.version):
            return
        hint = "choose another interpreter with --python"
        if self.project:
            hint += f", or resolve anew with -r {self.project.toml.file} --ignore-requires-python"
        raise wrong_target(
            self.toml.file, target, f"it requires Python {self.requires_python}", hint
        )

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

    def up_to_date(
        self, packages: Sequence[LockedPackage], target: TargetPython, selection: LockSelection
    ) -> Sequence[LockedPackage]:
        """Return the selected packages, or refuse them if they do not meet the project's lists.

        --adapt resolves what has changed, as the lock's tool would. For it, a package is left out
        if the project now takes it from another source.
        """
        if selection.is_survey:
            return packages
        self._check_conditions(target, selection)
        by_name = {package.name: package for package in packages}
        moved = set()
        unmet = set()
        for line in self.project_lines(target, selection):
            assert line.name
            package = by_name.get(line.name)
            if line.name in self.virtual_names:
                continue
            if package is None or not line.admits(package.version):
                unmet.add(line.text)
            elif source := self._other_source(package, target, selection):
                moved.add(package.name)
                unmet.add(f"{package.name} from the source at {source.origin}")
        if unmet and not selection.is_lenient:
            names = ", ".join(sorted(unmet))
            message = f"this lock is out of date: {PYPROJECT} requires {names}, which it lacks"
            hint = f"run `{self.tool} lock`, or pass --adapt to resolve only what has changed"
            origin = Origin(self.toml.file)
            raise PolicyError(error(Code.STALE_LOCK, message, origin=origin, hint=hint))
        return [package for package in packages if package.name not in moved]

    def _other_source(
        self, package: LockedPackage, target: TargetPython, selection: LockSelection
    ) -> ProjectSource | None:
        """Return the project's source for a package, if the lock has it from elsewhere."""
        sources = [
            source
            for source in self.request(selection).project.sources
            if source.name == package.name
            and source.tool in ("", self.tool)
            and marker_applies(source.marker, target.markers)
        ]
        if not sources or any(is_from(package, source) for source in sources):
            return None
        return sources[0]

    def _check_conditions(self, target: TargetPython, selection: LockSelection) -> None:
        for condition in self.request(selection).project.conditions:
            if not marker_applies(condition.marker, target.markers):
                hint = f"choose another interpreter with --python, or change {condition.origin}"
                cause = f"the project {condition.description}"
                raise wrong_target(self.toml.file, target, cause, hint)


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
