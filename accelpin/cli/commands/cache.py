"""`accelpin cache`."""

from __future__ import annotations

from accelpin.cache import store as cache
from accelpin.cli.call import Call
from accelpin.config.platforms import cache_folder, load_layers
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error, format_size
from accelpin.reporting.text import count

_ALIASES = {"purge": "clean"}  # pip's word


def run(call: Call) -> int:
    directory = cache_folder(load_layers(call.given, call.environ))
    action = " ".join(_ALIASES.get(word, word) for word in call.arguments)
    if action not in ("dir", "info", "clean"):
        raise UsageError(error(Code.USAGE, "say what to do", hint="choose from dir, info, clean"))
    if action == "dir":
        call.console.data([str(directory)])
        return 0
    areas = cache.usage(directory)
    total = format_size(sum(map(sum, areas.values())))
    if action == "clean":
        cache.clean(directory)
        call.console.say(f"Freed {total} in {directory}")
    else:
        rows = (
            f"  {area}: {count(len(s), 'file')}, {format_size(sum(s))}" for area, s in areas.items()
        )
        call.console.data([f"{directory}: {total}", *rows])
    return 0
