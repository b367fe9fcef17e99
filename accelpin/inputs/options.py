"""The options that a requirements file may hold, read as pip's optparse reads them."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from accelpin.models.requirements import Hash

_OPTIONS_WITH_VALUE = (
    "requirement",
    "constraint",
    "editable",
    "hash",
    "config-settings",
    "index-url",
    "pypi-url",
    "extra-index-url",
    "find-links",
    "no-binary",
    "only-binary",
    "all-releases",
    "only-final",
    "trusted-host",
    "use-feature",
)
_FLAGS = ("no-index", "prefer-binary", "pre", "require-hashes", "no-require-hashes")
_LONG_NAMES = (*_OPTIONS_WITH_VALUE, *_FLAGS)
_ALIASES = {"pypi-url": "index-url"}
_SHORT_NAMES = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "i": "index-url",
    "f": "find-links",
    "C": "config-settings",
}
_DIGEST_LENGTHS = {"sha256": 64, "sha384": 96, "sha512": 128}


class ParsedOptions(NamedTuple):
    """The part of a line that follows its requirement."""

    options: list[tuple[str, str]]  # each long name with its value, which is empty for a flag
    words: list[str]  # what is neither an option nor an option's value

    def values(self, option: str) -> list[str]:
        """Return each value that is given for an option."""
        return [value for name, value in self.options if name == option]


def split_line(text: str) -> tuple[str, str]:
    """Split a line into its requirement and its options, at the first word with a leading dash."""
    match = re.search(r"(?:^| )-", text)
    if match is None:
        return text, ""
    return text[: match.start()], text[match.start() :]


def parse_options(text: str) -> ParsedOptions:
    """Parse the options of a line. Raises ValueError."""
    parsed = ParsedOptions([], [])
    if not text:
        return parsed
    words = iter(shlex.split(text))
    for word in words:
        if not word.startswith("-") or word == "-":
            parsed.words.append(word)
            continue
        name, value = _split_long(word) if word.startswith("--") else _split_short(word)
        if name in _FLAGS:
            if value is not None:
                raise ValueError(f"--{name} takes no value")
            value = ""
        if value is None:
            value = next(words, None)
        if value is None:
            raise ValueError(f"--{name} needs a value")
        parsed.options.append((_ALIASES.get(name, name), value.strip()))
    return parsed


def _split_short(word: str) -> tuple[str, str | None]:
    """Return the long name and the attached value of `-r`, `-rFILE` or `-r=FILE`."""
    if word[1] not in _SHORT_NAMES:
        raise ValueError(f"{word[:2]} is not an option of requirements files")
    return _SHORT_NAMES[word[1]], word[2:].removeprefix("=") or None


def _split_long(word: str) -> tuple[str, str | None]:
    """Return the full name and the attached value. A unique prefix stands for the name."""
    given, equals, value = word[2:].partition("=")
    if given in _LONG_NAMES:
        matches = [given]
    else:
        matches = sorted(name for name in _LONG_NAMES if name.startswith(given))
    if len(matches) > 1:
        raise ValueError(f"--{given} could be any of --{', --'.join(matches)}")
    if not matches:
        raise ValueError(f"--{given} is not an option of requirements files")
    return matches[0], value if equals else None


def parse_hash(value: str) -> Hash:
    """Parse the value of --hash. Raises ValueError."""
    algorithm, _, digest = value.partition(":")
    length = _DIGEST_LENGTHS.get(algorithm)
    if length is None:
        raise ValueError(f"--hash takes {', '.join(_DIGEST_LENGTHS)}, then a colon and the digest")
    if len(digest) != length or not re.fullmatch("[0-9a-fA-F]+", digest):
        raise ValueError(f"a {algorithm} digest has {length} hex digits")
    return algorithm, digest.lower()


def parse_setting(value: str) -> tuple[str, str]:
    """Parse the value of --config-settings. Raises ValueError."""
    key, equals, setting = value.partition("=")
    if not equals:
        raise ValueError("--config-settings takes KEY=VALUE")
    return key, setting
