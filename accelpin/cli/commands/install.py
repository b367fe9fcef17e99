"""`accelpin install`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from accelpin.cli.call import Call
from accelpin.cli.catalog import Warehouse
from accelpin.cli.job import Job
from accelpin.formats import text
from accelpin.formats.report import report
from accelpin.host.installed import scan
from accelpin.install.apply import Destination, apply
from accelpin.install.collisions import check_overlaps, check_search_path
from accelpin.install.planner import make_plan, surplus
from accelpin.install.provenance import direct_url
from accelpin.install.stage import Staged
from accelpin.model.errors import BadInput
from accelpin.model.files import PUBLIC, IndexFile, Kind
from accelpin.model.findings import Code, Finding, error
from accelpin.model.plan import Plan, Resolution
from accelpin.model.target import Installed


def run(call: Call) -> int:
    Installation(call, Job(call, call.arguments)).run()
    return 0


class Installation:
    """With `exact`, what the request does not list is removed."""

    def __init__(self, call: Call, job: Job, exact: bool = False) -> None:
        self._job, self._exact = job, exact
        self._context = context = job.context
        self._console = call.console
        self._given = given = context.given
        self._dry_run = given.has("dry-run")
        flags = ["--no-compile"] if given.has("no-compile", unless="compile") else []
        flags += ["--ignore-installed"] if given.has("ignore-installed") else []
        self._destination = Destination(
            context.target,
            context.platform.name,
            user=given.has("user", unless="no-user"),
            break_system_packages=given.has("break-system-packages"),
            flags=tuple(flags),
        )

    def run(self) -> None:
        context, console = self._context, self._console
        self._check_usage()
        warehouse, resolution = self._job.solve(self._job.request())
        plan = self._plan(resolution, warehouse)
        findings = [*plan.findings]
        findings += check_search_path(context.policy, plan, context.environment, context.target)
        staged = self._stage(plan, warehouse)
        origins = self._origins(plan, staged, warehouse)
        findings += [finding for item in staged for finding in item.findings]
        if self._given.has("no-warn-conflicts"):
            findings = [f for f in findings if f.code is not Code.BREAKS_INSTALLED]
        self._write_report(plan, [*console.told, *findings], origins, staged)
        if (plan.incoming or plan.removals) and not self._dry_run:
            direct = {
                str(pin.name): origins[pin.name] for pin, file in plan.incoming if file.direct
            }
            with (
                console.changing(),
                console.busy(f"Installing {text.count(len(staged), 'package')}"),
            ):
                output = apply(plan, staged, direct, self._destination, context.pip)
            console.say(*output.splitlines(), level=1)
        self._summarise(plan, findings, len(staged))

    def _check_usage(self) -> None:
        given, target = self._given, self._context.target
        if self._context.native and not self._dry_run:
            message = (
                "--platform and its like describe another machine, so nothing can be installed"
            )
            hint = "add --dry-run, or use lock or download; the accelerator is chosen with --accel"
            raise BadInput(error(Code.USAGE, message, hint=hint))
        if given.has("require-virtualenv") and not target.is_virtual:
            message = f"a virtual environment is required, and {target.python} is in none"
            raise BadInput(error(Code.BAD_TARGET, message, hint="activate one, or pass --python"))
        path = given.last("report")
        if path not in (None, "-") and (
            os.path.isdir(path or ".") or not os.access(os.path.dirname(path or "") or ".", os.W_OK)
        ):
            hint = "name a file in a folder that exists"
            raise BadInput(error(Code.USAGE, f"cannot write the report to {path!r}", hint=hint))
        if not self._dry_run:
            self._destination.check()

    def _plan(self, resolution: Resolution, warehouse: Warehouse) -> Plan:
        policy, environment = self._context.policy, self._context.environment
        remove = (
            surplus(policy, resolution, environment, self._destination.sites())
            if self._exact
            else []
        )
        unchanged = partial(self._unchanged, warehouse)
        return make_plan(policy, resolution, environment, unchanged, remove)

    def _unchanged(self, warehouse: Warehouse, file: IndexFile, old: Installed) -> bool:
        """Whether a URL or path still stands for what was installed from it."""
        if self._given.all("force-reinstall", "ignore-installed") or old.direct_url is None:
            return False
        if file.kind is Kind.GIT:
            return bool(old.direct_url == direct_url(file, None))
        digest = warehouse.downloads.get(file.url, file.hash).sha256
        return bool(old.direct_url == direct_url(file, digest))

    def _stage(self, plan: Plan, warehouse: Warehouse) -> list[Staged]:
        """A dry run downloads and builds nothing, but does inspect the wheels that are here."""
        context, pins = self._context, plan.incoming
        if self._dry_run:
            pins = [(pin, f) for pin, f in pins if f.kind is Kind.WHEEL and f.url.is_local]
        elif pins:
            context.pip.home()
        staged = warehouse.stage(pins, plan.resolution) if pins else []
        if staged:
            check_overlaps(context.policy, staged, context.environment)
        return staged

    def _origins(
        self, plan: Plan, staged: Sequence[Staged], warehouse: Warehouse
    ) -> dict[str, dict[str, Any]]:
        digests = {item.file: item.origin_sha256 for item in staged}
        origins: dict[str, dict[str, Any]] = {}
        for pin, file in plan.incoming:
            editable = file.direct is not None and file.direct.editable
            folder = warehouse.workshop.checkout(file).project.folder if editable else None
            origins[pin.name] = direct_url(file, digests.get(file), folder)
        return origins

    def _write_report(
        self,
        plan: Plan,
        findings: Sequence[Finding],
        origins: Mapping[str, Mapping[str, Any]],
        staged: Sequence[Staged],
    ) -> None:
        path, context = self._given.last("report"), self._context
        if path is None:
            return
        home = context.pip.home()
        versions = (str(p.version) for name, p in scan([home]).items() if name == "pip")
        pip_version = next(versions, None) or "".join(home.name.split("-")[1:2])
        accel, markers = context.platform.name, context.target.markers
        headers = {str(item.pin.name): item.metadata.headers for item in staged}
        document = report(
            plan, findings, origins, context.environment, accel, markers, headers, pip_version
        )
        if path == "-":
            self._console.document(document)
        else:
            Path(path).write_text(document, encoding="utf-8")

    def _summarise(self, plan: Plan, findings: Sequence[Finding], inspected: int) -> None:
        context, console = self._context, self._console
        if console.verbosity >= 0 and self._given.last("report") != "-":
            console.data(text.change_lines(plan))
        policy, sources, sdk = context.policy, context.sources, plan.resolution.sdk
        pinned = (policy.source(pin, sdk, sources.primary) for pin in policy.rules.pinned)
        places = {source.name: str(source) for source in pinned} | {PUBLIC: str(sources.public)}
        console.say(
            *text.summary_lines(
                plan, context.platform, context.environment, places, not self._dry_run
            )
        )
        if unseen := len(plan.incoming) - inspected:
            console.say(f"  not downloaded, so not yet inspected: {text.count(unseen, 'file')}")
        console.tell(*findings)
