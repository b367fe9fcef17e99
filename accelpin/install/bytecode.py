"""Compile bytecode with the target interpreter, in batches that can run side by side."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from accelpin.environment.pip_runner import ProcessGroup
from accelpin.install import compiler
from accelpin.install.destination import Destination
from accelpin.install.overlaps import StagedFile
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error

_MODULES_PER_BATCH = 200  # enough for a process to be worth its start-up time


def batches_of(files: Sequence[StagedFile]) -> list[list[StagedFile]]:
    """Divide the modules. As in pip, scripts and data files that end in .py are compiled too."""
    modules = [file for file in files if file.path.endswith(".py")]
    starts = range(0, len(modules), _MODULES_PER_BATCH)
    return [modules[start : start + _MODULES_PER_BATCH] for start in starts]


def compile_batch(
    modules: Sequence[StagedFile], *, tree: Path, destination: Destination, processes: ProcessGroup
) -> dict[str, str]:
    """Return the bytecode file of each module that compiles. Both are relative to `tree`.

    The bytecode names its source as RECORD does, so it is the same for every environment.
    Python replaces that name with the real path when it imports the module.
    """
    command = [destination.target.python, "-I", "-S", compiler.__file__]
    request = [(f"{tree}/{module.path}", module.name) for module in modules]
    result = processes.run(command, destination.environ, stdin=json.dumps(request).encode())
    if result.returncode:
        last_line = result.stdout.decode(errors="replace").splitlines()[-1:]
        hint = "check the free disk space, or pass --no-compile"
        raise OperationError(
            error(Code.INSTALL_FAILED, "cannot compile bytecode", *last_line, hint=hint)
        )
    compiled = json.loads(result.stdout.splitlines()[-1])
    return {
        module.path: bytecode.removeprefix(f"{tree}/")
        for module, bytecode in zip(modules, compiled)
        if bytecode
    }
