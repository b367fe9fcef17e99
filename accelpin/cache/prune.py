"""Remove what the cache has held for some time without a use."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from accelpin.cache.store import FILES, INCOMING, Cache, is_cache

_DAY = 24 * 60 * 60


def prune(root: Path, keep_days: float) -> None:
    """Remove each entry that was last used more than `keep_days` ago. Raises OSError."""
    if not is_cache(root):
        return
    cache = Cache(root)
    now = time.time()
    for area in cache.areas():
        # These are the unfinished files of other runs, which have been killed or are still going.
        age = _DAY if area.name == INCOMING else keep_days * _DAY
        for entry in list(_entries(area)):
            with contextlib.suppress(FileNotFoundError):  # another run may have removed it
                if _last_use(entry) > now - age:
                    continue
                if entry.is_dir() and not entry.is_symlink():
                    cache.remove_directory(entry)
                else:
                    entry.unlink()


def _entries(area: Path) -> Iterator[Path]:
    return area.glob("*/*" if area.name == FILES else "*")


def _last_use(entry: Path) -> float:
    """A directory is marked when it is used. Its access time also changes when it is listed."""
    status = os.lstat(entry)
    return status.st_mtime if entry.is_dir() else max(status.st_mtime, status.st_atime)
