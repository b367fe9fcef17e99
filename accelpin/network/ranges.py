"""A remote file that zipfile can read, a Range request at a time."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient
from accelpin.network.partial import IDENTITY

if TYPE_CHECKING:
    from accelpin.network.http import Response

_BLOCK = 1 << 16  # the whole directory of most wheels


class NoRanges(Exception):
    """The file has to be read whole. If the server has sent it already, it was kept."""


class RemoteFile(io.RawIOBase):
    def __init__(
        self,
        session: NetworkClient,
        url: SafeUrl,
        size: int | None,
        keep: Callable[[Response, Iterable[bytes]], None],
    ) -> None:
        self._session, self._url, self._keep = session, url, keep
        self._pieces: list[tuple[int, bytes]] = []
        self._position = 0
        self._size = 0
        # Some CDNs refuse a suffix range, so it is used only when the size is unknown.
        self._fetch(f"{max(0, size - _BLOCK)}-" if size else f"-{_BLOCK}")

    def _fetch(self, span: str) -> None:
        def consume(response: Response) -> None:
            if response.status == 200:
                self._keep(response, response.chunks())
            match = re.fullmatch(
                r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("content-range", "")
            )
            if response.status != 206 or match is None or "content-encoding" in response.headers:
                raise NoRanges
            first, last, self._size = map(int, match.groups())
            data = response.read(last - first + 1)
            if len(data) != last - first + 1:
                raise NoRanges
            if len(data) == self._size:
                self._keep(response, [data])
            self._pieces.append((first, data))

        self._session.get(self._url, {**IDENTITY, "Range": f"bytes={span}"}, consume)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start")  # zipfile expects this of a short file
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(self._size, start + size)
        if stop <= start:
            return b""
        if self._held(start, stop) is None:
            self._fetch(f"{start}-{min(self._size, max(stop, start + _BLOCK)) - 1}")
        data = self._held(start, stop)
        if data is None:
            raise NoRanges
        self._position = stop
        return data

    def _held(self, start: int, stop: int) -> bytes | None:
        for first, data in self._pieces:
            if first <= start and stop <= first + len(data):
                return data[start - first : stop - first]
        return None
