"""Check requirements and locks from their text alone, without contacting an index."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import DIRECT, PUBLIC, Source
from accelpin.models.findings import Code, Finding, error, join_first, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.metadata import format_requirement, marker_applies
from accelpin.models.requirements import Option, Request, RequirementLine
from accelpin.models.rules import Layer
from accelpin.models.target import EMPTY_ENVIRONMENT, Environment
from accelpin.models.urls import SafeUrl
from accelpin.policy import rejections
from accelpin.policy.evaluator import Decision, Evaluator, Redirect
from accelpin.policy.indexes import build_served, filter_index_options
from accelpin.policy.projects import check_sources, locked_elsewhere
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.source_files import directory_of, is_known_location
from accelpin.policy.vendor_builds import NO_OFFERS, Offers
from accelpin.policy.versions import DENIED, could_satisfy, pinned_label, specifier_of

_LineCheck = Callable[[RequirementLine], Iterator[Finding]]


class RequirementChecker:
    """Checks for one platform, SDK and target. Without an SDK, any row is accepted."""

    def __init__(
        self,
        policy: Policy,
        sdk: str | None,
        environment: Environment = EMPTY_ENVIRONMENT,
        requested: Iterable[RequirementLine] = (),
        offers: Offers = NO_OFFERS,
    ) -> None:
        self._policy = policy
        self._sdk = sdk
        self._rows = [selected.row for selected in Rows(policy, sdk).listed()]
        self.evaluator = Evaluator.for_sdk(policy, sdk, environment, requested, offers)
        self._offers = offers
        self._preferred_row = self.evaluator.selected.row

    def request(self, request: Request) -> Iterator[Finding]:
        """Check the options, requirements, constraints and conda packages of a request."""
        _, option_findings = filter_index_options(self._policy, request.options, strict=True)
        yield from option_findings
        yield from self._check_lines(request.requirements, self.line)
        yield from self._check_lines(request.constraints, self._check_constraint)
        if request.conda:
            from accelpin.policy.conda import check_conda_lines  # most requests have none

            yield from check_conda_lines(self._policy, self._sdk, request)
        for index in request.other_indexes:
            yield from self._check_other_tools_index(index)
        yield from check_sources(self._policy, request)

    def lock(self, lock: Lock, is_trusted: bool = False) -> Iterator[Finding]:
        """Check every package in a lock. A trusted one may say where a source has its files."""
        yield from self._check_plugins(lock)
        for entry in lock.packages:
            line = entry.as_requirement()
            source = self._bypassed_source(entry.name, entry.url) if entry.url else None
            if source and is_trusted and self._was_linked(lock, entry, source):
                source = None
            if rejection := self._check_entry(entry, None, will_read_source=False):
                finding = rejection.finding(entry.name, entry.origin)
                yield replace(finding, group_hint=self.lock_hint(entry, "NAME"))
                continue
            yield from self._check_version(line, entry.name, line.specifier)
            if source:
                yield _url_outside_source(line, source)

    def line(self, line: RequirementLine) -> Iterator[Finding]:
        """Check one requirement whose marker applies to the target."""
        name = line.name
        if not name:
            return
        decision = self.decision(line)
        if isinstance(decision, Rejection):
            yield decision.finding(name, line.origin)
            return
        if isinstance(decision, Redirect):
            message = f"{decision.provider} provides {name}, for any version that is required"
            yield note(Code.PROVIDED, message, origin=line.origin, package=name)
            return
        yield from self._check_version(line, name, specifier_of(line))
        for rule in self._policy.advice(name):
            yield note(Code.ADVICE, f"{name}: {rule.reason}", origin=line.origin, package=name)
        if allowance := self._policy.user_allowance(name):
            message = f"{name} is allowed by {allowance}"
            yield note(Code.ALLOWED, message, origin=line.origin, package=name)
        if line.url and (source := self._bypassed_source(name, line.url)):
            yield _url_outside_source(line, source)

    def locked(
        self, entry: LockedPackage, selected: SelectedStack | None = None
    ) -> Rejection | None:
        """Return why a package in a lock may not be installed, or None if it may.

        If only the source's pages can tell whether a URL is at the source, the caller reads them.
        """
        return self._check_entry(entry, selected, will_read_source=True)

    def _check_entry(
        self, entry: LockedPackage, selected: SelectedStack | None, *, will_read_source: bool
    ) -> Rejection | None:
        # An entry that names its source is looked up at that source's current location.
        is_looked_up = entry.source not in (None, DIRECT, PUBLIC) or entry.signed
        if will_read_source and entry.source is None and entry.version:
            binding = self._policy.binding(entry.name)
            if binding and not self._policy.expects_label(binding):
                is_looked_up = True  # the lack of a label says nothing about this file
        line = replace(entry.as_requirement(), url=None if is_looked_up else entry.url)
        decision = self.decision(line, selected) or locked_elsewhere(self._policy, entry, self._sdk)
        if isinstance(decision, Redirect):
            decision = rejections.overwriting(entry.name, decision.provider)
        if not isinstance(decision, Rejection):
            return None
        return replace(decision, hint=self.lock_hint(entry, entry.name))

    def decision(self, line: RequirementLine, selected: SelectedStack | None = None) -> Decision:
        """Decide on a named requirement, for `selected` or else for the preferred row."""
        name = line.name
        assert name
        evaluator = self.evaluator
        if selected:
            evaluator = Evaluator(selected, offers=self._offers)
        label = pinned_label(specifier_of(line))
        decision = evaluator.line(line) or evaluator.other_sdk(name, label)
        if decision or line.url is None:
            return decision
        binding = self._policy.binding(name)
        source = self._bypassed_source(name, line.url)
        if binding and source and label not in binding.labels:
            return rejections.wrong_source(name, source, binding, line.url)
        return None

    def conflicting_limit(
        self, name: NormalizedName, specifier: SpecifierSet
    ) -> Requirement | None:
        """Return the limit of the preferred row that conflicts with a specifier."""
        for limit in self._policy.limits(self._preferred_row):
            if canonicalize_name(limit.name) != name:
                continue
            if (limit.specifier & specifier).is_unsatisfiable():
                return limit
        return None

    def _check_lines(
        self, lines: Iterable[RequirementLine], check: _LineCheck
    ) -> Iterator[Finding]:
        for line in lines:
            try:
                if marker_applies(line.marker, self._policy.markers):
                    yield from check(line)
            except ValueError as exc:
                message = f"cannot use {line.text!r}: {exc}"
                hint = "correct the marker"
                yield error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)

    def _check_constraint(self, line: RequirementLine) -> Iterator[Finding]:
        """A constraint installs nothing, so one on a denied name does no harm."""
        if not line.name or self._policy.denial(line.name) or line.specifier == DENIED:
            return
        for finding in self.line(line):
            if finding.code not in (Code.ADVICE, Code.ALLOWED):
                yield finding

    def _check_other_tools_index(self, index: Option) -> Iterator[Finding]:
        build = build_served(self._policy, SafeUrl.from_location(index.value))
        if build and not self._policy.is_native(build):
            message = f"{index.name} would install {build.title} builds from this index"
            hint = "accelpin does not use it; remove it, or limit it to the machines that need it"
            yield warning(Code.FOREIGN_INDEX, message, origin=index.origin, hint=hint)

    def _check_plugins(self, lock: Lock) -> Iterator[Finding]:
        """Warn if a lock has the anchor (torch) without the plugin that adds the device."""
        stack = self._policy.rules.stack
        entries = {entry.name: entry for entry in lock.packages}
        anchor = entries.get(stack.anchor) if stack.anchor else None
        if anchor is None:
            return
        from_image = lock.metadata.image if lock.metadata else {}
        for plugin in stack.plugins:
            if plugin not in entries and plugin not in from_image:
                yield warning(
                    Code.COMPANION,
                    f"the lock has {anchor.name} without {plugin}, which the device needs",
                    origin=anchor.origin,
                    package=plugin,
                    hint="recreate the lock with `accelpin lock`",
                )

    def _check_version(
        self, line: RequirementLine, name: NormalizedName, specifier: SpecifierSet
    ) -> Iterator[Finding]:
        """These are only warnings, because a vendor may have versions that the rules lack."""
        if not specifier:
            return
        known = [entry for row in self._rows for entry in row.members.get(name, ())]
        if known and not any(could_satisfy(specifier, entry) for entry in known):
            platform = self._policy.platform
            if self._sdk:
                platform += f" SDK {self._sdk}"
            versions = join_first(list(dict.fromkeys(known)))
            message = f"{platform} has no known {name}{specifier}; known versions: {versions}"
            hint = "loosen the requirement; --resolve checks which versions the source has"
            yield warning(Code.NO_ROW, message, origin=line.origin, package=name, hint=hint)
        if limit := self.conflicting_limit(name, specifier):
            yield warning(
                Code.LIMIT_OVERRIDDEN,
                f"{line.text} conflicts with {format_requirement(limit)},"
                f" which the vendor packages need, by {self._preferred_row}",
                origin=line.origin,
                package=name,
                hint="loosen the requirement, or the vendor packages may fail",
            )

    def _bypassed_source(self, name: NormalizedName, url: SafeUrl) -> Source | None:
        """Return the source that a package is bound to, if the URL seems to be outside it."""
        binding = self._policy.binding(name)
        if binding is None or url.is_local:
            return None
        source = self._policy.source(binding, self._sdk, Source(PUBLIC, ()))
        if source.name == PUBLIC or is_known_location(self._policy, source, url):
            return None
        return source

    def _was_linked(self, lock: Lock, entry: LockedPackage, source: Source) -> bool:
        """Whether the lock has recorded that a source of the user's linked to this directory."""
        if lock.metadata is None or entry.url is None or not source.user_named:
            return False
        for rule in self._policy.rules.sources:
            if rule.id == source.name and rule.layer is Layer.LOCKED_HOST:
                return False
        return directory_of(entry.url) in lock.metadata.source_files.get(source.name, ())

    def lock_hint(self, entry: LockedPackage, name: str) -> str:
        """Return the way out for an entry that a lock may not have. `name` is for --allow."""
        adapt = f" --adapt -r {entry.origin.file}" if entry.source is None else ""
        if not self._policy.anchor:  # `check` was given no platform
            return f"lock it with `accelpin lock{adapt}`"
        command = f"accelpin lock --accel {self._policy.platform}{adapt}"
        hint = f"recreate the lock with `{command}`"
        if adapt:  # another tool's lock is not overwritten
            hint = f"create a new lock with `{command}`, and use it instead of this file"
        if not self._policy.binding(entry.name):
            hint += f"; or pass --allow {name}"
        return hint


def _url_outside_source(line: RequirementLine, source: Source) -> Finding:
    message = f"the URL of {line.name} is outside its source, {source}"
    hint = (
        "accelpin installs this file only if that source lists it;"
        f" if it does, add the URL to `files` in [sources.{source.name}];"
        f" to move the source, pass --source {source.name}=URL"
    )
    return warning(Code.WRONG_SOURCE, message, origin=line.origin, package=line.name, hint=hint)
