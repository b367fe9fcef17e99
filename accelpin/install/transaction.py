"""Apply a plan as one transaction: stage the new files, then swap them in."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName

from accelpin.cache.hashes import forget_hash
from accelpin.cache.links import LinkMode
from accelpin.cache.store import Cache
from accelpin.environment.installed import (
    read_record,
    record_digest,
    scan_directory,
    scan_site,
)
from accelpin.environment.pip_runner import Pip, ProcessGroup
from accelpin.environment.remembered import recorded_platform
from accelpin.install import moves, unpack
from accelpin.install.adaptations import write_adaptations
from accelpin.install.destination import Destination
from accelpin.install.journal import Journal
from accelpin.install.journal_entry import JournalEntry
from accelpin.install.overlaps import find_overlaps, overlap_warnings
from accelpin.install.ownership import Ownership
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import update_dist_info, write_records
from accelpin.install.series import Series
from accelpin.install.staging import Stager
from accelpin.install.unpack import UnpackedWheel
from accelpin.install.unpacked_cache import UnpackedCache
from accelpin.interrupts import deferred_interrupts
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, error
from accelpin.models.plan import Plan
from accelpin.models.secrets import Secrets
from accelpin.models.target import InstalledPackage, InstallRecord, RememberedPlatform
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy

StagedPackages = Mapping[NormalizedName, InstalledPackage]  # as unpacked, before the swap


@frozen
class TransactionInput:
    """What a transaction installs, and how."""

    plan: Plan
    staged: Sequence[PreparedWheel]
    origins: Mapping[str, Mapping[str, Any]]  # direct_url.json of each package that needs one
    ownership: Ownership
    order: Callable[[], Sequence[NormalizedName]]  # in which pip would install the packages
    platform: RememberedPlatform | None  # for the environment to remember
    bytecode: bool
    cache: Cache
    link_mode: LinkMode | None  # None if the user has chosen none
    keep_for_undo: bool
    secrets: Secrets
    series: Series | None = None


class Transaction:
    """One change to an environment. The caller holds the environment's lock."""

    def __init__(
        self,
        changes: TransactionInput,
        policy: Policy,
        destination: Destination,
        pip: Pip,
        processes: ProcessGroup,
    ) -> None:
        self._changes = changes
        self._policy = policy
        self._destination = destination
        self._pip = pip
        self._processes = processes
        self._journal = Journal(destination.site, destination.sites)
        self.output = ""  # pip's
        self.findings: list[Finding] = []
        self.is_done = False

    def run(self) -> None:
        """Apply the changes. After an exception, the environment is unchanged unless `is_done`."""
        unpack.check_space(self._changes.staged, self._destination)
        outgoing = self._changes.ownership.outgoing()
        series = self._changes.series
        try:
            tree, packages = self._stage(self._journal.begin(series.id if series else None))
            with deferred_interrupts() as raise_if_interrupted:
                try:
                    self._journal.swap(
                        tree,
                        self._destination.base,
                        outgoing=outgoing,
                        new_entry=partial(self._journal_entry, packages),
                        verify=partial(self._verify, packages, raise_if_interrupted),
                    )
                finally:
                    self.is_done = self._journal.is_done
                    self._journal.recover()
        finally:
            with deferred_interrupts():
                self._journal.recover()

    def _stage(self, directory: Path) -> tuple[Path, StagedPackages]:
        """Build the complete tree of new files in `directory`. Return it, and its packages."""
        base = self._destination.base
        unpacked = self._unpack(directory)
        tree = directory / "tree"
        bytecode = self._merge(unpacked, tree)
        staged_sites = {site: tree / site.relative_to(base) for site in self._destination.sites}
        by_info = {
            package.info: package
            for staged_site in staged_sites.values()
            for package in scan_directory(staged_site)
        }
        packages = {item.wheel.package.name: by_info[tree / item.info] for item in unpacked}
        skipped = self._skip_protected_files(tree, bytecode)

        for site, staged_site in staged_sites.items():
            records: dict[str, InstallRecord] = {}
            for item in unpacked:
                package = packages[item.wheel.package.name]
                if package.info.parent == staged_site:
                    self._update_dist_info(item, package, bytecode=bytecode, skipped=skipped)
                    records[package.name] = self._install_record(item.wheel, package)
            self._stage_record(site, staged_site, records)
        main_site = self._destination.site
        write_adaptations(
            self._changes.plan, main_site, staged_sites[main_site], self._changes.secrets
        )
        for name, contents in self._changes.series.files.items() if self._changes.series else ():
            staged = staged_sites[main_site] / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(self._changes.secrets.mask(contents).encode())
        self._stage_pth_files(tree)
        return tree, packages

    def _unpack(self, directory: Path) -> list[UnpackedWheel]:
        changes = self._changes
        if not changes.staged:
            return []
        cache = None
        if not changes.cache.is_temporary:
            cache = UnpackedCache(
                changes.cache,
                link_mode=changes.link_mode,
                destination=self._destination,
                pip_version=self._pip.version(),
                bytecode=changes.bytecode,
                directory_mode=stat.S_IMODE(directory.stat().st_mode),
            )
        stager = Stager(
            directory,
            destination=self._destination,
            pip=self._pip,
            processes=self._processes,
            cache=cache,
            bytecode=changes.bytecode,
        )
        try:
            unpacked, findings = stager.stage(changes.staged)
        except OperationError:
            for wheel in changes.staged:
                forget_hash(changes.cache, wheel.wheel.path)
            raise
        self.output = stager.output
        self.findings += findings
        return unpacked

    def _merge(self, unpacked: Sequence[UnpackedWheel], tree: Path) -> dict[str, str]:
        """Move all the wheels' files into one tree. Return the bytecode file of each module."""
        by_name = {item.wheel.package.name: item for item in unpacked}
        wheels = {name: item.wheel for name, item in by_name.items()}
        vendor_names = {name for name in by_name if self._policy.binding(name)}
        files = {name: item.files for name, item in by_name.items()}
        overlaps = find_overlaps(files, self._changes.order, vendor_names)
        self.findings += overlap_warnings(overlaps, wheels, vendor_names)
        compiled = {name: dict(item.bytecode) for name, item in by_name.items()}
        for overlap in overlaps:
            path = overlap.file.path
            for name in overlap.others:
                _remove_staged(by_name[name].tree, path, compiled[name].pop(path, None))

        # Bytecode that a wheel brings must not replace what was compiled for another's module.
        trees = {path: by_name[name].tree for name in compiled for path in compiled[name].values()}
        for item in unpacked:
            for file in item.files:
                if file.path in trees and trees[file.path] != item.tree:
                    _remove_staged(item.tree, file.path, None)

        tree.mkdir()
        for source in sorted({item.tree for item in unpacked}):
            moves.merge(str(source), str(tree))
        return {source: path for own in compiled.values() for source, path in own.items()}

    def _skip_protected_files(self, tree: Path, bytecode: dict[str, str]) -> set[str]:
        """Remove the files that may not be installed, also from `bytecode`, and return them."""
        base = str(self._destination.base).rstrip("/")
        paths = set(moves.files_below(tree)).difference(bytecode.values())
        locations = {f"{tree}/{path}": f"{base}/{path}" for path in paths}
        staged, findings = self._changes.ownership.conflicts(locations)
        self.findings += findings
        skipped = {path.removeprefix(f"{tree}/") for path in staged}
        for path in skipped:
            _remove_staged(tree, path, bytecode.pop(path, None))
        return skipped

    def _stage_pth_files(self, tree: Path) -> None:
        """An edited .pth file is one of the new files, so a rollback restores the old one."""
        for path, contents in self._changes.ownership.edited_pth_files().items():
            staged = tree / path.relative_to(self._destination.base)
            if not staged.exists():
                staged.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(contents)
                shutil.copymode(path, staged)

    def _update_dist_info(
        self,
        unpacked: UnpackedWheel,
        package: InstalledPackage,
        *,
        bytecode: Mapping[str, str],
        skipped: Collection[str],
    ) -> None:
        added_files = []
        removed_files = set()
        for file in unpacked.files:
            if file.path in bytecode:
                directory, slash, _ = file.name.rpartition("/")
                _, _, name = bytecode[file.path].rpartition("/")
                added_files.append(f"{directory}{slash}__pycache__/{name}")
            if file.path in skipped:
                removed_files.add(file.name)
        update_dist_info(
            package.info,
            origin=self._changes.origins.get(package.name),
            requested=unpacked.wheel.package.requested,
            added_files=added_files,
            removed_files=removed_files,
            is_target_directory=self._destination.directory is not None,
        )

    def _install_record(self, wheel: PreparedWheel, package: InstalledPackage) -> InstallRecord:
        row = self._changes.plan.resolution.row
        return InstallRecord(
            version=str(wheel.package.version),
            source=wheel.file.source,
            url=self._changes.secrets.mask(str(wheel.file.url)),
            downloaded_from=wheel.package.downloaded_from,
            sha256=wheel.origin_sha256,
            accel=self._policy.platform,
            row=row.id if row and package.name in row.members else None,
            record_sha256=record_digest(package.info),
            adapted=dict(wheel.package.adapted),
            built_with=wheel.package.built_with,
        )

    def _stage_record(
        self, site: Path, staged_site: Path, records: Mapping[str, InstallRecord]
    ) -> None:
        """accelpin's record is one of the new files, so it changes only if the others do."""
        is_main = site == self._destination.site
        platform = self._changes.platform if is_main else recorded_platform(site)
        old_entries = read_record(site)
        leaving = {old.name for old in self._changes.ownership.leaving if old.location == site}
        if records or (is_main and (platform or old_entries)) or leaving.intersection(old_entries):
            staying = {package.name for package in scan_directory(site)} - leaving
            existing = {name: entry for name, entry in old_entries.items() if name in staying}
            write_records(staged_site, existing, records, platform)

    def _journal_entry(
        self, packages: StagedPackages, top: str, files: list[str], directories: list[str]
    ) -> JournalEntry:
        added: dict[str, list[str]] = {}
        for name, package in sorted(packages.items()):
            added[name] = [str(package.version), record_digest(package.info)]
        return JournalEntry(
            top=top,
            files=files,
            folders=directories,
            added=added,
            removed={old.name: str(old.version) for old in self._changes.ownership.leaving},
            keep=self._changes.keep_for_undo,
        )

    def _verify(self, packages: StagedPackages, raise_if_interrupted: Callable[[], None]) -> None:
        """The last moment at which the swap can be rolled back."""
        sites = self._destination.sites
        installed = [package.name for site in sites for package in scan_site(site)]
        leaving = [package.name for package in self._changes.ownership.leaving]
        for name in {*packages, *leaving}:
            expected = 1 if name in packages else 0
            found = installed.count(name)
            if found != expected:
                message = f"the number of installed copies of {name} is {found}, not {expected}"
                hint = "another program may be changing this environment; retry when it has ended"
                raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))
        raise_if_interrupted()


def _remove_staged(tree: Path, path: str, bytecode: str | None) -> None:
    """Remove a file with its bytecode. An empty directory would be installed too."""
    for name in filter(None, (bytecode, path)):
        (tree / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            os.removedirs((tree / name).parent)
