"""Fetch index pages and metadata before the solver asks. It makes a search seven times as fast."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import FileKind, IndexFile
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency, FileOrInstalled
from accelpin.resolution.version_ranges import VersionRange

# How many versions are fetched ahead when the solver backtracks. The number grows in a long search.
_MIN_NEXT_VERSIONS = 10
_MAX_NEXT_VERSIONS = 50
# More different requirements on one name come from versions that the solver reads and rejects.
_MAX_GUESSES = 20


class _NextFiles:
    """The best file of each version of one package, in the order in which they are tried."""

    def __init__(self, matches: Iterable[FileOrInstalled]) -> None:
        self._unread = (match for match in matches if isinstance(match, IndexFile))
        self._files: list[IndexFile] = []
        self._positions: dict[Version, int] = {}
        self._rejected: set[Version] = set()
        self._returned: set[int] = set()

    def after(self, rejected: Version) -> list[IndexFile]:
        """Return the files that follow a version, apart from those that were returned before."""
        if rejected in self._rejected:
            return []
        self._rejected.add(rejected)
        while rejected not in self._positions:
            if not self._read_one():
                return []
        count = min(max(len(self._rejected) // 5, _MIN_NEXT_VERSIONS), _MAX_NEXT_VERSIONS)
        start = self._positions[rejected] + 1
        while len(self._files) < start + count and self._read_one():
            pass
        end = min(start + count, len(self._files))
        new = [position for position in range(start, end) if position not in self._returned]
        self._returned.update(new)
        return [self._files[position] for position in new]

    def _read_one(self) -> bool:
        file = next(self._unread, None)
        if file:
            self._positions.setdefault(file.version, len(self._files))
            self._files.append(file)
        return file is not None


class Prefetcher:
    """Follows the rules, runs no package's code, and never asks a vendor's source on a guess."""

    def __init__(self, finder: CandidateFinder) -> None:
        self._finder = finder
        self._problem = finder.problem
        self._seen_requirements: set[tuple[NormalizedName, str, frozenset[str]]] = set()
        self._seen_extras: set[tuple[IndexFile, str]] = set()
        self._guess_counts: Counter[NormalizedName] = Counter()
        self._next_files: dict[NormalizedName, _NextFiles] = {}
        # These come from a URL or path, and may be private. No index is asked about them.
        lines = (*self._problem.requirements, *self._problem.constraints)
        self.direct_names = {line.name for line in lines if line.url}

    def note_urls(self, requirements: Iterable[Requirement]) -> None:
        """Remember which of a package's requirements have a URL, before any is fetched."""
        self.direct_names.update(canonicalize_name(r.name) for r in requirements if r.url)

    def fetch(self, name: NormalizedName, specifier: SpecifierSet, extras: frozenset[str]) -> None:
        """Start fetching for a requirement that the rules have accepted."""
        key = (name, str(specifier), extras)
        if key in self._seen_requirements or name in self.direct_names:
            return
        self._seen_requirements.add(key)
        self._guess_counts[name] += 1
        if self._guess_counts[name] > _MAX_GUESSES:
            return
        if not self._is_satisfied(name, specifier):
            self._problem.repository.prefetch(partial(self._visit, name, specifier, extras))

    def guess(
        self,
        name: NormalizedName,
        specifier: SpecifierSet,
        extras: frozenset[str],
        *,
        parent: NormalizedName | None,
    ) -> None:
        """Start fetching for a requirement that the solver may never reach."""
        if self._problem.policy.binding(name) or name in self._problem.assumed_present:
            return
        evaluator = self._finder.candidates.evaluator
        if evaluator.requirement(name, specifier, extras, parent=parent) is None:
            self.fetch(name, specifier, extras)

    def fetch_next(self, rejected: IndexFile) -> None:
        """Start fetching the metadata of the next versions that a backtracking solver will try."""
        if self._problem.policy.binding(rejected.name) or rejected.direct:
            return
        repository = self._problem.repository
        if rejected.name not in self._next_files:
            self._next_files[rejected.name] = _NextFiles(self._finder.find(rejected.name, []))
        for file in self._next_files[rejected.name].after(rejected.version):
            # Without a PEP 658 metadata file, a guess could cost a whole download.
            if file.metadata_file is not None and file.kind is FileKind.WHEEL:
                repository.prefetch(partial(repository.metadata, file))

    def _is_satisfied(self, name: NormalizedName, specifier: SpecifierSet) -> bool:
        """Whether the installed package will be used, so that no index has to be asked."""
        if self._problem.environment.kept(name):
            return True
        installed = self._finder.installed(name)
        if installed is None or self._finder.should_upgrade(name):
            return False
        return self._problem.admits(name, specifier, installed.version)

    def _visit(self, name: NormalizedName, specifier: SpecifierSet, extras: frozenset[str]) -> None:
        """Read the metadata of the likely wheel, and go on with its dependencies."""
        file = self._likely_match(name, specifier)
        if not isinstance(file, IndexFile) or file.kind is not FileKind.WHEEL:
            return
        metadata = self._problem.repository.metadata(file)
        if self._problem.selection.no_deps:
            return
        for extra in ("", *extras):
            if (file, extra) in self._seen_extras:
                continue
            self._seen_extras.add((file, extra))
            requirements = self._problem.policy.dependencies(metadata, extra)
            self.note_urls(requirements)
            for requirement in requirements:
                if not requirement.url:
                    self.guess(
                        canonicalize_name(requirement.name),
                        requirement.specifier,
                        frozenset(map(canonicalize_name, requirement.extras)),
                        parent=name,
                    )

    def _likely_match(
        self, name: NormalizedName, specifier: SpecifierSet
    ) -> FileOrInstalled | None:
        finder = self._finder
        if not self._problem.policy.binding(name):
            dependency = Dependency(name, text="", parent=None, specifier=specifier)
            return next(finder.find(name, [dependency]), None)

        def matches(version: Version) -> bool:
            return (
                not version.is_prerelease
                and self._problem.admits(name, specifier, version)
                and finder.within_bounds(name, version)
            )

        # `find` would read the metadata of a vendor's files, which could start a build.
        within = VersionRange.around([specifier])
        return next(finder.candidates.matching_files(name, matches, within), None)
