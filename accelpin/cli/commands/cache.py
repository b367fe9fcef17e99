"""`accelpin cache`."""

from __future__ import annotations

from accelpin.cli.invocation import Invocation
from accelpin.models.errors import usage_error
from accelpin.models.findings import format_size
from accelpin.operations.cache import cache_usage, clean_cache, locate_cache, prune_cache
from accelpin.reporting.text import count


def run(invocation: Invocation) -> int:
    action = invocation.action(aliases={"purge": "clean"})  # pip's word
    console = invocation.console
    keep_days = invocation.arguments.number("keep-days", minimum=0)
    if keep_days is not None and action != "prune":
        message = f"--keep-days cannot be used with `cache {action}`"
        raise usage_error(message, "run `accelpin cache prune`, or remove --keep-days")
    if action == "dir":
        console.print([str(locate_cache(invocation.runtime, invocation.options))])
    elif action == "prune":
        freed = prune_cache(invocation.runtime, invocation.options, keep_days)
        directory = locate_cache(invocation.runtime, invocation.options)
        console.info(f"Freed {format_size(freed)} in {directory}")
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
