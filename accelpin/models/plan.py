"""The resolver's result, and the plan that installs it into one environment."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum

from packaging.requirements import Requirement
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import CoreMetadata, IndexFile
from accelpin.models.findings import Finding, Origin
from accelpin.models.requirements import BuildSettings, Hash
from accelpin.models.rules import Row
from accelpin.models.target import InstalledPackage
from accelpin.models.values import frozen

REPAIR = Origin("a repair")


@frozen
class ResolvedPackage:
    """One chosen package. It has no `file` if the installed version is kept."""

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
    downloaded_from: str | None = None  # where `download` got the file
    needed_by: tuple[str, ...] = ()
    adapted: tuple[tuple[str, str], ...] = ()  # each dependency that --adapt replaced, and by what
    built_with: str = ""  # the anchor's version, once it was built from source with the stack

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@frozen
class Repair:
    """A requirement that accelpin adds to the user's. With --adapt, their pins give way to it."""

    requirement: Requirement
    reason: str
    is_constraint: bool = True  # if so, it does not cause the package to be installed
    is_reported: bool = True  # in the table of changes


@frozen
class Release:
    """What an index says about one version of a project."""

    version: Version
    date: str | None  # of its first upload, as YYYY-MM-DD; None if the index does not give it
    has_wheel: bool  # one that the target can use
    has_other_wheels: bool  # for other Pythons, architectures or systems
    is_yanked: bool


@frozen
class Resolution:
    """The packages that satisfy a request."""

    packages: Mapping[NormalizedName, ResolvedPackage]
    row: Row | None  # None if no package is a member of a row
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
    """What happens to one package. `old` is the installed version."""

    name: NormalizedName
    action: Action
    package: ResolvedPackage | None
    old: InstalledPackage | None

    @property
    def is_change(self) -> bool:
        return self.action is not Action.KEEP


@frozen
class Plan:
    """The steps from what is installed to a resolution."""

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
        """The packages that are removed and not replaced."""
        return [step.name for step in self.steps if step.action is Action.REMOVE]


@frozen
class Explanation:
    """How the resolver decided on one package, for `explain`."""

    name: NormalizedName
    chosen: IndexFile | InstalledPackage | None
    chains: tuple[tuple[str, ...], ...]  # each from a user's line
    source: str = ""  # empty if no source was asked for the package
    # Newest first, each with why it was chosen or rejected. None means that it is only older.
    files: tuple[tuple[IndexFile, str | None], ...] = ()
    unfit: int = 0  # the number of versions whose files are all for other machines


@frozen
class AvailableRow:
    """A row with the versions that the sources list, for `rules --live`."""

    row: Row  # it has no members if the sources lack its anchor or a plugin
    is_listed: bool  # whether the rules have this row
    missing: tuple[str, ...]  # what the rules list, and the sources lack
    source: str
