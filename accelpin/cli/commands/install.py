"""`accelpin install`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accelpin.cli.call import Call
from accelpin.cli.job import Job
from accelpin.environment.installed import scan
from accelpin.environment.pip_runner import ProcessGroup
from accelpin.install.collisions import check_overlaps, check_search_path
from accelpin.install.ownership import Ownership
from accelpin.install.planner import make_plan, restoring, surplus
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import direct_url
from accelpin.install.transaction import Order, Transaction
from accelpin.models.errors import AccelpinError, UsageError
from accelpin.models.files import PUBLIC, FileKind, IndexFile
from accelpin.models.findings import Code, Finding, error, format_size
from accelpin.models.plan import Plan, Resolution
from accelpin.models.target import InstalledPackage
from accelpin.reporting import text
from accelpin.reporting.install_report import report
from accelpin.repository import IndexRepository

_WORTH_A_WORD = 1_000_000  # bytes kept for undo


def run(call: Call) -> int:
    Installation(call, call.arguments).run()
    return 0


class Installation:
    """With `exact`, what the request does not list is removed."""

    def __init__(
        self, call: Call, arguments: Sequence[str], exact: bool = False, sees_installed: bool = True
    ) -> None:
        self.job = Job(call, arguments, sees_installed, changing=not call.given.has("dry-run"))
        self._context, self._console = self.job.context, call.console
        self._given, self._destination = self._context.given, self.job.site.destination
        self._dry_run, self._exact = self._given.has("dry-run"), exact

    def run(self) -> None:
        self._check_report_path()
        self.carry_out(*self.prepare())

    def prepare(self) -> tuple[Plan, IndexRepository]:
        warehouse, resolution = self.job.solve(self.job.request())
        policy, environment = self._context.policy, self._context.environment
        remove = (
            surplus(policy, resolution, environment, self._destination.holds) if self._exact else []
        )
        return self.plan(warehouse, resolution, remove), warehouse

    def plan(
        self, warehouse: IndexRepository, resolution: Resolution, remove: Sequence[InstalledPackage]
    ) -> Plan:
        policy, environment = self._context.policy, self._context.environment
        plan = make_plan(
            policy, resolution, environment, partial(self._unchanged, warehouse), remove
        )
        if any(step.old and step.is_change for step in plan.steps):
            plan = restoring(plan, Ownership(plan, environment, self._destination).overwritten())
        if not self.job.sees_installed:
            return plan
        found = check_search_path(policy, plan, environment, self._destination)
        return replace(plan, findings=(*plan.findings, *found))

    def carry_out(self, plan: Plan, warehouse: IndexRepository, listed: bool = True) -> None:
        """Without `listed`, stdout is left to the caller."""
        try:
            staged = self._stage(plan, warehouse)
        except AccelpinError:
            self._console.tell(*(f for f in plan.findings if f.code is Code.ADAPTED))
            raise
        origins = self._origins(plan, staged, warehouse)
        findings = [*plan.findings, *(finding for item in staged for finding in item.findings)]
        if self._given.has("no-warn-conflicts"):
            findings = [f for f in findings if f.code is not Code.BREAKS_INSTALLED]
        self._write_report(plan, [*self._console.told, *findings], origins, staged)
        changes = any(step.is_change for step in plan.steps) and not self._dry_run
        if changes:
            direct = {
                str(package.name): origins[package.name]
                for package, file in plan.incoming
                if file.direct
            }
            findings += self._apply(plan, staged, direct)
        if listed and self._console.verbosity >= 0 and self._given.last("report") != "-":
            self._console.data(text.change_lines(plan))
        self._summarise(plan, len(staged))
        if changes and (kept := sum(self.job.site.journal.kept().values())) >= _WORTH_A_WORD:
            self._console.say(
                f"  {format_size(kept)} is kept for `accelpin undo`;"
                " `accelpin undo --forget` frees it"
            )
        self._console.tell(*findings)

    def _apply(
        self, plan: Plan, staged: Sequence[PreparedWheel], origins: Mapping[str, Mapping[str, Any]]
    ) -> list[Finding]:
        context, console, site = self._context, self._console, self.job.site
        order = Order(
            plan,
            staged,
            origins,
            Ownership(plan, context.environment, self._destination),
            bytecode=not self._given.has("no-compile", unless="compile"),
            keep_for_undo=not context.layers.value("no-undo"),
        )
        assert site.hold
        processes = ProcessGroup(site.hold.descriptor)
        transaction = Transaction(order, context.policy, self._destination, context.pip, processes)
        try:
            with console.busy(f"Installing {text.count(len(staged), 'package')}"):
                transaction.run(console.shield)
        finally:
            if transaction.is_done:
                console.state = "The install was complete."
            elif site.journal.is_pending:
                console.state = "The environment could not be restored yet; the next run does that."
        console.say(*transaction.output.splitlines(), level=1)
        return transaction.findings

    def _check_report_path(self) -> None:
        path = self._given.last("report")
        if path not in (None, "-") and (
            os.path.isdir(path or ".") or not os.access(os.path.dirname(path or "") or ".", os.W_OK)
        ):
            hint = "name a file in a folder that exists"
            raise UsageError(error(Code.USAGE, f"cannot write the report to {path!r}", hint=hint))

    def _unchanged(
        self, warehouse: IndexRepository, file: IndexFile, old: InstalledPackage
    ) -> bool:
        """Whether a URL or path still stands for what was installed from it."""
        if self._given.all("force-reinstall", "ignore-installed") or old.direct_url is None:
            return False
        if file.kind is FileKind.GIT:
            return bool(old.direct_url == direct_url(file, None))
        digest = warehouse.downloads.get(file.url, file.hash).sha256
        return bool(old.direct_url == direct_url(file, digest))

    def _stage(self, plan: Plan, warehouse: IndexRepository) -> list[PreparedWheel]:
        """A dry run downloads and builds nothing, but does inspect the wheels that are here."""
        context, pins = self._context, plan.incoming
        if self._dry_run:
            pins = [
                (package, f) for package, f in pins if f.kind is FileKind.WHEEL and f.url.is_local
            ]
        elif pins:
            context.pip.home()
        staged = warehouse.stage(pins, plan.resolution) if pins else []
        if staged:
            check_overlaps(context.policy, staged, context.environment)
        return staged

    def _origins(
        self, plan: Plan, staged: Sequence[PreparedWheel], warehouse: IndexRepository
    ) -> dict[str, dict[str, Any]]:
        digests = {item.file: item.origin_sha256 for item in staged}
        origins: dict[str, dict[str, Any]] = {}
        for package, file in plan.incoming:
            editable = file.direct is not None and file.direct.editable
            directory = warehouse.workshop.checkout(file).project.directory if editable else None
            origins[package.name] = direct_url(file, digests.get(file), directory)
        return origins

    def _write_report(
        self,
        plan: Plan,
        findings: Sequence[Finding],
        origins: Mapping[str, Mapping[str, Any]],
        staged: Sequence[PreparedWheel],
    ) -> None:
        path, context = self._given.last("report"), self._context
        if path is None:
            return
        home = context.pip.home()
        versions = (str(p.version) for name, p in scan([home]).items() if name == "pip")
        pip_version = next(versions, None) or "".join(home.name.split("-")[1:2])
        accel, markers = context.platform.name, context.target.markers
        headers = {str(item.package.name): item.metadata.headers for item in staged}
        document = report(
            plan, findings, origins, context.environment, accel, markers, headers, pip_version
        )
        if path == "-":
            self._console.document(document)
        else:
            Path(path).write_text(document, encoding="utf-8")

    def _summarise(self, plan: Plan, inspected: int) -> None:
        context, console = self._context, self._console
        policy, sources, sdk = context.policy, context.sources, plan.resolution.sdk
        pinned = (policy.source(binding, sdk, sources.primary) for binding in policy.rules.pinned)
        locations = {source.name: str(source) for source in pinned} | {PUBLIC: str(sources.public)}
        console.say(
            *text.summary_lines(
                plan, context.platform, context.environment, locations, not self._dry_run
            )
        )
        if unseen := len(plan.incoming) - inspected:
            console.say(f"  not downloaded, so not yet inspected: {text.count(unseen, 'file')}")
