"""Copy, clone or hard-link files between the cache and an environment."""

from __future__ import annotations

import errno
import os
import sys
import zlib
from enum import Enum

_CHUNK_BYTES = 1 << 20
_FICLONE = 0x40049409  # Linux's ioctl; `fcntl` has the name only from Python 3.12
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


class LinkMode(Enum):
    """How files come from the cache. The names are uv's."""

    CLONE = "clone"  # copy-on-write
    COPY = "copy"
    HARDLINK = "hardlink"


class Linker:
    """Places files in one mode, and copies them where the file systems do not allow that."""

    def __init__(self, mode: LinkMode) -> None:
        self.mode = mode
        self.fallback_reason: str | None = None  # set once a file had to be copied
        self._only_copies = mode is LinkMode.COPY

    def link(self, source: str, target: str) -> bool:
        """Make a hard link if that is the mode. Return False if the file has to be copied."""
        if self.mode is not LinkMode.HARDLINK or self._only_copies:
            return False
        try:
            os.link(source, target)
        except OSError as exc:
            if exc.errno in (errno.ENOENT, *_DISK_ERRORS):
                raise
            self.fallback_reason = exc.strerror
            # Other errors may concern only this file, such as too many links or another owner.
            self._only_copies = exc.errno == errno.EXDEV
            return False
        return True

    def copy(self, source: str, target: str, *, mode: int, mtime_ns: int) -> tuple[int, int]:
        """Clone or copy a file. Return the size and the CRC-32 of what the new file contains."""
        reader = _open_for_reading(source)
        try:
            writer = os.open(target, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
            try:
                is_cloned = self._clone(reader, writer)
                result = _read(writer) if is_cloned else _read(reader, copy_to=writer)
                os.fchmod(writer, mode)
                # Bytecode is valid only while its source has the same modification time.
                os.utime(writer, ns=(mtime_ns, mtime_ns))
            finally:
                os.close(writer)
        finally:
            os.close(reader)
        return result

    def _clone(self, reader: int, writer: int) -> bool:
        if self.mode is not LinkMode.CLONE or self._only_copies:
            return False
        try:
            _clone_file(reader, writer)
        except OSError as exc:
            if exc.errno in _DISK_ERRORS:
                raise
            self.fallback_reason = exc.strerror
            self._only_copies = True
            return False
        return True


def size_and_checksum(path: str) -> tuple[int, int]:
    """Return a file's size and CRC-32."""
    reader = _open_for_reading(path)
    try:
        return _read(reader)
    finally:
        os.close(reader)


def _open_for_reading(path: str) -> int:
    """A link or a named pipe in place of a cached file must not make the read endless."""
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _clone_file(reader: int, writer: int) -> None:
    if not sys.platform.startswith("linux"):
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
    import fcntl  # Windows has none, and can still run the commands that install nothing

    fcntl.ioctl(writer, _FICLONE, reader)


def _read(reader: int, copy_to: int | None = None) -> tuple[int, int]:
    size = 0
    checksum = 0
    while chunk := os.read(reader, _CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
        if copy_to is not None:
            _write(copy_to, chunk, size)
        size += len(chunk)
    return size, checksum


def _write(writer: int, chunk: bytes, offset: int) -> None:
    """A large chunk starts on its way to the disk now, so that the install's flush is shorter."""
    rest = chunk
    while rest:
        rest = rest[os.write(writer, rest) :]
    if len(chunk) == _CHUNK_BYTES and sys.platform == "linux":
        os.posix_fadvise(writer, offset, len(chunk), os.POSIX_FADV_DONTNEED)
