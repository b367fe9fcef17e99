"""`accelpin install`."""

from __future__ import annotations

from accelpin.cli.console import NORMAL, Console
from accelpin.cli.invocation import Invocation
from accelpin.config.options import with_requirements
from accelpin.models.findings import format_size
from accelpin.operations.install import InstallResult, install
from accelpin.reporting.text import change_lines, count, summary_lines

_NOTABLE_UNDO_SIZE = 1_000_000


def run(invocation: Invocation) -> int:
    options = with_requirements(invocation.options, invocation.arguments.positional)
    show_install(invocation.console, install(invocation.runtime, options))
    return 0


def show_install(console: Console, result: InstallResult, with_changes: bool = True) -> None:
    """Print the changes on stdout, and the summary and the findings on stderr."""
    if with_changes and console.verbosity >= NORMAL and not result.is_reported_on_stdout:
        console.print(change_lines(result.plan))
    console.message(
        summary_lines(
            result.plan,
            result.platform,
            result.environment,
            result.sources,
            done=not result.is_dry_run,
        )
    )
    if result.not_inspected:
        console.info(
            f"  not downloaded, so not yet inspected: {count(result.not_inspected, 'file')}"
        )
    show_undo_size(console, result)
    console.report(*result.findings)


def show_undo_size(console: Console, result: InstallResult) -> None:
    """Say how much disk space the old files take, unless it is very little."""
    if result.undo_size >= _NOTABLE_UNDO_SIZE:
        size = format_size(result.undo_size)
        text = f"  {size} is kept for `accelpin undo`; `accelpin undo --forget` frees it"
        console.info(console.hint(text))
