"""Dockerfiles and Containerfiles: the pip, uv and conda commands that they run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from accelpin.inputs.formats.base import Part
from accelpin.inputs.formats.code import ScriptFormat
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_head

_OTHER_SUFFIXES = (".txt", ".in", ".md", ".rst", ".py", ".json", "ignore")
_FIRST_INSTRUCTION = re.compile(r"(?:[ \t]*(?:#.*|ARG\s.*)?\n)*[ \t]*FROM[ \t]+\S")


class DockerfileFormat(ScriptFormat):
    name = "dockerfile"
    title = "a Dockerfile"
    hint = "put `accelpin run --` before its pip commands"

    def detect(self, path: str) -> bool:
        name = os.path.basename(path).lower()
        if re.search(r"dockerfile|containerfile|\.docker$", name):
            return not name.endswith(_OTHER_SUFFIXES)
        return _FIRST_INSTRUCTION.match(read_head(path)) is not None

    def install_parts(
        self, path: str, text: str, new_reader: Callable[[], RequestReader]
    ) -> Iterator[Part]:
        from accelpin.inputs.shell.images import image_parts  # slow to import

        return image_parts(path, text, new_reader)


FORMAT = DockerfileFormat()
