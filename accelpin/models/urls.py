"""URLs that cannot leak their credentials."""

from __future__ import annotations

import os
import re
from dataclasses import field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from accelpin.models.values import frozen

# Passwords often contain an unquoted @, # or /, where a URL parser would see the host begin or end.
_USERINFO = r"[^/\s]*|[^/\s:@\[]+:(?!\d+/)[^\s@]*"
# Most runs use none of the next three, so `re` compiles them on first use.
_CREDENTIALS = rf"(?i)^([a-z][a-z0-9+.-]*://)({_USERINFO}|[^/]*)@"
# In free text, also NAME:PASSWORD@ after a missing or mistyped scheme.
_CREDENTIALS_IN_TEXT = rf"(?<=://)(?:{_USERINFO})@|(?<![\w.%-])[\w.%-]+:[^\s/]+@(?=[\w\[])"
_QUERY_IN_TEXT = r"""(://[^\s?]*\?)([^\s#]*[^\s#),:;'"])"""
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|file:", re.IGNORECASE)
MASK = "****"


def is_url(text: str) -> bool:
    """Whether a text is a URL, and not a path or a name."""
    return _SCHEME.match(text) is not None


def redact(text: str) -> str:
    """Mask the credentials and the query values of every URL in a text."""
    if "@" in text:
        text = re.sub(_CREDENTIALS_IN_TEXT, f"{MASK}@", text)
    if "?" in text:
        text = re.sub(_QUERY_IN_TEXT, _mask_query, text)
    return text


def _mask_query(match: re.Match[str]) -> str:
    parameters = []
    for parameter in match[2].split("&"):
        key, _, value = parameter.partition("=")
        parameters.append(f"{key}={MASK}" if value else MASK)  # a lone key may be a token
    return match[1] + "&".join(parameters)


@frozen
class SafeUrl:
    """A URL with its credentials kept apart. `str()` is safe for output, records and cache keys."""

    address: str = field(repr=False)  # what to request; its query may contain a token
    fragment: str = ""
    userinfo: str | None = field(default=None, repr=False, compare=False)
    name: str = ""  # the file's name, if a lock gives one that the URL does not end in

    @classmethod
    def parse(cls, text: str) -> SafeUrl:
        """Split a URL into its address, fragment and credentials."""
        userinfo = None
        if "@" in text and (match := re.match(_CREDENTIALS, text)):
            scheme, userinfo = match.groups()
            text = scheme + text[match.end() :]
        address, _, fragment = text.partition("#")
        return cls(address, fragment, userinfo)

    @classmethod
    def from_path(cls, path: str | Path) -> SafeUrl:
        """Return the file: URL of a path, which may be relative or start with `~`."""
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
        """Whether `str()` masks nothing, so that it can be a cache key."""
        return str(self) == self.address

    @property
    def bare(self) -> SafeUrl:
        """The URL without its credentials and its query, either of which may be a secret."""
        return SafeUrl(self.address.partition("?")[0], self.fragment)

    @property
    def path(self) -> Path:
        """The decoded path of the URL."""
        return Path(os.fsdecode(unquote(urlsplit(self.address).path, errors="surrogateescape")))

    @property
    def filename(self) -> str:
        """The last part of the path, decoded, unless the file has another name."""
        return self.name or unquote(self.address.partition("?")[0].rstrip("/").rpartition("/")[2])

    def parameter(self, key: str) -> str | None:
        """Return a value from the fragment, such as `egg` or `sha256`."""
        values = parse_qs(self.fragment.replace("+", "%2B")).get(key)
        return values[0] if values else None

    def join(self, name: str) -> SafeUrl:
        """Return the URL of a directory below this one."""
        base, separator, query = self.address.partition("?")
        return SafeUrl(f"{base.rstrip('/')}/{name}/{separator}{query}", userinfo=self.userinfo)

    def was_recorded_as(self, recorded: str) -> bool:
        """Whether a stored URL, in which secrets are masked, can be this one."""
        pattern = ".+".join(map(re.escape, recorded.split(MASK)))
        return re.fullmatch(pattern, str(self)) is not None

    def contains(self, other: SafeUrl) -> bool:
        """Whether `other` is this URL or is below it."""
        parent = unquote(self.address).rstrip("/") + "/"
        child = unquote(other.address).rstrip("/") + "/"
        return child.startswith(parent) and "/../" not in child
