"""Recognize a dependency that fails because of the target's Python or architecture."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import InvalidMetadataError, OperationError
from accelpin.models.files import FileKind
from accelpin.models.findings import Code
from accelpin.models.metadata import requirements_of
from accelpin.models.rules import AlternativeRule
from accelpin.models.values import frozen
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Dependency
from accelpin.resolution.problem import Problem

_MAX_NEIGHBOURS = 20  # how many versions are read to find one with valid metadata


@frozen
class Unfit:
    """The newest version that matches some dependencies, and why the target cannot use it."""

    name: NormalizedName
    version: Version
    reason: str  # it follows the name and the version
    is_acceptable: bool = False  # pip would use a matching version; only --adapt avoids it

    def __str__(self) -> str:
        return f"{self.name} {self.version} {self.reason}"


def why_unfit(finder: CandidateFinder, dependencies: Sequence[Dependency]) -> Unfit | None:
    """Return the reason if only versions that the target cannot use match these dependencies."""
    name = dependencies[0].name
    if not _comes_from_index(finder, dependencies) or any(finder.find(name, dependencies)):
        return None
    return newest_unfit(finder, dependencies)


def newest_unfit(finder: CandidateFinder, dependencies: Sequence[Dependency]) -> Unfit | None:
    """Return the newest version that matches these dependencies and that the target cannot use."""
    name = dependencies[0].name
    if not _comes_from_index(finder, dependencies):
        return None
    problem = finder.problem
    candidates = finder.candidates

    def matches(version: Version) -> bool:
        is_required = all(problem.admits(name, d.specifier, version) for d in dependencies)
        return is_required and finder.within_bounds(name, version)

    listed = candidates.listing(name).files
    files = [f for f in listed if f in candidates.unfit and f in candidates.rejected]
    files = [file for file in files if matches(file.version)]
    acceptable = [file for file in files if candidates.unfit[file]]
    if files:
        file = max(acceptable or files, key=lambda f: (not f.version.is_prerelease, f.version))
        return Unfit(name, file.version, candidates.rejected[file].reason, bool(acceptable))

    with_wheel = {file.version for file in listed if file.kind is FileKind.WHEEL}
    versions = problem.history(name).versions_with_other_wheels - with_wheel
    newest = max(filter(matches, versions), default=None)
    return Unfit(name, newest, f"has no wheel for {problem.target}") if newest else None


def is_unavailable(finder: CandidateFinder, dependency: Dependency) -> bool:
    """Whether the index has a package, but no version with a file that is for the target."""
    name = dependency.name
    if not _comes_from_index(finder, [dependency]) or finder.installed(name):
        return False
    candidates = finder.candidates
    if finder.has_match(dependency) or candidates.files(name):
        return False
    listing = candidates.listing(name)
    for file in listing.files:
        is_for_other_python = candidates.unfit.get(file) is False
        if not is_for_other_python or candidates.rejected[file].code is Code.BAD_METADATA:
            return False
    return bool(listing.versions or listing.incompatible_versions)


def describe_unavailable(problem: Problem, name: NormalizedName) -> str:
    """Say that a package has no version for the target."""
    return f"no version of {name} has a wheel or a source distribution for {problem.target}"


def alternative_for(finder: CandidateFinder, name: NormalizedName) -> AlternativeRule | None:
    """Return the rule that names a replacement for a package, if the target can have that."""
    problem = finder.problem
    for rule in reversed(problem.policy.matching(problem.library_rules.alternatives, name)):
        if not rule.instead:
            continue
        requirement = Requirement(rule.instead)
        other = canonicalize_name(requirement.name)
        dependency = Dependency(other, rule.instead, None, specifier=requirement.specifier)
        if not problem.policy.denial(other) and finder.has_match(dependency):
            return rule
    return None


def nearest_usable(problem: Problem, name: NormalizedName, version: Version) -> Version | None:
    """Return the nearest other version that has a wheel for the target, with valid metadata."""
    history = problem.history(name)
    listing = problem.repository.listing(name, problem.ordinary_source(name))
    for other in history.nearest_with_wheel(version)[:_MAX_NEIGHBOURS]:
        files = listing.release(history.positions[other])
        wheel = next(file for file in files if file.kind is FileKind.WHEEL)
        try:
            _, invalid = requirements_of(problem.repository.metadata(wheel), problem.policy.markers)
        except InvalidMetadataError:
            continue
        except OperationError:
            return None  # only a hint is lost
        if not invalid:
            return other
    return None


def _comes_from_index(finder: CandidateFinder, dependencies: Sequence[Dependency]) -> bool:
    name = dependencies[0].name
    if finder.problem.is_vendor_package(name) or name in finder.user_files:
        return False
    return not any(dependency.exact for dependency in dependencies)
