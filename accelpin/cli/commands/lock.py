"""`accelpin lock`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from accelpin.cli import job
from accelpin.cli.call import Call
from accelpin.cli.context import Context
from accelpin.config.layers import Layers
from accelpin.config.platforms import choose_platform, each_platform, load_layers, with_sdk
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.filesystem import write
from accelpin.inputs.documents import Format, format_of
from accelpin.lockfile import create as locking
from accelpin.lockfile.urls import UrlFormatter
from accelpin.lockfile.writer import NO_DEPS, hashed_text, pylock_text
from accelpin.models.errors import AccelpinError, PolicyError, UsageError
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, Finding, Origin, error, note, suggest, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.requirements import Request
from accelpin.models.urls import SafeUrl
from accelpin.reporting import text

STDOUT = "-"


def run(call: Call) -> int:
    """Write nothing unless every platform can be locked."""
    job.require_input(call, call.arguments)
    layers, output = load_layers(call.given, call.environ), call.given.last("output")
    names: list[str | None] = [platform.name for platform in each_platform(layers)]
    if len(names) > 1 and output == STDOUT:
        raise _usage("-o - has room for one lock", "name a file, or one platform")
    lockers = []
    for name in names or [None]:
        own = _path(output or "pylock.toml", name)
        is_apart = len(names) > 1 or (output is None and os.path.exists(own))
        lockers.append(_Locker(call, layers, name, own if is_apart else output or "pylock.toml"))
    status = 0
    for locker in lockers:
        try:
            locker.prepare()
        except AccelpinError as exc:
            status = max(status, exc.status)
            call.console.fail(exc)
    if status and not call.given.has("check"):
        call.console.say("No lock was written.", level=-1)
    for locker in () if status else lockers:
        locker.finish()
    return status


def _path(output: str, accel: str | None) -> str:
    """Give each platform a file. PEP 751 allows one word between `pylock` and `toml`."""
    stem, suffix = os.path.splitext(output)
    if output != STDOUT and suffix not in (".toml", ".txt"):
        raise _usage(f"cannot tell the format of {output!r}", "end it in .toml or .txt")
    joint = "-" if os.path.basename(stem).startswith("pylock.") else "."
    return f"{stem}{joint}{accel}{suffix}" if accel else output


def _usage(message: str, hint: str) -> UsageError:
    return UsageError(error(Code.USAGE, message, hint=hint))


def _left_out(what: str) -> Finding:
    message = f"the login or query in the URL of {what} is left out of the lock"
    hint = "write it as ${VARIABLE} in the requirements file, or use ~/.netrc"
    return warning(Code.CREDENTIALS, message, hint=hint)


class _Locker:
    """One platform's lock."""

    def __init__(self, call: Call, layers: Layers, accel: str | None, path: str) -> None:
        self._call, self._layers, self._accel, self._path = call, layers, accel, path
        self._checking = call.given.has("check")
        self._text = ""
        self._summary: list[str] = []
        self._check_path()
        self._old = self._read_old()

    def _check_path(self) -> None:
        path = self._path
        if path == STDOUT:
            if self._checking:
                raise _usage("--check needs a file", "name the lock with -o")
            return
        inputs = self._call.given.all("requirement", "constraint")
        if any(os.path.realpath(option.value) == os.path.realpath(path) for option in inputs):
            raise _usage(f"{path} is an input too", "name another file with -o")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise _usage(f"cannot write {path}", "name a file in a folder that exists")
        if path.endswith(".toml") and os.path.exists(path) and format_of(path) is not Format.PYLOCK:
            raise _usage(f"{path} is not a lock, and would be lost", "name it pylock.NAME.toml")

    def _read_old(self) -> Lock | None:
        if (
            self._path == STDOUT
            or not os.path.isfile(self._path)
            or not os.path.getsize(self._path)
        ):
            return None
        from accelpin.lockfile.reader import LockFile  # slow to import

        try:
            return LockFile(self._path, self._call.environ).read(None)
        except UsageError as exc:
            if self._call.given.has("upgrade") and self._accel and not self._checking:
                return None
            hint = "mend it; or write over it with -U, stating --accel, --sdk and the target again"
            raise UsageError(
                *(
                    replace(f, hint=f.hint if "upgrade" in str(f.hint) else hint)
                    for f in exc.findings
                )
            ) from None

    def _context(self) -> Context:
        """What is not stated is as in the existing lock, and only then as on this machine."""
        call, layers, old = self._call, self._layers, self._old
        terms = old.terms if old and old.terms and self._accel in (None, old.terms.accel) else None
        self._described = {**(terms.target if terms else {}), **call.given.about_machine()}
        here = find_target(layers.setting("python"), call.environ, call.probe)
        machine = None if self._described else Machine(call.environ)
        if terms and terms.accel in layers.platforms:
            reason = (layers.setting("accel") or (None, self._path))[1]
            platform = with_sdk(layers, terms.accel, reason, None, terms.sdk, self._path)
        elif self._accel:
            (platform,) = (p for p in each_platform(layers, machine) if p.name == self._accel)
        else:
            platform = choose_platform(layers, machine, lambda: scan(here.search_path))
        context = job.open_context(call, layers, platform, here, self._described)
        if call.given.has("image-stack") or (terms and terms.image):
            job.see_image_stack(context)
        return context

    def prepare(self) -> None:
        """Resolve. Raises AccelpinError, also if --check finds the lock stale."""
        call, console, old = self._call, self._call.console, self._old
        if self._checking and old is None:
            hint = "run the same command without --check"
            raise PolicyError(error(Code.STALE_LOCK, f"{self._path} does not exist", hint=hint))
        context = self._context()
        request, kept = context.read_request(call.arguments), self._kept()
        self._check_inputs(request)
        adapted = bool(
            old and old.terms and any(r.code == Code.ADAPTED.value for r in old.terms.rewrites)
        )
        warehouse, resolution = job.solve(call, context, request, kept, adapted)
        entries, findings = locking.entries_of(context, warehouse, resolution, kept)
        terms = locking.terms_of(context, resolution, self._described)
        lock = _carry_over(Lock(self._path, terms, tuple(entries)), old, kept)
        changes = list(_changes(old, lock))
        if self._checking:
            if changes:
                message = "this lock no longer fits the inputs and the rules"
                hint = "run the same command without --check"
                origin = Origin(self._path)
                raise PolicyError(
                    error(Code.STALE_LOCK, message, *changes, origin=origin, hint=hint)
                )
            self._summary = [f"{self._path} fits the inputs and the rules"]
            return
        directory = Path(os.path.abspath(self._path)).parent
        locations = UrlFormatter(directory, Path.cwd(), request.variables)
        findings += self._about(lock, locations)
        if self._path.endswith(".txt"):
            for option in context.sources.stated:
                if locations.loses_secret(SafeUrl.from_location(option.value)):
                    findings.append(_left_out(f"--{option.name}"))
            self._text = hashed_text(lock, locations, context.sources.stated)
        else:
            self._text = pylock_text(lock, locations)
        console.tell(*resolution.findings, *findings)
        self._summary = [*text.lock_lines(lock), *(f"  {line}" for line in changes if old)]
        self._summary += [f"  {NO_DEPS}"] if terms.needs_no_deps else []

    def _check_inputs(self, request: Request) -> None:
        for line in (*request.requirements, *request.constraints):
            if os.path.realpath(line.origin.file) == os.path.realpath(self._path):
                raise _usage(f"{self._path} is an input too", "name another file with -o")

    def _kept(self) -> list[LockedPackage]:
        given, old = self._call.given, self._old
        names = {
            canonicalize_name(n) for v in given.values("upgrade-package") for n in v.split(",")
        }
        if old is None or given.has("upgrade"):
            return []
        for pin in (pin for pin in given.values("upgrade-package") if set(pin) & set("<=>")):
            raise _usage("--upgrade-package takes a name", f"for a version, ask for {pin} too")
        known = {entry.name for entry in old.packages}
        for name in sorted(names - known):
            hint = suggest(name, known) if known else "leave it out"
            raise _usage(f"--upgrade-package: {self._path} does not list {name}", hint)
        return [entry for entry in old.packages if entry.name not in names]

    def _about(self, lock: Lock, locations: UrlFormatter) -> Iterator[Finding]:
        for entry in lock.packages:
            if self._path.endswith(".txt") and entry.kind in (FileKind.DIRECTORY, FileKind.GIT):
                message = f"{entry.name} is a folder or a repository, which has no hash"
                raise PolicyError(error(Code.UNLOCKABLE, message, hint="write pylock.toml instead"))
            if entry.url and locations.loses_secret(entry.url) and not entry.signed:
                yield _left_out(entry.name)
        name = os.path.basename(self._path)
        if name.endswith(".toml") and not (name.startswith("pylock.") and name.count(".") < 3):
            yield note(
                Code.USAGE,
                f"pip and uv will not take {name} for a lock",
                hint="name it pylock.NAME.toml",
            )

    def finish(self) -> None:
        if self._path == STDOUT:
            self._call.console.document(self._text)
        elif not self._checking:
            write(Path(self._path), self._text.encode(errors="surrogateescape"))
        self._call.console.say(*self._summary)


def _carry_over(lock: Lock, old: Lock | None, kept: Sequence[LockedPackage]) -> Lock:
    """A kept version keeps the word on why it was chosen, whatever was released since."""
    if not (old and old.terms and lock.terms):
        return lock
    versions = {(entry.name, entry.version) for entry in kept}
    same = {entry.name for entry in lock.packages if (entry.name, entry.version) in versions}
    held = Code.HELD_BACK.value
    rewrites = [r for r in lock.terms.rewrites if r.code != held or r.package not in same]
    rewrites += [r for r in old.terms.rewrites if r.code == held and r.package in same]
    return replace(lock, terms=replace(lock.terms, rewrites=locking.in_order(rewrites)))


def _changes(old: Lock | None, new: Lock) -> Iterator[str]:
    before = {entry.name: entry for entry in old.packages} if old else {}
    after = {entry.name: entry for entry in new.packages}
    for key in ("accel", "sdk", "environment", "image", "allow"):
        was, now = (getattr(lock.terms, key, None) if lock else None for lock in (old, new))
        if was != now and old and old.terms:
            yield f"{key}: {_shown(was)} -> {_shown(now)}"
    if old and not old.terms:
        yield "it was not made by accelpin"
    for name in sorted({*before, *after}):
        if name not in after:
            yield f"- {before[name]}"
        elif name not in before:
            yield f"+ {after[name]}"
        elif not before[name].is_same(after[name]) or (
            old and old.terms and before[name].source != after[name].source
        ):
            same = before[name].version in (after[name].version, None)
            yield f"{before[name]} -> " + (
                f"another file, from {after[name].source}" if same else str(after[name].version)
            )


def _shown(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name} {version}" for name, version in value.items())
    return (", ".join(value) if isinstance(value, tuple) else str(value or "")) or "none"
