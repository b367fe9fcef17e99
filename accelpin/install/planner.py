"""Compare a resolution with what is installed, and plan the steps of an install."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.environment.owners import owner_of
from accelpin.install.destination import Destination
from accelpin.install.removal import can_be_removed, not_removed
from accelpin.models.errors import PolicyError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Finding, Origin, error, join_first, note, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.plan import Action, Plan, PlanStep, Resolution, ResolvedPackage
from accelpin.models.requirements import RequirementLine
from accelpin.models.target import Environment, InstalledPackage, Provenance, StackPackage
from accelpin.models.urls import MASK, SafeUrl
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits

_INSTALLERS = ("pip", "accelpin")

# Whether a URL still has what was installed from it.
IsUnchanged = Callable[[IndexFile, InstalledPackage], bool]
Steps = Mapping[NormalizedName, PlanStep]


def make_plan(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    unchanged: IsUnchanged,
    remove: Iterable[InstalledPackage] = (),
) -> Plan:
    """Decide for each package whether it is kept, installed, replaced or removed."""
    steps = {}
    incoming = {}
    for name, package in resolution.packages.items():
        steps[name] = _plan_step(package, environment, unchanged)
        if steps[name].is_change:
            incoming[name] = package
    for old in remove:
        steps[old.name] = _removal(old)
    for name, package in incoming.items():
        for other in sorted(policy.conflicting_names(name)):
            is_protected = environment.kept(other) or environment.blocker(other)
            if other in resolution.packages or is_protected:
                raise PolicyError(_file_conflict(package, other, environment.stack.get(other)))
            if other in environment.installed:
                steps[other] = _removal(environment.installed[other])
    findings = [*resolution.findings, *_foreign_packages(policy, environment, steps)]
    if incoming:
        findings += _broken_requirements(policy, environment, steps)
    return Plan(resolution, _sorted_steps(steps), tuple(findings))


def with_reinstalls(plan: Plan, overwritten: Iterable[InstalledPackage]) -> Plan:
    """Add steps that reinstall the packages whose files a leaving package has overwritten."""
    steps = {step.name: step for step in plan.steps}
    findings = list(plan.findings)
    for package in overwritten:
        name = package.name
        message = f"a package that is being removed has overwritten files of {package}"
        if resolved := _recorded_wheel(package):
            steps[name] = PlanStep(name, Action.REPLACE, package=resolved, old=package)
            findings.append(note(Code.SHARED_FILES, f"{message}, so {name} is reinstalled"))
        else:
            hint = f"those files stay overwritten until you install {name} with --force-reinstall"
            findings.append(warning(Code.SHARED_FILES, message, package=name, hint=hint))
    return Plan(plan.resolution, _sorted_steps(steps), tuple(findings))


def extraneous_packages(
    policy: Policy, resolution: Resolution, environment: Environment, destination: Destination
) -> tuple[list[InstalledPackage], list[Finding]]:
    """Return what `sync` removes, and a warning for each package that it cannot remove."""
    needed = {*resolution.packages, *environment.stack}
    removable = []
    not_ours = set()
    findings = []
    for name, package in environment.installed.items():
        if not destination.contains(package):
            continue
        if owner_of(package, destination.target):
            not_ours.add(name)
        elif name not in needed and can_be_removed(package):
            removable.append(package)
        elif name not in needed:
            not_ours.add(name)
            findings.append(not_removed(package))
    essential = _essential_packages(policy, resolution, environment, not_ours)
    return [package for package in removable if package.name not in essential], findings


def _essential_packages(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    not_ours: Collection[NormalizedName],
) -> set[NormalizedName]:
    """Return the installers, the vendor's packages and `not_ours`, with their dependencies."""
    installed = environment.installed
    pending = []  # names, each with an extra or ""
    for name in installed:
        stack_package = environment.stack.get(name)
        if (
            name in _INSTALLERS
            or name in not_ours
            or policy.is_system(name)
            or (stack_package and not stack_package.replaceable)
        ):
            pending.append((name, ""))
    seen = set()
    while pending:
        name, extra = pending.pop()
        if (name, extra) in seen or name not in installed:
            continue
        resolved = resolution.packages.get(name)
        if resolved and resolved.file:
            continue  # it is replaced, and the resolution has the new version's dependencies
        seen.add((name, extra))
        dependencies, _ = requirements_of(installed[name].metadata, policy.markers, extra)
        for dependency in dependencies:
            for dependency_extra in ("", *dependency.extras):
                pending.append((canonicalize_name(dependency.name), dependency_extra))
    return {name for name, extra in seen if not extra}


def _sorted_steps(steps: Steps) -> tuple[PlanStep, ...]:
    return tuple(steps[name] for name in sorted(steps))


def _removal(package: InstalledPackage) -> PlanStep:
    return PlanStep(package.name, Action.REMOVE, package=None, old=package)


def _plan_step(
    package: ResolvedPackage, environment: Environment, unchanged: IsUnchanged
) -> PlanStep:
    old = environment.installed.get(package.name)
    file = package.file
    if old is None:
        action = Action.INSTALL
    elif file is None:
        action = Action.KEEP
    elif file.direct is None:
        action = Action.REPLACE
    elif file.kind is FileKind.DIRECTORY or file.direct.editable:
        action = Action.REPLACE  # as in pip, a local directory is always rebuilt
    elif environment.usable(package.name) and unchanged(file, old):
        action = Action.KEEP
    else:
        action = Action.REPLACE
    return PlanStep(package.name, action, package=package, old=old)


def _recorded_wheel(package: InstalledPackage) -> ResolvedPackage | None:
    """Return the exact wheel that accelpin installed a package from, if its full URL is known."""
    record = package.record
    if not record or not record.sha256 or not record.url.endswith(".whl") or MASK in record.url:
        return None
    url = SafeUrl.parse(record.url)
    version = Version(record.version)
    line = None
    if package.direct_url:
        line = RequirementLine(package.name, str(url), Origin("the record"), url=url)
    file = IndexFile(
        name=package.name,
        version=version,
        url=url,
        source=record.source,
        kind=FileKind.WHEEL,
        hash=("sha256", record.sha256),
        direct=line,
    )
    return ResolvedPackage(
        name=package.name,
        version=version,
        metadata=package.metadata,
        file=file,
        chain=(),
        origin=None,
        requested=(package.info / "REQUESTED").exists(),
    )


def _file_conflict(
    package: ResolvedPackage, other_name: str, installed: StackPackage | None
) -> Finding:
    details = list(package.chain)
    if installed:
        other = f"the installed {installed.installed}"
        details.append(f"{other} is kept: {installed.reason}")
        hint = "pass --upgrade-stack to replace it"
    else:
        other = other_name
        hint = "request only one of them"
    return error(
        Code.STACK_PROTECTED,
        f"{package} and {other} own the same files",
        *details,
        origin=package.origin,
        package=package.name,
        hint=hint,
    )


def _foreign_packages(policy: Policy, environment: Environment, steps: Steps) -> Iterator[Finding]:
    """Report what happens to the installed packages that are for another platform."""
    any_replaced = False
    for name, package in sorted(environment.stack.items()):
        if package.provenance is not Provenance.FOREIGN:
            continue
        if name in steps:
            any_replaced = True
            verb = "removed" if steps[name].action is Action.REMOVE else "replaced"
            message = f"the installed {package.installed} is {verb}: {package.reason}"
            yield note(Code.FOREIGN_INSTALLED, message, package=name)
        elif not any(environment.usable(other) for other in policy.conflicting_names(name)):
            message = f"the installed {package.installed} is left alone, but {package.reason}"
            option = "" if package.replaceable else "--upgrade-stack "
            command = f"accelpin uninstall {option}{name} --accel {policy.platform}"
            hint = f"check --accel; or remove it: {command}"
            yield warning(Code.FOREIGN_INSTALLED, message, package=name, hint=hint)
    if not any_replaced:
        return
    leftovers = [
        name
        for name in sorted(environment.installed)
        if name not in steps and name not in environment.stack and policy.denial(name)
    ]
    if leftovers:
        message = f"packages of another platform are still installed: {join_first(leftovers, 3)}"
        hint = f"accelpin uninstall {' '.join(leftovers)}"
        yield note(Code.FOREIGN_INSTALLED, message, hint=hint)


def _broken_requirements(
    policy: Policy, environment: Environment, steps: Steps
) -> Iterator[Finding]:
    """Warn, as pip does, about installed packages whose requirements the plan breaks."""
    for name, package in sorted(environment.installed.items()):
        if name in steps or not environment.usable(name):
            continue
        for dependency in policy.dependencies(package.metadata):
            step = steps.get(canonicalize_name(dependency.name))
            if step is None or step.package is None or not step.is_change:
                continue
            version = step.package.version
            if dependency.specifier.contains(version, prereleases=True):
                continue
            if policy.binding(step.name) and admits(dependency.specifier, version):
                continue
            required = format_requirement(dependency)
            message = f"the installed {package} requires {required}, but will have {step.package}"
            hint = f"add {name} to your requirements, so that it is resolved with the others"
            yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)
