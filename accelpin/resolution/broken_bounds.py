"""Warn about each known bound that a solution does not meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.findings import Code, Finding, Fix, FixKind, Origin, warning
from accelpin.models.metadata import format_requirement
from accelpin.resolution.graph import Candidate
from accelpin.resolution.known_bounds import KnownBound, known_bounds, python_bound
from accelpin.resolution.problem import Problem
from accelpin.resolution.solver import Solution, Solver


def broken_bounds(
    solver: Solver, solution: Solution, chosen: Mapping[NormalizedName, Candidate]
) -> Iterator[Finding]:
    """Yield a warning for each. Its fix names the parent as `package`, and the bound as `value`."""
    problem = solver.problem
    if problem.selection.no_deps:
        return
    for candidate in chosen.values():
        origin = solution.chain_to(candidate)[0].origin
        if finding := _wrong_python(problem, candidate, origin):
            yield finding
        for bound in known_bounds(problem, candidate, solver.graph.metadata(candidate)):
            if finding := _check(problem, candidate, bound, chosen):
                yield replace(finding, origin=origin)


def _wrong_python(problem: Problem, candidate: Candidate, origin: Origin | None) -> Finding | None:
    name = candidate.name
    if problem.is_vendor_package(name):
        return None
    rule = python_bound(problem, name, candidate.version)
    if rule is None:
        return None
    python = problem.policy.markers["python_version"]
    finding = warning(
        Code.KNOWN_BOUND,
        f"{candidate} does not work with Python {python}",
        f"{rule.reason} (rule {rule.id})",
        origin=origin,
        package=name,
        hint=f"require a version of {name} that does not match {rule.versions}",
    )
    if problem.adaptation or candidate.file is None:
        return finding
    return replace(finding, fix=Fix(FixKind.NONE, "--adapt uses the nearest version that works"))


def _check(
    problem: Problem,
    parent: Candidate,
    bound: KnownBound,
    chosen: Mapping[NormalizedName, Candidate],
) -> Finding | None:
    name = bound.name
    text = format_requirement(bound.requirement)
    other = chosen.get(name) or problem.environment.usable(name)
    if other is None:
        if not bound.is_required:
            return None
        message = f"{parent} works only with {text}, which will not be installed"
    elif problem.admits(name, bound.requirement.specifier, other.version):
        return None
    else:
        message = f"{parent} works only with {text}, but will have {name} {other.version}"

    if problem.environment.kept(name):
        hint = f"require another version of {parent.name}"
    else:
        hint = f"add '{text}' to your requirements, or require another version of {parent.name}"
    fix = Fix(
        FixKind.ENFORCE,
        "--adapt applies this bound",
        package=parent.name,
        why=f"{parent.name} {parent.version} works only with {text}: {bound.reason}",
        value=text,
    )
    finding = warning(Code.KNOWN_BOUND, message, bound.reason, package=parent.name, hint=hint)
    return replace(finding, fix=fix)
