"""Look up the merged rules that apply to a package name or a version label."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import PUBLIC, CoreMetadata, IndexLayout, IndexLocation, Source
from accelpin.models.metadata import marker_applies, requirements_of
from accelpin.models.rules import (
    ROW,
    AllowRule,
    BuildKind,
    DenyRule,
    Layer,
    NameRule,
    OptionalRule,
    OsPackageRule,
    OverrideRule,
    Patterns,
    Row,
    Rules,
    SourceBinding,
    SourceRule,
)
from accelpin.models.urls import SafeUrl
from accelpin.policy.sdks import Sdks, urls_for
from accelpin.policy.versions import lowest_version

R = TypeVar("R", bound=NameRule)


class Policy:
    """The rules of one platform, for a target with the given environment markers."""

    def __init__(self, rules: Rules, markers: Mapping[str, str]) -> None:
        self.rules = rules
        self.platform = rules.platform
        self.markers = markers
        self.anchor = rules.stack.anchor
        self.foreign_builds = [build for build in rules.builds if not self.is_native(build)]
        self.sdks = Sdks(rules)
        self._providers = {canonicalize_name(rule.id): rule.by for rule in rules.provides}
        self._public_variants: set[NormalizedName] = set()
        for rule in rules.provides:
            if rule.public:
                self._public_variants.update((canonicalize_name(rule.id), *rule.by))
        self._bindings: dict[str, SourceBinding | None] = {}
        self._denials: dict[tuple[str, frozenset[str]], DenyRule | None] = {}

    def matching(self, rules: Iterable[R], name: str) -> list[R]:
        """Return the rules that match a name and apply to this platform, weakest first."""
        native = self.rules.stack.native
        return [rule for rule in rules if name in rule.names and rule.build not in native]

    def _strongest(self, rules: Iterable[R], name: str) -> R | None:
        matching = self.matching(rules, name)
        return matching[-1] if matching else None

    # Sources

    def binding(self, name: str) -> SourceBinding | None:
        """Return the rule that binds a name to a source."""
        if name not in self._bindings:
            self._bindings[name] = self._strongest(self.rules.pinned, name)
        return self._bindings[name]

    def source(self, binding: SourceBinding, sdk: str | None, public: Source) -> Source:
        """Return the source of a binding. `public` is the public index, without extra indexes."""
        rule = next((rule for rule in self.rules.sources if rule.id == binding.source), None)
        urls = urls_for(rule, sdk) if rule else [PUBLIC]
        if rule is None or PUBLIC in urls:
            return Source(PUBLIC, public.locations, user_named=True)
        # Of the two addresses for an unlisted SDK, either may not exist or may lack a project.
        locations = tuple(
            IndexLocation(SafeUrl.from_location(url), IndexLayout.EITHER, extra=len(urls) > 1)
            for url in urls
            if url
        )
        return Source(rule.id, locations, user_named=rule.layer > Layer.BUILT_IN)

    def offering_source(self, name: str, sdk: str | None, public: Source) -> Source:
        """Return where a vendor's build of a denied name may be: anywhere but the main index."""
        additions = tuple(location for location in public.locations if location.extra)
        binding = self.binding(name)
        if binding and binding.is_from_option:
            return self.source(binding, sdk, Source(PUBLIC, ()))
        return Source(PUBLIC, () if binding else additions)

    def expects_label(self, binding: SourceBinding) -> bool:
        """Whether the files for this target at the binding's source always have a label."""
        if not binding.labels:
            return False
        if isinstance(binding.unlabelled, bool):
            return not binding.unlabelled
        return not marker_applies(binding.unlabelled, self.markers)

    # Denials and allowances

    def denial(self, name: str, extras: frozenset[str] = frozenset()) -> DenyRule | None:
        """Return the rule that denies a name, unless a rule of equal or higher rank allows it."""
        if (name, extras) not in self._denials:
            denial = self._strongest_denial(name, extras)
            if denial and self._is_lifted(name, denial):
                denial = None
            self._denials[name, extras] = denial
        return self._denials[name, extras]

    def _strongest_denial(self, name: str, extras: frozenset[str]) -> DenyRule | None:
        for rule in reversed(self.matching(self.rules.denied, name)):
            if not rule.extras or any(canonicalize_name(extra) in rule.extras for extra in extras):
                return rule
        return None

    def _is_lifted(self, name: str, denial: DenyRule) -> bool:
        binding = self.binding(name)
        if binding and not binding.is_from_option and binding.rank >= denial.rank:
            return True
        return any(rule.rank >= denial.rank for rule in self.matching(self.rules.allowed, name))

    def source_build(self, name: str) -> DenyRule | None:
        """Return the rule that says how to build a denied package, even if the user allows it."""
        denial = self._strongest_denial(name, frozenset())
        return denial if denial and denial.build_with else None

    @cached_property
    def repository_aliases(self) -> dict[str, NormalizedName]:
        """The denied package in each repository whose name is not the package's."""
        return {
            repository.lower(): name
            for rule in self.rules.denied
            for repository, name in rule.repositories.items()
        }

    def os_package(self, name: str, label: str | None) -> OsPackageRule | None:
        """Return the rule by which a pinned version comes from the operating system."""
        for rule in self.rules.os_packages:
            if (name in rule.names or label in rule.labels) and not self.user_allowance(name):
                return rule
        return None

    def content_allowance(self, name: str) -> AllowRule | None:
        """Return the rule that allows a package whatever its files contain."""
        return self._strongest((rule for rule in self.rules.allowed if rule.contents), name)

    def user_allowance(self, name: str) -> AllowRule | None:
        """Return the rule that allows a name, if it is not a built-in one."""
        from_user = (rule for rule in self.rules.allowed if rule.layer > Layer.BUILT_IN)
        return self._strongest(from_user, name)

    def is_allowed_by_user(self, name: str) -> bool:
        """Whether the user has allowed a package with any label and any contents."""
        allowance = self.user_allowance(name)
        return allowance is not None and allowance.contents

    def advice(self, name: str) -> list[NameRule]:
        """Return the rules that have a note about a package."""
        return self.matching(self.rules.advice, name)

    # Dependencies

    def optional(self, parent: str, name: str) -> OptionalRule | None:
        """Return the rule that lets `parent` work without a denied dependency."""
        for rule in reversed(self.matching(self.rules.optional, name)):
            if parent in rule.parents:
                return rule
        return None

    def overridden(
        self, parent: str, requirement: Requirement
    ) -> tuple[Requirement | None, OverrideRule | None]:
        """Return a dependency after overrides (None if dropped), and the rule that changed it."""
        if not self.rules.overrides:
            return requirement, None
        name = canonicalize_name(requirement.name)
        for rule in reversed(self.matching(self.rules.overrides, name)):
            # A wildcard such as `*` matches every package, but not the limits of a row.
            parents = rule.parents.items if parent == ROW else rule.parents
            if parent in parents:
                replacement = Requirement(rule.use) if rule.use else None
                return replacement, rule
        return requirement, None

    def dependencies(self, metadata: CoreMetadata, extra: str = "") -> list[Requirement]:
        """Return the dependencies of a package or of one extra on the target, after overrides."""
        declared, _ = requirements_of(metadata, self.markers, extra)
        return self._after_overrides(metadata.name, declared)

    def limits(self, row: Row) -> list[Requirement]:
        """Return a row's limits on the target, after overrides."""
        applying = [limit for limit in row.limits if marker_applies(limit.marker, self.markers)]
        return self._after_overrides(ROW, applying)

    def _after_overrides(self, parent: str, declared: Iterable[Requirement]) -> list[Requirement]:
        requirements = []
        for original in declared:
            requirement, _ = self.overridden(parent, original)
            if requirement:
                requirements.append(requirement)
        return requirements

    # The stack

    def companions(self, name: NormalizedName) -> list[Requirement]:
        """Return the dependencies of a vendor package that no metadata declares."""
        stack = self.rules.stack
        texts: list[str] = []
        if name == stack.anchor:
            texts += stack.plugins
        elif name in stack.plugins and stack.anchor:
            texts.append(stack.anchor)
        texts += stack.companions.get(name, ())
        return [Requirement(text) for text in texts]

    @cached_property
    def rows(self) -> list[Row]:
        """The rows, each with the members that `by-anchor` gives it."""
        return [self.with_paired_members(row) for row in self.rules.rows]

    @cached_property
    def row_members(self) -> frozenset[NormalizedName]:
        """The packages whose versions depend on the row."""
        listed = frozenset(name for row in self.rules.rows for name in row.members)
        return listed.union(self.paired) if listed else listed

    @cached_property
    def paired(self) -> dict[NormalizedName, list[tuple[Version, tuple[str, ...]]]]:
        """The `by-anchor` table of each package that has one, oldest anchor first."""
        tables = {}
        for binding in self.rules.pinned:
            for name in map(NormalizedName, binding.names.items if binding.by_anchor else ()):
                if self.binding(name) is binding:
                    table = binding.by_anchor.items()
                    tables[name] = sorted((Version(series), entries) for series, entries in table)
        return tables

    def with_paired_members(self, row: Row) -> Row:
        """Return a row with the versions for its anchor's series, or for the next older one."""
        anchors = row.members.get(self.anchor) if self.anchor else None
        if not anchors or not self.paired:
            return row
        anchor = lowest_version(anchors[0])
        members = dict(row.members)
        for name, table in self.paired.items():
            older = [entries for series, entries in table if series <= anchor]
            if older:
                members.setdefault(name, older[-1])
        return replace(row, members=members)

    def is_system(self, name: str) -> bool:
        """Whether the SDK needs a package that no metadata declares."""
        return bool(self.matching(self.rules.system, name))

    def providers(self, name: NormalizedName) -> tuple[NormalizedName, ...]:
        """Return the other distributions that install the same import package."""
        return self._providers.get(name, ())

    def conflicting_names(self, name: NormalizedName) -> set[NormalizedName]:
        """Return the distributions that cannot be installed together with this one."""
        names: set[NormalizedName] = set()
        for provided, providers in self._providers.items():
            if name == provided or name in providers:
                names.update((provided, *providers))
        return names - {name}

    def is_public_variant(self, name: NormalizedName) -> bool:
        """Whether a package is one of several ordinary packages that install the same modules."""
        return name in self._public_variants

    def is_platform_specific(self, name: NormalizedName) -> bool:
        """Whether each platform has its own build of a package."""
        if self.binding(name):
            return True
        return bool(self.conflicting_names(name)) and not self.is_public_variant(name)

    def in_stack(self, name: NormalizedName) -> bool:
        """Whether a package is a vendor package, which is kept once it is installed."""
        return self.is_platform_specific(name) or bool(self.matching(self.rules.protected, name))

    # Builds and their labels

    def build_of(self, label: str | None) -> BuildKind | None:
        """Return the kind of build that a local version label names, preferring a native one."""
        builds = [build for build in self.rules.builds if label in build.labels]
        for build in builds:
            if self.is_native(build):
                return build
        return builds[0] if builds else None

    def is_native(self, build: BuildKind) -> bool:
        """Whether a kind of build runs on this platform."""
        return build.id in self.rules.stack.native

    def is_expected(self, name: str, build: BuildKind) -> bool:
        """Whether a kind of build is native, or is the portable one that a binding asks for."""
        if self.is_native(build):
            return True
        binding = self.binding(name)
        if binding is None or not build.portable:
            return False
        return any(label in build.labels for label in binding.labels.items)

    def is_native_label(self, label: str | None) -> bool:
        """Whether a label names a build that runs on this platform, which may be a CPU build."""
        build = self.build_of(label) if label else None
        return build is not None and self.is_native(build)

    @cached_property
    def sdk_libraries(self) -> Patterns:
        """The SDK's shared libraries: those of the [libraries] rule with a native build's id."""
        families = [rule for rule in self.rules.libraries if rule.id in self.rules.stack.native]
        return Patterns(tuple(name for family in families for name in family.names.items))

    def is_vendor_label(self, label: str | None) -> bool:
        """Whether a label names a build for this platform's accelerator, such as musa5.2.0."""
        build = self.build_of(label) if label else None
        return build is not None and self.is_native(build) and not build.portable

    def is_imitated(self, build: BuildKind) -> bool:
        """Whether this platform's own files look like that build's, so that files prove nothing."""
        return build.id in self.rules.stack.imitates

    def foreign_label(self, name: str, label: str | None) -> BuildKind | None:
        """Return the build that a label names, if such a build of this package is not allowed."""
        build = self.build_of(label)
        if build is None or self.is_native(build) or self.is_allowed_by_user(name):
            return None
        binding = self.binding(name)
        if binding is None:
            return None if build.portable else build
        return None if label in binding.labels else build

    def sdk_of(self, name: str, version: Version) -> str | None:
        """Return the SDK in a label. A package without a binding uses the anchor's pattern."""
        binding = self.binding(name) or self.binding(self.anchor or "")
        if binding is None or binding.sdk_label is None:
            return None
        match = binding.sdk_label.search(version.local or "")
        return ".".join(filter(None, match.groups())) if match else None


def url_for(source: SourceRule, sdk: str | None) -> str:
    """Return a source's URL or path for an SDK."""
    return urls_for(source, sdk)[0]
