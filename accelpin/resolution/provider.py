"""resolvelib's view of the graph, with pip's order of work."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from packaging.utils import NormalizedName
from resolvelib import AbstractProvider, BaseReporter
from resolvelib.resolvers import Resolution
from resolvelib.structs import RequirementInformation

from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependency, Key
from accelpin.resolution.incompatibilities import IncompatibilityStore

Cause = RequirementInformation[Dependency, Candidate]

UNUSABLE = NormalizedName("(unusable)")  # the one need of a file that was rejected; never met
_PROMOTION = 5


class Rounds(Resolution[Dependency, Candidate, Key]):
    """resolvelib asks about every name in every round. It is told the last answer if that holds.

    These two methods are private: should they be renamed, the search is only slower.
    """

    def __init__(
        self, provider: Provider, reporter: BaseReporter[Dependency, Candidate, Key]
    ) -> None:
        super().__init__(provider, reporter)
        self._conflicts = provider.conflicts
        # A criterion is replaced, never changed, when a name's needs change.
        self._satisfied: dict[Key, tuple[object, object, bool]] = {}
        self._preferences: dict[Key, tuple[object, int, Any]] = {}

    def _is_current_pin_satisfying(self, name: Key, criterion: Any) -> bool:
        pin = self._states[-1].mapping.get(name)
        if pin is None:
            return False
        known = self._satisfied.get(name)
        if known is None or known[0] is not criterion or known[1] is not pin:
            answer = super()._is_current_pin_satisfying(name, criterion)
            known = self._satisfied[name] = criterion, pin, answer
        return known[2]

    def _get_preference(self, name: Key) -> Any:
        criterion, conflicts = self._states[-1].criteria[name], self._conflicts.get(name, 0)
        known = self._preferences.get(name)
        if known is None or known[0] is not criterion or known[1] != conflicts:
            known = self._preferences[name] = criterion, conflicts, super()._get_preference(name)
        return known[2]


class Provider(AbstractProvider[Dependency, Candidate, Key]):
    def __init__(
        self,
        finder: CandidateFinder,
        graph: DependencyGraph,
        incompatibilities: IncompatibilityStore,
        excluded: frozenset[Candidate],
    ) -> None:
        self._finder = finder
        self._graph = graph
        self._incompatibilities = incompatibilities
        self._excluded = excluded
        self.conflicts: Counter[Key] = Counter()
        lines = reversed(list(enumerate(finder.problem.requirements)))
        self._order = {line.name: position for position, line in lines}

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> Key:
        return requirement_or_candidate.key

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[Key],
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Cause]],
        backtrack_causes: Sequence[Cause],
    ) -> Iterable[Key]:
        """Work on the last conflict first, then on names that keep causing conflicts."""
        if not backtrack_causes and not self.conflicts:
            return identifiers
        involved = [node.key for cause in backtrack_causes for node in (cause[0], cause[1]) if node]
        self.conflicts.update(key for key in involved if key not in resolutions)
        keys, recent = list(identifiers), set(involved)
        promoted = (key for key in keys if self.conflicts[key] >= _PROMOTION)
        return [key for key in keys if key in recent] or list(promoted) or keys

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Cause]],
        backtrack_causes: Sequence[Cause],
    ) -> Any:
        dependencies = [cause.requirement for cause in information[identifier]]
        clauses = [
            (c.operator, "*" in c.version)
            for dependency in dependencies
            for c in dependency.specifier
        ]
        return (
            self._finder.problem.policy.binding(identifier[0])
            is None,  # the stack has least choice
            self.conflicts[identifier] < _PROMOTION,
            not any(dependency.exact for dependency in dependencies),
            not any(operator[:2] == "==" and not series for operator, series in clauses),
            not any(op in ("<", "<=", "~=") or (op == "==" and series) for op, series in clauses),
            self._order.get(identifier[0], math.inf),
            not clauses,
            identifier,
        )

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Dependency]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        """Return a callable, or resolvelib would list it all. Its arguments are live views."""
        name, extra = identifier
        dependencies = list(requirements[identifier])
        if extra and (name, "") in requirements:
            dependencies += requirements[name, ""]
        banned = self._excluded.union(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            for what in () if name == UNUSABLE else self._finder.find(name, dependencies):
                candidate = self._finder.candidate(what, extra)
                if candidate not in banned and self._incompatibilities.is_viable(what, extra):
                    yield candidate

        return matches

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        return self._finder.satisfies(requirement, candidate.distribution)

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        out = self._graph.of(candidate)
        return [Dependency(UNUSABLE, "", candidate)] if out is None else out.dependencies
