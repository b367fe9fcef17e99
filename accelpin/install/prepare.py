"""From pins to wheels on disk: fetched or built, verified and inspected. Nothing is changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import astuple
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from accelpin.build.source_tree import check_hashes
from accelpin.cache.store import Cache
from accelpin.concurrency import Workers
from accelpin.index.metadata import damaged
from accelpin.models.errors import AccelpinError, InvalidMetadataError, OperationError, PolicyError
from accelpin.models.files import CoreMetadata, FileKind, IndexFile, Library
from accelpin.models.findings import Code, Finding, error, warning
from accelpin.models.metadata import format_requirement, parse_metadata, requirements_of
from accelpin.models.plan import ResolvedPackage
from accelpin.models.values import entity, frozen
from accelpin.network.download import Download, Downloads, digest_of
from accelpin.network.partial import Progress
from accelpin.policy import evidence as evidence_rules
from accelpin.policy import rejections
from accelpin.policy.rules import Policy
from accelpin.wheel.archive import InvalidArchiveError, Wheel, open_wheel
from accelpin.wheel.contents import libraries_of_project

PARALLEL_DOWNLOADS = 8

Meter = Callable[[Sequence[IndexFile]], AbstractContextManager[Callable[[IndexFile], Progress]]]


@frozen
class BuiltWheel:
    wheel: Path
    in_place: Path | None  # an editable's folder, which holds its libraries


@entity
class PreparedWheel:
    package: ResolvedPackage
    file: IndexFile
    wheel: Download
    origin_sha256: str | None  # of the wheel or the source archive
    metadata: CoreMetadata
    paths: tuple[str, ...]
    size: int  # unpacked
    findings: tuple[Finding, ...]


class WheelPreparer:
    def __init__(
        self, policy: Policy, downloads: Downloads, cache: Cache, scratch: Path, meter: Meter
    ) -> None:
        self._policy = policy
        self._downloads = downloads
        self._cache = cache
        self._scratch = scratch
        self._meter = meter

    def wheels(
        self,
        pins: Sequence[tuple[ResolvedPackage, IndexFile]],
        build: Callable[[ResolvedPackage, IndexFile], BuiltWheel],
    ) -> list[PreparedWheel]:
        """Fetch and inspect everything; build only if all of that has passed."""
        fetched = [
            (package, file)
            for package, file in pins
            if file.kind in (FileKind.WHEEL, FileKind.SDIST)
        ]
        fetched.sort(
            key=lambda item: (not self._policy.binding(item[0].name), -(item[1].size or 0))
        )
        workers = Workers(PARALLEL_DOWNLOADS)
        try:
            with self._meter([file for _, file in fetched]) as progress:
                futures = [
                    workers.submit(partial(self._fetch, package, file, progress(file)))
                    for package, file in fetched
                ]
                results = dict(zip((file for _, file in fetched), _collect(futures)))
        finally:
            workers.close()
        staged = []
        for package, file in pins:
            result = results.get(file)
            if not isinstance(result, PreparedWheel):
                built = build(package, file)
                wheel, sha256 = (
                    Download(built.wheel, digest_of(built.wheel)),
                    result and result.sha256,
                )
                result = self._inspect(package, file, wheel, sha256 or None, built.in_place)
            staged.append(result)
        return staged

    def _fetch(
        self, package: ResolvedPackage, file: IndexFile, progress: Progress
    ) -> PreparedWheel | Download:
        download = self._downloads.get(file.url, file.hash, progress)
        check_hashes(file.url, download, package.hashes, str(package.origin))
        if file.kind is FileKind.SDIST:
            return download
        return self._inspect(package, file, download, download.sha256)

    def _inspect(
        self,
        package: ResolvedPackage,
        file: IndexFile,
        wheel: Download,
        sha256: str | None,
        in_place: Path | None = None,
    ) -> PreparedWheel:
        policy, name = self._policy, package.name
        try:
            with open_wheel(wheel.path) as archive:
                metadata, contents = parse_metadata(archive.headers(name)), archive.contents()
                archive.check_scripts()
                findings = list(self._compare(package, file, metadata))
                libraries = partial(self._libraries, archive, wheel, in_place)
                evidence = evidence_rules.of_wheel(
                    policy,
                    name,
                    package.version,
                    contents,
                    libraries,
                    file.kind is not FileKind.WHEEL,
                )
        except (InvalidArchiveError, InvalidMetadataError, OSError) as exc:
            raise damaged(file.url, exc) from None
        if evidence and evidence.conclusive:
            raise refused(
                policy, package, rejections.foreign(policy, name, wheel.path.name, evidence)
            )
        if evidence:
            message = (
                f"{package} holds {evidence.build.title} code, probably optional: {evidence.reason}"
            )
            findings.append(warning(Code.OPTIONAL_GPU_CODE, message, package=name))
        return PreparedWheel(
            package, file, wheel, sha256, metadata, contents.paths, archive.size, tuple(findings)
        )

    def _compare(
        self, package: ResolvedPackage, file: IndexFile, actual: CoreMetadata
    ) -> Iterator[Finding]:
        """The wheel itself has the last word over an index's metadata file, or an sdist's."""
        policy = self._policy
        if actual.name != package.name or actual.version.public != package.version.public:
            raise InvalidMetadataError(
                f"its wheel is {actual.name} {actual.version}, not {package}"
            )
        if build := policy.foreign_label(package.name, actual.version.local):
            evidence = evidence_rules.Evidence(build, f"its version is {actual.version}")
            raise refused(
                policy, package, rejections.foreign(policy, package.name, file.filename, evidence)
            )
        if actual.requires == package.metadata.requires or not package.metadata.headers:
            return
        resolved = requirements_of(package.metadata, policy.markers)[0]
        known = {canonicalize_name(dependency.name) for dependency in resolved}
        for dependency in requirements_of(actual, policy.markers)[0]:
            needed = canonicalize_name(dependency.name)
            denial = policy.denial(needed)
            if needed in known or (denial and policy.optional(package.name, needed)):
                continue
            if denial:
                raise refused(policy, package, rejections.denied(needed, denial, package.name))
            required = format_requirement(dependency)
            message = f"the wheel of {package} needs {required}, which its metadata did not say"
            yield warning(Code.BAD_METADATA, message, package=package.name, hint="ask for it too")

    def _libraries(self, archive: Wheel, wheel: Download, in_place: Path | None) -> list[Library]:
        """The facts are cached, not the verdict: that depends on the rules."""
        if in_place:
            return archive.libraries(self._scratch) + libraries_of_project(in_place)
        cached = self._cache.load("libraries", wheel.sha256)
        if cached is not None:
            return [
                Library(path, soname, tuple(needed), tuple(sections), readable)
                for path, soname, needed, sections, readable in cached
            ]
        libraries = archive.libraries(self._scratch)
        if libraries:
            self._cache.store("libraries", wheel.sha256, [astuple(lib) for lib in libraries])
        return libraries


def _collect(futures: Sequence[Future[PreparedWheel | Download]]) -> list[PreparedWheel | Download]:
    """Wait for all, so that one run reports every problem."""
    results = []
    problems: list[AccelpinError] = []
    for future in futures:
        try:
            results.append(future.result())
        except AccelpinError as exc:
            problems.append(exc)
    if problems:
        kind = PolicyError if any(isinstance(p, PolicyError) for p in problems) else OperationError
        raise kind(*(finding for problem in problems for finding in problem.findings))
    return results


def refused(
    policy: Policy, package: ResolvedPackage, rejection: rejections.Rejection
) -> PolicyError:
    return PolicyError(
        error(
            rejection.code,
            f"{package.name} cannot be installed on {policy.platform}",
            *package.chain,
            rejection.reason,
            origin=package.origin,
            package=package.name,
            hint=rejection.hint,
        )
    )
