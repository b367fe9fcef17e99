"""Find the target interpreter, and run the probe script that describes it."""

from __future__ import annotations

import configparser
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from packaging.version import Version

from accelpin.environment import probe
from accelpin.environment.tags import tags_of
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import Scheme, TargetPython

_OLDEST_PYTHON = (3, 8)
_PROBE_TIMEOUT = 120  # seconds
_HINT = "pass --python with the path of an interpreter or of an environment"


class Probe:
    """A run of the probe script in the background."""

    def __init__(self, python: str, process: subprocess.Popen[bytes]) -> None:
        self._python = python
        self._process: subprocess.Popen[bytes] | None = process

    @classmethod
    def start(cls, python: str, environ: Mapping[str, str]) -> Probe:
        """Start the script in an interpreter. The caller must call `wait` or `close`."""
        process = subprocess.Popen(
            [python, probe.__file__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environ,
        )
        return cls(python, process)

    def is_open_for(self, python: str) -> bool:
        """Whether this probe runs in that interpreter, and its output has not been read yet."""
        return self._process is not None and python == self._python

    def wait(self) -> tuple[bytes, str]:
        """Wait for the script, and return its stdout and stderr. This can be called only once."""
        assert self._process
        try:
            stdout, stderr = self._process.communicate(timeout=_PROBE_TIMEOUT)
        finally:
            self.close()
        return stdout, stderr.decode(errors="replace").strip()

    def close(self) -> None:
        """Kill the process, if it is still running."""
        process = self._process
        self._process = None
        if process:
            with process:
                process.kill()


def find_target(
    stated: tuple[str, str] | None, environ: Mapping[str, str], early: Probe | None = None
) -> TargetPython:
    """Locate and describe the target. The `early` probe is used if it runs in that interpreter."""
    python, chosen_by = locate(stated, environ)
    return _target_from(_run_probe(python, environ, early), chosen_by)


def locate(stated: tuple[str, str] | None, environ: Mapping[str, str]) -> tuple[str, str]:
    """Return the target interpreter's path, and the option or variable that chose it.

    `stated` is the user's choice, in the same form. Without it, the active environment is used,
    or else PATH. `sys.executable` is never used: under pipx that is accelpin's own environment.
    """
    search_path = environ.get("PATH", os.defpath)
    location, chosen_by = stated or _default_location(environ, search_path)
    if os.path.isdir(location):
        python = interpreter_in(location)
    else:
        python = shutil.which(location, path=search_path)
    if python is None:
        message = f"there is no Python interpreter at {location} (from {chosen_by})"
        raise UsageError(error(Code.BAD_TARGET, message, hint=_HINT))
    return python, chosen_by


def _default_location(environ: Mapping[str, str], search_path: str) -> tuple[str, str]:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if environ.get(variable):
            return environ[variable], variable
    program = "python" if shutil.which("python", path=search_path) else "python3"
    return program, "PATH"


def interpreter_in(directory: str | Path) -> str | None:
    """Return the interpreter of an environment, or None if it has none."""
    for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"):
        path = os.path.join(directory, name)
        if os.path.isfile(path):
            return path
    return None


def _run_probe(python: str, environ: Mapping[str, str], early: Probe | None) -> dict[str, Any]:
    try:
        running = early if early and early.is_open_for(python) else Probe.start(python, environ)
        stdout, stderr = running.wait()
    except (OSError, subprocess.TimeoutExpired) as exc:
        raise _unusable_python(python, str(exc)) from None
    match = re.search(rb"^%b(\{.*\})" % probe.OUTPUT_PREFIX.encode(), stdout, re.MULTILINE)
    facts: dict[str, Any] = json.loads(match[1]) if match else {}
    if not facts:
        raise _unusable_python(python, stderr)
    if tuple(facts["version"]) < _OLDEST_PYTHON:
        raise _unusable_python(python, f"it is Python {_dotted(facts['version'])}")
    return facts


def _unusable_python(python: str, reason: str) -> UsageError:
    message = f"{python} is not a working Python {_dotted(_OLDEST_PYTHON)} or later"
    return UsageError(error(Code.BAD_TARGET, message, *reason.splitlines()[-1:], hint=_HINT))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _target_from(facts: Mapping[str, Any], chosen_by: str) -> TargetPython:
    def optional_path(key: str) -> Path | None:
        return Path(facts[key]) if facts[key] else None

    scheme = Scheme.from_dict(facts["scheme"])
    return TargetPython(
        python=facts["executable"],
        chosen_by=chosen_by,
        version=Version(_dotted(facts["version"])),
        markers=facts["markers"],
        tags=tags_of(facts),
        search_path=_search_path(facts["path"], scheme),
        scheme=scheme,
        user_scheme=Scheme.from_dict(facts["user_scheme"]) if facts["user_scheme"] else None,
        prefix=Path(facts["prefix"]),
        base_prefix=Path(facts["base_prefix"]),
        is_virtual=facts["is_virtual"],
        managed_notice=None if facts["is_virtual"] else _managed_notice(Path(facts["stdlib"])),
        pip_home=optional_path("pip_home"),
        bundled_pip=optional_path("bundled_pip"),
    )


def _search_path(entries: Iterable[str], scheme: Scheme) -> tuple[Path, ...]:
    """Return sys.path. If lib64 is a link to lib, site-packages is listed once, under lib."""
    directories = [Path(entry).absolute() for entry in entries if entry]
    if scheme.platlib.resolve() == scheme.purelib.resolve():
        directories = [scheme.purelib if path == scheme.platlib else path for path in directories]
    return tuple(dict.fromkeys(directories))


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
