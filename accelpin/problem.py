"""From a session and a request to the resolver's problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.config.indexes import PublicSources
from accelpin.config.library_rules import load_library_rules
from accelpin.models.files import FileKind
from accelpin.models.findings import Code
from accelpin.models.lock import LockedPackage
from accelpin.models.plan import Resolution
from accelpin.models.reporter import Reporter
from accelpin.models.requirements import Request, SelectionPreferences
from accelpin.resolution.problem import Preference, Problem, Repository
from accelpin.resolution.progress import SearchProgress
from accelpin.resolution.resolver import resolve
from accelpin.session import Session

if TYPE_CHECKING:
    from accelpin.resolution.project_sources import ProjectSources


def new_problem(
    session: Session,
    request: Request,
    *,
    repository: Repository,
    sources: PublicSources,
    locked: Sequence[LockedPackage],
    project: ProjectSources | None = None,
) -> Problem:
    """Return the problem that prefers the `locked` versions, and then those of --as-of."""
    finder = (*session.options.configured_finder, *session.options.finder, *request.options)
    preferred = {}
    for package in locked:
        if package.version:
            # In another tool's lock, an entry has no source.
            is_built = package.kind is FileKind.SDIST and package.source is not None
            preferred[package.name] = Preference(package.version, package.hashes, is_built=is_built)
    problem = Problem(
        policy=session.policy,
        repository=repository,
        environment=session.environment,
        python=session.target.version,
        sdk=session.platform.sdk,
        public=sources.public,
        primary=sources.primary,
        requirements=request.requirements,
        constraints=request.constraints,
        selection=SelectionPreferences.of(replace(request, options=finder)),
        preferred=preferred,
        library_rules=load_library_rules(session.policy.rules),
        project=project,
        repairs=session.options.repairs,
        is_repeat=session.options.is_repeat,
        progress=SearchProgress(session.reporter.info),
    )
    return replace(problem, as_of=_as_of(session, problem))


def _as_of(session: Session, problem: Problem) -> str | None:
    if session.lock:  # no version is chosen, but there may be builds
        return session.lock.metadata.as_of if session.lock.metadata else None
    setting = session.layers.value("as-of") or session.options.default_as_of
    if setting is None:
        return None
    from accelpin.as_of import choose_date  # only --as-of needs it

    date, finding = choose_date(
        setting,
        problem,
        directory=session.options.project_directory,
        environ=session.runtime.environ,
    )
    if finding:
        session.reporter.report(finding)
    return date


def installs_adapted_lock(session: Session) -> bool:
    """Whether the request is a lock that --adapt is given for, or has changed. Its builds adapt."""
    lock = session.lock
    if lock is None:
        return False
    rewrites = lock.metadata.rewrites if lock.metadata else ()
    return session.layers.settings.adapt or any(r.code == Code.ADAPTED.value for r in rewrites)


def solve_for_build(reporter: Reporter, problem: Problem) -> Resolution:
    """Resolve build requirements. With --adapt they are adapted, and the changes are reported."""
    if problem.adaptation is None:
        return resolve(problem)
    # Only --adapt needs these.
    from accelpin.adapt.changes import Changes
    from accelpin.adapt.resolving import adapt

    resolution, changes = adapt(problem, Changes())
    by_bounds = [finding for finding in resolution.findings if finding.change]
    reporter.report(*(change.finding for change in changes), *by_bounds)
    return resolution
