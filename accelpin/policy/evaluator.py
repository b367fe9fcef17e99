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
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import DenyRule
from accelpin.models.target import EMPTY_ENVIRONMENT, Environment
from accelpin.models.values import frozen
from accelpin.policy import rejections
from accelpin.policy.evidence import Evidence, evidence_in_files, evidence_in_label
from accelpin.policy.indexes import build_served
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import pinned_label, specifier_of


@frozen
class Drop:
    """The parent works without this dependency."""

    reason: str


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
    ) -> None:
        """`requested` are the user's lines. One may pin a vendor's build of a denied name."""
        self.selected = selected
        self.policy = selected.policy
        self._environment = environment
        self._requested_labels: dict[NormalizedName, str] = {}
        for line in requested:
            if line.name and self.policy.denial(line.name):
                label = pinned_label(specifier_of(line))
                if label and self.policy.is_vendor_label(label):
                    self._requested_labels[line.name] = label

    @classmethod
    def for_sdk(
        cls,
        policy: Policy,
        sdk: str | None,
        environment: Environment = EMPTY_ENVIRONMENT,
        requested: Iterable[RequirementLine] = (),
    ) -> Evaluator:
        """Return the evaluator of an SDK's preferred row, for use without the resolver."""
        rows = Rows(policy, sdk)
        listed = rows.listed()
        preferred = listed[0] if listed else rows.empty()
        return cls(replace(preferred, sdk=sdk), environment, requested)

    def denial(
        self, name: NormalizedName, extras: frozenset[str] = frozenset(), label: str | None = None
    ) -> DenyRule | None:
        """Return the rule that denies a name. A vendor's build is not the denied CUDA package."""
        rule = self.policy.denial(name, extras)
        if rule and rule.build and not rule.extras and self.policy.is_vendor_label(label):
            return None
        return rule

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
            denial = self.denial(name, extras, label or self._requested_labels.get(name))
            optional = self.policy.optional(parent, name) if denial and parent else None
            if optional:
                return Drop(f"{optional.reason}; {optional}")
            if denial:
                return rejections.denied(name, denial, parent)

        build = self.policy.foreign_label(name, label)
        # A dependency's pin on the stack is an ordinary conflict: another version may not have it.
        if build and not (parent and self.policy.binding(name)):
            return rejections.foreign_label(self.policy, name, specifier, build, parent)
        blocker = self._environment.blocker(name)
        return rejections.blocked(blocker) if blocker else None

    def line(self, line: RequirementLine, parent: NormalizedName | None = None) -> Decision:
        """Decide on a named requirement, which may have a URL."""
        assert line.name
        decision = self.requirement(line.name, specifier_of(line), line.extras, parent)
        if line.url is None:
            return decision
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

    def _check_name(self, distribution: Distribution) -> Rejection | None:
        name = distribution.name
        if distribution.is_installed and self._environment.kept(name):
            return None
        if provider := self._provider_of(name):
            return rejections.overwriting(name, provider)
        # A source tree has no version until it is built. Its wheel is evaluated again.
        label = distribution.label if distribution.version else self._requested_labels.get(name)
        denial = self.denial(name, label=label)
        return rejections.denied(name, denial) if denial else None

    def _check_url(self, line: RequirementLine) -> Rejection | None:
        """Reject a wheel on another platform's index, before any of it is fetched."""
        assert line.name and line.url
        if not line.url.filename.endswith(".whl") or self.policy.is_allowed_by_user(line.name):
            return None
        build = build_served(self.policy, line.url)
        if build is None or self.policy.is_native(build):
            return None
        # Such an index also mirrors ordinary pure Python packages.
        runs_anywhere = build.portable or line.url.filename.endswith("-none-any.whl")
        if runs_anywhere and not self.policy.binding(line.name):
            return None
        return rejections.foreign_url(line.name, line.url, build)

    def _provider_of(self, name: NormalizedName) -> NormalizedName | None:
        """Return the distribution to use for `name`: the installed one, else the vendor's."""
        providers = self.policy.providers(name)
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
