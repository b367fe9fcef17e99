"""Add and remove the items of a TOML array, keeping the comments between the others.

tomlkit parses the array and gives each item's text. It has no public way to read an item's comment,
which is what marks an item as accelpin's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Array

from accelpin.models.values import entity
from accelpin.uv_settings.discovery import MARK, has_mark

_OWN_COMMENT = re.compile(rf"{MARK} configure\b")
_BEFORE_ITEM = re.compile(r"(?:[\s,]|#[^\n]*)*")
_AFTER_ITEM = re.compile(r"[ \t]*,?([ \t]*#[^\n]*)?")
_COMMENT_OR_BLANK_LINE = re.compile(r"#[^\n]*|\n(?=[ \t]*\n)")
_INDENT = "    "


@entity
class Entry:
    """One item of an array, or one table of an array of tables."""

    value: Any
    is_marked: bool


@entity
class _Item:
    entry: Entry
    before: str  # the white space and the comments above it
    text: str
    comment: str  # on its own line, with the space before it


def inline(value: Any) -> str:
    """Return a value as TOML on one line, spaced as uv writes it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return str(tomlkit.item(value).as_string())


def entries_of(array: Array) -> list[Entry]:
    """Return the items of an array."""
    items, _ = _split(array)
    return [item.entry for item in items]


def edited(
    array: Array, remove: Callable[[Entry], bool], add: Sequence[Sequence[Any]], heading: str = ""
) -> Array | None:
    """Return an array with one item a line, and then one marked line for each group in `add`.

    `heading` is a comment above the marked lines. The result is None if nothing is left.
    """
    items, end = _split(array)
    starts = (re.search(r"\n([ \t]*)$", item.before) for item in items)
    indent = next((start[1] for start in starts if start), _INDENT)
    lines: list[str] = []
    for item in items:
        lines += _comment_lines(item.before)
        if not remove(item.entry):
            lines.append(f"{item.text},{item.comment}")
    lines += _comment_lines(end)
    if add and heading:
        lines.append(heading)
    lines += [f"{', '.join(map(inline, group))},  {MARK}" for group in add]
    if not any(lines):
        return None
    body = "".join(f"{indent}{line}\n" if line else "\n" for line in lines)
    return tomlkit.array(f"[\n{body}]")


def _split(array: Array) -> tuple[list[_Item], str]:
    """Return the items, and the text between the last one and the closing bracket."""
    text = array.as_string()
    position = 1
    items = []
    for index, value in enumerate(array.unwrap()):
        before = _BEFORE_ITEM.match(text, position)
        assert before  # it may be empty
        item_text = tomlkit.item(array[index]).as_string()
        after = _AFTER_ITEM.match(text, before.end() + len(item_text))
        assert after
        comment = after[1] or ""
        items.append(_Item(Entry(value, has_mark(comment)), before[0], item_text, comment))
        position = after.end()
    return items, text[position:-1]


def _comment_lines(gap: str) -> Iterator[str]:
    """Yield the user's comments in the text between two items, and "" for each blank line."""
    for match in _COMMENT_OR_BLANK_LINE.finditer(gap):
        if not _OWN_COMMENT.match(match[0]):
            yield match[0].strip()
