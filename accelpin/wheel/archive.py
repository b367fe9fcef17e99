"""Read and validate a wheel, which may be on disk or remote."""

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

_METADATA = re.compile(r"(?P<name>[^/]+?)(?:-\d[^/]*)?\.dist-info/METADATA")
_DATA_PREFIX = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_SCRIPT_SECTIONS = ("[console_scripts]", "[gui_scripts]")
_MAX_VERSION_FILE = 1 << 16
_ALWAYS_ALLOWED_SIZE = 256_000_000
_MAX_COMPRESSION_RATIO = 200  # real libraries have at most 20


class InvalidArchiveError(Exception):
    """The file is damaged, or is not what its name says."""


def check_compression_ratio(packed: int, unpacked: int) -> None:
    """Refuse a zip bomb: an archive that unpacks to far more than its own size."""
    if unpacked > max(_ALWAYS_ALLOWED_SIZE, _MAX_COMPRESSION_RATIO * packed):
        limit = f"{_MAX_COMPRESSION_RATIO} times its size"
        raise InvalidArchiveError(
            f"it unpacks to {format_size(unpacked)} or more, which is over the limit of {limit}"
        )


class Wheel:
    """An open wheel. Creating one checks the size and the paths of its members."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        members = archive.infolist()
        self.size = sum(member.file_size for member in members)
        # Not the sum of the compressed sizes, which counts overlapping members several times.
        ends = (member.header_offset + member.compress_size for member in members)
        check_compression_ratio(packed=max(ends, default=0), unpacked=self.size)
        self._members = {
            _DATA_PREFIX.sub("", member.filename): member
            for member in members
            if not member.filename.endswith("/")
        }
        for path in self._members:
            if path.startswith("/") or ".." in path.split("/"):
                raise InvalidArchiveError(
                    f"its file {path!r} would be installed outside the environment"
                )

    def headers(self, name: str) -> str:
        """Return the headers of the wheel's METADATA."""
        matches = [match for match in map(_METADATA.fullmatch, self._members) if match]
        if len(matches) != 1 or not canonicalize_name(matches[0]["name"]).startswith(name):
            raise InvalidMetadataError(
                f"the wheel must have exactly one .dist-info directory, named for {name}"
            )
        path = matches[0].string
        if self._members[path].file_size > MAX_METADATA:
            raise InvalidMetadataError(f"its metadata is over the limit of {MAX_METADATA >> 20} MB")
        return headers_of(self._read(path, MAX_METADATA))

    def check_scripts(self) -> None:
        """Refuse an entry point for a script that pip cannot install safely."""
        for path in self._members:
            if path.endswith(".dist-info/entry_points.txt"):
                for line in script_lines(self._read(path, MAX_METADATA).decode()):
                    _check_script(line)

    def test(self) -> None:
        """Verify the checksum of every member."""
        if name := self._archive.testzip():
            raise InvalidArchiveError(f"its file {name} has a wrong checksum")

    def sizes_and_checksums(self) -> set[tuple[int, int]]:
        """Return the size and the CRC-32 of each member."""
        return {(member.file_size, member.CRC) for member in self._members.values()}

    def contents(self) -> Contents:
        """Return the paths that the wheel installs, and the versions in its `version.py` files."""
        return contents_of(self._members, lambda path: self._read(path, _MAX_VERSION_FILE))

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


def script_lines(entry_points: str) -> Iterator[str]:
    """Yield the lines of an entry_points.txt that define scripts."""
    section = ""
    for line in map(str.strip, entry_points.splitlines()):
        if line.startswith("["):
            section = line
        elif section in _SCRIPT_SECTIONS and line and not line.startswith(("#", ";")):
            yield line


def _check_script(line: str) -> None:
    """pip writes a script to any path that its name gives, and crashes if it has no function."""
    name, _, target = line.partition("=")
    is_path = "/" in name or "\\" in name or name.strip() in (".", "..")
    if is_path or ":" not in target:
        raise InvalidArchiveError(f"its entry point {line!r} is invalid")


@contextmanager
def open_wheel(source: Path | IO[bytes]) -> Iterator[Wheel]:
    """Open a wheel. Damage that is found while it is open raises InvalidArchiveError."""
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
        raise InvalidArchiveError(f"it is not a valid zip file: {exc}") from None
