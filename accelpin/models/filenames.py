"""Parse the file names, versions and hashes that an index lists."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import InvalidVersion, Version

from accelpin.models.files import SDIST_SUFFIXES
from accelpin.models.requirements import Hash

TOO_MANY_DIGITS = re.compile(r"\d(?<!\d\d)\d{1000}")  # Python refuses to convert such digits
CACHE_SIZE = 1 << 16  # entries of each parse cache; it bounds a long-lived process's memory
_MAX_SPLIT = 1 << 20  # characters; the lines of a longer text would take too much memory
_HASH_ALGORITHMS = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")  # preferred first
_HEX_DIGEST = re.compile(r"[0-9a-f]{32,128}")
_DASH_BEFORE_VERSION = re.compile(r"-(?=\s*[vV]?\d)")
_NOT_PACKAGES = ("tests", "test", "docs", "examples")  # many wheels install these by mistake
_normalize_name = lru_cache(CACHE_SIZE)(canonicalize_name)


@lru_cache(CACHE_SIZE)
def parse_version(text: str) -> Version | None:
    """Return the version, or None if the text is not a valid one."""
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None


def has_too_many_digits(text: str) -> bool:
    """Search for TOO_MANY_DIGITS in a document, but only if a line is long enough to have them."""
    if len(text) < _MAX_SPLIT and max(map(len, text.split("\n"))) <= 1000:
        return False
    return TOO_MANY_DIGITS.search(text) is not None


def split_filename(filename: str) -> tuple[NormalizedName, str, str, str] | None:
    """Return the project, version, build tag and wheel tags in a wheel's or an sdist's name."""
    if "/" in filename or "\0" in filename:
        return None
    if filename.endswith(".whl"):
        parts = filename.removesuffix(".whl").split("-")
        if len(parts) not in (5, 6):
            return None
        build_tag = parts[2] if len(parts) == 6 else ""
        return _normalize_name(parts[0]), parts[1], build_tag, "-".join(parts[-3:])
    for suffix in SDIST_SUFFIXES:
        if filename.endswith(suffix):
            return _split_sdist_stem(filename.removesuffix(suffix))
    return None


def split_valid_filename(filename: str) -> tuple[NormalizedName, str, str, str] | None:
    """Like `split_filename`, but also return None for a wheel whose name pip would refuse."""
    parts = split_filename(filename)
    if parts is None:
        return None
    _, version, build_tag, tags = parts
    has_invalid_build_tag = build_tag and not build_tag[0].isdigit()
    if has_invalid_build_tag or " " in tags or parse_version(version) is None:
        return None
    return parts


def _split_sdist_stem(stem: str) -> tuple[NormalizedName, str, str, str] | None:
    """Both the name and the version may contain dashes, so take the first valid version."""
    for dash in _DASH_BEFORE_VERSION.finditer(stem):
        version = stem[dash.end() :]
        if parse_version(version):
            return _normalize_name(stem[: dash.start()]), version, "", ""
    return None


def best_hash(hashes: Any) -> Hash | None:
    """Return the preferred hash. Its value must be hexadecimal, as it names a cache directory."""
    for algorithm in _HASH_ALGORITHMS:
        if algorithm in hashes:
            value = str(hashes[algorithm]).lower()
            if _HEX_DIGEST.fullmatch(value):
                return algorithm, value
    return None


def is_module(path: str) -> bool:
    """Whether an installed file is inside an import package."""
    directory, slash, _ = path.partition("/")
    return bool(slash) and directory.isidentifier() and directory not in _NOT_PACKAGES
