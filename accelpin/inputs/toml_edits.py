"""Editing the strings of TOML arrays in place, at the positions that `Toml` reports.

tomlkit is not used for this. As of 0.15, deleting an array item also deletes the comment on its
line and changes the spacing of the array, an item cannot be commented out, and items have no line
numbers. Deleting a requirement is the most common fix, and comments must survive it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import tomli_w

from accelpin.inputs.edits import FileEntry, PhysicalLine
from accelpin.models.findings import Code
from accelpin.models.text import BYTE_ORDER_MARK
from accelpin.models.toml import KeyPath, Span, Toml

_SPACES = " \t"


def parse_verbatim(text: str) -> Toml:
    """Parse a text that has its own byte-order mark and line ends. Raises UsageError.

    Each substitution keeps the length, so the document's spans are valid in `text`.
    """
    if text.startswith(BYTE_ORDER_MARK):
        text = " " + text[1:]
    return Toml(re.sub(r"\r(?!\n)", "\n", text), "", Code.UNREADABLE_FILE)


def entries_of(toml: Toml) -> list[FileEntry]:
    """List every value in a document."""
    return list(_entries(toml, toml.data, ()))


def _entries(toml: Toml, value: Any, path: KeyPath) -> Iterator[FileEntry]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _entries(toml, item, (*path, key))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _entries(toml, item, (*path, position))
    else:
        keys = tuple(key for key in path if isinstance(key, str))
        yield FileEntry(keys, str(value), toml.origin(path).line)


def replace_string(text: str, span: Span, value: str) -> str:
    """Replace the string at a span, in the same kind of quotes if the value allows that."""
    start, end = span
    if text[start] == "'" and "'" not in value and value.isprintable():
        quoted = f"'{value}'"
    else:
        quoted = tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")
    return text[:start] + quoted + text[end:]


def remove_item(text: str, span: Span, reason: str) -> str:
    """Comment out an array item that is alone on its line, or else delete it and its comma.

    The items before the span keep their positions.
    """
    start, end = span
    line_start = max(text.rfind("\n", 0, start), text.rfind("\r", 0, start)) + 1
    rest_of_line = re.match(r"[ \t]*(,?)([ \t]*#[^\r\n]*|[ \t]*)(?=[\r\n])", text[end:])
    indent = text[line_start:start]
    if rest_of_line and not indent.strip():
        code_end = end + rest_of_line.end(1) if rest_of_line[1] else end
        line_end = end + rest_of_line.end()
        line = PhysicalLine(
            indent=indent, code=text[start:code_end], comment=text[code_end:line_end], end=""
        )
        return text[:line_start] + line.commented_out(reason) + text[line_end:]

    before = text[:start]
    after = text[end:]
    if not after.lstrip(_SPACES).startswith(","):  # the last item: the comma is before it
        return before.rstrip(_SPACES).removesuffix(",") + after
    after = after.lstrip(_SPACES).removeprefix(",")
    if after.lstrip(_SPACES).startswith(("]", "#", "\r", "\n")):  # no item follows on this line
        return before.rstrip(_SPACES) + after
    return before + after.lstrip(_SPACES)
