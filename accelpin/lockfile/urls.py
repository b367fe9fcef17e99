"""URLs and paths as a lock writes them: usable in another checkout, and without credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

_VARIABLE = r"\$\{\w+\}"
_VARIABLE_CREDENTIALS = re.compile(rf"(?:[^:]*:)?{_VARIABLE}:?")  # the password or token is one
_VARIABLE_PARAMETER = re.compile(rf"(?:[^=]*=)?{_VARIABLE}")
_SHORTEST_TOKEN = 12
_URL_IN_TEXT = re.compile(r"[a-z][a-z0-9+.-]*://\S*[^\s;]", re.IGNORECASE)


def urls_in(text: str) -> Iterator[SafeUrl]:
    """Yield each URL in a text such as a requirement."""
    return map(SafeUrl.parse, _URL_IN_TEXT.findall(text))


@frozen
class UrlFormatter:
    """Formats the locations in one lock."""

    directory: Path  # of the lock
    project: Path  # a path inside either directory is written relative to the lock
    variables: Mapping[str, str]  # those that the inputs used in URLs

    @classmethod
    def for_lock(cls, path: str, variables: Mapping[str, str]) -> UrlFormatter:
        """Return the formatter for a lock that is made in the working directory."""
        return cls(Path(os.path.abspath(path)).parent, Path.cwd(), variables)

    def path(self, url: SafeUrl) -> str:
        """Format a local URL as a path, which is relative if it is near the lock."""
        path = url.path
        for directory in (self.directory, self.project):
            is_root = directory == directory.parent
            if path.is_relative_to(directory) and not is_root:
                return Path(os.path.relpath(path, self.directory)).as_posix()
        return str(path)

    def input_path(self, path: Path) -> str:
        """Format a path from the working directory.

        It stays absolute if only the root is common to both, as with /opt/wheels: such a path
        belongs to the host, and does not move with the checkout.
        """
        is_unrelated = path.parts[:2] != self.project.parts[:2] and len(self.project.parts) > 1
        if is_unrelated and not path.is_relative_to(self.directory):
            return str(path)
        return Path(os.path.relpath(path, self.project)).as_posix()

    def url(self, url: SafeUrl) -> str:
        """Format a URL with its ${VARIABLES}. Literal credentials and queries are left out."""
        text, _, query = self._restore_variables(url.address).partition("?")
        userinfo = self._restore_variables(url.userinfo or "")
        is_ssh_user = "ssh" in url.scheme and userinfo and ":" not in userinfo
        if is_ssh_user or _VARIABLE_CREDENTIALS.fullmatch(userinfo):
            text = text.replace("://", f"://{userinfo}@", 1)
        if all(_VARIABLE_PARAMETER.fullmatch(parameter) for parameter in query.split("&")):
            text += f"?{query}"
        return text

    def with_fragment(self, url: SafeUrl) -> str:
        """Format a URL as an input, in which the fragment has a meaning."""
        return f"{self.url(url)}#{url.fragment}" if url.fragment else self.url(url)

    def text(self, text: str) -> str:
        """Format each URL in a text such as a requirement."""
        return _URL_IN_TEXT.sub(lambda match: self.with_fragment(SafeUrl.parse(match[0])), text)

    def location(self, url: SafeUrl) -> str:
        """Format a local URL as a path, and any other as a URL."""
        return self.path(url) if url.is_local else self.url(url)

    def loses_secret(self, url: SafeUrl) -> bool:
        """Say whether the formatted URL lacks credentials or a query that a request may need."""
        formatted = SafeUrl.parse(self.url(url))
        loses_query = "?" in url.address and "?" not in formatted.address
        loses_credentials = url.userinfo is not None and formatted.userinfo is None
        return loses_query or loses_credentials

    def _restore_variables(self, text: str) -> str:
        longest_first = sorted(self.variables.items(), key=lambda item: len(item[1]), reverse=True)
        for name, value in longest_first:
            pattern = re.escape(value)
            if len(value) < _SHORTEST_TOKEN:
                # A short value could also be part of a version, so it must be a whole component.
                pattern = rf"(?<![^/:@=]){pattern}(?![^/:@&?])"
            text = re.sub(pattern, f"${{{name}}}", text)
        return text
