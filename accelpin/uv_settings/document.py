"""Edit a TOML document with tomlkit, one section at a time.

A section is a table header with the keys below it. In a whole document, tomlkit takes the comments
above a header for the end of the table before it: it would add keys below them, and delete them
with that table. Sections that are not edited keep their text exactly.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tomli
import tomlkit
from tomlkit.items import Array

from accelpin.uv_settings import arrays
from accelpin.uv_settings.arrays import Entry, inline
from accelpin.uv_settings.discovery import MARK, has_mark

Keys = tuple[str, ...]

_MAY_BE_HEADER = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)
_MAX_LINE_LENGTH = 100


@dataclass
class _Section:
    keys: Keys  # empty for the text before the first header
    header: str
    body: str
    tail: str = ""  # the blank lines and comments that lead to the next header

    @property
    def data(self) -> dict[str, Any]:
        return tomli.loads(self.body)


class Document:
    """A valid document with "\\n" line ends. Methods raise ValueError for a form that they lack."""

    def __init__(self, text: str) -> None:
        self._sections = list(_split(text))

    @property
    def text(self) -> str:
        return "".join(section.header + section.body + section.tail for section in self._sections)

    def set(self, keys: Keys, value: Any) -> None:
        """Set a key, in place if it exists. Its table is created if necessary."""
        self._set_item(keys, tomlkit.value(inline(value)))

    def remove(self, keys: Keys) -> None:
        """Remove a key, however it is written. The comments above it stay."""
        self._remove_sections([s for s in self._sections if s.keys[: len(keys)] == keys])
        if section := self._section_with(keys):
            body = tomlkit.parse(section.body)
            del _descend(body, keys[len(section.keys) : -1])[keys[-1]]
            section.body = body.as_string()

    def entries(self, keys: Keys) -> list[Entry]:
        """Return the items of an array, or the tables of an array of tables."""
        if tables := self._tables(keys):
            return [Entry(section.data, has_mark(section.header)) for section in tables]
        return arrays.entries_of(self._array(keys))

    def edit_array(
        self,
        keys: Keys,
        remove: Callable[[Entry], bool],
        add: Sequence[Sequence[Any]] = (),
        heading: str = "",
    ) -> None:
        """Remove some items of an array, and add a marked line for each group in `add`."""
        if self._tables(keys):
            self.edit_tables(keys, remove, [value for group in add for value in group])
            return
        array = arrays.edited(self._array(keys), remove, add, heading)
        if array is None:
            self.remove(keys)
        else:
            self._set_item(keys, array)

    def edit_tables(
        self, keys: Keys, remove: Callable[[Entry], bool], add: Sequence[Any] = ()
    ) -> None:
        """Remove some tables of an array, and add marked ones in the form that the file uses."""
        if self._section_with(keys) or self._section_with(keys[:-1]):
            self.edit_array(keys, remove, [[table] for table in add])
            return
        if not all(isinstance(table, dict) for table in add):
            raise ValueError(f"{'.'.join(keys)} is written as tables, but must be an array")
        leaving = []
        is_leaving = False
        for section in self._sections:
            if section.keys == keys:
                is_leaving = remove(Entry(section.data, has_mark(section.header)))
            if is_leaving and section.keys[: len(keys)] == keys:  # with its own subtables
                leaving.append(section)
        for table in add:
            body = "".join(_key_and_value(key, value) for key, value in table.items())
            self._add_section(_Section(keys, f"[[{'.'.join(keys)}]]  {MARK}\n", body))
        self._remove_sections(leaving)

    def _tables(self, keys: Keys) -> list[_Section]:
        return [section for section in self._sections if section.keys == keys]

    def _section_with(self, keys: Keys) -> _Section | None:
        """Return the section whose body has a key, perhaps as a dotted key or an inline table."""
        for section in self._sections:
            depth = len(section.keys)
            if depth >= len(keys) or section.keys != keys[:depth]:
                continue
            value: Any = section.data
            for key in keys[depth:]:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return section
        return None

    def _array(self, keys: Keys) -> Array:
        section = self._section_with(keys)
        if section is None:
            return tomlkit.array()
        array = _descend(tomlkit.parse(section.body), keys[len(section.keys) :])
        if not isinstance(array, Array):
            raise ValueError(f"{'.'.join(keys)} is not an array")
        return array

    def _set_item(self, keys: Keys, item: Any) -> None:
        self._remove_sections([s for s in self._sections if s.keys[: len(keys)] == keys])
        section = self._section_with(keys) or self._section_for(keys[:-1])
        section.body = _with_line_end(section.body)
        section.header = _with_line_end(section.header)
        body = tomlkit.parse(section.body)
        table: Any = body
        for key in keys[len(section.keys) : -1]:
            if key not in table:
                table[key] = tomlkit.inline_table()
            table = table[key]
        table[keys[-1]] = item
        section.body = body.as_string()

    def _section_for(self, table: Keys) -> _Section:
        """Return the section to which a key of this table can be added."""
        if sections := self._tables(table):
            return sections[0]
        # A table that is inline, or is part of one, cannot be given a header.
        if section := self._section_with(table) or self._section_with(table[:2]):
            return section
        section = _Section(table, f"[{'.'.join(table)}]\n", "")
        self._add_section(section)
        return section

    def _add_section(self, new: _Section) -> None:
        """Add a section above its own subtables, else below the tool's others, else at the end."""
        sections = self._sections
        position = len(sections)
        for index, section in enumerate(sections):
            if section.keys[:2] == new.keys[:2]:
                position = index + 1
            is_subtable = section.keys[: len(new.keys)] == new.keys and section.keys != new.keys
            if is_subtable and not self._tables(new.keys):
                position = index
                break
        previous = sections[position - 1]
        previous.header = _with_line_end(previous.header)
        previous.body = _with_line_end(previous.body)
        new.tail = previous.tail
        if position < len(sections) and not new.tail.startswith("\n"):
            new.tail = "\n" + new.tail
        previous.tail = "\n" if previous.header or previous.body else ""
        sections.insert(position, new)

    def _remove_sections(self, leaving: Sequence[_Section]) -> None:
        remaining: list[_Section] = []
        for section in self._sections:
            if not any(section is other for other in leaving):
                remaining.append(section)
            elif remaining[-1].tail.strip():
                remaining[-1].tail += section.tail
            else:
                remaining[-1].tail = section.tail
        self._sections = remaining


def _split(text: str) -> Iterator[_Section]:
    """A line that starts with a bracket is a header if the text before it is complete."""
    first, *chunks = _MAY_BE_HEADER.split(text)
    header = ""
    body = first
    for chunk in chunks:
        if _is_complete(body):
            yield _section(header, body, is_last=False)
            line, line_end, body = chunk.partition("\n")
            header = line + line_end
        else:
            body += chunk
    yield _section(header, body, is_last=True)


def _section(header: str, text: str, is_last: bool) -> _Section:
    keys = []
    value: Any = tomli.loads(header)
    while isinstance(value, dict) and value:
        ((key, value),) = value.items()
        keys.append(key)

    lines = text.split("\n")
    end = len(lines)
    while end and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    # Comments that follow the last key directly belong to it, if a blank line comes after them.
    blank = [index for index in range(end, len(lines) - 1) if not lines[index].strip()]
    if blank:
        end = blank[0]
    elif is_last:
        end = len(lines)
    body = text[: sum(len(line) + 1 for line in lines[:end])]
    if not _is_complete(body):  # those lines are the end of a multi-line string
        body = text
    return _Section(tuple(keys), header, body, tail=text[len(body) :])


def _is_complete(text: str) -> bool:
    try:
        tomli.loads(text)
    except tomli.TOMLDecodeError:
        return False
    return True


def _descend(table: Any, keys: Keys) -> Any:
    for key in keys:
        table = table[key]
    return table


def _with_line_end(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _key_and_value(key: str, value: Any) -> str:
    line = f"{key} = {inline(value)}\n"
    if isinstance(value, list) and len(line) > _MAX_LINE_LENGTH:
        return f"{key} = {tomlkit.array(inline(value)).multiline(True).as_string()}\n"
    return line
