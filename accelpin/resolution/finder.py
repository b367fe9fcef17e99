"""The candidates that satisfy some needs, in the order in which pip would try them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.model.files import IndexFile
from accelpin.model.target import Installed
from accelpin.policy.versions import is_exact
from accelpin.resolution.bounds import Bounds
from accelpin.resolution.nodes import Candidate, Need
from accelpin.resolution.shelf import Shelf


class Finder:
    def __init__(self, shelf: Shelf, bounds: Bounds) -> None:
        self.shelf = shelf
        self.bounds = bounds
        self.problem = shelf.problem
        self.admits = shelf.problem.admits
        self.direct: dict[NormalizedName, IndexFile] = {}  # by the user's own URL or path
        self.requested = {line.name for line in self.problem.wanted}
        self._candidates: dict[tuple[IndexFile | Installed, str], Candidate] = {}

    def candidate(self, what: IndexFile | Installed, extra: str = "") -> Candidate:
        """Intern a candidate: resolvelib compares them by identity."""
        key = what, extra
        if key not in self._candidates:
            self._candidates.setdefault(key, Candidate(what.name, what.version, what, extra))
        return self._candidates[key]

    def satisfies(self, need: Need, what: IndexFile | Installed) -> bool:
        return (need.exact is None or need.exact is what) and self._meets(need, what.version)

    def _meets(self, need: Need, version: Version) -> bool:
        answer = need.memo.get(version)
        if answer is None:
            listed = need.versions is None or version in need.versions
            answer = need.memo[version] = listed and self.admits(need.name, need.specifier, version)
        return answer

    def within_bounds(self, name: NormalizedName, version: Version) -> bool:
        return all(self.admits(name, bound.specifier, version) for bound in self.bounds.of(name))

    def installed(self, name: NormalizedName) -> Installed | None:
        """Return the installed package, if it may stay."""
        environment = self.problem.environment
        if kept := environment.kept(name):
            return kept
        present = None if self.problem.selection.reinstall else environment.own(name)
        return present if present and self.shelf.rank(name, present.version) is not None else None

    def upgrades(self, name: NormalizedName) -> bool:
        selection = self.problem.selection
        return selection.eager or (selection.upgrade and name in self.requested)

    def find(
        self, name: NormalizedName, needs: Sequence[Need], everything: bool = False
    ) -> Iterator[IndexFile | Installed]:
        """Yield one file per version, lazily: the index is not asked while the installed will do.

        `everything` includes the pre-releases and yanked files that a further need could admit.
        """

        def fits(what: IndexFile | Installed) -> bool:
            return all(need.exact in (None, what) for need in needs) and wanted(what.version)

        def wanted(version: Version) -> bool:
            return all(self._meets(need, version) for need in needs) and self.within_bounds(
                name, version
            )

        exact = self.problem.environment.kept(name) or self.direct.get(name)
        exact = exact or next((need.exact for need in needs if need.exact), None)
        if exact:
            yield from filter(fits, [exact])
            return
        present = self.installed(name)
        waiting = present if present and fits(present) else None
        seen = {waiting.version} if waiting else set()
        if waiting and not self.upgrades(name):
            yield waiting
            waiting = None
        files = self.shelf.offers(name, wanted)
        for file in files if everything else self._eligible(name, needs, files):
            if waiting and waiting.version >= file.version:
                yield waiting
                waiting = None
            if file.version in seen or not self._is_in(file):
                continue
            yield file
            # If it has turned out to be unusable, another file of its version may do.
            if file not in self.shelf.rejected:
                seen.add(file.version)
        if waiting:
            yield waiting

    def _is_in(self, file: IndexFile) -> bool:
        """A pinned file is vetted early, or a source full of wrong builds would look stocked."""
        if self.problem.policy.pin(file.name):
            return self.shelf.vet(file)
        return file not in self.shelf.rejected

    def _eligible(
        self, name: NormalizedName, needs: Sequence[Need], files: Iterable[IndexFile]
    ) -> Iterator[IndexFile]:
        """Hold back pre-releases and yanked files unless pip would take them."""
        specifiers = [need.specifier for need in needs]
        specifiers += [bound.specifier for bound in self.bounds.of(name)]
        asked = self.problem.selection.prereleases.side(name)
        with_early = asked or (asked is None and any(s.prereleases for s in specifiers))
        early: list[IndexFile] = []
        yanked: list[IndexFile] = []
        found = False
        for file in files:
            preferred = self.shelf.is_preferred(file)
            if file.version.is_prerelease and not with_early and (asked is False or not preferred):
                early.append(file)
            elif file.yanked is not None and not preferred:
                yanked.append(file)
            else:
                yield file
                found = found or file not in self.shelf.rejected
        if not found and not yanked and asked is None:
            yanked = [file for file in early if file.yanked is not None]
            found = len(yanked) < len(early)
            yield from (file for file in early if file.yanked is None)
        if not found and any(map(is_exact, specifiers)):
            yield from yanked
