"""`accelpin completion`."""

from __future__ import annotations

import argparse
from typing import Any

import shtab

from accelpin.cli.call import Call
from accelpin.config.commands import COMMANDS, Command
from accelpin.config.pip_options import OptionSpec
from accelpin.config.platforms import load_layers
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error

_PATHS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "WHERE": shtab.FILE, "DIR": shtab.DIRECTORY}


def run(call: Call) -> int:
    shell, shells = " ".join(call.arguments), COMMANDS["completion"].actions
    if shell not in shells:
        raise UsageError(error(Code.USAGE, "name a shell", hint=f"choose from {', '.join(shells)}"))
    platforms = tuple(load_layers(call.given, call.environ).platforms)
    top = argparse.ArgumentParser("accelpin")
    top.add_argument("-V", "--version", action="store_true", help="show the version")
    commands = top.add_subparsers()
    for name, command in COMMANDS.items():
        _describe(commands.add_parser(name, help=command.summary), command, platforms)
    call.console.document(shtab.complete(top, shell) + "\n")
    return 0


def _describe(
    parser: argparse.ArgumentParser, command: Command, platforms: tuple[str, ...]
) -> None:
    if command.actions:
        parser.add_argument("action", choices=command.actions)
    elif command.usage != "[options]":
        arguments: Any = parser.add_argument("arguments", nargs="*")
        arguments.complete = shtab.FILE
    for spec in (spec for specs in command.sections.values() for spec in specs if spec.help):
        _add(parser, spec, platforms if spec.names[0] == "accel" else spec.choices)


def _add(parser: argparse.ArgumentParser, spec: OptionSpec, choices: tuple[str, ...]) -> None:
    flags, about = spec.flags.split(), spec.help.replace("`", "")  # a shell would run `this`
    if not spec.value:
        parser.add_argument(*flags, action="store_true", help=about)
        return
    option: Any = parser.add_argument(*flags, action="append", choices=choices or None, help=about)
    if spec.value in _PATHS:
        option.complete = _PATHS[spec.value]
