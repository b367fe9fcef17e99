"""resolvelib's loop for a hard search: the learner checks candidates and says where to go back.

A provider cannot tell resolvelib how far to go back; it could only start again after each conflict
and repeat every decision. So two private methods are replaced, and pyproject.toml caps the version.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from resolvelib import BaseReporter

from accelpin.resolution.graph import Candidate, Dependency, Key
from accelpin.resolution.learning import ConflictLearner
from accelpin.resolution.matches import Matches
from accelpin.resolution.provider import Information, Provider, Rounds
from accelpin.resolution.version_sets import VersionsAdded

# resolvelib rejects a candidate at once if one of its dependencies has no match, and nothing could
# be learned from that. So every list of matches begins with this, which is never chosen.
_PLACEHOLDER: Any = object()


def search_with_learning(
    provider: LearningProvider, roots: Sequence[Dependency], max_rounds: int
) -> Mapping[Key, Candidate]:
    """Return the chosen candidates. Raises Unsolvable, or resolvelib's ResolutionTooDeep."""
    learner = provider.learner
    while True:
        try:
            learner.start(roots)
            return _LearningRounds(provider).resolve(roots, max_rounds).mapping
        except VersionsAdded as exc:
            if not exc.were_expected:
                learner.forget()


class LearningProvider(Provider):
    """Offers the same candidates in the same order, and the packages in the learner's order."""

    def __init__(self, learner: ConflictLearner, **collaborators: Any) -> None:
        super().__init__(**collaborators)
        self.learner = learner

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[Key],
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[Information]],
        backtrack_causes: Sequence[Information],
    ) -> Iterable[Key]:
        return self.learner.order.first(list(identifiers))

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Dependency]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        matches = super().find_matches(identifier, requirements, incompatibilities)

        def with_placeholder() -> Iterator[Candidate]:
            yield _PLACEHOLDER
            yield from matches()

        return with_placeholder


class _LearningRounds(Rounds):
    """A pin is never replaced, only taken back, so resolvelib has one state for each decision."""

    def __init__(self, provider: LearningProvider) -> None:
        super().__init__(provider, BaseReporter())
        self._provider = provider
        self._learner = provider.learner
        self._matches: dict[Key, tuple[object, Matches]] = {}

    def _attempt_to_pin_criterion(self, name: Key) -> list[Any]:
        criterion = self.state.criteria[name]
        candidate = self._learner.decide(name, self._matches_for(name, criterion))
        if candidate is None:
            return [criterion]
        self.state.criteria.update(self._get_updated_criteria(candidate))
        self.state.mapping[name] = candidate
        return []

    def _backjump(self, causes: list[Information]) -> bool:
        del self._states[len(self._learner.solution.decisions) + 1 :]
        self._push_new_state()
        return True

    def _matches_for(self, key: Key, criterion: Any) -> Matches:
        """When the requirements on a package change, resolvelib replaces its criterion."""
        if key not in self._matches or self._matches[key][0] is not criterion:
            matches = Matches(
                remembered=lambda: islice(criterion.candidates, 1, None),  # without the placeholder
                current=partial(self._current_matches, key),
            )
            self._matches[key] = (criterion, matches)
        return self._matches[key][1]

    def _current_matches(self, key: Key) -> Iterator[Candidate]:
        name, _ = key
        dependencies = [
            dependency
            for required in dict.fromkeys([key, (name, "")])
            for dependency in self.state.criteria[required].iter_requirement()
        ]
        yield from self._provider.matches(key, dependencies, excluded=frozenset())
