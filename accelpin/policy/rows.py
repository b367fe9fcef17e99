"""Which rows fit, in which order, and which versions belong to one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.rules import Row
from accelpin.models.values import entity
from accelpin.policy.rules import Policy
from accelpin.policy.versions import base_of, in_release, lowest_version, nearest_sdk, same_sdk

UNLISTED = 100  # the rank of a version that the row tolerates without listing it


@entity
class SelectedStack:
    """A row, applied to one SDK. A derived one stands for a release that no row lists."""

    policy: Policy
    row: Row
    sdk: str | None
    derived: bool = False

    def _means(self, name: NormalizedName, release: str, version: Version) -> bool:
        return in_release(release, version, exact=name in self.policy.rules.stack.exact)

    def _lists(self, row: Row, name: NormalizedName, version: Version) -> bool:
        return any(self._means(name, release, version) for release in row.members.get(name, ()))

    def other_sdk(self, name: NormalizedName, version: Version) -> str | None:
        """Return the SDK that a version's label names, if it is not this lineup's."""
        labelled = self.policy.sdk_of(name, version)
        return labelled if labelled and self.sdk and not same_sdk(labelled, self.sdk) else None

    def rank(self, name: NormalizedName, version: Version, demanded: bool = False) -> int | None:
        """Say how well a version fits, 0 being best, or None if it does not belong.

        `demanded` means that the user pinned this very version.
        """
        if self.other_sdk(name, version) or self._is_for_another_anchor(version):
            return None
        releases = self.row.members.get(name, ())
        for position, release in enumerate(releases):
            if self._means(name, release, version):
                return position
        if name == self.policy.anchor:
            return None if releases else 0
        owners = [row for row in self.policy.rules.rows if self._lists(row, name, version)]
        if owners and demanded and any(self._same_anchor(row) for row in owners):
            return UNLISTED
        if not releases:
            # The number of an exact member names an SDK, which would be another one.
            foreign = owners and self.sdk and name in self.policy.rules.stack.exact
            return None if foreign else 0
        return UNLISTED if not owners and self._nearest(name, version) in releases else None

    def _is_for_another_anchor(self, version: Version) -> bool:
        """Some vendors number a plugin by itself, and name the anchor's release in its label."""
        stack = self.policy.rules.stack
        match = stack.anchor_label.search(version.local or "") if stack.anchor_label else None
        releases = self.row.members.get(stack.anchor, ()) if match and stack.anchor else ()
        named = tuple(map(int, re.findall(r"\d+", match[1]))) if match else ()
        return bool(releases) and all(
            lowest_version(r).release[: len(named)] != named for r in releases
        )

    def _same_anchor(self, other: Row) -> bool:
        anchor = self.policy.anchor
        return anchor is None or other.members.get(anchor) == self.row.members.get(anchor)

    def _nearest(self, name: NormalizedName, version: Version) -> str:
        """Tables lag: an unlisted version belongs where the listed one just below it does."""
        listed = {
            r for row in (*self.policy.rules.rows, self.row) for r in row.members.get(name, ())
        }
        below = [release for release in listed if lowest_version(release) <= version]
        return max(below, key=lowest_version) if below else min(listed, key=lowest_version)

    def pairs(self, anchor: Version, name: NormalizedName, plugin: Version) -> bool:
        """Whether a plugin's version goes with the anchor's."""
        sdks = (
            self.policy.sdk_of(self.policy.anchor or "", anchor),
            self.policy.sdk_of(name, plugin),
        )
        if sdks[0] and sdks[1] and not same_sdk(sdks[0], sdks[1]):
            return False
        return self._lists(self.row, name, plugin) or base_of(anchor) == base_of(plugin)


class Rows:
    """The lineups for one SDK, or for any if it is not known."""

    def __init__(self, policy: Policy, sdk: str | None) -> None:
        self._policy = policy
        self.sdk = sdk
        self._all = sorted(
            policy.rules.rows, key=lambda row: (row.preferred, self._release(row)), reverse=True
        )
        self.basis = nearest_sdk(sdk, (s for row in self._all for s in row.sdk)) if sdk else None

    def _release(self, row: Row) -> Version:
        releases = row.members.get(self._policy.anchor) if self._policy.anchor else None
        return lowest_version(releases[0]) if releases else Version("0")

    def _for(self, sdk: str | None) -> list[Row]:
        basis = nearest_sdk(sdk, (s for row in self._all for s in row.sdk)) if sdk else None
        return [row for row in self._all if not basis or not row.sdk or basis in row.sdk]

    def listed(self) -> list[SelectedStack]:
        """Return the rows of this SDK, or of the nearest: the preferred, then the newest."""
        return [
            SelectedStack(self._policy, row, self.sdk or next(iter(row.sdk), None))
            for row in self._for(self.sdk)
        ]

    def by_sdk(self, name: NormalizedName, versions: Iterable[Version]) -> list[Version]:
        """With no SDK to go by, put the builds for the preferred row's first."""
        preferred = next((selected.sdk for selected in self.listed()), None)

        def is_for_another(version: Version) -> bool:
            sdk = self._policy.sdk_of(name, version)
            return bool(sdk and preferred and not same_sdk(sdk, preferred))

        return sorted(versions, key=is_for_another)

    def bare(self) -> SelectedStack:
        """Return a lineup that holds the stack to its labels and nothing else."""
        return SelectedStack(self._policy, Row("none"), self.sdk, derived=True)

    def holding(self, versions: Sequence[Version]) -> Iterator[SelectedStack]:
        """Yield a lineup for these versions of the anchor: listed ones, then derived ones."""
        anchor = self._policy.anchor
        assert anchor
        left = sorted(set(versions), reverse=True)
        for selected in self.listed():
            held = [v for v in versions if selected.rank(anchor, v) is not None]
            if held:
                left = [version for version in left if version not in held]
                yield selected
        while left:
            selected = self._derive(anchor, left[0])
            if selected.rank(anchor, left[0]) is not None:
                yield selected
            left = [version for version in left[1:] if selected.rank(anchor, version) is None]

    def _derive(self, anchor: NormalizedName, version: Version) -> SelectedStack:
        """Borrow the members of another SDK's row for that release, and the nearest limits."""
        sdk = self.sdk or self._policy.sdk_of(anchor, version)
        base = base_of(version)
        twins = (
            row.members
            for row in self._all
            if any(in_release(release, version) for release in row.members.get(anchor, ()))
        )
        exact = self._policy.rules.stack.exact
        members = {name: found for name, found in next(twins, {}).items() if name not in exact}
        neighbour = self._closest(self._for(sdk), base) or Row()
        for name, releases in neighbour.members.items():
            if self._policy.conflicting_names(
                name
            ):  # a compiler follows the SDK more than the anchor
                members[name] = (*releases, *members.get(name, ()))
        members[anchor] = (str(base),)
        row = Row(f"{anchor}-{base}", members=members, limits=neighbour.limits)
        return SelectedStack(self._policy, row, sdk, derived=True)

    def _closest(self, rows: Iterable[Row], version: Version) -> Row | None:
        ordered = sorted(rows, key=self._release)
        below = [row for row in ordered if self._release(row) <= version]
        return below[-1] if below else next(iter(ordered), None)
