"""Choose the file names that an error can show, of those that a page lists but nothing can use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from packaging.utils import NormalizedName, canonicalize_name

# With what a browser or wget adds to a second copy, but without signatures and checksums.
_PACKAGE_SUFFIX = re.compile(
    r"\.(?:whl|egg|zip|tgz|tar\.(?:gz|bz2|xz))(?:\.\d+|\.zip| \(\d+\))?\Z", re.IGNORECASE
)
_START_OF_VERSION = re.compile(r"[-_ ]v?\d", re.IGNORECASE)
_LONGEST_FILENAME = 255
_WHEELS_PER_VERSION = 3


def intended_project(filename: str) -> NormalizedName | None:
    """Return the project that a misnamed file seems to be for, or None if it is no package."""
    suffix = _PACKAGE_SUFFIX.search(filename)
    if suffix is None or len(filename) > _LONGEST_FILENAME:
        return None
    stem = filename[: suffix.start()]
    return canonicalize_name(_START_OF_VERSION.split(stem, maxsplit=1)[0])


class NearestWheels:
    """Ranks incompatible wheels by how many parts of their tags the target supports."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._tags = tags
        self._distances: dict[str, tuple[bool, bool]] = {}

    def of(self, filenames: Iterable[str]) -> list[str]:
        """Return a few of one version's wheels: first those for this platform or Python."""
        return sorted(filenames, key=self._distance)[:_WHEELS_PER_VERSION]

    def _distance(self, filename: str) -> tuple[bool, bool]:
        ending = filename.split("-", 2)[2]
        if ending not in self._distances:
            *_, interpreters, abi, platforms = ending.removesuffix(".whl").split("-")
            self._distances[ending] = (
                self._platforms.isdisjoint(platforms.split(".")),
                self._pythons.isdisjoint(f"{name}-{abi}" for name in interpreters.split(".")),
            )
        return self._distances[ending]

    @cached_property
    def _platforms(self) -> set[str]:
        return {tag.rpartition("-")[2] for tag in self._tags}

    @cached_property
    def _pythons(self) -> set[str]:
        return {tag.rpartition("-")[0] for tag in self._tags}
