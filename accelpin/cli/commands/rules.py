"""`accelpin rules`."""

from __future__ import annotations

from datetime import date

from accelpin.cli.console import VERBOSE
from accelpin.cli.invocation import Invocation
from accelpin.operations.rules import available_rows, show_rules
from accelpin.reporting.rules import live_lines, rules_lines
from accelpin.reporting.text import platform_line


def run(invocation: Invocation) -> int:
    console = invocation.console
    if invocation.arguments.has("live"):
        live = available_rows(invocation.runtime, invocation.options)
        console.print(live_lines(live.platform.name, live.target.title, live.rows, date.today()))
        return 0
    result = show_rules(invocation.runtime, invocation.options)
    known = ", ".join(result.known_platforms)
    console.print([platform_line(result.platform), f"Known platforms: {known}"])
    console.report(*result.findings)
    verbose = console.verbosity >= VERBOSE
    console.print(
        rules_lines(
            result.rules,
            result.library_rules,
            locations=result.source_urls,
            rows=result.rows,
            verbose=verbose,
        )
    )
    return 0
