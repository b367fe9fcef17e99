"""`accelpin cache`."""

from __future__ import annotations

from accelpin.cli.invocation import Invocation
from accelpin.models.findings import format_size
from accelpin.operations.cache import cache_usage, clean_cache, locate_cache
from accelpin.reporting.text import count


def run(invocation: Invocation) -> int:
    action = invocation.action(aliases={"purge": "clean"})  # pip's word
    console = invocation.console
    if action == "dir":
        console.print([str(locate_cache(invocation.runtime, invocation.options))])
    elif action == "clean":
        usage = clean_cache(invocation.runtime, invocation.options)
        console.info(f"Freed {format_size(usage.size)} in {usage.directory}")
    else:
        usage = cache_usage(invocation.runtime, invocation.options)
        lines = [f"{usage.directory}: {format_size(usage.size)}"]
        for area, sizes in usage.areas.items():
            lines.append(f"  {area}: {count(len(sizes), 'file')}, {format_size(sum(sizes))}")
        console.print(lines)
    return 0
