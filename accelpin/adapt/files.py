"""`check --fix` and `--diff`: the edits to each file, verified before they are offered."""

from __future__ import annotations

import difflib
import io
import locale
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from accelpin.inputs.edits import EditedText, FileEntry, group_by_line
from accelpin.inputs.formats import InputFormat, detect_format
from accelpin.models.findings import Finding
from accelpin.models.requirements import Change
from accelpin.models.text import requirements_encoding
from accelpin.models.values import frozen
from accelpin.reporting.text import clean


@frozen
class FileEdit:
    """One file before and after its changes."""

    file: str
    data: bytes  # the new content, in the file's own encoding
    changes: tuple[Change, ...]
    before: str
    after: str
    shares_lines: bool  # whether a change may leave the other entries on its line as they are

    def fixes_finding(self, finding: Finding) -> bool:
        """Say whether this edit changes the entry that a finding is about."""
        on_same_line = [change for change in self.changes if change.origin == finding.origin]
        if self.shares_lines:
            return any(change.is_about(finding) for change in on_same_line)
        return bool(on_same_line)

    def diff(self) -> str:
        """Return a patch. It has the file's line ends, and its text is safe to print."""
        old = io.StringIO(self.before, newline="\n").readlines()
        new = io.StringIO(self.after, newline="\n").readlines()
        patch = []
        for line in difflib.unified_diff(old, new, fromfile=self.file, tofile=self.file):
            text = line.removesuffix("\r\n" if line.endswith("\r\n") else "\n")
            line_end = line[len(text) :] or "\n\\ No newline at end of file\n"
            patch.append(clean(text) + line_end)
        return "".join(patch)


def fixes(changes: Iterable[Change]) -> Iterator[FileEdit]:
    """Yield an edit for each file that changes. A change that is not safe to write is left out."""
    # Several parts of a file, or several platforms, may give the same change for different reasons.
    unique = {(change.origin, change.old, change.new): change for change in changes}
    by_file: dict[str, list[Change]] = {}
    for change in unique.values():
        if change.is_line and change.origin.line and os.path.isfile(change.origin.file):
            by_file.setdefault(change.origin.file, []).append(change)
    for file, file_changes in by_file.items():
        if edit := _edit_file(file, file_changes):
            yield edit


def _edit_file(file: str, changes: list[Change]) -> FileEdit | None:
    data = Path(file).read_bytes()
    # This serves every format, because it keeps the byte order and the byte-order mark.
    encoding = requirements_encoding(data, locale.getpreferredencoding(False))
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    before = data.decode(encoding, errors)
    if before.encode(encoding, errors) != data:
        return None  # writing the file would change bytes that no change is about
    file_format = detect_format(file)
    after, made = _edit_safely(file_format, before, changes)
    if not made:
        return None
    return FileEdit(
        file=file,
        data=after.encode(encoding, errors),
        changes=tuple(made),
        before=before,
        after=after,
        shares_lines=file_format.shares_lines,
    )


def _edit_safely(file_format: InputFormat, text: str, changes: list[Change]) -> EditedText:
    """Make all of the changes if that is safe, or else those of each line where it is."""
    entries = file_format.entries(text)
    if entries is None:
        return text, []

    def try_edit(selected: list[Change]) -> EditedText | None:
        new_text, made = file_format.edit(text, selected)
        new_entries = file_format.entries(new_text)
        if new_entries is None or not _differs_only_by(made, entries, new_entries):
            return None
        return new_text, made

    by_line = group_by_line(changes).values()
    if complete := try_edit([change for group in by_line for change in group]):
        return complete
    result: EditedText = (text, [])
    safe: list[Change] = []
    for group in by_line:
        if edited := try_edit([*safe, *group]):
            safe += group
            result = edited
    return result


def _differs_only_by(
    changes: Sequence[Change], before: Sequence[FileEntry], after: Sequence[FileEntry]
) -> bool:
    """Say whether the changes explain every entry that was removed or added."""
    by_line: dict[int | None, list[FileEntry]] = {}
    for entry in before:
        by_line.setdefault(entry.line, []).append(entry)
    removed = Counter(before) - Counter(after)
    added = set(Counter(after) - Counter(before))
    for change in changes:
        if not change.package:
            continue  # it removes an option, and options are not entries
        changed = by_line.get(change.origin.line, [])
        if len(changed) > 1:
            changed = [entry for entry in changed if entry.text == change.old]
        for old in changed:
            removed[old] -= 1
            if not change.new:
                continue
            replacements = {
                new for new in after if new.keys == old.keys and new.text.startswith(change.new)
            }
            if not replacements:
                return False
            added -= replacements
    return not added and all(count <= 0 for count in removed.values())
