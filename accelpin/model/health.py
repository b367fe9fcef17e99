"""What `doctor` finds."""

from __future__ import annotations

from dataclasses import dataclass

OK, NOTE, WARNING, ERROR = "ok", "note", "warning", "error"


@dataclass(frozen=True)
class Result:
    check: str
    status: str
    message: str
    cause: str = ""
    fix: str = ""
    # What `doctor --fix` does about it:
    install: tuple[str, ...] = ()  # requirements
    damaged: tuple[str, ...] = ()  # installed packages that do not meet those, whatever they say
    remove: tuple[str, ...] = ()
