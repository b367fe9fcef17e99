"""Is this file built for another platform's GPU? Four tiers, cheapest first.

0. the name and the version's label (Policy.denial, Policy.foreign_label);
1. the requirements in its metadata;
2. the wheel's listing and its `version.py`;
3. what its ELF libraries link to.

No tier suffices alone: the public torchvision declares no NVIDIA dependency, and only its
libraries betray xformers. The signs themselves are data, under [builds] in the rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from posixpath import basename

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.distribution import Distribution
from accelpin.models.files import Contents, Library
from accelpin.models.findings import join_first
from accelpin.models.metadata import requirements_of
from accelpin.models.rules import BuildKind
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy

# auditwheel renames a bundled copy: libcudart-09529672.so.12, or libcudart.faf08d9a.so.13.
_STEM = re.compile(r"(.+?)(?:[-.][0-9a-f]{8})*\.so(?:\..*)?")
_NATIVE_CODE = re.compile(r"\.(?:so(?:\.[\d.]+)?|dll|pyd|dylib)$")


@frozen
class Evidence:
    build: BuildKind
    reason: str
    conclusive: bool = True  # otherwise the code may be optional, which is only warned about


def is_labelled(policy: Policy, name: NormalizedName, version: Version) -> bool:
    """Whether a pinned package carries the label that its rule expects."""
    binding = policy.binding(name)
    return binding is not None and version.local in binding.labels


def _by_requirements(
    policy: Policy, name: NormalizedName, requirements: Iterable[Requirement]
) -> Evidence | None:
    """Tier 1, for a stack member: it needs another platform's runtime, so it is that build."""
    for requirement in requirements:
        needed = canonicalize_name(requirement.name)
        denial = policy.denial(needed)
        if denial and denial.build and not policy.optional(name, needed):
            build = next(build for build in policy.rules.builds if build.id == denial.build)
            return Evidence(build, f"it requires {needed}")
    return None


def identify(policy: Policy, contents: Contents) -> Evidence | None:
    """Say what a listing shows a distribution to be built for, native or not."""
    for path, version in contents.versions.items():
        build = policy.build_of(version.partition("+")[2].lower() or None)
        if build:
            return Evidence(build, f"its {path} says {version}")
    for build in sorted(policy.rules.builds, key=policy.is_native, reverse=True):
        mark = next((p for p in contents.paths if p in build.files), None) if build.files else None
        if mark:
            return Evidence(build, f"it holds {mark}")
    for build in policy.rules.builds:
        found = _backends(build, contents) if build.backend_folder else set()
        if found and found <= set(build.backends):
            return Evidence(build, f"its only back ends are {' and '.join(sorted(found))}")
    return None


def _backends(build: BuildKind, contents: Contents) -> set[str]:
    prefix = build.backend_folder + "/"
    below = (path[len(prefix) :] for path in contents.paths if path.startswith(prefix))
    return {rest.partition("/")[0] for rest in below if "/" in rest} - {"__pycache__"}


def _by_listing(policy: Policy, name: NormalizedName, contents: Contents) -> Evidence | None:
    """Tier 2. Outside the stack, pure Python passes whatever its `version.py` says."""
    if not policy.in_stack(name) and not any(map(_NATIVE_CODE.search, contents.paths)):
        return None
    evidence = identify(policy, contents)
    if (
        evidence is None
        or policy.is_native(evidence.build)
        or _is_disguised(policy, name, evidence)
    ):
        return None
    if policy.binding(name):
        return evidence
    # Another vendor's plugin harms nothing, and a wheel for this platform must not hide behind
    # that: only a build with known libraries is refused.
    return evidence if evidence.build.libraries else None


def _is_disguised(policy: Policy, name: NormalizedName, evidence: Evidence) -> bool:
    return policy.is_imitated(evidence.build) and policy.in_stack(name)


def _by_libraries(policy: Policy, libraries: Sequence[Library]) -> Evidence | None:
    """Tier 3. A wheel is refused if all its root libraries need the foreign runtime."""
    doubts = []
    for build in policy.foreign_builds:
        evidence = _linkage(build, libraries) if build.libraries else None
        if evidence and evidence.conclusive:
            return evidence
        doubts += [evidence] if evidence else []
    return next(iter(doubts), None)


def _is_runtime(build: BuildKind, filename: str) -> bool:
    match = _STEM.fullmatch(filename)
    return match is not None and match[1] in build.libraries


def _linkage(build: BuildKind, libraries: Sequence[Library]) -> Evidence | None:
    inside = {key: lib for lib in libraries for key in (basename(lib.path), lib.soname) if key}
    linked = {inside[n].path for lib in libraries for n in lib.needed if inside.get(n, lib) != lib}
    roots = [lib for lib in libraries if lib.path not in linked] or list(libraries)
    bound = {root.path: _reached(build, root, inside) for root in roots}
    bound = {path: dependencies for path, dependencies in bound.items() if dependencies}
    if bound:
        path, dependencies = next(iter(bound.items()))
        reason = f"its library {path} needs {join_first(sorted(dependencies), 3)}"
        return Evidence(build, reason, conclusive=len(bound) == len(roots))
    for library in libraries:
        if _is_runtime(build, basename(library.path)):
            return Evidence(build, f"it ships {library.path}", conclusive=False)
        if set(library.sections) & set(build.sections):
            return Evidence(build, f"its library {library.path} holds kernels", conclusive=False)
        if not library.readable:
            return Evidence(build, f"its library {library.path} is unreadable", conclusive=False)
    return None


def _reached(build: BuildKind, root: Library, inside: dict[str, Library]) -> set[str]:
    """Return the runtime libraries outside the wheel that loading `root` would need."""
    seen: set[str] = set()
    pending = list(root.needed)
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            pending += inside[name].needed if name in inside else ()
    return {name for name in seen if name not in inside and _is_runtime(build, name)}


def evidence_in_label(policy: Policy, distribution: Distribution) -> Evidence | None:
    """Tier 0. Some wheels have their label only in the file name, or only in the metadata."""
    in_metadata = distribution.metadata.version if distribution.metadata else None
    for version in filter(None, (distribution.version, in_metadata)):
        if version.local and (build := policy.foreign_label(distribution.name, version.local)):
            return Evidence(build, f"its label is +{version.local}")
    return None


def evidence_in_files(policy: Policy, distribution: Distribution) -> Evidence | None:
    """Tiers 1 to 3, as far as their facts are known. Libraries are read only if they matter."""
    name = distribution.name
    # Some vendors' own builds look like CUDA inside.
    if policy.is_vendor_label(distribution.label) or policy.content_allowance(name):
        return None
    if distribution.build_backend:
        return _by_backend(policy, distribution.build_backend)
    version = distribution.version
    has_expected_label = version is not None and is_labelled(policy, name, version)
    if distribution.metadata and policy.binding(name) and not has_expected_label:
        requirements, _ = requirements_of(distribution.metadata, policy.markers)
        if evidence := _by_requirements(policy, name, requirements):
            return evidence
    evidence = None
    if distribution.contents:
        evidence = _by_listing(policy, name, distribution.contents())
    if evidence is None and distribution.libraries and not has_expected_label:
        evidence = _by_libraries(policy, distribution.libraries())
    is_vendors_own = distribution.is_built_here or policy.in_stack(name)
    if evidence and is_vendors_own and policy.is_imitated(evidence.build):
        return None
    return evidence


def families(policy: Policy, libraries: Sequence[Library]) -> dict[str, list[str]]:
    """Return the libraries of each known family that are linked to, or shipped."""
    shipped = {basename(library.path) for library in libraries}
    found: dict[str, list[str]] = {}
    for name in sorted(shipped | {name for library in libraries for name in library.needed}):
        stem = match[1] if (match := _STEM.fullmatch(name)) else name
        titles = [build.title for build in policy.rules.builds if stem in build.libraries]
        titles += [family.title for family in policy.rules.libraries if stem in family.names]
        for title in dict.fromkeys(titles):
            found.setdefault(title, []).append(f"{name} (shipped)" if name in shipped else name)
    return found


def _by_backend(policy: Policy, backend: str) -> Evidence | None:
    """Judge a source project whose build only downloads another platform's wheel."""
    for build in policy.foreign_builds:
        if backend in build.build_backends:
            return Evidence(build, f"its build backend, {backend}, downloads a ready-made wheel")
    return None
