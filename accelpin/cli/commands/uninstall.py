"""`accelpin uninstall`."""

from __future__ import annotations

from accelpin.cli.commands.install import show_undo_size
from accelpin.cli.console import NORMAL
from accelpin.cli.invocation import Invocation
from accelpin.config.options import with_requirements
from accelpin.models.errors import PolicyError
from accelpin.models.plan import Plan
from accelpin.operations.uninstall import uninstall
from accelpin.reporting.text import change_lines, count


def run(invocation: Invocation) -> int:
    console = invocation.console
    options = with_requirements(invocation.options, invocation.arguments.positional)

    def confirm(plan: Plan) -> bool:
        return invocation.arguments.has("yes") or invocation.confirm("The changes:", plan)

    result = uninstall(invocation.runtime, options, confirm)
    if result is None:
        console.show_environment_state()
        return PolicyError.status
    if console.verbosity >= NORMAL:
        console.print(change_lines(result.plan))
    if removals := result.plan.removals:
        verb = "Would remove" if result.is_dry_run else "Removed"
        console.info(f"{verb} {count(len(removals), 'package')}")
    else:
        console.info("Nothing to remove")
    show_undo_size(console, result)
    console.report(*result.findings)
    return 0
