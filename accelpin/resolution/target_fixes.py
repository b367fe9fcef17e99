"""What --adapt does about a version that does not fit the target's Python or architecture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accelpin.models.findings import Fix, FixKind
from accelpin.models.values import frozen
from accelpin.policy.versions import relaxed
from accelpin.resolution.graph import Dependency
from accelpin.resolution.overrides import can_loosen, loosened, override_fix
from accelpin.resolution.solver import Solver
from accelpin.resolution.unfit import (
    Unfit,
    alternative_for,
    describe_unavailable,
    newest_unfit,
    why_unfit,
)


@frozen
class UnfitDependency:
    """A dependency that leads only to versions which the target cannot use."""

    dependency: Dependency
    unfit: Unfit

    def describe(self, moved: Dependency) -> str:
        """Give the reason for moving the version of `moved`, which may be a parent."""
        if moved.name == self.dependency.name or self.dependency.parent is None:
            return str(self.unfit)
        return f"{self.dependency}, and {self.unfit}"


def find_unfit(
    solver: Solver, dependencies: Sequence[Dependency], chain: Sequence[Dependency]
) -> UnfitDependency | None:
    """Return the first of a conflict's dependencies that fails because of the target."""
    for group in _groups(dependencies, chain):
        if unfit := why_unfit(solver.finder, group):
            loosenable = [d for d in group if can_loosen(solver.problem, d)]
            return UnfitDependency((loosenable or group)[0], unfit)
    return None


def _groups(
    dependencies: Sequence[Dependency], chain: Sequence[Dependency]
) -> Iterator[list[Dependency]]:
    """Yield each dependency alone, and then those of `chain` that have to be met together."""
    for dependency in dependencies:
        yield [dependency]
    by_name: dict[str, list[Dependency]] = {}
    for dependency in dict.fromkeys(chain):
        by_name.setdefault(dependency.name, []).append(dependency)
    yield from (group for group in by_name.values() if len(group) > 1)


def find_narrowed(
    solver: Solver, dependencies: Sequence[Dependency]
) -> tuple[Dependency, Unfit] | None:
    """Return a conflict's dependency whose parent has other versions, but none for the target.

    On the author's Python, one of those versions may have agreed with the project's pins.
    """
    for dependency in reversed(dependencies):
        parent = dependency.parent
        on_parent = [other for other in dependencies if parent and other.name == parent.name]
        if on_parent and (unfit := newest_unfit(solver.finder, on_parent)):
            return dependency, unfit
    return None


def last_resort(solver: Solver, found: UnfitDependency) -> Fix | None:
    """Return a fix for when none of the user's requirements can move any further."""
    problem = solver.problem
    dependency = found.dependency
    parent = dependency.parent
    if parent and not problem.is_vendor_package(parent.name) and can_loosen(problem, dependency):
        uncapped = replace(dependency, specifier=relaxed(dependency.specifier), match_cache={})
        if not dependency.specifier.is_unsatisfiable() and _may_have_match(solver, uncapped):
            fix = override_fix(
                dependency,
                loosened(problem, dependency),
                text=f"--adapt loosens {parent.name}'s requirement on {dependency.name}",
                why=f"{found.unfit}, and no usable version of {parent.name} allows another",
            )
            return replace(fix, is_for_target=True)
    if found.unfit.is_acceptable:
        text = f"--adapt uses {dependency.name} {found.unfit.version} anyway"
        return Fix(FixKind.ACCEPT, text, package=dependency.name, why=str(found.unfit))
    return None


def _may_have_match(solver: Solver, dependency: Dependency) -> bool:
    """Whether some version with a wheel matches, or would if a pin that --adapt moved were gone."""
    history = solver.problem.history(dependency.name)
    if dependency.name in solver.problem.preferred:
        return bool(history.with_wheel)
    return any(dependency.specifier.contains(r.version) for r in history.with_wheel)


def for_unavailable(solver: Solver, dependency: Dependency) -> Fix:
    """Replace or skip a package that has no version at all for the target."""
    name = dependency.name
    why = describe_unavailable(solver.problem, name)
    alternative = alternative_for(solver.finder, name)
    instead = alternative.instead if alternative else ""
    text = f"--adapt replaces {name} with {instead}" if instead else f"--adapt skips {name}"
    if dependency.parent:
        return override_fix(dependency, instead, text=text, why=why)
    kind = FixKind.REPLACE if instead else FixKind.SKIP
    return Fix(kind, text, package=name, why=why, value=instead)
