"""Before an environment is read or changed: take its lock, and recover an interrupted install."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from accelpin.install.destination import Destination
from accelpin.install.environment_lock import EnvironmentLock, lock_environment
from accelpin.install.journal import Journal
from accelpin.install.undo import broken_by_recovery
from accelpin.interrupts import deferred_interrupts
from accelpin.models.findings import Code, Finding, join_first, warning
from accelpin.models.reporter import Reporter
from accelpin.models.values import frozen


@frozen
class EnvironmentAccess:
    destination: Destination
    lock: EnvironmentLock | None = None
    was_restored: bool = False  # an interrupted install has just been rolled back
    findings: tuple[Finding, ...] = ()  # about that rollback


@contextmanager
def access_environment(
    destination: Destination, reporter: Reporter, changing: bool
) -> Iterator[EnvironmentAccess]:
    """A run that only reads takes the lock only if there is something to recover.

    A read-only environment gives no lock. That is an error only once something has to change, so
    the caller must call `Destination.check_writable` first.
    """
    site = destination.site
    journal = Journal(site)
    if changing:
        destination.check()
        if journal.is_pending:
            destination.check_writable()
    if not ((changing or journal.is_pending) and destination.is_writable):
        yield EnvironmentAccess(destination)
        return
    with lock_environment(site, lambda holder: reporter.waiting_for_lock(holder, site)) as lock:
        rollback = None
        if journal.is_pending:
            with deferred_interrupts():
                rollback = journal.recover()
        if rollback is None:
            yield EnvironmentAccess(destination, lock)
            return
        message = "an earlier run was interrupted; its changes have been rolled back"
        if rollback.newcomers:
            packages = join_first([str(package) for package in rollback.newcomers])
            message += f"; what another tool has installed since then stays: {packages}"
        findings = (warning(Code.RESTORED, message), *broken_by_recovery(rollback, destination))
        yield EnvironmentAccess(destination, lock, was_restored=True, findings=findings)
