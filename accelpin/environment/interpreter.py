"""Find the target interpreter and ask it about itself."""

from __future__ import annotations

import configparser
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.version import Version

from accelpin.environment import probe
from accelpin.environment.tags import tags_of
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import TargetPython

OLDEST = (3, 8)
_HINT = "pass --python with the path of an interpreter or of an environment"


class Probe:
    """An interpreter that is describing itself, while its caller does something else."""

    def __init__(self, python: str, environ: Mapping[str, str]) -> None:
        self._python = python
        self._process: subprocess.Popen[bytes] | None = subprocess.Popen(
            [python, probe.__file__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environ,
        )

    def is_open_for(self, python: str) -> bool:
        return self._process is not None and python == self._python

    def answer(self) -> tuple[bytes, str]:
        """Wait for its output and its complaints, once."""
        assert self._process
        try:
            output, complaint = self._process.communicate(timeout=120)
        finally:
            self.close()
        return output, complaint.decode(errors="replace").strip()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()


def find_target(
    stated: tuple[str, str] | None, environ: Mapping[str, str], early: Probe | None = None
) -> TargetPython:
    """Ask an interpreter about itself. `early` is used if it has asked the right one."""
    python, chosen_by = locate(stated, environ)
    return _target(_facts(python, environ, early), chosen_by)


def locate(stated: tuple[str, str] | None, environ: Mapping[str, str]) -> tuple[str, str]:
    """Take the stated interpreter, else the active environment's, else the one on PATH.

    Never `sys.executable`: under pipx that is accelpin's own environment.
    """
    choices = [stated] if stated else []
    choices += [(environ[key], key) for key in ("VIRTUAL_ENV", "CONDA_PREFIX") if environ.get(key)]
    path = environ.get("PATH", os.defpath)
    default = "python" if shutil.which("python", path=path) else "python3"
    location, chosen_by = choices[0] if choices else (default, "PATH")
    python = (
        interpreter_in(location) if os.path.isdir(location) else shutil.which(location, path=path)
    )
    if python is None:
        message = f"there is no Python interpreter at {location} (from {chosen_by})"
        raise UsageError(error(Code.BAD_TARGET, message, hint=_HINT))
    return python, chosen_by


def interpreter_in(directory: str | Path) -> str | None:
    """Return the interpreter of an environment."""
    names = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
    return next((p for name in names if os.path.isfile(p := os.path.join(directory, name))), None)


def _facts(python: str, environ: Mapping[str, str], early: Probe | None) -> dict[str, Any]:
    try:
        asked = early if early and early.is_open_for(python) else Probe(python, environ)
        output, complaint = asked.answer()
    except (OSError, subprocess.TimeoutExpired) as exc:
        output, complaint = b"", str(exc)
    answer = re.search(rb"^%b(\{.*\})" % probe.MARK.encode(), output, re.MULTILINE)
    facts: dict[str, Any] = json.loads(answer[1]) if answer else {}
    if facts:
        complaint = f"it is Python {'.'.join(map(str, facts['version']))}"
    if tuple(facts.get("version", ())) < OLDEST:
        message = f"{python} is not a working Python {OLDEST[0]}.{OLDEST[1]} or later"
        raise UsageError(error(Code.BAD_TARGET, message, *complaint.splitlines()[-1:], hint=_HINT))
    return facts


def _target(facts: Mapping[str, Any], chosen_by: str) -> TargetPython:
    def path(key: str) -> Path | None:
        return Path(facts[key]) if facts[key] else None

    return TargetPython(
        python=facts["executable"],
        chosen_by=chosen_by,
        version=Version(".".join(map(str, facts["version"]))),
        markers=facts["markers"],
        tags=tags_of(facts),
        search_path=tuple(Path(entry).absolute() for entry in facts["path"] if entry),
        site=Path(facts["site"]),
        user_site=path("user_site"),
        prefix=Path(facts["prefix"]),
        is_virtual=facts["is_virtual"],
        managed_notice=None if facts["is_virtual"] else _managed_notice(Path(facts["stdlib"])),
        pip_home=path("pip_home"),
        bundled_pip=path("bundled_pip"),
    )


def _managed_notice(stdlib: Path) -> str | None:
    """Return the distributor's notice if the interpreter is externally managed (PEP 668)."""
    marker = stdlib / "EXTERNALLY-MANAGED"
    if not marker.is_file():
        return None
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(marker, encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError):
        return ""
    return parser.get("externally-managed", "Error", fallback="")
