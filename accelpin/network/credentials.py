"""Credentials for a request: from a URL, from netrc or from the `keyring` command."""

from __future__ import annotations

import base64
import netrc
import os
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import unquote, urlsplit

from accelpin.models.urls import SafeUrl, redact
from accelpin.network.settings import NetworkSettings, UrlOrigin, origin_of


class Credentials:
    """Sends a URL's credentials only to the scheme, host and port that they were given for."""

    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._userinfo: dict[UrlOrigin, dict[str, str]] = {}  # by origin, then by URL

    def remember(self, url: SafeUrl) -> None:
        """Keep the credentials of an index for the files that it links to."""
        if url.userinfo is not None:
            self._userinfo.setdefault(origin_of(url), {}).setdefault(url.address, url.userinfo)

    def authorization(self, url: SafeUrl, use_keyring: bool = False) -> str | None:
        """Return the value of the Authorization header, or None if there are no credentials."""
        user, password = self._user_and_password(url, use_keyring)
        if not user and not password:
            return None
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def _user_and_password(self, url: SafeUrl, use_keyring: bool) -> tuple[str, str]:
        userinfo = url.userinfo
        if userinfo is None:
            userinfo = self._closest_userinfo(url)
        if userinfo is None:
            user, _, netrc_password = self._netrc.get(origin_of(url).host, ("", None, None))
            return user, netrc_password or ""
        user, colon, password = userinfo.partition(":")
        if use_keyring and user and not colon:
            return unquote(user), self._ask_keyring(url, user)
        return unquote(user), unquote(password)

    def _closest_userinfo(self, url: SafeUrl) -> str | None:
        """Choose by the longest common path: two indexes on a host may have different users."""
        known = dict(self._userinfo.get(origin_of(url), {}))  # other threads may add to it
        if not known:
            return None
        segments = url.address.split("/")

        def common_segments(address: str) -> int:
            count = 0
            for theirs, ours in zip(address.split("/"), segments):
                if theirs != ours:
                    break
                count += 1
            return count

        return known[max(known, key=common_segments)]

    @cached_property
    def _netrc(self) -> Mapping[str, tuple[str, str | None, str | None]]:
        environ = self._settings.environ
        home = environ.get("HOME") or os.path.expanduser("~")
        try:
            return netrc.netrc(environ.get("NETRC") or os.path.join(home, ".netrc")).hosts
        except (OSError, UnicodeError, netrc.NetrcParseError):
            return {}

    def _ask_keyring(self, url: SafeUrl, quoted_user: str) -> str:
        """Return the password, or an empty string. The command gets none of the run's secrets."""
        environ = self._settings.environ
        program = shutil.which("keyring", path=environ.get("PATH"))
        if program is None or self._has_secret(quoted_user):
            return ""
        environ = {name: value for name, value in environ.items() if not self._has_secret(value)}
        # As pip does, try the URL of the index first, and then its host.
        services = [*self._userinfo.get(origin_of(url), ()), urlsplit(url.address).netloc]
        for service in services:
            if self._has_secret(service) or redact(service) != service:
                continue
            result = subprocess.run(
                [program, "get", service, unquote(quoted_user)],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                env=environ,
            )
            if result.returncode == 0:
                return result.stdout.decode(errors="replace").rstrip("\r\n")
        return ""

    def _has_secret(self, text: str) -> bool:
        secrets = self._settings.secrets
        return secrets.occur_in(text) or secrets.occur_in(unquote(text))
