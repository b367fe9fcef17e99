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
# Not compiled here: most runs meet no conda notation.
_CONDA_NAME = r"(?a)(?:(?P<channel>\S+)::)?(?P<name>\w[\w.+-]*)(?P<rest>[\s=<>!~].*)?"
_CONDA_CLAUSE = r"\(*[=<>!~]{0,3}(?:\d+!)?[\w.*+]+\)*"
_CONDA_VERSION = (
    rf"(?a)(?P<version>{_CONDA_CLAUSE}(?:[,|]{_CONDA_CLAUSE})*)(?:[= ](?P<build>[\w.*+]+))?"
)
_CONDA_ARCHIVE = (
    r"(?a)(?P<channel>\S+)/[\w-]+/(?P<name>[\w.+-]+)-(?P<version>[^-/]+)-(?P<build>[^-/]+)"
    r"\.(?:conda|tar\.bz2)"
)
_CONDA_KEY = r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s,]+))"""
_CONDA_KEYS_NOT_SUPPORTED = ("when", "extras")  # ignoring these would install something else
_MAX_CONDA_SPEC_LENGTH = 500  # the patterns backtrack, so they are slow on long text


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
    """Parse `NAME>=1`, `CHANNEL::NAME=1.0=BUILD`, `NAME 1.0 BUILD`, `NAME[KEY=VALUE]` or a URL."""
    if len(text) >= _MAX_CONDA_SPEC_LENGTH:
        return None
    spec = text.partition("#")[0].strip()
    archive = re.fullmatch(_CONDA_ARCHIVE, spec)
    fields = archive.groupdict() if archive else _conda_fields(spec)
    if fields is None:
        return None
    return CondaLine(
        name=fields["name"].lower(),
        text=text,
        origin=origin,
        version=fields.get("version", ""),
        build=fields.get("build", ""),
        channel=fields.get("channel", ""),
    )


def _conda_fields(spec: str) -> dict[str, str] | None:
    spec, has_brackets, brackets = spec.partition("[")
    named = re.fullmatch(_CONDA_NAME, spec)
    if named is None or (has_brackets and not brackets.endswith("]")):
        return None
    fields = named.groupdict("")
    rest = " ".join(fields["rest"].split())
    rest = re.sub(r"(?<=[=<>!~,|(]) | (?=[=,|)])", "", rest)  # other spaces precede the build
    if rest:
        version = re.fullmatch(_CONDA_VERSION, rest)
        if version is None:
            return None
        fields.update(version.groupdict(""))
    for key, *quoted_or_plain in re.findall(_CONDA_KEY, brackets[:-1]):
        if key in _CONDA_KEYS_NOT_SUPPORTED:
            return None
        if key != "name":  # as in conda
            fields[key] = "".join(quoted_or_plain).replace(" ", "")
    return fields


def diagnose_syntax(text: str) -> Diagnosis | None:
    """Say why a requirement cannot be parsed, if the mistake is a common one."""
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return Diagnosis("this line is a merge conflict marker", "resolve the conflict")
    if match := re.match(r"(?:python3? -m |[!%])?pip3? install\s+(.*)", text):
        hint = f"write one requirement per line: {match[1]}"
        return Diagnosis("this line is a command", hint, spelling=match[1])
    if match := re.match(r"[\w./-]+::([\w.-]+)", text):
        return _misspelled("this is conda's notation", match[1], is_conda=True)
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
