"""Doctor: check an environment and its machine, explain an error, or repair the environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import NormalizedName

from accelpin.concurrency import in_background
from accelpin.config.options import Options
from accelpin.doctor import device, packages
from accelpin.doctor.builds import foreign_builds
from accelpin.doctor.fixes import FORCED_REPAIR, REPAIR
from accelpin.doctor.machine import MachineAudit
from accelpin.doctor.shims import installed_shims
from accelpin.doctor.stack import StackAudit
from accelpin.environment.hardware import Machine
from accelpin.environment.pip_list import list_with_pip
from accelpin.guard.install import status as guard_status
from accelpin.inputs.specs import parse_requirement
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin
from accelpin.models.health import ERROR, NOTE, OK, Diagnostic
from accelpin.models.plan import Plan
from accelpin.models.requirements import Request
from accelpin.models.rules import Platform
from accelpin.models.target import Provenance, StackPackage, TargetPython
from accelpin.models.values import entity, frozen
from accelpin.operations.install import InstallResult, apply_plan, plan_install
from accelpin.operations.resolve import Resolved, resolve_request
from accelpin.operations.stack import broken_limits
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session
from accelpin.uv_settings.discovery import CONFIGURE, unconfigured_project

DEVICE_TIMEOUT = 120.0


@frozen
class DoctorOptions:
    error_text: str | None = None  # explain this instead of checking the environment
    device: bool = False
    all_reduce: bool = False
    device_timeout: float = DEVICE_TIMEOUT


@entity
class DoctorResult:
    platform: Platform
    target: TargetPython
    diagnostics: tuple[Diagnostic, ...]


@entity
class RepairResult:
    was_needed: bool
    install: InstallResult | None = None  # None if it was not needed, or not confirmed


def diagnose(runtime: Runtime, options: Options, doctor_options: DoctorOptions) -> DoctorResult:
    with open_session(runtime, options, Access.READ) as session:
        if doctor_options.error_text is not None:
            diagnostics = [device.of_text(session.policy, "error", doctor_options.error_text)]
        else:
            with runtime.reporter.activity("Checking"):
                diagnostics = _with_one_repair(_audit(session))
        if doctor_options.device or doctor_options.all_reduce:
            with runtime.reporter.activity("Running on the device"):
                diagnostics += device.run_probes(
                    policy=session.policy,
                    python=session.target.python,
                    environ=runtime.environ,
                    timeout=doctor_options.device_timeout,
                    all_reduce=doctor_options.all_reduce,
                )
        return DoctorResult(session.platform, session.target, tuple(diagnostics))


def repair(runtime: Runtime, options: Options, confirm: Callable[[Plan], bool]) -> RepairResult:
    """Plan the repair of every error that has one, and apply it if `confirm` agrees."""
    with open_session(runtime, options, Access.CHANGE) as session:
        diagnostics = [
            *stack_diagnostics(session),
            *packages.metadata(session.target, session.environment, None),
        ]
        errors = [diagnostic for diagnostic in diagnostics if diagnostic.status == ERROR]
        session = _with_damage_marked(session, errors)
        resolved = _resolve_repair(session, errors)
        plan = _plan_repair(session, resolved, errors)
        if not any(step.is_change for step in plan.steps):
            return RepairResult(was_needed=False)
        session.destination.check_writable()  # before the question
        if not confirm(plan):
            return RepairResult(was_needed=True)
        return RepairResult(True, apply_plan(session, resolved.repository, plan))


def stack_diagnostics(session: Session) -> Iterator[Diagnostic]:
    audit = StackAudit(session.policy, session.environment, session.target, session.platform.sdk)
    return audit.results()


def _audit(session: Session) -> list[Diagnostic]:
    policy = session.policy
    environment = session.environment
    target = session.target
    pip_list = in_background(lambda: list_with_pip(target.search_path))
    machine = MachineAudit(policy, environment, target, Machine(session.runtime.environ))
    return [
        *stack_diagnostics(session),
        *foreign_builds(policy, environment, session.platform.sdk),
        *packages.requirements(policy, environment, target),
        *packages.system_requirements(
            policy, environment, lambda name: bool(machine.find_library(name))
        ),
        *packages.settings(policy, session.options.configured_finder),
        *machine.results(),
        *packages.metadata(target, environment, pip_list.result()),
        *installed_shims(environment),
        *_check_guard(target.site),
        *_check_uv_project(),
    ]


def _with_one_repair(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A repair is all or nothing: if one package needs --upgrade-stack, every fix does."""
    if not any(found.install and FORCED_REPAIR in found.fix for found in diagnostics):
        return list(diagnostics)
    return [replace(d, fix=FORCED_REPAIR) if d.fix == REPAIR else d for d in diagnostics]


def _check_guard(site: Path) -> Iterator[Diagnostic]:
    try:
        guard = guard_status(site)
        fault = guard.fault if guard else None
    except UsageError as exc:
        guard = None
        fault = exc.findings[0].message
    if fault:
        yield Diagnostic("guard", ERROR, "`pip install` fails", fault, "accelpin guard on")
    elif guard:
        yield Diagnostic("guard", OK, "it is on")


def _check_uv_project() -> Iterator[Diagnostic]:
    if path := unconfigured_project():
        cause = "`uv sync`, `uv add` and `uv run` can replace the vendor packages"
        yield Diagnostic("uv", NOTE, f"the rules are not in {path}", cause, CONFIGURE)


def _with_damage_marked(session: Session, errors: Sequence[Diagnostic]) -> Session:
    """A damaged package is replaced like another platform's build, even if its version is right."""
    environment = session.environment
    stack = dict(environment.stack)
    for diagnostic in errors:
        for name in map(NormalizedName, diagnostic.damaged):
            package = environment.installed[name]
            stack[name] = StackPackage(
                package, Provenance.FOREIGN, diagnostic.cause, replaceable=True
            )
    return replace(session, environment=replace(environment, stack=stack))


def _resolve_repair(session: Session, errors: Sequence[Diagnostic]) -> Resolved:
    requirements = [text for diagnostic in errors for text in diagnostic.install]
    resolved = resolve_request(session, _request(requirements))
    # The audit could not know the row's limits while torch was another platform's build.
    limits = broken_limits(session, resolved.resolution)
    return resolve_request(session, _request([*requirements, *limits])) if limits else resolved


def _plan_repair(session: Session, resolved: Resolved, errors: Sequence[Diagnostic]) -> Plan:
    environment = session.environment
    remove = []
    for name in (NormalizedName(name) for diagnostic in errors for name in diagnostic.remove):
        package = environment.installed[name]
        stays = name in resolved.resolution.packages or environment.blocker(name)
        if not stays and session.destination.contains(package):
            remove.append(package)
    plan = plan_install(session, resolved, remove)
    damaged = {name for diagnostic in errors for name in diagnostic.damaged}
    findings = [
        finding
        for finding in plan.findings
        if not (finding.code is Code.FOREIGN_INSTALLED and finding.package in damaged)
    ]
    return replace(plan, findings=tuple(findings))


def _request(texts: Sequence[str]) -> Request:
    origin = Origin("the repair")
    return Request(tuple(parse_requirement(text, text, origin) for text in dict.fromkeys(texts)))
