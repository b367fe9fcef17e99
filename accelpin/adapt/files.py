"""`check --fix` and `--diff`: the files as they would be."""

from __future__ import annotations

import difflib
import io
import locale
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from accelpin.inputs import edits
from accelpin.inputs.documents import Format, format_of
from accelpin.inputs.entries import FileEntry, entries_of
from accelpin.inputs.lines import encoding_of
from accelpin.models.findings import Finding
from accelpin.models.requirements import Change
from accelpin.models.values import frozen
from accelpin.reporting.text import clean

_EDITORS = {
    Format.REQUIREMENTS: edits.edit_requirements,
    Format.PYPROJECT: edits.edit_toml,
    Format.CONDA: edits.edit_yaml,
}


@frozen
class FileEdit:
    file: str
    data: bytes
    changes: tuple[Change, ...]
    before: str
    after: str
    shares_lines: bool  # whether an edit may leave other entries on its line as they are

    def mends(self, finding: Finding) -> bool:
        """Whether the entry that a finding is about is among those that change."""
        here = [change for change in self.changes if change.origin == finding.origin]
        return any(not self.shares_lines or change.is_about(finding) for change in here)

    def diff(self) -> str:
        """Return a patch. Its lines end as the file's do, but are made safe to show."""
        old, new = (
            io.StringIO(text, newline="\n").readlines() for text in (self.before, self.after)
        )
        patch = []
        for line in difflib.unified_diff(old, new, self.file, self.file):
            text = line.removesuffix("\r\n" if line.endswith("\r\n") else "\n")
            patch.append(clean(text) + (line[len(text) :] or "\n\\ No newline at end of file\n"))
        return "".join(patch)


def fixes(changes: Iterable[Change]) -> Iterator[FileEdit]:
    """Yield each file that the changes alter. What cannot be written safely is left out."""
    files: dict[str, dict[int, list[Change]]] = {}
    # Each part of a file and each platform may ask for the same edit, in words of its own.
    for change in {(c.origin, c.old, c.new): c for c in changes}.values():
        if change.is_line and change.origin.line and os.path.isfile(change.origin.file):
            files.setdefault(change.origin.file, {}).setdefault(change.origin.line, []).append(
                change
            )
    for file, by_line in files.items():
        data, kind = Path(file).read_bytes(), format_of(file)
        encoding = encoding_of(data, locale.getpreferredencoding(False))
        errors = "surrogateescape" if encoding == "utf-8" else "replace"
        before = data.decode(encoding, errors)
        if kind not in _EDITORS or before.encode(encoding, errors) != data:
            continue
        entries = entries_of(kind, before)
        if entries is None:
            continue
        after, made = _edited(kind, before, by_line)
        if not _is_faithful(entries, entries_of(kind, after), made):
            safe: dict[int, list[Change]] = {}
            after, made = before, []
            for number, group in sorted(by_line.items()):
                text, done = _edited(kind, before, {**safe, number: group})
                if _is_faithful(entries, entries_of(kind, text), done):
                    safe[number], after, made = group, text, done
        if made:
            data = after.encode(encoding, errors)
            yield FileEdit(file, data, tuple(made), before, after, kind is Format.PYPROJECT)


def _edited(
    kind: Format, text: str, by_line: Mapping[int, Sequence[Change]]
) -> tuple[str, list[Change]]:
    """Return the new text, and the changes that are in it."""
    # TOML and YAML know fewer line ends than pip does.
    lines = (
        text.splitlines(keepends=True)
        if kind is Format.REQUIREMENTS
        else io.StringIO(text, newline="").readlines()
    )
    made: list[Change] = []
    for number, group in sorted(by_line.items()):
        # In TOML each change has an item of its own; elsewhere they share the line.
        for together in [[c] for c in group] if kind is Format.PYPROJECT else [list(group)]:
            old = lines[number - 1 : number]
            if old:
                _EDITORS[kind](lines, together)
            made += together if lines[number - 1 : number] != old else ()
    return "".join(lines), made


def _is_faithful(
    before: Sequence[FileEntry], after: Sequence[FileEntry] | None, changes: Sequence[Change]
) -> bool:
    """Whether the new text can be read, and differs from the old by these changes alone."""
    if after is None:
        return False
    by_line: dict[int | None, list[FileEntry]] = {}
    for entry in before:
        by_line.setdefault(entry.line, []).append(entry)
    lost, gained = Counter(before) - Counter(after), set(Counter(after) - Counter(before))
    for change in (change for change in changes if change.package):
        here = by_line.get(change.origin.line, [])
        for old in (entry for entry in here if len(here) == 1 or entry.text == change.old):
            lost[old] -= 1
            if change.new:
                new = {e for e in after if e.keys == old.keys and e.text.startswith(change.new)}
                if not new:
                    return False
                gained -= new
    return not +lost and not gained
