"""`accelpin install`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from accelpin.cli.catalog import Warehouse
from accelpin.cli.console import Console
from accelpin.cli.context import Context
from accelpin.formats import text
from accelpin.formats.report import report
from accelpin.host.installed import scan
from accelpin.install.apply import Destination, apply
from accelpin.install.collisions import check_overlaps, check_search_path
from accelpin.install.planner import make_plan
from accelpin.install.provenance import direct_url
from accelpin.install.stage import Staged
from accelpin.model.errors import AccelpinError, BadInput, Refused
from accelpin.model.files import PUBLIC, IndexFile, Kind
from accelpin.model.findings import Code, Finding, error
from accelpin.model.plan import Plan
from accelpin.model.requirements import Option, Request
from accelpin.model.target import Installed
from accelpin.resolve.resolver import resolve


def install(
    arguments: Sequence[str],
    options: Sequence[Option],
    environ: Mapping[str, str],
    console: Console,
) -> None:
    with ExitStack() as cleanup:
        context = Context(options, environ, console, cleanup)
        _Install(context, console).run(arguments)


class _Install:
    def __init__(self, context: Context, console: Console) -> None:
        self._context = context
        self._console = console
        self._given = given = context.given
        self._dry_run = given.has("dry-run")
        console.animate = console.animate and given.last("progress-bar") != "off"
        flags = ["--no-compile"] if given.has("no-compile", unless="compile") else []
        flags += ["--ignore-installed"] if given.has("ignore-installed") else []
        self._destination = Destination(
            context.target,
            context.platform.name,
            user=given.has("user", unless="no-user"),
            break_system_packages=given.has("break-system-packages"),
            flags=tuple(flags),
        )

    def run(self, arguments: Sequence[str]) -> None:
        context, console = self._context, self._console
        self._check_usage(arguments)
        request = context.read_request(arguments)
        warehouse = context.warehouse(request)
        plan = self._plan(request, warehouse)
        findings = [*plan.findings]
        findings += check_search_path(context.policy, plan, context.environment, context.target)
        staged = self._stage(plan, warehouse)
        origins = self._origins(plan, staged, warehouse)
        findings += [finding for item in staged for finding in item.findings]
        if self._given.has("no-warn-conflicts"):
            findings = [f for f in findings if f.code is not Code.BREAKS_INSTALLED]
        self._write_report(plan, [*console.told, *findings], origins)
        if plan.incoming and not self._dry_run:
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

    def _check_usage(self, arguments: Sequence[str]) -> None:
        given, target = self._given, self._context.target
        if not arguments and not given.all("requirement", "editable"):
            hint = "name a package, or pass -r requirements.txt"
            raise BadInput(error(Code.USAGE, "there is nothing to install", hint=hint))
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

    def _plan(self, request: Request, warehouse: Warehouse) -> Plan:
        """Resolve even after a refused index line, so that one run reports everything."""
        context = self._context
        early = [*request.findings, *context.sources.findings]
        if any(finding.is_error for finding in request.findings):
            raise BadInput(*early)
        self._console.tell(*(finding for finding in early if not finding.is_error))
        refusals = [finding for finding in early if finding.is_error]
        try:
            with self._console.busy("Resolving"):
                resolution = resolve(warehouse.problem)
        except AccelpinError as problem:
            kind = Refused if refusals and not isinstance(problem, BadInput) else type(problem)
            raise kind(*refusals, *problem.findings) from None
        if refusals:
            raise Refused(*refusals)
        return make_plan(context.policy, resolution, context.environment, self._unchanged)

    def _unchanged(self, file: IndexFile, old: Installed) -> bool:
        """Whether a URL or path still stands for what was installed from it."""
        if self._given.all("force-reinstall", "ignore-installed") or old.direct_url is None:
            return False
        if file.kind is Kind.GIT:
            return bool(old.direct_url == direct_url(file, None))
        digest = self._context.downloads.get(file.url, file.hash).sha256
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
            folder = warehouse.checkout(file).project.folder if editable else None
            origins[pin.name] = direct_url(file, digests.get(file), folder)
        return origins

    def _write_report(
        self, plan: Plan, findings: Sequence[Finding], origins: Mapping[str, Mapping[str, Any]]
    ) -> None:
        path, context = self._given.last("report"), self._context
        if path is None:
            return
        home = context.pip.home()
        versions = (str(p.version) for name, p in scan([home]).items() if name == "pip")
        pip_version = next(versions, None) or "".join(home.name.split("-")[1:2])
        accel, markers = context.platform.name, context.target.markers
        document = report(plan, findings, origins, context.environment, accel, markers, pip_version)
        if path == "-":
            sys.stdout.write(document)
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
