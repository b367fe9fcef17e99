"""Options as they were written, on a command line or in pip's settings.

The Python interface takes command-line options too, so their parser is here and not in `cli`.
"""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from accelpin.config.commands import COMMANDS, Command
from accelpin.config.option_table import MACHINE, PIP, PIP_BY_NAME, OptionSpec
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error
from accelpin.models.requirements import Option

_EXIT_STATUSES = """\
exit status: 0 done; 1 refused, no solution, or findings; 2 wrong usage or unreadable input;
3 a source, download, build or install failed; 130 interrupted"""
# pip reads these settings backwards: PIP_NO_BUILD_ISOLATION=0 turns isolation off.
_INVERTED = {"no-build-isolation", "no-compile"}
_TRUE = ("y", "yes", "t", "true", "on", "1")
_FALSE = ("n", "no", "f", "false", "off", "0")
_LARGEST_NUMBER = 1e6


class Arguments:
    """Options in the order given, and positional arguments. A later option wins."""

    def __init__(self, options: Sequence[Option] = (), positional: Sequence[str] = ()) -> None:
        self.options = tuple(options)
        self.positional = tuple(positional)

    def all(self, *names: str) -> tuple[Option, ...]:
        return tuple(option for option in self.options if option.name in names)

    def values(self, name: str) -> tuple[str, ...]:
        return tuple(option.value for option in self.all(name))

    def has(self, name: str) -> bool:
        return bool(self.all(name))

    def last(self, name: str) -> str | None:
        values = self.values(name)
        return values[-1] if values else None

    def switch(self, on: str, off: str) -> bool | None:
        """Return whichever of two opposite switches came last, or None if neither was given."""
        options = self.all(on, off)
        return options[-1].name == on if options else None

    def number(self, name: str, minimum: float) -> float | None:
        """Return an option's number, or None. Raises UsageError."""
        if not self.has(name):
            return None
        option = self.all(name)[-1]
        try:
            if minimum <= float(option.value) <= _LARGEST_NUMBER:
                return float(option.value)
        except ValueError:
            pass
        message = f"--{name} is {option.value!r}"
        hint = f"give a number, {minimum:g} or more"
        raise UsageError(error(Code.USAGE, message, origin=option.origin, hint=hint))


class Parser(argparse.ArgumentParser):
    """Raises UsageError where argparse would exit."""

    def __init__(
        self, prog: str, arguments: str, description: str, examples: Iterable[str], note: str = ""
    ) -> None:
        lines = "".join(f"  {prog} {example}".rstrip() + "\n" for example in examples)
        super().__init__(
            prog=prog,
            usage=f"{prog} {arguments}".rstrip(),
            description=description,
            epilog=f"{note}examples:\n{lines}\n{_EXIT_STATUSES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(error(Code.USAGE, message, hint=f"see {self.prog} --help"))


class RecordOption(argparse.Action):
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


def parse_arguments(name: str, words: Sequence[str], with_help: bool = False) -> Arguments:
    """Parse the words of one command. `with_help` lets --help print and exit."""
    command = COMMANDS[name]
    parser = Parser(
        prog=f"accelpin {name}",
        arguments=f"[options] {command.arguments}",
        description=command.summary,
        examples=command.examples,
        note=_ignored_options(command) if with_help else "",
    )
    parser.set_defaults(options=[])
    if command.arguments:
        parser.add_argument("positional", nargs="*", help=argparse.SUPPRESS)
    for title, specs in command.sections.items():
        group = parser.add_argument_group(title)
        if title == "output" and with_help:
            group.add_argument("-h", "--help", action="help", help="show this help")
        for spec in specs:
            group.add_argument(*spec.flags.split(), **_argparse_settings(spec))
    for flags, option in command.abbreviations:
        parser.add_argument(
            *flags.split(), action=RecordOption, const=option, help=argparse.SUPPRESS
        )
    # What follows -- may be another program, with options of its own.
    end = words.index("--") if "--" in words else len(words)
    parsed = parser.parse_intermixed_args(words[:end])
    positional = parsed.positional if command.arguments else []
    return Arguments(parsed.options, [*positional, *words[end + 1 :]])


def _argparse_settings(spec: OptionSpec) -> dict[str, Any]:
    return {
        "action": RecordOption,
        "const": spec.name,
        "nargs": None if spec.value else 0,
        "metavar": spec.value or None,
        "choices": spec.choices or None,
        "help": spec.help or argparse.SUPPRESS,
    }


def _ignored_options(command: Command) -> str:
    flags = [f"--{spec.name}" for spec in command.specs if not spec.help and not spec.unsupported]
    if not flags:
        return ""
    rows = (" ".join(flags[start : start + 3]) for start in range(0, len(flags), 3))
    return "pip's options that are accepted and ignored:\n  " + "\n  ".join(rows) + "\n\n"


def from_pip_settings(
    settings: Mapping[str, tuple[str, Origin]], accepted: Collection[str]
) -> Arguments:
    """Turn pip's configuration into options, skipping those that are not `accepted`."""
    options = []
    for key, (value, origin) in settings.items():
        spec = PIP_BY_NAME.get(key)
        if not spec or spec.ignored_in_config or spec in PIP[MACHINE] or spec.name not in accepted:
            continue
        if spec.value:
            items = value.split() if spec.many else [value]
            options += [Option(spec.name, item, origin) for item in items]
            continue
        is_on = parse_boolean(value, key, origin)
        if spec.name in _INVERTED:
            is_on = not is_on
        # As in pip, any valid value of no-cache-dir turns the cache off.
        if is_on or spec.name == "no-cache-dir":
            options.append(Option(spec.name, "", origin))
    return Arguments(options)


def parse_boolean(value: str, key: str, origin: Origin) -> bool:
    """Read a true or false setting as pip does. Raises UsageError."""
    word = value.strip().lower()
    if word not in (*_TRUE, *_FALSE):
        message = f"{key} is set to {value!r}"
        raise UsageError(error(Code.USAGE, message, origin=origin, hint="write true or false"))
    return word in _TRUE
