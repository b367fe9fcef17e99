"""Show the installed shims, because they change how code runs."""

from __future__ import annotations

from collections.abc import Iterator

from accelpin.models.errors import UsageError
from accelpin.models.health import NOTE, WARNING, Diagnostic
from accelpin.models.target import Environment
from accelpin.shims.manifest import PACKAGE, read_installed_shims


def installed_shims(environment: Environment) -> Iterator[Diagnostic]:
    """Yield a note for each shim, or a warning if their list cannot be read."""
    package = environment.installed.get(PACKAGE)
    if package is None:
        return
    try:
        for shim in read_installed_shims(package.info):
            yield Diagnostic("shims", NOTE, f"{shim.id}: {shim.reason}")
    except UsageError as exc:
        finding = exc.findings[0]
        yield Diagnostic("shims", WARNING, finding.message, fix=finding.hint or "")
