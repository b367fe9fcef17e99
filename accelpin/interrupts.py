"""Handle Ctrl-C, SIGTERM, and the SIGHUP of a closed terminal."""

from __future__ import annotations

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit status


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Raise KeyboardInterrupt only when the block ends, or when the yielded function is called."""
    received: list[int] = []

    def raise_if_interrupted() -> None:
        if received:
            raise KeyboardInterrupt

    def remember(number: int, frame: object) -> None:
        received.append(number)

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # only it can set a handler
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, remember)
    try:
        yield raise_if_interrupted
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    raise_if_interrupted()


def treat_sighup_as_sigterm() -> None:
    """Handle SIGHUP in the same way as SIGTERM, unless it is ignored, as under nohup."""
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _on_hangup)


def _on_hangup(number: int, frame: object) -> None:
    # The kernel and the shell each send a SIGHUP. The second must not interrupt the clean-up.
    signal.signal(signal.SIGHUP, lambda number, frame: None)
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLOUT)
    for descriptor, events in outputs.poll(0):
        if events & (select.POLLHUP | select.POLLERR):  # every write would fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    signal.raise_signal(signal.SIGTERM)
