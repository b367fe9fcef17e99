"""The outer loop: try rows in order of preference until one holds the request."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.version import Version

from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, Finding, error, join_first, note, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.plan import Resolution
from accelpin.models.requirements import RequirementLine
from accelpin.models.values import frozen
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.versions import nearest_first, same_sdk
from accelpin.resolution import conflicts, direct
from accelpin.resolution.dependencies import AnchorNeeded
from accelpin.resolution.problem import Problem
from accelpin.resolution.result import ResultBuilder, idle_overrides
from accelpin.resolution.solver import Conflict, Solution, Solver


@frozen
class _Attempt:
    solver: Solver
    outcome: Solution | Conflict

    @property
    def rejected(self) -> list[bool]:
        """For each refused edge, whether another row could cure it."""
        reached = self.outcome.reached if isinstance(self.outcome, Solution) else ()
        outs = (self.solver.roots, *(self.solver.graph.known[c] for c in reached))
        return [
            rejected_dependency.row_specific for out in outs for rejected_dependency in out.rejected
        ]

    @property
    def is_stuck(self) -> bool:
        return isinstance(self.outcome, Conflict) or bool(self.solver.unsatisfiable)

    @property
    def blames_row(self) -> bool:
        """Whether the row had any part in a failure."""
        solver, policy = self.solver, self.solver.problem.policy
        names = {
            dependency.name
            for dependency in (
                *solver.unsatisfiable,
                *solver.incompatibilities.incompatible.values(),
            )
        }
        limited = {limit.name for row in policy.rules.rows for limit in row.limits}
        stacked = any(
            policy.binding(n) or n in limited for n in names | solver.incompatibilities.contested
        )
        return any(self.rejected) or (self.is_stuck and stacked)

    @property
    def misses(self) -> int:
        """Count the user's own lines that the row cannot meet."""
        policy, roots = self.solver.problem.policy, self.solver.roots
        unsatisfiable = sum(
            policy.binding(dependency.name) is not None for dependency in self.solver.unsatisfiable
        )
        return unsatisfiable + sum(
            rejected_dependency.row_specific for rejected_dependency in roots.rejected
        )


def resolve(problem: Problem) -> Resolution:
    """Choose one release per package. Raises Refused with every reason if that is impossible."""
    return Search(problem).conclude()


class Search:
    """Tries the rows. `solver` and `outcome` are those of the row that held, or came closest."""

    def __init__(self, problem: Problem) -> None:
        problem = prepared(problem)
        sdk, self._findings = _sdk(problem)
        self._rows, anchor = Rows(problem.policy, sdk), problem.policy.anchor
        problem = replace(problem, sdk=sdk)
        listed = self._rows.listed() or [self._rows.bare()]
        attempts = []
        if not (anchor and problem.environment.kept(anchor)):
            with contextlib.suppress(AnchorNeeded):
                attempts = _try(problem, listed, limits=False, stack_known=False)
        self._attempts = attempts or _with_anchor(problem, self._rows, listed[0])
        self._best = self._attempts[-1]
        self.is_solved = not self._best.is_stuck and not self._best.rejected
        if not self.is_solved:
            self._best = min(self._attempts, key=lambda a: (a.blames_row, a.misses))
        self.solver, self.outcome = self._best.solver, self._best.outcome
        self._findings += idle_overrides(self.solver)

    def conclude(self) -> Resolution:
        """Return the result. Raises Refused with every reason if there is none."""
        if self.is_solved and isinstance(self.outcome, Solution):
            resolution = ResultBuilder(self.solver, self.outcome).resolution()
            if errors := [finding for finding in resolution.findings if finding.is_error]:
                raise PolicyError(*errors)
            early = (*_about_sdk(self._rows, resolution), *self._findings)
            return replace(resolution, findings=(*early, *resolution.findings))
        errors, row = conflicts.errors(self.solver, self.outcome), self.solver.selected.row.id
        others = list(dict.fromkeys(attempt.solver.selected.row.id for attempt in self._attempts))
        others.remove(row)
        if others and self._best.blames_row:
            message = f"that is with the row {row}; {join_first(others, 3)} failed too"
            errors.append(note(Code.NO_SOLUTION, message))
        raise PolicyError(*errors, *self._findings)


def prepared(problem: Problem) -> Problem:
    """Keep the lines that apply to the target, and give each a name."""
    problems: list[Finding] = []

    def applying(lines: Iterable[RequirementLine]) -> Iterator[RequirementLine]:
        for line in lines:
            try:
                if marker_applies(line.marker, problem.policy.markers):
                    yield line
            except ValueError as cause:
                message, hint = f"cannot use {line.text!r}: {cause}", "correct the marker"
                problems.append(
                    error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)
                )

    wanted, constraints = list(applying(problem.requirements)), tuple(applying(problem.constraints))
    if problems:
        raise UsageError(*problems)
    return replace(problem, requirements=direct.name_all(problem, wanted), constraints=constraints)


def _sdk(problem: Problem) -> tuple[str | None, list[Finding]]:
    """A kept stack decides the SDK: whatever joins it must be built for the same one."""
    policy, environment = problem.policy, problem.environment
    for name in sorted(environment.stack, key=lambda name: (name != policy.anchor, name)):
        kept = environment.kept(name)
        sdk = policy.sdk_of(name, kept.version) if kept else None
        if sdk and problem.sdk and not same_sdk(sdk, problem.sdk):
            message = f"the installed {kept} is for SDK {sdk}, not {problem.sdk}; it stays"
            hint = "pass --upgrade-stack to move the stack to this SDK"
            return sdk, [warning(Code.STACK_PROTECTED, message, package=name, hint=hint)]
        if sdk:
            return sdk, []
    return problem.sdk, []


def _try(
    problem: Problem, selected_stacks: Iterable[SelectedStack], limits: bool, stack_known: bool
) -> list[_Attempt]:
    attempts = []
    for selected in selected_stacks:
        solver = Solver(problem, selected, limits, stack_known)
        attempts.append(_Attempt(solver, solver.solve()))
        if not attempts[-1].blames_row:
            break
    return attempts


def _with_anchor(problem: Problem, rows: Rows, first: SelectedStack) -> list[_Attempt]:
    attempts = _try(problem, _selected_stacks(problem, rows), limits=True, stack_known=True)
    # With no build of the anchor to go by, a search without a row words the failure.
    attempts = attempts or _try(problem, [rows.bare()], limits=False, stack_known=True)
    last, anchor = attempts[-1], problem.policy.anchor
    assert anchor
    if (
        _lacks_anchor(last)
        and last.solver.selected.row.limits
        and not problem.environment.kept(anchor)
    ):
        # Only a release that lost needed the stack, so its limits do not bind.
        unlimited = _try(problem, [first], limits=False, stack_known=True)
        return unlimited if _lacks_anchor(unlimited[-1]) else attempts
    return attempts


def _lacks_anchor(attempt: _Attempt) -> bool:
    if not isinstance(attempt.outcome, Solution) or attempt.is_stuck or attempt.rejected:
        return False
    return all(c.name != attempt.solver.problem.policy.anchor for c in attempt.outcome.reached)


def _selected_stacks(problem: Problem, rows: Rows) -> Iterator[SelectedStack]:
    """Yield the rows whose anchor can be had and fits the user's lines: the installed first."""
    anchor, environment = problem.policy.anchor, problem.environment
    assert anchor
    survey = Solver(problem, rows.bare(), limits=False, stack_known=True)
    present = survey.finder.installed(anchor)
    located = _located_anchor(problem, survey)
    if located:
        yield from rows.holding([located])
        return
    if environment.kept(anchor) or (present and not survey.finder.upgrades(anchor)):
        assert present
        if environment.kept(anchor) or survey.finder.within_bounds(anchor, present.version):
            yield from sorted(rows.holding([present.version]), key=lambda x: _misfits(problem, x))
    lines = [line for line in problem.requirements if line.name == anchor]
    if environment.kept(anchor) or environment.blocker(anchor) or _all_refused(survey, lines):
        return
    survey.graph.look_ahead()
    listed = {file.version for file in survey.candidates.files(anchor)}
    versions = [version for version in listed if survey.finder.within_bounds(anchor, version)]
    finals = [version for version in versions if not version.is_prerelease]
    asked = problem.selection.prereleases.side(anchor)
    groups = [versions] if asked else [finals, [v for v in versions if v not in finals]]
    preference = problem.preferred.get(anchor)
    if preference and preference.near:
        nearest = (nearest_first(group, preference.version) for group in groups)
        groups = [[v] for group in nearest for v in rows.by_sdk(anchor, group)]
    elif preference and preference.version in versions:
        groups.insert(0, [preference.version])
    for group in groups:
        for selected in rows.holding(group):
            finder = Solver(problem, selected, limits=False, stack_known=True).finder
            if next(finder.find(anchor, []), None):
                yield selected


def _all_refused(survey: Solver, lines: list[RequirementLine]) -> bool:
    """A vendor's source is not asked for the sake of lines that are refused anyway."""
    evaluator = survey.candidates.evaluator
    return bool(lines) and all(
        line.name and evaluator.requirement(line.name, line.specifier, line.extras)
        for line in lines
    )


def _located_anchor(problem: Problem, survey: Solver) -> Version | None:
    anchor = problem.policy.anchor
    if not any(w.url and w.name == anchor for w in (*problem.requirements, *problem.constraints)):
        return None
    survey.graph.roots()
    file = survey.finder.direct.get(anchor) if anchor else None
    return file.version if file else None


def _misfits(problem: Problem, selected: SelectedStack) -> int:
    members = (problem.environment.usable(name) for name in problem.policy.row_members)
    return sum(selected.rank(m.name, m.version) is None for m in members if m)


def _about_sdk(rows: Rows, resolution: Resolution) -> Iterator[Finding]:
    pins = resolution.packages
    if resolution.row is None or not any(pins[n].file for n in resolution.row.members if n in pins):
        return
    if rows.sdk is None and resolution.sdk:
        message = f"the SDK was not found, so the stack for {resolution.sdk} is taken"
        yield warning(Code.UNLISTED, message, hint="pass --sdk with the release that you run")
    elif rows.sdk and rows.basis and not same_sdk(rows.sdk, rows.basis):
        message = f"no row lists SDK {rows.sdk}; the nearest, {rows.basis}, stands in for it"
        yield warning(Code.UNLISTED, message, hint="docs/rules.md shows how to add a row")
