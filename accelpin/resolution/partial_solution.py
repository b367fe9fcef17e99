"""The decisions of a learning search, and the versions that each has left to other packages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from accelpin.resolution.graph import Candidate, Dependency, Key
from accelpin.resolution.version_sets import VersionSet

# Each term says that a package is in the result, with one of these versions.
Terms = Mapping[Key, VersionSet]


class Required(NamedTuple):
    """What one candidate, or the user, requires of one package."""

    versions: VersionSet
    dependencies: list[Dependency]


class Decision(NamedTuple):
    candidate: Candidate
    version: VersionSet
    requires: Mapping[Key, Required]


class PartialSolution:
    """Level 0 has the user's requirements, and each decision adds a level."""

    def __init__(self, roots: Mapping[Key, Required]) -> None:
        self.roots = roots
        self.decisions: list[Decision] = []
        self.decided: dict[Key, Decision] = {}
        self.allowed: dict[Key, VersionSet] = {}  # for each package that is required
        self._history: dict[Key, list[tuple[int, VersionSet]]] = {}  # `allowed` at each level
        for key, required in roots.items():
            self._restrict(key, required.versions)

    def decide(self, decision: Decision) -> None:
        """Choose a candidate whose dependencies leave some version of every package."""
        self.decisions.append(decision)
        self.decided[decision.candidate.key] = decision
        self._restrict(decision.candidate.key, decision.version)
        for key, required in decision.requires.items():
            self._restrict(key, required.versions)

    def undo(self, level: int) -> None:
        """Take back the decision of a level, and all later ones."""
        while len(self.decisions) >= level:
            decision = self.decisions.pop()
            del self.decided[decision.candidate.key]
            for key in (decision.candidate.key, *decision.requires):
                history = self._history[key]
                history.pop()
                if history:
                    self.allowed[key] = history[-1][1]
                else:
                    del self.allowed[key]

    def level_of(self, terms: Terms) -> int:
        """Return the first level at which all the terms hold. They must hold now."""
        return max((self._level_of(key, versions) for key, versions in terms.items()), default=0)

    def requirements_on(self, key: Key) -> Iterable[Dependency]:
        """Yield the dependencies on a package of the user and of the chosen candidates."""
        for level, _ in self._history.get(key, ()):
            requires = self.decisions[level - 1].requires if level else self.roots
            if key in requires:
                yield from requires[key].dependencies

    def _level_of(self, key: Key, versions: VersionSet) -> int:
        return next(level for level, allowed in self._history[key] if not allowed & ~versions)

    def _restrict(self, key: Key, versions: VersionSet) -> None:
        self.allowed[key] = self.allowed.get(key, versions) & versions
        self._history.setdefault(key, []).append((len(self.decisions), self.allowed[key]))
