"""A file of any format that lists requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from accelpin.inputs.conda import add_environment
from accelpin.inputs.documents import Format, format_of, read_text
from accelpin.inputs.pyproject import Pyproject
from accelpin.inputs.reqfile import RequestReader
from accelpin.model.findings import COMMAND_LINE, Origin


def add_any(reader: RequestReader, path: str, origin: Origin = COMMAND_LINE) -> None:
    """Add what installing this file means. Raises BadInput if it cannot be read at all."""
    kind = format_of(path)
    if kind is Format.PYPROJECT:
        Pyproject(path).add_dependencies(reader)
    elif kind is Format.CONDA:
        text = read_text(path)
        reader.texts[path] = text.split("\n")
        add_environment(reader, text, path)
    else:
        reader.add_file(path, origin=origin)


def parts_of(path: str, new_reader: Callable[[], RequestReader]) -> Iterator[RequestReader]:
    """Yield each set of requirements in a file that can be installed by itself."""
    if format_of(path) is not Format.PYPROJECT:
        add_any(reader := new_reader(), path)
        yield reader
        return
    project = Pyproject(path)
    for extras in ([], *([extra] for extra in project.extras)):
        project.add_dependencies(reader := new_reader(), extras)
        yield reader
    for group in project.groups:
        project.add_group(reader := new_reader(), group)
        yield reader
    project.add_build_requirements(reader := new_reader())
    reader.texts[path] = project.toml.text.split("\n")
    yield reader
