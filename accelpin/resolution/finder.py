"""Find the candidates that match some requirements, in the order in which pip would try them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.requirements import RELAXED_UPWARD
from accelpin.models.target import InstalledPackage
from accelpin.policy.versions import is_exact
from accelpin.resolution.bounds import Bounds
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.graph import Candidate, Dependency, FileOrInstalled
from accelpin.resolution.version_ranges import VersionRange


class CandidateFinder:
    """Combines the allowed files with what is installed, the user's URLs and the bounds."""

    def __init__(self, candidates: CandidateEvaluator, bounds: Bounds) -> None:
        self.candidates = candidates
        self.bounds = bounds
        self.problem = candidates.problem
        self.user_files: dict[NormalizedName, IndexFile] = {}  # from the user's URLs and paths
        self.requested = {line.name for line in self.problem.requirements}
        self._candidate_cache: dict[tuple[FileOrInstalled, str], Candidate] = {}

    def candidate(self, distribution: FileOrInstalled, extra: str = "") -> Candidate:
        """Return the one Candidate for these arguments: resolvelib compares them by identity."""
        key = (distribution, extra)
        if key not in self._candidate_cache:
            new = Candidate(distribution.name, distribution.version, distribution, extra=extra)
            self._candidate_cache.setdefault(key, new)  # a thread may be first
        return self._candidate_cache[key]

    def satisfies(self, dependency: Dependency, distribution: FileOrInstalled) -> bool:
        """Whether a file or an installed package satisfies a dependency."""
        if dependency.exact is not None and dependency.exact is not distribution:
            return False
        return self._version_matches(dependency, distribution.version)

    def within_bounds(self, name: NormalizedName, version: Version) -> bool:
        """Whether no bound excludes a version."""
        return self.bounds.first_against(name, version) is None

    def installed(self, name: NormalizedName) -> InstalledPackage | None:
        """Return the installed package, if it may stay."""
        environment = self.problem.environment
        if kept := environment.kept(name):
            return kept
        if self.problem.selection.reinstall:
            return None
        installed = environment.usable(name)
        if installed and self.candidates.rank(name, installed.version) is not None:
            return installed
        return None

    def should_upgrade(self, name: NormalizedName) -> bool:
        """Whether a newer version is tried before the installed one."""
        selection = self.problem.selection
        return selection.eager or (selection.upgrade and name in self.requested)

    def has_match(self, dependency: Dependency) -> bool:
        """Whether `find` has any result for this dependency alone."""
        return any(self.find(dependency.name, [dependency]))

    def all_matches(self, dependency: Dependency) -> Iterator[FileOrInstalled]:
        """Like `find`, but with the pre-releases and yanked files that a later pin could allow."""
        return self.find(dependency.name, [dependency], only_eligible=False)

    def find(
        self,
        name: NormalizedName,
        dependencies: Sequence[Dependency],
        *,
        only_eligible: bool = True,
    ) -> Iterator[FileOrInstalled]:
        """Yield one match for each version, best first.

        This is lazy, so no index is asked as long as the installed version is good enough.
        """

        def version_matches(version: Version) -> bool:
            for dependency in dependencies:
                if not self._version_matches(dependency, version):
                    return False
            return self.within_bounds(name, version)

        def matches(distribution: FileOrInstalled) -> bool:
            is_allowed = all(d.exact in (None, distribution) for d in dependencies)
            return is_allowed and version_matches(distribution.version)

        only_choice = self._only_choice(name, dependencies)
        if only_choice:
            if matches(only_choice):
                yield only_choice
            return

        # As in pip, the installed version comes first, or with --upgrade, in order of version.
        installed = self.installed(name)
        if installed and not matches(installed):
            installed = None
        seen_versions = {installed.version} if installed else set()
        preference = self.problem.preferred.get(name)
        is_moved = preference is not None and preference.is_unfit and not self.problem.is_repeat
        if installed and not self.should_upgrade(name) and not is_moved:
            yield installed
            installed = None

        within = VersionRange.around(dependency.specifier for dependency in dependencies)
        files = self.candidates.matching_files(name, version_matches, within)
        if only_eligible:
            files = self._eligible(name, dependencies, files)
        for file in files:
            if installed and _comes_before(installed, file, only_if_equal=is_moved):
                yield installed
                installed = None
            if file.version in seen_versions or self._is_rejected(file):
                continue
            yield file
            # If the caller has found the file unusable, another file of its version is tried.
            if file not in self.candidates.rejected:
                seen_versions.add(file.version)
        if installed:
            yield installed

    def _only_choice(
        self, name: NormalizedName, dependencies: Sequence[Dependency]
    ) -> FileOrInstalled | None:
        """Return a kept package or the file of a URL. No index is asked for such a name."""
        fixed = self.problem.environment.kept(name) or self.user_files.get(name)
        if fixed:
            return fixed
        for dependency in dependencies:
            if dependency.exact:
                return dependency.exact
        return None

    def _version_matches(self, dependency: Dependency, version: Version) -> bool:
        result = dependency.match_cache.get(version)
        if result is None:
            if dependency.versions is None or version in dependency.versions:
                result = self.problem.admits(dependency.name, dependency.specifier, version)
            else:
                result = False
            dependency.match_cache[version] = result
        return result

    def _is_rejected(self, file: IndexFile) -> bool:
        """Check a vendor's file early, to notice a source that has only wrong builds."""
        if self.problem.policy.binding(file.name):
            return not self.candidates.is_usable(file)
        return file in self.candidates.rejected

    def _eligible(
        self, name: NormalizedName, dependencies: Sequence[Dependency], files: Iterable[IndexFile]
    ) -> Iterator[IndexFile]:
        """Leave out pre-releases and yanked files, unless pip would use them."""
        specifiers = [dependency.specifier for dependency in dependencies]
        specifiers += [bound.specifier for bound in self.bounds.of(name)]
        # True with --pre or --all-releases, False with --only-final, and otherwise None.
        option = self.problem.selection.prereleases.value_for(name)
        allow_prereleases = any(s.prereleases for s in specifiers) if option is None else option

        prereleases: list[IndexFile] = []
        yanked: list[IndexFile] = []
        found = False
        for file in files:
            is_preferred = self.candidates.is_preferred(file)
            may_be_prerelease = allow_prereleases or (is_preferred and option is None)
            if file.version.is_prerelease and not may_be_prerelease:
                prereleases.append(file)
            elif file.yanked is not None and not is_preferred:
                yanked.append(file)
            else:
                yield file
                found = found or file not in self.candidates.rejected
        if found:
            return

        # PEP 440: pre-releases are used if no final version matches. That is not meant for a
        # minimum that --adapt has made from a pin: it goes on to the older final versions.
        was_pinned = any(d.line and d.line.relaxed == RELAXED_UPWARD for d in dependencies)
        if not yanked and option is None and not was_pinned:
            yanked = [file for file in prereleases if file.yanked is not None]
            if len(yanked) < len(prereleases):
                yield from (file for file in prereleases if file.yanked is None)
                return
        # PEP 592: a yanked file is used only if it is pinned and nothing else matches.
        if any(map(is_exact, specifiers)):
            yield from yanked


def _comes_before(installed: InstalledPackage, file: IndexFile, *, only_if_equal: bool) -> bool:
    if only_if_equal:
        return installed.version == file.version
    return installed.version >= file.version
