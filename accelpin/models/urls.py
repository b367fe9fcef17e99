"""URLs that cannot leak their credentials."""

from __future__ import annotations

import os
import re
from dataclasses import field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from accelpin.models.values import frozen

# Passwords often hold an unquoted @, # or /, where a URL parser would see the host begin or end.
_USERINFO = r"[^/\s]*|[^/\s:@\[]+:(?!\d+/)[^\s@]*"
_LOGIN = re.compile(rf"^([a-z][a-z0-9+.-]*://)({_USERINFO}|[^/]*)@", re.IGNORECASE)
# In free text, also NAME:PASSWORD@ after a missing or mistyped scheme.
_LOGIN_IN_TEXT = re.compile(rf"(?<=://)(?:{_USERINFO})@|(?<![\w.%-])[\w.%-]+:[^\s/]+@(?=[\w\[])")
_QUERY_IN_TEXT = re.compile(r"""(://[^\s?]*\?)([^\s#]*[^\s#),:;'"])""")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|file:", re.IGNORECASE)
MASK = "****"


def is_url(text: str) -> bool:
    """Tell a URL from a path or a name."""
    return _SCHEME.match(text) is not None


def redact(text: str) -> str:
    """Mask the logins and query values of every URL in a text."""

    def masked(match: re.Match[str]) -> str:
        parts = (part.partition("=") for part in match[2].split("&"))
        return match[1] + "&".join(f"{key}=****" if value else "****" for key, _, value in parts)

    text = _LOGIN_IN_TEXT.sub("****@", text) if "@" in text else text
    return _QUERY_IN_TEXT.sub(masked, text) if "?" in text else text


@frozen
class SafeUrl:
    """A URL with its login kept apart. `str()` is fit for output, records and cache keys."""

    address: str = field(repr=False)  # what to request; its query may hold a token
    fragment: str = ""
    userinfo: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> SafeUrl:
        match = _LOGIN.match(text) if "@" in text else None
        address, _, fragment = (match[1] + text[match.end() :] if match else text).partition("#")
        return cls(address, fragment, match[2] if match else None)

    @classmethod
    def from_path(cls, path: str | Path) -> SafeUrl:
        return cls(Path(os.path.abspath(os.path.expanduser(path))).as_uri())

    @classmethod
    def from_location(cls, text: str) -> SafeUrl:
        """Read what may be either a URL or a path."""
        return cls.parse(text) if is_url(text) else cls.from_path(text)

    def __str__(self) -> str:
        return redact(self.address) if "?" in self.address else self.address

    @property
    def display(self) -> str:
        """The path of a local URL, else the URL."""
        return str(self.path) if self.is_local else str(self)

    @property
    def scheme(self) -> str:
        return self.address.partition(":")[0].lower()

    @property
    def is_local(self) -> bool:
        return self.scheme == "file"

    @property
    def is_plain(self) -> bool:
        """Whether `str()` is the whole address, so that it can be a key."""
        return str(self) == self.address

    @property
    def bare(self) -> SafeUrl:
        """Without the login and the query, either of which may be a secret."""
        return SafeUrl(self.address.partition("?")[0], self.fragment)

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(unquote(urlsplit(self.address).path, errors="surrogateescape")))

    @property
    def filename(self) -> str:
        return unquote(self.address.partition("?")[0].rstrip("/").rpartition("/")[2])

    def parameter(self, key: str) -> str | None:
        """Return a value from the fragment, such as `egg` or `sha256`."""
        values = parse_qs(self.fragment.replace("+", "%2B")).get(key)
        return values[0] if values else None

    def join(self, name: str) -> SafeUrl:
        """Return the URL of a folder below this one."""
        base, mark, query = self.address.partition("?")
        return SafeUrl(f"{base.rstrip('/')}/{name}/{mark}{query}", userinfo=self.userinfo)

    def was_recorded_as(self, recorded: str) -> bool:
        """Whether a stored URL, in which secrets are masked, can be this one."""
        pattern = ".+".join(map(re.escape, recorded.split(MASK)))
        return re.fullmatch(pattern, str(self)) is not None

    def holds(self, other: SafeUrl) -> bool:
        """Whether `other` is this place or lies below it."""
        mine, theirs = (unquote(u.address).rstrip("/") + "/" for u in (self, other))
        return theirs.startswith(mine) and "/../" not in theirs
