"""The source of each package in a lock, so that no other index is asked about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from accelpin.models.files import DIRECT, PUBLIC
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.projects import INDEX_PREFIX, ProjectIndex, ProjectSettings, ProjectSource
from accelpin.policy.indexes import build_served
from accelpin.policy.rules import Policy


def with_locked_sources(
    settings: ProjectSettings, lock: Lock, policy: Policy, *, is_adapting: bool
) -> ProjectSettings:
    """Return the settings of a lock's project, with the lock's sources in place of its own."""
    names = {entry.name for entry in lock.packages}
    sources = [source for source in settings.sources if source.name not in names]
    for entry in lock.packages:
        if policy.binding(entry.name):
            continue
        source = ProjectSource(entry.name, entry.origin, lock.file)
        public = ProjectIndex(PUBLIC, None, entry.origin)
        if entry.source == DIRECT or (is_adapting and entry.url and entry.url.name):
            sources.append(replace(source, url=entry.url, editable=entry.editable))
        elif entry.source == PUBLIC or is_mirrored(entry, policy, is_adapting=is_adapting):
            sources.append(replace(source, index=public))
        elif entry.index:
            sources.append(replace(source, index=_index(entry, settings.indexes)))
        elif entry.url is None:
            sources.append(replace(source, index=public))
        elif is_adapting or entry.signed:
            file_hash = min(entry.hashes, default=None)
            url = entry.url
            if file_hash and not url.fragment:
                url = replace(url, fragment="=".join(file_hash))
            sources.append(replace(source, locked_file=(url, file_hash)))
    return replace(settings, sources=tuple(sources), cutoffs=())


def is_mirrored(entry: LockedPackage, policy: Policy, *, is_adapting: bool) -> bool:
    """Whether an entry is an accelerator index's copy of a public file, which is used instead."""
    location = entry.index or entry.url
    if location is None or entry.source == DIRECT or (entry.version and entry.version.local):
        return False
    build = build_served(policy, location)
    if build is None or policy.is_native(build):
        return False
    return is_adapting or not build.portable


def _index(entry: LockedPackage, declared: Sequence[ProjectIndex]) -> ProjectIndex:
    """The project's own declaration has the index's name, its layout and its credentials."""
    assert entry.index
    for index in declared:
        if index.url and index.url.address.rstrip("/") == entry.index.address.rstrip("/"):
            return index
    name = (entry.source or "").removeprefix(INDEX_PREFIX) or entry.index.bare.display
    is_flat = entry.index.is_local and not (entry.index.path / entry.name).is_dir()
    return ProjectIndex(name, entry.index, entry.origin, is_flat=is_flat)
