"""TOML with the position of each value. Neither tomli nor tomlkit reports positions."""

from __future__ import annotations

import re
from bisect import bisect
from functools import cached_property
from typing import Any, Union

import tomli

from accelpin.models.errors import UsageError
from accelpin.models.filenames import has_too_many_digits
from accelpin.models.findings import Code, Origin, error

KeyPath = tuple[Union[str, int], ...]  # keys, and positions in arrays
Span = tuple[int, int]  # the offsets in a text at which something starts and ends

# A comment, a string in each of the four kinds of quotes, punctuation, or a bare word.
_TOKEN = re.compile(
    r'''\#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|[\[\]{}=,\n]|[^\s\[\]{}=,\#"'.]+""",
    re.DOTALL,
)


class Layout:
    """The extent of each part of a document."""

    def __init__(self) -> None:
        self.keys: dict[KeyPath, list[Span]] = {}  # each place where a key is written
        self.values: dict[KeyPath, Span] = {}
        self.statements: list[tuple[KeyPath, Span]] = []  # headers, and pairs outside of braces


class Toml:
    """A parsed document. Raises UsageError, with the given code, if the text is not TOML."""

    def __init__(self, text: str, file: str, code: Code) -> None:
        self.text = text
        self.file = file
        try:
            if has_too_many_digits(text):
                raise ValueError("a number has more than 1,000 digits")
            self.data: dict[str, Any] = tomli.loads(text)
        except (ValueError, RecursionError) as exc:
            line = exc.lineno if isinstance(exc, tomli.TOMLDecodeError) else None
            hint = _syntax_hint(text.split("\n")[line - 1] if line else "")
            finding = error(code, f"not valid TOML: {exc}", origin=Origin(file, line), hint=hint)
            raise UsageError(finding) from None

    def get(self, path: KeyPath) -> Any:
        """Return the value at a path of keys, or None if there is none."""
        value: Any = self.data
        for key in path:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def keys(self, path: KeyPath) -> list[str]:
        """Return the keys of the table at a path. Any other value has none."""
        table = self.get(path)
        return list(table) if isinstance(table, dict) else []

    def origin(self, path: KeyPath) -> Origin:
        """Return the line of a key or an item, or else of the nearest table or array around it."""
        while path and path not in self._spans:
            path = path[:-1]
        if not path:
            return Origin(self.file, 1)
        start, _ = self._spans[path]
        return Origin(self.file, bisect(self._line_starts, start))

    def span(self, path: KeyPath) -> Span:
        """Return where the string at a path is in the text, with its quotes. Raises KeyError."""
        return self._spans[path]

    @cached_property
    def layout(self) -> Layout:
        """Where whole keys, values and statements are, for edits."""
        scanner = _Scanner(self.text)
        scanner.scan()
        return scanner.layout

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def _spans(self) -> dict[KeyPath, Span]:
        return _Scanner(self.text).scan()


def _syntax_hint(line: str) -> str:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "this line is a merge conflict marker; resolve the conflict"
    if "\xa0" in line or "\u3000" in line:
        return "the line contains a no-break or full-width space; use plain spaces"
    return "write strings in straight quotes, and use plain spaces"


class _Scanner:
    """Finds the first token of each table and value, in a text that tomli has accepted."""

    def __init__(self, text: str) -> None:
        tokens = [token for token in _TOKEN.finditer(text + "\n") if token[0][0] != "#"]
        self._tokens = tokens[::-1]  # the next token is the last in the list
        self._spans: dict[KeyPath, Span] = {}
        self._last_positions: dict[KeyPath, int] = {}  # of each array of tables
        self._end = 0  # of the last token that was consumed
        self.layout = Layout()

    def scan(self) -> dict[KeyPath, Span]:
        table: KeyPath = ()
        while self._tokens:
            start = self._tokens[-1].start()
            if self._accept("["):
                table = self._header()
                self.layout.statements.append((table, (start, self._end)))
            elif not self._accept("\n") and not self._accept("]"):
                path = self._key(table, "=")
                self._value(path)
                self.layout.statements.append((path, (start, self._end)))
        return self._spans

    def _accept(self, token: str) -> bool:
        """Consume the next token if it is the given one."""
        found = self._tokens[-1][0] == token
        if found:
            self._end = self._tokens.pop().end()
        return found

    def _header(self) -> KeyPath:
        is_array = self._accept("[")
        span = self._tokens[-1].span()
        path = self._key((), "]")
        if is_array:
            position = self._last_positions.get(path, -1) + 1
            self._last_positions[path] = position
            path = (*path, position)
        self._spans[path] = span
        return path

    def _key(self, path: KeyPath, end: str) -> KeyPath:
        """Append the parts of a dotted key to a path."""
        in_header = end == "]"
        while not self._accept(end):
            token = self._tokens.pop()
            if in_header and path in self._last_positions:
                path = (*path, self._last_positions[path])  # [a.b] is in the last [[a]]
            path = (*path, _unquote_key(token[0]))
            self._spans.setdefault(path, token.span())
            self.layout.keys.setdefault(path, []).append(token.span())
        return path

    def _value(self, path: KeyPath) -> None:
        token = self._tokens.pop()
        self._spans[path] = token.span()
        self._end = token.end()
        if token[0] == "[":
            position = 0
            while self._has_item_before("]"):
                self._value((*path, position))
                position += 1
        elif token[0] == "{":
            while self._has_item_before("}"):
                self._value(self._key(path, "="))
        else:
            while self._tokens[-1][0] not in (",", "]", "}", "\n"):
                self._end = self._tokens.pop().end()  # the rest of a number or a date
        self.layout.values[path] = (token.start(), self._end)

    def _has_item_before(self, closing: str) -> bool:
        """Skip separators. Return False, and consume the closing bracket, if that comes next."""
        while self._tokens[-1][0] in (",", "\n"):
            self._tokens.pop()
        return not self._accept(closing)


def _unquote_key(token: str) -> str:
    if token[0] in "\"'":
        return str(tomli.loads(f"key = {token}")["key"])
    return token
