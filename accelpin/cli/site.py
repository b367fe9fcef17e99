"""The place that a command looks at or changes: locked if need be, and never half changed."""

from __future__ import annotations

import os
from pathlib import Path

from accelpin.cli.call import Call
from accelpin.config.pip_options import Given, from_pip_settings
from accelpin.environment.pip_config import pip_settings
from accelpin.install.destination import Destination
from accelpin.install.environment_lock import EnvironmentLock, holding
from accelpin.install.journal import Journal
from accelpin.install.undo import broken_by_recovery
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error, join_first, warning
from accelpin.models.requirements import Option
from accelpin.models.target import TargetPython


def configured(call: Call, target: TargetPython) -> list[Option]:
    """Return the options that pip's own settings give this command."""
    settings = pip_settings(target.prefix, call.environ, call.given.has("isolated"))
    return from_pip_settings(settings, call.accepted)


class Site:
    def __init__(self, call: Call, target: TargetPython, changing: bool) -> None:
        given = Given([*configured(call, target), *call.given.options])
        if given.has("require-virtualenv") and not target.is_virtual:
            message = f"a virtual environment is required, and {target.python} is in none"
            raise UsageError(error(Code.BAD_TARGET, message, hint="activate one, or pass --python"))
        directory, prefix, root = (_path(given.last(name)) for name in ("target", "prefix", "root"))
        user, unmanaged = given.has("user", unless="no-user"), given.has("break-system-packages")
        self.destination = Destination(target, user, directory, prefix, root, unmanaged)
        self.journal = Journal(self.destination.site)
        self.hold: EnvironmentLock | None = None
        self.was_restored = False
        if changing:
            self.destination.check()
        if changing or (self.journal.is_pending and os.access(self.destination.site, os.W_OK)):
            self._take(call)

    def _take(self, call: Call) -> None:
        console, site = call.console, self.destination.site

        def waiting(holder: str) -> None:
            console.say(f"Waiting for {holder}, which is changing {site}", level=-1)

        self.hold = call.cleanup.enter_context(holding(site, waiting))
        if not self.journal.is_pending:
            return
        with console.shield():
            rollback = self.journal.recover()
        if rollback:
            self.was_restored = True
            message = "an earlier run was cut off; the environment is as it was before that again"
            if since := [str(package) for package in rollback.newcomers]:
                message += f", but for what another tool has installed since: {join_first(since)}"
            broken = broken_by_recovery(rollback, self.destination)
            console.tell(warning(Code.RESTORED, message), *broken)


def _path(text: str | None) -> Path | None:
    return Path(os.path.abspath(os.path.expanduser(text))) if text else None
