"""One search, within one row: resolvelib, restarted as it learns and checked when it ends."""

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
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependencies, Dependency, Key
from accelpin.resolution.incompatibilities import IncompatibilityStore
from accelpin.resolution.problem import Problem
from accelpin.resolution.provider import Cause, Provider, Rounds

MAX_ROUNDS = 200_000  # pip's


@frozen
class Solution:
    """The nodes that the request reaches, nearest first, each with the need that led to it."""

    reached: Mapping[Candidate, Dependency]

    def chain(self, dependency: Dependency) -> list[Dependency]:
        chain = [dependency]
        while chain[0].parent:
            chain.insert(0, self.reached[chain[0].parent])
        return chain


@frozen
class Conflict:
    """Needs that cannot all be met; none if the search was given up."""

    dependencies: Sequence[Dependency]


class _Restart(Exception):
    pass


class Solver:
    """With `stack_known` False, the search raises AnchorNeeded on meeting the anchor."""

    def __init__(
        self, problem: Problem, selected: SelectedStack, limits: bool, stack_known: bool
    ) -> None:
        self.problem = problem
        self.selected = selected
        self.candidates = CandidateEvaluator(problem, selected)
        self.finder = CandidateFinder(
            self.candidates, Bounds(problem, selected.row if limits else None)
        )
        self.graph = DependencyGraph(self.finder, watch_anchor=not stack_known)
        self.incompatibilities = IncompatibilityStore(self.finder, self.graph)
        self.roots = Dependencies()
        self.unsatisfiable: list[Dependency] = []  # the user's lines that fail on their own
        self._patience = 1

    def solve(self) -> Solution | Conflict:
        """Solve what can be solved: hopeless lines are set aside, so that one run finds all."""
        self.roots = self.graph.roots()
        for dependency in self.roots.dependencies:
            self.incompatibilities.reached_by.setdefault(dependency.key, dependency)
        refused = (
            v.dependency
            for v in self.roots.rejected
            if self.problem.policy.binding(v.dependency.name)
        )
        unmet = (
            dependency
            for dependency in self.roots.dependencies
            if not self.incompatibilities.has_viable(dependency)
        )
        self.graph.muted.update(dependency.name for dependency in (*refused, *unmet))
        while True:
            self.unsatisfiable = [
                dependency
                for dependency in self.roots.dependencies
                if not self.incompatibilities.has_viable(dependency)
            ]
            roots = [
                dependency
                for dependency in self.roots.dependencies
                if dependency not in self.unsatisfiable
            ]
            try:
                outcome = self._search(roots, (), frozenset())
            except _Restart:
                continue
            self.incompatibilities.propagate()
            if isinstance(outcome, Solution) or all(map(self.incompatibilities.has_viable, roots)):
                return outcome

    def _search(
        self,
        roots: Sequence[Dependency],
        forced: Sequence[Dependency],
        excluded: frozenset[Candidate],
    ) -> Solution | Conflict:
        """On a cyclic graph resolvelib can lose an edge, so its answer is walked and repaired."""
        provider = Provider(self.finder, self.graph, self.incompatibilities, excluded)
        try:
            # Not Resolver: building its result graph can recurse without end.
            state = Rounds(provider, _Observer(self)).resolve([*roots, *forced], MAX_ROUNDS)
        except ResolutionImpossible as impossible:
            return Conflict([cause.requirement for cause in impossible.causes])
        except ResolutionTooDeep:
            return Conflict([])
        walked = self._walk(roots, state.mapping)
        if isinstance(walked, Solution):
            return walked
        # Any solution either has that parent, and then all that it needs, or has not.
        parent = walked.parent
        assert parent, "resolvelib never loses a root"
        pinned = Dependency(
            parent.name, parent.name, parent, extra=parent.extra, exact=parent.distribution
        )
        dependencies = self.graph.known[parent].dependencies
        outcome = self._search(roots, [*forced, pinned, *dependencies], excluded)
        if isinstance(outcome, Solution):
            return outcome
        return self._search(roots, forced, excluded | {parent})

    def _walk(
        self, roots: Sequence[Dependency], pins: Mapping[Key, Candidate]
    ) -> Solution | Dependency:
        """Follow every edge from the request. Return the first broken one, if there is one."""
        reached: dict[Candidate, Dependency] = {}
        pending = deque(roots)
        while pending:
            dependency = pending.popleft()
            candidate = pins.get(dependency.key)
            if candidate is None or not self.finder.satisfies(dependency, candidate.distribution):
                return dependency
            if candidate not in reached:
                reached[candidate] = dependency
                pending += self.graph.known[candidate].dependencies
        return Solution(reached)

    def learn(self, conflicts: int) -> None:
        """Restart on a new death, but ever more rarely: each restart repeats cheap work."""
        if self.incompatibilities.propagate() and conflicts >= self._patience:
            self._patience *= 2
            raise _Restart
        if any(
            not self.incompatibilities.has_viable(n)
            for n in self.roots.dependencies
            if n not in self.unsatisfiable
        ):
            raise _Restart


class _Observer(BaseReporter[Dependency, Candidate, Key]):
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._conflicts = 0

    def adding_requirement(self, requirement: Dependency, parent: Candidate | None) -> None:
        self._solver.incompatibilities.reached_by.setdefault(requirement.key, requirement)

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        contested = self._solver.incompatibilities.contested
        for dependency in criterion.iter_requirement():
            contested.update(
                (dependency.name, dependency.parent.name)
                if dependency.parent
                else (dependency.name,)
            )
        if candidate.file:
            self._solver.graph.prefetcher.backtrack(candidate.file)

    def resolving_conflicts(self, causes: Collection[Cause]) -> None:
        self._conflicts += 1
        self._solver.learn(self._conflicts)
