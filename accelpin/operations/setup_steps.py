"""The installs of one `setup`. Each can be taken back, and `undo` takes back all of them."""

from __future__ import annotations

import glob
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from accelpin.config.options import Options
from accelpin.install.journal import Journal
from accelpin.install.series import Series
from accelpin.interrupts import deferred_interrupts
from accelpin.models.errors import AccelpinError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.plan import Action, Plan, PlanStep
from accelpin.models.reporter import FindingCollector, Milestone, Progress, Reporter
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl
from accelpin.models.values import entity
from accelpin.operations.install import InstallResult, apply_plan, check_report_path, plan_install
from accelpin.operations.resolve import resolve_inputs
from accelpin.resolution.problem import Problem
from accelpin.session import Session


@entity
class Step:
    """One install."""

    options: Options
    result: InstallResult
    problem: Problem

    @property
    def changes(self) -> list[PlanStep]:
        return [step for step in self.result.plan.steps if step.is_change]


class _StepReporter(FindingCollector):
    """A step may be taken back, so its findings wait for the final report."""

    def reached(self, milestone: Milestone) -> None:
        if milestone is not Milestone.INSTALLED:
            self._parent.reached(milestone)

    def install_report(self, document: str) -> None:
        self._parent.install_report(document)

    def downloading(
        self, files: Sequence[IndexFile]
    ) -> AbstractContextManager[Callable[[IndexFile], Progress]]:
        return self._parent.downloading(files)


class Steps:
    """Runs installs in one session, which holds the environment's lock throughout."""

    def __init__(self, session: Session, directory: str) -> None:
        self.kept: list[Step] = []
        self._session = session
        self._directory = directory
        self._id = uuid.uuid4().hex
        self._journal = Journal(session.destination.site, session.destination.sites)

    def session_for(self, options: Options, reporter: Reporter | None = None) -> Session:
        """Return the session with these options, and with what is installed at this moment."""
        runtime = replace(self._session.runtime, reporter=reporter or Reporter())
        return self._session.with_inputs(runtime, options)

    def install(
        self,
        options: Options,
        *,
        keeps_directories: bool,
        files: Mapping[str, str] | None = None,
        is_acceptable: Callable[[Plan], bool] = lambda plan: True,
    ) -> Step | None:
        """Install, and write `files` into the site directory too. Raises AccelpinError.

        With `keeps_directories`, a local project that is installed already is not built again.
        Returns None if the plan is not acceptable.
        """
        check_report_path(options.install.report)
        reporter = _StepReporter(self._session.reporter)
        session = self.session_for(options, reporter)
        try:
            with _without_new_egg_info(self._directory):
                resolved = resolve_inputs(session)
                plan = plan_install(session, resolved)
                if keeps_directories:
                    plan = replace(plan, steps=tuple(map(_keeping_directory, plan.steps)))
                if not is_acceptable(plan):
                    return None
                series = Series(self._id, files or {})
                result = apply_plan(session, resolved.repository, plan, series)
        except AccelpinError as exc:
            exc.findings = tuple(dict.fromkeys((*reporter.findings, *exc.findings)))
            raise
        step = Step(options, result, resolved.repository.problem)
        self.kept.append(step)
        return step

    def take_back(self) -> None:
        """Undo the last step."""
        if self.kept.pop().changes and self._session.will_change:
            with deferred_interrupts():
                self._journal.undo()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back every step if the block fails or is interrupted."""
        try:
            yield
        except BaseException:
            with deferred_interrupts():
                while self.kept and not self._journal.is_pending:
                    self.take_back()
            raise
        self._finish()

    @property
    def undo_size(self) -> int:
        """The bytes that are kept to undo these steps."""
        return sum(self._journal.undo_sizes().values()) if self._has_changed else 0

    @property
    def _has_changed(self) -> bool:
        return self._session.will_change and any(step.changes for step in self.kept)

    def _finish(self) -> None:
        """Keep for `undo` what these steps have replaced, and nothing from before them."""
        if self._has_changed:
            with deferred_interrupts():
                if self._session.layers.settings.no_undo:
                    self._journal.forget()
                else:
                    self._journal.forget_earlier()
                self._session.reporter.reached(Milestone.INSTALLED)


def installed_from(package: InstalledPackage, directory: str | os.PathLike[str]) -> bool:
    """Say whether a package was installed from a directory."""
    origin = package.direct_url or {}
    if "dir_info" not in origin:
        return False
    url = SafeUrl.from_location(str(origin.get("url")))
    return url.is_local and os.path.realpath(url.path) == os.path.realpath(directory)


def _keeping_directory(step: PlanStep) -> PlanStep:
    file = step.package.file if step.package else None
    if file is None or step.old is None or file.version != step.old.version:
        return step
    origin = step.old.direct_url or {}
    is_same = file.kind is FileKind.DIRECTORY and installed_from(step.old, file.url.path)
    if file.kind is FileKind.GIT and file.direct and file.direct.editable:
        is_same = "dir_info" in origin  # its checkout
    return replace(step, action=Action.KEEP) if is_same else step


@contextmanager
def _without_new_egg_info(directory: str) -> Iterator[None]:
    """setuptools leaves this directory in the project, although an editable install ignores it."""

    def find() -> set[str]:
        patterns = ("*.egg-info", "*/*.egg-info")
        root = glob.escape(directory)
        return {path for pattern in patterns for path in glob.glob(os.path.join(root, pattern))}

    before = find()
    try:
        yield
    finally:
        for path in find() - before:
            if os.path.isfile(os.path.join(path, "SOURCES.txt")):
                shutil.rmtree(path, ignore_errors=True)
