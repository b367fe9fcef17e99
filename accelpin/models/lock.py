"""A lock as values, whichever format it is written in. docs/locks.md describes both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.errors import UsageError
from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import COMMAND_LINE, Origin
from accelpin.models.requirements import BuildSettings, Hash, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

# A lock for one target has the older format, so that every release of accelpin reads it.
ONE_TARGET_FORMAT = 1
LOCK_FORMAT = 2
HEADER_MARK = "#: "  # begins each line of TOML at the top of a hashed requirements file


class NewerLockFormatError(UsageError):
    """A lock is not damaged, but only a later version of accelpin can read it."""


@frozen
class LockedPackage:
    """One package, and the one file that it is installed from."""

    name: NormalizedName
    version: Version | None
    kind: FileKind
    url: SafeUrl | None  # None if the file has to be looked up on its index
    source: str | None  # None in another tool's lock, unless it is direct
    hashes: frozenset[Hash] = frozenset()
    origin: Origin = COMMAND_LINE
    signed: bool = False  # its URL had a query, which may be secret and is left out
    index: SafeUrl | None = None
    by_name: bool = False  # pip would find this same file from NAME==VERSION
    size: int | None = None
    requires_python: str | None = None
    editable: bool = False
    commit: str | None = None
    revision: str | None = None  # the branch or tag that was requested
    requested: bool = True
    needed_by: tuple[str, ...] = ()
    build_settings: BuildSettings = ()
    downloaded_from: str | None = None  # where `download` got the file; only for display
    fits: bool = True  # if not, the lock has no file for the target, and this is another one
    marker: str | None = None  # in a lock for several targets, if it is only for some

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def sha256(self) -> str | None:
        """The file's SHA-256 hash. Of several, always the same one."""
        return min((digest for name, digest in self.hashes if name == "sha256"), default=None)

    def is_same(self, other: LockedPackage) -> bool:
        """Say whether both install the same content, whichever mirror serves it."""
        if self.kind is FileKind.DIRECTORY:
            return self.url == other.url and self.editable == other.editable
        return (
            self.hashes == other.hashes
            and self.commit == other.commit
            and self.editable == other.editable
            and self.build_settings == other.build_settings
        )

    def as_requirement(self) -> RequirementLine:
        """Return the requirement that installs this package."""
        pin = f"=={self.version}" if self.version else ""
        return RequirementLine(
            name=self.name,
            text=f"{self.name}{pin}",
            origin=self.origin,
            specifier=SpecifierSet(pin),
            url=self.url if self.source == DIRECT else None,
            editable=self.editable,
            hashes=self.hashes,
            build_settings=self.build_settings,
        )


@frozen
class LockSelection:
    """Which of a lock's packages to read. Names are normalized."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    with_default_groups: bool = True
    with_project: bool = True  # the project itself, if its tool would install it
    is_lenient: bool = False  # whether a package may have no file for the target
    is_survey: bool = False  # for `check`: nothing is refused, and a name may occur twice
    whole_workspace: bool = False


@frozen
class Rewrite:
    """A change that a rule or --adapt made to the requirements or dependencies."""

    code: str
    package: str
    message: str


@frozen
class LockMetadata:
    """What a lock was made for, and how: the table `tool.accelpin`."""

    accel: str
    environment: str  # a marker
    sdk: str | None = None
    row: str | None = None
    target: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # such as --platform
    sources: Mapping[str, str] = field(default_factory=dict)  # those not at their built-in URL
    # For those sources, the directories outside them that their pages linked to.
    source_files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    allow: tuple[str, ...] = ()  # packages that the user allowed
    image: Mapping[NormalizedName, Version] = field(default_factory=dict)  # must be preinstalled
    rewrites: tuple[Rewrite, ...] = ()
    needs_no_deps: bool = False  # pip and uv can install the lock only with --no-deps
    as_of: str | None = None  # the date of --as-of
    # In a lock for several targets, each one's own. The other fields then cover them all.
    targets: tuple[LockMetadata, ...] = ()

    @property
    def each_target(self) -> tuple[LockMetadata, ...]:
        """The metadata of each target, also if there is only one."""
        return self.targets or (self,)


@frozen
class LockFingerprint:
    """What the inputs and the rules said when a lock was made."""

    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    options: str  # a digest of the rest of the inputs
    rules: Mapping[str, str]  # a digest of each rule that concerns the lock


@frozen
class LockInputs:
    """How to make a lock again: the table `tool.accelpin.inputs`."""

    arguments: tuple[str, ...]  # of `accelpin lock`
    directory: str  # the working directory, relative to the lock
    fingerprint: LockFingerprint


@frozen
class Lock:
    """The packages that a lock file installs on one target, or all its files for all targets."""

    file: str
    metadata: LockMetadata | None  # None in another tool's lock
    packages: tuple[LockedPackage, ...]
