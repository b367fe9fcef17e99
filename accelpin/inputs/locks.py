"""What the lock formats have in common: a TOML part, and the table `tool.accelpin` in it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from accelpin.inputs.lines import expand
from accelpin.inputs.text import read_text
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.filenames import parse_version, split_filename
from accelpin.models.files import PUBLIC
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import (
    LOCK_FORMAT,
    ONE_TARGET_FORMAT,
    LockedPackage,
    LockMetadata,
    LockSelection,
    NewerLockFormatError,
    Rewrite,
)
from accelpin.models.requirements import Request
from accelpin.models.target import TargetPython
from accelpin.models.toml import Toml
from accelpin.models.urls import SafeUrl, is_url

# What reading a value raises if the lock has another type there, or nothing.
MALFORMED_VALUE_ERRORS = (ValueError, TypeError, KeyError, AttributeError)
MAX_LOCK_BYTES = 50_000_000


class LockDocument(ABC):
    """A parsed lock file. Each lock format has a subclass. Raises UsageError."""

    def __init__(self, toml: Toml, lines: list[str], variables: Mapping[str, str]) -> None:
        self.toml = toml
        self.lines = lines  # of the whole file, for messages
        self.requires_python: str | None = None  # there may be || between alternatives
        self.variables = variables
        self.directory = os.path.dirname(os.path.abspath(toml.file))
        self.table = accelpin_table(toml.data.get("tool"))
        self.metadata = self._read_metadata() if self.table else None

    @abstractmethod
    def packages(
        self, target: TargetPython | None, selection: LockSelection
    ) -> Iterator[LockedPackage]:
        """Yield the packages for a target. Without one, yield every package with its first file.

        Raises UsageError, PolicyError, or one of MALFORMED_VALUE_ERRORS.
        """

    def request(self, selection: LockSelection) -> Request:
        """Return the lock's lines in pip's syntax, or those of its project, with their options."""
        return Request()

    def extras(self) -> Sequence[str]:
        """Return the names that --extra may have."""
        return ()

    def groups(self) -> Sequence[str]:
        """Return the names that --group may have."""
        return ()

    def default_groups(self) -> Collection[str]:
        """Return the groups that are installed unasked."""
        return ()

    def chosen_groups(self, selection: LockSelection) -> list[str]:
        """Return the groups to install. --group adds to the default groups."""
        defaults = self.default_groups() if selection.with_default_groups else ()
        return list(dict.fromkeys((*defaults, *selection.groups)))

    def location(self, text: str) -> str:
        """Expand the variables in a URL or path, and make a path relative to the lock absolute."""
        text = expand(text, self.variables)
        if text == PUBLIC or is_url(text):
            return text
        return os.path.join(self.directory, text)

    def _read_metadata(self) -> LockMetadata:
        origin = self.toml.origin(("tool", "accelpin"))
        version = self.table.get("format")
        if isinstance(version, int) and version > LOCK_FORMAT:
            raise newer_format(f"format {version}", str(LOCK_FORMAT), origin)
        if version not in (ONE_TARGET_FORMAT, LOCK_FORMAT):
            raise invalid_lock(f"tool.accelpin is damaged: its format is {version!r}", origin)
        try:
            return self._parse_metadata(self.table)
        except MALFORMED_VALUE_ERRORS as exc:
            raise invalid_lock(f"tool.accelpin is damaged: {exc}", origin) from None

    def _parse_metadata(self, table: Mapping[str, Any]) -> LockMetadata:
        target = table.get("target", {})
        sources = table.get("sources", {})
        image = table.get("image", {})
        return LockMetadata(
            accel=as_string(table["accel"]),
            environment=as_string(table["environment"]),
            sdk=as_string(table.get("sdk", "")) or None,
            row=as_string(table.get("row", "")) or None,
            target={option: as_strings(values) for option, values in target.items()},
            sources={name: self.location(as_string(value)) for name, value in sources.items()},
            source_files={
                name: tuple(SafeUrl.parse(self.location(url)).address for url in as_strings(urls))
                for name, urls in table.get("source-files", {}).items()
            },
            allow=tuple(canonicalize_name(name, validate=True) for name in table.get("allow", ())),
            image={canonicalize_name(name): Version(version) for name, version in image.items()},
            rewrites=tuple(map(_parse_rewrite, table.get("rewrites", ()))),
            needs_no_deps=bool(table.get("needs-no-deps")),
            as_of=str(date.fromisoformat(str(table["as-of"]))) if "as-of" in table else None,
        )


class WheelChooser:
    """Finds the wheel that fits a target best. Without a target, any wheel fits."""

    def __init__(self, target: TargetPython | None) -> None:
        self.target = target
        self._known: dict[str, int | None] = {}
        self._priorities = {tag: rank for rank, tag in enumerate(target.tags if target else ())}

    def best(self, filenames: Iterable[str]) -> str | None:
        """Return one of the names, or None if none fits. Raises ValueError."""
        if self.target is None:
            return next(iter(filenames), None)
        priorities = {}
        for filename in filenames:
            priority = self._priority("-".join(filename.removesuffix(".whl").split("-")[-3:]))
            if priority is not None:
                priorities[filename] = priority
        # Of wheels with the same tags, the highest build number is listed last.
        return min(reversed(priorities), key=priorities.__getitem__, default=None)

    def _priority(self, tags: str) -> int | None:
        """Thousands of wheels in a lock share a few dozen sets of tags."""
        if tags not in self._known:
            priorities = (self._priorities.get(str(tag)) for tag in parse_tag(tags))
            self._known[tags] = min((p for p in priorities if p is not None), default=None)
        return self._known[tags]


def read_lock(path: str) -> Toml:
    """Parse a lock that is TOML. Raises UsageError."""
    return Toml(read_text(path, MAX_LOCK_BYTES), path, Code.INVALID_LOCK)


def allows_python(requires_python: str | None, version: Version) -> bool:
    """Say whether a version matches one of the specifiers that || separates. Raises ValueError."""
    alternatives = (requires_python or "").split("||")
    return any(SpecifierSet(text).contains(version, prereleases=True) for text in alternatives)


def _parse_rewrite(table: Mapping[str, Any]) -> Rewrite:
    return Rewrite(
        code=as_string(table["code"]),
        package=as_string(table["package"]),
        message=as_string(table["message"]),
    )


def accelpin_table(tool: Any) -> Mapping[str, Any]:
    """Return accelpin's part of a `tool` table, or an empty table."""
    table = tool.get("accelpin") if isinstance(tool, Mapping) else None
    return table if isinstance(table, Mapping) else {}


def as_string(value: Any) -> str:
    """Return a value that must be a string. Raises TypeError."""
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value


def as_strings(value: Any) -> tuple[str, ...]:
    """Return a value that must be a string or a list of strings. Raises TypeError."""
    values = value if isinstance(value, list) else [value]
    return tuple(map(as_string, values))


def version_in_filename(url: SafeUrl) -> Version | None:
    """Return the version in the name of a wheel or a source distribution."""
    parts = split_filename(url.filename)
    return parse_version(parts[1]) if parts else None


def invalid_lock(
    message: str, origin: Origin, hint: str = "create the lock again with `accelpin lock -U`"
) -> UsageError:
    """Return the error for a lock that is damaged."""
    return UsageError(error(Code.INVALID_LOCK, message, origin=origin, hint=hint))


def newer_format(found: str, supported: str, origin: Origin) -> NewerLockFormatError:
    """Return the error for a lock that only a later version of accelpin can read."""
    message = f"the lock has {found}, but this version of accelpin reads only {supported}"
    finding = error(Code.INVALID_LOCK, message, origin=origin, hint="upgrade accelpin")
    return NewerLockFormatError(finding)


def no_file_for_target(path: str, target: TargetPython, package: LockedPackage) -> PolicyError:
    """Return the error for a package of which another tool has locked no usable file."""
    cause = f"the lock has no file of {package} that can be used there"
    hint = "pass --adapt, which takes the nearest version that has one"
    return wrong_target(path, target, cause, hint)


def wrong_target(
    path: str, target: TargetPython, cause: str, hint: str = "lock again for this target"
) -> PolicyError:
    """Return the error for a lock that cannot be installed on a target."""
    message = f"this lock does not fit {target.title}"
    return PolicyError(error(Code.LOCK_MISMATCH, message, cause, origin=Origin(path), hint=hint))
