"""The terminal: results on stdout, everything else on stderr."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from accelpin.cli.hints import ENVIRONMENT_OPTIONS, with_options
from accelpin.cli.progress import ProgressDisplay
from accelpin.config.arguments import Arguments
from accelpin.config.commands import Command
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.files import IndexFile
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Fix, FixKind, Severity
from accelpin.models.reporter import Milestone, Progress, Reporter
from accelpin.models.requirements import Option
from accelpin.models.rules import Platform
from accelpin.models.secrets import Secrets
from accelpin.models.target import PROJECT_VENV, TargetPython
from accelpin.reporting.grouping import grouped
from accelpin.reporting.text import adapted_lines, clean, finding_lines, platform_line

# The least verbosity at which something is shown. Each -v adds one, and each -q takes one away.
ALWAYS = -99
IMPORTANT = -1
NORMAL = 0
VERBOSE = 1

_LEVELS = {Severity.ERROR: ALWAYS, Severity.WARNING: IMPORTANT, Severity.NOTE: NORMAL}
_COLORS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "36"}
_HEADLINE = re.compile(r"^(error|warning|note)\[[\w-]+\]", re.MULTILINE)
_ABOUT_LOCKS = (Code.STALE_LOCK, Code.LOCK_MISMATCH, Code.UNLOCKABLE)
_STATES = {
    Milestone.INSTALLED: "The install was complete.",
    Milestone.ROLLBACK_PENDING: "The environment is not restored yet; the next run restores it.",
    Milestone.UNDO_STARTED: "The undo was interrupted; the next run finishes it.",
    Milestone.UNDONE: "The undo was complete.",
}


class Console(Reporter):
    """Prints results and progress, with credentials masked and control characters escaped."""

    def __init__(
        self,
        environ: Mapping[str, str],
        secrets: Secrets,
        *,
        color: bool = True,
        is_guarded: bool = False,
    ) -> None:
        super().__init__()
        self._out = sys.stdout
        self._err = sys.stderr
        self._secrets = secrets
        is_terminal = self._err.isatty() and environ.get("TERM") != "dumb"
        self._color = color and is_terminal and not environ.get("NO_COLOR")
        self._progress = ProgressDisplay(enabled=is_terminal, color=self._color)
        self._log_path: str | None = None  # this file gets everything, at any verbosity
        self._environment_state = ""
        self._offers_adapt = False
        self._is_guarded = is_guarded
        self._environment_options: Sequence[Option] = ()
        self._other_projects_venv: Sequence[Option] = ()  # --python, for `setup DIRECTORY`
        self.verbosity = NORMAL
        self.header_level = NORMAL  # of the lines that name the platform and the target

    def configure(self, command: Command, arguments: Arguments) -> None:
        """Apply a command's output options."""
        self.verbosity = len(arguments.all("verbose", "debug")) - len(arguments.all("quiet"))
        if self.verbosity < NORMAL:
            self.hide_progress()
        self._environment_state = command.on_failure
        self._environment_options = arguments.all(*ENVIRONMENT_OPTIONS)
        self._offers_adapt = {"adapt", "requirement"} <= {spec.name for spec in command.specs}
        if path := arguments.last("log"):
            open(path, "a").close()  # so that a wrong path is an error now, and only once
            self._log_path = path

    def print(self, lines: Iterable[str]) -> None:
        """Print lines of the result on stdout."""
        text = self._clean(lines)
        self._log(text)
        self.print_document(self._colored(text) if self._out.isatty() else text)

    def print_document(self, text: str) -> None:
        """Print text that its own format has escaped, such as JSON."""
        self._out.write(self._secrets.mask(text))
        self._out.flush()

    def message(self, lines: Iterable[str], level: int = NORMAL) -> None:
        """Print lines on stderr."""
        text = self._clean(lines)
        self._log(text)
        if self.verbosity >= level:
            self._err.write(self._colored(text))

    def important(self, line: str) -> None:
        self.message([line], IMPORTANT)

    def confirm(self, question: str) -> bool:
        self._err.write(f"{question} [y/N] ")
        self._err.flush()
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def is_shown(self, finding: Finding) -> bool:
        return self.verbosity >= self._level(finding)

    def hint(self, text: str) -> str:
        """Return a hint whose commands act on the environment of this run."""
        text = with_options(text, self._environment_options)
        return with_options(text, self._other_projects_venv, skipped=("setup",))

    def with_hints(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return findings whose hints act on the environment of this run."""
        return [replace(f, hint=self.hint(f.hint)) if f.hint else f for f in findings]

    def show_environment_state(self) -> None:
        """After a failure, say whether the environment has changed."""
        if self._environment_state:
            self.important(self._environment_state)

    # What operations report:

    def show(self, findings: Sequence[Finding]) -> None:
        changes = [finding.change for finding in findings if finding.change]
        if changes:
            self.message(adapted_lines(changes), IMPORTANT)
        for finding in self.with_hints(grouped([f for f in findings if not f.change])):
            self.message(finding_lines(finding), self._level(finding))

    def report_failure(self, error: AccelpinError) -> None:
        """Each refusal says whether --adapt would help."""
        findings = []
        for finding in error.findings:
            is_refusal = isinstance(error, PolicyError) and finding.is_error
            if (
                self._offers_adapt
                and is_refusal
                and not finding.fix
                and finding.code not in _ABOUT_LOCKS
            ):
                finding = replace(finding, fix=Fix(FixKind.NONE, "--adapt cannot fix this"))
            findings.append(finding)
        self.report(*findings)

    def starting(self, platform: Platform | None, target: TargetPython, is_cross: bool) -> None:
        interpreter = f"{target.python} (Python {target.version}, {target.chosen_by})"
        venv = os.path.relpath(target.prefix) if target.chosen_by == PROJECT_VENV else None
        if venv and os.path.dirname(venv):
            self._other_projects_venv = [Option("python", venv, COMMAND_LINE)]
        lines = [platform_line(platform)] if platform else []
        lines.append(f"Target: {target.title if is_cross else interpreter}")
        self.message(lines, self.header_level)

    def waiting_for_lock(self, holder: str, site: Path) -> None:
        self.important(f"Waiting for {holder}, which is changing {site}")

    def reached(self, milestone: Milestone) -> None:
        self._environment_state = _STATES[milestone]

    def info(self, message: str) -> None:
        self.message([message])

    def tool_output(self, text: str) -> None:
        self.message(text.splitlines(), VERBOSE)

    def install_report(self, document: str) -> None:
        self.print_document(document)

    def hide_progress(self) -> None:
        self._progress.enabled = False

    def activity(
        self, title: str, progress: Callable[[], str] | None = None
    ) -> AbstractContextManager[None]:
        return self._progress.spinner(clean(self._secrets.mask(title)), progress)

    def downloading(
        self, files: Sequence[IndexFile]
    ) -> AbstractContextManager[Callable[[IndexFile], Progress]]:
        return self._progress.downloads(files)

    def _level(self, finding: Finding) -> int:
        # The guard's options are meant for every install, and most installs need only some.
        is_about_unused_option = finding.code is Code.USAGE and not finding.is_error
        if finding.is_repeat or (self._is_guarded and is_about_unused_option):
            return VERBOSE
        return _LEVELS[finding.severity]

    def _clean(self, lines: Iterable[str]) -> str:
        return "".join(f"{clean(self._secrets.mask(line))}\n" for line in lines)

    def _colored(self, text: str) -> str:
        def paint(match: re.Match[str]) -> str:
            return f"\033[{_COLORS[Severity(match[1])]}m{match[0]}\033[0m"

        return _HEADLINE.sub(paint, text) if self._color else text

    def _log(self, text: str) -> None:
        if self._log_path:
            with open(self._log_path, "a", encoding="utf-8") as stream:
                stream.write(text)
