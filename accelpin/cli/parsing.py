"""From the words of a command line to a Call."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from accelpin import __version__
from accelpin.cli.call import Call
from accelpin.cli.console import Console
from accelpin.config import pip_options as options
from accelpin.config.commands import COMMANDS
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error

_STATUSES = """\
exit status: 0 done; 1 refused, no solution, or findings; 2 wrong usage or unreadable input;
3 a source, download, build or install failed; 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(error(Code.USAGE, message, hint=f"see {self.prog} --help"))


def _parser(
    prog: str, usage: str, about: str, examples: Iterable[str], helps: bool = True
) -> _Parser:
    shown = "".join(f"  {prog} {text}".rstrip() + "\n" for text in examples)
    epilog, formatter = f"examples:\n{shown}\n{_STATUSES}", argparse.RawDescriptionHelpFormatter
    return _Parser(
        prog, f"{prog} {usage}", about, epilog, formatter_class=formatter, add_help=helps
    )


def split_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    """Return the command and the other words: as in pip, options may come before it."""
    position = next((n for n, word in enumerate(argv) if word in COMMANDS), None)
    if position == 0 or (position and argv[0].startswith("-")):
        return argv[position], [*argv[:position], *argv[position + 1 :]]
    listing = "\n".join(f"  {name:11} {command.summary}" for name, command in COMMANDS.items())
    about = f"pip install for non-NVIDIA accelerators.\n\ncommands:\n{listing}"
    examples = [f"{name} {command.examples[0]}" for name, command in COMMANDS.items()]
    top = _parser("accelpin", "COMMAND [options]", about, [*examples[:4], "COMMAND --help"])
    top.add_argument("-V", "--version", action="version", version=f"accelpin {__version__}")
    top.parse_known_args(argv if argv else ["--help"])
    problem = "no command was given" if argv[0].startswith("-") else f"no command {argv[0]!r}"
    raise UsageError(error(Code.USAGE, problem, hint=f"choose from {', '.join(COMMANDS)}"))


def _read(name: str, words: Sequence[str], helps: bool) -> tuple[options.Given, list[str]]:
    command = COMMANDS[name]
    parser = _parser(f"accelpin {name}", command.usage, command.summary, command.examples, helps)
    if command.usage != "[options]":
        parser.add_argument("arguments", nargs="*", help=argparse.SUPPRESS)
    for title, specs in command.sections.items():
        options.add_options(parser, title, specs)
    # What follows -- is not ours to read: it may be a command with options of its own.
    end = words.index("--") if "--" in words else len(words)
    parsed = parser.parse_intermixed_args(words[:end])
    return options.Given(parsed.options), [*getattr(parsed, "arguments", []), *words[end + 1 :]]


@contextmanager
def calling(
    name: str, words: Sequence[str], environ: Mapping[str, str], console: Console
) -> Iterator[Call]:
    """Open one use of a command. In it, the machine's own faults become errors of ours."""
    console.colour = console.colour and "--no-color" not in words  # also for a usage error
    command, (given, arguments) = COMMANDS[name], _read(name, words, helps=not console.silent)
    accepted = frozenset(spec.names[0] for specs in command.sections.values() for spec in specs)
    console.verbosity = len(given.all("verbose", "debug")) - len(given.all("quiet"))
    console.colour = console.colour and not given.has("no-color")
    console.state = command.state
    console.offers_adapt = {"adapt", "requirement"} <= accepted
    try:
        if log := given.last("log"):
            open(log, "a").close()  # so that a wrong path is an error now, and only once
            console.log = log
        with ExitStack() as cleanup:
            yield Call(arguments, given, accepted, environ, console, cleanup)
    except BrokenPipeError:
        raise
    except MemoryError:
        raise OperationError(
            error(Code.LIMIT_EXCEEDED, "out of memory", hint="allow it more")
        ) from None
    except OSError as exc:
        where = f": {exc.filename}" if exc.filename else ""
        message = f"{exc.strerror or exc}{where}"
        hint = "check permissions and free space; TMPDIR and --cache-dir move accelpin's files"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint)) from None
