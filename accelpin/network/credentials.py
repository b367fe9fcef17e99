"""Credentials for a request, in pip's order: from a URL, from netrc, and from keyring."""

from __future__ import annotations

import base64
import netrc
import operator
import os
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from accelpin.concurrency import Once
from accelpin.models.urls import SafeUrl, redact
from accelpin.network.keyring import UserAndPassword, ask_keyring
from accelpin.network.settings import NetworkSettings, UrlOrigin, origin_of

_UrlsByOrigin = dict[UrlOrigin, dict[object, SafeUrl]]


class _Scope(NamedTuple):
    """The requests that share their credentials."""

    origin: UrlOrigin
    index_url: str | None  # of the closest index on that server
    userinfo: str | None  # from the request's URL, or else from that index's


class _Netrc(NamedTuple):
    parsed: netrc.netrc | None
    problem: str = ""  # why an existing file is ignored


class Credentials:
    """Sends a URL's credentials only to the scheme, host and port that they were given for."""

    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._indexes: _UrlsByOrigin = {}
        self._with_userinfo: _UrlsByOrigin = {}
        self._second_choices: Once[str | None] = Once()
        self._accepted: dict[_Scope, str] = {}

    def remember_index(self, url: SafeUrl) -> None:
        """Keep an index's URL: its pages and files use its credentials, or its keyring entry."""
        _add(self._indexes, url)
        self.remember(url)

    def remember(self, url: SafeUrl) -> None:
        """Keep a URL's credentials for requests to the same server that have no others."""
        if url.userinfo is not None:
            _add(self._with_userinfo, url)

    def authorization(self, url: SafeUrl) -> str | None:
        """Return the Authorization header for a first request, or None if there is none."""
        scope = self._scope(url)
        if scope in self._accepted:
            return self._accepted[scope]
        given = _split(scope.userinfo)
        if given and given.password is not None:
            return _header(given)
        return _header(self._from_netrc(scope.origin.host) or given or self._from_other_url(url))

    def authorization_after_401(self, url: SafeUrl) -> str | None:
        """Return the header to try next. keyring is asked only now, and once for each index."""
        scope = self._scope(url)
        return self._second_choices.get(scope, lambda: _header(self._second_choice(url, scope)))

    def accept(self, url: SafeUrl, authorization: str) -> None:
        """Use a header that the server has accepted for the first attempt of later requests."""
        self._accepted[self._scope(url)] = authorization

    def advice(self) -> str:
        """Say why netrc or keyring was not used, if the user may expect it."""
        if self._netrc.problem:
            return self._netrc.problem
        if self._settings.keyring_provider == "auto" and not self._settings.uses_keyring:
            return "with --no-input, keyring is used only with --keyring-provider subprocess"
        return ""

    def _scope(self, url: SafeUrl) -> _Scope:
        index = _closest(self._indexes, url)
        userinfo = url.userinfo
        if index and index.userinfo is not None:
            is_same_user = index.userinfo.partition(":")[0] == userinfo
            if userinfo is None or is_same_user:
                userinfo = index.userinfo
        return _Scope(origin_of(url), index.address if index else None, userinfo)

    def _second_choice(self, url: SafeUrl, scope: _Scope) -> UserAndPassword | None:
        given = _split(scope.userinfo)
        if given and given.password is not None:
            return None
        # A lone user name may be a token, which netrc's `default` entry has displaced.
        return self._from_keyring(url, scope) or given or self._from_other_url(url)

    def _from_other_url(self, url: SafeUrl) -> UserAndPassword | None:
        other = _closest(self._with_userinfo, url)
        return _split(other.userinfo) if other else None

    def _from_keyring(self, url: SafeUrl, scope: _Scope) -> UserAndPassword | None:
        settings = self._settings
        if not settings.uses_keyring or settings.is_secret(scope.userinfo or ""):
            return None
        user = unquote(scope.userinfo) if scope.userinfo else None
        services = [urlsplit(url.address).netloc]
        if scope.index_url:
            # pip asks for the URL with a final slash, however the user wrote it.
            services = [scope.index_url.rstrip("/") + "/", scope.index_url, *services]
        for service in dict.fromkeys(services):
            if settings.is_secret(service) or redact(service) != service:
                continue
            if found := ask_keyring(settings, service, user):
                return found
        return None

    def _from_netrc(self, host: str) -> UserAndPassword | None:
        """Use the host's entry, or else `default`. An account stands in for a missing login."""
        entry = self._netrc.parsed.authenticators(host) if self._netrc.parsed else None
        if not entry or not any(entry):
            return None
        login, account, password = entry
        return UserAndPassword(login or account or "", password)

    @cached_property
    def _netrc(self) -> _Netrc:
        environ = self._settings.environ
        home = environ.get("HOME") or os.path.expanduser("~")
        names = [environ["NETRC"]] if "NETRC" in environ else ["~/.netrc", "~/_netrc"]
        for name in names:
            path = home + name[1:] if name.startswith("~/") else name
            if not os.path.exists(path):
                continue
            try:
                return _Netrc(netrc.netrc(path))
            except OSError as exc:
                return _Netrc(None, f"{path} is ignored: {exc.strerror}")
            except (UnicodeError, netrc.NetrcParseError):  # the message may quote a password
                return _Netrc(None, f"{path} is ignored, as in pip, because it is malformed")
        return _Netrc(None)


def _add(urls: _UrlsByOrigin, url: SafeUrl) -> None:
    origin = origin_of(url)
    origins = [origin]
    if origin.scheme == "http" and origin.port == 80:
        origins.append(UrlOrigin("https", origin.host, 443))  # many servers redirect to it
    for key in origins:
        urls.setdefault(key, {})[url.address, url.userinfo] = url


def _closest(urls: _UrlsByOrigin, url: SafeUrl) -> SafeUrl | None:
    """Choose by the longest common path: two indexes on a host may have different users."""
    segments = _path_segments(url)

    def closeness(other: SafeUrl) -> tuple[int, bool]:
        is_same = map(operator.eq, segments, _path_segments(other))
        return len(list(takewhile(bool, is_same))), other.userinfo is not None

    known = list(urls.get(origin_of(url), {}).values())  # other threads may add to it
    return max(known, key=closeness, default=None)


def _path_segments(url: SafeUrl) -> list[str]:
    return url.address.split("/")[3:]


def _split(userinfo: str | None) -> UserAndPassword | None:
    if not userinfo:
        return None
    user, colon, password = userinfo.partition(":")
    return UserAndPassword(unquote(user), unquote(password) if colon else None)


def _header(credentials: UserAndPassword | None) -> str | None:
    if credentials is None or not any(credentials):
        return None
    text = f"{credentials.user}:{credentials.password or ''}"
    return "Basic " + base64.b64encode(text.encode(errors="surrogateescape")).decode()
