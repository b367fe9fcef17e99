"""Reasons why a run cannot go on, one class per exit status."""

from __future__ import annotations

from accelpin.models.findings import Finding


class AccelpinError(Exception):
    """Carries everything that was found, so that one run reports all problems."""

    status: int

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
    """One file's metadata is unusable. That rules out the file, not the run."""
