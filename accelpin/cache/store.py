"""The disk cache. Entries appear atomically, and a damaged one is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_VERSION = "v1"


class Cache:
    def __init__(self, root: Path) -> None:
        """Raises OSError if the folder cannot be used."""
        self._root = root / _VERSION
        self._incoming = self._root / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)
        if not os.access(self._incoming, os.W_OK):
            raise PermissionError(13, "Permission denied")

    def load(self, area: str, key: str) -> Any:
        """Return what was stored, or None."""
        return self.load_with_lines(area, key)[0]

    def load_with_lines(self, area: str, key: str) -> tuple[Any, list[str]]:
        try:
            with open(self._entry(area, key), "rb") as stream:
                checksum, body = stream.readline(), stream.read()
        except OSError:
            return None, []
        if checksum != _checksum(body):
            return None, []
        head, *lines = body.decode().split("\n")
        return json.loads(head), lines

    def store(self, area: str, key: str, value: Any, lines: Iterable[str] = ()) -> None:
        """Keep a JSON value, and lines that are not parsed. The key must hold no credentials."""
        body = "\n".join((json.dumps(value), *lines)).encode()
        draft = self.draft()
        with contextlib.suppress(OSError):  # a full disk costs time, not the run
            try:
                draft.write_bytes(_checksum(body) + body)
                self.publish(draft, self._entry(area, key))
            finally:
                draft.unlink(missing_ok=True)

    def file(self, sha256: str, filename: str) -> Path:
        """Return where a download belongs. It keeps its name, which pip needs."""
        return self._root / "files" / sha256[:2] / sha256 / filename

    def draft(self) -> Path:
        """Return a fresh name on the cache's file system."""
        return self._incoming / os.urandom(16).hex()

    def partial(self, key: str) -> Path:
        """Return where an unfinished download waits for the next run."""
        self._incoming.mkdir(parents=True, exist_ok=True)
        return self._entry("incoming", key)

    def publish(self, draft: Path, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(draft, path)

    def _entry(self, area: str, key: str) -> Path:
        name = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:40]
        return self._root.joinpath(f"{area}/{name}")


def _checksum(body: bytes) -> bytes:
    """Against damage: whoever can write to the cache could forge any other sum too."""
    return b"%d %d\n" % (len(body), zlib.crc32(body))


def usage(root: Path) -> dict[str, list[int]]:
    """Return the size of each file, by area."""
    areas: dict[str, list[int]] = {}
    for area in sorted((root / _VERSION).glob("*")):
        for path in area.rglob("*"):
            with contextlib.suppress(OSError):  # another run may be at work
                if path.is_file():
                    areas.setdefault(area.name, []).append(path.stat().st_size)
    return areas


def clean(root: Path) -> None:
    """Remove what accelpin has put there, and nothing else: the folder may be the user's own."""
    if (root / _VERSION / "incoming").is_dir():
        shutil.rmtree(root / _VERSION)
