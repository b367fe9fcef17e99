"""Fetch pages and likely metadata before the solver asks. It is worth a factor of seven."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.model.files import IndexFile, Kind
from accelpin.model.target import Installed
from accelpin.policy.rewrite import judge
from accelpin.resolution.finder import Finder
from accelpin.resolution.nodes import Need

_LOOK_BACK = 10


class Scout:
    """Guesses obey the rules, run no package code, and never open a vendor's source."""

    def __init__(self, finder: Finder) -> None:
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
        self._problem.catalog.ahead(partial(self._visit, name, specifier, extras))

    def guess(
        self,
        name: NormalizedName,
        specifier: SpecifierSet,
        extras: frozenset[str],
        parent: NormalizedName | None,
    ) -> None:
        """Look for a requirement that may never be needed."""
        lineup, environment = self._finder.shelf.lineup, self._problem.environment
        unpinned = not self._problem.policy.pin(name)
        unpinned = unpinned and name not in self._problem.taken_as_given
        if unpinned and judge(lineup, environment, name, specifier, extras, parent) is None:
            self.want(name, specifier, extras)

    def backtrack(self, rejected: IndexFile) -> None:
        """The solver is walking down a project's releases: fetch the next few together."""
        if self._problem.policy.pin(rejected.name) or rejected.direct:
            return
        older = (
            file
            for file in self._finder.find(rejected.name, [])
            if isinstance(file, IndexFile) and file.version < rejected.version
        )
        for file in islice(older, _LOOK_BACK):
            # Without a metadata file, a guess could cost a whole download.
            if file.sidecar is not None and file.kind is Kind.WHEEL and file not in self._seen:
                self._seen.add(file)
                self._problem.catalog.ahead(partial(self._problem.catalog.metadata, file))

    def _may_be_taken(
        self, name: NormalizedName, specifier: SpecifierSet, version: Version
    ) -> bool:
        admitted = self._finder.admits(name, specifier, version) and not version.is_prerelease
        return admitted and self._finder.within_bounds(name, version)

    def _visit(self, name: NormalizedName, specifier: SpecifierSet, extras: frozenset[str]) -> None:
        finder = self._finder
        files: Iterator[IndexFile | Installed]
        if self._problem.policy.pin(name):  # `find` would vet them, which could start a build
            files = finder.shelf.offers(name, partial(self._may_be_taken, name, specifier))
        else:
            files = finder.find(name, [Need(name, "", None, specifier=specifier)])
        file = next(files, None)
        if not isinstance(file, IndexFile) or file.kind is not Kind.WHEEL:
            return
        metadata = self._problem.catalog.metadata(file)
        for extra in () if self._problem.selection.no_deps else ("", *extras):
            if (file, extra) in self._seen:
                continue
            self._seen.add((file, extra))
            for need in self._problem.policy.needs(metadata, extra):
                if not need.url:
                    wanted = frozenset(map(canonicalize_name, need.extras))
                    self.guess(canonicalize_name(need.name), need.specifier, wanted, name)
