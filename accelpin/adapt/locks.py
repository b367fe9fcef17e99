"""--adapt on a lock: its packages become pinned requirements, which move only if they must."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.models.files import DIRECT
from accelpin.models.findings import COMMAND_LINE
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import Change, Option, Request, RequirementLine
from accelpin.policy.projects import applies
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits, relaxed


def lock_request(policy: Policy, lock: Lock, project: Request) -> Request:
    """Return the request for a lock. `project` is what the lock's own project asks for.

    What only the vendor's or denied packages need is not required. If the platform's own packages
    need it too, a constraint keeps its version.
    """
    required = _required_names(policy, lock)
    requirements = unmet_requirements(policy, lock, project)
    outdated = {line.name for line in requirements}
    constraints = list(_minimums(lock, project))
    for entry in lock.packages:
        if entry.name in outdated:
            continue
        line = _pinned(policy, entry)
        if entry.name in required:
            requirements.append(line)
        elif not _is_for_accelerator(policy, entry.name) and line.url is None:
            constraints.append(line)
    return Request(
        requirements=tuple(requirements),
        constraints=tuple(constraints),
        options=(*project.options, Option("no-require-hashes", "", COMMAND_LINE)),
        variables=project.variables,
        project=project.project,
    )


def unmet_requirements(policy: Policy, lock: Lock, project: Request) -> list[RequirementLine]:
    """Return the project's dependencies that have changed since it was locked."""
    entries = {entry.name: entry for entry in lock.packages}
    unmet = []
    for line in project.requirements:
        if line.name is None or not applies(policy, line):
            continue
        entry = entries.get(line.name)
        if entry is None or not line.admits(entry.version):
            unmet.append(line)
    return unmet


def with_lock_changes(
    policy: Policy, lock: Lock, resolution: Resolution, mirrored: Collection[NormalizedName]
) -> Resolution:
    """Add a change for each entry that differs in the result, and has none yet."""
    reported = {finding.origin for finding in resolution.findings if finding.change}
    packages = dict(resolution.packages)
    changes = []
    for entry in lock.packages:
        package = packages.get(entry.name)
        if package:
            packages[entry.name] = replace(package, requested=entry.requested)
        if entry.origin in reported:
            continue
        old = entry.as_requirement().text
        if package is None:
            why = "only packages that were replaced or skipped need it"
            changes.append(Change(entry.origin, entry.name, old=old, new=None, why=why))
        elif reason := _why_different(policy, entry, package, mirrored):
            new = f"{entry.name}=={package.version}"
            if new == old:
                new += f" ({package.file.source if package.file else 'installed'})"
            changes.append(Change(entry.origin, entry.name, old=old, new=new, why=reason))
    findings = (*(change.finding for change in changes), *resolution.findings)
    return replace(resolution, packages=packages, findings=findings)


def _why_different(
    policy: Policy,
    entry: LockedPackage,
    package: ResolvedPackage,
    mirrored: Collection[NormalizedName],
) -> str | None:
    file = package.file
    if policy.binding(entry.name) and entry.source != DIRECT:
        if file is None:
            return "the installed build is used"
        is_same_file = package.version == entry.version and file.hash in entry.hashes
        return None if is_same_file else f"the build for {policy.platform} is used"
    if entry.version and package.version != entry.version:
        return "the locked version does not meet the requirements"
    if file and entry.name in mirrored:
        return "it comes from the public index, because the lock's index is another platform's"
    return None


def _is_for_accelerator(policy: Policy, name: NormalizedName) -> bool:
    return bool(policy.binding(name) or policy.denial(name))


def _required_names(policy: Policy, lock: Lock) -> set[NormalizedName]:
    """Follow the lock's dependencies, but not those of the vendor's or denied packages."""
    names = {entry.name for entry in lock.packages}
    children: dict[str, list[NormalizedName]] = {}
    pending = []
    for entry in lock.packages:
        if entry.requested or names.isdisjoint(entry.needed_by):
            pending.append(entry.name)
        for parent in entry.needed_by:
            children.setdefault(parent, []).append(entry.name)
    required = set()
    while pending:
        name = pending.pop()
        if name not in required and not _is_for_accelerator(policy, name):
            pending += children.get(name, ())
        required.add(name)
    return required


def _pinned(policy: Policy, entry: LockedPackage) -> RequirementLine:
    line = replace(entry.as_requirement(), is_locked=True)
    if line.url:
        return line
    if entry.url and entry.url.name and entry.fits and not policy.binding(entry.name):
        return replace(line, url=entry.url)  # no index can list it: its URL lacks its name
    if policy.binding(entry.name) and entry.version:  # any build of that version will do
        return replace(
            line, specifier=SpecifierSet(f"=={entry.version.public}"), hashes=frozenset()
        )
    return line if entry.fits else replace(line, hashes=frozenset())


def _minimums(lock: Lock, project: Request) -> Iterator[RequirementLine]:
    """A version may move, but not below what the project itself requires."""
    versions = {entry.name: entry.version for entry in lock.packages}
    for line in (*project.requirements, *project.constraints):
        version = versions.get(line.name) if line.name else None
        minimum = relaxed(line.specifier)
        if version and minimum and not line.url and admits(minimum, version):
            text = f"{line.name}{minimum}"
            yield RequirementLine(line.name, text, line.origin, minimum, marker=line.marker)
