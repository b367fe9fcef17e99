"""What the Python interface returns and raises. No field holds a credential."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One thing that accelpin has to tell, with the fields of `check --format json`."""

    code: str
    severity: Literal["error", "warning", "note"]
    file: str | None
    line: int | None
    package: str | None
    accel: str | None
    message: str
    hint: str | None

    def __str__(self) -> str:
        location = "".join(f"{part}:" for part in (self.file, self.line) if part)
        lines = f"{self.message}\nhint: {self.hint}" if self.hint else self.message
        return f"{location} {self.severity}[{self.code}]: {lines}".lstrip().replace("\n", "\n  ")


@dataclass(frozen=True)
class Package:
    """One package of a plan. Without a `source`, it is installed already and stays."""

    name: str
    version: str
    action: Literal["install", "replace", "keep"]
    replaces: str | None
    source: str | None
    url: str | None
    sha256: str | None
    chain: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """The packages that meet a request, sorted by name, and all that was said on the way."""

    accel: str
    sdk: str | None
    row: str | None
    packages: tuple[Package, ...]
    findings: tuple[Finding, ...]

    @property
    def changes(self) -> tuple[Package, ...]:
        """The packages that an install would add or replace."""
        return tuple(package for package in self.packages if package.action != "keep")


class Error(Exception):
    """A call cannot go on. `status` is the exit status that the command line would have."""

    def __init__(self, status: int, findings: tuple[Finding, ...]) -> None:
        super().__init__(status, findings)
        self.status = status
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
