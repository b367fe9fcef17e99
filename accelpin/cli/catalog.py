"""Ties the knot: resolving needs builds, and a build needs its own requirements resolved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name, parse_wheel_filename

from accelpin.cli.console import Console
from accelpin.index.download import Downloads
from accelpin.index.listings import Listings
from accelpin.index.metadata import WheelReader, damaged
from accelpin.index.pages import Digester, hash_in
from accelpin.index.tasks import Workers
from accelpin.inputs.specs import parse_wanted
from accelpin.install.build import Builder, Job, Provisions
from accelpin.install.checkout import Checkout, Checkouts, kind_of
from accelpin.install.stage import Built, Stage, Staged
from accelpin.model.errors import BadMetadata, Failed, Refused
from accelpin.model.filenames import split_filename
from accelpin.model.files import DIRECT, Contents, CoreMetadata, IndexFile, Kind, Listing, Source
from accelpin.model.findings import Code, Origin, error, warning
from accelpin.model.metadata import parse_metadata
from accelpin.model.plan import Pin, Resolution
from accelpin.model.requirements import BuildSettings, Hash, Selection, Wanted
from accelpin.model.urls import SafeUrl
from accelpin.policy import rewrite, verdict
from accelpin.resolve.problem import Problem
from accelpin.resolve.resolver import resolve

T = TypeVar("T")


@dataclass(frozen=True)
class Tools:
    digester: Digester
    listings: Listings
    downloads: Downloads
    wheels: WheelReader
    workers: Workers
    checkouts: Checkouts
    builder: Builder
    stage: Stage
    console: Console
    build_settings: BuildSettings
    editable_folder: Path
    no_index: bool
    may_build: bool
    # For another machine's target: where a project's code is run instead.
    native: Callable[[], Warehouse] | None


class Warehouse:
    """The resolver's Catalog, and the way from its pins to checked wheels."""

    def __init__(self, tools: Tools, make_problem: Callable[[Warehouse], Problem]) -> None:
        self._tools = tools
        self.downloads = tools.downloads
        self._located: dict[SafeUrl, IndexFile] = {}
        self._project_metadata: dict[SafeUrl, CoreMetadata] = {}
        self._building: list[str] = []
        self.problem = make_problem(self)

    def listing(self, name: NormalizedName, source: Source) -> Listing:
        remote = not all(place.url.is_local for place in source.places)
        if self._tools.no_index and remote and self.problem.policy.pin(name):
            raise Failed(error(Code.SOURCE_FAILED, f"--no-index rules out the source {source}"))
        return self._tools.listings.of(name, source)

    def ahead(self, task: Callable[[], object]) -> None:
        self._tools.workers.submit(task)

    def contents(self, file: IndexFile) -> Contents:
        return self._tools.wheels.contents(file)

    def metadata(self, file: IndexFile) -> CoreMetadata:
        if file.kind is Kind.WHEEL:
            return self._tools.wheels.metadata(file)
        lines = [line for line in self.problem.wanted if line.name == file.name]
        line = file.direct or next(iter(lines), None)
        return self._read_project(file.url, file.hash, f"{file.name} {file.version}", line)

    def locate(self, wanted: Wanted) -> IndexFile:
        url = wanted.url
        assert url
        if url not in self._located:
            locate = self._locate_wheel if kind_of(url) is Kind.WHEEL else self._locate_project
            file = locate(wanted, url)
            if wanted.name and wanted.name != file.name:
                message = f"{url.shown} is {file.name}, not {wanted.name}"
                hint = f"write {file.name} @ URL"
                raise Refused(error(Code.BAD_METADATA, message, origin=wanted.origin, hint=hint))
            self._located[url] = file
        return self._located[url]

    def stage(self, pins: Sequence[tuple[Pin, IndexFile]], resolution: Resolution) -> list[Staged]:
        """Fetch, build and inspect. A build sees the stack that the package will run with."""
        policy = self.problem.policy
        stack = [
            Wanted(
                name,
                f"{name}=={pin.version}",
                Origin("the stack"),
                SpecifierSet(f"==={pin.version}"),
                url=pin.file.url if pin.file.direct else None,
            )
            for name, pin in resolution.pins.items()
            if pin.file and policy.pin(name)
        ]
        return self._tools.stage.wheels(pins, partial(self._build, stack))

    def checkout(self, file: IndexFile) -> Checkout:
        return self._checkout(file.url, file.hash, file.direct)

    def fit(self, wheel: str) -> int | None:
        """Say how well a wheel's name fits the target; None if it does not."""
        return self._tools.digester.fit("-".join(wheel[:-4].split("-")[-3:]))

    def _locate_wheel(self, wanted: Wanted, url: SafeUrl) -> IndexFile:
        try:
            name, version, build, _ = parse_wheel_filename(url.filename)
        except ValueError as problem:
            raise damaged(url, problem) from None
        fit = self.fit(url.filename)
        if fit is None:
            markers = self.problem.policy.markers
            target = f"Python {markers['python_version']} on {markers['platform_machine']}"
            message, hint = f"{url.filename} is not a wheel for {target}", "use one whose tags fit"
            raise Refused(error(Code.NO_SOLUTION, message, origin=wanted.origin, hint=hint))
        stated = hash_in(url.fragment)
        return IndexFile(
            name, version, url, DIRECT, Kind.WHEEL, fit, build, hash=stated, direct=wanted
        )

    def _locate_project(self, wanted: Wanted, url: SafeUrl) -> IndexFile:
        stated = hash_in(url.fragment)
        try:
            metadata = self._read_project(url, stated, url.shown, wanted)
        except BadMetadata as problem:
            raise damaged(url, problem) from None
        commit = self._checkout(url, stated, wanted).commit
        name, version, kind = metadata.name, metadata.version, kind_of(url)
        return IndexFile(
            name, version, url, DIRECT, kind, hash=stated, direct=wanted, commit=commit
        )

    def _checkout(self, url: SafeUrl, stated: Hash | None, line: Wanted | None) -> Checkout:
        lasting = self._tools.editable_folder / str(line.name) if line and line.editable else None
        return self._tools.checkouts.get(url, stated, line.hashes if line else frozenset(), lasting)

    def _read_project(
        self, url: SafeUrl, stated: Hash | None, label: str, line: Wanted | None
    ) -> CoreMetadata:
        if url not in self._project_metadata:
            checkout = self._checkout(url, stated, line)
            self._vet(checkout, label, line)
            headers = checkout.project.headers
            if not checkout.project.is_static:
                ask = self._ask_backend if self._tools.may_build else self._guess
                headers = ask(checkout, url, label, line)
            self._project_metadata[url] = parse_metadata(headers)
        return self._project_metadata[url]

    def _ask_backend(
        self, checkout: Checkout, url: SafeUrl, label: str, line: Wanted | None
    ) -> str:
        if self._tools.native:
            message = f"the dependencies of {label} were read by its build on this machine"
            hint = "they may differ on the target; a release with a wheel would be certain"
            self._tools.console.tell(
                warning(Code.UNCHECKED, message, origin=line.origin if line else None, hint=hint)
            )
        # The row is still open, so the user's own lines on the stack stand in for it.
        stack = [w for w in self.problem.wanted if w.name and self.problem.policy.pin(w.name)]
        job = self._job(checkout, label, line, [w for w in stack if w.url != url])
        return self._run(self._tools.builder.headers, job, "Reading")

    def _guess(self, checkout: Checkout, url: SafeUrl, label: str, line: Wanted | None) -> str:
        message = (
            f"only a build knows all the dependencies of {label}; those that it lists are checked"
        )
        hint = "pass --build to run its code"
        self._tools.console.tell(
            warning(Code.UNCHECKED, message, origin=line.origin if line else None, hint=hint)
        )
        name, version, _, _ = split_filename(url.filename) or (url.filename, "0", "", "")
        headers = checkout.project.headers
        named = f"Name: {(line and line.name) or name}\nVersion: {version}"
        return headers if "Name:" in headers else named + headers

    def _vet(self, checkout: Checkout, label: str, line: Wanted | None) -> None:
        """Refuse what can be refused before the project's code runs."""
        policy, project = self.problem.policy, checkout.project
        name = canonicalize_name(project.name or (line and line.name) or label)
        denial, evidence = policy.denial(name), verdict.by_backend(policy, project.backend)
        refusal = rewrite.denied(name, denial) if denial else None
        if evidence and not policy.waiver(name):
            refusal = refusal or rewrite.foreign(policy, name, label, evidence)
        if refusal:
            message = f"{name} cannot be installed on {policy.platform}"
            origin = line.origin if line else None
            raise Refused(
                error(refusal.code, message, refusal.reason, origin=origin, hint=refusal.hint)
            )

    def _build(self, stack: list[Wanted], pin: Pin, file: IndexFile) -> Built:
        line = file.direct or Wanted(pin.name, "", Origin(""), build_settings=pin.build_settings)
        others = [member for member in stack if member.name != pin.name]
        self._vet(self.checkout(file), str(pin), file.direct)
        job = self._job(self.checkout(file), str(pin), line, others)
        wheel = self._run(self._tools.builder.wheel, job, "Building")
        if self._tools.native and self.fit(wheel.name) is None:
            message = f"{pin} has no wheel for the target, and here it builds {wheel.name}"
            hint = "take a release that has a wheel, or run this on a machine like the target"
            raise Refused(
                error(Code.NO_SOLUTION, message, *pin.chain, origin=pin.origin, hint=hint)
            )
        return Built(wheel, job.project.folder if job.editable else None)

    def _job(self, checkout: Checkout, label: str, line: Wanted | None, stack: list[Wanted]) -> Job:
        settings = (*self._tools.build_settings, *(line.build_settings if line else ()))
        builds = self._tools.native() if self._tools.native else self
        provide = partial(builds._provide, label, [] if self._tools.native else stack)
        return Job(checkout.project, label, provide, settings, bool(line and line.editable))

    def _run(self, step: Callable[[Job], T], job: Job, verb: str) -> T:
        if job.label in self._building:
            message = f"{job.label} needs itself to be built: {' > '.join(self._building)}"
            raise Failed(error(Code.BUILD_FAILED, message, hint="let one of these use a wheel"))
        self._building.append(job.label)
        self._tools.console.say(f"{verb} {job.label}")
        try:
            with self._tools.console.busy(f"{verb} {job.label}"):
                return step(job)
        finally:
            self._building.pop()

    def _provide(self, label: str, stack: list[Wanted], requires: Sequence[str]) -> Provisions:
        problem, origin = self.problem, Origin(f"the build of {label}")
        kept = {
            name: p for name in problem.environment.stack if (p := problem.environment.kept(name))
        }
        members = {name: problem.environment.stack[name] for name in kept}
        needs = replace(
            problem,
            environment=replace(problem.environment, installed=kept, stack=members),
            wanted=tuple(parse_wanted(text, text, origin) for text in requires),
            constraints=tuple(replace(line, hashes=frozenset()) for line in stack),
            selection=Selection(
                problem.selection.source_only,
                problem.selection.prereleases,
                problem.selection.prefer_binary,
            ),
            borrowed_stack=True,
            preferred={},
        )
        try:
            resolution = resolve(needs)
            pins = resolution.pins.values()
            staged = self.stage([(pin, pin.file) for pin in pins if pin.file], resolution)
        except Refused as refused:
            hint = (
                f"this is a build requirement of {label}: take a release that has a wheel, or"
                " install what its build really needs and pass --no-build-isolation"
            )
            raise Refused(
                *(replace(f, hint=hint) if f.is_error else f for f in refused.findings)
            ) from None
        return Provisions(tuple(s.wheel for s in staged), any(pin.file is None for pin in pins))
