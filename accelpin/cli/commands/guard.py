"""`accelpin guard`."""

from __future__ import annotations

import shlex

from accelpin.cli.invocation import Invocation
from accelpin.guard.hook import SWITCH
from accelpin.guard.install import Guard
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, error
from accelpin.operations.guard import guard_off, guard_on, guard_status


def run(invocation: Invocation) -> int:
    action = invocation.action()
    console = invocation.console
    if action == "on":
        guard = guard_on(invocation.runtime, invocation.arguments).guard
        assert guard
        console.info("The guard is on: `pip install` follows the rules.")
        console.info(_options_line(guard))
        console.info(f"Set {SWITCH}=off to bypass it for one command.")
        return 0
    operation = guard_off if action == "off" else guard_status
    result = operation(invocation.runtime, invocation.options)
    if result.guard is None:
        console.print([f"The guard is off for {result.python}"])
        return 0 if action == "off" else PolicyError.status
    console.print([f"The guard is on for {result.python}", _options_line(result.guard)])
    if result.guard.fault:
        message = f"{result.guard.fault}, so `pip install` fails in that environment"
        raise PolicyError(error(Code.BAD_TARGET, message, hint="run `accelpin guard on` again"))
    return 0


def _options_line(guard: Guard) -> str:
    return f"  options: {shlex.join(guard.options) or 'none'}"
