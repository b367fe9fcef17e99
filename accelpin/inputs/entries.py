"""All that one file's text says, without its includes: to prove that an edit has lost nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import Any

from accelpin.inputs.conda import compose
from accelpin.inputs.documents import Format
from accelpin.inputs.lines import logical_lines
from accelpin.inputs.options import parse_options, split_line
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code
from accelpin.models.toml import KeyPath, Toml
from accelpin.models.values import frozen

_NAMING = ("editable", "requirement", "constraint")


@frozen
class FileEntry:
    """A requirement, or any other value. It stays the same entry if its line moves."""

    keys: tuple[str, ...]  # of the tables that hold it
    text: str
    line: int | None = field(compare=False)


def entries_of(kind: Format, text: str) -> list[FileEntry] | None:
    """Return None if the text cannot be read."""
    text = text.removeprefix("\ufeff")
    if kind is Format.REQUIREMENTS:
        lines = logical_lines(text.splitlines(), {})
        return [FileEntry((), part, line.number) for line in lines for part in _named(line.written)]
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        if kind is Format.CONDA:
            return list(_in_yaml(compose(text, ""), (), set()))
        toml = Toml(text, "", Code.UNREADABLE_FILE)
        return list(_in_toml(toml, toml.data, ()))
    except (UsageError, RecursionError):
        return None


def _named(line: str) -> list[str]:
    """Return the requirements and includes on a line in pip's syntax."""
    body, tail = split_line(line)
    try:
        options, words = parse_options(tail) if tail else ([], [])
    except (ValueError, UsageError):
        return [line]
    parts = (body.strip(), *(value for name, value in options if name in _NAMING), *words)
    return list(filter(None, parts))


def _in_toml(toml: Toml, value: Any, path: KeyPath) -> Iterator[FileEntry]:
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _in_toml(toml, item, (*path, key))
    else:
        keys = tuple(key for key in path if isinstance(key, str))
        yield FileEntry(keys, str(value), toml.origin(path).line)


def _in_yaml(node: Any, keys: tuple[str, ...], seen: set[int]) -> Iterator[FileEntry]:
    if node is None or id(node) in seen:  # an alias, which may even hold itself
        return
    seen.add(id(node))
    if node.id == "mapping":
        for key, value in node.value:
            yield from _in_yaml(value, (*keys, key.value if key.id == "scalar" else ""), seen)
    elif node.id == "sequence":
        for item in node.value:
            yield from _in_yaml(item, keys, seen)
    else:
        yield from (FileEntry(keys, part, node.start_mark.line + 1) for part in _named(node.value))
