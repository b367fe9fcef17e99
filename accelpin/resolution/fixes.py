"""Choose what --adapt would do about one error: the smallest change that can help."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Fix, FixKind
from accelpin.models.requirements import RELAXED_UPWARD, RequirementLine
from accelpin.policy.versions import is_exact, named_version, pinned_label
from accelpin.resolution import availability
from accelpin.resolution.bounds import BoundKind
from accelpin.resolution.graph import Candidate, Dependency, DependencyKind, RejectedDependency
from accelpin.resolution.messages import describe_platform
from accelpin.resolution.overrides import (
    can_loosen,
    loosened,
    override_argument,
    override_fix,
    was_loosened,
)
from accelpin.resolution.problem import Problem
from accelpin.resolution.solver import Solver
from accelpin.resolution.target_fixes import find_narrowed, find_unfit, for_unavailable, last_resort
from accelpin.resolution.unfit import is_unavailable

_AVOIDABLE = (Code.DENIED_DEPENDENCY, Code.FOREIGN_BUILD, Code.WRONG_SOURCE)

_Reason = Callable[[Solver, Dependency, Dependency], str]


def can_relax(line: RequirementLine) -> bool:
    """Whether a line has a pin or an upper bound, or a minimum that --adapt made from a pin."""
    if line.url:
        return False
    return named_version(line.specifier) is not None or line.relaxed == RELAXED_UPWARD


def for_rejection(
    solver: Solver,
    chain: Sequence[Dependency],
    rejected: RejectedDependency,
    *,
    older: Candidate | None,
) -> Fix | None:
    """Return a way to avoid a rejected dependency. `older` is a parent version without it."""
    if rejected.row_specific:
        return for_conflict(solver, chain)
    dependency = rejected.dependency
    if rejected.is_unavailable:
        return for_unavailable(solver, dependency)
    parent = dependency.parent
    if parent is None or rejected.rejection.code not in _AVOIDABLE:
        return None  # adapt/offline.py handles the user's own lines

    why = f"{parent} requires {dependency.name}, which is not for this platform"
    replacement = _replacement_for(solver.problem, dependency)
    if _is_user_project(solver, parent):
        if replacement:
            text = f"--adapt replaces that dependency with {replacement}"
        else:
            text = "--adapt leaves out that dependency"
        return override_fix(dependency, replacement, text=text, why=why)
    if older and _can_use_older(solver, older, chain[-2]):
        text = f"--adapt uses {older}"
        return Fix(FixKind.HOLD, text, package=older.name, why=why, value=str(older.version))

    # Leave out the nearest thing that the user controls: a project's dependency, or a line.
    root, below_root = chain[:2]
    if below_root.parent and _is_user_project(solver, below_root.parent):
        return override_fix(below_root, "", text=f"--adapt leaves out {below_root.name}", why=why)
    override = override_argument(dependency, replacement)
    how_to_keep = f"to keep it, pass --override '{override}' if it works without {dependency.name}"
    if _is_user_archive(parent):
        how_to_keep += f"; {_unpack_hint(parent)}"
    text = f"--adapt skips {root.name}"
    return Fix(FixKind.SKIP, text, package=root.name, why=why, value=how_to_keep)


def for_conflict(solver: Solver, chain: Sequence[Dependency]) -> Fix | None:
    """Return a way to loosen a requirement, if the target, the stack or --adapt is a cause."""
    problem = solver.problem
    dependencies = _with_causes(solver, chain)
    lines: dict[NormalizedName | None, list[RequirementLine]] = {}
    for line in (*problem.requirements, *problem.constraints):
        lines.setdefault(line.name, []).append(line)

    for dependency in dependencies:
        if is_unavailable(solver.finder, dependency):
            return for_unavailable(solver, dependency)
    unfit = find_unfit(solver, dependencies, chain)
    culprit = unfit.dependency if unfit else _find_culprit(solver, dependencies, lines)
    narrowed = None if culprit else find_narrowed(solver, dependencies)
    if narrowed:
        culprit = narrowed[0]
    if culprit is None:
        return None  # an ordinary conflict, which pip would report too

    def priority(dependency: Dependency) -> tuple[bool, bool, int]:
        """The anchor comes first, because it decides the row.

        Next is the package that a known bound limits, and then the least loosened line.
        """
        is_anchor = dependency.name == problem.policy.anchor and dependency.parent is None
        is_limited = culprit.kind is DependencyKind.KNOWN and dependency.name == culprit.name
        return not is_anchor, not is_limited, max(line.relaxed for line in lines[dependency.name])

    def reason(moved: Dependency, otherwise: _Reason) -> str:
        if unfit:
            return unfit.describe(moved)
        if narrowed:
            return f"{culprit}, and {narrowed[1]}"
        return otherwise(solver, moved, culprit)

    relaxable = [d for d in dependencies if any(map(can_relax, lines.get(d.name, ())))]
    if relaxable:
        chosen = min(reversed(relaxable), key=priority)  # of equal ones, the deepest
        text = f"--adapt loosens your requirement on {chosen.name}"
        why = reason(chosen, _why_relaxed)
        return Fix(FixKind.RELAX, text, package=chosen.name, why=why, is_for_target=bool(unfit))

    for dependency in dependencies:
        parent = dependency.parent
        if parent and _is_user_project(solver, parent) and can_loosen(problem, dependency):
            fix = override_fix(
                dependency,
                loosened(problem, dependency),
                text=f"--adapt loosens that project's {dependency.text}",
                why=reason(dependency, _why_overridden),
            )
            return replace(fix, is_for_target=bool(unfit))

    if unfit:
        return last_resort(solver, unfit)
    if _needs_other_anchor(solver, culprit) and any(
        map(can_relax, lines.get(problem.policy.anchor, ()))
    ):
        anchor = str(problem.policy.anchor)
        why = f"{culprit}, which is for another version of {anchor}"
        return Fix(
            FixKind.RELAX, f"--adapt loosens your requirement on {anchor}", package=anchor, why=why
        )

    # A name that --adapt took from conda or from a path may not be on the index at all.
    root = chain[0]
    if (
        len(dependencies) == 1
        and not problem.policy.binding(root.name)
        and not root.exact
        and all(line.guessed for line in lines[root.name])
        and not solver.candidates.files(root.name)
    ):
        why = f"the index has no {root.name} for this target"
        return Fix(FixKind.SKIP, f"--adapt skips {root.name}", package=root.name, why=why)
    return None


def _needs_other_anchor(solver: Solver, dependency: Dependency) -> bool:
    """Whether the source has a matching version of a stack package, but only for another row."""
    problem = solver.problem
    name = dependency.name
    anchor = problem.policy.anchor
    if not anchor or name == anchor or not problem.policy.binding(name):
        return False
    if problem.environment.kept(anchor) or problem.environment.kept(name):
        return False
    if name in solver.finder.user_files or solver.finder.has_match(dependency):
        return False
    return _source_has(solver, dependency)


def _source_has(solver: Solver, dependency: Dependency) -> bool:
    """Whether the vendor's source has a matching version for this SDK, in any row."""
    problem = solver.problem
    name = dependency.name
    for version in availability.available_versions(solver.candidates, name):
        is_for_other_sdk = problem.sdk and solver.selected.other_sdk(name, version)
        if problem.admits(name, dependency.specifier, version) and not is_for_other_sdk:
            return True
    return False


def unpack_hint(solver: Solver, chain: Sequence[Dependency]) -> str | None:
    """Return a hint if --adapt could fix the conflict once the user's sdist is unpacked."""
    for dependency in _with_causes(solver, chain):
        parent = dependency.parent
        if (
            parent
            and _is_user_archive(parent)
            and named_version(dependency.specifier)
            and _involves_stack(solver, dependency)
        ):
            return _unpack_hint(parent)
    return None


def _unpack_hint(archive: Candidate) -> str:
    return (
        f"or unpack {archive.name} and install its directory, "
        "so that --adapt can change its dependencies"
    )


def _with_causes(solver: Solver, chain: Sequence[Dependency]) -> list[Dependency]:
    """Return a chain, and every dependency that has made a candidate below it incompatible."""
    incompatibilities = solver.incompatibilities
    dependencies = list(dict.fromkeys(chain))
    for dependency in dependencies:  # the list grows during the loop
        for candidate in incompatibilities.incompatible_for(dependency):
            cause = incompatibilities.causes[candidate]
            if not any(d.key == cause.key and d.specifier == cause.specifier for d in dependencies):
                dependencies.append(cause)
    return dependencies


def _find_culprit(
    solver: Solver,
    dependencies: Sequence[Dependency],
    lines: Mapping[NormalizedName | None, Sequence[RequirementLine]],
) -> Dependency | None:
    """Return a known bound, a dependency that involves the stack, or one that --adapt changed."""
    for dependency in dependencies:
        if dependency.kind is DependencyKind.KNOWN:
            return dependency
    for dependency in dependencies:
        if _involves_stack(solver, dependency):
            return dependency
    for dependency in dependencies:
        if any(line.relaxed or line.guessed for line in lines.get(dependency.name, ())):
            return dependency
        if was_loosened(solver.problem, dependency):
            return dependency
    return None


def _involves_stack(solver: Solver, dependency: Dependency) -> bool:
    """Whether a dependency is on a stack package, comes from one, or is bounded by the stack."""
    problem = solver.problem
    names = [dependency.name]
    if dependency.parent:
        names.append(dependency.parent.name)
    if any(problem.policy.binding(name) or problem.environment.kept(name) for name in names):
        return True
    return bool(solver.bounds.from_stack(dependency.name))


def _why_relaxed(solver: Solver, dependency: Dependency, culprit: Dependency) -> str:
    """Give the reason for loosening the user's lines on the package that `dependency` names."""
    name = dependency.name
    if kept := solver.problem.environment.kept(name):
        return f"the installed {kept} is kept"
    if culprit.kind is DependencyKind.KNOWN:
        return str(culprit)
    if dependency.parent:
        return str(dependency)
    if solver.problem.policy.binding(name):
        return _why_vendor_version_fails(solver, dependency)
    if bounds := solver.bounds.from_stack(name):
        return bounds[0].description
    if culprit.parent:
        return _describe_culprit(solver, culprit)
    return "that version cannot be installed"


def _why_overridden(solver: Solver, dependency: Dependency, culprit: Dependency) -> str:
    """Give the reason for loosening a dependency of the user's project."""
    if _involves_stack(solver, dependency) and culprit.kind is not DependencyKind.KNOWN:
        culprit = dependency
    return _describe_culprit(solver, culprit)


def _describe_culprit(solver: Solver, culprit: Dependency) -> str:
    if culprit.kind is DependencyKind.KNOWN:
        return str(culprit)
    for bound in solver.bounds.of(culprit.name):
        if bound.kind is BoundKind.REPAIR:
            return f"{culprit}, but {bound.description}"
    if _involves_stack(solver, culprit):
        return f"{culprit}, which conflicts with the vendor's packages"
    return f"{culprit}, which conflicts with a version that has moved"


def _why_vendor_version_fails(solver: Solver, dependency: Dependency) -> str:
    problem = solver.problem
    name = dependency.name
    specifier = dependency.specifier
    platform = describe_platform(problem.policy, problem.sdk)
    wanted = f"{name} {named_version(specifier)}" if is_exact(specifier) else f"{name}{specifier}"
    conflict = f"{wanted} conflicts with the other packages for {platform}"
    if name in solver.finder.user_files or _source_has(solver, dependency):
        return conflict
    if label := pinned_label(specifier):
        wanted += f"+{label}"
    return f"{platform} has no {wanted}"


def _replacement_for(problem: Problem, dependency: Dependency) -> str:
    """Return the requirement to use instead of a rejected one, or "" if there is none."""
    assert dependency.line
    denial = problem.policy.denial(dependency.name, dependency.line.extras)
    if denial:
        return denial.instead
    return dependency.name if problem.policy.binding(dependency.name) else ""


def _is_user_project(solver: Solver, candidate: Candidate) -> bool:
    """A directory or a repository is built here, so its dependencies count as the user's."""
    distribution = candidate.distribution
    if isinstance(distribution, IndexFile):
        return distribution.kind in (FileKind.DIRECTORY, FileKind.GIT)
    direct_url = distribution.direct_url or {}
    was_built_here = "dir_info" in direct_url or "vcs_info" in direct_url
    return was_built_here and candidate.name not in solver.problem.environment.stack


def _is_user_archive(candidate: Candidate) -> bool:
    file = candidate.file
    return file is not None and file.kind is FileKind.SDIST and file.direct is not None


def _can_use_older(solver: Solver, older: Candidate, dependency: Dependency) -> bool:
    """Whether an older version satisfies `dependency`. --adapt goes back only once."""
    constraints = solver.problem.constraints
    if any(line.name == older.name and line.guessed for line in constraints):
        return False
    satisfies = solver.finder.satisfies(dependency, older.distribution)
    return satisfies and solver.finder.within_bounds(older.name, older.version)
