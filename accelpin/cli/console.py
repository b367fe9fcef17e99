"""The terminal: data on stdout, everything else on stderr."""

from __future__ import annotations

import io
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, Fix, FixKind, Severity
from accelpin.reporting.text import adapted_lines, clean, count, finding_lines

_COLOURS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "36"}
_HEADLINE = re.compile(r"^(error|warning|note)\[[\w-]+\]", re.MULTILINE)
_ABOUT_LOCKS = (Code.STALE_LOCK, Code.LOCK_MISMATCH, Code.UNLOCKABLE)
_BIG = 5_000_000  # bytes from which a download has a bar of its own


class _Caption(NamedTuple):
    """Worded anew each time that it is drawn."""

    what: str
    so_far: Callable[[], str] | None

    def __str__(self) -> str:
        return f"{self.what}: {self.so_far()} so far" if self.so_far else self.what


class Console:
    """A `silent` one prints nothing, and still keeps what it was told."""

    def __init__(self, environ: Mapping[str, str], silent: bool = False) -> None:
        self._out, self._err = (io.StringIO(),) * 2 if silent else (sys.stdout, sys.stderr)
        interactive = self._err.isatty() and environ.get("TERM") != "dumb"
        self.silent = silent
        self.verbosity = 0
        self.colour = interactive and not environ.get("NO_COLOR")
        self.animate = interactive
        self.told: dict[Finding, object] = {}  # in order, each once, from any thread
        self.state = ""  # of the environment, to be said if the run ends badly
        self.offers_adapt = False
        self.log: str | None = None  # a file that gets everything, at any verbosity
        self._live = False
        self._collected: list[Finding] | None = None

    def data(self, lines: Iterable[str]) -> None:
        text = "".join(f"{clean(line)}\n" for line in lines)
        self._log(text)
        self.document(self._coloured(text) if self._out.isatty() else text)

    def document(self, text: str) -> None:
        """Print what its own format has made safe."""
        self._out.write(text)
        self._out.flush()

    def _coloured(self, text: str) -> str:
        def paint(match: re.Match[str]) -> str:
            return f"\033[{_COLOURS[Severity(match[1])]}m{match[0]}\033[0m"

        return _HEADLINE.sub(paint, text) if self.colour else text

    @contextmanager
    def collecting(self) -> Iterator[list[Finding]]:
        """Gather findings for a report, in place of printing them."""
        collected: list[Finding] = []
        self._collected = collected
        try:
            yield collected
        finally:
            self._collected = None

    def say(self, *lines: str, level: int = 0) -> None:
        """Print at this verbosity or above: -1 survives one -q, and 1 takes a -v."""
        text = "".join(f"{clean(line)}\n" for line in lines)
        self._log(text)
        if self.verbosity >= level:
            self._err.write(text)

    def _log(self, text: str) -> None:
        if self.log:
            with open(self.log, "a", encoding="utf-8") as stream:
                stream.write(text)

    def fail(self, problem: AccelpinError) -> None:
        """Print why a run has ended. Each refusal says whether --adapt would get past it."""
        none = Fix(FixKind.NONE, "--adapt cannot get past this")
        offered = self.offers_adapt and isinstance(problem, PolicyError)
        table = [finding for finding in problem.findings if finding.code is Code.ADAPTED]
        self.tell(*table)
        for finding in (finding for finding in problem.findings if finding not in table):
            is_open = offered and finding.is_error and finding.code not in _ABOUT_LOCKS
            self.tell(replace(finding, fix=finding.fix or none) if is_open else finding)

    def shows(self, finding: Finding) -> bool:
        return finding.is_error or self.verbosity >= -(finding.severity is Severity.WARNING)

    def tell(self, *findings: Finding) -> None:
        """Print findings and keep them for the report. Errors are never silenced."""
        # Those from a lock have no details, and read as notes.
        table = [f for f in findings if f.code is Code.ADAPTED and f.details]
        if table and self._collected is None:
            self.say(*adapted_lines(table), level=-1)
            self.told.update(dict.fromkeys(table, self))
        for finding in findings:
            if self._collected is not None and finding.code is not Code.SLOW_SOURCE:
                self._collected.append(finding)
                continue
            mine = object()
            if self.told.setdefault(finding, mine) is not mine:
                continue
            text = "".join(f"{clean(line)}\n" for line in finding_lines(finding))
            self._log(text)
            if self.shows(finding):
                self._err.write(self._coloured(text))

    @contextmanager
    def shield(self) -> Iterator[Callable[[], None]]:
        """Put off interrupts to the end, or until the function that is yielded is called."""
        asked: list[int] = []

        def check() -> None:
            if asked:
                raise KeyboardInterrupt

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        handlers = {
            n: signal.signal(n, lambda number, frame: asked.append(number)) for n in numbers
        }
        try:
            yield check
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        check()

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        """Name a slow step, also where there is no terminal."""
        self.say(what)
        with self.busy(what):
            yield

    @contextmanager
    def busy(self, what: str, so_far: Callable[[], str] | None = None) -> Iterator[None]:
        """Show a spinner on a terminal."""
        with self._display(bars=False) as display:
            if display:
                display.add_task(_Caption(clean(what), so_far), total=None)
            yield

    @contextmanager
    def downloads(
        self, files: Sequence[IndexFile]
    ) -> Iterator[Callable[[IndexFile], Callable[[int, int | None], None]]]:
        """Show one bar for all files on a terminal, and one for each large file in flight."""
        with self._display(bars=True) as display:
            if display is None:
                yield lambda file: lambda done, size: None
                return
            total = display.add_task(
                f"Fetching and inspecting {count(len(files), 'file')}", total=None
            )
            done_of: dict[IndexFile, int] = {}
            bars: dict[IndexFile, Any] = {}

            def advance(file: IndexFile, done: int, size: int | None) -> None:
                display.advance(total, done - done_of.get(file, 0))
                done_of[file] = done
                if size and size >= _BIG:
                    if file not in bars:
                        bars[file] = display.add_task(f"  {file.name}", total=size)
                    display.update(bars[file], completed=done, visible=done < size)

            yield lambda file: partial(advance, file)

    @contextmanager
    def _display(self, bars: bool) -> Iterator[Any]:
        if not self.animate or self.verbosity < 0 or self._live:
            yield None
            return
        from rich import console, progress  # slow to import, and only a terminal needs it

        columns = [
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
        ]
        if bars:
            columns += [
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
            ]
        terminal = console.Console(stderr=True, no_color=not self.colour)
        self._live = True
        try:
            with progress.Progress(*columns, console=terminal, transient=True) as display:
                yield display
        finally:
            self._live = False
