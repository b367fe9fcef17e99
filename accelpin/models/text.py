"""Decoding the files that users write."""

from __future__ import annotations

import codecs
import json
import re

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error

BYTE_ORDER_MARK = "\ufeff"

# UTF-32's little-endian mark begins with UTF-16's, so UTF-32 is tried first.
_ENCODING_BY_MARK = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CODING_LINE = re.compile(rb"#.*?coding[:=]\s*([-\w.]+)")


def decode(data: bytes, file: str, *, errors: str = "strict") -> str:
    """Decode any file but a requirements file, with "\\n" line ends. Raises UsageError."""
    try:
        # Despite its module, this call only tells UTF-8 from the UTF-16 that Windows tools write.
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as exc:
        origin = Origin(file, exc.object.count(b"\n", 0, exc.start) + 1)
        message = "this line is not UTF-8"
        hint = "save the file as UTF-8"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)) from None
    return normalize_newlines(text)


def normalize_newlines(text: str) -> str:
    """Replace CRLF and CR line ends with LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_requirements(data: bytes, locale_encoding: str) -> str:
    """Decode a requirements file as pip does. Bytes on which pip would crash become U+FFFD.

    They are harmless in a comment. Anywhere else they make their own line an error.
    """
    text = data.decode(requirements_encoding(data, locale_encoding), "replace")
    return text.removeprefix(BYTE_ORDER_MARK)


def requirements_encoding(data: bytes, locale_encoding: str) -> str:
    """Try a byte-order mark, a coding line, UTF-8 and the locale, in pip's order.

    No library offers these rules: pip keeps them in a private module. The encoding that is
    returned keeps the mark in the text, so encoding the text again gives the same bytes.
    """
    for mark, encoding in _ENCODING_BY_MARK:
        if data.startswith(mark):
            return encoding
    matches = (_CODING_LINE.match(line) for line in data.split(b"\n", 2)[:2])
    declared = [match[1].decode() for match in matches if match]
    for encoding in (*declared, "utf-8", locale_encoding):
        try:
            data.decode(encoding)
        except (LookupError, ValueError):
            continue
        return encoding
    return "utf-8"
