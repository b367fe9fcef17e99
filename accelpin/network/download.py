"""Whole files: into the cache, and verified each time that they are used."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelpin.concurrency import Once
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error
from accelpin.models.requirements import Hash
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.network.client import NetworkClient, revalidation, validators
from accelpin.network.partial import PartialDownload, Progress, opened

if TYPE_CHECKING:
    from accelpin.network.http import Response

_GZIP = b"\x1f\x8b"


class _Spoilt(Exception):
    """What has come is of no use. If part of it is from an earlier run, a fresh start may help."""

    def __init__(self, failure: OperationError) -> None:
        self.failure = failure


@frozen
class Download:
    path: Path
    sha256: str

    def digest(self, algorithm: str) -> str:
        return self.sha256 if algorithm == "sha256" else digest_of(self.path, algorithm)


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()


def mismatch(url: SafeUrl, expected: Iterable[Hash], download: Download, by: str) -> OperationError:
    """Word a wrong hash. `by` is who stated the expected one."""
    wanted = sorted(expected)
    return OperationError(
        error(
            Code.HASH_MISMATCH,
            f"{url.display} does not have the hash that {by} gives",
            *(f"expected {algorithm}:{digest}" for algorithm, digest in wanted[:3]),
            f"got      {wanted[0][0]}:{download.digest(wanted[0][0])}",
            hint="the file is damaged or was replaced; if you trust it, have the hash corrected",
        )
    )


class Downloads:
    def __init__(self, session: NetworkClient) -> None:
        self._session = session
        self._done: Once[Download] = Once()

    def get(self, url: SafeUrl, stated: Hash | None, progress: Progress | None = None) -> Download:
        """Return the file on disk. `stated` is the hash that its index or URL gives."""
        return self._done.get((url, stated), lambda: self._get(url, stated, progress))

    def at_hand(self, url: SafeUrl, stated: Hash | None) -> bool:
        """Whether `get` can do without a request."""
        return url.is_local or self._expected_path(url, stated, self._memo(url)) is not None

    def keep(
        self, response: Response, url: SafeUrl, stated: Hash | None, body: Iterable[bytes]
    ) -> None:
        """Keep a whole file that came in answer to a Range request."""
        with self._partial(url, stated) as partial:
            partial.clear()
            try:
                download = self._save(response, url, stated, partial, body, None)
            except _Spoilt as spoilt:
                raise spoilt.failure from None
            finally:
                response.advanced = False  # asking for that range again would not resume this
        self._done.get((url, stated), lambda: download)

    def _memo(self, url: SafeUrl) -> dict[str, Any]:
        """What this URL gave the last time: for files whose index states no sha256."""
        return (url.is_plain and self._session.cache.load("urls", str(url))) or {}

    def _expected_path(
        self, url: SafeUrl, stated: Hash | None, memo: dict[str, Any]
    ) -> Path | None:
        sha256 = stated[1] if stated and stated[0] == "sha256" else memo.get("sha256")
        path = self._session.cache.file(sha256, _name(url)) if sha256 else None
        return path if path and path.is_file() else None

    def _get(self, url: SafeUrl, stated: Hash | None, progress: Progress | None) -> Download:
        if url.is_local:
            try:
                return _checked(Download(url.path, digest_of(url.path)), url, stated)
            except OSError as exc:
                message = f"cannot read {url.display}: {exc.strerror}"
                raise OperationError(
                    error(Code.SOURCE_FAILED, message, hint="check the path")
                ) from None
        memo = self._memo(url)
        path = self._expected_path(url, stated, memo)
        cached = Download(path, digest_of(path)) if path else None
        if cached and (
            cached.sha256 != cached.path.parent.name
            or (stated and cached.digest(stated[0]) != stated[1])
        ):
            cached = None  # damaged or outdated: fetch it again
        if cached and (stated or self._session.network.offline):
            return cached

        with self._partial(url, stated) as partial:
            for resumed in (bool(partial.size), False):
                try:
                    return self._fetch(
                        url, stated, partial, progress, (cached, memo) if cached else None
                    )
                except _Spoilt as spoilt:
                    if not resumed:
                        raise spoilt.failure from None
        raise AssertionError("the second try never resumes")

    def _fetch(
        self,
        url: SafeUrl,
        stated: Hash | None,
        partial: PartialDownload,
        progress: Progress | None,
        known: tuple[Download, dict[str, Any]] | None,
    ) -> Download:
        """`known` is what the URL gave the last time, which may still hold."""
        partial.headers.update(revalidation(known[1]) if known else {})

        def consume(response: Response) -> Download:
            if response.status == 304 and known:
                return known[0]
            if response.status == 416:
                partial.clear()
                raise _Spoilt(response.failure())
            if response.status not in (200, 206):
                raise response.failure()
            return self._save(response, url, stated, partial, response.chunks(), progress)

        try:
            return self._session.get(url, partial.headers, consume)
        except OperationError as exc:
            if not partial.size or exc.findings[0].code is not Code.SOURCE_FAILED:
                raise
            total = f"{partial.total:,}" if partial.total else "its"
            got = f"{partial.size:,} of {total} bytes have come; they are kept for the next run"
            raise OperationError(replace(exc.findings[0], details=(got,))) from None

    def _partial(
        self, url: SafeUrl, stated: Hash | None
    ) -> AbstractContextManager[PartialDownload]:
        return opened(self._session.cache, f"{url.bare} {stated}", is_hashed=stated is not None)

    def _save(
        self,
        response: Response,
        url: SafeUrl,
        stated: Hash | None,
        partial: PartialDownload,
        body: Iterable[bytes],
        progress: Progress | None,
    ) -> Download:
        cache = self._session.cache
        try:
            if not partial.take(response, body, progress):
                raise _Spoilt(response.failure())
            download = Download(partial.path, partial.sha256)
            if "gzip" in response.headers.get("content-encoding", "") and _is_wrapped(
                download, url, stated
            ):
                partial.unwrap()
                download = Download(partial.path, digest_of(partial.path))
            try:
                path = cache.file(_checked(download, url, stated).sha256, _name(url))
            except OperationError as exc:
                partial.clear()
                raise _Spoilt(exc) from None
            cache.publish(download.path, path)
        except (OSError, EOFError, zlib.error) as exc:
            cause = getattr(exc, "strerror", None) or exc
            message = f"cannot save {url.filename} in {partial.path.parent}: {cause}"
            hint = "free some space, or move the cache with --cache-dir"
            partial.clear()
            raise OperationError(error(Code.CACHE_UNUSABLE, message, hint=hint)) from None
        if url.is_plain and not (stated and stated[0] == "sha256"):
            cache.store("urls", str(url), {"sha256": download.sha256, **validators(response)})
        return Download(path, download.sha256)


def _is_wrapped(download: Download, url: SafeUrl, stated: Hash | None) -> bool:
    """Whether "Content-Encoding: gzip" is true, and not just a label on a .tar.gz."""
    with download.path.open("rb") as stream:
        head = stream.read(1024)
    if not head.startswith(_GZIP) or (stated and download.digest(stated[0]) == stated[1]):
        return False
    inner = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 2)
    return inner == _GZIP or not url.filename.endswith((".gz", ".tgz"))


def _name(url: SafeUrl) -> str:
    return url.filename.replace("/", "_").replace("\0", "_").lstrip(".") or "download"


def _checked(download: Download, url: SafeUrl, stated: Hash | None) -> Download:
    if stated and download.digest(stated[0]) != stated[1]:
        raise mismatch(url, [stated], download, "its link or lock")
    return download
