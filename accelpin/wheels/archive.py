"""A wheel, on disk or behind Range requests."""

from __future__ import annotations

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from packaging.utils import canonicalize_name

from accelpin.model.errors import BadMetadata
from accelpin.model.files import Contents, Library
from accelpin.model.metadata import MAX_METADATA, headers_of
from accelpin.wheels.contents import contents_of, is_library

_METADATA = re.compile(r"([^/]+?)(?:-\d[^/]*)?\.dist-info/METADATA")
_DATA_PREFIX = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


class BadArchive(Exception):
    """The file is damaged, or is not what its name says."""


class Wheel:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {
            _DATA_PREFIX.sub("", member.filename): member
            for member in archive.infolist()
            if not member.filename.endswith("/")
        }
        for path in self._members:
            if path.startswith("/") or ".." in path.split("/"):
                raise BadArchive(f"its member {path!r} would land outside the environment")

    def headers(self, name: str) -> str:
        """Return the headers of the wheel's METADATA."""
        found = [match for path in self._members if (match := _METADATA.fullmatch(path))]
        if len(found) != 1 or not canonicalize_name(found[0][1]).startswith(name):
            raise BadMetadata(f"it does not have exactly one dist-info folder, named for {name}")
        if self._members[found[0][0]].file_size > MAX_METADATA:
            raise BadMetadata(f"its metadata is over the limit of {MAX_METADATA >> 20} MB")
        return headers_of(self._read(found[0][0], MAX_METADATA))

    def contents(self) -> Contents:
        return contents_of(self._members, lambda path: self._read(path, 1 << 16))

    def libraries(self, scratch: Path) -> list[Library]:
        """Read each library from a copy: seeking inside a deflated member is 25 times slower."""
        paths = list(filter(is_library, self._members))
        if not paths:
            return []
        from accelpin.wheels.elf import read_library  # pyelftools is slow to import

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
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as problem:
        raise BadArchive(f"it is not a sound zip file: {problem}") from None
