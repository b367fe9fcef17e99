"""Threads that never delay Ctrl-C or the exit, and results that threads share."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Computes the result for each key only once, and remembers it or its exception."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the key's result. The first thread to ask computes it, and the others wait."""
        future = self._futures.get(key)
        if future is None:
            new_future: Future[T] = Future()
            future = self._futures.setdefault(key, new_future)
            if future is new_future:
                _run_into(new_future, compute)
        return future.result()


def _run_into(future: Future[T], compute: Callable[[], T]) -> None:
    try:
        future.set_result(compute())
    except BaseException as exc:  # raised again by result(), in each thread that asks
        future.set_exception(exc)


def in_background(compute: Callable[[], T]) -> Future[T]:
    """Run a task on a new thread. If the system allows no more threads, run it on this one."""
    future: Future[T] = Future()
    try:
        threading.Thread(target=_run_into, args=(future, compute), daemon=True).start()
    except RuntimeError:
        _run_into(future, compute)
    return future


class Workers:
    """A thread pool that, unlike the standard one, never delays Ctrl-C or the exit."""

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        self._submitted = 0
        self._started = 0
        self._closed = False
        self._lock = threading.Lock()
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queue a task, and start another thread if the limit allows it."""
        future: Future[T] = Future()
        self._queue.put(lambda: _run_into(future, task))
        self._submitted += 1
        self.grow(self._max_threads)
        return future

    def grow(self, max_threads: int) -> None:
        """Raise the limit on threads. While the limit is 0, tasks only wait in the queue."""
        self._max_threads = max(self._max_threads, max_threads)
        while self._started < min(max_threads, self._submitted) and not self._closed:
            with self._lock:
                self._started += 1
            try:
                threading.Thread(target=self._work, daemon=True).start()
            except RuntimeError:
                # The system allows no more threads. Those that have started do the work.
                if self._started == 1:
                    raise

    def close(self) -> None:
        """Drop the tasks that have not started, and let the threads end."""
        with self._lock:
            self._closed = True
            for _ in range(self._started):
                self._queue.put(None)

    def _work(self) -> None:
        while True:
            task = self._queue.get()
            if task is None or self._closed:
                return
            task()
