"""The network access that the readers of pages, metadata and files share in one run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from accelpin.cache.store import Cache
from accelpin.concurrency import Once
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, error
from accelpin.models.urls import SafeUrl
from accelpin.network.credentials import Credentials
from accelpin.network.settings import NetworkSettings

if TYPE_CHECKING:
    from accelpin.network.http import HttpClient
    from accelpin.network.response import Response

T = TypeVar("T")

# The headers that identify a response, each with the request header that asks if it has changed.
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class NetworkClient:
    """Creates the HTTP client at the first request, so a warm run never imports httpx."""

    def __init__(
        self, network: NetworkSettings, cache: Cache, report: Callable[[Finding], None]
    ) -> None:
        self.network = network
        self.cache = cache
        self.report = report
        self._credentials = Credentials(network)
        self._http: Once[HttpClient] = Once()
        self._on_connect: list[Callable[[], object]] = []
        self._cleanup = contextlib.ExitStack()

    def get(self, url: SafeUrl, headers: Mapping[str, str], consume: Callable[[Response], T]) -> T:
        """Request a URL, and return what `consume` makes of the response. See HttpClient.get."""
        if self.network.offline:
            message = f"{url} is not in the cache, and --offline forbids a request"
            hint = "run once without --offline; a page whose URL has a token is never cached"
            raise OperationError(error(Code.SOURCE_FAILED, message, hint=hint))
        with contextlib.suppress(ValueError):  # the request reports a malformed URL
            self._credentials.remember(url)
        return self._http.get(None, self._connect).get(url, headers, consume)

    def on_connect(self, task: Callable[[], object]) -> None:
        """Run a task just before the first request."""
        self._on_connect.append(task)

    def remember(self, url: SafeUrl) -> None:
        """Keep an index's URL and credentials for later requests to the same server."""
        with contextlib.suppress(ValueError):  # a request to a malformed URL reports the error
            self._credentials.remember_index(url)

    def read(self, url: SafeUrl, limit: int) -> bytes:
        """Return a small document. A longer one than `limit` is truncated to `limit + 1` bytes."""

        def consume(response: Response) -> bytes:
            if response.status != 200:
                raise response.failure()
            return response.read(limit)

        return self.get(url, {}, consume)

    def temporary_directory(self) -> Path:
        """Return a new directory on the cache's file system, which `close` removes."""
        return self._cleanup.enter_context(self.cache.temporary_directory())

    def close(self) -> None:
        """Close the connections and remove the temporary directories."""
        self._cleanup.close()

    def _connect(self) -> HttpClient:
        from accelpin.network.http import HttpClient

        http = HttpClient(self.network, self._credentials, self.report)
        self._cleanup.callback(http.close)
        for task in self._on_connect:
            task()
        return http


def validators(response: Response) -> dict[str, str | None]:
    """Return the headers of a response that `conditional_headers` needs later."""
    return {name: response.headers.get(name) for name in _VALIDATORS}


def conditional_headers(entry: Mapping[str, object]) -> dict[str, str]:
    """Return the request headers that ask whether a cached response is still valid."""
    return {header: str(entry[name]) for name, header in _VALIDATORS.items() if entry.get(name)}
