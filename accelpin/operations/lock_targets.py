"""The targets of one lock: a session for each, and its solution."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from accelpin.config.layers import Layers
from accelpin.config.platforms import choose_platform, with_sdk
from accelpin.environment.cross_target import assumed_target, with_target_options
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.remembered import remembered_platforms
from accelpin.inputs.formats import detect_format
from accelpin.inputs.formats.base import LockFormat
from accelpin.lockfile import markers, output
from accelpin.lockfile.agreement import Versions
from accelpin.lockfile.arguments import can_be_repeated
from accelpin.lockfile.targets import TARGET_SETTINGS, TargetOptions, each_target, locked_targets
from accelpin.models.errors import OperationError, PolicyError, UsageError, usage_error
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, Origin, error, suggest
from accelpin.models.lock import Lock, LockedPackage, LockSelection
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Request
from accelpin.models.rules import Platform
from accelpin.models.target import TargetPython
from accelpin.operations.lock_files import LockJob
from accelpin.operations.resolve import Resolved, read_request, resolve_lock, resolve_request
from accelpin.resolution.problem import Problem
from accelpin.runtime import Runtime
from accelpin.session import (
    Session,
    create_session,
    lock_selection,
    open_lock_file,
    with_pip_configuration,
)


class LockTarget:
    """One platform, machine and Python. It implements the Target of `lockfile.agreement`."""

    resolved: Resolved  # set by `resolve`

    def __init__(self, job: LockJob, session: Session) -> None:
        self.job = job
        self.session = session
        self.environment = markers.environment_of(session.target.markers)
        self.request = Request()
        self.existing: Lock | None = None  # what the existing lock has for this target
        self.kept: list[LockedPackage] = []
        self.locked: Versions = {}
        metadata = job.model
        rewrites = metadata.rewrites if metadata else ()
        was_adapted = any(rewrite.code == Code.ADAPTED.value for rewrite in rewrites)
        self._adapt = was_adapted or session.layers.settings.adapt

    @property
    def resolution(self) -> Resolution:
        return self.resolved.resolution

    @property
    def problem(self) -> Problem:
        return self.resolved.repository.problem

    def read_existing(self, upgraded: frozenset[str] | None) -> None:
        """Keep the locked versions, except those of the `upgraded` names. None stands for all."""
        file = self.job.existing
        if file is None:
            return
        environments = [t.environment for t in file.metadata.each_target] if file.metadata else []
        is_locked = self.environment in environments
        if is_locked and len(environments) > 1:
            lock = file.read(self.session.target, LockSelection(is_lenient=True, is_survey=True))
        else:
            lock = file.read(None)  # a new target starts from the versions of the others
        self.existing = lock if is_locked else None
        if upgraded is not None:
            self.kept = [package for package in lock.packages if package.name not in upgraded]
        if is_locked:
            self.locked = {p.name: p.version for p in self.kept if p.version}

    def read_inputs(self, first: LockTarget) -> None:
        """Read the requirements, or the lock that is the input.

        A pipe can be read only once, so what the run's `first` target has read from it is reused.
        """
        if first is not self and not can_be_repeated(self.job.arguments.options):
            if first.request == Request():
                raise usage_error("an input cannot be read for each target", "save it in a file")
            self.request = first.request
            return
        session = self.session
        inputs = session.options.inputs
        # Hashed requirements can be combined with others, like any requirements file.
        is_lock = any(isinstance(detect_format(file.value), LockFormat) for file in inputs.files)
        lock_file = open_lock_file(session.runtime, inputs) if is_lock else None
        if lock_file is None:
            self.request = read_request(session)
            lines = (*self.request.requirements, *self.request.constraints)
            output.check_not_input(self.job.path, {line.origin.file for line in lines})
            return
        output.check_not_input(self.job.path, [lock_file.path])
        selection = lock_selection(inputs, self._adapt)
        given = lock_file.read(session.target, selection)
        self.request = lock_file.request(selection)
        self.session = replace(session, lock=given, lock_request=self.request)

    def resolve(self) -> None:
        """Find the target's own solution. Raises AccelpinError."""
        session = self.session
        if session.lock:
            self.resolved = resolve_lock(session, session.lock, adapt=self._adapt)
        else:
            self.resolved = resolve_request(session, self.request, self.kept, adapt=self._adapt)

    def resolve_again(self, preferred: Versions) -> None:
        if self.session.lock:
            return  # its versions are given
        entries = {package.name: package for package in self.kept}
        for name, version in preferred.items():
            if name not in entries or entries[name].version != version:
                entries[name] = LockedPackage(name, version, FileKind.WHEEL, None, None)
        try:
            self.resolved = resolve_request(
                self.session, self.request, list(entries.values()), adapt=self._adapt
            )
        except PolicyError:
            pass  # the earlier solution stays
        except OperationError as exc:
            # A source that fails ends the run, or the result would depend on luck.
            if any(f.is_error and f.code is not Code.BUILD_FAILED for f in exc.findings):
                raise


def open_targets(
    runtime: Runtime,
    job: LockJob,
    *,
    interpreter: TargetPython,
    image_stack: bool,
    cleanup: ExitStack,
) -> list[LockTarget]:
    """What the options and settings do not give comes from the existing lock, then the machine."""
    layers = job.layers
    options = job.options
    earlier = job.model
    if earlier:
        options = replace(options, default_as_of=earlier.as_of)
    accel = job.accel
    if accel is None and earlier and earlier.accel in layers.platforms:
        accel = earlier.accel
    described = {
        **locked_targets(earlier.each_target if earlier else ()),
        **({} if image_stack else _configured(layers, accel)),
        **options.machine,
    }
    platform = _platform(runtime, job, accel, interpreter, is_cross=bool(described))
    if accel is None and not image_stack:
        described = {**described, **_configured(layers, platform.name), **options.machine}

    first, *others = each_target(interpreter, described)
    session = create_session(
        runtime,
        with_pip_configuration(runtime, replace(options, machine=first), interpreter),
        layers=layers,
        platform=platform,
        interpreter=interpreter,
        cleanup=cleanup,
    )
    targets = [LockTarget(job, session)]
    for machine in others:
        targets.append(LockTarget(job, session.for_target(machine)))
        runtime.reporter.starting(None, targets[-1].session.target, is_cross=True)
    if others and job.path.endswith(".txt"):
        message = f"{job.path} can hold only one target, as it has hashed requirements"
        raise usage_error(message, "write pylock.toml; or give one --platform and --python-version")
    return targets


def check_same_machine(targets: Sequence[LockTarget]) -> None:
    """Refuse to put the lock for one machine in the place of another machine's."""
    job = targets[0].job
    if job.metadata is None or not job.options.machine.get("platform"):
        return
    before = {markers.machine_of(target.environment) for target in job.metadata.each_target}
    after = {markers.machine_of(target.environment) for target in targets}
    if before.isdisjoint(after):
        machines = " and ".join(sorted(before))
        message = f"{job.path} is the lock for {machines}; refusing to overwrite it"
        hint = "give --platform for each machine; or name another file with -o, or delete that one"
        raise usage_error(message, hint)


def _configured(layers: Layers, accel: str | None) -> TargetOptions:
    """Return the targets that the settings give for a platform."""
    options = {}
    for option, key in TARGET_SETTINGS.items():
        by_platform, where = layers.setting(key) or ({}, "")
        for name, values in by_platform.items():
            for value in values:
                _check_setting(option, value, Origin(where))
            if name and name not in layers.platforms:
                message = f"{key}: there is no platform named {name!r}"
                hint = suggest(name, layers.platforms)
                raise UsageError(error(Code.INVALID_RULE, message, origin=Origin(where), hint=hint))
        if values := by_platform.get(accel) or by_platform.get(""):
            options[option] = values
    return options


def _check_setting(option: str, value: str, origin: Origin) -> None:
    try:
        with_target_options(assumed_target(), {option: [value]})
    except UsageError as exc:
        message = f"{TARGET_SETTINGS[option]} is invalid: {value!r}"
        hint = exc.findings[0].hint
        raise UsageError(error(Code.INVALID_RULE, message, origin=origin, hint=hint)) from None


def _platform(
    runtime: Runtime, job: LockJob, accel: str | None, interpreter: TargetPython, *, is_cross: bool
) -> Platform:
    layers = job.layers
    machine = None if is_cross else Machine(runtime.environ)
    if accel is None:
        search_path = interpreter.search_path
        remembered = remembered_platforms(search_path)
        return choose_platform(layers, machine, lambda: scan(search_path), remembered=remembered)
    if accel not in layers.platforms:
        message = f"this lock is for {accel}, which no rule here defines"
        hint = "pass --rules with the file that defines it"
        raise UsageError(error(Code.LOCK_MISMATCH, message, origin=Origin(job.path), hint=hint))
    named, where = layers.listed_platforms()
    reason = where if accel in named else job.path
    if job.metadata:
        return with_sdk(layers, accel, reason, None, job.metadata.sdk, job.path)
    return with_sdk(layers, accel, reason, machine)
