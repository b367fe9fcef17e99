"""Fetch index pages over HTTP, through the cache."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from accelpin.index.pages import PageParser
from accelpin.index.parsed_page import CACHE_FORMAT, ParsedPage, as_lines, from_lines, may_be_stored
from accelpin.index.simple_api import NotAnIndex, newer_api_warning, unreadable
from accelpin.models.errors import OperationError
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient, conditional_headers, validators

if TYPE_CHECKING:
    from accelpin.network.response import Response

_CacheEntry = dict[str, Any]  # a page's validators, lifetime and API version

MAX_PAGE = 64 << 20
_LONGEST_MAX_AGE = 600  # seconds
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.1, "
    "text/html;q=0.01"
)


class PageNotFound(Exception):
    """The server answered 403 or 404, which may only mean that it does not have this project."""

    def __init__(
        self, status: int, failure: OperationError, sent_credentials: bool = False
    ) -> None:
        self.status = status
        self.sent_credentials = sent_credentials
        self.failure = failure


class RemotePages:
    """Returns a page from the cache while it is fresh, and otherwise asks the server."""

    def __init__(self, client: NetworkClient, parser: PageParser) -> None:
        self._client = client
        self._parser = parser
        # Parsing two pages at once is no faster, and needs twice the memory.
        self._parse_lock = threading.Lock()

    def get(self, url: SafeUrl, project: str = "") -> ParsedPage:
        """Return a project's page in the index at `url` or, without `project`, a flat page.

        May raise PageNotFound.
        """
        entry, page = self._load(url.join(project) if project else url, project)
        if entry.get("newer-api"):
            self._client.report(newer_api_warning(url, entry["newer-api"]))
        return page

    def is_forbidden(self, url: SafeUrl) -> bool:
        """Return whether the server denies access to a page. Its body is not read."""
        headers = {"Accept": _ACCEPT}
        return self._client.get(url, headers, lambda response: response.status in (401, 403))

    def _load(self, url: SafeUrl, project: str) -> tuple[_CacheEntry, ParsedPage]:
        cache = self._client.cache
        network = self._client.network
        key = f"{CACHE_FORMAT} {self._parser.fingerprint} {url}"
        # With a masked query, the key would be the same for different pages.
        cacheable = url.is_plain
        stored, lines = cache.load_with_lines("pages", key) if cacheable else (None, [])
        cached: _CacheEntry = stored or {}
        if stored is not None and network.offline:
            if not lines:
                status = cached.get("status", 404)
                cause = f"the server answered {status} when it was last asked"
                raise PageNotFound(status, unreadable(url, cause))
            return cached, from_lines(lines)
        must_refresh = bool(network.refresh & {project, ":all:"})
        if lines and not must_refresh and _is_fresh(cached):
            return cached, from_lines(lines)

        def consume(response: Response) -> tuple[_CacheEntry, ParsedPage]:
            now = time.time()
            lifetime = {"since": now, "until": now + _max_age(response)}
            if response.status == 304 and lines:
                return {**cached, **lifetime}, from_lines(lines)
            if response.status in (403, 404):
                # A 403 may also mean an expired token, or a page that has become private.
                is_absent = response.status == 404 or not (lines or response.sent_credentials)
                if cacheable and is_absent:
                    cache.store("pages", key, {"status": response.status})  # for --offline
                raise PageNotFound(response.status, response.failure(), response.sent_credentials)
            if response.status != 200:
                raise response.failure()
            entry: _CacheEntry = {**validators(response), **lifetime}
            return entry, self._parse(response, project, partial(entry.__setitem__, "newer-api"))

        headers = {"Accept": _ACCEPT, **conditional_headers(cached)}
        if must_refresh:
            headers["Cache-Control"] = "max-age=0"  # as pip does, for proxies that cache pages
        entry, page = self._client.get(url, headers, consume)
        if cacheable and may_be_stored(page):
            cache.store("pages", key, entry, as_lines(page))
        return entry, page

    def _parse(
        self, response: Response, project: str, on_newer_api: Callable[[str], None]
    ) -> ParsedPage:
        body = _read_body(response)
        media_type = response.headers.get("content-type", "")
        try:
            with self._parse_lock:
                return self._parser.page(
                    body, media_type, response.url, project=project, on_newer_api=on_newer_api
                )
        except NotAnIndex as exc:
            raise exc.as_error(response.url) from None


def _is_fresh(entry: _CacheEntry) -> bool:
    return bool(entry.get("since", 0) <= time.time() < entry.get("until", 0))


def _read_body(response: Response) -> bytes:
    length = response.headers.get("content-length", "")
    if not length.isdecimal() or int(length) <= MAX_PAGE:
        body = response.read(MAX_PAGE)
        if len(body) <= MAX_PAGE:
            return body
    raise unreadable(response.url, f"the page is over the limit of {MAX_PAGE >> 20} MB")


def _max_age(response: Response) -> int:
    """Return for how many seconds the page may be used without asking the server again."""
    control = response.headers.get("cache-control", "").lower()
    match = re.search(r"max-age=(\d{1,9})", control)
    if match is None or "no-cache" in control or "no-store" in control:
        return 0
    return min(int(match[1]), _LONGEST_MAX_AGE)
