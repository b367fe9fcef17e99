"""From pins to wheels on disk: fetched or built, verified and inspected. Nothing is changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import astuple
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from accelpin.index.cache import Cache
from accelpin.index.download import Download, Downloads, digest_of
from accelpin.index.metadata import damaged
from accelpin.index.partial import Progress
from accelpin.index.tasks import Workers
from accelpin.install.checkout import check_hashes
from accelpin.model.errors import AccelpinError, BadMetadata, Failed, Refused
from accelpin.model.files import CoreMetadata, IndexFile, Kind, Library
from accelpin.model.findings import Code, Finding, error, warning
from accelpin.model.metadata import parse_metadata, requirements_of, spelled
from accelpin.model.plan import Pin
from accelpin.model.values import entity, frozen
from accelpin.policy import rewrite, verdict
from accelpin.policy.rules import Policy
from accelpin.wheels.archive import BadArchive, Wheel, open_wheel
from accelpin.wheels.contents import libraries_of_project

PARALLEL_DOWNLOADS = 8

Meter = Callable[[Sequence[IndexFile]], AbstractContextManager[Callable[[IndexFile], Progress]]]


@frozen
class Built:
    wheel: Path
    in_place: Path | None  # an editable's folder, which holds its libraries


@entity
class Staged:
    pin: Pin
    file: IndexFile
    wheel: Download
    origin_sha256: str | None  # of the wheel or the source archive
    metadata: CoreMetadata
    paths: tuple[str, ...]
    size: int  # unpacked
    findings: tuple[Finding, ...]


class Stage:
    def __init__(
        self, policy: Policy, downloads: Downloads, cache: Cache, scratch: Path, meter: Meter
    ) -> None:
        self._policy = policy
        self._downloads = downloads
        self._cache = cache
        self._scratch = scratch
        self._meter = meter

    def wheels(
        self, pins: Sequence[tuple[Pin, IndexFile]], build: Callable[[Pin, IndexFile], Built]
    ) -> list[Staged]:
        """Fetch and inspect everything; build only if all of that has passed."""
        fetched = [(pin, file) for pin, file in pins if file.kind in (Kind.WHEEL, Kind.SDIST)]
        fetched.sort(key=lambda item: (not self._policy.pin(item[0].name), -(item[1].size or 0)))
        workers = Workers(PARALLEL_DOWNLOADS)
        try:
            with self._meter([file for _, file in fetched]) as progress:
                futures = [
                    workers.submit(partial(self._fetch, pin, file, progress(file)))
                    for pin, file in fetched
                ]
                results = dict(zip((file for _, file in fetched), _collect(futures)))
        finally:
            workers.close()
        staged = []
        for pin, file in pins:
            result = results.get(file)
            if not isinstance(result, Staged):
                built = build(pin, file)
                wheel, sha256 = (
                    Download(built.wheel, digest_of(built.wheel)),
                    result and result.sha256,
                )
                result = self._inspect(pin, file, wheel, sha256 or None, built.in_place)
            staged.append(result)
        return staged

    def _fetch(self, pin: Pin, file: IndexFile, progress: Progress) -> Staged | Download:
        download = self._downloads.get(file.url, file.hash, progress)
        check_hashes(file.url, download, pin.hashes, str(pin.origin))
        if file.kind is Kind.SDIST:
            return download
        return self._inspect(pin, file, download, download.sha256)

    def _inspect(
        self,
        pin: Pin,
        file: IndexFile,
        wheel: Download,
        sha256: str | None,
        in_place: Path | None = None,
    ) -> Staged:
        policy, name = self._policy, pin.name
        try:
            with open_wheel(wheel.path) as archive:
                metadata, contents = parse_metadata(archive.headers(name)), archive.contents()
                archive.check_scripts()
                findings = list(self._compare(pin, file, metadata))
                libraries = partial(self._libraries, archive, wheel, in_place)
                evidence = verdict.of_wheel(
                    policy, name, pin.version, contents, libraries, file.kind is not Kind.WHEEL
                )
        except (BadArchive, BadMetadata, OSError) as problem:
            raise damaged(file.url, problem) from None
        if evidence and evidence.conclusive:
            raise refused(policy, pin, rewrite.foreign(policy, name, wheel.path.name, evidence))
        if evidence:
            message = (
                f"{pin} holds {evidence.build.title} code, probably optional: {evidence.reason}"
            )
            findings.append(warning(Code.OPTIONAL_GPU_CODE, message, package=name))
        return Staged(
            pin, file, wheel, sha256, metadata, contents.paths, archive.size, tuple(findings)
        )

    def _compare(self, pin: Pin, file: IndexFile, actual: CoreMetadata) -> Iterator[Finding]:
        """The wheel itself has the last word over an index's metadata file, or an sdist's."""
        policy = self._policy
        if actual.name != pin.name or actual.version.public != pin.version.public:
            raise BadMetadata(f"its wheel is {actual.name} {actual.version}, not {pin}")
        if build := policy.foreign_label(pin.name, actual.version.local):
            evidence = verdict.Evidence(build, f"its version is {actual.version}")
            raise refused(policy, pin, rewrite.foreign(policy, pin.name, file.filename, evidence))
        if actual.requires == pin.metadata.requires or not pin.metadata.headers:
            return
        resolved = requirements_of(pin.metadata, policy.markers)[0]
        known = {canonicalize_name(need.name) for need in resolved}
        for need in requirements_of(actual, policy.markers)[0]:
            needed = canonicalize_name(need.name)
            denial = policy.denial(needed)
            if needed in known or (denial and policy.optional(pin.name, needed)):
                continue
            if denial:
                raise refused(policy, pin, rewrite.denied(needed, denial, pin.name))
            message = f"the wheel of {pin} needs {spelled(need)}, which its metadata did not say"
            yield warning(Code.BAD_METADATA, message, package=pin.name, hint="ask for it too")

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


def _collect(futures: Sequence[Future[Staged | Download]]) -> list[Staged | Download]:
    """Wait for all, so that one run reports every problem."""
    results = []
    problems: list[AccelpinError] = []
    for future in futures:
        try:
            results.append(future.result())
        except AccelpinError as problem:
            problems.append(problem)
    if problems:
        kind = Refused if any(isinstance(p, Refused) for p in problems) else Failed
        raise kind(*(finding for problem in problems for finding in problem.findings))
    return results


def refused(policy: Policy, pin: Pin, refusal: rewrite.Refusal) -> Refused:
    return Refused(
        error(
            refusal.code,
            f"{pin.name} cannot be installed on {policy.platform}",
            *pin.chain,
            refusal.reason,
            origin=pin.origin,
            package=pin.name,
            hint=refusal.hint,
        )
    )
