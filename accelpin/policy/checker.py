"""What can be said against a request from its text alone: no index is asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.files import DIRECT, PUBLIC, Source
from accelpin.models.findings import Code, Finding, error, join_first, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.metadata import format_requirement, marker_applies
from accelpin.models.requirements import CondaLine, Request, RequirementLine
from accelpin.models.target import EMPTY_ENVIRONMENT, Environment
from accelpin.models.urls import SafeUrl
from accelpin.policy import rejections
from accelpin.policy.evaluator import Decision, Evaluator, Redirect
from accelpin.policy.indexes import build_served, screen
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import could_satisfy, pinned_label, specifier_of


class RequirementChecker:
    """Checks for one platform, SDK and target. Without an SDK, any row is accepted."""

    def __init__(
        self,
        policy: Policy,
        sdk: str | None,
        environment: Environment = EMPTY_ENVIRONMENT,
        requested: Iterable[RequirementLine] = (),
    ) -> None:
        self._policy = policy
        self._sdk = sdk
        self._selected_stacks = Rows(policy, sdk).listed()
        self.evaluator = Evaluator.for_sdk(policy, sdk, environment, requested)
        self._selected = self.evaluator.selected

    def request(self, request: Request) -> Iterator[Finding]:
        yield from screen(self._policy, request.options, strict=True)[1]
        for lines, judge in (
            (request.requirements, self.line),
            (request.constraints, self._constraint),
        ):
            for line in lines:
                try:
                    if marker_applies(line.marker, self._policy.markers):
                        yield from judge(line)
                except ValueError as cause:
                    message, hint = f"cannot use {line.text!r}: {cause}", "correct the marker"
                    yield error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)
        for entry in request.conda:
            yield from self._conda(entry)
        for index in request.other_indexes:
            build = build_served(self._policy, SafeUrl.from_location(index.value))
            if build and not self._policy.is_native(build):
                message = f"{index.name} would take {build.title} builds from this index"
                hint = "accelpin does not use it; remove it, or limit it to the machines it is for"
                yield warning(Code.FOREIGN_INDEX, message, origin=index.origin, hint=hint)

    def lock(self, lock: Lock) -> Iterator[Finding]:
        stack, entries = self._policy.rules.stack, {entry.name: entry for entry in lock.packages}
        image = lock.metadata.image if lock.metadata else {}
        for name in stack.plugins if stack.anchor in entries else ():
            if stack.anchor and name not in entries and name not in image:
                message = f"the lock has {stack.anchor} without {name}, which the device needs"
                origin, hint = entries[stack.anchor].origin, "make the lock again"
                yield warning(Code.COMPANION, message, origin=origin, package=name, hint=hint)
        for entry in lock.packages:
            if rejection := self.locked(entry):
                yield rejection.finding(entry.name, entry.origin)
                continue
            line = entry.as_requirement()
            yield from self._about_version(line, entry.name, line.specifier)
            if entry.url and (source := self._strayed(entry.name, entry.url)):
                yield _unconfirmed(line, source)

    def line(self, line: RequirementLine) -> Iterator[Finding]:
        """Judge one requirement whose marker holds."""
        name, url, specifier = line.name, line.url, specifier_of(line)
        say = partial(note, origin=line.origin, package=name)
        decision = self.decision(line) if name else None
        if isinstance(decision, Rejection):
            yield decision.finding(name, line.origin)
        elif isinstance(decision, Redirect):
            yield say(Code.PROVIDED, f"{decision.provider} provides {name}, whatever the version")
        elif name:
            yield from self._about_version(line, name, specifier)
            yield from (say(Code.ADVICE, f"{name}: {r.reason}") for r in self._policy.advice(name))
            if allowance := self._policy.user_allowance(name):
                yield say(Code.ALLOWED, f"{name} is let through by {allowance}")
            if url and (source := self._strayed(name, url)):
                yield _unconfirmed(line, source)

    def locked(
        self, entry: LockedPackage, selected: SelectedStack | None = None
    ) -> Rejection | None:
        """Say why a lock's entry may not be installed."""
        name = entry.name
        # An entry that names its source is looked up there, wherever that is today.
        claims_source = entry.source not in (None, DIRECT, PUBLIC) or entry.signed
        line = replace(entry.as_requirement(), url=None if claims_source else entry.url)
        decision = self.decision(line, selected)
        if isinstance(decision, Redirect):
            decision = rejections.overwriting(name, decision.provider)
        if not isinstance(decision, Rejection):
            return None
        allow = "" if self._policy.binding(name) else f"; or pass --allow {name}"
        hint = f"make the lock again with `accelpin lock --accel {self._policy.platform}`{allow}"
        if not self._policy.anchor:
            hint = "lock it with `accelpin lock`"
        return Rejection(decision.code, decision.reason, hint)

    def decision(self, line: RequirementLine, selected: SelectedStack | None = None) -> Decision:
        """Say what becomes of a named line."""
        assert line.name
        name, url = line.name, line.url
        evaluator = Evaluator(selected) if selected else self.evaluator
        label = pinned_label(specifier_of(line))
        decision = evaluator.line(line) or evaluator.other_sdk(name, label)
        if decision or url is None or url.is_local:
            return decision
        binding = self._policy.binding(name)
        source = self._strayed(name, url)
        if binding and source and label not in binding.labels:
            return rejections.wrong_source(name, source, binding, url)
        return None

    def _strayed(self, name: NormalizedName, url: SafeUrl) -> Source | None:
        """Return a pinned package's source if this URL does not look like one of its files."""
        binding = self._policy.binding(name)
        if binding is None or url.is_local:
            return None
        source = self._policy.source(binding, self._sdk, Source(PUBLIC, ()))
        # An index's files commonly lie beside its `simple`, not below it.
        homes = (
            location.url.bare.address.rstrip("/").removesuffix("/simple")
            for location in source.locations
        )
        at_home = source.name == PUBLIC or any(SafeUrl(home).holds(url.bare) for home in homes)
        return None if at_home else source

    def _constraint(self, line: RequirementLine) -> Iterator[Finding]:
        """A constraint installs nothing, so one on a denied name does no harm."""
        if line.name and not self._policy.denial(line.name):
            yield from (f for f in self.line(line) if f.code not in (Code.ADVICE, Code.ALLOWED))

    def _about_version(
        self, line: RequirementLine, name: NormalizedName, specifier: SpecifierSet
    ) -> Iterator[Finding]:
        """Only warnings: the tables lag behind what a vendor has."""
        if not specifier:
            return
        say = partial(warning, origin=line.origin, package=name)
        where = self._policy.platform + (f" SDK {self._sdk}" if self._sdk else "")
        releases = [
            r for selected in self._selected_stacks for r in selected.row.members.get(name, ())
        ]
        if releases and not any(could_satisfy(specifier, release) for release in releases):
            listed = join_first(list(dict.fromkeys(releases)))
            message = f"no row of {where} meets {line.text}; they list {name} {listed}"
            yield say(Code.NO_ROW, message, hint="loosen it; --resolve asks the source what it has")
        if limit := self.limit_against(name, specifier):
            row = self._selected.row.id
            message = (
                f"{line.text} is against the limit {format_requirement(limit)} of the row {row}"
            )
            yield say(Code.LIMIT_OVERRIDDEN, message, hint="loosen it: the stack may fail with it")

    def limit_against(self, name: NormalizedName, specifier: SpecifierSet) -> Requirement | None:
        """Return the limit of the preferred row that a specifier contradicts."""
        for limit in self._policy.limits(self._selected.row):
            if (
                canonicalize_name(limit.name) == name
                and (limit.specifier & specifier).is_unsatisfiable()
            ):
                return limit
        return None

    def _conda(self, line: CondaLine) -> Iterator[Finding]:
        policy = self._policy
        name = policy.rules.conda.renames.get(line.name) or canonicalize_name(line.name)
        say = partial(error, origin=line.origin, package=line.name or None)
        channel = (
            line.channel.rpartition("://")[2].partition("/")[2]
            if "://" in line.channel
            else line.channel
        )
        in_pip = "list it under `pip:` and install that part with accelpin"
        for build in policy.foreign_builds if not policy.is_allowed_by_user(name) else ():
            if line.name in build.conda_packages:
                message = f"{line.name} is part of conda's {build.title} software"
                yield say(Code.DENIED_PACKAGE, message, hint="remove it")
                return
            if channel in build.conda_channels:
                message = f"the channel {line.channel} serves {build.title} builds"
                yield say(Code.FOREIGN_INDEX, message, hint="remove it")
                return
            if line.build in build.conda_builds:
                message = f"{line.build} is the build string of a {build.title} build"
                hint = in_pip if policy.binding(name) else "leave out the build string"
                yield say(Code.FOREIGN_BUILD, message, hint=hint)
                return
        if line.name and (denial := policy.denial(name)):
            yield rejections.denied(name, denial).finding(line.name, line.origin)
        elif line.name and (binding := policy.binding(name)):
            # Where the stack is a portable build, conda may well have one that works.
            portable = any(b.portable and policy.is_native(b) for b in policy.rules.builds)
            message = (
                f"conda would install {name}, which comes only from {binding.source}, by {binding}"
            )
            yield (warning if portable else error)(
                Code.WRONG_SOURCE, message, origin=line.origin, package=name, hint=in_pip
            )


def _unconfirmed(line: RequirementLine, source: Source) -> Finding:
    message = f"the URL of {line.name} is not below its source, {source}"
    hint = f"accelpin takes it only if that source lists it; --source {source.name}=URL moves it"
    return warning(Code.WRONG_SOURCE, message, origin=line.origin, package=line.name, hint=hint)
