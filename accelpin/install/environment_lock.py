"""A lock that lets only one run at a time change an environment.

filelock is not used: it leaves its file in the environment, cannot report who holds the lock, and
cannot pass the lock on to pip, which may keep running after accelpin is killed.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import HOME

SCRATCH_PREFIX = "accelpin-"
_MOST_BYTES = 4096  # of the lock file


class EnvironmentLock:
    """The open lock file. A child process that inherits its descriptor holds the lock too."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def record_holder(self, scratch: Path | None = None) -> None:
        """Record which process holds the lock, and which directory to delete if it is killed."""
        fields = {
            "holder": f"process {os.getpid()} on {socket.gethostname()}",
            "scratch": str(scratch or ""),
        }
        with contextlib.suppress(OSError):  # the disk may be full until recovery has freed space
            os.ftruncate(self.descriptor, 0)
            os.pwrite(self.descriptor, json.dumps(fields).encode(), 0)

    def read(self, key: str) -> str:
        """Return a field that the current or the previous holder has recorded, or ""."""
        try:
            return str(json.loads(os.pread(self.descriptor, _MOST_BYTES, 0))[key])
        except (ValueError, KeyError, TypeError):
            return ""


@contextlib.contextmanager
def lock_environment(site: Path, on_wait: Callable[[str], None]) -> Iterator[EnvironmentLock]:
    """Lock a site directory, and remove the lock file afterwards. `on_wait` gets the holder."""
    path = site / HOME / "lock"
    missing_parents = [directory for directory in path.parent.parents if not directory.exists()]
    lock = _acquire(path, on_wait)
    try:
        _remove_stale_scratch(Path(lock.read("scratch")))
        lock.record_holder()
        yield lock
    finally:
        with contextlib.suppress(OSError):  # stops at the first directory that is not empty
            path.unlink()
            for directory in (path.parent, *missing_parents):
                directory.rmdir()
        os.close(lock.descriptor)


def _remove_stale_scratch(scratch: Path) -> None:
    """Delete the temporary directory of a killed run, if it really looks like one."""
    if scratch.name.startswith(SCRATCH_PREFIX) and (scratch / "pins").exists():
        shutil.rmtree(scratch, ignore_errors=True)


def _acquire(path: Path, on_wait: Callable[[str], None]) -> EnvironmentLock:
    try:
        import fcntl
    except ImportError:
        message = "accelpin can change an environment only on Linux or macOS"
        hint = "run `accelpin lock`, and install the lock with pip"
        raise UsageError(error(Code.BAD_TARGET, message, hint=hint)) from None
    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = EnvironmentLock(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
        except FileNotFoundError:
            continue  # the previous holder has just removed the directory
        try:
            try:
                fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait(lock.read("holder") or "another process")
                fcntl.flock(lock.descriptor, fcntl.LOCK_EX)
            # A holder removes the file when it is done. A lock on a removed file excludes nobody.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.stat(path), os.fstat(lock.descriptor)):
                    return lock
        except BaseException:
            os.close(lock.descriptor)
            raise
        os.close(lock.descriptor)
