"""What accelpin has to tell: the one input of every reporter."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from accelpin.models.values import frozen

if TYPE_CHECKING:
    from accelpin.models.requirements import Change
    from accelpin.models.rules import DenyRule


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Code(Enum):
    """Stable words. Each is listed in docs/messages.md."""

    USAGE = "usage"
    UNREADABLE_FILE = "unreadable-file"
    INVALID_REQUIREMENT = "invalid-requirement"
    INVALID_OPTION = "invalid-option"
    INVALID_RULE = "invalid-rule"
    INCLUDE_CYCLE = "include-cycle"
    MISSING_PATH = "missing-path"
    LIMIT_EXCEEDED = "limit-exceeded"
    AMBIGUOUS_LINE = "ambiguous-line"
    BAD_TARGET = "bad-target"
    AMBIGUOUS_PLATFORM = "ambiguous-platform"
    INVALID_LOCK = "invalid-lock"

    DENIED_PACKAGE = "denied-package"
    DENIED_DEPENDENCY = "denied-dependency"
    FOREIGN_BUILD = "foreign-build"
    FOREIGN_INDEX = "foreign-index"
    WRONG_SOURCE = "wrong-source"
    NOT_AT_SOURCE = "not-at-source"
    STACK_PROTECTED = "stack-protected"
    NO_SOLUTION = "no-solution"
    HASH_REQUIRED = "hash-required"
    LOCK_MISMATCH = "lock-mismatch"
    STALE_LOCK = "stale-lock"
    CANNOT_UNDO = "cannot-undo"
    UNLOCKABLE = "unlockable"

    SOURCE_FAILED = "source-failed"
    HASH_MISMATCH = "hash-mismatch"
    BAD_ARCHIVE = "bad-archive"
    BUILD_FAILED = "build-failed"
    INSTALL_FAILED = "install-failed"

    EDGE_DROPPED = "edge-dropped"
    PROVIDED = "provided"
    COMPANION = "companion"
    BASE_RELEASE = "base-release"
    HELD_BACK = "held-back"
    LIMIT_OVERRIDDEN = "limit-overridden"
    UNLISTED = "unlisted"
    ALLOWED = "allowed"
    ADVICE = "advice"
    OPTIONAL_GPU_CODE = "optional-gpu-code"
    FOREIGN_INSTALLED = "foreign-installed"
    BREAKS_INSTALLED = "breaks-installed"
    SHADOWED = "shadowed"
    BAD_METADATA = "bad-metadata"
    YANKED = "yanked"
    UNKNOWN_EXTRA = "unknown-extra"
    INDEX_IGNORED = "index-ignored"
    SOURCE_MOVED = "source-moved"
    RULE_LOCKED = "rule-locked"
    SLOW_SOURCE = "slow-source"
    CACHE_UNUSABLE = "cache-unusable"
    NO_ROW = "no-row"
    UNCHECKED = "unchecked"
    EXCUSE = "excuse"
    CREDENTIALS = "credentials"
    RESTORED = "restored"
    SHARED_FILES = "shared-files"
    ADAPTED = "adapted"
    OVERRIDDEN = "overridden"
    BUILD_STACK = "build-stack"


@frozen
class Origin:
    """Where something was written: a file and line, or a place such as the command line."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


COMMAND_LINE = Origin("the command line")


class FixKind(Enum):
    REWRITE = "rewrite"  # a line, by its text alone
    RELAX = "loosen"  # the user's pins on a package
    SKIP = "skip"  # the user's lines on a package
    HOLD = "hold"  # a package to an older release
    OVERRIDE = "override"  # a dependency of the user's own project
    NONE = "none"


@frozen
class Fix:
    """What --adapt does about a refusal. `text` says so to the user."""

    kind: FixKind
    text: str
    package: str = ""
    why: str = ""
    value: str = ""  # the release to hold, the override, or how to keep what is skipped
    dependency: str = ""  # the dependency that is overridden, as it is declared


@frozen
class Finding:
    """What happened, where it came from, which rule decided, and what to do."""

    severity: Severity
    code: Code
    message: str
    details: tuple[str, ...] = ()
    origin: Origin | None = None
    package: str | None = None
    hint: str | None = None
    accel: str | None = None  # set where one run covers several platforms
    fix: Fix | None = None
    is_repeat: bool = field(default=False, compare=False)  # shown only with --verbose
    # For reports that group findings:
    rule: DenyRule | None = field(default=None, compare=False)  # the denial that has decided
    change: Change | None = field(default=None, compare=False)  # what --adapt has done

    @property
    def advice(self) -> str | None:
        """The hint, and the word on --adapt."""
        return "; ".join(filter(None, (self.hint, self.fix.text if self.fix else None))) or None

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR


def _finding(
    severity: Severity,
    code: Code,
    message: str,
    *details: str,
    origin: Origin | None = None,
    package: str | None = None,
    hint: str | None = None,
) -> Finding:
    return Finding(severity, code, message, details, origin, package, hint)


error = partial(_finding, Severity.ERROR)
warning = partial(_finding, Severity.WARNING)
note = partial(_finding, Severity.NOTE)


def as_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Mark the notes among some findings as being about packages that are already installed."""
    return [replace(f, is_repeat=True) if f.severity is Severity.NOTE else f for f in findings]


def join_first(items: Sequence[str], most: int = 6) -> str:
    """Join the first few items for a message, and count the rest."""
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest} more" if rest > 0 else "")


def format_size(number: int) -> str:
    """Word a number of bytes."""
    unit, scale = ("GB", 1e9) if number >= 1e9 else ("MB", 1e6) if number >= 1e6 else ("kB", 1e3)
    return f"{number / scale:.1f} {unit}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint that names the closest known word, or else all of them."""
    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
