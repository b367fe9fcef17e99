"""Editing TOML in place, at the positions that `Toml` reports.

tomlkit is not used for this. As of 0.15, deleting an array item also deletes the comment on its
line and changes the spacing of the array, an item cannot be commented out, and items have no line
numbers. Deleting a requirement is the most common fix, and comments must survive it.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

import tomli_w

from accelpin.inputs.edits import FileEntry, PhysicalLine
from accelpin.models.errors import UsageError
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


class UnsafeEditError(Exception):
    """An edit would have changed more in a document than it was meant to."""


class Editor:
    """Edits one value at a time, and parses the result. Methods raise UnsafeEditError."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.toml = parse_verbatim(text)

    def set_string(self, path: KeyPath, value: str) -> None:
        """Replace a value by a string."""
        expected = copy.deepcopy(self.toml.data)
        _container(expected, path)[path[-1]] = value
        self._accept(replace_string(self.text, self.toml.layout.values[path], value), expected)

    def rename(self, path: KeyPath, key: str) -> None:
        """Replace the last key of a path by one that needs no quotes."""
        expected = copy.deepcopy(self.toml.data)
        table = _container(expected, path)
        if key in table:
            raise UnsafeEditError(key)
        table[key] = table.pop(path[-1])
        text = self.text
        for start, end in reversed(self.toml.layout.keys[path]):
            text = text[:start] + (f'"{key}"' if "." in key else key) + text[end:]
        self._accept(text, expected)

    def remove(self, path: KeyPath, reason: str) -> None:
        """Comment out a value or a table. One that shares its line with others is deleted."""
        expected = copy.deepcopy(self.toml.data)
        del _container(expected, path)[path[-1]]
        layout = self.toml.layout
        spans = [span for keys, span in layout.statements if keys[: len(path)] == path]
        text = self.text
        for span in reversed(spans):
            text = _commented_out(text, span, reason if span is spans[0] else None)
        if not spans:
            start, end = layout.values[path]
            if isinstance(path[-1], str):
                start, _ = layout.keys[path][0]
            text = remove_item(text, (start, end), reason)
        self._accept(text, expected)

    def _accept(self, text: str, expected: dict[str, Any]) -> None:
        try:
            toml = parse_verbatim(text)
        except UsageError:
            raise UnsafeEditError(text) from None
        if _without_empty(toml.data) != _without_empty(expected):
            raise UnsafeEditError(text)
        self.text = text
        self.toml = toml


def _container(data: Any, path: KeyPath) -> Any:
    for key in path[:-1]:
        data = data[key]
    return data


def _without_empty(value: Any) -> Any:
    """A table or a list that has no header of its own disappears with its last value."""
    if isinstance(value, list):
        return list(map(_without_empty, value))
    if not isinstance(value, dict):
        return repr(value)  # so that nan equals itself
    items = ((key, _without_empty(item)) for key, item in value.items())
    return {key: item for key, item in items if item not in ({}, [])}


def _commented_out(text: str, span: Span, reason: str | None) -> str:
    """Turn the lines of a statement into comments. The reason goes on the first."""
    start = max(text.rfind("\n", 0, span[0]), text.rfind("\r", 0, span[0])) + 1
    line_end = re.search(r"[\r\n]|\Z", text[span[1] :])
    assert line_end
    end = span[1] + line_end.start()
    lines = []
    for line in re.findall(r"[^\r\n]*(?:\r\n|[\r\n])|[^\r\n]+", text[start:end]):
        is_code = line.strip() and not line.lstrip().startswith("#")
        lines.append(PhysicalLine.parse(line).commented_out(reason) if is_code else line)
        reason = None
    return text[:start] + "".join(lines) + text[end:]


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
    if rest_of_line and not indent.strip() and re.search(r"[\r\n]", text[start:end]):
        return _commented_out(text, span, reason)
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
    if after.lstrip(_SPACES).startswith(
        ("]", "}", "#", "\r", "\n")
    ):  # no item follows on this line
        return before.rstrip(_SPACES) + after
    return before + after.lstrip(_SPACES)
