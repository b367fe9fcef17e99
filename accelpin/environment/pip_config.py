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

_PRINT_DEFAULT_INDEX = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"

PipSettings = dict[str, tuple[str, Origin]]  # each option's value, and where it is set


def pip_settings(prefix: Path, environ: Mapping[str, str], isolated: bool = False) -> PipSettings:
    """Return the settings that `pip install` would use in the environment at `prefix`."""
    sections: dict[str, PipSettings] = {"global": {}, "install": {}}
    for path in _config_files(prefix, environ, isolated):
        parser = _parse_file(path)
        for section, settings in sections.items():
            if parser.has_section(section):
                for key, value in parser.items(section):
                    settings[_option_name(key)] = (value, Origin(str(path)))
    variables: PipSettings = {}
    if not isolated:
        for key, value in environ.items():
            if key.startswith("PIP_"):
                variables[_option_name(key.removeprefix("PIP_"))] = (value, Origin(key))
    merged: PipSettings = {}
    for layer in (sections["global"], sections["install"], variables):
        for name, (value, origin) in layer.items():
            if value:  # pip ignores empty values
                merged[name] = (value, origin)
    return merged


def without_pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Return environment variables with which pip ignores its settings and accelpin's guard."""
    variables = {key: value for key, value in environ.items() if not key.startswith("PIP_")}
    variables["PIP_CONFIG_FILE"] = os.devnull
    variables["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    variables["ACCELPIN_GUARD"] = "off"
    return variables


def _option_name(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _config_files(prefix: Path, environ: Mapping[str, str], isolated: bool) -> Iterator[Path]:
    """Yield pip's configuration files, lowest priority first."""
    given_file = environ.get("PIP_CONFIG_FILE")
    if given_file == os.devnull:
        return
    for directory in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(directory, "pip/pip.conf")
    yield Path("/etc/pip.conf")
    if not isolated and not (given_file and os.path.exists(given_file)):
        home = Path(environ.get("HOME") or os.path.expanduser("~"))
        yield home / ".pip/pip.conf"
        yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
        yield home / "Library/Application Support/pip/pip.conf"
    yield prefix / "pip.conf"
    if given_file:
        yield Path(given_file)


def _parse_file(path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        pass
    except configparser.Error as exc:
        # The exception's message quotes the line, which may contain a password.
        origin = Origin(str(path), _line_number(exc))
        message = f"pip's configuration is malformed ({type(exc).__name__})"
        hint = "fix the file, or set PIP_CONFIG_FILE=/dev/null"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)) from None
    return parser


def _line_number(exc: configparser.Error) -> int:
    if line := getattr(exc, "lineno", None):
        return int(line)
    errors = getattr(exc, "errors", None)  # a ParsingError lists line numbers with their texts
    return int(errors[0][0]) if errors else 1


def default_index(environ: Mapping[str, str]) -> str:
    """Return the default index URL of the pip in accelpin's own environment."""
    attempts = (
        (["-c", _PRINT_DEFAULT_INDEX], r"(https://\S+)"),  # private, but four times as fast
        (["-m", "pip", "install", "--help"], r"--index-url.*\(default (https://[^\s)]+)\)"),
    )
    for arguments, pattern in attempts:
        result = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            # The working directory may be an untrusted project with a module named `pip`.
            cwd=os.path.dirname(__file__),
            env={**without_pip_settings(environ), "COLUMNS": "400"},
        )
        if match := re.search(pattern, result.stdout):
            return match[1]
    message = "cannot find pip's default index: pip does not run in accelpin's own environment"
    raise UsageError(error(Code.USAGE, message, hint="pass --index-url"))
