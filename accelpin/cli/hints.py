"""Make the commands in hints act on the same environment as the run that prints them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from accelpin.config.commands import COMMANDS
from accelpin.models.requirements import Option

ENVIRONMENT_OPTIONS = ("python", "user", "target", "prefix", "root", "break-system-packages")
PLATFORM_OPTIONS = ("accel", "sdk", "source", "rules", "index-url")
# The command's own words end where the sentence goes on.
_COMMAND = re.compile(
    r"(?<![\w-])accelpin (install|setup|uninstall|doctor|undo|guard|explain)\b([^;`]*)"
)


def with_options(hint: str, options: Sequence[Option], skipped: Sequence[str] = ()) -> str:
    """Add options to each accelpin command in a hint that takes them, and does not have them."""

    def complete(match: re.Match[str]) -> str:
        command, rest = match.groups()
        if command in skipped:
            return match[0]
        accepted = {spec.name for spec in COMMANDS[command].specs}
        words = ["accelpin", command]
        for option in options:
            flag = f"--{option.name}"
            if option.name in accepted and flag not in rest.split():
                words += [flag, option.value] if option.value else [flag]
        return shlex.join(words) + rest

    return _COMMAND.sub(complete, hint) if options else hint
