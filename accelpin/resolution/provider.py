"""The provider that resolvelib asks about the graph. It works on names in pip's order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from packaging.utils import NormalizedName
from resolvelib import AbstractProvider, BaseReporter
from resolvelib.resolvers import Resolution
from resolvelib.structs import RequirementInformation

from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependency, Key
from accelpin.resolution.incompatibilities import IncompatibilityStore

Information = RequirementInformation[Dependency, Candidate]  # a dependency and its parent

# A file with unusable metadata requires this name, which has no candidates. That makes resolvelib
# go on to the next file.
UNUSABLE = NormalizedName("(unusable)")
_PROMOTION_THRESHOLD = 5  # as in pip, a name that was in this many conflicts is resolved first


class Rounds(Resolution[Dependency, Candidate, Key]):
    """resolvelib's main loop, with a cache for what it asks about every name in every round.

    Without it, a warm lock takes 1.15 times as long, and a graph of 1,300 packages 3.5 times.

    The two methods are private in resolvelib. If they are renamed, the search is only slower.
    """

    def __init__(
        self, provider: Provider, reporter: BaseReporter[Dependency, Candidate, Key]
    ) -> None:
        super().__init__(provider, reporter)
        self._conflict_counts = provider.conflict_counts
        # Each answer is stored with its inputs. When the requirements on a name change, resolvelib
        # replaces its criterion with a new object, so comparing identities is enough.
        self._satisfied_cache: dict[Key, tuple[object, Candidate, bool]] = {}
        self._preference_cache: dict[Key, tuple[object, int, Any]] = {}

    def _is_current_pin_satisfying(self, name: Key, criterion: Any) -> bool:
        chosen = self._states[-1].mapping.get(name)
        if chosen is None:
            return False
        if name in self._satisfied_cache:
            old_criterion, old_chosen, answer = self._satisfied_cache[name]
            if old_criterion is criterion and old_chosen is chosen:
                return answer
        answer = super()._is_current_pin_satisfying(name, criterion)
        self._satisfied_cache[name] = (criterion, chosen, answer)
        return answer

    def _get_preference(self, name: Key) -> Any:
        criterion = self._states[-1].criteria[name]
        count = self._conflict_counts.get(name, 0)
        if name in self._preference_cache:
            old_criterion, old_count, answer = self._preference_cache[name]
            if old_criterion is criterion and old_count == count:
                return answer
        answer = super()._get_preference(name)
        self._preference_cache[name] = (criterion, count, answer)
        return answer


class Provider(AbstractProvider[Dependency, Candidate, Key]):
    """Offers the viable candidates, apart from the `excluded` ones."""

    def __init__(
        self,
        *,
        finder: CandidateFinder,
        graph: DependencyGraph,
        incompatibilities: IncompatibilityStore,
        excluded: frozenset[Candidate],
    ) -> None:
        self.conflict_counts: Counter[Key] = Counter()
        self._finder = finder
        self._graph = graph
        self._incompatibilities = incompatibilities
        self._excluded = excluded
        self._requested_order: dict[NormalizedName | None, int] = {}
        for position, line in enumerate(finder.problem.requirements):
            self._requested_order.setdefault(line.name, position)

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> Key:
        return requirement_or_candidate.key

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[Key],
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Information]],
        backtrack_causes: Sequence[Information],
    ) -> Iterable[Key]:
        """Work on the last conflict first, then on names that keep causing conflicts."""
        if not backtrack_causes and not self.conflict_counts:
            return identifiers
        in_conflict = []
        for dependency, parent in backtrack_causes:
            in_conflict.append(dependency.key)
            if parent:
                in_conflict.append(parent.key)
        self.conflict_counts.update(key for key in in_conflict if key not in resolutions)

        keys = list(identifiers)
        last_conflict = set(in_conflict)
        return (
            [key for key in keys if key in last_conflict]
            or [key for key in keys if self.conflict_counts[key] >= _PROMOTION_THRESHOLD]
            or keys
        )

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Information]],
        backtrack_causes: Sequence[Information],
    ) -> Any:
        """Return pip's sort key, except that the stack comes first: it has the fewest versions."""
        name, _ = identifier
        is_direct = False
        is_pinned = False
        has_upper_bound = False
        has_specifier = False
        for dependency, _parent in information[identifier]:
            if dependency.exact:
                is_direct = True
            for clause in dependency.specifier:
                has_specifier = True
                if clause.operator in ("==", "===") and "*" not in clause.version:
                    is_pinned = True
                elif clause.operator in ("<", "<=", "~=", "=="):
                    has_upper_bound = True
        return (
            self._finder.problem.policy.binding(name) is None,
            self.conflict_counts[identifier] < _PROMOTION_THRESHOLD,
            not is_direct,
            not is_pinned,
            not has_upper_bound,
            self._requested_order.get(name, math.inf),
            not has_specifier,
            identifier,
        )

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Dependency]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        """Return a generator function, so that resolvelib takes only the matches that it tries."""
        name, extra = identifier
        # resolvelib changes these mappings later, so they are copied here.
        dependencies = list(requirements[identifier])
        if extra and (name, "") in requirements:
            dependencies += requirements[name, ""]
        excluded = self._excluded.union(incompatibilities[identifier])
        return partial(self.matches, identifier, dependencies, excluded)

    def matches(
        self, key: Key, dependencies: Sequence[Dependency], excluded: frozenset[Candidate]
    ) -> Iterator[Candidate]:
        """Yield the viable candidates that satisfy some dependencies, best first."""
        name, extra = key
        if name == UNUSABLE:
            return
        found = self._finder.find(name, dependencies)
        for distribution in self._incompatibilities.viable(found, extra):
            candidate = self._finder.candidate(distribution, extra)
            if candidate not in excluded:
                yield candidate
                self._incompatibilities.examine(candidate)

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        return self._finder.satisfies(requirement, candidate.distribution)

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        dependencies = self._graph.dependencies_of(candidate)
        if dependencies is None:
            return [Dependency(UNUSABLE, text="", parent=candidate)]
        return dependencies.accepted
