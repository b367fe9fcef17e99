"""Install the guard's hook: into an environment, or on the search path of one command."""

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
_PTH_FILE = "accelpin-guard.pth"
_SETTINGS_FILE = f"{HOME}/guard.json"
# This shadows the sitecustomize module that Python would have imported, so it imports that too.
_SITECUSTOMIZE = f"""\
import os, sys, {_MODULE}
this_module = sys.modules.pop("sitecustomize")
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this_module
"""


@frozen
class Guard:
    """The stored settings: the command that runs accelpin, and the options to give it."""

    command: tuple[str, ...]
    options: tuple[str, ...]  # each --NAME or --NAME=VALUE

    @property
    def fault(self) -> str | None:
        """Why the guard cannot run, or None if it can."""
        paths = list(self.command)
        for option in self.options:
            if option.startswith("--rules="):
                paths.append(option.removeprefix("--rules="))
        for path in paths:
            if not os.path.exists(path):
                return f"{path} does not exist"
        return None


def _settings(options: Sequence[str]) -> dict[str, Any]:
    # Run by path: with -m, a file in an untrusted working directory could shadow any module.
    main = Path(__file__).parent.parent / "__main__.py"
    return {"format": hook.FORMAT, "command": [sys.executable, str(main)], "options": list(options)}


def turn_on(site: Path, options: Sequence[str]) -> None:
    """Install the guard. The .pth file, which activates it, is written last."""
    write(site / _SETTINGS_FILE, json.dumps(_settings(options), indent=1).encode())
    write(site / f"{_MODULE}.py", Path(hook.__file__).read_bytes())
    write(site / _PTH_FILE, f"import {_MODULE}\n".encode())


def turn_off(site: Path) -> None:
    """Remove the guard. The .pth file, which activates it, is removed first."""
    module_files = moves.with_bytecode([str(site / f"{_MODULE}.py")])
    for path in (site / _PTH_FILE, *module_files, site / _SETTINGS_FILE):
        moves.remove(str(path))
    with contextlib.suppress(OSError):
        (site / "__pycache__").rmdir()


def status(site: Path) -> Guard | None:
    """Return the guard's settings, or None if the guard is off."""
    if not (site / _PTH_FILE).exists():
        return None
    try:
        settings = json.loads((site / _SETTINGS_FILE).read_bytes())
        if settings["format"] != hook.FORMAT:
            raise ValueError(
                f"its format is {settings['format']}; this accelpin reads {hook.FORMAT}"
            )
        return Guard(tuple(map(str, settings["command"])), tuple(map(str, settings["options"])))
    except (OSError, ValueError, KeyError, TypeError) as exc:
        message = f"cannot read {site / _SETTINGS_FILE}: {exc}"
        hint = "run `accelpin guard on` again"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint)) from None


def guarded_environ(
    directory: Path, options: Sequence[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """Return environment variables with which every Python has the hook, and `uv` is wrapped."""
    library = directory / "lib"
    programs = directory / "bin"
    library.mkdir()
    programs.mkdir()
    shutil.copyfile(hook.__file__, library / f"{_MODULE}.py")
    (library / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    if real_uv := shutil.which("uv", path=environ.get("PATH")):
        _write_uv_wrapper(programs / "uv", real_uv, library)
    return {
        **environ,
        "PYTHONPATH": _prepend(library, environ.get("PYTHONPATH")),
        "PATH": _prepend(programs, environ.get("PATH")),
        hook.SETTINGS: json.dumps(_settings(options)),
        hook.SWITCH: "on",
    }


def _write_uv_wrapper(path: Path, real_uv: str, library: Path) -> None:
    code = (
        f"import sys; sys.path[0] = {str(library)!r}; import {_MODULE} as hook; "
        f"sys.exit(hook.uv({real_uv!r}, sys.argv[1:]))"
    )
    command = shlex.join([sys.executable, "-c", code])
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)


def _prepend(directory: Path, search_path: str | None) -> str:
    return f"{directory}{os.pathsep}{search_path}" if search_path else str(directory)
