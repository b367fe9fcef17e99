"""`accelpin undo`."""

from __future__ import annotations

from accelpin.cli.console import NORMAL
from accelpin.cli.invocation import Invocation
from accelpin.models.findings import format_size
from accelpin.operations.undo import undo


def run(invocation: Invocation) -> int:
    console = invocation.console
    dry_run = invocation.options.install.dry_run
    forget = invocation.arguments.has("forget")
    result = undo(invocation.runtime, invocation.options, forget=forget)
    if result is None:
        return 0
    size = format_size(result.kept_size)
    if forget:
        console.info(f"Would free {size}" if dry_run else f"Freed {size}")
        return 0
    lines = []
    for name in sorted({*result.removed, *result.restored}):
        if name in result.removed:
            lines.append(f"- {name}=={result.removed[name]}")
        if name in result.restored:
            lines.append(f"+ {name}=={result.restored[name]}")
    if console.verbosity >= NORMAL:
        console.print(lines)
    if dry_run:
        console.info(f"Would undo the last install, for which {size} is kept")
    else:
        console.info("Undid the last install")
    console.report(*result.findings)
    return 0
