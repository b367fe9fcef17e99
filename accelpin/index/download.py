"""Whole files: into the cache, and verified each time that they are used."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelpin.index.session import Session, revalidation, validators
from accelpin.index.tasks import Once
from accelpin.model.errors import Failed
from accelpin.model.findings import Code, error
from accelpin.model.requirements import Hash
from accelpin.model.urls import SafeUrl

if TYPE_CHECKING:
    from accelpin.index.http import Reply

Progress = Callable[[int, "int | None"], None]  # bytes so far, and in all
IDENTITY = {"Accept-Encoding": "identity"}


@dataclass(frozen=True)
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


def mismatch(url: SafeUrl, expected: Iterable[Hash], download: Download, by: str) -> Failed:
    """Word a wrong hash. `by` is who stated the expected one."""
    wanted = sorted(expected)
    return Failed(
        error(
            Code.HASH_MISMATCH,
            f"{url.shown} does not have the hash that {by} gives",
            *(f"expected {algorithm}:{digest}" for algorithm, digest in wanted[:3]),
            f"got      {wanted[0][0]}:{download.digest(wanted[0][0])}",
            hint="the file is damaged or was replaced; if you trust it, have the hash corrected",
        )
    )


class Downloads:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._done: Once[Download] = Once()

    def get(self, url: SafeUrl, stated: Hash | None, progress: Progress | None = None) -> Download:
        """Return the file on disk. `stated` is the hash that its index or URL gives."""
        return self._done.get((url, stated), lambda: self._get(url, stated, progress))

    def at_hand(self, url: SafeUrl, stated: Hash | None) -> bool:
        """Whether `get` can do without a request."""
        return url.is_local or self._expected_path(url, stated, self._memo(url)) is not None

    def keep(self, reply: Reply, url: SafeUrl, stated: Hash | None, body: Iterable[bytes]) -> None:
        """Keep a whole file that came in answer to a Range request."""
        download = self._save(reply, url, stated, body, None)
        self._done.get((url, stated), lambda: download)

    def _memo(self, url: SafeUrl) -> dict[str, Any]:
        """What this URL gave the last time: for files whose index states no sha256."""
        return ("?" not in url.address and self._session.cache.load("urls", str(url))) or {}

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
            except OSError as problem:
                message = f"cannot read {url.shown}: {problem.strerror}"
                raise Failed(error(Code.SOURCE_FAILED, message, hint="check the path")) from None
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

        def consume(reply: Reply) -> Download:
            if reply.status == 304 and cached:
                return cached
            if reply.status != 200:
                raise reply.failure()
            return self._save(reply, url, stated, reply.chunks(), progress)

        return self._session.get(url, {**IDENTITY, **revalidation(memo if cached else {})}, consume)

    def _save(
        self,
        reply: Reply,
        url: SafeUrl,
        stated: Hash | None,
        body: Iterable[bytes],
        progress: Progress | None,
    ) -> Download:
        cache, hasher = self._session.cache, hashlib.sha256()
        length = reply.headers.get("content-length", "")
        draft = cache.draft()
        try:
            with draft.open("wb") as stream:
                for chunk in body:
                    stream.write(chunk)
                    hasher.update(chunk)
                    if progress:
                        progress(stream.tell(), int(length) if length.isdecimal() else None)
            sha256 = _checked(Download(draft, hasher.hexdigest()), url, stated).sha256
            cache.publish(draft, cache.file(sha256, _name(url)))
        except OSError as problem:
            message = f"cannot save {url.filename} in {draft.parent}: {problem.strerror}"
            hint = "free some space, or move the cache with --cache-dir"
            raise Failed(error(Code.CACHE_UNUSABLE, message, hint=hint)) from None
        finally:
            draft.unlink(missing_ok=True)
        if "?" not in url.address and not (stated and stated[0] == "sha256"):
            cache.store("urls", str(url), {"sha256": sha256, **validators(reply)})
        return Download(cache.file(sha256, _name(url)), sha256)


def _name(url: SafeUrl) -> str:
    return url.filename.replace("/", "_").replace("\0", "_").lstrip(".") or "download"


def _checked(download: Download, url: SafeUrl, stated: Hash | None) -> Download:
    if stated and download.digest(stated[0]) != stated[1]:
        raise mismatch(url, [stated], download, "its link or lock")
    return download
