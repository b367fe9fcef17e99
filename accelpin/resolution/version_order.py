"""Which versions of a public package --as-of and --adapt try, and in which order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.plan import Release
from accelpin.policy.versions import nearest_first
from accelpin.resolution.history import ReleaseHistory, is_much_older
from accelpin.resolution.known_bounds import python_bound
from accelpin.resolution.problem import Problem
from accelpin.resolution.version_ranges import VersionRange


class VersionOrder:
    """Without --as-of and --adapt it applies to no package, and the order is pip's."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        # A long search asks for these again for each requirement.
        self._history = cache(problem.history)
        self.why_avoided = cache(self._why_avoided)

    def applies_to(self, name: NormalizedName) -> bool:
        """Whether `positions` decides the order of a package's versions."""
        problem = self._problem
        return bool(problem.as_of or problem.adaptation) and not problem.is_vendor_package(name)

    def positions(
        self, name: NormalizedName, matches: Callable[[Version], bool], within: VersionRange
    ) -> Iterator[int]:
        """Yield the listing's position of each matching version that may be tried, best first."""
        history = self._history(name)
        preference = self._problem.preferred.get(name)
        versions: Iterable[Version] = history.within(within)
        if preference and preference.near:
            versions = nearest_first(versions, preference.version)
        elif preference and preference.version in history.positions:
            if matches(preference.version):
                yield history.positions[preference.version]
            versions = (version for version in versions if version != preference.version)

        releases: Iterable[Release]
        if self._problem.as_of and not (preference and preference.near):
            releases = self._by_date(name, history, versions, matches)
        else:
            releases = (history.at(history.positions[v]) for v in versions if matches(v))
        if self._problem.adaptation:
            releases = self._without_bad_replacements(name, history, releases)
        for release in releases:
            yield history.positions[release.version]

    def _why_avoided(self, name: NormalizedName, version: Version) -> str | None:
        """Say why --adapt does not use a version that pip would. The text follows the version."""
        problem = self._problem
        adaptation = problem.adaptation
        if adaptation is None or name in adaptation.accepted or problem.is_vendor_package(name):
            return None
        if problem.selection.require_hashes:
            return None  # no other version has a hash
        if rule := python_bound(problem, name, version):
            python = problem.policy.markers["python_version"]
            return f"does not work with Python {python}: {rule.reason} (rule {rule.id})"

        history = self._history(name)
        release = history.of(version)
        if release is None or release.has_wheel or self._is_built_on_request(name, version):
            return None
        if release.has_other_wheels and history.is_compiled:
            reason = f"has no wheel for {problem.target}"
        elif name in adaptation.failed_builds:
            reason = "has no wheel, and does not build on this machine"
        else:
            return None
        return reason if history.has_replacement(release) else None

    def _is_built_on_request(self, name: NormalizedName, version: Version) -> bool:
        preference = self._problem.preferred.get(name)
        if preference and preference.is_built and preference.version == version:
            return True
        return self._problem.selection.source_only.value_for(name) is True

    def _by_date(
        self,
        name: NormalizedName,
        history: ReleaseHistory,
        newest_first: Iterable[Version],
        matches: Callable[[Version], bool],
    ) -> Iterator[Release]:
        """Yield the date's versions, newest first, and then the later ones, oldest first.

        Those that would have to be compiled, or do not work with this Python, come last.
        """
        as_of = self._problem.as_of
        assert as_of
        later = []
        last = []
        for version in newest_first:
            release = history.at(history.positions[version])
            if release.date and release.date > as_of:
                later.append(release)
            elif not matches(version):
                continue
            elif self._is_last_resort(name, history, release):
                last.append(release)
            elif last and is_much_older(release.date, last[0].date):
                last.append(release)  # such as a pure Python version from before it was compiled
            else:
                yield release
        for release in reversed(later):
            if not matches(release.version):
                continue
            if self._is_last_resort(name, history, release):
                last.append(release)
            else:
                yield release
        yield from last

    def _is_last_resort(
        self, name: NormalizedName, history: ReleaseHistory, release: Release
    ) -> bool:
        if python_bound(self._problem, name, release.version):
            return True
        if release.has_wheel or self._is_built_on_request(name, release.version):
            return False
        return history.is_compiled or self._problem.selection.prefer_binary

    def _without_bad_replacements(
        self, name: NormalizedName, history: ReleaseHistory, releases: Iterable[Release]
    ) -> Iterator[Release]:
        """An avoided version is replaced only by one that has a wheel, and is not much older."""
        preference = self._problem.preferred.get(name)
        adaptation = self._problem.adaptation
        assert adaptation
        needs_wheel = False
        if preference and preference.is_unfit and name not in adaptation.accepted:
            needs_wheel = history.is_compiled and bool(history.with_wheel)
        first_choice = None
        is_first_avoided = False
        for release in releases:
            is_avoided = self.why_avoided(name, release.version) is not None
            if first_choice is None and not release.version.is_prerelease:
                first_choice = release
                is_first_avoided = is_avoided
            if is_avoided:
                needs_wheel = needs_wheel or not release.has_wheel
                yield release  # its files are rejected, with the reason
            elif (
                first_choice and is_first_avoided and is_much_older(release.date, first_choice.date)
            ):
                continue
            elif (
                release.has_wheel
                or not needs_wheel
                or self._is_built_on_request(name, release.version)
            ):
                yield release
