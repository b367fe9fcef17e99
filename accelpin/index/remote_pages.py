"""Fetch index pages over HTTP, through the cache."""

from __future__ import annotations

import re
import threading
import time
from typing import TYPE_CHECKING, Any

from accelpin.index.pages import PageParser
from accelpin.index.parsed_page import CACHE_FORMAT, ParsedPage, as_lines, from_lines, may_be_stored
from accelpin.index.simple_api import NotAnIndex, unreadable
from accelpin.models.errors import OperationError
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient, conditional_headers, validators

if TYPE_CHECKING:
    from accelpin.network.response import Response

MAX_PAGE = 64 << 20
_LONGEST_MAX_AGE = 600  # seconds
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.1, "
    "text/html;q=0.01"
)


class PageNotFound(Exception):
    """The server answered 403 or 404, which may only mean that it does not have this project."""

    def __init__(self, status: int, failure: OperationError) -> None:
        self.status = status
        self.failure = failure


class RemotePages:
    """Returns a page from the cache while it is fresh, and otherwise asks the server."""

    def __init__(self, client: NetworkClient, parser: PageParser) -> None:
        self._client = client
        self._parser = parser
        # Parsing two pages at once is no faster, and needs twice the memory.
        self._parse_lock = threading.Lock()

    def get(self, url: SafeUrl, project: str = "") -> ParsedPage:
        """Return a project's page or, without `project`, a flat page. May raise PageNotFound."""
        cache = self._client.cache
        key = f"{CACHE_FORMAT} {self._parser.fingerprint} {url}"
        # With a masked query, the key would be the same for different pages.
        cacheable = url.is_plain
        stored, lines = cache.load_with_lines("pages", key) if cacheable else (None, [])
        cached: dict[str, Any] = stored or {}
        if stored is not None and self._client.network.offline:
            if not lines:
                raise PageNotFound(
                    404, unreadable(url, "the page did not exist when last requested")
                )
            return from_lines(lines)
        if lines and self._is_fresh(cached, project):
            return from_lines(lines)

        def consume(response: Response) -> tuple[dict[str, Any], ParsedPage]:
            now = time.time()
            lifetime = {"since": now, "until": now + _max_age(response)}
            if response.status == 304 and lines:
                return {**cached, **lifetime}, from_lines(lines)
            if response.status == 404 and cacheable:
                cache.store("pages", key, {})  # only --offline uses this
            if response.status in (403, 404):
                raise PageNotFound(response.status, response.failure())
            if response.status != 200:
                raise response.failure()
            return {**validators(response), **lifetime}, self._parse(response, project)

        headers = {"Accept": _ACCEPT, **conditional_headers(cached)}
        entry, page = self._client.get(url, headers, consume)
        if cacheable and may_be_stored(page):
            cache.store("pages", key, entry, as_lines(page))
        return page

    def _is_fresh(self, entry: dict[str, Any], project: str) -> bool:
        if self._client.network.refresh & {project, ":all:"}:
            return False
        return bool(entry.get("since", 0) <= time.time() < entry.get("until", 0))

    def _parse(self, response: Response, project: str) -> ParsedPage:
        body = _read_body(response)
        media_type = response.headers.get("content-type", "")
        try:
            with self._parse_lock:
                return self._parser.page(body, media_type, response.url, project=project)
        except NotAnIndex as exc:
            raise exc.as_error(response.url) from None


def _read_body(response: Response) -> bytes:
    length = response.headers.get("content-length", "")
    if not length.isdecimal() or int(length) <= MAX_PAGE:
        body = response.read(MAX_PAGE)
        if len(body) <= MAX_PAGE:
            return body
    raise unreadable(response.url, f"the page is over the limit of {MAX_PAGE >> 20} MB")


def _max_age(response: Response) -> int:
    """Return for how many seconds the page may be used without asking the server again."""
    control = response.headers.get("cache-control", "")
    match = re.search(r"max-age=(\d{1,9})", control)
    if match is None or "no-cache" in control or "no-store" in control:
        return 0
    return min(int(match[1]), _LONGEST_MAX_AGE)
