"""The other notations that end up in requirements files, and what they mean in pip's."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from accelpin.models.findings import Origin
from accelpin.models.requirements import CondaLine

_LOOKALIKES = str.maketrans(
    {"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u2013": "--", "\u2014": "--"}
    | {"\u2265": ">=", "\u2264": "<=", "\u200b": "", "\ufeff": "", "\u3002": "."}
)
_SPEC = re.compile(
    r"(?:(?P<channel>\S+)::)?(?P<name>[\w.-]+)\s*(?:\[(?:.*build=\W?(?P<named>[\w.*+]+))?.*\]|"
    r"(?P<version>(?:[=<>!~]{1,2}\s*)?[^\s=]+(?:\s*[,|]\s*[=<>!~]{0,2}[^\s=]+)*)"
    r"(?:[=\s]+(?P<build>[\w.*+]+))?)?",
    re.ASCII,
)


_CONDA = "that is conda's notation"


class Diagnosis(NamedTuple):
    cause: str
    hint: str
    spelling: str | None = None  # what was plainly meant

    @property
    def is_conda(self) -> bool:
        return self.cause == _CONDA


def _meant(cause: str, spelling: str) -> Diagnosis:
    return Diagnosis(cause, f"write {spelling}", spelling)


def parse_conda(text: str, origin: Origin) -> CondaLine | None:
    """Read `NAME`, `NAME>=1`, `CHANNEL::NAME=1.0=BUILD` or `NAME 1.0 BUILD`."""
    match = _SPEC.fullmatch(text.strip()) if len(text) < 500 else None
    if match is None:
        return None
    version, build, channel = (match[key] or "" for key in ("version", "build", "channel"))
    return CondaLine(
        match["name"].lower(), text, origin, version, build or match["named"] or "", channel
    )


def diagnose(body: str) -> Diagnosis | None:
    """Say why a requirement cannot be read, if that is a known mistake."""
    if body.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return Diagnosis("that is the mark of a merge conflict", "resolve it")
    if match := re.match(r"(?:python3? -m |[!%])?pip3? install\s+(.*)", body):
        return Diagnosis("that is a command", f"write one requirement a line: {match[1]}", match[1])
    if match := re.match(r"([\w.-]+)(?:=|\s+)(\d[\w.+!*]*)(?:[=\s]|$)", body):
        return _meant(_CONDA, f"{match[1]}=={match[2]}")
    if match := re.fullmatch(r"([\w.-]+)\s*[\^~](\d[\w.]*)", body):
        return _meant("that is Poetry's notation", f"{match[1]}>={match[2]}")
    if match := re.fullmatch(r"([\w.-]+\s*[<>~]=?\s*[\d.]*\d)(?:\.\*|\+[\w.]+)", body):
        return _meant("only == and != take a wildcard or a label", match[1])
    if match := re.search(r"\$\{(\w+)\}", body):
        return Diagnosis(
            f"the variable {match[1]} is not set", "set it; its name must be upper case"
        )
    if "#" in body:
        return Diagnosis("its # does not start a comment", "put a space before the #")
    if body.endswith("\\"):
        return Diagnosis("its backslash does not end the line", "remove the space after it")
    if "--" in body:
        return Diagnosis("its option is not set apart", "put a plain space before each option")
    return None


def explain_typo(written: str) -> Diagnosis | None:
    """Name a character that an editor would not show."""
    if "\0" in written:
        return Diagnosis(
            "it holds NUL bytes, so it is UTF-16 without a mark", "save the file as UTF-8"
        )
    if "\ufffd" in written:
        return Diagnosis("it holds bytes that are not UTF-8", "save the file as UTF-8")
    fixed = unicodedata.normalize("NFKC", written.translate(_LOOKALIKES))
    for char in written:
        if not char.isascii() and char not in fixed:
            return _meant(
                f"it holds U+{ord(char):04X} {unicodedata.name(char, 'character')}", fixed
            )
    return None
