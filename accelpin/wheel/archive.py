"""A wheel, on disk or behind Range requests."""

from __future__ import annotations

import lzma
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from packaging.utils import canonicalize_name

from accelpin.models.errors import InvalidMetadataError
from accelpin.models.files import Contents, Library
from accelpin.models.findings import format_size
from accelpin.models.metadata import MAX_METADATA, headers_of
from accelpin.wheel.contents import contents_of, is_library

_METADATA = re.compile(r"([^/]+?)(?:-\d[^/]*)?\.dist-info/METADATA")
_DATA_PREFIX = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


_SCRIPT_SECTIONS = ("[console_scripts]", "[gui_scripts]")
_BOMB_SIZE, _BOMB_RATIO = 256_000_000, 200  # real libraries shrink by 20 at most


class InvalidArchiveError(Exception):
    """The file is damaged, or is not what its name says."""


def check_growth(packed: int, unpacked: int) -> None:
    """Refuse a bomb."""
    if unpacked > max(_BOMB_SIZE, _BOMB_RATIO * packed):
        limit = f"{_BOMB_RATIO} times its size"
        raise InvalidArchiveError(
            f"it unpacks to {format_size(unpacked)} or more, which is over the limit of {limit}"
        )


class Wheel:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        members = archive.infolist()
        self.size = sum(member.file_size for member in members)
        # By the last offset: members that overlap would each count the same bytes.
        check_growth(
            max((m.header_offset + m.compress_size for m in members), default=0), self.size
        )
        self._members = {
            _DATA_PREFIX.sub("", member.filename): member
            for member in archive.infolist()
            if not member.filename.endswith("/")
        }
        for path in self._members:
            if path.startswith("/") or ".." in path.split("/"):
                raise InvalidArchiveError(f"its member {path!r} would land outside the environment")

    def headers(self, name: str) -> str:
        """Return the headers of the wheel's METADATA."""
        found = [match for path in self._members if (match := _METADATA.fullmatch(path))]
        if len(found) != 1 or not canonicalize_name(found[0][1]).startswith(name):
            raise InvalidMetadataError(
                f"it does not have exactly one dist-info folder, named for {name}"
            )
        if self._members[found[0][0]].file_size > MAX_METADATA:
            raise InvalidMetadataError(f"its metadata is over the limit of {MAX_METADATA >> 20} MB")
        return headers_of(self._read(found[0][0], MAX_METADATA))

    def check_scripts(self) -> None:
        """pip writes a script wherever its name leads, and crashes on one that calls nothing."""
        for path in (p for p in self._members if p.endswith(".dist-info/entry_points.txt")):
            section = ""
            for line in map(str.strip, self._read(path, MAX_METADATA).decode().splitlines()):
                name, _, call = line.partition("=")
                section = line if line.startswith("[") else section
                is_script = section in _SCRIPT_SECTIONS and line[:1] not in ("", "[", "#", ";")
                if is_script and (
                    set(name) & set("/\\") or name.strip() in (".", "..") or ":" not in call
                ):
                    raise InvalidArchiveError(f"its entry point {line!r} is invalid")

    def test(self) -> None:
        """Read every member."""
        if name := self._archive.testzip():
            raise InvalidArchiveError(f"its member {name} has a wrong checksum")

    def contents(self) -> Contents:
        return contents_of(self._members, lambda path: self._read(path, 1 << 16))

    def libraries(self, scratch: Path) -> list[Library]:
        """Read each library from a copy: seeking inside a deflated member is 25 times slower."""
        paths = list(filter(is_library, self._members))
        if not paths:
            return []
        from accelpin.wheel.elf import read_library  # pyelftools is slow to import

        libraries = []
        for path in paths:
            with tempfile.NamedTemporaryFile(dir=scratch) as copy:
                with self._archive.open(self._members[path]) as member:
                    shutil.copyfileobj(member, copy, 1 << 20)
                copy.flush()
                libraries.append(read_library(path, Path(copy.name)))
        return [library for library in libraries if library]

    def _read(self, path: str, limit: int) -> bytes:
        with self._archive.open(self._members[path]) as member:
            return member.read(limit)


@contextmanager
def open_wheel(source: Path | IO[bytes]) -> Iterator[Wheel]:
    """Open a wheel. Any damage that is met while it is open raises BadArchive."""
    try:
        with zipfile.ZipFile(source) as archive:
            yield Wheel(archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        UnicodeError,
        lzma.LZMAError,
        struct.error,
    ) as exc:
        raise InvalidArchiveError(f"it is not a sound zip file: {exc}") from None
