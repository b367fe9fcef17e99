"""Work out what rolling back a swap would do to the environment. This module changes nothing.

pip may have run between a swap and its rollback. A package that pip has installed is left
complete, and the swap's old and new files of that package are deleted. Any other change that is
in the way is an obstacle, which stops the rollback.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from accelpin.environment.installed import (
    is_intact,
    recorded_files,
    recorded_paths,
    scan_directory,
    scan_site,
)
from accelpin.install import moves
from accelpin.install.journal_entry import JournalEntry, file_stamp, installation_id, stamp_time
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity

Marks = Mapping[str, Sequence[str]]  # each new file's stamp and hash


@entity
class Rollback:
    """The plan of a rollback. Paths are absolute, and in the environment unless noted."""

    entry: JournalEntry
    top: str
    marks: Marks
    saved: Mapping[str, str]  # for each old file, its path in the journal's `old` directory
    saved_sites: Sequence[Path]  # the site directories' paths in `old`
    newcomers: Sequence[InstalledPackage]  # installed by another tool after the swap
    successors: Sequence[InstalledPackage]  # the newcomers that the swap also changed
    obsolete: set[str]  # the files of old packages that another tool has replaced or removed
    new_files: set[str]  # what the swap may have moved in, and no newcomer owns
    remove: set[str]  # the files to delete
    discard: Sequence[str]  # the files to delete from `old`
    restore: set[str]  # the files to move back from `old`

    def restored_packages(self) -> list[InstalledPackage]:
        """Return the old packages that the rollback restores."""
        saved = [package for site in self.saved_sites for package in scan_site(site)]
        return [package for package in saved if package.name in self.entry.removed]

    def obstacles(self) -> list[str]:
        """Describe everything that the rollback would destroy, or that would stop it halfway."""
        obstacles = []
        for package in self.successors:
            if not recorded_files(package):
                obstacles.append(f"{package.info} was installed without a list of its files")
        obstacles.extend(self._file_obstacles())
        obstacles.extend(self._directory_obstacles())
        return list(dict.fromkeys(obstacles))

    def _file_obstacles(self) -> Iterator[str]:
        for path in sorted(self.new_files | self.restore):
            if moves.is_directory(path):
                if path in self.restore:
                    yield from self._contents_in_the_way(path)
            elif os.path.lexists(path) and not self._is_safe_to_delete(path):
                yield f"{path} was changed" if path in self.new_files else f"{path} was created"

    def _contents_in_the_way(self, directory: str) -> Iterator[str]:
        for name in sorted(moves.files_below(Path(directory))):
            path = os.path.join(directory, name)
            if path not in self.remove and not path.endswith(moves.PARTIAL_COPY):
                yield f"{path} is in the way: {directory} has to become a file again"

    def _directory_obstacles(self) -> Iterator[str]:
        changed = [*self.restore, *filter(os.path.lexists, self.remove)]
        for parent in sorted({os.path.dirname(path) for path in changed}):
            while not os.path.lexists(parent):
                parent = os.path.dirname(parent)
            if not os.path.isdir(parent):
                if parent not in self.remove:
                    yield f"{parent} is in the way: it has to become a directory again"
            elif not os.access(parent, os.W_OK):
                yield f"{parent} is not writable"

    def _is_safe_to_delete(self, path: str) -> bool:
        """Whether a file is as the swap installed it, or the same as the one that is restored."""
        if path.endswith(".pyc"):
            return True
        mark = self.marks.get(path)
        if mark and path in self.new_files:
            stamp, file_hash = mark
            if file_stamp(path) == stamp or is_intact(path, file_hash):
                return True
        saved = self.saved.get(path)
        if saved is None:
            return False
        if os.path.islink(path) and os.path.islink(saved):
            return os.readlink(path) == os.readlink(saved)
        are_files = os.path.isfile(path) and os.path.isfile(saved)
        return are_files and filecmp.cmp(path, saved, shallow=False)


def plan_rollback(site: Path, journal: Path, entry: JournalEntry) -> Rollback:
    """Compare a journal with the environment as it is at this moment."""
    top = os.path.normpath(site / entry.top)
    old = journal.parent / "old"
    marks = {os.path.join(top, path): mark for path, mark in entry.marks.items()}
    stamps_are_valid = journal.stat().st_mtime_ns == entry.written
    saved = {}
    for path in moves.files_below(old):
        if not path.endswith(moves.PARTIAL_COPY):
            saved[os.path.join(top, path)] = str(old / path)

    sites = [Path(os.path.normpath(site / directory)) for directory in entry.known]
    newcomers = list(_newcomers(sites, entry, marks if stamps_are_valid else {}))
    swapped = {*entry.added, *entry.removed}
    successors = [package for package in newcomers if package.name in swapped]
    newcomer_files: set[str] = set()
    for package in newcomers:
        newcomer_files.update(filter(os.path.lexists, recorded_paths(package)))
    obsolete = _obsolete_files(top, entry, saved=saved, successors=successors)

    # No new file is moved in until every old file is out, so deleting these loses no old file.
    new_files = set()
    if journal.suffix != ".out":
        new_files = {os.path.join(top, path) for path in entry.files} - newcomer_files
    remove = moves.with_bytecode(new_files | (obsolete - newcomer_files)) - newcomer_files
    not_restored = {path for path in saved if path in obsolete or path in newcomer_files}
    return Rollback(
        entry=entry,
        top=top,
        marks=marks,
        saved=saved,
        saved_sites=[old / os.path.relpath(directory, top) for directory in sites],
        newcomers=newcomers,
        successors=successors,
        obsolete=obsolete,
        new_files=new_files,
        remove=remove,
        discard=sorted(saved[path] for path in not_restored),
        restore=set(saved) - not_restored,
    )


def _newcomers(
    sites: Sequence[Path], entry: JournalEntry, marks: Marks
) -> Iterator[InstalledPackage]:
    for site, known_ids in zip(sites, entry.known.values()):
        known_names = {known_id.partition("/")[0] for known_id in known_ids}
        for package in scan_directory(site):
            if (package.info / "RECORD").exists():
                is_known = installation_id(package.info) in known_ids
                is_new = not is_known or _was_reinstalled(package, marks, entry.written)
            else:
                # The swap may have moved only part of this dist-info directory.
                is_new = package.info.name not in known_names
            if is_new:
                yield package


def _was_reinstalled(package: InstalledPackage, marks: Marks, swap_time: int) -> bool:
    """From the same wheel pip writes the same RECORD as the swap did. Only its time differs."""
    record = str(package.info / "RECORD")
    mark = marks.get(record)
    if not mark:
        return False
    stamp = file_stamp(record)
    if stamp == mark[0]:
        return False
    if stamp_time(stamp) <= swap_time:
        return False  # the RECORD of the old package, which had the same version
    return all(is_intact(path, file_hash) for path, file_hash in recorded_paths(package).items())


def _obsolete_files(
    top: str,
    entry: JournalEntry,
    *,
    saved: Collection[str],
    successors: Sequence[InstalledPackage],
) -> set[str]:
    replaced = {package.name for package in successors}
    obsolete: set[str] = set()
    needed: set[str] = set()
    for name, relative_paths in entry.owned.items():
        paths = [os.path.join(top, path) for path in relative_paths]
        if _was_uninstalled(paths, saved) or name in replaced:
            obsolete.update(paths)
        else:
            needed.update(paths)
    return moves.with_bytecode(obsolete - needed)


def _was_uninstalled(paths: Sequence[str], saved: Collection[str]) -> bool:
    """Whether an old package's metadata is neither saved nor in the environment."""
    for path in paths:
        is_metadata = path.endswith((".dist-info/RECORD", ".egg-info/PKG-INFO"))
        if is_metadata and path not in saved and not os.path.lexists(path):
            return True
    return False
