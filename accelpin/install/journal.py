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
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from accelpin.install import moves
from accelpin.model.errors import BadInput, Failed
from accelpin.model.findings import Code, error
from accelpin.model.target import HOME

JOURNAL_FORMAT = 1
_PHASES = ("out", "in", "done")


@dataclass(frozen=True)
class Entry:
    """One swap. Paths start at `top`, and that at the site folder: an environment can be copied."""

    top: str
    files: Sequence[str]  # those that come in
    folders: Sequence[str]  # those that are made for them
    added: Mapping[str, Sequence[str]]  # each package's version, and the digest of its RECORD
    removed: Mapping[str, str]  # each old package's version
    keep: bool  # for undo


class Journal:
    """Only the holder of the site folder's lock may change anything."""

    def __init__(self, site: Path) -> None:
        self.site = site
        self._work, self._undo = site / HOME / "work", site / HOME / "undo"
        self._trash = site / HOME / "trash"

    @property
    def is_pending(self) -> bool:
        return self._work.exists() or self._trash.exists()

    @property
    def is_done(self) -> bool:
        """Whether the swap in hand has passed the point from which it is not taken back."""
        return self._phase() == "done"

    def recover(self) -> bool:
        """Finish or take back what an earlier run has left. True if anything was taken back."""
        phase = self._phase()
        if phase == "done":
            self._finish(self._read(self._work, phase))
        elif phase:
            self._take_back(self._read(self._work, phase), phase)
        self._discard(self._work)
        return phase in ("out", "in")

    def begin(self) -> Path:
        """Return a folder for the new files, on the environment's own file system."""
        (self._work / "new").mkdir(parents=True)
        return self._work / "new"

    def swap(
        self,
        tree: Path,
        base: Path,
        outgoing: Iterable[str],
        describe: Callable[[str, list[str], list[str]], Entry],
        verify: Callable[[], None],
    ) -> None:
        """Move `outgoing` away, and what is in `tree` into `base`. Call `recover` afterwards."""
        relative = sorted(moves.files_below(tree))
        incoming = [os.path.join(base, path) for path in relative]
        leaving = moves.with_bytecode([*outgoing, *filter(os.path.lexists, incoming)])
        folders = _parents(incoming)
        _check_room(incoming, folders, leaving)
        leaving = {path for path in leaving if os.path.islink(path) or os.path.isfile(path)}
        top = os.path.commonpath([self.site, *map(os.path.dirname, (*incoming, *leaving))])
        entry = describe(
            os.path.relpath(top, self.site),
            _below(top, incoming),
            _below(top, (folder for folder in folders if not os.path.isdir(folder))),
        )
        draft = self._work / "draft"
        draft.write_text(json.dumps({"format": JOURNAL_FORMAT, **asdict(entry)}), encoding="ascii")
        moves.flush([str(draft), *(os.path.join(tree, path) for path in relative)])
        self._enter("out", draft)
        self._move_out(top, sorted(leaving))
        self._enter("in")
        moves.merge(str(tree), str(base))
        verify()
        self._enter("done")

    def last(self) -> Entry | None:
        """Return the swap that can be undone."""
        return self._read(self._undo, "done") if self._undo.exists() else None

    def top_of(self, entry: Entry) -> str:
        return os.path.normpath(self.site / entry.top)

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

    def _read(self, folder: Path, phase: str) -> Entry:
        path = folder / f"journal.{phase}"
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) != JOURNAL_FORMAT:
                message = f"{path} has format {version}; this accelpin reads {JOURNAL_FORMAT}"
                raise BadInput(error(Code.UNREADABLE_FILE, message, hint="upgrade accelpin"))
            entry = Entry(**fields)
            if any(
                p.startswith("/") or ".." in p.split("/") for p in (*entry.files, *entry.folders)
            ):
                raise ValueError("a path leads out of the environment")
        except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError) as problem:
            hint = f"the old files are in {folder / 'old'}; save them, then remove {folder}"
            message = f"{path} is damaged: {problem}"
            raise BadInput(error(Code.UNREADABLE_FILE, message, hint=hint)) from None
        return entry

    def _move_out(self, top: str, paths: Sequence[str]) -> None:
        old = str(self._work / "old")
        # Deepest first; a folder goes only if nothing else is in it.
        folders = sorted(_parents(paths) - _parents([str(self.site / HOME / "lock")]), reverse=True)
        for path, relative in zip(paths, _below(top, paths, ordered=False)):
            if os.path.lexists(path):  # lib64 may be a link to lib, and name it twice
                os.makedirs(os.path.dirname(os.path.join(old, relative)), exist_ok=True)
                moves.move(path, os.path.join(old, relative))
        for folder in folders:
            mirror = os.path.join(old, os.path.relpath(folder, top))
            if os.path.isdir(folder) and not os.path.islink(folder) and not os.listdir(folder):
                shutil.copymode(folder, mirror)
                os.rmdir(folder)

    def _take_back(self, entry: Entry, phase: str) -> None:
        top = self.top_of(entry)
        shutil.rmtree(self._work / "new", ignore_errors=True)  # the disk may be full
        if phase == "in":
            # Every old file was out before this phase began, so none is lost here.
            files = moves.with_bytecode(os.path.join(top, path) for path in entry.files)
            parents = {os.path.dirname(path) for path in files}
            for path in (*sorted(files), *(os.path.join(p, moves.PART) for p in sorted(parents))):
                moves.remove(path)
            made = {os.path.join(top, folder) for folder in entry.folders}
            made |= {os.path.join(folder, "__pycache__") for folder in parents}
            for folder in sorted(made, reverse=True):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            self._enter("out")
        if (self._work / "old").exists():
            moves.merge(str(self._work / "old"), top)
            moves.flush([str(self.site)])

    def _finish(self, entry: Entry) -> None:
        shutil.rmtree(self._work / "new", ignore_errors=True)
        self._discard(self._undo)
        if entry.keep:
            os.rename(self._work, self._undo)

    def _discard(self, folder: Path) -> None:
        """Rename first: half a journal's folder must never be taken for a whole one."""
        if self._trash.exists():
            shutil.rmtree(self._trash)
        if folder.exists():
            os.rename(folder, self._trash)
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
        raise Failed(error(Code.INSTALL_FAILED, message, hint="move it aside"))
