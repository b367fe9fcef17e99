"""The bytes of a requirements file → logical lines, as pip reads them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping

from accelpin.models.urls import note_variable
from accelpin.models.values import frozen

# UTF-32's marks begin with UTF-16's, so they are tried first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_COOKIE = re.compile(rb"#.*?coding[:=]\s*([-\w.]+)")
_COMMENT = re.compile(r"(?:^|\s)#")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")


@frozen
class Line:
    number: int  # of the first physical line
    written: str  # for messages: a variable may hold a token
    text: str
    comment_continues: bool = False  # pip would swallow the next line


def decode(data: bytes, locale_encoding: str) -> str:
    """Where pip would crash, undecodable bytes become U+FFFD.

    They are harmless in a comment, and anywhere else they make their own line an error.
    """
    return data.decode(encoding_of(data, locale_encoding), "replace").removeprefix("\ufeff")


def encoding_of(data: bytes, locale_encoding: str) -> str:
    """Try a byte-order mark, a coding line, UTF-8 and the locale, as pip does."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    cookies = (_COOKIE.match(line) for line in data.split(b"\n", 2)[:2])
    declared = [cookie[1].decode() for cookie in cookies if cookie]
    for encoding in (*declared, "utf-8", locale_encoding):
        try:
            data.decode(encoding)
        except (LookupError, ValueError):
            continue
        return encoding
    return "utf-8"


def logical_lines(physical: list[str], variables: Mapping[str, str]) -> Iterator[Line]:
    """Join continued lines, strip comments and expand ${VARIABLES}."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*physical, ""], start=1):
        first = first if parts else number
        comment = _COMMENT.search(line)
        code = line[: comment.start()] if comment else line
        if line.endswith("\\") and not comment:
            parts.append(line.strip("\\"))
            continue
        written = "".join([*parts, code]).strip()
        parts = []
        if written:
            text = expand(written, variables)
            yield Line(first, written, text.strip(), line.endswith("\\") and bool(code.strip()))


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in ${VARIABLES}. As in pip, one that is not set stays as it is."""
    if "${" not in text:
        return text
    for name in VARIABLE.findall(text):
        note_variable(name, variables.get(name, ""))
    return VARIABLE.sub(lambda match: variables.get(match[1]) or match[0], text)
