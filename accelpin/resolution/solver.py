"""The search for one row: run resolvelib, restart it with what was learned, check its answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep

from accelpin.models.values import frozen
from accelpin.policy.rows import SelectedStack
from accelpin.resolution.bounds import Bounds
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.factory import DependencyFactory
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependencies, Dependency, Key
from accelpin.resolution.incompatibilities import IncompatibilityStore
from accelpin.resolution.problem import Problem
from accelpin.resolution.provider import Information, Provider, Rounds

MAX_ROUNDS = 200_000  # the same as in pip


@frozen
class Solution:
    """The chosen candidates in breadth-first order, each with the dependency that led to it."""

    reached: Mapping[Candidate, Dependency]

    def chain(self, dependency: Dependency) -> list[Dependency]:
        """Return the dependencies from a user's requirement down to this one."""
        chain = [dependency]
        while chain[0].parent:
            chain.insert(0, self.reached[chain[0].parent])
        return chain

    def chain_to(self, candidate: Candidate) -> list[Dependency]:
        """Return the dependencies from a user's requirement down to a chosen candidate."""
        return self.chain(self.reached[candidate])


@frozen
class Conflict:
    """Dependencies that cannot all be satisfied. It is empty if MAX_ROUNDS was reached."""

    dependencies: Sequence[Dependency]


class _Restart(Exception):
    """Leaves resolvelib's loop, to start again without the incompatible candidates."""


class Solver:
    """Solves a problem with one row, and keeps what it has learned for the messages."""

    def __init__(
        self,
        problem: Problem,
        selected: SelectedStack,
        *,
        apply_limits: bool = False,
        stop_at_anchor: bool = False,
    ) -> None:
        """With `stop_at_anchor`, a requirement on the anchor raises AnchorRequired."""
        self.problem = problem
        self.selected = selected
        self.candidates = CandidateEvaluator(problem, selected)
        self.bounds = Bounds(problem, selected.row if apply_limits else None)
        self.finder = CandidateFinder(self.candidates, self.bounds)
        self.factory = DependencyFactory(self.finder, stop_at_anchor=stop_at_anchor)
        self.graph = DependencyGraph(self.factory)
        self.incompatibilities = IncompatibilityStore(self.factory, self.graph)
        self.roots = Dependencies()  # the user's requirements
        self.unsatisfiable: list[Dependency] = []  # the roots that would fail even alone
        self._restart_threshold = 1

    def solve(self) -> Solution | Conflict:
        """Solve without the unsatisfiable roots, so that one run finds all errors."""
        self.roots = self.graph.roots()
        for root in self.roots.accepted:
            self.incompatibilities.reached_by.setdefault(root.key, root)
        self._skip_failed_names()
        while True:
            self.unsatisfiable = self._unsatisfiable_roots()
            roots = [root for root in self.roots.accepted if root not in self.unsatisfiable]
            try:
                outcome = self._search(roots, forced=(), excluded=frozenset())
            except _Restart:
                continue
            self.incompatibilities.propagate()
            if isinstance(outcome, Solution) or all(map(self.incompatibilities.has_viable, roots)):
                return outcome

    def dependencies_in(self, solution: Solution) -> list[Dependencies]:
        """Return the user's requirements, and the dependencies of each chosen candidate."""
        return [self.roots, *(self.graph.known[candidate] for candidate in solution.reached)]

    def restart_if_useful(self, conflict_count: int) -> None:
        """Restart on a new incompatibility, with exponential backoff: a restart repeats work."""
        if self.incompatibilities.propagate() and conflict_count >= self._restart_threshold:
            self._restart_threshold *= 2
            raise _Restart
        for root in self.roots.accepted:
            if root not in self.unsatisfiable and not self.incompatibilities.has_viable(root):
                raise _Restart

    def _unsatisfiable_roots(self) -> list[Dependency]:
        return [root for root in self.roots.accepted if not self.incompatibilities.has_viable(root)]

    def _skip_failed_names(self) -> None:
        """If the user's torch fails, do not report that again for each package that requires it."""
        names = [root.name for root in self._unsatisfiable_roots()]
        for rejected in self.roots.rejected:
            if self.problem.policy.binding(rejected.dependency.name):
                names.append(rejected.dependency.name)
        self.factory.skipped_names.update(names)

    def _search(
        self,
        roots: Sequence[Dependency],
        forced: Sequence[Dependency],
        excluded: frozenset[Candidate],
    ) -> Solution | Conflict:
        """Run resolvelib. It can lose a dependency in a cycle, so its answer is checked."""
        provider = Provider(
            finder=self.finder,
            graph=self.graph,
            incompatibilities=self.incompatibilities,
            excluded=excluded,
        )
        try:
            # resolvelib.Resolver would also build a result graph, which can recurse without end.
            state = Rounds(provider, _Reporter(self)).resolve([*roots, *forced], MAX_ROUNDS)
        except ResolutionImpossible as exc:
            return Conflict([cause.requirement for cause in exc.causes])
        except ResolutionTooDeep:
            return Conflict([])
        checked = self._check(roots, state.mapping)
        if isinstance(checked, Solution):
            return checked

        # A dependency was lost. A solution either has its parent, together with all the parent's
        # dependencies, or does not have that parent. Try both.
        parent = checked.parent
        assert parent, "resolvelib never loses a root"
        on_parent = Dependency(
            parent.name, parent.name, parent, extra=parent.extra, exact=parent.distribution
        )
        with_parent = [*forced, on_parent, *self.graph.known[parent].accepted]
        outcome = self._search(roots, with_parent, excluded)
        if isinstance(outcome, Solution):
            return outcome
        return self._search(roots, forced, excluded | {parent})

    def _check(
        self, roots: Sequence[Dependency], chosen: Mapping[Key, Candidate]
    ) -> Solution | Dependency:
        """Follow every dependency from the roots. Return the first unsatisfied one, if any."""
        reached: dict[Candidate, Dependency] = {}
        pending = deque(roots)
        while pending:
            dependency = pending.popleft()
            candidate = chosen.get(dependency.key)
            if candidate is None or not self.finder.satisfies(dependency, candidate.distribution):
                return dependency
            if candidate not in reached:
                reached[candidate] = dependency
                pending += self.graph.known[candidate].accepted
        return Solution(reached)


class _Reporter(BaseReporter[Dependency, Candidate, Key]):
    """Passes resolvelib's events on to the solver. It prints nothing."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._conflict_count = 0

    def adding_requirement(self, requirement: Dependency, parent: Candidate | None) -> None:
        self._solver.incompatibilities.reached_by.setdefault(requirement.key, requirement)

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        names = self._solver.incompatibilities.conflicting_names
        for dependency in criterion.iter_requirement():
            names.add(dependency.name)
            if dependency.parent:
                names.add(dependency.parent.name)
        if candidate.file:
            self._solver.factory.prefetcher.fetch_next(candidate.file)

    def resolving_conflicts(self, causes: Collection[Information]) -> None:
        self._conflict_count += 1
        self._solver.restart_if_useful(self._conflict_count)
