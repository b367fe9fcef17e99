"""Find the versions that can match a specifier by bisection, without testing each of them.

All comparisons are of base versions. They are in the same order as the versions, and a clause gives
one answer for all versions between two of its boundaries, whatever their suffixes and labels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accelpin.models.filenames import CACHE_SIZE, parse_version
from accelpin.policy.versions import base_of

_WITH_LOWER_BOUND = (">", ">=", "==", "===", "~=")
_WITH_UPPER_BOUND = ("<", "<=", "==", "===", "~=")


class VersionRange(NamedTuple):
    """The lowest and the highest base version, both included. None means that there is no limit."""

    lowest: Version | None = None
    highest: Version | None = None

    @classmethod
    def around(cls, specifiers: Iterable[SpecifierSet]) -> VersionRange:
        """Return a range that has every version which matches all the specifiers."""
        lower = []
        upper = []
        for specifier in specifiers:
            for clause in specifier:
                boundaries = _boundaries(clause.operator, clause.version)
                if boundaries and clause.operator in _WITH_LOWER_BOUND:
                    lower.append(boundaries[0])
                if boundaries and clause.operator in _WITH_UPPER_BOUND:
                    upper.append(boundaries[-1])
        return cls(max(lower, default=None), min(upper, default=None))

    def select(self, newest_first: Sequence[str]) -> Iterator[tuple[int, Version]]:
        """Yield each of a listing's versions that is in the range, with its position."""
        start = 0 if self.highest is None else _count_above(newest_first, self.highest)
        for position in range(start, len(newest_first)):
            version = _parsed(newest_first[position])
            if self.lowest is not None and _base(newest_first[position]) < self.lowest:
                return
            yield position, version


ALL_VERSIONS = VersionRange()


def matching_bits(
    newest_first: Sequence[str], specifier: SpecifierSet, matches: Callable[[Version], bool]
) -> int:
    """Return a number with bit N set if version N `matches`, which only `specifier` decides."""
    starts = {0, len(newest_first)}  # of the runs of versions that have one answer
    for clause in specifier:
        for boundary in _boundaries(clause.operator, clause.version):
            position = _count_above(newest_first, boundary)
            starts.add(position)
            while position < len(newest_first) and _base(newest_first[position]) == boundary:
                position += 1
                starts.add(position)
    bits = 0
    ascending = sorted(starts)
    for start, end in zip(ascending, ascending[1:]):
        if matches(_parsed(newest_first[start])):
            bits |= (1 << end) - (1 << start)
    return bits


@lru_cache(CACHE_SIZE)
def _boundaries(operator: str, text: str) -> tuple[Version, ...]:
    """Return the base versions at which the answer of a clause can change, lowest first."""
    version = parse_version(text.removesuffix(".*"))
    if version is None:
        return ()  # `===` with a text that no version equals
    if operator == "~=":
        *series, last = version.release[:-1]
    elif text.endswith(".*"):
        *series, last = version.release
    else:
        return (base_of(version),)
    next_series = ".".join(map(str, (*series, last + 1)))
    return base_of(version), Version(f"{version.epoch}!{next_series}")


def _count_above(newest_first: Sequence[str], base: Version) -> int:
    # `bisect` takes no key before Python 3.10, and parsing every version is what this avoids.
    low = 0
    high = len(newest_first)
    while low < high:
        middle = (low + high) // 2
        if _base(newest_first[middle]) > base:
            low = middle + 1
        else:
            high = middle
    return low


@lru_cache(CACHE_SIZE)
def _base(text: str) -> Version:
    return base_of(_parsed(text))


def _parsed(text: str) -> Version:
    version = parse_version(text)
    assert version, "a listing has only valid versions"
    return version
