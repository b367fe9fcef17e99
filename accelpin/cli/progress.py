"""Spinners and progress bars, for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from accelpin.models.files import IndexFile
from accelpin.models.reporter import Progress
from accelpin.reporting.text import count

_LARGE_FILE = 5_000_000  # bytes from which a download has its own bar


class _Caption(NamedTuple):
    """A spinner's text, which is formatted again each time it is drawn."""

    title: str
    progress: Callable[[], str] | None

    def __str__(self) -> str:
        return f"{self.title}: {self.progress()} so far" if self.progress else self.title


class ProgressDisplay:
    """Shows one display at a time: a step inside another step gets none."""

    def __init__(self, enabled: bool, color: bool) -> None:
        self.enabled = enabled
        self._color = color
        self._is_active = False

    @contextmanager
    def spinner(self, title: str, progress: Callable[[], str] | None) -> Iterator[None]:
        with self._display(with_bars=False) as display:
            if display:
                display.add_task(_Caption(title, progress), total=None)
            yield

    @contextmanager
    def downloads(self, files: Sequence[IndexFile]) -> Iterator[Callable[[IndexFile], Progress]]:
        """Show one bar for all files, and one for each large file while it downloads."""
        with self._display(with_bars=True) as display:
            if display is None:
                yield lambda file: lambda done, size: None
                return
            title = f"Downloading and inspecting {count(len(files), 'file')}"
            overall = display.add_task(title, total=None)
            received: dict[IndexFile, int] = {}
            bars: dict[IndexFile, Any] = {}

            def advance(file: IndexFile, done: int, size: int | None) -> None:
                display.advance(overall, done - received.get(file, 0))
                received[file] = done
                if size and size >= _LARGE_FILE:
                    if file not in bars:
                        bars[file] = display.add_task(f"  {file.name}", total=size)
                    display.update(bars[file], completed=done, visible=done < size)

            yield lambda file: partial(advance, file)

    @contextmanager
    def _display(self, with_bars: bool) -> Iterator[Any]:
        if not self.enabled or self._is_active:
            yield None
            return
        from rich import console, progress  # slow to import, and only a terminal needs it

        columns = [
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
        ]
        if with_bars:
            columns += [
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
            ]
        terminal = console.Console(stderr=True, no_color=not self._color)
        self._is_active = True
        try:
            with progress.Progress(*columns, console=terminal, transient=True) as display:
                yield display
        finally:
            self._is_active = False
