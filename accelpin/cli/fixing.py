"""`check --fix` and `--diff`: the files as they would be."""

from __future__ import annotations

import difflib
import io
import locale
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from accelpin.formats import edits
from accelpin.inputs.documents import Format, format_of
from accelpin.inputs.lines import encoding_of
from accelpin.model.requirements import Change

_EDITORS = {
    Format.REQUIREMENTS: edits.edit_requirements,
    Format.PYPROJECT: edits.edit_toml,
    Format.CONDA: edits.edit_yaml,
}


@dataclass(frozen=True)
class Fix:
    file: str
    data: bytes
    changes: tuple[Change, ...]
    before: str
    after: str

    def diff(self) -> Iterator[str]:
        old, new = (text.lstrip("\ufeff").splitlines() for text in (self.before, self.after))
        return difflib.unified_diff(old, new, self.file, self.file, lineterm="")


def fixes(changes: Iterable[Change]) -> Iterator[Fix]:
    """Yield each file that the changes alter. What cannot be written safely is left out."""
    files: dict[str, dict[int, list[Change]]] = {}
    for change in dict.fromkeys(changes):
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
        # TOML and YAML know fewer line ends than pip does.
        lines = (
            before.splitlines(keepends=True)
            if kind is Format.REQUIREMENTS
            else io.StringIO(before, newline="").readlines()
        )
        made: list[Change] = []
        for number, group in sorted(by_line.items()):
            old = lines[number - 1]
            _EDITORS[kind](lines, group)
            made += group if lines[number - 1] != old else ()
        if made:
            after = "".join(lines)
            yield Fix(file, after.encode(encoding, errors), tuple(made), before, after)
