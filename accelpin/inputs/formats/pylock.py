"""PEP 751's pylock.toml, written by any tool."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from packaging.tags import Tag
from packaging.utils import canonicalize_name

from accelpin.inputs.formats.base import LockFormat
from accelpin.inputs.lines import VARIABLE, expand
from accelpin.inputs.locks import (
    LockDocument,
    WheelChooser,
    accelpin_table,
    as_string,
    as_strings,
    invalid_lock,
    newer_format,
    read_lock,
    version_in_filename,
    wrong_target,
)
from accelpin.inputs.text import read_head
from accelpin.models.filenames import best_hash, parse_version
from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import Origin
from accelpin.models.lock import LockedPackage, LockSelection
from accelpin.models.target import TargetPython
from accelpin.models.urls import SafeUrl

if TYPE_CHECKING:
    # Slow to import, and this module is also imported to tell that a pyproject.toml is no lock.
    from packaging.pylock import Package, Pylock

_SUPPORTED_MAJOR_VERSION = 1


class PylockFormat(LockFormat):
    name = "pylock"

    def detect(self, path: str) -> bool:
        name = os.path.basename(path).lower()
        return name.startswith("pylock") or "lock-version" in read_head(path)

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        return PylockDocument(path, variables)


FORMAT = PylockFormat()


class PylockDocument(LockDocument):
    """A pylock.toml. packaging validates it, and selects the files for a target."""

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        toml = read_lock(path)
        super().__init__(toml, toml.text.split("\n"), variables)
        self._check_version()
        self._lock = self._validate()
        self.requires_python = str(self._lock.requires_python or "") or None

    def _check_version(self) -> None:
        """packaging checks the version last, so it would report a newer layout as damaged."""
        version = parse_version(str(self.toml.data.get("lock-version")))
        if version and version.major > _SUPPORTED_MAJOR_VERSION:
            origin = self.toml.origin(("lock-version",))
            raise newer_format(f"lock-version {version}", f"{_SUPPORTED_MAJOR_VERSION}.x", origin)

    def _validate(self) -> Pylock:
        from packaging.pylock import Pylock, PylockValidationError

        try:
            return Pylock.from_dict(self.toml.data)
        except PylockValidationError as exc:
            keys = re.findall(r"[^.\[\]]+", exc.context or "")  # as in "packages[2].wheels[0]"
            path = tuple(int(key) if key.isdigit() else key for key in keys)
            raise invalid_lock(str(exc), self.toml.origin(path)) from None

    def extras(self) -> Sequence[str]:
        return self._lock.extras or ()

    def groups(self) -> Sequence[str]:
        return self._lock.dependency_groups or ()

    def default_groups(self) -> Collection[str]:
        return self._lock.default_groups or ()

    def packages(
        self, target: TargetPython | None, selection: LockSelection
    ) -> Iterator[LockedPackage]:
        if target is None:
            selected = [(package, _first_file(package)) for package in self._lock.packages]
        elif selection.is_lenient:
            selected = self._select_leniently(target, selection)
        else:
            selected = self._select(self._lock, target, selection)
        positions = {id(package): position for position, package in enumerate(self._lock.packages)}
        for package, file in selected:
            origin = self.toml.origin(("packages", positions[id(package)], "name"))
            if target and not selection.is_survey:
                self._require_variables(file or _first_file(package), origin)
            locked = self._locked_package(package, file or _first_file(package), origin)
            is_project = locked.url == SafeUrl.from_path(self.directory)
            if selection.with_project or not is_project:
                yield replace(locked, fits=file is not None)

    def _select(
        self, lock: Pylock, target: TargetPython, selection: LockSelection
    ) -> list[tuple[Package, Any]]:
        from packaging.pylock import PylockSelectError

        markers: Any = dict(target.markers)
        try:
            selected = lock.select(
                environment=markers,
                tags=[Tag(*tag.split("-")) for tag in target.tags],
                extras=selection.extras,
                dependency_groups=self.chosen_groups(selection),
            )
            return list(selected)
        except PylockSelectError as exc:
            raise wrong_target(self.toml.file, target, str(exc)) from None

    def _select_leniently(
        self, target: TargetPython, selection: LockSelection
    ) -> list[tuple[Package, Any]]:
        """packaging refuses a lock with a package that has no file for the target."""
        if not selection.is_survey:
            self._select(replace(self._lock, packages=[]), target, selection)
        environment: Any = {
            **target.markers,
            "extras": frozenset(selection.extras),
            "dependency_groups": frozenset(map(canonicalize_name, self.chosen_groups(selection))),
        }
        chooser = WheelChooser(target)
        selected = []
        for package in self._lock.packages:
            if package.marker is None or package.marker.evaluate(environment, "lock_file"):
                wheels = {wheel.filename: wheel for wheel in package.wheels or ()}
                best = chooser.best(wheels)
                selected.append((package, wheels[best] if best else _other_file(package)))
        return selected

    def _require_variables(self, file: Any, origin: Origin) -> None:
        if file.path:
            return
        if unset := VARIABLE.search(expand(file.url, self.variables)):
            message = f"the variable {unset[1]} is not set"
            raise invalid_lock(message, origin, hint=f"set {unset[1]} in the environment")

    def _locked_package(self, package: Package, file: Any, origin: Origin) -> LockedPackage:
        url = self._url(file)
        name = getattr(file, "name", None)
        if name and name != url.filename:  # PEP 751: the name takes precedence
            url = replace(url, name=name)
        kind = _kind(package, url)
        vcs = package.vcs
        if vcs:
            url = replace(url, address=f"{vcs.type}+{url.address}@{vcs.commit_id}")
        file_hash = best_hash(getattr(file, "hashes", {}))
        if kind in (FileKind.WHEEL, FileKind.SDIST) and not file_hash:
            raise invalid_lock(f"{package.name} has no hash that can be checked", origin)
        table = accelpin_table(package.tool)
        default_source = DIRECT if package.is_direct else ""
        settings = table.get("config-settings", ())
        return LockedPackage(
            name=package.name,
            version=package.version or version_in_filename(url),
            kind=kind,
            url=url,
            source=as_string(table.get("source", default_source)) or None,
            hashes=frozenset([file_hash] if file_hash else []),
            origin=origin,
            signed=bool(table.get("signed")),
            downloaded_from=as_string(table.get("downloaded-from", "")) or None,
            index=SafeUrl.from_location(self.location(package.index)) if package.index else None,
            size=getattr(file, "size", None),
            requires_python=str(package.requires_python or "") or None,
            editable=bool(package.directory and package.directory.editable),
            commit=vcs.commit_id if vcs else None,
            revision=vcs.requested_revision if vcs else None,
            # In another tool's lock, every package counts as requested.
            requested=bool(table.get("requested")) if table else True,
            needed_by=as_strings(table.get("needed-by", [])),
            build_settings=tuple((as_string(key), as_string(value)) for key, value in settings),
        )

    def _url(self, file: Any) -> SafeUrl:
        if file.path:
            url = SafeUrl.from_path(os.path.join(self.directory, file.path))
        else:
            url = SafeUrl.from_location(self.location(file.url))
        subdirectory = getattr(file, "subdirectory", None)
        fragment = f"subdirectory={quote(subdirectory)}" if subdirectory else ""
        return replace(url, fragment=fragment)


def _first_file(package: Package) -> Any:
    return package.wheels[0] if package.wheels else _other_file(package)


def _other_file(package: Package) -> Any:
    return package.sdist or package.vcs or package.directory or package.archive


def _kind(package: Package, url: SafeUrl) -> FileKind:
    if package.directory:
        return FileKind.DIRECTORY
    if package.vcs:
        return FileKind.GIT
    return FileKind.WHEEL if url.filename.endswith(".whl") else FileKind.SDIST
