"""Dispatch, and errors → exit statuses. Each command is imported only when it runs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from accelpin import __version__
from accelpin.__main__ import INTERRUPTED
from accelpin.cli import options
from accelpin.cli.console import Console
from accelpin.model.errors import AccelpinError, BadInput, Failed
from accelpin.model.findings import Code, error

_COMMANDS = {
    "install": "install packages: the stack from its vendor, the rest from the public index",
    "rules": "show the platforms, and the merged rules and rows of one",
}
_EXAMPLES = """\
examples:
  accelpin install -r requirements.txt
  accelpin install --accel musa --sdk 5.2.0 --dry-run -r requirements.txt
  accelpin install --accel cpu --source torch-cpu=./wheels torch transformers
  accelpin rules --accel ascend --sdk 9.1.0

exit status: 0 done; 1 refused, or no solution; 2 wrong usage or unreadable input;
3 a source, download, build or install failed; 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(error(Code.USAGE, message, hint=f"see {self.prog} --help"))


def _parser(prog: str, usage: str, description: str) -> _Parser:
    formatter = argparse.RawDescriptionHelpFormatter
    return _Parser(prog, f"{prog} {usage}", description, _EXAMPLES, formatter_class=formatter)


def _parse(argv: Sequence[str]) -> tuple[str, argparse.Namespace]:
    listing = "\n".join(f"  {name:9}{summary}" for name, summary in _COMMANDS.items())
    about = f"pip install for non-NVIDIA accelerators.\n\ncommands:\n{listing}"
    top = _parser("accelpin", "COMMAND [options]", about)
    top.add_argument("-V", "--version", action="version", version=f"accelpin {__version__}")
    # As in pip, options may come before the command.
    position = next((n for n, word in enumerate(argv) if word in _COMMANDS), None)
    if position is None or (position and not argv[0].startswith("-")):
        top.parse_known_args(argv if argv else ["--help"])
        problem = "no command was given" if argv[0].startswith("-") else f"no command {argv[0]!r}"
        top.error(f"{problem}; choose from {', '.join(_COMMANDS)}")
    command = argv[position]
    usage = "[options] [-r FILE] [REQUIREMENT ...]" if command == "install" else "[options]"
    parser = _parser(f"accelpin {command}", usage, _COMMANDS[command])
    own = (*options.SHARED, *(options.OWN_INSTALL if command == "install" else ()))
    options.add_options(parser, "accelpin's own", own)
    if command == "install":
        parser.add_argument("requirements", nargs="*", help=argparse.SUPPRESS)
        for title, specs in options.PIP.items():
            options.add_options(parser, title, specs)
    options.add_options(parser, "output", options.OUTPUT)
    return command, parser.parse_intermixed_args([*argv[:position], *argv[position + 1 :]])


def _dispatch(argv: Sequence[str], environ: Mapping[str, str], console: Console) -> None:
    command, parsed = _parse(argv)
    given = options.Given(parsed.options)
    console.verbosity = len(given.all("verbose")) - len(given.all("quiet"))
    console.colour = console.colour and not given.has("no-color")
    if command == "install":
        from accelpin.cli.install import install

        console.state = "Nothing was installed."
        install(parsed.requirements, parsed.options, environ, console)
    else:
        from accelpin.cli.rules import show_rules

        show_rules(parsed.options, environ, console)


def main(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    """Run one command and return its exit status."""
    console = Console(environ)
    try:
        try:
            _dispatch(argv, environ, console)
        except BrokenPipeError:
            os.dup2(
                os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
            )  # `| head` has had enough
        except OSError as problem:
            where = f": {problem.filename}" if problem.filename else ""
            message = f"{problem.strerror or problem}{where}"
            hint = "check permissions and free space; TMPDIR and --cache-dir move accelpin's files"
            raise Failed(error(Code.INSTALL_FAILED, message, hint=hint)) from None
    except AccelpinError as problem:
        console.tell(*problem.findings)
        console.say(*filter(None, [console.state]), level=-1)
        return problem.status
    except KeyboardInterrupt:
        console.say("Interrupted.", *filter(None, [console.state]), level=-1)
        return INTERRUPTED
    return 0
