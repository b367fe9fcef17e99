"""The install commands of a shell script."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from accelpin.inputs.formats.base import Part
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.shell.commands import CommandFinder
from accelpin.inputs.shell.installs import InstallReader
from accelpin.inputs.shell.paths import START
from accelpin.inputs.shell.variables import literal
from accelpin.inputs.shell.words import REPOSITORY_ROOT, Source


def script_parts(path: str, text: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
    """Yield a part for each install command in a script."""
    installs = InstallReader(path, new_reader)
    variables = {
        "PWD": literal(START),
        "0": literal(os.path.abspath(path)),
        "BASH_SOURCE": literal(os.path.abspath(path)),
        REPOSITORY_ROOT: literal(str(installs.paths.root)),
    }
    finder = CommandFinder(path, variables)
    finder.add_script(Source.from_text(text))
    yield from installs.parts(finder)
