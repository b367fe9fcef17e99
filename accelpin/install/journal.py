"""All or nothing: swapping prepared files into an environment, and back out of it.

pip never writes to the environment, only to `work/new`. The swap has three phases, and the
journal's suffix says which one is on, so a change of phase is one rename and needs no space:

    out    the old files move to `work/old`
    in     the new files move to their places
    done   `work` becomes `undo`

Going back passes through the same phases in reverse, and every step can be done twice.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from accelpin.environment.installed import scan_directory
from accelpin.install import moves
from accelpin.install.journal_entry import JournalEntry, identity, marks_of
from accelpin.install.rollback import Rollback
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import HOME

JOURNAL_FORMAT = 1
_PHASES = ("out", "in", "done")


class Journal:
    """Only the holder of the site folder's lock may change anything."""

    def __init__(self, site: Path, sites: Sequence[Path] = ()) -> None:
        self.site, self._sites = site, sites or [site]  # all from which a swap may remove
        self._work, self._undo = site / HOME / "work", site / HOME / "undo"
        self._trash = site / HOME / "trash"

    @property
    def is_pending(self) -> bool:
        return self._work.exists() or self._trash.exists()

    @property
    def is_done(self) -> bool:
        """Whether the swap in hand has passed the point from which it is not taken back."""
        return self._phase() == "done"

    def recover(self) -> Rollback | None:
        """Finish or take back what an earlier run has left. Return what was taken back."""
        phase, rollback = self._phase(), None
        if phase == "done":
            self._finish(self._read(self._work, phase))
        elif phase:
            rollback = self._rollback(self._work, phase)
            self._take_back(rollback, phase)
        self._discard(self._work)
        return rollback

    def begin(self) -> Path:
        """Return a folder for the new files, on the environment's own file system."""
        (self._work / "new").mkdir(parents=True)
        return self._work / "new"

    def swap(
        self,
        tree: Path,
        base: Path,
        outgoing: Mapping[str, Collection[str]],
        describe: Callable[[str, list[str], list[str]], JournalEntry],
        verify: Callable[[], None],
    ) -> None:
        """Move each old package's files away, and `tree` into `base`. Then call `recover`."""
        relative = sorted(moves.files_below(tree))
        incoming = [os.path.join(base, path) for path in relative]
        old = (path for paths in outgoing.values() for path in paths)
        leaving = moves.with_bytecode([*old, *filter(os.path.lexists, incoming)])
        folders = _parents(incoming)
        _check_room(incoming, folders, leaving)
        leaving = {path for path in leaving if os.path.islink(path) or os.path.isfile(path)}
        top = os.path.commonpath([self.site, *map(os.path.dirname, (*incoming, *leaving))])
        entry = describe(
            os.path.relpath(top, self.site),
            _below(top, incoming),
            _below(top, (directory for directory in folders if not os.path.isdir(directory))),
        )
        staged = [os.path.join(tree, path) for path in relative]
        twins = {site: tree / site.relative_to(base) for site in self._sites}
        entry = replace(
            entry,
            marks=dict(zip(_below(top, incoming, ordered=False), marks_of(staged, twins.values()))),
            owned={
                name: _below(top, moves.with_bytecode(paths) & leaving)
                for name, paths in outgoing.items()
            },
            known={
                os.path.relpath(site, self.site): [
                    identity(package.info)
                    for package in (*scan_directory(site), *scan_directory(twin))
                ]
                for site, twin in twins.items()
            },
            written=time.time_ns(),
        )
        draft = self._work / "draft"
        draft.write_text(json.dumps({"format": JOURNAL_FORMAT, **vars(entry)}), encoding="ascii")
        os.utime(draft, ns=(entry.written, entry.written))
        moves.flush([str(draft), *staged])
        self._enter("out", draft)
        self._move_out(top, sorted(leaving))
        self._enter("in")
        moves.merge(str(tree), str(base))
        verify()
        self._enter("done")

    def last(self) -> Rollback | None:
        """Return what undoing the last swap would do, if one is kept."""
        return self._rollback(self._undo, "done") if self._undo.exists() else None

    def kept(self) -> dict[str, int]:
        """Return the old files that are kept for undo, from the top, each with its size."""
        old = self._undo / "old"
        return {path: os.lstat(old / path).st_size for path in moves.files_below(old)}

    def undo(self) -> None:
        """From its second step on, this is a swap that was cut off."""
        os.rename(self._undo, self._work)
        self._enter("in")
        self.recover()

    def forget(self) -> None:
        self._discard(self._undo)

    def _phase(self) -> str | None:
        return next((p for p in _PHASES if (self._work / f"journal.{p}").exists()), None)

    def _enter(self, phase: str, draft: Path | None = None) -> None:
        os.rename(draft or self._work / f"journal.{self._phase()}", self._work / f"journal.{phase}")
        moves.flush([str(self._work)])

    def _rollback(self, directory: Path, phase: str) -> Rollback:
        return Rollback(self.site, directory / f"journal.{phase}", self._read(directory, phase))

    def _read(self, directory: Path, phase: str) -> JournalEntry:
        path = directory / f"journal.{phase}"
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) != JOURNAL_FORMAT:
                message = f"{path} has format {version}; this accelpin reads {JOURNAL_FORMAT}"
                raise UsageError(error(Code.UNREADABLE_FILE, message, hint="upgrade accelpin"))
            entry = JournalEntry(**fields)
            old = (path for paths in entry.owned.values() for path in paths)
            named = (*entry.files, *entry.folders, *old)
            if any(p.startswith("/") or ".." in p.split("/") for p in named):
                raise ValueError("a path leads out of the environment")
        except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError) as exc:
            hint = f"the old files are in {directory / 'old'}; save them, then remove {directory}"
            message = f"{path} is damaged: {exc}"
            raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint)) from None
        return entry

    def _move_out(self, top: str, paths: Sequence[str]) -> None:
        old = str(self._work / "old")
        # Deepest first; a folder goes only if nothing else is in it.
        folders = sorted(_parents(paths) - _parents([str(self.site / HOME / "lock")]), reverse=True)
        for path, relative in zip(paths, _below(top, paths, ordered=False)):
            if os.path.lexists(path):  # lib64 may be a link to lib, and name it twice
                os.makedirs(os.path.dirname(os.path.join(old, relative)), exist_ok=True)
                moves.move(path, os.path.join(old, relative))
        for directory in folders:
            mirror = os.path.join(old, os.path.relpath(directory, top))
            if (
                os.path.isdir(directory)
                and not os.path.islink(directory)
                and not os.listdir(directory)
            ):
                shutil.copymode(directory, mirror)
                os.rmdir(directory)

    def _take_back(self, rollback: Rollback, phase: str) -> None:
        top, old = rollback.top, str(self._work / "old")
        shutil.rmtree(self._work / "new", ignore_errors=True)  # the disk may be full
        if obstacles := rollback.obstacles():
            message = "a change was cut off, and something else stops it from being taken back"
            more = [f"and {len(obstacles) - 8} more"] * (len(obstacles) > 8)
            hint = (
                "move those files aside (make a folder writable), then run this again; "
                f"until then the environment is half changed, and the old files are in {old}"
            )
            raise OperationError(
                error(Code.INSTALL_FAILED, message, *obstacles[:8], *more, hint=hint)
            )
        parents = {os.path.dirname(path) for path in rollback.remove}
        parts = (os.path.join(parent, moves.PART) for parent in sorted(parents))
        for path in (*sorted(rollback.remove), *parts, *rollback.drop):
            moves.remove(path)
        made = {os.path.join(top, directory) for directory in rollback.entry.folders}
        made |= {os.path.join(directory, "__pycache__") for directory in parents}
        made |= _parents(rollback.obsolete) - _parents([str(self.site / HOME / "lock")])
        for directory in sorted(made, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(directory)
        if phase == "in":
            self._enter("out")
        for directory in (old, *filter(moves.is_directory, rollback.restore)):
            moves.prune(directory)
        if os.path.exists(old):
            moves.merge(old, top)
            moves.flush([str(self.site)])

    def _finish(self, entry: JournalEntry) -> None:
        shutil.rmtree(self._work / "new", ignore_errors=True)
        self._discard(self._undo)
        if entry.keep:
            os.rename(self._work, self._undo)

    def _discard(self, directory: Path) -> None:
        """Rename first: half a journal's folder must never be taken for a whole one."""
        if self._trash.exists():
            shutil.rmtree(self._trash)
        if directory.exists():
            os.rename(directory, self._trash)
            shutil.rmtree(self._trash)


def _parents(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in found:
            found.add(path)
    return found


def _below(top: str, paths: Iterable[str], ordered: bool = True) -> list[str]:
    start = len(top.rstrip("/")) + 1
    return [path[start:] for path in (sorted(paths) if ordered else paths)]


def _check_room(incoming: Sequence[str], folders: Iterable[str], leaving: Collection[str]) -> None:
    """A file cannot take a folder's place, nor a folder a file's, unless that one is leaving."""
    blocked = [
        f for f in folders if os.path.lexists(f) and not os.path.isdir(f) and f not in leaving
    ]
    for path in incoming:
        if path in leaving and os.path.isdir(path) and not os.path.islink(path):
            inside = [os.path.join(path, name) for name in moves.files_below(Path(path))]
            blocked += [path] if not inside or not set(inside) <= set(leaving) else []
    if blocked:
        message = f"{min(blocked)} is in the way of a package's files"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint="move it aside"))
