"""A download in progress. It outlives the run, since these files can be gigabytes."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from accelpin.cache.store import Cache

if TYPE_CHECKING:
    from accelpin.network.http import Response

Progress = Callable[[int, "int | None"], None]  # bytes so far, and in all
IDENTITY = {"Accept-Encoding": "identity"}


class PartialDownload:
    """Goes on only if a hash will check the whole, or the server says it is the same file."""

    def __init__(
        self, cache: Cache, key: str, path: Path, stream: IO[bytes], is_hashed: bool
    ) -> None:
        self._cache, self._key, self._stream, self._is_hashed = cache, key, stream, is_hashed
        self.path = path
        self.headers = dict(IDENTITY)  # of the next request
        self.total: int | None = None
        self._hasher = hashlib.sha256()
        self.size = 0
        while chunk := stream.read(1 << 20):
            self._hasher.update(chunk)
            self.size += len(chunk)
        self._furthest = self.size
        self._validator: str | None = cache.load("partial", key) if self.size else None
        self._ask_for_rest()

    @property
    def sha256(self) -> str:
        return self._hasher.hexdigest()

    def take(self, response: Response, body: Iterable[bytes], progress: Progress | None) -> bool:
        """Add a reply's bytes. False if they do not follow on from those that are here."""
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("content-range", ""))
        length = response.headers.get("content-length", "")
        start = int(span[1]) if span and response.status == 206 else 0
        if start != self.size:
            self.clear()
        if start != self.size:
            return False
        self.total = int(span[2]) if span else int(length) if length.isdecimal() else None
        if not start and not self._is_hashed:
            etag = response.headers.get("etag", "W/")
            self._validator = (
                response.headers.get("last-modified") if etag.startswith("W/") else etag
            )
            self._cache.store("partial", self._key, self._validator)
        resumable = "content-encoding" not in response.headers
        try:
            for chunk in body:
                self._stream.write(chunk)
                self._hasher.update(chunk)
                self.size += len(chunk)
                if self.size > self._furthest and resumable:
                    self._furthest, response.advanced = self.size, True
                if progress:
                    progress(self.size, self.total)
        finally:
            self._stream.flush()
            self._ask_for_rest(resumable)
        return not span or self.size == self.total

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.seek(0)
        os.ftruncate(self._stream.fileno(), 0)
        self._hasher, self.size = hashlib.sha256(), 0
        self._ask_for_rest()

    def unwrap(self) -> None:
        """Take off the gzip that the server has put round the file."""
        draft = self._cache.draft()
        with gzip.open(self.path) as source, draft.open("wb") as target:
            shutil.copyfileobj(source, target, 1 << 20)
        self.clear()
        self.path = draft

    def _ask_for_rest(self, resumable: bool = True) -> None:
        self.headers.pop("Range", None)
        self.headers.pop("If-Range", None)
        if self.size and resumable and (self._is_hashed or self._validator):
            self.headers["Range"] = f"bytes={self.size}-"
            self.headers.update({"If-Range": self._validator} if self._validator else {})


@contextlib.contextmanager
def opened(cache: Cache, key: str, is_hashed: bool) -> Iterator[PartialDownload]:
    """While another run is at the same file, this one fetches a copy of its own."""
    path = cache.partial(key)
    stream = _claim(path)
    is_shared = stream is not None
    if stream is None:
        stream = (path := cache.draft()).open("w+b")
    with stream:
        partial = PartialDownload(cache, key, path, stream, is_hashed)
        try:
            yield partial
        finally:
            if partial.path != path:
                partial.path.unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                is_mine = os.path.samestat(path.stat(), os.fstat(stream.fileno()))
                if is_mine and not (is_shared and partial.size):
                    path.unlink()


def _claim(path: Path) -> IO[bytes] | None:
    try:
        import fcntl

        stream = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
    except (ImportError, OSError):
        return None
    with contextlib.suppress(OSError):
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(path.stat(), os.fstat(stream.fileno())):  # not finished meanwhile
            return stream
    stream.close()
    return None
