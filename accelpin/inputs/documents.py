"""Files that are read whole: which kind one is, and its text."""

from __future__ import annotations

import os
import re
from enum import Enum

from accelpin.inputs.lines import decode
from accelpin.inputs.reqfile import MAX_BYTES
from accelpin.models import toml
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.lock import HEADER_MARK
from accelpin.models.urls import is_url

_HEADER = re.compile(rf"^{HEADER_MARK.strip()}\s*\[tool\.accelpin\]", re.MULTILINE)
_EXPORTS = {
    "uv.lock": "uv export -o pylock.toml",
    "poetry.lock": "poetry export -o requirements.txt",
    "pdm.lock": "pdm export -f pylock -o pylock.toml",
    "pipfile": "pipenv requirements > requirements.txt",
    "pipfile.lock": "pipenv requirements > requirements.txt",
    "setup.py": "accelpin check --resolve --build on a file that lists its folder",
    "setup.cfg": "accelpin check --resolve --build on a file that lists its folder",
}


class Format(Enum):
    REQUIREMENTS = "requirements"
    HASHED_LOCK = "hashed lock"  # requirements, below accelpin's header
    PYLOCK = "pylock"
    PYPROJECT = "pyproject"
    CONDA = "conda"


def format_of(path: str) -> Format:
    """Tell by the name and the first bytes. Raises BadInput for a format that is not read."""
    name = os.path.basename(path).lower()
    if name in _EXPORTS or (is_url(path) and name.endswith(".toml")):
        hint = f"use {_EXPORTS[name]}" if name in _EXPORTS else "download it first"
        raise UsageError(error(Code.UNREADABLE_FILE, f"accelpin does not read {path}", hint=hint))
    if name.endswith((".yml", ".yaml")):
        return Format.CONDA
    head = _head(path)
    if name.endswith(".toml"):
        is_lock = name.startswith("pylock") or "lock-version" in head
        return Format.PYLOCK if is_lock else Format.PYPROJECT
    return Format.HASHED_LOCK if _HEADER.search(head) else Format.REQUIREMENTS


def _head(path: str) -> str:
    if not os.path.isfile(path):
        return ""  # a pipe can be read only once
    try:
        with open(path, "rb") as stream:
            return decode(stream.read(4096), "utf-8").replace("\r", "\n")
    except OSError:
        return ""  # whoever reads it says so


def read_text(path: str) -> str:
    """Return a TOML or YAML file's text. Raises BadInput."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as exc:
        message = f"cannot read {path}: {exc.strerror}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="check the path")) from None
    if len(data) > MAX_BYTES:
        message, hint = f"it is larger than {MAX_BYTES // 1_000_000} MB", "that is accelpin's limit"
        raise UsageError(error(Code.LIMIT_EXCEEDED, message, origin=Origin(path), hint=hint))
    return toml.decode(data, path)
