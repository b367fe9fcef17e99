"""A process of the target interpreter that answers requests, within limits of time and output.

The script gets three file descriptors as arguments. It reads one line of JSON from the first and
replies with one line on the second. If it crashes or gets SIGUSR1, it may write its stack to the
third. Its standard streams are free for the code that it imports.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

from accelpin.models.values import frozen

MAX_OUTPUT = 5_000_000  # bytes, for one request
_KEPT_OUTPUT = 4000
_POLL_SECONDS = 0.1
_STACK_LINE = re.compile(r'^  File "([^<].*)", line (\d+) in (.*)$', re.MULTILINE)


class FailureKind(Enum):
    """The ways in which an import fails."""

    EXCEPTION = "exception"
    EXIT = "exit"  # sys.exit or os._exit
    CRASH = "crash"  # a signal has killed the process
    TIMEOUT = "timeout"
    OUTPUT = "output"  # more than MAX_OUTPUT
    STDIN = "stdin"
    NETWORK = "network"  # it needs the network, which verify blocks


@frozen
class Frame:
    """One line of a traceback."""

    file: str
    line: int
    function: str

    @property
    def is_module_level(self) -> bool:
        return self.function == "<module>"


class WorkerStoppedError(Exception):
    """The process has ended, or was killed, before it replied."""

    def __init__(self, kind: FailureKind, detail: str, frames: Sequence[Frame]) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail  # the signal, the exit status or the limit
        self.frames = tuple(frames)  # outermost first


class Worker:
    """Runs one script. Call `close`, which also kills the processes that the script started."""

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], directory: Path, timeout: float
    ) -> None:
        self.is_running = True
        self._timeout = timeout
        self._script = command[-1]
        self._output = b""
        self._output_size = 0
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            self._stack = ours.enter_context(tempfile.TemporaryFile())
            request_pipe, self._requests = _pipe(reader=theirs, writer=ours)
            self._replies, reply_pipe = _pipe(reader=ours, writer=theirs)
            self._streams, stream_pipe = _pipe(reader=ours, writer=theirs)
            self._selector = ours.enter_context(selectors.DefaultSelector())
            self._selector.register(self._replies, selectors.EVENT_READ)
            self._selector.register(self._streams, selectors.EVENT_READ)
            descriptors = (request_pipe, reply_pipe, self._stack.fileno())
            self._process = subprocess.Popen(
                [*command, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=stream_pipe,
                stderr=stream_pipe,
                pass_fds=descriptors,
                cwd=directory,
                env=environ,
                start_new_session=True,
            )
            self._cleanup = ours.pop_all()

    @property
    def output(self) -> str:
        """The end of what the process printed during the last request."""
        return self._output.decode(errors="replace")

    def ask(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Send a request and wait for its reply. Raises WorkerStoppedError."""
        self._output = b""
        self._output_size = 0
        with contextlib.suppress(BrokenPipeError):  # the loop below finds out why
            os.write(self._requests, json.dumps(request).encode() + b"\n")
        deadline = time.monotonic() + self._timeout
        reply = bytearray()
        while not reply.endswith(b"\n"):
            # The end of a pipe is no proof either way: a child process can keep it open.
            status = self._process.poll()
            has_read = self._read(reply, wait=_POLL_SECONDS if status is None else 0)
            if self._output_size > MAX_OUTPUT:
                raise self._stop(FailureKind.OUTPUT, f"{MAX_OUTPUT // 1_000_000} MB")
            if status is not None and not has_read:
                if status < 0:
                    raise self._stop(FailureKind.CRASH, signal.strsignal(-status) or str(-status))
                raise self._stop(FailureKind.EXIT, str(status))
            if time.monotonic() > deadline:
                raise self._stop(FailureKind.TIMEOUT, f"{self._timeout:g} s")
        answer: dict[str, Any] = json.loads(reply)
        return answer

    def close(self) -> None:
        """Kill the process and its children. A second call does nothing."""
        if not self.is_running:
            return
        self.is_running = False
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)  # a process can be stuck in a driver
        self._cleanup.close()

    def _read(self, reply: bytearray, wait: float) -> bool:
        """Read what has arrived on either pipe, and say whether anything had."""
        events = self._selector.select(wait)
        for key, _ in events:
            data = os.read(key.fd, 1 << 16)
            if not data:
                self._selector.unregister(key.fd)
            elif key.fd == self._replies:
                reply += data
            else:
                self._output = (self._output + data)[-_KEPT_OUTPUT:]
                self._output_size += len(data)
        return bool(events)

    def _stop(self, kind: FailureKind, detail: str) -> WorkerStoppedError:
        if self._process.poll() is None:
            self._process.send_signal(signal.SIGUSR1)
            self._wait_for_stack()
        self._stack.seek(0)
        # faulthandler writes ASCII, with other characters escaped.
        text = self._stack.read().decode("unicode_escape", errors="replace")
        self.close()
        frames = [Frame(file, int(line), name) for file, line, name in _STACK_LINE.findall(text)]
        frames = [frame for frame in reversed(frames) if frame.file != self._script]
        return WorkerStoppedError(kind, detail, frames)

    def _wait_for_stack(self) -> None:
        previous_size = 0
        for _ in range(20):
            time.sleep(0.05)
            size = os.fstat(self._stack.fileno()).st_size
            if size and size == previous_size:
                return
            previous_size = size


def _pipe(*, reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Open a pipe. Each end is closed with its stack."""
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end
