"""From resolved packages to wheels on disk: downloaded or built, verified and inspected."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Union

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin import __version__
from accelpin.build.source_tree import check_hashes
from accelpin.cache.store import Cache
from accelpin.concurrency import Workers
from accelpin.index.metadata import damaged
from accelpin.models.distribution import BuiltWheel, Distribution
from accelpin.models.errors import AccelpinError, InvalidMetadataError, OperationError, PolicyError
from accelpin.models.files import Contents, CoreMetadata, FileKind, IndexFile, Library
from accelpin.models.findings import Code, Finding, warning
from accelpin.models.metadata import format_requirement, parse_metadata
from accelpin.models.plan import ResolvedPackage
from accelpin.models.reporter import Progress, Reporter
from accelpin.models.urls import redact
from accelpin.models.values import entity
from accelpin.network.download import Download, Downloads, hash_file
from accelpin.policy.evaluator import Evaluator
from accelpin.wheel.archive import InvalidArchiveError, open_wheel
from accelpin.wheel.contents import is_library, libraries_of_project

PARALLEL_DOWNLOADS = 8


@entity
class PreparedWheel:
    """A wheel that has passed every check."""

    package: ResolvedPackage
    file: IndexFile
    wheel: Download
    origin_sha256: str | None  # of the wheel, or of the sdist that it was built from
    metadata: CoreMetadata
    paths: tuple[str, ...]
    size: int  # unpacked
    findings: tuple[Finding, ...]
    is_cacheable: bool  # whether the cache may keep it unpacked


@entity
class _Summary:
    """What was read from a valid wheel."""

    headers: str
    contents: Contents
    size: int  # unpacked


_Fetched = Union[PreparedWheel, Download]  # a download is an sdist that still has to be built


class WheelPreparer:
    """Prepares the wheels of one resolution. It does not change the environment."""

    def __init__(
        self,
        *,
        evaluator: Evaluator,
        downloads: Downloads,
        build: Callable[[ResolvedPackage, IndexFile], BuiltWheel],
        cache: Cache,
        scratch: Path,
        reporter: Reporter,
    ) -> None:
        self._evaluator = evaluator
        self._policy = evaluator.policy
        self._downloads = downloads
        self._build = build
        self._cache = cache
        self._scratch = scratch
        self._reporter = reporter

    def prepare(self, packages: Sequence[tuple[ResolvedPackage, IndexFile]]) -> list[PreparedWheel]:
        """Download and inspect everything, and build only if all of that has passed."""
        fetched = self._fetch_all(packages)
        wheels = []
        for package, file in packages:
            result = fetched.get(file)
            if isinstance(result, PreparedWheel):
                wheels.append(result)
                continue
            built = self._build(package, file)
            wheel = Download(built.wheel, hash_file(built.wheel))
            sdist_sha256 = result.sha256 if result else None
            wheels.append(
                self._inspect(package, file, wheel, sdist_sha256, built.editable_directory)
            )
        return wheels

    def _fetch_all(
        self, packages: Sequence[tuple[ResolvedPackage, IndexFile]]
    ) -> dict[IndexFile, _Fetched]:
        archives = {
            file: package
            for package, file in packages
            if file.kind in (FileKind.WHEEL, FileKind.SDIST)
        }
        # The stack first, and then the largest files.
        files = sorted(archives, key=lambda f: (not self._policy.binding(f.name), -(f.size or 0)))
        workers = Workers(PARALLEL_DOWNLOADS)
        try:
            with self._reporter.downloading(files) as progress_of:
                futures = [
                    workers.submit(partial(self._fetch, archives[file], file, progress_of(file)))
                    for file in files
                ]
                return dict(zip(files, _wait_for_all(futures)))
        finally:
            workers.close()

    def _fetch(self, package: ResolvedPackage, file: IndexFile, progress: Progress) -> _Fetched:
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
        origin_sha256: str | None,
        editable_directory: Path | None = None,
    ) -> PreparedWheel:
        if self._cache.has_file(wheel.path):
            self._cache.mark_used(wheel.path.parent)
        try:
            summary = self._summary(package, file, wheel)
            metadata = parse_metadata(summary.headers)
            _check_identity(package, metadata)
            distribution = Distribution(
                package.name,
                wheel.path.name,
                version=package.version,
                metadata=metadata,
                dependencies=self._unexpected_dependencies(package, metadata),
                contents=lambda: summary.contents,
                libraries=partial(self._libraries, wheel, summary.contents, editable_directory),
                is_built_here=file.kind is not FileKind.WHEEL,
            )
            findings = self._evaluate(package, distribution)
        except (InvalidArchiveError, InvalidMetadataError, OSError) as exc:
            raise damaged(file.url, exc) from None
        return PreparedWheel(
            package=package,
            file=file,
            wheel=wheel,
            origin_sha256=origin_sha256,
            metadata=metadata,
            paths=summary.contents.paths,
            size=summary.size,
            findings=tuple(findings),
            is_cacheable=self._is_cacheable(file, wheel, summary.headers),
        )

    def _summary(self, package: ResolvedPackage, file: IndexFile, wheel: Download) -> _Summary:
        """The facts are cached, not the verdict, which depends on the rules."""
        key = f"{__version__} {package.name} {wheel.sha256}"  # a later version may check more
        cached = self._cache.load("contents-v1", key)
        if cached is not None:
            headers, paths, versions, size = cached
            return _Summary(headers, Contents(tuple(paths), versions), size)
        with open_wheel(wheel.path) as archive:
            headers = archive.headers(package.name)
            archive.check_scripts()
            contents = archive.contents()
        if self._is_cacheable(file, wheel, headers):
            facts = [headers, contents.paths, contents.versions, archive.size]
            self._cache.store("contents-v1", key, facts)
        return _Summary(headers, contents, archive.size)

    def _is_cacheable(self, file: IndexFile, wheel: Download, headers: str) -> bool:
        """A download with a secret is not in the cache, nor is a build that cannot be reused."""
        if redact(headers) != headers or self._cache.has_secret(headers):
            return False
        return file.is_local_wheel or self._cache.has_file(wheel.path)

    def _evaluate(self, package: ResolvedPackage, distribution: Distribution) -> list[Finding]:
        """Return the warnings about a wheel. Raises PolicyError if it may not be installed."""
        name = package.name
        objection = self._evaluator.verdict(distribution)
        if objection and objection.is_conclusive:
            raise PolicyError(
                objection.rejection.install_error(
                    name, self._policy.platform, package.origin, package.chain
                )
            )
        findings = [objection.warning(str(package), name)] if objection else []
        for dependency in distribution.dependencies:
            if not self._policy.denial(canonicalize_name(dependency.name)):
                required = format_requirement(dependency)
                message = f"the wheel of {package} requires {required}, unlike its metadata file"
                hint = "add it to the requirements"
                findings.append(warning(Code.BAD_METADATA, message, package=name, hint=hint))
        return findings

    def _unexpected_dependencies(
        self, package: ResolvedPackage, actual: CoreMetadata
    ) -> list[Requirement]:
        """A wheel may need more than the index's metadata file, or the sdist's, has said."""
        if actual.requires == package.metadata.requires or not package.metadata.headers:
            return []
        resolved = {canonicalize_name(d.name) for d in self._policy.dependencies(package.metadata)}
        dependencies = self._policy.dependencies(actual)
        return [d for d in dependencies if canonicalize_name(d.name) not in resolved]

    def _libraries(
        self, wheel: Download, contents: Contents, editable_directory: Path | None
    ) -> list[Library]:
        libraries = self._libraries_in(wheel) if any(map(is_library, contents.paths)) else []
        if editable_directory:
            libraries += libraries_of_project(editable_directory)
        return libraries

    def _libraries_in(self, wheel: Download) -> list[Library]:
        cached = self._cache.load("libraries", wheel.sha256)
        if cached is not None:
            return [
                Library(path, soname, tuple(needed), tuple(sections), readable)
                for path, soname, needed, sections, readable in cached
            ]
        with open_wheel(wheel.path) as archive:
            libraries = archive.libraries(self._scratch)
        self._cache.store("libraries", wheel.sha256, [astuple(lib) for lib in libraries])
        return libraries


def _check_identity(package: ResolvedPackage, actual: CoreMetadata) -> None:
    if actual.name != package.name or actual.version.public != package.version.public:
        raise InvalidMetadataError(f"its wheel is {actual.name} {actual.version}, not {package}")


def _wait_for_all(futures: Sequence[Future[_Fetched]]) -> list[_Fetched]:
    """Wait for every download, so that one run reports every problem."""
    results = []
    errors: list[AccelpinError] = []
    for future in futures:
        try:
            results.append(future.result())
        except AccelpinError as exc:
            errors.append(exc)
    if not errors:
        return results
    findings = [finding for exc in errors for finding in exc.findings]
    if any(isinstance(exc, PolicyError) for exc in errors):
        raise PolicyError(*findings)
    raise OperationError(*findings)
