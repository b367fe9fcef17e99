"""What taking a swap back would do to the environment as it is now. Nothing is changed here.

Between a swap and its reversal, pip may have run. A package that it has installed stays, whole,
and the swap's old and new files of that package go. Anything else in the way is an obstacle.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path

from accelpin.environment.installed import is_intact, recorded_files, scan_directory
from accelpin.install import moves
from accelpin.install.journal_entry import JournalEntry, identity, stamp
from accelpin.models.target import InstalledPackage


class Rollback:
    """All paths are absolute, and name places in the environment."""

    def __init__(self, site: Path, journal: Path, entry: JournalEntry) -> None:
        self.entry, self.top = entry, os.path.normpath(site / entry.top)
        self._site, self._old = site, journal.parent / "old"
        self._marks = {self._location(path): mark for path, mark in entry.marks.items()}
        self._has_stamps = journal.stat().st_mtime_ns == entry.written
        saved = (path for path in moves.files_below(self._old) if not path.endswith(moves.PART))
        self.saved = {self._location(path): str(self._old / path) for path in saved}

        self.newcomers = list(self._newcomers())
        names = {*entry.added, *entry.removed}
        self.successors = [package for package in self.newcomers if package.name in names]
        theirs = {path for p in self.newcomers for path in _files(p) if os.path.lexists(path)}
        self.obsolete = obsolete = self._obsolete()
        # Every old file was out before a new one came in, so none is lost with these.
        has_come_in = journal.suffix != ".out"
        self._ours = {self._location(path) for path in entry.files if has_come_in} - theirs
        self.remove = moves.with_bytecode(self._ours | (obsolete - theirs)) - theirs
        dropped = {
            location for location in self.saved if location in obsolete or location in theirs
        }
        self.drop = sorted(self.saved[location] for location in dropped)  # in `old`
        self.restore = set(self.saved) - dropped

    def returning(self) -> list[InstalledPackage]:
        """Return the old packages that come back."""
        directories = (self._old / os.path.relpath(site, self.top) for site in self._sites())
        return [p for f in directories for p in scan_directory(f) if p.name in self.entry.removed]

    def obstacles(self) -> list[str]:
        """Say what would be lost, or would stop the reversal half way."""
        return list(dict.fromkeys(self._obstacles()))

    def _obstacles(self) -> Iterator[str]:
        for package in self.successors:
            if not recorded_files(package):
                yield f"{package.info} was installed, without a list of its files"
        for location in sorted(self._ours | self.restore):
            if moves.is_directory(location):
                inside = moves.files_below(Path(location)) if location in self.restore else ()
                for path in sorted(os.path.join(location, name) for name in inside):
                    if path not in self.remove and not path.endswith(moves.PART):
                        yield f"{path} is in the way: {location} has to become a file again"
            elif os.path.lexists(location) and not self._is_expendable(location):
                yield f"{location} was {'changed' if location in self._ours else 'made'}"
        touched = (*self.restore, *filter(os.path.lexists, self.remove))
        for directory in sorted({os.path.dirname(location) for location in touched}):
            while not os.path.lexists(directory):
                directory = os.path.dirname(directory)
            if not os.path.isdir(directory):
                if directory not in self.remove:
                    yield f"{directory} is in the way: it has to become a folder again"
            elif not os.access(directory, os.W_OK):
                yield f"{directory} is not writable"

    def _is_expendable(self, location: str) -> bool:
        """Whether a file is the swap's own, or no different from the one that comes back."""
        if location.endswith(".pyc"):
            return True
        mark = self._marks.get(location) if location in self._ours else None
        if mark and (stamp(location) == mark[0] or is_intact(location, mark[1])):
            return True
        if (saved := self.saved.get(location)) is None:
            return False
        if os.path.islink(location) and os.path.islink(saved):
            return os.readlink(location) == os.readlink(saved)
        return all(map(os.path.isfile, (location, saved))) and filecmp.cmp(
            location, saved, shallow=False
        )

    def _location(self, path: str) -> str:
        return os.path.join(self.top, path)

    def _sites(self) -> list[Path]:
        return [Path(os.path.normpath(self._site / directory)) for directory in self.entry.known]

    def _newcomers(self) -> Iterator[InstalledPackage]:
        for site, known in zip(self._sites(), self.entry.known.values()):
            names = {text.partition("/")[0] for text in known}
            for package in scan_directory(site):
                record = package.info / "RECORD"
                if not record.exists():  # the swap may have moved half of this folder
                    is_new = package.info.name not in names
                else:
                    is_new = identity(package.info) not in known or self._is_rewritten(package)
                if is_new:
                    yield package

    def _is_rewritten(self, package: InstalledPackage) -> bool:
        """Given the same wheel, pip writes the same RECORD as the swap, only later."""
        record = str(package.info / "RECORD")
        mark = self._marks.get(record)
        if not (self._has_stamps and mark) or stamp(record) == mark[0]:
            return False
        if int(stamp(record).split()[1]) <= self.entry.written:
            return False  # the old one, of the same release
        return all(is_intact(path, digest) for path, digest in _files(package).items())

    def _obsolete(self) -> set[str]:
        """Return the files of the old packages that another tool has replaced or removed."""
        gone: set[str] = set()
        needed: set[str] = set()
        replaced = {package.name for package in self.successors}
        for name, paths in self.entry.owned.items():
            locations = [self._location(path) for path in paths]
            lists = (
                p for p in locations if p.endswith((".dist-info/RECORD", ".egg-info/PKG-INFO"))
            )
            is_lost = any(p not in self.saved and not os.path.lexists(p) for p in lists)
            (gone if name in replaced or is_lost else needed).update(locations)
        return moves.with_bytecode(gone - needed)


def _files(package: InstalledPackage) -> dict[str, str]:
    site = package.info.parent
    return {os.path.normpath(site / path): d for path, d in recorded_files(package).items()}
