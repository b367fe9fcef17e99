"""A remote file that zipfile can read with HTTP Range requests."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient
from accelpin.network.partial import NO_COMPRESSION

if TYPE_CHECKING:
    from accelpin.network.response import Response

_BLOCK_SIZE = 1 << 16  # enough for the whole zip directory of most wheels
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")


class RangesNotSupported(Exception):
    """The whole file must be downloaded. If the server has sent it already, it was saved."""


class RemoteFile(io.RawIOBase):
    """Fetches the end of the file at once, and other parts when they are read."""

    def __init__(
        self,
        client: NetworkClient,
        url: SafeUrl,
        *,
        size: int | None,
        save_whole_file: Callable[[Response, Iterable[bytes]], None],
    ) -> None:
        self._client = client
        self._url = url
        self._save_whole_file = save_whole_file
        self._blocks: list[tuple[int, bytes]] = []  # each with its offset
        self._position = 0
        self._size = 0
        if size:
            self._fetch(f"{max(0, size - _BLOCK_SIZE)}-")
        else:
            # Some CDNs refuse a suffix range, so it is used only when the size is unknown.
            self._fetch(f"-{_BLOCK_SIZE}")

    def seekable(self) -> bool:
        """Return True, as zipfile requires."""
        return True

    def tell(self) -> int:
        """Return the current position."""
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Change the position, without a request."""
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = starts[whence] + offset
        if position < 0:
            raise OSError("seek before the start")  # zipfile expects this from a short file
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        """Return the next bytes, and fetch them first if necessary."""
        start = self._position
        stop = self._size if size < 0 else min(self._size, start + size)
        if stop <= start:
            return b""
        data = self._fetched_bytes(start, stop)
        if data is None:
            block_stop = min(self._size, max(stop, start + _BLOCK_SIZE))
            self._fetch(f"{start}-{block_stop - 1}")
            data = self._fetched_bytes(start, stop)
        if data is None:
            raise RangesNotSupported
        self._position = stop
        return data

    def _fetch(self, byte_range: str) -> None:
        headers = {**NO_COMPRESSION, "Range": f"bytes={byte_range}"}
        self._client.get(self._url, headers, self._receive)

    def _receive(self, response: Response) -> None:
        if response.status == 200:
            self._save_whole_file(response, response.chunks())
        match = _CONTENT_RANGE.fullmatch(response.headers.get("content-range", ""))
        if response.status != 206 or match is None or "content-encoding" in response.headers:
            raise RangesNotSupported
        first, last, self._size = map(int, match.groups())
        length = last - first + 1
        data = response.read(length)
        if len(data) != length:
            raise RangesNotSupported
        if length == self._size:
            self._save_whole_file(response, [data])
        self._blocks.append((first, data))

    def _fetched_bytes(self, start: int, stop: int) -> bytes | None:
        for offset, data in self._blocks:
            if offset <= start and stop <= offset + len(data):
                return data[start - offset : stop - offset]
        return None
