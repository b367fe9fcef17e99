"""Say which packages a long search is stuck on."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable

from packaging.utils import NormalizedName
from packaging.version import Version

_FIRST_REPORT = 200  # rejected versions; the next report comes after four times as many
_SECONDS_BETWEEN_REPORTS = 15  # for a search that waits for a slow index or for builds
_MAX_NAMES = 3


class SearchProgress:
    """Counts over all rows and all attempts of --adapt, so that no report is repeated."""

    def __init__(self, report: Callable[[str], None] | None = None) -> None:
        self._report = report
        self._rejected: set[tuple[NormalizedName, Version]] = set()
        self._next_count = _FIRST_REPORT
        self._next_time: float | None = None

    def rejected(self, name: NormalizedName, version: Version) -> None:
        """Note that the search has tried a version, and cannot use it for now."""
        self._rejected.add((name, version))
        now = time.monotonic()
        if self._next_time is None:
            self._next_time = now + _SECONDS_BETWEEN_REPORTS
        if len(self._rejected) >= self._next_count:
            self._next_count *= 4
        elif now < self._next_time:
            return
        self._next_time = now + _SECONDS_BETWEEN_REPORTS
        if self._report:
            self._report(self._describe())

    def _describe(self) -> str:
        counts = Counter(name for name, _ in self._rejected)
        most = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_NAMES]
        least = counts[most[0]] / 10
        names = ", ".join(f"{name} ({counts[name]})" for name in most if counts[name] >= least)
        return (
            f"Still resolving. Versions rejected so far: {names}. "
            "Narrower requirements on these would shorten the search."
        )
