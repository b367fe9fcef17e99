"""Undo: revert the last install, or free the files that are kept for that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from accelpin.config.options import Options
from accelpin.install.destination import Destination
from accelpin.install.journal import Journal
from accelpin.install.rollback import Rollback
from accelpin.install.undo import broken_by_undo, changes_since
from accelpin.interrupts import deferred_interrupts
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, Finding, error, format_size
from accelpin.models.reporter import Milestone
from accelpin.models.values import entity
from accelpin.runtime import Runtime
from accelpin.session import open_environment

_MOST_DETAILS = 8


@entity
class UndoResult:
    kept_size: int  # bytes that were kept for undo
    removed: Mapping[str, str] = field(default_factory=dict)  # versions by name
    restored: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


def undo(runtime: Runtime, options: Options, forget: bool = False) -> UndoResult | None:
    """Return None if the last install was interrupted: rolling that back is the undo."""
    dry_run = options.install.dry_run
    with open_environment(runtime, options, changing=not dry_run, announce=True) as access:
        if access.was_restored:
            return None
        journal = Journal(access.destination.site)
        kept_size = sum(journal.undo_sizes().values())
        if forget:
            if not dry_run:
                journal.forget()
            return UndoResult(kept_size)
        rollback = _possible_rollback(journal, access.destination, kept_size)
        findings = tuple(broken_by_undo(rollback, access.destination))
        if not dry_run:
            runtime.reporter.reached(Milestone.UNDO_STARTED)
            with deferred_interrupts():
                journal.undo()
                runtime.reporter.reached(Milestone.UNDONE)
    removed = {name: version for name, (version, _) in rollback.entry.added.items()}
    return UndoResult(kept_size, removed, rollback.entry.removed, findings)


def _possible_rollback(journal: Journal, destination: Destination, kept_size: int) -> Rollback:
    rollback = journal.plan_undo()
    if rollback is None:
        hint = "only the last install can be undone, once, and not after --no-undo or --forget"
        raise PolicyError(error(Code.CANNOT_UNDO, "there is nothing to undo", hint=hint))
    if changes := list(changes_since(rollback, destination)):
        message = "another tool has changed the packages of the last install"
        size = format_size(kept_size)
        hint = f"install the versions that you want; `accelpin undo --forget` frees {size}"
        raise PolicyError(error(Code.CANNOT_UNDO, message, *changes[:_MOST_DETAILS], hint=hint))
    if obstacles := rollback.obstacles():
        message = "the old files cannot be restored"
        hint = "move those files away (or make the directory writable), and retry"
        raise PolicyError(error(Code.CANNOT_UNDO, message, *obstacles[:_MOST_DETAILS], hint=hint))
    return rollback
