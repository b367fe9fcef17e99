"""Is an installed stack member verified, unknown or foreign?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Protocol

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.distribution import Distribution
from accelpin.models.files import PUBLIC, Contents, Library
from accelpin.models.metadata import requirements_of
from accelpin.models.rules import BuildKind, Patterns
from accelpin.models.target import InstalledPackage, Provenance, StackPackage
from accelpin.policy.evidence import evidence_in_files, evidence_in_label, identify
from accelpin.policy.rules import Policy
from accelpin.policy.versions import is_exact


class Disk(Protocol):
    """Reads what installed packages have on disk."""

    def contents(self, installed: InstalledPackage) -> Contents: ...

    def libraries(self, installed: InstalledPackage) -> Sequence[Library]: ...

    def overwrote(self, winner: InstalledPackage, loser: InstalledPackage) -> bool: ...


def classify(
    policy: Policy,
    installed: Mapping[NormalizedName, InstalledPackage],
    disk: Disk,
    other_stacks: Mapping[str, Patterns],
) -> dict[NormalizedName, StackPackage]:
    """Judge every installed stack member. `other_stacks` holds each other platform's packages."""
    members = {
        name: _judge(policy, package, disk)
        for name, package in installed.items()
        if _belongs_to_stack(policy, package)
    }
    _judge_by_company(policy, members)
    _judge_overwritten(policy, members, disk)
    for platform, packages in other_stacks.items():
        theirs = [name for name in installed if name in packages and not policy.binding(name)]
        for name, member in members.items():
            if theirs and member.replaceable:
                reason = f"{member.reason}, and {theirs[0]} ({platform}) is installed beside it"
                members[name] = StackPackage(member.installed, Provenance.FOREIGN, reason)
        for name in theirs:
            reason = f"it is part of the {platform} stack"
            members[name] = StackPackage(installed[name], Provenance.FOREIGN, reason)
    return members


def _belongs_to_stack(policy: Policy, package: InstalledPackage) -> bool:
    name = package.name
    if policy.binding(name) or policy.conflicting_names(name):
        return True
    if policy.is_vendor_label(package.version.local) and policy.denial(name):
        return True
    # A protected name that accelpin took from the public index is not a vendor's build.
    from_public = package.record is not None and package.record.source == PUBLIC
    return policy.in_stack(name) and not from_public


def installed_distribution(package: InstalledPackage, disk: Disk) -> Distribution:
    """Describe an installed package for the evaluator."""
    return Distribution(
        package.name,
        str(package),
        version=package.version,
        metadata=package.metadata,
        contents=cache(partial(disk.contents, package)),
        libraries=cache(partial(disk.libraries, package)),
        is_installed=True,
    )


def _judge(policy: Policy, package: InstalledPackage, disk: Disk) -> StackPackage:
    name = package.name
    record = package.record
    if record and record.accel in policy.rules.kin:
        return StackPackage(package, Provenance.VERIFIED, f"accelpin took it from {record.source}")
    distribution = installed_distribution(package, disk)
    if evidence := evidence_in_label(policy, distribution):
        return _foreign(package, evidence.build, evidence.reason)
    labelled = policy.build_of(distribution.label)
    if labelled and policy.is_native(labelled):
        return StackPackage(package, Provenance.VERIFIED, f"its label is +{distribution.label}")
    assert distribution.contents
    evidence = identify(policy, distribution.contents())
    if evidence and policy.is_native(evidence.build):
        return StackPackage(package, Provenance.VERIFIED, evidence.reason)
    # Another vendor's plugin may be installed, but it is not part of this platform's stack.
    if evidence is None or evidence.build.portable or policy.is_imitated(evidence.build):
        evidence = evidence_in_files(policy, distribution)
    if evidence and evidence.conclusive and not policy.content_allowance(name):
        return _foreign(package, evidence.build, evidence.reason)
    if (
        record
        and (policy.binding(name) or policy.conflicting_names(name))
        and not policy.is_allowed_by_user(name)
    ):
        return StackPackage(
            package, Provenance.FOREIGN, f"accelpin installed it for {record.accel}"
        )
    return StackPackage(package, Provenance.UNKNOWN, "it shows no sign of another platform")


def _foreign(package: InstalledPackage, build: BuildKind, reason: str) -> StackPackage:
    label = package.version.local
    public = bool(build.public_labels) and (label is None or label in build.public_labels)
    text = f"it is a {build.title} build ({reason})"
    if public and not came_from_an_index(package):
        public, text = False, f"{text} that came from conda, a local file or a development build"
    return StackPackage(package, Provenance.FOREIGN, text, replaceable=public)


def came_from_an_index(package: InstalledPackage) -> bool:
    """Whether it could be had again: not from conda, a local file or a development build."""
    local = str((package.direct_url or {}).get("url", "")).startswith(("file:", "git"))
    return package.installer != "conda" and not local and not package.version.is_prerelease


def has_replaced_vendor_build(policy: Policy, member: StackPackage) -> bool:
    """Whether another tool has put some index's unmarked build in the place of the vendor's."""
    package, before = member.installed, member.installed.displaced
    return (
        member.provenance is Provenance.UNKNOWN
        and before is not None
        and before.accel in policy.rules.kin
        and before.source != PUBLIC
        and package.version.local is None
        and came_from_an_index(package)
    )


def _judge_by_company(policy: Policy, members: dict[NormalizedName, StackPackage]) -> None:
    """An unmarked package that a public foreign anchor pins, or that pins it, came with it."""
    anchor = members.get(policy.anchor) if policy.anchor else None
    if anchor is None or not anchor.replaceable:
        return
    for name, member in members.items():
        package = member.installed
        plain = package.version.local is None and came_from_an_index(package)
        if member.provenance is not Provenance.UNKNOWN or not plain:
            continue
        if name in policy.rules.stack.plugins:
            continue
        if _pins(policy, anchor.installed, package) or _pins(policy, package, anchor.installed):
            reason = f"it came with {anchor.installed}, which is another platform's build"
            members[name] = StackPackage(package, Provenance.FOREIGN, reason, replaceable=True)


def _pins(policy: Policy, parent: InstalledPackage, child: InstalledPackage) -> bool:
    requirements, _ = requirements_of(parent.metadata, policy.markers)
    return any(
        canonicalize_name(requirement.name) == child.name
        and is_exact(requirement.specifier)
        and requirement.specifier.contains(child.version, prereleases=True)
        for requirement in requirements
    )


def _judge_overwritten(
    policy: Policy, members: dict[NormalizedName, StackPackage], disk: Disk
) -> None:
    """Of two distributions that own the same files, the one whose bytes are on disk counts."""
    before = dict(members)
    for name, loser in before.items():
        for winner in (
            before[rival] for rival in sorted(policy.conflicting_names(name) & set(before))
        ):
            if not disk.overwrote(winner.installed, loser.installed):
                continue
            reason = f"{winner.installed} has overwritten its files"
            members[name] = StackPackage(
                loser.installed, Provenance.FOREIGN, reason, replaceable=True, is_overwritten=True
            )
            intruder = (
                winner.provenance is Provenance.UNKNOWN and loser.provenance is Provenance.VERIFIED
            )
            if intruder and came_from_an_index(winner.installed):
                reason = f"it was installed over {loser.installed}"
                members[winner.installed.name] = StackPackage(
                    winner.installed, Provenance.FOREIGN, reason, replaceable=True
                )
