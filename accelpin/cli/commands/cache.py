"""`accelpin cache`."""

from __future__ import annotations

from accelpin.cli.call import Call
from accelpin.cli.settings import cache_folder, load_layers
from accelpin.formats.text import count
from accelpin.index import cache
from accelpin.model.errors import BadInput
from accelpin.model.findings import Code, error, size

_ALIASES = {"purge": "clean"}  # pip's word


def run(call: Call) -> int:
    folder = cache_folder(load_layers(call.given, call.environ))
    action = " ".join(_ALIASES.get(word, word) for word in call.arguments)
    if action not in ("dir", "info", "clean"):
        raise BadInput(error(Code.USAGE, "say what to do", hint="choose from dir, info, clean"))
    if action == "dir":
        call.console.data([str(folder)])
        return 0
    areas = cache.usage(folder)
    total = size(sum(map(sum, areas.values())))
    if action == "clean":
        cache.clean(folder)
        call.console.say(f"Freed {total} in {folder}")
    else:
        rows = (f"  {area}: {count(len(s), 'file')}, {size(sum(s))}" for area, s in areas.items())
        call.console.data([f"{folder}: {total}", *rows])
    return 0
