"""`accelpin doctor`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging.utils import NormalizedName, canonicalize_name

from accelpin import __version__
from accelpin.cli.call import Call
from accelpin.cli.commands.install import Installation
from accelpin.cli.job import Job, solve
from accelpin.cli.site import configured
from accelpin.concurrency import in_background
from accelpin.doctor import device, packages
from accelpin.doctor.machine import MachineAudit
from accelpin.doctor.stack import StackAudit
from accelpin.environment.hardware import Machine
from accelpin.environment.pip_list import pips_view
from accelpin.guard import install as placing
from accelpin.inputs.documents import read_text
from accelpin.inputs.specs import parse_requirement
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.health import ERROR, OK, WARNING, CheckResult
from accelpin.models.metadata import format_requirement
from accelpin.models.plan import Plan
from accelpin.models.requirements import Request
from accelpin.models.target import Provenance, StackPackage
from accelpin.reporting import doctor as health
from accelpin.reporting import text

_PATIENCE = 120  # seconds for all the probes


def run(call: Call) -> int:
    given, console = call.given, call.console
    if given.has("fix"):
        with ExitStack() as cleanup:  # the audit that follows needs no lock
            if not _repair(replace(call, cleanup=cleanup)):
                return PolicyError.status
    job = Job(call, (), silent=True)
    context = job.context
    if path := given.last("explain"):
        results = [
            device.of_text(
                context.policy, "error", sys.stdin.read() if path == "-" else read_text(path)
            )
        ]
    else:
        with console.busy("Checking"):
            results = _audit(call, job)
    if given.has("device") or given.has("all-reduce"):
        timeout = given.number("device-timeout", _PATIENCE, least=0.1)
        with console.busy("Running on the device"):
            results += device.run_probes(
                context.policy,
                context.target.python,
                call.environ,
                timeout,
                given.has("all-reduce"),
            )
    platform, target = context.platform, context.target
    if given.last("format") == "json":
        about = {"accel": platform.name, "sdk": platform.sdk, "python": target.python}
        console.document(health.json_text(results, about))
    else:
        head = [
            text.platform_line(platform),
            f"Target: {target.python} ({target.title}); accelpin {__version__}",
            "",
        ]
        console.data([*head, *health.table_lines(results)])
    tally = Counter(result.status for result in results)
    console.say(f"{text.count(tally[ERROR], 'error')}, {text.count(tally[WARNING], 'warning')}")
    return PolicyError.status if tally[ERROR] else 0


def _audit(call: Call, job: Job) -> list[CheckResult]:
    context = job.context
    policy, environment, target = context.policy, context.environment, context.target
    view = in_background(lambda: pips_view(target.search_path))
    machine = MachineAudit(policy, environment, target, Machine(call.environ))
    return [
        *StackAudit(policy, environment, target, context.platform.sdk).results(),
        *packages.requirements(policy, environment),
        *packages.system_needs(policy, environment, lambda name: bool(machine.find_library(name))),
        *packages.settings(policy, configured(call, target)),
        *machine.results(),
        *packages.metadata(target, environment, view.result()),
        *_guard(target.site),
    ]


def _guard(site: Path) -> Iterator[CheckResult]:
    try:
        guard = placing.status(site)
        fault = guard.fault if guard else None
    except UsageError as exc:
        guard, fault = None, exc.findings[0].message
    if fault:
        yield CheckResult("guard", ERROR, "`pip install` fails", fault, "accelpin guard on")
    elif guard:
        yield CheckResult("guard", OK, "it is on")


def _repair(call: Call) -> bool:
    """Show the plan, ask, and carry it out. False if the answer is no."""
    installation = Installation(call, ())
    context = installation.job.context
    policy, environment, target = context.policy, context.environment, context.target
    found = [
        *StackAudit(policy, environment, target, context.platform.sdk).results(),
        *packages.metadata(target, environment, None),
    ]
    problems = [result for result in found if result.status == ERROR]
    damaged = {
        NormalizedName(name): StackPackage(
            environment.installed[NormalizedName(name)], Provenance.FOREIGN, result.cause, True
        )
        for result in problems
        for name in result.damaged
    }
    context.environment = environment = replace(environment, stack={**environment.stack, **damaged})
    texts = [line for result in problems for line in result.install]
    warehouse, resolution = solve(call, context, _request(texts))
    # The audit knew no row while the anchor was another platform's.
    limits = policy.limits(resolution.row) if resolution.row else []
    present = set(environment.installed) - set(resolution.packages)
    if more := [
        format_requirement(limit) for limit in limits if canonicalize_name(limit.name) in present
    ]:
        warehouse, resolution = solve(call, context, _request([*texts, *more]))
    names = (NormalizedName(name) for result in problems for name in result.remove)
    remove = [
        environment.installed[n]
        for n in names
        if n not in resolution.packages and not environment.blocker(n)
    ]
    plan = installation.plan(
        warehouse, resolution, list(filter(installation.job.site.destination.holds, remove))
    )
    told = (
        f for f in plan.findings if not (f.code is Code.FOREIGN_INSTALLED and f.package in damaged)
    )
    plan = replace(plan, findings=tuple(told))
    if not any(step.is_change for step in plan.steps):
        call.console.say("There is nothing that --fix can mend.")
        return True
    if not _agreed(call, plan):
        return False
    installation.carry_out(plan, warehouse, listed=False)
    return True


def _request(texts: Sequence[str]) -> Request:
    origin = Origin("the repair")
    return Request(tuple(parse_requirement(line, line, origin) for line in dict.fromkeys(texts)))


def _agreed(call: Call, plan: Plan) -> bool:
    console = call.console
    console.say("The repair:", *(f"  {line}" for line in text.change_lines(plan)), level=-1)
    if call.given.has("yes"):
        return True
    if not sys.stdin.isatty():
        raise UsageError(error(Code.USAGE, "there is no terminal to ask at", hint="pass --yes"))
    sys.stderr.write("Go on? [y/N] ")
    sys.stderr.flush()
    agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not agreed:
        console.say("Nothing was changed.", level=-1)
    return agreed
