"""Requirements → edges. Each passes the rules here, the user's lines and dependencies alike."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.errors import OperationError
from accelpin.models.files import CoreMetadata, IndexFile
from accelpin.models.findings import Code, Origin, note, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ADAPT
from accelpin.models.target import InstalledPackage, Provenance
from accelpin.models.urls import SafeUrl
from accelpin.policy.evaluator import Decision, Drop, Redirect
from accelpin.policy.rejections import Rejection, overridden
from accelpin.policy.versions import specifier_of
from accelpin.resolution import availability, direct
from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import (
    BRINGS,
    Candidate,
    Dependencies,
    Dependency,
    RejectedDependency,
)
from accelpin.resolution.prefetch import Prefetcher


class AnchorNeeded(Exception):
    """The stack is part of the result after all, so a row has to be chosen first."""


class DependencyGraph:
    def __init__(self, finder: CandidateFinder, watch_anchor: bool) -> None:
        self._finder = finder
        self._candidates = finder.candidates
        self._problem = finder.problem
        self._policy = finder.problem.policy
        self._watch_anchor = watch_anchor
        self.prefetcher = Prefetcher(finder)
        self.known: dict[Candidate, Dependencies] = {}
        # Not followed. That includes a name whose line has failed: more would be noise.
        self.muted = set(self._problem.assumed_present)
        self.located: dict[NormalizedName, set[IndexFile]] = {}

    def look_ahead(self, pinned: bool = False) -> None:
        """Start fetching for the user's lines, before anything blocks.

        The `pinned` ones can follow once the row is known, and with it their source and release.
        """
        elsewhere = {line.name for line in self._problem.constraints if line.url}
        for line in self._problem.requirements:
            if line.name and not line.url and line.name not in elsewhere:
                extras = frozenset(map(canonicalize_name, line.extras))
                if not self._policy.binding(line.name):
                    self.prefetcher.guess(line.name, line.specifier, extras, None)
                elif pinned and line.name not in self.muted and not self._decide(line, None):
                    self.prefetcher.want(line.name, line.specifier, extras)

    def roots(self) -> Dependencies:
        """Return the edges of the request. URLs go first: they decide for all other lines."""
        out = Dependencies()
        has_row = not self._watch_anchor and bool(self._candidates.selected.row.members)
        self.look_ahead(pinned=has_row and not any(line.url for line in self._problem.requirements))
        for line in (line for line in self._problem.constraints if line.url):
            self._link(held := Dependencies(), line, None)
            out.rejected += held.rejected
        distinct: dict[object, RequirementLine] = {}
        for line in self._problem.requirements:
            distinct.setdefault((line.name, str(line.specifier), line.extras, line.url), line)
        for line in sorted(distinct.values(), key=lambda line: line.url is None):
            self._link(out, line, None)
        return out

    def of(self, candidate: Candidate) -> Dependencies | None:
        """Return a candidate's edges, or None if its file turns out to be unusable."""
        if candidate.file and not self._candidates.is_usable(candidate.file):
            return None
        if candidate not in self.known:
            self.known[candidate] = self._dependencies(candidate)
        return self.known[candidate]

    def metadata(self, candidate: Candidate) -> CoreMetadata:
        what = candidate.distribution
        return (
            what.metadata
            if isinstance(what, InstalledPackage)
            else self._problem.repository.metadata(what)
        )

    def is_denied(self, candidate: Candidate) -> bool:
        """Whether a candidate needs a denied package. Unlike `of`, this asks no index."""
        requirements = self._policy.dependencies(self.metadata(candidate), candidate.extra)
        lines = (_as_line(requirement, candidate) for requirement in requirements)
        return any(isinstance(self._decide(line, candidate), Rejection) for line in lines)

    def _decide(self, line: RequirementLine, parent: Candidate | None) -> Decision:
        return self._candidates.evaluator.line(line, parent.name if parent else None)

    def _dependencies(self, candidate: Candidate) -> Dependencies:
        out, name, metadata = Dependencies(), candidate.name, self.metadata(candidate)
        kept = self._problem.environment.kept(name) is not None
        if candidate.extra:
            out.dependencies.append(Dependency(name, name, candidate, exact=candidate.distribution))
            if candidate.extra not in metadata.extras:
                message = f"{name} {candidate.version} has no extra named {candidate.extra}"
                out.findings.append(warning(Code.UNKNOWN_EXTRA, message, package=name))
                return out
        if self._problem.selection.no_deps or (kept and self._problem.for_build):
            return out
        requirements, invalid = requirements_of(metadata, self._policy.markers, candidate.extra)
        for line in invalid:
            message = f"{candidate} has the invalid requirement {line!r}, which is ignored"
            out.findings.append(warning(Code.BAD_METADATA, message, package=name))
        for declared in requirements:
            requirement, rule = self._policy.overridden(name, declared)
            if rule and rule.id != ADAPT:  # which has its own table
                what = f"{candidate} needs {format_requirement(declared)}"
                out.findings.append(
                    overridden(what, requirement, rule, canonicalize_name(declared.name))
                )
            if requirement:
                link = self._link_kept if kept else self._link
                link(out, _as_line(requirement, candidate), candidate)
        if not candidate.extra:
            self._add_companions(out, candidate, kept)
        return out

    def _link(
        self,
        out: Dependencies,
        line: RequirementLine,
        parent: Candidate | None,
        verb: str = "needs",
    ) -> None:
        assert line.name
        if line.name in self.muted:
            return
        name, extras = line.name, frozenset(map(canonicalize_name, line.extras))
        dependency = Dependency(
            name, line.text, parent, line.origin, "", specifier_of(line), verb=verb
        )
        decision = self._decide(line, parent)
        if isinstance(decision, Rejection):
            out.rejected.append(RejectedDependency(dependency, decision))
        elif isinstance(decision, Drop):
            message = f"{dependency}, which is left out: {decision.reason}"
            out.findings.append(note(Code.EDGE_DROPPED, message, package=name))
        elif isinstance(decision, Redirect):
            message = f"{dependency}, which {decision.provider} provides"
            finding = note(Code.PROVIDED, message, package=name)
            is_installed = self._problem.environment.kept(decision.provider) is not None
            out.findings.append(replace(finding, is_repeat=is_installed))
            text = f"{line.text} (here: {decision.provider})"
            self._link(out, RequirementLine(decision.provider, text, line.origin), parent, verb)
        else:
            self._add(out, dependency, line, extras)

    def _add(
        self,
        out: Dependencies,
        dependency: Dependency,
        line: RequirementLine,
        extras: frozenset[str],
    ) -> None:
        name, kept = dependency.name, self._problem.environment.kept(dependency.name)
        if name == self._policy.anchor and self._watch_anchor:
            raise AnchorNeeded
        if line.url and not (kept and direct.is_from(kept, line.url)):
            located = self._locate(line, line.url, own=dependency.parent is None)
            if isinstance(located, Rejection):
                out.rejected.append(RejectedDependency(dependency, located))
                return
            dependency = replace(dependency, exact=located, specifier=SpecifierSet())
        elif self._policy.binding(name) and not self._is_stocked(dependency):
            out.rejected.append(availability.not_stocked(self._finder, dependency))
            return
        else:
            self.prefetcher.want(name, dependency.specifier, extras)
        out.dependencies += [
            dependency,
            *(replace(dependency, extra=extra) for extra in sorted(extras)),
        ]

    def _locate(self, line: RequirementLine, url: SafeUrl, own: bool) -> IndexFile | Rejection:
        assert line.name
        chosen = self._finder.direct.get(line.name)
        if chosen and chosen.url == url:
            return chosen
        if rejection := direct.check_place(self._candidates, line.name, url, own):
            return rejection
        file = self._problem.repository.locate(line)
        if rejection := direct.check_file(self._candidates, file):
            return rejection
        self.located.setdefault(line.name, set()).add(file)
        if own:
            self._finder.direct.setdefault(line.name, file)
        return file

    def _is_stocked(self, dependency: Dependency) -> bool:
        """Whether the row has any build of a pinned package, wanted or not."""
        finder, name = self._finder, dependency.name
        if self._problem.environment.kept(name) or name in finder.direct:
            return True
        if next(finder.find(name, [dependency]), None) or finder.installed(name):
            return True
        return any(map(self._candidates.is_usable, self._candidates.files(name)))

    def _link_kept(self, out: Dependencies, line: RequirementLine, parent: Candidate) -> None:
        """An image often runs on other versions than its packages declare: leave those be."""
        assert line.name
        environment = self._problem.environment
        present = environment.usable(line.name)
        unknown = environment.stack[parent.name].provenance is Provenance.UNKNOWN
        if (
            unknown
            and present
            and not self._finder.admits(line.name, line.specifier, present.version)
        ):
            message = (
                f"{parent} needs {line.text}, but has {present.version}, which is left as it is"
            )
            out.findings.append(warning(Code.EDGE_DROPPED, message, package=line.name))
        else:
            self._link_if_possible(out, line, parent)

    def _link_if_possible(
        self, out: Dependencies, line: RequirementLine, parent: Candidate, verb: str = "needs"
    ) -> None:
        """Add an edge that must not cost the run: a kept package stays whatever it declares."""
        trial = Dependencies()
        try:
            self._link(trial, line, parent, verb)
            lacking = [v.rejection.reason for v in trial.rejected] or [
                "no release of it fits"
                for dependency in trial.dependencies
                if not next(self._finder.find(dependency.name, [dependency]), None)
            ]
        except OperationError as exc:
            if not (line.name and self._policy.binding(line.name)):
                raise
            lacking = [exc.findings[0].message]  # a kept stack needs no vendor index
        if lacking:
            message = f"{parent} {verb} {line.text}, which is left as it is: {lacking[0]}"
            out.findings.append(warning(Code.EDGE_DROPPED, message, package=line.name))
        else:
            out.dependencies += trial.dependencies
            out.findings += trial.findings

    def _add_companions(self, out: Dependencies, candidate: Candidate, kept: bool) -> None:
        """Add what no metadata declares."""
        stack, environment = self._policy.rules.stack, self._problem.environment
        member = environment.stack.get(candidate.name)
        for text in self._companions(candidate):
            line = _as_line(Requirement(text), candidate)
            assert line.name
            if (
                any(dependency.name == line.name for dependency in out.dependencies)
                and line.name not in stack.plugins
            ):
                continue
            present = environment.usable(line.name) or line.name in self._finder.requested
            if kept and member and member.provenance is not Provenance.VERIFIED and not present:
                message = f"{line.name} is not installed, and is not added to {candidate}"
                hint = f"that build is of unknown origin; ask for {line.name} if it belongs with it"
                out.findings.append(warning(Code.COMPANION, message, package=line.name, hint=hint))
                continue
            added = Dependencies()
            (self._link_if_possible if kept else self._link)(added, line, candidate, BRINGS)
            out.dependencies += [
                self._paired(dependency, candidate) for dependency in added.dependencies
            ]
            out.rejected += added.rejected
            out.findings += added.findings
        if candidate.name == stack.anchor and candidate.file:
            for name in sorted(environment.stack):
                if not self._policy.row_members & {name, *self._policy.providers(name)}:
                    continue
                if (
                    name != stack.anchor
                    and name not in stack.plugins
                    and not environment.kept(name)
                ):
                    # It was built for the anchor that is being replaced.
                    line = RequirementLine(name, name, Origin(name))
                    self._link_if_possible(out, line, candidate, "takes along")

    def _companions(self, candidate: Candidate) -> Iterator[str]:
        stack = self._policy.rules.stack
        if candidate.name == stack.anchor:
            yield from stack.plugins
        elif candidate.name in stack.plugins and stack.anchor:
            yield stack.anchor
        yield from stack.companions.get(candidate.name, ())

    def _paired(self, dependency: Dependency, parent: Candidate) -> Dependency:
        """Hold a plugin to the versions that go with the anchor's."""
        stack, finder = self._policy.rules.stack, self._finder
        kept = self._problem.environment.kept
        if dependency.name not in stack.plugins or parent.name != stack.anchor:
            return dependency
        if kept(dependency.name) and kept(parent.name):
            return dependency
        fixed = kept(dependency.name) or finder.direct.get(dependency.name)
        present = finder.installed(dependency.name)
        offers = (
            {fixed.version}
            if fixed
            else {f.version for f in self._candidates.files(dependency.name)}
        )
        offers |= {present.version} if present else set()
        versions = {
            v for v in offers if self._candidates.selected.pairs(parent.version, dependency.name, v)
        }
        twins = {version for version in versions if version.public == parent.version.public}
        chosen = twins if twins and dependency.name not in stack.exact else versions
        text = f"a matching {dependency.name}"
        return replace(dependency, text=text, versions=frozenset(chosen), memo={})


def _as_line(requirement: Requirement, parent: Candidate) -> RequirementLine:
    return RequirementLine(
        canonicalize_name(requirement.name),
        format_requirement(requirement),
        Origin(str(parent)),
        requirement.specifier,
        frozenset(requirement.extras),
        url=SafeUrl.parse(requirement.url) if requirement.url else None,
    )
