"""Report the newer versions and files that would have been chosen without the rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, note, warning
from accelpin.policy.rows import Rows
from accelpin.policy.versions import base_of, lowest_version
from accelpin.resolution.dates import is_after_date
from accelpin.resolution.graph import Candidate, Dependency, DependencyKind
from accelpin.resolution.messages import describe_row
from accelpin.resolution.solver import Solver
from accelpin.resolution.unfit import why_unfit


def held_back(
    solver: Solver, candidate: Candidate, dependencies: Sequence[Dependency]
) -> Iterator[Finding]:
    """Name the newest version that only a rule has excluded, given all `dependencies` on it."""
    newer = _newer_files(solver, candidate, dependencies)
    preference = solver.problem.preferred.get(candidate.name)
    if not newer or (preference and preference.near):  # --adapt reports its own changes
        return
    newest = max(file.version for file in newer)
    reason = _why_held_back(solver, [file for file in newer if file.version == newest])
    if reason:
        message = f"{candidate} is used instead of {newest}: {reason}"
        yield note(Code.HELD_BACK, message, package=candidate.name)


def skipped_files(
    solver: Solver,
    chosen: Mapping[NormalizedName, Candidate],
    dependencies_on: Mapping[NormalizedName, Sequence[Dependency]],
) -> Iterator[Finding]:
    """For each package, name the newest file that had bad metadata or was for another platform."""
    rejected = dict(solver.candidates.rejected)  # a copy, because prefetching may still add to it
    reported: set[NormalizedName] = set()
    for file in sorted(rejected, key=lambda file: file.version, reverse=True):
        name = file.name
        if name in reported or name not in chosen or file.version < chosen[name].version:
            continue
        if not all(solver.finder.satisfies(d, file) for d in dependencies_on[name]):
            continue
        rejection = rejected[file]
        if rejection.code is Code.BAD_METADATA:
            reported.add(name)
            yield warning(Code.BAD_METADATA, f"{file.filename} {rejection.reason}", package=name)
        elif rejection.code is Code.FOREIGN_BUILD:
            reported.add(name)
            yield note(Code.HELD_BACK, f"{file.filename} {rejection.reason}", package=name)


def _newer_files(
    solver: Solver, candidate: Candidate, dependencies: Sequence[Dependency]
) -> list[IndexFile]:
    """Return the newer files that the user and the packages outside the stack would accept."""
    problem = solver.problem
    name = candidate.name
    specifiers = [bound.specifier for bound in solver.bounds.from_user(name)]
    for dependency in dependencies:
        # What a stack package requires follows from the row, so it counts as a rule.
        if not (dependency.parent and problem.policy.binding(dependency.parent.name)):
            specifiers.append(dependency.specifier)

    def matches(version: Version) -> bool:
        return (
            not version.is_prerelease
            and all(problem.admits(name, specifier, version) for specifier in specifiers)
            and base_of(version) != base_of(candidate.version)
            and not solver.selected.other_sdk(name, version)
        )

    files = []
    for file in solver.candidates.newer_files(name, candidate.version, matches):
        rejection = solver.candidates.rejected.get(file)
        # NOT_AT_SOURCE means that the only reason against the file is the row.
        is_for_row = rejection is not None and rejection.code is Code.NOT_AT_SOURCE
        is_by_rule = rejection is None or is_for_row or solver.candidates.unfit.get(file)
        if file.yanked is None and is_by_rule and not is_after_date(problem, file):
            files.append(file)
    return files


def _why_held_back(solver: Solver, files: Sequence[IndexFile]) -> str | None:
    """Say which rule has excluded these files of one version, or None if it was no rule."""
    policy = solver.problem.policy
    row = solver.selected.row
    name = files[0].name
    version = files[0].version
    if bound := solver.bounds.first_against(name, version):
        return bound.description
    if name in row.members:
        if name == policy.anchor:
            return _why_older_anchor(solver, version)
        if solver.candidates.rank(name, version) is not None:
            return f"the rules prefer that version for {describe_row(policy, row)}"
        return None  # it is for another anchor, and the note on the anchor covers that
    for file in files:
        if solver.candidates.unfit.get(file):
            return f"{version} {solver.candidates.rejected[file].reason}"
        candidate = solver.finder.candidate(file)
        dependencies = solver.graph.known.get(candidate)
        if dependencies is None:
            continue
        if solver.problem.adaptation and (
            cause := solver.incompatibilities.target_cause(candidate)
        ):
            if cause.kind is DependencyKind.KNOWN:
                return None  # --adapt reports its own changes
            if unfit := why_unfit(solver.finder, [cause]):
                return f"{cause}, and {unfit}"
        for dependency in dependencies.accepted:
            if _conflicts_with_stack(solver, dependency, seen=set()):
                conflict = "which conflicts with the vendor's packages"
                return f"{version} requires {dependency.text}, {conflict}"
    return None


def _why_older_anchor(solver: Solver, newer: Version) -> str:
    """Tell a newer anchor that the rules do not prefer from one that was tried, and failed."""
    problem = solver.problem
    policy = problem.policy
    anchor = policy.anchor
    assert anchor
    selected = solver.selected
    reason = f"the rules prefer {describe_row(policy, selected.row)}"
    if anchor in problem.preferred or anchor in problem.environment.installed:
        return reason
    versions = [newer, *map(lowest_version, selected.row.members[anchor])]
    first = next(Rows(policy, selected.sdk).for_anchor_versions(versions), selected)
    if first.row.id == selected.row.id or first.rank(anchor, newer) is None:
        return reason
    return (
        "the other requirements cannot be met with that version; "
        f"to see why, add {anchor}=={newer.public} to them"
    )


def _conflicts_with_stack(solver: Solver, dependency: Dependency, seen: set[Dependency]) -> bool:
    """Whether the stack or a limit makes a dependency unsatisfiable, directly or further down."""
    name = dependency.name
    if dependency in seen or solver.incompatibilities.has_viable(dependency):
        return False
    if solver.problem.policy.in_stack(name) or solver.bounds.from_stack(name):
        return True
    seen.add(dependency)
    causes = [
        cause
        for candidate, cause in solver.incompatibilities.causes.items()
        if candidate.name == name
    ]
    return any(_conflicts_with_stack(solver, cause, seen) for cause in causes)
