"""What the search has learnt: which candidates are dead, and how each node was reached.

A candidate is dead if one of its needs has no live candidate, whatever else is pinned. Without
this, an ordinary torch conflict below a few flexible libraries takes exponential time. Each
death has one cause, so the chain of deaths is also the explanation.
"""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.model.files import IndexFile
from accelpin.model.target import Installed
from accelpin.resolution.edges import Edges
from accelpin.resolution.finder import Finder
from accelpin.resolution.nodes import Candidate, Key, Need


class Ledger:
    def __init__(self, finder: Finder, edges: Edges) -> None:
        self._finder = finder
        self._edges = edges
        self.dead: dict[Candidate, Need] = {}
        self.reached_by: dict[Key, Need] = {}
        self.contested: set[NormalizedName] = set()
        self._witness: dict[Need, IndexFile | Installed] = {}

    def is_live(self, what: IndexFile | Installed, extra: str) -> bool:
        candidate = self._finder.candidate
        if what in self._finder.shelf.rejected or candidate(what) in self.dead:
            return False
        return not extra or candidate(what, extra) not in self.dead

    def has_live(self, need: Need) -> bool:
        witness = self._witness.get(need)
        if witness is None or not self.is_live(witness, need.extra):
            witness = next((w for w in self._options(need) if self.is_live(w, need.extra)), None)
        if witness is not None:
            self._witness[need] = witness
        return witness is not None

    def _options(self, need: Need) -> Iterator[IndexFile | Installed]:
        yield from self._finder.find(need.name, [need], everything=True)
        located = self._edges.located.get(need.name, ())
        yield from (file for file in located if self._finder.satisfies(need, file))

    def bury(self) -> bool:
        """Find every death that the metadata read so far implies. True if there is a new one."""
        before = -1
        start = len(self.dead)
        while before != len(self.dead):
            before = len(self.dead)
            for candidate, out in reversed(list(self._edges.known.items())):
                if candidate not in self.dead:
                    cause = next((need for need in out.needs if not self.has_live(need)), None)
                    if cause:
                        self.dead[candidate] = cause
        return len(self.dead) > start

    def dead_for(self, need: Need) -> list[Candidate]:
        """A candidate dies only after those that it blames, so following these always ends."""
        candidate = self._finder.candidate
        options = self._finder.find(need.name, [need], everything=True)
        nodes = ((candidate(what, need.extra), candidate(what)) for what in options)
        return [c for pair in nodes if (c := next((n for n in pair if n in self.dead), None))]

    def chain(self, need: Need) -> list[Need]:
        """Return the needs from a user's line down to this one."""
        chain = [need]
        while (parent := chain[0].parent) and parent.key in self.reached_by:
            if self.reached_by[parent.key] in chain:
                break
            chain.insert(0, self.reached_by[parent.key])
        return chain
