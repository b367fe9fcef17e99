"""One use of a command."""

from __future__ import annotations

from collections.abc import Mapping

from accelpin.cli.console import Console
from accelpin.config.arguments import Arguments
from accelpin.config.commands import COMMANDS
from accelpin.config.options import Options
from accelpin.models.errors import usage_error
from accelpin.models.values import entity
from accelpin.runtime import Runtime


@entity
class Invocation:
    command: str
    arguments: Arguments  # for the options that only this command has
    options: Options
    runtime: Runtime
    console: Console

    def action(self, aliases: Mapping[str, str] | None = None) -> str:
        """Return the command's one argument, if it takes one of a few words."""
        actions = COMMANDS[self.command].actions
        word = " ".join(self.arguments.positional)
        word = (aliases or {}).get(word, word)
        if word not in actions:
            message = f"unknown argument {word!r}" if word else "an argument is missing"
            raise usage_error(message, f"choose from {', '.join(actions)}")
        return word
