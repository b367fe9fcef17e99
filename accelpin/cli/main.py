"""Dispatch, and errors → exit statuses. Each command is imported only when it runs."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import NoReturn

from accelpin import __version__
from accelpin.__main__ import INTERRUPTED
from accelpin.cli import options
from accelpin.cli.call import Call
from accelpin.cli.console import Console
from accelpin.cli.usage import COMMANDS
from accelpin.model.errors import AccelpinError, BadInput, Failed
from accelpin.model.findings import Code, error

_STATUSES = """\
exit status: 0 done; 1 refused, no solution, or findings; 2 wrong usage or unreadable input;
3 a source, download, build or install failed; 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(error(Code.USAGE, message, hint=f"see {self.prog} --help"))


def _parser(prog: str, usage: str, description: str, examples: Iterable[str]) -> _Parser:
    epilog = "examples:\n" + "".join(f"  {prog} {text}\n" for text in examples) + "\n" + _STATUSES
    formatter = argparse.RawDescriptionHelpFormatter
    return _Parser(prog, f"{prog} {usage}", description, epilog, formatter_class=formatter)


def _find_command(argv: Sequence[str]) -> int:
    """Return its position: as in pip, options may come before it."""
    position = next((n for n, word in enumerate(argv) if word in COMMANDS), None)
    if position == 0 or (position and argv[0].startswith("-")):
        return position
    listing = "\n".join(f"  {name:9} {command.summary}" for name, command in COMMANDS.items())
    about = f"pip install for non-NVIDIA accelerators.\n\ncommands:\n{listing}"
    examples = [f"{name} {command.examples[0]}" for name, command in COMMANDS.items()]
    top = _parser("accelpin", "COMMAND [options]", about, examples[:4])
    top.add_argument("-V", "--version", action="version", version=f"accelpin {__version__}")
    top.parse_known_args(argv if argv else ["--help"])
    problem = "no command was given" if argv[0].startswith("-") else f"no command {argv[0]!r}"
    raise BadInput(error(Code.USAGE, problem, hint=f"choose from {', '.join(COMMANDS)}"))


def _dispatch(argv: Sequence[str], environ: Mapping[str, str], console: Console) -> int:
    position = _find_command(argv)
    name, rest = argv[position], [*argv[:position], *argv[position + 1 :]]
    command = COMMANDS[name]
    parser = _parser(f"accelpin {name}", command.usage, command.summary, command.examples)
    if command.usage != "[options]":
        parser.add_argument("arguments", nargs="*", help=argparse.SUPPRESS)
    for title, specs in command.sections.items():
        options.add_options(parser, title, specs)
    # What follows -- is not ours to read: it may be a command with options of its own.
    end = rest.index("--") if "--" in rest else len(rest)
    parsed = parser.parse_intermixed_args(rest[:end])
    given, arguments = (
        options.Given(parsed.options),
        [*getattr(parsed, "arguments", []), *rest[end + 1 :]],
    )
    console.verbosity = len(given.all("verbose", "debug")) - len(given.all("quiet"))
    console.colour = console.colour and not given.has("no-color")
    console.state = command.state
    if log := given.last("log"):
        open(log, "a").close()  # so that a wrong path is an error now, and only once
        console.log = log
    accepted = frozenset(spec.names[0] for specs in command.sections.values() for spec in specs)
    console.offers_adapt = {"adapt", "requirement"} <= accepted
    module = importlib.import_module(f"accelpin.cli.commands.{name}")
    with ExitStack() as cleanup:
        return int(module.run(Call(arguments, given, accepted, environ, console, cleanup)))


def main(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    """Run one command and return its exit status."""
    console = Console(environ)
    try:
        try:
            return _dispatch(argv, environ, console)
        except BrokenPipeError:
            # `| head` has had enough, but a gate that was cut short has not passed.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Failed.status
        except MemoryError:
            raise Failed(
                error(Code.LIMIT_EXCEEDED, "out of memory", hint="allow it more")
            ) from None
        except OSError as problem:
            where = f": {problem.filename}" if problem.filename else ""
            message = f"{problem.strerror or problem}{where}"
            hint = "check permissions and free space; TMPDIR and --cache-dir move accelpin's files"
            raise Failed(error(Code.INSTALL_FAILED, message, hint=hint)) from None
    except AccelpinError as problem:
        console.fail(problem)
        console.say(*filter(None, [console.state]), level=-1)
        return problem.status
    except KeyboardInterrupt:
        console.say("Interrupted.", *filter(None, [console.state]), level=-1)
        return INTERRUPTED
