"""`accelpin run`."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence

from accelpin.cli.call import Call
from accelpin.cli.context import Context
from accelpin.cli.guarding import after_guard, remembered
from accelpin.cli.job import Job
from accelpin.doctor.stack import StackAudit
from accelpin.environment.installed import scan
from accelpin.guard.install import for_children
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.health import ERROR, WARNING, CheckResult
from accelpin.reporting.doctor import table_lines


def run(call: Call) -> int:
    """The status is the command's; or 1, if that succeeds but leaves damage."""
    if not call.arguments:
        hint = "as in: accelpin run -- python install.py"
        raise UsageError(error(Code.USAGE, "no command was given", hint=hint))
    call = after_guard(call)
    context = Job(call, ()).context
    before = _faults(context)
    stack = list(filter(context.environment.kept, context.environment.stack))
    # Even the fallback: what the command installs could suggest another platform.
    options = [*remembered(call, context), f"--accel={context.platform.name}"]
    status = _wait(call.arguments, for_children(context.scratch, options, call.environ))
    context.see(scan(context.target.search_path))
    damage = [result for result in _faults(context) if result not in before]
    for name in (name for name in stack if name not in context.environment.installed):
        damage.append(CheckResult(name, ERROR, "it was removed", fix=f"accelpin install {name}"))
    if damage:
        call.console.say("The command has damaged the environment:", *table_lines(damage), level=-2)
    return status or (PolicyError.status if damage else 0)


def _faults(context: Context) -> list[CheckResult]:
    audit = StackAudit(context.policy, context.environment, context.target, context.platform.sdk)
    stack = context.environment.stack
    return [
        r
        for r in audit.results()
        if r.status == ERROR or (r.status == WARNING and r.check in stack)
    ]


def _wait(command: Sequence[str], environ: Mapping[str, str]) -> int:
    try:
        process = subprocess.Popen(command, env=environ)
    except OSError as exc:
        message = f"cannot run {command[0]}: {exc.strerror}"
        raise UsageError(error(Code.USAGE, message, hint="check its name and PATH")) from None
    try:
        process.wait()
    except KeyboardInterrupt:
        try:
            process.wait(2)  # from a terminal, it has had the interrupt too
        except subprocess.TimeoutExpired:
            process.terminate()
            process.wait()
        raise
    return process.returncode if process.returncode >= 0 else 128 - process.returncode
