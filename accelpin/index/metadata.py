"""Read a wheel's metadata and file list as cheaply as the index allows.

A PEP 658 metadata file is tried first, then Range requests, and then the whole wheel.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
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
from accelpin.network.ranges import RangesNotSupported, RemoteFile
from accelpin.wheel.archive import InvalidArchiveError, Wheel, open_wheel

if TYPE_CHECKING:
    from accelpin.network.response import Response

T = TypeVar("T")


def damaged(url: SafeUrl, exc: Exception) -> OperationError:
    """Return the error for a damaged file. It ends the run: no other version is tried."""
    message = f"{url.display} cannot be used: {exc}"
    hint = "get an undamaged copy of the file, or pin another version"
    return OperationError(error(Code.BAD_ARCHIVE, message, hint=hint))


class WheelReader:
    """Keeps metadata for each file: two wheels of one version can have different dependencies."""

    def __init__(self, client: NetworkClient, downloads: Downloads) -> None:
        self._client = client
        self._downloads = downloads
        self._metadata: Once[CoreMetadata] = Once()
        self._contents: Once[Contents] = Once()

    def metadata(self, file: IndexFile) -> CoreMetadata:
        """Return the wheel's core metadata."""
        return self._metadata.get(file, lambda: parse_metadata(self._headers(file)))

    def contents(self, file: IndexFile) -> Contents:
        """Return the paths that the wheel installs."""
        return self._contents.get(file, lambda: self._read_wheel(file, Wheel.contents))

    def _headers(self, file: IndexFile) -> str:
        # Without a hash, there is no way to know that the URL still has the same file.
        if file.hash is None or file.url.is_local:
            return self._fetch_headers(file)
        cache = self._client.cache
        key = cache.secrets.mask(f"{file.url} {file.hash}")  # the hash identifies the file
        headers: str | None = cache.load("metadata", key)
        if headers is None:
            headers = self._fetch_headers(file)
            if redact(headers) == headers:  # the URL of a dependency may have credentials
                cache.store("metadata", key, headers)
        return headers

    def _fetch_headers(self, file: IndexFile) -> str:
        headers = self._read_metadata_file(file)
        return headers or self._read_wheel(file, lambda wheel: wheel.headers(file.name))

    def _read_metadata_file(self, file: IndexFile) -> str | None:
        """Read the PEP 658 file. Return None if the metadata must come from the wheel itself."""
        if file.metadata_file is None or self._downloads.is_on_disk(file.url, file.hash):
            return None

        def consume(response: Response) -> str | None:
            if response.status != 200:
                return None
            data = response.read(MAX_METADATA)
            if len(data) > MAX_METADATA:
                raise InvalidMetadataError(
                    f"its metadata is over the limit of {MAX_METADATA >> 20} MB"
                )
            if file.metadata_file and file.metadata_file != hashlib.sha256(data).hexdigest():
                return None
            return headers_of(data) if b"Name:" in data else None

        base, question_mark, query = file.url.address.partition("?")
        url = replace(file.url, address=f"{base}.metadata{question_mark}{query}")
        return self._client.get(url, {}, consume)

    def _read_wheel(self, file: IndexFile, read: Callable[[Wheel], T]) -> T:
        try:
            if file.url.is_local and file.url.path.is_file():
                with open_wheel(file.url.path) as wheel:
                    return read(wheel)
            if not self._downloads.is_on_disk(file.url, file.hash):
                try:
                    with open_wheel(self._open_remote(file)) as wheel:
                        return read(wheel)
                except RangesNotSupported:
                    pass
            with open_wheel(self._downloads.get(file.url, file.hash).path) as wheel:
                return read(wheel)
        except (InvalidArchiveError, OSError) as exc:
            raise damaged(file.url, exc) from None

    def _open_remote(self, file: IndexFile) -> IO[bytes]:
        def save(response: Response, body: Iterable[bytes]) -> None:
            self._downloads.save(response, body, url=file.url, expected=file.hash)

        remote = RemoteFile(self._client, file.url, size=file.size, save_whole_file=save)
        return cast("IO[bytes]", remote)
