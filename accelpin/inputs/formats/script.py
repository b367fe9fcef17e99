"""A Python script's inline metadata (PEP 723). An option selects this format, not a file name."""

from __future__ import annotations

import re

from accelpin.inputs.projects.keys import leading_name
from accelpin.inputs.projects.tools import Scope, ToolTables
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.toml import Toml

_BLOCK = re.compile(r"^# /// script\n((?:#(?: .*)?\n)+?)# ///$", re.MULTILINE)


def add_dependencies(reader: RequestReader, path: str) -> str | None:
    """Add the script's dependencies, and return its requires-python. Raises UsageError."""
    text = read_text(path)
    block = _BLOCK.search(text)
    if block is None:
        hint = "add a block from `# /// script` to `# ///`"
        raise UsageError(error(Code.UNREADABLE_FILE, f"{path} has no inline metadata", hint=hint))
    padding = "\n" * text.count("\n", 0, block.start(1))  # so that lines keep their numbers
    content = re.sub(r"(?m)^# ?", "", block[1])
    toml = Toml(padding + content, path, Code.UNREADABLE_FILE)
    dependencies = toml.data.get("dependencies", [])
    if not isinstance(dependencies, list):
        dependencies = [dependencies]
    texts = list(map(str, dependencies))
    tools = ToolTables(toml, reader.variables) if toml.get(("tool", "uv")) else None
    if tools:
        tools.add_settings(reader, set(map(leading_name, texts)), ())
    for position, dependency in enumerate(texts):
        origin = toml.origin(("dependencies", position))
        if tools:
            tools.add_requirement(reader, dependency, origin, Scope(frozenset()))
        else:
            reader.add_argument(dependency, origin=origin)
    return str(toml.data.get("requires-python", "")) or None
