"""The options that a requirements file may hold, read as pip's optparse reads them."""

from __future__ import annotations

import re
import shlex

from accelpin.models.requirements import Hash

# Long name → whether it takes a value.
_OPTIONS = {
    **dict.fromkeys(("requirement", "constraint", "editable", "hash", "config-settings"), True),
    **dict.fromkeys(("index-url", "pypi-url", "extra-index-url", "find-links"), True),
    **dict.fromkeys(("no-binary", "only-binary", "all-releases", "only-final"), True),
    **dict.fromkeys(("trusted-host", "use-feature"), True),
    **dict.fromkeys(("no-index", "prefer-binary", "pre"), False),
    **dict.fromkeys(("require-hashes", "no-require-hashes"), False),
}
_SHORT = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "i": "index-url",
    "f": "find-links",
    "C": "config-settings",
}
_STRONG_HASHES = {"sha256": 64, "sha384": 96, "sha512": 128}


def split_line(text: str) -> tuple[str, str]:
    """Split a line into its requirement and its options, at the first word with a dash."""
    match = re.search(r"(?:^| )-", text)
    return (text[: match.start()], text[match.start() :]) if match else (text, "")


def parse_options(text: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the options as (long name, value), and any other words. Raises ValueError."""
    words = iter(shlex.split(text))
    options, rest = [], []
    for word in words:
        if not word.startswith("-") or word == "-":
            rest.append(word)
            continue
        name, value = _named(word)
        if not _OPTIONS[name]:
            if value is not None:
                raise ValueError(f"--{name} takes no value")
        elif value is None and (value := next(words, None)) is None:
            raise ValueError(f"--{name} needs a value")
        options.append(("index-url" if name == "pypi-url" else name, (value or "").strip()))
    return options, rest


def _named(word: str) -> tuple[str, str | None]:
    if not word.startswith("--"):
        if word[1] not in _SHORT:
            raise ValueError(f"{word[:2]} is not an option of requirements files")
        return _SHORT[word[1]], word[2:].removeprefix("=") or None
    given, equals, value = word[2:].partition("=")
    matches = [given] if given in _OPTIONS else [n for n in _OPTIONS if n.startswith(given)]
    if len(matches) > 1:
        raise ValueError(f"--{given} could be any of --{', --'.join(sorted(matches))}")
    if not matches:
        raise ValueError(f"--{given} is not an option of requirements files")
    return matches[0], value if equals else None


def parse_hash(value: str) -> Hash:
    """Read the value of --hash. Raises ValueError."""
    algorithm, _, digest = value.partition(":")
    if algorithm not in _STRONG_HASHES:
        raise ValueError(f"--hash takes {', '.join(_STRONG_HASHES)}, then a colon and the digest")
    if not re.fullmatch(rf"[0-9a-fA-F]{{{_STRONG_HASHES[algorithm]}}}", digest):
        raise ValueError(f"a {algorithm} digest has {_STRONG_HASHES[algorithm]} hex digits")
    return algorithm, digest.lower()


def parse_setting(value: str) -> tuple[str, str]:
    """Read the value of --config-settings. Raises ValueError."""
    key, equals, setting = value.partition("=")
    if not equals:
        raise ValueError("--config-settings takes KEY=VALUE")
    return key, setting
