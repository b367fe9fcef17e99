"""pip's requirements files. `RequestReader` parses them, because other formats include them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from accelpin.inputs import edits
from accelpin.inputs.edits import EditedText, FileEntry
from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.lines import logical_lines
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.findings import Origin
from accelpin.models.requirements import Change
from accelpin.models.text import BYTE_ORDER_MARK

if TYPE_CHECKING:
    from accelpin.inputs.locks import LockDocument


class RequirementsFormat(InputFormat):
    name = "requirements"

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        reader.add_file(path, origin=origin)

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        reader = new_reader()
        reader.add_file(path, constraints=is_named_as_constraints(path))
        yield Part(reader)

    def open_lock(self, path: str, variables: Mapping[str, str]) -> LockDocument:
        """Another tool's hashed requirements have no header, but `lock -o` keeps their versions."""
        from accelpin.inputs.formats import hashed_lock

        return hashed_lock.FORMAT.open_lock(path, variables)

    def entries(self, text: str) -> list[FileEntry]:
        physical = text.removeprefix(BYTE_ORDER_MARK).splitlines()
        return [
            FileEntry((), value, line.number)
            for line in logical_lines(physical, {})
            for value in edits.values_on_line(line.written)
        ]

    def edit(self, text: str, changes: Sequence[Change]) -> EditedText:
        lines = text.splitlines(keepends=True)
        return edits.edit_by_line(lines, changes, edits.edit_requirement_line)


FORMAT = RequirementsFormat()


def is_named_as_constraints(path: str) -> bool:
    """Say whether a file's name, or its directory's, says that it is meant for `-c`."""
    directory, name = os.path.split(path.lower())
    is_in_directory = os.path.basename(directory) == "constraints" and "requirement" not in name
    return "constraint" in name or is_in_directory
