"""The changes that --adapt has made so far."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

from accelpin.models.findings import Origin
from accelpin.models.requirements import Change, RequirementLine

_Key = tuple[Origin, str, Optional[str]]  # a line's origin, its current text, and its package


class Changes:
    """One entry for each line, from what the user wrote to what it has become."""

    def __init__(self) -> None:
        self._changes: dict[_Key, Change] = {}
        self._reasons: dict[_Key, tuple[str, ...]] = {}

    def __iter__(self) -> Iterator[Change]:
        """Iterate in the order of the user's lines."""
        changes = self._changes.values()
        return iter(sorted(changes, key=lambda c: (c.origin.file, c.origin.line or 0)))

    def copy(self) -> Changes:
        """Return a copy that can be changed separately."""
        other = Changes()
        other._changes = dict(self._changes)
        other._reasons = dict(self._reasons)
        return other

    def add(self, change: Change) -> None:
        """Add a change that does not continue an earlier one."""
        self._store(change, (change.why,))

    def add_for_dependency(self, change: Change, parent: str) -> None:
        """Add a change to a dependency of `parent`, or continue an earlier one."""
        key = (Origin(parent), "", change.package)
        if earlier := self._changes.get(key):
            change = replace(earlier, new=change.new, lacks=change.lacks)
        self._changes[key] = change

    def record(
        self, old: RequirementLine, new: RequirementLine | None, why: str, lacks: str = ""
    ) -> None:
        """Record that `old`, which may have been changed before, becomes `new` or is skipped."""
        key = (old.origin, old.text, old.name)
        earlier = self._changes.pop(key, None)
        reasons = self._reasons.pop(key, ())
        is_loosened_again = earlier is not None and old.relaxed  # that needs no new reason
        if why and why not in reasons and not is_loosened_again:
            reasons = (*reasons, why)
        if earlier and not lacks:
            lacks = earlier.lacks
        change = Change(
            origin=old.origin,
            package=new.name if new else old.name,
            old=earlier.old if earlier else old.text,
            new=new.text if new else None,
            why="; ".join(reasons),
            lacks=lacks,
        )
        self._store(change, reasons)

    def _store(self, change: Change, reasons: tuple[str, ...]) -> None:
        key = (change.origin, change.new or change.old, change.package)
        self._changes[key] = change
        self._reasons[key] = reasons


def import_will_fail(name: str) -> str:
    """Say what a project loses with a skipped package, if no rule says more."""
    return f"code that imports {name} will fail"
