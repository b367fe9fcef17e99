"""The candidates that satisfy some needs, in the order in which pip would try them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.target import InstalledPackage
from accelpin.policy.versions import is_exact
from accelpin.resolution.bounds import Bounds
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.graph import Candidate, Dependency


class CandidateFinder:
    def __init__(self, candidates: CandidateEvaluator, bounds: Bounds) -> None:
        self.candidates = candidates
        self.bounds = bounds
        self.problem = candidates.problem
        self.admits = candidates.problem.admits
        self.direct: dict[NormalizedName, IndexFile] = {}  # by the user's own URL or path
        self.requested = {line.name for line in self.problem.requirements}
        self._candidates: dict[tuple[IndexFile | InstalledPackage, str], Candidate] = {}

    def candidate(self, what: IndexFile | InstalledPackage, extra: str = "") -> Candidate:
        """Intern a candidate: resolvelib compares them by identity."""
        key = what, extra
        if key not in self._candidates:
            self._candidates.setdefault(key, Candidate(what.name, what.version, what, extra))
        return self._candidates[key]

    def satisfies(self, dependency: Dependency, what: IndexFile | InstalledPackage) -> bool:
        return (dependency.exact is None or dependency.exact is what) and self._meets(
            dependency, what.version
        )

    def _meets(self, dependency: Dependency, version: Version) -> bool:
        answer = dependency.memo.get(version)
        if answer is None:
            listed = dependency.versions is None or version in dependency.versions
            answer = dependency.memo[version] = listed and self.admits(
                dependency.name, dependency.specifier, version
            )
        return answer

    def within_bounds(self, name: NormalizedName, version: Version) -> bool:
        return all(self.admits(name, bound.specifier, version) for bound in self.bounds.of(name))

    def installed(self, name: NormalizedName) -> InstalledPackage | None:
        """Return the installed package, if it may stay."""
        environment = self.problem.environment
        if kept := environment.kept(name):
            return kept
        present = None if self.problem.selection.reinstall else environment.usable(name)
        return (
            present if present and self.candidates.rank(name, present.version) is not None else None
        )

    def upgrades(self, name: NormalizedName) -> bool:
        selection = self.problem.selection
        return selection.eager or (selection.upgrade and name in self.requested)

    def find(
        self, name: NormalizedName, dependencies: Sequence[Dependency], everything: bool = False
    ) -> Iterator[IndexFile | InstalledPackage]:
        """Yield one file per version, lazily: the index is not asked while the installed will do.

        `everything` includes the pre-releases and yanked files that a further need could admit.
        """

        def fits(what: IndexFile | InstalledPackage) -> bool:
            return all(dependency.exact in (None, what) for dependency in dependencies) and wanted(
                what.version
            )

        def wanted(version: Version) -> bool:
            return all(
                self._meets(dependency, version) for dependency in dependencies
            ) and self.within_bounds(name, version)

        exact = self.problem.environment.kept(name) or self.direct.get(name)
        exact = exact or next(
            (dependency.exact for dependency in dependencies if dependency.exact), None
        )
        if exact:
            yield from filter(fits, [exact])
            return
        present = self.installed(name)
        waiting = present if present and fits(present) else None
        seen = {waiting.version} if waiting else set()
        if waiting and not self.upgrades(name):
            yield waiting
            waiting = None
        files = self.candidates.offers(name, wanted)
        for file in files if everything else self._eligible(name, dependencies, files):
            if waiting and waiting.version >= file.version:
                yield waiting
                waiting = None
            if file.version in seen or not self._is_in(file):
                continue
            yield file
            # If it has turned out to be unusable, another file of its version may do.
            if file not in self.candidates.rejected:
                seen.add(file.version)
        if waiting:
            yield waiting

    def _is_in(self, file: IndexFile) -> bool:
        """A pinned file is vetted early, or a source full of wrong builds would look stocked."""
        if self.problem.policy.binding(file.name):
            return self.candidates.is_usable(file)
        return file not in self.candidates.rejected

    def _eligible(
        self, name: NormalizedName, dependencies: Sequence[Dependency], files: Iterable[IndexFile]
    ) -> Iterator[IndexFile]:
        """Hold back pre-releases and yanked files unless pip would take them."""
        specifiers = [dependency.specifier for dependency in dependencies]
        specifiers += [bound.specifier for bound in self.bounds.of(name)]
        asked = self.problem.selection.prereleases.side(name)
        with_early = asked or (asked is None and any(s.prereleases for s in specifiers))
        early: list[IndexFile] = []
        yanked: list[IndexFile] = []
        found = False
        for file in files:
            preferred = self.candidates.is_preferred(file)
            if file.version.is_prerelease and not with_early and (asked is False or not preferred):
                early.append(file)
            elif file.yanked is not None and not preferred:
                yanked.append(file)
            else:
                yield file
                found = found or file not in self.candidates.rejected
        if not found and not yanked and asked is None:
            yanked = [file for file in early if file.yanked is not None]
            found = len(yanked) < len(early)
            yield from (file for file in early if file.yanked is None)
        if not found and any(map(is_exact, specifiers)):
            yield from yanked
