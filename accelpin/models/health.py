"""The results of `doctor`."""

from __future__ import annotations

from accelpin.models.values import frozen

OK = "ok"
NOTE = "note"
WARNING = "warning"
ERROR = "error"


@frozen
class Diagnostic:
    """The result of one check."""

    check: str
    status: str
    message: str
    cause: str = ""
    fix: str = ""
    # What `doctor --fix` does about it:
    install: tuple[str, ...] = ()  # requirements
    damaged: tuple[str, ...] = ()  # installed packages to replace, even if their versions match
    remove: tuple[str, ...] = ()
