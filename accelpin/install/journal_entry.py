"""The stored description of one swap. The names of its fields are part of the journal's format."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from accelpin.environment.installed import record_digest, recorded_paths, scan_directory
from accelpin.models.values import frozen

_CHUNK_BYTES = 1 << 20


@frozen
class JournalEntry:
    """One swap. No path is absolute, so a copy of the environment can use the copied journal."""

    top: str  # relative to the site directory; `files`, `folders`, `marks` and `owned` start here
    files: Sequence[str]  # the new files
    folders: Sequence[str]  # the directories that are created for them
    added: Mapping[str, Sequence[str]]  # each new package's version, and the hash of its RECORD
    removed: Mapping[str, str]  # each old package's version
    keep: bool  # whether the old files are kept for undo
    # The other fields distinguish this swap's changes from later changes by another tool.
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a new file's stamp and hash
    owned: Mapping[str, Sequence[str]] = field(default_factory=dict)  # an old package's files
    # For each site directory, the `installation_id` of its old and new packages.
    known: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The journal's modification time. A copy that has changed it has changed every stamp too.
    written: int = 0


def file_stamp(path: str | Path) -> str:
    """Return a file's size and modification time, which a move keeps and a write changes."""
    status = os.lstat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def stamp_time(stamp: str) -> int:
    """Return the modification time in a `file_stamp`, in nanoseconds."""
    return int(stamp.split()[1])


def installation_id(info: Path) -> str:
    """Identify one installation of a package, by its dist-info name and the hash of its RECORD."""
    return f"{info.name}/{record_digest(info)}"


def stamps_and_hashes(paths: Iterable[str], sites: Iterable[Path]) -> list[list[str]]:
    """Return each file's stamp and hash. For speed, hashes come from RECORD if possible."""
    recorded: dict[str, str] = {}  # empty if two packages disagree
    for site in sites:
        for package in scan_directory(site):
            for path, file_hash in recorded_paths(package).items():
                recorded[path] = file_hash if recorded.get(path, file_hash) == file_hash else ""
    return [[file_stamp(path), _file_hash(path, recorded.get(path, ""))] for path in paths]


def _file_hash(path: str, recorded: str) -> str:
    if recorded.startswith("sha256="):
        return recorded
    if path.endswith(".pyc"):
        return ""
    hasher = hashlib.sha256()
    with open(path, "rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            hasher.update(chunk)
    return f"sha256={hasher.hexdigest()}"
