"""Whether the last install can still be undone, and what that would break."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin.environment.installed import (
    is_intact,
    record_digest,
    recorded_files,
    scan,
    scan_directory,
)
from accelpin.install.destination import Destination
from accelpin.install.rollback import Rollback
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.target import InstalledPackage
from accelpin.policy.versions import admits


def changes_since(rollback: Rollback, destination: Destination) -> Iterator[str]:
    """Yield what something else has done to the packages of that install."""
    present = [package for site in destination.sites for package in scan_directory(site)]
    entry, top = rollback.entry, rollback.top
    ours = {os.path.join(top, path) for path in entry.files}
    for name, (version, digest) in entry.added.items():
        is_there = any(p.name == name and record_digest(p.info) == digest for p in present)
        if not is_there or any(p.name == name for p in rollback.successors):
            yield f"{name} {version} was removed or installed again"
    for package in present:
        files = {
            os.path.normpath(package.info.parent / p): d for p, d in recorded_files(package).items()
        }
        if package.name in entry.added:
            edited = (path for path, digest in files.items() if not is_intact(path, digest))
            # Of two packages that came together and share a file, one never had its own bytes.
            if path := next((p for p in edited if not _is_shared(p, present)), None):
                yield f"{path} was changed"
        elif package.name in entry.removed:
            yield f"{package} was installed"
    yield from _adopted(rollback, present, ours)


def _is_shared(path: str, present: list[InstalledPackage]) -> bool:
    records = ((p.info.parent, recorded_files(p)) for p in present)
    digests = (files.get(os.path.relpath(path, site)) for site, files in records)
    return any(digest and is_intact(path, digest) for digest in digests)


def _adopted(rollback: Rollback, present: list[InstalledPackage], ours: set[str]) -> Iterator[str]:
    """A later package may own a file that undoing would take away."""
    lost = ours - set(rollback.saved)
    for package in (package for package in present if package.name not in rollback.entry.added):
        paths = (os.path.normpath(package.info.parent / path) for path in recorded_files(package))
        if shared := next((p for p in paths if p in lost and not p.endswith(".pyc")), None):
            yield f"{package} now needs {shared} too"


def broken_by_undo(rollback: Rollback, destination: Destination) -> Iterator[Finding]:
    """Warn of the needs that undoing would leave unmet, before it is done."""
    returning = rollback.returning()
    present = (
        package for directory in destination.search_path for package in scan_directory(directory)
    )
    staying = [p for p in present if not (p.name in rollback.entry.added and destination.holds(p))]
    return _unmet(rollback, [*returning, *staying], destination)


def broken_by_recovery(rollback: Rollback, destination: Destination) -> Iterator[Finding]:
    """Warn of the needs that a recovery has left unmet."""
    return _unmet(rollback, scan(destination.search_path).values(), destination)


def _unmet(
    rollback: Rollback, packages: Iterable[InstalledPackage], destination: Destination
) -> Iterator[Finding]:
    """Only what came later can be hurt or do harm: the rest stood together before the swap."""
    after = {package.name: package for package in reversed(list(packages))}  # the first wins
    later = {package.name for package in rollback.newcomers}
    changed = {*rollback.entry.added, *rollback.entry.removed} - later
    for name, package in sorted(after.items()):
        watched = changed if name in later else later if name in changed else ()
        for dependency in requirements_of(package.metadata, destination.target.markers)[0]:
            other = canonicalize_name(dependency.name)
            if other in watched and not _meets(after.get(other), dependency):
                outcome = f"is left with {after[other]}" if other in after else "is left without it"
                message = (
                    f"the installed {package} needs {format_requirement(dependency)}, but {outcome}"
                )
                hint = f"to mend that, run: accelpin install '{format_requirement(dependency)}'"
                yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)


def _meets(package: InstalledPackage | None, dependency: Requirement) -> bool:
    if package is None:
        return False
    version = package.version
    is_vendors = bool(version.local) and admits(dependency.specifier, version)
    return is_vendors or dependency.specifier.contains(version, prereleases=True)
