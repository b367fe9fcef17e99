"""The combinations of versions that a learning search has found to be impossible."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from accelpin.resolution.graph import Dependency, Key
from accelpin.resolution.partial_solution import PartialSolution, Terms
from accelpin.resolution.version_sets import VersionSet


@dataclass(eq=False)
class Combination:
    """No result satisfies all the terms. PubGrub calls this an incompatibility."""

    terms: dict[Key, VersionSet]
    causes: list[Combination | Dependency]  # it follows from these

    def without(self, key: Key) -> Terms:
        """Return the terms about the other packages."""
        return {other: versions for other, versions in self.terms.items() if other != key}

    def dependencies(self) -> list[Dependency]:
        """Return the dependencies from which it follows, directly or not."""
        found: list[Combination | Dependency] = [self]
        seen = set(found)
        for item in found:  # the list grows during the loop
            if isinstance(item, Combination):
                new = [cause for cause in dict.fromkeys(item.causes) if cause not in seen]
                seen.update(new)
                found += new
        return [item for item in found if isinstance(item, Dependency)]


class ImpossibleCombinations:
    """Combinations that differ only in the versions of one package are stored as one."""

    def __init__(self) -> None:
        self._by_other_terms: dict[object, Combination] = {}
        self._by_key: dict[Key, dict[Combination, None]] = {}

    def add(
        self,
        key: Key,
        versions: VersionSet,
        others: Terms,
        causes: Iterable[Combination | Dependency],
    ) -> Combination:
        """Record that some versions of a package cannot be used while the other terms hold."""
        identity = (key, frozenset(others.items()))
        combination = self._by_other_terms.get(identity)
        if combination is None:
            combination = self._by_other_terms[identity] = Combination({**others, key: 0}, [])
            self._by_key.setdefault(key, {})[combination] = None
        combination.terms[key] |= versions
        combination.causes += causes
        return combination

    def apply_to_all(self, combination: Combination) -> None:
        """Let a combination exclude versions of each of its packages, and not only of one."""
        for key in combination.terms:
            self._by_key.setdefault(key, {})[combination] = None

    def excluding(self, key: Key, solution: PartialSolution) -> Iterator[Combination]:
        """Yield those that some allowed version of a package would complete."""
        allowed = solution.allowed
        own = allowed[key]
        for combination in self._by_key.get(key, ()):
            if not own & combination.terms[key]:
                continue
            for other, versions in combination.terms.items():
                if other != key and (other not in allowed or allowed[other] & ~versions):
                    break
            else:
                yield combination
