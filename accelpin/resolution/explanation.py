"""Why one package is, or is not, in the result; and why each of its files lost."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.models.plan import Explanation
from accelpin.models.target import InstalledPackage
from accelpin.resolution.conflicts import lines_of
from accelpin.resolution.graph import Candidate, Dependencies, Dependency
from accelpin.resolution.resolver import Search
from accelpin.resolution.solver import Solution


def account(search: Search, name: NormalizedName) -> Explanation:
    """Asks no source that the search has not needed."""
    accountant = _Explainer(search, name)
    return Explanation(
        name,
        accountant.chosen,
        tuple(accountant.chains()),
        *accountant.files() if accountant.is_looked_up else (),
    )


class _Explainer:
    def __init__(self, search: Search, name: NormalizedName) -> None:
        self._solver, self._outcome, self._name = search.solver, search.outcome, name
        solver, outcome = self._solver, self._outcome
        self._reached = list(outcome.reached) if isinstance(outcome, Solution) else []
        self._pins = {c.name: c for c in self._reached if not c.extra}
        # After a failure, what was tried is all that there is to tell.
        nodes = (
            self._reached
            if name in self._pins
            else [*self._reached, *solver.incompatibilities.incompatible]
        )
        nodes = nodes if isinstance(outcome, Solution) else list(solver.graph.known)
        self._outs: dict[Candidate | None, Dependencies] = {None: solver.roots}
        self._outs.update((node, solver.graph.known[node]) for node in nodes)
        self._dependencies = [
            n for out in self._outs.values() for n in out.dependencies if n.name == name
        ]
        self.chosen = self._pins[name].distribution if name in self._pins else None
        unstocked = any(
            rejected_dependency.row_specific and rejected_dependency.dependency.name == name
            for out in self._outs.values()
            for rejected_dependency in out.rejected
        )
        fixed = isinstance(self.chosen, InstalledPackage) or (self.chosen and self.chosen.direct)
        kept = solver.problem.environment.kept(name)
        self.is_looked_up = bool(self._dependencies or unstocked) and not fixed and not kept

    def chains(self) -> Iterator[tuple[str, ...]]:
        for dependency in (dependency for dependency in self._dependencies if not dependency.extra):
            yield tuple(lines_of(self._chain(dependency)))
        for parent, out in self._outs.items():
            for rejected_dependency in (v for v in out.rejected if v.dependency.name == self._name):
                yield (
                    *lines_of(self._chain(rejected_dependency.dependency)),
                    rejected_dependency.rejection.reason,
                )
            for finding in (f for f in out.findings if f.package == self._name):
                yield *lines_of(self._to(parent)), finding.message

    def _chain(self, dependency: Dependency) -> list[Dependency]:
        return [*self._to(dependency.parent), dependency]

    def _to(self, parent: Candidate | None) -> list[Dependency]:
        outcome, incompatibilities = self._outcome, self._solver.incompatibilities
        if isinstance(outcome, Solution) and parent and parent in outcome.reached:
            return outcome.chain(outcome.reached[parent])
        dependency = incompatibilities.reached_by.get(parent.key) if parent else None
        return incompatibilities.chain(dependency) if dependency else []

    def files(self) -> tuple[str, tuple[tuple[IndexFile, str | None], ...], int]:
        candidates = self._solver.candidates
        allowed, listing = candidates.files(self._name), candidates.listing(self._name)
        order = {file: position for position, file in enumerate(allowed)}
        files = sorted(listing.files, key=lambda f: (f.version, -order.get(f, 1e9)), reverse=True)
        verdicts = tuple((file, self._verdict(file)) for file in files)
        unfit = set(listing.unfit_versions) - {str(file.version) for file in files}
        return str(candidates.source(self._name)), verdicts, len(unfit)

    def _verdict(self, file: IndexFile) -> str | None:
        """None for a file that is merely older than the chosen one."""
        solver, chosen, name = self._solver, self.chosen, self._name
        if file is chosen:
            return "is chosen"
        if file in solver.candidates.rejected:
            return solver.candidates.rejected[file].reason
        for bound in solver.finder.bounds.of(name):
            if not solver.finder.admits(name, bound.specifier, file.version):
                return f"is ruled out: {bound.text}"
        for dependency in self._dependencies:
            if not solver.finder.satisfies(dependency, file):
                return f"is ruled out: {dependency}"
        if chosen and file.version == chosen.version:
            return "is a less fitting file of the chosen release"
        if chosen and file.version < chosen.version:
            return None
        if file.yanked is not None:
            return "was yanked" + (f": {file.yanked}" if file.yanked else "")
        if file.version.is_prerelease:
            return "is a pre-release"
        return self._conflict(file)

    def _conflict(self, file: IndexFile) -> str:
        solver, row = self._solver, self._solver.selected.row
        twins = (c for c in solver.graph.known if (c.name, c.version) == (file.name, file.version))
        for candidate in twins:
            if candidate in solver.incompatibilities.incompatible:
                cause = solver.incompatibilities.incompatible[candidate]
                return f"needs {cause.text}, which cannot be had"
            for dependency in solver.graph.known[candidate].dependencies:
                other = self._pins.get(dependency.name)
                if (
                    other
                    and other.name != file.name
                    and not solver.finder.satisfies(dependency, other.distribution)
                ):
                    return f"needs {dependency.text}, but the result has {other}"
        if self.chosen is None:
            return "would do, but the request fails elsewhere"
        if self._name in row.members:
            return f"comes later in the row {row.id}"
        return "lost to an earlier choice, or to a preference such as --prefer-binary"
