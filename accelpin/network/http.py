"""HTTP requests, with redirects, credentials, retries and deadlines."""

from __future__ import annotations

import random
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin

import httpx

from accelpin.concurrency import Once, in_background
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.urls import SafeUrl
from accelpin.network.connections import Client, open_client
from accelpin.network.credentials import Credentials
from accelpin.network.response import (
    PROXY_HINT,
    WARN_AFTER,
    Response,
    RetryableError,
    describe_status,
    request_failed,
)
from accelpin.network.settings import NetworkSettings, UrlOrigin, origin_of
from accelpin.network.tls import Trust

T = TypeVar("T")

_RETRYABLE_STATUSES = {408, 429, 500, 502, 503, 504, 520, 527}
_STALL_FACTOR = 4  # a URL may take this many times --timeout without progress: a minute by default
_FIRST_BACKOFF = 0.25  # seconds
_MAX_REDIRECTS = 20


class HttpClient:
    """Sends GET requests. Threads may share it."""

    def __init__(
        self, settings: NetworkSettings, credentials: Credentials, report: Callable[[Finding], None]
    ) -> None:
        self._settings = settings
        self._credentials = credentials
        self._report = report
        self._clients: Once[Client] = Once()  # by proxy and trust
        self._needs_all_stores: set[UrlOrigin] = set()
        self._open_clients: list[Client] = []
        self._first_slow_url: dict[UrlOrigin, SafeUrl] = {}
        self._stall_timeout = _STALL_FACTOR * settings.timeout
        self._closed = threading.Event()

    def close(self) -> None:
        """Close the connections, and stop all retries."""
        self._closed.set()
        for client in self._open_clients:
            client.close()

    def get(self, url: SafeUrl, headers: Mapping[str, str], consume: Callable[[Response], T]) -> T:
        """Request a URL and `consume` the response. Retry both after a temporary failure.

        `headers` is read again for each attempt, so that a download can resume where it stopped.
        """
        deadline = time.monotonic() + self._stall_timeout
        failures = 0
        while True:
            response = None
            try:
                with self._open(url, headers, deadline) as response:
                    return consume(response)
            except RetryableError as exc:
                if response and response.made_progress:
                    deadline = time.monotonic() + self._stall_timeout
                    failures = 0
                    continue
                failures += 1
                if not self._wait_for_retry(url, exc, failures=failures, deadline=deadline):
                    attempts = f" ({failures} tries)" if failures > 1 else ""
                    raise request_failed(url, exc.cause + attempts, exc.hint) from None

    def _wait_for_retry(
        self, url: SafeUrl, exc: RetryableError, *, failures: int, deadline: float
    ) -> bool:
        """Wait, with exponential backoff. Return False if there must be no further attempt."""
        backoff = _FIRST_BACKOFF * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
        delay = max(exc.retry_after, backoff)
        if failures > self._settings.retries or time.monotonic() + delay > deadline:
            return False
        if exc.retry_after:
            self._report(warning(Code.SLOW_SOURCE, f"waiting for {url}: {exc.cause}"))
        return not self._closed.wait(delay)

    def _warn_slow(self, url: SafeUrl) -> None:
        """Warn about only one URL of each server."""
        if self._first_slow_url.setdefault(origin_of(url), url) is url:
            self._report(warning(Code.SLOW_SOURCE, f"still waiting for {url}"))

    @contextmanager
    def _open(
        self, url: SafeUrl, headers: Mapping[str, str], deadline: float
    ) -> Iterator[Response]:
        """Make one attempt, and translate the exceptions of httpx, also those from the body."""
        try:
            response, final_url = self._send_with_deadline(url, headers, deadline)
            try:
                _raise_if_retryable(response)
                yield Response(
                    response,
                    final_url,
                    stall_timeout=self._stall_timeout,
                    warn_slow=partial(self._warn_slow, url),
                    credentials_advice=self._credentials.advice,
                )
            finally:
                response.close()
        except httpx.TimeoutException:
            raise RetryableError(f"no answer within {self._settings.timeout:g} s") from None
        except (httpx.UnsupportedProtocol, httpx.InvalidURL) as exc:
            raise request_failed(url, str(exc)) from None
        except httpx.TransportError as exc:
            if _is_certificate_error(exc):
                hint = "pass --cert with your organisation's CA bundle, or --trusted-host"
                raise request_failed(url, str(exc), hint) from None
            raise RetryableError(_describe(exc)) from None

    def _send_with_deadline(
        self, url: SafeUrl, headers: Mapping[str, str], deadline: float
    ) -> tuple[httpx.Response, SafeUrl]:
        """Send the request on a thread that can be abandoned.

        No timeout of httpx covers a DNS lookup, or headers that arrive a few bytes at a time.
        """
        future = in_background(partial(self._follow_redirects, url, headers))
        if not wait([future], min(WARN_AFTER, _seconds_until(deadline))).done:
            self._warn_slow(url)
        if not wait([future], _seconds_until(deadline)).done:
            raise RetryableError(f"no answer within {self._stall_timeout:g} s")
        return future.result()

    def _follow_redirects(
        self, url: SafeUrl, headers: Mapping[str, str]
    ) -> tuple[httpx.Response, SafeUrl]:
        """Follow redirects here, so that each URL gets its own proxy and credentials."""
        for _ in range(_MAX_REDIRECTS):
            response = self._authenticate(url, headers)
            if not response.has_redirect_location:
                return response, url
            response.close()
            try:
                url = SafeUrl.parse(urljoin(url.address, response.headers["location"]))
            except ValueError:
                raise request_failed(url, "the server redirects to a malformed URL") from None
        raise request_failed(url, "too many redirects")

    def _authenticate(self, url: SafeUrl, headers: Mapping[str, str]) -> httpx.Response:
        """Send a request. If the server refuses it, send it again with other credentials."""
        try:
            origin_of(url).host.encode("idna")
        except ValueError:
            raise request_failed(url, "the URL is malformed", "check its host and port") from None
        first = self._credentials.authorization(url)
        response = self._send(url, {**headers, "Authorization": first} if first else headers)
        if response.status_code != 401:
            return response
        response.close()
        second = self._credentials.authorization_after_401(url)
        if second is None or second == first:
            return response
        response = self._send(url, {**headers, "Authorization": second})
        if response.status_code != 401:
            self._credentials.accept(url, second)
        return response

    def _send(self, url: SafeUrl, headers: Mapping[str, str]) -> httpx.Response:
        """Load the other certificate stores only for a server that the first does not verify."""
        origin = origin_of(url)
        if origin.scheme != "https" or self._settings.trusts(origin):
            return self._send_with(Trust.UNVERIFIED, url, headers)
        if origin not in self._needs_all_stores:
            try:
                return self._send_with(Trust.LIKELY_STORE, url, headers)
            except httpx.TransportError as exc:
                if not _is_certificate_error(exc):
                    raise
                self._needs_all_stores.add(origin)
        return self._send_with(Trust.ALL_STORES, url, headers)

    def _send_with(self, trust: Trust, url: SafeUrl, headers: Mapping[str, str]) -> httpx.Response:
        if self._closed.is_set():
            raise request_failed(url, "the run has ended")
        proxy = self._settings.proxy_for(origin_of(url))
        client = self._clients.get((proxy, trust), partial(self._open_client, proxy, trust))
        try:
            return client.get(url.address, headers)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as exc:
            if proxy is None or _is_certificate_error(exc):
                raise
            cause = f"{_describe(exc)}, with the proxy {SafeUrl.parse(proxy)}"
            raise RetryableError(cause, hint=PROXY_HINT) from None

    def _open_client(self, proxy: str | None, trust: Trust) -> Client:
        client = open_client(self._settings, proxy, trust)
        self._open_clients.append(client)
        return client


def _describe(exc: httpx.TransportError) -> str:
    return str(exc).rstrip(".") or type(exc).__name__


def _is_certificate_error(exc: BaseException | None) -> bool:
    """Look for the error of the ssl module, which httpx and httpcore have wrapped."""
    while exc is not None:
        if isinstance(exc, ssl.SSLCertVerificationError):
            return True
        exc = exc.__cause__ or exc.__context__
    return False


def _raise_if_retryable(response: httpx.Response) -> None:
    if response.status_code not in _RETRYABLE_STATUSES:
        return
    cause = describe_status(response.status_code)
    retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
    if retry_after:
        cause += f" and asks for a pause of {retry_after} s"
    raise RetryableError(cause, retry_after)


def _parse_retry_after(value: str) -> int:
    """Return the seconds to wait. The header has a number of seconds, or a date."""
    if value.isdecimal():
        return int(value[:12])
    date = parsedate_tz(value)
    if date is None:
        return 0
    return max(0, round(mktime_tz(date) - time.time()))


def _seconds_until(deadline: float) -> float:
    return max(0, deadline - time.monotonic())
