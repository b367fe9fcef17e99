"""The entry point: run one solver for each row, in order of preference, until one succeeds."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, Finding, Origin, error, join_first, note, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.plan import Resolution
from accelpin.models.requirements import RequirementLine
from accelpin.models.values import frozen
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.resolution import direct, vendor_checks
from accelpin.resolution.factory import AnchorRequired
from accelpin.resolution.graph import RejectedDependency
from accelpin.resolution.messages import (
    describe_platform,
    describe_row,
    live_rules_hint,
    move_stack_hint,
)
from accelpin.resolution.problem import Problem
from accelpin.resolution.result import build_resolution, unused_overrides
from accelpin.resolution.row_order import rows_to_try
from accelpin.resolution.solver import Conflict, Solution, Solver


def resolve(problem: Problem) -> Resolution:
    """Choose one version of each package. Raises PolicyError with every reason if that fails."""
    return Search(problem).result()


def prepared(problem: Problem) -> Problem:
    """Drop the lines whose markers do not apply, and give each line a name. Raises UsageError."""
    errors: list[Finding] = []

    def applicable(lines: Iterable[RequirementLine]) -> tuple[RequirementLine, ...]:
        result = []
        for line in lines:
            try:
                if marker_applies(line.marker, problem.policy.markers):
                    result.append(line)
            except ValueError as exc:
                message = f"cannot use {line.text!r}: {exc}"
                hint = "correct the marker"
                errors.append(
                    error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)
                )
        return tuple(result)

    requirements = applicable(problem.requirements)
    constraints = applicable(problem.constraints)
    if errors:
        raise UsageError(*errors)
    requirements = direct.with_names(problem, requirements)
    requirements += tuple(_required_by_repairs(problem, requirements))
    return replace(problem, requirements=requirements, constraints=constraints)


def _required_by_repairs(
    problem: Problem, requirements: Sequence[RequirementLine]
) -> Iterator[RequirementLine]:
    """Yield a line for each package that only a repair asks for. Its versions are a bound."""
    present = {(line.name, line.extras) for line in requirements}
    for repair in problem.repairs:
        name = canonicalize_name(repair.requirement.name)
        extras = frozenset(repair.requirement.extras)
        if not repair.is_constraint and (name, extras) not in present:
            yield RequirementLine(name, name, Origin("a repair"), extras=extras, guessed=True)


class Search:
    """Tries the rows. `solver` and `outcome` belong to the row that worked, or came closest."""

    def __init__(self, problem: Problem) -> None:
        problem = prepared(problem)
        sdk, self._findings = _choose_sdk(problem)
        self._rows = Rows(problem.policy, sdk)
        problem = replace(problem, sdk=sdk)
        self._attempts = _search(problem, self._rows)
        if variants := vendor_checks.variants_beside_plain(problem, self._attempts[-1].outcome):
            self._attempts = _search(replace(problem, variants=variants), self._rows)
        self._best = self._attempts[-1]
        if not self._best.is_solved:
            self._best = min(self._attempts, key=lambda a: (a.depends_on_row, a.failed_root_count))
        self.solver = self._best.solver
        self.outcome = self._best.outcome
        self._findings += unused_overrides(self.solver)

    def result(self) -> Resolution:
        """Return the result. Raises PolicyError with every reason if there is none."""
        if not self._best.is_solved:
            from accelpin.resolution.conflicts import describe_failure  # only a failure needs it

            errors = describe_failure(self.solver, self.outcome)
            raise PolicyError(*errors, *self._other_rows_note(), *self._findings)
        assert isinstance(self.outcome, Solution)
        resolution = build_resolution(self.solver, self.outcome)
        errors = [finding for finding in resolution.findings if finding.is_error]
        if errors:
            raise PolicyError(*errors)
        findings = (*self._sdk_warnings(resolution), *self._findings, *resolution.findings)
        unused = vendor_checks.unused_options(self.solver.problem, resolution)
        return replace(resolution, findings=(*findings, *unused))

    def _other_rows_note(self) -> Iterator[Finding]:
        row = self.solver.selected.row
        tried = dict.fromkeys(attempt.solver.selected.row.id for attempt in self._attempts)
        others = [row_id for row_id in tried if row_id != row.id]
        if others and self._best.depends_on_row:
            message = (
                f"the errors above are for {describe_row(self.solver.problem.policy, row)}; "
                f"these sets of the vendor's packages failed too: {join_first(others, 3)}"
            )
            yield note(Code.NO_SOLUTION, message)

    def _sdk_warnings(self, resolution: Resolution) -> Iterator[Finding]:
        """Warn if the stack is installed for an SDK that was guessed, or that no row lists."""
        new_names = {package.name for package, _ in resolution.files}
        if resolution.row is None or new_names.isdisjoint(resolution.row.members):
            return
        policy = self.solver.problem.policy
        sdk = self._rows.sdk
        nearest = self._rows.basis
        if sdk is None and resolution.sdk:
            platform = describe_platform(policy, resolution.sdk)
            message = f"the SDK was not found, so the packages for {platform} are used"
            yield warning(Code.UNLISTED, message, hint="pass --sdk with the version of your SDK")
        elif sdk and nearest and not policy.sdks.listed_as(sdk):
            message = (
                f"the rules do not list {describe_platform(policy, sdk)}, "
                f"so they are applied as for the nearest SDK, {nearest}"
            )
            built_for = self.solver.selected.label_sdk
            if built_for and not policy.sdks.is_built_for(built_for, sdk):
                message += f"; no build for {sdk} was usable, so those for {built_for} are used"
            hint = live_rules_hint(policy, sdk)
            yield warning(Code.UNLISTED, message, hint=hint)


@frozen
class _Attempt:
    """The search with one row."""

    solver: Solver
    outcome: Solution | Conflict

    @property
    def rejected(self) -> list[RejectedDependency]:
        """The rejected requirements of the user and of the chosen candidates."""
        if isinstance(self.outcome, Conflict):
            return self.solver.roots.rejected
        groups = self.solver.dependencies_in(self.outcome)
        return [rejected for dependencies in groups for rejected in dependencies.rejected]

    @property
    def has_conflict(self) -> bool:
        return isinstance(self.outcome, Conflict) or bool(self.solver.unsatisfiable)

    @property
    def is_solved(self) -> bool:
        return not self.has_conflict and not self.rejected

    @property
    def is_solved_without_anchor(self) -> bool:
        if isinstance(self.outcome, Conflict) or not self.is_solved:
            return False
        anchor = self.solver.problem.policy.anchor
        return all(candidate.name != anchor for candidate in self.outcome.reached)

    @property
    def depends_on_row(self) -> bool:
        """Whether it failed in a way that another row might avoid."""
        if any(rejected.row_specific for rejected in self.rejected):
            return True
        if not self.has_conflict:
            return False
        policy = self.solver.problem.policy
        incompatibilities = self.solver.incompatibilities
        unmet = (*self.solver.unsatisfiable, *incompatibilities.causes.values())
        names = {dependency.name for dependency in unmet} | incompatibilities.conflicting_names
        limited = {limit.name for row in policy.rules.rows for limit in row.limits}
        return any(policy.binding(name) or name in limited for name in names)

    @property
    def failed_root_count(self) -> int:
        """The number of the user's requirements on the stack that this row cannot satisfy."""
        solver = self.solver
        unmet = [root for root in solver.unsatisfiable if solver.problem.policy.binding(root.name)]
        unavailable = [rejected for rejected in solver.roots.rejected if rejected.row_specific]
        return len(unmet) + len(unavailable)


def _choose_sdk(problem: Problem) -> tuple[str | None, list[Finding]]:
    """A kept stack decides the SDK, because new packages must be built for the same one."""
    policy = problem.policy
    environment = problem.environment
    for name in sorted(environment.stack, key=lambda name: (name != policy.anchor, name)):
        kept = environment.kept(name)
        sdk = policy.sdk_of(name, kept.version) if kept else None
        if not sdk or (problem.sdk and not policy.binding(name)):
            continue
        if problem.sdk and not policy.sdks.accepts(sdk, problem.sdk):
            message = f"the installed {kept} is for SDK {sdk}, not {problem.sdk}; it is kept"
            hint = move_stack_hint(policy, problem.sdk)
            return sdk, [warning(Code.STACK_PROTECTED, message, package=name, hint=hint)]
        return problem.sdk or sdk, []
    return problem.sdk, []


def _search(problem: Problem, rows: Rows) -> list[_Attempt]:
    """Return every attempt that counts. If one has succeeded, it is the last."""
    anchor = problem.policy.anchor
    listed = rows.listed() or [rows.empty()]
    is_anchor_kept = bool(anchor and problem.environment.kept(anchor))

    # A request that does not need the anchor is resolved without limits or the anchor's source.
    if not is_anchor_kept:
        with contextlib.suppress(AnchorRequired):
            return _try_rows(problem, listed, stop_at_anchor=True)

    attempts = _try_rows(problem, rows_to_try(problem, rows), apply_limits=True)
    if not attempts:
        # No build of the anchor is usable. A search without a row finds the errors to report.
        attempts = _try_rows(problem, [rows.empty()])

    last = attempts[-1]
    if last.is_solved_without_anchor and last.solver.selected.row.limits and not is_anchor_kept:
        # Only a version that was not chosen required the anchor, so the limits should not apply.
        without_limits = _try_rows(problem, listed[:1])
        if without_limits[-1].is_solved_without_anchor:
            return without_limits
    return attempts


def _try_rows(
    problem: Problem,
    stacks: Iterable[SelectedStack],
    *,
    apply_limits: bool = False,
    stop_at_anchor: bool = False,
) -> list[_Attempt]:
    """Solve with each row, until one succeeds or fails for a reason that no row can change."""
    attempts = []
    for selected in stacks:
        solver = Solver(problem, selected, apply_limits=apply_limits, stop_at_anchor=stop_at_anchor)
        attempt = _Attempt(solver, solver.solve())
        attempts.append(attempt)
        if not attempt.depends_on_row:
            break
    return attempts
