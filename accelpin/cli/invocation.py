"""One use of a command."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace

from accelpin.cli.console import IMPORTANT, Console
from accelpin.cli.hints import ENVIRONMENT_OPTIONS, PLATFORM_OPTIONS, with_options
from accelpin.config.arguments import Arguments
from accelpin.config.commands import COMMANDS
from accelpin.config.options import Options
from accelpin.models.errors import usage_error
from accelpin.models.health import Diagnostic
from accelpin.models.plan import Plan
from accelpin.models.values import entity
from accelpin.reporting.text import change_lines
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

    def with_own_options(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Repeat this run's target and platform in each fix: another run may not detect them."""
        options = self.arguments.all(*ENVIRONMENT_OPTIONS, *PLATFORM_OPTIONS)
        return [replace(found, fix=with_options(found.fix, options)) for found in diagnostics]

    def confirm(self, title: str, plan: Plan) -> bool:
        """Show a plan's changes, and ask whether to make them unless --yes was given."""
        self.console.message([title, *(f"  {line}" for line in change_lines(plan))], IMPORTANT)
        if self.arguments.has("yes"):
            return True
        if not sys.stdin.isatty():
            raise usage_error("cannot ask for confirmation without a terminal", "pass --yes")
        return self.console.confirm("Proceed?")
