"""What a source lists for a project: an index, a flat page of links, or a folder."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.index.digest import Digest, as_lines, from_lines, listing_of, may_be_stored
from accelpin.index.pages import Digester, NotAnIndex
from accelpin.index.session import Session, revalidation, validators
from accelpin.index.tasks import Once
from accelpin.model.errors import Failed
from accelpin.model.files import PUBLIC, SDIST_SUFFIXES, Layout, Listing, Place, Source
from accelpin.model.findings import Code, error, warning
from accelpin.model.urls import SafeUrl

if TYPE_CHECKING:
    from accelpin.index.http import Reply

MAX_PAGE = 64 << 20
_LONGEST_FRESHNESS = 600
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.1, "
    "text/html;q=0.01"
)


class _Absent(Exception):
    """The server answered 403 or 404, which may only mean that it lacks this name."""

    def __init__(self, status: int, failure: Failed) -> None:
        self.status, self.failure = status, failure


class Listings:
    def __init__(self, session: Session, digester: Digester) -> None:
        self._session = session
        self._digester = digester
        self._listings: Once[Listing] = Once()
        self._flat: Once[Digest] = Once()
        self._digesting = threading.Lock()  # two at once take no less time, and twice the memory

    def of(self, name: NormalizedName, source: Source) -> Listing:
        """Return a project's files. A source that cannot be read is an error, never empty."""

        def read() -> Listing:
            digests = (self._digest(name, place) for place in source.places)
            return listing_of(name, source.name, digests, self._digester.fit)

        return self._listings.get((name, source), read)

    def _digest(self, name: NormalizedName, place: Place) -> Digest:
        self._session.remember(place.url)
        if place.url.filename.endswith((".whl", *SDIST_SUFFIXES)):
            return self._digester.files([place.url])
        if place.url.is_local:
            return self._local(name, place)
        try:
            if place.layout is Layout.LINKS or place.url.filename.endswith((".html", ".htm")):
                return self._flat_page(place.url)
            return self._project_page(name, place)
        except _Absent as absent:
            if place.extra:
                if absent.status != 404 or place.layout is Layout.LINKS:
                    self._warn(f"{place.url} answers {absent.status}; taken as no such name")
                return {}
            if absent.status == 404:
                return {}
            raise absent.failure from None

    def _project_page(self, name: NormalizedName, place: Place) -> Digest:
        try:
            return self._page(place.url.join(name), name)
        except _Absent as absent:
            if place.layout is not Layout.EITHER:
                raise
            try:
                flat = self._flat_page(place.url)
            except (_Absent, Failed):
                raise absent from None
            if not flat:
                raise
            return flat

    def _flat_page(self, url: SafeUrl) -> Digest:
        return self._flat.get(url, lambda: self._page(url, ""))

    def _page(self, url: SafeUrl, name: str) -> Digest:
        network, cache = self._session.network, self._session.cache
        key = f"{self._digester.fingerprint} {url}"
        cacheable = url.is_plain  # a token cannot be in the key
        known, lines = cache.load_with_lines("pages", key) if cacheable else (None, [])
        entry: dict[str, Any] = known or {}
        fresh = entry.get("since", 0) <= time.time() < entry.get("until", 0)
        if known is not None and network.offline and not lines:
            raise _Absent(404, _failed(url, "it did not exist when it was cached"))
        if lines and (network.offline or (fresh and not network.refresh & {name, ":all:"})):
            return from_lines(lines)

        def consume(reply: Reply) -> tuple[dict[str, Any], Digest]:
            times = {"since": time.time(), "until": time.time() + _freshness(reply)}
            if reply.status == 304 and lines:
                return {**entry, **times}, from_lines(lines)
            if reply.status in (403, 404):
                if reply.status == 404 and cacheable:
                    cache.store("pages", key, {})  # for --offline alone
                raise _Absent(reply.status, reply.failure())
            if reply.status != 200:
                raise reply.failure()
            return {**validators(reply), **times}, self._parse(reply, name)

        entry, digest = self._session.get(url, {"Accept": _ACCEPT, **revalidation(entry)}, consume)
        if cacheable and may_be_stored(digest):
            cache.store("pages", key, entry, as_lines(digest))
        return digest

    def _parse(self, reply: Reply, name: str) -> Digest:
        announced = reply.headers.get("content-length", "")
        too_big = announced.isdecimal() and int(announced) > MAX_PAGE
        body = b"" if too_big else reply.read(MAX_PAGE)
        if too_big or len(body) > MAX_PAGE:
            raise _failed(reply.url, f"it is over the limit of {MAX_PAGE >> 20} MB for a page")
        try:
            with self._digesting:
                media_type = reply.headers.get("content-type", "")
                return self._digester.page(body, media_type, reply.url, name)
        except NotAnIndex as problem:
            hint = "check the address; a portal or proxy may be asking you to sign in"
            raise _failed(reply.url, f"the reply is not a package list: {problem}", hint) from None

    def _local(self, name: NormalizedName, place: Place) -> Digest:
        path = place.url.path
        try:
            if place.layout is Layout.INDEX:
                os.stat(path)
                return self._folder(path / name) if (path / name).is_dir() else {}
            flat = self._flat.get(path, lambda: self._folder(path))
            if name in flat or place.layout is Layout.LINKS or not path.is_dir():
                return flat
            return next((self._folder(folder) for folder in _named(path, name)), {})
        except OSError as problem:
            if place.extra and isinstance(problem, FileNotFoundError):
                self._warn(f"{path} does not exist; it is ignored, as in pip")
                return {}
            hint = f"give a folder, a URL or the word {PUBLIC}"
            raise _failed(place.url, problem.strerror or str(problem), hint) from None

    def _folder(self, path: Path) -> Digest:
        """Read a page on disk, a folder's index.html, or else the folder's files."""
        page = path / "index.html" if path.is_dir() else path
        digest: Digest = {}
        if page is path or page.is_file():
            digest = self._digester.page(page.read_bytes(), "text/html", SafeUrl.of_path(page))
        if digest or page is path:
            return digest
        return self._digester.files(SafeUrl.of_path(path / n) for n in sorted(os.listdir(path)))

    def _warn(self, message: str) -> None:
        self._session.tell(warning(Code.INDEX_IGNORED, message))


def _named(folder: Path, name: str) -> Iterator[Path]:
    return (p for p in folder.iterdir() if canonicalize_name(p.name) == name and p.is_dir())


def _freshness(reply: Reply) -> int:
    control = reply.headers.get("cache-control", "")
    age = re.search(r"max-age=(\d{1,9})", control)
    uncached = "no-cache" in control or "no-store" in control
    return 0 if uncached or age is None else min(int(age[1]), _LONGEST_FRESHNESS)


def _failed(url: SafeUrl, cause: str, hint: str = "check the address") -> Failed:
    return Failed(error(Code.SOURCE_FAILED, f"cannot read {url.shown}: {cause}", hint=hint))
