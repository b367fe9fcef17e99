"""Editing a conda file: an entry is changed, commented out, or moved to the pip section."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from typing import Any

from accelpin.inputs import conda_selectors, edits
from accelpin.inputs.edits import EditedText, PhysicalLine
from accelpin.models.requirements import Change
from accelpin.models.values import frozen

_LIST_ITEM = re.compile(r"""(?P<prefix>-\s+(?P<quote>["']?))(?P<value>.*)(?P=quote)""")
_NOT_A_PLAIN_SCALAR = re.compile(r"^[\[{&*!|>]|^-\s|:(?:\s|$)")
_INDENT = "  "


@frozen
class _Insertion:
    """Where the entries go that move to the pip section."""

    after: int  # the index of a line
    indent: str
    header: tuple[str, ...] = ()  # the lines that create the section


def edit(text: str, dependencies: Sequence[Any], changes: Sequence[Change]) -> EditedText:
    """Apply the changes. `dependencies` are the YAML nodes of the items in that list."""
    lines = io.StringIO(text, newline="").readlines()  # YAML has fewer line ends than pip
    conda_indexes = {node.start_mark.line for node in dependencies if node.id == "scalar"}
    insertion = _find_insertion(lines, dependencies)
    made: list[Change] = []
    moved = []
    for number, group in edits.group_by_line(changes).items():
        index = number - 1
        if index >= len(lines):
            break
        before = lines[index]
        line = PhysicalLine.parse(before)
        item = _match_item(line)
        if item is None:
            continue
        change = group[0]
        if index not in conda_indexes or not change.new or change.package == "python":
            lines[index] = _edited(line, item, group)
            if lines[index] != before:
                made += group
        elif insertion:
            lines[index] = line.commented_out(change.why)
            selector = conda_selectors.COMMENT.search(line.comment)
            moved.append(change.new + (selector[0] if selector else ""))
            made.append(change)
    if insertion and moved:
        _insert(lines, insertion, moved)
    return "".join(lines), made


def _match_item(line: PhysicalLine) -> re.Match[str] | None:
    """Match a list item, but only one that is alone on its line."""
    item = _LIST_ITEM.fullmatch(line.code)
    if item is None or (not item["quote"] and _NOT_A_PLAIN_SCALAR.search(item["value"])):
        return None
    return item


def _edited(line: PhysicalLine, item: re.Match[str], changes: Sequence[Change]) -> str:
    value = [item["value"]]
    edits.edit_requirement_line(value, 0, changes)
    if value[0].startswith("#"):
        return line.commented_out(changes[-1].why)
    return line.with_code(item["prefix"] + value[0] + item["quote"])


def _find_insertion(lines: list[str], dependencies: Sequence[Any]) -> _Insertion | None:
    """Return None if the list or its pip section is written in brackets."""
    sections = [
        (key, value)
        for node in dependencies
        if node.id == "mapping"
        for key, value in node.value
        if key.value == "pip"
    ]
    if sections:
        key, value = sections[-1]  # conda reads only the last one
        if not value.value and value.id == "scalar":
            return _Insertion(key.start_mark.line, " " * key.start_mark.column)
        if value.id != "sequence" or value.flow_style:
            return None
        return _Insertion(key.start_mark.line, _indent_of(lines, value.value[0]))
    if not dependencies:
        return None
    indent = _indent_of(lines, dependencies[0])
    header = [f"{indent}- pip:"]
    if not any(_is_pip(node) for node in dependencies):
        header.insert(0, f"{indent}- pip")  # conda warns if pip is not listed
    last = dependencies[-1]
    if last.id == "mapping" and last.value:
        last = last.value[-1][1]  # a mapping ends only where the next key begins
    return _Insertion(last.end_mark.line, indent + (indent or _INDENT), tuple(header))


def _is_pip(node: Any) -> bool:
    return node.id == "scalar" and re.match(r"(?:\S+::)?pip(?![\w.-])", node.value) is not None


def _indent_of(lines: list[str], node: Any) -> str:
    index = min(node.start_mark.line, len(lines) - 1)  # YAML also counts U+2028 as a line end
    return PhysicalLine.parse(lines[index]).indent


def _insert(lines: list[str], insertion: _Insertion, entries: Sequence[str]) -> None:
    added = [*insertion.header, *(f"{insertion.indent}- {entry}" for entry in entries)]
    line_end = "\r\n" if lines[0].endswith("\r\n") else lines[0][-1]
    index = min(insertion.after, len(lines) - 1)
    if lines[index].endswith(("\r", "\n")):
        lines[index] += "".join(line + line_end for line in added)
    else:
        lines[index] += "".join(line_end + line for line in added)
