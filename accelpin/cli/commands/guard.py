"""`accelpin guard`."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Sequence

from accelpin.cli.call import Call
from accelpin.cli.guarding import after_guard, remembered
from accelpin.cli.job import Job
from accelpin.cli.site import Site
from accelpin.config.platforms import load_layers
from accelpin.environment.interpreter import find_target
from accelpin.guard import hook
from accelpin.guard import install as placing
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.urls import redact


def run(call: Call) -> int:
    action, console = " ".join(call.arguments), call.console
    if action not in ("on", "off", "status"):
        raise UsageError(error(Code.USAGE, "say what to do", hint="choose from on, off, status"))
    if action == "on":
        return _turn_on(after_guard(call))
    target = find_target(load_layers(call.given, call.environ).setting("python"), call.environ)
    site = Site(call, target, changing=action == "off").destination.site
    if action == "off":
        placing.turn_off(site)
    guard = placing.status(site)
    if guard is None:
        console.data([f"The guard is off for {target.python}"])
        return 0 if action == "off" else PolicyError.status
    console.data([f"The guard is on for {target.python}", _options_line(guard.options)])
    if guard.fault:
        message = f"{guard.fault}, so `pip install` fails there"
        raise PolicyError(error(Code.BAD_TARGET, message, hint="run `accelpin guard on` again"))
    return 0


def _options_line(options: Sequence[str]) -> str:
    return f"  options: {shlex.join(options) or 'none'}"


def _turn_on(call: Call) -> int:
    job = Job(call, (), changing=True)  # a wrong option is an error now, not at the next pip
    options = remembered(call, job.context)
    if secret := next((option for option in options if redact(option) != option), None):
        message, hint = f"{secret} cannot be stored", "put the login in ~/.netrc, and leave it out"
        raise UsageError(error(Code.CREDENTIALS, message, hint=hint))
    python = job.context.target.python
    placing.turn_on(job.site.destination.site, options)
    # So that its bytecode is there, also for users who cannot write to the environment.
    environ = {k: v for k, v in call.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run([python, "-c", ""], env=environ, capture_output=True)
    call.console.say(
        "The guard is on: `pip install` obeys the rules.",
        _options_line(options),
        f"{hook.SWITCH}=off lets one command through.",
    )
    return 0
