"""`accelpin sync`."""

from __future__ import annotations

from accelpin.cli.commands.install import show_install
from accelpin.cli.invocation import Invocation
from accelpin.models.errors import usage_error
from accelpin.operations.sync import sync


def run(invocation: Invocation) -> int:
    paths = invocation.arguments.positional
    if len(paths) > 1:
        raise usage_error("sync takes one lock", "lock the files together")
    show_install(invocation.console, sync(invocation.runtime, invocation.options, *paths))
    return 0
