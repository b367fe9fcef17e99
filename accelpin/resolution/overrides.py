"""Fixes that change a package's dependency, as --override would."""

from __future__ import annotations

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from accelpin.models.findings import Fix, FixKind
from accelpin.models.rules import ADAPT
from accelpin.policy.versions import named_version, relaxed, with_specifier
from accelpin.resolution.graph import Dependency, DependencyKind
from accelpin.resolution.problem import Problem


def can_loosen(problem: Problem, dependency: Dependency) -> bool:
    """Whether a dependency has a pin, an upper bound, or a minimum that was a pin."""
    if dependency.kind is not DependencyKind.DECLARED or dependency.line is None:
        return False
    return named_version(dependency.specifier) is not None or _has_pin_as_minimum(
        problem, dependency
    )


def was_loosened(problem: Problem, dependency: Dependency) -> bool:
    """Whether --adapt has moved the version of the package that a dependency names."""
    preference = problem.preferred.get(dependency.name)
    return preference is not None and preference.near


def loosened(problem: Problem, dependency: Dependency) -> str:
    """Return the requirement that is one stage looser. At first only newer versions are allowed."""
    assert dependency.line
    specifier = dependency.specifier
    if named_version(specifier):
        specifier = relaxed(specifier, upward=not problem.is_vendor_package(dependency.name))
    else:
        pin = f">={problem.preferred[dependency.name].version}"
        specifier = SpecifierSet(",".join(str(c) for c in specifier if str(c) != pin))
    return with_specifier(dependency.line, specifier, dependency.name).text


def _has_pin_as_minimum(problem: Problem, dependency: Dependency) -> bool:
    if not was_loosened(problem, dependency) or dependency.parent is None:
        return False
    _, rule = problem.policy.overridden(dependency.parent.name, Requirement(dependency.name))
    pin = f">={problem.preferred[dependency.name].version}"
    return rule is not None and rule.id == ADAPT and pin in map(str, dependency.specifier)


def override_fix(dependency: Dependency, replacement: str, *, text: str, why: str) -> Fix:
    """Return the fix that replaces a dependency, or with "", drops it."""
    return Fix(
        FixKind.OVERRIDE,
        text,
        package=dependency.name,
        why=why,
        value=override_argument(dependency, replacement),
        dependency=dependency.text,
    )


def override_argument(dependency: Dependency, replacement: str) -> str:
    """Return the value for --override that replaces a dependency, or with "", drops it."""
    assert dependency.parent
    if replacement:
        return f"{dependency.parent.name}:{dependency.name}=>{replacement}"
    return f"{dependency.parent.name}:-{dependency.name}"
