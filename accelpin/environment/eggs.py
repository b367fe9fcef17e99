"""What easy_install and `setup.py develop` leave in a site directory: eggs and egg-links.

Neither is importable by itself. A line in a .pth file puts the egg, or the project that the link
names, on sys.path.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

EGG = ".egg"
EGG_LINK = ".egg-link"
EGG_METADATA = "EGG-INFO"


def linked_directory(link: Path) -> Path | None:
    """Return the directory that an egg-link names, which has the project's egg-info."""
    for line in _read_lines(link):
        if line.strip():
            return _entry(link.parent, line)
    return None


def path_entries(site: Path) -> set[Path | None]:
    """Return what the .pth files of a site directory put on sys.path, with links resolved."""
    return {_real_entry(site, line) for pth in site.glob("*.pth") for line in _read_lines(pth)}


def without_entries(pth: Path, entries: Collection[Path]) -> bytes | None:
    """Return a .pth file without the lines that name these entries, or None if it has none."""
    lines = _read_lines(pth)
    resolved = {entry.resolve() for entry in entries}
    kept = [line for line in lines if _real_entry(pth.parent, line) not in resolved]
    return b"".join(kept) if len(kept) < len(lines) else None


def _entry(site: Path, line: bytes) -> Path:
    return Path(os.path.normpath(site / os.fsdecode(line.strip())))


def _real_entry(site: Path, line: bytes) -> Path | None:
    try:
        return _entry(site, line).resolve()
    except (OSError, ValueError):  # a line of code is not a path, and may be too long for one
        return None


def _read_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines(keepends=True)
    except OSError:
        return []
