"""Requests: redirects, logins, retries and deadlines."""

from __future__ import annotations

import random
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urljoin

import httpx

from accelpin.concurrency import Once, in_background
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, Finding, error, warning
from accelpin.models.urls import SafeUrl
from accelpin.network.connections import open_client
from accelpin.network.settings import Credentials, NetworkSettings, origin_of

T = TypeVar("T")

_PASSING = {408, 429, 500, 502, 503, 504, 520, 527}
_PATIENCE = 4  # time-outs that one URL may take without progress: a minute by default
_QUIET = 8.0  # seconds after which a silent source is named
_SLOWEST = 1000  # bytes a second
_NETWORK_HINT = "check the address and the network; --retries, --timeout and --proxy work as in pip"


class _Passing(Exception):
    """A failure that another try may cure."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        self.cause, self.wait = cause, wait


class Response:
    def __init__(
        self, response: httpx.Response, url: SafeUrl, patience: float, slow: Callable[[], None]
    ) -> None:
        self._response, self._patience, self._slow = response, patience, slow
        self.url = url  # after redirects
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers
        self.had_login = "authorization" in response.request.headers
        self.advanced = False  # set by the reader: if this try fails now, it was not in vain

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes as sent: some servers label a .tar.gz as gzip-encoded."""
        since, count = time.monotonic(), 0
        for chunk in self._response.iter_raw():
            count, spent = count + len(chunk), time.monotonic() - since
            # A time-out alone would wait for ever on a reply that drips.
            if count >= _SLOWEST * self._patience:
                since, count = time.monotonic(), 0
            elif spent > self._patience:
                self.advanced = False
                raise _Passing(f"the reply comes at less than {_SLOWEST} bytes a second")
            elif spent > _QUIET and count < _SLOWEST * spent:
                self._slow()
            yield chunk

    def read(self, limit: int) -> bytes:
        """Return the decoded body, cut off one byte after `limit`, however well it was packed."""
        parts, room = [], limit + 1
        encoding = self.headers.get("content-encoding", "identity").lower()
        unpacker = None if encoding == "identity" else zlib.decompressobj(32 + zlib.MAX_WBITS)
        try:
            for chunk in self.chunks():
                parts.append(unpacker.decompress(chunk, room) if unpacker else chunk[:room])
                if not (room := room - len(parts[-1])):
                    return b"".join(parts)
        except zlib.error:
            raise failure(self.url, f"the reply says that it is {encoding}, but is not") from None
        if unpacker and not unpacker.eof:
            raise _Passing("the reply was cut off")
        return b"".join(parts)

    def failure(self) -> OperationError:
        """Word an unexpected status."""
        tried = "the login that was sent" if self.had_login else "no login was sent"
        hints = {
            401: f"check {tried}" if self.had_login else f"{tried}; put one in the URL or ~/.netrc",
            403: f"that means no access ({tried}) or, on some servers, no such name",
        }
        return failure(self.url, _status(self.status), hints.get(self.status, _NETWORK_HINT))


def failure(url: SafeUrl, cause: str, hint: str = _NETWORK_HINT) -> OperationError:
    return OperationError(error(Code.SOURCE_FAILED, f"cannot read {url}: {cause}", hint=hint))


def _status(status: int) -> str:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    return f"the server answered {status} {phrase}".strip()


def _seconds(retry_after: str) -> int:
    """Read a number of seconds, or a date."""
    if retry_after.isdecimal():
        return int(retry_after[:12])
    date = parsedate_tz(retry_after)
    return max(0, round(mktime_tz(date) - time.time())) if date else 0


class HttpClient:
    """Safe to share between threads."""

    def __init__(
        self, network: NetworkSettings, credentials: Credentials, tell: Callable[[Finding], None]
    ):
        self._network = network
        self._credentials = credentials
        self._tell = tell
        self._clients: Once[httpx.Client] = Once()
        self._opened: list[httpx.Client] = []
        self._slow: dict[object, SafeUrl] = {}
        self._patience = _PATIENCE * network.timeout
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        for client in self._opened:
            client.close()

    def get(self, url: SafeUrl, headers: Mapping[str, str], consume: Callable[[Response], T]) -> T:
        """Request a URL and `consume` the reply, trying both again on a passing failure.

        `headers` is read anew for each try, so that a download can go on where it stopped.
        """
        deadline, attempt = time.monotonic() + self._patience, 0
        while True:
            response = None
            try:
                with self._open(url, headers, deadline) as response:
                    return consume(response)
            except _Passing as exc:
                if response and response.advanced:
                    deadline, attempt = time.monotonic() + self._patience, 0
                    continue
                pause = max(exc.wait, 0.25 * 2**attempt * random.uniform(0.75, 1.25))
                attempt += 1
                spent = attempt > self._network.retries or time.monotonic() + pause > deadline
                if exc.wait and not spent:
                    self._tell(warning(Code.SLOW_SOURCE, f"waiting for {url}: {exc.cause}"))
                if spent or self._closed.wait(pause):
                    tries = f" ({attempt} tries)" if attempt > 1 else ""
                    raise failure(url, exc.cause + tries) from None

    def _name_slow(self, url: SafeUrl) -> None:
        if self._slow.setdefault(origin_of(url), url) is url:
            self._tell(warning(Code.SLOW_SOURCE, f"still waiting for {url}"))

    def _await(
        self, url: SafeUrl, headers: Mapping[str, str], deadline: float
    ) -> tuple[httpx.Response, SafeUrl]:
        """On a thread that can be left behind: no time-out covers a name's look-up, or a drip."""
        future = in_background(partial(self._follow, url, headers))
        if not wait([future], min(_QUIET, max(0, deadline - time.monotonic()))).done:
            self._name_slow(url)
        if not wait([future], max(0, deadline - time.monotonic())).done:
            raise _Passing(f"no answer within {self._patience:g} s")
        return future.result()

    @contextmanager
    def _open(
        self, url: SafeUrl, headers: Mapping[str, str], deadline: float
    ) -> Iterator[Response]:
        try:
            response, final = self._await(url, headers, deadline)
            try:
                if response.status_code in _PASSING:
                    pause = _seconds(response.headers.get("retry-after", ""))
                    asked = f" and asks for a pause of {pause} s" if pause else ""
                    raise _Passing(_status(response.status_code) + asked, pause)
                yield Response(response, final, self._patience, partial(self._name_slow, url))
            finally:
                response.close()
        except httpx.TimeoutException:
            raise _Passing(f"no answer within {self._network.timeout:g} s") from None
        except (httpx.UnsupportedProtocol, httpx.InvalidURL) as exc:
            raise failure(url, str(exc)) from None
        except httpx.TransportError as exc:
            if "CERTIFICATE_VERIFY_FAILED" in str(exc):
                hint = "pass --cert with your organisation's CA bundle, or --trusted-host"
                raise failure(url, str(exc), hint) from None
            raise _Passing(str(exc).rstrip(".") or type(exc).__name__) from None

    def _follow(self, url: SafeUrl, headers: Mapping[str, str]) -> tuple[httpx.Response, SafeUrl]:
        """Follow redirects here, so that each hop gets its own proxy and login."""
        for _ in range(20):
            response = self._send(url, headers)
            if response.status_code == 401 and self._network.keyring:
                response.close()
                response = self._send(url, headers, insist=True)
            if not response.has_redirect_location:
                return response, url
            response.close()
            try:
                url = SafeUrl.parse(urljoin(url.address, response.headers["location"]))
            except ValueError:
                raise failure(url, "it redirects to a malformed address") from None
        raise failure(url, "too many redirects")

    def _send(
        self, url: SafeUrl, headers: Mapping[str, str], insist: bool = False
    ) -> httpx.Response:
        try:
            origin = origin_of(url)
            origin[1].encode("idna")
        except ValueError:
            raise failure(url, "the address is malformed", "check its host and port") from None
        proxy = self._network.proxy_for(origin)
        verify = origin[0] == "https" and not self._network.trusts(origin)
        client = self._clients.get((proxy, verify), partial(self._client, proxy, verify))
        userinfo = self._credentials.authorization(url, insist)
        headers = {**headers, "Authorization": userinfo} if userinfo else headers
        try:
            return client.send(
                client.build_request("GET", url.address, headers=headers), stream=True
            )
        except RuntimeError:
            if self._closed.is_set():
                raise failure(url, "the run has ended") from None
            raise

    def _client(self, proxy: str | None, verify: bool) -> httpx.Client:
        client = open_client(self._network, proxy, verify)
        self._opened.append(client)
        return client
