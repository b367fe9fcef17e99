"""uv.lock: a graph of packages for every target, from which the markers select one target's."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.inputs.formats.base import LockFormat
from accelpin.inputs.formats.project_lock import ProjectLockDocument
from accelpin.inputs.formats.uv_lock_files import UvFileReader
from accelpin.inputs.locks import (
    LockDocument,
    WheelChooser,
    invalid_lock,
    newer_format,
    wrong_target,
)
from accelpin.inputs.projects.overrides import conflict_errors
from accelpin.inputs.projects.tables import Table
from accelpin.inputs.projects.uv_settings import conflicts
from accelpin.inputs.projects.values import with_extras
from accelpin.inputs.text import read_head
from accelpin.models.errors import UsageError
from accelpin.models.lock import LockedPackage, LockSelection
from accelpin.models.metadata import marker_applies
from accelpin.models.projects import Choice
from accelpin.models.requirements import FormatControl, SelectionPreferences
from accelpin.models.target import TargetPython

_SUPPORTED_VERSION = 1
_DIRECTORY_KEYS = ("editable", "directory", "virtual")


class UvLockFormat(LockFormat):
    name = "uv-lock"

    def detect(self, path: str) -> bool:
        is_named_so = os.path.basename(path).lower() == "uv.lock"
        head = read_head(path)
        return is_named_so or (head.startswith("version = ") and "\nrequires-python = " in head)

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        return UvLockDocument(path, variables)


FORMAT = UvLockFormat()


class UvLockDocument(ProjectLockDocument):
    """A package is known by its position in the list."""

    tool = "uv"

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        super().__init__(path, variables)
        version = self.toml.data.get("version")
        if isinstance(version, int) and version > _SUPPORTED_VERSION:
            raise newer_format(f"version {version}", "version 1", self.top.origin("version"))
        if version != _SUPPORTED_VERSION:
            raise self.top.invalid("version", "must be 1")
        self.requires_python = self.top.required("requires-python")
        self._manifest = self.top.table("manifest")
        self._conflicts = list(conflicts(self.top, ""))
        self._names = [canonicalize_name(table.required("name")) for table in self.tables]
        self._positions: dict[NormalizedName, list[int]] = {}
        for position, name in enumerate(self._names):
            self._positions.setdefault(name, []).append(position)
            if self._is_virtual(position):
                self.virtual_names.add(name)
        self._check_complete()

    def _check_complete(self) -> None:
        """Every dependency must have its package, or the lock was cut off or badly merged."""
        for table in self.tables:
            lists = [table.tables("dependencies")]
            for key in ("optional-dependencies", "dev-dependencies"):
                lists += map(table.table(key).tables, table.table(key).data)
            for dependencies in lists:
                for dependency in dependencies:
                    self._find(dependency)
        if not self._roots and not self._manifest.data:
            raise self.top.invalid("package", "lacks the project itself")

    @cached_property
    def _members(self) -> list[int]:
        names = set(map(canonicalize_name, self._manifest.strings("members")))
        if missing := names - self._positions.keys():
            raise self._manifest.invalid("members", f"has {min(missing)}, which the lock lacks")
        return [position for name in sorted(names) for position in self._positions[name]]

    @cached_property
    def _roots(self) -> list[int]:
        """What `uv sync` installs: the project in the lock's directory, or else every member."""
        for position, table in enumerate(self.tables):
            if any(table.table("source").data.get(key) == "." for key in _DIRECTORY_KEYS):
                return [position]
        return self._members

    def extras(self) -> Sequence[str]:
        return self._keys_of_roots("optional-dependencies", "provides-extras")

    def groups(self) -> Sequence[str]:
        own = self._manifest.table("dependency-groups").data
        return sorted({*self._keys_of_roots("dev-dependencies", "requires-dev"), *own})

    def _keys_of_roots(self, key: str, metadata_key: str) -> list[str]:
        """An extra or a group that is empty is only in the metadata."""
        names: set[str] = set()
        for position in self._roots:
            table = self.tables[position]
            names.update(table.table(key).data, table.table("metadata").data.get(metadata_key, ()))
        return sorted(names)

    def default_groups(self) -> Collection[str]:
        return super().default_groups() if self.project else ("dev",)

    def packages(
        self, target: TargetPython | None, selection: LockSelection
    ) -> Iterator[LockedPackage]:
        if target is None:
            for position in range(len(self.tables)):
                if not self._is_virtual(position):
                    yield self._package(position, WheelChooser(None), is_lenient=True)
            return
        if not selection.is_survey:
            self._check_target(target)
        roots = self._roots
        if selection.whole_workspace:
            roots = list(dict.fromkeys([*roots, *self._members]))
            selection = self._for_all_members(selection)
        parents = self._walk(roots, target, selection)
        chooser = WheelChooser(target)
        installed = {position for position in parents if not self._is_virtual(position)}
        packages = []
        for position in sorted(installed):
            package = self._package(position, chooser, is_lenient=selection.is_lenient)
            needed_by = {
                self._names[p] for p in parents[position] if p is not None and p in installed
            }
            is_requested = any(p in roots or p not in installed for p in parents[position])
            needed_by.discard(package.name)
            packages.append(
                replace(package, requested=is_requested, needed_by=tuple(sorted(needed_by)))
            )
        left_out = () if selection.with_project else [self._names[root] for root in roots]
        for package in self.up_to_date(packages, target, selection):
            if package.name not in left_out:
                yield package

    def _for_all_members(self, selection: LockSelection) -> LockSelection:
        """Add the members' own extras and groups. Conflicting ones would select false packages."""
        choices = [choice for conflict in self._conflicts for choice in conflict.choices]
        extras = set(selection.extras)
        groups = set(selection.groups)
        for position in self._members:
            table = self.tables[position]
            extras.update(table.table("optional-dependencies").data.keys() - self.extras())
            groups.update(table.table("dev-dependencies").data.keys() - self.groups())
        return replace(
            selection,
            extras=tuple(sorted(extras - {choice.extra for choice in choices})),
            groups=tuple(sorted(groups - {choice.group for choice in choices})),
        )

    def _check_target(self, target: TargetPython) -> None:
        self.check_python(target)
        supported = self.top.strings("supported-markers")
        if supported and not any(_applies(text, target, ()) for text in supported):
            raise wrong_target(self.toml.file, target, f"it is for {' or '.join(supported)}")

    # The graph

    def _walk(
        self, roots: Sequence[int], target: TargetPython, selection: LockSelection
    ) -> dict[int, list[int | None]]:
        """Return each package that the selection reaches, with those that require it."""
        groups = self.chosen_groups(selection)
        chosen: set[Choice] = set()
        for position in roots:
            name = self._names[position]
            chosen.add(Choice(name))
            chosen.update(Choice(name, extra=extra) for extra in selection.extras)
            chosen.update(Choice(name, group=group) for group in groups)
        # A dependency may ask for a conflicting extra, which changes what other markers mean.
        while True:
            count = len(chosen)
            parents = self._follow(roots, target, selection, chosen)
            if len(chosen) == count or not self._conflicts:
                break
        if selection.is_survey:
            return parents
        if errors := list(conflict_errors(self._conflicts, chosen)):
            raise UsageError(*errors)
        for name, positions in self._positions.items():
            reached = [position for position in positions if position in parents]
            if len(reached) > 1:
                message = f"the lock selects {name} twice for this target"
                raise invalid_lock(message, self.origin_of(reached[1]), hint="run `uv lock`")
        return parents

    def _follow(
        self,
        roots: Sequence[int],
        target: TargetPython,
        selection: LockSelection,
        chosen: set[Choice],
    ) -> dict[int, list[int | None]]:
        groups = self.chosen_groups(selection)
        parents: dict[int, list[int | None]] = {position: [None] for position in roots}
        seen = {(position, "") for position in roots}
        pending: deque[tuple[Table, int | None]] = deque()
        for position in roots:
            for extra in ("", *selection.extras):
                pending += self._dependencies(position, extra)
            for group in groups:
                table = self.tables[position].table("dev-dependencies")
                pending += ((dependency, position) for dependency in table.tables(group))
        for group in groups:  # of a workspace's root that is no project
            for requirement in self._manifest.table("dependency-groups").tables(group):
                pending.append((requirement, None))
        pending += ((requirement, None) for requirement in self._manifest.tables("requirements"))

        active = set(map(_encode, chosen))
        while pending:
            dependency, parent = pending.popleft()
            name = canonicalize_name(dependency.required("name"))
            extras = dependency.strings("extras" if parent is None else "extra")
            choices = {Choice(name, extra=extra) for extra in extras}
            if not _applies(
                dependency.string("marker"), target, active | set(map(_encode, choices))
            ):
                continue
            chosen |= choices
            position = (
                self._find(dependency) if parent is not None else self._fork(dependency, target)
            )
            parents.setdefault(position, []).append(parent)
            for extra in ("", *extras):
                if (position, extra) not in seen:
                    seen.add((position, extra))
                    pending += self._dependencies(position, extra)
        return parents

    def _dependencies(self, position: int, extra: str) -> list[tuple[Table, int | None]]:
        table = self.tables[position]
        if extra:
            return [(item, position) for item in table.table("optional-dependencies").tables(extra)]
        return [(item, position) for item in table.tables("dependencies")]

    def _find(self, dependency: Table) -> int:
        """A dependency has a version and a source only if the lock has its name more than once."""
        name = canonicalize_name(dependency.required("name"))
        wanted = {key: dependency.data[key] for key in ("version", "source") if key in dependency}
        found = [
            position
            for position in self._positions.get(name, ())
            if all(self.tables[position].data.get(key) == value for key, value in wanted.items())
        ]
        if len(found) != 1:
            amount = "several packages" if found else "no package"
            raise dependency.invalid("name", f"is {name}, for which the lock has {amount}")
        return found[0]

    def _fork(self, requirement: Table, target: TargetPython) -> int:
        name = canonicalize_name(requirement.required("name"))
        for position in self._positions.get(name, ()):
            markers = self.tables[position].strings("resolution-markers")
            if not markers or any(_applies(text, target, ()) for text in markers):
                return position
        raise requirement.invalid("name", f"is {name}, for which the lock has no package")

    def _is_virtual(self, position: int) -> bool:
        return "virtual" in self.tables[position].table("source")

    def _package(self, position: int, chooser: WheelChooser, *, is_lenient: bool) -> LockedPackage:
        reader = UvFileReader(self.directory, chooser, self._source_only, is_lenient=is_lenient)
        return reader.package(self.tables[position], self.origin_of(position))

    @cached_property
    def _source_only(self) -> FormatControl:
        request = self.request(LockSelection(with_default_groups=False))
        return SelectionPreferences.of(request).source_only


def _applies(marker: str | None, target: TargetPython, active: Collection[str]) -> bool:
    return not marker or marker_applies(with_extras(marker, active), target.markers)


def _encode(choice: Choice) -> str:
    """Return the name that stands for a choice in the lock's markers."""
    package = f"{len(choice.project)}-{choice.project}"
    if choice.extra:
        return f"extra-{package}-{choice.extra}"
    return f"group-{package}-{choice.group}" if choice.group else f"project-{package}"
