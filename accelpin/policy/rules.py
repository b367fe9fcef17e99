"""The merged rules, asked about names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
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
    OverrideRule,
    Row,
    Rules,
    SourceBinding,
    SourceRule,
)
from accelpin.models.urls import SafeUrl
from accelpin.policy.versions import nearest_sdk

R = TypeVar("R", bound=NameRule)


class Policy:
    """Answers for one platform and one target."""

    def __init__(self, rules: Rules, markers: Mapping[str, str]) -> None:
        self.rules = rules
        self.platform = rules.platform
        self.markers = markers
        self.anchor = rules.stack.anchor
        self.foreign_builds = [b for b in rules.builds if b.id not in rules.stack.native]
        self.row_members = frozenset(name for row in rules.rows for name in row.members)
        self._providers = {canonicalize_name(rule.id): rule.by for rule in rules.provides}
        self._pins: dict[str, SourceBinding | None] = {}
        self._denials: dict[tuple[str, frozenset[str]], DenyRule | None] = {}

    def _matching(self, rules: Iterable[R], name: str) -> list[R]:
        native = self.rules.stack.native
        return [rule for rule in rules if name in rule.names and rule.build not in native]

    def binding(self, name: str) -> SourceBinding | None:
        """Return the rule that ties a name to a source."""
        if name not in self._pins:
            self._pins[name] = next(reversed(self._matching(self.rules.pinned, name)), None)
        return self._pins[name]

    def denial(self, name: str, extras: frozenset[str] = frozenset()) -> DenyRule | None:
        """Return the rule that refuses a name, unless one of equal or higher rank lifts it."""
        if (name, extras) not in self._denials:
            denial = self._strongest_denial(name, extras)
            lifting = [*self._matching(self.rules.allowed, name), self.binding(name)]
            if denial and any(rule and rule.rank >= denial.rank for rule in lifting):
                denial = None
            self._denials[name, extras] = denial
        return self._denials[name, extras]

    def _strongest_denial(self, name: str, extras: frozenset[str]) -> DenyRule | None:
        for rule in reversed(self._matching(self.rules.denied, name)):
            if not rule.extras or any(canonicalize_name(extra) in rule.extras for extra in extras):
                return rule
        return None

    def content_allowance(self, name: str) -> AllowRule | None:
        """Return the rule by which a package's files pass, whatever is in them."""
        waivers = [rule for rule in self._matching(self.rules.allowed, name) if rule.contents]
        return waivers[-1] if waivers else None

    def user_allowance(self, name: str) -> AllowRule | None:
        """Return the user's own exception for a name, if there is one."""
        own = [r for r in self._matching(self.rules.allowed, name) if r.layer > Layer.BUILT_IN]
        return own[-1] if own else None

    def optional(self, parent: str, name: str) -> OptionalRule | None:
        """Return the rule by which `parent` does without a denied dependency."""
        rules = self._matching(self.rules.optional, name)
        return next((rule for rule in reversed(rules) if parent in rule.parents), None)

    def overridden(
        self, parent: str, requirement: Requirement
    ) -> tuple[Requirement | None, OverrideRule | None]:
        """Return what takes a dependency's place, if anything does, and by which rule."""
        if not self.rules.overrides:
            return requirement, None
        rules = self._matching(self.rules.overrides, canonicalize_name(requirement.name))
        for rule in reversed(rules):
            if parent in rule.parents and (parent != ROW or ROW in rule.parents.items):
                return Requirement(rule.use) if rule.use else None, rule
        return requirement, None

    def dependencies(self, metadata: CoreMetadata, extra: str = "") -> list[Requirement]:
        """Return what a release, or one of its extras, needs on the target after overrides."""
        declared = requirements_of(metadata, self.markers, extra)[0]
        return list(
            filter(None, (self.overridden(metadata.name, dependency)[0] for dependency in declared))
        )

    def limits(self, row: Row) -> list[Requirement]:
        """Return a row's limits on the target, after overrides."""
        own = (limit for limit in row.limits if marker_applies(limit.marker, self.markers))
        return list(filter(None, (self.overridden(ROW, limit)[0] for limit in own)))

    def advice(self, name: str) -> list[NameRule]:
        return self._matching(self.rules.advice, name)

    def about(self, name: str) -> list[tuple[str, NameRule]]:
        """Return the lesser rules on a name, each with words that lead up to it."""
        kinds: dict[str, Iterable[NameRule]] = {
            "allowed by": self.rules.allowed,
            "optional for some packages, by": self.rules.optional,
            "kept once installed, by": self.rules.protected,
            "needed by the system, by": self.rules.system,
            "overridden for some packages, by": self.rules.overrides,
            "advice in": self.rules.advice,
        }
        return [(words, r) for words, rules in kinds.items() for r in self._matching(rules, name)]

    def is_system(self, name: str) -> bool:
        """Whether the SDK needs this package, although no metadata says so."""
        return bool(self._matching(self.rules.system, name))

    def providers(self, name: NormalizedName) -> tuple[NormalizedName, ...]:
        """Return the other distributions that install the same import package."""
        return self._providers.get(name, ())

    def conflicting_names(self, name: NormalizedName) -> set[NormalizedName]:
        """Return the distributions that cannot be installed beside this one."""
        groups = [{provided, *by} for provided, by in self._providers.items()]
        return {other for group in groups if name in group for other in group} - {name}

    def in_stack(self, name: NormalizedName) -> bool:
        """Whether a package is kept once it is installed."""
        return bool(
            self.binding(name)
            or self.conflicting_names(name)
            or self._matching(self.rules.protected, name)
        )

    def build_of(self, label: str | None) -> BuildKind | None:
        """Return the kind of build that a local version label names."""
        named = [build for build in self.rules.builds if label in build.labels]
        return next((b for b in named if self.is_native(b)), named[0] if named else None)

    def is_native(self, build: BuildKind) -> bool:
        return build.id in self.rules.stack.native

    def is_vendor_label(self, label: str | None) -> bool:
        """Whether a label names a build for this platform's accelerator, such as musa5.2.0."""
        build = self.build_of(label) if label else None
        return build is not None and self.is_native(build) and not build.portable

    def is_imitated(self, build: BuildKind) -> bool:
        """Whether this platform's own files look like that build's, so that files prove nothing."""
        return build.id in self.rules.stack.imitates

    def foreign_label(self, name: str, label: str | None) -> BuildKind | None:
        """Return the build that a label names, if this package may not be such a build."""
        build, binding = self.build_of(label), self.binding(name)
        if build is None or self.is_native(build) or self.is_allowed_by_user(name):
            return None
        if binding and label in binding.labels:
            return None
        return None if build.portable and binding is None else build

    def is_allowed_by_user(self, name: str) -> bool:
        """Whether the user has let this package through, label and contents included."""
        allowance = self.user_allowance(name)
        return allowance is not None and allowance.contents

    def sdk_of(self, name: str, version: Version) -> str | None:
        """Return the SDK that a label names. An unpinned package's is read like the anchor's."""
        binding = self.binding(name) or self.binding(self.anchor or "")
        match = (
            binding.sdk_label.search(version.local or "") if binding and binding.sdk_label else None
        )
        return ".".join(filter(None, match.groups())) if match else None

    def expects_label(self, binding: SourceBinding) -> bool:
        """Whether this target's files from the rule's own source always carry a label."""
        if isinstance(binding.unlabelled, bool):
            return bool(binding.labels) and not binding.unlabelled
        return bool(binding.labels) and not marker_applies(binding.unlabelled, self.markers)

    def source(self, binding: SourceBinding, sdk: str | None, public: Source) -> Source:
        """Return where a pinned package lives. `public` is the public index alone."""
        rule = next((rule for rule in self.rules.sources if rule.id == binding.source), None)
        location = url_for(rule, sdk) if rule else PUBLIC
        if rule is None or location == PUBLIC:
            return Source(PUBLIC, public.locations, user_named=True)
        locations = (
            (IndexLocation(SafeUrl.from_location(location), IndexLayout.EITHER),)
            if location
            else ()
        )
        return Source(rule.id, locations, user_named=rule.layer > Layer.BUILT_IN)


def url_for(source: SourceRule, sdk: str | None) -> str:
    """Return a source's address for an SDK."""
    nearest = nearest_sdk(sdk, source.by_sdk) if sdk else None
    return source.by_sdk[nearest] if nearest else source.url
