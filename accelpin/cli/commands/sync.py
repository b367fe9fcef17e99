"""`accelpin sync`."""

from __future__ import annotations

import os
from dataclasses import replace

from accelpin.cli.call import Call
from accelpin.cli.commands.install import Installation
from accelpin.config.pip_options import Given
from accelpin.config.platforms import choose_platform, load_layers
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.inputs.documents import Format, format_of, read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, error
from accelpin.models.requirements import Option


def _default(call: Call) -> str:
    """This platform's own lock, as `lock` names it when there are several; else the one."""
    layers = load_layers(call.given, call.environ)
    if not any(os.path.exists(f"pylock.{name}.toml") for name in layers.platforms):
        return "pylock.toml"
    target = find_target(layers.setting("python"), call.environ)
    platform = choose_platform(layers, Machine(call.environ), lambda: scan(target.search_path))
    own = f"pylock.{platform.name}.toml"
    return own if os.path.exists(own) or not os.path.exists("pylock.toml") else "pylock.toml"


def run(call: Call) -> int:
    path, *others = call.arguments or [_default(call)]
    if others:
        raise UsageError(error(Code.USAGE, "sync takes one lock", hint="lock the files together"))
    if format_of(path) not in (Format.PYLOCK, Format.HASHED_LOCK):
        read_text(path)  # if it is missing, that is the thing to say
        hint = f"make one with `accelpin lock -r {path}`, or use `accelpin install -r {path}`"
        raise UsageError(error(Code.INVALID_LOCK, f"{path} is not a lock", hint=hint))
    options = [*call.given.options, Option("requirement", path, COMMAND_LINE)]
    call = replace(call, given=Given(options))
    Installation(call, (), exact=True).run()
    return 0
