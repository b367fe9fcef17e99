"""Explain why a dependency has no candidate at all."""

from __future__ import annotations

from collections.abc import Sequence

from accelpin.models.files import IndexFile
from accelpin.models.findings import Code
from accelpin.models.values import frozen
from accelpin.policy.versions import pinned_label
from accelpin.resolution import availability
from accelpin.resolution.bounds import Bound, BoundKind
from accelpin.resolution.graph import Dependency, FileOrInstalled
from accelpin.resolution.overrides import override_argument
from accelpin.resolution.solver import Solver
from accelpin.resolution.unfit import (
    alternative_for,
    describe_unavailable,
    is_unavailable,
    nearest_usable,
    why_unfit,
)


@frozen
class UnmetReason:
    """The parts of an error that follow the chain of dependencies."""

    code: Code
    details: Sequence[str]
    hint: str


def why_unmet(solver: Solver, dependency: Dependency, root: Dependency) -> UnmetReason:
    """Explain a dependency that the user's requirement `root` leads to."""
    environment = solver.problem.environment
    name = dependency.name
    hint = _change_requirement_hint(dependency, root)
    kept = environment.kept(name)
    only_choice = kept or solver.finder.user_files.get(name) or dependency.exact
    options = [only_choice] if only_choice else solver.candidates.files(name)
    bounds = _bounds_against(solver, dependency, options)
    # The chain already shows the dependency's own line.
    details = [b.description for b in bounds if b.line is None or b.line is not dependency.line]
    kinds = {bound.kind for bound in bounds}

    if kept:
        reason = environment.stack[name].reason
        details.append(f"the installed vendor package {kept} is kept ({reason})")
        hint += f"; or pass --upgrade-stack to allow replacing {name}"
        return UnmetReason(Code.STACK_PROTECTED, details, hint)
    if BoundKind.LIMIT in kinds:
        hint += f"; or override the limit by adding {dependency.text} to your requirements"
        return UnmetReason(Code.NO_SOLUTION, details, hint)
    if BoundKind.KEPT in kinds:
        hint += f": an installed vendor package depends on {name}"
        return UnmetReason(Code.STACK_PROTECTED, details, hint)
    if bounds:
        hint = "these requirements conflict; loosen or remove one of them"
        return UnmetReason(Code.NO_SOLUTION, details, hint)
    if isinstance(only_choice, IndexFile):
        detail = f"{only_choice.url.display} is {name} {only_choice.version}"
        return UnmetReason(Code.NO_SOLUTION, [detail], hint)
    return _not_at_source(solver, dependency, hint)


def _change_requirement_hint(dependency: Dependency, root: Dependency) -> str:
    if dependency is root:
        return f"loosen {root.text}" if root.specifier else f"remove {root.name}"
    hint = f"require another version of {root.name}, or remove it"
    if dependency.parent and dependency.specifier:
        override = f"--override '{dependency.parent.name}:{dependency.name}'"
        hint += f"; or accept any {dependency.name} version, at your own risk: {override}"
    return hint


def _bounds_against(
    solver: Solver, dependency: Dependency, options: Sequence[FileOrInstalled]
) -> list[Bound]:
    """Return the bounds that exclude a version which the dependency itself would accept."""
    name = dependency.name
    versions = [
        option.version
        for option in options
        if solver.finder.satisfies(dependency, option) and option not in solver.candidates.rejected
    ]
    return [
        bound
        for bound in solver.bounds.of(name)
        if not all(solver.problem.admits(name, bound.specifier, version) for version in versions)
    ]


def _not_at_source(solver: Solver, dependency: Dependency, hint: str) -> UnmetReason:
    """Explain that the source has no matching file, or only rejected ones."""
    candidates = solver.candidates
    name = dependency.name
    listing = candidates.listing(name)
    rejected = [
        file
        for file in listing.files
        if file in candidates.rejected and solver.finder.satisfies(dependency, file)
    ]
    codes = {candidates.rejected[file].code for file in rejected}
    if rejected:
        details = list(availability.describe_rejected(candidates, rejected))
        if solver.problem.policy.binding(name):
            details += availability.describe_unsupported_wheels(
                candidates, dependency, row_only=True
            )
    else:
        details = list(availability.describe_unsupported_wheels(candidates, dependency))
    if Code.FOREIGN_BUILD not in codes and (listing.files or not listing.incompatible_versions):
        details.append(availability.describe_available(candidates, name))

    if Code.HASH_MISMATCH in codes:
        hint = f"the given hashes are for other files; use the hashes of {name} from this source"
        return UnmetReason(Code.HASH_MISMATCH, details, hint)
    if solver.problem.policy.binding(name):
        label = pinned_label(dependency.specifier)
        if label and dependency.parent is None:
            hint = f"try the requirement without the label +{label}"
        details += availability.describe_row_versions(candidates, name)
        details.append(availability.describe_binding(candidates, name))
        hint += f"; {availability.source_hint(candidates, dependency)}"
        return UnmetReason(availability.code_for(candidates, rejected), details, hint)
    if codes == {Code.FOREIGN_BUILD}:
        hint = f"add an index or a directory that has a build for this platform, or {hint}"
        return UnmetReason(Code.FOREIGN_BUILD, details, hint)
    if not listing.files and not listing.incompatible_versions:
        hint = _missing_project_hint(solver, dependency)
    elif is_unavailable(solver.finder, dependency):
        details.append(describe_unavailable(solver.problem, name))
        hint = _unavailable_hint(solver, dependency)
    elif unfit := why_unfit(solver.finder, [dependency]):
        nearest = nearest_usable(solver.problem, name, unfit.version)
        if nearest:
            details.append(f"the nearest version that has a usable wheel is {name} {nearest}")
            if dependency.parent is None:
                hint += f", for example to {name}=={nearest}"
    return UnmetReason(Code.NO_SOLUTION, details, hint)


def _missing_project_hint(solver: Solver, dependency: Dependency) -> str:
    """Say what to do about a name that no index has."""
    locations = solver.candidates.source(dependency.name).locations
    if all(location.extra for location in locations):  # there is no main index: --no-index
        ways = "give its location with -f, or remove --no-index"
    else:
        ways = "give its location with -f or --extra-index-url"
    return ways if dependency.parent else f"check its spelling, or {ways}"


def _unavailable_hint(solver: Solver, dependency: Dependency) -> str:
    name = dependency.name
    alternative = alternative_for(solver.finder, name)
    instead = alternative.instead if alternative else ""
    if dependency.parent:
        action = f"to use {instead} instead" if instead else "if it works without that dependency"
        hint = f"pass --override '{override_argument(dependency, instead)}' {action}"
    elif instead:
        hint = f"require {instead} instead of {name}"
    else:
        hint = f"remove {name}"
    return f"{hint}; or build a wheel of {name} yourself, and pass its directory with -f"
