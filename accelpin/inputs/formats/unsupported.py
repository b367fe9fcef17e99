"""Files that accelpin recognises but does not read."""

from __future__ import annotations

import os

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.urls import is_url

_BUILD_IT = "accelpin check --resolve --build on a file that lists its directory"
# A lower-case file name, and what to use instead.
_ALTERNATIVES = {
    "uv.lock": "uv export -o pylock.toml",
    "poetry.lock": "poetry export -o requirements.txt",
    "pdm.lock": "pdm export -f pylock -o pylock.toml",
    "pipfile": "pipenv requirements > requirements.txt",
    "pipfile.lock": "pipenv requirements > requirements.txt",
    "setup.py": _BUILD_IT,
    "setup.cfg": _BUILD_IT,
}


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
