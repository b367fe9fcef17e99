"""What `doctor` finds."""

from __future__ import annotations

from accelpin.models.values import frozen

OK, NOTE, WARNING, ERROR = "ok", "note", "warning", "error"


@frozen
class Diagnostic:
    check: str
    status: str
    message: str
    cause: str = ""
    fix: str = ""
    # What `doctor --fix` does about it:
    install: tuple[str, ...] = ()  # requirements
    damaged: tuple[str, ...] = ()  # installed packages that do not meet those, whatever they say
    remove: tuple[str, ...] = ()
