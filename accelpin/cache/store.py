"""The disk cache. Entries are written atomically, and a damaged entry counts as missing."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from accelpin.models.secrets import Secrets

_VERSION = "v1"
# The areas that do not hold JSON values.
FILES = "files"
INCOMING = "incoming"
TREES = "unpacked-v1"
_JSON_ESCAPE = r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])'
# A run of escapes, since two may be one character. `re` finds a literal first character quickly.
_JSON_ESCAPES = re.compile(f"{_JSON_ESCAPE}(?:{_JSON_ESCAPE})*")


class Cache:
    """Stores JSON values by area and key, and files by hash. It stores none of the `secrets`."""

    def __init__(
        self, root: Path, secrets: Secrets | None = None, *, is_temporary: bool = False
    ) -> None:
        """Create the directory. Raise OSError if it cannot be used."""
        self.directory = root
        self.is_temporary = is_temporary  # it is removed when this run ends
        self.secrets = Secrets() if secrets is None else secrets
        self._root = root / _VERSION
        self._incoming = self._root / INCOMING
        self._incoming.mkdir(parents=True, exist_ok=True)
        if not os.access(self._incoming, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")

    def load(self, area: str, key: str) -> Any:
        """Return the stored value, or None."""
        value, _ = self.load_with_lines(area, key)
        return value

    def load_with_lines(self, area: str, key: str) -> tuple[Any, list[str]]:
        """Return the stored value and lines, or None and no lines."""
        body = read_checked(self._entry_path(area, key))
        if body is None:
            return None, []
        value, *lines = body.decode().split("\n")
        return json.loads(value), lines

    def store(self, area: str, key: str, value: Any, lines: Iterable[str] = ()) -> None:
        """Store a JSON value and lines of text, unless they or the key contain a secret.

        Only the run's secrets are detected. The caller must leave out the credentials of URLs.
        """
        text = "\n".join((json.dumps(value), *lines))
        path = self._entry_path(area, key)
        with contextlib.suppress(OSError):  # with a full disk the run is slower, but succeeds
            if self.has_secret(key) or self.has_secret(text):
                os.unlink(path)  # an earlier value is outdated
                return
            body = text.encode()
            draft = self.draft()
            try:
                draft.write_bytes(with_checksum(body))
                self.publish(draft, path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise

    def has_secret(self, text: str) -> bool:
        """Return whether a text contains a secret, also with JSON escapes or percent-encoding."""
        unescaped = _JSON_ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text)
        return any(map(self.secrets.occur_in, (text, unescaped, unquote(unescaped))))

    def file(self, sha256: str, filename: str) -> Path:
        """Return the path for a complete file. The file keeps its name, which pip needs."""
        return self._root / FILES / sha256[:2] / sha256 / filename

    def has_file(self, path: Path) -> bool:
        """Whether a path is one that `file` returns."""
        return path.is_relative_to(self._root / FILES)

    def area(self, name: str) -> Path:
        """Return the directory of an area, which may not exist yet."""
        return self._root / name

    def areas(self) -> list[Path]:
        """Return the directory of each area that exists."""
        return sorted(self._root.glob("*"))

    def mark_used(self, directory: Path) -> None:
        """Note the time, so that `cache prune` keeps an entry that is a directory."""
        with contextlib.suppress(OSError):
            os.utime(directory)

    def remove_directory(self, directory: Path) -> None:
        """Rename before deleting, so that no other run finds half of an entry."""
        with contextlib.suppress(OSError):  # another run has removed it, or it is another user's
            draft = self.draft()
            os.rename(directory, draft)
            shutil.rmtree(draft)

    def draft(self) -> Path:
        """Return an unused path on the cache's file system."""
        return self._incoming / os.urandom(16).hex()

    @contextlib.contextmanager
    def temporary_directory(self) -> Iterator[Path]:
        """Yield a private directory on the cache's file system, and remove it afterwards."""
        path = self.draft()
        path.mkdir(mode=0o700)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def partial(self, key: str) -> Path | None:
        """Return the path for a download that can be resumed; None if the key has a secret."""
        self._incoming.mkdir(parents=True, exist_ok=True)
        if self.has_secret(key):
            return None
        return Path(self._entry_path(INCOMING, key))

    def publish(self, draft: Path, path: Path | str) -> None:
        """Move a complete file to its path, atomically."""
        try:
            os.replace(draft, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(draft, path)

    def _entry_path(self, area: str, key: str) -> str:
        """Return a string: making a Path takes as long as reading a small entry."""
        name = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:40]
        return f"{self._root}/{area}/{name}"


def with_checksum(body: bytes) -> bytes:
    """Return the contents of a file that `read_checked` accepts."""
    return _checksum(body) + body


def read_checked(path: str) -> bytes | None:
    """Return a file's body, or None if the file is missing or damaged."""
    try:
        with open(path, "rb") as stream:
            checksum = stream.readline()
            body = stream.read()
    except OSError:
        return None
    return body if checksum == _checksum(body) else None


def _checksum(body: bytes) -> bytes:
    """Detect damage only: anyone who can write to the cache could forge a stronger hash too."""
    return b"%d %d\n" % (len(body), zlib.crc32(body))


def usage(root: Path) -> dict[str, list[int]]:
    """Return the size of each file, by area."""
    areas: dict[str, list[int]] = {}
    for area in sorted((root / _VERSION).glob("*")):
        for path in area.rglob("*"):
            with contextlib.suppress(OSError):  # another run may have removed the file
                if path.is_file():
                    areas.setdefault(area.name, []).append(path.stat().st_size)
    return areas


def is_cache(root: Path) -> bool:
    """Whether accelpin has used a directory as its cache."""
    return (root / _VERSION / INCOMING).is_dir()


def clean(root: Path) -> None:
    """Remove only what accelpin has stored: the directory may have the user's own files too."""
    if is_cache(root):
        shutil.rmtree(root / _VERSION)
