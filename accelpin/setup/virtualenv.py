"""The project's .venv, for when no environment is active."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from accelpin.environment.interpreter import find_target, interpreter_in
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import TargetPython
from accelpin.setup import record

_NAME = ".venv"
_CREATED = ".created-by-accelpin"
_INCOMPLETE = ".being-created-by-accelpin"  # it stays if `setup` is killed
_ACTIVE_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")
_ISOLATED = re.compile(r"^include-system-site-packages\s*=\s*false", re.MULTILINE | re.IGNORECASE)
_OTHER_TARGET = "activate an environment, or pass --python"


def has_active_environment(environ: Mapping[str, str]) -> bool:
    """Say whether a virtual or conda environment is activated."""
    return any(environ.get(variable) for variable in _ACTIVE_VARIABLES)


def venv_path(directory: str) -> str:
    """Return where a project's own environment is, or would be."""
    return os.path.normpath(os.path.join(directory, _NAME))


def existing_venv(directory: str) -> str | None:
    """Return the project's own environment, if it has one that works."""
    path = venv_path(directory)
    return path if interpreter_in(path) and not Path(path, _INCOMPLETE).exists() else None


def is_used_by_setup(directory: str) -> bool:
    """Say whether `setup` has created the project's own environment, or has installed into it."""
    venv = venv_path(directory)
    return Path(venv, _CREATED).exists() or has_setup_record(venv)


def has_setup_record(venv: str) -> bool:
    """Say whether an environment has an install of `setup` that was not taken back."""
    return any(Path(venv).glob(f"lib*/python*/site-packages/{record.FILE}"))


def create_venv(path: str, base: TargetPython, environ: Mapping[str, str]) -> None:
    """Create an environment that sees the packages of `base`. On failure, nothing is left."""
    if Path(path, _INCOMPLETE).exists():
        shutil.rmtree(path)
    if os.path.lexists(path):
        message = f"{path} exists, but has no working Python interpreter"
        raise UsageError(error(Code.BAD_TARGET, message, hint=f"remove it; or {_OTHER_TARGET}"))
    command = [base.python, "-I", "-m", "venv", os.path.abspath(path)]
    if not _is_isolated(base):
        command.append("--system-site-packages")
    if base.bundled_pip is None:  # Debian puts ensurepip in a package of its own
        command.append("--without-pip")
    try:
        _mark_incomplete(path)
        result = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if result.returncode:
            reason = (result.stderr or result.stdout).strip().splitlines()[-1:]
            message = f"cannot create {path} with {base.python}"
            raise OperationError(error(Code.BAD_TARGET, message, *reason, hint=_OTHER_TARGET))
        Path(path, ".gitignore").write_text("*\n")
        if base.is_virtual:
            _add_outer_environment(find_target((path, "setup"), environ), base)
        Path(path, _INCOMPLETE).rename(Path(path, _CREATED))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise


def _mark_incomplete(path: str) -> None:
    try:
        os.mkdir(path)
        Path(path, _INCOMPLETE).touch()
    except OSError as exc:
        message = f"cannot create {path}: {exc.strerror}"
        raise OperationError(error(Code.BAD_TARGET, message, hint=_OTHER_TARGET)) from None


def _is_isolated(base: TargetPython) -> bool:
    """Say whether this is a virtual environment that hides the packages of the Python below it."""
    config = base.prefix / "pyvenv.cfg"
    return config.is_file() and bool(_ISOLATED.search(config.read_text(errors="replace")))


def _add_outer_environment(new: TargetPython, outer: TargetPython) -> None:
    """An image may keep the vendor's packages in a virtual environment, which venv would skip."""
    sites = dict.fromkeys(map(str, (outer.scheme.purelib, outer.scheme.platlib)))
    lines = [f"import site; site.addsitedir({site!a})\n" for site in sites]
    (new.site / "accelpin-outer-environment.pth").write_text("".join(lines))
