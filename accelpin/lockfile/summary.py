"""What `accelpin lock` says about a lock that it has written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accelpin.lockfile import markers
from accelpin.lockfile.writer import NO_DEPS
from accelpin.models.lock import Lock
from accelpin.reporting.text import lock_lines


def summary_lines(lock: Lock, changes: Sequence[str] | None) -> Iterator[str]:
    """Yield the lock's contents by source, and its `changes` if it has replaced another."""
    metadata = lock.metadata
    assert metadata
    # A release counts once, however many of its files the targets need.
    releases = {(package.name, package.version): package for package in lock.packages}
    yield from lock_lines(replace(lock, packages=tuple(releases.values())))
    environments = [target.environment for target in metadata.targets]
    if environments:
        yield f"  targets: {', '.join(map(markers.title_of, environments))}"
    if metadata.row is None:
        for row in dict.fromkeys(target.row for target in metadata.targets if target.row):
            users = [target.environment for target in metadata.targets if target.row == row]
            yield f"  row: {row} ({markers.describe(users, environments)})"
    if metadata.needs_no_deps:
        yield f"  {NO_DEPS}"
    if changes:
        yield "  changes:"
        yield from (f"    {change}" for change in changes)
    elif changes is not None:
        yield "  no package has changed"
