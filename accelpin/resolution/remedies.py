"""What --adapt would do about one failure: the least change that can help."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import NormalizedName

from accelpin.model.files import IndexFile, Kind
from accelpin.model.findings import Code, Remedy, Way
from accelpin.model.requirements import Wanted
from accelpin.policy.versions import aim_of, loosened
from accelpin.resolution.bounds import Cause
from accelpin.resolution.nodes import Candidate, Need, Violation
from accelpin.resolution.solver import Solver

_WAY_ROUND = (Code.DENIED_DEPENDENCY, Code.FOREIGN_BUILD, Code.WRONG_SOURCE)
_UNPACK = "or unpack {} and name its folder, whose needs --adapt does adapt"


def for_violation(
    solver: Solver, chain: Sequence[Need], violation: Violation, older: Candidate | None
) -> Remedy | None:
    """`older` is a release of the parent that does without the refused edge."""
    need, root, parent = violation.need, chain[0], violation.need.parent
    if violation.row_specific:
        return for_conflict(solver, chain)
    if parent is None or violation.refusal.code not in _WAY_ROUND:
        return None  # the text of the user's own line tells what to do about it
    why = f"{parent} needs {need.name}, which is not for this platform"
    denial = solver.problem.policy.denial(need.name, frozenset(_extras(need)))
    plain = need.name if solver.problem.policy.pin(need.name) else ""
    use = denial.instead if denial else plain
    if _is_own_project(solver, parent):
        text = f"--adapt {f'takes {use} in place of' if use else 'leaves out'} that dependency"
        return _overriding(parent, need, use, text, why)
    if older and _would_do(solver, older, chain[-2]):
        return Remedy(Way.HOLD, f"--adapt takes {older}", older.name, why, str(older.version))
    if chain[1].parent and _is_own_project(solver, chain[1].parent):
        text = f"--adapt leaves out {chain[1].name}"
        return _overriding(chain[1].parent, chain[1], "", text, why)
    ways = [f"--override '{_override(parent, need, use)}' keeps it, if it runs so"]
    ways += [_UNPACK.format(parent.name)] if _is_own_archive(parent) else []
    return Remedy(Way.SKIP, f"--adapt skips {root.name}", root.name, why, "; ".join(ways))


def unpacking(solver: Solver, chain: Sequence[Need]) -> str | None:
    """Say so if a conflict is one that --adapt would get past in the unpacked project."""
    for need in _causes(solver, chain):
        is_pin = aim_of(need.specifier) and _is_ruled(solver, need)
        if is_pin and need.parent and _is_own_archive(need.parent):
            return _UNPACK.format(need.parent.name)
    return None


def for_conflict(solver: Solver, chain: Sequence[Need]) -> Remedy | None:
    """Loosen one of the user's pins, if the stack or an earlier change has a part in this."""
    needs, problem = _causes(solver, chain), solver.problem
    lines: dict[NormalizedName | None, list[Wanted]] = {}
    for line in (*problem.wanted, *problem.constraints):
        lines.setdefault(line.name, []).append(line)
    blamed = next((need for need in needs if _is_ruled(solver, need)), None)
    changed = (n for n in needs if any(w.loosened or w.guessed for w in lines.get(n.name, ())))
    if not (blamed := blamed or next(changed, None)):
        return None
    # The anchor first, since the row follows it; then the least loosened, and the deepest.
    pinned = [n for n in needs[::-1] if any(map(_has_slack, lines.get(n.name, ())))]
    pinned.sort(
        key=lambda n: (
            n.name != problem.policy.anchor or n.parent is not None,
            max(w.loosened for w in lines[n.name]),
        )
    )
    for need in needs:
        if (
            need.parent
            and _is_own_project(solver, need.parent)
            and aim_of(need.specifier)
            and not pinned
        ):
            use = f"{need.name}{loosened(need.specifier)}"
            why = f"{need}, which does not go with the stack"
            text = f"--adapt loosens that project's {need.text}"
            return _overriding(need.parent, need, use, text, why)
    if pinned:
        name = pinned[0].name
        return Remedy(
            Way.LOOSEN, f"--adapt loosens your pin on {name}", name, _why(solver, pinned[0], blamed)
        )
    root = chain[0]
    unknown = len(needs) == 1 and not problem.policy.pin(root.name) and not root.exact
    if (
        unknown
        and all(line.guessed for line in lines[root.name])
        and not solver.shelf.files(root.name)
    ):
        why = f"the index has no {root.name} for this target"
        return Remedy(Way.SKIP, f"--adapt skips {root.name}", root.name, why)
    return None


def _causes(solver: Solver, chain: Sequence[Need]) -> list[Need]:
    """Return a chain, and every need for which a release below it has died."""
    needs = list(dict.fromkeys(chain))
    for need in needs:  # grows as it is walked
        causes = (solver.ledger.dead[c] for c in solver.ledger.dead_for(need))
        for cause in causes:
            if all((cause.key, cause.specifier) != (n.key, n.specifier) for n in needs):
                needs.append(cause)
    return needs


def _is_ruled(solver: Solver, need: Need) -> bool:
    problem, names = solver.problem, (need.name, need.parent.name if need.parent else need.name)
    stacked = any(problem.policy.pin(name) or problem.environment.kept(name) for name in names)
    return stacked or solver.finder.bounds.is_ruled(need.name)


def _why(solver: Solver, need: Need, blamed: Need) -> str:
    if kept := solver.problem.environment.kept(need.name):
        return f"the installed {kept} stays"
    if solver.problem.policy.pin(need.name) and need.parent is None:
        return "no row has that release"
    rules = [b.text for b in solver.finder.bounds.of(need.name) if b.cause is not Cause.USER]
    if need.parent or rules:
        return str(need) if need.parent else rules[0]
    return (
        f"{blamed}, which does not go with the stack"
        if blamed.parent
        else "that release cannot be had"
    )


def _has_slack(line: Wanted) -> bool:
    return line.url is None and (aim_of(line.specifier) is not None or line.loosened == 1)


def _is_own_project(solver: Solver, candidate: Candidate) -> bool:
    """A folder or repository that the user names is built here, so its needs are the user's."""
    what = candidate.what
    if isinstance(what, IndexFile):
        return what.kind in (Kind.FOLDER, Kind.GIT)
    was_built_here = not {"dir_info", "vcs_info"}.isdisjoint(what.direct_url or ())
    return was_built_here and what.name not in solver.problem.environment.stack


def _is_own_archive(candidate: Candidate) -> bool:
    file = candidate.file
    return file is not None and file.kind is Kind.SDIST and file.direct is not None


def _would_do(solver: Solver, older: Candidate, need: Need) -> bool:
    finder = solver.finder
    held = any(line.name == older.name and line.guessed for line in solver.problem.constraints)
    return (
        finder.satisfies(need, older.what)
        and finder.within_bounds(older.name, older.version)
        and not held
    )


def _extras(need: Need) -> set[str]:
    try:
        return Requirement(need.text).extras
    except InvalidRequirement:  # an edge that the rules have worded
        return set()


def _overriding(parent: Candidate, need: Need, use: str, text: str, why: str) -> Remedy:
    return Remedy(Way.OVERRIDE, text, need.name, why, _override(parent, need, use), need.text)


def _override(parent: Candidate, need: Need, use: str) -> str:
    return f"{parent.name}:{need.name}=>{use}" if use else f"{parent.name}:-{need.name}"
