"""The one place that decides whether a requirement, a file or an installed package is allowed.

install, lock, check, inspect, doctor and source builds all ask an Evaluator. They differ only in
how much they know: a name, a file's metadata, or the libraries inside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from typing import Union

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.distribution import Distribution
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import DenyRule
from accelpin.models.target import EMPTY_ENVIRONMENT, Environment
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy import rejections
from accelpin.policy.evidence import Evidence, evidence_in_files, evidence_in_label
from accelpin.policy.indexes import build_served
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import (
    NO_OFFERS,
    OfferedBuilds,
    Offers,
    is_vendor_wheel,
    links_to_sdk,
    offered_builds,
)
from accelpin.policy.versions import is_exact, pinned_label, specifier_of


@frozen
class Drop:
    """The parent works without this dependency."""

    reason: str
    hint: str | None = None


@frozen
class Redirect:
    """Another distribution provides this name."""

    provider: NormalizedName


Decision = Union[Drop, Redirect, Rejection, None]  # None keeps the requirement as it is


class Check(Enum):
    """What an objection is based on, cheapest first."""

    NAME = "name"
    LABEL = "label"
    METADATA = "metadata"
    FILES = "files"


@frozen
class Objection:
    """One reason against a distribution."""

    check: Check
    rejection: Rejection
    evidence: Evidence | None = None  # set if the reason is another platform's code
    dependency: NormalizedName | None = None  # set if the reason is one of its dependencies

    @property
    def is_conclusive(self) -> bool:
        """If not, the foreign code may be optional, and the distribution gets only a warning."""
        return self.evidence is None or self.evidence.conclusive

    def warning(self, subject: str, package: str) -> Finding:
        """Return the warning for an objection that is not conclusive."""
        assert self.evidence
        code = f"{self.evidence.build.title} code that is probably optional"
        message = f"{subject} contains {code}: {self.evidence.reason}"
        return warning(Code.OPTIONAL_GPU_CODE, message, package=package)


class Evaluator:
    """Applies the rules for one selected stack and one environment."""

    def __init__(
        self,
        selected: SelectedStack,
        environment: Environment = EMPTY_ENVIRONMENT,
        requested: Iterable[RequirementLine] = (),
        offers: Offers = NO_OFFERS,
        variants: Iterable[NormalizedName] = (),
    ) -> None:
        """`requested` are the user's lines. One may give a vendor's build of a denied name.

        `variants` are the packages that provide another name and are known to be in the result.
        """
        self.selected = selected
        self.policy = selected.policy
        self._environment = environment
        self._requested_labels: dict[NormalizedName, str] = {}
        self._requested_wheels: set[NormalizedName] = set()  # vendor's builds without a label
        self._requested_names = set(variants)
        self._offers = offers
        self._offered: dict[NormalizedName, OfferedBuilds] = {}
        for line in requested:
            if not line.name:
                continue
            if self.policy.is_public_variant(line.name) and _applies(self.policy, line):
                self._requested_names.add(line.name)
            if self._is_denied_as_cuda(line.name):
                label = pinned_label(specifier_of(line))
                if label and self.policy.is_native_label(label):
                    self._requested_labels[line.name] = label
                self._note_vendor_wheel(line.name, line.url)

    @classmethod
    def for_sdk(
        cls,
        policy: Policy,
        sdk: str | None,
        environment: Environment = EMPTY_ENVIRONMENT,
        requested: Iterable[RequirementLine] = (),
        offers: Offers = NO_OFFERS,
    ) -> Evaluator:
        """Return the evaluator of an SDK's preferred row, for use without the resolver."""
        rows = Rows(policy, sdk)
        listed = rows.listed()
        preferred = listed[0] if listed else rows.empty()
        return cls(replace(preferred, sdk=sdk), environment, requested, offers)

    def denial(
        self, name: NormalizedName, extras: frozenset[str] = frozenset(), label: str | None = None
    ) -> DenyRule | None:
        """Return the rule that denies a name. A vendor's build is not the denied CUDA package."""
        rule = self.policy.denial(name, extras)
        return None if _is_about_build(rule) and self.policy.is_native_label(label) else rule

    def offered(self, name: NormalizedName) -> OfferedBuilds:
        """Return the vendor's builds of a denied name that the user's own indexes list."""
        if not self._is_denied_as_cuda(name) or not self.policy.rules.stack.anchor:
            return OfferedBuilds()
        if name not in self._offered:
            self._offered[name] = offered_builds(self.policy, self._offers, name)
        return self._offered[name]

    def is_denied_file(self, file: IndexFile) -> bool:
        """Whether a listed file is the denied package itself, beside a vendor's build of it."""
        if self.denial(file.name, label=file.version.local) is None:
            return False
        return file.url not in self.offered(file.name).unlabelled

    def requirement(
        self,
        name: NormalizedName,
        specifier: SpecifierSet,
        extras: frozenset[str] = frozenset(),
        parent: NormalizedName | None = None,
    ) -> Decision:
        """Decide on a user's requirement, or on a dependency of `parent`."""
        provider = self._provider_of(name)
        if provider and provider == parent:
            return Drop(f"{parent} itself provides it")
        if provider:
            return Redirect(provider)

        label = pinned_label(specifier)
        if not self._environment.kept(name):  # an image's own build is part of the stack
            decision = self._check_denial(name, specifier, extras, parent=parent)
            if decision is None and parent is None:
                decision = self._check_os_package(name, specifier)
            if decision:
                return decision

        build = self.policy.foreign_label(name, label)
        # A dependency's pin on the stack is an ordinary conflict: another version may not have it.
        if build and not (parent and self.policy.binding(name)):
            return rejections.foreign_label(self.policy, name, specifier, build, parent)
        blocker = self._environment.blocker(name)
        return rejections.blocked(blocker) if blocker else None

    def line(self, line: RequirementLine, parent: NormalizedName | None = None) -> Decision:
        """Decide on a named requirement, which may have a URL."""
        assert line.name
        self._note_vendor_wheel(line.name, line.url)  # a lock's entries are not in `requested`
        decision = self.requirement(line.name, specifier_of(line), line.extras, parent)
        if line.url is None:
            return decision
        if isinstance(decision, Rejection) and decision.is_skipped:
            decision = None  # a file of that version exists after all
        if isinstance(decision, Redirect) and self.policy.is_public_variant(line.name):
            # One particular file replaces the installed variant, as it would an installed version.
            denial = self.denial(line.name, line.extras)
            decision = rejections.denied(line.name, denial, parent) if denial else None
        if isinstance(decision, Redirect):
            return rejections.overwriting(line.name, decision.provider)
        if decision is None and not self._environment.kept(line.name):
            return self._check_url(line)
        return decision

    def other_sdk(self, name: NormalizedName, label: str | None) -> Rejection | None:
        """Reject a build of a stack package whose label names another SDK."""
        if label is None or not self.policy.binding(name):
            return None
        sdk = self.selected.other_sdk(name, Version(f"0+{label}"))
        return rejections.other_sdk(label, sdk, self.selected.sdk) if sdk else None

    def foreign_build(self, distribution: Distribution) -> Evidence | None:
        """Return the evidence, if any, that a distribution is built for another platform."""
        by_label = evidence_in_label(self.policy, distribution)
        return by_label or evidence_in_files(self.policy, distribution)

    def objections(self, distribution: Distribution) -> Iterator[Objection]:
        """Yield every reason against a distribution, reading its files last."""
        name = distribution.name
        if rejection := self._check_name(distribution):
            yield Objection(Check.NAME, rejection)
        if evidence := evidence_in_label(self.policy, distribution):
            yield self._foreign(Check.LABEL, distribution, evidence)
        elif rejection := self.other_sdk(name, distribution.label):
            yield Objection(Check.LABEL, rejection)
        for dependency in distribution.dependencies:
            required = canonicalize_name(dependency.name)
            extras = frozenset(dependency.extras)
            decision = self.requirement(required, dependency.specifier, extras, parent=name)
            if isinstance(decision, Rejection):
                yield Objection(Check.METADATA, decision, dependency=required)
        if evidence := evidence_in_files(self.policy, distribution):
            yield self._foreign(Check.FILES, distribution, evidence)

    def verdict(self, distribution: Distribution) -> Objection | None:
        """Return the first reason against a distribution. Only the last can be inconclusive."""
        return next(self.objections(distribution), None)

    def _foreign(self, check: Check, distribution: Distribution, evidence: Evidence) -> Objection:
        rejection = rejections.foreign(self.policy, distribution, evidence)
        return Objection(check, rejection, evidence)

    def _check_denial(
        self,
        name: NormalizedName,
        specifier: SpecifierSet,
        extras: frozenset[str],
        *,
        parent: NormalizedName | None,
    ) -> Drop | Rejection | None:
        label = pinned_label(specifier) or self._requested_labels.get(name)
        denial = self.denial(name, extras, label)
        if denial is None or (name in self._requested_wheels and _is_about_build(denial)):
            return None
        if parent and (optional := self.policy.optional(parent, name)):
            # --allow would not help with another platform's build.
            hint = f"if {parent} fails without it, pass --allow {name}"
            return Drop(f"{optional.reason}; {optional}", None if denial.build else hint)
        offered = self.offered(name)
        if _is_about_build(denial) and offered.has_match(specifier):
            return None
        rejection = rejections.denied(name, denial, parent)
        if offered:
            return rejections.with_offered(rejection, self.policy, name, offered)
        binding = self.policy.binding(name)
        if binding and binding.is_from_option and _is_about_build(denial):
            return rejections.without_offered(rejection, self.policy, name)
        source_build = self.policy.source_build(parent) if parent and denial.build else None
        if parent and source_build and self.policy.user_allowance(parent):
            return rejections.with_source_build(rejection, parent, source_build)
        return rejection

    def _check_os_package(self, name: NormalizedName, specifier: SpecifierSet) -> Rejection | None:
        if not is_exact(specifier):
            return None
        rule = self.policy.os_package(name, pinned_label(specifier))
        installed = self._environment.usable(name)
        if rule is None or (installed and specifier.contains(installed.version, prereleases=True)):
            return None
        return rejections.from_operating_system(name, specifier, rule)

    def _is_denied_as_cuda(self, name: NormalizedName) -> bool:
        return _is_about_build(self.policy.denial(name))

    def _note_vendor_wheel(self, name: NormalizedName, url: SafeUrl | None) -> None:
        if (
            url
            and self._is_denied_as_cuda(name)
            and is_vendor_wheel(self.policy, self._offers, url)
        ):
            self._requested_wheels.add(name)

    def _check_name(self, distribution: Distribution) -> Rejection | None:
        name = distribution.name
        if distribution.is_installed and self._environment.kept(name):
            return None
        provider = self._provider_of(name)
        if provider and not self.policy.is_public_variant(name):
            return rejections.overwriting(name, provider)
        # A source tree has no version until it is built. Its wheel is evaluated again.
        label = distribution.label if distribution.version else self._requested_labels.get(name)
        denial = self.denial(name, label=label)
        libraries = distribution.libraries
        if _is_about_build(denial) and libraries and links_to_sdk(self.policy, libraries):
            return None
        return rejections.denied(name, denial) if denial else None

    def _check_url(self, line: RequirementLine) -> Rejection | None:
        """Reject a wheel on another platform's index, before any of it is fetched."""
        assert line.name and line.url
        if not line.url.filename.endswith(".whl") or self.policy.is_allowed_by_user(line.name):
            return None
        build = build_served(self.policy, line.url)
        if build is None or self.policy.is_expected(line.name, build):
            return None
        # Such an index also mirrors ordinary pure Python packages.
        runs_anywhere = build.portable or line.url.filename.endswith("-none-any.whl")
        if runs_anywhere and not self.policy.binding(line.name):
            return None
        return rejections.foreign_url(line.name, line.url, build)

    def _provider_of(self, name: NormalizedName) -> NormalizedName | None:
        """Return the distribution to use for `name`: the installed one, else the vendor's."""
        providers = self.policy.providers(name)
        if self.policy.is_public_variant(name):
            return self._public_variant_of(name)
        for provider in providers:
            if self._environment.usable(provider):
                return provider
        if not providers or self._environment.kept(name):
            return None
        from_vendor = [provider for provider in providers if self.policy.binding(provider)]
        for provider in from_vendor:
            if provider in self.selected.row.members:
                return provider
        if from_vendor and not self.policy.binding(name):
            return from_vendor[0]
        return None

    def _public_variant_of(self, name: NormalizedName) -> NormalizedName | None:
        """Return the variant that the request has, else the installed one."""
        variants = [other for other in self.policy.providers(name) if not self.policy.denial(other)]
        for variant in variants:
            if variant in self._requested_names:
                return variant
        if self._environment.kept(name):
            return None
        return next((variant for variant in variants if self._environment.usable(variant)), None)


def _is_about_build(rule: DenyRule | None) -> bool:
    """Whether a rule denies only another platform's build of a package."""
    return rule is not None and bool(rule.build) and not rule.extras


def _applies(policy: Policy, line: RequirementLine) -> bool:
    try:
        return marker_applies(line.marker, policy.markers)
    except ValueError:
        return False  # the resolver or the checker reports the marker
