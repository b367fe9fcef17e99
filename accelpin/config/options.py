"""The typed options that operations take. A field's default means that it was not given."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from accelpin.config.arguments import Arguments, from_pip_settings
from accelpin.config.commands import COMMANDS
from accelpin.config.option_table import INDEXES, MACHINE, PIP, PIP_BY_NAME, VERSIONS
from accelpin.config.settings import command_line_settings
from accelpin.inputs.options import parse_setting
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error
from accelpin.models.plan import Repair
from accelpin.models.requirements import BuildSettings, Option
from accelpin.models.values import frozen

T = TypeVar("T")
_FINDER_OPTIONS = (
    *(spec.name for spec in (*PIP[INDEXES], *PIP[VERSIONS])),
    "no-deps",
    "only-deps",
    "require-hashes",
    "no-require-hashes",
    "force-reinstall",
    "ignore-installed",
)


@frozen
class InputOptions:
    """Where the requirements come from."""

    requirements: tuple[str, ...] = ()
    files: tuple[Option, ...] = ()
    constraints: tuple[Option, ...] = ()
    editables: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    no_default_groups: bool = False  # these two are for locks
    no_install_project: bool = False
    origin: Origin = COMMAND_LINE  # of `requirements` and `editables`

    @property
    def count(self) -> int:
        """How many things there are to install from."""
        kinds = (self.requirements, self.files, self.editables, self.groups, self.scripts)
        return sum(map(len, kinds))


@frozen
class NetworkOptions:
    retries: float | None = None
    timeout: float | None = None
    proxy: str | None = None
    no_proxy_env: bool = False
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    keyring_provider: str | None = None
    no_input: bool = False
    refresh_packages: tuple[str, ...] = ()
    no_cache: bool = False
    progress_bar: str | None = None


@frozen
class BuildOptions:
    no_isolation: bool = False
    config_settings: BuildSettings = ()
    source_directory: str | None = None
    constraints: tuple[Option, ...] = ()
    check_dependencies: bool = False
    no_clean: bool = False


@frozen
class InstallOptions:
    dry_run: bool = False
    report: str | None = None
    compile: bool | None = None
    no_warn_conflicts: bool = False
    require_virtualenv: bool = False
    break_system_packages: bool = False
    user: bool | None = None
    target: Path | None = None
    prefix: Path | None = None
    root: Path | None = None


@frozen
class Options:
    """What the commands have in common."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # by their keys in rule files
    inputs: InputOptions = InputOptions()
    network: NetworkOptions = NetworkOptions()
    build: BuildOptions = BuildOptions()
    install: InstallOptions = InstallOptions()
    machine: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # --platform and the like
    # Indexes and version choice. These stay in order, as requirements files add to them.
    finder: tuple[Option, ...] = ()
    configured_finder: tuple[Option, ...] = ()  # the same, from pip's settings
    isolated: bool = False
    accepted: frozenset[str] = frozenset()  # the keys of pip's settings that apply
    # These have no option of their own. An operation sets them.
    default_as_of: str | None = None  # used if no layer of settings has `as-of`
    project_directory: Path | None = None  # for relative requirements, and for `--as-of auto`
    project_venv: str | None = None  # the target, in place of the Python on PATH
    repairs: tuple[Repair, ...] = ()
    is_repeat: bool = False  # an earlier `setup` has installed the same request

    def has(self, finder_option: str) -> bool:
        """Whether a switch such as no-deps was given, or is in pip's settings."""
        return any(o.name == finder_option for o in (*self.configured_finder, *self.finder))

    def with_pip_settings(self, settings: Mapping[str, tuple[str, Origin]]) -> Options:
        """Fill in from pip's configuration what was not given."""
        configured = _read(from_pip_settings(settings, self.accepted))
        return replace(
            self,
            inputs=_merged(configured.inputs, self.inputs),
            network=_merged(configured.network, self.network),
            build=_merged(configured.build, self.build),
            install=_merged(configured.install, self.install),
            configured_finder=configured.finder,
        )

    def with_file_options(self, options: Iterable[Option]) -> Options:
        """Add the network options in requirements files, such as --trusted-host."""
        in_files = _read(Arguments([option for option in options if not option.inline]))
        return replace(self, network=_merged(self.network, in_files.network))


def read_options(command: str, arguments: Arguments) -> Options:
    """Return the typed options of a command line. Raises UsageError."""
    return replace(
        _read(arguments),
        settings=command_line_settings(arguments),
        accepted=frozenset(spec.name for spec in COMMANDS[command].specs),
    )


def _read(arguments: Arguments) -> Options:
    _refuse_unsupported(arguments)
    machine = {spec.name: arguments.values(spec.name) for spec in PIP[MACHINE]}
    return Options(
        inputs=InputOptions(
            files=arguments.all("requirement"),
            constraints=arguments.all("constraint"),
            editables=arguments.values("editable"),
            extras=arguments.values("extra"),
            groups=arguments.values("group"),
            scripts=arguments.values("requirements-from-script"),
            no_default_groups=arguments.has("no-default-groups"),
            no_install_project=arguments.has("no-install-project"),
        ),
        network=NetworkOptions(
            retries=arguments.number("retries", minimum=0),
            timeout=arguments.number("timeout", minimum=0.001),
            proxy=arguments.last("proxy"),
            no_proxy_env=arguments.has("no-proxy-env"),
            cert=arguments.last("cert"),
            client_cert=arguments.last("client-cert"),
            trusted_hosts=arguments.values("trusted-host"),
            keyring_provider=arguments.last("keyring-provider"),
            no_input=arguments.has("no-input"),
            refresh_packages=comma_separated(arguments.values("refresh-package")),
            no_cache=arguments.has("no-cache-dir"),
            progress_bar=arguments.last("progress-bar"),
        ),
        build=BuildOptions(
            no_isolation=arguments.has("no-build-isolation"),
            config_settings=_config_settings(arguments.values("config-settings")),
            source_directory=arguments.last("src"),
            constraints=arguments.all("build-constraint"),
            check_dependencies=arguments.has("check-build-dependencies"),
            no_clean=arguments.has("no-clean"),
        ),
        install=InstallOptions(
            dry_run=arguments.has("dry-run"),
            report=arguments.last("report"),
            compile=arguments.switch("compile", "no-compile"),
            no_warn_conflicts=arguments.has("no-warn-conflicts"),
            require_virtualenv=arguments.has("require-virtualenv"),
            break_system_packages=arguments.has("break-system-packages"),
            user=arguments.switch("user", "no-user"),
            target=_absolute(arguments.last("target")),
            prefix=_absolute(arguments.last("prefix")),
            root=_absolute(arguments.last("root")),
        ),
        machine={name: values for name, values in machine.items() if values},
        finder=arguments.all(*_FINDER_OPTIONS),
        isolated=arguments.has("isolated"),
    )


def with_requirements(options: Options, requirements: Iterable[str]) -> Options:
    """Return the options with these requirement arguments."""
    return replace(options, inputs=replace(options.inputs, requirements=tuple(requirements)))


def comma_separated(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(item for value in values for item in value.split(","))


def _merged(defaults: T, given: T) -> T:
    """Lists add up. Any other value that was given replaces the default."""
    group: Any = given
    values = {}
    for option in fields(group):
        value = getattr(given, option.name)
        if isinstance(value, tuple):
            value = getattr(defaults, option.name) + value
        elif value is option.default:
            value = getattr(defaults, option.name)
        values[option.name] = value
    return type(given)(**values)


def _refuse_unsupported(arguments: Arguments) -> None:
    errors = []
    for option in arguments.options:
        spec = PIP_BY_NAME.get(option.name)
        if spec and spec.unsupported:
            message = f"--{option.name} cannot be used"
            errors.append(error(Code.USAGE, message, origin=option.origin, hint=spec.unsupported))
    if errors:
        raise UsageError(*errors)


def _config_settings(values: Iterable[str]) -> BuildSettings:
    try:
        return tuple(map(parse_setting, values))
    except ValueError as exc:
        raise UsageError(error(Code.USAGE, str(exc), hint="for example: -C key=value")) from None


def _absolute(path: str | None) -> Path | None:
    return Path(os.path.abspath(os.path.expanduser(path))) if path else None
