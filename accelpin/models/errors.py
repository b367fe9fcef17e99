"""The exceptions that end a run, with one class for each exit status."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from accelpin.models.findings import Code, Finding, error


class AccelpinError(Exception):
    """An error with all its findings, so that one run reports every problem."""

    status: int
    platform: str | None = None  # set if it was chosen before the error

    def __init__(self, *findings: Finding) -> None:
        super().__init__(findings[0].message)
        self.findings = findings


class PolicyError(AccelpinError):
    """A rule forbids the request, or it has no solution."""

    status = 1


class UsageError(AccelpinError):
    """Wrong usage, or input that cannot be read."""

    status = 2


class OperationError(AccelpinError):
    """A source, download, build or install failed."""

    status = 3


class InvalidMetadataError(Exception):
    """One file's metadata is unusable. The file is skipped, and the run continues."""


def usage_error(message: str, hint: str) -> UsageError:
    """Return the error for a wrong option or argument."""
    return UsageError(error(Code.USAGE, message, hint=hint))


@contextmanager
def converting_system_errors() -> Iterator[None]:
    """Turn a full disk, a missing permission or a lack of memory into an OperationError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except MemoryError:
        hint = "give the process more memory"
        raise OperationError(error(Code.LIMIT_EXCEEDED, "out of memory", hint=hint)) from None
    except OSError as exc:
        message = str(exc.strerror or exc)
        if exc.filename:
            message += f": {exc.filename}"
        hint = "check permissions and free space; TMPDIR and --cache-dir set where files go"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint)) from None
