"""`accelpin run`."""

from __future__ import annotations

import os

from accelpin.cli.console import ALWAYS
from accelpin.cli.invocation import Invocation
from accelpin.config.commands import COMMANDS
from accelpin.guard.hook import uv_install_arguments
from accelpin.models.errors import PolicyError, usage_error
from accelpin.operations.guard import run_guarded
from accelpin.reporting.doctor import table_lines


def run(invocation: Invocation) -> int:
    """The status is the command's; or 1, if that succeeds but damages the vendor's packages."""
    command = invocation.arguments.positional
    if not command:
        raise usage_error("no command was given", "for example: accelpin run -- python install.py")
    if os.path.basename(command[0]) == "uv":
        uv_arguments = uv_install_arguments(list(command[1:]))
        if uv_arguments is not None:
            return _install_for_uv(invocation, uv_arguments)
    result = run_guarded(invocation.runtime, invocation.arguments, command)
    if not result.damage:
        return result.status
    damage = invocation.with_own_options(result.damage)
    lines = ["The command has damaged the environment:", *table_lines(damage)]
    invocation.console.message(lines, ALWAYS)
    return result.status or PolicyError.status


def _install_for_uv(invocation: Invocation, uv_arguments: list[str]) -> int:
    """Do the work of `uv pip install`. The `uv` that a guarded command finds leads here too."""
    from accelpin.cli.commands.install import show_install  # only uv needs these
    from accelpin.operations.uv_install import read_uv_command, uv_install

    command = read_uv_command(invocation.runtime, invocation.arguments, uv_arguments)
    invocation.console.configure(COMMANDS["install"], command.arguments)
    show_install(invocation.console, uv_install(invocation.runtime, command))
    return 0
