"""Files that several wheels of one install have, and whose copy of each is installed.

It is the copy of the wheel that pip would install last, unless one of them is a vendor package.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import NormalizedName

from accelpin.install.prepare import PreparedWheel
from accelpin.models.findings import Code, Finding, join_first, warning
from accelpin.models.values import frozen


class StagedFile(NamedTuple):
    """A line of an unpacked package's RECORD."""

    name: str  # as RECORD has it
    path: str  # relative to its staging tree
    hash: str


@frozen
class Overlap:
    """A file that several wheels have."""

    file: StagedFile  # the winner's
    winner: NormalizedName
    others: tuple[NormalizedName, ...]  # the other wheels that have it
    losers: tuple[NormalizedName, ...]  # those of them whose copy is different


def find_overlaps(
    files: Mapping[NormalizedName, Sequence[StagedFile]],
    order: Callable[[], Sequence[NormalizedName]],
    vendor_names: Collection[NormalizedName],
) -> list[Overlap]:
    """Return each shared file. `order` is called only if there is one."""
    counts = Counter(file.path for own_files in files.values() for file in own_files)
    shared: dict[str, dict[NormalizedName, StagedFile]] = {}
    for name, own_files in files.items():
        for file in own_files:
            if counts[file.path] > 1:
                shared.setdefault(file.path, {})[name] = file
    if not shared:
        return []
    ranks = {name: (name in vendor_names, position) for position, name in enumerate(order())}
    overlaps = []
    for _, copies in sorted(shared.items()):
        winner = max(copies, key=lambda name: ranks[name])
        file = copies[winner]
        losers = sorted(name for name, copy in copies.items() if copy.hash != file.hash)
        others = tuple(name for name in copies if name != winner)
        overlaps.append(Overlap(file, winner, others, tuple(losers)))
    return overlaps


def overlap_warnings(
    overlaps: Sequence[Overlap],
    wheels: Mapping[NormalizedName, PreparedWheel],
    vendor_names: Collection[NormalizedName],
) -> Iterator[Finding]:
    """Warn about each pair of wheels, except vendor packages, which may share files by design."""
    by_pair: dict[tuple[NormalizedName, NormalizedName], list[str]] = {}
    for overlap in overlaps:
        for loser in overlap.losers:
            if loser not in vendor_names:
                by_pair.setdefault((overlap.winner, loser), []).append(overlap.file.name)
    for (winner, loser), names in sorted(by_pair.items()):
        reason = "because it is a vendor package" if winner in vendor_names else "as pip would do"
        message = (
            f"{wheels[winner].package} and {wheels[loser].package} have different files with the "
            f"same path; those of {winner} are installed, {reason}: {join_first(names, 3)}"
        )
        yield warning(Code.SHARED_FILES, message, package=loser)
