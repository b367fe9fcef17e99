"""The console script, and `python -m accelpin`."""

import contextlib
import gc
import io
import os
import signal
import sys

from accelpin import interrupts as hangup

INTERRUPTED = 130
_M_ARENA_MAX = -8


def _tune_memory() -> None:
    # A run makes many objects, and few that are garbage in cycles.
    gc.set_threshold(200_000, 50, 50)
    # glibc would give each thread a heap of its own, which stays as large as its largest page.
    with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def run() -> None:
    _tune_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to end builds and tidy up
    hangup.treat_as_sigterm()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from accelpin.cli.main import main  # here, so that an early Ctrl-C has no traceback

        arguments = sys.argv[1:]
        if handed_over := os.environ.pop("ACCELPIN_HANDOVER", None):  # by the guard
            import json

            arguments = json.loads(handed_over)
        status = main(arguments, os.environ)
        gc.freeze()  # or the exit would walk through all of them
        sys.exit(status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    run()
