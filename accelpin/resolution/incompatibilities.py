"""What the search has learned: which candidates can never be used, and why.

A candidate is *incompatible* if one of its dependencies has no viable candidate, whatever else is
chosen. All other candidates are *viable*. resolvelib does not remember this when it backtracks,
so an ordinary torch conflict below a few libraries with many versions would take exponential time.
Each incompatible candidate has one cause, and the chain of causes is the error message.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.resolution.dependencies import DependencyGraph
from accelpin.resolution.factory import DependencyFactory
from accelpin.resolution.graph import Candidate, Dependency, DependencyKind, FileOrInstalled, Key
from accelpin.resolution.history import is_much_older
from accelpin.resolution.unfit import why_unfit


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
        self._target_causes: dict[Candidate, Dependency | None] = {}
        # What `propagate` has seen: so many candidates, with so many excluded files and candidates.
        self._checked_count = 0
        self._checked_exclusions = 0
        problem = factory.finder.problem
        self._problem = problem
        self.avoids_older = bool(problem.as_of or problem.adaptation)

    def is_viable(self, distribution: FileOrInstalled, extra: str) -> bool:
        """Whether nothing that is known so far excludes a distribution with this extra."""
        finder = self._finder
        if distribution in finder.candidates.rejected:
            return False
        if finder.candidate(distribution) in self.causes:
            return False
        return not extra or finder.candidate(distribution, extra) not in self.causes

    def viable(
        self, distributions: Iterable[FileOrInstalled], extra: str
    ) -> Iterator[FileOrInstalled]:
        """Yield the viable ones, in the order in which to try them.

        With --as-of or --adapt, once a version has failed because of the target or the stack, newer
        versions come before older ones. An old version often works only because it is from before
        a dependency was added, so --adapt does not go far back.
        """
        failed = None
        cause = None
        older = []
        for distribution in distributions:
            if failed and distribution.version < failed.version:
                older.append(distribution)
                continue
            if self.is_viable(distribution, extra):
                yield distribution
            if self.avoids_older and failed is None:
                cause = self.target_cause(self._finder.candidate(distribution, extra))
                failed = distribution if cause else None
        for distribution in older:
            assert failed and cause
            if self.is_viable(distribution, extra) and not self._is_too_old(
                distribution, failed, cause
            ):
                yield distribution

    def examine(self, candidate: Candidate) -> None:
        """Record at once why a candidate that was just tried is incompatible, for `viable`."""
        if self.avoids_older and candidate in self._graph.known:
            self._record_cause(candidate)

    def target_cause(self, candidate: Candidate) -> Dependency | None:
        """Return the dependency through which the target or the stack excludes a candidate."""
        if candidate not in self.causes:
            return None
        if candidate not in self._target_causes:
            cause: Dependency | None = self.causes[candidate]
            assert cause
            is_from_rules = cause.kind is DependencyKind.KNOWN
            if not is_from_rules and not self._problem.is_vendor_package(cause.name):
                if below := self.incompatible_for(cause):
                    cause = self.target_cause(below[0])
                elif why_unfit(self._finder, [cause]) is None:
                    cause = None
            self._target_causes[candidate] = cause
        return self._target_causes[candidate]

    def _is_too_old(
        self, distribution: FileOrInstalled, failed: FileOrInstalled, cause: Dependency
    ) -> bool:
        problem = self._problem
        if problem.adaptation is None or problem.is_vendor_package(failed.name):
            return False
        if cause.kind is not DependencyKind.KNOWN and problem.is_vendor_package(cause.name):
            return False  # as without --adapt, any version that accepts the stack is used
        if not isinstance(distribution, IndexFile) or not isinstance(failed, IndexFile):
            return False
        return is_much_older(distribution.uploaded, failed.uploaded)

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
        known = list(self._graph.known)
        exclusions = self._count_exclusions()
        unchecked = known[self._checked_count :]
        self._checked_count = len(known)
        if exclusions == self._checked_exclusions and not any(map(self._find_cause, unchecked)):
            return False  # a long search asks after each conflict, and mostly nothing has changed

        found_any = False
        while self._propagate_once():
            found_any = True
            exclusions = self._count_exclusions()
        self._checked_exclusions = exclusions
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

    def why_incompatible(self, distribution: FileOrInstalled, extra: str) -> list[Dependency]:
        """Return the chain of causes from a distribution to a dependency with no candidate."""
        candidates = [self._finder.candidate(distribution, e) for e in (extra, "")]
        incompatible = [candidate for candidate in candidates if candidate in self.causes]
        chain = []
        while incompatible:
            chain.append(self.causes[incompatible[0]])
            incompatible = self.incompatible_for(chain[-1])
        return chain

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
        # Another package may require this name by a URL. If that file will do, no index is asked.
        for file in self._url_files.get(dependency.name, ()):
            if self._finder.satisfies(dependency, file) and self.is_viable(file, dependency.extra):
                return file
        return next(self.viable(self._finder.all_matches(dependency), dependency.extra), None)

    def _propagate_once(self) -> bool:
        found_any = False
        # In reverse, a dependency is usually visited before the candidates that require it.
        for candidate in reversed(list(self._graph.known)):
            if self._record_cause(candidate):
                found_any = True
        return found_any

    def _record_cause(self, candidate: Candidate) -> bool:
        """Record a dependency without a viable candidate. True if that makes a new cause."""
        cause = None if candidate in self.causes else self._find_cause(candidate)
        if cause:
            self.causes[candidate] = cause
        return cause is not None

    def _find_cause(self, candidate: Candidate) -> Dependency | None:
        for dependency in self._graph.known[candidate].accepted:
            if not self.has_viable(dependency):
                return dependency
        return None

    def _count_exclusions(self) -> int:
        """While this stays the same, so does the answer of `has_viable`."""
        return len(self.causes) + len(self._finder.candidates.rejected)
