"""`check --resolve`: look into the dependencies of a file's lines."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.adapt.changes import Changes
from accelpin.adapt.resolving import adapt
from accelpin.config.layers import COMMON, Layers
from accelpin.config.options import Options
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.findings import Code, Finding, Origin
from accelpin.models.reporter import FindingCollector
from accelpin.models.requirements import Change, Request, missing_path
from accelpin.models.rules import Platform
from accelpin.models.target import TargetPython
from accelpin.operations.offers import open_offers
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import Offers
from accelpin.repository import IndexRepository, new_reader, open_repository
from accelpin.resolution.resolver import resolve
from accelpin.runtime import Runtime
from accelpin.session import Session, create_session, with_pip_configuration


class DependencyChecker:
    """Resolves requests for an empty environment, with one session for each platform."""

    def __init__(
        self,
        *,
        runtime: Runtime,
        options: Options,
        layers: Layers,
        interpreter: TargetPython,
        may_build: bool,
        cleanup: ExitStack,
    ) -> None:
        self._runtime = runtime
        self._options = options
        self._layers = layers
        self._interpreter = interpreter
        self._may_build = may_build
        self._cleanup = cleanup
        self._sessions: dict[str, Session] = {}

    def new_reader(self, platform: Platform) -> RequestReader:
        return new_reader(self._session(platform))

    def offers(self, request: Request, platform: Platform) -> Offers:
        """Return the vendor's builds of denied names that the request's indexes have."""
        return open_offers(lambda: self._repository(self._session(platform), request).problem)

    def check(
        self, request: Request, known: Sequence[Finding], platform: Platform
    ) -> list[Finding]:
        """Resolve the lines that have no `known` error. Raises if a source or a build fails."""
        session = self._session(platform)
        failed = {finding.origin for finding in known if finding.is_error}
        try:
            with session.reporter.activity("Resolving"):
                findings = self._resolve(session, _without(request, failed))
        except PolicyError as exc:
            findings = [*session.reporter.findings, *exc.findings]
        # An --override that matches nothing here may be meant for another file or part.
        return [f for f in findings if f.is_error or f.code is not Code.USAGE]

    def adapt(self, request: Request, changes: Changes, platform: Platform) -> list[Change]:
        """Return the changes of --adapt, leaving out the lines that it cannot make installable."""
        session = self._session(platform)
        remaining = _without(request, ())
        while True:
            try:
                _, made = adapt(self._repository(session, remaining).problem, changes)
                break
            except AccelpinError as exc:  # `check` has reported it
                rest = _without(remaining, {f.origin for f in exc.findings if f.is_error})
            if rest == remaining:
                made = list(changes)
                remaining = Request()
                break
            remaining = rest
        # Only the source can tell which version of its packages to write.
        resolved = {line.origin for line in (*remaining.requirements, *remaining.constraints)}
        return [
            change
            for change in made
            if change.origin in resolved
            or change.new is None
            or not session.policy.binding(change.package or "")
        ]

    def _resolve(self, session: Session, request: Request) -> list[Finding]:
        repository = self._repository(session, request)
        problem = repository.problem
        if session.platform.name == COMMON:
            problem = replace(problem, assumed_present=self._all_stack_names())
        resolution = resolve(problem)
        local = [(package, file) for package, file in resolution.files if file.is_local_wheel]
        wheels = repository.prepare(local, resolution)
        findings = [*session.reporter.findings, *resolution.findings]
        findings += [finding for wheel in wheels for finding in wheel.findings]
        origins = {str(name): package.origin for name, package in resolution.packages.items()}
        return [
            replace(finding, origin=finding.origin or origins.get(finding.package or ""))
            for finding in findings
            if finding.code is not Code.LIMIT_OVERRIDDEN  # the offline check reports it
        ]

    def _repository(self, session: Session, request: Request) -> IndexRepository:
        return open_repository(session, request, may_build=self._may_build)

    def _all_stack_names(self) -> frozenset[NormalizedName]:
        policies = (Policy(self._layers.rules(name), {}) for name in self._layers.platforms)
        return frozenset(name for policy in policies for name in policy.row_members)

    def _session(self, platform: Platform) -> Session:
        """Return the platform's session, with a reporter that collects findings from now on."""
        if platform.name not in self._sessions:
            runtime = self._collecting()
            self._sessions[platform.name] = create_session(
                runtime,
                with_pip_configuration(runtime, self._options, self._interpreter),
                layers=self._layers,
                platform=platform,
                interpreter=self._interpreter,
                cleanup=self._cleanup,
            )
        return replace(self._sessions[platform.name], runtime=self._collecting())

    def _collecting(self) -> Runtime:
        return replace(self._runtime, reporter=FindingCollector(self._runtime.reporter))


def _without(request: Request, origins: Collection[Origin | None]) -> Request:
    """Return the request without the lines at these origins, and without paths that are missing."""
    return Request(
        requirements=tuple(
            line
            for line in request.requirements
            if line.origin not in origins and not missing_path(line)
        ),
        constraints=tuple(line for line in request.constraints if line.origin not in origins),
        options=tuple(option for option in request.options if option.origin not in origins),
        project=request.project,
    )
