"""The session: a run's configuration, target, platform and policy, built once and not changed."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import field, replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.cache.store import Cache
from accelpin.config.layers import Layers
from accelpin.config.options import InputOptions, Options
from accelpin.config.platforms import choose_platform, with_installed_sdk
from accelpin.config.settings import cache_directory, load_layers
from accelpin.environment import cross_target
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import InstalledFiles, scan
from accelpin.environment.interpreter import find_target
from accelpin.environment.pip_config import pip_settings
from accelpin.environment.pip_runner import Pip
from accelpin.environment.remembered import remembered_platforms
from accelpin.inputs.formats import detect_format
from accelpin.install.access import EnvironmentAccess, access_environment
from accelpin.install.destination import Destination
from accelpin.install.environment_lock import SCRATCH_PREFIX, EnvironmentLock
from accelpin.models.errors import AccelpinError, PolicyError, UsageError
from accelpin.models.findings import Code, error, warning
from accelpin.models.lock import Lock, LockSelection
from accelpin.models.reporter import Reporter
from accelpin.models.requirements import Request
from accelpin.models.rules import Platform
from accelpin.models.target import (
    EMPTY_ENVIRONMENT,
    PROJECT_VENV,
    Environment,
    InstalledPackage,
    TargetPython,
)
from accelpin.models.urls import SafeUrl
from accelpin.models.values import entity
from accelpin.policy.provenance import classify
from accelpin.policy.rules import Policy
from accelpin.runtime import Runtime

if TYPE_CHECKING:
    from accelpin.index.readers import SharedReaders
    from accelpin.lockfile.reader import LockFile


class Access(Enum):
    """What an operation does with the installed packages."""

    IGNORE = "ignore"  # resolve as if the environment were empty
    READ = "read"
    CHANGE = "change"


@entity
class Session:
    runtime: Runtime
    options: Options  # with pip's settings filled in
    layers: Layers
    platform: Platform
    policy: Policy
    interpreter: TargetPython  # runs pip and builds
    target: TargetPython  # differs from the interpreter if the options describe another machine
    destination: Destination
    cache: Cache
    scratch: Path
    cleanup: ExitStack  # unwound when the operation ends
    environment: Environment = EMPTY_ENVIRONMENT
    sees_installed: bool = False
    will_change: bool = False
    environment_lock: EnvironmentLock | None = None
    lock: Lock | None = None  # set if the request is a lock file
    lock_request: Request = Request()  # the index options in that file, or its project's settings
    # The metadata that builds have given, so that a later request does not build again.
    built_headers: dict[SafeUrl, str] = field(default_factory=dict)
    shared_readers: SharedReaders | None = None  # set if the run has several targets

    @property
    def reporter(self) -> Reporter:
        return self.runtime.reporter

    @property
    def pip(self) -> Pip:
        return Pip(self.interpreter, self.runtime.environ, self.scratch)

    @property
    def is_cross(self) -> bool:
        """Whether the target is another machine."""
        return bool(self.options.machine)

    def with_installed(self, installed: Mapping[NormalizedName, InstalledPackage]) -> Session:
        """Return a session in which these packages are installed."""
        other_stacks = {}
        for name in self.layers.platforms if installed else ():
            if name not in self.policy.rules.same_hardware and not self.layers.extends_another(
                name
            ):
                other_stacks[name] = self.layers.detect_rule(name).packages
        stack = classify(self.policy, installed, InstalledFiles(), other_stacks)
        environment = Environment(installed, stack, self.layers.settings.upgrade_stack)
        return replace(self, environment=environment)

    def with_inputs(self, runtime: Runtime, options: Options) -> Session:
        """Return a session for another request, with what is installed at this moment."""
        session = replace(self, runtime=runtime, options=options)
        if options.inputs != self.options.inputs:
            session = replace(session, lock=None, lock_request=Request())
            if lock_file := open_lock_file(runtime, options.inputs):
                selection = lock_selection(options.inputs, self.layers.settings.adapt)
                lock = lock_file.read(self.target, selection)
                session = replace(session, lock=lock, lock_request=lock_file.request(selection))
        if not self.sees_installed:
            return session
        return _with_relevant(session, scan(self.destination.search_path))

    def with_image_stack(self) -> Session:
        """Return a session in which the vendor's packages, and no others, count as installed."""
        if self.is_cross:
            message = "--image-stack cannot look at another machine"
            hint = (
                "run it in the image, without --platform or --python-version; "
                "if an existing lock has those targets, name another file with -o"
            )
            raise UsageError(error(Code.USAGE, message, hint=hint))
        everything = self.with_installed(scan(self.target.search_path)).environment
        environment = replace(everything, upgrade_stack=False).only_kept_stack()
        if not environment.stack:
            message = f"{self.target.python} has no vendor packages for {self.platform.name}"
            hint = "run the command in the image, or start a new lock without --image-stack"
            raise UsageError(error(Code.BAD_TARGET, message, hint=hint))
        return replace(self, environment=environment)

    def for_target(self, machine: Mapping[str, tuple[str, ...]]) -> Session:
        """Return the session for the machine that options such as --platform describe."""
        target = cross_target.with_target_options(self.interpreter, machine)
        return replace(
            self,
            options=replace(self.options, machine=machine),
            target=target,
            policy=Policy(self.policy.rules, target.markers),
        )

    def for_this_machine(self) -> Session:
        """Return the session in which to build, when the target is another machine."""
        return replace(
            self,
            options=replace(self.options, machine={}),
            target=self.interpreter,
            policy=Policy(self.policy.rules, self.interpreter.markers),
            environment=EMPTY_ENVIRONMENT,
        )


@contextmanager
def open_session(runtime: Runtime, options: Options, access: Access) -> Iterator[Session]:
    """Find the target and the platform, and read what is installed.

    With Access.CHANGE the environment stays locked until the block ends.
    """
    layers = load_layers(options.settings, runtime.environ)
    interpreter = find_interpreter(runtime, layers, options.project_venv)
    lock_file = open_lock_file(runtime, options.inputs)
    if lock_file and lock_file.metadata and access is Access.IGNORE and not options.machine:
        options = replace(options, machine=dict(lock_file.metadata.target))
    lock = None
    selection = lock_selection(options.inputs, layers.settings.adapt)
    if lock_file:
        target = cross_target.with_target_options(interpreter, options.machine)
        lock = lock_file.read(target, selection)
    if access is Access.CHANGE and options.machine:
        message = (
            "cannot install for another machine, which --platform or a similar option describes"
        )
        hint = "add --dry-run, or use lock or download; the accelerator is chosen with --accel"
        raise UsageError(error(Code.USAGE, message, hint=hint))

    options = with_pip_configuration(runtime, options, interpreter)
    destination = destination_of(options, interpreter, runtime.environ)
    with ExitStack() as cleanup:
        entered = cleanup.enter_context(
            access_environment(destination, runtime.reporter, changing=access is Access.CHANGE)
        )
        sees_installed = access is not Access.IGNORE and not options.machine
        installed = scan(destination.search_path) if sees_installed else {}

        def packages_for_detection() -> Mapping[NormalizedName, InstalledPackage]:
            # Detect the platform from installed packages, even when the resolver ignores them.
            return installed if sees_installed or lock else scan(destination.search_path)

        machine = None if options.machine else Machine(runtime.environ)
        remembered = remembered_platforms(destination.search_path)
        layers, platform = _platform_for(
            lock,
            layers,
            partial(
                choose_platform,
                machine=machine,
                installed=packages_for_detection,
                remembered=remembered,
            ),
        )
        session = create_session(
            runtime,
            options,
            layers=layers,
            platform=with_installed_sdk(layers, platform, installed),
            interpreter=interpreter,
            cleanup=cleanup,
        )
        runtime.reporter.report(*entered.findings)
        if entered.lock and not options.build.no_clean:
            entered.lock.record_holder(session.scratch)
        session = replace(
            _with_relevant(replace(session, destination=destination), installed),
            sees_installed=sees_installed,
            will_change=access is Access.CHANGE and not options.install.dry_run,
            environment_lock=entered.lock,
            lock=lock,
            lock_request=lock_file.request(selection) if lock_file else Request(),
        )
        try:
            yield session
        except AccelpinError as exc:
            exc.platform = session.platform.name
            raise


@contextmanager
def open_environment(
    runtime: Runtime, options: Options, changing: bool, announce: bool = False
) -> Iterator[EnvironmentAccess]:
    """Find and lock the environment, for an operation that needs no platform."""
    layers = load_layers(options.settings, runtime.environ)
    interpreter = find_interpreter(runtime, layers, options.project_venv)
    if announce:
        runtime.reporter.starting(None, interpreter, is_cross=False)
    options = with_pip_configuration(runtime, options, interpreter)
    destination = destination_of(options, interpreter, runtime.environ)
    with access_environment(destination, runtime.reporter, changing) as access:
        if changing:
            destination.check_writable()
        runtime.reporter.report(*access.findings)
        yield access


def create_session(
    runtime: Runtime,
    options: Options,
    *,
    layers: Layers,
    platform: Platform,
    interpreter: TargetPython,
    cleanup: ExitStack,
) -> Session:
    """Return a session for a platform that is already chosen, with an empty environment."""
    reporter = runtime.reporter
    target = cross_target.with_target_options(interpreter, options.machine)
    reporter.starting(platform, target, is_cross=bool(options.machine))
    rules, findings = layers.effective(platform.name)
    reporter.report(*findings)
    _, sdk_origin = layers.sdk(platform.name) or (None, None)
    if platform.sdk is None and sdk_origin == "--sdk" and layers.is_for_one_platform:
        message = f"--sdk has no effect: the packages for {platform.name} do not depend on an SDK"
        reporter.report(warning(Code.USAGE, message, hint="check --accel, or remove --sdk"))
    if options.network.progress_bar == "off":
        reporter.hide_progress()
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX))
    if options.build.no_clean:
        reporter.info(f"Build directories are kept in {scratch}")
    else:
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    return Session(
        runtime=runtime,
        options=options,
        layers=layers,
        platform=platform,
        policy=Policy(rules, target.markers),
        interpreter=interpreter,
        target=target,
        destination=destination_of(options, interpreter, runtime.environ),
        cache=_open_cache(runtime, options, layers, scratch),
        scratch=scratch,
        cleanup=cleanup,
    )


def find_interpreter(
    runtime: Runtime, layers: Layers, project_venv: str | None = None
) -> TargetPython:
    """Run the target interpreter, to learn its version, tags and paths."""
    stated = (project_venv, PROJECT_VENV) if project_venv else layers.settings.python
    return find_target(stated, runtime.environ, runtime.probe)


def with_pip_configuration(runtime: Runtime, options: Options, target: TargetPython) -> Options:
    """Fill in the options from the settings that the target's pip would read."""
    return options.with_pip_settings(pip_settings(target.prefix, runtime.environ, options.isolated))


def destination_of(
    options: Options, interpreter: TargetPython, environ: Mapping[str, str]
) -> Destination:
    install = options.install
    if install.require_virtualenv and not interpreter.is_virtual:
        message = f"a virtual environment is required, and {interpreter.python} is not in one"
        raise UsageError(error(Code.BAD_TARGET, message, hint="activate one, or pass --python"))
    return Destination(
        interpreter,
        environ,
        user=bool(install.user),
        directory=install.target,
        prefix=install.prefix,
        root=install.root,
        break_system_packages=install.break_system_packages,
    )


def _with_relevant(
    session: Session, installed: Mapping[NormalizedName, InstalledPackage]
) -> Session:
    """As in pip, --target gets every dependency. But it never hides the vendor's packages."""
    session = session.with_installed(installed)
    if session.destination.directory is None:
        return session
    relevant = {
        name: package
        for name, package in installed.items()
        if session.destination.contains(package) or session.environment.kept(name)
    }
    return session.with_installed(relevant)


def _platform_for(
    lock: Lock | None, layers: Layers, choose: Callable[..., Platform]
) -> tuple[Layers, Platform]:
    """With --adapt, the settings in a lock for another platform do not count."""
    with_lock = layers.with_lock(lock) if lock else layers
    try:
        return with_lock, choose(with_lock, lock=lock)
    except PolicyError:
        if not (lock and layers.settings.adapt):
            raise
    return layers, choose(layers)


def lock_selection(inputs: InputOptions, is_adapting: bool) -> LockSelection:
    """Return which of a lock's packages the options ask for."""
    return LockSelection(
        extras=tuple(map(canonicalize_name, inputs.extras)),
        groups=tuple(map(canonicalize_name, inputs.groups)),
        with_default_groups=not inputs.no_default_groups,
        with_project=not inputs.no_install_project,
        is_lenient=is_adapting,
    )


def open_lock_file(runtime: Runtime, inputs: InputOptions) -> LockFile | None:
    """Parse the lock that the inputs name, if they name one. Raises UsageError."""
    paths = [file.value for file in inputs.files if detect_format(file.value).is_lock]
    if not paths:
        return None
    has_other_groups = any(":" in group for group in inputs.groups)
    if inputs.count - len(inputs.groups) > 1 or inputs.constraints or has_other_groups:
        message = f"{paths[0]} is a lock, which cannot be combined with other requirements"
        hint = "install the rest with a second command, or lock everything together"
        raise UsageError(error(Code.USAGE, message, hint=hint))
    from accelpin.lockfile.reader import LockFile  # slow to import

    return LockFile(paths[0], runtime.variables)


def _open_cache(runtime: Runtime, options: Options, layers: Layers, scratch: Path) -> Cache:
    if not layers.settings.no_cache_dir and not options.network.no_cache:
        directory = cache_directory(layers)
        try:
            return Cache(directory, runtime.secrets)
        except OSError as exc:
            message = f"cannot use the cache in {directory}: {exc.strerror}; continuing without it"
            runtime.reporter.report(warning(Code.CACHE_UNUSABLE, message, hint="pass --cache-dir"))
    return Cache(scratch, runtime.secrets, is_temporary=True)
