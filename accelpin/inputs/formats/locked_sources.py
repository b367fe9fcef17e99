"""Whether a package in uv.lock or poetry.lock is from the source that its project names today."""

from __future__ import annotations

import os
from urllib.parse import unquote, urlsplit

from accelpin.models.files import DIRECT, FileKind
from accelpin.models.lock import LockedPackage
from accelpin.models.projects import ProjectSource
from accelpin.models.urls import SafeUrl


def is_from(package: LockedPackage, source: ProjectSource) -> bool:
    """The tools normalize what they write in a lock, so only what they keep is compared."""
    if source.url:
        return package.source == DIRECT and _is_at(package, source.url)
    if source.index and source.index.url:
        return package.index is not None and _place(package.index) == _place(source.index.url)
    if source.index:  # Poetry's name for the public index
        return package.source != DIRECT and package.index is None
    # A source that accelpin cannot read still says that the package is not the public one.
    return package.source == DIRECT


def _is_at(package: LockedPackage, url: SafeUrl) -> bool:
    assert package.url
    if not url.scheme.startswith("git+"):
        return _place(package.url) == _place(url)
    if package.kind is not FileKind.GIT:
        return False
    repository, revision = _split_git_url(url)
    if repository != _split_git_url(package.url)[0]:
        return False
    is_commit = (package.commit or "").startswith(revision.lower())
    return not revision or revision == package.revision or is_commit


def _split_git_url(url: SafeUrl) -> tuple[str, str]:
    """Return a repository's path, which is the same over https and ssh, and the revision."""
    path, _, revision = urlsplit(url.address).path.partition("@")
    return unquote(path).lower().strip("/").removesuffix(".git"), unquote(revision)


def _place(url: SafeUrl) -> tuple[str | None, str]:
    if url.is_local:
        return None, os.path.realpath(url.path)
    parts = urlsplit(url.address)
    return parts.hostname, unquote(parts.path).rstrip("/")
