"""What can be said against a request from its text alone: no index is asked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.model.files import DIRECT, PUBLIC, Source
from accelpin.model.findings import Code, Finding, error, note, some, warning
from accelpin.model.lock import Lock, Locked
from accelpin.model.metadata import applies, spelled
from accelpin.model.requirements import CondaLine, Request, Wanted
from accelpin.model.target import Environment
from accelpin.model.urls import SafeUrl
from accelpin.policy import rewrite
from accelpin.policy.indexes import build_served, screen
from accelpin.policy.rewrite import Redirect, Refusal
from accelpin.policy.rows import Lineup, Rows
from accelpin.policy.rules import Policy
from accelpin.policy.versions import could_meet, pinned_label, specifier_of

_EMPTY = Environment({}, {})


class Lint:
    """Judges for one platform, SDK and target. Without an SDK, any row will do."""

    def __init__(self, policy: Policy, sdk: str | None, environment: Environment = _EMPTY) -> None:
        self._policy, self._sdk, self._environment = policy, sdk, environment
        rows = Rows(policy, sdk)
        self._lineups = rows.listed()
        self._lineup = replace(next(iter(self._lineups), rows.bare()), sdk=sdk)

    def request(self, request: Request) -> Iterator[Finding]:
        yield from screen(self._policy, request.options, strict=True)[1]
        for lines, judge in ((request.wanted, self.line), (request.constraints, self._constraint)):
            for line in lines:
                try:
                    if applies(line.marker, self._policy.markers):
                        yield from judge(line)
                except ValueError as cause:
                    message, hint = f"cannot use {line.text!r}: {cause}", "correct the marker"
                    yield error(Code.INVALID_REQUIREMENT, message, origin=line.origin, hint=hint)
        for entry in request.conda:
            yield from self._conda(entry)
        for index in request.other_indexes:
            build = build_served(self._policy, SafeUrl.of_place(index.value))
            if build and not self._policy.is_native(build):
                message = f"{index.name} would take {build.title} builds from this index"
                hint = "accelpin does not use it; remove it, or limit it to the machines it is for"
                yield warning(Code.FOREIGN_INDEX, message, origin=index.origin, hint=hint)

    def lock(self, lock: Lock) -> Iterator[Finding]:
        stack, entries = self._policy.rules.stack, {entry.name: entry for entry in lock.packages}
        image = lock.terms.image if lock.terms else {}
        for name in stack.plugins if stack.anchor in entries else ():
            if stack.anchor and name not in entries and name not in image:
                message = f"the lock has {stack.anchor} without {name}, which the device needs"
                origin, hint = entries[stack.anchor].origin, "make the lock again"
                yield warning(Code.COMPANION, message, origin=origin, package=name, hint=hint)
        for entry in lock.packages:
            if refusal := self.locked(entry):
                yield _refused(entry.as_line(), refusal)
                continue
            line = entry.as_line()
            yield from self._about_version(line, entry.name, line.specifier)
            if entry.url and (source := self._strayed(entry.name, entry.url)):
                yield _unconfirmed(line, source)

    def line(self, line: Wanted) -> Iterator[Finding]:
        """Judge one requirement whose marker holds."""
        name, url, specifier = line.name, line.url, specifier_of(line)
        say = partial(note, origin=line.origin, package=name)
        ruling = self.ruling(line) if name else None
        if isinstance(ruling, Refusal):
            yield _refused(line, ruling)
        elif isinstance(ruling, Redirect):
            yield say(Code.PROVIDED, f"{ruling.provider} provides {name}, whatever the version")
        elif name:
            yield from self._about_version(line, name, specifier)
            yield from (say(Code.ADVICE, f"{name}: {r.reason}") for r in self._policy.advice(name))
            if allowance := self._policy.user_allowance(name):
                yield say(Code.ALLOWED, f"{name} is let through by {allowance}")
            if url and (source := self._strayed(name, url)):
                yield _unconfirmed(line, source)

    def locked(self, entry: Locked, lineup: Lineup | None = None) -> Refusal | None:
        """Say why a lock's entry may not be installed."""
        name = entry.name
        # An entry that names its source is looked up there, wherever that is today.
        claims_source = entry.source not in (None, DIRECT, PUBLIC) or entry.signed
        line = replace(entry.as_line(), url=None if claims_source else entry.url)
        ruling = self.ruling(line, lineup)
        if isinstance(ruling, Redirect):
            ruling = rewrite.overwriting(name, ruling.provider)
        if not isinstance(ruling, Refusal):
            return None
        allow = "" if self._policy.pin(name) else f"; or pass --allow {name}"
        hint = f"make the lock again with `accelpin lock --accel {self._policy.platform}`{allow}"
        return replace(ruling, hint=hint if self._policy.anchor else "lock it with `accelpin lock`")

    def ruling(self, line: Wanted, lineup: Lineup | None = None) -> rewrite.Ruling:
        """Say what becomes of a named line."""
        assert line.name
        lineup = lineup or self._lineup
        name, url, specifier = line.name, line.url, specifier_of(line)
        ruling = rewrite.judge(lineup, self._environment, name, specifier, line.extras, None)
        if isinstance(ruling, Redirect) and url:
            return rewrite.overwriting(name, ruling.provider)
        label, pin = pinned_label(specifier), self._policy.pin(name)
        if ruling is None and pin and label:
            sdk = self._policy.sdk_of(name, Version(f"0+{label}"))
            if sdk and lineup.other_sdk(name, Version(f"0+{label}")):
                reason = f"+{label} is the label of a build for SDK {sdk}, not {lineup.sdk}"
                return Refusal(Code.FOREIGN_BUILD, reason, "leave out the label, or check --sdk")
        if ruling or url is None or url.is_local:
            return ruling
        if refusal := rewrite.foreign_address(self._policy, name, url):
            return refusal
        source = self._strayed(name, url)
        if pin and source and label not in pin.labels:
            return rewrite.wrong_source(name, source, pin, url)
        return None

    def _strayed(self, name: NormalizedName, url: SafeUrl) -> Source | None:
        """Return a pinned package's source if this URL does not look like one of its files."""
        pin = self._policy.pin(name)
        if pin is None or url.is_local:
            return None
        source = self._policy.source(pin, self._sdk, Source(PUBLIC, ()))
        # An index's files commonly lie beside its `simple`, not below it.
        homes = (
            place.url.bare.address.rstrip("/").removesuffix("/simple") for place in source.places
        )
        at_home = source.name == PUBLIC or any(SafeUrl(home).holds(url.bare) for home in homes)
        return None if at_home else source

    def _constraint(self, line: Wanted) -> Iterator[Finding]:
        """A constraint installs nothing, so one on a denied name does no harm."""
        if line.name and not self._policy.denial(line.name):
            yield from (f for f in self.line(line) if f.code not in (Code.ADVICE, Code.ALLOWED))

    def _about_version(
        self, line: Wanted, name: NormalizedName, specifier: SpecifierSet
    ) -> Iterator[Finding]:
        """Only warnings: the tables lag behind what a vendor has."""
        if not specifier:
            return
        say = partial(warning, origin=line.origin, package=name)
        where = self._policy.platform + (f" SDK {self._sdk}" if self._sdk else "")
        releases = [r for lineup in self._lineups for r in lineup.row.members.get(name, ())]
        if releases and not any(could_meet(specifier, release) for release in releases):
            listed = some(list(dict.fromkeys(releases)))
            message = f"no row of {where} meets {line.text}; they list {name} {listed}"
            yield say(Code.NO_ROW, message, hint="loosen it; --resolve asks the source what it has")
        if limit := self.limit_against(name, specifier):
            row = self._lineup.row.id
            message = f"{line.text} is against the limit {spelled(limit)} of the row {row}"
            yield say(Code.LIMIT_OVERRIDDEN, message, hint="loosen it: the stack may fail with it")

    def limit_against(self, name: NormalizedName, specifier: SpecifierSet) -> Requirement | None:
        """Return the limit of the preferred row that a specifier contradicts."""
        for limit in self._policy.limits(self._lineup.row):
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
        for build in policy.foreign_builds if not policy.waiver_by_user(name) else ():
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
                hint = in_pip if policy.pin(name) else "leave out the build string"
                yield say(Code.FOREIGN_BUILD, message, hint=hint)
                return
        if line.name and (denial := policy.denial(name)):
            refusal = rewrite.denied(name, denial)
            yield say(refusal.code, refusal.reason, hint=refusal.hint)
        elif line.name and (pin := policy.pin(name)):
            # Where the stack is a portable build, conda may well have one that works.
            portable = any(b.portable and policy.is_native(b) for b in policy.rules.builds)
            message = f"conda would install {name}, which comes only from {pin.source}, by {pin}"
            yield (warning if portable else error)(
                Code.WRONG_SOURCE, message, origin=line.origin, package=name, hint=in_pip
            )


def _refused(line: Wanted, refusal: Refusal) -> Finding:
    return error(
        refusal.code, refusal.reason, origin=line.origin, package=line.name, hint=refusal.hint
    )


def _unconfirmed(line: Wanted, source: Source) -> Finding:
    message = f"the URL of {line.name} is not below its source, {source}"
    hint = f"accelpin takes it only if that source lists it; --source {source.name}=URL moves it"
    return warning(Code.WRONG_SOURCE, message, origin=line.origin, package=line.name, hint=hint)
