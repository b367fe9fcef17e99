"""Dependencies inside the stack that no metadata declares, such as torch-musa for torch."""

from __future__ import annotations

from dataclasses import replace

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.findings import Code, Finding, Origin, warning
from accelpin.models.requirements import RequirementLine
from accelpin.models.target import Provenance
from accelpin.resolution.factory import DependencyFactory, as_line
from accelpin.resolution.graph import Candidate, Dependencies, Dependency, DependencyKind


class Companions:
    """Adds the dependencies that the platform's rules know of."""

    def __init__(self, factory: DependencyFactory) -> None:
        self._factory = factory
        self._finder = factory.finder
        self._policy = factory.finder.problem.policy
        self._environment = factory.finder.problem.environment
        self._stack = self._policy.rules.stack

    def add(self, result: Dependencies, candidate: Candidate) -> None:
        """Add a candidate's companions to `result`, which has its declared dependencies."""
        for requirement in self._policy.companions(candidate.name):
            self._add_companion(result, as_line(requirement, candidate), candidate)
        if candidate.name == self._stack.anchor and candidate.file:
            self._add_replacements(result, candidate)

    def _add_companion(
        self, result: Dependencies, line: RequirementLine, parent: Candidate
    ) -> None:
        name = line.name
        assert name
        # A declared plugin is added again, to restrict it to the versions that match the anchor.
        is_declared = any(dependency.name == name for dependency in result.accepted)
        if is_declared and name not in self._stack.plugins:
            return

        added = Dependencies()
        if not self._environment.kept(parent.name):
            self._factory.add(added, line, parent, kind=DependencyKind.COMPANION)
        elif self._may_join_kept(name, parent):
            self._factory.add_if_possible(added, line, parent, kind=DependencyKind.COMPANION)
        else:
            added.findings.append(_not_added(name, parent))
        result.accepted += [self._matching_anchor(d, parent) for d in added.accepted]
        result.rejected += added.rejected
        result.findings += added.findings

    def _may_join_kept(self, name: NormalizedName, parent: Candidate) -> bool:
        """A package is not added beside a build of unknown origin, unless the user asks for it."""
        if self._environment.stack[parent.name].provenance is Provenance.VERIFIED:
            return True
        return self._environment.usable(name) is not None or name in self._finder.requested

    def _add_replacements(self, result: Dependencies, anchor: Candidate) -> None:
        """With a new anchor, resolve again the installed packages that were built for the old."""
        policy = self._policy
        declared = {dependency.name for dependency in result.accepted}
        for name in sorted(self._environment.stack):
            if name not in declared and policy.conflicting_names(name) & declared:
                continue  # the new anchor depends on another distribution of the same module
            is_row_member = not policy.row_members.isdisjoint((name, *policy.providers(name)))
            is_added_already = name == anchor.name or name in self._stack.plugins
            if is_row_member and not is_added_already and not self._environment.kept(name):
                line = RequirementLine(name, name, Origin(name))
                self._factory.add_if_possible(result, line, anchor, kind=DependencyKind.REPLACEMENT)

    def _matching_anchor(self, dependency: Dependency, parent: Candidate) -> Dependency:
        """Restrict the anchor's dependency on a plugin to the versions that work with it."""
        name = dependency.name
        if name not in self._stack.plugins or parent.name != self._stack.anchor:
            return dependency
        if self._environment.kept(name) and self._environment.kept(parent.name):
            return dependency
        selected = self._finder.candidates.selected
        versions = {
            v for v in self._versions(name) if selected.plugin_matches(parent.version, name, v)
        }
        # Prefer the anchor's own post-release, unless the plugin's post number selects an SDK.
        same_number = {version for version in versions if version.public == parent.version.public}
        if same_number and name not in self._stack.exact:
            versions = same_number
        return replace(
            dependency, text=f"a matching {name}", versions=frozenset(versions), match_cache={}
        )

    def _versions(self, name: NormalizedName) -> set[Version]:
        """Return the versions of a plugin that the resolver can choose from."""
        fixed = self._environment.kept(name) or self._finder.user_files.get(name)
        if fixed:
            versions = {fixed.version}
        else:
            versions = {file.version for file in self._finder.candidates.files(name)}
        if installed := self._finder.installed(name):
            versions.add(installed.version)
        return versions


def _not_added(name: NormalizedName, parent: Candidate) -> Finding:
    return warning(
        Code.COMPANION,
        f"{name} is not installed, and is not added to {parent}",
        package=name,
        hint=f"the origin of that build is unknown; if it needs {name}, add it to the requirements",
    )
