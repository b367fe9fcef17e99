"""Lock: resolve for each platform, and write or check its lock file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from accelpin.config.layers import Layers
from accelpin.config.options import Options
from accelpin.config.platforms import choose_platform, each_platform, with_sdk
from accelpin.config.settings import load_layers
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.remembered import remembered_platforms
from accelpin.filesystem import write
from accelpin.inputs.formats import detect_format
from accelpin.inputs.formats.base import LockFormat
from accelpin.lockfile import output
from accelpin.lockfile.compare import differences, keep_reasons, kept_packages
from accelpin.lockfile.create import lock_metadata, locked_packages
from accelpin.lockfile.output import DEFAULT_PATH, STDOUT
from accelpin.models.errors import AccelpinError, PolicyError, UsageError, usage_error
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.requirements import Request
from accelpin.models.values import entity, frozen
from accelpin.operations.resolve import (
    Resolved,
    read_request,
    require_input,
    resolve_lock,
    resolve_request,
)
from accelpin.operations.rules import detect_platform
from accelpin.runtime import Runtime
from accelpin.session import (
    Session,
    create_session,
    find_interpreter,
    lock_selection,
    open_lock_file,
    with_pip_configuration,
)

_WITHOUT_CHECK = "run the same command without --check"


@frozen
class LockOptions:
    output: str | None = None
    check: bool = False
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    image_stack: bool = False


@entity
class PlatformLock:
    lock: Lock
    text: str  # empty with --check
    differences: tuple[str, ...]  # from the lock that it replaces


@entity
class LockResult:
    locks: tuple[PlatformLock, ...]
    failures: tuple[AccelpinError, ...]  # if there is one, no lock was written


@entity
class _Output:
    accel: str | None  # None if the platform is to be detected
    path: str
    existing: Lock | None


def lock(runtime: Runtime, options: Options, lock_options: LockOptions) -> LockResult:
    """Write nothing unless every platform can be locked."""
    require_input(options)
    layers = load_layers(options.settings, runtime.environ)
    locks = []
    failures = []
    for target in _outputs(runtime, options, lock_options, layers):
        try:
            if lock_options.check and target.existing is None:
                message = f"{target.path} does not exist"
                raise PolicyError(error(Code.STALE_LOCK, message, hint=_WITHOUT_CHECK))
            with ExitStack() as cleanup:
                session = _open_session(runtime, options, layers, target, cleanup)
                locks.append(_lock_platform(session, lock_options, target))
        except AccelpinError as exc:
            runtime.reporter.report_failure(exc)
            failures.append(exc)
    if failures:
        return LockResult((), tuple(failures))
    for result in locks:
        if not lock_options.check and result.lock.file != STDOUT:
            write(Path(result.lock.file), result.text.encode(errors="surrogateescape"))
    return LockResult(tuple(locks), ())


def _outputs(
    runtime: Runtime, options: Options, lock_options: LockOptions, layers: Layers
) -> Sequence[_Output]:
    names = [platform.name for platform in each_platform(layers)]
    if lock_options.output == STDOUT and lock_options.check:
        raise usage_error("--check needs a file", "name the lock with -o")
    input_files = [file.value for file in (*options.inputs.files, *options.inputs.constraints)]
    paths = output.paths(lock_options.output, names)
    is_input = os.path.realpath(DEFAULT_PATH) in map(os.path.realpath, input_files)
    if lock_options.output is None and is_input and len(names) < 2:
        name = names[0] if names else detect_platform(runtime, layers).name
        paths = {name: output.own_path(DEFAULT_PATH, name)}  # `sync` prefers this name
    outputs = []
    for accel, path in paths.items():
        output.check_writable(path, input_files)
        may_discard = lock_options.upgrade and accel is not None and not lock_options.check
        existing = _read_existing(runtime, path, may_discard)
        outputs.append(_Output(accel, path, existing))
    return outputs


def _read_existing(runtime: Runtime, path: str, may_discard: bool) -> Lock | None:
    if path == STDOUT or not os.path.isfile(path) or not os.path.getsize(path):
        return None
    from accelpin.lockfile.reader import LockFile, NewerLockFormatError  # slow to import

    try:
        return LockFile(path, runtime.variables).read(None)
    except UsageError as exc:
        if may_discard:
            return None
        if isinstance(exc, NewerLockFormatError):
            raise
        hint = "fix the file; or overwrite it with -U, giving --accel, --sdk and the target again"
        raise UsageError(*(replace(finding, hint=hint) for finding in exc.findings)) from None


def _open_session(
    runtime: Runtime, options: Options, layers: Layers, target: _Output, cleanup: ExitStack
) -> Session:
    """What the options do not give comes from the existing lock, and only then from the machine."""
    metadata = target.existing.metadata if target.existing else None
    if metadata and target.accel not in (None, metadata.accel):
        metadata = None
    if metadata:
        options = replace(options, machine={**metadata.target, **options.machine})
        options = replace(options, default_as_of=metadata.as_of)
    interpreter = find_interpreter(runtime, layers)
    machine = None if options.machine else Machine(runtime.environ)
    if metadata and metadata.accel in layers.platforms:
        setting = layers.setting("accel")
        reason = setting[1] if setting else target.path
        platform = with_sdk(layers, metadata.accel, reason, None, metadata.sdk, target.path)
    elif target.accel:
        (platform,) = (p for p in each_platform(layers, machine) if p.name == target.accel)
    else:
        search_path = interpreter.search_path
        remembered = remembered_platforms(search_path)
        platform = choose_platform(
            layers, machine, lambda: scan(search_path), remembered=remembered
        )
    return create_session(
        runtime,
        with_pip_configuration(runtime, options, interpreter),
        layers=layers,
        platform=platform,
        interpreter=interpreter,
        cleanup=cleanup,
    )


def _resolve(
    session: Session, path: str, kept: Sequence[LockedPackage], *, adapt: bool
) -> tuple[Request, Resolved]:
    """Resolve the requirements, or take the packages of the lock that is the input."""
    inputs = session.options.inputs
    # Hashed requirements can be combined with others, like any requirements file.
    is_lock = any(isinstance(detect_format(file.value), LockFormat) for file in inputs.files)
    lock_file = open_lock_file(session.runtime, inputs) if is_lock else None
    if lock_file is None:
        request = read_request(session)
        lines = (*request.requirements, *request.constraints)
        output.check_not_input(path, {line.origin.file for line in lines})
        return request, resolve_request(session, request, kept, adapt=adapt)
    adapt = adapt or session.layers.settings.adapt
    selection = lock_selection(inputs, adapt)
    given = lock_file.read(session.target, selection)
    session = replace(session, lock=given, lock_request=lock_file.request(selection))
    return session.lock_request, resolve_lock(session, given, adapt=adapt)


def _lock_platform(session: Session, lock_options: LockOptions, target: _Output) -> PlatformLock:
    existing = target.existing
    metadata = existing.metadata if existing else None
    has_image = metadata and metadata.image and metadata.accel == session.platform.name
    if lock_options.image_stack or has_image:
        session = session.with_image_stack()
    kept = []
    if existing and not lock_options.upgrade:
        kept = kept_packages(existing, lock_options.upgrade_packages)
    rewrites = metadata.rewrites if metadata else ()
    was_adapted = any(rewrite.code == Code.ADAPTED.value for rewrite in rewrites)

    request, resolved = _resolve(session, target.path, kept, adapt=was_adapted)
    repository = resolved.repository
    packages, findings = locked_packages(repository, resolved.resolution, kept)
    metadata = lock_metadata(
        repository.problem, resolved.resolution, session.options.machine, session.runtime.secrets
    )
    new = keep_reasons(Lock(target.path, metadata, packages), existing, kept)
    changed = tuple(differences(existing, new)) if existing else ()
    if lock_options.check:
        if changed:
            message = "this lock is out of date"
            origin = Origin(target.path)
            raise PolicyError(
                error(Code.STALE_LOCK, message, *changed, origin=origin, hint=_WITHOUT_CHECK)
            )
        return PlatformLock(new, "", ())
    text, warnings = output.render(new, request.variables, repository.sources.given)
    session.reporter.report(*resolved.resolution.findings, *findings, *warnings)
    return PlatformLock(new, text, changed)
