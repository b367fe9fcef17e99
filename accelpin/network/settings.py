"""pip's network settings: which proxy, which certificates and which login a URL gets."""

from __future__ import annotations

import base64
import ipaddress
import netrc
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from accelpin.models.urls import SafeUrl, redact
from accelpin.models.values import frozen

Origin = tuple[str, str, int]  # scheme, host and port


def origin_of(url: SafeUrl) -> Origin:
    """Raises ValueError for a malformed URL."""
    parts = urlsplit(url.address)
    return (
        parts.scheme,
        parts.hostname or "",
        parts.port or (443 if parts.scheme == "https" else 80),
    )


@frozen
class NetworkSettings:
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    offline: bool = False
    retries: int = 5
    timeout: float = 15.0
    proxy: str | None = field(default=None, repr=False)
    proxy_from_environment: bool = True
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    keyring: bool = False
    refresh: frozenset[str] = frozenset()  # names, or ":all:", whose cached pages are stale

    def trusts(self, origin: Origin) -> bool:
        _, host, port = origin
        return any(t.lower() in (host, f"{host}:{port}") for t in self.trusted_hosts)

    def proxy_for(self, origin: Origin) -> str | None:
        proxy = self.proxy
        if not proxy and self.proxy_from_environment and not self._bypasses(origin):
            proxy = self._variable(f"{origin[0]}_proxy") or self._variable("all_proxy")
        return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None

    def _variable(self, name: str) -> str:
        return self.environ.get(name) or self.environ.get(name.upper(), "")

    def _bypasses(self, origin: Origin) -> bool:
        """Match NO_PROXY here: httpx knows no CIDR ranges, and crashes on IPv6 ones."""
        _, host, port = origin
        for entry in self._variable("no_proxy").lower().replace(",", " ").split():
            name = entry.removesuffix(f":{port}").strip("[]").lstrip("*.")
            if entry == "*" or host == name or host.endswith(f".{name}") or _within(host, name):
                return True
        return False


def _within(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


class Credentials:
    """Logins, each sent only to the scheme, host and port that it was given for."""

    def __init__(self, network: NetworkSettings) -> None:
        self._network = network
        self._logins: dict[Origin, dict[str, str]] = {}

    def remember(self, url: SafeUrl) -> None:
        """Keep an index's login for the files that it links to."""
        if url.userinfo is not None:
            self._logins.setdefault(origin_of(url), {}).setdefault(url.address, url.userinfo)

    def authorization(self, url: SafeUrl, insist: bool = False) -> str | None:
        """Return the header's value: from a URL, else netrc. `insist` also asks the keyring."""
        userinfo = url.userinfo if url.userinfo is not None else self._nearest(url)
        user, colon, password = map(unquote, (userinfo or "").partition(":"))
        if userinfo is None and (stored := self._netrc.get(origin_of(url)[1])):
            user, password = stored[0], stored[2] or ""
        elif insist and user and not colon:
            password = self._ask_keyring(url, user)
        if not user and not password:
            return None
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def _nearest(self, url: SafeUrl) -> str | None:
        """Two indexes on one host may have different logins."""
        known = dict(self._logins.get(origin_of(url), {}))
        parts = url.address.split("/")

        def shared(address: str) -> int:
            return sum(1 for _ in takewhile(lambda p: p[0] == p[1], zip(address.split("/"), parts)))

        best = max(known, key=shared, default=None)
        return known[best] if best else None

    @cached_property
    def _netrc(self) -> Mapping[str, tuple[str, str | None, str | None]]:
        environ = self._network.environ
        home = environ.get("HOME") or os.path.expanduser("~")
        try:
            return netrc.netrc(environ.get("NETRC") or os.path.join(home, ".netrc")).hosts
        except (OSError, UnicodeError, netrc.NetrcParseError):
            return {}

    def _ask_keyring(self, url: SafeUrl, user: str) -> str:
        environ = self._network.environ
        program = self._network.keyring and shutil.which("keyring", path=environ.get("PATH"))
        known = (
            address
            for address in self._logins.get(origin_of(url), ())
            if redact(address) == address
        )
        services = (*known, urlsplit(url.address).netloc)
        for service in services if program else ():
            command = [str(program), "get", service, user]
            done = subprocess.run(
                command, capture_output=True, stdin=subprocess.DEVNULL, env=environ
            )
            if done.returncode == 0:
                return done.stdout.decode(errors="replace").rstrip("\r\n")
        return ""
