"""A download in progress. A later run can resume it, since these files can be gigabytes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from accelpin.cache.store import Cache

if TYPE_CHECKING:
    from accelpin.network.response import Response

Progress = Callable[[int, "int | None"], None]  # takes the bytes received, and the total if known
NO_COMPRESSION = {"Accept-Encoding": "identity"}

_CHUNK_SIZE = 1 << 20
_SECRET_OVERLAP = 4096  # bytes; a secret may start in one chunk and end in the next
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class PartialDownload:
    """Resumes only if a hash will verify the result, or the server confirms the same file."""

    def __init__(
        self,
        cache: Cache,
        key: str,
        *,
        path: Path,
        stream: IO[bytes],
        has_hash: bool,
        is_shared: bool,
    ) -> None:
        self._cache = cache
        self._key = key
        self._stream = stream
        self._has_hash = has_hash
        self._is_shared = is_shared  # whether later runs look for the file at this path
        self.path = path
        self.headers = dict(NO_COMPRESSION)  # of the next request
        self.total: int | None = None
        self._reset()
        while chunk := stream.read(_CHUNK_SIZE):
            self._count(chunk)
        self._largest_size = self.size
        self._validator: str | None = cache.load("partial", key) if self.size else None
        self._update_range_headers()

    @property
    def sha256(self) -> str:
        """The hash of the bytes received so far."""
        return self._hasher.hexdigest()

    @property
    def is_kept(self) -> bool:
        """Whether the bytes received so far stay in the cache for the next run."""
        return self._is_shared and self.size > 0 and not self.has_secret

    def append(self, response: Response, body: Iterable[bytes], progress: Progress | None) -> bool:
        """Add a response's body. Return False if it is not the rest of the file."""
        content_range = _CONTENT_RANGE.fullmatch(response.headers.get("content-range", ""))
        start = int(content_range[1]) if content_range and response.status == 206 else 0
        if start != self.size:
            self.clear()
            if start != 0:
                return False
        self.total = int(content_range[2]) if content_range else _content_length(response)
        if start == 0 and not self._has_hash:
            self._validator = _if_range_validator(response)
            self._cache.store("partial", self._key, self._validator)
        resumable = "content-encoding" not in response.headers
        try:
            for chunk in body:
                self._stream.write(chunk)
                self._count(chunk)
                if resumable and self.size > self._largest_size:
                    self._largest_size = self.size
                    response.made_progress = True
                if progress:
                    progress(self.size, self.total)
        finally:
            self._stream.flush()
            self._update_range_headers(resumable)
        return content_range is None or self.size == self.total

    def clear(self) -> None:
        """Discard the bytes received so far."""
        with contextlib.suppress(OSError):  # seek() flushes, which fails on a full disk
            self._stream.seek(0)
        os.ftruncate(self._stream.fileno(), 0)
        self._reset()
        self._update_range_headers()

    def decompress(self) -> None:
        """Remove the gzip encoding that the server has added. This changes `path`."""
        import gzip  # few runs need it

        draft = self._cache.draft()
        with gzip.open(self.path) as source, draft.open("wb") as target:
            shutil.copyfileobj(source, target, _CHUNK_SIZE)
        self.clear()
        self.path = draft

    def _reset(self) -> None:
        self._hasher = hashlib.sha256()
        self._last_bytes = b""
        self.size = 0
        self.has_secret = False

    def _count(self, chunk: bytes) -> None:
        self._hasher.update(chunk)
        self.size += len(chunk)
        recent = self._last_bytes + chunk
        self._last_bytes = recent[-_SECRET_OVERLAP:]
        if self._cache.secrets.occur_in(recent.decode("latin-1")):
            self.has_secret = True

    def _update_range_headers(self, resumable: bool = True) -> None:
        self.headers.pop("Range", None)
        self.headers.pop("If-Range", None)
        if self.size and resumable and (self._has_hash or self._validator):
            self.headers["Range"] = f"bytes={self.size}-"
            if self._validator:
                self.headers["If-Range"] = self._validator


def _content_length(response: Response) -> int | None:
    length = response.headers.get("content-length", "")
    return int(length) if length.isdecimal() else None


def _if_range_validator(response: Response) -> str | None:
    """Return the ETag or else the date. If-Range does not accept a weak ETag."""
    etag = response.headers.get("etag")
    if etag is None or etag.startswith("W/"):
        return response.headers.get("last-modified")
    return etag


@contextlib.contextmanager
def open_partial(cache: Cache, key: str, has_hash: bool) -> Iterator[PartialDownload]:
    """Start or resume a download. If another run is downloading the file, make a separate copy."""
    path = cache.partial(key)
    stream = _open_locked(path) if path else None
    is_shared = stream is not None
    if path is None or stream is None:
        path = cache.draft()
        stream = path.open("w+b")
    with stream:
        partial = PartialDownload(
            cache, key, path=path, stream=stream, has_hash=has_hash, is_shared=is_shared
        )
        try:
            yield partial
        finally:
            if partial.path != path:
                partial.path.unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                # A finished file has been moved away, and the path may be another run's by now.
                if _is_same_file(path, stream) and not partial.is_kept:
                    path.unlink()


def _open_locked(path: Path) -> IO[bytes] | None:
    """Open a file with an exclusive lock. Return None if that is not possible right now."""
    try:
        import fcntl

        stream = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
    except (ImportError, OSError):
        return None
    with contextlib.suppress(OSError):
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_same_file(path, stream):  # another run may have finished it before we got the lock
            return stream
    stream.close()
    return None


def _is_same_file(path: Path, stream: IO[bytes]) -> bool:
    return os.path.samestat(path.stat(), os.fstat(stream.fileno()))
