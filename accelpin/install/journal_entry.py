"""What the journal knows of one swap."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from accelpin.environment.installed import record_digest, recorded_files, scan_directory
from accelpin.models.values import frozen


@frozen
class JournalEntry:
    """One swap. Paths start at `top`, and that at the site folder: an environment can be copied."""

    top: str
    files: Sequence[str]  # those that come in
    folders: Sequence[str]  # those that are made for them
    added: Mapping[str, Sequence[str]]  # each package's version, and the digest of its RECORD
    removed: Mapping[str, str]  # each old package's version
    keep: bool  # for undo
    # The rest tells this swap's work from what another tool does later.
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a new file's stamp and hash
    owned: Mapping[str, Sequence[str]] = field(default_factory=dict)  # an old package's files
    known: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a site folder's packages
    written: int = 0  # the journal's own time: a copy that changes it has changed every stamp


def stamp(path: str | Path) -> str:
    """Return what a move keeps and a write does not."""
    status = os.lstat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def identity(info: Path) -> str:
    """Name one installation of a package."""
    return f"{info.name}/{record_digest(info)}"


def marks_of(paths: Iterable[str], sites: Iterable[Path]) -> list[list[str]]:
    """Return each file's stamp and hash. Reading them all would be slow, so RECORD is asked."""
    listed: dict[str, set[str]] = {}
    for site in sites:
        for package in scan_directory(site):
            for path, digest in recorded_files(package).items():
                listed.setdefault(os.path.normpath(f"{site}/{path}"), set()).add(digest)
    return [[stamp(path), _hash(path, listed.get(path, set()))] for path in paths]


def _hash(path: str, listed: set[str]) -> str:
    if len(listed) == 1 and (digest := min(listed)).startswith("sha256="):
        return digest
    if path.endswith(".pyc"):
        return ""
    hasher = hashlib.sha256()
    with open(path, "rb") as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return f"sha256={hasher.hexdigest()}"
