"""Apply a plan as one transaction: stage the new files, then swap them in."""

from __future__ import annotations

import contextlib
import os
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
)
from accelpin.environment.pip_runner import Pip, ProcessGroup
from accelpin.install import moves, unpack
from accelpin.install.adaptations import write_adaptations
from accelpin.install.destination import Destination
from accelpin.install.journal import Journal
from accelpin.install.journal_entry import JournalEntry
from accelpin.install.ownership import Ownership
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import update_dist_info, write_records
from accelpin.interrupts import deferred_interrupts
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, error
from accelpin.models.plan import Plan
from accelpin.models.secrets import Secrets
from accelpin.models.target import InstalledPackage, InstallRecord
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
    bytecode: bool
    keep_for_undo: bool
    secrets: Secrets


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
        try:
            tree, packages = self._stage(self._journal.begin())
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
        tree, self.output = unpack.unpack_wheels(
            wheels,
            preferred=[wheel for wheel in wheels if self._policy.binding(wheel.package.name)],
            pip=self._pip,
            destination=self._destination,
            directory=directory,
            processes=self._processes,
        )
        staged_sites = {site: tree / site.relative_to(base) for site in self._destination.sites}
        packages = self._find_unpacked(list(staged_sites.values()))

        locations = {
            os.path.join(tree, path): os.path.join(base, path) for path in moves.files_below(tree)
        }
        skipped, self.findings = self._changes.ownership.conflicts(locations)
        for path in skipped:
            os.unlink(path)
            del locations[path]
            with contextlib.suppress(OSError):  # an empty directory would be installed too
                os.removedirs(os.path.dirname(path))
        bytecode = self._compile(locations, list(staged_sites.values()))

        for site, staged_site in staged_sites.items():
            records: dict[str, InstallRecord] = {}
            for wheel in wheels:
                package = packages[wheel.package.name]
                if package.info.parent == staged_site:
                    self._update_dist_info(wheel, package, bytecode=bytecode, skipped=skipped)
                    records[package.name] = self._install_record(wheel, package)
            self._stage_record(site, staged_site, records)
        main_site = self._destination.site
        write_adaptations(
            self._changes.plan, main_site, staged_sites[main_site], self._changes.secrets
        )
        return tree, packages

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

    def _compile(
        self, locations: Mapping[str, str], staged_sites: Sequence[Path]
    ) -> Mapping[str, str]:
        if not self._changes.bytecode:
            return {}
        prefixes = tuple(f"{site}/" for site in staged_sites)
        modules = [
            (staged, location)
            for staged, location in locations.items()
            if staged.endswith(".py") and staged.startswith(prefixes)
        ]
        return unpack.compile_all(self._destination.target.python, modules, self._processes)

    def _update_dist_info(
        self,
        wheel: PreparedWheel,
        package: InstalledPackage,
        *,
        bytecode: Mapping[str, str],
        skipped: Sequence[str],
    ) -> None:
        site = package.info.parent
        added_files = []
        removed_files = set()
        for name in recorded_files(package):
            path = os.path.normpath(os.path.join(site, name))
            if path in bytecode:
                added_files.append(os.path.relpath(bytecode[path], site))
            if path in skipped:
                removed_files.add(name)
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
            sha256=wheel.origin_sha256,
            accel=self._policy.platform,
            row=row.id if row and package.name in row.members else None,
            record_sha256=record_digest(package.info),
            adapted=dict(wheel.package.adapted),
        )

    def _stage_record(
        self, site: Path, staged_site: Path, records: Mapping[str, InstallRecord]
    ) -> None:
        """accelpin's record is one of the new files, so it changes only if the others do."""
        if records or (site == self._destination.site and read_record(site)):
            installed = {package.name for package in scan_directory(site)}
            staying = installed - set(self._changes.plan.removals)
            existing = {name: entry for name, entry in read_record(site).items() if name in staying}
            write_records(staged_site, existing, records)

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
        installed = [package.name for site in sites for package in scan_directory(site)]
        leaving = [package.name for package in self._changes.ownership.leaving]
        for name in {*packages, *leaving}:
            expected = 1 if name in packages else 0
            found = installed.count(name)
            if found != expected:
                message = f"the number of installed copies of {name} is {found}, not {expected}"
                hint = "another program may be changing this environment; retry when it has ended"
                raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))
        raise_if_interrupted()
