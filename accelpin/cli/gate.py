"""The work of `check`: every file, for every platform. It prints nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.cli.call import Call
from accelpin.config.layers import COMMON, Layers
from accelpin.config.platforms import each_platform, load_layers, with_sdk
from accelpin.environment import cross_target as foreign
from accelpin.inputs.anyfile import add_own_projects, parts_of
from accelpin.inputs.documents import Format, format_of
from accelpin.inputs.reqfile import RequestReader
from accelpin.models.errors import AccelpinError, PolicyError, UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Finding, Origin, Severity, error
from accelpin.models.requirements import Change, Request, missing_path
from accelpin.models.rules import Platform
from accelpin.models.target import Environment, TargetPython
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.rules import Policy
from accelpin.policy.suppressions import Suppressions, weighed

if TYPE_CHECKING:
    from accelpin.cli.context import Context

_NONE = Platform(COMMON, "")
_KNOWN_BETTER = (Code.NO_ROW, Code.ADVICE, Code.ALLOWED, Code.PROVIDED)  # after resolving


class Gate:
    """The platform is never detected: a runner has none, and a laptop's could open the gate."""

    def __init__(self, call: Call, fixing: bool = False) -> None:
        if not call.arguments:
            hint = "as in: accelpin check --accel musa requirements.txt"
            raise UsageError(error(Code.USAGE, "no file was given", hint=hint))
        self._call, self._fixing = call, fixing
        self._changes: list[Change] = []
        self.changes: list[Change] = []  # what --fix would write
        self.layers = load_layers(call.given, call.environ)
        self._stated = each_platform(self.layers)
        self._native = self._interpreter()
        self.target = foreign.described(
            self._native or foreign.assumed_target(), call.given.about_machine()
        )
        self._policies: dict[str, Policy] = {}
        self._contexts: dict[str, Context] = {}
        self._found: dict[Finding, None] = {}  # in order, each once
        self._fatal: list[Finding] = []  # no setting can lower these
        self.texts: dict[str, Sequence[str]] = {}
        self.covered: dict[Platform, None] = {}
        self.excused = 0
        self.trouble = 0  # the exit status, if something could not be checked at all

    def _interpreter(self) -> TargetPython | None:
        given = self._call.given
        if given.has("build") and not given.has("resolve"):
            raise UsageError(error(Code.USAGE, "--build goes with --resolve", hint="pass both"))
        if not given.has("build") and not given.all("python"):
            return None
        from accelpin.environment.interpreter import find_target

        return find_target(self.layers.setting("python"), self._call.environ)

    def check(self, paths: Iterable[str]) -> list[Finding]:
        """Return what counts, in the order of the files and their lines."""
        for path in dict.fromkeys(paths):
            try:
                is_lock = format_of(path) in (Format.PYLOCK, Format.HASHED_LOCK)
                (self._lock if is_lock else self._requirements)(path)
            except AccelpinError as exc:
                self._fail(exc, path)
        # With --rules, nothing in the files that are checked may loosen the gate.
        honoured = self.layers.value("excuses")
        honoured = not self.layers.value("rules") if honoured is None else honoured
        suppressions = Suppressions(self.texts, honoured)
        counted = weighed(suppressions.applied(self._found), self.layers.table("severity"))
        findings = list(dict.fromkeys([*self._fatal, *counted]))
        self.excused = suppressions.used
        spared = {f.origin for f in self._found if f.is_error} - {
            f.origin for f in findings if f.severity is not Severity.NOTE
        }
        self.changes = [
            c for c in self._changes if not suppressions.covers(c.origin) and c.origin not in spared
        ]
        order = {file: position for position, file in enumerate(self.texts)}
        return sorted(
            findings,
            key=lambda f: (
                (order.get(f.origin.file, -1), f.origin.line or 0) if f.origin else (-1, 0)
            ),
        )

    def _add(
        self, findings: Iterable[Finding], path: str, platform: Platform = _NONE
    ) -> list[Finding]:
        accel = None if platform.name == COMMON else platform.name
        placed = [
            replace(
                f,
                accel=accel,
                origin=Origin(path) if f.origin in (None, COMMAND_LINE) else f.origin,
            )
            for f in findings
        ]
        self._found.update(dict.fromkeys(placed))
        return placed

    def _fail(self, problem: AccelpinError, path: str, platform: Platform = _NONE) -> None:
        added = self._add(problem.findings, path, platform)
        if not isinstance(problem, PolicyError):
            self._fatal += added
            self.trouble = max(self.trouble, problem.status)

    def _policy(self, layers: Layers, platform: Platform) -> Policy:
        self.covered[platform] = None
        if layers is self.layers and platform.name in self._policies:
            return self._policies[platform.name]
        rules, remarks = layers.effective(platform.name)
        self._add(map(_as_note, remarks), "")
        policy = Policy(rules, self.target.markers)
        if layers is self.layers:
            self._policies[platform.name] = policy
        return policy

    def _lock(self, path: str) -> None:
        """A lock of ours is judged for its own target, and its own platform if that is stated."""
        from accelpin.lockfile.reader import LockFile  # slow to import

        file = LockFile(path, self._call.environ)
        self.texts[path], terms = file.lines, file.terms
        lock = file.read(self.target if self._call.given.about_machine() or not terms else None)
        layers = self.layers if self.layers.value("rules") else self.layers.with_lock(lock)
        platforms = self._stated or [_NONE]
        own = [platform for platform in self._stated if terms and platform.name == terms.accel]
        if terms and terms.accel in layers.platforms and (own or not self._stated):
            platforms = [with_sdk(layers, terms.accel, path, None, terms.sdk, path)]
        elif terms:
            message, hint = f"this lock is for {terms.accel} alone", f"add --accel {terms.accel}"
            self._add([error(Code.LOCK_MISMATCH, message, hint=hint)], path)
            return
        files = tuple(replace(entry.as_line(), url=entry.url) for entry in lock.packages)
        self._add(_about_paths(Request(files)), path)
        for platform in platforms:
            lint = RequirementChecker(self._policy(layers, platform), platform.sdk)
            options = Request(options=file.request.options)
            self._add([*lint.lock(lock), *lint.request(options)], path, platform)

    def _reader(self) -> RequestReader:
        if self._call.given.has("resolve"):
            return self._context((self._stated or [_NONE])[0]).reader()
        return RequestReader(self._call.environ, None)

    def _requirements(self, path: str) -> None:
        resolving = self._call.given.has("resolve")
        for reader in parts_of(path, self._reader):
            if not resolving:
                add_own_projects(reader)
            request = reader.request()
            self.texts.update(reader.texts)
            if any(f.is_error and f.origin == COMMAND_LINE for f in request.findings):
                raise UsageError(*request.findings)
            self._add(_about_paths(request), path)
            for platform in self._stated or [_NONE]:
                policy = self._policy(self.layers, platform)
                found = list(RequirementChecker(policy, platform.sdk).request(request))
                hidden = self._resolve(request, found, path, platform) if resolving else None
                if hidden is not None:
                    found = [f for f in found if f.code not in _KNOWN_BETTER]
                    # An --override that is idle here may be meant for another file or part.
                    found += (f for f in hidden if f.is_error or f.code is not Code.USAGE)
                self._add(found, path, platform)
                if self._fixing:
                    self._changes += self._adapt(request, policy, platform)

    def _adapt(self, request: Request, policy: Policy, platform: Platform) -> Iterable[Change]:
        """With --resolve the sources say where a pin can go; otherwise the rows do."""
        from accelpin.adapt.offline import Adapter

        adapter = Adapter(policy, platform.sdk, Environment({}, {}))
        request = adapter.request(request)
        if self._call.given.has("resolve") and len(self._stated) == 1:
            from accelpin.adapt.resolving import adapt

            with self._call.console.collecting(), suppress(AccelpinError):  # reported already
                return adapt(self._context(platform).warehouse(request).problem, adapter.changes)[1]
        adapter.to_rows(request, move=len(self._stated) == 1)
        return adapter.changes

    def _context(self, platform: Platform) -> Context:
        from accelpin.cli.context import Context  # slow to import, and offline needs none

        if platform.name not in self._contexts:
            native = self._native if self._call.given.about_machine() else None
            with self._call.console.collecting():  # the remarks are reported already
                self._contexts[platform.name] = Context(
                    self._call,
                    self.layers,
                    platform,
                    self.target,
                    native,
                    self._call.given.has("build"),
                )
        return self._contexts[platform.name]

    def _resolve(
        self, request: Request, known: Sequence[Finding], path: str, platform: Platform
    ) -> list[Finding] | None:
        """Resolve the lines that have not failed already. Return None if that cannot be done."""
        from accelpin.resolution.resolver import resolve

        failed = {finding.origin for finding in known if finding.is_error}
        sound = Request(
            tuple(
                w for w in request.requirements if w.origin not in failed and not missing_path(w)
            ),
            tuple(line for line in request.constraints if line.origin not in failed),
            tuple(option for option in request.options if option.origin not in failed),
        )
        with self._call.console.collecting() as told, self._call.console.busy("Resolving"):
            try:
                problem = self._context(platform).warehouse(sound).problem
                if platform.name == COMMON:
                    every = (self.layers.rules(name).rows for name in self.layers.platforms)
                    stacks = frozenset(
                        name for rows in every for row in rows for name in row.members
                    )
                    problem = replace(problem, assumed_present=stacks)
                resolution = resolve(problem)
            except PolicyError as refused:
                return [*told, *refused.findings]
            except AccelpinError as trouble:
                self._fail(trouble, path, platform)
                return None
        origins = {str(name): package.origin for name, package in resolution.packages.items()}
        return [
            replace(finding, origin=finding.origin or origins.get(finding.package or ""))
            for finding in (*told, *resolution.findings)
            if finding.code is not Code.LIMIT_OVERRIDDEN
        ]


def _as_note(finding: Finding) -> Finding:
    """A team's own settings are no fault; one that the host overrules is."""
    is_own = finding.code is not Code.RULE_LOCKED
    return replace(finding, severity=Severity.NOTE) if is_own else finding


def _about_paths(request: Request) -> Iterator[Finding]:
    """A path may exist where the file is installed: a submodule, or a wheel that CI builds."""
    for finding in request.findings:
        is_path = finding.code is Code.MISSING_PATH
        yield replace(finding, severity=Severity.NOTE) if is_path else finding
    for line in request.requirements:
        if (missing := missing_path(line)) and line.url:
            is_near = (
                not os.path.relpath(line.url.path).startswith("..") and "file:" not in line.text
            )
            yield replace(missing, severity=Severity.NOTE if is_near else Severity.WARNING)
