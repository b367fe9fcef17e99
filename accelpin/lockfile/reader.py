"""Reading a lock of any format, and checking that it is complete and fits the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.inputs.formats import detect_format
from accelpin.inputs.locks import MALFORMED_VALUE_ERRORS, allows_python, invalid_lock, wrong_target
from accelpin.inputs.projects.keys import require_defined
from accelpin.models.findings import Origin
from accelpin.models.lock import Lock, LockedPackage, LockSelection, NewerLockFormatError
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import Request
from accelpin.models.target import TargetPython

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

    def request(self, selection: LockSelection = _DEFAULT) -> Request:
        """Return the index options of hashed requirements, or what a lock's project asks for."""
        return self._document.request(selection)

    def read(self, target: TargetPython | None, selection: LockSelection = _DEFAULT) -> Lock:
        """Return the packages for a target. Without one, return each with its first file.

        Raises PolicyError if the lock is for another target, and UsageError if it is damaged.
        """
        document = self._document
        try:
            for extra in selection.extras:
                require_defined(extra, document.extras(), kind="extra", file=self.path)
            for group in selection.groups:
                groups = list(dict.fromkeys((*document.groups(), *document.default_groups())))
                require_defined(group, groups, kind="group", file=self.path)
            if target:
                self._check_environment(target)
            packages = tuple(document.packages(target, selection))
        except MALFORMED_VALUE_ERRORS as exc:
            raise invalid_lock(f"the lock is damaged: {exc}", Origin(self.path)) from None
        self._check_complete(packages)
        return Lock(self.path, self.metadata, packages)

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
