"""Ignore comments and configured severities, which decide what `check` reports."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from accelpin.models.findings import Code, Finding, Origin, Severity, note, suggest, warning

_IGNORE_COMMENT = re.compile(r"(?:^|\s)#.*?\baccelpin:\s*ignore\b(?:\s*\[([^\]]*)\])?")
_KNOWN_CODES = {code.value for code in Code}


class Suppressions:
    """The `# accelpin: ignore[CODE]` comments in the checked files."""

    def __init__(self, texts: Mapping[str, Sequence[str]], honoured: bool) -> None:
        """`texts` has the lines of each file. Unless `honoured`, the comments have no effect."""
        self._honoured = honoured
        self._codes: dict[Origin, set[str]] = {}
        for file, lines in texts.items():
            for line_number, codes in _ignore_comments(lines):
                self._codes.setdefault(Origin(file, line_number), set()).update(codes)
        self.used = 0  # how many findings were left out

    def covers(self, origin: Origin) -> bool:
        """Whether a line has an ignore comment that is honoured."""
        return self._honoured and origin in self._codes

    def share(self, origins: Sequence[Origin]) -> None:
        """Let an ignore comment on any of these lines count for all of them."""
        named = {code for origin in origins for code in self._codes.get(origin, ())}
        if valid := named & {code.value for code in Code}:
            for origin in origins:
                self._codes.setdefault(origin, set()).update(valid)

    def applied(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Leave out the ignored findings, and report each comment that has no effect."""
        for finding in findings:
            origin = finding.origin
            if origin is None or finding.code.value not in self._codes.get(origin, ()):
                yield finding
            elif self._honoured:
                self.used += 1
            else:
                yield finding
                message = "this ignore comment has no effect, because ignore comments are off"
                hint = "set `excuses = true` in the rule file that is in use"
                yield note(Code.EXCUSE, message, origin=origin, hint=hint)
        yield from self._invalid_comments()

    def _invalid_comments(self) -> Iterator[Finding]:
        for origin, codes in self._codes.items():
            if not codes:
                message = "this ignore comment names no code"
                hint = "for example: # accelpin: ignore[denied-package]"
                yield warning(Code.EXCUSE, message, origin=origin, hint=hint)
            for code in sorted(codes - _KNOWN_CODES):
                message = f"there is no code named {code!r}"
                yield warning(Code.EXCUSE, message, origin=origin, hint=suggest(code, _KNOWN_CODES))


def _ignore_comments(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each comment's codes, with the number of the line where its requirement starts."""
    for index, line in enumerate(lines):
        match = _IGNORE_COMMENT.search(line) if "accelpin:" in line else None
        if match is None:
            continue
        start = index
        while start > 0 and lines[start - 1].endswith("\\"):
            start -= 1
        codes = match[1] or ""
        yield start + 1, codes.replace(",", " ").split()


def apply_severities(
    findings: Iterable[Finding], severities: Mapping[str, str]
) -> Iterator[Finding]:
    """Apply the `severity` setting, which maps a code to a severity or to "off"."""
    for finding in findings:
        severity = severities.get(finding.code.value)
        if severity is None:
            yield finding
        elif severity != "off":
            yield replace(finding, severity=Severity(severity))
