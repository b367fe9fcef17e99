"""The graph that the solver walks."""

from __future__ import annotations

from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.findings import Finding, Origin
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity, frozen
from accelpin.policy.rejections import Rejection

Key = tuple[NormalizedName, str]  # a name, and one extra or none
BRINGS = "brings"  # the verb of an edge that only the rules know


@entity
class Candidate:
    """A file or an installed package. As in pip, each extra is a node of its own."""

    name: NormalizedName
    version: Version
    distribution: IndexFile | InstalledPackage
    extra: str = ""

    @property
    def key(self) -> Key:
        return self.name, self.extra

    @property
    def file(self) -> IndexFile | None:
        return self.distribution if isinstance(self.distribution, IndexFile) else None

    def __str__(self) -> str:
        name = f"{self.name}[{self.extra}]" if self.extra else self.name
        return f"{name} {self.version}" if self.file else f"the installed {name} {self.version}"


@entity
class Dependency:
    """An edge, from a user's line or from a candidate."""

    name: NormalizedName
    text: str
    parent: Candidate | None
    origin: Origin | None = None
    extra: str = ""
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    exact: IndexFile | InstalledPackage | None = None  # a URL, or the base of an extra
    versions: frozenset[Version] | None = None  # the only ones that go with the parent
    verb: str = "needs"
    memo: dict[Version, bool] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> Key:
        return self.name, self.extra

    def __str__(self) -> str:
        if self.parent:
            return f"{self.parent} {self.verb} {self.text}"
        return f"{self.origin} asks for {self.text}"


@frozen
class RejectedDependency:
    """An edge that a rule refuses. It is left out of the graph and reported afterwards.

    Were the denied package merely hidden, the solver would slide back to an old release of the
    parent and call that a success.
    """

    dependency: Dependency
    rejection: Rejection
    details: tuple[str, ...] = ()
    row_specific: bool = False


@dataclass
class Dependencies:
    """The edges of one candidate, or of the request."""

    dependencies: list[Dependency] = field(default_factory=list)
    rejected: list[RejectedDependency] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
