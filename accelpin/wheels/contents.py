"""What a list of files tells, whether they are in a wheel or installed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from accelpin.model.files import Contents

_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_VERSION_FILE = re.compile(r"[^/]+/version\.py")
_VERSION = re.compile(rb"""^__version__(?:\s*:\s*str)?\s*=\s*['"]([^'"\n]+)['"]""", re.MULTILINE)


def is_library(path: str) -> bool:
    return _LIBRARY.search(path) is not None


def contents_of(paths: Iterable[str], read: Callable[[str], bytes]) -> Contents:
    """Collect the paths, and match each package's `version.py` as text: it is never imported."""
    paths = tuple(paths)
    matches = {path: _VERSION.search(read(path)) for path in paths if _VERSION_FILE.fullmatch(path)}
    versions = {path: match[1].decode(errors="replace") for path, match in matches.items() if match}
    return Contents(paths, versions)
