"""A failed search → errors, each with the chain from the user's line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from accelpin.models.errors import AccelpinError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Finding, error
from accelpin.models.target import InstalledPackage
from accelpin.policy.versions import pinned_label
from accelpin.resolution import availability, fixes
from accelpin.resolution.bounds import Cause
from accelpin.resolution.graph import Candidate, Dependency, RejectedDependency
from accelpin.resolution.provider import UNUSABLE
from accelpin.resolution.solver import Conflict, Solution, Solver

_NEAR = 8  # older releases to try for one that does without a denied package


def errors(solver: Solver, outcome: Solution | Conflict) -> list[Finding]:
    """Word everything that stands against this outcome."""
    found = [_violation(solver, [v.dependency], [v]) for v in solver.roots.rejected]
    if isinstance(outcome, Solution):
        for candidate in outcome.reached:
            groups: dict[Code, list[RejectedDependency]] = {}
            for rejected_dependency in solver.graph.known[candidate].rejected:
                if rejected_dependency.rejection.code is Code.DENIED_DEPENDENCY:
                    groups.setdefault(rejected_dependency.rejection.code, []).append(
                        rejected_dependency
                    )
                else:
                    found.append(
                        _violation(
                            solver,
                            outcome.chain(rejected_dependency.dependency),
                            [rejected_dependency],
                        )
                    )
            found += [
                _violation(solver, outcome.chain(g[0].dependency), g) for g in groups.values()
            ]
    else:
        found.append(_deadlock(solver, outcome.dependencies))
    bases = {dependency.name: dependency for dependency in reversed(solver.unsatisfiable)}
    found += [_unsatisfiable(solver, [dependency]) for dependency in bases.values()]
    return sorted(found, key=lambda f: (f.origin.file, f.origin.line or 0) if f.origin else ("", 0))


def lines_of(chain: Sequence[Dependency]) -> list[str]:
    """Word a chain, without the steps from an extra to its own package."""
    return [str(n) for n in chain if not (n.parent and n.parent.name == n.name and n.exact)]


def _headline(solver: Solver, root: Dependency) -> str:
    return f"{root.name} cannot be installed on {solver.problem.policy.platform}"


def _violation(
    solver: Solver, chain: Sequence[Dependency], group: Sequence[RejectedDependency]
) -> Finding:
    first, parent = group[0], group[0].dependency.parent
    lines, hint = lines_of(chain), first.rejection.hint
    if len(group) > 1:
        lines[-1] += f", and {len(group) - 1} more denied packages"
    details = list(first.details)
    if first.rejection.code is Code.FOREIGN_BUILD and not first.row_specific:
        details += _stock_if_pinned(solver, first.dependency)
    is_denial = parent and first.rejection.code is Code.DENIED_DEPENDENCY
    older = _release_without(solver, parent) if parent and is_denial else None
    if older:
        hint = f"{older} does without it: ask for {older.name}=={older.version}; or {hint}"
    finding = error(
        first.rejection.code,
        _headline(solver, chain[0]),
        *lines,
        first.rejection.reason,
        *details,
        origin=chain[0].origin,
        package=first.dependency.name,
        hint=hint,
    )
    fix = fixes.for_violation(solver, chain, first, older)
    return replace(finding, fix=fix, rule=first.rejection.rule)


def _stock_if_pinned(solver: Solver, dependency: Dependency) -> list[str]:
    try:
        pinned = solver.problem.policy.binding(dependency.name)
        return [availability.stock(solver.candidates, dependency.name)] if pinned else []
    except AccelpinError:
        return []  # the refusal stands, whatever state the source is in


def _release_without(solver: Solver, parent: Candidate) -> Candidate | None:
    if parent.file is None or parent.file.direct:
        return None
    wheels = {
        file.version: file
        for file in reversed(solver.candidates.files(parent.name))
        if file.kind is FileKind.WHEEL and file.yanked is None and not file.version.is_prerelease
    }
    older = (wheels[v] for v in sorted(wheels, reverse=True) if v < parent.version)
    try:
        for file in islice(older, _NEAR):
            candidate = solver.finder.candidate(file, parent.extra)
            if solver.candidates.is_usable(file) and not solver.graph.is_denied(candidate):
                return candidate
    except AccelpinError:
        return None  # only a hint is lost
    return None


def _unsatisfiable(solver: Solver, chain: Sequence[Dependency]) -> Finding:
    """Follow the deaths down to the need that nothing can meet."""
    lines, root, dependency = lines_of(chain), chain[0], chain[-1]
    while incompatible := solver.incompatibilities.incompatible_for(dependency):
        cause = solver.incompatibilities.incompatible[incompatible[0]]
        lines += lines_of([cause])
        alike = [
            c.version
            for c in incompatible[1:]
            if solver.incompatibilities.incompatible[c].name == cause.name
        ]
        others = [c.version for c in incompatible[1:] if c.version not in alike]
        if alike:
            lines.append(
                f"({dependency.name} {availability.span(alike)}: also ruled out by {cause.name})"
            )
        if others:
            lines.append(
                f"({dependency.name} {availability.span(others)}: ruled out by other needs)"
            )
        dependency = cause
    details, hint, code = _unmet(solver, dependency, root)
    details += [f"{root.name}: {rule.reason}" for rule in solver.problem.policy.advice(root.name)]
    finding = error(
        code,
        _headline(solver, root),
        *lines,
        *details,
        origin=root.origin,
        package=dependency.name,
        hint=hint,
    )
    return _with_remedy(solver, finding, chain)


def _with_remedy(solver: Solver, finding: Finding, chain: Sequence[Dependency]) -> Finding:
    hint = "; ".join(filter(None, (finding.hint, fixes.unpacking(solver, chain))))
    return replace(finding, hint=hint, fix=fixes.for_conflict(solver, chain))


def _unmet(solver: Solver, dependency: Dependency, root: Dependency) -> tuple[list[str], str, Code]:
    """Say why a need has no candidate at all: the details, the way out and the code."""
    finder, environment = solver.finder, solver.problem.environment
    way = f"loosen {dependency.text}" if dependency.specifier else f"do without {dependency.name}"
    if dependency is not root:
        way = f"ask for another release of {root.name}, or do without it"
        if dependency.parent and dependency.specifier:
            override = f"{dependency.parent.name}:{dependency.name}"
            way += f"; or lift the pin at your own risk: --override '{override}'"
    kept = environment.kept(dependency.name)
    fixed = kept or finder.direct.get(dependency.name) or dependency.exact
    offers: list[IndexFile | InstalledPackage] = (
        [fixed] if fixed else [*solver.candidates.files(dependency.name)]
    )
    wanted = [offer for offer in offers if finder.satisfies(dependency, offer)]
    wanted = [offer for offer in wanted if offer not in solver.candidates.rejected]
    against = [
        bound
        for bound in finder.bounds.of(dependency.name)
        if any(
            not finder.admits(dependency.name, bound.specifier, offer.version) for offer in wanted
        )
    ]
    lines = [bound.text for bound in against if bound.text != str(dependency)]
    if kept:
        reason = environment.stack[dependency.name].reason
        lines.append(f"the installed {kept} is part of the stack and stays ({reason})")
        return lines, f"{way}; or pass --upgrade-stack to let it change", Code.STACK_PROTECTED
    causes = {bound.cause for bound in against}
    if Cause.LIMIT in causes:
        return (
            lines,
            f"{way}; or beat the limit by asking for {dependency.text} yourself",
            Code.NO_SOLUTION,
        )
    if Cause.KEPT in causes:
        return lines, f"{way}: the installed stack depends on it", Code.STACK_PROTECTED
    if against:
        return lines, "these cannot both hold; loosen or remove one of them", Code.NO_SOLUTION
    if isinstance(fixed, IndexFile):
        return [f"{fixed.url.display} is {fixed.name} {fixed.version}"], way, Code.NO_SOLUTION
    return _absent(solver, dependency, way)


def _absent(solver: Solver, dependency: Dependency, way: str) -> tuple[list[str], str, Code]:
    finder, candidates, name = solver.finder, solver.candidates, dependency.name
    listing = candidates.listing(name)
    rejected = [
        f for f in listing.files if f in candidates.rejected and finder.satisfies(dependency, f)
    ]
    lines = list(
        availability.rejections(candidates, rejected)
        if rejected
        else availability.unfit(finder, dependency)
    )
    codes = {candidates.rejected[file].code for file in rejected}
    if Code.FOREIGN_BUILD not in codes and (listing.files or not listing.unfit_versions):
        lines.append(availability.stock(candidates, name))
    if Code.HASH_MISMATCH in codes:
        hint = f"the hashes are those of other files; put in the ones of this source's {name}"
        return lines, hint, Code.HASH_MISMATCH
    if not solver.problem.policy.binding(name):
        if codes == {Code.FOREIGN_BUILD}:
            hint = f"add a place that has a build for this platform, or {way}"
            return lines, hint, Code.FOREIGN_BUILD
        if not listing.files and not listing.unfit_versions:
            way = "check its spelling, or add the place that has it with -f or --extra-index-url"
        return lines, way, Code.NO_SOLUTION
    if (label := pinned_label(dependency.specifier)) and dependency.parent is None:
        way = f"if the label +{label} is the obstacle, leave it out"
    lines += availability.row_lines(candidates, name)
    lines.append(f"{name} comes from no other source, by {solver.problem.policy.binding(name)}")
    return (
        lines,
        f"{way}; {availability.source_hint(candidates, dependency)}",
        availability.code_for(candidates, rejected),
    )


def _deadlock(solver: Solver, dependencies: Sequence[Dependency]) -> Finding:
    if not dependencies:
        hint = "give lower bounds for the large packages, to narrow the search"
        return error(Code.NO_SOLUTION, "the search for a solution was given up", hint=hint)
    real = [n for n in dependencies if n.name != UNUSABLE] or [
        solver.incompatibilities.chain(dependencies[0])[-2]
    ]
    for dependency in real:
        # What is left of it is yanked or a pre-release, so the deaths tell the real story.
        eligible = solver.finder.find(dependency.name, [dependency])
        if solver.incompatibilities.incompatible_for(dependency) and not any(
            solver.incompatibilities.is_viable(what, dependency.extra) for what in eligible
        ):
            return _unsatisfiable(solver, solver.incompatibilities.chain(dependency))
    # Of the many releases of one parent that were tried, the newest speaks for all.
    telling = {(n.name, n.parent.name if n.parent else n): n for n in reversed(real)}
    chains = [
        solver.incompatibilities.chain(dependency) for dependency in reversed(telling.values())
    ]
    names = list(dict.fromkeys(dependency.name for dependency in real))
    lines = [line for chain in chains[:8] for line in lines_of(chain)]
    hint = "loosen one of these requirements, or remove it"
    for dependency in {dependency.name: dependency for dependency in real}.values():
        lines += [bound.text for bound in solver.finder.bounds.of(dependency.name)]
        lines += availability.row_lines(solver.candidates, dependency.name)
        for line, way in _held_back(solver, dependency):
            lines.append(line)
            hint = way
    finding = error(
        Code.NO_SOLUTION,
        f"no release of {' or '.join(names[:3])} meets every requirement",
        *dict.fromkeys(lines),
        origin=chains[0][0].origin,
        package=names[0],
        hint=hint,
    )
    return _with_remedy(solver, finding, [dependency for chain in chains for dependency in chain])


def _held_back(solver: Solver, dependency: Dependency) -> Iterator[tuple[str, str]]:
    """Mention the files that only their being yanked, or early, keeps out."""
    if next(solver.finder.find(dependency.name, [dependency]), None):
        return
    options = solver.finder.find(dependency.name, [dependency], everything=True)
    file = next((option for option in options if isinstance(option, IndexFile)), None)
    if file and file.yanked is not None:
        why = f": {file.yanked}" if file.yanked else ""
        way = f"to take it all the same, ask for {file.name}=={file.version}"
        yield f"{file.name} {file.version} was yanked{why}", way
    elif file:
        yield f"{file.name} {file.version} is a pre-release", "allow pre-releases with --pre"
