"""Files that several wheels of one install have, and whose copy of each is installed.

It is the copy of the wheel that pip would install last, unless one of them is a vendor package.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import NormalizedName

from accelpin.environment.installed import is_intact
from accelpin.install.prepare import PreparedWheel
from accelpin.models.findings import Code, Finding, join_first, warning
from accelpin.models.values import frozen


class StagedFile(NamedTuple):
    """A line of an unpacked package's RECORD."""

    name: str  # as RECORD has it
    path: str  # in the staging directory
    hash: str


@frozen
class Overlap:
    """A file that several wheels have."""

    file: StagedFile  # the winner's
    winner: NormalizedName
    losers: tuple[NormalizedName, ...]  # the other wheels whose copy is different


def find_overlaps(
    files: Mapping[NormalizedName, Sequence[StagedFile]],
    order: Callable[[], Sequence[NormalizedName]],
    vendor_names: Collection[NormalizedName],
) -> list[Overlap]:
    """Return each shared file. `order` is called only if there is one."""
    owners: dict[str, dict[NormalizedName, StagedFile]] = {}
    for name, own_files in files.items():
        for file in own_files:
            owners.setdefault(file.path, {})[name] = file
    shared = [copies for _, copies in sorted(owners.items()) if len(copies) > 1]
    if not shared:
        return []
    ranks = {name: (name in vendor_names, position) for position, name in enumerate(order())}
    overlaps = []
    for copies in shared:
        winner = max(copies, key=lambda name: ranks[name])
        file = copies[winner]
        losers = sorted(name for name, copy in copies.items() if copy.hash != file.hash)
        overlaps.append(Overlap(file, winner, tuple(losers)))
    return overlaps


def wrong_files(overlaps: Sequence[Overlap]) -> dict[NormalizedName, list[str]]:
    """Return, for each winner, the staged files that are not known to be its own copy."""
    wrong: dict[NormalizedName, list[str]] = {}
    for overlap in overlaps:
        file = overlap.file
        if not (file.hash.startswith("sha256=") and is_intact(file.path, file.hash)):
            wrong.setdefault(overlap.winner, []).append(file.path)
    return wrong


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
