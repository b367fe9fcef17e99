"""The commands, each with its options and examples."""

from __future__ import annotations

from dataclasses import replace

from accelpin.config import pip_options as options
from accelpin.config.pip_options import OptionSpec
from accelpin.models.values import frozen


@frozen
class Command:
    summary: str
    usage: str
    examples: tuple[str, ...]
    own: tuple[OptionSpec, ...] = ()
    groups: tuple[str, ...] = ()  # of options.PIP
    state: str = ""  # said when a run ends badly before it has changed anything
    shared: tuple[str, ...] | None = None  # those of options.SHARED that apply, if not all

    @property
    def actions(self) -> tuple[str, ...]:
        """The words that it takes, if it takes one of a few."""
        words = self.usage.split()[-1]
        return tuple(words.split("|")) if "|" in words else ()

    @property
    def sections(self) -> dict[str, tuple[OptionSpec, ...]]:
        """Its options by heading. One of its own takes the place of pip's of the same name."""
        shared = [s for s in options.SHARED if self.shared is None or s.names[0] in self.shared]
        own = {"accelpin's own": (*shared, *self.own)}
        names = {name for spec in self.own for name in spec.names}
        pips = {
            title: tuple(spec for spec in options.PIP[title] if spec.names[0] not in names)
            for title in self.groups
        }
        return {**own, **pips, "output": options.OUTPUT}


_REQUEST = "[options] [-r FILE] [REQUIREMENT ...]"
_RESOLVING = tuple(title for title in options.PIP if title != options.INSTALLING)
_ADAPT = OptionSpec(
    "--adapt", "", "rewrite the lines that would be refused, where a rule knows how"
)
_PLACES = ("user", "target", "prefix", "root", "break-system-packages")
_TEXT_OR_JSON = OptionSpec("--format", "HOW", "text or json", choices=("text", "json"))
_GUARDED = (_ADAPT, options.NO_UNDO, *options.FETCHING)
_IMAGE = OptionSpec(
    "--image-stack", "", "the installed stack comes with the image: record it, lock the rest"
)

COMMANDS = {
    "install": Command(
        "install packages: the stack from its vendor, the rest from the public index",
        _REQUEST,
        (
            "-r requirements.txt",
            "--adapt -r requirements.txt",
            "--accel musa --sdk 5.2.0 --dry-run -r requirements.txt",
            "--accel cpu --source torch-cpu=./wheels torch transformers",
            "-r pylock.toml",
        ),
        (_ADAPT, options.UPGRADE_STACK, options.NO_UNDO, *options.FETCHING),
        tuple(options.PIP),
        "Nothing was installed.",
    ),
    "check": Command(
        "find the lines that would break an install; offline unless --resolve",
        "[options] FILE ...",
        (
            "--accel musa --accel ascend requirements.txt pyproject.toml",
            "--accel musa --sdk 5.2.0 --resolve requirements.txt",
            "--format sarif environment.yml pylock.toml",
        ),
        (
            OptionSpec(
                "--format",
                "HOW",
                "text, json, sarif or github",
                choices=("text", "json", "sarif", "github"),
            ),
            OptionSpec("--strict", "", "fail on warnings too"),
            OptionSpec("--fix", "", "write what --adapt would do into the files"),
            OptionSpec("--diff", "", "show what --fix would write"),
            OptionSpec(
                "--severity", "CODE=LEVEL", "error, warning, note or off for one code", many=True
            ),
            OptionSpec("--resolve", "", "also look into dependencies; this asks the indexes"),
            OptionSpec(
                "--build", "", "with --resolve, run a source project's code to learn its needs"
            ),
            *options.FETCHING,
        ),
        (options.FOREIGN, options.WHERE, options.NETWORK),
    ),
    "lock": Command(
        "write each package's version, source and hash to pylock.toml or hashed requirements",
        _REQUEST,
        (
            "--accel musa --sdk 5.2.0 -r requirements.txt",
            "--accel ascend --platform manylinux_2_28_aarch64 --python-version 3.11 -r base.txt",
            "-r requirements.in -o requirements.txt --upgrade-package transformers",
            "--check -r requirements.txt",
        ),
        (
            OptionSpec(
                "-o --output", "FILE", "default: pylock.toml; *.txt for requirements; - for stdout"
            ),
            OptionSpec(
                "--check", "", "write nothing; fail if the lock no longer fits the inputs or rules"
            ),
            OptionSpec("-U --upgrade", "", "keep none of the existing lock's versions"),
            OptionSpec(
                "-P --upgrade-package", "NAME", "keep all versions but this one's", many=True
            ),
            _ADAPT,
            _IMAGE,
            *options.FETCHING,
        ),
        _RESOLVING,
    ),
    "sync": Command(
        "install a lock and remove what it does not list, but never the stack",
        "[options] [LOCK]",
        ("pylock.toml", "--dry-run pylock.musa.toml"),
        (options.UPGRADE_STACK, options.NO_UNDO, *options.FETCHING),
        (options.WHERE, options.NETWORK, options.BUILDING, options.INSTALLING),
        "Nothing was changed.",
    ),
    "download": Command(
        "fill a folder that installs on a machine with no network",
        "[options] -d DIR [-r FILE] [REQUIREMENT ...]",
        ("--accel musa --sdk 5.2.0 -r requirements.txt -d bundle", "-r pylock.toml -d bundle"),
        (
            OptionSpec(
                "-d --dest --destination-directory", "DIR", "where the wheels and pylock.toml go"
            ),
            _ADAPT,
            _IMAGE,
            *options.FETCHING,
        ),
        _RESOLVING,
    ),
    "explain": Command(
        "say why a package is there, or is not, and why each of its files lost",
        "[options] NAME [-r FILE] [REQUIREMENT ...]",
        ("numpy -r requirements.txt", "torch --accel musa --sdk 5.2.0", "triton -r pylock.toml"),
        (options.UPGRADE_STACK, *options.FETCHING),
        _RESOLVING,
    ),
    "inspect": Command(
        "show what a wheel is built for and links to, and the verdict",
        "[options] WHEEL|URL|INSTALLED-NAME ...",
        ("dist/torch-2.9.1-cp311-cp311-linux_x86_64.whl", "--accel musa torch"),
        (_TEXT_OR_JSON, *options.FETCHING),
        (options.NETWORK,),
    ),
    "doctor": Command(
        "audit the environment and the machine, without importing torch",
        "[options]",
        ("", "--device", "--fix", "--explain error.log"),
        (
            OptionSpec("--device", "", "also run real work on the device"),
            OptionSpec("--all-reduce", "", "and an all-reduce, with one process and with two"),
            OptionSpec("--device-timeout", "SECONDS", "for all of that (default: 120)"),
            OptionSpec(
                "--explain", "FILE", "only name the cause of the error in this text; - is stdin"
            ),
            OptionSpec("--fix", "", "show a repair, ask, and carry it out"),
            OptionSpec("-y --yes", "", "do not ask"),
            _TEXT_OR_JSON,
            options.UPGRADE_STACK,
            *(
                spec
                for spec in options.PIP[options.INSTALLING]
                if spec.names[0] in ("user", "break-system-packages")
            ),
            *options.FETCHING,
        ),
        (options.WHERE, options.NETWORK),
    ),
    "guard": Command(
        "make a plain `pip install` obey the rules, for good, in one environment",
        "[options] on|off|status",
        ("on --accel musa --sdk 5.2.0", "status", "off"),
        _GUARDED,
        (options.WHERE, options.NETWORK),
    ),
    "run": Command(
        "make a plain `pip install` obey the rules, for one command and its children",
        "[options] -- COMMAND ...",
        ("-- python install.py", "--adapt -- sh setup.sh"),
        _GUARDED,
        (options.WHERE, options.NETWORK),
    ),
    "undo": Command(
        "go back to before the last install; it needs no network",
        "[options]",
        ("", "--dry-run", "--forget"),
        (
            OptionSpec(
                "--dry-run", "", "show what would change, and the space that is kept for it"
            ),
            OptionSpec("--forget", "", "free that space instead"),
            *(
                replace(spec, help="as it was given to that install")
                for spec in options.PIP[options.INSTALLING]
                if spec.names[0] in _PLACES
            ),
        ),
        state="Nothing was changed.",
        shared=("python",),
    ),
    "cache": Command(
        "show where the cache is or what it holds, or empty it",
        "[options] dir|info|clean",
        ("info", "clean"),
        (options.CACHE_DIR,),
        shared=(),
    ),
    "rules": Command(
        "show the platforms, and the merged rules and rows of one",
        "[options]",
        ("--accel ascend --sdk 9.1.0", "-v", "--accel musa --live"),
        (
            OptionSpec("--live", "", "compare the rows with what the sources list, and print them"),
            *options.FETCHING,
        ),
        (options.WHERE, options.NETWORK),
    ),
    "completion": Command(
        "print the script with which a shell completes commands and options",
        "[options] bash|zsh|fish",
        (
            "bash > ~/.accelpin.bash    # then source it in ~/.bashrc",
            "fish | source",
        ),
        shared=(),
    ),
}
