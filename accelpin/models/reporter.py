"""How an operation reports progress while it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from pathlib import Path
from typing import Optional

from accelpin.models.errors import AccelpinError
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding
from accelpin.models.rules import Platform
from accelpin.models.target import TargetPython

Progress = Callable[[int, Optional[int]], None]  # the bytes so far, and the total if known


class Milestone(Enum):
    """How far a change to the environment has come. It is shown if the run ends early."""

    INSTALLED = "installed"
    ROLLBACK_PENDING = "rollback pending"
    UNDO_STARTED = "undo started"
    UNDONE = "undone"


class Reporter:
    """Shows nothing, and keeps the findings. The command line's console is a subclass."""

    def __init__(self) -> None:
        self._findings: dict[Finding, object] = {}

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Everything that was reported, in order and without repeats."""
        return tuple(self._findings)

    def report(self, *findings: Finding) -> None:
        """Keep findings and show the new ones. Any thread may call this."""
        new = []
        for finding in findings:
            token = object()  # `setdefault` is atomic, so only one thread stores its token
            if self._findings.setdefault(finding, token) is token:
                new.append(finding)
        self.show(new)

    def show(self, findings: Sequence[Finding]) -> None:
        """Called with findings that were not reported before."""

    def report_failure(self, error: AccelpinError) -> None:
        """Report the error that has ended a run, or one independent part of it."""
        self.report(*error.findings)

    def starting(self, platform: Platform | None, target: TargetPython, is_cross: bool) -> None:
        """Called once the target is known. `is_cross` means that it is another machine."""

    def waiting_for_lock(self, holder: str, site: Path) -> None:
        """Called when another process is changing the environment."""

    def reached(self, milestone: Milestone) -> None:
        """Called as a change to the environment proceeds."""

    def info(self, message: str) -> None:
        """Called with a line that is worth showing even without a terminal."""

    def tool_output(self, text: str) -> None:
        """Called with the output of pip or of a build backend that has succeeded."""

    def install_report(self, document: str) -> None:
        """Called with the JSON of `--report -`, before the environment is changed."""

    def hide_progress(self) -> None:
        """Called when an option or pip's configuration turns progress displays off."""

    def activity(
        self, title: str, progress: Callable[[], str] | None = None
    ) -> AbstractContextManager[None]:
        """Wrap a step that may be slow."""
        return nullcontext()

    def downloading(
        self, files: Sequence[IndexFile]
    ) -> AbstractContextManager[Callable[[IndexFile], Progress]]:
        """Wrap the download of some files. Yields a function that gives each file's callback."""
        return nullcontext(lambda file: lambda done, total: None)


class FindingCollector(Reporter):
    """Keeps findings for a report of its own, and passes progress on to another reporter."""

    def __init__(self, parent: Reporter) -> None:
        super().__init__()
        self._parent = parent

    def report(self, *findings: Finding) -> None:
        for finding in findings:
            if finding.code is Code.SLOW_SOURCE:  # useful only while the user is waiting
                self._parent.report(finding)
            else:
                super().report(finding)

    def info(self, message: str) -> None:
        self._parent.info(message)

    def tool_output(self, text: str) -> None:
        self._parent.tool_output(text)

    def hide_progress(self) -> None:
        self._parent.hide_progress()

    def activity(
        self, title: str, progress: Callable[[], str] | None = None
    ) -> AbstractContextManager[None]:
        return self._parent.activity(title, progress)
