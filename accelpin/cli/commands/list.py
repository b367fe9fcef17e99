"""`accelpin list`."""

from __future__ import annotations

from accelpin.cli.console import VERBOSE
from accelpin.cli.invocation import Invocation
from accelpin.operations.list import list_packages
from accelpin.reporting.cyclonedx import cyclonedx_text
from accelpin.reporting.inventory import json_text, table_lines
from accelpin.reporting.text import count

_WRITERS = {"json": json_text, "cyclonedx": cyclonedx_text}


def run(invocation: Invocation) -> int:
    console = invocation.console
    inventory = list_packages(invocation.runtime, invocation.options)
    writer = _WRITERS.get(invocation.arguments.last("format") or "text")
    if writer:
        console.print_document(writer(inventory))
    else:
        console.print(table_lines(inventory, full_hashes=console.verbosity >= VERBOSE))
    summary = f"{count(len(inventory.packages), 'package')} for {inventory.python}"
    if unknown := [package for package in inventory.packages if package.origin.source is None]:
        summary += f"; {len(unknown)} of unknown origin"
    console.info(summary)
    return 0
