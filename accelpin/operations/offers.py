"""What a request's own indexes and wheels offer, for decisions that are made before resolving."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import NormalizedName

from accelpin.models.files import Library, Listing
from accelpin.policy.vendor_builds import Offers

if TYPE_CHECKING:
    from accelpin.resolution.problem import Problem


def open_offers(open_problem: Callable[[], Problem] | None = None) -> Offers:
    """Return the offers of a problem, which is opened on first use. Without one, only of wheels."""
    problem = cache(open_problem) if open_problem else None

    def listing(name: NormalizedName) -> Listing | None:
        return problem().offers.listing(name) if problem else None

    def libraries(path: Path) -> Sequence[Library]:
        from accelpin.wheel.distribution import libraries_of_wheel  # slow to import

        return libraries_of_wheel(path)

    return Offers(listing=listing, libraries=cache(libraries))
