"""The dependency graph, built on demand from the user's requirements and from metadata."""

from __future__ import annotations

from packaging.utils import canonicalize_name

from accelpin.models.files import CoreMetadata
from accelpin.models.findings import Code, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ADAPT
from accelpin.models.target import InstalledPackage, Provenance
from accelpin.policy.rejections import Rejection, overridden
from accelpin.resolution.companions import Companions
from accelpin.resolution.factory import DependencyFactory, as_line
from accelpin.resolution.graph import (
    Candidate,
    Dependencies,
    Dependency,
    DependencyKind,
    RejectedDependency,
)
from accelpin.resolution.kernels import kernel_requirements
from accelpin.resolution.known_bounds import known_bounds
from accelpin.resolution.problem import Adaptation
from accelpin.resolution.unfit import describe_unavailable, is_unavailable


class DependencyGraph:
    """Reads each candidate's dependencies once. `known` has those that were read so far."""

    def __init__(self, factory: DependencyFactory) -> None:
        self.known: dict[Candidate, Dependencies] = {}
        self._factory = factory
        self._companions = Companions(factory)
        self._candidates = factory.finder.candidates
        self._problem = factory.finder.problem
        self._policy = self._problem.policy

    def prefetch_roots(self, *, with_vendor_packages: bool = False) -> None:
        """Start fetching for the user's requirements, before anything waits for an index.

        A vendor's package can be included once the row is known, which decides its version.
        """
        factory = self._factory
        if any(line.url for line in self._problem.requirements):
            return  # their dependencies may have URLs too, and `roots` has to read them first
        for line in self._problem.requirements:
            name = line.name
            if not name:
                continue
            extras = frozenset(map(canonicalize_name, line.extras))
            if not self._policy.binding(name):
                factory.prefetcher.guess(name, line.specifier, extras, parent=None)
            elif (
                with_vendor_packages
                and name not in factory.skipped_names
                and factory.decide(line, None) is None
            ):
                factory.prefetcher.fetch(name, line.specifier, extras)

    def roots(self) -> Dependencies:
        """Return the user's requirements as edges."""
        requirements = self._problem.requirements
        has_row = not self._factory.stop_at_anchor and bool(self._candidates.selected.row.members)
        self.prefetch_roots(with_vendor_packages=has_row)

        # URLs come first, because their files are then used for all other lines on those names.
        result = Dependencies()
        for line in self._problem.constraints:
            if line.url:
                constraint = Dependencies()  # it selects a file, but does not require it
                self._factory.add(constraint, line, None)
                result.rejected += constraint.rejected
        distinct: dict[object, RequirementLine] = {}
        for line in requirements:
            distinct.setdefault((line.name, str(line.specifier), line.extras, line.url), line)
        for line in sorted(distinct.values(), key=lambda line: line.url is None):
            self._factory.add(result, line, None)
            if line.url:
                self._note_urls_below(line)
        return result

    def _note_urls_below(self, line: RequirementLine) -> None:
        file = self._factory.finder.user_files.get(line.name) if line.name else None
        if file is None:
            return
        metadata = self._problem.repository.metadata(file)
        for extra in ("", *map(canonicalize_name, line.extras)):
            self._factory.prefetcher.note_urls(self._policy.dependencies(metadata, extra))

    def dependencies_of(self, candidate: Candidate) -> Dependencies | None:
        """Return a candidate's dependencies, or None if its metadata shows it to be unusable."""
        if candidate.file and not self._candidates.is_usable(candidate.file):
            return None
        if candidate not in self.known:
            self.known[candidate] = self._read(candidate)
        return self.known[candidate]

    def metadata(self, candidate: Candidate) -> CoreMetadata:
        """Return the metadata of a file or an installed package."""
        distribution = candidate.distribution
        if isinstance(distribution, InstalledPackage):
            return distribution.metadata
        return self._problem.repository.metadata(distribution)

    def has_rejected_dependency(self, candidate: Candidate) -> bool:
        """Whether the rules reject one of its requirements. No index is asked about those."""
        for requirement in self._policy.dependencies(self.metadata(candidate), candidate.extra):
            decision = self._factory.decide(as_line(requirement, candidate), candidate)
            if isinstance(decision, Rejection):
                return True
        return False

    def _read(self, candidate: Candidate) -> Dependencies:
        result = Dependencies()
        name = candidate.name
        metadata = self.metadata(candidate)
        is_kept = self._problem.environment.kept(name) is not None
        if candidate.extra:
            result.accepted.append(Dependency(name, name, candidate, exact=candidate.distribution))
            if candidate.extra not in metadata.extras:
                message = f"{name} {candidate.version} has no extra named {candidate.extra}"
                result.findings.append(warning(Code.UNKNOWN_EXTRA, message, package=name))
                return result
        if self._problem.selection.no_deps or (is_kept and self._problem.for_build):
            return result

        requirements, invalid = requirements_of(metadata, self._policy.markers, candidate.extra)
        for text in invalid:
            message = f"{candidate} has the invalid requirement {text!r}, which is ignored"
            result.findings.append(warning(Code.BAD_METADATA, message, package=name))
        self._factory.prefetcher.note_urls(requirements)
        kernels = kernel_requirements(self._problem, candidate, metadata)
        for requirement_for_gpu in kernels:
            self._factory.add(result, as_line(requirement_for_gpu, candidate), candidate)
        for declared in requirements:
            requirement, rule = self._policy.overridden(name, declared)
            if rule and rule.id != ADAPT:  # --adapt reports its own changes
                original = f"{candidate} requires {format_requirement(declared)}"
                package = canonicalize_name(declared.name)
                result.findings.append(overridden(original, requirement, rule, package=package))
            if requirement is None:
                continue
            line = as_line(requirement, candidate)
            if is_kept:
                self._add_for_kept(result, line, candidate)
            else:
                self._factory.add(result, line, candidate)
        if not candidate.extra:
            self._companions.add(result, candidate)
        if self._problem.adaptation and not is_kept:
            self._add_known_bounds(result, candidate, self._problem.adaptation)
            self._reject_unavailable(result)
        return result

    def _add_known_bounds(
        self, result: Dependencies, candidate: Candidate, adaptation: Adaptation
    ) -> None:
        names = {name for parent, name in adaptation.enforced if parent == candidate.name}
        if candidate.extra or not names:
            return
        for bound in known_bounds(self._problem, candidate, self.metadata(candidate)):
            if bound.name in names:
                line = as_line(bound.requirement, candidate)
                self._factory.add(result, line, candidate, kind=DependencyKind.KNOWN)

    def _reject_unavailable(self, result: Dependencies) -> None:
        """Set aside each dependency that has no version at all for the target.

        In the search it would lead to an old parent, from before the dependency was added.
        """
        for dependency in list(result.accepted):
            if dependency.name in self._factory.prefetcher.direct_names:
                continue
            if is_unavailable(self._factory.finder, dependency):
                result.accepted.remove(dependency)
                reason = describe_unavailable(self._problem, dependency.name)
                rejection = Rejection(Code.NO_SOLUTION, reason)
                result.rejected.append(
                    RejectedDependency(dependency, rejection, is_unavailable=True)
                )

    def _add_for_kept(self, result: Dependencies, line: RequirementLine, parent: Candidate) -> None:
        """A vendor's image often works with other versions than its packages declare: keep them."""
        assert line.name
        environment = self._problem.environment
        installed = environment.usable(line.name)
        if (
            installed
            and environment.stack[parent.name].provenance is Provenance.UNKNOWN
            and not self._problem.admits(line.name, line.specifier, installed.version)
        ):
            message = f"{parent} requires {line.text}, which is ignored: {installed} is installed"
            result.findings.append(warning(Code.EDGE_DROPPED, message, package=line.name))
        else:
            self._factory.add_if_possible(result, line, parent)
