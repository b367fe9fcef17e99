"""Work that is done once, by whichever thread gets to it first."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Remembers each key's result, or its exception."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        future = self._futures.get(key)
        if future is None:
            mine: Future[T] = Future()
            future = self._futures.setdefault(key, mine)
            if future is mine:
                _fulfil(mine, compute)
        return future.result()


def _fulfil(future: Future[T], compute: Callable[[], T]) -> None:
    try:
        future.set_result(compute())
    except BaseException as exc:  # raised again by result(), in each thread that asks
        future.set_exception(exc)


def in_background(compute: Callable[[], T]) -> Future[T]:
    """Start one task on a thread of its own or, where threads are rationed, do it now."""
    future: Future[T] = Future()
    try:
        threading.Thread(target=_fulfil, args=(future, compute), daemon=True).start()
    except RuntimeError:
        _fulfil(future, compute)
    return future


class Workers:
    """A thread pool that, unlike the standard one, never holds up Ctrl-C or the exit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._submitted = 0
        self._started = 0
        self._closed = False
        self._lock = threading.Lock()
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._queue.put(lambda: _fulfil(future, task))
        self._submitted += 1
        self.grow(self._most)
        return future

    def grow(self, most: int) -> None:
        """Allow that many threads. With none, the tasks wait."""
        self._most = max(self._most, most)
        while self._started < min(most, self._submitted) and not self._closed:
            with self._lock:
                self._started += 1
            # Where threads are rationed, those that have started do the work.
            with contextlib.suppress(*([RuntimeError] if self._started > 1 else [])):
                threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        """Drop what has not started."""
        with self._lock:
            self._closed = True
            for _ in range(self._started):
                self._queue.put(None)

    def _work(self) -> None:
        while (task := self._queue.get()) and not self._closed:
            task()
