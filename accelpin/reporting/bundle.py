"""Say where the local files of a lock were read, and where they first came from."""

from __future__ import annotations

import os
from collections.abc import Iterable
from urllib.parse import urlsplit

from accelpin.models.files import IndexFile
from accelpin.models.findings import join_first
from accelpin.models.lock import Lock
from accelpin.models.plan import Plan
from accelpin.models.urls import is_url

_MOST_LOCATIONS = 3


def describe_local_files(lock: Lock, plan: Plan) -> dict[str, str]:
    """Describe each source whose files are all read from the paths that the lock gives."""
    entries = {entry.name: entry for entry in lock.packages}
    by_source: dict[str, list[IndexFile]] = {}
    for _, file in plan.incoming:
        by_source.setdefault(file.source, []).append(file)
    descriptions = {}
    for source, files in by_source.items():
        if not all(file.url.is_local and file.name in entries for file in files):
            continue
        directories = _listed(str(file.url.path.parent) for file in files)
        origins = [entries[file.name].downloaded_from for file in files]
        first_locations = _listed(_location(origin) for origin in origins if origin)
        if first_locations:
            descriptions[source] = f"{directories}, downloaded from {source} ({first_locations})"
        else:
            descriptions[source] = f"{source} ({directories})"
    return descriptions


def _location(origin: str) -> str:
    """Return the server of a URL, or the directory of a path."""
    if not is_url(origin):
        return os.path.dirname(origin)
    try:
        parts = urlsplit(origin)
    except ValueError:
        return origin
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _listed(locations: Iterable[str]) -> str:
    unique = sorted(set(locations))
    return join_first(unique, _MOST_LOCATIONS) if unique else ""
