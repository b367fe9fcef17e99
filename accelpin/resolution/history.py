"""The versions of one project: when each was published, and whether it has a wheel. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache, cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.models.filenames import parse_version
from accelpin.models.files import FileKind, Listing
from accelpin.models.plan import Release
from accelpin.policy.versions import nearest_first, relaxed
from accelpin.resolution.version_ranges import VersionRange

# A version that is older than another by more than this is no replacement for it.
_MAX_STEP_BACK = timedelta(days=2 * 365)


class ReleaseHistory:
    """Answers from a listing, and decodes only the versions that it is asked about."""

    def __init__(self, listing: Listing, python: Version) -> None:
        self._listing = listing
        self._python = python
        self._releases: dict[int, Release] = {}
        self.versions = list(listing.each_version())  # those with a file for the target

    @cached_property
    def positions(self) -> dict[Version, int]:
        """The position of each version in the listing."""
        return {version: position for position, version in enumerate(self.versions)}

    @cached_property
    def versions_with_other_wheels(self) -> frozenset[Version]:
        """The versions that have a wheel for another target. Some have no other file."""
        return frozenset(filter(None, map(parse_version, self._listing.incompatible_versions)))

    @cached_property
    def is_compiled(self) -> bool:
        """Whether the project has wheels for particular platforms, and so is not pure Python."""
        return not all(tag.endswith("-none-any") for tag in self._listing.incompatible_tags)

    @cached_property
    def with_wheel(self) -> list[Release]:
        """The final versions that have a wheel for the target and are not yanked, newest first."""
        return [
            release
            for release in map(self.at, range(len(self.versions)))
            if release.has_wheel
            and not (release.is_yanked or release.version.is_prerelease or release.version.local)
        ]

    def within(self, versions: VersionRange) -> Iterator[Version]:
        """Yield the versions in a range, newest first."""
        return (version for _, version in versions.select(self._listing.versions))

    def at(self, position: int) -> Release:
        """Describe the version at a position in the listing."""
        if position not in self._releases:
            files = self._listing.release(position)
            wheels = [file for file in files if file.kind is FileKind.WHEEL]
            version = self.versions[position]
            self._releases[position] = Release(
                version=version,
                date=min((file.uploaded[:10] for file in files if file.uploaded), default=None),
                has_wheel=any(
                    supports_python(w.requires_python or "", self._python) for w in wheels
                ),
                has_other_wheels=version in self.versions_with_other_wheels,
                is_yanked=all(file.yanked is not None for file in files),
            )
        return self._releases[position]

    def of(self, version: Version) -> Release | None:
        """Describe a version, or return None if it has no file for the target."""
        position = self.positions.get(version)
        return None if position is None else self.at(position)

    def by_date(self) -> list[Release]:
        """Return every version that has a file for the target, oldest first."""
        releases = map(self.at, range(len(self.versions)))
        return sorted(releases, key=lambda release: (release.date or "", release.version))

    def has_replacement(self, release: Release) -> bool:
        """Whether a newer version has a wheel, or an older one that is not much older."""
        if not self.with_wheel:
            return False
        newest = self.with_wheel[0]
        return newest.version > release.version or not is_much_older(newest.date, release.date)

    def nearest_with_wheel(self, version: Version) -> list[Version]:
        """Return the versions that could replace one, nearest first."""
        release = self.of(version)
        published = release.date if release else None
        others = [
            other.version
            for other in self.with_wheel
            if other.version > version
            or (other.version < version and not is_much_older(other.date, published))
        ]
        return nearest_first(others, version)


def is_much_older(time: str | None, than: str | None) -> bool:
    """Compare two ISO 8601 times or dates. False if an index does not give one of them."""
    if time is None or than is None:
        return False
    try:
        return date.fromisoformat(than[:10]) - date.fromisoformat(time[:10]) > _MAX_STEP_BACK
    except ValueError:
        return False


@cache
def supports_python(requires_python: str, python: Version) -> bool:
    """Whether a Python version matches a Requires-Python field."""
    try:
        return SpecifierSet(requires_python).contains(python, prereleases=True)
    except ValueError:
        return True  # pip also ignores an invalid field


def is_only_too_new(requires_python: str, python: Version) -> bool:
    """Whether a Python version fails only on the upper bound of a Requires-Python field."""
    if supports_python(requires_python, python):
        return False
    return relaxed(SpecifierSet(requires_python), upward=True).contains(python, prereleases=True)
