"""Turn a solver's solution into a Resolution."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import FileKind
from accelpin.models.findings import Code, Finding, as_repeats, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.plan import REPAIR, Resolution, ResolvedPackage
from accelpin.models.requirements import BuildSettings, Change
from accelpin.models.rules import ADAPT, ROW, Layer, OverrideRule
from accelpin.resolution.broken_bounds import broken_bounds
from accelpin.resolution.dates import about_dates
from accelpin.resolution.graph import Candidate, Dependency, describe_chain
from accelpin.resolution.held_back import skipped_files
from accelpin.resolution.history import is_only_too_new
from accelpin.resolution.messages import ignored_python_bound
from accelpin.resolution.outdated_builds import outdated_builds
from accelpin.resolution.package_findings import PackageFindings
from accelpin.resolution.problem import Problem
from accelpin.resolution.solver import Solution, Solver


def build_resolution(solver: Solver, solution: Solution) -> Resolution:
    """Return the chosen packages, with a finding for everything that the rules have changed."""
    problem = solver.problem
    chosen = dict(sorted((c.name, c) for c in solution.reached if not c.extra))
    dependencies_on: dict[NormalizedName, list[Dependency]] = {}
    for dependencies in solver.dependencies_in(solution):
        for dependency in dependencies.accepted:
            dependencies_on.setdefault(dependency.name, []).append(dependency)
    build_settings: dict[NormalizedName | None, BuildSettings] = {}
    for line in problem.requirements:
        build_settings[line.name] = build_settings.get(line.name, ()) + line.build_settings

    findings = list(solver.roots.findings)
    for candidate in solution.reached:
        about_dependencies = solver.graph.known[candidate].findings
        findings += about_dependencies if candidate.file else as_repeats(about_dependencies)
    package_findings = PackageFindings(solver, solution, chosen)
    for name, candidate in chosen.items():
        findings += package_findings.about(candidate, dependencies_on[name])
    findings += skipped_files(solver, chosen, dependencies_on)
    findings += broken_bounds(solver, solution, chosen)
    findings += about_dates(problem, chosen, dependencies_on)
    findings += outdated_builds(problem, chosen)
    findings += _about_repairs(problem, chosen)

    packages = {}
    for name, candidate in chosen.items():
        if problem.selection.only_deps and name in solver.finder.requested:
            continue
        packages[name] = _resolved_package(
            solver,
            candidate,
            chain=solution.chain_to(candidate),
            dependencies=dependencies_on[name],
            build_settings=build_settings.get(name, ()),
        )

    findings += _about_python_bounds(solver, chosen.values())

    selected = solver.selected
    anchor = problem.policy.anchor
    is_anchor_kept = bool(anchor and problem.environment.kept(anchor))
    has_stack = is_anchor_kept or not problem.policy.row_members.isdisjoint(chosen)
    return Resolution(
        packages=packages,
        row=selected.row if has_stack and selected.row.members else None,
        sdk=selected.sdk if has_stack else problem.sdk,
        findings=tuple(dict.fromkeys(findings)),
    )


def _about_python_bounds(solver: Solver, chosen: Iterable[Candidate]) -> Iterator[Finding]:
    problem = solver.problem
    if problem.adaptation is None or problem.selection.ignore_requires_python:
        return
    for candidate in chosen:
        if candidate.file and candidate.file.kind is FileKind.DIRECTORY:
            required = problem.repository.metadata(candidate.file).requires_python
            if required and is_only_too_new(required, problem.python):
                yield ignored_python_bound(candidate.name, required, problem.python)


def _about_repairs(
    problem: Problem, chosen: Mapping[NormalizedName, Candidate]
) -> Iterator[Finding]:
    """Report each repair that concerns the result as a change."""
    for repair in problem.repairs:
        name = canonicalize_name(repair.requirement.name)
        if repair.is_reported and name in chosen:
            change = Change(
                origin=REPAIR,
                package=name,
                old=format_requirement(repair.requirement),
                new=f"{name}=={chosen[name].version}",
                why=repair.reason,
                is_line=False,
            )
            yield change.finding


def _resolved_package(
    solver: Solver,
    candidate: Candidate,
    *,
    chain: Sequence[Dependency],
    dependencies: Sequence[Dependency],
    build_settings: BuildSettings,
) -> ResolvedPackage:
    name = candidate.name
    parents = {dependency.parent.name for dependency in dependencies if dependency.parent}
    return ResolvedPackage(
        name=name,
        version=candidate.version,
        metadata=solver.graph.metadata(candidate),
        file=candidate.file,
        chain=tuple(describe_chain(chain)),
        origin=chain[0].origin,
        requested=chain[-1].parent is None,
        extras=frozenset(d.extra for d in dependencies if d.extra and d.parent is None),
        hashes=solver.candidates.required_hashes.get(name, frozenset()),
        build_settings=build_settings,
        needed_by=tuple(sorted(parents - {name})),
    )


def unused_overrides(solver: Solver) -> Iterator[Finding]:
    """Warn of each --override that matched nothing. Those in settings may be for other runs."""
    if solver.problem.for_build or solver.problem.selection.no_deps:
        return
    for rule in solver.problem.policy.rules.overrides:
        if rule.layer is Layer.COMMAND_LINE and rule.id != ADAPT:
            reason = _why_unused(solver, rule)
            if reason:
                message = f"--override '{rule.id}' matches nothing: {reason}"
                yield warning(Code.USAGE, message, hint="check its spelling")


def _why_unused(solver: Solver, rule: OverrideRule) -> str | None:
    policy = solver.problem.policy
    parents = [candidate for candidate in solver.graph.known if candidate.name in rule.parents]
    is_for_limits = ROW in rule.parents.items
    if not parents and not is_for_limits:
        return f"{rule.parents} is not among the packages"
    if any(parent.file and parent.file.kind is not FileKind.WHEEL for parent in parents):
        return None  # it may be for a build requirement, which only the build sees

    requirements = []
    if is_for_limits:
        requirements += [limit for row in policy.rules.rows for limit in row.limits]
    for parent in parents:
        declared, _ = requirements_of(solver.graph.metadata(parent), policy.markers, parent.extra)
        requirements += declared
    if any(canonicalize_name(requirement.name) in rule.names for requirement in requirements):
        return None
    return f"{rule.parents} does not require {rule.names}"
