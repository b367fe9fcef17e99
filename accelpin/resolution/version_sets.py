"""Sets of one package's versions, as the bits of an integer, so that comparing them is quick."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency, FileOrInstalled
from accelpin.resolution.version_ranges import matching_bits

VersionSet = int

UNLISTED: VersionSet = 1  # stands for all versions at the index, as long as it has not been asked


class VersionsAdded(Exception):
    """A package has more versions than the sets that were made so far could include."""

    def __init__(self, *, were_expected: bool) -> None:
        self.were_expected = were_expected  # UNLISTED has stood for them


class PackageVersions:
    """Gives a bit to each version at the index, to the installed package and to each URL's file."""

    def __init__(self, finder: CandidateFinder, name: NormalizedName, *, may_be_private: bool):
        """The index is not asked yet if the installed package or a URL's file may be enough."""
        self.name = name
        self.all: VersionSet = 0
        self.prereleases: VersionSet = 0
        self._finder = finder
        self._versions: list[Version] = []  # version N has bit N + 1, after UNLISTED
        self._not_from_index: dict[FileOrInstalled, VersionSet] = {}
        self._from_index: dict[Version, VersionSet] = {}
        self._listed: tuple[str, ...] = ()
        self._first_listed_bit = 0
        self._bits: dict[FileOrInstalled, VersionSet] = {}
        self._cache: dict[str, VersionSet] = {}

        fixed = finder.problem.environment.kept(name) or finder.user_files.get(name)
        known = fixed or finder.installed(name)
        if known:
            self._not_from_index[known] = self._add(known.version)
        if fixed:
            return
        if may_be_private or (known and not finder.should_upgrade(name)):
            self.all |= UNLISTED
        else:
            self.ask_index()

    def ask_index(self) -> None:
        """Replace UNLISTED with the versions that it stands for."""
        listing = self._finder.candidates.listing(self.name)
        self.all &= ~UNLISTED
        self._listed = tuple(listing.versions)
        self._first_listed_bit = len(self._versions) + 1
        for version in listing.each_version():
            self._from_index[version] = self._add(version)
        self._cache.clear()

    def bit(self, distribution: FileOrInstalled) -> VersionSet:
        """Return the set that has only this distribution. Raises VersionsAdded if it is new."""
        bit = self._bits.get(distribution)
        if bit is None:
            bit = self._bits[distribution] = self._find_bit(distribution)
        return bit

    def matching(self, dependency: Dependency) -> VersionSet:
        """Return the versions that satisfy a dependency, whether or not they can be used."""
        if dependency.exact is not None:
            is_match = self._finder.satisfies(dependency, dependency.exact)
            return self.bit(dependency.exact) if is_match else 0
        result = self._matching_specifier(dependency.specifier)
        if dependency.versions is not None:
            for bit in members(result & ~UNLISTED):
                if self.version(bit) not in dependency.versions:
                    result &= ~bit
        return result

    def version(self, bit: VersionSet) -> Version:
        """Return the version of a set that has only one."""
        return self._versions[bit.bit_length() - 2]

    def newest(self, versions: VersionSet) -> Version | None:
        """Return the newest version of a set, or None if it has no known version."""
        own = sum(self._not_from_index.values())
        listed = versions & ~own & ~UNLISTED
        newest_listed = listed & -listed  # the lowest bit
        return max(map(self.version, members(versions & own | newest_listed)), default=None)

    def distribution(self, bit: VersionSet) -> FileOrInstalled | None:
        """Return what would be used if this version were pinned, or None if no file is allowed."""
        version = self.version(bit)
        pin = Dependency(
            self.name,
            text="",
            parent=None,
            specifier=SpecifierSet(f"=={version.public}"),
            exact=next((d for d, own in self._not_from_index.items() if own == bit), None),
            versions=frozenset([version]),
        )
        return next((d for d in self._finder.all_matches(pin) if self.bit(d) == bit), None)

    def _find_bit(self, distribution: FileOrInstalled) -> VersionSet:
        if distribution in self._not_from_index:
            return self._not_from_index[distribution]
        if not isinstance(distribution, IndexFile) or distribution.direct:
            self._not_from_index[distribution] = self._add(distribution.version)
            self._cache.clear()
            raise VersionsAdded(were_expected=False)
        if not self._listed:
            self.ask_index()
            raise VersionsAdded(were_expected=True)
        return self._from_index[distribution.version]

    def _add(self, version: Version) -> VersionSet:
        self._versions.append(version)
        bit = 1 << len(self._versions)
        self.all |= bit
        if version.is_prerelease:
            self.prereleases |= bit
        return bit

    def _matching_specifier(self, specifier: SpecifierSet) -> VersionSet:
        text = str(specifier)
        if text not in self._cache:
            matches = partial(self._finder.problem.admits, self.name, specifier)
            result = matching_bits(self._listed, specifier, matches) << self._first_listed_bit
            for distribution, bit in self._not_from_index.items():
                if matches(distribution.version):
                    result |= bit
            self._cache[text] = result | self.all & UNLISTED
        return self._cache[text]


def members(versions: VersionSet) -> Iterator[VersionSet]:
    """Yield a set for each version of a set."""
    while versions:
        lowest_bit = versions & -versions
        yield lowest_bit
        versions ^= lowest_bit
