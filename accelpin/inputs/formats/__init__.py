"""The formats of input files. Each is one module here, with one line in `_REGISTRY`.

A module defines `FORMAT`, an instance of a subclass of `InputFormat`. Code outside this package
calls that object, and does not need to know which format it is.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from accelpin.inputs.formats import requirements, unsupported
from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.findings import COMMAND_LINE, Origin
from accelpin.models.rules import Patterns

__all__ = [
    "InputFormat",
    "Part",
    "add_file",
    "add_group",
    "add_local_projects",
    "add_script",
    "detect_format",
    "parts_of",
]

# A module, and the lower-case file names that its format can have. The first format that matches
# and whose `detect` agrees is used; any other file is a requirements file. A module is imported
# only when a name matches, so a format does not slow down the runs that do not use it.
# "*." matches a name that has no suffix.
_REGISTRY = (
    ("conda", ("*.yml", "*.yaml")),
    ("pylock", ("*.toml",)),
    ("pyproject", ("*.toml",)),
    ("uv_lock", ("*uv*.lock",)),
    ("poetry_lock", ("*poetry*.lock",)),
    ("setuptools", ("setup.py", "setup.cfg")),
    ("shell_script", ("*.sh", "*.bash", "*.zsh", "*.ksh", "*.slurm", "*.sbatch", "*.")),
    ("dockerfile", ("*dockerfile*", "*containerfile*", "*.docker", "*.")),
    ("conda_list", ("*conda*.txt",)),
    ("hashed_lock", ("*",)),
)


def detect_format(path: str) -> InputFormat:
    """Detect a format from a file's name and content. Raises UsageError if it is unsupported."""
    unsupported.reject(path)
    name = os.path.basename(path).lower()
    if "." not in name:
        name += "."
    for module, patterns in _REGISTRY:
        if name in Patterns(patterns):
            candidate: InputFormat = import_module(f"{__name__}.{module}").FORMAT
            if candidate.detect(path):
                return candidate
    return requirements.FORMAT


def add_file(
    reader: RequestReader, path: str, origin: Origin = COMMAND_LINE, extras: Sequence[str] = ()
) -> str | None:
    """Add what `-r PATH` installs, and return the file's requires-python. Raises UsageError."""
    return detect_format(path).read(reader, path, origin=origin, extras=extras)


def parts_of(path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
    """Yield each set of requirements in a file that can be installed by itself."""
    return detect_format(path).parts(path, new_reader)


def add_group(reader: RequestReader, text: str, extras: Sequence[str] = ()) -> None:
    """Add the dependency group `[PATH:]GROUP`. Raises UsageError."""
    from accelpin.inputs.formats import pyproject

    path, _, group = text.rpartition(":")
    pyproject.add_group(reader, path or "pyproject.toml", group, extras)


def add_script(reader: RequestReader, path: str) -> str | None:
    """Add a script's inline dependencies, and return its requires-python. Raises UsageError."""
    from accelpin.inputs.formats import script

    return script.add_dependencies(reader, path)


def add_local_projects(reader: RequestReader) -> None:
    """Add the static dependencies of each local directory that is among the requirements."""
    if any(line.url and line.url.is_local for line in reader.requirements):
        from accelpin.inputs import local_projects

        local_projects.add_dependencies(reader)
