"""Reading a lock of any format, and checking that it is complete and fits the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.inputs.formats import detect_format
from accelpin.inputs.locks import (
    MALFORMED_VALUE_ERRORS,
    allows_python,
    as_string,
    as_strings,
    invalid_lock,
    wrong_target,
)
from accelpin.inputs.projects.keys import require_defined
from accelpin.lockfile import markers
from accelpin.models.errors import UsageError
from accelpin.models.filenames import best_hash
from accelpin.models.findings import Origin
from accelpin.models.lock import (
    ONE_TARGET_FORMAT,
    Lock,
    LockedPackage,
    LockFingerprint,
    LockInputs,
    LockMetadata,
    LockSelection,
    NewerLockFormatError,
)
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import Request
from accelpin.models.target import TargetPython
from accelpin.models.urls import SafeUrl

__all__ = ["LockFile", "NewerLockFormatError"]

_DEFAULT = LockSelection()
_NEWEST_MINOR = 30
_PATCHES = range(30)


class LockFile:
    """A lock's metadata is known at once. Which packages it holds depends on the target.

    Raises NewerLockFormatError if only a later accelpin can read the file, and another
    UsageError if the file is damaged.
    """

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        self.path = path
        self._document = detect_format(path).open_lock(path, variables)
        self.lines = self._document.lines
        self.metadata = self._document.metadata
        table = self._document.table
        if self.metadata and ("targets" in table or table["format"] != ONE_TARGET_FORMAT):
            self.metadata = replace(self.metadata, targets=self._read_targets(self.metadata))

    @cached_property
    def inputs(self) -> LockInputs | None:
        """What the lock was made from, if it records that. Raises UsageError."""
        table = self._document.table.get("inputs")
        if table is None:
            return None
        try:
            fingerprint = LockFingerprint(
                requirements=as_strings(table.get("requirements", [])),
                constraints=as_strings(table.get("constraints", [])),
                options=as_string(table["options"]),
                rules={rule: as_string(digest) for rule, digest in table.get("rules", {}).items()},
            )
            directory = as_string(table.get("directory", "."))
            return LockInputs(as_strings(table["arguments"]), directory, fingerprint)
        except MALFORMED_VALUE_ERRORS as exc:
            raise self.damaged("inputs", exc) from None

    def damaged(self, key: str, cause: Exception) -> UsageError:
        """Return the error for a part of the table `tool.accelpin` that cannot be used."""
        origin = self._document.toml.origin(("tool", "accelpin", key))
        reason = f"{cause} is missing" if isinstance(cause, KeyError) else cause
        hint = "restore the file, or create it again with `accelpin lock -U` and its requirements"
        return invalid_lock(f"tool.accelpin.{key} is damaged: {reason}", origin, hint)

    def request(self, selection: LockSelection = _DEFAULT) -> Request:
        """Return the index options of hashed requirements, or what a lock's project asks for."""
        return self._document.request(selection)

    def read(self, target: TargetPython | None, selection: LockSelection = _DEFAULT) -> Lock:
        """Return the packages for a target. Without one, return each with its first file.

        If accelpin made the lock for several targets, a package is then listed once for each file.
        Raises PolicyError if the lock is for another target, and UsageError if it is damaged.
        """
        document = self._document
        metadata = self.metadata
        try:
            for extra in selection.extras:
                require_defined(extra, document.extras(), kind="extra", file=self.path)
            for group in selection.groups:
                groups = list(dict.fromkeys((*document.groups(), *document.default_groups())))
                require_defined(group, groups, kind="group", file=self.path)
            if target:
                metadata = self._metadata_for(target)
            packages = tuple(document.packages(target, selection))
            if metadata and metadata.targets:
                return Lock(self.path, metadata, tuple(self._every_file(metadata)))
        except MALFORMED_VALUE_ERRORS as exc:
            raise invalid_lock(f"the lock is damaged: {exc}", Origin(self.path)) from None
        self._check_complete(packages)
        return Lock(self.path, metadata, packages)

    def parts(
        self, target: TargetPython, excluded: Collection[str]
    ) -> Iterator[tuple[LockSelection, Lock]]:
        """For `check`, yield what the lock installs by itself, and with each extra and group."""
        document = self._document
        try:
            extras = tuple(map(canonicalize_name, document.extras()))
            groups = tuple(map(canonicalize_name, document.groups()))
        except MALFORMED_VALUE_ERRORS as exc:
            raise invalid_lock(f"the lock is damaged: {exc}", Origin(self.path)) from None
        # PEP 751's default groups hold the project's own dependencies.
        is_pylock = "lock-version" in document.toml.data
        base = LockSelection(with_default_groups=is_pylock, is_lenient=True, is_survey=True)
        selections = [base]
        selections += (replace(base, extras=(extra,)) for extra in extras)
        selections += (replace(base, groups=(group,)) for group in groups)
        seen: set[Origin] = set()
        for selection in selections:
            lock = self.read(target, selection)
            seen.update(package.origin for package in lock.packages)
            yield selection, lock
        # What is left needs several extras at once, or belongs to a member of a workspace.
        extras = tuple(name for name in extras if name not in excluded)
        groups = tuple(name for name in groups if name not in excluded)
        rest = self.read(target, replace(base, extras=extras, groups=groups, whole_workspace=True))
        unseen = tuple(package for package in rest.packages if package.origin not in seen)
        yield base, replace(rest, packages=unseen)

    def nearest_python(self, version: Version) -> Version:
        """Return the version that is nearest to one, among those that the lock is for."""
        requires_python = self._document.requires_python
        minors = sorted(range(_NEWEST_MINOR + 1), key=lambda minor: abs(minor - version.minor))
        others = (Version(f"3.{minor}.{patch}") for minor in minors for patch in _PATCHES)
        try:
            return next(
                (v for v in chain([version], others) if allows_python(requires_python, v)), version
            )
        except ValueError:
            raise invalid_lock("the lock's requires-python is invalid", Origin(self.path)) from None

    def _read_targets(self, shared: LockMetadata) -> tuple[LockMetadata, ...]:
        try:
            table = self._document.table
            rewrite_markers = [item.get("marker") for item in table.get("rewrites", ())]
            return tuple(_target(item, shared, rewrite_markers) for item in table["targets"])
        except MALFORMED_VALUE_ERRORS as exc:
            raise self.damaged("targets", exc) from None

    def _metadata_for(self, target: TargetPython) -> LockMetadata | None:
        if self.metadata is None:
            return None
        for metadata in self.metadata.each_target:
            if marker_applies(Marker(metadata.environment), target.markers):
                return metadata
        titles = [markers.title_of(metadata.environment) for metadata in self.metadata.targets]
        described = ", ".join(titles) or self.metadata.environment
        raise wrong_target(self.path, target, f"the lock is for {described}")

    def _every_file(self, metadata: LockMetadata) -> Iterator[LockedPackage]:
        """Yield each file of a lock for several targets, so that `check` judges them all."""
        document = self._document
        tables = document.toml.data["packages"]
        entries = [
            replace(package, marker=table.get("marker"))
            for package, table in zip(document.packages(None, _DEFAULT), tables)
        ]
        for target in metadata.targets:
            self._check_complete(
                [entry for entry in entries if markers.applies(entry.marker, target.environment)]
            )
        for entry, table in zip(entries, tables):
            yield entry
            for wheel in table.get("wheels", [])[1:]:
                url = SafeUrl.from_location(document.location(wheel.get("path") or wheel["url"]))
                if wheel.get("name", url.filename) != url.filename:
                    url = replace(url, name=wheel["name"])
                file_hash = best_hash(wheel["hashes"])
                if file_hash is None:
                    message = f"{entry.name} has no hash that can be checked"
                    raise invalid_lock(message, entry.origin)
                yield replace(entry, url=url, hashes=frozenset([file_hash]), size=wheel.get("size"))

    def _check_complete(self, packages: Sequence[LockedPackage]) -> None:
        """Refuse a truncated or badly merged lock, with which `sync` would remove packages."""
        origin = Origin(self.path)
        if self.metadata is None:
            if self._document.toml.data.get("created-by") == "accelpin":
                raise invalid_lock("the lock's table tool.accelpin is missing", origin)
            return
        counts = Counter(package.name for package in packages)
        for package in reversed(packages):
            if counts[package.name] > 1:
                raise invalid_lock(f"the lock lists {package.name} twice", package.origin)
        expected = self._document.table.get("count", len(packages))
        if expected != len(packages):
            message = f"the lock has {len(packages)} packages, but its header says {expected}"
            raise invalid_lock(message, origin)


def _target(
    table: Mapping[str, Any], shared: LockMetadata, rewrite_markers: Sequence[str | None]
) -> LockMetadata:
    """Return the whole metadata of one of several targets. Raises MALFORMED_VALUE_ERRORS."""
    environment = as_string(table["environment"])
    if markers.environment_of(markers.values_of(environment)) != environment:
        raise ValueError(f"{environment!r} is not the marker of a target")
    rewrites = [
        rewrite
        for rewrite, marker in zip(shared.rewrites, rewrite_markers)
        if markers.applies(marker, environment)
    ]
    return replace(
        shared,
        environment=environment,
        sdk=as_string(table.get("sdk", "")) or shared.sdk,
        row=as_string(table.get("row", "")) or shared.row,
        target={name: as_strings(values) for name, values in table.get("target", {}).items()},
        rewrites=tuple(rewrites),
    )
