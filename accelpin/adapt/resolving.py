"""--adapt with the resolver: apply the fix of each error and resolve again, until it succeeds."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes
from accelpin.adapt.outcome import final_changes, with_adapted_dependencies, with_bound_findings
from accelpin.adapt.steps import Step, apply
from accelpin.models.errors import AccelpinError, OperationError, PolicyError
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, Finding, Fix, FixKind, Severity
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Change, RequirementLine
from accelpin.models.values import frozen
from accelpin.policy.versions import named_version
from accelpin.resolution.fixes import can_relax
from accelpin.resolution.problem import Problem
from accelpin.resolution.resolver import prepared, resolve


@frozen
class _Solved:
    """Steps, and the resolution that they lead to."""

    steps: Sequence[Step]
    resolution: Resolution


def adapt(problem: Problem, changes: Changes) -> tuple[Resolution, list[Change]]:
    """Return a resolution and all changes, including the offline ones that are in `changes`.

    Raises PolicyError with the errors that no change can fix.
    """
    problem = prepared(problem)
    search = _StepSearch(problem, changes)
    solved = search.run([])
    while failed_build := search.try_builds(solved):
        solved = search.run([*solved.steps, failed_build])

    made = final_changes(problem, changes, steps=solved.steps, resolution=solved.resolution)
    resolution = with_adapted_dependencies(solved.resolution, solved.steps)
    return with_bound_findings(resolution, solved.steps, made), made


class _StepSearch:
    """Finds the steps that make one problem solvable."""

    def __init__(self, problem: Problem, changes: Changes) -> None:
        self._problem = problem
        self._changes = changes

    def run(self, steps: Sequence[Step]) -> _Solved:
        """Add the steps that are needed, and those that remove a warning."""
        solved = self._fix_until_resolved(steps)
        solved = self._meet_needs_of_kept_packages(solved)
        solved = self._meet_limits(solved)
        solved = self._meet_known_bounds(solved)
        return self._without_needless_moves(solved)

    def try_builds(self, solved: _Solved) -> Step | None:
        """Build each sdist that another version's wheel could replace. Return a failure's fix."""
        problem = self._problem
        if problem.trial_build is None:
            return None
        for package, file in solved.resolution.files:
            if file.kind is not FileKind.SDIST or file.direct:
                continue
            if problem.is_vendor_package(package.name):
                continue
            if not problem.history(package.name).nearest_with_wheel(package.version):
                continue
            try:
                problem.trial_build(package, solved.resolution)
            except OperationError as exc:
                new_steps = _next_steps(exc.findings, solved.steps, anchor=None)
                if not new_steps:
                    raise self._with_changes(exc, solved.steps) from None
                return new_steps[0]
        return None

    def _fix_until_resolved(self, steps: Sequence[Step]) -> _Solved:
        """Add steps until there is a solution. This ends: no fix can be applied for ever."""
        while True:
            adapted, _ = apply(self._problem, self._changes, steps)
            try:
                return _Solved(steps, resolve(adapted))
            except AccelpinError as exc:
                new_steps = _next_steps(exc.findings, steps, self._problem.policy.anchor)
                new_steps = new_steps or _for_deleted_releases(adapted, exc.findings)
                if not new_steps:
                    raise self._with_changes(exc, steps) from None
                steps = [*steps, *new_steps]

    def _with_changes(self, error: AccelpinError, steps: Sequence[Step]) -> AccelpinError:
        """An error may be caused by a change, so the changes are reported with it."""
        _, made = apply(self._problem, self._changes, steps)
        errors = [replace(finding, fix=None) for finding in error.findings]
        error.findings = (*(change.finding for change in made), *errors)
        return error

    def _meet_needs_of_kept_packages(self, solved: _Solved) -> _Solved:
        """A kept package's dependency that a constraint rules out is only a warning, too."""
        for finding in _ignored_dependencies(solved.resolution):
            for line in self._problem.constraints:
                if line.name == finding.package and can_relax(line):
                    why = finding.message.partition(", which is ignored")[0]
                    step = _relaxing(line, why)
                    with contextlib.suppress(PolicyError):
                        result = self._fix_until_resolved([*solved.steps, step, step])
                        if finding not in _ignored_dependencies(result.resolution):
                            solved = result
                    break
        return solved

    def _meet_limits(self, solved: _Solved) -> _Solved:
        """A pin that overrides a limit is only a warning. It stays if loosening it fails."""
        for finding in solved.resolution.findings:
            if finding.fix and finding.fix.kind is FixKind.RELAX:
                step = Step.of(finding)
                with contextlib.suppress(PolicyError):
                    # The first step only allows newer versions. The second allows older ones too.
                    solved = self._fix_until_resolved([*solved.steps, step, step])
        return solved

    def _meet_known_bounds(self, solved: _Solved) -> _Solved:
        """Apply the known bounds that the result breaks. One that cannot be met stays a warning."""
        tried: set[tuple[str, str]] = set()
        together = True  # that saves resolving once for each
        while True:
            pending = {
                key: step
                for key, step in self._broken_bounds(solved.resolution).items()
                if key not in tried
            }
            if not pending:
                return solved
            keys = list(pending) if together else list(pending)[:1]
            with_bounds = self._enforce(solved, [pending[key] for key in keys])
            if with_bounds is None and len(keys) > 1:
                together = False
                continue
            solved = with_bounds or solved
            tried.update(keys)

    def _enforce(self, solved: _Solved, steps: Sequence[Step]) -> _Solved | None:
        """Return None if the bounds cannot be met, or only by going back to before a library."""
        try:
            result = self._fix_until_resolved([*solved.steps, *steps])
        except PolicyError:
            return None
        before = solved.resolution.packages
        after = result.resolution.packages
        is_library_gone = any(step.fix.package in before.keys() - after.keys() for step in steps)
        has_gone_back = any(
            name in after and after[name].version < before[name].version for name in before
        )
        return None if is_library_gone and has_gone_back else result

    def _broken_bounds(self, resolution: Resolution) -> dict[tuple[str, str], Step]:
        """Return a step for each pair of a package and the one that it has a broken bound on."""
        steps = {}
        for finding in resolution.findings:
            if finding.fix is None or finding.fix.kind is not FixKind.ENFORCE:
                continue
            parent = NormalizedName(finding.fix.package)
            name = canonicalize_name(Requirement(finding.fix.value).name)
            before = (
                [(parent, str(resolution.packages[parent].version))]
                if parent in resolution.packages
                else []
            )
            other = resolution.packages.get(name) or self._problem.environment.usable(name)
            if other:
                before.append((name, str(other.version)))
            steps[str(parent), str(name)] = replace(Step.of(finding), before=tuple(before))
        return steps

    def _without_needless_moves(self, solved: _Solved) -> _Solved:
        """Fixes are found one conflict at a time, so a later one may make an earlier needless."""
        for name in dict.fromkeys(filter(None, (step.moved for step in solved.steps))):
            fewer_steps = [step for step in solved.steps if step.moved != name]
            less_changed, _ = apply(self._problem, self._changes, fewer_steps)
            try:
                alternative = resolve(less_changed)
            except (PolicyError, OperationError):
                continue
            if _is_as_good(alternative, solved.resolution):
                solved = _Solved(fewer_steps, alternative)
        return solved


def _next_steps(
    findings: Sequence[Finding], done: Sequence[Step], anchor: NormalizedName | None
) -> list[Step]:
    distinct = {}
    about_own_package = set()  # such an error has the cause, and the others only its effects
    for finding in findings:
        fix = finding.fix
        if fix and finding.is_error:
            key = (fix.kind, fix.package, fix.value)
            if key not in about_own_package:
                distinct[key] = Step.of(finding)
            if finding.package == fix.package:
                about_own_package.add(key)
    # Only loosening a line has an effect when it is repeated.
    earlier = {(step.fix.kind, step.fix.package, step.fix.value) for step in done}
    steps = [
        step
        for key, step in distinct.items()
        if step.fix.kind is FixKind.RELAX or key not in earlier
    ]
    # The anchor decides the row, and the row decides what else has to change.
    return [step for step in steps if step.fix.package == anchor] or steps


def _for_deleted_releases(problem: Problem, findings: Sequence[Finding]) -> list[Step]:
    """A locked version that its index no longer has must move."""
    failed = {finding.package for finding in findings if finding.code is Code.NO_SOLUTION}
    steps = []
    for line in problem.requirements:
        version = named_version(line.specifier)
        if not (line.is_locked and line.name and line.name in failed and version):
            continue
        if problem.is_vendor_package(line.name):
            continue
        versions = problem.history(line.name).versions
        if versions and not any(map(line.admits, versions)):
            step = _relaxing(line, f"its index no longer has {line.name} {version}")
            has_newer = max(versions) > version  # the first step allows only newer versions
            steps += [step] if has_newer else [step, step]
    return steps


def _relaxing(line: RequirementLine, why: str) -> Step:
    text = f"--adapt loosens {line.text}"
    return Step(Fix(FixKind.RELAX, text, package=str(line.name), why=why), line.origin)


def _ignored_dependencies(resolution: Resolution) -> list[Finding]:
    return [
        finding
        for finding in resolution.findings
        if finding.code is Code.EDGE_DROPPED and finding.severity is Severity.WARNING
    ]


def _is_as_good(alternative: Resolution, resolution: Resolution) -> bool:
    """Whether an alternative has the same row, and breaks no further limit, bound or dependency."""

    def row_id(result: Resolution) -> str | None:
        return result.row.id if result.row else None

    def broken(result: Resolution) -> set[tuple[str, str]]:
        ignored = {(str(f.package), f.message) for f in _ignored_dependencies(result)}
        return ignored | {(f.fix.package, f.fix.value) for f in result.findings if f.fix}

    return row_id(alternative) == row_id(resolution) and broken(alternative) <= broken(resolution)
