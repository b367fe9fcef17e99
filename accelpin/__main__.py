"""The console script, and `python -m accelpin`."""

import os
import sys

# The guard runs this file by its path, and Python then puts this directory first on sys.path.
# There, a subpackage such as `wheel` or `build` would hide the top-level module of the same name.
if __name__ == "__main__":
    _directory = os.path.dirname(os.path.realpath(__file__))
    if os.path.realpath(sys.path[0]) == _directory:  # not so with -m, -P or -I
        del sys.path[0]

import atexit
import contextlib
import gc
import io
import signal

from accelpin import interrupts

INTERRUPTED = 130
_M_ARENA_MAX = -8


def _tune_memory() -> None:
    # A run creates many objects, but few reference cycles for the collector to find.
    gc.set_threshold(200_000, 50, 50)
    # glibc gives each thread its own heap, which stays as large as the largest index page that
    # the thread has parsed. One shared heap needs much less memory.
    with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _exit(status: int) -> None:
    """Exit without freeing each object, which would take a tenth of the time of a warm lock."""
    if not (sys.getprofile() or sys.gettrace()):  # such a tool has yet to write its report
        with contextlib.suppress(OSError, ValueError, AttributeError):  # left to the normal exit
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
    sys.exit(status)


def run() -> None:
    """Set up the process, run the command line and exit with its status."""
    _tune_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to stop builds and clean up
    interrupts.treat_sighup_as_sigterm()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from accelpin.cli.main import main  # here, so that an early Ctrl-C has no traceback

        arguments = sys.argv[1:]
        if guard_arguments := os.environ.pop("ACCELPIN_HANDOVER", None):  # set by the guard
            import json

            arguments = json.loads(guard_arguments)
        _exit(main(arguments, os.environ, is_guarded=bool(guard_arguments)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    run()
