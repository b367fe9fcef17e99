"""An HTTP response, with limits on the size and the speed of its body."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus

import httpx

from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error
from accelpin.models.urls import SafeUrl

WARN_AFTER = 8.0  # seconds of waiting before a warning names the slow source
PROXY_HINT = 'check the proxy, and any credentials in its URL; to use no proxy, pass --proxy ""'

_MIN_SPEED = 1000  # bytes a second
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_NETWORK_HINT = "check the URL and the network; --retries, --timeout and --proxy work as in pip"


class RetryableError(Exception):
    """A failure that may not happen again."""

    def __init__(self, cause: str, retry_after: float = 0.0, hint: str = _NETWORK_HINT) -> None:
        self.cause = cause
        self.retry_after = retry_after
        self.hint = hint


class Response:
    """A response whose body has not been read yet."""

    def __init__(
        self,
        response: httpx.Response,
        url: SafeUrl,
        *,
        stall_timeout: float,
        warn_slow: Callable[[], None],
        credentials_advice: Callable[[], str],
    ) -> None:
        self._response = response
        self._stall_timeout = stall_timeout
        self._warn_slow = warn_slow
        self._credentials_advice = credentials_advice
        self.url = url  # after redirects
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers
        self.sent_credentials = "authorization" in response.request.headers
        # The reader of the body sets this. A failed attempt that made progress is not counted.
        self.made_progress = False

    def chunks(self) -> Iterator[bytes]:
        """Yield the body without decoding it: some servers label a .tar.gz as gzip-encoded."""
        # A read timeout alone would never end a response that sends a few bytes at a time.
        start = time.monotonic()
        received = 0
        for chunk in self._response.iter_raw():
            received += len(chunk)
            elapsed = time.monotonic() - start
            if received >= _MIN_SPEED * self._stall_timeout:
                start = time.monotonic()
                received = 0
            elif elapsed > self._stall_timeout:
                self.made_progress = False
                raise RetryableError(f"the server sends less than {_MIN_SPEED} bytes a second")
            elif elapsed > WARN_AFTER and received < _MIN_SPEED * elapsed:
                self._warn_slow()
            yield chunk

    def read(self, limit: int) -> bytes:
        """Return the decoded body. Stop after `limit + 1` bytes, however well it is compressed."""
        encoding = self.headers.get("content-encoding", "identity").lower()
        decompressor = None if encoding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
        parts = []
        remaining = limit + 1
        try:
            for chunk in self.chunks():
                part = decompressor.decompress(chunk, remaining) if decompressor else chunk
                parts.append(part[:remaining])
                remaining -= len(part)
                if remaining <= 0:
                    return b"".join(parts)
        except zlib.error:
            cause = f"the response has Content-Encoding {encoding}, but cannot be decompressed"
            raise request_failed(self.url, cause) from None
        if decompressor and not decompressor.eof:
            raise RetryableError("the response is incomplete")
        return b"".join(parts)

    def failure(self) -> OperationError:
        """Return the error for an unexpected status."""
        return request_failed(self.url, describe_status(self.status), self._hint())

    def _hint(self) -> str:
        if self.status == 401:
            hint = "no credentials were sent; put them in the URL, in ~/.netrc or in keyring"
            if self.sent_credentials:
                hint = "the server did not accept the credentials; check them"
            advice = self._credentials_advice()
            return f"{hint}; {advice}" if advice else hint
        if self.status == 407:
            return PROXY_HINT
        if self.status == 403:
            sent = "credentials were sent" if self.sent_credentials else "no credentials were sent"
            return f"access is denied ({sent}); some servers also answer 403 for an unknown package"
        return _NETWORK_HINT


def request_failed(url: SafeUrl, cause: str, hint: str = _NETWORK_HINT) -> OperationError:
    """Return the error for a request that will not be retried."""
    return OperationError(error(Code.SOURCE_FAILED, f"cannot read {url}: {cause}", hint=hint))


def describe_status(status: int) -> str:
    """Return a phrase such as "the server answered 404 Not Found"."""
    try:
        return f"the server answered {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"the server answered {status}"
