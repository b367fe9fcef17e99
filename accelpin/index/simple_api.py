"""What the JSON and the HTML form of the Simple Repository API have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.version import Version

from accelpin.models.errors import OperationError
from accelpin.models.filenames import parse_version
from accelpin.models.findings import Code, Finding, error, warning
from accelpin.models.urls import SafeUrl

SUPPORTED_VERSION = Version("1.4")


class NotAnIndex(Exception):
    """The response is not an index page that accelpin can read. It may be a sign-in page."""

    def as_error(self, url: SafeUrl) -> OperationError:
        """Return the error that ends the run."""
        hint = "check the URL; a portal or proxy may be asking you to sign in"
        return unreadable(url, f"the response is not a package index: {self}", hint)


class UnsupportedApiVersion(NotAnIndex):
    """The page uses a later major version of the API, whose meaning may be different."""

    def as_error(self, url: SafeUrl) -> OperationError:
        """Return the error that ends the run."""
        return unreadable(url, str(self), "upgrade accelpin, or use another index")


class PageLinks(NamedTuple):
    """The links of one page. Most are for other machines, so an entry is made only on request."""

    base_url: str  # relative links start from here
    hrefs: Sequence[str]
    entry_at: Callable[[int], str]  # the link at this position, as a JSON object on one line
    newer_api: str | None = None  # its API version, if that is later than SUPPORTED_VERSION


def check_api_version(text: str) -> str | None:
    """Refuse a later major version, as PEP 629 requires. Return a later minor one, else None."""
    version = parse_version(text)
    if version is None or version <= SUPPORTED_VERSION:
        return None
    if version.major > SUPPORTED_VERSION.major:
        raise UnsupportedApiVersion(
            f"the page uses version {version} of the Simple Repository API, "
            f"and accelpin supports only version {SUPPORTED_VERSION.major}"
        )
    return str(version)


def newer_api_warning(index: SafeUrl, version: str) -> Finding:
    """Return the warning that PEP 629 recommends for a later minor version."""
    message = (
        f"{index.display} uses version {version} of the Simple Repository API;"
        f" accelpin ignores what was added after version {SUPPORTED_VERSION}"
    )
    return warning(Code.NEWER_API, message, hint="upgrade accelpin")


def unreadable(url: SafeUrl, cause: str, hint: str = "check the URL") -> OperationError:
    """Return the error for a page or directory that cannot be read."""
    message = f"cannot read {url.display}: {cause}"
    return OperationError(error(Code.SOURCE_FAILED, message, hint=hint))
