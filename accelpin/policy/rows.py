"""Which rows fit an SDK, in which order, and which versions belong to a row.

A row is a set of versions that work together. It is chosen by its anchor, which is torch.
An entry is one version in a row, such as `2.9.1`, or one series, such as `2.9.*`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.rules import Row
from accelpin.models.values import entity
from accelpin.policy.rules import Policy
from accelpin.policy.versions import base_of, lowest_version, matches_entry, nearest_sdk, same_sdk

UNLISTED = 100  # the rank of a version that a row accepts without listing it


@entity
class SelectedStack:
    """A row, applied to one SDK."""

    policy: Policy
    row: Row
    sdk: str | None
    derived: bool = False  # the row is not in the rules

    def other_sdk(self, name: NormalizedName, version: Version) -> str | None:
        """Return the SDK in a version's label, if it is not the selected one."""
        built_for = self.policy.sdk_of(name, version)
        return built_for if _are_different_sdks(built_for, self.sdk) else None

    def rank(self, name: NormalizedName, version: Version, demanded: bool = False) -> int | None:
        """Return how well a version fits the row (0 is best), or None if it does not fit.

        `demanded` means that the user has pinned exactly this version.
        """
        if self.other_sdk(name, version) or self._is_for_another_anchor(version):
            return None
        entries = self.row.members.get(name, ())
        for position, entry in enumerate(entries):
            if self._matches(name, entry, version):
                return position
        if name == self.policy.anchor:
            return None if entries else 0

        other_rows = [row for row in self.policy.rules.rows if self._lists(row, name, version)]
        if demanded and any(self._has_same_anchor(row) for row in other_rows):
            return UNLISTED
        if not entries:
            # The version of an `exact` package selects the SDK, so another row's is for another.
            if other_rows and self.sdk and name in self.policy.rules.stack.exact:
                return None
            return 0
        if not other_rows and self._nearest_entry(name, version) in entries:
            return UNLISTED
        return None

    def plugin_matches(self, anchor: Version, name: NormalizedName, plugin: Version) -> bool:
        """Whether a version of the plugin `name` works with a version of the anchor."""
        anchor_sdk = self.policy.sdk_of(self.policy.anchor or "", anchor)
        plugin_sdk = self.policy.sdk_of(name, plugin)
        if _are_different_sdks(anchor_sdk, plugin_sdk):
            return False
        return self._lists(self.row, name, plugin) or base_of(anchor) == base_of(plugin)

    def _matches(self, name: NormalizedName, entry: str, version: Version) -> bool:
        return matches_entry(entry, version, exact=name in self.policy.rules.stack.exact)

    def _lists(self, row: Row, name: NormalizedName, version: Version) -> bool:
        return any(self._matches(name, entry, version) for entry in row.members.get(name, ()))

    def _is_for_another_anchor(self, version: Version) -> bool:
        """Some vendors give a plugin its own version, with the anchor's version in the label."""
        stack = self.policy.rules.stack
        if stack.anchor_label is None or stack.anchor is None:
            return False
        match = stack.anchor_label.search(version.local or "")
        entries = self.row.members.get(stack.anchor)
        if match is None or not entries:
            return False
        series = tuple(map(int, re.findall(r"\d+", match[1])))
        return all(lowest_version(entry).release[: len(series)] != series for entry in entries)

    def _has_same_anchor(self, other: Row) -> bool:
        anchor = self.policy.anchor
        return anchor is None or other.members.get(anchor) == self.row.members.get(anchor)

    def _nearest_entry(self, name: NormalizedName, version: Version) -> str:
        """The rules may be out of date, so an unlisted version counts as the next older entry."""
        rows = (*self.policy.rules.rows, self.row)
        entries = {entry for row in rows for entry in row.members.get(name, ())}
        older = [entry for entry in entries if lowest_version(entry) <= version]
        return max(older, key=lowest_version) if older else min(entries, key=lowest_version)


class Rows:
    """The rows for one SDK, or for every SDK if it is not known."""

    def __init__(self, policy: Policy, sdk: str | None) -> None:
        self._policy = policy
        self._by_preference = sorted(
            policy.rules.rows,
            key=lambda row: (row.preferred, self._anchor_version(row)),
            reverse=True,
        )
        self.sdk = sdk
        self.basis = self._nearest_listed_sdk(sdk)  # the SDK whose rows are used

    def listed(self) -> list[SelectedStack]:
        """Return the rows of this SDK or of the nearest one: the preferred, then the newest."""
        stacks = []
        for row in self._rows_of(self.basis):
            own_sdk = row.sdk[0] if row.sdk else None
            stacks.append(SelectedStack(self._policy, row, self.sdk or own_sdk))
        return stacks

    def by_sdk(self, name: NormalizedName, versions: Iterable[Version]) -> list[Version]:
        """Put the builds for the preferred row's SDK first, and otherwise keep the order."""
        listed = self.listed()
        preferred = listed[0].sdk if listed else None

        def is_for_another_sdk(version: Version) -> bool:
            return _are_different_sdks(self._policy.sdk_of(name, version), preferred)

        return sorted(versions, key=is_for_another_sdk)

    def empty(self) -> SelectedStack:
        """Return an empty row, under which only the labels of vendor packages are checked."""
        return SelectedStack(self._policy, Row("none"), self.sdk, derived=True)

    def for_anchor_versions(self, versions: Sequence[Version]) -> Iterator[SelectedStack]:
        """Yield the rows for these versions of the anchor: listed ones, then derived ones."""
        anchor = self._policy.anchor
        assert anchor
        remaining = sorted(set(versions), reverse=True)
        for selected in self.listed():
            fitting = [v for v in versions if selected.rank(anchor, v) is not None]
            if fitting:
                remaining = [version for version in remaining if version not in fitting]
                yield selected
        while remaining:
            newest, *older = remaining
            selected = self._derive(anchor, newest)
            if selected.rank(anchor, newest) is not None:
                yield selected
            remaining = [version for version in older if selected.rank(anchor, version) is None]

    def _anchor_version(self, row: Row) -> Version:
        anchor = self._policy.anchor
        entries = row.members.get(anchor) if anchor else None
        return lowest_version(entries[0]) if entries else Version("0")

    def _nearest_listed_sdk(self, sdk: str | None) -> str | None:
        if not sdk:
            return None
        return nearest_sdk(sdk, (listed for row in self._by_preference for listed in row.sdk))

    def _rows_of(self, listed_sdk: str | None) -> Sequence[Row]:
        if not listed_sdk:
            return self._by_preference
        return [row for row in self._by_preference if not row.sdk or listed_sdk in row.sdk]

    def _derive(self, anchor: NormalizedName, version: Version) -> SelectedStack:
        """Make a row from another SDK's row for this version, and this SDK's nearest row."""
        sdk = self.sdk or self._policy.sdk_of(anchor, version)
        members = self._members_in_any_sdk(anchor, version)
        nearest = self._nearest_row(sdk, base_of(version))
        for name, entries in nearest.members.items():
            # A compiler such as triton depends on the SDK more than on the anchor.
            if self._policy.conflicting_names(name):
                members[name] = (*entries, *members.get(name, ()))
        members[anchor] = (version.base_version,)
        row = Row(f"{anchor}-{version.base_version}", members=members, limits=nearest.limits)
        return SelectedStack(self._policy, row, sdk, derived=True)

    def _members_in_any_sdk(
        self, anchor: NormalizedName, version: Version
    ) -> dict[NormalizedName, tuple[str, ...]]:
        """Return the members of the first row with this anchor, except those tied to its SDK."""
        exact = self._policy.rules.stack.exact
        for row in self._by_preference:
            if any(matches_entry(entry, version) for entry in row.members.get(anchor, ())):
                return {name: entries for name, entries in row.members.items() if name not in exact}
        return {}

    def _nearest_row(self, sdk: str | None, version: Version) -> Row:
        """Return an SDK's newest row whose anchor is not newer, or else its oldest row."""
        rows = sorted(self._rows_of(self._nearest_listed_sdk(sdk)), key=self._anchor_version)
        not_newer = [row for row in rows if self._anchor_version(row) <= version]
        if not_newer:
            return not_newer[-1]
        return rows[0] if rows else Row()


def _are_different_sdks(one: str | None, other: str | None) -> bool:
    """An unknown SDK differs from no other."""
    if not one or not other:
        return False
    return not same_sdk(one, other)
