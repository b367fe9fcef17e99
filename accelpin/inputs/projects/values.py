"""Values that uv and Poetry write alike: markers, paths, git URLs and credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from urllib.parse import quote

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from accelpin.inputs.projects.tables import Table
from accelpin.models.filenames import CACHE_SIZE
from accelpin.models.urls import SafeUrl, is_url

_EXTRA_CLAUSE = re.compile(
    r"""\bextra\s*(==|!=)\s*['"]([^'"]*)['"]|['"]([^'"]*)['"]\s*(==|!=)\s*extra\b"""
)
_ALWAYS = 'os_name != ""'
_NEVER = 'os_name == ""'
_SCP_ADDRESS = re.compile(r"([\w.-]+@[\w.-]+)[:/]/?(.+)")  # as in git@host:owner/name.git


@lru_cache(CACHE_SIZE)
def parse_marker(text: str) -> Marker:
    """Parse a marker. Raises ValueError."""
    try:
        return Marker(text)
    except (RecursionError, SyntaxError) as exc:
        raise ValueError(exc) from None


def marker_at(table: Table, key: str) -> Marker | None:
    """Return the marker under a key, if there is one. Raises UsageError."""
    text = table.string(key)
    try:
        return parse_marker(text) if text else None
    except ValueError:
        raise table.invalid(key, "is not a valid marker") from None


def both(first: Marker | None, second: Marker | None) -> Marker | None:
    """Return a marker that applies where both do."""
    return first & second if first and second else first or second


def with_extras(text: str, extras: Collection[str]) -> Marker:
    """Decide each `extra == NAME` of a marker. Raises ValueError.

    uv and Poetry compare `extra` with a set of names, and packaging only with one.
    """

    def decide(clause: re.Match[str]) -> str:
        is_chosen = canonicalize_name(clause[2] or clause[3] or "") in extras
        is_equality = (clause[1] or clause[4]) == "=="
        return _ALWAYS if is_chosen == is_equality else _NEVER

    return parse_marker(_EXTRA_CLAUSE.sub(decide, text))


def location(text: str, directory: str) -> SafeUrl:
    """Read a URL, or a path that is relative to a directory."""
    if is_url(text):
        return SafeUrl.parse(text)
    return SafeUrl.from_path(os.path.join(directory, os.path.expanduser(text)))


def with_subdirectory(url: SafeUrl, subdirectory: str | None) -> SafeUrl:
    """Return the URL of a project inside an archive or a repository."""
    return replace(url, fragment=f"subdirectory={quote(subdirectory)}") if subdirectory else url


def git_url(repository: str, revision: str | None, subdirectory: str | None) -> SafeUrl:
    """Return a repository's URL as pip writes it. Raises ValueError."""
    repository = repository.removeprefix("git+")
    if match := _SCP_ADDRESS.fullmatch(repository):
        repository = f"ssh://{match[1]}/{match[2]}"
    if not is_url(repository):
        raise ValueError("is not a URL")
    url = SafeUrl.parse(f"git+{repository}")
    if revision:
        url = replace(url, address=f"{url.address}@{quote(revision)}")
    return with_subdirectory(url, subdirectory)


def git_url_at(table: Table) -> SafeUrl:
    """Read the keys git, rev, tag, branch and subdirectory. Raises UsageError."""
    revisions = [table.required(key) for key in ("rev", "tag", "branch") if key in table]
    if len(revisions) > 1:
        raise table.invalid("git", "can have only one of rev, tag and branch")
    revision = revisions[0] if revisions else None
    try:
        return git_url(table.required("git"), revision, table.string("subdirectory"))
    except ValueError as exc:
        raise table.invalid("git", str(exc)) from None


def with_credentials(url: SafeUrl, prefix: str, name: str, variables: Mapping[str, str]) -> SafeUrl:
    """Add the credentials in the variables PREFIX_NAME_USERNAME and PREFIX_NAME_PASSWORD."""
    stem = f"{prefix}_{re.sub(r'[^A-Za-z0-9]', '_', name).upper()}"
    username = variables.get(f"{stem}_USERNAME") or ""
    password = variables.get(f"{stem}_PASSWORD") or ""
    if url.is_local or not (username or password):
        return url
    return replace(url, userinfo=f"{quote(username, safe='')}:{quote(password, safe='')}")
