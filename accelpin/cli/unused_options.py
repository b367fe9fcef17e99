"""Warn about the options that a command accepts, but does not use in this form."""

from __future__ import annotations

from collections.abc import Iterator

from accelpin.config.arguments import Arguments
from accelpin.config.commands import COMMANDS
from accelpin.config.option_table import INDEXES, NETWORK, OUTPUT, PIP
from accelpin.models.findings import Code, Finding, warning

_FOR_REQUESTS = [spec.name for spec in (*PIP[INDEXES], *PIP[NETWORK]) if spec.name != "log"]
# For each command: some options, and the options of which they need one.
_NEEDS = {
    "doctor": (
        (["yes", "break-system-packages", "upgrade-stack"], ["fix"]),
        (["device-timeout"], ["device", "all-reduce"]),
    ),
    "rules": ((["offline", "cache-dir", *_FOR_REQUESTS], ["live"]),),
}
_FOR_EVERY_GUARD_ACTION = ("python", "rules", "isolated", "log", *(spec.name for spec in OUTPUT))


def unused_options(command: str, arguments: Arguments) -> Iterator[Finding]:
    """Yield a warning for each such option."""
    for names, needed in _NEEDS.get(command, ()):
        if arguments.all(*needed):
            continue
        for name in filter(arguments.has, names):
            message = f"--{name} has no effect without --{' or --'.join(needed)}"
            yield warning(Code.USAGE, message, hint=f"add --{needed[0]}, or remove --{name}")
    if command == "guard" and arguments.positional in (("off",), ("status",)):
        for spec in COMMANDS[command].specs:
            if arguments.has(spec.name) and spec.name not in _FOR_EVERY_GUARD_ACTION:
                message = f"--{spec.name} has no effect on `guard {arguments.positional[0]}`"
                hint = "to change the guard's options, pass them to `guard on`"
                yield warning(Code.USAGE, message, hint=hint)
