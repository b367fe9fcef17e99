"""Which locks one run writes or checks, and the options for each."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.config.arguments import Arguments
from accelpin.config.keys import SETTINGS
from accelpin.config.layers import Layers
from accelpin.config.options import Options, read_options, with_requirements
from accelpin.config.platforms import each_platform
from accelpin.config.settings import command_line_settings, load_layers
from accelpin.inputs.formats import detect_format
from accelpin.inputs.text import read_head, read_text
from accelpin.lockfile import output
from accelpin.lockfile.arguments import recorded_options, recorded_requirements, with_variables
from accelpin.lockfile.output import DEFAULT_PATH, STDOUT
from accelpin.lockfile.targets import TARGET_SETTINGS
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, Origin, error, warning
from accelpin.models.lock import LockInputs, LockMetadata, NewerLockFormatError
from accelpin.models.values import entity, frozen
from accelpin.operations.rules import detect_platform
from accelpin.runtime import Runtime

if TYPE_CHECKING:
    from accelpin.lockfile.reader import LockFile

# With `--check --rules FILE`, a lock cannot loosen those rules.
_LOOSENING_OPTIONS = ("allow", "override", "source")
# A host may lock these settings, so what a lock records of them counts as the project's.
_PROJECT_SETTINGS = frozenset(SETTINGS) - {"rules"}


@frozen
class LockOptions:
    output: str | None = None
    check: bool = False
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    image_stack: bool = False


@entity
class LockJob:
    """One lock file to write or to check."""

    accel: str | None  # None if it is the existing lock's, or else to be detected
    path: str
    existing: LockFile | None
    arguments: Arguments  # those that were given, after those that the lock records
    options: Options
    layers: Layers
    sibling: LockFile | None = None  # the lock that a new one takes its inputs from

    @property
    def recorded(self) -> LockInputs | None:
        """The inputs that the existing lock records."""
        return self.existing.inputs if self.existing else None

    @property
    def metadata(self) -> LockMetadata | None:
        """What the existing lock says, if it is accelpin's and for this platform."""
        metadata = self.existing.metadata if self.existing else None
        return metadata if metadata and self.accel in (None, metadata.accel) else None

    @property
    def model(self) -> LockMetadata | None:
        """The metadata whose targets, date and --adapt hold, unless others are given."""
        return self.sibling.metadata if self.sibling else self.metadata


def plan_locks(
    runtime: Runtime, arguments: Arguments, lock_options: LockOptions
) -> list[list[LockJob]]:
    """Return the locks, in groups that have the same inputs. Raises UsageError."""
    if lock_options.output == STDOUT and lock_options.check:
        raise usage_error("--check needs a file", "name the lock with -o")
    options = with_requirements(read_options("lock", arguments), arguments.positional)
    layers = load_layers(options.settings, runtime.environ)
    given = LockJob(None, "", None, arguments, options, layers)
    if options.inputs.count:
        groups = [list(_for_given_inputs(runtime, given, lock_options))]
    else:
        groups = _for_recorded_inputs(runtime, given, lock_options)
    output.check_distinct([job.path for group in groups for job in group])
    return groups


def _for_given_inputs(
    runtime: Runtime, given: LockJob, lock_options: LockOptions
) -> Iterator[LockJob]:
    names = [platform.name for platform in each_platform(given.layers)]
    inputs = given.options.inputs
    input_files = [file.value for file in (*inputs.files, *inputs.constraints)]
    paths = output.paths(lock_options.output, names)
    if lock_options.output is None and DEFAULT_PATH in paths.values():
        accel = names[0] if names else None
        if _is_default_taken(runtime, accel, input_files):
            accel = accel or detect_platform(runtime, given.layers).name
            paths = {accel: output.own_path(DEFAULT_PATH, accel)}  # `sync` prefers this name
    for accel, path in paths.items():
        output.check_writable(path, input_files)
        may_discard = lock_options.upgrade and accel is not None and not lock_options.check
        existing = _open_existing(runtime, path, may_discard)
        other = existing.metadata.accel if existing and existing.metadata else None
        if accel and other not in (None, accel) and not lock_options.check:
            message = f"{path} is the lock for {other}; refusing to overwrite it"
            raise usage_error(message, "name another file with -o, or delete that one")
        yield replace(given, accel=accel, path=path, existing=existing)


def _is_default_taken(runtime: Runtime, accel: str | None, input_files: Sequence[str]) -> bool:
    """Whether pylock.toml is an input, another platform's lock or another tool's."""
    if os.path.realpath(DEFAULT_PATH) in map(os.path.realpath, input_files):
        return True
    existing = _open_existing(runtime, DEFAULT_PATH, may_discard=True)
    if existing is None:
        return False
    return existing.metadata is None or accel not in (None, existing.metadata.accel)


def _open_existing(runtime: Runtime, path: str, may_discard: bool) -> LockFile | None:
    if path == STDOUT or not os.path.isfile(path) or not os.path.getsize(path):
        return None
    try:
        return _open(runtime, path)
    except UsageError as exc:
        if may_discard:
            return None
        if isinstance(exc, NewerLockFormatError):
            raise
        hint = _repair_hint(path)
        raise UsageError(*(replace(finding, hint=hint) for finding in exc.findings)) from None


def _repair_hint(path: str) -> str:
    with suppress(UsageError):
        if "\n<<<<<<< " in f"\n{read_text(path)}":
            command = f"git checkout --ours {shlex.quote(path)}"
            return f"it has a merge conflict; take one side, as with `{command}`, and lock again"
    return (
        "fix the file; or overwrite it with -U, "
        "giving the requirements, --accel, --sdk and the target again"
    )


def _open(runtime: Runtime, path: str) -> LockFile:
    from accelpin.lockfile.reader import LockFile  # slow to import

    file = LockFile(path, runtime.variables)
    file.read(None)  # these two raise if the file is damaged
    _ = file.inputs
    return file


def _for_recorded_inputs(
    runtime: Runtime, given: LockJob, lock_options: LockOptions
) -> list[list[LockJob]]:
    files = []
    for path in _find_locks(lock_options.output, given.layers.platforms):
        file = _open_existing(runtime, path, may_discard=False)
        if file and file.metadata:
            files.append(file)
    if not files:
        place = f"at {lock_options.output}" if lock_options.output else "in this directory"
        message = f"no requirement was given, and accelpin has no lock {place} to take them from"
        raise usage_error(message, "name a package, or pass -r requirements.txt")
    named = [platform.name for platform in each_platform(given.layers)]
    selected = [file for file in files if _accel(file) in named or not given.arguments.has("accel")]
    _require_inputs(selected)
    jobs = [_repeating(runtime, given, file, _accel(file), lock_options) for file in selected]

    # A platform of the project that has no lock yet gets one from the same inputs.
    _, where = given.layers.listed_platforms()
    may_add = where == "--accel" or (where == given.layers.project_file and not lock_options.output)
    for name in named if may_add else ():
        if name not in map(_accel, files):
            jobs.append(_added(runtime, given, files, name, lock_options))
    if where == given.layers.project_file:
        for file in selected:
            if _accel(file) not in named:
                message = f"this lock is for {_accel(file)}, which {where} does not list"
                hint = f"delete the lock, or add {_accel(file)} to the setting accel"
                origin = Origin(file.path)
                runtime.reporter.report(warning(Code.STALE_LOCK, message, origin=origin, hint=hint))
    if "" in given.options.settings.get("sdk", ()):  # one version cannot be for all platforms
        accels = tuple(dict.fromkeys(job.accel for job in jobs))
        each_platform(load_layers({**given.options.settings, "accel": accels}, runtime.environ))

    groups: dict[object, list[LockJob]] = {}
    for job in jobs:
        groups.setdefault(_inputs_of(job), []).append(job)
    return list(groups.values())


def _find_locks(named: str | None, platforms: Sequence[str]) -> list[str]:
    """Return the locks that -o stands for. Without it, those in the working directory."""
    if named == STDOUT:
        return []
    if named and not os.path.isdir(named):
        own_paths = [output.own_path(named, platform) for platform in platforms]
        return [named] if os.path.isfile(named) else list(filter(os.path.isfile, own_paths))
    paths = [os.path.join(named or "", name) for name in sorted(os.listdir(named or os.curdir))]
    by_target = {os.path.realpath(path): path for path in paths if _is_own_lock(path)}
    return list(by_target.values())


def _is_own_lock(path: str) -> bool:
    """Another tool's file is passed over, even if it is damaged. One of accelpin's never is."""
    if not path.endswith((".toml", ".txt")) or "accelpin" not in read_head(path):
        return False
    return detect_format(path).is_lock


def _accel(file: LockFile) -> str:
    assert file.metadata
    return file.metadata.accel


def _require_inputs(files: Sequence[LockFile]) -> None:
    errors = []
    for file in files:
        origin = Origin(file.path)
        if file.inputs is None:
            message = "this lock does not record its inputs"
            hint = f"give them once more, as in `accelpin lock -r FILE -o {file.path}`"
            errors.append(error(Code.USAGE, message, origin=origin, hint=hint))
            continue
        lock_directory = os.path.dirname(os.path.abspath(file.path))
        directory = os.path.normpath(os.path.join(lock_directory, file.inputs.directory))
        if os.path.realpath(directory) != os.path.realpath(os.curdir):
            message = f"this lock was made in {os.path.relpath(directory)}, where its paths start"
            hint = (
                f"run `accelpin lock -o {os.path.relpath(file.path, directory)}` there; "
                "or give the requirements again"
            )
            errors.append(error(Code.USAGE, message, origin=origin, hint=hint))
    if errors:
        raise UsageError(*errors)


def _repeating(
    runtime: Runtime, given: LockJob, file: LockFile, accel: str, lock_options: LockOptions
) -> LockJob:
    """Return the job that has a lock's recorded arguments, and then the given ones."""
    assert file.inputs
    words = with_variables(file.inputs.arguments, runtime.variables)
    try:
        recorded = list(recorded_options(words, Origin(file.path)))
    except ValueError as exc:
        raise file.damaged("inputs", exc) from None
    ignored = {name for name in TARGET_SETTINGS if given.arguments.has(name)}
    if given.layers.settings.rules_file:
        ignored.add("rules")
        ignored.update(_LOOSENING_OPTIONS if lock_options.check else ())
    if accel != _accel(file):
        ignored.add("sdk")
    recorded = [option for option in recorded if option.name not in ignored]
    settings = [option for option in recorded if option.name in _PROJECT_SETTINGS]
    others = [option for option in recorded if option.name not in _PROJECT_SETTINGS]

    requirements = recorded_requirements(words)
    options = read_options("lock", Arguments([*others, *given.arguments.options]))
    if not (options.inputs.count or requirements):
        raise file.damaged("inputs", ValueError("it has no requirement"))
    layers = given.layers
    if options.settings != given.options.settings:
        layers = load_layers(options.settings, runtime.environ)
    return LockJob(
        accel=accel,
        path=file.path,
        existing=file,
        arguments=Arguments([*recorded, *given.arguments.options], requirements),
        options=with_requirements(options, requirements),
        layers=layers.with_recorded(file.path, command_line_settings(Arguments(settings))),
    )


def _added(
    runtime: Runtime,
    given: LockJob,
    files: Sequence[LockFile],
    accel: str,
    lock_options: LockOptions,
) -> LockJob:
    """Return the job for a platform's first lock, which takes its inputs from the other locks."""
    _require_inputs(files)
    jobs = [_repeating(runtime, given, file, accel, lock_options) for file in files]
    jobs = [replace(job, existing=None, sibling=job.existing) for job in jobs]
    if lock_options.output or len(set(map(_inputs_of, jobs))) > 1:
        message = f"there is no lock for {accel}, so its inputs are not known"
        raise usage_error(message, f"give them once, as in `accelpin lock --accel {accel} -r FILE`")
    path = output.own_path(DEFAULT_PATH, accel)
    if os.path.exists(path):
        message = f"{path} is not the lock for {accel}; refusing to overwrite it"
        raise usage_error(message, "rename it, or delete it")
    return replace(jobs[0], path=path)


def _inputs_of(job: LockJob) -> object:
    """Locks from other files or of another date are meant to differ, and are not made to agree.

    One platform's lock may have an extra or a group that the others lack.
    """
    ignored = (*TARGET_SETTINGS, "sdk", "source", "extra", "group")
    options = [(o.name, o.value) for o in job.arguments.options if o.name not in ignored]
    as_of = job.model.as_of if job.model else None
    return frozenset(options), frozenset(job.arguments.positional), as_of
