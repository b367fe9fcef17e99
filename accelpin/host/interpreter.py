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

from accelpin.host import probe
from accelpin.host.tags import tags_of
from accelpin.model.errors import BadInput
from accelpin.model.findings import Code, error
from accelpin.model.target import Target

OLDEST = (3, 8)
_HINT = "pass --python with the path of an interpreter or of an environment"


def find_target(stated: tuple[str, str] | None, environ: Mapping[str, str]) -> Target:
    """Take the stated interpreter, else the active environment's, else the one on PATH.

    Never `sys.executable`: under pipx that is accelpin's own environment.
    """
    choices = [stated] if stated else []
    choices += [(environ[key], key) for key in ("VIRTUAL_ENV", "CONDA_PREFIX") if environ.get(key)]
    path = environ.get("PATH", os.defpath)
    default = "python" if shutil.which("python", path=path) else "python3"
    place, chosen_by = choices[0] if choices else (default, "PATH")
    python = interpreter_in(place) if os.path.isdir(place) else shutil.which(place, path=path)
    if python is None:
        message = f"there is no Python interpreter at {place} (from {chosen_by})"
        raise BadInput(error(Code.BAD_TARGET, message, hint=_HINT))
    return _target(_probe(python, environ), chosen_by)


def interpreter_in(folder: str | Path) -> str | None:
    """Return the interpreter of an environment."""
    names = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
    return next((p for name in names if os.path.isfile(p := os.path.join(folder, name))), None)


def _probe(python: str, environ: Mapping[str, str]) -> dict[str, Any]:
    try:
        done = subprocess.run(
            [python, probe.__file__],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=environ,
            timeout=120,
        )
        output, complaint = done.stdout, done.stderr.decode(errors="replace").strip()
    except (OSError, subprocess.TimeoutExpired) as problem:
        output, complaint = b"", str(problem)
    answer = re.search(rb"^%b(\{.*\})" % probe.MARK.encode(), output, re.MULTILINE)
    facts: dict[str, Any] = json.loads(answer[1]) if answer else {}
    if facts:
        complaint = f"it is Python {'.'.join(map(str, facts['version']))}"
    if tuple(facts.get("version", ())) < OLDEST:
        message = f"{python} is not a working Python {OLDEST[0]}.{OLDEST[1]} or later"
        raise BadInput(error(Code.BAD_TARGET, message, *complaint.splitlines()[-1:], hint=_HINT))
    return facts


def _target(facts: Mapping[str, Any], chosen_by: str) -> Target:
    def path(key: str) -> Path | None:
        return Path(facts[key]) if facts[key] else None

    return Target(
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
