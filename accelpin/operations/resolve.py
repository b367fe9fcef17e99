"""From options to a resolution: the first half of install, lock, download and explain."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.config.options import Options
from accelpin.inputs.formats import add_file, add_group, add_script, detect_format
from accelpin.inputs.repository_names import with_denied_names
from accelpin.models.errors import AccelpinError, PolicyError, UsageError, usage_error
from accelpin.models.findings import Code, Finding, Fix, FixKind, error, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Request, RequirementLine, missing_path
from accelpin.models.values import entity
from accelpin.operations.offers import open_offers
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.projects import applies
from accelpin.policy.rejections import Rejection
from accelpin.reporting.text import count
from accelpin.repository import IndexRepository, given_options, new_reader, open_repository
from accelpin.resolution.history import is_only_too_new, supports_python
from accelpin.resolution.messages import ignored_python_bound
from accelpin.resolution.resolver import resolve
from accelpin.session import Session

if TYPE_CHECKING:
    from accelpin.adapt.changes import Changes

_ADAPTABLE_IN_LOCK = (
    Code.DENIED_PACKAGE,
    Code.FOREIGN_BUILD,
    Code.WRONG_SOURCE,
    Code.NOT_AT_SOURCE,
    Code.STACK_PROTECTED,
)


@entity
class Resolved:
    """A resolution, with the repository that can fetch its files."""

    resolution: Resolution
    repository: IndexRepository


def require_input(options: Options) -> None:
    if not options.inputs.count:
        raise usage_error("no requirement was given", "name a package, or pass -r requirements.txt")


def read_request(session: Session) -> Request:
    """Read the arguments and files, in pip's order. A bad line is a finding, not an exception."""
    require_input(session.options)
    inputs = session.options.inputs
    if inputs.extras and not any(detect_format(file.value).has_extras for file in inputs.files):
        hint = "for a package or a directory, write NAME[EXTRA] or .[EXTRA]"
        raise usage_error("--extra needs -r pyproject.toml", hint)
    if session.options.has("only-deps") and (
        inputs.files or inputs.groups or session.options.has("no-deps")
    ):
        message = "--only-deps cannot be combined with -r, --group or --no-deps"
        raise usage_error(message, "name the packages, as in: --only-deps .")
    if inputs.no_default_groups:
        message = "--no-default-groups has no effect: it applies only to a lock"
        session.reporter.report(warning(Code.USAGE, message, hint="remove that option"))
    reader = new_reader(session)
    for file in inputs.constraints:
        reader.add_file(file.value, constraints=True, origin=file.origin)
    for text in inputs.requirements:
        reader.add_argument(text, origin=inputs.origin)
    for text in inputs.editables:
        reader.add_argument(text, editable=True, origin=inputs.origin)
    for file in inputs.files:
        _check_python(session, file.value, add_file(reader, file.value, file.origin, inputs.extras))
    for text in inputs.groups:
        add_group(reader, text, inputs.extras)
    for path in inputs.scripts:
        _check_python(session, path, add_script(reader, path))
    policy = session.policy
    request = with_denied_names(reader.request(), policy.denial, policy.repository_aliases)
    if request.constraints:
        request = _without_uv_settings(request)
    _check_conditions(session, request)
    return request


def _without_uv_settings(request: Request) -> Request:
    """What `configure uv` has written is for uv. The rules themselves apply here."""
    from accelpin.uv_settings.generated import generated_settings  # only constraints need it

    for settings in generated_settings(request):
        request = settings.removed_from(request)
    return request


def resolve_inputs(session: Session) -> Resolved:
    """Resolve the session's requirements, or verify its lock."""
    if session.lock:
        return resolve_lock(session, session.lock)
    return resolve_request(session, read_request(session))


def resolve_lock(session: Session, lock: Lock, adapt: bool = False) -> Resolved:
    """Return a lock's own packages. With --adapt, resolve a lock that is for another platform."""
    if not (adapt or session.layers.settings.adapt):
        try:
            return _verify_lock(session, lock)
        except PolicyError as exc:
            raise PolicyError(*map(_with_lock_preview, exc.findings)) from None
    if lock.metadata and lock.metadata.accel == session.platform.name:
        with suppress(PolicyError):
            return _verify_lock(session, lock)
    return _adapt_lock(session, lock)


def _verify_lock(session: Session, lock: Lock) -> Resolved:
    """Check every entry of a lock against the rules. No version is chosen."""
    from accelpin.lockfile.sources import with_locked_sources  # only a lock needs these
    from accelpin.lockfile.verify import verify_lock

    request = session.lock_request
    settings = with_locked_sources(request.project, lock, session.policy, is_adapting=False)
    repository = open_repository(session, Request(options=request.options, project=settings))
    with session.reporter.activity("Checking the lock"):
        return Resolved(verify_lock(repository.problem, lock), repository)


def _adapt_lock(session: Session, lock: Lock) -> Resolved:
    from accelpin.adapt.locks import lock_request, unmet_requirements, with_lock_changes
    from accelpin.lockfile.sources import is_mirrored, with_locked_sources

    policy = session.policy
    for line in unmet_requirements(policy, lock, session.lock_request):
        message = (
            f"{lock.file} is out of date: it does not meet {line.text}, which is resolved anew"
        )
        session.reporter.report(
            warning(Code.STALE_LOCK, message, origin=line.origin, package=line.name)
        )
    request = lock_request(policy, lock, session.lock_request)
    settings = with_locked_sources(request.project, lock, policy, is_adapting=True)
    resolved = resolve_request(session, replace(request, project=settings), adapt=True)
    mirrored = [e.name for e in lock.packages if is_mirrored(e, policy, is_adapting=True)]
    resolution = with_lock_changes(policy, lock, resolved.resolution, mirrored)
    return Resolved(resolution, resolved.repository)


def _with_lock_preview(finding: Finding) -> Finding:
    if finding.code not in _ADAPTABLE_IN_LOCK:
        return finding
    text = "--adapt fits the lock to this platform, and keeps its other versions"
    return replace(finding, fix=Fix(FixKind.RELAX, text))


def resolve_request(
    session: Session, request: Request, locked: Sequence[LockedPackage] = (), adapt: bool = False
) -> Resolved:
    """Resolve, preferring the `locked` versions. Without --adapt, errors say what it would do."""
    if adapt or session.layers.settings.adapt:
        adapted, changes = _adapted(session, request, drop_stack_hashes=True)
        return _resolve(session, adapted, locked, changes)
    try:
        return _resolve(session, request, locked, None)
    except (PolicyError, UsageError) as exc:
        from accelpin.adapt.preview import with_preview

        _, changes = _adapted(session, request, drop_stack_hashes=False)
        raise type(exc)(*(with_preview(finding, changes) for finding in exc.findings)) from None


def _adapted(
    session: Session, request: Request, *, drop_stack_hashes: bool
) -> tuple[Request, Changes]:
    """Rewrite the lines that --adapt can judge from their text."""
    from accelpin.adapt.offline import Adapter  # a plain run that succeeds does not need these
    from accelpin.adapt.projects import without_foreign_sources

    offers = open_offers(lambda: open_repository(session, request).problem)
    adapter = Adapter(session.policy, session.platform.sdk, session.environment, offers=offers)
    adapter.ignore_foreign_indexes(given_options(session))
    if drop_stack_hashes and not session.options.has("require-hashes"):
        request = adapter.without_stack_hashes(request)
    request = without_foreign_sources(session.policy, request, adapter.changes)
    return adapter.request(request), adapter.changes


def _resolve(
    session: Session, request: Request, locked: Sequence[LockedPackage], changes: Changes | None
) -> Resolved:
    """Resolve even after an index was refused, so that one run reports everything."""
    repository = open_repository(session, request, locked, adapting=changes is not None)
    findings = [*request.findings, *repository.sources.findings]
    if changes is not None:  # they already say that such an index is ignored
        findings = [finding for finding in findings if finding.code is not Code.FOREIGN_INDEX]
    lines = [line for line in request.requirements if applies(session.policy, line)]
    missing = list(filter(None, map(missing_path, lines)))
    if missing or any(finding.is_error for finding in request.findings):
        raise UsageError(*findings, *missing, *_rejected_lines(session, lines))
    if request.conda:
        from accelpin.policy.conda import pip_section_warnings  # only a conda file needs it

        findings += pip_section_warnings(session.policy, request.conda)
    session.reporter.report(*(finding for finding in findings if not finding.is_error))
    errors = [finding for finding in findings if finding.is_error]
    try:
        with session.reporter.activity(
            "Resolving", lambda: count(len(repository.listed), "package")
        ):
            if changes is None:
                resolution = resolve(repository.problem)
            else:
                resolution = _resolve_adapting(repository, changes)
    except AccelpinError as exc:
        kind = PolicyError if errors and not isinstance(exc, UsageError) else type(exc)
        raise kind(*errors, *exc.findings) from None
    if errors:
        raise PolicyError(*errors)
    if project := repository.problem.project:
        findings = [*project.findings, *project.findings_about(resolution), *resolution.findings]
        resolution = replace(resolution, findings=tuple(dict.fromkeys(findings)))
    return Resolved(resolution, repository)


def _resolve_adapting(repository: IndexRepository, changes: Changes) -> Resolution:
    from accelpin.adapt.resolving import adapt  # only --adapt needs it

    resolution, made = adapt(repository.problem, changes)
    findings = [*(change.finding for change in made), *resolution.findings]
    policy = repository.problem.policy
    # A corrected spelling is no sign that the code was written for another device.
    is_ported = any(
        change.package is None or policy.binding(change.package) or change.lacks for change in made
    )
    if is_ported and policy.rules.stack.porting:
        findings.append(note(Code.ADVICE, policy.rules.stack.porting))
    return replace(resolution, findings=tuple(findings))


def _rejected_lines(session: Session, lines: Sequence[RequirementLine]) -> list[Finding]:
    """Return what the rules refuse without an index, for a request that cannot be resolved."""
    evaluator = Evaluator.for_sdk(
        session.policy, session.platform.sdk, session.environment, lines, open_offers()
    )
    errors = []
    for line in lines:
        decision = evaluator.line(line) if line.name else None
        if isinstance(decision, Rejection):
            errors.append(decision.finding(line.name, line.origin))
    return errors


def _check_conditions(session: Session, request: Request) -> None:
    for condition in request.project.conditions:
        if not applies(session.policy, condition):
            message = f"the project {condition.description}, not {session.target.title}"
            hint = f"{_other_target_hint(session)}, or change that setting"
            raise PolicyError(error(Code.NO_SOLUTION, message, origin=condition.origin, hint=hint))


def _check_python(session: Session, path: str, requires_python: str | None) -> None:
    if not requires_python or session.options.has("ignore-requires-python"):
        return
    version = session.target.version
    alternatives = requires_python.split("||")
    if any(supports_python(text, version) for text in alternatives):
        return
    is_too_new = any(is_only_too_new(text, version) for text in alternatives)
    if is_too_new and session.layers.settings.adapt:
        session.reporter.report(ignored_python_bound(path, requires_python, version))
        return
    message = f"{path} requires Python {requires_python}, not {version}"
    fix = Fix(FixKind.RELAX, "--adapt ignores the upper bound") if is_too_new else None
    finding = error(Code.NO_SOLUTION, message, hint=_other_target_hint(session))
    raise PolicyError(replace(finding, fix=fix))


def _other_target_hint(session: Session) -> str:
    if session.options.machine.get("python-version"):
        return "choose another target with --python-version or the setting lock-python-version"
    return "choose another interpreter with --python"
