"""TOML with positions, which tomli does not keep."""

from __future__ import annotations

import re
from bisect import bisect
from functools import cached_property
from typing import Any, Union

import tomli

from accelpin.models.errors import UsageError
from accelpin.models.filenames import ENDLESS_NUMBER
from accelpin.models.findings import Code, Origin, error

KeyPath = tuple[Union[str, int], ...]  # keys, and positions in arrays

_TOKEN = re.compile(
    r'''\#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|[\[\]{}=,\n]|[^\s\[\]{}=,\#"'.]+""",
    re.DOTALL,
)


def decode(data: bytes, file: str) -> str:
    """Return a file's text with plain line ends. Windows tools add a mark, or write UTF-16."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as exc:
        origin = Origin(file, data.count(b"\n", 0, exc.start) + 1)
        message, hint = "this line is not UTF-8", "save the file as UTF-8"
        raise UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint)) from None


class Toml:
    """A parsed document. Raises BadInput, with the given code, if the text is not TOML."""

    def __init__(self, text: str, file: str, code: Code) -> None:
        self.text, self.file = text, file
        try:
            if ENDLESS_NUMBER.search(text):
                raise ValueError("it holds a number of more than 1,000 digits")
            self.data: dict[str, Any] = tomli.loads(text)
        except (ValueError, RecursionError) as exc:
            line = re.search(r"line (\d+)", str(exc))
            origin = Origin(file, int(line[1]) if line else None)
            message = f"not valid TOML: {exc}"
            raise UsageError(
                error(code, message, origin=origin, hint=_hint(text, origin))
            ) from None

    def origin(self, path: KeyPath) -> Origin:
        """Return the line of a key or an item, or of the nearest thing that holds it."""
        while path and path not in self._offsets:
            path = path[:-1]
        return Origin(self.file, bisect(self._line_starts, self._offsets[path]) if path else 1)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _offsets(self) -> dict[KeyPath, int]:
        return _Scanner(self.text).document()


def _hint(text: str, origin: Origin) -> str:
    line = "".join(text.split("\n")[(origin.line or 1) - 1 :][:1])
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "that is the mark of a merge conflict; resolve it"
    if "\xa0" in line or "\u3000" in line:
        return "the line holds a no-break or full-width space; use plain spaces"
    return "write strings in straight quotes, and space with plain spaces"


class _Scanner:
    """Walks text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self._tokens = [m for m in _TOKEN.finditer(text + "\n") if m[0][0] != "#"][::-1]
        self._offsets: dict[KeyPath, int] = {}
        self._latest: dict[KeyPath, int] = {}  # of each array of tables

    def document(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            elif not self._take("\n") and not self._take("]"):
                self._value(self._key(table, "="))
        return self._offsets

    def _take(self, token: str) -> bool:
        found = self._tokens[-1][0] == token
        if found:
            self._tokens.pop()
        return found

    def _header(self) -> KeyPath:
        is_array, offset = self._take("["), self._tokens[-1].start()
        path = self._key((), "]")
        if is_array:
            self._latest[path] = self._latest.get(path, -1) + 1
            path = (*path, self._latest[path])
        self._offsets[path] = offset
        return path

    def _key(self, path: KeyPath, end: str) -> KeyPath:
        while not self._take(end):
            token = self._tokens.pop()
            inside = (self._latest[path],) if end == "]" and path in self._latest else ()
            path = (*path, *inside, token[0].strip("\"'"))
            self._offsets.setdefault(path, token.start())
        return path

    def _value(self, path: KeyPath) -> None:
        token = self._tokens.pop()
        self._offsets[path] = token.start()
        closing, position = {"[": "]", "{": "}"}.get(token[0]), 0
        while closing and not self._take(closing):
            if not self._take(",") and not self._take("\n"):
                self._value((*path, position) if closing == "]" else self._key(path, "="))
                position += 1
        while not closing and self._tokens[-1][0] not in (",", "]", "}", "\n"):
            self._tokens.pop()  # the rest of a number or a date
