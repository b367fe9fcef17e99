"""Connections through httpx, with pip's settings for TLS and proxies."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import httpx

from accelpin import __version__
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.urls import SafeUrl
from accelpin.network.settings import NetworkSettings, origin_of
from accelpin.network.tls import Trust, ssl_context

_PIP_VERSION = "26.3"  # whose requests these are modelled on


def open_client(settings: NetworkSettings, proxy: str | None, trust: Trust) -> Client:
    """Return a client that threads can share."""
    context = ssl_context(settings, trust)
    try:
        make_transport = partial(
            httpx.HTTPTransport, context, proxy=_proxy(settings, proxy), trust_env=False
        )
        make_transport().close()  # to report an unusable proxy here
    except ImportError:
        message = "a SOCKS proxy needs socksio"
        hint = "install httpx[socks] in the same environment as accelpin"
        raise UsageError(error(Code.USAGE, message, hint=hint)) from None
    except (ValueError, httpx.InvalidURL):
        message = f"the proxy {SafeUrl.parse(proxy or '')} is invalid"
        raise UsageError(error(Code.USAGE, message, hint="write it as http://HOST:PORT")) from None
    return Client(make_transport, timeout=settings.timeout, user_agent=_user_agent(settings))


def _user_agent(settings: NetworkSettings) -> str:
    """Use pip's format, with accelpin as the installer.

    devpi serves an index at its plain URL only to installers that it knows by this header, and
    answers 404 to others. Some company proxies admit only pip.
    """
    data = {
        "installer": {"name": "accelpin", "version": __version__},
        "python": ".".join(map(str, sys.version_info[:3])),
    }
    if "PIP_USER_AGENT_USER_DATA" in settings.environ:
        data["user_data"] = settings.environ["PIP_USER_AGENT_USER_DATA"]
    return f"pip/{_PIP_VERSION} {json.dumps(data, separators=(',', ':'))}"


def _proxy(settings: NetworkSettings, url: str | None) -> httpx.Proxy | None:
    """An HTTPS proxy is verified like a server, whereas httpx would not use --cert for it."""
    if url is None:
        return None
    if SafeUrl.parse(url).scheme != "https":
        return httpx.Proxy(url)
    trust = Trust.ALL_STORES
    if settings.trusts(origin_of(SafeUrl.parse(url))):
        trust = Trust.UNVERIFIED
    return httpx.Proxy(url, ssl_context=ssl_context(settings, trust))


class Client:
    """Gives each request an idle transport of its own, which has a single connection.

    One shared transport polls all of its connections twice for every request, under a lock.
    httpx.Client is not used: it parses each URL twice, and each response for cookies.
    """

    def __init__(
        self, make_transport: Callable[[], httpx.HTTPTransport], *, timeout: float, user_agent: str
    ) -> None:
        self._make_transport = make_transport
        self._transports: list[httpx.HTTPTransport] = []
        self._idle: dict[object, list[httpx.HTTPTransport]] = defaultdict(list)
        self._extensions = {"timeout": httpx.Timeout(timeout).as_dict()}
        self._cookies = httpx.Cookies()
        self._has_cookies = False
        self._headers = {
            "Accept": "*/*",
            "Accept-Encoding": "gzip",
            "Connection": "keep-alive",
            "User-Agent": user_agent,
        }

    def get(self, url: str, headers: Mapping[str, str]) -> httpx.Response:
        """Send a request. The transport is idle again when the response is closed."""
        request = httpx.Request(
            "GET", url, headers={**self._headers, **headers}, extensions=self._extensions
        )
        if self._has_cookies:
            self._cookies.set_cookie_header(request)
        idle = self._idle[request.url.scheme, request.url.netloc]
        try:
            transport = idle.pop()
        except IndexError:
            transport = self._make_transport()
            self._transports.append(transport)
        response = transport.handle_request(request)
        assert isinstance(response.stream, httpx.SyncByteStream)
        response.stream = _PooledStream(response.stream, partial(idle.append, transport))
        response.request = request
        if "set-cookie" in response.headers:  # as pip does, for a proxy that keeps a session
            self._cookies.extract_cookies(response)
            self._has_cookies = True
        return response

    def close(self) -> None:
        """Close all connections."""
        for transport in self._transports:
            transport.close()


class _PooledStream(httpx.SyncByteStream):
    """A response body that returns its transport to the pool when it is closed."""

    def __init__(self, stream: httpx.SyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream = stream
        self._on_close = on_close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._stream)

    def close(self) -> None:
        self._stream.close()
        self._on_close()
