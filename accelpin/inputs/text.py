"""Reading the text of an input file."""

from __future__ import annotations

import os

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.text import decode

MAX_BYTES = 10_000_000
_HEAD_BYTES = 4096


def read_text(path: str, limit: int = MAX_BYTES) -> str:
    """Return the text of a file that is not a requirements file. Raises UsageError."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(limit + 1)
    except OSError as exc:
        message = f"cannot read {path}: {exc.strerror}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="check the path")) from None
    if len(data) > limit:
        message = f"the file is larger than {limit // 1_000_000} MB"
        hint = "that is accelpin's limit; check that this is the right file"
        raise UsageError(error(Code.LIMIT_EXCEEDED, message, origin=Origin(path), hint=hint))
    return decode(data, path)


def read_head(path: str) -> str:
    """Return the beginning of a file, to detect its format, or "" if that cannot be read."""
    if not os.path.isfile(path):
        return ""  # a pipe can be read only once
    try:
        with open(path, "rb") as stream:
            return decode(stream.read(_HEAD_BYTES), path, errors="replace")
    except OSError:
        return ""  # the error is reported when the whole file is read
