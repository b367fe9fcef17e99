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
# The search is pip's until it has had this many conflicts, or has repeated this many tries.
MAX_PLAIN_CONFLICTS = 100
MAX_PLAIN_REPEATS = 1000
_REPEATS_PER_PACKAGE = 10  # are allowed in addition: going back in a large graph repeats more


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
    is_proof: bool = False  # they are all that the failure follows from, and not only its last step


class _Restart(Exception):
    """Leaves resolvelib's loop, to start again without the incompatible candidates."""


class _TooHard(Exception):
    """Leaves resolvelib's loop, to start again and learn from each conflict."""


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
        self._is_hard = False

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
                if self._is_hard:
                    outcome = self._search_with_learning(roots)
                else:
                    outcome = self._search(roots, forced=(), excluded=frozenset())
            except _Restart:
                continue
            except _TooHard:
                self._is_hard = True
                continue
            if isinstance(outcome, Solution) and len(outcome.reached) == len(self.graph.known):
                return outcome  # no candidate was given up, so none is incompatible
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

    def _search_with_learning(self, roots: Sequence[Dependency]) -> Solution | Conflict:
        # Few searches need these.
        from accelpin.resolution.learning import ConflictLearner, Unsolvable
        from accelpin.resolution.learning_rounds import LearningProvider, search_with_learning

        incompatibilities = self.incompatibilities
        provider = LearningProvider(
            ConflictLearner(self.factory, self.graph, incompatibilities),
            finder=self.finder,
            graph=self.graph,
            incompatibilities=incompatibilities,
            excluded=frozenset(),
        )
        try:
            chosen = search_with_learning(provider, roots, MAX_ROUNDS)
        except Unsolvable as exc:
            incompatibilities.conflicting_names.update(d.name for d in exc.proof)
            return Conflict(exc.proof, is_proof=True)
        except ResolutionTooDeep:
            return Conflict([])
        if incompatibilities.avoids_older and incompatibilities.propagate():
            raise _Restart  # the order of versions depends on why the better ones have failed
        solution = self._check(roots, chosen)
        assert isinstance(solution, Solution), "no pin is replaced, so no dependency is lost"
        return solution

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
        self._tried: set[Candidate] = set()
        self._pinned: dict[Key, Candidate] = {}
        self._repeats = 0

    def adding_requirement(self, requirement: Dependency, parent: Candidate | None) -> None:
        self._solver.incompatibilities.reached_by.setdefault(requirement.key, requirement)

    def rejecting_candidate(self, criterion: Any, candidate: Candidate) -> None:
        names = self._solver.incompatibilities.conflicting_names
        for dependency in criterion.iter_requirement():
            names.add(dependency.name)
            if dependency.parent:
                names.add(dependency.parent.name)
        self._solver.problem.progress.rejected(candidate.name, candidate.version)
        if candidate.file:
            self._solver.factory.prefetcher.fetch_next(candidate.file)
        self._count(candidate)

    def pinning(self, candidate: Candidate) -> None:
        earlier = self._pinned.get(candidate.key, candidate)
        if earlier is not candidate:
            self._solver.problem.progress.rejected(earlier.name, earlier.version)
        self._pinned[candidate.key] = candidate
        self._count(candidate)

    def resolving_conflicts(self, causes: Collection[Information]) -> None:
        self._conflict_count += 1
        if self._conflict_count > MAX_PLAIN_CONFLICTS:
            raise _TooHard
        self._solver.restart_if_useful(self._conflict_count)

    def _count(self, candidate: Candidate) -> None:
        """Trying each version once is work that any search has to do, so only repeats count."""
        if candidate in self._tried:
            self._repeats += 1
        self._tried.add(candidate)
        if self._repeats > MAX_PLAIN_REPEATS + _REPEATS_PER_PACKAGE * len(self._pinned):
            raise _TooHard
