"""Which package a learning search decides next: those that conflict, before the cause of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from packaging.utils import NormalizedName

from accelpin.resolution.graph import Key
from accelpin.resolution.partial_solution import PartialSolution

_SWAP_THRESHOLD = 5  # as in uv, the order changes after this many versions have been rejected


class DecisionOrder:
    """Narrows the choice. Among the packages that are left, the order is pip's."""

    def __init__(self) -> None:
        self.conflicting: set[NormalizedName] = set()
        self.postponed: set[Key] = set()  # decided when nothing else is left
        self._waits_for: dict[NormalizedName, set[NormalizedName]] = {}
        self._rejections: Counter[tuple[NormalizedName, NormalizedName]] = Counter()
        self._swapped: set[frozenset[NormalizedName]] = set()

    def first(self, undecided: Collection[Key]) -> list[Key]:
        """Return the packages of which one should be decided now."""
        keys = [key for key in undecided if key not in self.postponed] or list(undecided)
        names = {name for name, _ in keys}
        ready = [key for key in keys if names.isdisjoint(self._waits_for.get(key[0], ()))] or keys
        return [key for key in ready if key[0] in self.conflicting] or ready

    def swap(
        self, affected: Key, culprit: NormalizedName, solution: PartialSolution, *, at_once: bool
    ) -> bool:
        """Count a version that an earlier decision excludes. True if their order has changed.

        Two packages change places only once, so that the search ends.
        """
        name, _ = affected
        pair = frozenset([name, culprit])
        if pair in self._swapped:
            return False
        self._rejections[name, culprit] += 1
        if not at_once and self._rejections[name, culprit] < _SWAP_THRESHOLD:
            return False
        self._swapped.add(pair)
        earlier = set(_path_to_root(affected, solution))
        if culprit in earlier:
            return False  # without the culprit, nothing would require the package
        self._waits_for.setdefault(culprit, set()).update(earlier)
        for other in earlier:
            self._waits_for.get(other, set()).discard(culprit)
        self.conflicting.update(earlier, pair)
        return True


def _path_to_root(key: Key, solution: PartialSolution) -> Iterable[NormalizedName]:
    """Yield a package's name, that of the first package to require it, and so on."""
    yield key[0]
    while parent := next(iter(solution.requirements_on(key))).parent:
        key = parent.key
        yield parent.name
