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

from accelpin.concurrency import Once
from accelpin.index.pages import NotAnIndex, PageParser
from accelpin.index.parsed_page import ParsedPage, as_lines, from_lines, listing_of, may_be_stored
from accelpin.models.errors import OperationError
from accelpin.models.files import (
    PUBLIC,
    SDIST_SUFFIXES,
    IndexLayout,
    IndexLocation,
    Listing,
    Source,
)
from accelpin.models.findings import Code, error, warning
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient, revalidation, validators

if TYPE_CHECKING:
    from accelpin.network.http import Response

MAX_PAGE = 64 << 20
_LONGEST_FRESHNESS = 600
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.1, "
    "text/html;q=0.01"
)


class _Absent(Exception):
    """The server answered 403 or 404, which may only mean that it lacks this name."""

    def __init__(self, status: int, failure: OperationError) -> None:
        self.status, self.failure = status, failure


class Listings:
    def __init__(self, session: NetworkClient, parser: PageParser) -> None:
        self._session = session
        self._parser = parser
        self._listings: Once[Listing] = Once()
        self._flat: Once[ParsedPage] = Once()
        self._digesting = threading.Lock()  # two at once take no less time, and twice the memory

    def of(self, name: NormalizedName, source: Source) -> Listing:
        """Return a project's files. A source that cannot be read is an error, never empty."""

        def read() -> Listing:
            digests = (self._digest(name, location) for location in source.locations)
            return listing_of(name, source.name, digests, self._parser.tag_priority)

        return self._listings.get((name, source), read)

    def _digest(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        self._session.remember(location.url)
        if location.url.filename.endswith((".whl", *SDIST_SUFFIXES)):
            return self._parser.files([location.url])
        if location.url.is_local:
            return self._local(name, location)
        try:
            if location.layout is IndexLayout.LINKS or location.url.filename.endswith(
                (".html", ".htm")
            ):
                return self._flat_page(location.url)
            return self._project_page(name, location)
        except _Absent as absent:
            if location.extra:
                if absent.status != 404 or location.layout is IndexLayout.LINKS:
                    self._warn(f"{location.url} answers {absent.status}; taken as no such name")
                return {}
            if absent.status == 404:
                return {}
            raise absent.failure from None

    def _project_page(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        try:
            return self._page(location.url.join(name), name)
        except _Absent as absent:
            if location.layout is not IndexLayout.EITHER:
                raise
            try:
                flat = self._flat_page(location.url)
            except (_Absent, OperationError):
                raise absent from None
            if not flat:
                raise
            return flat

    def _flat_page(self, url: SafeUrl) -> ParsedPage:
        return self._flat.get(url, lambda: self._page(url, ""))

    def _page(self, url: SafeUrl, name: str) -> ParsedPage:
        network, cache = self._session.network, self._session.cache
        key = f"{self._parser.fingerprint} {url}"
        cacheable = url.is_plain  # a token cannot be in the key
        known, lines = cache.load_with_lines("pages", key) if cacheable else (None, [])
        entry: dict[str, Any] = known or {}
        fresh = entry.get("since", 0) <= time.time() < entry.get("until", 0)
        if known is not None and network.offline and not lines:
            raise _Absent(404, _failed(url, "it did not exist when it was cached"))
        if lines and (network.offline or (fresh and not network.refresh & {name, ":all:"})):
            return from_lines(lines)

        def consume(response: Response) -> tuple[dict[str, Any], ParsedPage]:
            times = {"since": time.time(), "until": time.time() + _freshness(response)}
            if response.status == 304 and lines:
                return {**entry, **times}, from_lines(lines)
            if response.status in (403, 404):
                if response.status == 404 and cacheable:
                    cache.store("pages", key, {})  # for --offline alone
                raise _Absent(response.status, response.failure())
            if response.status != 200:
                raise response.failure()
            return {**validators(response), **times}, self._parse(response, name)

        entry, digest = self._session.get(url, {"Accept": _ACCEPT, **revalidation(entry)}, consume)
        if cacheable and may_be_stored(digest):
            cache.store("pages", key, entry, as_lines(digest))
        return digest

    def _parse(self, response: Response, name: str) -> ParsedPage:
        announced = response.headers.get("content-length", "")
        too_big = announced.isdecimal() and int(announced) > MAX_PAGE
        body = b"" if too_big else response.read(MAX_PAGE)
        if too_big or len(body) > MAX_PAGE:
            raise _failed(response.url, f"it is over the limit of {MAX_PAGE >> 20} MB for a page")
        try:
            with self._digesting:
                media_type = response.headers.get("content-type", "")
                return self._parser.page(body, media_type, response.url, name)
        except NotAnIndex as exc:
            hint = "check the address; a portal or proxy may be asking you to sign in"
            raise _failed(response.url, f"the reply is not a package list: {exc}", hint) from None

    def _local(self, name: NormalizedName, location: IndexLocation) -> ParsedPage:
        path = location.url.path
        try:
            if location.layout is IndexLayout.INDEX:
                os.stat(path)
                return self._directory(path / name) if (path / name).is_dir() else {}
            flat = self._flat.get(path, lambda: self._directory(path))
            if name in flat or location.layout is IndexLayout.LINKS or not path.is_dir():
                return flat
            return next((self._directory(directory) for directory in _named(path, name)), {})
        except OSError as exc:
            if location.extra and isinstance(exc, FileNotFoundError):
                self._warn(f"{path} does not exist; it is ignored, as in pip")
                return {}
            hint = f"give a folder, a URL or the word {PUBLIC}"
            raise _failed(location.url, exc.strerror or str(exc), hint) from None

    def _directory(self, path: Path) -> ParsedPage:
        """Read a page on disk, a folder's index.html, or else the folder's files."""
        page = path / "index.html" if path.is_dir() else path
        digest: ParsedPage = {}
        if page is path or page.is_file():
            digest = self._parser.page(page.read_bytes(), "text/html", SafeUrl.from_path(page))
        if digest or page is path:
            return digest
        return self._parser.files(SafeUrl.from_path(path / n) for n in sorted(os.listdir(path)))

    def _warn(self, message: str) -> None:
        self._session.tell(warning(Code.INDEX_IGNORED, message))


def _named(directory: Path, name: str) -> Iterator[Path]:
    return (p for p in directory.iterdir() if canonicalize_name(p.name) == name and p.is_dir())


def _freshness(response: Response) -> int:
    control = response.headers.get("cache-control", "")
    age = re.search(r"max-age=(\d{1,9})", control)
    uncached = "no-cache" in control or "no-store" in control
    return 0 if uncached or age is None else min(int(age[1]), _LONGEST_FRESHNESS)


def _failed(url: SafeUrl, cause: str, hint: str = "check the address") -> OperationError:
    return OperationError(
        error(Code.SOURCE_FAILED, f"cannot read {url.display}: {cause}", hint=hint)
    )
