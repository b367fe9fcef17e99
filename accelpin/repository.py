"""The resolver's Catalog, and the way from its pins to checked wheels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from packaging.utils import NormalizedName, parse_wheel_filename

from accelpin.build.preparer import Bench, SourcePreparer
from accelpin.build.source_tree import kind_of
from accelpin.concurrency import Workers
from accelpin.index.links import hash_in
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader, damaged
from accelpin.index.pages import PageParser
from accelpin.install.prepare import BuiltWheel, PreparedWheel, WheelPreparer
from accelpin.models.errors import OperationError, PolicyError
from accelpin.models.files import (
    DIRECT,
    Contents,
    CoreMetadata,
    FileKind,
    IndexFile,
    Listing,
    Source,
)
from accelpin.models.findings import Code, error
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.network.download import Downloads
from accelpin.resolution.problem import Problem


@frozen
class Tools:
    parser: PageParser
    listings: Listings
    downloads: Downloads
    wheels: WheelReader
    workers: Workers
    stage: WheelPreparer
    no_index: bool
    bench: Bench


class IndexRepository:
    def __init__(self, tools: Tools, make_problem: Callable[[IndexRepository], Problem]) -> None:
        self._tools = tools
        self._located: dict[SafeUrl, IndexFile] = {}
        self.asked: set[NormalizedName] = set()
        self.downloads = tools.downloads
        self.problem = make_problem(self)
        self.workshop = SourcePreparer(tools.bench, self.problem, self.stage)

    def listing(self, name: NormalizedName, source: Source) -> Listing:
        self.asked.add(name)
        remote = not all(location.url.is_local for location in source.locations)
        if self._tools.no_index and remote and self.problem.policy.binding(name):
            raise OperationError(
                error(Code.SOURCE_FAILED, f"--no-index rules out the source {source}")
            )
        return self._tools.listings.of(name, source)

    def prefetch(self, task: Callable[[], object]) -> None:
        self._tools.workers.submit(task)

    def contents(self, file: IndexFile) -> Contents:
        return self._tools.wheels.contents(file)

    def metadata(self, file: IndexFile) -> CoreMetadata:
        return (self._tools.wheels if file.kind is FileKind.WHEEL else self.workshop).metadata(file)

    def locate(self, wanted: RequirementLine) -> IndexFile:
        url = wanted.url
        assert url
        if url not in self._located:
            locate = self._locate_wheel if kind_of(url) is FileKind.WHEEL else self.workshop.locate
            file = locate(wanted, url)
            if wanted.name and wanted.name != file.name:
                message = f"{url.display} is {file.name}, not {wanted.name}"
                hint = f"write {file.name} @ URL"
                raise PolicyError(
                    error(Code.BAD_METADATA, message, origin=wanted.origin, hint=hint)
                )
            self._located[url] = file
        return self._located[url]

    def stage(
        self, pins: Sequence[tuple[ResolvedPackage, IndexFile]], resolution: Resolution
    ) -> list[PreparedWheel]:
        """Fetch, build and inspect."""
        return self._tools.stage.wheels(pins, partial(self._build, resolution))

    def _build(
        self, resolution: Resolution, package: ResolvedPackage, file: IndexFile
    ) -> BuiltWheel:
        built = self.workshop.build(package, file, resolution)
        if self._fit(built.wheel.name) is None:
            message = (
                f"{package} has no wheel for the target, and here it builds {built.wheel.name}"
            )
            hint = "take a release that has a wheel, or run this on a machine like the target"
            raise PolicyError(
                error(Code.NO_SOLUTION, message, *package.chain, origin=package.origin, hint=hint)
            )
        return built

    def _fit(self, wheel: str) -> int | None:
        return self._tools.parser.tag_priority("-".join(wheel[:-4].split("-")[-3:]))

    def _locate_wheel(self, wanted: RequirementLine, url: SafeUrl) -> IndexFile:
        try:
            name, version, build, _ = parse_wheel_filename(url.filename)
        except ValueError as exc:
            raise damaged(url, exc) from None
        tag_priority = self._fit(url.filename)
        if tag_priority is None:
            markers = self.problem.policy.markers
            target = f"Python {markers['python_version']} on {markers['platform_machine']}"
            message, hint = f"{url.filename} is not a wheel for {target}", "use one whose tags fit"
            raise PolicyError(error(Code.NO_SOLUTION, message, origin=wanted.origin, hint=hint))
        stated = hash_in(url.fragment)
        return IndexFile(
            name,
            version,
            url,
            DIRECT,
            FileKind.WHEEL,
            tag_priority,
            build,
            hash=stated,
            direct=wanted,
        )
