"""The instructions of a Dockerfile.

The libraries for this format know neither heredocs nor the line of each word in an instruction.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.values import frozen

Lines = tuple[tuple[int, str], ...]  # each line's number and text

_KEYWORDS = (
    "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER RUN SHELL STOPSIGNAL"
    " USER VOLUME WORKDIR"
)
_BACKTICK_DIRECTIVE = re.compile(r"(?:#\s*\w+\s*=.*\n)*#\s*escape\s*=\s*`", re.IGNORECASE)
_KEYWORD = re.compile(r"\s*(?:ONBUILD\s+)?(\S*)\s*", re.IGNORECASE)
_FLAG = re.compile(r"--(\S+)\s*")
_QUOTED_OR_HEREDOC = re.compile(
    r"""(?<![^\s\d])<<-?\s*(?P<quote>["']?)(?P<end>[A-Za-z_][\w.-]*)(?P=quote)|"[^"]*"|'[^']*'"""
)
_TEMPLATE_LINE = ("{%", "{{", "{#")


@frozen
class Instruction:
    keyword: str  # in upper case
    line: int
    flags: tuple[str, ...]  # such as mount=type=cache, without the dashes
    arguments: Lines  # without line ends: a continued instruction is one line to the shell
    heredocs: Lines  # the lines that follow, with their line ends and the closing words

    @property
    def text(self) -> str:
        """The arguments as one string."""
        return "".join(text for _, text in self.arguments).strip()


def instructions(text: str, file: str) -> Iterator[Instruction]:
    """Yield each instruction. Raises UsageError where Docker could not read the file either."""
    escape = "`" if _BACKTICK_DIRECTIVE.match(text) else "\\"
    numbered = enumerate(text.split("\n"), start=1)
    pieces: list[tuple[int, str]] = []
    for number, line in numbered:
        stripped = line.strip()
        if not stripped or stripped.startswith(("#", *_TEMPLATE_LINE)):
            continue
        pieces.append((number, line.rstrip().removesuffix(escape)))
        if not stripped.endswith(escape):
            yield _instruction(pieces, numbered, file)
            pieces = []
    if pieces:  # Docker accepts a last line that ends in a backslash
        yield _instruction(pieces, numbered, file)


def _instruction(
    pieces: list[tuple[int, str]], following: Iterator[tuple[int, str]], file: str
) -> Instruction:
    origin = Origin(file, pieces[0][0])
    text = "".join(piece for _, piece in pieces)
    start = _KEYWORD.match(text)
    assert start
    keyword = start[1].upper()
    if keyword not in _KEYWORDS.split():
        message = f"{start[1]!r} is not a Dockerfile instruction"
        hint = "end the line before it with a backslash, or resolve any merge conflict"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint))
    flags = []
    position = start.end()
    while flag := _FLAG.match(text, position):
        flags.append(flag[1])
        position = flag.end()
    heredocs: list[tuple[int, str]] = []
    if keyword in ("RUN", "COPY", "ADD"):
        for match in _QUOTED_OR_HEREDOC.finditer(text, position):
            if match["end"]:
                heredocs += _heredoc(match["end"], following, origin)
    arguments = []
    for number, piece in pieces:
        arguments.append((number, piece[position:]))
        position = max(0, position - len(piece))
    return Instruction(keyword, pieces[0][0], tuple(flags), tuple(arguments), tuple(heredocs))


def _heredoc(end: str, following: Iterator[tuple[int, str]], origin: Origin) -> Lines:
    lines: list[tuple[int, str]] = []
    for number, line in following:
        if line.strip() == end:
            return (*lines, (number, f"{end}\n"))
        lines.append((number, f"{line}\n"))
    message = f"the heredoc <<{end} has no end"
    hint = f"close it with a line that has only {end}"
    raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint))
