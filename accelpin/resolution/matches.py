"""The candidates of one package in a learning search, which comes back for one after the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from accelpin.resolution.graph import Candidate
from accelpin.resolution.version_sets import PackageVersions, VersionSet

CandidateSource = Callable[[], Iterator[Candidate]]


class Matches:
    """The candidates for one set of requirements, best first."""

    def __init__(self, *, remembered: CandidateSource, current: CandidateSource) -> None:
        """`current` finds them again, and is used only if the `remembered` ones are not enough.

        A file may since have turned out to be unusable, or a new requirement on the package of an
        extra may have allowed a pre-release.
        """
        self._remembered = remembered
        self._current = current
        self._rest = remembered()
        self._passed: VersionSet = 0

    def among(
        self, wanted: VersionSet, package: PackageVersions
    ) -> Iterator[tuple[Candidate, VersionSet]]:
        """Yield those with a wanted version. Go on where the last call stopped, if possible."""
        if not wanted:
            return
        if self._passed & wanted:
            self._rest = self._remembered()
            self._passed = 0
        for candidate in self._rest:
            version = package.bit(candidate.distribution)
            self._passed |= version
            if version & wanted:
                yield candidate, version
        for candidate in self._current():
            version = package.bit(candidate.distribution)
            if version & wanted:
                yield candidate, version
