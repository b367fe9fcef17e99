"""One run at a time in an environment.

filelock would leave its file in the environment, cannot say who holds it, and cannot pass it on
to pip, which may outlive a killed run.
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


class EnvironmentLock:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor  # a child that inherits it holds the lock too

    def sign(self, scratch: Path | None = None) -> None:
        """Say who holds the lock, and what to clear away if that process is killed."""
        note = {
            "holder": f"process {os.getpid()} on {socket.gethostname()}",
            "scratch": str(scratch or ""),
        }
        with contextlib.suppress(OSError):  # the disk may be full, which recovery will mend
            os.ftruncate(self.descriptor, 0)
            os.pwrite(self.descriptor, json.dumps(note).encode(), 0)

    def note(self, key: str) -> str:
        try:
            return str(json.loads(os.pread(self.descriptor, 4096, 0))[key])
        except (ValueError, KeyError, TypeError):
            return ""


@contextlib.contextmanager
def holding(site: Path, waiting: Callable[[str], None]) -> Iterator[EnvironmentLock]:
    """Lock a site folder, and leave no trace of that."""
    path = site / HOME / "lock"
    made = [
        path.parent,
        *(directory for directory in path.parent.parents if not directory.exists()),
    ]
    hold = _acquire(path, waiting)
    try:
        left = Path(hold.note("scratch"))
        if left.name.startswith(SCRATCH_PREFIX) and (left / "pins").exists():
            shutil.rmtree(left, ignore_errors=True)
        hold.sign()
        yield hold
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
            for directory in made:
                directory.rmdir()
        os.close(hold.descriptor)


def _acquire(path: Path, waiting: Callable[[str], None]) -> EnvironmentLock:
    try:
        import fcntl
    except ImportError:
        message, hint = "changing an environment needs Linux or macOS", "use lock, and then pip"
        raise UsageError(error(Code.BAD_TARGET, message, hint=hint)) from None
    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            hold = EnvironmentLock(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
        except FileNotFoundError:
            continue  # the last holder has just tidied up
        try:
            try:
                fcntl.flock(hold.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting(hold.note("holder") or "another process")
                fcntl.flock(hold.descriptor, fcntl.LOCK_EX)
            # A holder removes the file when it is done, and then this one locks nothing.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.stat(path), os.fstat(hold.descriptor)):
                    return hold
        except BaseException:
            os.close(hold.descriptor)
            raise
        os.close(hold.descriptor)
