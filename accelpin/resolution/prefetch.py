"""Fetch pages and likely metadata before the solver asks. It is worth a factor of seven."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import FileKind, IndexFile
from accelpin.models.target import InstalledPackage
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency

_LOOK_BACK = 10


class Prefetcher:
    """Guesses obey the rules, run no package code, and never open a vendor's source."""

    def __init__(self, finder: CandidateFinder) -> None:
        self._finder = finder
        self._problem = finder.problem
        self._seen: set[object] = set()

    def want(self, name: NormalizedName, specifier: SpecifierSet, extras: frozenset[str]) -> None:
        """Look for a requirement that the rules have already let through."""
        key = name, str(specifier), extras
        if key in self._seen or name in self._finder.direct:
            return
        self._seen.add(key)
        present = self._finder.installed(name)
        if self._problem.environment.kept(name) or (
            present
            and not self._finder.upgrades(name)
            and self._finder.admits(name, specifier, present.version)
        ):
            return
        self._problem.repository.prefetch(partial(self._visit, name, specifier, extras))

    def guess(
        self,
        name: NormalizedName,
        specifier: SpecifierSet,
        extras: frozenset[str],
        parent: NormalizedName | None,
    ) -> None:
        """Look for a requirement that may never be needed."""
        evaluator = self._finder.candidates.evaluator
        unpinned = not self._problem.policy.binding(name)
        unpinned = unpinned and name not in self._problem.assumed_present
        if unpinned and evaluator.requirement(name, specifier, extras, parent) is None:
            self.want(name, specifier, extras)

    def backtrack(self, rejected: IndexFile) -> None:
        """The solver is walking down a project's releases: fetch the next few together."""
        if self._problem.policy.binding(rejected.name) or rejected.direct:
            return
        older = (
            file
            for file in self._finder.find(rejected.name, [])
            if isinstance(file, IndexFile) and file.version < rejected.version
        )
        for file in islice(older, _LOOK_BACK):
            # Without a metadata file, a guess could cost a whole download.
            if (
                file.metadata_file is not None
                and file.kind is FileKind.WHEEL
                and file not in self._seen
            ):
                self._seen.add(file)
                self._problem.repository.prefetch(partial(self._problem.repository.metadata, file))

    def _may_be_taken(
        self, name: NormalizedName, specifier: SpecifierSet, version: Version
    ) -> bool:
        admitted = self._finder.admits(name, specifier, version) and not version.is_prerelease
        return admitted and self._finder.within_bounds(name, version)

    def _visit(self, name: NormalizedName, specifier: SpecifierSet, extras: frozenset[str]) -> None:
        finder = self._finder
        files: Iterator[IndexFile | InstalledPackage]
        if self._problem.policy.binding(name):  # `find` would vet them, which could start a build
            files = finder.candidates.offers(name, partial(self._may_be_taken, name, specifier))
        else:
            files = finder.find(name, [Dependency(name, "", None, specifier=specifier)])
        file = next(files, None)
        if not isinstance(file, IndexFile) or file.kind is not FileKind.WHEEL:
            return
        metadata = self._problem.repository.metadata(file)
        for extra in () if self._problem.selection.no_deps else ("", *extras):
            if (file, extra) in self._seen:
                continue
            self._seen.add((file, extra))
            for dependency in self._problem.policy.dependencies(metadata, extra):
                if not dependency.url:
                    wanted = frozenset(map(canonicalize_name, dependency.extras))
                    self.guess(
                        canonicalize_name(dependency.name), dependency.specifier, wanted, name
                    )
