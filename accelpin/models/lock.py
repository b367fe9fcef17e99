"""A lock as values, whichever format it is written in. docs/locks.md describes both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import COMMAND_LINE, Origin
from accelpin.models.requirements import BuildSettings, Hash, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

LOCK_FORMAT = 1
HEADER_MARK = "#: "  # begins each line of TOML at the top of a hashed requirements file


@frozen
class LockedPackage:
    """One package, and the one file that it is installed from."""

    name: NormalizedName
    version: Version | None
    kind: FileKind
    url: SafeUrl | None  # None if its source has to be asked for it
    source: str | None  # None in another tool's lock, unless it is direct
    hashes: frozenset[Hash] = frozenset()
    origin: Origin = COMMAND_LINE
    signed: bool = False  # its link had a query, which is left out
    index: SafeUrl | None = None
    by_name: bool = False  # pip would find this very file
    size: int | None = None
    requires_python: str | None = None
    editable: bool = False
    commit: str | None = None
    revision: str | None = None  # what was asked for in place of the commit
    requested: bool = True
    needed_by: tuple[str, ...] = ()
    build_settings: BuildSettings = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def sha256(self) -> str | None:
        return min((digest for name, digest in self.hashes if name == "sha256"), default=None)

    def is_same(self, other: LockedPackage) -> bool:
        """Whether both stand for the same bytes, whichever mirror serves them."""
        if self.kind is FileKind.DIRECTORY:
            return (self.url, self.editable) == (other.url, other.editable)
        facts = ("hashes", "commit", "editable", "build_settings")
        return all(getattr(self, fact) == getattr(other, fact) for fact in facts)

    def as_line(self) -> RequirementLine:
        """Return the requirement that this entry amounts to."""
        pin = f"=={self.version}" if self.version else ""
        return RequirementLine(
            self.name,
            f"{self.name}{pin}",
            self.origin,
            SpecifierSet(pin),
            url=self.url if self.source == DIRECT else None,
            editable=self.editable,
            hashes=self.hashes,
            build_settings=self.build_settings,
        )


@frozen
class Rewrite:
    """Something that a rule changed."""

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
    target: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # --platform and the like
    sources: Mapping[str, str] = field(default_factory=dict)  # those that were moved
    allow: tuple[str, ...] = ()
    image: Mapping[NormalizedName, Version] = field(default_factory=dict)
    rewrites: tuple[Rewrite, ...] = ()
    needs_no_deps: bool = False


@frozen
class Lock:
    file: str
    terms: LockMetadata | None  # None in another tool's lock
    packages: tuple[LockedPackage, ...]
