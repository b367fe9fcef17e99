"""Check: find the lines that would break an install, in every file and for every platform.

The platform is never detected: a CI runner has none, and a laptop's could let a CUDA line pass.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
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
from accelpin.inputs.formats import Part, add_local_projects, detect_format
from accelpin.inputs.repository_names import with_denied_names
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import AccelpinError, UsageError, usage_error
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, Severity, error, warning
from accelpin.models.lock import LockSelection
from accelpin.models.requirements import Change, Request, RequirementLine, missing_path
from accelpin.models.rules import Platform
from accelpin.models.target import EMPTY_ENVIRONMENT, TargetPython
from accelpin.models.values import entity, frozen
from accelpin.operations.check_files import InputFile, select_files, without_included
from accelpin.operations.check_log import FindingLog
from accelpin.operations.offers import open_offers
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import Offers
from accelpin.runtime import Runtime

if TYPE_CHECKING:
    from accelpin.adapt.files import FileEdit
    from accelpin.lockfile.reader import LockFile
    from accelpin.operations.check_resolve import DependencyChecker

ANY_PLATFORM = Platform(COMMON, "")
# The resolver has better information on these than the offline check.
_SUPERSEDED = (Code.NO_ROW, Code.ADVICE, Code.ALLOWED, Code.PROVIDED)
_CONVERTIBLE = (
    Code.DENIED_PACKAGE,
    Code.FOREIGN_BUILD,
    Code.WRONG_SOURCE,
    Code.COMPANION,
    Code.LIMIT_OVERRIDDEN,
)
_MOST_FIX_ROUNDS = 5


@frozen
class CheckOptions:
    paths: tuple[str, ...]  # files and directories; none means the working directory
    resolve: bool = False
    build: bool = False
    ignore_unknown: bool = False

    @classmethod
    def from_arguments(cls, arguments: Arguments) -> CheckOptions:
        return cls(
            paths=arguments.positional,
            resolve=arguments.has("resolve"),
            build=arguments.has("build"),
            ignore_unknown=arguments.has("ignore-unknown"),
        )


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
        checker.add(check_options)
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
    """Checks the files of one run."""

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
        self._log = FindingLog(layers)
        self._changes: list[Change] = []
        self._checked_platforms: dict[Platform, None] = {}

    def add(self, options: CheckOptions) -> None:
        files = select_files(
            options.paths,
            ignore_unknown=options.ignore_unknown,
            layers=self._layers,
            environ=self._runtime.environ,
            log=self._log,
        )
        for file in without_included([self._read(file) for file in files]):
            try:
                if file.format and file.format.is_lock:
                    self._check_lock(file)
                for part in file.parts:
                    self._check_part(file, part)
            except AccelpinError as exc:
                self._log.add_failure(exc, file.path)

    def result(self) -> CheckResult:
        log = self._log
        findings = log.reported()
        edits: tuple[FileEdit, ...] = ()
        if self._with_edits:
            from accelpin.adapt.files import fixes  # a plain check does not need it

            edits = tuple(fixes(log.wanted(self._changes, findings)))
        return CheckResult(
            findings=tuple(findings),
            texts=log.texts,
            platforms=tuple(self._checked_platforms),
            target=self._target,
            suppressed=log.suppressed,
            failure_status=log.failure_status,
            edits=edits,
        )

    def _read(self, file: InputFile) -> InputFile:
        """Return a file with its format and its parts, as far as they can be read."""
        parts = []
        try:
            file_format = detect_format(file.path)
            file = replace(file, format=file_format)
            if file_format.is_lock:
                return file
            for part in file_format.parts(file.path, self._new_reader):
                self._log.add_texts(part.reader.texts, file)
                has_no_deps = any(option.name == "no-deps" for option in part.options)
                if not self._dependencies and not has_no_deps:
                    add_local_projects(part.reader)
                    self._log.add_texts(part.reader.texts, file)
                parts.append(part)
        except AccelpinError as exc:
            self._log.add_failure(exc, file.path)
        return replace(file, parts=tuple(parts))

    def _policy(self, layers: Layers, platform: Platform) -> Policy:
        self._checked_platforms[platform] = None
        key = (layers, platform.name)
        if key not in self._policies:
            rules, findings = layers.effective(platform.name)
            self._log.add(map(_own_setting_as_note, findings), "")
            self._policies[key] = Policy(rules, self._target.markers)
        return self._policies[key]

    def _new_reader(self) -> RequestReader:
        if self._dependencies:
            return self._dependencies.new_reader(self._platforms[0])
        return RequestReader(self._runtime.variables, None)

    def _check_lock(self, input_file: InputFile) -> None:
        """A lock of accelpin's is checked for its own target and platform."""
        from accelpin.lockfile.reader import LockFile  # slow to import

        path = input_file.path
        file = LockFile(path, self._runtime.variables)
        self._log.add_texts({path: file.lines}, input_file)
        metadata = file.metadata
        layers = self._layers
        platforms = self._platforms
        if metadata:
            lock = file.read(self._target if self._is_target_given else None)
            parts = [(LockSelection(), lock)]
            if not layers.settings.rules_file:
                layers = layers.with_lock(lock)
            given = [platform.name for platform in self._given_platforms]
            if metadata.accel not in (given or layers.platforms):
                message = f"this lock is only for {metadata.accel}"
                hint = f"add --accel {metadata.accel}"
                # A project for several platforms has a lock for each of them.
                report = warning if input_file.is_discovered else error
                self._log.add([report(Code.LOCK_MISMATCH, message, hint=hint)], path)
                return
            platforms = [with_sdk(layers, metadata.accel, path, None, metadata.sdk, path)]
        else:
            parts = list(file.parts(self._target_of(file), layers.value("exclude-extras") or ()))
        for selection, lock in parts:
            extra = selection.extras[0] if selection.extras else None
            group = selection.groups[0] if selection.groups else None
            part = Part(RequestReader({}, None), extra=extra, group=group)
            lines = tuple(
                replace(package.as_requirement(), url=package.url) for package in lock.packages
            )
            self._log.add(_missing_paths(Request(lines)), path)
            for platform in platforms:
                policy = self._policy(layers, platform)
                checker = RequirementChecker(policy, platform.sdk, offers=open_offers())
                findings = [
                    *checker.lock(lock, is_trusted=not self._layers.settings.rules_file),
                    *checker.request(Request(options=file.request().options)),
                ]
                findings += _local_wheels(checker, lines, findings, with_dependencies=False)
                if not metadata:
                    findings = [_with_conversion_hint(f, path, platform) for f in findings]
                self._log.add(findings, path, platform.name, part)

    def _target_of(self, file: LockFile) -> TargetPython:
        """Unless a target is given, a lock is checked for a Python that it supports."""
        if self._is_target_given:
            file.read(self._target, LockSelection(is_lenient=True))  # it may be for another one
            return self._target
        version = file.nearest_python(self._target.version)
        return cross_target.with_target_options(self._target, {"python-version": [str(version)]})

    def _check_part(self, file: InputFile, part: Part) -> None:
        path = file.path
        written = part.request()
        if any(f.is_error and f.origin == COMMAND_LINE for f in written.findings):
            raise UsageError(*written.findings)
        self._log.add(_missing_paths(written, part.created_later), path)
        is_excluded = self._log.is_excluded(part)
        for platform in self._platforms:
            policy = self._policy(self._layers, platform)
            request = with_denied_names(written, policy.denial, policy.repository_aliases)
            if request.constraints:
                request = self._without_other_uv_settings(request, platform)
            if request == Request(findings=written.findings):
                continue
            offers = self._offers(request, platform)
            checker = RequirementChecker(
                policy, platform.sdk, requested=request.requirements, offers=offers
            )
            findings = [*request.findings[len(written.findings) :], *checker.request(request)]
            if self._dependencies and not is_excluded:
                try:
                    deeper = self._dependencies.check(request, findings, platform)
                    findings = [f for f in findings if f.code not in _SUPERSEDED] + deeper
                except AccelpinError as exc:
                    self._log.add_failure(exc, path, platform.name)
            else:
                findings += _local_wheels(checker, request.requirements, findings)
            findings = _with_conda_command_hints(findings, request)
            self._log.add(findings, path, platform.name, part)
            if self._with_edits and not is_excluded:
                self._changes += self._adapt(request, policy, platform)
                self._changes += _source_fixes(request, policy, platform)

    def _without_other_uv_settings(self, request: Request, platform: Platform) -> Request:
        """Settings from `configure uv` for one of the project's platforms count only for that."""
        from accelpin.uv_settings.generated import generated_settings  # only constraints need it

        listed, _ = self._layers.without_command_line().listed_platforms()
        others = {*listed, *(other.name for other in self._given_platforms)} - {platform.name}
        for settings in generated_settings(request):
            if settings.accel in others:
                request = settings.removed_from(request)
        return request

    def _offers(self, request: Request, platform: Platform) -> Offers:
        return self._dependencies.offers(request, platform) if self._dependencies else open_offers()

    def _adapt(self, request: Request, policy: Policy, platform: Platform) -> Iterable[Change]:
        """With --resolve, the sources say where a pin can move; otherwise the known rows do."""
        from accelpin.adapt.offline import Adapter  # a plain check does not need it

        offers = self._offers(request, platform)
        adapter = Adapter(policy, platform.sdk, EMPTY_ENVIRONMENT, edits_files=True, offers=offers)
        request = adapter.request(request)
        is_one_platform = len(self._given_platforms) == 1
        if self._dependencies and is_one_platform:
            return self._dependencies.adapt(request, adapter.changes, platform)
        adapter.fit_to_rows(request, move=is_one_platform)
        return adapter.changes


def _source_fixes(request: Request, policy: Policy, platform: Platform) -> Iterable[Change]:
    from accelpin.adapt.projects import source_fixes  # a plain check does not need it

    return source_fixes(policy, platform.sdk, request)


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


def _with_conda_command_hints(findings: list[Finding], request: Request) -> list[Finding]:
    """Only an environment file has a `pip:` section to which a package can move."""
    in_commands = {
        line.origin for line in request.conda if not line.origin.file.endswith((".yml", ".yaml"))
    }
    hint = "leave it out of conda's packages, and install it with accelpin"
    return [
        replace(finding, hint=hint)
        if finding.origin in in_commands and finding.code in (Code.WRONG_SOURCE, Code.FOREIGN_BUILD)
        else finding
        for finding in findings
    ]


def _with_conversion_hint(finding: Finding, path: str, platform: Platform) -> Finding:
    """`lock` writes a new file beside another tool's lock, which the gate would still find."""
    if finding.code not in _CONVERTIBLE:
        return finding
    accel = "PLATFORM" if platform is ANY_PLATFORM else platform.name
    hint = (
        f"convert it with `accelpin lock --accel {accel} --adapt -r {shlex.quote(path)}`,"
        f" and leave the original out of `check` with --exclude {shlex.quote(path)}"
    )

    def with_allow(name: str | None) -> str:
        return f"{hint}; or pass --allow {name}" if finding.code is Code.DENIED_PACKAGE else hint

    group_hint = with_allow("NAME") if finding.group_hint else finding.group_hint
    return replace(finding, hint=with_allow(finding.package), group_hint=group_hint)


def _own_setting_as_note(finding: Finding) -> Finding:
    """A team's own setting is not a fault, unless the host's rules overrule it."""
    if finding.code is Code.RULE_LOCKED:
        return finding
    return replace(finding, severity=Severity.NOTE)


def _missing_paths(request: Request, created_later: Collection[Origin] = ()) -> Iterator[Finding]:
    """Yield the request's findings. A path may exist only later: a submodule, or a CI artifact."""
    for finding in request.findings:
        is_path = finding.code is Code.MISSING_PATH
        yield replace(finding, severity=Severity.NOTE) if is_path else finding
    for line in request.requirements:
        missing = missing_path(line)
        if missing and line.url and line.origin not in created_later:
            is_outside = os.path.relpath(line.url.path).startswith("..") or "file:" in line.text
            yield replace(missing, severity=Severity.WARNING if is_outside else Severity.NOTE)
