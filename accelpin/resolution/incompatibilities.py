"""What the search has learned: which candidates can never be used, and why.

A candidate is *incompatible* if one of its dependencies has no viable candidate, whatever else is
chosen. All other candidates are *viable*. resolvelib does not remember this when it backtracks,
so an ordinary torch conflict below a few libraries with many versions would take exponential time.
Each incompatible candidate has one cause, and the chain of causes is the error message.
"""

from __future__ import annotations

from packaging.utils import NormalizedName

from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.factory import DependencyFactory
from accelpin.resolution.graph import Candidate, Dependency, FileOrInstalled, Key


class IncompatibilityStore:
    """Lasts across the restarts of one solver."""

    def __init__(self, factory: DependencyFactory, graph: DependencyGraph) -> None:
        self._finder = factory.finder
        self._url_files = factory.url_files
        self._graph = graph
        # For each incompatible candidate, the dependency that nothing can satisfy.
        self.causes: dict[Candidate, Dependency] = {}
        self.reached_by: dict[Key, Dependency] = {}  # the first dependency on each package
        self.conflicting_names: set[NormalizedName] = set()  # those that resolvelib backtracked on
        self._last_viable: dict[Dependency, FileOrInstalled] = {}

    def is_viable(self, distribution: FileOrInstalled, extra: str) -> bool:
        """Whether nothing that is known so far excludes a distribution with this extra."""
        finder = self._finder
        if distribution in finder.candidates.rejected:
            return False
        if finder.candidate(distribution) in self.causes:
            return False
        return not extra or finder.candidate(distribution, extra) not in self.causes

    def has_viable(self, dependency: Dependency) -> bool:
        """Whether some viable candidate satisfies a dependency."""
        last = self._last_viable.get(dependency)
        if last is not None and self.is_viable(last, dependency.extra):
            return True
        found = self._find_viable(dependency)
        if found is None:
            return False
        self._last_viable[dependency] = found
        return True

    def propagate(self) -> bool:
        """Record every incompatibility that the known metadata implies. True if one is new."""
        found_any = False
        while self._propagate_once():
            found_any = True
        return found_any

    def incompatible_for(self, dependency: Dependency) -> list[Candidate]:
        """Return the incompatible candidates that match a dependency, best first.

        A candidate is recorded after those of its cause, so following the causes always ends.
        """
        result = []
        for distribution in self._finder.all_matches(dependency):
            with_extra = self._finder.candidate(distribution, dependency.extra)
            without_extra = self._finder.candidate(distribution)
            if with_extra in self.causes:
                result.append(with_extra)
            elif without_extra in self.causes:
                result.append(without_extra)
        return result

    def chain(self, dependency: Dependency) -> list[Dependency]:
        """Return the dependencies from a user's requirement down to this one."""
        chain = [dependency]
        while dependency.parent and dependency.parent.key in self.reached_by:
            dependency = self.reached_by[dependency.parent.key]
            if dependency in chain:
                break
            chain.insert(0, dependency)
        return chain

    def _find_viable(self, dependency: Dependency) -> FileOrInstalled | None:
        for distribution in self._finder.all_matches(dependency):
            if self.is_viable(distribution, dependency.extra):
                return distribution
        # Another package may require this name by a URL, and that file could satisfy both.
        for file in self._url_files.get(dependency.name, ()):
            if self._finder.satisfies(dependency, file) and self.is_viable(file, dependency.extra):
                return file
        return None

    def _propagate_once(self) -> bool:
        found_any = False
        # In reverse, a dependency is usually visited before the candidates that require it.
        for candidate, dependencies in reversed(list(self._graph.known.items())):
            if candidate in self.causes:
                continue
            for dependency in dependencies.accepted:
                if not self.has_viable(dependency):
                    self.causes[candidate] = dependency
                    found_any = True
                    break
        return found_any
