"""Carry out a plan, as one transaction."""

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


@frozen
class TransactionInput:
    plan: Plan
    staged: Sequence[PreparedWheel]
    origins: Mapping[str, Mapping[str, Any]]  # the description of each direct URL
    ownership: Ownership
    bytecode: bool
    keep_for_undo: bool
    secrets: Secrets


class Transaction:
    def __init__(
        self,
        order: TransactionInput,
        policy: Policy,
        destination: Destination,
        pip: Pip,
        processes: ProcessGroup,
    ) -> None:
        self._order, self._policy, self._destination = order, policy, destination
        self._pip, self._processes = pip, processes
        self._journal = Journal(destination.site, destination.sites)
        self.output = ""
        self.findings: list[Finding] = []
        self.is_done = False

    def run(self) -> None:
        """Whatever is raised, the environment is as it was unless `is_done`."""
        unpack.check_space(self._order.staged, self._destination)
        outgoing = self._order.ownership.outgoing()
        try:
            tree, added = self._prepare(self._journal.begin())
            describe = partial(self._entry, added)
            with deferred_interrupts() as check_interrupt:
                verify = partial(self._verify, added, check_interrupt)
                try:
                    self._journal.swap(tree, self._destination.base, outgoing, describe, verify)
                finally:
                    self.is_done = self._journal.is_done
                    self._journal.recover()
        finally:
            with deferred_interrupts():
                self._journal.recover()

    def _prepare(self, directory: Path) -> tuple[Path, dict[NormalizedName, InstalledPackage]]:
        order, destination = self._order, self._destination
        last = [item for item in order.staged if self._policy.binding(item.package.name)]
        tree, self.output = unpack.unpack(
            order.staged, last, self._pip, destination, directory, self._processes
        )
        inside = {site: tree / site.relative_to(destination.base) for site in destination.sites}
        made = {p.name: p for site in inside.values() for p in scan_directory(site)}
        for item in order.staged:
            if item.package.name not in made:
                message = (
                    f"pip reported success, but has not put {item.package} where the target looks"
                )
                raise OperationError(error(Code.INSTALL_FAILED, message, hint="run again with -v"))
        final = {
            os.path.join(tree, p): os.path.join(destination.base, p)
            for p in moves.files_below(tree)
        }
        withheld, self.findings = order.ownership.contested(final)
        for path in withheld:
            os.unlink(path)
            del final[path]
            with contextlib.suppress(OSError):  # or its empty folders would come in
                os.removedirs(os.path.dirname(path))
        tops = tuple(f"{site}/" for site in inside.values())
        modules = [
            pair for pair in final.items() if pair[0].endswith(".py") and pair[0].startswith(tops)
        ]
        compiled = (
            unpack.compile_all(destination.target.python, modules, self._processes)
            if order.bytecode
            else {}
        )
        for site, staged_site in inside.items():
            self._record(
                site,
                staged_site,
                {n: p for n, p in made.items() if p.info.parent == staged_site},
                compiled,
                withheld,
            )
        return tree, made

    def _record(
        self,
        site: Path,
        staged_site: Path,
        made: Mapping[NormalizedName, InstalledPackage],
        compiled: Mapping[str, str],
        withheld: Sequence[str],
    ) -> None:
        """The record is one of the new files, so it changes with the rest or not at all."""
        plan, records = self._order.plan, {}
        for item in (item for item in self._order.staged if item.package.name in made):
            name, info, row = item.package.name, made[item.package.name].info, plan.resolution.row
            files = {
                path: os.path.normpath(os.path.join(staged_site, path))
                for path in recorded_files(made[name])
            }
            more = [
                os.path.relpath(compiled[f], staged_site) for f in files.values() if f in compiled
            ]
            less = {path for path, file in files.items() if file in withheld}
            origin, flat = self._order.origins.get(name), self._destination.directory is not None
            update_dist_info(info, origin, item.package.requested, more, less, flat)
            records[str(name)] = InstallRecord(
                version=str(item.package.version),
                source=item.file.source,
                url=self._order.secrets.mask(str(item.file.url)),
                sha256=item.origin_sha256,
                accel=self._policy.platform,
                row=row.id if row and name in row.members else None,
                record_sha256=record_digest(info),
                adapted=dict(item.package.adapted),
            )
        if records or (site == self._destination.site and read_record(site)):
            staying = {package.name for package in scan_directory(site)} - set(plan.removals)
            earlier = {name: raw for name, raw in read_record(site).items() if name in staying}
            write_records(staged_site, earlier, records)

    def _entry(
        self,
        added: Mapping[NormalizedName, InstalledPackage],
        top: str,
        files: list[str],
        directories: list[str],
    ) -> JournalEntry:
        return JournalEntry(
            top,
            files,
            directories,
            {
                str(name): [str(p.version), record_digest(p.info)]
                for name, p in sorted(added.items())
            },
            {str(p.name): str(p.version) for p in self._order.ownership.leaving},
            self._order.keep_for_undo,
        )

    def _verify(
        self, added: Mapping[NormalizedName, InstalledPackage], check_interrupt: Callable[[], None]
    ) -> None:
        present = [p.name for site in self._destination.sites for p in scan_directory(site)]
        for name in {*added, *(package.name for package in self._order.ownership.leaving)}:
            if present.count(name) != (name in added):
                message = f"{name} is there {present.count(name)} times after the change"
                hint = "another program may be changing this environment"
                raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))
        check_interrupt()
