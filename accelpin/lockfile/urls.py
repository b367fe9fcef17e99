"""How a lock spells URLs and paths: fit to be shared, and with no credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

_VARIABLE = r"\$\{\w+\}"
_SAFE_LOGIN = re.compile(rf"(?:[^:]*:)?{_VARIABLE}:?")


@frozen
class UrlFormatter:
    directory: Path  # of the lock
    project: Path  # what lies below either is written relative to the lock
    variables: Mapping[str, str]  # those that the inputs used in URLs

    def path(self, url: SafeUrl) -> str:
        path = url.path
        near = any(
            path.is_relative_to(top) and top != top.parent for top in (self.directory, self.project)
        )
        return Path(os.path.relpath(path, self.directory)).as_posix() if near else str(path)

    def url(self, url: SafeUrl) -> str:
        """Put the variables back, and leave out a login or a query that is none."""
        base, _, query = self._unexpanded(url.address).partition("?")
        userinfo = self._unexpanded(url.userinfo or "")
        is_ssh_user = "ssh" in url.scheme and userinfo and ":" not in userinfo
        if _SAFE_LOGIN.fullmatch(userinfo) or is_ssh_user:
            base = base.replace("://", f"://{userinfo}@", 1)
        keeps_query = all(re.fullmatch(rf"(?:[^=]*=)?{_VARIABLE}", p) for p in query.split("&"))
        return f"{base}?{query}" if keeps_query else base

    def location(self, url: SafeUrl) -> str:
        return self.path(url) if url.is_local else self.url(url)

    def loses_secret(self, url: SafeUrl) -> bool:
        """Whether the spelling lacks something that a request may need."""
        spelled = SafeUrl.parse(self.url(url))
        lost_query = "?" in url.address and "?" not in spelled.address
        return lost_query or (url.userinfo is not None and spelled.userinfo is None)

    def _unexpanded(self, text: str) -> str:
        for name, value in sorted(self.variables.items(), key=lambda item: -len(item[1])):
            # A short value could be any part of a version, and is no token.
            edges = (r"(?<![^/:@=])", r"(?![^/:@&?])") if len(value) < 12 else ("", "")
            text = re.sub(re.escape(value).join(edges), f"${{{name}}}", text)
        return text
