"""`accelpin guard`."""

from __future__ import annotations

import os
import shlex
import subprocess

from accelpin.cli.call import Call
from accelpin.cli.job import Job
from accelpin.cli.options import OUTPUT
from accelpin.cli.settings import load_layers
from accelpin.cli.site import Site
from accelpin.guard import hook, placing
from accelpin.host.interpreter import find_target
from accelpin.model.errors import BadInput, Refused
from accelpin.model.files import PUBLIC
from accelpin.model.findings import Code, error
from accelpin.model.urls import is_url, redact

_PATHS = (
    "source",
    "rules",
    "cache-dir",
    "find-links",
    "index-url",
    "extra-index-url",
    "cert",
    "client-cert",
)


def run(call: Call) -> int:
    action, console = " ".join(call.arguments), call.console
    if action not in ("on", "off", "status"):
        raise BadInput(error(Code.USAGE, "say what to do", hint="choose from on, off, status"))
    if action == "on":
        return _turn_on(call)
    target = find_target(load_layers(call.given, call.environ).setting("python"), call.environ)
    site = Site(call, target, changing=action == "off").destination.site
    if action == "off":
        placing.turn_off(site)
    found = placing.status(site)
    if found is None:
        console.data([f"The guard is off for {target.python}"])
        return 0 if action == "off" else Refused.status
    command, options = found
    console.data(
        [f"The guard is on for {target.python}", f"  options: {shlex.join(options) or 'none'}"]
    )
    if gone := [path for path in command if not os.path.exists(path)]:
        message = f"{gone[0]} has gone, so `pip install` fails there"
        raise Refused(error(Code.BAD_TARGET, message, hint="run `accelpin guard on` again"))
    return 0


def _turn_on(call: Call) -> int:
    options = remembered(call)
    if secret := next((option for option in options if redact(option) != option), None):
        message, hint = f"{secret} cannot be stored", "put the login in ~/.netrc, and leave it out"
        raise BadInput(error(Code.CREDENTIALS, message, hint=hint))
    job = Job(call, (), changing=True)  # a wrong option is an error now, not at the next pip
    python = job.context.target.python
    placing.turn_on(job.site.destination.site, options)
    # So that its bytecode is there, also for users who cannot write to the environment.
    environ = {k: v for k, v in call.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run([python, "-c", ""], env=environ, capture_output=True)
    call.console.say(
        "The guard is on: `pip install` obeys the rules.",
        f"{hook.SWITCH}=off lets one command through.",
    )
    return 0


def remembered(call: Call) -> list[str]:
    """Return the options to hand to each install, which may start in any folder."""
    words = []
    for option in call.given.options:
        if option.name == "python" or any(option.name in spec.names for spec in OUTPUT):
            continue
        name, equals, value = (
            option.value.partition("=") if option.name == "source" else ("", "", option.value)
        )
        if option.name in _PATHS and not is_url(value) and value != PUBLIC:
            value = os.path.abspath(os.path.expanduser(value))
        words.append(
            f"--{option.name}={name}{equals}{value}" if option.value else f"--{option.name}"
        )
    return words
