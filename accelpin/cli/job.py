"""From a command line to a resolution, by the resolver or from a lock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.adapt.offline import Adapter, Changes
from accelpin.adapt.resolving import adapt
from accelpin.cli.call import Call
from accelpin.cli.context import Context
from accelpin.cli.site import Site
from accelpin.config.layers import Layers
from accelpin.config.platforms import choose_platform, load_layers, with_installed_sdk
from accelpin.environment import cross_target as foreign
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import scan
from accelpin.environment.interpreter import find_target
from accelpin.inputs.documents import Format, format_of
from accelpin.models.errors import AccelpinError, PolicyError, UsageError
from accelpin.models.findings import Code, Finding, Fix, FixKind, error, note, warning
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Request
from accelpin.models.rules import Platform
from accelpin.models.target import Environment, InstalledPackage, TargetPython
from accelpin.reporting.text import count, platform_line
from accelpin.repository import IndexRepository
from accelpin.resolution.resolver import resolve

_INPUTS = ("requirement", "editable", "group", "requirements-from-script")


class Job:
    """The request of `install`, `sync`, `download` or `explain`. `lock` may be all of it."""

    def __init__(
        self,
        call: Call,
        arguments: Sequence[str],
        sees_installed: bool = True,
        changing: bool = False,
        silent: bool = False,
    ) -> None:
        self._call, self._arguments = call, arguments
        self.lock: Lock | None = None
        layers, self._lines = load_layers(call.given, call.environ), Request()
        here = find_target(layers.setting("python"), call.environ, call.probe)
        machine, described = Machine(call.environ), call.given.about_machine()
        if path := self._lock_path():
            from accelpin.lockfile.reader import LockFile  # slow to import

            file = LockFile(path, call.environ)
            if not sees_installed and not described and file.terms:
                described = dict(file.terms.target)
        target = foreign.described(here, described)
        if path:
            self.lock, self._lines = file.read(target), file.request
            layers = layers.with_lock(self.lock)
        if changing and described:
            message = (
                "--platform and its like describe another machine, so nothing can be installed"
            )
            hint = "add --dry-run, or use lock or download; the accelerator is chosen with --accel"
            raise UsageError(error(Code.USAGE, message, hint=hint))
        with call.console.collecting() as remarks:  # the platform's line comes first
            self.site = Site(call, here, changing)
        destination = self.site.destination
        self.sees_installed = sees_installed and not described
        installed = scan(destination.search_path) if self.sees_installed else {}

        def signs() -> Mapping[NormalizedName, InstalledPackage]:
            """What is installed tells the platform even where it tells nothing else."""
            return installed if sees_installed or self.lock else scan(destination.search_path)

        platform = choose_platform(layers, None if described else machine, signs, self.lock)
        platform = with_installed_sdk(layers, platform, installed)
        self.described = described
        self.context = open_context(call, layers, platform, here, described, silent)
        call.console.tell(*remarks)
        self.context.see(installed)
        if (
            destination.directory
        ):  # as in pip it gets all that it needs; but the stack is never hidden
            stack = self.context.environment.kept
            self.context.see(
                {n: p for n, p in installed.items() if destination.holds(p) or stack(n)}
            )
        if self.site.hold and not self.context.given.has("no-clean"):
            self.site.hold.sign(self.context.scratch)

    def _lock_path(self) -> str | None:
        given = self._call.given
        kinds = (Format.PYLOCK, Format.HASHED_LOCK)
        locks = [path for path in given.values("requirement") if format_of(path) in kinds]
        alone = len(given.all(*_INPUTS, "constraint")) == 1 and not self._arguments
        if locks and not alone:
            message = f"{locks[0]} is a lock, which is installed as it is and by itself"
            hint = "install the rest with a second command, or lock all of it together"
            raise UsageError(error(Code.USAGE, message, hint=hint))
        return next(iter(locks), None)

    def request(self) -> Request:
        if self.lock:
            return replace(self._lines, requirements=())
        require_input(self._call, self._arguments)
        return self.context.read_request(self._arguments)

    def solve(self, request: Request) -> tuple[IndexRepository, Resolution]:
        if self.lock is None:
            return solve(self._call, self.context, request)
        from accelpin.lockfile.verify import adopt

        warehouse = self.context.warehouse(request)
        with self._call.console.busy("Checking the lock"):
            return warehouse, adopt(warehouse.problem, self.lock)


def open_context(
    call: Call,
    layers: Layers,
    platform: Platform,
    here: TargetPython,
    described: Mapping[str, Sequence[str]],
    silent: bool = False,
) -> Context:
    """Say what the run is for, before anything else is said."""
    target = foreign.described(here, described)
    about = f"{here.python} (Python {here.version}, {here.chosen_by})"
    call.console.say(
        platform_line(platform),
        f"Target: {target.title if described else about}",
        level=int(silent),
    )
    return Context(call, layers, platform, target, here if described else None)


def has_input(call: Call, arguments: Sequence[str]) -> bool:
    return bool(arguments or call.given.all(*_INPUTS))


def require_input(call: Call, arguments: Sequence[str]) -> None:
    if not has_input(call, arguments):
        hint = "name a package, or pass -r requirements.txt"
        raise UsageError(error(Code.USAGE, "no requirement was given", hint=hint))


def see_image_stack(context: Context) -> None:
    """Let the installed stack, and nothing else that is installed, be a fixed point."""
    if context.native:
        message, hint = "--image-stack cannot look at another machine", "run it in the image"
        raise UsageError(error(Code.USAGE, message, hint=hint))
    context.see(scan(context.target.search_path))
    seen = replace(context.environment, upgrade_stack=False)
    kept = {name: package for name in seen.stack if (package := seen.kept(name))}
    if not kept:
        message = f"{context.target.python} has no stack for {context.platform.name}"
        hint = "run it in the image; to lock the stack too, start a new lock without --image-stack"
        raise UsageError(error(Code.BAD_TARGET, message, hint=hint))
    context.environment = Environment(kept, {name: seen.stack[name] for name in kept})


def solve(
    call: Call,
    context: Context,
    request: Request,
    keep: Sequence[LockedPackage] = (),
    adapting: bool = False,
) -> tuple[IndexRepository, Resolution]:
    """Resolve even after a refused index line, so that one run reports everything."""
    adapter = Adapter(context.policy, context.platform.sdk, context.environment)
    adapting = context.layers.value("adapt") or adapting
    try:
        if adapting:
            strict = context.given.has("require-hashes")
            request = adapter.request(request if strict else adapter.without_stack_hashes(request))
        return _solve(call, context, request, keep, adapter.changes if adapting else None)
    except (PolicyError, UsageError) as exc:
        if adapting:
            raise
        adapter.request(request)
        raise type(exc)(*(_foretold(f, adapter.changes) for f in exc.findings)) from None


def _foretold(finding: Finding, changes: Changes) -> Finding:
    """Say what --adapt would do about a refused line."""
    for change in changes if finding.is_error else ():
        is_about = finding.package in (change.package, None) or change.old.startswith(
            str(finding.package)
        )
        if change.origin == finding.origin and (finding.origin.line or is_about):
            text = f"--adapt makes it {change.new}" if change.new else "--adapt skips it"
            if change.new and finding.code is Code.FOREIGN_BUILD:
                text = f"--adapt takes the nearest {change.package} that is for this platform"
            return replace(finding, fix=Fix(FixKind.REWRITE, text))
    return finding


def _solve(
    call: Call,
    context: Context,
    request: Request,
    keep: Sequence[LockedPackage],
    changes: Changes | None,
) -> tuple[IndexRepository, Resolution]:
    warehouse = context.warehouse(request, keep)
    early = [*request.findings, *context.sources.findings]
    if any(finding.is_error for finding in request.findings):
        raise UsageError(*early)
    if conda := next((line for line in request.conda if line.name), None):
        message = "only the pip section is installed; the rest is conda's to install"
        early.append(warning(Code.UNCHECKED, message, origin=conda.origin))
    call.console.tell(*(finding for finding in early if not finding.is_error))
    refusals = [finding for finding in early if finding.is_error]
    try:
        with call.console.busy("Resolving", lambda: count(len(warehouse.asked), "package")):
            resolution = (
                resolve(warehouse.problem) if changes is None else _adapt(warehouse, changes)
            )
    except AccelpinError as exc:
        kind = PolicyError if refusals and not isinstance(exc, UsageError) else type(exc)
        raise kind(*refusals, *exc.findings) from None
    if refusals:
        raise PolicyError(*refusals)
    return warehouse, resolution


def _adapt(warehouse: IndexRepository, changes: Changes) -> Resolution:
    resolution, made = adapt(warehouse.problem, changes)
    findings = [change.finding for change in made]
    findings += resolution.findings
    if made and (porting := warehouse.problem.policy.rules.stack.porting):
        findings.append(note(Code.ADVICE, porting))
    return replace(resolution, findings=tuple(findings))
