"""Remember the hashes of large files, for as long as the file system shows no change to them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from accelpin.cache.store import Cache

_AREA = "hashes-v1"
_SMALLEST_SIZE = 8_000_000  # a smaller file is hashed in a few milliseconds
_COARSEST_CLOCK_NS = 2_000_000_000  # of any file system


def remembered_hash(cache: Cache, path: Path, compute: Callable[[Path], str]) -> str:
    """Return what `compute` gives for a file, or gave when it was the same. Raises OSError."""
    status = os.stat(path)
    if status.st_size < _SMALLEST_SIZE:
        return compute(path)
    key = _key(status)
    digest: str | None = cache.load(_AREA, key)
    if digest is None:
        # A second write within one tick of the file system's clock would leave the same times.
        is_settled = time.time_ns() - status.st_ctime_ns > _COARSEST_CLOCK_NS
        digest = compute(path)
        if is_settled and _key(os.stat(path)) == key:
            cache.store(_AREA, key, digest)
    return digest


def forget_hash(cache: Cache, path: Path) -> None:
    """Have a file hashed again on its next use. A failing disk changes no times."""
    with contextlib.suppress(OSError):
        key = _key(os.stat(path))
        if cache.load(_AREA, key):
            cache.store(_AREA, key, None)


def _key(status: os.stat_result) -> str:
    """A program can set the modification time back, but not the change time."""
    identity = (status.st_dev, status.st_ino, status.st_size)
    return f"{identity} {status.st_mtime_ns} {status.st_ctime_ns}"
