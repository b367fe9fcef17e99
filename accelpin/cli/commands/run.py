"""`accelpin run`."""

from __future__ import annotations

from accelpin.cli.console import ALWAYS
from accelpin.cli.invocation import Invocation
from accelpin.models.errors import PolicyError, usage_error
from accelpin.operations.guard import run_guarded
from accelpin.reporting.doctor import table_lines


def run(invocation: Invocation) -> int:
    """The status is the command's; or 1, if that succeeds but damages the vendor's packages."""
    command = invocation.arguments.positional
    if not command:
        raise usage_error("no command was given", "for example: accelpin run -- python install.py")
    result = run_guarded(invocation.runtime, invocation.arguments, command)
    if not result.damage:
        return result.status
    lines = ["The command has damaged the environment:", *table_lines(result.damage)]
    invocation.console.message(lines, ALWAYS)
    return result.status or PolicyError.status
