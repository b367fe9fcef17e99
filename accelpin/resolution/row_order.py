"""Which rows to try, and in which order, when the anchor is part of the result."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.versions import nearest_first
from accelpin.resolution.problem import Problem
from accelpin.resolution.solver import Solver


def rows_to_try(problem: Problem, rows: Rows) -> Iterator[SelectedStack]:
    """Yield the rows whose anchor is available and matches the user's requirements.

    The rows of the installed anchor come first. The source is asked only if those fail.
    """
    environment = problem.environment
    anchor = problem.policy.anchor
    assert anchor
    # This solver never searches. It only looks at the anchor's files, without a row.
    solver = Solver(problem, rows.empty())

    from_url = _version_from_url(solver, anchor)
    if from_url:
        yield from rows.for_anchor_versions([from_url])
        return

    installed = _version_to_keep(solver, anchor)
    if installed:
        with_installed = rows.for_anchor_versions([installed])
        yield from sorted(with_installed, key=lambda selected: _count_mismatches(problem, selected))
    if environment.kept(anchor) or environment.blocker(anchor) or _is_rejected(solver, anchor):
        return

    solver.graph.prefetch_roots()
    for versions in _version_groups(solver, rows, anchor):
        for selected in rows.for_anchor_versions(versions):
            if any(Solver(problem, selected).finder.find(anchor, [])):
                yield selected


def _version_from_url(solver: Solver, anchor: NormalizedName) -> Version | None:
    """Return the anchor's version if the user has given a URL or path for it."""
    lines = (*solver.problem.requirements, *solver.problem.constraints)
    if not any(line.url and line.name == anchor for line in lines):
        return None
    solver.graph.roots()  # fills `user_files`
    file = solver.finder.user_files.get(anchor)
    return file.version if file else None


def _version_to_keep(solver: Solver, anchor: NormalizedName) -> Version | None:
    """Return the installed anchor's version, if it must stay or is the first choice."""
    if kept := solver.problem.environment.kept(anchor):
        return kept.version
    installed = solver.finder.installed(anchor)
    if installed is None or solver.finder.should_upgrade(anchor):
        return None
    return installed.version if solver.finder.within_bounds(anchor, installed.version) else None


def _count_mismatches(problem: Problem, selected: SelectedStack) -> int:
    """Count the installed stack packages that do not fit a row."""
    count = 0
    for name in problem.policy.row_members:
        installed = problem.environment.usable(name)
        if installed and selected.rank(name, installed.version) is None:
            count += 1
    return count


def _is_rejected(solver: Solver, anchor: NormalizedName) -> bool:
    """Whether the rules reject all the user's lines on the anchor. Then no source is asked."""
    evaluator = solver.candidates.evaluator
    lines = [line for line in solver.problem.requirements if line.name == anchor]
    if not lines:
        return False
    return all(evaluator.requirement(anchor, line.specifier, line.extras) for line in lines)


def _version_groups(solver: Solver, rows: Rows, anchor: NormalizedName) -> list[list[Version]]:
    """Group the anchor's versions, best group first. Inside a group, the rules order the rows."""
    problem = solver.problem
    listed = {file.version for file in solver.candidates.files(anchor)}
    versions = [version for version in listed if solver.finder.within_bounds(anchor, version)]
    if problem.selection.prereleases.value_for(anchor):
        groups = [versions]
    else:
        finals = [version for version in versions if not version.is_prerelease]
        prereleases = [version for version in versions if version.is_prerelease]
        groups = [finals, prereleases]

    preference = problem.preferred.get(anchor)
    if preference and preference.near:
        ordered = []
        for group in groups:
            ordered += rows.by_sdk(anchor, nearest_first(group, preference.version))
        return [[version] for version in ordered]
    if preference and preference.version in versions:
        return [[preference.version], *groups]
    return groups
