"""A resolution and what is installed → the steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.model.errors import Refused
from accelpin.model.files import IndexFile, Kind
from accelpin.model.findings import Code, Finding, Origin, error, note, some, warning
from accelpin.model.metadata import requirements_of, spelled
from accelpin.model.plan import Action, Pin, Plan, Resolution, Step
from accelpin.model.requirements import Wanted
from accelpin.model.target import Environment, Installed, Member, Standing
from accelpin.model.urls import SafeUrl
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits

_TOOLS = ("pip", "accelpin")
Unchanged = Callable[[IndexFile, Installed], bool]  # whether a URL still holds what was installed


def make_plan(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    unchanged: Unchanged,
    remove: Iterable[Installed] = (),
) -> Plan:
    steps = {name: _step(pin, environment, unchanged) for name, pin in resolution.pins.items()}
    incoming = {name: step for name, step in steps.items() if step.action is not Action.KEEP}
    steps.update({old.name: Step(old.name, Action.REMOVE, None, old) for old in remove})
    for name, step in incoming.items():
        for rival in sorted(policy.rivals(name)):
            if rival in resolution.pins or environment.kept(rival) or environment.blocker(rival):
                assert step.pin
                raise Refused(_clash(step.pin, rival, environment.stack.get(rival)))
            if rival in environment.installed:
                steps[rival] = Step(rival, Action.REMOVE, None, environment.installed[rival])
    findings = [
        *resolution.findings,
        *_about_foreign(policy, environment, steps),
        *(_breakage(policy, environment, steps) if incoming else ()),
    ]
    return Plan(resolution, tuple(step for _, step in sorted(steps.items())), tuple(findings))


def restoring(plan: Plan, overwritten: Iterable[Installed]) -> Plan:
    """Install again the packages that would be left with a leaving one's bytes."""
    steps, findings = {step.name: step for step in plan.steps}, list(plan.findings)
    for package in overwritten:
        message = f"a package that is leaving has written over files of {package}"
        if pin := pin_from_record(package):
            steps[package.name] = Step(package.name, Action.REPLACE, pin, package)
            findings.append(note(Code.SHARED_FILES, f"{message}, so that is installed again"))
        else:
            hint = (
                f"they stay as they are; to mend it, install {package.name} with --force-reinstall"
            )
            findings.append(warning(Code.SHARED_FILES, message, package=package.name, hint=hint))
    return Plan(plan.resolution, tuple(step for _, step in sorted(steps.items())), tuple(findings))


def pin_from_record(package: Installed) -> Pin | None:
    """Return the very wheel that accelpin took a package from, if its address is known."""
    receipt = package.receipt
    if not (receipt and receipt.sha256 and receipt.url.endswith(".whl")) or "****" in receipt.url:
        return None
    url, version = SafeUrl.parse(receipt.url), Version(receipt.version)
    line = (
        Wanted(package.name, str(url), Origin("the record"), url=url)
        if package.direct_url
        else None
    )
    file = IndexFile(
        package.name,
        version,
        url,
        receipt.source,
        Kind.WHEEL,
        hash=("sha256", receipt.sha256),
        direct=line,
    )
    requested = (package.info / "REQUESTED").exists()
    return Pin(package.name, version, package.metadata, file, (), None, requested)


def surplus(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    is_ours: Callable[[Installed], bool],
) -> list[Installed]:
    """Return what `sync` removes: all of ours that is neither locked nor needed to work."""
    installed = environment.installed
    pending = [
        (name, "")
        for name, package in installed.items()
        if name in _TOOLS
        or policy.is_system(name)
        or package.installer == "conda"
        or (name in environment.stack and not environment.stack[name].replaceable)
    ]
    spared: set[tuple[NormalizedName, str]] = set()
    while pending:
        name, extra = key = pending.pop()
        pin = resolution.pins.get(name)
        # What a replaced package needs is in the lock.
        if key not in spared and name in installed and not (pin and pin.file):
            spared.add(key)
            for need in requirements_of(installed[name].metadata, policy.markers, extra)[0]:
                pending += ((canonicalize_name(need.name), e) for e in ("", *need.extras))
    return [
        package
        for name, package in installed.items()
        if name not in resolution.pins
        and name not in environment.stack
        and (name, "") not in spared
        and is_ours(package)
    ]


def _step(pin: Pin, environment: Environment, unchanged: Unchanged) -> Step:
    old = environment.installed.get(pin.name)
    if old is None:
        return Step(pin.name, Action.INSTALL, pin, None)
    file = pin.file
    same = file is None or (
        file.direct is not None
        and file.kind is not Kind.FOLDER  # as in pip, a folder is always built again
        and not file.direct.editable
        and environment.own(pin.name) is not None
        and unchanged(file, old)
    )
    return Step(pin.name, Action.KEEP if same else Action.REPLACE, pin, old)


def _clash(pin: Pin, rival: str, member: Member | None) -> Finding:
    other = f"the installed {member.installed}" if member else rival
    return error(
        Code.STACK_PROTECTED,
        f"{pin} and {other} own the same files",
        *pin.chain,
        *([f"{other} stays: {member.reason}"] if member else []),
        origin=pin.origin,
        package=pin.name,
        hint="pass --upgrade-stack to replace it" if member else "ask for only one of them",
    )


def _about_foreign(
    policy: Policy, environment: Environment, steps: Mapping[NormalizedName, Step]
) -> Iterator[Finding]:
    replaced = False
    for name, member in sorted(environment.stack.items()):
        if member.standing is not Standing.FOREIGN:
            continue
        covered = any(environment.own(rival) for rival in policy.rivals(name))
        if name in steps:
            replaced = True
            verb = "removed" if steps[name].action is Action.REMOVE else "replaced"
            message = f"the installed {member.installed} is {verb}: {member.reason}"
            yield note(Code.FOREIGN_INSTALLED, message, package=name)
        elif not covered:
            message = f"the installed {member.installed} is left alone, but {member.reason}"
            hint = f"check --accel; or remove it: pip uninstall {name}"
            yield warning(Code.FOREIGN_INSTALLED, message, package=name, hint=hint)
    leftovers = [
        name
        for name in sorted(environment.installed)
        if name not in steps and name not in environment.stack and policy.denial(name)
    ]
    if replaced and leftovers:
        message = f"packages of another platform are still installed: {some(leftovers, 3)}"
        hint = f"pip uninstall {' '.join(leftovers)}"
        yield note(Code.FOREIGN_INSTALLED, message, hint=hint)


def _breakage(
    policy: Policy, environment: Environment, steps: Mapping[NormalizedName, Step]
) -> Iterator[Finding]:
    """Warn, as pip does, about installed packages whose requirements stop being met."""
    for name, package in sorted(environment.installed.items()):
        if name in steps or not environment.own(name):
            continue
        for need in policy.needs(package.metadata):
            step = steps.get(canonicalize_name(need.name))
            if step is None or step.pin is None or step.action is Action.KEEP:
                continue
            version = step.pin.version
            met = need.specifier.contains(version, prereleases=True)
            if not met and not (policy.pin(step.name) and admits(need.specifier, version)):
                message = f"the installed {package} needs {spelled(need)}, but gets {version}"
                hint = f"add {name} to the request, so that it is resolved with the rest"
                yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)
