"""Write a file atomically: a reader sees either the old file or the complete new one."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. That file then replaces `path`, keeping its mode."""
    path = Path(os.path.realpath(path))
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Path, data: bytes) -> None:
    """Replace a file's contents atomically."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_all(files: Mapping[Path, bytes]) -> None:
    """Replace several files. If one cannot be replaced, those before it are put back."""
    before = {path: path.read_bytes() for path in files if path.exists()}
    try:
        with contextlib.ExitStack() as drafts:  # no file is replaced until all are written in full
            for path, data in files.items():
                drafts.enter_context(replacing(path)).write_bytes(data)
    except OSError:
        for path in files:
            with contextlib.suppress(OSError):
                if path not in before:
                    path.resolve().unlink(missing_ok=True)
                elif path.read_bytes() != before[path]:
                    write(path, before[path])
        raise
