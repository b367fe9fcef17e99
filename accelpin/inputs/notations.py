"""Other tools' notations and common mistakes in requirements, and what pip's syntax would be."""

from __future__ import annotations

import re
import unicodedata

from accelpin.models.findings import Origin
from accelpin.models.requirements import CondaLine
from accelpin.models.values import frozen

# Characters that word processors and input methods substitute, and NFKC does not map to ASCII.
_LOOKALIKES = str.maketrans(
    {
        "\u201c": '"',
        "\u201d": '"',
        "\u2018": "'",
        "\u2019": "'",
        "\u2013": "--",
        "\u2014": "--",
        "\u2265": ">=",
        "\u2264": "<=",
        "\u200b": "",
        "\ufeff": "",
        "\u3002": ".",
    }
)
_CONDA_SPEC = re.compile(
    r"""
    (?:(?P<channel>\S+)::)?
    (?P<name>[\w.-]+)\s*
    (?:
        \[(?:.*build=\W?(?P<bracket_build>[\w.*+]+))?.*\]
    |
        (?P<version>(?:[=<>!~]{1,2}\s*)?[^\s=]+(?:\s*[,|]\s*[=<>!~]{0,2}[^\s=]+)*)
        (?:[=\s]+(?P<build>[\w.*+]+))?
    )?
    """,
    re.ASCII | re.VERBOSE,
)
_MAX_CONDA_SPEC_LENGTH = 500  # the pattern backtracks, so it is slow on long text


@frozen
class Diagnosis:
    """Why a line cannot be read, and what to do."""

    cause: str
    hint: str
    spelling: str | None = None  # the line in pip's syntax, if its meaning is clear
    is_conda: bool = False


def _misspelled(cause: str, spelling: str, *, is_conda: bool = False) -> Diagnosis:
    return Diagnosis(cause, f"write {spelling}", spelling=spelling, is_conda=is_conda)


def parse_conda(text: str, origin: Origin) -> CondaLine | None:
    """Parse `NAME`, `NAME>=1`, `CHANNEL::NAME=1.0=BUILD` or `NAME 1.0 BUILD`."""
    if len(text) >= _MAX_CONDA_SPEC_LENGTH:
        return None
    match = _CONDA_SPEC.fullmatch(text.strip())
    if match is None:
        return None
    return CondaLine(
        name=match["name"].lower(),
        text=text,
        origin=origin,
        version=match["version"] or "",
        build=match["build"] or match["bracket_build"] or "",
        channel=match["channel"] or "",
    )


def diagnose_syntax(text: str) -> Diagnosis | None:
    """Say why a requirement cannot be parsed, if the mistake is a common one."""
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return Diagnosis("this line is a merge conflict marker", "resolve the conflict")
    if match := re.match(r"(?:python3? -m |[!%])?pip3? install\s+(.*)", text):
        hint = f"write one requirement per line: {match[1]}"
        return Diagnosis("this line is a command", hint, spelling=match[1])
    if match := re.match(r"([\w.-]+)(?:=|\s+)(\d[\w.+!*]*)(?:[=\s]|$)", text):
        return _misspelled("this is conda's notation", f"{match[1]}=={match[2]}", is_conda=True)
    if match := re.fullmatch(r"([\w.-]+)\s*[\^~](\d[\w.]*)", text):
        return _misspelled("this is Poetry's notation", f"{match[1]}>={match[2]}")
    if match := re.fullmatch(r"([\w.-]+\s*[<>~]=?\s*[\d.]*\d)(?:\.\*|\+[\w.]+)", text):
        return _misspelled("only == and != accept a wildcard or a local version label", match[1])
    if match := re.search(r"\$\{(\w+)\}", text):
        hint = "set it in the environment; its name must be upper case"
        return Diagnosis(f"the variable {match[1]} is not set", hint)
    if "#" in text:
        return Diagnosis("the # does not start a comment", "put a space before the #")
    if text.endswith("\\"):
        return Diagnosis(
            "the backslash is not the line's last character", "remove the space after it"
        )
    if "--" in text:
        return Diagnosis("an option has no space before it", "put a plain space before each option")
    return None


def diagnose_characters(written: str) -> Diagnosis | None:
    """Name a character that is invisible in an editor, or that looks like an ASCII one."""
    if "\0" in written:
        cause = "the line contains NUL bytes, as UTF-16 without a byte-order mark does"
        return Diagnosis(cause, "save the file as UTF-8")
    if "\ufffd" in written:
        return Diagnosis("the line contains bytes that are not UTF-8", "save the file as UTF-8")
    corrected = unicodedata.normalize("NFKC", written.translate(_LOOKALIKES))
    for character in written:
        if not character.isascii() and character not in corrected:
            name = unicodedata.name(character, "character")
            return _misspelled(f"the line contains U+{ord(character):04X} {name}", corrected)
    return None
