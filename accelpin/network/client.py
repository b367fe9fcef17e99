"""What the readers of pages, metadata and files share in one run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from accelpin.cache.store import Cache
from accelpin.concurrency import Once
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, error
from accelpin.models.urls import SafeUrl
from accelpin.network.settings import Credentials, NetworkSettings

if TYPE_CHECKING:
    from accelpin.network.http import HttpClient, Response

T = TypeVar("T")


class NetworkClient:
    """Opens the network on the first request: a warm run never pays for importing httpx."""

    def __init__(
        self, network: NetworkSettings, cache: Cache, tell: Callable[[Finding], None]
    ) -> None:
        self.network = network
        self.cache = cache
        self.tell = tell
        self._credentials = Credentials(network)
        self._once: Once[HttpClient] = Once()
        self._http: HttpClient | None = None
        self._waiting: list[Callable[[], object]] = []

    def get(self, url: SafeUrl, headers: Mapping[str, str], consume: Callable[[Response], T]) -> T:
        if self.network.offline:
            message = f"{url} is not in the cache, and --offline forbids a request"
            hint = "run once without --offline; what carries a token in a URL is never cached"
            raise OperationError(error(Code.SOURCE_FAILED, message, hint=hint))
        self.remember(url)
        return self._once.get(None, self._connect).get(url, headers, consume)

    def on_connect(self, task: Callable[[], object]) -> None:
        """Run a task once the network has been opened."""
        self._waiting.append(task)

    def remember(self, url: SafeUrl) -> None:
        """Keep a URL's login for later requests to its origin."""
        try:
            self._credentials.remember(url)
        except ValueError:
            return  # malformed; the request itself says so

    def read(self, url: SafeUrl, limit: int) -> bytes:
        """Return a small document, cut off one byte after `limit`."""

        def consume(response: Response) -> bytes:
            if response.status != 200:
                raise response.failure()
            return response.read(limit)

        return self.get(url, {}, consume)

    def close(self) -> None:
        if self._http:
            self._http.close()

    def _connect(self) -> HttpClient:
        from accelpin.network.http import HttpClient

        self._http = HttpClient(self.network, self._credentials, self.tell)
        for task in self._waiting:
            task()
        return self._http


def revalidation(entry: Mapping[str, object]) -> dict[str, str]:
    """Return the headers that ask whether a cached reply still holds."""
    names = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
    return {header: str(entry[key]) for key, header in names.items() if entry.get(key)}


def validators(response: Response) -> dict[str, str | None]:
    return {key: response.headers.get(key) for key in ("etag", "last-modified")}
