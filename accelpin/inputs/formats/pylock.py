"""PEP 751's pylock.toml, written by any tool."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from packaging.tags import Tag

from accelpin.inputs.formats.base import InputFormat
from accelpin.inputs.lines import VARIABLE, expand
from accelpin.inputs.locks import (
    LockDocument,
    accelpin_table,
    as_string,
    as_strings,
    invalid_lock,
    newer_format,
    version_in_filename,
    wrong_target,
)
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_head, read_text
from accelpin.models.errors import UsageError
from accelpin.models.filenames import best_hash, parse_version
from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import LockedPackage
from accelpin.models.target import TargetPython
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl

if TYPE_CHECKING:
    # Slow to import, and this module is also imported to tell that a pyproject.toml is no lock.
    from packaging.pylock import Package, Pylock

_SUPPORTED_MAJOR_VERSION = 1


class PylockFormat(InputFormat):
    name = "pylock"
    is_lock = True

    def detect(self, path: str) -> bool:
        name = os.path.basename(path).lower()
        return name.startswith("pylock") or "lock-version" in read_head(path)

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        message = f"{path} is a lock, and cannot be used here as a list of requirements"
        hint = f"install it with `accelpin sync {path}`, or specify the files it was created from"
        raise UsageError(error(Code.USAGE, message, hint=hint))

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        return PylockDocument(path, variables)


FORMAT = PylockFormat()


class PylockDocument(LockDocument):
    """A pylock.toml. packaging validates it, and selects the files for a target."""

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        toml = Toml(read_text(path), path, Code.INVALID_LOCK)
        super().__init__(toml, toml.text.split("\n"), variables)
        self._check_version()
        self._lock = self._validate()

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

    def packages(self, target: TargetPython | None) -> Iterator[LockedPackage]:
        if target:
            selected = self._select(target)
        else:
            selected = [(package, _first_file(package)) for package in self._lock.packages]
        positions = {id(package): position for position, package in enumerate(self._lock.packages)}
        for package, file in selected:
            origin = self.toml.origin(("packages", positions[id(package)], "name"))
            if target:
                self._require_variables(file, origin)
            yield self._locked_package(package, file, origin)

    def _select(self, target: TargetPython) -> list[tuple[Package, Any]]:
        from packaging.pylock import PylockSelectError

        markers: Any = dict(target.markers)
        tags = [Tag(*tag.split("-")) for tag in target.tags]
        try:
            return list(self._lock.select(environment=markers, tags=tags))
        except PylockSelectError as exc:
            raise wrong_target(self.toml.file, target, str(exc)) from None

    def _require_variables(self, file: Any, origin: Origin) -> None:
        if file.path:
            return
        if unset := VARIABLE.search(expand(file.url, self.variables)):
            message = f"the variable {unset[1]} is not set"
            raise invalid_lock(message, origin, hint=f"set {unset[1]} in the environment")

    def _locked_package(self, package: Package, file: Any, origin: Origin) -> LockedPackage:
        url = self._url(file)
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
    if package.wheels:
        return package.wheels[0]
    return package.sdist or package.vcs or package.directory or package.archive


def _kind(package: Package, url: SafeUrl) -> FileKind:
    if package.directory:
        return FileKind.DIRECTORY
    if package.vcs:
        return FileKind.GIT
    return FileKind.WHEEL if url.filename.endswith(".whl") else FileKind.SDIST
