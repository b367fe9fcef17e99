"""Whether the last install can still be undone."""

from __future__ import annotations

import os
from collections.abc import Iterator

from accelpin.host.installed import is_intact, record_digest, recorded_files, scan_folder
from accelpin.install.destination import Destination
from accelpin.install.reversal import Reversal
from accelpin.model.target import Installed


def changes_since(reversal: Reversal, destination: Destination) -> Iterator[str]:
    """Yield what something else has done to the packages of that install."""
    present = [package for site in destination.sites for package in scan_folder(site)]
    entry, top = reversal.entry, reversal.top
    ours = {os.path.join(top, path) for path in entry.files}
    for name, (version, digest) in entry.added.items():
        is_there = any(p.name == name and record_digest(p.info) == digest for p in present)
        if not is_there or any(p.name == name for p in reversal.successors):
            yield f"{name} {version} was removed or installed again"
    for package in present:
        files = {
            os.path.normpath(package.info.parent / p): d for p, d in recorded_files(package).items()
        }
        if package.name in entry.added:
            edited = (path for path, digest in files.items() if not is_intact(path, digest))
            # Of two packages that came together and share a file, one never had its own bytes.
            if path := next((p for p in edited if not _is_shared(p, present)), None):
                yield f"{path} was changed"
        elif package.name in entry.removed:
            yield f"{package} was installed"
    yield from _adopted(reversal, present, ours)


def _is_shared(path: str, present: list[Installed]) -> bool:
    records = ((p.info.parent, recorded_files(p)) for p in present)
    digests = (files.get(os.path.relpath(path, site)) for site, files in records)
    return any(digest and is_intact(path, digest) for digest in digests)


def _adopted(reversal: Reversal, present: list[Installed], ours: set[str]) -> Iterator[str]:
    """A later package may own a file that undoing would take away."""
    lost = ours - set(reversal.saved)
    for package in (package for package in present if package.name not in reversal.entry.added):
        paths = (os.path.normpath(package.info.parent / path) for path in recorded_files(package))
        if shared := next((p for p in paths if p in lost and not p.endswith(".pyc")), None):
            yield f"{package} now needs {shared} too"
