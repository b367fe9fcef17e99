"""Editing lines in pip's syntax. Comments, order, line numbers and line ends are kept."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import NamedTuple

from accelpin.inputs.options import parse_options, split_line
from accelpin.models.errors import UsageError
from accelpin.models.requirements import Change
from accelpin.models.values import frozen

EditedText = tuple[str, list[Change]]  # the new text, and the changes that were made in it
# Edits the line at an index of the list, in place. All of the changes are for that line.
LineEditor = Callable[[list[str], int, Sequence[Change]], None]

# Not compiled here: only --fix and --diff need it.
_LINE_PARTS = r"(?s)(\ufeff?\s*)(.*?)(\s+#.*?|\s*?)(\r\n|[\n\r\f\v\x85\u2028\u2029]|)"
_OPTIONS_THAT_ADD_REQUIREMENTS = ("editable", "requirement", "constraint")


@frozen
class FileEntry:
    """A requirement, or any other value in a file. It stays the same entry if its line moves."""

    keys: tuple[str, ...]  # of the tables that hold it
    text: str
    line: int | None = field(compare=False)


class PhysicalLine(NamedTuple):
    """The parts of one line of a file."""

    indent: str
    code: str
    comment: str  # with the space before it
    end: str

    @classmethod
    def parse(cls, line: str) -> PhysicalLine:
        """Split a line, which may include its line end."""
        match = re.fullmatch(_LINE_PARTS, line)
        assert match  # each part may be empty
        return cls(*match.groups())

    def with_code(self, code: str) -> str:
        """Return the line with other code between its indent and its comment."""
        return f"{self.indent}{code}{self.comment}{self.end}"

    def commented_out(self, reason: str | None) -> str:
        """Return the line as a comment, followed by the reason if one is given."""
        explanation = "" if reason is None else f"  # accelpin: {reason}"
        return f"{self.indent}# {self.code}{self.comment.rstrip()}{explanation}{self.end}"


def group_by_line(changes: Iterable[Change]) -> dict[int, list[Change]]:
    """Group one file's changes by their line number, in the order of the lines."""
    groups: dict[int, list[Change]] = {}
    for change in changes:
        if change.origin.line:
            groups.setdefault(change.origin.line, []).append(change)
    return dict(sorted(groups.items()))


def edit_by_line(lines: list[str], changes: Sequence[Change], edit_line: LineEditor) -> EditedText:
    """Call `edit_line` for each line that has changes. `lines` include their line ends."""
    made: list[Change] = []
    for number, group in group_by_line(changes).items():
        if number > len(lines):
            break
        before = lines[number - 1]
        edit_line(lines, number - 1, group)
        if lines[number - 1] != before:
            made += group
    return "".join(lines), made


def edit_requirement_line(lines: list[str], first: int, changes: Sequence[Change]) -> None:
    """Replace or comment out the logical line that begins at index `first`."""
    last = first
    while last + 1 < len(lines) and _is_continued(lines[last]):
        last += 1
    physical = [PhysicalLine.parse(line) for line in lines[first : last + 1]]
    code = " ".join(line.code.rstrip("\\").strip() for line in physical)
    change = next((change for change in changes if change.package), changes[0])
    without_options = re.split(r"\s+-", code)[0]
    new = change.new
    if change.package is None:  # all of the changes remove options
        if not code.startswith("-"):
            new = without_options
        elif len(re.findall(r"(?:^|\s)-", code)) > len(changes):
            return  # the line has other options too
    if new is None:
        for index, line in enumerate(physical, start=first):
            lines[index] = line.commented_out(change.why if index == last else None)
        return
    if "--hash" in code:
        return  # a new requirement would need a new hash, which only a lock can give
    if change.package:
        new = keep_marker(without_options, new)
    new += "".join(re.findall(r"\s+(?:-C|--config-settings)[ =]\S+", code))
    lines[first] = physical[-1]._replace(indent=physical[0].indent).with_code(new)
    for index in range(first + 1, last + 1):
        lines[index] = ""  # not deleted, so that the later lines keep their indexes


def _is_continued(line: str) -> bool:
    return line.rstrip("\r\n").endswith("\\") and "#" not in line


def keep_marker(old: str, new: str) -> str:
    """Return the new requirement with the marker of the old one, as that was written."""
    before_scheme, has_url, _ = old.partition("://")
    is_bare_url = has_url and "@" not in before_scheme
    separator = "; " if is_bare_url else ";"  # as in pip, since a URL may contain a semicolon
    marker = re.search(rf"\s*{separator}.*", old)
    if marker is None or ";" in new:
        return new
    return new + marker[0]


def values_on_line(line: str) -> list[str]:
    """Return the requirements and the included files on a line in pip's syntax."""
    requirement, option_text = split_line(line)
    try:
        options, words = parse_options(option_text)
    except (ValueError, UsageError):
        return [line]
    values = [requirement.strip()]
    values += (value for name, value in options if name in _OPTIONS_THAT_ADD_REQUIREMENTS)
    values += words
    return [value for value in values if value]
