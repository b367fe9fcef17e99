"""The second half of `setup`: verify, try a repair, and keep it only if it helps."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from packaging.utils import NormalizedName

from accelpin.inputs.file_kinds import DependencyFileKind as Kind
from accelpin.inputs.formats import parts_of
from accelpin.models.errors import AccelpinError, OperationError, PolicyError
from accelpin.models.metadata import format_requirement
from accelpin.models.plan import Plan, Repair
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ShimRule
from accelpin.models.target import InstalledPackage
from accelpin.operations.setup_install import ProjectInstaller
from accelpin.operations.setup_steps import Steps
from accelpin.operations.verify import VerifyOptions, VerifyResult, verify_project
from accelpin.repository import new_reader
from accelpin.resolution.history import ReleaseHistory
from accelpin.session import Session
from accelpin.setup.inputs import ProjectFiles
from accelpin.setup.repairs import RepairFinder, has_helped, identity
from accelpin.shims.manifest import PACKAGE, read_installed_shims
from accelpin.shims.selection import choose_shims, merge_shims, supplies
from accelpin.shims.wheel import build_wheel
from accelpin.verify.declared import not_installed
from accelpin.verify.failures import ImportFailure

MAX_TRIALS = 16  # each is an install and a verification
_TRIALS_FOR_AN_ERROR = 6
_TRIALS_FOR_A_WARNING = 2
_MAX_CANDIDATES = 12  # for one failure; those that cannot be resolved cost no trial
_MAX_SHIM_ROUNDS = 4


class Repairer:
    """Repairs a project that is installed. `result` is the verification of the present state."""

    def __init__(
        self,
        *,
        session: Session,
        files: ProjectFiles,
        installer: ProjectInstaller,
        steps: Steps,
        verify_options: VerifyOptions,
    ) -> None:
        self.trials = 0
        self._session = session
        self._files = files
        self._installer = installer
        self._steps = steps
        requirements = installer.main_step.problem.requirements
        self._verify_options = replace(verify_options, requirements=requirements)
        self._tried: set[tuple[str | None, str]] = set()
        self.result = self._verify()

    @property
    def shims(self) -> tuple[ShimRule, ...]:
        """The shims that are installed."""
        package = self._current().environment.installed.get(PACKAGE)
        return read_installed_shims(package.info) if package else ()

    @property
    def useful_shims(self) -> tuple[ShimRule, ...]:
        """The shims for the present failures that are not installed."""
        policy = self._session.policy
        curable = [f for f in self.result.failures if not f.is_beyond_shims(policy)]
        missing = [failure.cause.missing for failure in curable if failure.cause.missing]
        missing += map(str, self.result.denied_in_functions)
        chosen = choose_shims(policy, missing, uses_cuda=self.result.uses_cuda)
        installed = {shim.id for shim in self.shims}
        return tuple(shim for shim in chosen if shim.id not in installed)

    def run(self, with_shims: bool) -> None:
        """A shim is for what no version fixes, and may uncover a failure that a version does."""
        self._choose_versions()
        for _ in range(_MAX_SHIM_ROUNDS if with_shims else 0):
            if not self._add_shims():
                break
            self._choose_versions()

    def _current(self) -> Session:
        return self._steps.session_for(self._installer.main_step.options)

    def _verify(self) -> VerifyResult:
        return verify_project(self._session, self._verify_options)

    def _choose_versions(self) -> None:
        while self.trials < MAX_TRIALS:
            failures = [f for f in self.result.failures if identity(f.cause) not in self._tried]
            if not failures:
                return
            failure = min(failures, key=lambda failure: failure.entry_point is None)
            self._tried.add(identity(failure.cause))
            self._repair(failure)

    def _repair(self, failure: ImportFailure) -> None:
        allowed = _TRIALS_FOR_AN_ERROR if failure.entry_point else _TRIALS_FOR_A_WARNING
        limit = min(MAX_TRIALS, self.trials + allowed)
        for repair in islice(self._candidates(failure), _MAX_CANDIDATES):
            if self.trials >= limit or self._try(failure, repair):
                return

    def _candidates(self, failure: ImportFailure) -> Iterator[Repair]:
        problem = self._installer.main_step.problem
        finder = RepairFinder(self._history, problem.as_of, self._optional_requirements)
        candidates = finder.candidates(failure)
        missing = failure.cause.missing or ""
        has_shim = any(supplies(shim, missing) for shim in self._session.policy.rules.shims)
        # For a name that has only moved, a distant version is a greater change than a shim.
        return islice(candidates, _TRIALS_FOR_A_WARNING) if has_shim else candidates

    def _try(self, failure: ImportFailure, repair: Repair) -> bool:
        reporter = self._session.reporter
        title = f"{format_requirement(repair.requirement)}, because {repair.reason}"
        try:
            step = self._installer.repair([repair], partial(self._is_acceptable, failure))
        except (PolicyError, OperationError) as exc:
            first = next(finding for finding in exc.findings if finding.is_error)
            reporter.tool_output(f"Could not try {title}: {first.message}")
            return False
        if step is None:
            return False
        self.trials += 1
        after = self._verify()
        replaced = [change.name for change in step.changes if change.old]
        helped = has_helped(
            failure, before=self.result.failures, after=after.failures, replaced=replaced
        )
        outcome = "it helps" if helped else "it does not help"
        reporter.info(f"Tried {title}: {outcome}")
        if helped:
            self.result = after
        else:
            self._steps.take_back()
        return helped

    def _is_acceptable(self, failure: ImportFailure, plan: Plan) -> bool:
        """The project's pins do not give way to its own files that no entry point reaches."""
        changed = {step.name for step in plan.steps if step.is_change}
        if failure.entry_point or not failure.cause.is_in_project:
            return bool(changed)
        adapted = {finding.package for finding in plan.findings if finding.change}
        lines = self._installer.main_step.problem.requirements
        bounded = {line.name for line in lines if line.specifier}
        return bool(changed) and not changed & bounded & adapted

    def _history(self, package: InstalledPackage) -> ReleaseHistory | None:
        problem = self._installer.main_step.problem
        name = package.name
        if package.direct_url or problem.is_vendor_package(name) or problem.policy.in_stack(name):
            return None
        try:
            return problem.history(name)
        except OperationError:
            return None  # the index cannot be reached, so the failure stays and is reported

    @cached_property
    def _optional_requirements(self) -> dict[NormalizedName, RequirementLine]:
        """What the project lists in its extras, and in the files that were passed over."""
        files = [file for file in (self._files.chosen, *self._files.others) if file]
        paths = [file.path for file in files if file.kind is not Kind.LOCK]
        for name in ("pyproject.toml", "setup.py"):
            paths.append(os.path.normpath(os.path.join(self._files.directory, name)))
        session = self._current()
        lines: list[RequirementLine] = []
        for path in filter(os.path.isfile, dict.fromkeys(paths)):
            with suppress(AccelpinError):  # a file that is not installed need not be valid
                for part in parts_of(path, partial(new_reader, session, offline=True)):
                    lines += [line for line in part.reader.requirements if not line.url]
        return not_installed(lines, session.environment.installed, session.policy)

    def _add_shims(self) -> bool:
        """Install the shims for the present failures. Return whether any is new."""
        useful = self.useful_shims
        if not useful:
            return False
        wheel = build_wheel(merge_shims(self.shims, useful), self._session.scratch)
        try:
            self._installer.install_also([str(wheel)])
        except (PolicyError, OperationError) as exc:
            self._installer.report_not_installed("the shims", exc, hint=None)
            return False
        self.result = self._verify()
        return True
