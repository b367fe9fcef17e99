"""The resolver's Catalog, and the way from its pins to checked wheels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from packaging.utils import NormalizedName, parse_wheel_filename

from accelpin.cli.workshop import Bench, Workshop
from accelpin.index.download import Downloads
from accelpin.index.links import hash_in
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader, damaged
from accelpin.index.pages import Digester
from accelpin.index.tasks import Workers
from accelpin.install.checkout import kind_of
from accelpin.install.stage import Built, Stage, Staged
from accelpin.model.errors import Failed, Refused
from accelpin.model.files import DIRECT, Contents, CoreMetadata, IndexFile, Kind, Listing, Source
from accelpin.model.findings import Code, error
from accelpin.model.plan import Pin, Resolution
from accelpin.model.requirements import Wanted
from accelpin.model.urls import SafeUrl
from accelpin.model.values import frozen
from accelpin.resolution.problem import Problem


@frozen
class Tools:
    digester: Digester
    listings: Listings
    downloads: Downloads
    wheels: WheelReader
    workers: Workers
    stage: Stage
    no_index: bool
    bench: Bench


class Warehouse:
    def __init__(self, tools: Tools, make_problem: Callable[[Warehouse], Problem]) -> None:
        self._tools = tools
        self._located: dict[SafeUrl, IndexFile] = {}
        self.asked: set[NormalizedName] = set()
        self.downloads = tools.downloads
        self.problem = make_problem(self)
        self.workshop = Workshop(tools.bench, self.problem, self.stage)

    def listing(self, name: NormalizedName, source: Source) -> Listing:
        self.asked.add(name)
        remote = not all(place.url.is_local for place in source.places)
        if self._tools.no_index and remote and self.problem.policy.pin(name):
            raise Failed(error(Code.SOURCE_FAILED, f"--no-index rules out the source {source}"))
        return self._tools.listings.of(name, source)

    def ahead(self, task: Callable[[], object]) -> None:
        self._tools.workers.submit(task)

    def contents(self, file: IndexFile) -> Contents:
        return self._tools.wheels.contents(file)

    def metadata(self, file: IndexFile) -> CoreMetadata:
        return (self._tools.wheels if file.kind is Kind.WHEEL else self.workshop).metadata(file)

    def locate(self, wanted: Wanted) -> IndexFile:
        url = wanted.url
        assert url
        if url not in self._located:
            locate = self._locate_wheel if kind_of(url) is Kind.WHEEL else self.workshop.locate
            file = locate(wanted, url)
            if wanted.name and wanted.name != file.name:
                message = f"{url.shown} is {file.name}, not {wanted.name}"
                hint = f"write {file.name} @ URL"
                raise Refused(error(Code.BAD_METADATA, message, origin=wanted.origin, hint=hint))
            self._located[url] = file
        return self._located[url]

    def stage(self, pins: Sequence[tuple[Pin, IndexFile]], resolution: Resolution) -> list[Staged]:
        """Fetch, build and inspect."""
        return self._tools.stage.wheels(pins, partial(self._build, resolution))

    def _build(self, resolution: Resolution, pin: Pin, file: IndexFile) -> Built:
        built = self.workshop.build(pin, file, resolution)
        if self._fit(built.wheel.name) is None:
            message = f"{pin} has no wheel for the target, and here it builds {built.wheel.name}"
            hint = "take a release that has a wheel, or run this on a machine like the target"
            raise Refused(
                error(Code.NO_SOLUTION, message, *pin.chain, origin=pin.origin, hint=hint)
            )
        return built

    def _fit(self, wheel: str) -> int | None:
        return self._tools.digester.fit("-".join(wheel[:-4].split("-")[-3:]))

    def _locate_wheel(self, wanted: Wanted, url: SafeUrl) -> IndexFile:
        try:
            name, version, build, _ = parse_wheel_filename(url.filename)
        except ValueError as problem:
            raise damaged(url, problem) from None
        fit = self._fit(url.filename)
        if fit is None:
            markers = self.problem.policy.markers
            target = f"Python {markers['python_version']} on {markers['platform_machine']}"
            message, hint = f"{url.filename} is not a wheel for {target}", "use one whose tags fit"
            raise Refused(error(Code.NO_SOLUTION, message, origin=wanted.origin, hint=hint))
        stated = hash_in(url.fragment)
        return IndexFile(
            name, version, url, DIRECT, Kind.WHEEL, fit, build, hash=stated, direct=wanted
        )
