"""A list of conda packages, as `conda list --export` writes it for `conda install --file`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from accelpin.inputs.formats.base import Part
from accelpin.inputs.formats.requirements import RequirementsFormat
from accelpin.inputs.lines import logical_lines
from accelpin.inputs.notations import parse_conda
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_head, read_text
from accelpin.models.findings import Origin

_NOT_PIPS_NOTATION = re.compile(r"^(?:@EXPLICIT|[\w.-]+(?:=[\d*]|::))", re.MULTILINE)


class CondaListFormat(RequirementsFormat):
    """Only `check` reads it as conda does. To `install -r` it is a requirements file."""

    name = "conda-list"

    def detect(self, path: str) -> bool:
        return _NOT_PIPS_NOTATION.search(read_head(path)) is not None

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        reader = new_reader()
        add_packages(reader, path)
        yield Part(reader)


FORMAT = CondaListFormat()


def add_packages(reader: RequestReader, path: str) -> None:
    """Add each package. A line that is not conda's is read as pip's. Raises UsageError."""
    reader.texts[path] = read_text(path).split("\n")
    for line in logical_lines(reader.texts[path], {}):
        origin = Origin(path, line.number)
        package = None if line.text.startswith("-") else parse_conda(line.text, origin)
        if package:
            reader.add(package)
        elif line.text != "@EXPLICIT":
            reader.add_line(line.text, origin)
