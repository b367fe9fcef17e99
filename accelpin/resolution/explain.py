"""A failed search → errors, each with the chain from the user's line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from accelpin.model.errors import AccelpinError
from accelpin.model.files import IndexFile, Kind
from accelpin.model.findings import Code, Finding, error
from accelpin.model.target import Installed
from accelpin.policy.versions import pinned_label
from accelpin.resolution import inventory, remedies
from accelpin.resolution.bounds import Cause
from accelpin.resolution.nodes import Candidate, Need, Violation
from accelpin.resolution.provider import UNUSABLE
from accelpin.resolution.solver import Deadlock, Solution, Solver

_NEAR = 8  # older releases to try for one that does without a denied package


def errors(solver: Solver, outcome: Solution | Deadlock) -> list[Finding]:
    """Word everything that stands against this outcome."""
    found = [_violation(solver, [v.need], [v]) for v in solver.roots.violations]
    if isinstance(outcome, Solution):
        for candidate in outcome.reached:
            groups: dict[Code, list[Violation]] = {}
            for violation in solver.edges.known[candidate].violations:
                if violation.refusal.code is Code.DENIED_DEPENDENCY:
                    groups.setdefault(violation.refusal.code, []).append(violation)
                else:
                    found.append(_violation(solver, outcome.chain(violation.need), [violation]))
            found += [_violation(solver, outcome.chain(g[0].need), g) for g in groups.values()]
    else:
        found.append(_deadlock(solver, outcome.needs))
    bases = {need.name: need for need in reversed(solver.hopeless)}
    found += [_hopeless(solver, [need]) for need in bases.values()]
    return sorted(found, key=lambda f: (f.origin.file, f.origin.line or 0) if f.origin else ("", 0))


def lines_of(chain: Sequence[Need]) -> list[str]:
    """Word a chain, without the steps from an extra to its own package."""
    return [str(n) for n in chain if not (n.parent and n.parent.name == n.name and n.exact)]


def _headline(solver: Solver, root: Need) -> str:
    return f"{root.name} cannot be installed on {solver.problem.policy.platform}"


def _violation(solver: Solver, chain: Sequence[Need], group: Sequence[Violation]) -> Finding:
    first, parent = group[0], group[0].need.parent
    lines, hint = lines_of(chain), first.refusal.hint
    if len(group) > 1:
        lines[-1] += f", and {len(group) - 1} more denied packages"
    details = list(first.details)
    if first.refusal.code is Code.FOREIGN_BUILD and not first.row_specific:
        details += _stock_if_pinned(solver, first.need)
    is_denial = parent and first.refusal.code is Code.DENIED_DEPENDENCY
    older = _release_without(solver, parent) if parent and is_denial else None
    if older:
        hint = f"{older} does without it: ask for {older.name}=={older.version}; or {hint}"
    finding = error(
        first.refusal.code,
        _headline(solver, chain[0]),
        *lines,
        first.refusal.reason,
        *details,
        origin=chain[0].origin,
        package=first.need.name,
        hint=hint,
    )
    return replace(finding, remedy=remedies.for_violation(solver, chain, first, older))


def _stock_if_pinned(solver: Solver, need: Need) -> list[str]:
    try:
        pinned = solver.problem.policy.pin(need.name)
        return [inventory.stock(solver.shelf, need.name)] if pinned else []
    except AccelpinError:
        return []  # the refusal stands, whatever state the source is in


def _release_without(solver: Solver, parent: Candidate) -> Candidate | None:
    if parent.file is None or parent.file.direct:
        return None
    wheels = {
        file.version: file
        for file in reversed(solver.shelf.files(parent.name))
        if file.kind is Kind.WHEEL and file.yanked is None and not file.version.is_prerelease
    }
    older = (wheels[v] for v in sorted(wheels, reverse=True) if v < parent.version)
    try:
        for file in islice(older, _NEAR):
            candidate = solver.finder.candidate(file, parent.extra)
            if solver.shelf.vet(file) and not solver.edges.is_denied(candidate):
                return candidate
    except AccelpinError:
        return None  # only a hint is lost
    return None


def _hopeless(solver: Solver, chain: Sequence[Need]) -> Finding:
    """Follow the deaths down to the need that nothing can meet."""
    lines, root, need = lines_of(chain), chain[0], chain[-1]
    while dead := solver.ledger.dead_for(need):
        cause = solver.ledger.dead[dead[0]]
        lines += lines_of([cause])
        alike = [c.version for c in dead[1:] if solver.ledger.dead[c].name == cause.name]
        others = [c.version for c in dead[1:] if c.version not in alike]
        if alike:
            lines.append(f"({need.name} {inventory.span(alike)}: also ruled out by {cause.name})")
        if others:
            lines.append(f"({need.name} {inventory.span(others)}: ruled out by other needs)")
        need = cause
    details, hint, code = _unmet(solver, need, root)
    details += [f"{root.name}: {rule.reason}" for rule in solver.problem.policy.advice(root.name)]
    finding = error(
        code,
        _headline(solver, root),
        *lines,
        *details,
        origin=root.origin,
        package=need.name,
        hint=hint,
    )
    return _with_remedy(solver, finding, chain)


def _with_remedy(solver: Solver, finding: Finding, chain: Sequence[Need]) -> Finding:
    hint = "; ".join(filter(None, (finding.hint, remedies.unpacking(solver, chain))))
    return replace(finding, hint=hint, remedy=remedies.for_conflict(solver, chain))


def _unmet(solver: Solver, need: Need, root: Need) -> tuple[list[str], str, Code]:
    """Say why a need has no candidate at all: the details, the way out and the code."""
    finder, environment = solver.finder, solver.problem.environment
    way = f"loosen {need.text}" if need.specifier else f"do without {need.name}"
    if need is not root:
        way = f"ask for another release of {root.name}, or do without it"
        if need.parent and need.specifier:
            way += (
                f"; or lift the pin at your own risk: --override '{need.parent.name}:{need.name}'"
            )
    kept = environment.kept(need.name)
    fixed = kept or finder.direct.get(need.name) or need.exact
    offers: list[IndexFile | Installed] = [fixed] if fixed else [*solver.shelf.files(need.name)]
    wanted = [offer for offer in offers if finder.satisfies(need, offer)]
    wanted = [offer for offer in wanted if offer not in solver.shelf.rejected]
    against = [
        bound
        for bound in finder.bounds.of(need.name)
        if any(not finder.admits(need.name, bound.specifier, offer.version) for offer in wanted)
    ]
    lines = [bound.text for bound in against if bound.text != str(need)]
    if kept:
        reason = environment.stack[need.name].reason
        lines.append(f"the installed {kept} is part of the stack and stays ({reason})")
        return lines, f"{way}; or pass --upgrade-stack to let it change", Code.STACK_PROTECTED
    causes = {bound.cause for bound in against}
    if Cause.LIMIT in causes:
        return (
            lines,
            f"{way}; or beat the limit by asking for {need.text} yourself",
            Code.NO_SOLUTION,
        )
    if Cause.KEPT in causes:
        return lines, f"{way}: the installed stack depends on it", Code.STACK_PROTECTED
    if against:
        return lines, "these cannot both hold; loosen or remove one of them", Code.NO_SOLUTION
    if isinstance(fixed, IndexFile):
        return [f"{fixed.url.shown} is {fixed.name} {fixed.version}"], way, Code.NO_SOLUTION
    return _absent(solver, need, way)


def _absent(solver: Solver, need: Need, way: str) -> tuple[list[str], str, Code]:
    finder, shelf, name = solver.finder, solver.shelf, need.name
    listing = shelf.listing(name)
    rejected = [f for f in listing.files if f in shelf.rejected and finder.satisfies(need, f)]
    lines = list(
        inventory.rejections(shelf, rejected) if rejected else inventory.unfit(finder, need)
    )
    codes = {shelf.rejected[file].code for file in rejected}
    if Code.FOREIGN_BUILD not in codes and (listing.files or not listing.unfit_versions):
        lines.append(inventory.stock(shelf, name))
    if Code.HASH_MISMATCH in codes:
        hint = f"the hashes are those of other files; put in the ones of this source's {name}"
        return lines, hint, Code.HASH_MISMATCH
    if not solver.problem.policy.pin(name):
        if codes == {Code.FOREIGN_BUILD}:
            hint = f"add a place that has a build for this platform, or {way}"
            return lines, hint, Code.FOREIGN_BUILD
        if not listing.files and not listing.unfit_versions:
            way = "check its spelling, or add the place that has it with -f or --extra-index-url"
        return lines, way, Code.NO_SOLUTION
    if (label := pinned_label(need.specifier)) and need.parent is None:
        way = f"if the label +{label} is the obstacle, leave it out"
    lines += inventory.row_lines(shelf, name)
    lines.append(f"{name} comes from no other source, by {solver.problem.policy.pin(name)}")
    return (
        lines,
        f"{way}; {inventory.source_hint(shelf, need)}",
        inventory.code_for(shelf, rejected),
    )


def _deadlock(solver: Solver, needs: Sequence[Need]) -> Finding:
    if not needs:
        hint = "give lower bounds for the large packages, to narrow the search"
        return error(Code.NO_SOLUTION, "the search for a solution was given up", hint=hint)
    real = [n for n in needs if n.name != UNUSABLE] or [solver.ledger.chain(needs[0])[-2]]
    for need in real:
        # What is left of it is yanked or a pre-release, so the deaths tell the real story.
        eligible = solver.finder.find(need.name, [need])
        if solver.ledger.dead_for(need) and not any(
            solver.ledger.is_live(what, need.extra) for what in eligible
        ):
            return _hopeless(solver, solver.ledger.chain(need))
    # Of the many releases of one parent that were tried, the newest speaks for all.
    telling = {(n.name, n.parent.name if n.parent else n): n for n in reversed(real)}
    chains = [solver.ledger.chain(need) for need in reversed(telling.values())]
    names = list(dict.fromkeys(need.name for need in real))
    lines = [line for chain in chains[:8] for line in lines_of(chain)]
    hint = "loosen one of these requirements, or remove it"
    for need in {need.name: need for need in real}.values():
        lines += [bound.text for bound in solver.finder.bounds.of(need.name)]
        lines += inventory.row_lines(solver.shelf, need.name)
        for line, way in _held_back(solver, need):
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
    return _with_remedy(solver, finding, [need for chain in chains for need in chain])


def _held_back(solver: Solver, need: Need) -> Iterator[tuple[str, str]]:
    """Mention the files that only their being yanked, or early, keeps out."""
    if next(solver.finder.find(need.name, [need]), None):
        return
    options = solver.finder.find(need.name, [need], everything=True)
    file = next((option for option in options if isinstance(option, IndexFile)), None)
    if file and file.yanked is not None:
        why = f": {file.yanked}" if file.yanked else ""
        way = f"to take it all the same, ask for {file.name}=={file.version}"
        yield f"{file.name} {file.version} was yanked{why}", way
    elif file:
        yield f"{file.name} {file.version} is a pre-release", "allow pre-releases with --pre"
