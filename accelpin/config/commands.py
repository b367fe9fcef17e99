"""The commands, each with its options and examples."""

from __future__ import annotations

from dataclasses import replace

from accelpin.config.option_table import (
    AS_OF,
    BUILDING,
    CACHE_DIR,
    FETCHING,
    INDEXES,
    INSTALLING,
    LINK_MODE,
    MACHINE,
    NETWORK,
    NO_UNDO,
    OUTPUT,
    PIP,
    PIP_BY_NAME,
    SHARED,
    UPGRADE_STACK,
    OptionSpec,
)
from accelpin.models.values import frozen


@frozen
class Command:
    summary: str
    arguments: str  # as the usage line shows them
    examples: tuple[str, ...]
    options: tuple[OptionSpec, ...] = ()
    pip_groups: tuple[str, ...] = ()  # keys of PIP
    shared: tuple[str, ...] | None = None  # the names in SHARED that apply, if not all
    actions: tuple[str, ...] = ()  # set if its argument is one of a few words
    # Flags that a later option has made ambiguous, each with the option that they keep meaning.
    abbreviations: tuple[tuple[str, str], ...] = ()
    on_failure: str = ""  # shown when a run fails before it has changed anything

    @property
    def sections(self) -> dict[str, tuple[OptionSpec, ...]]:
        """Its options by heading. One of its own replaces pip's option of the same name."""
        shared = [spec for spec in SHARED if self.shared is None or spec.name in self.shared]
        sections = {"accelpin's options": (*self.options, *shared), "output": OUTPUT}
        own = {spec.name for spec in self.options}
        for group in self.pip_groups:
            specs = tuple(spec for spec in PIP[group] if spec.name not in own)
            sections[f"pip's options: {group}"] = specs
        return sections

    @property
    def specs(self) -> list[OptionSpec]:
        return [spec for specs in self.sections.values() for spec in specs]


_REQUIREMENTS = "[-r FILE] [REQUIREMENT ...]"
_RESOLVING = tuple(group for group in PIP if group != INSTALLING)
_ADAPT = OptionSpec(
    "--adapt", "", "rewrite or skip requirements that were written for another platform"
)
_EXTRA = OptionSpec("--extra", "NAME", "install this extra of pyproject.toml or a lock", many=True)
_LOCK_PARTS = (
    OptionSpec("--no-default-groups", "", "with a lock, leave out its default groups, such as dev"),
    OptionSpec("--no-install-project", "", "with a lock or setup, leave out the project itself"),
)
_TEXT_OR_JSON = OptionSpec("--format", "FORMAT", "text or json", choices=("text", "json"))
_REPORT_FORMAT = OptionSpec(
    "--format", "FORMAT", "text, json, sarif or github", choices=("text", "json", "sarif", "github")
)
_STRICT = OptionSpec("--strict", "", "fail on warnings too")
_SEVERITY = OptionSpec(
    "--severity", "CODE=LEVEL", "set one code to error, warning, note or off", many=True
)
_IMPORT = OptionSpec(
    "--import",
    "MODULE",
    "run this module of the project, and use it in place of the default entry points",
    many=True,
)
_IMPORT_TIMEOUT = OptionSpec(
    "--import-timeout", "SECONDS", "the time limit for each import (default: 60)"
)
_IMAGE_STACK = OptionSpec(
    "--image-stack",
    "",
    "the vendor packages come with the image: record their versions, and lock only the rest",
)
_YES = OptionSpec("-y --yes", "", "do not ask for confirmation")
_INSTALL_LOCATION = ("user", "break-system-packages", "target", "prefix", "root")

COMMANDS = {
    "setup": Command(
        summary="take a fresh clone to a project that imports: install, verify and repair",
        arguments="[DIR]",
        examples=(
            "",
            "--shims --import scripts.inference path/to/project",
            "--accel musa --sdk 5.2.0 -r requirements/gpu.txt",
        ),
        options=(
            _IMPORT,
            _IMPORT_TIMEOUT,
            OptionSpec("--shims", "", "add the names and functions that no version can provide"),
            replace(_ADAPT, help="always on for this command"),
            AS_OF,
            _EXTRA,
            *_LOCK_PARTS,
            UPGRADE_STACK,
            NO_UNDO,
            LINK_MODE,
            *FETCHING,
        ),
        pip_groups=tuple(PIP),
        on_failure="Nothing was installed.",
    ),
    "install": Command(
        summary="install packages: torch and its family from the vendor, the rest as pip would",
        arguments=_REQUIREMENTS,
        examples=(
            "-r requirements.txt",
            "--adapt -r requirements.txt",
            "--accel musa --sdk 5.2.0 --dry-run -r requirements.txt",
            "--accel cpu --source torch-cpu=./wheels torch transformers",
            "-r pylock.toml",
        ),
        options=(_ADAPT, AS_OF, _EXTRA, *_LOCK_PARTS, UPGRADE_STACK, NO_UNDO, LINK_MODE, *FETCHING),
        pip_groups=tuple(PIP),
        on_failure="Nothing was installed.",
    ),
    "check": Command(
        summary="find the lines that would break an install, in files or a whole project",
        arguments="[FILE|DIRECTORY ...]",
        examples=(
            "--accel musa --accel ascend",
            "--accel musa --sdk 5.2.0 --resolve requirements.txt",
            "--format sarif environment.yml pylock.toml",
        ),
        options=(
            _REPORT_FORMAT,
            _STRICT,
            OptionSpec("--fix", "", "write the changes that --adapt would make into the files"),
            OptionSpec("--diff", "", "show what --fix would write"),
            _SEVERITY,
            OptionSpec(
                "--exclude", "PATTERN", "do not search these paths (as in .gitignore)", many=True
            ),
            OptionSpec(
                "--ignore-unknown", "", "skip the given files that are not dependency files"
            ),
            OptionSpec("--resolve", "", "check dependencies too; this contacts the indexes"),
            OptionSpec(
                "--build", "", "with --resolve, run build backends to get dynamic dependencies"
            ),
            *FETCHING,
        ),
        pip_groups=(MACHINE, INDEXES, NETWORK),
    ),
    "lock": Command(
        summary="write each package's version, source and hash to a lock file",
        arguments=_REQUIREMENTS,
        examples=(
            "--accel musa --sdk 5.2.0 -r requirements.txt",
            "--accel ascend --platform x86_64 --platform aarch64 --python-version 3.11 -r base.txt",
            "-r requirements.in -o requirements.txt --upgrade-package transformers",
            "-U",
            "--check --offline",
        ),
        options=(
            OptionSpec(
                "-o --output",
                "FILE",
                "default: pylock.toml; *.txt for hashed requirements; - for stdout",
            ),
            OptionSpec(
                "--check",
                "",
                "write nothing; fail if a lock is out of date;"
                " with --offline, compare only its inputs and the rules",
            ),
            OptionSpec("-U --upgrade", "", "ignore the versions in the existing lock"),
            OptionSpec(
                "-P --upgrade-package",
                "NAME",
                "ignore this package's version in the existing lock",
                many=True,
            ),
            _ADAPT,
            AS_OF,
            _EXTRA,
            *_LOCK_PARTS,
            _IMAGE_STACK,
            replace(
                PIP_BY_NAME["platform"],
                help="a machine's wheel tag; repeat it for several machines",
            ),
            replace(
                PIP_BY_NAME["python-version"],
                help="a Python version; repeat it for several",
                many=True,
            ),
            *FETCHING,
        ),
        pip_groups=_RESOLVING,
    ),
    "sync": Command(
        summary="install a lock, and remove other packages except the vendor's",
        arguments="[LOCK]",
        examples=("pylock.toml", "--dry-run pylock.musa.toml", "--adapt --extra viz uv.lock"),
        options=(
            _ADAPT,
            _EXTRA,
            OptionSpec("--group", "NAME", "also install this dependency group", many=True),
            *_LOCK_PARTS,
            UPGRADE_STACK,
            NO_UNDO,
            LINK_MODE,
            *FETCHING,
        ),
        abbreviations=(("--ext --extr", "extra-index-url"),),
        pip_groups=(INDEXES, NETWORK, BUILDING, INSTALLING),
        on_failure="Nothing was changed.",
    ),
    "download": Command(
        summary="download wheels into a directory, to install them without a network",
        arguments=f"-d DIR {_REQUIREMENTS}",
        examples=(
            "--accel musa --sdk 5.2.0 -r requirements.txt -d bundle",
            "-r pylock.toml -d bundle",
        ),
        options=(
            OptionSpec(
                "-d --dest --destination-directory",
                "DIR",
                "where to write the wheels and pylock.toml",
            ),
            _ADAPT,
            AS_OF,
            _EXTRA,
            *_LOCK_PARTS,
            _IMAGE_STACK,
            *FETCHING,
        ),
        pip_groups=_RESOLVING,
    ),
    "list": Command(
        summary="list the installed packages, with the source, URL and hash of each",
        arguments="",
        examples=("", "--format json", "--format cyclonedx > sbom.json"),
        options=(
            OptionSpec(
                "--format",
                "FORMAT",
                "text, json or cyclonedx",
                choices=("text", "json", "cyclonedx"),
            ),
            *(
                replace(PIP_BY_NAME[name], help="list only what was installed with this option")
                for name in ("target", "prefix", "root")
            ),
        ),
        shared=("python",),
    ),
    "uninstall": Command(
        summary="remove packages, in a way that `accelpin undo` can revert",
        arguments="[-r FILE] [NAME ...]",
        examples=("xformers", "-y -r requirements.txt", "--upgrade-stack torch torch-musa"),
        options=(
            replace(PIP_BY_NAME["requirement"], help="remove the packages that this file lists"),
            _YES,
            OptionSpec("--dry-run", "", "show what would be removed, and change nothing"),
            replace(UPGRADE_STACK, help="allow removing vendor packages, such as torch"),
            NO_UNDO,
            replace(
                PIP_BY_NAME["break-system-packages"], help="change an externally managed Python"
            ),
            PIP_BY_NAME["require-virtualenv"],
            PIP_BY_NAME["root-user-action"],
            *FETCHING,
        ),
        pip_groups=(NETWORK,),
        shared=("accel", "sdk", "python", "rules"),
        on_failure="Nothing was removed.",
    ),
    "explain": Command(
        summary="show why a package would be installed or not, and how its file was chosen",
        arguments=f"NAME {_REQUIREMENTS}",
        examples=(
            "numpy -r requirements.txt",
            "torch --accel musa --sdk 5.2.0",
            "triton -r pylock.toml",
        ),
        options=(_EXTRA, UPGRADE_STACK, *FETCHING),
        pip_groups=_RESOLVING,
    ),
    "inspect": Command(
        summary="show what a wheel is built for, what it links to, and whether it is allowed",
        arguments="WHEEL|URL|INSTALLED-NAME ...",
        examples=("dist/torch-2.9.1-cp311-cp311-linux_x86_64.whl", "--accel musa torch"),
        options=(_TEXT_OR_JSON, *FETCHING),
        pip_groups=(NETWORK,),
    ),
    "doctor": Command(
        summary="check the environment and the machine for problems, without importing torch",
        arguments="",
        examples=("", "--device", "--fix", "--explain error.log"),
        options=(
            OptionSpec("--device", "", "also run a few operations on the device"),
            OptionSpec("--all-reduce", "", "also run an all-reduce, with one process and with two"),
            OptionSpec(
                "--device-timeout",
                "SECONDS",
                "the time limit for --device and --all-reduce (default: 120)",
            ),
            OptionSpec(
                "--explain", "FILE", "only name the cause of the error in this log; - is stdin"
            ),
            OptionSpec("--fix", "", "show a repair, ask for confirmation, and apply it"),
            _YES,
            _TEXT_OR_JSON,
            replace(UPGRADE_STACK, help="with --fix, also replace builds that are on no index"),
            PIP_BY_NAME["user"],
            PIP_BY_NAME["break-system-packages"],
            *FETCHING,
        ),
        pip_groups=(INDEXES, NETWORK),
    ),
    "verify": Command(
        summary="find the imports of a project that will fail here, without running its code",
        arguments="[DIR]",
        examples=("", "--import scripts.inference path/to/project", "--format json --strict"),
        options=(_IMPORT, _IMPORT_TIMEOUT, _REPORT_FORMAT, _STRICT, _SEVERITY),
    ),
    "guard": Command(
        summary="make every `pip install` in an environment follow the rules",
        arguments="on|off|status",
        examples=("on --accel musa --sdk 5.2.0", "status", "off"),
        options=(_ADAPT, NO_UNDO, LINK_MODE, *FETCHING),
        pip_groups=(INDEXES, NETWORK),
        actions=("on", "off", "status"),
    ),
    "run": Command(
        summary="run a command, and make every `pip install` that it starts follow the rules",
        arguments="-- COMMAND ...",
        examples=("-- python install.py", "--adapt -- sh setup.sh"),
        options=(_ADAPT, NO_UNDO, LINK_MODE, *FETCHING),
        pip_groups=(INDEXES, NETWORK),
    ),
    "configure": Command(
        summary="write the rules into pyproject.toml, so that plain uv keeps the vendor packages",
        arguments="uv",
        examples=("uv --accel musa --sdk 5.2.0", "uv --diff", "uv --check"),
        options=(
            OptionSpec("--diff", "", "write nothing; show the changes, and fail if there are any"),
            OptionSpec("--check", "", "write nothing; fail if the file does not match the rules"),
            OptionSpec("-U --upgrade", "", "ignore the versions that an earlier run has written"),
            *FETCHING,
        ),
        pip_groups=(INDEXES, NETWORK),
        actions=("uv",),
    ),
    "undo": Command(
        summary="revert the last install or uninstall; this needs no network",
        arguments="",
        examples=("", "--dry-run", "--forget"),
        options=(
            OptionSpec("--dry-run", "", "show what would change, and the disk space kept for undo"),
            OptionSpec("--forget", "", "do not undo; delete the old files that are kept for undo"),
            *(
                replace(PIP_BY_NAME[name], help="repeat this option if the install had it")
                for name in _INSTALL_LOCATION
            ),
        ),
        shared=("python",),
        on_failure="Nothing was changed.",
    ),
    "cache": Command(
        summary="show the cache's directory or size, prune it, or empty it",
        arguments="dir|info|prune|clean",
        examples=("info", "prune --keep-days 7", "clean"),
        options=(
            OptionSpec(
                "--keep-days",
                "N",
                "with prune, keep what was used in the last N days (default: 30)",
            ),
            CACHE_DIR,
        ),
        shared=(),
        actions=("dir", "info", "prune", "clean"),
    ),
    "rules": Command(
        summary="list the platforms, and show the rules of one",
        arguments="",
        examples=("--accel ascend --sdk 9.1.0", "-v", "--accel musa --live"),
        options=(
            OptionSpec(
                "--live", "", "compare the known versions with what the vendor's source has today"
            ),
            *FETCHING,
        ),
        pip_groups=(INDEXES, NETWORK),
    ),
    "completion": Command(
        summary="print a shell completion script",
        arguments="bash|zsh|fish",
        examples=("bash > ~/.accelpin.bash    # then source it in ~/.bashrc", "fish | source"),
        shared=(),
        actions=("bash", "zsh", "fish"),
    ),
}
