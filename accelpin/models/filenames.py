"""What the name of a distribution's file, and the hashes beside it, say."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import InvalidVersion, Version

from accelpin.models.files import SDIST_SUFFIXES
from accelpin.models.requirements import Hash

ENDLESS_NUMBER = re.compile(r"\d(?<!\d\d)\d{1000}")  # Python refuses to convert such digits
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")
_STRAY = ("tests", "test", "docs", "examples")  # folders that many wheels ship by mistake
_HEX = re.compile(r"[0-9a-f]{32,128}")
_canonical = cache(canonicalize_name)


@cache
def parse_version(text: str) -> Version | None:
    """Return None for text that is no version."""
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None


def split_filename(filename: str) -> tuple[NormalizedName, str, str, str] | None:
    """Return the project, version, build tag and wheel tags in a file's name."""
    if "/" in filename or "\0" in filename:
        return None
    if filename.endswith(".whl"):
        parts = filename[:-4].split("-")
        if len(parts) not in (5, 6):
            return None
        return _canonical(parts[0]), parts[1], "".join(parts[2:-3]), "-".join(parts[-3:])
    suffix = next((s for s in SDIST_SUFFIXES if filename.endswith(s)), None)
    stem = filename.removesuffix(suffix) if suffix else ""
    for dash in re.finditer("-", stem):
        if parse_version(stem[dash.end() :]):
            return _canonical(stem[: dash.start()]), stem[dash.end() :], "", ""
    return None


def best_hash(hashes: Any) -> Hash | None:
    """Choose among digests by algorithm. One names a folder in the cache, so it must be hex."""
    given = ((name, str(hashes[name]).lower()) for name in _HASHES if name in hashes)
    return next((found for found in given if _HEX.fullmatch(found[1])), None)


def is_module(path: str) -> bool:
    """Whether an installed file lies in an import package."""
    top, slash, _ = path.partition("/")
    return bool(slash) and top.isidentifier() and top not in _STRAY
