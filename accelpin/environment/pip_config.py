"""pip's own settings, read from where pip reads them."""

from __future__ import annotations

import configparser
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error

_ASK_PIP = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"


def pip_settings(
    prefix: Path, environ: Mapping[str, str], isolated: bool = False
) -> dict[str, tuple[str, Origin]]:
    """Return the settings that `pip install` would use in the environment at `prefix`."""
    sections: dict[str, dict[str, tuple[str, Origin]]] = {"global": {}, "install": {}}
    for path in _files(prefix, environ, isolated):
        parser = _parse(path)
        for section, settings in sections.items():
            for key, value in parser.items(section) if parser.has_section(section) else ():
                settings[_normal(key)] = value, Origin(str(path))
    variables = {
        _normal(key[4:]): (value, Origin(key))
        for key, value in environ.items()
        if key.startswith("PIP_") and not isolated
    }
    layers = (sections["global"], sections["install"], variables)
    return {key: found for layer in layers for key, found in layer.items() if found[0]}


def without_pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Return an environment in which pip obeys nothing but its arguments, not even our guard."""
    clean = {key: value for key, value in environ.items() if not key.startswith("PIP_")}
    fixed = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    return {**clean, **fixed, "ACCELPIN_GUARD": "off"}


def _normal(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _files(prefix: Path, environ: Mapping[str, str], isolated: bool) -> Iterator[Path]:
    """Yield pip's files in rising priority."""
    named = environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    for directory in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(directory, "pip/pip.conf")
    yield Path("/etc/pip.conf")
    if not isolated and not (named and os.path.exists(named)):
        home = Path(environ.get("HOME") or os.path.expanduser("~"))
        yield home / ".pip/pip.conf"
        yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
        yield home / "Library/Application Support/pip/pip.conf"
    yield prefix / "pip.conf"
    if named:
        yield Path(named)


def _parse(path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        pass
    except configparser.Error as exc:
        # Its own message would quote the line, which may hold a password.
        line = getattr(exc, "lineno", None) or next(iter(getattr(exc, "errors", [])), [1])[0]
        message = f"pip's configuration is malformed ({type(exc).__name__})"
        hint = "correct the file, or set PIP_CONFIG_FILE=/dev/null"
        raise UsageError(
            error(Code.UNREADABLE_FILE, message, origin=Origin(str(path), line), hint=hint)
        ) from None
    return parser


def default_index(environ: Mapping[str, str]) -> str:
    """Ask the pip beside accelpin which index it uses when told nothing."""
    attempts = (
        (["-c", _ASK_PIP], r"(https://\S+)"),  # private, but four times as fast
        (["-m", "pip", "install", "--help"], r"--index-url.*\(default (https://[^\s)]+)\)"),
    )
    for arguments, pattern in attempts:
        done = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            cwd=os.path.dirname(__file__),  # not a stranger's folder, which could hold a `pip`
            env={**without_pip_settings(environ), "COLUMNS": "400"},
        )
        if match := re.search(pattern, done.stdout):
            return match[1]
    message = "cannot learn pip's default index, since pip does not run beside accelpin"
    raise UsageError(error(Code.USAGE, message, hint="pass --index-url"))
