"""Requirements → edges. Each passes the rules here, the user's lines and dependencies alike."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.model.errors import Failed
from accelpin.model.files import CoreMetadata, IndexFile
from accelpin.model.findings import Code, Origin, note, warning
from accelpin.model.metadata import requirements_of, spelled
from accelpin.model.requirements import Wanted
from accelpin.model.rules import ADAPT
from accelpin.model.target import Installed, Standing
from accelpin.model.urls import SafeUrl
from accelpin.policy.rewrite import Drop, Redirect, Refusal, Ruling, judge, overriding, overwriting
from accelpin.policy.versions import specifier_of
from accelpin.resolution import direct, inventory
from accelpin.resolution.finder import Finder
from accelpin.resolution.nodes import BRINGS, Candidate, Need, Outgoing, Violation
from accelpin.resolution.scout import Scout


class AnchorNeeded(Exception):
    """The stack is part of the result after all, so a row has to be chosen first."""


class Edges:
    def __init__(self, finder: Finder, watch_anchor: bool) -> None:
        self._finder = finder
        self._shelf = finder.shelf
        self._problem = finder.problem
        self._policy = finder.problem.policy
        self._watch_anchor = watch_anchor
        self.scout = Scout(finder)
        self.known: dict[Candidate, Outgoing] = {}
        # Not followed. That includes a name whose line has failed: more would be noise.
        self.muted = set(self._problem.taken_as_given)
        self.located: dict[NormalizedName, set[IndexFile]] = {}

    def look_ahead(self, pinned: bool = False) -> None:
        """Start fetching for the user's lines, before anything blocks.

        The `pinned` ones can follow once the row is known, and with it their source and release.
        """
        elsewhere = {line.name for line in self._problem.constraints if line.url}
        for line in self._problem.wanted:
            if line.name and not line.url and line.name not in elsewhere:
                extras = frozenset(map(canonicalize_name, line.extras))
                if not self._policy.pin(line.name):
                    self.scout.guess(line.name, line.specifier, extras, None)
                elif pinned and line.name not in self.muted and not self._ruling(line, None):
                    self.scout.want(line.name, line.specifier, extras)

    def roots(self) -> Outgoing:
        """Return the edges of the request. URLs go first: they decide for all other lines."""
        out = Outgoing()
        has_row = not self._watch_anchor and bool(self._shelf.lineup.row.members)
        self.look_ahead(pinned=has_row and not any(line.url for line in self._problem.wanted))
        for line in (line for line in self._problem.constraints if line.url):
            self._link(held := Outgoing(), line, None)
            out.violations += held.violations
        distinct: dict[object, Wanted] = {}
        for line in self._problem.wanted:
            distinct.setdefault((line.name, str(line.specifier), line.extras, line.url), line)
        for line in sorted(distinct.values(), key=lambda line: line.url is None):
            self._link(out, line, None)
        return out

    def of(self, candidate: Candidate) -> Outgoing | None:
        """Return a candidate's edges, or None if its file turns out to be unusable."""
        if candidate.file and not self._shelf.vet(candidate.file):
            return None
        if candidate not in self.known:
            self.known[candidate] = self._dependencies(candidate)
        return self.known[candidate]

    def metadata(self, candidate: Candidate) -> CoreMetadata:
        what = candidate.what
        return (
            what.metadata if isinstance(what, Installed) else self._problem.catalog.metadata(what)
        )

    def is_denied(self, candidate: Candidate) -> bool:
        """Whether a candidate needs a denied package. Unlike `of`, this asks no index."""
        requirements = self._policy.needs(self.metadata(candidate), candidate.extra)
        lines = (_as_line(requirement, candidate) for requirement in requirements)
        return any(isinstance(self._ruling(line, candidate), Refusal) for line in lines)

    def _ruling(self, line: Wanted, parent: Candidate | None) -> Ruling:
        assert line.name
        lineup, environment = self._shelf.lineup, self._problem.environment
        specifier, owner = specifier_of(line), parent.name if parent else None
        return judge(lineup, environment, line.name, specifier, line.extras, owner)

    def _dependencies(self, candidate: Candidate) -> Outgoing:
        out, name, metadata = Outgoing(), candidate.name, self.metadata(candidate)
        kept = self._problem.environment.kept(name) is not None
        if candidate.extra:
            out.needs.append(Need(name, name, candidate, exact=candidate.what))
            if candidate.extra not in metadata.extras:
                message = f"{name} {candidate.version} has no extra named {candidate.extra}"
                out.findings.append(warning(Code.UNKNOWN_EXTRA, message, package=name))
                return out
        if self._problem.selection.no_deps or (kept and self._problem.borrowed_stack):
            return out
        requirements, invalid = requirements_of(metadata, self._policy.markers, candidate.extra)
        for line in invalid:
            message = f"{candidate} has the invalid requirement {line!r}, which is ignored"
            out.findings.append(warning(Code.BAD_METADATA, message, package=name))
        for declared in requirements:
            requirement, rule = self._policy.overridden(name, declared)
            if rule and rule.id != ADAPT:  # which has its own table
                what = f"{candidate} needs {spelled(declared)}"
                out.findings.append(
                    overriding(what, requirement, rule, canonicalize_name(declared.name))
                )
            if requirement:
                link = self._link_kept if kept else self._link
                link(out, _as_line(requirement, candidate), candidate)
        if not candidate.extra:
            self._add_companions(out, candidate, kept)
        return out

    def _link(
        self, out: Outgoing, line: Wanted, parent: Candidate | None, verb: str = "needs"
    ) -> None:
        assert line.name
        if line.name in self.muted:
            return
        name, extras = line.name, frozenset(map(canonicalize_name, line.extras))
        need = Need(name, line.text, parent, line.origin, "", specifier_of(line), verb=verb)
        ruling = self._ruling(line, parent)
        if isinstance(ruling, Redirect) and line.url:
            ruling = overwriting(name, ruling.provider)
        if isinstance(ruling, Refusal):
            out.violations.append(Violation(need, ruling))
        elif isinstance(ruling, Drop):
            message = f"{need}, which is left out: {ruling.reason}"
            out.findings.append(note(Code.EDGE_DROPPED, message, package=name))
        elif isinstance(ruling, Redirect):
            message = f"{need}, which {ruling.provider} provides"
            out.findings.append(note(Code.PROVIDED, message, package=name))
            text = f"{line.text} (here: {ruling.provider})"
            self._link(out, Wanted(ruling.provider, text, line.origin), parent, verb)
        else:
            self._add(out, need, line, extras)

    def _add(self, out: Outgoing, need: Need, line: Wanted, extras: frozenset[str]) -> None:
        name, kept = need.name, self._problem.environment.kept(need.name)
        if name == self._policy.anchor and self._watch_anchor:
            raise AnchorNeeded
        if line.url and not (kept and direct.is_from(kept, line.url)):
            located = self._locate(line, line.url, own=need.parent is None)
            if isinstance(located, Refusal):
                out.violations.append(Violation(need, located))
                return
            need = replace(need, exact=located, specifier=SpecifierSet())
        elif self._policy.pin(name) and not self._is_stocked(need):
            out.violations.append(inventory.not_stocked(self._finder, need))
            return
        else:
            self.scout.want(name, need.specifier, extras)
        out.needs += [need, *(replace(need, extra=extra) for extra in sorted(extras))]

    def _locate(self, line: Wanted, url: SafeUrl, own: bool) -> IndexFile | Refusal:
        assert line.name
        chosen = self._finder.direct.get(line.name)
        if chosen and chosen.url == url:
            return chosen
        if refusal := direct.check_place(self._shelf, line.name, url, own):
            return refusal
        file = self._problem.catalog.locate(line)
        if refusal := direct.check_file(self._shelf, file):
            return refusal
        self.located.setdefault(line.name, set()).add(file)
        if own:
            self._finder.direct.setdefault(line.name, file)
        return file

    def _is_stocked(self, need: Need) -> bool:
        """Whether the row has any build of a pinned package, wanted or not."""
        finder, name = self._finder, need.name
        if self._problem.environment.kept(name) or name in finder.direct:
            return True
        if next(finder.find(name, [need]), None) or finder.installed(name):
            return True
        return any(map(self._shelf.vet, self._shelf.files(name)))

    def _link_kept(self, out: Outgoing, line: Wanted, parent: Candidate) -> None:
        """An image often runs on other versions than its packages declare: leave those be."""
        assert line.name
        environment = self._problem.environment
        present = environment.own(line.name)
        unknown = environment.stack[parent.name].standing is Standing.UNKNOWN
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
        self, out: Outgoing, line: Wanted, parent: Candidate, verb: str = "needs"
    ) -> None:
        """Add an edge that must not cost the run: a kept package stays whatever it declares."""
        trial = Outgoing()
        try:
            self._link(trial, line, parent, verb)
            lacking = [v.refusal.reason for v in trial.violations] or [
                "no release of it fits"
                for need in trial.needs
                if not next(self._finder.find(need.name, [need]), None)
            ]
        except Failed as problem:
            if not (line.name and self._policy.pin(line.name)):
                raise
            lacking = [problem.findings[0].message]  # a kept stack needs no vendor index
        if lacking:
            message = f"{parent} {verb} {line.text}, which is left as it is: {lacking[0]}"
            out.findings.append(warning(Code.EDGE_DROPPED, message, package=line.name))
        else:
            out.needs += trial.needs
            out.findings += trial.findings

    def _add_companions(self, out: Outgoing, candidate: Candidate, kept: bool) -> None:
        """Add what no metadata declares."""
        stack, environment = self._policy.rules.stack, self._problem.environment
        member = environment.stack.get(candidate.name)
        for text in self._companions(candidate):
            line = _as_line(Requirement(text), candidate)
            assert line.name
            if any(need.name == line.name for need in out.needs) and line.name not in stack.plugins:
                continue
            present = environment.own(line.name) or line.name in self._finder.requested
            if kept and member and member.standing is not Standing.VERIFIED and not present:
                message = f"{line.name} is not installed, and is not added to {candidate}"
                hint = f"that build is of unknown origin; ask for {line.name} if it belongs with it"
                out.findings.append(warning(Code.COMPANION, message, package=line.name, hint=hint))
                continue
            added = Outgoing()
            (self._link_if_possible if kept else self._link)(added, line, candidate, BRINGS)
            out.needs += [self._paired(need, candidate) for need in added.needs]
            out.violations += added.violations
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
                    line = Wanted(name, name, Origin(name))
                    self._link_if_possible(out, line, candidate, "takes along")

    def _companions(self, candidate: Candidate) -> Iterator[str]:
        stack = self._policy.rules.stack
        if candidate.name == stack.anchor:
            yield from stack.plugins
        elif candidate.name in stack.plugins and stack.anchor:
            yield stack.anchor
        yield from stack.companions.get(candidate.name, ())

    def _paired(self, need: Need, parent: Candidate) -> Need:
        """Hold a plugin to the versions that go with the anchor's."""
        stack, finder = self._policy.rules.stack, self._finder
        kept = self._problem.environment.kept
        if need.name not in stack.plugins or parent.name != stack.anchor:
            return need
        if kept(need.name) and kept(parent.name):
            return need
        fixed = kept(need.name) or finder.direct.get(need.name)
        present = finder.installed(need.name)
        offers = {fixed.version} if fixed else {f.version for f in self._shelf.files(need.name)}
        offers |= {present.version} if present else set()
        versions = {v for v in offers if self._shelf.lineup.pairs(parent.version, need.name, v)}
        twins = {version for version in versions if version.public == parent.version.public}
        chosen = twins if twins and need.name not in stack.exact else versions
        text = f"a matching {need.name}"
        return replace(need, text=text, versions=frozenset(chosen), memo={})


def _as_line(requirement: Requirement, parent: Candidate) -> Wanted:
    return Wanted(
        canonicalize_name(requirement.name),
        spelled(requirement),
        Origin(str(parent)),
        requirement.specifier,
        frozenset(requirement.extras),
        url=SafeUrl.parse(requirement.url) if requirement.url else None,
    )
