"""One search, within one row: resolvelib, restarted as it learns and checked when it ends."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep

from accelpin.model.values import frozen
from accelpin.policy.rows import Lineup
from accelpin.resolution.bounds import Bounds
from accelpin.resolution.edges import Edges
from accelpin.resolution.finder import Finder
from accelpin.resolution.ledger import Ledger
from accelpin.resolution.nodes import Candidate, Key, Need, Outgoing
from accelpin.resolution.problem import Problem
from accelpin.resolution.provider import Cause, Provider, Rounds
from accelpin.resolution.shelf import Shelf

MAX_ROUNDS = 200_000  # pip's


@frozen
class Solution:
    """The nodes that the request reaches, nearest first, each with the need that led to it."""

    reached: Mapping[Candidate, Need]

    def chain(self, need: Need) -> list[Need]:
        chain = [need]
        while chain[0].parent:
            chain.insert(0, self.reached[chain[0].parent])
        return chain


@frozen
class Deadlock:
    """Needs that cannot all be met; none if the search was given up."""

    needs: Sequence[Need]


class _Restart(Exception):
    pass


class Solver:
    """With `stack_known` False, the search raises AnchorNeeded on meeting the anchor."""

    def __init__(self, problem: Problem, lineup: Lineup, limits: bool, stack_known: bool) -> None:
        self.problem = problem
        self.lineup = lineup
        self.shelf = Shelf(problem, lineup)
        self.finder = Finder(self.shelf, Bounds(problem, lineup.row if limits else None))
        self.edges = Edges(self.finder, watch_anchor=not stack_known)
        self.ledger = Ledger(self.finder, self.edges)
        self.roots = Outgoing()
        self.hopeless: list[Need] = []  # the user's lines that fail on their own
        self._patience = 1

    def solve(self) -> Solution | Deadlock:
        """Solve what can be solved: hopeless lines are set aside, so that one run finds all."""
        self.roots = self.edges.roots()
        for need in self.roots.needs:
            self.ledger.reached_by.setdefault(need.key, need)
        refused = (v.need for v in self.roots.violations if self.problem.policy.pin(v.need.name))
        unmet = (need for need in self.roots.needs if not self.ledger.has_live(need))
        self.edges.muted.update(need.name for need in (*refused, *unmet))
        while True:
            self.hopeless = [need for need in self.roots.needs if not self.ledger.has_live(need)]
            roots = [need for need in self.roots.needs if need not in self.hopeless]
            try:
                outcome = self._search(roots, (), frozenset())
            except _Restart:
                continue
            self.ledger.bury()
            if isinstance(outcome, Solution) or all(map(self.ledger.has_live, roots)):
                return outcome

    def _search(
        self, roots: Sequence[Need], forced: Sequence[Need], excluded: frozenset[Candidate]
    ) -> Solution | Deadlock:
        """On a cyclic graph resolvelib can lose an edge, so its answer is walked and repaired."""
        provider = Provider(self.finder, self.edges, self.ledger, excluded)
        try:
            # Not Resolver: building its result graph can recurse without end.
            state = Rounds(provider, _Observer(self)).resolve([*roots, *forced], MAX_ROUNDS)
        except ResolutionImpossible as impossible:
            return Deadlock([cause.requirement for cause in impossible.causes])
        except ResolutionTooDeep:
            return Deadlock([])
        walked = self._walk(roots, state.mapping)
        if isinstance(walked, Solution):
            return walked
        # Any solution either has that parent, and then all that it needs, or has not.
        parent = walked.parent
        assert parent, "resolvelib never loses a root"
        pinned = Need(parent.name, parent.name, parent, extra=parent.extra, exact=parent.what)
        needs = self.edges.known[parent].needs
        outcome = self._search(roots, [*forced, pinned, *needs], excluded)
        if isinstance(outcome, Solution):
            return outcome
        return self._search(roots, forced, excluded | {parent})

    def _walk(self, roots: Sequence[Need], pins: Mapping[Key, Candidate]) -> Solution | Need:
        """Follow every edge from the request. Return the first broken one, if there is one."""
        reached: dict[Candidate, Need] = {}
        pending = deque(roots)
        while pending:
            need = pending.popleft()
            candidate = pins.get(need.key)
            if candidate is None or not self.finder.satisfies(need, candidate.what):
                return need
            if candidate not in reached:
                reached[candidate] = need
                pending += self.edges.known[candidate].needs
        return Solution(reached)

    def learn(self, conflicts: int) -> None:
        """Restart on a new death, but ever more rarely: each restart repeats cheap work."""
        if self.ledger.bury() and conflicts >= self._patience:
            self._patience *= 2
            raise _Restart
        if any(not self.ledger.has_live(n) for n in self.roots.needs if n not in self.hopeless):
            raise _Restart


class _Observer(BaseReporter[Need, Candidate, Key]):
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._conflicts = 0

    def adding_requirement(self, requirement: Need, parent: Candidate | None) -> None:
        self._solver.ledger.reached_by.setdefault(requirement.key, requirement)

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        contested = self._solver.ledger.contested
        for need in criterion.iter_requirement():
            contested.update((need.name, need.parent.name) if need.parent else (need.name,))
        if candidate.file:
            self._solver.edges.scout.backtrack(candidate.file)

    def resolving_conflicts(self, causes: Collection[Cause]) -> None:
        self._conflicts += 1
        self._solver.learn(self._conflicts)
