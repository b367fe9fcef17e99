"""What shell scripts, Dockerfiles and setup.py have in common: only `check` reads them."""

from __future__ import annotations

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

from accelpin.inputs.formats.base import InputFormat, Part
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Finding, Origin, error, note
from accelpin.models.text import decode

MAX_CODE_BYTES = 5_000_000

_INSTALLER = re.compile(
    r"pip(?!e)|conda|mamba|setup\.py|\b(?:uv|poetry|pdm|pipenv)\b", re.IGNORECASE
)
_SUBCOMMAND = re.compile(
    r"install|create|update|sync|develop|config|download|wheel|add|\s(?:--with|-w)", re.IGNORECASE
)


class ScriptFormat(InputFormat):
    """A file of shell commands."""

    title: str
    hint: str  # how to install what the file installs; it may hold {path}

    def read(
        self, reader: RequestReader, path: str, *, origin: Origin, extras: Sequence[str]
    ) -> None:
        way_out = self.hint.format(path=shlex.quote(path))
        message = f"{path} is {self.title}, not a requirements file; {way_out}"
        raise UsageError(error(Code.USAGE, message))

    def parts(self, path: str, new_reader: Callable[[], RequestReader]) -> Iterator[Part]:
        reader = new_reader()
        text = read_code(path)
        if text is None:
            reader.add(too_large(path))
        else:
            reader.texts[path] = text.split("\n")
        yield Part(reader)
        if text and may_install(text):
            yield from self.install_parts(path, text, new_reader)

    @abstractmethod
    def install_parts(
        self, path: str, text: str, new_reader: Callable[[], RequestReader]
    ) -> Iterator[Part]:
        """Yield a part for each install command in the file's text. Raises UsageError."""

    def comment_scopes(self, lines: Sequence[str]) -> Iterator[range]:
        """A continued line cannot end in a comment, so one in or above a command covers it."""
        first = 1
        for number, line in enumerate(lines, start=1):
            if not line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
                if number > first:
                    yield range(first, number + 1)
                first = number + 1


def read_code(path: str) -> str | None:
    """Return a program's text, or None if it is over the size limit. Raises UsageError."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_CODE_BYTES + 1)
    except OSError as exc:
        message = f"cannot read {path}: {exc.strerror}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="check the path")) from None
    if len(data) > MAX_CODE_BYTES:
        return None
    return decode(data, path, errors="replace")  # a comment may have any encoding


def too_large(path: str) -> Finding:
    """Return the note for a program that `read_code` does not read."""
    megabytes = MAX_CODE_BYTES // 1_000_000
    message = f"{os.path.basename(path)} was skipped: it is larger than {megabytes} MB"
    hint = "that is accelpin's limit; move its requirements to a requirements file"
    return note(Code.UNCHECKED, message, origin=Origin(path), hint=hint)


def may_install(text: str) -> bool:
    """Say whether shell code has the words of an install command. Most scripts need no parsing."""
    return bool(_INSTALLER.search(text) and _SUBCOMMAND.search(text))
