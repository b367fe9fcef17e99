"""The logical lines of a requirements file, as pip reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from accelpin.models.values import frozen

_COMMENT = re.compile(r"(?:^|\s)#")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")


@frozen
class Line:
    """One logical line, without its comment."""

    number: int  # of the first physical line
    written: str  # variables are not expanded: messages use this, as a variable may hold a token
    text: str  # variables are expanded
    comment_continues: bool = False  # the comment ends in a backslash: pip would skip the next line


def logical_lines(physical: list[str], variables: Mapping[str, str]) -> Iterator[Line]:
    """Join continued lines, strip comments and expand ${VARIABLES}."""
    parts: list[str] = []
    first_number = 0
    for number, line in enumerate([*physical, ""], start=1):
        if not parts:
            first_number = number
        comment = _COMMENT.search(line)
        if line.endswith("\\") and not comment:
            parts.append(line.strip("\\"))
            continue
        code = line[: comment.start()] if comment else line
        written = "".join([*parts, code]).strip()
        parts = []
        if written:
            yield Line(
                number=first_number,
                written=written,
                text=expand(written, variables).strip(),
                comment_continues=line.endswith("\\") and bool(code.strip()),
            )


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand ${VARIABLES}. As in pip, a variable that is not set stays as it is written."""
    if "${" not in text:
        return text
    return VARIABLE.sub(lambda match: variables.get(match[1]) or match[0], text)
