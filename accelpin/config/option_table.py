"""Every option that commands share. The same table serves the command line and pip's settings."""

from __future__ import annotations

from accelpin.models.values import frozen


@frozen
class OptionSpec:
    flags: str  # the first long flag is the option's name
    value: str = ""  # the placeholder of its value; empty for a switch
    help: str = ""  # empty if the option is accepted only for compatibility with pip
    many: bool = False
    choices: tuple[str, ...] = ()
    unsupported: str = ""  # why the option is refused
    ignored_in_config: bool = False  # an unsupported option that pip.conf may contain

    @property
    def names(self) -> list[str]:
        return [flag[2:] for flag in self.flags.split() if flag.startswith("--")]

    @property
    def name(self) -> str:
        return self.names[0]


# accelpin's own. Each is also an environment variable and a key of the rule files.
SHARED = (
    OptionSpec(
        "--accel",
        "NAME",
        "the platform, such as musa, ascend, rocm or cpu (default: detected);"
        " `accelpin rules` lists all; check and lock take several",
    ),
    OptionSpec(
        "--sdk",
        "VERSION",
        "the version of the vendor's SDK (default: detected), or PLATFORM=VERSION for each",
    ),
    OptionSpec(
        "--source",
        "NAME=WHERE",
        "take a vendor source, or one package, from an index, a page of links,"
        " a directory or `public`",
        many=True,
    ),
    OptionSpec(
        "--python",
        "PATH",
        "the target interpreter (default: the active environment, else python on PATH)",
    ),
    OptionSpec(
        "--allow",
        "NAME",
        "install a package that the rules refuse; its source does not change",
        many=True,
    ),
    OptionSpec(
        "--override",
        "PARENT:REQ",
        "replace a dependency of PARENT; PARENT:-NAME drops it;"
        " the parent `row` means the vendor's version limits",
        many=True,
    ),
    OptionSpec("--rules", "FILE", "use this rule file instead of the project's"),
)
UPGRADE_STACK = OptionSpec(
    "--upgrade-stack",
    "",
    "allow the installed vendor packages (torch and its family) to be replaced",
)
AS_OF = OptionSpec(
    "--as-of",
    "DATE",
    "prefer the public versions of this date; `auto` is the project's own date, `now` the newest",
)
NO_UNDO = OptionSpec("--no-undo", "", "do not keep the old files for `accelpin undo`")
LINK_MODES = ("clone", "copy", "hardlink")
LINK_MODE = OptionSpec(
    "--link-mode",
    "MODE",
    "how files come from the cache: clone (the default; it copies where it cannot), copy,"
    " or hardlink, with which environments share their files",
    choices=LINK_MODES,
)
CACHE_DIR = OptionSpec(
    "--cache-dir", "DIR", "where to cache index pages, downloads, and built and unpacked wheels"
)
FETCHING = (OptionSpec("--offline", "", "use only the cache and local directories"), CACHE_DIR)
OUTPUT = (
    OptionSpec("-v --verbose", "", "show more output"),
    OptionSpec("-q --quiet", "", "show less output; use it twice for errors only"),
    OptionSpec("--no-color", "", "turn off colored output"),
)

_INTERNAL = "it controls parts of pip that accelpin replaces; remove it"
_REMOVED = "pip has removed it; use -C"
REQUIREMENTS = "requirements"
VERSIONS = "choosing versions"
MACHINE = "another machine"
INDEXES = "indexes (for all but the vendor's packages)"
NETWORK = "network"
BUILDING = "building"
INSTALLING = "installing"
PIP = {
    REQUIREMENTS: (
        OptionSpec(
            "-r --requirement",
            "FILE",
            "install from a requirements file, a project file or a lock",
            many=True,
        ),
        OptionSpec(
            "-c --constraint", "FILE", "constrain versions with a constraints file", many=True
        ),
        OptionSpec("-e --editable", "PATH", "install a project in editable mode", many=True),
        OptionSpec(
            "--no-deps --no-dependencies",
            "",
            "do not install dependencies, or the plugin that goes with torch",
        ),
        OptionSpec("--require-hashes", "", "require a hash for every file"),
        OptionSpec("--no-require-hashes", "", "allow hashes on some requirements only"),
        OptionSpec(
            "--group", "[PATH:]NAME", "install a dependency group of pyproject.toml", many=True
        ),
        OptionSpec(
            "--requirements-from-script",
            "FILE",
            "install the dependencies in a script's inline metadata",
            many=True,
        ),
        OptionSpec(
            "--only-deps --only-dependencies",
            "",
            "install only the dependencies of the given packages",
        ),
    ),
    VERSIONS: (
        OptionSpec(
            "-U --upgrade", "", "upgrade the given packages, except the installed vendor packages"
        ),
        OptionSpec(
            "--upgrade-strategy",
            "HOW",
            "eager also upgrades dependencies (default: only-if-needed)",
            choices=("only-if-needed", "eager"),
        ),
        OptionSpec("--pre", "", "allow pre-releases"),
        OptionSpec("--all-releases", "NAMES", "allow pre-releases of these, or :all:", many=True),
        OptionSpec("--only-final", "NAMES", "never use pre-releases of these, or :all:", many=True),
        OptionSpec("--no-binary", "NAMES", "build these from source, or :all:", many=True),
        OptionSpec("--only-binary", "NAMES", "use only wheels for these, or :all:", many=True),
        OptionSpec("--prefer-binary", "", "prefer an older wheel to a newer sdist"),
        OptionSpec("--ignore-requires-python", "", "ignore Requires-Python"),
        OptionSpec(
            "--uploaded-prior-to",
            "WHEN",
            "use only files uploaded before a date, or a duration such as P7D",
        ),
    ),
    MACHINE: (
        OptionSpec(
            "--platform", "TAG", "its wheel platform tag, such as manylinux_2_28_aarch64", many=True
        ),
        OptionSpec("--python-version", "VERSION", "its Python version, such as 3.11"),
        OptionSpec("--implementation", "NAME", "its Python implementation, such as cp"),
        OptionSpec("--abi", "ABI", "its ABI, such as cp311", many=True),
    ),
    INDEXES: (
        OptionSpec(
            "-i --index-url --pypi-url", "URL", "the public index (default: the one pip would use)"
        ),
        OptionSpec("--extra-index-url", "URL", "an additional index", many=True),
        OptionSpec("-f --find-links", "WHERE", "a directory or a page of links", many=True),
        OptionSpec("--no-index", "", "use no remote index, not even the vendor's"),
    ),
    NETWORK: (
        OptionSpec("--proxy", "URL", "the proxy to use; an empty value turns off every proxy"),
        OptionSpec("--no-proxy-env", "", "ignore the proxy environment variables"),
        OptionSpec("--retries", "N", "how often to retry each request (default: 5)"),
        OptionSpec("--timeout --default-timeout", "SECONDS", "the socket timeout (default: 15)"),
        OptionSpec("--trusted-host", "HOST", "do not verify this host's certificate", many=True),
        OptionSpec("--cert", "PATH", "a CA bundle to trust besides the system's store"),
        OptionSpec("--client-cert", "PATH", "a client certificate with its key"),
        OptionSpec(
            "--keyring-provider",
            "HOW",
            "how to get credentials from keyring (default: auto)",
            choices=("auto", "disabled", "import", "subprocess"),
        ),
        OptionSpec("--no-cache-dir", "", "disable the cache"),
        OptionSpec(
            "--refresh-package",
            "NAMES",
            "fetch the index pages of these again, or :all:",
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
        OptionSpec("--debug", "", "the same as --verbose"),
        OptionSpec("--log --log-file --local-log", "FILE", "append all output to a file"),
        OptionSpec("--use-feature", "NAME", unsupported=_INTERNAL, ignored_in_config=True),
        OptionSpec("--use-deprecated", "NAME", unsupported=_INTERNAL, ignored_in_config=True),
    ),
    BUILDING: (
        OptionSpec("--no-build-isolation", "", "build with the packages that the target will have"),
        OptionSpec("-C --config-settings", "KEY=VALUE", "a setting for build backends", many=True),
        OptionSpec(
            "--src --source-dir --source-directory", "DIR", "where to clone editable repositories"
        ),
        OptionSpec("--use-pep517"),
        OptionSpec("--exists-action", "HOW", many=True),
        OptionSpec(
            "--build-constraint", "FILE", "constrain build requirements with a file", many=True
        ),
        OptionSpec(
            "--check-build-dependencies",
            "",
            "with --no-build-isolation, fail if a build requirement is missing",
        ),
        OptionSpec("--no-clean", "", "keep the build directories"),
        OptionSpec("--global-option", "OPTION", unsupported=_REMOVED),
        OptionSpec("--no-use-pep517", unsupported=_REMOVED, ignored_in_config=True),
    ),
    INSTALLING: (
        OptionSpec("--dry-run", "", "show what would be installed, and change nothing"),
        OptionSpec("--report", "FILE", "write pip's JSON installation report; - is stdout"),
        OptionSpec(
            "--force-reinstall", "", "reinstall packages, except the installed vendor packages"
        ),
        OptionSpec("-I --ignore-installed", "", "the same as --force-reinstall"),
        OptionSpec("--user", "", "install into the user's site directory"),
        OptionSpec("--no-user", "", "cancel an earlier --user"),
        OptionSpec("--break-system-packages", "", "install into an externally managed Python"),
        OptionSpec(
            "--require-virtualenv --require-venv", "", "refuse to run outside a virtual environment"
        ),
        OptionSpec("--no-compile", "", "do not compile bytecode"),
        OptionSpec("--compile", "", "compile bytecode (the default)"),
        OptionSpec(
            "--no-warn-conflicts", "", "do not warn about broken dependencies of installed packages"
        ),
        OptionSpec("--no-warn-script-location"),
        OptionSpec("--root-user-action", "HOW", choices=("warn", "ignore")),
        OptionSpec("-t --target", "DIR", "install into this directory"),
        OptionSpec("--prefix", "DIR", "install under another prefix"),
        OptionSpec("--root", "DIR", "install under another root directory"),
    ),
}
PIP_BY_NAME = {name: spec for specs in PIP.values() for spec in specs for name in spec.names}
