"""Putting the hook where a Python finds it: in an environment, or on one command's path."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelpin.filesystem import write
from accelpin.guard import hook
from accelpin.install import moves
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import HOME
from accelpin.models.values import frozen

_MODULE = "_accelpin_guard"
_PTH = "accelpin-guard.pth"
_FILE = f"{HOME}/guard.json"
# It takes the place of the sitecustomize that Python would have imported, so it imports that too.
_SITECUSTOMIZE = f"""\
import os, sys, {_MODULE}
mine = sys.modules.pop("sitecustomize")
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = mine
"""


@frozen
class Guard:
    command: tuple[str, ...]
    options: tuple[str, ...]  # each --NAME or --NAME=VALUE

    @property
    def fault(self) -> str | None:
        rules = (word.partition("=")[2] for word in self.options if word.startswith("--rules="))
        gone = (path for path in (*self.command, *rules) if not os.path.exists(path))
        return next((f"{path} has gone" for path in gone), None)


def _settings(options: Sequence[str]) -> dict[str, Any]:
    # By its file: with -m, a stranger's working folder could take the place of any module.
    main = Path(__file__).parent.parent / "__main__.py"
    return {"format": hook.FORMAT, "command": [sys.executable, str(main)], "options": list(options)}


def turn_on(site: Path, options: Sequence[str]) -> None:
    write(site / _FILE, json.dumps(_settings(options), indent=1).encode())
    write(site / f"{_MODULE}.py", Path(hook.__file__).read_bytes())
    write(site / _PTH, f"import {_MODULE}\n".encode())


def turn_off(site: Path) -> None:
    for path in (site / _PTH, *moves.with_bytecode([str(site / f"{_MODULE}.py")]), site / _FILE):
        moves.remove(str(path))
    with contextlib.suppress(OSError):
        (site / "__pycache__").rmdir()


def status(site: Path) -> Guard | None:
    """Return None if the guard is off."""
    if not (site / _PTH).exists():
        return None
    try:
        settings = json.loads((site / _FILE).read_bytes())
        if settings["format"] != hook.FORMAT:
            raise ValueError(
                f"its format is {settings['format']}; this accelpin reads {hook.FORMAT}"
            )
        return Guard(tuple(map(str, settings["command"])), tuple(map(str, settings["options"])))
    except (OSError, ValueError, KeyError, TypeError) as exc:
        message, hint = f"cannot read {site / _FILE}: {exc}", "run `accelpin guard on` again"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint)) from None


def for_children(
    directory: Path, options: Sequence[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """Return an environment in which every Python has the hook, and `uv` on PATH is a stand-in."""
    library, programs = directory / "lib", directory / "bin"
    library.mkdir()
    programs.mkdir()
    shutil.copyfile(hook.__file__, library / f"{_MODULE}.py")
    (library / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    if real := shutil.which("uv", path=environ.get("PATH")):
        code = f"import sys; sys.path[0] = {str(library)!r}; import {_MODULE} as hook; "
        code += f"sys.exit(hook.uv({real!r}, sys.argv[1:]))"
        (programs / "uv").write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", code])} "$@"\n'
        )
        (programs / "uv").chmod(0o755)
    ahead = {"PYTHONPATH": library, "PATH": programs}
    paths = {
        key: os.pathsep.join(filter(None, (str(first), environ.get(key))))
        for key, first in ahead.items()
    }
    return {**environ, **paths, hook.SETTINGS: json.dumps(_settings(options)), hook.SWITCH: "on"}
