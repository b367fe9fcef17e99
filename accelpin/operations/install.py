"""Install: resolve, plan, prepare the wheels, and apply them in one transaction."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName

from accelpin.config.options import Options
from accelpin.environment.remembered import recorded_platform
from accelpin.install.collisions import check_overlaps, check_search_path
from accelpin.install.journal import Journal
from accelpin.install.order import installation_order
from accelpin.install.ownership import Ownership
from accelpin.install.planner import extraneous_packages, make_plan, with_reinstalls
from accelpin.install.prepare import PreparedWheel
from accelpin.install.records import direct_url
from accelpin.install.series import Series
from accelpin.models.errors import AccelpinError, usage_error
from accelpin.models.files import PUBLIC, FileKind, IndexFile
from accelpin.models.findings import Code, Finding
from accelpin.models.plan import Plan
from accelpin.models.reporter import Milestone
from accelpin.models.rules import Platform, SdkOrigin
from accelpin.models.target import Environment, InstalledPackage, Provenance, RememberedPlatform
from accelpin.models.values import entity
from accelpin.operations.resolve import Resolved, resolve_inputs
from accelpin.operations.stack import resolve_installed_stack
from accelpin.policy.system import system_notes
from accelpin.reporting.bundle import describe_local_files
from accelpin.reporting.text import count
from accelpin.repository import IndexRepository
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session

DirectUrls = Mapping[str, Mapping[str, Any]]  # each package's origin, as PEP 610 describes it


@entity
class InstallResult:
    plan: Plan
    platform: Platform
    environment: Environment  # as it was before
    sources: Mapping[str, str]  # a description of each source, by name
    findings: tuple[Finding, ...]
    is_dry_run: bool
    not_inspected: int  # files that a dry run has not downloaded
    undo_size: int  # bytes kept for undo
    is_reported_on_stdout: bool  # --report -


def _resolve_inputs_or_stack(session: Session) -> Resolved:
    """With --upgrade-stack and no requirement, the installed stack is the request."""
    if session.options.settings.get("upgrade-stack") and not session.options.inputs.count:
        return resolve_installed_stack(session)
    return resolve_inputs(session)


def install(
    runtime: Runtime,
    options: Options,
    *,
    exact: bool = False,
    ignore_environment: bool = False,
    resolve: Callable[[Session], Resolved] = _resolve_inputs_or_stack,
) -> InstallResult:
    """Install the requirements or the lock.

    `exact` also removes what they do not list. `ignore_environment`, for a dry run, plans for an
    empty environment.
    """
    access = Access.CHANGE
    if options.install.dry_run:
        access = Access.IGNORE if ignore_environment else Access.READ
    with open_session(runtime, options, access) as session:
        check_report_path(session.options.install.report)
        resolved = resolve(session)
        remove: list[InstalledPackage] = []
        if exact:
            remove, findings = extraneous_packages(
                session.policy, resolved.resolution, session.environment, session.destination
            )
            session.reporter.report(*findings)
        plan = _with_system_notes(session, plan_install(session, resolved, remove))
        return apply_plan(session, resolved.repository, plan)


def _with_system_notes(session: Session, plan: Plan) -> Plan:
    """When the vendor's torch comes in, name what it needs without declaring it."""
    if all(package.name != session.policy.anchor for package, _ in plan.incoming):
        return plan
    present = {*session.environment.installed, *plan.resolution.packages} - {*plan.removals}
    return replace(plan, findings=(*plan.findings, *system_notes(session.policy, present)))


def plan_install(
    session: Session, resolved: Resolved, remove: Sequence[InstalledPackage] = ()
) -> Plan:
    """Compare a resolution with what is installed."""
    environment = session.environment
    is_unchanged = partial(_is_unchanged, session, resolved.repository)
    plan = make_plan(session.policy, resolved.resolution, environment, is_unchanged, remove)
    if any(step.old and step.is_change for step in plan.steps):
        ownership = _ownership(session, plan)
        plan = replace(plan, findings=(*plan.findings, *ownership.check_file_lists()))
        plan = with_reinstalls(plan, ownership.overwritten())
    if session.sees_installed:
        shadowing = check_search_path(session.policy, plan, environment, session.destination)
        plan = replace(plan, findings=(*plan.findings, *shadowing))
    return plan


def apply_plan(
    session: Session, repository: IndexRepository, plan: Plan, series: Series | None = None
) -> InstallResult:
    """Prepare a plan's wheels and, unless this is a dry run, change the environment."""
    options = session.options.install
    will_change = not options.dry_run and any(step.is_change for step in plan.steps)
    if will_change:
        session.destination.check_writable()
    try:
        wheels = _prepare_wheels(session, repository, plan)
    except AccelpinError:
        # The failure may be due to one of the adapted requirements.
        session.reporter.report(*(finding for finding in plan.findings if finding.change))
        raise
    findings = [*session.reporter.findings, *plan.findings]
    findings += [finding for wheel in wheels for finding in wheel.findings]
    if session.lock and not session.layers.settings.adapt:
        from accelpin.lockfile.completeness import lost_dependencies  # only a lock needs it

        incoming = [wheel.metadata for wheel in wheels]
        findings += lost_dependencies(session.policy, session.lock, incoming)
    if options.no_warn_conflicts:
        findings = [finding for finding in findings if finding.code is not Code.BREAKS_INSTALLED]
    origins = _origins(session, repository, plan, wheels)
    if options.report is not None:
        _write_report(session, plan, findings, origins, wheels)
    undo_size = 0
    if will_change:
        findings += _run_transaction(session, plan, wheels, origins, series)
        undo_size = sum(Journal(session.destination.site).undo_sizes().values())
    return InstallResult(
        plan=plan,
        platform=session.platform,
        environment=session.environment,
        sources=_describe_sources(session, repository, plan),
        findings=tuple(dict.fromkeys(findings)),
        is_dry_run=options.dry_run,
        not_inspected=len(plan.incoming) - len(wheels),
        undo_size=undo_size,
        is_reported_on_stdout=options.report == "-",
    )


def _prepare_wheels(
    session: Session, repository: IndexRepository, plan: Plan
) -> list[PreparedWheel]:
    """A dry run downloads and builds nothing, but it inspects local wheels."""
    packages = plan.incoming
    if session.options.install.dry_run:
        packages = [(package, file) for package, file in packages if file.is_local_wheel]
    elif packages:
        session.pip.home()  # fail before the downloads if there is no pip to run
    wheels = repository.prepare(packages, plan.resolution)
    if wheels:
        check_overlaps(session.policy, wheels, session.environment)
    return wheels


def _run_transaction(
    session: Session,
    plan: Plan,
    wheels: Sequence[PreparedWheel],
    origins: DirectUrls,
    series: Series | None,
) -> list[Finding]:
    # Slow to import, and a run with nothing to do needs none of them.
    from accelpin.cache.links import LinkMode
    from accelpin.environment.pip_runner import ProcessGroup
    from accelpin.install.transaction import Transaction, TransactionInput

    assert session.environment_lock
    reporter = session.reporter
    link_mode = session.layers.settings.link_mode
    changes = TransactionInput(
        plan=plan,
        staged=wheels,
        origins={package.name: origins[package.name] for package, f in plan.incoming if f.direct},
        ownership=_ownership(session, plan),
        order=partial(_installation_order, session, plan, wheels),
        platform=_platform_to_remember(session, plan),
        bytecode=session.options.install.compile is not False,
        cache=session.cache,
        link_mode=LinkMode(link_mode) if link_mode else None,
        keep_for_undo=series is not None or not session.layers.settings.no_undo,
        series=series,
        secrets=session.runtime.secrets,
    )
    processes = ProcessGroup(session.environment_lock.descriptor)
    transaction = Transaction(changes, session.policy, session.destination, session.pip, processes)
    try:
        title = f"Installing {count(len(wheels), 'package')}" if wheels else "Removing packages"
        with reporter.activity(title):
            transaction.run()
    finally:
        if transaction.is_done:
            reporter.reached(Milestone.INSTALLED)
        elif Journal(session.destination.site).is_pending:
            reporter.reached(Milestone.ROLLBACK_PENDING)
    reporter.tool_output(transaction.output)
    return transaction.findings


def _ownership(session: Session, plan: Plan) -> Ownership:
    ignore_installed = session.options.has("ignore-installed")
    return Ownership(plan, session.environment, session.destination, ignore_installed)


def _installation_order(
    session: Session, plan: Plan, wheels: Sequence[PreparedWheel]
) -> list[NormalizedName]:
    return installation_order(
        session.policy,
        plan.resolution,
        {wheel.package.name: wheel.metadata for wheel in wheels},
        no_deps=session.options.has("no-deps"),
        ignore_requires_python=session.options.has("ignore-requires-python"),
    )


def _platform_to_remember(session: Session, plan: Plan) -> RememberedPlatform | None:
    """A run for another platform or SDK than the stack's is remembered only if it changes that."""
    platform = session.platform
    sdk = None if platform.sdk_origin is SdkOrigin.DEFAULT else platform.sdk
    new = None
    if not session.layers.detect_rule(platform.name).fallback:
        new = RememberedPlatform(platform.name, sdk)
    if any(session.policy.binding(package.name) for package, _ in plan.incoming):
        return new
    old = recorded_platform(session.destination.site)
    changed = {step.name for step in plan.steps if step.is_change}
    for name, member in session.environment.stack.items():
        if name in changed:
            continue
        if member.provenance is Provenance.FOREIGN and not member.replaceable:
            return old
        built_for = session.policy.sdk_of(name, member.installed.version)
        if new and sdk and built_for and not session.policy.sdks.accepts(built_for, sdk):
            return old or replace(new, sdk=None)
    return new or old


def _is_unchanged(
    session: Session, repository: IndexRepository, file: IndexFile, installed: InstalledPackage
) -> bool:
    """Whether a URL or path still has what was installed from it."""
    if repository.problem.selection.reinstall or installed.direct_url is None:
        return False
    sha256 = None
    if file.kind is not FileKind.GIT:
        sha256 = repository.downloads.get(file.url, file.hash).sha256
    return installed.direct_url == direct_url(file, sha256, session.runtime.secrets)


def _origins(
    session: Session, repository: IndexRepository, plan: Plan, wheels: Sequence[PreparedWheel]
) -> DirectUrls:
    sha256_of = {wheel.file: wheel.origin_sha256 for wheel in wheels}
    origins: dict[str, Mapping[str, Any]] = {}
    for package, file in plan.incoming:
        editable_directory = None
        if file.direct and file.direct.editable:
            editable_directory = (
                repository.source_preparer(file.name).source_tree(file).project.directory
            )
        origins[package.name] = direct_url(
            file, sha256_of.get(file), session.runtime.secrets, editable_directory
        )
    return origins


def _describe_sources(session: Session, repository: IndexRepository, plan: Plan) -> dict[str, str]:
    sdk = plan.resolution.sdk
    descriptions = {}
    for binding in session.policy.rules.pinned:
        source = session.policy.source(binding, sdk, repository.sources.primary)
        descriptions[source.name] = str(source)
    if project := repository.problem.project:
        descriptions.update(
            {name: str(source) for name, source in project.in_use.items() if source.locations}
        )
    descriptions[PUBLIC] = str(repository.sources.public)
    if session.lock:
        descriptions.update(describe_local_files(session.lock, plan))
    return descriptions


def check_report_path(path: str | None) -> None:
    """Refuse a --report that cannot be written, before any work is done."""
    if path is None or path == "-":
        return
    if os.path.isdir(path or ".") or not os.access(os.path.dirname(path) or ".", os.W_OK):
        message = f"cannot write the report to {path!r}"
        raise usage_error(message, "name a file in a directory that exists")


def _write_report(
    session: Session,
    plan: Plan,
    findings: Sequence[Finding],
    origins: DirectUrls,
    wheels: Sequence[PreparedWheel],
) -> None:
    """As in pip, the report is written before the environment is changed."""
    from accelpin.reporting.install_report import report

    document = report(
        plan=plan,
        findings=findings,
        origins=origins,
        environment=session.environment,
        accel=session.platform.name,
        markers=session.target.markers,
        headers={str(wheel.package.name): wheel.metadata.headers for wheel in wheels},
        pip_version=session.pip.version(),
    )
    document = session.runtime.secrets.mask(document)
    path = session.options.install.report
    if path == "-":
        session.reporter.install_report(document)
    elif path:
        Path(path).write_text(document, encoding="utf-8")
