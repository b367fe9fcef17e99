"""From a resolution to a lock, for `lock` and `download`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from accelpin.build.source_tree import check_hashes, split_revision
from accelpin.install.prepare import PreparedWheel
from accelpin.lockfile.markers import environment_of
from accelpin.models.errors import OperationError
from accelpin.models.files import DIRECT, PUBLIC, FileKind, IndexFile, IndexLayout
from accelpin.models.findings import Code, Finding, error
from accelpin.models.lock import LockedPackage, LockMetadata, Rewrite
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.rules import Layer
from accelpin.models.secrets import Secrets
from accelpin.models.urls import SafeUrl
from accelpin.network.download import Downloads
from accelpin.policy.rules import url_for
from accelpin.policy.source_files import linked_directories
from accelpin.resolution.problem import Problem

# After one of these, the packages' own metadata no longer describes the result.
_CHANGED_DEPENDENCIES = (Code.EDGE_DROPPED, Code.PROVIDED, Code.BASE_RELEASE, Code.OVERRIDDEN)
_REWRITES = (
    *_CHANGED_DEPENDENCIES,
    Code.COMPANION,
    Code.HELD_BACK,
    Code.LIMIT_OVERRIDDEN,
    Code.ADAPTED,
)
# A lock must not change when a line moves, or in another checkout. These keep only a file's name.
_FILE_AND_LINE = re.compile(r"(?<![\w:/.])(?:[^\s,()]*/)?([^\s/]+\.\w+):\d+(?= )")
_RULE_FILE = re.compile(r", [^,()]*/([^/()]+\.toml)\)")


class FileSource(Protocol):
    """The repository that a resolution came from."""

    downloads: Downloads

    @property
    def problem(self) -> Problem: ...

    def prepare(
        self, packages: Sequence[tuple[ResolvedPackage, IndexFile]], resolution: Resolution
    ) -> list[PreparedWheel]: ...


def locked_packages(
    repository: FileSource,
    resolution: Resolution,
    kept: Sequence[LockedPackage] = (),
) -> tuple[tuple[LockedPackage, ...], list[Finding]]:
    """Give each file its hash. A wheel that is downloaded for that is inspected, and may warn."""
    hashes = _known_hashes(resolution, kept)
    unhashed = [(package, file) for package, file in resolution.files if file not in hashes]
    wheels = repository.prepare(
        [(package, file) for package, file in unhashed if file.kind is FileKind.WHEEL], resolution
    )
    hashes.update({wheel.file: wheel.origin_sha256 for wheel in wheels})
    packages = []
    for package, file in resolution.files:
        if file not in hashes:
            download = repository.downloads.get(file.url, file.hash)
            check_hashes(file.url, download, package.hashes, str(package.origin))
            hashes[file] = download.sha256
        is_public = file.source == PUBLIC and not repository.problem.policy.binding(package.name)
        packages.append(
            replace(
                _locked_package(package, file, hashes[file]),
                by_name=is_public and file.hash is not None and not file.url.is_local,
                index=_index_of(repository.problem, file, resolution.sdk),
            )
        )
    return tuple(packages), [finding for wheel in wheels for finding in wheel.findings]


def lock_metadata(
    problem: Problem,
    resolution: Resolution,
    machine: Mapping[str, tuple[str, ...]],
    secrets: Secrets,
) -> LockMetadata:
    """Return what a lock was made for, and how the rules have changed the result."""
    policy = problem.policy
    bindings = [policy.binding(package.name) for package, _ in resolution.files]
    used_sources = {binding.source for binding in bindings if binding}
    image = {name: package.version for name, package in problem.environment.installed.items()}
    findings = [finding for finding in resolution.findings if finding.code in _REWRITES]
    has_changed_dependencies = any(f.code in _CHANGED_DEPENDENCIES for f in findings) or any(
        package.adapted for package in resolution.packages.values()
    )
    return LockMetadata(
        accel=policy.platform,
        environment=environment_of(policy.markers),
        sdk=resolution.sdk,
        row=resolution.row.id if resolution.row else None,
        target=machine,
        sources={
            source.id: url_for(source, resolution.sdk)
            for source in policy.rules.sources
            if source.id in used_sources and source.layer > Layer.BUILT_IN
        },
        source_files=linked_directories(policy, resolution),
        allow=tuple(name for name in resolution.packages if policy.user_allowance(name)),
        image=image,
        rewrites=sorted_rewrites(_rewrite(f, secrets) for f in findings),
        needs_no_deps=has_changed_dependencies or bool(image),
        as_of=problem.as_of,
    )


def sorted_rewrites(rewrites: Iterable[Rewrite]) -> tuple[Rewrite, ...]:
    return tuple(sorted(set(rewrites), key=lambda r: (r.package, r.code, r.message)))


def _rewrite(finding: Finding, secrets: Secrets) -> Rewrite:
    text = "; ".join(filter(None, (finding.message, *finding.details)))
    text = _RULE_FILE.sub(r", \1)", _FILE_AND_LINE.sub(r"\1", text))
    return Rewrite(finding.code.value, finding.package or "", secrets.redact(text))


def _known_hashes(
    resolution: Resolution, kept: Sequence[LockedPackage]
) -> dict[IndexFile, str | None]:
    """Return the sha256 of each file that need not be downloaded. A source tree has none."""
    previous = {package.url.filename: package for package in kept if package.url and package.sha256}
    hashes: dict[IndexFile, str | None] = {}
    for _, file in resolution.files:
        old = previous.get(file.filename)
        if file.kind in (FileKind.DIRECTORY, FileKind.GIT):
            hashes[file] = None
        elif file.hash and file.hash[0] == "sha256":
            _check_unchanged(file, old)
            hashes[file] = file.hash[1]
        elif old and old.url and old.url.bare == file.url.bare and not file.url.is_local:
            hashes[file] = old.sha256
    return hashes


def _check_unchanged(file: IndexFile, old: LockedPackage | None) -> None:
    if old and old.source == file.source and file.hash not in old.hashes:
        message = f"{file.filename} no longer has the hash that it was locked with"
        hint = f"if you trust the new file, pass --upgrade-package {file.name}"
        raise OperationError(error(Code.HASH_MISMATCH, message, origin=old.origin, hint=hint))


def _locked_package(package: ResolvedPackage, file: IndexFile, sha256: str | None) -> LockedPackage:
    url = file.url
    revision = None
    if file.kind is FileKind.GIT:
        _, revision = split_revision(url)
        repository = url.address.rpartition("@")[0] if revision else url.address
        url = replace(url, address=f"{repository}@{file.commit}")
    return LockedPackage(
        name=package.name,
        version=package.version,
        kind=file.kind,
        url=url,
        source=file.source,
        hashes=frozenset([("sha256", sha256)] if sha256 else []),
        signed=file.direct is None and "?" in url.address,
        size=file.size,
        editable=bool(file.direct and file.direct.editable),
        commit=file.commit,
        revision=revision,
        requested=package.requested,
        needed_by=package.needed_by,
        build_settings=package.build_settings,
    )


def _index_of(problem: Problem, file: IndexFile, sdk: str | None) -> SafeUrl | None:
    """Return the index that lists a file, if there is only one that it can be."""
    if file.source == DIRECT or file.url.is_local:
        return None
    source = problem.public
    if binding := problem.policy.binding(file.name):
        source = problem.policy.source(binding, sdk, problem.primary)
    elif problem.project:
        source = problem.project.in_use.get(file.source, source)
    remote = [location for location in source.locations if not location.url.is_local]
    if len(remote) != 1:
        return None
    (location,) = remote
    if location.layout is IndexLayout.LINKS or location.url.filename.endswith((".whl", ".html")):
        return None
    return location.url
