"""For `explain`: why a package is or is not in the result, and why each file was not chosen."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.models.plan import Explanation
from accelpin.models.target import InstalledPackage
from accelpin.resolution.dates import is_after_date
from accelpin.resolution.graph import Candidate, Dependencies, Dependency, describe_chain
from accelpin.resolution.messages import describe_row, describe_yanked
from accelpin.resolution.resolver import Search
from accelpin.resolution.solver import Conflict, Solution


def explain_package(search: Search, name: NormalizedName) -> Explanation:
    """Explain one package. Only a source that the search has needed is asked."""
    return _Explainer(search, name).explain()


class _Explainer:
    def __init__(self, search: Search, name: NormalizedName) -> None:
        self._solver = search.solver
        self._outcome = search.outcome
        self._name = name
        self._result: dict[NormalizedName, Candidate] = {}
        if isinstance(self._outcome, Solution):
            self._result = {c.name: c for c in self._outcome.reached if not c.extra}
        self._chosen = self._result[name].distribution if name in self._result else None

        self._by_parent: dict[Candidate | None, Dependencies] = {None: self._solver.roots}
        for parent in self._relevant_parents():
            self._by_parent[parent] = self._solver.graph.known[parent]
        self._dependencies = [
            dependency
            for dependencies in self._by_parent.values()
            for dependency in dependencies.accepted
            if dependency.name == name
        ]

    def explain(self) -> Explanation:
        explanation = Explanation(self._name, self._chosen, tuple(self._chains()))
        if not self._was_looked_up():
            return explanation
        candidates = self._solver.candidates
        listing = candidates.listing(self._name)
        order = {file: position for position, file in enumerate(candidates.files(self._name))}
        # The newest version comes first. Within a version, the best file does.
        files = sorted(
            listing.files, key=lambda file: (file.version, -order.get(file, math.inf)), reverse=True
        )
        unsupported = set(listing.incompatible_versions) - {str(file.version) for file in files}
        return replace(
            explanation,
            source=str(candidates.source(self._name)),
            files=tuple((file, self._describe_file(file)) for file in files),
            unfit=len(unsupported),
        )

    def _relevant_parents(self) -> list[Candidate]:
        """If the package is not in the result, the candidates that failed explain it too."""
        if isinstance(self._outcome, Conflict):
            return list(self._solver.graph.known)
        if self._chosen:
            return list(self._outcome.reached)
        return [*self._outcome.reached, *self._solver.incompatibilities.causes]

    def _was_looked_up(self) -> bool:
        """Whether the search has needed the package's listing."""
        chosen = self._chosen
        if isinstance(chosen, InstalledPackage) or (chosen and chosen.direct):
            return False
        if self._solver.problem.environment.kept(self._name):
            return False
        return bool(self._dependencies) or any(
            rejected.row_specific and rejected.dependency.name == self._name
            for dependencies in self._by_parent.values()
            for rejected in dependencies.rejected
        )

    def _chains(self) -> Iterator[tuple[str, ...]]:
        """Yield the lines from a user's requirement down to each requirement on the package."""
        for dependency in self._dependencies:
            if not dependency.extra:
                yield tuple(describe_chain([*self._chain_to(dependency.parent), dependency]))
        for parent, dependencies in self._by_parent.items():
            for rejected in dependencies.rejected:
                if rejected.dependency.name == self._name:
                    chain = [*self._chain_to(parent), rejected.dependency]
                    yield (*describe_chain(chain), rejected.rejection.reason)
            for finding in dependencies.findings:
                if finding.package == self._name:
                    yield (*describe_chain(self._chain_to(parent)), finding.message)

    def _chain_to(self, parent: Candidate | None) -> list[Dependency]:
        if parent is None:
            return []
        if isinstance(self._outcome, Solution) and parent in self._outcome.reached:
            return self._outcome.chain_to(parent)
        incompatibilities = self._solver.incompatibilities
        dependency = incompatibilities.reached_by.get(parent.key)
        return incompatibilities.chain(dependency) if dependency else []

    def _describe_file(self, file: IndexFile) -> str | None:
        """Complete a sentence about a file. Return None if it is just older than the chosen one."""
        solver = self._solver
        chosen = self._chosen
        if file is chosen:
            return "is chosen"
        if file in solver.candidates.rejected:
            return solver.candidates.rejected[file].reason
        if bound := solver.bounds.first_against(self._name, file.version):
            return f"is excluded: {bound.description}"
        for dependency in self._dependencies:
            if not solver.finder.satisfies(dependency, file):
                return f"is excluded: {dependency}"
        if chosen and file.version == chosen.version:
            return "has a lower priority than the chosen file of the same version"
        if chosen and file.version < chosen.version:
            return None
        if file.yanked is not None:
            return describe_yanked(file)
        if file.version.is_prerelease:
            return "is a pre-release"
        if is_after_date(solver.problem, file):
            return f"is newer than the date of --as-of, {solver.problem.as_of}"
        if conflict := self._describe_conflict(file):
            return conflict
        if chosen is None:
            return "is acceptable, but the request fails because of another package"
        if self._name in solver.selected.row.members:
            stack = describe_row(solver.problem.policy, solver.selected.row)
            return f"is not the preferred version for {stack}"
        return "was not chosen because of an earlier choice, or an option such as --prefer-binary"

    def _describe_conflict(self, file: IndexFile) -> str | None:
        """Name a dependency of this version that failed, if the search has tried the version."""
        solver = self._solver
        for candidate, dependencies in solver.graph.known.items():
            if candidate.name != file.name or candidate.version != file.version:
                continue
            if cause := solver.incompatibilities.causes.get(candidate):
                return f"requires {cause.text}, which cannot be installed"
            for dependency in dependencies.accepted:
                other = self._result.get(dependency.name)
                if other is None or other.name == file.name:
                    continue
                if not solver.finder.satisfies(dependency, other.distribution):
                    return f"requires {dependency.text}, but the result has {other}"
        return None
