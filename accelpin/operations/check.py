"""Check: find the lines that would break an install, in every file and for every platform.

The platform is never detected: a CI runner has none, and a laptop's could let a CUDA line pass.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from accelpin.config.arguments import Arguments
from accelpin.config.layers import COMMON, Layers
from accelpin.config.options import Options
from accelpin.config.platforms import each_platform, with_sdk
from accelpin.config.settings import load_layers
from accelpin.environment import cross_target
from accelpin.inputs.formats import add_local_projects, detect_format, parts_of
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import AccelpinError, PolicyError, UsageError, usage_error
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, Severity, error
from accelpin.models.requirements import Change, Request, RequirementLine, missing_path
from accelpin.models.rules import Platform
from accelpin.models.target import EMPTY_ENVIRONMENT, TargetPython
from accelpin.models.values import entity, frozen
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rules import Policy
from accelpin.policy.suppressions import Suppressions, apply_severities
from accelpin.runtime import Runtime

if TYPE_CHECKING:
    from accelpin.adapt.files import FileEdit
    from accelpin.operations.check_resolve import DependencyChecker

ANY_PLATFORM = Platform(COMMON, "")
# The resolver has better information on these than the offline check.
_SUPERSEDED = (Code.NO_ROW, Code.ADVICE, Code.ALLOWED, Code.PROVIDED)
_MOST_FIX_ROUNDS = 5


@frozen
class CheckOptions:
    files: tuple[str, ...]
    resolve: bool = False
    build: bool = False

    @classmethod
    def from_arguments(cls, arguments: Arguments) -> CheckOptions:
        return cls(arguments.positional, arguments.has("resolve"), arguments.has("build"))


@entity
class CheckResult:
    findings: tuple[Finding, ...]  # in the order of the files and their lines
    texts: Mapping[str, Sequence[str]]  # the lines of each file that was read
    platforms: tuple[Platform, ...]
    target: TargetPython
    suppressed: int
    failure_status: int  # not 0 if something could not be checked at all
    edits: tuple[FileEdit, ...] = ()  # what --fix would write


def check(
    runtime: Runtime, options: Options, check_options: CheckOptions, with_edits: bool = False
) -> CheckResult:
    """Check the files. `with_edits` also works out what --fix would write."""
    if not check_options.files:
        hint = "for example: accelpin check --accel musa requirements.txt"
        raise usage_error("no file was given", hint)
    if check_options.build and not check_options.resolve:
        raise usage_error("--build needs --resolve", "pass both")
    layers = load_layers(options.settings, runtime.environ)
    platforms = each_platform(layers)
    if check_options.build or "python" in options.settings:
        from accelpin.environment.interpreter import find_target  # slow to import

        interpreter = find_target(layers.settings.python, runtime.environ)
    else:
        interpreter = cross_target.assumed_target()
    with ExitStack() as cleanup:
        dependencies = None
        if check_options.resolve:
            from accelpin.operations.check_resolve import DependencyChecker  # slow to import

            dependencies = DependencyChecker(
                runtime=runtime,
                options=options,
                layers=layers,
                interpreter=interpreter,
                may_build=check_options.build,
                cleanup=cleanup,
            )
        checker = _FileChecker(
            runtime=runtime,
            layers=layers,
            platforms=platforms,
            target=cross_target.with_target_options(interpreter, options.machine),
            is_target_given=bool(options.machine),
            dependencies=dependencies,
            with_edits=with_edits,
        )
        for path in dict.fromkeys(check_options.files):
            checker.add(path)
        return checker.result()


def fix(runtime: Runtime, options: Options, check_options: CheckOptions) -> CheckResult:
    """Edit and check again until nothing changes: one platform's fix may not suit the next."""
    from accelpin.filesystem import write

    result = check(runtime, options, check_options, with_edits=True)
    for _ in range(_MOST_FIX_ROUNDS):
        if not result.edits:
            break
        for edit in result.edits:
            write(Path(edit.file), edit.data)
        runtime.reporter.report(
            *(change.finding for edit in result.edits for change in edit.changes)
        )
        result = check(runtime, options, check_options, with_edits=True)
    return result


class _FileChecker:
    """Collects the findings of one run."""

    def __init__(
        self,
        *,
        runtime: Runtime,
        layers: Layers,
        platforms: Sequence[Platform],
        target: TargetPython,
        is_target_given: bool,
        dependencies: DependencyChecker | None,
        with_edits: bool,
    ) -> None:
        self._runtime = runtime
        self._layers = layers
        self._given_platforms = platforms
        self._platforms = platforms or [ANY_PLATFORM]
        self._target = target
        self._is_target_given = is_target_given
        self._dependencies = dependencies
        self._with_edits = with_edits
        self._policies: dict[tuple[Layers, str], Policy] = {}
        self._findings: dict[Finding, None] = {}  # in order, without repeats
        self._failures: list[Finding] = []  # no setting can lower these
        self._failure_status = 0
        self._changes: list[Change] = []
        self._texts: dict[str, Sequence[str]] = {}
        self._checked_platforms: dict[Platform, None] = {}

    def add(self, path: str) -> None:
        try:
            if detect_format(path).is_lock:
                self._check_lock(path)
            else:
                for reader in parts_of(path, self._new_reader):
                    self._check_requirements(path, reader)
        except AccelpinError as exc:
            self._record_failure(exc, path)

    def result(self) -> CheckResult:
        settings = self._layers.settings
        # With --rules, nothing in the files that are checked may weaken the check.
        honoured = not settings.rules_file if settings.excuses is None else settings.excuses
        suppressions = Suppressions(self._texts, honoured)
        counted = apply_severities(suppressions.applied(self._findings), settings.severity)
        findings = list(dict.fromkeys([*self._failures, *counted]))
        order = {file: position for position, file in enumerate(self._texts)}

        def position(finding: Finding) -> tuple[int, int]:
            origin = finding.origin
            return (order.get(origin.file, -1), origin.line or 0) if origin else (-1, 0)

        return CheckResult(
            findings=tuple(sorted(findings, key=position)),
            texts=self._texts,
            platforms=tuple(self._checked_platforms),
            target=self._target,
            suppressed=suppressions.used,
            failure_status=self._failure_status,
            edits=self._edits(findings, suppressions) if self._with_edits else (),
        )

    def _edits(
        self, findings: Sequence[Finding], suppressions: Suppressions
    ) -> tuple[FileEdit, ...]:
        """A line whose error the user has suppressed or lowered to a note is not edited."""
        from accelpin.adapt.files import fixes  # a plain check does not need it

        had_error = {finding.origin for finding in self._findings if finding.is_error}
        still_reported = {f.origin for f in findings if f.severity is not Severity.NOTE}
        accepted = had_error - still_reported
        changes = [
            change
            for change in self._changes
            if not suppressions.covers(change.origin) and change.origin not in accepted
        ]
        return tuple(fixes(changes))

    def _record(
        self, findings: Iterable[Finding], path: str, platform: Platform = ANY_PLATFORM
    ) -> list[Finding]:
        accel = None if platform.name == COMMON else platform.name
        recorded = []
        for finding in findings:
            origin = Origin(path) if finding.origin in (None, COMMAND_LINE) else finding.origin
            recorded.append(replace(finding, accel=accel, origin=origin))
        self._findings.update(dict.fromkeys(recorded))
        return recorded

    def _record_failure(
        self, exc: AccelpinError, path: str, platform: Platform = ANY_PLATFORM
    ) -> None:
        recorded = self._record(exc.findings, path, platform)
        if not isinstance(exc, PolicyError):
            self._failures += recorded
            self._failure_status = max(self._failure_status, exc.status)

    def _policy(self, layers: Layers, platform: Platform) -> Policy:
        self._checked_platforms[platform] = None
        key = (layers, platform.name)
        if key not in self._policies:
            rules, findings = layers.effective(platform.name)
            self._record(map(_own_setting_as_note, findings), "")
            self._policies[key] = Policy(rules, self._target.markers)
        return self._policies[key]

    def _new_reader(self) -> RequestReader:
        if self._dependencies:
            return self._dependencies.new_reader(self._platforms[0])
        return RequestReader(self._runtime.variables, None)

    def _check_lock(self, path: str) -> None:
        """A lock of accelpin's is checked for its own target and platform."""
        from accelpin.lockfile.reader import LockFile  # slow to import

        file = LockFile(path, self._runtime.variables)
        self._texts[path] = file.lines
        metadata = file.metadata
        lock = file.read(None if metadata and not self._is_target_given else self._target)
        layers = self._layers if self._layers.settings.rules_file else self._layers.with_lock(lock)
        platforms = self._platforms
        if metadata:
            given = [platform.name for platform in self._given_platforms]
            if metadata.accel not in (given or layers.platforms):
                message = f"this lock is only for {metadata.accel}"
                hint = f"add --accel {metadata.accel}"
                self._record([error(Code.LOCK_MISMATCH, message, hint=hint)], path)
                return
            platforms = [with_sdk(layers, metadata.accel, path, None, metadata.sdk, path)]
        lines = tuple(
            replace(package.as_requirement(), url=package.url) for package in lock.packages
        )
        self._record(_missing_paths(Request(lines)), path)
        for platform in platforms:
            checker = RequirementChecker(self._policy(layers, platform), platform.sdk)
            findings = [
                *checker.lock(lock),
                *checker.request(Request(options=file.request.options)),
            ]
            findings += _local_wheels(checker, lines, findings, with_dependencies=False)
            self._record(findings, path, platform)

    def _check_requirements(self, path: str, reader: RequestReader) -> None:
        if not self._dependencies:
            add_local_projects(reader)
        request = reader.request()
        self._texts.update(reader.texts)
        if any(f.is_error and f.origin == COMMAND_LINE for f in request.findings):
            raise UsageError(*request.findings)
        self._record(_missing_paths(request), path)
        for platform in self._platforms:
            policy = self._policy(self._layers, platform)
            checker = RequirementChecker(policy, platform.sdk, requested=request.requirements)
            findings = list(checker.request(request))
            if self._dependencies:
                try:
                    deeper = self._dependencies.check(request, findings, platform)
                    findings = [f for f in findings if f.code not in _SUPERSEDED] + deeper
                except AccelpinError as exc:
                    self._record_failure(exc, path, platform)
            else:
                findings += _local_wheels(checker, request.requirements, findings)
            self._record(findings, path, platform)
            if self._with_edits:
                self._changes += self._adapt(request, policy, platform)

    def _adapt(self, request: Request, policy: Policy, platform: Platform) -> Iterable[Change]:
        """With --resolve, the sources say where a pin can move; otherwise the known rows do."""
        from accelpin.adapt.offline import Adapter  # a plain check does not need it

        adapter = Adapter(policy, platform.sdk, EMPTY_ENVIRONMENT)
        request = adapter.request(request)
        is_one_platform = len(self._given_platforms) == 1
        if self._dependencies and is_one_platform:
            return self._dependencies.adapt(request, adapter.changes, platform)
        adapter.fit_to_rows(request, move=is_one_platform)
        return adapter.changes


def _local_wheels(
    checker: RequirementChecker,
    lines: Iterable[RequirementLine],
    known: Sequence[Finding],
    with_dependencies: bool = True,
) -> list[Finding]:
    """Evaluate the wheels on disk that the lines name, unless a line has an error already."""
    wheels = [
        line
        for line in lines
        if line.url and line.url.is_local and line.url.filename.endswith(".whl")
    ]
    if not wheels:
        return []
    from accelpin.operations.check_wheels import check_wheel  # slow to import

    failed = {finding.origin for finding in known if finding.is_error}
    return [
        finding
        for line in wheels
        if line.origin not in failed
        for finding in check_wheel(checker.evaluator, line, with_dependencies)
    ]


def _own_setting_as_note(finding: Finding) -> Finding:
    """A team's own setting is not a fault, unless the host's rules overrule it."""
    if finding.code is Code.RULE_LOCKED:
        return finding
    return replace(finding, severity=Severity.NOTE)


def _missing_paths(request: Request) -> Iterator[Finding]:
    """Yield the request's findings. A path may exist only later: a submodule, or a CI artifact."""
    for finding in request.findings:
        is_path = finding.code is Code.MISSING_PATH
        yield replace(finding, severity=Severity.NOTE) if is_path else finding
    for line in request.requirements:
        missing = missing_path(line)
        if missing and line.url:
            is_outside = os.path.relpath(line.url.path).startswith("..") or "file:" in line.text
            yield replace(missing, severity=Severity.WARNING if is_outside else Severity.NOTE)
