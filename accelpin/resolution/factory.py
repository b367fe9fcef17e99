"""Turn one requirement into edges of the graph. The user's and a package's pass the same rules."""

from __future__ import annotations

from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.errors import OperationError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Origin, note, warning
from accelpin.models.metadata import format_requirement
from accelpin.models.requirements import RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.policy.evaluator import Decision, Drop, Redirect
from accelpin.policy.rejections import Rejection
from accelpin.policy.versions import specifier_of
from accelpin.resolution import availability, direct
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import (
    Candidate,
    Dependencies,
    Dependency,
    DependencyKind,
    RejectedDependency,
)
from accelpin.resolution.prefetch import Prefetcher


class AnchorRequired(Exception):
    """Something requires the anchor, so a row has to be chosen before the search can go on."""


class DependencyFactory:
    """Asks the evaluator about each requirement, and accepts, drops, redirects or rejects it."""

    def __init__(self, finder: CandidateFinder, *, stop_at_anchor: bool) -> None:
        self.finder = finder
        self.stop_at_anchor = stop_at_anchor
        self.prefetcher = Prefetcher(finder)
        self.url_files: dict[NormalizedName, set[IndexFile]] = {}  # from anyone's URLs and paths
        # Requirements on these are left out. The solver adds names that have an error already.
        self.skipped_names = set(finder.problem.assumed_present)
        self._candidates = finder.candidates
        self._policy = finder.problem.policy
        self._environment = finder.problem.environment

    def decide(self, line: RequirementLine, parent: Candidate | None) -> Decision:
        """Return the evaluator's decision on a requirement. No index is asked."""
        decision = self._candidates.evaluator.line(line, parent.name if parent else None)
        project = self.finder.problem.project
        if decision or not (project and line.name) or self._is_users_own(line, parent):
            return decision
        if rejection := project.rejection(line.name):
            return rejection
        source = project.direct(line.name)
        return (
            self._candidates.evaluator.line(source, parent.name if parent else None)
            if source
            else None
        )

    def _is_users_own(self, line: RequirementLine, parent: Candidate | None) -> bool:
        """Whether the user's own URL or path, or a kept package, decides in place of a project."""
        assert line.name
        if line.url and parent is None:
            return True
        return line.name in self.finder.user_files or self._environment.kept(line.name) is not None

    def _with_project_source(
        self, line: RequirementLine, parent: Candidate | None
    ) -> RequirementLine:
        """Give a requirement the URL or path that a project's tables have for its name."""
        assert line.name
        project = self.finder.problem.project
        source = project.direct(line.name) if project else None
        if source is None or (line.url and parent is None) or self._environment.kept(line.name):
            return line
        user_file = self.finder.user_files.get(line.name)
        if user_file and user_file.direct:
            return user_file.direct
        return source

    def add(
        self,
        result: Dependencies,
        line: RequirementLine,
        parent: Candidate | None,
        *,
        kind: DependencyKind = DependencyKind.DECLARED,
    ) -> None:
        """Add a requirement to `result`: as edges, as a rejection, or only as a finding."""
        name = line.name
        assert name
        if name in self.skipped_names:
            return
        dependency = Dependency(
            name, line.text, parent, line=line, specifier=specifier_of(line), kind=kind
        )
        decision = self.decide(line, parent)
        if isinstance(decision, Rejection):
            result.rejected.append(RejectedDependency(dependency, decision))
        elif isinstance(decision, Drop):
            message = f"{dependency}, which is left out: {decision.reason}"
            result.findings.append(
                note(Code.EDGE_DROPPED, message, package=name, hint=decision.hint)
            )
        elif isinstance(decision, Redirect):
            provider = decision.provider
            finding = note(Code.PROVIDED, f"{dependency}, which {provider} provides", package=name)
            is_installed = self._environment.kept(provider) is not None
            result.findings.append(replace(finding, is_repeat=is_installed))
            text = f"{line.text} (provided by {provider})"
            self.add(result, RequirementLine(provider, text, line.origin), parent, kind=kind)
        else:
            self._add_allowed(result, dependency, line)

    def add_if_possible(
        self,
        result: Dependencies,
        line: RequirementLine,
        parent: Candidate,
        *,
        kind: DependencyKind = DependencyKind.DECLARED,
    ) -> None:
        """Like `add`, but only warn if it cannot be met: a kept package stays in any case."""
        assert line.name
        trial = Dependencies()
        try:
            self.add(trial, line, parent, kind=kind)
            reason = self._why_unmet(trial)
        except OperationError as exc:
            if not self._policy.binding(line.name):
                raise
            reason = exc.findings[0].message  # a kept stack must work without the vendor's index
        if reason is None:
            result.accepted += trial.accepted
            result.findings += trial.findings
        else:
            message = f"{kind.describe(parent, line.text)}, which is ignored: {reason}"
            result.findings.append(warning(Code.EDGE_DROPPED, message, package=line.name))

    def _why_unmet(self, dependencies: Dependencies) -> str | None:
        if dependencies.rejected:
            return dependencies.rejected[0].rejection.reason
        if not all(map(self.finder.has_match, dependencies.accepted)):
            return "no matching version was found"
        return None

    def _add_allowed(
        self, result: Dependencies, dependency: Dependency, line: RequirementLine
    ) -> None:
        """Add a requirement whose text the rules allow. Its URL or its source may still fail."""
        name = dependency.name
        if self.stop_at_anchor and name == self._policy.anchor:
            raise AnchorRequired
        extras = frozenset(map(canonicalize_name, line.extras))
        kept = self._environment.kept(name)
        source = self._with_project_source(line, dependency.parent)
        if source.url and not (kept and direct.is_installed_from(kept, source.url)):
            from_user = dependency.parent is None or source is not line
            located = self._locate(source, source.url, from_user=from_user)
            if isinstance(located, Rejection):
                result.rejected.append(RejectedDependency(dependency, located))
                return
            dependency = replace(dependency, exact=located)
            # A source replaces the version that its own project asks for, but nobody else's.
            parent_file = dependency.parent.file if dependency.parent else None
            if line.url or (parent_file and parent_file.kind in (FileKind.DIRECTORY, FileKind.GIT)):
                dependency = replace(dependency, specifier=SpecifierSet())
        elif self._policy.binding(name) and not self._has_any_build(dependency):
            result.rejected.append(availability.reject_unavailable(self.finder, dependency))
            return
        else:
            self.prefetcher.fetch(name, dependency.specifier, extras)
        result.accepted.append(dependency)
        for extra in sorted(extras):
            result.accepted.append(replace(dependency, extra=extra))

    def _locate(
        self, line: RequirementLine, url: SafeUrl, *, from_user: bool
    ) -> IndexFile | Rejection:
        """Return the file at a requirement's URL, or why it may not be used."""
        name = line.name
        assert name
        user_file = self.finder.user_files.get(name)
        if user_file and user_file.url == url:
            return user_file
        if kept := self._environment.kept(name):
            return direct.replaces_kept(kept)
        if rejection := direct.check_source(self._candidates, name, url, from_user=from_user):
            return rejection
        file = self.finder.problem.repository.locate(line)
        if rejection := direct.check_file(self._candidates, file):
            return rejection
        self.url_files.setdefault(name, set()).add(file)
        if from_user:
            self.finder.user_files.setdefault(name, file)
        return file

    def _has_any_build(self, dependency: Dependency) -> bool:
        """Whether a vendor's package is available for this row, in any version."""
        finder = self.finder
        name = dependency.name
        if self._environment.kept(name) or name in finder.user_files:
            return True
        if finder.has_match(dependency) or finder.installed(name):
            return True
        return any(map(self._candidates.is_usable, self._candidates.files(name)))


def as_line(requirement: Requirement, parent: Candidate) -> RequirementLine:
    """Give a candidate's requirement the same form as one of the user's."""
    return RequirementLine(
        canonicalize_name(requirement.name),
        format_requirement(requirement),
        Origin(str(parent)),
        specifier=requirement.specifier,
        extras=frozenset(requirement.extras),
        url=SafeUrl.parse(requirement.url) if requirement.url else None,
    )
