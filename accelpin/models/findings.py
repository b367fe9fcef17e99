"""Errors, warnings and notes, as values. Every report is written from these."""

from __future__ import annotations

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
    """The codes of findings. They never change, and each is listed in docs/messages.md."""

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
    UNSUPPORTED = "unsupported"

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
    VERSIONS_DIFFER = "versions-differ"
    STALE_SETTINGS = "stale-settings"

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
    INSECURE_SOURCE = "insecure-source"
    NEWER_API = "newer-api"
    CACHE_UNUSABLE = "cache-unusable"
    NO_ROW = "no-row"
    UNCHECKED = "unchecked"
    EXCUSE = "excuse"
    CREDENTIALS = "credentials"
    RESTORED = "restored"
    SHARED_FILES = "shared-files"
    UNKNOWN_FILES = "unknown-files"
    ADAPTED = "adapted"
    OVERRIDDEN = "overridden"
    BUILD_STACK = "build-stack"
    NOT_INSTALLED = "not-installed"
    UV_LIMIT = "uv-limit"
    KNOWN_BOUND = "known-bound"
    AS_OF = "as-of"

    IMPORT_FAILED = "import-failed"
    MISSING_MODULE = "missing-module"
    MISSING_NAME = "missing-name"
    DENIED_IMPORT = "denied-import"
    UNDECLARED_IMPORT = "undeclared-import"
    CUDA_CODE = "cuda-code"
    SYNTAX_ERROR = "syntax-error"


@frozen
class Origin:
    """Where something was written: a file and line, or a name such as "the command line"."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


COMMAND_LINE = Origin("the command line")


class FixKind(Enum):
    """The kinds of change that --adapt makes."""

    REWRITE = "rewrite"  # rewrite a line; its text is enough to decide how
    RELAX = "loosen"  # relax the user's version specifiers for a package
    SKIP = "skip"  # skip the user's requirements for a package
    HOLD = "hold"  # hold a package at an older version
    OVERRIDE = "override"  # override a package's dependency
    REPLACE = "replace"  # replace the user's requirements for a package by another package
    ENFORCE = "enforce"  # apply the known bounds of one package on another
    USE_WHEEL = "use-wheel"  # avoid the sdists of a package whose build has failed
    ACCEPT = "accept"  # accept a version that does not fit the target, since no other will do
    NONE = "none"  # --adapt cannot help


@frozen
class Fix:
    """What --adapt does about a refusal. `text` describes that to the user."""

    kind: FixKind
    text: str
    package: str = ""
    why: str = ""
    value: str = ""  # the version to hold, the override, or how to keep what is skipped
    dependency: str = ""  # the dependency that is overridden, as it is declared
    is_for_target: bool = False  # the cause is the target's Python or architecture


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
    rule: DenyRule | None = field(default=None, compare=False)  # the rule that denied it
    group_hint: str | None = field(default=None, compare=False)  # for several with that rule
    change: Change | None = field(default=None, compare=False)  # what --adapt has done

    @property
    def advice(self) -> str | None:
        """The hint, followed by what --adapt would do."""
        fix_text = self.fix.text if self.fix else None
        return "; ".join(filter(None, (self.hint, fix_text))) or None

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
    return Finding(
        severity, code, message, details=details, origin=origin, package=package, hint=hint
    )


error = partial(_finding, Severity.ERROR)
warning = partial(_finding, Severity.WARNING)
note = partial(_finding, Severity.NOTE)


def as_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Mark the notes among some findings as being about packages that are already installed."""
    marked = []
    for finding in findings:
        is_note = finding.severity is Severity.NOTE
        marked.append(replace(finding, is_repeat=True) if is_note else finding)
    return marked


def join_first(items: Sequence[str], most: int = 6) -> str:
    """Join the first few items for a message, and count the rest."""
    shown = ", ".join(items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most} more"
    return shown


def format_size(number: int) -> str:
    """Format a number of bytes, as in "1.5 MB"."""
    if number >= 1e9:
        return f"{number / 1e9:.1f} GB"
    if number >= 1e6:
        return f"{number / 1e6:.1f} MB"
    return f"{number / 1e3:.1f} kB"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint that names the closest known word, or else all of them."""
    import difflib  # few runs need it

    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
