"""Moving files so that a kill at any moment loses none."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

PART = ".accelpin-part"  # a copy on its way from another file system
_FEW = 200  # files that are flushed one by one


def files_below(top: Path) -> Iterator[str]:
    """Yield the path from `top` of each file and link."""
    for directory, directories, files in os.walk(top):
        links = [name for name in directories if os.path.islink(os.path.join(directory, name))]
        prefix = os.path.relpath(directory, top)
        yield from (os.path.normpath(os.path.join(prefix, name)) for name in (*files, *links))


def move(source: str, target: str) -> None:
    """Move a file or a link. It is whole at one place or the other, or at both."""
    try:
        os.replace(source, target)
    except OSError as exc:
        if exc.errno != errno.EXDEV:
            raise
        part = os.path.join(os.path.dirname(target), PART)
        remove(part)
        shutil.copy2(source, part, follow_symlinks=False)
        flush([part])
        os.replace(part, target)
        os.unlink(source)


def merge(source: str, target: str) -> None:
    """Move all that a folder holds into another. Doing it again finishes what was begun."""
    for name in sorted(set(os.listdir(source)) - {PART}):
        origin, location = os.path.join(source, name), os.path.join(target, name)
        if os.path.islink(origin) or not os.path.isdir(origin):
            move(origin, location)
            continue
        if not os.path.isdir(location):
            try:
                os.rename(origin, location)
                continue
            except OSError as exc:
                if exc.errno != errno.EXDEV:
                    raise
            os.mkdir(location)
        merge(origin, location)


def remove(path: str) -> None:
    """Remove a file if it is there."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        os.unlink(path)


def is_directory(path: str) -> bool:
    """Whether a path is a folder, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def prune(top: str) -> None:
    """Remove the folders that hold no file, from `top` down."""
    for directory, _, files in os.walk(top, topdown=False):
        if not files and not os.listdir(directory):
            os.rmdir(directory)


def with_bytecode(paths: Iterable[str]) -> set[str]:
    """Add what Python has compiled from these files, which no record need list."""
    found, stems = set(paths), dict[str, set[str]]()
    for path in found:
        if path.endswith(".py"):
            directory, name = os.path.split(path)
            stems.setdefault(os.path.join(directory, "__pycache__"), set()).add(name[:-3])
    for directory, names in stems.items():
        with contextlib.suppress(OSError):
            compiled = (name for name in os.listdir(directory) if name.partition(".")[0] in names)
            found.update(os.path.join(directory, name) for name in compiled)
    return found


def flush(paths: Collection[str]) -> None:
    """Put files or folders of one file system on the disk, against a power cut."""
    for path in paths:
        if os.path.islink(path):
            continue
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if len(paths) > _FEW:
                _flush_file_system(descriptor)
                return
            os.fsync(descriptor)
        except OSError as exc:
            if exc.errno not in (errno.EINVAL, errno.ENOTSUP):  # some cannot, for a folder
                raise
        finally:
            os.close(descriptor)


def _flush_file_system(descriptor: int) -> None:
    import ctypes  # slow to import, and a small install needs none

    syncfs = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
    if syncfs is None:
        os.sync()
    elif syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
