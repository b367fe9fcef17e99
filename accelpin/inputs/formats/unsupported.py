"""Files that accelpin recognises but does not read."""

from __future__ import annotations

import os

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.urls import is_url

# A lower-case file name, and what to use instead.
_ALTERNATIVES = {
    "pdm.lock": "pdm export -f pylock -o pylock.toml",
    "pipfile": "pipenv requirements > requirements.txt",
    "pipfile.lock": "pipenv requirements > requirements.txt",
    "pixi.toml": "pixi workspace export conda-environment environment.yml",
    "pixi.lock": "pixi workspace export conda-environment environment.yml",
    "conda-lock.yml": "conda-lock render --kind env",
}


def is_unsupported(path: str) -> bool:
    """Say whether a file's name is that of another tool's format, which is not read."""
    return os.path.basename(path).lower() in _ALTERNATIVES


def reject(path: str) -> None:
    """Raise UsageError for such a file, which would otherwise be misread as requirements."""
    name = os.path.basename(path).lower()
    if name in _ALTERNATIVES:
        hint = f"use {_ALTERNATIVES[name]}"
    elif is_url(path) and name.endswith(".toml"):
        hint = "download it first"
    else:
        return
    raise UsageError(error(Code.UNREADABLE_FILE, f"accelpin does not read {path}", hint=hint))
