"""Tell from a URL alone whether a file is at a source.

A source's files are those that its pages link to, on any host, and an install reads those pages.
`check` makes no request, so it depends on what is known here.
"""

from __future__ import annotations

from urllib.parse import unquote

from accelpin.models.files import DIRECT, PUBLIC, Source
from accelpin.models.plan import Resolution
from accelpin.models.urls import SafeUrl
from accelpin.policy.rules import Policy


def is_known_location(policy: Policy, source: Source, url: SafeUrl) -> bool:
    """Whether a URL is beside the source's pages, or where its rule says that its files are."""
    for location in source.locations:
        # An index's files are usually beside its `simple` directory, not below it.
        root = location.url.bare.address.rstrip("/")
        root = root.removesuffix("/simple").removesuffix("/+simple")
        if SafeUrl(root).contains(url.bare):
            return True
    address = unquote(url.bare.address)
    if "/../" in address:
        return False
    return any(address in rule.files for rule in policy.rules.sources if rule.id == source.name)


def directory_of(url: SafeUrl) -> str:
    """Return the URL of a file's directory, without credentials or a query."""
    return url.bare.address.rpartition("/")[0]


def linked_directories(policy: Policy, resolution: Resolution) -> dict[str, tuple[str, ...]]:
    """For each source of the user's, return the unknown directories that its pages linked to."""
    directories: dict[str, set[str]] = {}
    for package, file in resolution.files:
        binding = policy.binding(package.name)
        if binding is None or file.source in (PUBLIC, DIRECT) or file.url.is_local:
            continue
        source = policy.source(binding, resolution.sdk, Source(PUBLIC, ()))
        if source.user_named and not is_known_location(policy, source, file.url):
            directories.setdefault(source.name, set()).add(directory_of(file.url))
    return {name: tuple(sorted(urls)) for name, urls in directories.items()}
