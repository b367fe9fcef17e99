"""Which rows fit an SDK, in which order, and which versions belong to a row.

A row is a set of versions that work together. It is chosen by its anchor, which is torch.
An entry is one version in a row, such as `2.9.1`, or one series, such as `2.9.*`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.rules import Row
from accelpin.models.values import entity
from accelpin.policy.rules import Policy
from accelpin.policy.versions import base_of, lowest_version, matches_entry, same_sdk, sdk_key

UNLISTED = 100  # the rank of a version that a row accepts without listing it


@entity
class SelectedStack:
    """A row, applied to one SDK."""

    policy: Policy
    row: Row
    sdk: str | None
    derived: bool = False  # the row is not in the rules
    # If builds for several SDKs are acceptable, the one that all packages must share.
    label_sdk: str | None = None

    def other_sdk(self, name: NormalizedName, version: Version) -> str | None:
        """Return the SDK in a version's label, if it is not the selected one."""
        built_for = self.policy.sdk_of(name, version)
        if self.label_sdk:
            return built_for if _are_different_sdks(built_for, self.label_sdk) else None
        if built_for and self.sdk and not self.policy.sdks.accepts(built_for, self.sdk):
            return built_for
        return None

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

        other_rows = [row for row in self.policy.rows if self._lists(row, name, version)]
        if demanded and any(self._has_same_anchor(row) for row in other_rows):
            return UNLISTED
        if not entries:
            # The version of an `exact` package selects the SDK, so another row's is for another.
            if other_rows and self.sdk and name in self.policy.rules.stack.exact:
                return None
            # A package that declares no anchor must not be used with one that is too old for it.
            if other_rows and self.derived and all(map(self._has_newer_anchor, other_rows)):
                return UNLISTED if demanded else None
            return 0
        if not other_rows and self._nearest_entry(name, version) in entries:
            return UNLISTED
        # The compiler of an unlisted SDK or anchor is only a guess. The metadata may pin another.
        if self.policy.conflicting_names(name) and self._is_guessed:
            return UNLISTED
        return None

    def plugin_matches(self, anchor: Version, name: NormalizedName, plugin: Version) -> bool:
        """Whether a version of the plugin `name` works with a version of the anchor."""
        anchor_sdk = self.policy.sdk_of(self.policy.anchor or "", anchor)
        plugin_sdk = self.policy.sdk_of(name, plugin)
        if _are_different_sdks(anchor_sdk, plugin_sdk):
            return False
        if self._lists(self.row, name, plugin) or base_of(anchor) == base_of(plugin):
            return True
        if series := self._anchor_in_label(plugin):
            return anchor.release[: len(series)] == series
        # Only its metadata can say which anchor a new version of such a plugin is for.
        is_listed = any(self._lists(row, name, plugin) for row in self.policy.rows)
        return not is_listed and self._has_own_numbers(name)

    @property
    def _is_guessed(self) -> bool:
        """Whether the row is derived, or is borrowed from another SDK."""
        is_borrowed = self.row.sdk and self.sdk and not self.policy.sdks.listed_as(self.sdk)
        return self.derived or bool(is_borrowed)

    def _has_own_numbers(self, plugin: NormalizedName) -> bool:
        """Whether rows list a plugin, but none with the version number of the anchor."""
        rows = [row for row in self.policy.rows if plugin in row.members]
        for row in rows:
            anchor = _anchor_version(self.policy, row)
            if any(base_of(lowest_version(entry)) == anchor for entry in row.members[plugin]):
                return False
        return bool(rows)

    def _has_newer_anchor(self, other: Row) -> bool:
        """Whether another row is for a later series of the anchor."""
        series = _anchor_version(self.policy, self.row).release[:2]
        return _anchor_version(self.policy, other).release[:2] > series

    def _matches(self, name: NormalizedName, entry: str, version: Version) -> bool:
        return matches_entry(entry, version, exact=name in self.policy.rules.stack.exact)

    def _lists(self, row: Row, name: NormalizedName, version: Version) -> bool:
        return any(self._matches(name, entry, version) for entry in row.members.get(name, ()))

    def _anchor_in_label(self, version: Version) -> tuple[int, ...]:
        """Some vendors give a plugin its own version, with the anchor's version in the label."""
        pattern = self.policy.rules.stack.anchor_label
        match = pattern.search(version.local or "") if pattern else None
        return tuple(map(int, re.findall(r"\d+", match[1]))) if match else ()

    def _is_for_another_anchor(self, version: Version) -> bool:
        series = self._anchor_in_label(version)
        entries = self.row.members.get(self.policy.anchor) if self.policy.anchor else None
        if not series or not entries:
            return False
        return all(lowest_version(entry).release[: len(series)] != series for entry in entries)

    def _has_same_anchor(self, other: Row) -> bool:
        anchor = self.policy.anchor
        return anchor is None or other.members.get(anchor) == self.row.members.get(anchor)

    def _nearest_entry(self, name: NormalizedName, version: Version) -> str:
        """The rules may be out of date, so an unlisted version counts as the next older entry."""
        rows = (*self.policy.rows, self.row)
        entries = {entry for row in rows for entry in row.members.get(name, ())}
        older = [entry for entry in entries if lowest_version(entry) <= version]
        return max(older, key=lowest_version) if older else min(entries, key=lowest_version)


class Rows:
    """The rows for one SDK, or for every SDK if it is not known."""

    def __init__(self, policy: Policy, sdk: str | None) -> None:
        self._policy = policy
        self._by_preference = sorted(
            policy.rows,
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
        """Yield the rows for these versions of the anchor, best first."""
        anchor = self._policy.anchor
        assert anchor
        for label_sdk, group in self._by_label_sdk(anchor, versions):
            stacks = list(self._listed_then_derived(anchor, group))
            if self._follows_upstream(anchor):
                stacks.sort(key=lambda selected: self._anchor_version(selected.row), reverse=True)
            for selected in stacks:
                yield replace(selected, label_sdk=label_sdk)

    def _by_label_sdk(
        self, anchor: NormalizedName, versions: Sequence[Version]
    ) -> list[tuple[str | None, Sequence[Version]]]:
        """If the rows do not settle the SDK, group the builds by the one in their label.

        The newest SDK comes first. Labels do not sort that way: rocm7.14 is after rocm10.0.
        """
        policy = self._policy
        if self.sdk:
            is_settled = policy.sdks.listed_as(self.sdk) is not None
        else:
            is_settled = any(row.sdk for row in policy.rows)
        if is_settled or not policy.rules.stack.nearest_sdk:
            return [(None, versions)]
        groups: dict[str | None, list[Version]] = {}
        for version in versions:
            groups.setdefault(policy.sdk_of(anchor, version), []).append(version)
        return sorted(groups.items(), key=lambda group: sdk_key(group[0] or ""), reverse=True)

    def _follows_upstream(self, anchor: NormalizedName) -> bool:
        """Rows of whole series with no preferred one recommend nothing: the newest is the best."""
        rows = self._rows_of(self.basis)
        entries = [entry for row in rows for entry in row.members.get(anchor, ())]
        has_series = any(entry.endswith(".*") for entry in entries)
        return has_series and not any(row.preferred for row in rows)

    def _listed_then_derived(
        self, anchor: NormalizedName, versions: Sequence[Version]
    ) -> Iterator[SelectedStack]:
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
        return _anchor_version(self._policy, row)

    def _nearest_listed_sdk(self, sdk: str | None) -> str | None:
        return self._policy.sdks.nearest(sdk) if sdk else None

    def _rows_of(self, listed_sdk: str | None) -> Sequence[Row]:
        if not listed_sdk:
            return self._by_preference
        return [row for row in self._by_preference if not row.sdk or listed_sdk in row.sdk]

    def _derive(self, anchor: NormalizedName, version: Version) -> SelectedStack:
        """Make a row from another SDK's row for this version, and this SDK's nearest row."""
        policy = self._policy
        sdk = self.sdk
        if sdk is None and (not policy.rows or any(row.sdk for row in policy.rows)):
            sdk = policy.sdk_of(anchor, version)
        members = self._members_in_any_sdk(anchor, version)
        nearest = self._nearest_row(sdk, base_of(version))
        for name, entries in nearest.members.items():
            # A compiler such as triton depends on the SDK more than on the anchor.
            if policy.conflicting_names(name):
                members[name] = (*entries, *members.get(name, ()))
        members[anchor] = (version.base_version,)
        row = Row(f"{anchor}-{version.base_version}", members=members, limits=nearest.limits)
        return SelectedStack(policy, policy.with_paired_members(row), sdk, derived=True)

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


def renamed_package(policy: Policy, sdk: str | None, name: NormalizedName) -> str | None:
    """Return the name that a vendor package has for this SDK, if it has `name` only for others."""
    alternatives = policy.conflicting_names(name)
    if not alternatives or name not in policy.row_members or policy.providers(name):
        return None
    rows = [selected.row for selected in Rows(policy, sdk).listed()]
    members = [member for row in rows for member in row.members]
    if name in members:
        return None
    return next((member for member in members if member in alternatives), None)


def _anchor_version(policy: Policy, row: Row) -> Version:
    entries = row.members.get(policy.anchor) if policy.anchor else None
    return lowest_version(entries[0]) if entries else Version("0")


def _are_different_sdks(one: str | None, other: str | None) -> bool:
    """An unknown SDK differs from no other."""
    if not one or not other:
        return False
    return not same_sdk(one, other)
