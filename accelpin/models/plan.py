"""A resolution, which a lock can hold, and the plan that brings one environment to it."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import CoreMetadata, IndexFile
from accelpin.models.findings import Finding, Origin
from accelpin.models.requirements import BuildSettings, Hash
from accelpin.models.rules import Row
from accelpin.models.target import InstalledPackage
from accelpin.models.values import frozen


@frozen
class ResolvedPackage:
    """One chosen package: a file, or else what is installed."""

    name: NormalizedName
    version: Version
    metadata: CoreMetadata
    file: IndexFile | None
    chain: tuple[str, ...]  # from the user's line down to this package
    origin: Origin | None  # of that line
    requested: bool = False
    extras: frozenset[str] = frozenset()
    hashes: frozenset[Hash] = frozenset()  # the user's; the file must have one of them
    build_settings: BuildSettings = ()
    needed_by: tuple[str, ...] = ()
    adapted: tuple[tuple[str, str], ...] = ()  # needs, each with what --adapt put in its place

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@frozen
class Resolution:
    packages: Mapping[NormalizedName, ResolvedPackage]
    row: Row | None  # None if no member of a row is among the pins
    sdk: str | None
    findings: tuple[Finding, ...]

    @property
    def files(self) -> list[tuple[ResolvedPackage, IndexFile]]:
        """The packages that are not installed already, each with its file."""
        return [(package, package.file) for package in self.packages.values() if package.file]


class Action(Enum):
    KEEP = "keep"
    INSTALL = "install"
    REPLACE = "replace"
    REMOVE = "remove"


@frozen
class PlanStep:
    name: NormalizedName
    action: Action
    package: ResolvedPackage | None
    old: InstalledPackage | None

    @property
    def is_change(self) -> bool:
        return self.action is not Action.KEEP


@frozen
class Plan:
    resolution: Resolution
    steps: tuple[PlanStep, ...]
    findings: tuple[Finding, ...]

    @property
    def incoming(self) -> list[tuple[ResolvedPackage, IndexFile]]:
        """The packages that will be installed, each with its file."""
        return [
            (step.package, step.package.file)
            for step in self.steps
            if step.package and step.package.file and step.action is not Action.KEEP
        ]

    @property
    def removals(self) -> list[NormalizedName]:
        return [step.name for step in self.steps if step.action is Action.REMOVE]


@frozen
class Explanation:
    """One package's story, for `explain`."""

    name: NormalizedName
    chosen: IndexFile | InstalledPackage | None
    chains: tuple[tuple[str, ...], ...]  # each from a user's line
    source: str = ""  # if it was asked
    files: tuple[tuple[IndexFile, str | None], ...] = ()  # newest first; None: merely older
    unfit: int = 0  # releases whose files are all for other machines


@frozen
class AvailableRow:
    """A row as the sources have it today."""

    row: Row  # with the releases that were seen; none without its anchor and plugins
    is_listed: bool  # whether the rules have this row
    missing: tuple[str, ...]  # what the rules list, and the sources lack
    source: str
