"""Turn a failed search into errors, each with the chain that starts at a user's requirement.

There are three kinds: a requirement that a rule rejects, one that no candidate can satisfy, and
several that can each be satisfied, but not together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.errors import AccelpinError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Finding, error
from accelpin.policy import rejections
from accelpin.resolution import availability, fixes
from accelpin.resolution.graph import Candidate, Dependency, RejectedDependency, describe_chain
from accelpin.resolution.messages import describe_versions, describe_yanked, join_hints
from accelpin.resolution.provider import UNUSABLE
from accelpin.resolution.solver import Conflict, Solution, Solver
from accelpin.resolution.unmet import why_unmet

_MAX_OLDER_VERSIONS = 8  # how far to look for a version without a denied dependency
_MAX_CHAINS = 8
_MAX_NAMES = 3


def describe_failure(solver: Solver, outcome: Solution | Conflict) -> list[Finding]:
    """Return every error of a search, in the order of the user's lines."""
    errors = [
        _rejected_error(solver, [rejected.dependency], [rejected])
        for rejected in solver.roots.rejected
    ]
    if isinstance(outcome, Solution):
        for candidate in outcome.reached:
            for group in _group_denied(solver.graph.known[candidate].rejected):
                errors.append(_rejected_error(solver, outcome.chain(group[0].dependency), group))
    elif outcome.is_proof:
        errors.append(_proved_error(solver, outcome.dependencies))
    else:
        errors.append(_conflict_error(solver, outcome.dependencies))
    # One error for each name, about its first requirement.
    first_roots = {root.name: root for root in reversed(solver.unsatisfiable)}
    errors += [_unsatisfiable_error(solver, [root]) for root in first_roots.values()]
    return sorted(errors, key=_position)


def _position(finding: Finding) -> tuple[str, int]:
    if finding.origin is None:
        return "", 0
    return finding.origin.file, finding.origin.line or 0


def _headline(solver: Solver, root: Dependency) -> str:
    return f"{root.name} cannot be installed on {solver.problem.policy.platform}"


def _group_denied(all_rejected: Sequence[RejectedDependency]) -> Iterator[list[RejectedDependency]]:
    """A package often has many nvidia-* dependencies. They share one error."""
    denied = []
    for rejected in all_rejected:
        if rejected.rejection.code is Code.DENIED_DEPENDENCY:
            denied.append(rejected)
        else:
            yield [rejected]
    if denied:
        yield denied


def _rejected_error(
    solver: Solver, chain: Sequence[Dependency], group: Sequence[RejectedDependency]
) -> Finding:
    """Report dependencies that a rule rejects. `chain` leads to the first of them."""
    rejected = group[0]
    rejection = rejected.rejection
    dependency = rejected.dependency
    details = describe_chain(chain)
    if len(group) > 1:
        details[-1] += f", and {len(group) - 1} more denied packages"
    details += [rejection.reason, *rejected.details]
    if rejection.code is Code.FOREIGN_BUILD and not rejected.row_specific:
        details += _vendor_versions(solver, dependency)

    hint = rejection.hint
    if len(group) > 1 and dependency.parent:
        denied = {each.dependency.name: each.rejection for each in group}
        hint = rejections.hint_for_group(solver.problem.policy, dependency.parent.name, denied)
    older = None
    if dependency.parent and rejection.code is Code.DENIED_DEPENDENCY:
        older = _older_without_denied(solver, dependency.parent)
    if older:
        hint = f"{older} does not require it: use {older.name}=={older.version}; or {hint}"
    finding = error(
        rejection.code,
        _headline(solver, chain[0]),
        *details,
        origin=chain[0].origin,
        package=dependency.name,
        hint=hint,
    )
    fix = fixes.for_rejection(solver, chain, rejected, older=older)
    return replace(finding, fix=fix, rule=rejection.rule)


def _vendor_versions(solver: Solver, dependency: Dependency) -> list[str]:
    if not solver.problem.policy.binding(dependency.name):
        return []
    try:
        return [availability.describe_available(solver.candidates, dependency.name)]
    except AccelpinError:
        return []  # the rejection is the error to report, even if the source fails too


def _older_without_denied(solver: Solver, parent: Candidate) -> Candidate | None:
    """Return a slightly older wheel of `parent` that has no rejected dependency."""
    if parent.file is None or parent.file.direct:
        return None
    best_wheels: dict[Version, IndexFile] = {}
    for file in solver.candidates.files(parent.name):
        is_regular = file.yanked is None and not file.version.is_prerelease
        if file.kind is FileKind.WHEEL and is_regular and file.version < parent.version:
            best_wheels.setdefault(file.version, file)
    try:
        for version in sorted(best_wheels, reverse=True)[:_MAX_OLDER_VERSIONS]:
            file = best_wheels[version]
            older = solver.finder.candidate(file, parent.extra)
            is_usable = solver.candidates.is_usable(file)
            if is_usable and not solver.graph.has_rejected_dependency(older):
                return older
    except AccelpinError:
        return None  # only a hint is lost
    return None


def _unsatisfiable_error(solver: Solver, chain: Sequence[Dependency]) -> Finding:
    """Follow the incompatibilities from the end of `chain` to a dependency with no candidate."""
    root = chain[0]
    dependency = chain[-1]
    details = describe_chain(chain)
    while incompatible := solver.incompatibilities.incompatible_for(dependency):
        best, *others = incompatible
        dependency = solver.incompatibilities.causes[best]
        details += describe_chain([dependency])
        details += _describe_other_versions(solver, others, dependency)

    reason = why_unmet(solver, dependency, root)
    details += reason.details
    details += [f"{root.name}: {rule.reason}" for rule in solver.problem.policy.advice(root.name)]
    finding = error(
        reason.code,
        _headline(solver, root),
        *details,
        origin=root.origin,
        package=dependency.name,
        hint=reason.hint,
    )
    return _with_fix(solver, finding, chain)


def _describe_other_versions(
    solver: Solver, others: Sequence[Candidate], cause: Dependency
) -> Iterator[str]:
    """Summarize why the other versions fail, after the best one has failed on `cause`."""
    if not others:
        return
    name = others[0].name
    causes = solver.incompatibilities.causes
    same_cause = {other.version for other in others if causes[other].name == cause.name}
    other_cause = {other.version for other in others} - same_cause
    if same_cause:
        yield f"({name} {describe_versions(same_cause)}: also excluded because of {cause.name})"
    if other_cause:
        yield f"({name} {describe_versions(other_cause)}: excluded because of other dependencies)"


def _conflict_error(solver: Solver, causes: Sequence[Dependency]) -> Finding:
    """Report the dependencies that resolvelib could not satisfy together."""
    incompatibilities = solver.incompatibilities
    if not causes:
        message = "the resolver stopped after trying too many combinations of versions"
        hint = "give lower bounds for the large packages, to narrow the search"
        return error(Code.NO_SOLUTION, message, hint=hint)
    dependencies = [dependency for dependency in causes if dependency.name != UNUSABLE]
    if not dependencies:
        dependencies = [incompatibilities.chain(causes[0])[-2]]  # it led to the unusable file
    for dependency in dependencies:
        if _has_only_incompatible(solver, dependency):
            return _unsatisfiable_error(solver, incompatibilities.chain(dependency))

    chains = [incompatibilities.chain(dependency) for dependency in _one_per_parent(dependencies)]
    details = [line for chain in chains[:_MAX_CHAINS] for line in describe_chain(chain)]
    by_name = {dependency.name: dependency for dependency in dependencies}
    steps = [dependency for chain in chains for dependency in chain]
    return _no_version_error(solver, by_name, details, steps)


def _proved_error(solver: Solver, dependencies: Sequence[Dependency]) -> Finding:
    """Report a conflict that a learning search has found."""
    from accelpin.resolution.proofs import Proof  # few searches need it

    proof = Proof(solver.finder, dependencies)
    last_on = {dependency.name: dependency for dependency in proof.newest}
    by_name = {name: last_on[name] for name in proof.contested}
    details = proof.lines()
    for dependency in proof.unmatched[:_MAX_NAMES]:
        details += why_unmet(solver, dependency, root=proof.newest[0]).details
    for name in last_on:  # a bound on any package on the way may have excluded what would work
        details += [bound.description for bound in solver.bounds.of(name)]
    return _no_version_error(solver, by_name, details, proof.newest)


def _no_version_error(
    solver: Solver,
    by_name: Mapping[NormalizedName, Dependency],
    details: list[str],
    steps: Sequence[Dependency],
) -> Finding:
    """Report the packages that have no version left. `steps` start at a user's requirement."""
    hint = "loosen one of these requirements, or remove it"
    for name, dependency in by_name.items():
        details += [bound.description for bound in solver.bounds.of(name)]
        details += availability.describe_row_versions(solver.candidates, name)
        file = _ineligible_match(solver, dependency)
        if file and file.yanked is not None:
            details.append(f"{name} {file.version} {describe_yanked(file)}")
            hint = f"to install it anyway, pin {name}=={file.version}"
        elif file:
            details.append(f"{name} {file.version} is a pre-release")
            hint = f"to allow its pre-releases, pass --all-releases {name}"
    names = list(by_name)
    finding = error(
        Code.NO_SOLUTION,
        f"no version of {' or '.join(names[:_MAX_NAMES])} satisfies every requirement",
        *dict.fromkeys(details),
        origin=steps[0].origin,
        package=names[0],
        hint=hint,
    )
    return _with_fix(solver, finding, steps)


def _has_only_incompatible(solver: Solver, dependency: Dependency) -> bool:
    """Whether every match is incompatible, apart from yanked files and pre-releases.

    Those kept the dependency viable during the search, but the incompatibilities are the reason.
    """
    incompatibilities = solver.incompatibilities
    if not incompatibilities.incompatible_for(dependency):
        return False
    matches = solver.finder.find(dependency.name, [dependency])
    return not any(incompatibilities.is_viable(match, dependency.extra) for match in matches)


def _one_per_parent(dependencies: Sequence[Dependency]) -> list[Dependency]:
    """Of the many versions of a parent that were tried, show only the first, the newest."""
    first: dict[object, Dependency] = {}
    for dependency in reversed(dependencies):
        parent = dependency.parent
        key = (dependency.name, parent.name) if parent else dependency
        first[key] = dependency
    return list(reversed(first.values()))


def _ineligible_match(solver: Solver, dependency: Dependency) -> IndexFile | None:
    """Return a yanked file or a pre-release, if nothing else matches."""
    if solver.finder.has_match(dependency):
        return None
    for match in solver.finder.all_matches(dependency):
        if isinstance(match, IndexFile):
            return match
    return None


def _with_fix(solver: Solver, finding: Finding, chain: Sequence[Dependency]) -> Finding:
    hint = join_hints(finding.hint, fixes.unpack_hint(solver, chain))
    return replace(finding, hint=hint, fix=fixes.for_conflict(solver, chain))
