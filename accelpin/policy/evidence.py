"""Find evidence that a distribution is built for another platform's GPU.

There are four kinds, cheapest first:

1. the local version label, such as +cu121;
2. the dependencies in its metadata;
3. its list of files, and its `version.py`;
4. what its ELF libraries link to.

No kind is enough alone: the public torchvision declares no NVIDIA dependency, and only the
libraries of xformers show that it needs CUDA. What to look for is data, in the [builds] rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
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
_LIBRARY_STEM = re.compile(r"(.+?)(?:[-.][0-9a-f]{8})*\.so(?:\..*)?")
_COMPILED_FILE = re.compile(r"\.(?:so(?:\.[\d.]+)?|dll|pyd|dylib)$")


@frozen
class Evidence:
    """What shows that a distribution is one kind of build."""

    build: BuildKind
    reason: str
    conclusive: bool = True  # if not, the code may be optional, and there is only a warning


def evidence_in_label(policy: Policy, distribution: Distribution) -> Evidence | None:
    """Check the label. Some wheels have it only in the file name, or only in the metadata."""
    metadata_version = distribution.metadata.version if distribution.metadata else None
    for version in (distribution.version, metadata_version):
        label = version.local if version else None
        if label and (build := policy.foreign_label(distribution.name, label)):
            return Evidence(build, f"its label is +{label}")
    return None


def evidence_in_files(policy: Policy, distribution: Distribution) -> Evidence | None:
    """Check the metadata, files and libraries that are known. Each is read only if it matters."""
    name = distribution.name
    # Some vendors' own builds look like CUDA inside.
    if policy.is_vendor_label(distribution.label) or policy.content_allowance(name):
        return None
    if distribution.build_backend:
        return _in_build_backend(policy, distribution.build_backend)
    version = distribution.version
    has_expected_label = version is not None and is_labelled(policy, name, version)
    if distribution.metadata and policy.binding(name) and not has_expected_label:
        dependencies, _ = requirements_of(distribution.metadata, policy.markers)
        if evidence := _in_dependencies(policy, name, dependencies):
            return evidence
    evidence = None
    if distribution.contents:
        evidence = _in_contents(policy, name, distribution.contents())
    if evidence is None and distribution.libraries and not has_expected_label:
        evidence = _in_libraries(policy, distribution.libraries())
    uses_vendor_sdk = distribution.is_built_here or policy.in_stack(name)
    if evidence and uses_vendor_sdk and policy.is_imitated(evidence.build):
        return None
    return evidence


def is_labelled(policy: Policy, name: NormalizedName, version: Version) -> bool:
    """Whether a version has the label that the package's source binding expects."""
    binding = policy.binding(name)
    return binding is not None and version.local in binding.labels


def identify(policy: Policy, contents: Contents) -> Evidence | None:
    """Return the kind of build that a list of files shows, whether native or foreign."""
    for path, version in contents.versions.items():
        label = version.partition("+")[2].lower()
        if build := policy.build_of(label or None):
            return Evidence(build, f"its file {path} has the version {version}")
    native_first = sorted(policy.rules.builds, key=policy.is_native, reverse=True)
    for build in native_first:
        if not build.files:
            continue
        for path in contents.paths:
            if path in build.files:
                return Evidence(build, f"it contains {path}")
    for build in policy.rules.builds:
        if not build.backend_folder:
            continue
        backends = _subdirectories(contents, build.backend_folder)
        if backends and backends <= set(build.backends):
            return Evidence(build, f"its only backends are {' and '.join(sorted(backends))}")
    return None


def families(policy: Policy, libraries: Sequence[Library]) -> dict[str, list[str]]:
    """Return the linked or bundled libraries of each known family, such as CUDA or BLAS."""
    bundled = {basename(library.path) for library in libraries}
    linked = {filename for library in libraries for filename in library.needed}
    by_family: dict[str, list[str]] = {}
    for filename in sorted(bundled | linked):
        stem = library_stem(filename) or filename
        titles = [build.title for build in policy.rules.builds if stem in build.libraries]
        titles += [family.title for family in policy.rules.libraries if stem in family.names]
        shown = f"{filename} (shipped)" if filename in bundled else filename
        for title in dict.fromkeys(titles):
            by_family.setdefault(title, []).append(shown)
    return by_family


def _in_build_backend(policy: Policy, backend: str) -> Evidence | None:
    """Recognise a source tree whose build only downloads another platform's wheel."""
    for build in policy.foreign_builds:
        if backend in build.build_backends:
            return Evidence(build, f"its build backend, {backend}, downloads a prebuilt wheel")
    return None


def _in_dependencies(
    policy: Policy, name: NormalizedName, dependencies: Iterable[Requirement]
) -> Evidence | None:
    """A vendor package that requires another platform's runtime is that platform's build."""
    for dependency in dependencies:
        required = canonicalize_name(dependency.name)
        denial = policy.denial(required)
        if denial and denial.build and not policy.optional(name, required):
            build = next(build for build in policy.rules.builds if build.id == denial.build)
            return Evidence(build, f"it requires {required}")
    return None


def _in_contents(policy: Policy, name: NormalizedName, contents: Contents) -> Evidence | None:
    in_stack = policy.in_stack(name)
    if not in_stack and not any(map(_COMPILED_FILE.search, contents.paths)):
        return None  # pure Python runs anywhere, whatever label its `version.py` has
    evidence = identify(policy, contents)
    if evidence is None or policy.is_expected(name, evidence.build):
        return None
    if in_stack and policy.is_imitated(evidence.build):
        return None
    # Another vendor's plugin does no harm. So a package without a source binding is refused here
    # only for a build whose runtime libraries are known. Otherwise its libraries are checked next.
    if policy.binding(name) or evidence.build.libraries:
        return evidence
    return None


def _subdirectories(contents: Contents, directory: str) -> set[str]:
    prefix = directory + "/"
    below = (path[len(prefix) :] for path in contents.paths if path.startswith(prefix))
    return {path.partition("/")[0] for path in below if "/" in path} - {"__pycache__"}


def _in_libraries(policy: Policy, libraries: Sequence[Library]) -> Evidence | None:
    """Return the first conclusive evidence, or else the first inconclusive one."""
    inconclusive = None
    for build in policy.foreign_builds:
        if not build.libraries:
            continue
        evidence = _in_linkage(build, libraries) or _in_library_files(build, libraries)
        if evidence and evidence.conclusive:
            return evidence
        inconclusive = inconclusive or evidence
    return inconclusive


def _in_linkage(build: BuildKind, libraries: Sequence[Library]) -> Evidence | None:
    """The evidence is conclusive if every root library needs the build's runtime."""
    bundled: dict[str, Library] = {}
    for library in libraries:
        bundled[basename(library.path)] = library
        if library.soname:
            bundled[library.soname] = library
    roots = _root_libraries(libraries, bundled)
    runtime_by_root = {}
    for root in roots:
        runtime = [name for name in _external_libraries(root, bundled) if _is_runtime(build, name)]
        if runtime:
            runtime_by_root[root.path] = runtime
    if not runtime_by_root:
        return None
    first = next(iter(runtime_by_root))
    reason = f"its library {first} needs {join_first(sorted(runtime_by_root[first]), 3)}"
    return Evidence(build, reason, conclusive=len(runtime_by_root) == len(roots))


def _root_libraries(
    libraries: Sequence[Library], bundled: Mapping[str, Library]
) -> Sequence[Library]:
    """Return the libraries that no other in the wheel links to; in a cycle, all of them."""
    linked_paths = set()
    for library in libraries:
        for name in library.needed:
            if name in bundled and bundled[name] != library:
                linked_paths.add(bundled[name].path)
    return [library for library in libraries if library.path not in linked_paths] or libraries


def _external_libraries(root: Library, bundled: Mapping[str, Library]) -> set[str]:
    """Return the libraries outside the wheel that loading `root` would need."""
    seen: set[str] = set()
    pending = list(root.needed)
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        if name in bundled:
            pending.extend(bundled[name].needed)
    return {name for name in seen if name not in bundled}


def _in_library_files(build: BuildKind, libraries: Sequence[Library]) -> Evidence | None:
    """Return inconclusive evidence: a bundled runtime, GPU kernels, or an unreadable library."""
    for library in libraries:
        if _is_runtime(build, basename(library.path)):
            reason = f"it bundles {library.path}"
        elif set(library.sections) & set(build.sections):
            reason = f"its library {library.path} contains GPU kernels"
        elif not library.readable:
            reason = f"its library {library.path} is unreadable"
        else:
            continue
        return Evidence(build, reason, conclusive=False)
    return None


def _is_runtime(build: BuildKind, filename: str) -> bool:
    return library_stem(filename) in build.libraries


def library_stem(filename: str) -> str | None:
    """Return the name of a shared library without its version, such as libcudart."""
    match = _LIBRARY_STEM.fullmatch(filename)
    return match[1] if match else None
