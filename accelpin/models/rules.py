"""The rules as values. docs/rules.md describes each field."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field
from enum import Enum, IntEnum
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import NormalizedName

from accelpin.models.values import frozen

ROW = "row"
ADAPT = "--adapt"  # the id of the overrides that it makes
_WILDCARD = re.compile(r"[*?]|\[.*\]|\[")


class Layer(IntEnum):
    """The later wins."""

    BUILT_IN = 0
    HOST = 1
    PROJECT = 2
    LOCKED_HOST = 3
    ENVIRONMENT = 4
    COMMAND_LINE = 5

    def __str__(self) -> str:
        return "built-in" if self is Layer.BUILT_IN else self.name.lower().replace("_", " ")


@frozen
class Patterns:
    """Shell-style patterns."""

    items: tuple[str, ...] = ()

    @cached_property
    def _wild(self) -> list[tuple[str, str]]:
        """Each pattern with its longest fixed part. Few get past that, and compiling is slow."""
        parts = ((item, _WILDCARD.split(item)) for item in self.items)
        return [(item, max(fixed, key=len)) for item, fixed in parts if len(fixed) > 1]

    def __contains__(self, text: str | None) -> bool:
        if text is None:
            return False
        if text in self.items and "[" not in text:
            return True
        return any(fixed in text and fnmatchcase(text, item) for item, fixed in self._wild)

    def __bool__(self) -> bool:
        return bool(self.items)

    def __str__(self) -> str:
        return ", ".join(self.items)


@frozen
class Rule:
    """What every rule has: a name, a place among the layers, and its grounds."""

    id: str = ""
    layer: Layer = Layer.BUILT_IN
    file: str = ""
    platform: str | None = None
    evidence: str = ""
    date: str = ""

    @property
    def rank(self) -> tuple[Layer, bool]:
        """Within a layer, a platform's own rule beats a common one."""
        return self.layer, self.platform is not None

    @property
    def location(self) -> str:
        return f"{self.layer!s}, {self.file}" if self.file else str(self.layer)

    def __str__(self) -> str:
        return f"rule {self.id} ({self.location})"


@frozen
class SourceRule(Rule):
    url: str = ""
    by_sdk: Mapping[str, str] = field(default_factory=dict)


@frozen
class NameRule(Rule):
    names: Patterns = Patterns()
    reason: str = ""
    build: str | None = None  # the rule is off on platforms where this build is native


@frozen
class SourceBinding(NameRule):
    source: str = ""
    labels: Patterns = Patterns()
    unlabelled: bool | Marker = False
    sdk_label: re.Pattern[str] | None = None
    advice: str = ""


@frozen
class DenyRule(NameRule):
    extras: Patterns = Patterns()
    instead: str = ""
    same_versions: bool = False
    lacks: str = ""
    advice: str = ""


@frozen
class AllowRule(NameRule):
    contents: bool = False


@frozen
class OptionalRule(NameRule):
    parents: Patterns = Patterns()


@frozen
class OverrideRule(NameRule):
    parents: Patterns = Patterns()  # ROW stands for a row's limits
    use: str = ""  # the requirement in the edge's place; none drops it


@frozen
class LibraryRule(Rule):
    """A family of shared libraries that `inspect` reports."""

    title: str = ""
    names: Patterns = Patterns()


@frozen
class ProvidesRule(Rule):
    by: tuple[NormalizedName, ...] = ()


@frozen
class BuildKind(Rule):
    """A kind of binary build, and the signs by which it is known."""

    title: str = ""
    labels: Patterns = Patterns()
    public_labels: Patterns = Patterns()
    portable: bool = False
    files: Patterns = Patterns()
    backend_folder: str = ""
    backends: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    indexes: Patterns = Patterns()
    build_backends: Patterns = Patterns()
    build_errors: Patterns = Patterns()
    conda_packages: Patterns = Patterns()
    conda_builds: Patterns = Patterns()
    conda_channels: Patterns = Patterns()
    intruder: bool = False  # foreign even when no platform is stated


@frozen
class Row(Rule):
    """Releases that belong together."""

    sdk: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    members: Mapping[NormalizedName, tuple[str, ...]] = field(default_factory=dict)
    limits: tuple[Requirement, ...] = ()
    preferred: bool = False
    verified: bool = False


@frozen
class StackRule(Rule):
    title: str = ""
    native: tuple[str, ...] = ()
    anchor: NormalizedName | None = None
    plugins: tuple[NormalizedName, ...] = ()
    exact: tuple[NormalizedName, ...] = ()
    companions: Mapping[NormalizedName, tuple[str, ...]] = field(default_factory=dict)
    default_sdk: str | None = None
    porting: str = ""
    extends: str | None = None
    imitates: tuple[str, ...] = ()
    anchor_label: re.Pattern[str] | None = None
    nearest_sdk: bool = False
    device: Mapping[str, str] = field(default_factory=dict)  # names for the probes


@frozen
class CondaRule(Rule):
    renames: Mapping[str, NormalizedName] = field(default_factory=dict)
    own: Patterns = Patterns()


@frozen
class DetectRule(Rule):
    paths: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    pci_vendors: tuple[str, ...] = ()
    packages: Patterns = Patterns()
    roots: tuple[str, ...] = ()
    pci_cards: tuple[str, ...] = ()
    overrules: tuple[str, ...] = ()
    fallback: bool = False


@frozen
class VersionRule(Rule):
    """One way to learn the SDK's version."""

    path: str = ""
    variable: str = ""
    command: tuple[str, ...] = ()
    pattern: re.Pattern[str] | None = None
    at_least: Mapping[str, str] = field(default_factory=dict)


@frozen
class SystemRule(NameRule):
    library: str = ""  # with this on the machine, the packages are not needed
    fix: str = ""


@frozen
class CheckRule(Rule):
    """One thing that `doctor` expects. Which of the fields are set says what kind."""

    cause: str = ""
    fix: str = ""
    severity: str = "error"
    variable: str = ""
    lists: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    devices: str = ""
    least: int = 1
    command: tuple[str, ...] = ()
    library: str = ""
    holds: str = ""
    loads: tuple[str, ...] = ()
    one_sdk: Patterns = Patterns()
    preload: str = ""


@frozen
class ProbeRule(Rule):
    """Real work for `doctor --device`."""

    code: str = ""
    on_request: bool = False


@frozen
class FailureRule(Rule):
    """A known error text."""

    text: Patterns = Patterns()
    cause: str = ""
    fix: str = ""


@frozen
class Rules:
    """All layers merged, for one platform. Each tuple is in rising order of rank."""

    platform: str
    same_hardware: frozenset[str]  # the platforms of the same hardware, itself among them
    stack: StackRule
    detect: DetectRule
    conda: CondaRule
    sdk_version: tuple[VersionRule, ...]
    sources: tuple[SourceRule, ...]
    pinned: tuple[SourceBinding, ...]
    denied: tuple[DenyRule, ...]
    allowed: tuple[AllowRule, ...]
    optional: tuple[OptionalRule, ...]
    overrides: tuple[OverrideRule, ...]
    libraries: tuple[LibraryRule, ...]
    provides: tuple[ProvidesRule, ...]
    protected: tuple[NameRule, ...]
    advice: tuple[NameRule, ...]
    system: tuple[SystemRule, ...]
    checks: tuple[CheckRule, ...]
    probes: tuple[ProbeRule, ...]
    failures: tuple[FailureRule, ...]
    builds: tuple[BuildKind, ...]
    rows: tuple[Row, ...]


class SdkOrigin(Enum):
    FOUND = "found"  # in the settings, on the machine or in a lock
    INSTALLED = "installed"  # in the label of the installed stack
    DEFAULT = "default"


@frozen
class Platform:
    """The platform and SDK of a run, and why."""

    name: str
    reason: str
    sdk: str | None = None
    sdk_reason: str = ""
    sdk_origin: SdkOrigin = SdkOrigin.DEFAULT
