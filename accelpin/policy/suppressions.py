"""How much a finding of `check` counts: comments that excuse a line, and set severities."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from accelpin.models.findings import Code, Finding, Origin, Severity, note, suggest, warning

_EXCUSE = re.compile(r"(?:^|\s)#.*?\baccelpin:\s*ignore\b(?:\s*\[([^\]]*)\])?")
_CODES = {code.value for code in Code}


class Suppressions:
    def __init__(self, texts: Mapping[str, Sequence[str]], honoured: bool) -> None:
        self._honoured = honoured
        self._codes: dict[Origin, set[str]] = {}
        for file, lines in texts.items():
            for number, line in enumerate(lines, start=1):
                match = _EXCUSE.search(line) if "accelpin:" in line else None
                while match and number > 1 and lines[number - 2].endswith("\\"):
                    number -= 1  # a continued requirement is known by its first line
                if match:
                    words = (match[1] or "").replace(",", " ").split()
                    self._codes.setdefault(Origin(file, number), set()).update(words)
        self.used = 0

    def covers(self, origin: Origin) -> bool:
        return self._honoured and origin in self._codes

    def applied(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Leave out what is excused, and add a word on each comment that has no effect."""
        for finding in findings:
            origin = finding.origin
            if not (origin and finding.code.value in self._codes.get(origin, ())):
                yield finding
            elif self._honoured:
                self.used += 1
            else:
                hint = "the rules in use must say `excuses = true`"
                yield finding
                yield note(Code.EXCUSE, "this comment is not honoured", origin=origin, hint=hint)
        for origin, codes in self._codes.items():
            if not codes:
                hint = "write it as in: # accelpin: ignore[denied-package]"
                yield warning(Code.EXCUSE, "this comment names no code", origin=origin, hint=hint)
            for word in sorted(codes - _CODES):
                message = f"there is no code named {word!r}"
                yield warning(Code.EXCUSE, message, origin=origin, hint=suggest(word, _CODES))


def weighed(findings: Iterable[Finding], severities: Mapping[str, str]) -> Iterator[Finding]:
    for finding in findings:
        level = severities.get(finding.code.value)
        if level != "off":
            yield replace(finding, severity=Severity(level)) if level else finding
