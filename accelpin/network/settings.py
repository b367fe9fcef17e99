"""pip's network settings, and which proxy and certificate checks they give to a URL."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from accelpin.models.secrets import Secrets
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen


class UrlOrigin(NamedTuple):
    """The server that a URL points to."""

    scheme: str
    host: str
    port: int


def origin_of(url: SafeUrl) -> UrlOrigin:
    """Return a URL's scheme, host and port. Raise ValueError if the URL is malformed."""
    parts = urlsplit(url.address)
    default_port = 443 if parts.scheme == "https" else 80
    return UrlOrigin(parts.scheme, parts.hostname or "", parts.port or default_port)


@frozen
class NetworkSettings:
    """The network options of one run."""

    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    offline: bool = False
    retries: int = 5
    timeout: float = 15.0
    proxy: str | None = field(default=None, repr=False)  # empty turns off every proxy
    proxy_from_environment: bool = True
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    keyring_provider: str = "disabled"
    no_input: bool = False
    python: str | None = None  # the interpreter in which pip would import keyring
    refresh: frozenset[str] = frozenset()  # projects, or ":all:", whose cached pages are stale
    secrets: Secrets = field(default_factory=Secrets, repr=False, compare=False)

    @property
    def uses_keyring(self) -> bool:
        """A keyring may prompt, so with --no-input pip uses one only if a provider is named."""
        if self.keyring_provider == "auto":
            return not self.no_input
        return self.keyring_provider != "disabled"

    @property
    def ca_bundles(self) -> list[str]:
        """The CA files or directories that the user adds to the system's store."""
        from_variable = self.environ.get("REQUESTS_CA_BUNDLE") or self.environ.get("CURL_CA_BUNDLE")
        return list(dict.fromkeys(path for path in (self.cert, from_variable) if path))

    def is_secret(self, text: str) -> bool:
        """Return whether a text holds one of the run's secrets, even if it is URL-encoded."""
        return self.secrets.occur_in(text) or self.secrets.occur_in(unquote(text))

    def trusts(self, origin: UrlOrigin) -> bool:
        """Return whether --trusted-host turns off certificate verification for this server."""
        host = f"[{origin.host}]" if ":" in origin.host else origin.host
        names = (origin.host, host, f"{host}:{origin.port}")
        return any(trusted.lower() in names for trusted in self.trusted_hosts)

    def is_secure(self, origin: UrlOrigin) -> bool:
        """Return whether pip would read an index on this server."""
        if origin.scheme != "http" or origin.host == "localhost" or self.trusts(origin):
            return True
        return _in_range(origin.host, "127.0.0.0/8") or _in_range(origin.host, "::1")

    def proxy_for(self, origin: UrlOrigin) -> str | None:
        """Return the URL of the proxy for this server, or None for a direct connection."""
        proxy = self.proxy
        if proxy is None and self.proxy_from_environment and not self._matches_no_proxy(origin):
            proxy = self._variable(f"{origin.scheme}_proxy") or self._variable("all_proxy")
        if not proxy:
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _variable(self, name: str) -> str:
        """The lower-case variable wins, even if it is empty."""
        return self.environ.get(name, self.environ.get(name.upper(), ""))

    def _matches_no_proxy(self, origin: UrlOrigin) -> bool:
        """Match NO_PROXY here, because httpx ignores CIDR ranges and crashes on IPv6 ones."""
        host = origin.host
        no_proxy = self.environ.get("no_proxy") or self.environ.get("NO_PROXY", "")
        for entry in no_proxy.lower().replace(",", " ").split():
            name = entry.removesuffix(f":{origin.port}").strip("[]").lstrip("*.")
            if entry == "*" or host == name or host.endswith(f".{name}") or _in_range(host, name):
                return True
        return False


def _in_range(host: str, cidr: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False
