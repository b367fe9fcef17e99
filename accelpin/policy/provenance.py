"""Classify each installed vendor package as verified, unknown or foreign."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Protocol

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.distribution import Distribution
from accelpin.models.files import PUBLIC, Contents, Library
from accelpin.models.metadata import requirements_of
from accelpin.models.rules import Patterns
from accelpin.models.target import InstalledPackage, Provenance, StackPackage
from accelpin.policy.evidence import Evidence, evidence_in_files, evidence_in_label, identify
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import is_installed_vendor_build
from accelpin.policy.versions import is_exact

_Stack = dict[NormalizedName, StackPackage]


class Disk(Protocol):
    """Reads the files of installed packages."""

    def contents(self, installed: InstalledPackage) -> Contents:
        """Return the paths of a package, and the versions in its `version.py` files."""

    def libraries(self, installed: InstalledPackage) -> Sequence[Library]:
        """Return the shared libraries of a package."""

    def tags(self, installed: InstalledPackage) -> Sequence[str]:
        """Return the tags of the wheel that a package came from."""

    def overwrote(self, winner: InstalledPackage, loser: InstalledPackage) -> bool:
        """Whether the files that both packages list have the contents of `winner`."""


def classify(
    policy: Policy,
    installed: Mapping[NormalizedName, InstalledPackage],
    disk: Disk,
    other_stacks: Mapping[str, Patterns],
) -> dict[NormalizedName, StackPackage]:
    """Classify the installed stack. `other_stacks` has the packages of each other platform."""
    stack = {
        name: _classify_package(policy, package, disk)
        for name, package in installed.items()
        if _belongs_to_stack(policy, package, disk)
    }
    _mark_installed_with_foreign_anchor(policy, stack)
    _mark_overwritten(policy, stack, disk)
    for platform, names in other_stacks.items():
        packages = [
            package
            for name, package in installed.items()
            if name in names and not policy.binding(name)
        ]
        if packages:
            _mark_other_platform(stack, platform, packages)
    return stack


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


def has_replaced_vendor_build(policy: Policy, member: StackPackage) -> bool:
    """Whether another tool has replaced the vendor's build with an unlabelled one from an index."""
    previous = member.installed.previous_record
    return (
        member.provenance is Provenance.UNKNOWN
        and previous is not None
        and previous.accel in policy.rules.same_hardware
        and previous.source != PUBLIC
        and _is_unlabelled_from_index(member.installed)
    )


def _belongs_to_stack(policy: Policy, package: InstalledPackage, disk: Disk) -> bool:
    name = package.name
    if policy.is_platform_specific(name):
        return True
    tags = partial(disk.tags, package)
    libraries = partial(disk.libraries, package)
    if is_installed_vendor_build(policy, package, tags=tags, libraries=libraries):
        return True
    # A protected name that accelpin installed from the public index is not a vendor's build.
    is_public = package.record is not None and package.record.source == PUBLIC
    return policy.in_stack(name) and not is_public


def _classify_package(policy: Policy, package: InstalledPackage, disk: Disk) -> StackPackage:
    name = package.name
    record = package.record
    if record and record.accel in policy.rules.same_hardware:
        return _verified(package, f"accelpin installed it from {record.source}")

    distribution = installed_distribution(package, disk)
    if evidence := evidence_in_label(policy, distribution):
        return _foreign_build(package, evidence)
    labelled_build = policy.build_of(distribution.label)
    if labelled_build and policy.is_native(labelled_build):
        return _verified(package, f"its label is +{distribution.label}")

    assert distribution.contents
    evidence = identify(policy, distribution.contents())
    if evidence and policy.is_native(evidence.build):
        return _verified(package, evidence.reason)
    # The evaluator allows another vendor's plugin, but here its files make a package foreign.
    # Files that prove less than that are left to the evaluator's checks.
    if evidence is None or evidence.build.portable or policy.is_imitated(evidence.build):
        evidence = evidence_in_files(policy, distribution)
    if evidence and evidence.conclusive and not policy.content_allowance(name):
        return _foreign_build(package, evidence)

    if record and policy.is_platform_specific(name) and not policy.is_allowed_by_user(name):
        reason = f"accelpin installed it for {record.accel}"
        return StackPackage(package, Provenance.FOREIGN, reason)
    return StackPackage(package, Provenance.UNKNOWN, "it shows no sign of another platform")


def _verified(package: InstalledPackage, reason: str) -> StackPackage:
    return StackPackage(package, Provenance.VERIFIED, reason)


def _replaceable(package: InstalledPackage, reason: str) -> StackPackage:
    return StackPackage(package, Provenance.FOREIGN, reason, replaceable=True)


def _foreign_build(package: InstalledPackage, evidence: Evidence) -> StackPackage:
    """Another platform's build may be replaced only if it can be downloaded again."""
    reason = f"it is a {evidence.build.title} build ({evidence.reason})"
    label = package.version.local
    public_labels = evidence.build.public_labels
    if public_labels and (label is None or label in public_labels):
        if _is_from_index(package):
            return _replaceable(package, reason)
        reason += " that came from conda, a local file or a development build"
    return StackPackage(package, Provenance.FOREIGN, reason)


def _is_from_index(package: InstalledPackage) -> bool:
    """Whether a package is not from conda, a local file, a repository or the user's own build."""
    url = str(package.direct_url.get("url", "")) if package.direct_url else ""
    return (
        package.egg is None
        and not url.startswith(("file:", "git"))
        and not package.version.is_prerelease
        and not package.is_from_conda
    )


def _is_unlabelled_from_index(package: InstalledPackage) -> bool:
    return package.version.local is None and _is_from_index(package)


def _mark_installed_with_foreign_anchor(policy: Policy, stack: _Stack) -> None:
    """An unlabelled package that pins a public foreign anchor, or is pinned by it, is foreign."""
    member = stack.get(policy.anchor) if policy.anchor else None
    if member is None or not member.replaceable:
        return
    anchor = member.installed
    for name, member in stack.items():
        package = member.installed
        if member.provenance is not Provenance.UNKNOWN or name in policy.rules.stack.plugins:
            continue
        if not _is_unlabelled_from_index(package):
            continue
        if _pins(policy, anchor, package) or _pins(policy, package, anchor):
            reason = f"it was installed with {anchor}, which is another platform's build"
            stack[name] = _replaceable(package, reason)


def _pins(policy: Policy, parent: InstalledPackage, child: InstalledPackage) -> bool:
    dependencies, _ = requirements_of(parent.metadata, policy.markers)
    return any(
        canonicalize_name(dependency.name) == child.name
        and is_exact(dependency.specifier)
        and dependency.specifier.contains(child.version, prereleases=True)
        for dependency in dependencies
    )


def _mark_overwritten(policy: Policy, stack: _Stack, disk: Disk) -> None:
    """Of two distributions that list the same files, only the one on disk is usable."""
    before = dict(stack)
    for name, loser in before.items():
        for other_name in sorted(policy.conflicting_names(name) & before.keys()):
            winner = before[other_name]
            if not disk.overwrote(winner.installed, loser.installed):
                continue
            stack[name] = StackPackage(
                loser.installed,
                Provenance.FOREIGN,
                f"{winner.installed} has overwritten its files",
                replaceable=True,
                is_overwritten=True,
            )
            if (
                loser.provenance is Provenance.VERIFIED
                and winner.provenance is Provenance.UNKNOWN
                and _is_from_index(winner.installed)
            ):
                reason = f"it was installed over {loser.installed}"
                stack[other_name] = _replaceable(winner.installed, reason)


def _mark_other_platform(
    stack: _Stack, platform: str, packages: Sequence[InstalledPackage]
) -> None:
    """Protect another platform's packages, and the public builds that they may depend on."""
    for name, member in stack.items():
        if member.replaceable:
            reason = f"{member.reason}, and {packages[0].name} ({platform}) is installed beside it"
            stack[name] = StackPackage(member.installed, Provenance.FOREIGN, reason)
    for package in packages:
        reason = f"it is a vendor package for {platform}"
        stack[package.name] = StackPackage(package, Provenance.FOREIGN, reason)
