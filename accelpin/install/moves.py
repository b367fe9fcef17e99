"""Move files so that none is lost if the process is killed at any moment."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

PARTIAL_COPY = ".accelpin-part"  # a file's name while it is copied from another file system
_MOST_FSYNCS = 200  # for more files than this, the whole file system is flushed


def files_below(top: Path) -> Iterator[str]:
    """Yield the relative path of each file and symbolic link below `top`."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(f"{top}/{prefix}") as listing:
                entries = list(listing)
        except OSError:  # as in os.walk
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                prefixes.append(f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name


def parents_of(paths: Iterable[str]) -> set[str]:
    """Return the directories of some absolute paths. `os.path.dirname` is slow for a large tree."""
    return {path.rpartition("/")[0] or "/" for path in paths}


def existing(paths: Collection[str]) -> list[str]:
    """Return the absolute paths that exist. Most of an install's are in new directories."""
    directories = {parent.rstrip("/") for parent in parents_of(paths) if os.path.isdir(parent)}
    possible = (path for path in paths if path.rpartition("/")[0] in directories)
    return list(filter(os.path.lexists, possible))


def move(source: str, target: str) -> None:
    """Move a file or a link. At every moment, at least one of the two paths has all of it."""
    try:
        os.replace(source, target)
    except OSError as exc:
        if exc.errno != errno.EXDEV:
            raise
        partial_copy = os.path.join(os.path.dirname(target), PARTIAL_COPY)
        remove(partial_copy)
        shutil.copy2(source, partial_copy, follow_symlinks=False)
        flush([partial_copy])
        os.replace(partial_copy, target)
        os.unlink(source)


def merge(source: str, target: str) -> None:
    """Move a directory's contents into another. A second call finishes an interrupted one."""
    for name in sorted(set(os.listdir(source)) - {PARTIAL_COPY}):
        source_path = os.path.join(source, name)
        target_path = os.path.join(target, name)
        if os.path.islink(source_path) or not os.path.isdir(source_path):
            move(source_path, target_path)
        elif os.path.isdir(target_path):
            merge(source_path, target_path)
        elif not _try_rename(source_path, target_path):
            os.mkdir(target_path)
            merge(source_path, target_path)


def _try_rename(source: str, target: str) -> bool:
    """Return False if the two paths are on different file systems."""
    try:
        os.rename(source, target)
    except OSError as exc:
        if exc.errno != errno.EXDEV:
            raise
        return False
    return True


def remove(path: str) -> None:
    """Remove a file if it exists."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        os.unlink(path)


def is_directory(path: str) -> bool:
    """Whether a path is a directory, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def prune(top: str) -> None:
    """Remove every directory in a tree that contains no file, including `top` itself."""
    for directory, _, files in os.walk(top, topdown=False):
        if not files and not os.listdir(directory):
            os.rmdir(directory)


def with_bytecode(paths: Iterable[str]) -> set[str]:
    """Return these paths and their existing bytecode files, which RECORD may not list."""
    found = set(paths)
    modules_by_cache: dict[str, set[str]] = {}
    for path in found:
        if path.endswith(".py"):
            directory, name = os.path.split(path)
            cache = os.path.join(directory, "__pycache__")
            modules_by_cache.setdefault(cache, set()).add(name.removesuffix(".py"))
    for cache, modules in modules_by_cache.items():
        with contextlib.suppress(OSError):
            for name in os.listdir(cache):
                if name.partition(".")[0] in modules:
                    found.add(os.path.join(cache, name))
    return found


def flush(paths: Collection[str]) -> None:
    """Write files or directories of one file system to disk, so they survive a power failure."""
    for path in paths:
        if os.path.islink(path):
            continue
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if len(paths) > _MOST_FSYNCS:
                _flush_file_system(descriptor)
                return
            os.fsync(descriptor)
        except OSError as exc:
            # Some file systems cannot flush a directory.
            if exc.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def _flush_file_system(descriptor: int) -> None:
    import ctypes  # slow to import, and a small install does not need it

    syncfs = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
    if syncfs is None:
        os.sync()
    elif syncfs(descriptor) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
