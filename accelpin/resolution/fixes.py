"""What --adapt would do about one failure: the least change that can help."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import NormalizedName

from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Fix, FixKind
from accelpin.models.requirements import RequirementLine
from accelpin.policy.versions import named_version, relaxed
from accelpin.resolution.bounds import Cause
from accelpin.resolution.graph import Candidate, Dependency, RejectedDependency
from accelpin.resolution.solver import Solver

_WAY_ROUND = (Code.DENIED_DEPENDENCY, Code.FOREIGN_BUILD, Code.WRONG_SOURCE)
_UNPACK = "or unpack {} and name its folder, whose needs --adapt does adapt"


def for_violation(
    solver: Solver,
    chain: Sequence[Dependency],
    rejected_dependency: RejectedDependency,
    older: Candidate | None,
) -> Fix | None:
    """`older` is a release of the parent that does without the refused edge."""
    dependency, root, parent = (
        rejected_dependency.dependency,
        chain[0],
        rejected_dependency.dependency.parent,
    )
    if rejected_dependency.row_specific:
        return for_conflict(solver, chain)
    if parent is None or rejected_dependency.rejection.code not in _WAY_ROUND:
        return None  # the text of the user's own line tells what to do about it
    why = f"{parent} needs {dependency.name}, which is not for this platform"
    denial = solver.problem.policy.denial(dependency.name, frozenset(_extras(dependency)))
    plain = dependency.name if solver.problem.policy.binding(dependency.name) else ""
    use = denial.instead if denial else plain
    if _is_own_project(solver, parent):
        text = f"--adapt {f'takes {use} in place of' if use else 'leaves out'} that dependency"
        return _overriding(parent, dependency, use, text, why)
    if older and _would_do(solver, older, chain[-2]):
        return Fix(FixKind.HOLD, f"--adapt takes {older}", older.name, why, str(older.version))
    if chain[1].parent and _is_own_project(solver, chain[1].parent):
        text = f"--adapt leaves out {chain[1].name}"
        return _overriding(chain[1].parent, chain[1], "", text, why)
    ways = [f"--override '{_override(parent, dependency, use)}' keeps it, if it runs so"]
    ways += [_UNPACK.format(parent.name)] if _is_own_archive(parent) else []
    return Fix(FixKind.SKIP, f"--adapt skips {root.name}", root.name, why, "; ".join(ways))


def unpacking(solver: Solver, chain: Sequence[Dependency]) -> str | None:
    """Say so if a conflict is one that --adapt would get past in the unpacked project."""
    for dependency in _causes(solver, chain):
        is_pin = named_version(dependency.specifier) and _is_ruled(solver, dependency)
        if is_pin and dependency.parent and _is_own_archive(dependency.parent):
            return _UNPACK.format(dependency.parent.name)
    return None


def for_conflict(solver: Solver, chain: Sequence[Dependency]) -> Fix | None:
    """Loosen one of the user's pins, if the stack or an earlier change has a part in this."""
    dependencies, problem = _causes(solver, chain), solver.problem
    lines: dict[NormalizedName | None, list[RequirementLine]] = {}
    for line in (*problem.requirements, *problem.constraints):
        lines.setdefault(line.name, []).append(line)
    blamed = next(
        (dependency for dependency in dependencies if _is_ruled(solver, dependency)), None
    )
    changed = (
        n for n in dependencies if any(w.relaxed or w.guessed for w in lines.get(n.name, ()))
    )
    if not (blamed := blamed or next(changed, None)):
        return None
    # The anchor first, since the row follows it; then the least loosened, and the deepest.
    pinned = [n for n in dependencies[::-1] if any(map(_has_slack, lines.get(n.name, ())))]
    pinned.sort(
        key=lambda n: (
            n.name != problem.policy.anchor or n.parent is not None,
            max(w.relaxed for w in lines[n.name]),
        )
    )
    for dependency in dependencies:
        if (
            dependency.parent
            and _is_own_project(solver, dependency.parent)
            and named_version(dependency.specifier)
            and not pinned
        ):
            use = f"{dependency.name}{relaxed(dependency.specifier)}"
            why = f"{dependency}, which does not go with the stack"
            text = f"--adapt loosens that project's {dependency.text}"
            return _overriding(dependency.parent, dependency, use, text, why)
    if pinned:
        name = pinned[0].name
        return Fix(
            FixKind.RELAX,
            f"--adapt loosens your pin on {name}",
            name,
            _why(solver, pinned[0], blamed),
        )
    root = chain[0]
    unknown = len(dependencies) == 1 and not problem.policy.binding(root.name) and not root.exact
    if (
        unknown
        and all(line.guessed for line in lines[root.name])
        and not solver.candidates.files(root.name)
    ):
        why = f"the index has no {root.name} for this target"
        return Fix(FixKind.SKIP, f"--adapt skips {root.name}", root.name, why)
    return None


def _causes(solver: Solver, chain: Sequence[Dependency]) -> list[Dependency]:
    """Return a chain, and every need for which a release below it has died."""
    dependencies = list(dict.fromkeys(chain))
    for dependency in dependencies:  # grows as it is walked
        causes = (
            solver.incompatibilities.incompatible[c]
            for c in solver.incompatibilities.incompatible_for(dependency)
        )
        for cause in causes:
            if all((cause.key, cause.specifier) != (n.key, n.specifier) for n in dependencies):
                dependencies.append(cause)
    return dependencies


def _is_ruled(solver: Solver, dependency: Dependency) -> bool:
    problem, names = (
        solver.problem,
        (dependency.name, dependency.parent.name if dependency.parent else dependency.name),
    )
    stacked = any(problem.policy.binding(name) or problem.environment.kept(name) for name in names)
    return stacked or solver.finder.bounds.is_ruled(dependency.name)


def _why(solver: Solver, dependency: Dependency, blamed: Dependency) -> str:
    if kept := solver.problem.environment.kept(dependency.name):
        return f"the installed {kept} stays"
    if solver.problem.policy.binding(dependency.name) and dependency.parent is None:
        return "no row has that release"
    rules = [b.text for b in solver.finder.bounds.of(dependency.name) if b.cause is not Cause.USER]
    if dependency.parent or rules:
        return str(dependency) if dependency.parent else rules[0]
    return (
        f"{blamed}, which does not go with the stack"
        if blamed.parent
        else "that release cannot be had"
    )


def _has_slack(line: RequirementLine) -> bool:
    return line.url is None and (named_version(line.specifier) is not None or line.relaxed == 1)


def _is_own_project(solver: Solver, candidate: Candidate) -> bool:
    """A folder or repository that the user names is built here, so its needs are the user's."""
    what = candidate.distribution
    if isinstance(what, IndexFile):
        return what.kind in (FileKind.DIRECTORY, FileKind.GIT)
    was_built_here = not {"dir_info", "vcs_info"}.isdisjoint(what.direct_url or ())
    return was_built_here and what.name not in solver.problem.environment.stack


def _is_own_archive(candidate: Candidate) -> bool:
    file = candidate.file
    return file is not None and file.kind is FileKind.SDIST and file.direct is not None


def _would_do(solver: Solver, older: Candidate, dependency: Dependency) -> bool:
    finder = solver.finder
    held = any(line.name == older.name and line.guessed for line in solver.problem.constraints)
    return (
        finder.satisfies(dependency, older.distribution)
        and finder.within_bounds(older.name, older.version)
        and not held
    )


def _extras(dependency: Dependency) -> set[str]:
    try:
        return Requirement(dependency.text).extras
    except InvalidRequirement:  # an edge that the rules have worded
        return set()


def _overriding(parent: Candidate, dependency: Dependency, use: str, text: str, why: str) -> Fix:
    return Fix(
        FixKind.OVERRIDE,
        text,
        dependency.name,
        why,
        _override(parent, dependency, use),
        dependency.text,
    )


def _override(parent: Candidate, dependency: Dependency, use: str) -> str:
    return f"{parent.name}:{dependency.name}=>{use}" if use else f"{parent.name}:-{dependency.name}"
