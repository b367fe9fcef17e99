"""Translate the rules, and the chosen vendor packages, into uv's settings."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.findings import Code, Finding, join_first, note, warning
from accelpin.models.metadata import fields_of, format_requirement
from accelpin.models.plan import ResolvedPackage
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ROW, Patterns
from accelpin.policy.evaluator import Drop, Redirect
from accelpin.policy.rules import Policy
from accelpin.policy.versions import DENIED, admits
from accelpin.uv_settings.stack import Stack

_ANY_PARENT = "*"
_WILDCARD = re.compile(r"[*?\[]")


@dataclass
class UvSettings:
    """What accelpin writes, except for the indexes."""

    vendor_packages: list[NormalizedName] = field(default_factory=list)  # each needs a source
    constraints: list[str] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)  # these are constraints too
    build_constraints: list[str] = field(default_factory=list)
    overrides: list[Any] = field(default_factory=list)
    exclusions: list[Any] = field(default_factory=list)
    metadata: list[dict[str, Any]] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def names_in_rules(policy: Policy) -> set[NormalizedName]:
    """Return each package that a rule names in full, and not only by a pattern."""
    rules = policy.rules
    names = {canonicalize_name(rule.id) for rule in rules.provides} | policy.row_members
    for rule in (*rules.pinned, *rules.denied, *rules.optional, *rules.overrides):
        names.update(_literals(rule.names))
    for denial in rules.denied:
        names.update(_literals(denial.known_names))
    return names


def _literals(patterns: Patterns) -> list[NormalizedName]:
    return [canonicalize_name(item) for item in patterns.items if not _WILDCARD.search(item)]


def _wildcards(patterns: Patterns) -> list[str]:
    return [item for item in patterns.items if _WILDCARD.search(item)]


class Translator:
    """Builds the settings for one stack. `names` are all the packages that are known of."""

    def __init__(
        self, stack: Stack, names: Collection[NormalizedName], lines: Sequence[RequirementLine]
    ) -> None:
        """`lines` are the project's requirements, also those for other systems."""
        self._stack = stack
        self._evaluator = stack.evaluator
        self._policy = stack.evaluator.policy
        self._names = sorted(names)
        self._lines = lines
        self._settings = UvSettings()
        self._excluded: dict[str, set[NormalizedName]] = {}  # by parent
        self._providers: list[NormalizedName] = []  # that are installed with the anchor
        self._denied = set(stack.unavailable)
        self._this_system = f"sys_platform == '{self._policy.markers['sys_platform']}'"

    def settings(self) -> UvSettings:
        """Return the settings, with a finding for each rule that they cannot express."""
        self._add_providers()
        self._add_optional_dependencies()
        self._add_override_rules()
        self._add_vendor_packages()
        self._add_limits()
        self._add_denials()
        settings = self._settings
        settings.exclusions += sorted(self._excluded.pop(_ANY_PARENT, ()))
        settings.exclusions += [_scoped(p, sorted(n)) for p, n in sorted(self._excluded.items())]
        # uv would also lock for the other systems, and fail where the vendor has no wheel.
        settings.environments.append(self._this_system)
        settings.findings += self._general_limits()
        return settings

    def _exclude(self, parent: str, name: NormalizedName) -> None:
        self._excluded.setdefault(parent, set()).add(name)

    def _add_providers(self) -> None:
        """uv cannot replace a dependency with another package. It can drop one, and add another."""
        stack = self._stack
        for name in self._names:
            decision = self._evaluator.requirement(name, SpecifierSet())
            if not isinstance(decision, Redirect) or self._policy.is_public_variant(name):
                continue
            provider = decision.provider
            is_member = provider in self._evaluator.selected.row.members
            if provider in stack.resolution.packages or (is_member and provider in stack.pinned):
                self._exclude(_ANY_PARENT, name)
                self._providers.append(provider)
                anchor = self._policy.anchor
                self._note(
                    f"{name} is left out; {provider} provides it, and comes with {anchor}", name
                )
            else:
                self._denied.add(name)

    def _add_optional_dependencies(self) -> None:
        for rule in self._policy.rules.optional:
            for parent in self._parents(rule.parents):
                for name in filter(rule.names.__contains__, self._names):
                    parent_name = NormalizedName(parent)
                    decision = self._evaluator.requirement(name, SpecifierSet(), parent=parent_name)
                    if isinstance(decision, Drop):
                        self._exclude(parent, name)

    def _add_override_rules(self) -> None:
        policy = self._policy
        for rule in policy.rules.overrides:
            for parent in self._parents(rule.parents):
                for name in filter(rule.names.__contains__, self._names):
                    replacement, strongest = policy.overridden(parent, Requirement(name))
                    if strongest is rule and parent != ROW:
                        self._add_override(parent, name, replacement)

    def _add_override(self, parent: str, name: NormalizedName, new: Requirement | None) -> None:
        if new is None:
            self._exclude(parent, name)
            return
        is_renamed = canonicalize_name(new.name) != name
        has_source = new.url or self._policy.binding(canonicalize_name(new.name))
        if parent == _ANY_PARENT and not is_renamed:
            self._settings.overrides.append(_text(new))
        elif parent == _ANY_PARENT or has_source:
            owner = "every package" if parent == _ANY_PARENT else parent
            message = f"uv cannot replace the dependency of {owner} on {name} with {new}"
            hint = f"drop it with the override {parent}:-{name}, and add {new} to the project"
            self._settings.findings.append(warning(Code.UV_LIMIT, message, package=name, hint=hint))
        else:
            self._settings.overrides.append(_scoped(parent, [_text(new)]))
            if is_renamed:
                self._exclude(parent, name)

    def _parents(self, patterns: Patterns) -> list[str]:
        if _ANY_PARENT in patterns.items:
            return [_ANY_PARENT]
        matching = filter(patterns.__contains__, self._names)
        return sorted({*_literals(patterns), *matching})

    def _add_vendor_packages(self) -> None:
        """uv applies a source to a constraint, and so to a dependency at any depth.

        It ignores a constraint that has no version, and then its source too.
        """
        stack = self._stack
        settings = self._settings
        left_out = self._denied | self._excluded.get(_ANY_PARENT, set())
        for name in sorted({*stack.pinned, *stack.unpinned} - left_out):
            package = stack.pinned.get(name)
            constraints = self._pins(package) if package else [f"{name}>=0"]
            settings.constraints += constraints
            settings.vendor_packages.append(name)
            if package or name in stack.resolution.packages:
                settings.build_constraints += constraints
            if package:
                self._add_companions(package)
                self._override_if_needed(package)

    def _pins(self, package: ResolvedPackage) -> list[str]:
        """Where the builds for some systems have no label, the label applies only to this one."""
        pin = f"{package.name}=={package.version}"
        binding = self._policy.binding(package.name)
        if not (package.version.local and binding and isinstance(binding.unlabelled, Marker)):
            return [pin]
        return [f"{package.name}=={package.version.public}", f"{pin} ; {self._this_system}"]

    def _add_companions(self, package: ResolvedPackage) -> None:
        """Only a replacement for a package's metadata can add a dependency that has a source."""
        policy = self._policy
        wanted = policy.companions(package.name)
        if package.name == policy.anchor:
            wanted += map(Requirement, self._providers)
        declared = {canonicalize_name(d.name) for d in policy.dependencies(package.metadata)}
        added = [
            _text(requirement)
            for requirement in wanted
            if declared.isdisjoint(self._alternatives(canonicalize_name(requirement.name)))
        ]
        if not added:
            return
        metadata = package.metadata
        entry: dict[str, Any] = {"name": package.name, "version": str(package.version)}
        if metadata.requires_python:
            entry["requires-python"] = metadata.requires_python
        entry["requires-dist"] = [*map(_single_quoted, metadata.requires), *added]
        if extras := fields_of(metadata.headers).get("provides-extra"):
            entry["provides-extra"] = extras
        self._settings.metadata.append(entry)

    def _alternatives(self, name: NormalizedName) -> set[NormalizedName]:
        """Return a name, and the other packages that uv could install for the same modules."""
        others = self._policy.conflicting_names(name) - self._excluded.get(_ANY_PARENT, set())
        return {name, *others}

    def _override_if_needed(self, package: ResolvedPackage) -> None:
        """For accelpin, 2.9.1.post1+musa is a build of 2.9.1. uv needs an override to agree."""
        version = package.version
        requirements = [(line.text, line.name, line.specifier) for line in self._lines]
        for other in self._stack.pinned.values():
            for dependency in self._policy.dependencies(other.metadata):
                name = canonicalize_name(dependency.name)
                requirements.append((format_requirement(dependency), name, dependency.specifier))
        for text, required, specifier in requirements:
            if required != package.name or specifier.contains(version, prereleases=True):
                continue
            if admits(specifier, version):
                self._settings.overrides.append(f"{package.name}=={version}")
                message = (
                    f"uv does not accept {package} for {text}, so an override is written;"
                    f" with it, uv ignores every version bound on {package.name}"
                )
                self._note(message, package.name)
                return

    def _add_limits(self) -> None:
        """As in an install, the project's own requirement wins over a limit, with a warning."""
        resolution = self._stack.resolution
        for limit in self._policy.limits(self._evaluator.selected.row):
            chosen = resolution.packages.get(canonicalize_name(limit.name))
            if chosen is None or limit.specifier.contains(chosen.version, prereleases=True):
                self._settings.constraints.append(_text(limit))

    def _add_denials(self) -> None:
        denied = self._denied | {name for name in self._names if self._evaluator.denial(name)}
        # The project's requirements were checked. A denied one is dropped, or for another system.
        listed = {line.name for line in self._lines}
        names = denied - listed - self._excluded.get(_ANY_PARENT, set())
        self._settings.denied += [f"{name}{DENIED}" for name in sorted(names)]
        if unavailable := sorted(names & self._stack.unavailable):
            message = (
                "these vendor packages are denied, because their source has no wheel that fits"
            )
            finding = note(Code.NOT_AT_SOURCE, message, ", ".join(unavailable))
            self._settings.findings.append(finding)

    def _general_limits(self) -> Iterator[Finding]:
        rules = self._policy.rules
        details = [
            "it does not look inside wheels, so a CUDA-only wheel with a harmless name gets past",
            "it may choose an old version of a package to avoid a denied dependency, silently",
        ]
        active = [r for r in (*rules.pinned, *rules.denied) if r.build not in rules.stack.native]
        if patterns := [pattern for rule in active for pattern in _wildcards(rule.names)]:
            shown = join_first(sorted(set(patterns), key=lambda p: (p[0] == "*", len(p), p)), 3)
            details.append(f"it takes no patterns, so only known names are listed for {shown}")
        hint = (
            "run `accelpin configure uv --check` after `uv add`, and `accelpin doctor` after a sync"
        )
        yield note(Code.UV_LIMIT, "uv cannot express all of the rules", *details, hint=hint)

    def _note(self, message: str, package: str) -> None:
        self._settings.findings.append(note(Code.UV_LIMIT, message, package=package))


def _scoped(parent: str, dependencies: Iterable[str]) -> dict[str, Any]:
    return {"package": {"name": parent}, "dependencies": list(dependencies)}


def _text(requirement: Requirement) -> str:
    return _single_quoted(str(requirement))


def _single_quoted(requirement: str) -> str:
    """Spare a marker's quotes the backslashes that they would get in TOML."""
    return requirement if "'" in requirement else requirement.replace('"', "'")
