"""Check whether the last install can still be undone, and which requirements that would break."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.environment.installed import (
    is_intact,
    record_digest,
    recorded_files,
    recorded_paths,
    scan,
    scan_directory,
    scan_site,
)
from accelpin.install.destination import Destination
from accelpin.install.rollback import Rollback
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.target import InstalledPackage
from accelpin.policy.versions import admits


def changes_since(rollbacks: Sequence[Rollback], destination: Destination) -> Iterator[str]:
    """Describe each change that another tool has made to the packages of a series of installs."""
    installed = [package for site in destination.sites for package in scan_directory(site)]
    later: set[str] = set()
    for rollback in rollbacks:
        yield from _changes_since(rollback, installed, later)
        later.update(rollback.entry.added, rollback.entry.removed)


def _changes_since(
    rollback: Rollback, installed: Sequence[InstalledPackage], later: Collection[str]
) -> Iterator[str]:
    """The `later` packages were changed by a later install of the series, and checked with it."""
    entry = rollback.entry
    unchanged = [package for package in installed if package.name not in later]
    reinstalled = {package.name for package in rollback.successors}
    for name, (version, record_hash) in entry.added.items():
        copies = [package for package in installed if package.name == name]
        is_installed = any(record_digest(package.info) == record_hash for package in copies)
        if name not in later and (not is_installed or name in reinstalled):
            yield f"{name} {version} was removed or reinstalled"
    for package in unchanged:
        if package.name in entry.added:
            if path := _first_edited_file(package, installed):
                yield f"{path} was changed"
        elif package.name in entry.removed:
            yield f"{package} was installed"
    yield from _files_with_new_owners(rollback, unchanged)


def _first_edited_file(
    package: InstalledPackage, installed: Sequence[InstalledPackage]
) -> str | None:
    for path, file_hash in recorded_paths(package).items():
        # If two packages were installed together and share a file, it matches only one RECORD.
        if not is_intact(path, file_hash) and not _matches_any_record(path, installed):
            return path
    return None


def _matches_any_record(path: str, installed: Sequence[InstalledPackage]) -> bool:
    for package in installed:
        file_hash = recorded_files(package).get(os.path.relpath(path, package.info.parent))
        if file_hash and is_intact(path, file_hash):
            return True
    return False


def _files_with_new_owners(
    rollback: Rollback, installed: Sequence[InstalledPackage]
) -> Iterator[str]:
    """A package that was installed later may own a file that the undo would delete."""
    new_files = {os.path.join(rollback.top, path) for path in rollback.entry.files}
    deleted = new_files - set(rollback.saved)
    for package in installed:
        if package.name in rollback.entry.added:
            continue
        for path in recorded_paths(package):
            if path in deleted and not path.endswith(".pyc"):
                yield f"{package} also owns {path}, which the undo would delete"
                break


def broken_by_undo(rollback: Rollback, destination: Destination) -> Iterator[Finding]:
    """Warn about the requirements that an undo would break, before it is done."""
    packages = rollback.restored_packages()
    for directory in destination.search_path:
        for package in scan_site(directory):
            is_removed = package.name in rollback.entry.added and destination.contains(package)
            if not is_removed:
                packages.append(package)
    return _broken_requirements(rollback, packages, destination)


def broken_by_recovery(rollback: Rollback, destination: Destination) -> Iterator[Finding]:
    """Warn about the requirements that a recovery has broken."""
    return _broken_requirements(rollback, scan(destination.search_path).values(), destination)


def _broken_requirements(
    rollback: Rollback, packages: Iterable[InstalledPackage], destination: Destination
) -> Iterator[Finding]:
    """Check the requirements between the rolled-back packages and those installed later.

    All other packages were installed together before the swap, so the rollback breaks nothing.
    """
    installed: dict[NormalizedName, InstalledPackage] = {}
    for package in packages:
        installed.setdefault(package.name, package)
    later: set[str] = {package.name for package in rollback.newcomers}
    rolled_back = {*rollback.entry.added, *rollback.entry.removed} - later
    for name, package in sorted(installed.items()):
        if name in later:
            to_check = rolled_back
        elif name in rolled_back:
            to_check = later
        else:
            continue
        dependencies, _ = requirements_of(package.metadata, destination.target.markers)
        for dependency in dependencies:
            dependency_name = canonicalize_name(dependency.name)
            found = installed.get(dependency_name)
            if dependency_name in to_check and not _satisfies(found, dependency):
                required = format_requirement(dependency)
                outcome = f"is left with {found}" if found else "is left without it"
                message = f"the installed {package} requires {required}, but {outcome}"
                hint = f"to fix that, run: accelpin install '{required}'"
                yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)


def _satisfies(package: InstalledPackage | None, dependency: Requirement) -> bool:
    if package is None:
        return False
    version = package.version
    if version.local and admits(dependency.specifier, version):
        return True  # a vendor's build counts as its base version
    return dependency.specifier.contains(version, prereleases=True)
