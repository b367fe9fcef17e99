"""The rules as values. docs/rules.md describes each field."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from enum import Enum, IntEnum
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.models.values import frozen

ROW = "row"  # as the parent of an override, it means the limits of a row
ADAPT = "--adapt"  # the id of the overrides that --adapt makes
_WILDCARD = re.compile(r"[*?]|\[.*\]|\[")


class Layer(IntEnum):
    """Where a rule or setting comes from. A higher layer wins over a lower one."""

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
    def _wildcard_patterns(self) -> list[tuple[str, str]]:
        """Pair each pattern that has a wildcard with its longest literal part.

        Compiling a pattern is slow, and a test for the literal part rules out most names first.
        """
        patterns = []
        for item in self.items:
            literals = _WILDCARD.split(item)
            if len(literals) > 1:
                patterns.append((item, max(literals, key=len)))
        return patterns

    def __contains__(self, text: str | None) -> bool:
        if text is None:
            return False
        if text in self.items and "[" not in text:
            return True
        for pattern, literal in self._wildcard_patterns:
            if literal in text and fnmatchcase(text, pattern):
                return True
        return False

    def __bool__(self) -> bool:
        return bool(self.items)

    def __str__(self) -> str:
        return ", ".join(self.items)


@frozen
class Rule:
    """What every rule has: an id, the layer and file that it comes from, and its evidence."""

    id: str = ""
    layer: Layer = Layer.BUILT_IN
    file: str = ""
    platform: str | None = None
    evidence: str = ""
    date: str = ""

    @property
    def rank(self) -> tuple[Layer, bool]:
        """The rule's priority. Within a layer, a platform's own rule wins over a common one."""
        return self.layer, self.platform is not None

    @property
    def location(self) -> str:
        """The rule's layer and file, for messages."""
        return f"{self.layer!s}, {self.file}" if self.file else str(self.layer)

    def __str__(self) -> str:
        return f"rule {self.id} ({self.location})"


@frozen
class SourceRule(Rule):
    """A vendor's index, or another location of packages."""

    url: str = ""
    by_sdk: Mapping[str, str] = field(default_factory=dict)
    files: Patterns = Patterns()  # the URLs that its pages link to, if they are not beside them


@frozen
class NameRule(Rule):
    """A rule about the packages whose names match."""

    names: Patterns = Patterns()
    reason: str = ""
    build: str | None = None  # the rule is off on platforms where this build is native


@frozen
class SourceBinding(NameRule):
    """Packages that may come from only one source."""

    source: str = ""
    labels: Patterns = Patterns()
    unlabelled: bool | Marker = False
    sdk_label: re.Pattern[str] | None = None
    advice: str = ""
    # The versions for each series of the anchor. They are added to every row.
    by_anchor: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_from_option: bool = False  # --source has made it, for a name that no rule binds


@frozen
class DenyRule(NameRule):
    """Packages that must not be installed."""

    extras: Patterns = Patterns()
    known_names: Patterns = Patterns()  # names that match, for a tool that takes no patterns
    instead: str = ""
    same_versions: bool = False
    lacks: str = ""
    advice: str = ""
    build_with: str = ""  # the variables with which its source builds for this platform
    repositories: Mapping[str, NormalizedName] = field(default_factory=dict)


@frozen
class OsPackageRule(NameRule):
    """Packages that `pip freeze` lists, although they come from the operating system."""

    labels: Patterns = Patterns()


@frozen
class AllowRule(NameRule):
    """An exception to the rules that deny packages."""

    contents: bool = False


@frozen
class OptionalRule(NameRule):
    """Dependencies that these parents can work without, if they are denied."""

    parents: Patterns = Patterns()


@frozen
class OverrideRule(NameRule):
    """A dependency of these parents that is replaced or dropped."""

    parents: Patterns = Patterns()  # ROW stands for a row's limits
    use: str = ""  # the requirement that replaces the dependency; empty drops it


@frozen
class LibraryRule(Rule):
    """A family of shared libraries that `inspect` reports."""

    title: str = ""
    names: Patterns = Patterns()


@frozen
class ProvidesRule(Rule):
    """The distributions that install the same modules as the package in the id."""

    by: tuple[NormalizedName, ...] = ()
    public: bool = False  # they are ordinary packages of the public index, not vendor packages


@frozen
class KernelRule(Rule):
    """Packages that ship their GPU kernels in extras, and how to detect the model of a GPU."""

    names: tuple[NormalizedName, ...] = ()
    extra_prefix: str = ""
    variable: str = ""
    path: str = ""
    pattern: re.Pattern[str] | None = None
    model: str = ""  # formats the numbers that the variable or the pattern gives


@frozen
class BuildKind(Rule):
    """A kind of binary build, such as CUDA or CPU, and how to recognize it."""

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
    intruder: bool = False  # `check` refuses it even when no platform is specified


@frozen
class Row(Rule):
    """Versions of the stack's packages that work together."""

    sdk: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    members: Mapping[NormalizedName, tuple[str, ...]] = field(default_factory=dict)
    limits: tuple[Requirement, ...] = ()
    preferred: bool = False
    verified: bool = False


@frozen
class StackRule(Rule):
    """A platform's stack: torch and the packages that must match it."""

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
    device: Mapping[str, str] = field(default_factory=dict)  # the names that probes use


@frozen
class CondaRule(Rule):
    """How the names of conda packages map to names on the index."""

    renames: Mapping[str, NormalizedName] = field(default_factory=dict)
    own: Patterns = Patterns()
    same: Patterns = Patterns()
    needs_torch: Patterns = Patterns()
    channels: Patterns = Patterns()  # those whose packages are builds of the public projects


@frozen
class DetectRule(Rule):
    """How to recognize a platform's machines and installed packages."""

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
    """One way to detect the SDK's version."""

    path: str = ""
    variable: str = ""
    command: tuple[str, ...] = ()
    pattern: re.Pattern[str] | None = None
    at_least: Mapping[str, str] = field(default_factory=dict)


@frozen
class SystemRule(NameRule):
    """Packages that the SDK requires, although no metadata declares them."""

    library: str = ""  # if the machine has this library, the packages are not required
    fix: str = ""


@frozen
class CheckRule(Rule):
    """One check that `doctor` makes. The fields that are set decide what it checks."""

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
    """Code that `doctor --device` runs on the device."""

    code: str = ""
    on_request: bool = False


@frozen
class FailureRule(Rule):
    """A known error message, with its cause and fix."""

    text: Patterns = Patterns()
    cause: str = ""
    fix: str = ""
    requires: Requirement | None = None  # the fix as a requirement, which `setup` tries


@frozen
class ShimRule(Rule):
    """Code that is installed on request to add missing names, or to redirect CUDA calls."""

    reason: str = ""
    advice: str = ""
    # By module: the target of each name, or the module that it is an alias of.
    adds_modules: Mapping[str, str | Mapping[str, str]] = field(default_factory=dict)
    adds_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    import_module: str = ""  # the vendor's module whose import redirects CUDA calls
    after_import: str = ""
    wait_for: tuple[str, ...] = ()  # packages that must not be partly imported at that time
    requires: tuple[Requirement, ...] = ()


@frozen
class BoundRule(NameRule):
    """What some versions of a library require, although their metadata does not say so."""

    versions: SpecifierSet = field(default_factory=SpecifierSet)
    limits: tuple[Requirement, ...] = ()  # on packages that are installed for another reason
    requires: tuple[Requirement, ...] = ()
    requires_python: SpecifierSet | None = None
    compiled_before: str = ""  # a date; the rule is then only for compiled wheels that are older


@frozen
class AlternativeRule(NameRule):
    """The package to use on a target for which these have no version."""

    instead: str = ""
    lacks: str = ""


@frozen
class BuildFailureRule(FailureRule):
    """A known line in the log of a failed build."""

    retry: tuple[Requirement, ...] = ()  # build requirements that avoid the failure


@frozen
class LibraryRules:
    """The rules about public libraries. Only a run that resolves or builds reads them."""

    bounds: tuple[BoundRule, ...] = ()
    alternatives: tuple[AlternativeRule, ...] = ()
    build_failures: tuple[BuildFailureRule, ...] = ()

    def bounds_for(self, name: str) -> list[BoundRule]:
        """Return the bounds whose names match a package's."""
        if name not in self._bounded_names:
            return []
        return [rule for rule in self.bounds if name in rule.names]

    @cached_property
    def _bounded_names(self) -> Patterns:
        return Patterns(tuple({item: None for rule in self.bounds for item in rule.names.items}))


@frozen
class Rules:
    """All layers merged, for one platform. Each tuple is sorted by rank, lowest first."""

    platform: str
    same_hardware: frozenset[str]  # the platforms of the same hardware, itself among them
    stack: StackRule
    detect: DetectRule
    conda: CondaRule
    conda_names: Sequence[CondaRule]
    kernels: KernelRule
    os_packages: tuple[OsPackageRule, ...]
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
    probes: Sequence[ProbeRule]
    failures: Sequence[FailureRule]
    shims: Sequence[ShimRule]
    builds: tuple[BuildKind, ...]
    rows: tuple[Row, ...]
    # Most built-in rules of these kinds are not here: see config/library_rules.py.
    bounds: tuple[BoundRule, ...]
    alternatives: tuple[AlternativeRule, ...]
    build_failures: tuple[BuildFailureRule, ...]


class SdkOrigin(Enum):
    """Where the SDK version of a run came from."""

    FOUND = "found"  # in the settings, on the machine or in a lock
    INSTALLED = "installed"  # in the label of the installed stack, or remembered
    DEFAULT = "default"


@frozen
class Platform:
    """The platform and SDK of a run, and why each was chosen."""

    name: str
    reason: str
    sdk: str | None = None
    sdk_reason: str = ""
    sdk_origin: SdkOrigin = SdkOrigin.DEFAULT
