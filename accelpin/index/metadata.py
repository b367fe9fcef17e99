"""A wheel's metadata and listing at the least cost: PEP 658, else Range, else the file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import IO, TYPE_CHECKING, TypeVar, cast

from accelpin.concurrency import Once
from accelpin.models.errors import InvalidMetadataError, OperationError
from accelpin.models.files import Contents, CoreMetadata, IndexFile
from accelpin.models.findings import Code, error
from accelpin.models.metadata import MAX_METADATA, headers_of, parse_metadata
from accelpin.models.urls import SafeUrl, redact
from accelpin.network.client import NetworkClient
from accelpin.network.download import Downloads
from accelpin.network.ranges import NoRanges, RemoteFile
from accelpin.wheel.archive import InvalidArchiveError, Wheel, open_wheel

if TYPE_CHECKING:
    from accelpin.network.http import Response

T = TypeVar("T")


def damaged(url: SafeUrl, problem: Exception) -> OperationError:
    """Word a file that cannot be used. That never leads to another release."""
    message = f"{url.display} cannot be used: {problem}"
    return OperationError(
        error(Code.BAD_ARCHIVE, message, hint="get a sound copy, or pin another release")
    )


class WheelReader:
    """Keeps metadata per file: two wheels of one release can differ in their requirements."""

    def __init__(self, session: NetworkClient, downloads: Downloads) -> None:
        self._session = session
        self._downloads = downloads
        self._metadata: Once[CoreMetadata] = Once()
        self._contents: Once[Contents] = Once()

    def metadata(self, file: IndexFile) -> CoreMetadata:
        return self._metadata.get(file, lambda: parse_metadata(self._headers(file)))

    def contents(self, file: IndexFile) -> Contents:
        return self._contents.get(file, lambda: self._read(file, Wheel.contents))

    def _headers(self, file: IndexFile) -> str:
        # Without a hash, nothing says that the URL still holds the same file.
        key = f"{file.url} {file.hash}" if file.hash and not file.url.is_local else None
        headers: str | None = self._session.cache.load("metadata", key) if key else None
        if headers is None:
            headers = self._sidecar(file) or self._read(file, lambda w: w.headers(file.name))
            if key and redact(headers) == headers:  # a requirement's URL may hold a login
                self._session.cache.store("metadata", key, headers)
        return headers

    def _sidecar(self, file: IndexFile) -> str | None:
        if file.metadata_file is None or self._downloads.at_hand(file.url, file.hash):
            return None

        def consume(response: Response) -> str | None:
            if response.status != 200:
                return None  # advertised but missing: the wheel itself has it
            data = response.read(MAX_METADATA)
            if len(data) > MAX_METADATA:
                raise InvalidMetadataError(
                    f"its metadata is over the limit of {MAX_METADATA >> 20} MB"
                )
            sound = file.metadata_file in ("", hashlib.sha256(data).hexdigest())
            return headers_of(data) if sound and b"Name:" in data else None

        base, mark, query = file.url.address.partition("?")
        url = replace(file.url, address=f"{base}.metadata{mark}{query}")
        return self._session.get(url, {}, consume)

    def _read(self, file: IndexFile, read: Callable[[Wheel], T]) -> T:
        try:
            if file.url.is_local and file.url.path.is_file():
                with open_wheel(file.url.path) as wheel:
                    return read(wheel)
            if not self._downloads.at_hand(file.url, file.hash):
                try:
                    with open_wheel(self._remote(file)) as wheel:
                        return read(wheel)
                except NoRanges:
                    pass
            with open_wheel(self._downloads.get(file.url, file.hash).path) as wheel:
                return read(wheel)
        except (InvalidArchiveError, OSError) as exc:
            raise damaged(file.url, exc) from None

    def _remote(self, file: IndexFile) -> IO[bytes]:
        remote = RemoteFile(
            self._session,
            file.url,
            file.size,
            lambda response, body: self._downloads.keep(response, file.url, file.hash, body),
        )
        return cast("IO[bytes]", remote)
