"""The options, as one table. It serves the command line and pip's settings alike."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error
from accelpin.models.requirements import Option
from accelpin.models.values import frozen


@frozen
class OptionSpec:
    flags: str  # the first long one is its name
    value: str = ""  # what its value is called; none for a switch
    help: str = ""  # without one it is accepted, for pip's sake, but not listed
    many: bool = False
    choices: tuple[str, ...] = ()
    refusal: str = ""
    harmless: bool = False  # a refused option that pip's settings may hold, to no effect

    @property
    def names(self) -> list[str]:
        return [flag[2:] for flag in self.flags.split() if flag.startswith("--")]


# accelpin's own. Each is also a variable and a key of the rule files.
SHARED = (
    OptionSpec(
        "--accel", "NAME", "the platform, such as musa, ascend or cpu; check and lock take several"
    ),
    OptionSpec(
        "--sdk", "VERSION", "the SDK release, which selects the row; or PLATFORM=VERSION for each"
    ),
    OptionSpec(
        "--source",
        "NAME=WHERE",
        "move a source or a pinned package to an index, a page of links, a folder or `public`",
        many=True,
    ),
    OptionSpec(
        "--python", "PATH", "the target (default: the active environment, else python on PATH)"
    ),
    OptionSpec(
        "--allow", "NAME", "let one refused package through; it does not unpin a source", many=True
    ),
    OptionSpec(
        "--override",
        "PARENT:NEED",
        "replace a dependency or, for `row`, a limit; :-NAME drops it",
        many=True,
    ),
    OptionSpec("--rules", "FILE", "use this file in place of the project's rules"),
)
UPGRADE_STACK = OptionSpec("--upgrade-stack", "", "permit a change to the installed vendor stack")
NO_UNDO = OptionSpec("--no-undo", "", "do not keep the old files for `accelpin undo`")
CACHE_DIR = OptionSpec("--cache-dir", "DIR", "where to keep pages, downloads and built wheels")
FETCHING = (
    OptionSpec("--offline", "", "send no request; use the cache and local folders"),
    CACHE_DIR,
)
OUTPUT = (
    OptionSpec("-v --verbose", "", "say more"),
    OptionSpec("-q --quiet", "", "say less; twice for errors only"),
    OptionSpec("--no-color", "", "no colour"),
)
_INTERNAL = "it steers parts of pip that accelpin replaces; leave it out"
WHERE = "where from (for packages that no rule pins)"
FOREIGN = "for another machine"
NETWORK, BUILDING, INSTALLING = "network", "building", "installing"
PIP = {
    "what to install": (
        OptionSpec("-r --requirement", "FILE", "install from a requirements file", many=True),
        OptionSpec("-c --constraint", "FILE", "constrain versions with a file", many=True),
        OptionSpec("-e --editable", "PATH", "install a project in editable mode", many=True),
        OptionSpec("--no-deps --no-dependencies", "", "leave out dependencies and companions"),
        OptionSpec("--require-hashes", "", "require a hash for every file"),
        OptionSpec("--no-require-hashes", "", "do not let one hash require all the others"),
        OptionSpec("--extra", "NAME", "with -r pyproject.toml, add this extra", many=True),
        OptionSpec(
            "--group", "[PATH:]NAME", "install a dependency group of pyproject.toml", many=True
        ),
        OptionSpec(
            "--requirements-from-script",
            "FILE",
            "install what a script's inline metadata lists",
            many=True,
        ),
        OptionSpec(
            "--only-deps --only-dependencies", "", "install what the named packages need, not them"
        ),
    ),
    "which releases": (
        OptionSpec("-U --upgrade", "", "upgrade the named packages, but not the stack"),
        OptionSpec(
            "--upgrade-strategy",
            "HOW",
            "eager also upgrades dependencies",
            choices=("only-if-needed", "eager"),
        ),
        OptionSpec("--pre", "", "allow pre-releases"),
        OptionSpec("--all-releases", "NAMES", "allow pre-releases of these, or :all:", many=True),
        OptionSpec(
            "--only-final", "NAMES", "never take pre-releases of these, or :all:", many=True
        ),
        OptionSpec("--no-binary", "NAMES", "build these from source, or :all:", many=True),
        OptionSpec("--only-binary", "NAMES", "take only wheels of these, or :all:", many=True),
        OptionSpec("--prefer-binary", "", "prefer an older wheel to a newer sdist"),
        OptionSpec("--ignore-requires-python", "", "ignore Requires-Python"),
        OptionSpec(
            "--uploaded-prior-to", "WHEN", "take only files older than this: a date, or P7D"
        ),
    ),
    FOREIGN: (
        OptionSpec("--platform", "TAG", "its wheel tag, such as manylinux_2_28_aarch64", many=True),
        OptionSpec("--python-version", "VERSION", "its Python, such as 3.11"),
        OptionSpec("--implementation", "NAME", "its implementation, such as cp"),
        OptionSpec("--abi", "ABI", "its ABI, such as cp311", many=True),
    ),
    WHERE: (
        OptionSpec(
            "-i --index-url --pypi-url", "URL", "the public index (default: the one pip would use)"
        ),
        OptionSpec("--extra-index-url", "URL", "another index", many=True),
        OptionSpec("-f --find-links", "WHERE", "a folder or a page of links", many=True),
        OptionSpec("--no-index", "", "use no remote index, a vendor's included"),
    ),
    NETWORK: (
        OptionSpec("--proxy", "URL", "the proxy"),
        OptionSpec("--no-proxy-env", "", "ignore the proxy variables"),
        OptionSpec("--retries", "N", "further tries for each request (default: 5)"),
        OptionSpec("--timeout --default-timeout", "SECONDS", "the socket time-out (default: 15)"),
        OptionSpec("--trusted-host", "HOST", "do not verify this host's certificate", many=True),
        OptionSpec("--cert", "PATH", "a CA bundle"),
        OptionSpec("--client-cert", "PATH", "a client certificate with its key"),
        OptionSpec(
            "--keyring-provider",
            "HOW",
            "import or subprocess asks the keyring command",
            choices=("auto", "disabled", "import", "subprocess"),
        ),
        OptionSpec("--no-cache-dir", "", "keep nothing after this run"),
        OptionSpec(
            "--refresh-package",
            "NAMES",
            "do not trust the cached pages of these, or :all:",
            many=True,
        ),
        OptionSpec("--isolated", "", "ignore PIP_* variables and the user's pip.conf"),
        OptionSpec(
            "--progress-bar",
            "WHEN",
            "off hides the progress display",
            choices=("auto", "on", "off", "raw"),
        ),
        OptionSpec("--no-input"),
        OptionSpec("--resume-retries", "N"),
        OptionSpec("--disable-pip-version-check"),
        OptionSpec("--no-python-version-warning"),
        OptionSpec("--debug"),
        OptionSpec("--log --log-file --local-log", "FILE", "append all output to a file"),
        OptionSpec("--use-feature", "NAME", refusal=_INTERNAL, harmless=True),
        OptionSpec("--use-deprecated", "NAME", refusal=_INTERNAL, harmless=True),
    ),
    BUILDING: (
        OptionSpec("--no-build-isolation", "", "build with the target's packages, as they will be"),
        OptionSpec("-C --config-settings", "KEY=VALUE", "a setting for build backends", many=True),
        OptionSpec(
            "--src --source-dir --source-directory", "DIR", "where editable repositories go"
        ),
        OptionSpec("--use-pep517"),
        OptionSpec("--exists-action", "HOW", many=True),
        OptionSpec(
            "--build-constraint", "FILE", "constrain build requirements with a file", many=True
        ),
        OptionSpec("--check-build-dependencies", "", "without isolation, fail if they are not met"),
        OptionSpec("--no-clean", "", "keep the build folders"),
        OptionSpec("--global-option", "OPTION", refusal="pip has removed it; use -C"),
        OptionSpec("--no-use-pep517", refusal="pip has removed it; use -C", harmless=True),
    ),
    INSTALLING: (
        OptionSpec("--dry-run", "", "show the plan; change nothing"),
        OptionSpec("--report", "FILE", "write pip's JSON report, or - for stdout"),
        OptionSpec("--force-reinstall", "", "install again what is installed, but not the stack"),
        OptionSpec("-I --ignore-installed", "", "the same"),
        OptionSpec("--user", "", "install into the user's site folder"),
        OptionSpec("--no-user"),
        OptionSpec("--break-system-packages", "", "install into a system-managed Python"),
        OptionSpec(
            "--require-virtualenv --require-venv", "", "refuse to run outside a virtual environment"
        ),
        OptionSpec("--no-compile", "", "do not compile bytecode"),
        OptionSpec("--compile"),
        OptionSpec("--no-warn-conflicts", "", "do not warn about installed packages that break"),
        OptionSpec("--no-warn-script-location"),
        OptionSpec("--root-user-action", "HOW", choices=("warn", "ignore")),
        OptionSpec("-t --target", "DIR", "install into a flat folder"),
        OptionSpec("--prefix", "DIR", "install below another prefix"),
        OptionSpec("--root", "DIR", "install below another root"),
    ),
}
_PIP_SPECS = {name: spec for specs in PIP.values() for spec in specs for name in spec.names}
# pip reads this one setting backwards: PIP_NO_BUILD_ISOLATION=0 turns isolation off.
_INVERTED = {"no-build-isolation", "no-compile"}


class _Record(argparse.Action):
    """Keeps every option in the order given."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        value = values if isinstance(values, str) else ""
        namespace.options = [*namespace.options, Option(self.const, value, COMMAND_LINE)]


def add_options(parser: argparse.ArgumentParser, title: str, specs: Sequence[OptionSpec]) -> None:
    group = parser.add_argument_group(title)
    parser.set_defaults(options=[])
    for spec in specs:
        group.add_argument(
            *spec.flags.split(),
            action=_Record,
            const=spec.names[0],
            nargs=None if spec.value else 0,
            metavar=spec.value or None,
            choices=spec.choices or None,
            help=spec.help or argparse.SUPPRESS,
        )


def from_pip_settings(
    settings: Mapping[str, tuple[str, Origin]], accepted: Collection[str]
) -> list[Option]:
    """Turn pip's configuration into options. Keys of other commands are passed over."""
    options = []
    for key, (value, origin) in settings.items():
        spec = _PIP_SPECS.get(key)
        if not spec or spec.harmless or spec in PIP[FOREIGN] or spec.names[0] not in accepted:
            continue
        name = spec.names[0]
        if spec.value:
            options += [
                Option(name, item, origin) for item in (value.split() if spec.many else [value])
            ]
        # As in pip, any valid value of no-cache-dir turns the cache off.
        elif truth(value, key, origin) != (name in _INVERTED) or name == "no-cache-dir":
            options.append(Option(name, "", origin))
    return options


def truth(value: str, key: str, origin: Origin) -> bool:
    word = value.strip().lower()
    if word not in ("y", "yes", "t", "true", "on", "1", "n", "no", "f", "false", "off", "0"):
        message = f"{key} is set to {value!r}"
        raise UsageError(error(Code.USAGE, message, origin=origin, hint="write true or false"))
    return word in ("y", "yes", "t", "true", "on", "1")


class Given:
    """Options in rising priority."""

    def __init__(self, options: Sequence[Option]) -> None:
        self.options = options
        refused = [
            error(Code.USAGE, f"--{option.name} cannot be used", origin=option.origin, hint=refusal)
            for option in options
            if option.name in _PIP_SPECS and (refusal := _PIP_SPECS[option.name].refusal)
        ]
        if refused:
            raise UsageError(*refused)

    def all(self, *names: str) -> list[Option]:
        return [option for option in self.options if option.name in names]

    def values(self, name: str) -> list[str]:
        return [option.value for option in self.all(name)]

    def about_machine(self) -> dict[str, tuple[str, ...]]:
        """Return the options that describe another machine."""
        given = {name: tuple(self.values(name)) for spec in PIP[FOREIGN] for name in spec.names}
        return {name: values for name, values in given.items() if values}

    def has(self, name: str, unless: str = "") -> bool:
        """Whether a switch is on. `unless` is its opposite; the later of the two wins."""
        return [option.name for option in self.all(name, unless)][-1:] == [name]

    def last(self, name: str) -> str | None:
        return next((option.value for option in reversed(self.all(name))), None)

    def number(self, name: str, default: float, least: float) -> float:
        for option in reversed(self.all(name)):
            try:
                if least <= float(option.value) <= 1e6:
                    return float(option.value)
            except ValueError:
                pass
            message, hint = f"--{name} is {option.value!r}", f"give a number, {least:g} or more"
            raise UsageError(error(Code.USAGE, message, origin=option.origin, hint=hint))
        return default
