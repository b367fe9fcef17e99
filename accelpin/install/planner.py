"""A resolution and what is installed → the steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import PolicyError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Code, Finding, Origin, error, join_first, note, warning
from accelpin.models.metadata import format_requirement, requirements_of
from accelpin.models.plan import Action, Plan, PlanStep, Resolution, ResolvedPackage
from accelpin.models.requirements import RequirementLine
from accelpin.models.target import Environment, InstalledPackage, Provenance, StackPackage
from accelpin.models.urls import SafeUrl
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits

_TOOLS = ("pip", "accelpin")
Unchanged = Callable[
    [IndexFile, InstalledPackage], bool
]  # whether a URL still holds what was installed


def make_plan(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    unchanged: Unchanged,
    remove: Iterable[InstalledPackage] = (),
) -> Plan:
    steps = {
        name: _step(package, environment, unchanged)
        for name, package in resolution.packages.items()
    }
    incoming = {name: step for name, step in steps.items() if step.action is not Action.KEEP}
    steps.update({old.name: PlanStep(old.name, Action.REMOVE, None, old) for old in remove})
    for name, step in incoming.items():
        for rival in sorted(policy.conflicting_names(name)):
            if (
                rival in resolution.packages
                or environment.kept(rival)
                or environment.blocker(rival)
            ):
                assert step.package
                raise PolicyError(_clash(step.package, rival, environment.stack.get(rival)))
            if rival in environment.installed:
                steps[rival] = PlanStep(rival, Action.REMOVE, None, environment.installed[rival])
    findings = [
        *resolution.findings,
        *_about_foreign(policy, environment, steps),
        *(_breakage(policy, environment, steps) if incoming else ()),
    ]
    return Plan(resolution, tuple(step for _, step in sorted(steps.items())), tuple(findings))


def restoring(plan: Plan, overwritten: Iterable[InstalledPackage]) -> Plan:
    """Install again the packages that would be left with a leaving one's bytes."""
    steps, findings = {step.name: step for step in plan.steps}, list(plan.findings)
    for package in overwritten:
        message = f"a package that is leaving has written over files of {package}"
        if resolved := pin_from_record(package):
            steps[package.name] = PlanStep(package.name, Action.REPLACE, resolved, package)
            findings.append(note(Code.SHARED_FILES, f"{message}, so that is installed again"))
        else:
            hint = (
                f"they stay as they are; to mend it, install {package.name} with --force-reinstall"
            )
            findings.append(warning(Code.SHARED_FILES, message, package=package.name, hint=hint))
    return Plan(plan.resolution, tuple(step for _, step in sorted(steps.items())), tuple(findings))


def pin_from_record(package: InstalledPackage) -> ResolvedPackage | None:
    """Return the very wheel that accelpin took a package from, if its address is known."""
    record = package.record
    if not (record and record.sha256 and record.url.endswith(".whl")) or "****" in record.url:
        return None
    url, version = SafeUrl.parse(record.url), Version(record.version)
    line = (
        RequirementLine(package.name, str(url), Origin("the record"), url=url)
        if package.direct_url
        else None
    )
    file = IndexFile(
        package.name,
        version,
        url,
        record.source,
        FileKind.WHEEL,
        hash=("sha256", record.sha256),
        direct=line,
    )
    requested = (package.info / "REQUESTED").exists()
    return ResolvedPackage(package.name, version, package.metadata, file, (), None, requested)


def surplus(
    policy: Policy,
    resolution: Resolution,
    environment: Environment,
    is_ours: Callable[[InstalledPackage], bool],
) -> list[InstalledPackage]:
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
        resolved = resolution.packages.get(name)
        # What a replaced package needs is in the lock.
        if key not in spared and name in installed and not (resolved and resolved.file):
            spared.add(key)
            for dependency in requirements_of(installed[name].metadata, policy.markers, extra)[0]:
                pending += (
                    (canonicalize_name(dependency.name), e) for e in ("", *dependency.extras)
                )
    return [
        package
        for name, package in installed.items()
        if name not in resolution.packages
        and name not in environment.stack
        and (name, "") not in spared
        and is_ours(package)
    ]


def _step(package: ResolvedPackage, environment: Environment, unchanged: Unchanged) -> PlanStep:
    old = environment.installed.get(package.name)
    if old is None:
        return PlanStep(package.name, Action.INSTALL, package, None)
    file = package.file
    same = file is None or (
        file.direct is not None
        and file.kind is not FileKind.DIRECTORY  # as in pip, a folder is always built again
        and not file.direct.editable
        and environment.usable(package.name) is not None
        and unchanged(file, old)
    )
    return PlanStep(package.name, Action.KEEP if same else Action.REPLACE, package, old)


def _clash(package: ResolvedPackage, rival: str, member: StackPackage | None) -> Finding:
    other = f"the installed {member.installed}" if member else rival
    return error(
        Code.STACK_PROTECTED,
        f"{package} and {other} own the same files",
        *package.chain,
        *([f"{other} stays: {member.reason}"] if member else []),
        origin=package.origin,
        package=package.name,
        hint="pass --upgrade-stack to replace it" if member else "ask for only one of them",
    )


def _about_foreign(
    policy: Policy, environment: Environment, steps: Mapping[NormalizedName, PlanStep]
) -> Iterator[Finding]:
    replaced = False
    for name, member in sorted(environment.stack.items()):
        if member.provenance is not Provenance.FOREIGN:
            continue
        covered = any(environment.usable(rival) for rival in policy.conflicting_names(name))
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
        message = f"packages of another platform are still installed: {join_first(leftovers, 3)}"
        hint = f"pip uninstall {' '.join(leftovers)}"
        yield note(Code.FOREIGN_INSTALLED, message, hint=hint)


def _breakage(
    policy: Policy, environment: Environment, steps: Mapping[NormalizedName, PlanStep]
) -> Iterator[Finding]:
    """Warn, as pip does, about installed packages whose requirements stop being met."""
    for name, package in sorted(environment.installed.items()):
        if name in steps or not environment.usable(name):
            continue
        for dependency in policy.dependencies(package.metadata):
            step = steps.get(canonicalize_name(dependency.name))
            if step is None or step.package is None or step.action is Action.KEEP:
                continue
            version = step.package.version
            met = dependency.specifier.contains(version, prereleases=True)
            if not met and not (
                policy.binding(step.name) and admits(dependency.specifier, version)
            ):
                required = format_requirement(dependency)
                message = f"the installed {package} needs {required}, but gets {version}"
                hint = f"add {name} to the request, so that it is resolved with the rest"
                yield warning(Code.BREAKS_INSTALLED, message, package=name, hint=hint)
