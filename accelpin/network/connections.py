"""Connections: TLS, proxies, and keeping them open for the next request."""

from __future__ import annotations

import os
import ssl
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import httpx

from accelpin import __version__
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.network.settings import NetworkSettings


def open_client(network: NetworkSettings, proxy: str | None, verify: bool) -> httpx.Client:
    """Return a client that threads can share."""
    make = partial(httpx.HTTPTransport, _tls(network, verify), proxy=proxy, trust_env=False)
    try:
        make().close()
    except ImportError:
        message, hint = "a SOCKS proxy needs socksio", "install httpx[socks] beside accelpin"
        raise UsageError(error(Code.USAGE, message, hint=hint)) from None
    except (ValueError, httpx.InvalidURL):
        hint = "write it as http://HOST:PORT"
        raise UsageError(error(Code.USAGE, f"the proxy {proxy} is invalid", hint=hint)) from None
    return httpx.Client(
        transport=_Lender(make),
        trust_env=False,
        timeout=network.timeout,
        headers={"User-Agent": f"accelpin/{__version__}", "Accept-Encoding": "gzip"},
    )


class _Lender(httpx.BaseTransport):
    """Lends each request a transport of its own, with one connection.

    A shared one polls all of its connections twice for every request, under a lock.
    """

    def __init__(self, make: Callable[[], httpx.HTTPTransport]) -> None:
        self._make = make
        self._made: list[httpx.HTTPTransport] = []
        self._idle: dict[object, list[httpx.HTTPTransport]] = defaultdict(list)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        idle = self._idle[request.url.scheme, request.url.netloc]
        try:
            transport = idle.pop()
        except IndexError:
            transport = self._make()
            self._made.append(transport)
        response = transport.handle_request(request)
        assert isinstance(response.stream, httpx.SyncByteStream)
        response.stream = _Loan(response.stream, partial(idle.append, transport))
        return response

    def close(self) -> None:
        for transport in self._made:
            transport.close()


class _Loan(httpx.SyncByteStream):
    def __init__(self, stream: httpx.SyncByteStream, give_back: Callable[[], None]) -> None:
        self._stream, self._give_back = stream, give_back

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._stream)

    def close(self) -> None:
        self._stream.close()
        self._give_back()


def _tls(network: NetworkSettings, verify: bool) -> ssl.SSLContext:
    """Trust pip's `cert` if it is set, else the system's store and certifi, as pip does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    path = network.cert or next(filter(None, map(network.environ.get, variables)), None)
    try:
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif path:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        else:
            context = httpx.create_ssl_context(trust_env=False)
            context.load_default_certs()
        if path := network.client_cert:
            context.load_cert_chain(path)
    except OSError as exc:
        message = f"cannot use the certificate {path}: {exc.strerror or exc}"
        raise UsageError(error(Code.USAGE, message, hint="give a PEM file")) from None
    return context
