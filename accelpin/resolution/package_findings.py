"""The notes, warnings and errors about each package of a solution."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, error, note, warning
from accelpin.models.target import Provenance
from accelpin.policy.rows import UNLISTED
from accelpin.policy.versions import base_of, is_exact
from accelpin.resolution.graph import Candidate, Dependency, DependencyKind, describe_chain
from accelpin.resolution.held_back import held_back
from accelpin.resolution.kernels import kernel_findings
from accelpin.resolution.messages import describe_platform, describe_row, describe_yanked
from accelpin.resolution.solver import Solution, Solver


class PackageFindings:
    """Reports where a chosen package differs from what pip alone would install."""

    def __init__(
        self, solver: Solver, solution: Solution, chosen: Mapping[NormalizedName, Candidate]
    ) -> None:
        self._solver = solver
        self._solution = solution
        self._problem = solver.problem
        self._policy = solver.problem.policy
        self._selected = solver.selected
        self._anchor = chosen.get(self._policy.anchor) if self._policy.anchor else None

    def about(self, candidate: Candidate, dependencies: Sequence[Dependency]) -> Iterator[Finding]:
        """Yield the findings for a candidate, given all `dependencies` on it."""
        solver = self._solver
        name = candidate.name
        file = candidate.file
        yield from _matched_by_base_version(candidate, dependencies)
        if name in solver.bounds.overridden_limits:
            yield solver.bounds.overridden_limits[name]
        if file is None:
            if self._problem.environment.kept(name):
                yield from self._kept_outside_row(candidate)
            elif solver.finder.should_upgrade(name):
                yield from held_back(solver, candidate, dependencies)
            return

        if all(dependency.kind is DependencyKind.COMPANION for dependency in dependencies):
            requirement = f"{dependencies[0].parent} requires {name} on this platform"
            message = f"{requirement}, although its metadata does not say so"
            yield note(Code.COMPANION, message, package=name)
        for rule in self._policy.advice(name):
            yield note(Code.ADVICE, f"{name}: {rule.reason}", package=name)
        if allowance := self._policy.user_allowance(name):
            yield warning(Code.ALLOWED, f"{name} is allowed by {allowance}", package=name)
        yield from self._about_file(candidate, file)
        metadata = solver.graph.metadata(candidate)
        yield from kernel_findings(self._problem, candidate, metadata, dependencies)
        if unlisted := self._why_unlisted(candidate):
            yield warning(Code.UNLISTED, unlisted, package=name)
        if self._problem.selection.require_hashes:
            yield from self._check_hash(candidate, file)
        if file.direct is None:
            yield from held_back(solver, candidate, dependencies)

    def _kept_outside_row(self, candidate: Candidate) -> Iterator[Finding]:
        name = candidate.name
        selected = self._selected
        if self._problem.environment.stack[name].provenance is not Provenance.VERIFIED:
            return
        fits = (
            name not in selected.row.members or selected.rank(name, candidate.version) is not None
        )
        if fits and self._anchor and name in self._policy.rules.stack.plugins:
            fits = selected.plugin_matches(self._anchor.version, name, candidate.version)
        if not fits:
            stack = describe_row(self._policy, selected.row)
            message = f"{candidate} does not match {stack}; it is kept"
            hint = "check --sdk, or pass --upgrade-stack to install the matching version"
            yield warning(Code.STACK_PROTECTED, message, package=name, hint=hint)

    def _about_file(self, candidate: Candidate, file: IndexFile) -> Iterator[Finding]:
        name = candidate.name
        if file.yanked is not None:
            yield warning(Code.YANKED, f"{candidate} {describe_yanked(file)}", package=name)
        is_from_index = not file.url.is_local and not file.direct
        if self._problem.selection.uploaded_before and is_from_index and not file.uploaded:
            message = (
                f"--uploaded-prior-to has no effect on the source {file.source}, "
                "which gives no upload times"
            )
            yield warning(Code.UNCHECKED, message)
        version = self._solver.graph.metadata(candidate).version
        if version != file.version:
            message = f"{file.filename} has the version {version} in its metadata"
            yield warning(Code.BAD_METADATA, message, package=name)
        if file.direct and self._policy.binding(name):
            message = f"{name} comes from {file.url.display}, as given by {file.direct.origin}"
            yield note(Code.SOURCE_MOVED, message, package=name)

    def _why_unlisted(self, candidate: Candidate) -> str | None:
        """Return a message if the rules do not list this version for the SDK and the row."""
        name = candidate.name
        policy = self._policy
        selected = self._selected
        if name == policy.anchor and selected.derived and policy.rules.rows:
            return (
                f"the rules do not list {candidate} for {describe_platform(policy, selected.sdk)}; "
                "the vendor's other packages are matched to it by their version labels"
            )
        if sdk := selected.other_sdk(name, candidate.version):
            return f"{candidate} is for SDK {sdk}, not {selected.sdk}"

        members = selected.row.members
        is_other_version = self._solver.candidates.rank(name, candidate.version) in (UNLISTED, None)
        is_only_in_other_rows = name in policy.row_members and name not in members
        if is_other_version or (is_only_in_other_rows and not selected.derived):
            listed = " or ".join(members.get(name, ())) or f"no {name}"
            stack = describe_row(policy, selected.row)
            return f"{candidate} is used, although the rules list {listed} for {stack}"
        return None

    def _check_hash(self, candidate: Candidate, file: IndexFile) -> Iterator[Finding]:
        """As in pip's hash-checking mode, every package must be pinned and have a hash."""
        name = candidate.name
        bounds = self._solver.bounds.from_user(name)
        is_pinned = file.direct or any(is_exact(bound.specifier) for bound in bounds)
        has_hash = name in self._solver.candidates.required_hashes or (file.direct and file.hash)
        if is_pinned and has_hash:
            return
        chain = self._solution.chain_to(candidate)
        algorithm, value = file.hash or ("sha256", "DIGEST")
        yield error(
            Code.HASH_REQUIRED,
            f"hashes are required, so {name} must be pinned with == and have a hash",
            *describe_chain(chain),
            origin=chain[0].origin,
            package=name,
            hint=f"write {name}=={candidate.version} --hash={algorithm}:{value}",
        )


def _matched_by_base_version(
    candidate: Candidate, dependencies: Sequence[Dependency]
) -> Iterator[Finding]:
    """Note each dependency that the candidate satisfies only as its base version."""
    for dependency in dependencies:
        if dependency.extra or dependency.specifier.contains(candidate.version, prereleases=True):
            continue
        message = f"{dependency}; {candidate} counts as {base_of(candidate.version)}"
        parent = dependency.parent
        are_both_installed = bool(parent and not parent.file and not candidate.file)
        finding = note(Code.BASE_RELEASE, message, package=candidate.name)
        yield replace(finding, is_repeat=are_both_installed)
