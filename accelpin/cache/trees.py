"""Trees of files in the cache. Each has a manifest, against which every use of it is checked.

A tree appears and disappears by one rename, so runs that share the cache need no lock. A run
that is reading a tree while another removes it finds the tree damaged, and does without it.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from accelpin.cache.links import Linker, size_and_checksum
from accelpin.cache.store import TREES, Cache, read_checked, with_checksum

_MANIFEST = "manifest"
_FILES = "files"
_LARGE_BYTES = 1_000_000

T = TypeVar("T")
R = TypeVar("R")


class DamagedTreeError(Exception):
    """A cached tree is not as it was stored. It has been removed from the cache."""

    def __init__(self, path: str) -> None:
        self.path = path  # the first file that differs, relative to the tree


class _File(NamedTuple):
    """A row of a manifest."""

    path: str
    mode: int
    mtime_ns: int
    size: int
    checksum: int


class TreeCache:
    """Stores trees by key, each with a JSON value that describes it."""

    def __init__(self, cache: Cache, linker: Linker) -> None:
        self._cache = cache
        self._linker = linker
        self._is_cancelled = threading.Event()

    def cancel(self) -> None:
        """Make every thread that is storing or restoring a tree raise CancelledError."""
        self._is_cancelled.set()

    def has(self, key: str) -> bool:
        """Whether there is a tree for this key, which may still turn out to be damaged."""
        return os.path.lexists(self._entry(key))

    def restore(self, key: str, directory: Path) -> Any:
        """Put a tree's files into a new directory, and return its description.

        Raises DamagedTreeError, and OSError if the directory cannot be written to.
        """
        entry = self._entry(key)
        try:
            description, files = _read_manifest(entry)
            _make_directories(directory, (file.path for file in files))
            self._restore_files(f"{entry}/{_FILES}", str(directory), files)
        except DamagedTreeError:
            self._cache.remove_directory(entry)
            raise
        self._cache.mark_used(entry)
        return description

    def store(self, key: str, directory: Path, paths: Sequence[str], description: Any) -> None:
        """Store some files of a directory, unless their description has a secret.

        Raises OSError, and then leaves nothing in the cache.
        """
        if self._cache.has_secret("\n".join((json.dumps(description), *paths))):
            return
        draft = self._cache.draft()
        try:
            _make_directories(draft / _FILES, paths)
            sizes = [(path, os.lstat(f"{directory}/{path}").st_size) for path in paths]
            store = partial(self._store_file, str(directory), f"{draft}/{_FILES}")
            files = _for_each_file(store, sizes)
            manifest = json.dumps({"description": description, "files": files})
            (draft / _MANIFEST).write_bytes(with_checksum(manifest.encode()))
            self._publish(draft, self._entry(key))
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _entry(self, key: str) -> Path:
        return self._cache.area(TREES) / hashlib.sha256(os.fsencode(key)).hexdigest()[:40]

    def _restore_files(self, source: str, target: str, files: Iterable[_File]) -> None:
        def restore(file: _File) -> None:
            self._restore_file(f"{source}/{file.path}", f"{target}/{file.path}", file)

        _for_each_file(restore, [(file, file.size) for file in files])

    def _restore_file(self, source: str, target: str, file: _File) -> None:
        """A copy is checked by its contents. A hard link is not read, only its status is."""
        self._raise_if_cancelled()
        try:
            if self._linker.link(source, target):
                status = os.lstat(target)
                found = (status.st_mode, status.st_mtime_ns, status.st_size)
                is_intact = found == (stat.S_IFREG | file.mode, file.mtime_ns, file.size)
            else:
                copied = self._linker.copy(source, target, mode=file.mode, mtime_ns=file.mtime_ns)
                is_intact = copied == (file.size, file.checksum)
        except OSError as exc:
            if exc.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            is_intact = False
        if not is_intact:
            raise DamagedTreeError(file.path)

    def _store_file(self, directory: str, draft: str, path: str) -> _File:
        self._raise_if_cancelled()
        source = f"{directory}/{path}"
        target = f"{draft}/{path}"
        status = os.lstat(source)
        mode = stat.S_IMODE(status.st_mode)
        if self._linker.link(source, target):
            size, checksum = size_and_checksum(target)
        else:
            size, checksum = self._linker.copy(
                source, target, mode=mode, mtime_ns=status.st_mtime_ns
            )
        return _File(path, mode, status.st_mtime_ns, size, checksum)

    def _publish(self, draft: Path, entry: Path) -> None:
        try:
            self._cache.publish(draft, entry)
        except OSError as exc:
            if exc.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another run was quicker
                raise

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled.is_set():
            raise CancelledError


def _for_each_file(action: Callable[[T], R], sized: Sequence[tuple[T, int]]) -> list[R]:
    """Large files get a thread of their own: their work releases the GIL, and torch has both."""
    large = [file for file, size in sized if size >= _LARGE_BYTES]
    small = [file for file, size in sized if size < _LARGE_BYTES]
    with ThreadPoolExecutor(1) as thread:
        of_large = thread.map(action, large)
        return [*map(action, small), *of_large]


def _read_manifest(entry: Path) -> tuple[Any, list[_File]]:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        manifest = json.loads(read_checked(str(entry / _MANIFEST)) or b"")
        files = [_File(*row) for row in manifest["files"]]
        if not any("/../" in f"/{file.path}/" for file in files):
            return manifest["description"], files
    raise DamagedTreeError(_MANIFEST)


def _make_directories(top: Path, paths: Iterable[str]) -> None:
    directories = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in directories:
            directories.add(path)
    top.mkdir(parents=True)
    for directory in sorted(directories - {""}):
        os.mkdir(f"{top}/{directory}")
