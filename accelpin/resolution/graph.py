"""The nodes and edges of the dependency graph."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Union

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.findings import Finding, Origin
from accelpin.models.requirements import RequirementLine
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity, frozen
from accelpin.policy.rejections import Rejection

Key = tuple[NormalizedName, str]  # resolvelib's identifier: a name, and one extra or ""
FileOrInstalled = Union[IndexFile, InstalledPackage]


@entity
class Candidate:
    """A file or an installed package. As in pip, each extra is a separate candidate."""

    name: NormalizedName
    version: Version
    distribution: FileOrInstalled
    extra: str = ""

    @property
    def key(self) -> Key:
        return self.name, self.extra

    @property
    def file(self) -> IndexFile | None:
        """The file to install, or None if the candidate is installed already."""
        return self.distribution if isinstance(self.distribution, IndexFile) else None

    def __str__(self) -> str:
        name = f"{self.name}[{self.extra}]" if self.extra else self.name
        return f"{name} {self.version}" if self.file else f"the installed {name} {self.version}"


class DependencyKind(Enum):
    """Why a dependency is in the graph."""

    DECLARED = "declared"  # by the user, or in the parent's metadata
    COMPANION = "companion"  # by the platform's rules, such as torch-musa for torch
    REPLACEMENT = "replacement"  # it is installed, and was built for an anchor that is replaced
    KNOWN = "known"  # by a known bound, which the parent's metadata does not have

    def describe(self, parent: Candidate | str, text: str) -> str:
        """Say that `parent` has the requirement `text`."""
        if self is DependencyKind.COMPANION:
            return f"{parent} requires {text} on this platform"
        if self is DependencyKind.REPLACEMENT:
            return f"{parent} requires a matching build of {text}"
        if self is DependencyKind.KNOWN:
            return f"{parent} works only with {text}"
        return f"{parent} requires {text}"


@entity
class Dependency:
    """A requirement of a candidate or, if it has no parent, of the user."""

    name: NormalizedName
    text: str  # only for messages
    parent: Candidate | None
    line: RequirementLine | None = None  # None if the resolver has made it up
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    kind: DependencyKind = DependencyKind.DECLARED
    extra: str = ""
    exact: FileOrInstalled | None = None  # the only match: a URL's file, or an extra's package
    versions: frozenset[Version] | None = None  # the only ones that work with the parent
    match_cache: dict[Version, bool] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> Key:
        return self.name, self.extra

    @property
    def origin(self) -> Origin | None:
        return self.line.origin if self.line else None

    @property
    def is_on_own_package(self) -> bool:
        """Whether this only ties a candidate such as `lib[extra]` to the same file of `lib`."""
        return bool(self.parent and self.parent.name == self.name and self.exact)

    def __str__(self) -> str:
        if self.parent:
            return self.kind.describe(self.parent, self.text)
        return f"{self.origin} asks for {self.text}"


@frozen
class RejectedDependency:
    """A dependency that a rule refuses. It is left out of the search and reported afterwards.

    If the resolver only hid a denied package, it would backtrack to an old version of the parent
    and report success.
    """

    dependency: Dependency
    rejection: Rejection
    details: tuple[str, ...] = ()
    row_specific: bool = False  # another row might accept it
    is_unavailable: bool = False  # no version of the package is for the target


@dataclass
class Dependencies:
    """The requirements of one candidate, or of the user, after the rules were applied."""

    accepted: list[Dependency] = field(default_factory=list)
    rejected: list[RejectedDependency] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def describe_chain(chain: Iterable[Dependency]) -> list[str]:
    """Return one line for each step from a user's requirement down to a dependency."""
    return [str(dependency) for dependency in chain if not dependency.is_on_own_package]
