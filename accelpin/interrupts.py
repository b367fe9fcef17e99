"""A terminal that goes away, as when ssh is dropped."""

from __future__ import annotations

import os
import select
import signal


def treat_as_sigterm() -> None:
    """Whatever answers or puts off SIGTERM does so for SIGHUP too, unless under nohup."""
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _hang_up)


def _hang_up(number: int, frame: object) -> None:
    # The kernel and the shell each send one, and the second must not cut the tidying short.
    signal.signal(signal.SIGHUP, lambda number, frame: None)
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLOUT)
    for descriptor, events in outputs.poll(0):
        if events & (select.POLLHUP | select.POLLERR):  # every write would fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    signal.raise_signal(signal.SIGTERM)
