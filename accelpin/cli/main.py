"""Choose the command, run it, and turn errors into exit statuses."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from accelpin import __version__
from accelpin.cli.console import Console
from accelpin.cli.invocation import Invocation
from accelpin.cli.unused_options import unused_options
from accelpin.config.arguments import Arguments, Parser, parse_arguments
from accelpin.config.commands import COMMANDS
from accelpin.config.options import read_options
from accelpin.interrupts import INTERRUPTED
from accelpin.models.errors import (
    AccelpinError,
    OperationError,
    converting_system_errors,
    usage_error,
)
from accelpin.models.findings import suggest
from accelpin.models.secrets import Secrets
from accelpin.runtime import Runtime

if TYPE_CHECKING:
    from accelpin.environment.interpreter import Probe

_PROBING_COMMANDS = ("install", "lock")
# Without this, a forgotten `activate` after `setup` would send packages into the vendor's image.
_USING_PROJECT_VENV = ("install", "sync", "uninstall", "undo", "list", "explain", "doctor", "guard")


def main(argv: Sequence[str], environ: Mapping[str, str], is_guarded: bool = False) -> int:
    """Run one command and return its exit status. `is_guarded`: it stands in for pip or uv."""
    secrets = Secrets()
    console = Console(environ, secrets, color="--no-color" not in argv, is_guarded=is_guarded)
    try:
        with converting_system_errors(), ExitStack() as cleanup:
            name, words = _split_command(argv)
            arguments = parse_arguments(name, words, with_help=True)
            console.configure(COMMANDS[name], arguments)
            options = read_options(name, arguments)
            probe = _start_probe(arguments, environ, cleanup) if name in _PROBING_COMMANDS else None
            runtime = Runtime(environ, console, secrets, probe)
            if name in _USING_PROJECT_VENV and os.path.isdir(".venv"):
                from accelpin.operations.project_environment import in_venv_of_setup

                options = in_venv_of_setup(runtime, options)
            # Each command is imported only when it runs.
            command = importlib.import_module(f"accelpin.cli.commands.{name}")
            status = int(command.run(Invocation(name, arguments, options, runtime, console)))
            console.report(*unused_options(name, arguments))
            return status
    except BrokenPipeError:
        # `| head` has read enough, but a check that was cut short has not passed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OperationError.status
    except AccelpinError as exc:
        console.report_failure(exc)
        console.show_environment_state()
        return exc.status
    except KeyboardInterrupt:
        console.important("Interrupted.")
        console.show_environment_state()
        return INTERRUPTED


def _split_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    """Return the command and the other words. As in pip, options may come before it."""
    for position, word in enumerate(argv):
        if word in COMMANDS and (position == 0 or argv[0].startswith("-")):
            return word, [*argv[:position], *argv[position + 1 :]]
    listing = "\n".join(f"  {name:11} {command.summary}" for name, command in COMMANDS.items())
    examples = [f"{name} {command.examples[0]}" for name, command in COMMANDS.items()]
    parser = Parser(
        prog="accelpin",
        arguments="COMMAND [options]",
        description=f"pip install for non-NVIDIA accelerators.\n\ncommands:\n{listing}",
        examples=[*examples[:4], "COMMAND --help"],
    )
    parser.add_argument("-h", "--help", action="help", help="show this help")
    parser.add_argument("-V", "--version", action="version", version=f"accelpin {__version__}")
    parser.parse_known_args(argv or ["--help"])
    if argv[0].startswith("-"):
        raise usage_error("no command was given", f"choose from {', '.join(COMMANDS)}")
    raise usage_error(f"unknown command {argv[0]!r}", suggest(argv[0], COMMANDS))


def _start_probe(
    arguments: Arguments, environ: Mapping[str, str], cleanup: ExitStack
) -> Probe | None:
    """Start the likely target interpreter now, so that it answers while the command is imported."""
    from accelpin.environment.interpreter import Probe, locate

    given = arguments.last("python") or environ.get("ACCELPIN_PYTHON")
    try:
        python, _ = locate((given, "") if given else None, environ)
        probe = Probe.start(python, environ)
    except (AccelpinError, OSError):
        return None  # the operation reports it, if that is the target
    cleanup.callback(probe.close)
    return probe
