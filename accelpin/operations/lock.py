"""Lock: resolve for each platform and target, and write or check the lock files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from accelpin.config.arguments import Arguments
from accelpin.filesystem import write_all
from accelpin.index.readers import SharedReaders
from accelpin.interrupts import deferred_interrupts
from accelpin.lockfile import markers, output
from accelpin.lockfile.agreement import Outcome, agree
from accelpin.lockfile.compare import differences, keep_reasons, upgraded_names
from accelpin.lockfile.completeness import lost_requirements
from accelpin.lockfile.create import lock_metadata, locked_packages
from accelpin.lockfile.merge import merged
from accelpin.lockfile.output import STDOUT
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.lock import Lock
from accelpin.models.values import entity
from accelpin.operations.lock_files import LockJob, LockOptions, plan_locks
from accelpin.operations.lock_inputs import (
    changed_inputs,
    dropped_arguments,
    record_inputs,
    unchecked_inputs,
)
from accelpin.operations.lock_targets import LockTarget, check_same_machine, open_targets
from accelpin.reporting.text import count
from accelpin.runtime import Runtime
from accelpin.session import find_interpreter

__all__ = ["LockOptions", "LockResult", "PlatformLock", "lock"]

_WITHOUT_CHECK = "run the same command without --check"
_WITHOUT_OFFLINE = "run the same command without --check and --offline"

_Targets = Sequence[LockTarget]


@entity
class PlatformLock:
    lock: Lock
    text: str  # empty with --check
    differences: tuple[str, ...] | None  # from the lock that it replaces; None if there is none
    is_offline_check: bool = False  # only its inputs and the rules were compared


@entity
class LockResult:
    locks: tuple[PlatformLock, ...]  # with --check, those that are up to date
    failures: tuple[AccelpinError, ...]  # if there is one, no lock was written
    failed_targets: str = ""  # if the run has several
    notes: tuple[Finding, ...] = ()  # to show last, such as how far the targets agree


def lock(runtime: Runtime, arguments: Arguments, lock_options: LockOptions) -> LockResult:
    """Write nothing unless every target can be locked.

    It takes the arguments as they were written, because each lock records them.
    """
    groups = plan_locks(runtime, arguments, lock_options)
    with ExitStack() as cleanup:
        result = _LockRun(runtime, lock_options, groups, cleanup).run()
    if not (result.failures or lock_options.check):
        _write_all(result.locks)
    return result


def _write_all(locks: Iterable[PlatformLock]) -> None:
    files = {
        Path(item.lock.file): item.text.encode(errors="surrogateescape")
        for item in locks
        if item.lock.file != STDOUT
    }
    with deferred_interrupts():
        write_all(files)


class _LockRun:
    """Goes on after a failure, so that one run reports every target that has one."""

    def __init__(
        self,
        runtime: Runtime,
        options: LockOptions,
        groups: Sequence[Sequence[LockJob]],
        cleanup: ExitStack,
    ) -> None:
        self._runtime = runtime
        self._options = options
        self._groups = groups
        self._cleanup = cleanup
        self._jobs = [job for group in groups for job in group]
        self._interpreter = find_interpreter(runtime, self._jobs[0].layers)
        self._targets: dict[LockJob, _Targets] = {}
        self._failures: list[tuple[AccelpinError, _Targets]] = []
        self._notes: list[Finding] = []

    def run(self) -> LockResult:
        existing = [job.existing.read(None) for job in self._jobs if job.existing]
        upgraded = upgraded_names(existing, self._options.upgrade_packages)
        for job in self._jobs:
            try:
                self._targets[job] = self._open(job)
            except AccelpinError as exc:
                self._failures.append((exc, ()))
        for targets in self._targets.values():
            for target in targets:
                target.read_existing(None if self._options.upgrade else upgraded)

        locks = []
        for group in self._groups:
            jobs = [job for job in group if job in self._targets]
            for job in filter(self._is_checked_offline, jobs):
                locks += self._attempt(self._check_offline, job)
            locks += self._lock_group([job for job in jobs if not self._is_checked_offline(job)])
        self._report_failures()
        failed = [target for _, targets in self._failures for target in targets]
        return LockResult(
            locks=() if self._failures and not self._options.check else tuple(locks),
            failures=tuple(failure for failure, _ in self._failures),
            failed_targets=self._describe(failed) if self._has_several_targets else "",
            notes=tuple(dict.fromkeys(self._notes)),
        )

    @property
    def _has_several_targets(self) -> bool:
        return sum(map(len, self._targets.values())) > 1

    def _open(self, job: LockJob) -> _Targets:
        if self._options.check and job.existing is None:
            message = f"{job.path} does not exist"
            hint = _WITHOUT_OFFLINE if job.layers.settings.offline else _WITHOUT_CHECK
            raise PolicyError(error(Code.STALE_LOCK, message, hint=hint))
        image_stack = self._options.image_stack or bool(job.metadata and job.metadata.image)
        targets = open_targets(
            self._runtime,
            job,
            interpreter=self._interpreter,
            image_stack=image_stack,
            cleanup=self._cleanup,
        )
        if not self._options.check:
            check_same_machine(targets)
        if image_stack and not self._is_checked_offline(job):
            for target in targets:
                target.session = target.session.with_image_stack()
        return targets

    def _is_checked_offline(self, job: LockJob) -> bool:
        """A lock that does not record its inputs is resolved from the cache instead."""
        return self._options.check and job.layers.settings.offline and job.recorded is not None

    def _attempt(self, step: Callable[[LockJob], PlatformLock], job: LockJob) -> list[PlatformLock]:
        try:
            return [step(job)]
        except AccelpinError as exc:
            self._failures.append((exc, ()))
            return []

    def _check_offline(self, job: LockJob) -> PlatformLock:
        assert job.existing
        targets = self._targets[job]
        for target in targets:
            target.read_inputs(targets[0])
        lost = []
        for target in targets:
            session = target.session
            if target.existing and not session.options.has("only-deps"):
                lines = target.request.requirements
                lost += lost_requirements(session.policy, target.existing, lines)
        if changes := changed_inputs(targets) or list(dict.fromkeys(lost)):
            raise _stale(job, changes, _WITHOUT_OFFLINE)
        self._runtime.reporter.report(*unchecked_inputs(targets[0]))
        return PlatformLock(job.existing.read(None), "", (), is_offline_check=True)

    def _lock_group(self, jobs: Sequence[LockJob]) -> list[PlatformLock]:
        """Resolve the targets of locks that have the same inputs, and make them agree."""
        targets = [target for job in jobs for target in self._targets[job]]
        readers = SharedReaders([target.session.target.tags for target in targets])
        failed = set()
        for target in targets:
            target.session = replace(target.session, shared_readers=readers)
            try:
                target.read_inputs(targets[0])
                target.resolve()
            except AccelpinError as exc:
                self._failures.append((exc, [target]))
                failed.add(target.job)
        if self._failures and not self._options.check:
            return []
        targets = [target for target in targets if target.job not in failed]
        outcome = agree(targets)
        self._notes += self._agreement_notes(outcome)
        locks = []
        for job in jobs:
            if job not in failed:
                locks += self._attempt(lambda job: self._finish(job, outcome), job)
        return locks

    def _finish(self, job: LockJob, outcome: Outcome[LockTarget]) -> PlatformLock:
        targets = self._targets[job]
        parts = []
        findings: dict[Finding, list[LockTarget]] = {}
        for target in targets:
            part, about_files = _lock_of(target, outcome)
            parts.append((target.session.target, part))
            for finding in (*target.resolution.findings, *about_files):
                findings.setdefault(finding, []).append(target)
        new = merged(parts)
        changes = None
        if job.existing:
            pairs = [(target.existing, part) for target, (_, part) in zip(targets, parts)]
            changes = tuple(differences(job.existing.read(None), pairs))
        if self._options.check:
            if changes:
                raise _stale(job, changes, _WITHOUT_CHECK)
            self._warn_of_changed_inputs(job)
            return PlatformLock(new, "", ())

        first = targets[0]
        inputs, about_inputs = record_inputs(targets, new)
        text, warnings = output.render(
            new, first.request.variables, first.resolved.repository.sources.given, inputs
        )
        reported = [
            finding if len(found) >= len(targets) else self._naming(finding, found)
            for finding, found in findings.items()
        ]
        self._runtime.reporter.report(*reported, *warnings, *about_inputs)
        self._notes += dropped_arguments(job, inputs)
        return PlatformLock(new, text, changes)

    def _warn_of_changed_inputs(self, job: LockJob) -> None:
        if job.recorded and (changes := changed_inputs(self._targets[job])):
            message = "its packages are still right, but `lock --check --offline` would fail"
            origin = Origin(job.path)
            self._runtime.reporter.report(
                warning(Code.STALE_LOCK, message, *changes, origin=origin, hint=_WITHOUT_CHECK)
            )

    def _agreement_notes(self, outcome: Outcome[LockTarget]) -> Iterator[Finding]:
        if outcome.held_back:
            details = []
            for (name, version, newest), targets in sorted(outcome.held_back.items()):
                details.append(f"{name} {version} instead of {newest} ({self._describe(targets)})")
            number = len({name for name, _, _ in outcome.held_back})
            message = f"older versions of {count(number, 'package')} make the targets agree"
            yield note(Code.HELD_BACK, message, *details)
        if outcome.exceptions:
            details = [
                f"{name} {version}: {self._describe(targets)}"
                for name, by_version in outcome.exceptions.items()
                for version, targets in by_version.items()
            ]
            packages = count(len(outcome.exceptions), "package")
            message = f"the targets have different versions of {packages}"
            hint = None
            if outcome.has_locked_exceptions:
                hint = "locked versions are kept; -U, or -P NAME, looks for a common one again"
            yield note(Code.VERSIONS_DIFFER, message, *details, hint=hint)

    def _report_failures(self) -> None:
        """Show a finding once, with all the targets that it is about."""
        targets_of: dict[Finding, list[LockTarget]] = {}
        for failure, targets in self._failures:
            for finding in failure.findings:
                targets_of.setdefault(finding, []).extend(targets)
        for failure, _ in self._failures:
            findings = [self._naming(finding, targets_of[finding]) for finding in failure.findings]
            self._runtime.reporter.report_failure(type(failure)(*map(self._with_hint, findings)))

    def _with_hint(self, finding: Finding) -> Finding:
        """The user has not typed the path of a recorded input, and so cannot correct it."""
        locks = [Origin(job.path) for job in self._jobs if job.recorded]
        if finding.code is not Code.UNREADABLE_FILE or finding.origin not in locks:
            return finding
        hint = "restore that file, or give the inputs again, as in `accelpin lock -r FILE`"
        return replace(finding, hint=hint)

    def _naming(self, finding: Finding, targets: _Targets) -> Finding:
        if not (targets and self._has_several_targets):
            return finding
        return replace(finding, details=(*finding.details, f"target: {self._describe(targets)}"))

    def _describe(self, some: _Targets) -> str:
        """Name some targets, as in "musa; ascend with Python 3.10"."""
        accels = [targets[0].session.platform.name for targets in self._targets.values()]
        phrases = []
        for accel, (job, targets) in zip(accels, self._targets.items()):
            chosen = [target.environment for target in targets if target in some]
            if not chosen:
                continue
            name = job.path if accels.count(accel) > 1 else accel
            which = markers.describe(chosen, [target.environment for target in targets])
            phrases.append(name if len(chosen) == len(targets) else f"{name} with {which}")
        return "; ".join(phrases)


def _lock_of(target: LockTarget, outcome: Outcome[LockTarget]) -> tuple[Lock, list[Finding]]:
    """Return the lock for one target, and what inspecting its files has found."""
    session = target.session
    repository = target.resolved.repository
    resolution = target.resolution
    packages, findings = locked_packages(repository, resolution, target.kept)
    reasons = []
    for (name, version, newest), targets in outcome.held_back.items():
        if target in targets:
            message = f"{name} {version} is used instead of {newest}, so that the targets agree"
            reasons.append(note(Code.HELD_BACK, message, package=name))
    metadata = lock_metadata(
        repository.problem,
        replace(resolution, findings=(*resolution.findings, *reasons)),
        session.options.machine,
        session.runtime.secrets,
    )
    lock = Lock(target.job.path, metadata, packages)
    return keep_reasons(lock, target.existing, target.kept), findings


def _stale(job: LockJob, changes: Sequence[str], hint: str) -> PolicyError:
    message = "this lock is out of date"
    return PolicyError(
        error(Code.STALE_LOCK, message, *changes, origin=Origin(job.path), hint=hint)
    )
