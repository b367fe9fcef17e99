"""Bounds that a package's dependencies do not show: from the rules, and from its extras."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.files import CoreMetadata, FileKind
from accelpin.models.metadata import marker_applies, requirements_of
from accelpin.models.rules import ADAPT, BoundRule
from accelpin.models.values import frozen
from accelpin.policy.versions import is_exact, pinned_label
from accelpin.resolution.graph import Candidate
from accelpin.resolution.problem import Problem

# An extra with one of these words in its name is for the package's developers, not for its users.
_DEVELOPMENT_WORDS = frozenset(
    ("benchmark", "ci", "dev", "develop", "doc", "docs", "lint", "test", "testing", "tests")
)


@frozen
class KnownBound:
    """One requirement that a candidate is known to have."""

    requirement: Requirement
    reason: str
    is_required: bool = False  # if not, it matters only when that package is installed

    @property
    def name(self) -> NormalizedName:
        return canonicalize_name(self.requirement.name)


def known_bounds(
    problem: Problem, candidate: Candidate, metadata: CoreMetadata
) -> list[KnownBound]:
    """Return a candidate's bounds, apart from those on a dependency that the user overrides."""
    if problem.is_vendor_package(candidate.name):
        return []
    bounds = []
    for bound in (*_from_rules(problem, candidate, metadata), *_from_extras(problem, metadata)):
        _, override = problem.policy.overridden(candidate.name, bound.requirement)
        if override is None or (override.id == ADAPT and override.use):
            bounds.append(bound)
    return bounds


def python_bound(problem: Problem, name: NormalizedName, version: Version) -> BoundRule | None:
    """Return the rule by which a version does not work with the target's Python."""
    if problem.selection.ignore_requires_python:
        return None
    for rule in problem.library_rules.bounds_for(name):
        if rule.requires_python is None or not _is_about(problem, rule, version):
            continue
        if not rule.requires_python.contains(problem.python, prereleases=True):
            return rule
    return None


def compiled_against(problem: Problem) -> set[NormalizedName]:
    """Return the packages whose binary interface has changed, so that builds depend on it."""
    rules = [rule for rule in problem.library_rules.bounds if rule.compiled_before]
    return {canonicalize_name(limit.name) for rule in rules for limit in rule.limits}


def _is_about(problem: Problem, rule: BoundRule, version: Version) -> bool:
    if rule.build in problem.policy.rules.stack.native:
        return False
    return rule.versions.contains(version, prereleases=True)


def _from_rules(
    problem: Problem, candidate: Candidate, metadata: CoreMetadata
) -> Iterator[KnownBound]:
    policy = problem.policy
    for rule in problem.library_rules.bounds_for(candidate.name):
        if not _is_about(problem, rule, candidate.version):
            continue
        limits = rule.limits
        if rule.compiled_before:
            if not _was_compiled_before(candidate, rule.compiled_before):
                continue
            declared = {canonicalize_name(r.name) for r in policy.dependencies(metadata)}
            limits = tuple(limit for limit in limits if canonicalize_name(limit.name) in declared)
        for requirement in (*limits, *rule.requires):
            if _applies(problem, requirement):
                reason = f"{rule.reason} (rule {rule.id})"
                yield KnownBound(requirement, reason, is_required=requirement in rule.requires)


def _applies(problem: Problem, requirement: Requirement) -> bool:
    try:
        return marker_applies(requirement.marker, problem.policy.markers)
    except ValueError:
        return False


def _was_compiled_before(candidate: Candidate, date: str) -> bool:
    file = candidate.file
    if file is None or file.kind is not FileKind.WHEEL or file.uploaded is None:
        return False
    abi_tag = file.filename.split("-")[-2]
    return abi_tag != "none" and file.uploaded < date


def _from_extras(problem: Problem, metadata: CoreMetadata) -> Iterator[KnownBound]:
    """Yield what the extras require of the stack, such as torch>=2.2 in an extra named torch."""
    members = problem.policy.row_members
    # Parsing every line of every extra would be slow.
    prefixes = tuple(members)
    lines = tuple(
        line
        for line in metadata.requires
        if "extra" in line and line.lower().replace("_", "-").startswith(prefixes)
    )
    if not lines:
        return
    reduced = CoreMetadata(metadata.name, metadata.version, requires=lines)
    by_member: dict[NormalizedName, dict[str, Requirement]] = {}
    for extra in sorted(metadata.extras):
        if not _DEVELOPMENT_WORDS.isdisjoint(extra.split("-")):
            continue
        requirements, _ = requirements_of(reduced, problem.policy.markers, extra)
        for requirement in requirements:
            name = canonicalize_name(requirement.name)
            if name not in members or requirement.url or pinned_label(requirement.specifier):
                continue
            # In an extra for some feature, a pin is only the version that was used with that.
            if extra == name or not is_exact(requirement.specifier):
                by_member.setdefault(name, {})[extra] = requirement
    for name, by_extra in by_member.items():
        deciding = _deciding_extra(name, by_extra)
        if deciding and by_extra[deciding].specifier:
            requirement = Requirement(f"{name}{by_extra[deciding].specifier}")
            yield KnownBound(requirement, f"its metadata says so under the extra `{deciding}`")


def _deciding_extra(name: NormalizedName, by_extra: dict[str, Requirement]) -> str | None:
    """Return the extra with the member's name, or else the one whose bound all others imply.

    If there is neither, the extras are alternatives, such as one for each version of torch.
    """
    if name in by_extra:
        return name
    bounds = {extra: r.specifier for extra, r in by_extra.items() if r.specifier}
    for extra, specifier in bounds.items():
        try:
            if all(specifier.is_superset(other) for other in bounds.values()):
                return extra
        except ValueError:  # `===` has no range to compare
            return None
    return None
