"""Swap prepared files into an environment, completely or not at all, and roll a swap back.

pip never writes to the environment, only to `work/new`. A swap has three phases. The suffix of
the journal's file name is the current phase, so a change of phase is one rename and needs no
disk space:

    out    the old files move to `work/old`
    in     the new files move to their install locations
    done   `work` is renamed to `undo`

The swaps of a series are undone together: each keeps the one before it in its `earlier` directory.

A rollback goes through the same phases in reverse. Every step can safely be repeated.
The order of the file operations in this module is what makes it safe against a crash.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from accelpin.environment.installed import scan_directory
from accelpin.install import moves
from accelpin.install.journal_entry import JournalEntry, installation_id, stamps_and_hashes
from accelpin.install.rollback import Rollback, plan_rollback
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import HOME

JOURNAL_FORMAT = 1
_PHASES = ("out", "in", "done")
_SERIES = "series"  # a file with the id of the swap's series
_EARLIER = "earlier"
_MOST_DETAILS = 8

# Makes an entry from its `top`, `files` and `folders`.
EntryFactory = Callable[[str, list[str], list[str]], JournalEntry]


class Journal:
    """Only the process that holds the site directory's lock may use the methods that write."""

    def __init__(self, site: Path, sites: Sequence[Path] = ()) -> None:
        self._site = site
        self._sites = sites or [site]  # every site directory from which a swap may remove files
        self._work = site / HOME / "work"
        self._undo = site / HOME / "undo"
        self._trash = site / HOME / "trash"

    @property
    def is_pending(self) -> bool:
        """Whether `recover` has anything to do."""
        return self._work.exists() or self._trash.exists()

    @property
    def is_done(self) -> bool:
        """Whether the current swap is committed, so that `recover` will not roll it back."""
        return self._phase() == "done"

    def recover(self) -> Rollback | None:
        """Finish a committed swap, or roll back any other. Return the rollback, if any."""
        phase = self._phase()
        rollback = None
        if phase == "done":
            self._finish(_read_entry(self._work, phase))
        elif phase:
            rollback = self._plan_rollback(self._work, phase)
            self._roll_back(rollback, phase)
            if (self._work / _EARLIER).exists():
                os.rename(self._work / _EARLIER, self._undo)
        self._discard(self._work)
        return rollback

    def begin(self, series: str | None = None) -> Path:
        """Create a directory for the new files, on the environment's own file system."""
        (self._work / "new").mkdir(parents=True)
        if series:
            (self._work / _SERIES).write_text(series, encoding="ascii")
        return self._work / "new"

    def swap(
        self,
        tree: Path,
        base: Path,
        *,
        outgoing: Mapping[str, Collection[str]],
        new_entry: EntryFactory,
        verify: Callable[[], None],
    ) -> None:
        """Move each old package's files out, and the files of `tree` into `base`.

        The swap is committed if `verify` does not raise. In either case, call `recover` next.
        """
        names = sorted(moves.files_below(tree))
        staged = _absolute(tree, names)
        incoming = _absolute(base, names)
        old_files = [path for paths in outgoing.values() for path in paths]
        overwritten = moves.existing(incoming)
        leaving = moves.with_bytecode([*old_files, *overwritten])
        directories = _ancestors(incoming)
        _check_not_blocked(incoming, directories, leaving)
        leaving = {path for path in leaving if os.path.islink(path) or os.path.isfile(path)}

        parents = moves.parents_of([*incoming, *leaving])
        top = os.path.commonpath([self._site, *parents])
        new_directories = [path for path in directories if not os.path.isdir(path)]
        entry = new_entry(
            os.path.relpath(top, self._site),
            _relative(top, sorted(incoming)),
            _relative(top, sorted(new_directories)),
        )
        staged_sites = {site: tree / site.relative_to(base) for site in self._sites}
        marks = stamps_and_hashes(staged, staged_sites.values())
        entry = replace(
            entry,
            marks=dict(zip(_relative(top, incoming), marks)),
            owned={
                name: _relative(top, sorted(moves.with_bytecode(paths) & leaving))
                for name, paths in outgoing.items()
            },
            known=self._installations(staged_sites),
            written=time.time_ns(),
        )

        draft = self._write_draft(entry)
        moves.flush([str(draft), *staged])
        self._enter_phase("out", draft)
        self._move_out(top, sorted(leaving))
        self._enter_phase("in")
        moves.merge(str(tree), str(base))
        verify()
        self._enter_phase("done")

    def plan_undo(self) -> Iterator[Rollback]:
        """Yield what undoing the last swap would do, and then each earlier one of its series."""
        for directory in self._last_series():
            yield self._plan_rollback(directory, "done")

    def undo_sizes(self) -> dict[str, int]:
        """Return the size of each old file that is kept for undo."""
        sizes: dict[str, int] = {}
        for directory in self._last_series():
            old = directory / "old"
            for path in moves.files_below(old):
                sizes[path] = sizes.get(path, 0) + os.lstat(old / path).st_size
        return sizes

    def undo(self) -> None:
        """Undo the last swap. After the first two steps, it looks like an interrupted swap."""
        os.rename(self._undo, self._work)
        self._enter_phase("in")
        self.recover()

    def forget(self) -> None:
        """Delete the files that are kept for undo."""
        self._discard(self._undo)

    def forget_earlier(self) -> None:
        """Delete the files that are kept for the swaps before the last series."""
        for first in self._last_series()[-1:]:
            self._discard(first / _EARLIER)

    def _last_series(self) -> list[Path]:
        """Return the directories of the last swap and of the rest of its series, newest first."""
        directories = []
        directory = self._undo
        while directory.exists() and _series_of(directory) == _series_of(self._undo):
            directories.append(directory)
            directory = directory / _EARLIER
        return directories

    def _phase(self) -> str | None:
        for phase in _PHASES:
            if _journal_path(self._work, phase).exists():
                return phase
        return None

    def _enter_phase(self, phase: str, draft: Path | None = None) -> None:
        current = draft or self._work / f"journal.{self._phase()}"
        os.rename(current, _journal_path(self._work, phase))
        moves.flush([str(self._work)])

    def _installations(self, staged_sites: Mapping[Path, Path]) -> dict[str, list[str]]:
        installations = {}
        for site, staged_site in staged_sites.items():
            packages = [*scan_directory(site), *scan_directory(staged_site)]
            key = os.path.relpath(site, self._site)
            installations[key] = [installation_id(package.info) for package in packages]
        return installations

    def _write_draft(self, entry: JournalEntry) -> Path:
        draft = self._work / "draft"
        draft.write_text(json.dumps({"format": JOURNAL_FORMAT, **vars(entry)}), encoding="ascii")
        os.utime(draft, ns=(entry.written, entry.written))
        return draft

    def _plan_rollback(self, directory: Path, phase: str) -> Rollback:
        entry = _read_entry(directory, phase)
        return plan_rollback(self._site, _journal_path(directory, phase), entry)

    def _removable_ancestors(self, paths: Iterable[str]) -> set[str]:
        """Return the directories above these paths, except those above the journal itself."""
        return _ancestors(paths) - _ancestors([str(self._work)])

    def _move_out(self, top: str, paths: Sequence[str]) -> None:
        old = str(self._work / "old")
        for path, relative in zip(paths, _relative(top, paths)):
            if os.path.lexists(path):  # if lib64 is a link to lib, a file may be listed twice
                saved = os.path.join(old, relative)
                os.makedirs(os.path.dirname(saved), exist_ok=True)
                moves.move(path, saved)
        # Remove the directories that have become empty, deepest first.
        for directory in sorted(self._removable_ancestors(paths), reverse=True):
            if moves.is_directory(directory) and not os.listdir(directory):
                shutil.copymode(directory, os.path.join(old, os.path.relpath(directory, top)))
                os.rmdir(directory)

    def _roll_back(self, rollback: Rollback, phase: str) -> None:
        old = str(self._work / "old")
        shutil.rmtree(self._work / "new", ignore_errors=True)  # first, as the disk may be full
        if obstacles := rollback.obstacles():
            raise _cannot_roll_back(obstacles, old)
        self._remove_new_files(rollback)
        if phase == "in":
            self._enter_phase("out")
        # Empty directories must not come back, or be in the way of a file that comes back.
        in_the_way = [path for path in rollback.restore if moves.is_directory(path)]
        for directory in (old, *in_the_way):
            moves.prune(directory)
        if os.path.exists(old):
            moves.merge(old, rollback.top)
            moves.flush([str(self._site)])

    def _remove_new_files(self, rollback: Rollback) -> None:
        parents = {os.path.dirname(path) for path in rollback.remove}
        partial_copies = [os.path.join(parent, moves.PARTIAL_COPY) for parent in sorted(parents)]
        for path in (*sorted(rollback.remove), *partial_copies, *rollback.discard):
            moves.remove(path)
        directories = {os.path.join(rollback.top, path) for path in rollback.entry.folders}
        directories |= {os.path.join(parent, "__pycache__") for parent in parents}
        directories |= self._removable_ancestors(rollback.obsolete)
        for directory in sorted(directories, reverse=True):
            with contextlib.suppress(OSError):  # a directory that is not empty stays
                os.rmdir(directory)

    def _finish(self, entry: JournalEntry) -> None:
        shutil.rmtree(self._work / "new", ignore_errors=True)
        if _series_of(self._work) and self._undo.exists():
            os.rename(self._undo, self._work / _EARLIER)
        self._discard(self._undo)
        if entry.keep:
            os.rename(self._work, self._undo)

    def _discard(self, directory: Path) -> None:
        """Rename before deleting, so that a half-deleted directory is never read as a journal."""
        if self._trash.exists():
            shutil.rmtree(self._trash)
        if directory.exists():
            os.rename(directory, self._trash)
            shutil.rmtree(self._trash)


def _series_of(directory: Path) -> bytes | None:
    path = directory / _SERIES
    return path.read_bytes() if path.exists() else None


def _journal_path(directory: Path, phase: str) -> Path:
    return directory / f"journal.{phase}"


def _read_entry(directory: Path, phase: str) -> JournalEntry:
    path = _journal_path(directory, phase)
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format")
        if version != JOURNAL_FORMAT:
            message = f"{path} has format {version}; this accelpin reads {JOURNAL_FORMAT}"
            raise UsageError(error(Code.UNREADABLE_FILE, message, hint="upgrade accelpin"))
        entry = JournalEntry(**fields)
        old_files = [name for names in entry.owned.values() for name in names]
        for name in (*entry.files, *entry.folders, *old_files):
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError("it lists a path outside the environment")
    except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError) as exc:
        message = f"{path} is damaged: {exc}"
        hint = f"the old files are in {directory / 'old'}; save them, then remove {directory}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint)) from None
    return entry


def _cannot_roll_back(obstacles: Sequence[str], old: str) -> OperationError:
    message = "an interrupted change to the environment cannot be rolled back"
    details = list(obstacles[:_MOST_DETAILS])
    if len(obstacles) > _MOST_DETAILS:
        details.append(f"and {len(obstacles) - _MOST_DETAILS} more")
    hint = (
        "move those files away (or make the directory writable), and retry; "
        f"until then the environment is half changed, and the old files are in {old}"
    )
    return OperationError(error(Code.INSTALL_FAILED, message, *details, hint=hint))


def _ancestors(paths: Iterable[str]) -> set[str]:
    """Return every directory above these paths, up to the root."""
    ancestors: set[str] = set()
    for parent in moves.parents_of(paths):
        while parent not in ancestors:
            ancestors.add(parent)
            parent = os.path.dirname(parent)
    return ancestors


def _absolute(top: Path, paths: Iterable[str]) -> list[str]:
    """Like `os.path.join` for relative paths, but much faster."""
    prefix = os.path.join(top, "")
    return [prefix + path for path in paths]


def _relative(top: str, paths: Iterable[str]) -> list[str]:
    """Like `os.path.relpath` for paths below `top`, but much faster."""
    start = len(top.rstrip("/")) + 1
    return [path[start:] for path in paths]


def _check_not_blocked(
    incoming: Sequence[str], directories: Iterable[str], leaving: set[str]
) -> None:
    """Refuse to replace a file with a directory, or the reverse, unless the old one is removed."""
    blocked = []
    for directory in directories:
        if os.path.lexists(directory) and not os.path.isdir(directory) and directory not in leaving:
            blocked.append(directory)
    for path in incoming:
        if path in leaving and moves.is_directory(path):
            contents = {os.path.join(path, name) for name in moves.files_below(Path(path))}
            if not contents or not contents <= leaving:
                blocked.append(path)
    if blocked:
        message = f"{min(blocked)} is in the way of a package's files"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint="move it away, and retry"))
