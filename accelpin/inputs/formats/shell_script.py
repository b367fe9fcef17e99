"""Shell scripts: their pip, uv and conda commands."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from accelpin.inputs.formats.base import Part
from accelpin.inputs.formats.code import ScriptFormat
from accelpin.inputs.reqfile import RequestReader
from accelpin.inputs.text import read_head

_SHEBANG = re.compile(r"#!.*\b(?:ba|da|a|z|k)?sh\b")


class ShellScriptFormat(ScriptFormat):
    name = "shell"
    title = "a shell script"
    hint = "use `accelpin run -- bash {path}`"

    def detect(self, path: str) -> bool:
        return "." in os.path.basename(path) or _SHEBANG.match(read_head(path)) is not None

    def install_parts(
        self, path: str, text: str, new_reader: Callable[[], RequestReader]
    ) -> Iterator[Part]:
        from accelpin.inputs.shell.scripts import script_parts  # slow to import

        return script_parts(path, text, new_reader)


FORMAT = ShellScriptFormat()
