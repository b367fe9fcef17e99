"""What the search has learnt: which candidates are dead, and how each node was reached.

A candidate is dead if one of its needs has no live candidate, whatever else is pinned. Without
this, an ordinary torch conflict below a few flexible libraries takes exponential time. Each
death has one cause, so the chain of deaths is also the explanation.
"""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.models.target import InstalledPackage
from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependency, Key


class IncompatibilityStore:
    def __init__(self, finder: CandidateFinder, graph: DependencyGraph) -> None:
        self._finder = finder
        self._graph = graph
        self.incompatible: dict[Candidate, Dependency] = {}
        self.reached_by: dict[Key, Dependency] = {}
        self.contested: set[NormalizedName] = set()
        self._witness: dict[Dependency, IndexFile | InstalledPackage] = {}

    def is_viable(self, what: IndexFile | InstalledPackage, extra: str) -> bool:
        candidate = self._finder.candidate
        if what in self._finder.candidates.rejected or candidate(what) in self.incompatible:
            return False
        return not extra or candidate(what, extra) not in self.incompatible

    def has_viable(self, dependency: Dependency) -> bool:
        witness = self._witness.get(dependency)
        if witness is None or not self.is_viable(witness, dependency.extra):
            witness = next(
                (w for w in self._options(dependency) if self.is_viable(w, dependency.extra)), None
            )
        if witness is not None:
            self._witness[dependency] = witness
        return witness is not None

    def _options(self, dependency: Dependency) -> Iterator[IndexFile | InstalledPackage]:
        yield from self._finder.find(dependency.name, [dependency], everything=True)
        located = self._graph.located.get(dependency.name, ())
        yield from (file for file in located if self._finder.satisfies(dependency, file))

    def propagate(self) -> bool:
        """Find every death that the metadata read so far implies. True if there is a new one."""
        before = -1
        start = len(self.incompatible)
        while before != len(self.incompatible):
            before = len(self.incompatible)
            for candidate, out in reversed(list(self._graph.known.items())):
                if candidate not in self.incompatible:
                    cause = next(
                        (
                            dependency
                            for dependency in out.dependencies
                            if not self.has_viable(dependency)
                        ),
                        None,
                    )
                    if cause:
                        self.incompatible[candidate] = cause
        return len(self.incompatible) > start

    def incompatible_for(self, dependency: Dependency) -> list[Candidate]:
        """A candidate dies only after those that it blames, so following these always ends."""
        candidate = self._finder.candidate
        options = self._finder.find(dependency.name, [dependency], everything=True)
        nodes = ((candidate(what, dependency.extra), candidate(what)) for what in options)
        return [
            c for pair in nodes if (c := next((n for n in pair if n in self.incompatible), None))
        ]

    def chain(self, dependency: Dependency) -> list[Dependency]:
        """Return the needs from a user's line down to this one."""
        chain = [dependency]
        while (parent := chain[0].parent) and parent.key in self.reached_by:
            if self.reached_by[parent.key] in chain:
                break
            chain.insert(0, self.reached_by[parent.key])
        return chain
