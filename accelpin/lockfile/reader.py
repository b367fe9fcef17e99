"""Reading a lock of any format, and checking that it is complete and fits the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from packaging.markers import Marker

from accelpin.inputs.formats import detect_format
from accelpin.inputs.locks import MALFORMED_VALUE_ERRORS, invalid_lock, wrong_target
from accelpin.models.findings import Origin
from accelpin.models.lock import Lock, LockedPackage, NewerLockFormatError
from accelpin.models.metadata import marker_applies
from accelpin.models.target import TargetPython

__all__ = ["LockFile", "NewerLockFormatError"]


class LockFile:
    """A lock's metadata is known at once. Which packages it holds depends on the target.

    Raises NewerLockFormatError if only a later accelpin can read the file, and another
    UsageError if the file is damaged.
    """

    def __init__(self, path: str, variables: Mapping[str, str]) -> None:
        self.path = path
        self._document = detect_format(path).open_lock(path, variables)
        self.lines = self._document.lines
        self.request = self._document.request  # for the index options of hashed requirements
        self.metadata = self._document.metadata

    def read(self, target: TargetPython | None) -> Lock:
        """Return the packages for a target. Without one, return each with its first file.

        Raises PolicyError if the lock is for another target, and UsageError if it is damaged.
        """
        try:
            if target:
                self._check_environment(target)
            packages = tuple(self._document.packages(target))
        except MALFORMED_VALUE_ERRORS as exc:
            raise invalid_lock(f"the lock is damaged: {exc}", Origin(self.path)) from None
        self._check_complete(packages)
        return Lock(self.path, self.metadata, packages)

    def _check_environment(self, target: TargetPython) -> None:
        if self.metadata and not marker_applies(Marker(self.metadata.environment), target.markers):
            raise wrong_target(self.path, target, f"the lock is for {self.metadata.environment}")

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
