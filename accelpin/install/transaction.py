"""Apply a plan as one transaction: stage the new files, then swap them in."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName

from accelpin.environment.installed import (
    read_record,
    record_digest,
    recorded_files,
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
from accelpin.install.overlaps import StagedFile, find_overlaps, overlap_warnings, wrong_files
from accelpin.install.ownership import Ownership
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import update_dist_info, write_records
from accelpin.install.series import Series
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
        wheels = self._changes.staged
        base = self._destination.base
        preferred = [wheel for wheel in wheels if self._policy.binding(wheel.package.name)]
        tree, self.output = unpack.unpack_wheels(
            wheels,
            preferred=preferred,
            pip=self._pip,
            destination=self._destination,
            directory=directory,
            processes=self._processes,
        )
        staged_sites = {site: tree / site.relative_to(base) for site in self._destination.sites}
        packages = self._find_unpacked(list(staged_sites.values()))
        files = {name: self._staged_files(package, tree) for name, package in packages.items()}
        self._settle_overlaps(tree, files, preferred)

        locations = {
            os.path.join(tree, path): os.path.join(base, path) for path in moves.files_below(tree)
        }
        skipped, findings = self._changes.ownership.conflicts(locations)
        self.findings += findings
        for path in skipped:
            os.unlink(path)
            del locations[path]
            with contextlib.suppress(OSError):  # an empty directory would be installed too
                os.removedirs(os.path.dirname(path))
        bytecode = self._compile(locations)

        for site, staged_site in staged_sites.items():
            records: dict[str, InstallRecord] = {}
            for wheel in wheels:
                package = packages[wheel.package.name]
                if package.info.parent == staged_site:
                    self._update_dist_info(
                        wheel,
                        package,
                        files=files[package.name],
                        bytecode=bytecode,
                        skipped=skipped,
                    )
                    records[package.name] = self._install_record(wheel, package)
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

    def _staged_files(self, package: InstalledPackage, tree: Path) -> list[StagedFile]:
        """Return the files in an unpacked package's RECORD."""
        base = str(self._destination.base).rstrip("/")
        files = []
        for name, file_hash in recorded_files(package).items():
            path = os.path.normpath(os.path.join(package.info.parent, name))
            if self._destination.alias and name.startswith("../"):
                location = self._destination.without_alias(base + path.removeprefix(str(tree)))
                path = str(tree) + location.removeprefix(base)
            elif self._destination.directory and name.startswith("../../"):
                # With --target, the paths that pip records for scripts start two levels too high.
                path = os.path.join(tree, name.removeprefix("../../"))
            files.append(StagedFile(name, path, file_hash))
        return files

    def _settle_overlaps(
        self,
        tree: Path,
        files: Mapping[NormalizedName, Sequence[StagedFile]],
        preferred: Sequence[PreparedWheel],
    ) -> None:
        """Make sure that each file that several wheels have is the copy of the right wheel."""
        wheels = {wheel.package.name: wheel for wheel in self._changes.staged}
        vendor_names = {wheel.package.name for wheel in preferred}
        overlaps = find_overlaps(files, self._changes.order, vendor_names)
        self.findings += overlap_warnings(overlaps, wheels, vendor_names)
        for name, paths in wrong_files(overlaps).items():
            own_tree = tree.with_name(f"only-{name}")
            unpack.run_pip(
                [wheels[name]],
                own_tree,
                pip=self._pip,
                destination=self._destination,
                processes=self._processes,
            )
            for path in paths:
                own_copy = own_tree / os.path.relpath(path, tree)
                if own_copy.is_file():  # a RECORD can list a file that its wheel lacks
                    os.replace(own_copy, path)
            shutil.rmtree(own_tree)

    def _stage_pth_files(self, tree: Path) -> None:
        """An edited .pth file is one of the new files, so a rollback restores the old one."""
        for path, contents in self._changes.ownership.edited_pth_files().items():
            staged = tree / path.relative_to(self._destination.base)
            if not staged.exists():
                staged.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(contents)
                shutil.copymode(path, staged)

    def _find_unpacked(self, staged_sites: Sequence[Path]) -> StagedPackages:
        packages = {
            package.name: package for site in staged_sites for package in scan_directory(site)
        }
        for wheel in self._changes.staged:
            if wheel.package.name not in packages:
                message = (
                    f"pip reported success, but did not install {wheel.package} "
                    "into the target's site-packages"
                )
                hint = "run again with -v"
                raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))
        return packages

    def _compile(self, locations: Mapping[str, str]) -> Mapping[str, str]:
        """As in pip, scripts and data files whose names end in .py are compiled too."""
        if not self._changes.bytecode:
            return {}
        modules = [(staged, path) for staged, path in locations.items() if staged.endswith(".py")]
        return unpack.compile_all(self._destination.target.python, modules, self._processes)

    def _update_dist_info(
        self,
        wheel: PreparedWheel,
        package: InstalledPackage,
        *,
        files: Sequence[StagedFile],
        bytecode: Mapping[str, str],
        skipped: Sequence[str],
    ) -> None:
        added_files = []
        removed_files = set()
        for file in files:
            if file.path in bytecode:
                cache = os.path.relpath(bytecode[file.path], os.path.dirname(file.path))
                added_files.append(os.path.join(os.path.dirname(file.name), cache))
            if file.path in skipped:
                removed_files.add(file.name)
        update_dist_info(
            package.info,
            origin=self._changes.origins.get(package.name),
            requested=wheel.package.requested,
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
