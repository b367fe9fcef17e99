"""A file of any format that lists requirements."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence

from packaging.utils import canonicalize_name

from accelpin.inputs.conda import add_environment
from accelpin.inputs.documents import Format, format_of, read_text
from accelpin.inputs.pyproject import Pyproject
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error, note
from accelpin.models.toml import Toml


def add_any(
    reader: RequestReader, path: str, origin: Origin = COMMAND_LINE, extras: Sequence[str] = ()
) -> str | None:
    """Add what installing this file means, and return its requires-python. Raises BadInput."""
    kind = format_of(path)
    if kind is Format.PYPROJECT:
        project = Pyproject(path)
        for extra in extras:
            _check_known(project, "extra", extra, project.extras)
        project.add_dependencies(reader, extras)
        return project.requires_python
    if kind is Format.CONDA:
        text = read_text(path)
        reader.texts[path] = text.split("\n")
        add_environment(reader, text, path)
    else:
        reader.add_file(path, origin=origin)
    return None


def add_own_projects(reader: RequestReader) -> None:
    """Add what the folders that were named declare, as far as their pyproject.toml says it."""
    seen: set[object] = set()
    while lines := [
        w
        for w in reader.request().requirements
        if w.url and w.url.is_local and (w.url, w.extras) not in seen
    ]:
        for line in lines:
            assert line.url
            seen.add((line.url, line.extras))
            path = os.path.relpath(line.url.path / "pyproject.toml")
            project = Pyproject(path) if os.path.isfile(path) else None
            if project and "project" in project.toml.data:
                project.add_dependencies(reader, line.extras)
            elif os.path.isdir(line.url.path):
                message, hint = (
                    "only its build knows what this project needs",
                    "pass --resolve --build",
                )
                reader.add(note(Code.UNCHECKED, message, origin=line.origin, hint=hint))


def _check_known(project: Pyproject, what: str, name: str, known: Sequence[str]) -> None:
    if canonicalize_name(name) not in map(canonicalize_name, known):
        message = f"{project.toml.file} has no {what} named {name!r}"
        hint = f"choose from {', '.join(known)}" if known else "it has none"
        raise UsageError(error(Code.USAGE, message, hint=hint))


def add_group(reader: RequestReader, text: str) -> None:
    """Add `[PATH:]GROUP`."""
    path, _, group = text.rpartition(":")
    project = Pyproject(path or "pyproject.toml")
    _check_known(project, "group", group, project.groups)
    project.add_group(reader, group)


def add_script(reader: RequestReader, path: str) -> str | None:
    """Add the dependencies in a script's inline metadata (PEP 723). Return its requires-python."""
    text = read_text(path)
    block = re.search(r"^# /// script\n((?:#(?: .*)?\n)+?)# ///$", text, re.MULTILINE)
    if block is None:
        hint = "it needs a block from `# /// script` to `# ///`"
        raise UsageError(error(Code.UNREADABLE_FILE, f"{path} has no inline metadata", hint=hint))
    before = "\n" * text.count("\n", 0, block.start(1))  # so that lines keep their numbers
    toml = Toml(before + re.sub(r"(?m)^# ?", "", block[1]), path, Code.UNREADABLE_FILE)
    items = toml.data.get("dependencies", [])
    for position, item in enumerate(items if isinstance(items, list) else [items]):
        reader.add_argument(str(item), origin=toml.origin(("dependencies", position)))
    return str(toml.data.get("requires-python", "")) or None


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
    project.add_other_indexes(reader)
    yield reader
