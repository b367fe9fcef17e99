"""Download whole files into the cache, and verify them each time that they are used."""

from __future__ import annotations

import hashlib
import shutil
import zlib
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelpin.cache.hashes import remembered_hash
from accelpin.cache.store import Cache
from accelpin.concurrency import Once
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error
from accelpin.models.requirements import Hash
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.network.client import NetworkClient, conditional_headers, validators
from accelpin.network.partial import PartialDownload, Progress, open_partial

if TYPE_CHECKING:
    from accelpin.network.response import Response

_GZIP_MAGIC = b"\x1f\x8b"
_SHOWN_HASHES = 3


class _UnusableData(Exception):
    """The received bytes cannot be used. If some are from an earlier run, a restart may help."""

    def __init__(self, failure: OperationError) -> None:
        self.failure = failure


@frozen
class Download:
    """A complete file on disk."""

    path: Path
    sha256: str

    def digest(self, algorithm: str) -> str:
        """Return the file's hash, in hex."""
        return self.sha256 if algorithm == "sha256" else hash_file(self.path, algorithm)


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    """Return a file's hash, in hex."""
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()


def mismatch(url: SafeUrl, expected: Iterable[Hash], download: Download, by: str) -> OperationError:
    """Return the error for a wrong hash. `by` names where the expected hashes come from."""
    hashes = sorted(expected)
    first_algorithm = hashes[0][0]
    return OperationError(
        error(
            Code.HASH_MISMATCH,
            f"{url.display} does not have the hash that {by} gives",
            *(f"expected {algorithm}:{digest}" for algorithm, digest in hashes[:_SHOWN_HASHES]),
            f"got      {first_algorithm}:{download.digest(first_algorithm)}",
            hint="the file is damaged or was replaced; if you trust it, update the expected hash",
        )
    )


class Downloads:
    """Gets each file once in a run. `expected` is the hash that its index, URL or lock gives."""

    def __init__(self, client: NetworkClient) -> None:
        self._client = client
        self._cache = client.cache
        self._finished: Once[Download] = Once()

    def get(
        self, url: SafeUrl, expected: Hash | None, progress: Progress | None = None
    ) -> Download:
        """Return the verified file on disk, and download it first if necessary."""
        return self._finished.get((url, expected), lambda: self._get(url, expected, progress))

    def is_on_disk(self, url: SafeUrl, expected: Hash | None) -> bool:
        """Return whether the file is local or in the cache."""
        if url.is_local:
            return True
        return self._cached_path(url, expected, self._previous_response(url)) is not None

    def save(
        self, response: Response, body: Iterable[bytes], *, url: SafeUrl, expected: Hash | None
    ) -> None:
        """Keep a whole file that the server has sent in response to a Range request."""
        with self._open_partial(url, expected) as partial:
            partial.clear()
            transfer = _Transfer(self._client, url=url, expected=expected, partial=partial)
            try:
                download = transfer.receive(response, body)
            except _UnusableData as exc:
                raise exc.failure from None
            finally:
                response.made_progress = False  # a retry of that request would not resume this
        self._finished.get((url, expected), lambda: download)

    def _get(self, url: SafeUrl, expected: Hash | None, progress: Progress | None) -> Download:
        if url.is_local:
            download = _local_file(self._cache, url, expected)
            return self._renamed(download, url) if url.name else download
        previous = self._previous_response(url)
        cached = self._cached_file(url, expected, previous)
        if cached and (expected or self._client.network.offline):
            return cached
        with self._open_partial(url, expected) as partial:
            if cached:
                partial.headers.update(conditional_headers(previous))
            transfer = _Transfer(
                self._client, url=url, expected=expected, partial=partial, progress=progress
            )
            return transfer.run(cached)

    def _renamed(self, download: Download, url: SafeUrl) -> Download:
        """pip reads a wheel's tags from its file name, so it needs a copy with the right one."""
        path = self._cache.file(download.sha256, _safe_filename(url))
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(download.path, path)
        return Download(path, download.sha256)

    def _previous_response(self, url: SafeUrl) -> dict[str, Any]:
        """Return the sha256 and validators of the last download, if its index gave no sha256."""
        if not url.is_plain:
            return {}
        return self._cache.load("urls", str(url)) or {}

    def _cached_path(
        self, url: SafeUrl, expected: Hash | None, previous: dict[str, Any]
    ) -> Path | None:
        sha256 = _sha256_in(expected) or previous.get("sha256")
        if not sha256:
            return None
        path = self._cache.file(sha256, _safe_filename(url))
        return path if path.is_file() else None

    def _cached_file(
        self, url: SafeUrl, expected: Hash | None, previous: dict[str, Any]
    ) -> Download | None:
        """Return None if the file is not in the cache, or is damaged or outdated."""
        path = self._cached_path(url, expected, previous)
        if path is None:
            return None
        cached = Download(path, remembered_hash(self._cache, path, hash_file))
        is_intact = cached.sha256 == path.parent.name
        if not is_intact or (expected and not _has_hash(cached, expected)):
            return None
        return cached

    def _open_partial(
        self, url: SafeUrl, expected: Hash | None
    ) -> AbstractContextManager[PartialDownload]:
        # Tokens are left out. The hash, or If-Range, detects a different file with the same key.
        key = self._cache.secrets.mask(f"{url.bare} {expected}")
        return open_partial(self._cache, key, has_hash=expected is not None)


class _Transfer:
    """Receives one file, verifies it and moves it into the cache."""

    def __init__(
        self,
        client: NetworkClient,
        *,
        url: SafeUrl,
        expected: Hash | None,
        partial: PartialDownload,
        progress: Progress | None = None,
    ) -> None:
        self._client = client
        self._url = url
        self._expected = expected
        self._partial = partial
        self._progress = progress

    def run(self, cached: Download | None) -> Download:
        """Download the file, or return `cached` if the server says that it has not changed."""
        if self._partial.size:
            # If the bytes of the earlier run turn out to be wrong, start from the beginning.
            with suppress(_UnusableData):
                return self._request(cached)
        try:
            return self._request(cached)
        except _UnusableData as exc:
            raise exc.failure from None

    def receive(self, response: Response, body: Iterable[bytes]) -> Download:
        """Add a body to the partial download, and finish the download."""
        partial = self._partial
        try:
            if not partial.append(response, body, self._progress):
                raise _UnusableData(response.failure())
            download = Download(partial.path, partial.sha256)
            if self._is_gzip_encoded(response, download):
                partial.decompress()
                download = Download(partial.path, hash_file(partial.path))
            try:
                _verify(download, self._url, self._expected)
            except OperationError as exc:
                partial.clear()
                raise _UnusableData(exc) from None
            return self._publish(download, response)
        except (OSError, EOFError, zlib.error) as exc:
            cause = getattr(exc, "strerror", None) or exc
            message = f"cannot save {self._url.filename} in {partial.path.parent}: {cause}"
            hint = "free some disk space, or move the cache with --cache-dir"
            partial.clear()
            raise OperationError(error(Code.CACHE_UNUSABLE, message, hint=hint)) from None

    def _request(self, cached: Download | None) -> Download:
        partial = self._partial

        def consume(response: Response) -> Download:
            if response.status == 304 and cached:
                return cached
            if response.status == 416:  # the file is shorter than the part that we have
                partial.clear()
                raise _UnusableData(response.failure())
            if response.status not in (200, 206):
                raise response.failure()
            return self.receive(response, response.chunks())

        try:
            return self._client.get(self._url, partial.headers, consume)
        except OperationError as exc:
            finding = exc.findings[0]
            if not partial.is_kept or finding.code is not Code.SOURCE_FAILED:
                raise
            of_total = f" of {partial.total:,}" if partial.total else ""
            detail = (
                f"{partial.size:,}{of_total} bytes were downloaded and are kept for the next run"
            )
            raise OperationError(replace(finding, details=(detail,))) from None

    def _publish(self, download: Download, response: Response) -> Download:
        cache = self._client.cache
        filename = _safe_filename(self._url)
        if self._partial.has_secret or cache.has_secret(filename):
            path = self._client.temporary_directory() / filename
            cache.publish(download.path, path)
            return Download(path, download.sha256)
        path = cache.file(download.sha256, filename)
        cache.publish(download.path, path)
        if self._url.is_plain and not _sha256_in(self._expected):
            cache.store("urls", str(self._url), {"sha256": download.sha256, **validators(response)})
        return Download(path, download.sha256)

    def _is_gzip_encoded(self, response: Response, download: Download) -> bool:
        """Return whether the server has compressed the file. Some send the header for any .gz."""
        if "gzip" not in response.headers.get("content-encoding", ""):
            return False
        with download.path.open("rb") as stream:
            head = stream.read(1024)
        if not head.startswith(_GZIP_MAGIC):
            return False
        if self._expected and _has_hash(download, self._expected):
            return False
        inner_head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, len(_GZIP_MAGIC))
        return inner_head == _GZIP_MAGIC or not self._url.filename.endswith((".gz", ".tgz"))


def _local_file(cache: Cache, url: SafeUrl, expected: Hash | None) -> Download:
    try:
        download = Download(url.path, remembered_hash(cache, url.path, hash_file))
        _verify(download, url, expected)
    except OSError as exc:
        message = f"cannot read {url.display}: {exc.strerror}"
        raise OperationError(error(Code.SOURCE_FAILED, message, hint="check the path")) from None
    return download


def _safe_filename(url: SafeUrl) -> str:
    return url.filename.replace("/", "_").replace("\0", "_").lstrip(".") or "download"


def _sha256_in(expected: Hash | None) -> str | None:
    if expected is None:
        return None
    algorithm, digest = expected
    return digest if algorithm == "sha256" else None


def _has_hash(download: Download, expected: Hash) -> bool:
    algorithm, digest = expected
    return download.digest(algorithm) == digest


def _verify(download: Download, url: SafeUrl, expected: Hash | None) -> None:
    if expected and not _has_hash(download, expected):
        raise mismatch(url, [expected], download, by="its link or lock")
