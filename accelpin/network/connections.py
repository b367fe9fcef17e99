"""Create httpx clients, with pip's settings for TLS and proxies."""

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


def open_client(settings: NetworkSettings, proxy: str | None, verify: bool) -> httpx.Client:
    """Return a client that threads can share."""
    context = _ssl_context(settings, verify)
    make_transport = partial(httpx.HTTPTransport, context, proxy=proxy, trust_env=False)
    try:
        make_transport().close()  # to report an unusable proxy here
    except ImportError:
        message = "a SOCKS proxy needs socksio"
        hint = "install httpx[socks] in the same environment as accelpin"
        raise UsageError(error(Code.USAGE, message, hint=hint)) from None
    except (ValueError, httpx.InvalidURL):
        hint = "write it as http://HOST:PORT"
        raise UsageError(error(Code.USAGE, f"the proxy {proxy} is invalid", hint=hint)) from None
    return httpx.Client(
        transport=_TransportPool(make_transport),
        trust_env=False,
        timeout=settings.timeout,
        headers={"User-Agent": f"accelpin/{__version__}", "Accept-Encoding": "gzip"},
    )


class _TransportPool(httpx.BaseTransport):
    """Gives each request an idle transport of its own, which has a single connection.

    One shared transport polls all of its connections twice for every request, under a lock.
    """

    def __init__(self, make_transport: Callable[[], httpx.HTTPTransport]) -> None:
        self._make_transport = make_transport
        self._transports: list[httpx.HTTPTransport] = []
        self._idle: dict[object, list[httpx.HTTPTransport]] = defaultdict(list)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """Send a request. The transport is idle again when the response is closed."""
        idle = self._idle[request.url.scheme, request.url.netloc]
        try:
            transport = idle.pop()
        except IndexError:
            transport = self._make_transport()
            self._transports.append(transport)
        response = transport.handle_request(request)
        assert isinstance(response.stream, httpx.SyncByteStream)
        response.stream = _PooledStream(response.stream, partial(idle.append, transport))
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


def _ssl_context(settings: NetworkSettings, verify: bool) -> ssl.SSLContext:
    """Trust pip's `cert` if it is set, and otherwise the system store and certifi, as pip does."""
    environ = settings.environ
    ca_path = settings.cert or environ.get("REQUESTS_CA_BUNDLE") or environ.get("CURL_CA_BUNDLE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif not ca_path:
            context = httpx.create_ssl_context(trust_env=False)
            context.load_default_certs()
        elif os.path.isdir(ca_path):
            context.load_verify_locations(capath=ca_path)
        else:
            context.load_verify_locations(cafile=ca_path)
    except OSError as exc:
        raise _unusable_certificate(ca_path or "store of the system", exc) from None
    if settings.client_cert:
        try:
            context.load_cert_chain(settings.client_cert)
        except OSError as exc:
            raise _unusable_certificate(settings.client_cert, exc) from None
    return context


def _unusable_certificate(name: str, exc: OSError) -> UsageError:
    message = f"cannot use the certificate {name}: {exc.strerror or exc}"
    return UsageError(error(Code.USAGE, message, hint="specify a PEM file"))
