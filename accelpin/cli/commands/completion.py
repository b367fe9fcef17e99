"""`accelpin completion`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import shtab

from accelpin.cli.invocation import Invocation
from accelpin.config.commands import COMMANDS, Command
from accelpin.config.option_table import OptionSpec
from accelpin.config.settings import load_layers

_PATHS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "WHERE": shtab.FILE, "DIR": shtab.DIRECTORY}


def run(invocation: Invocation) -> int:
    shell = invocation.action()
    platforms = load_layers({}, invocation.runtime.environ).platforms
    parser = argparse.ArgumentParser("accelpin")
    parser.add_argument("-V", "--version", action="store_true", help="show the version")
    subparsers = parser.add_subparsers()
    for name, command in COMMANDS.items():
        _add_command(subparsers.add_parser(name, help=_plain(command.summary)), command, platforms)
    invocation.console.print_document(shtab.complete(parser, shell) + "\n")
    return 0


def _add_command(
    parser: argparse.ArgumentParser, command: Command, platforms: Sequence[str]
) -> None:
    if command.actions:
        parser.add_argument("action", choices=command.actions)
    elif command.arguments:
        positional: Any = parser.add_argument("arguments", nargs="*")
        positional.complete = shtab.FILE
    for spec in command.specs:
        if spec.help:
            _add_option(parser, spec, platforms if spec.name == "accel" else spec.choices)


def _add_option(parser: argparse.ArgumentParser, spec: OptionSpec, choices: Sequence[str]) -> None:
    flags = spec.flags.split()
    if not spec.value:
        parser.add_argument(*flags, action="store_true", help=_plain(spec.help))
        return
    option: Any = parser.add_argument(
        *flags, action="append", choices=choices or None, help=_plain(spec.help)
    )
    if spec.value in _PATHS:
        option.complete = _PATHS[spec.value]


def _plain(text: str) -> str:
    return text.replace("`", "")  # a shell would run what stands between backticks
