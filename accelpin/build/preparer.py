"""Source projects. Resolving needs their builds, and a build needs its own needs resolved."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.offline import with_specifier
from accelpin.build.backend import BuildEnvironment, Builder, BuildRequest, MissingModule
from accelpin.build.source_tree import SourceTree, SourceTrees, kind_of
from accelpin.cli.console import Console
from accelpin.environment.installed import record_digest
from accelpin.index.links import hash_in
from accelpin.index.metadata import damaged
from accelpin.inputs.specs import parse_requirement
from accelpin.install.prepare import BuiltWheel, PreparedWheel
from accelpin.models.errors import InvalidMetadataError, OperationError, PolicyError
from accelpin.models.filenames import split_filename
from accelpin.models.files import DIRECT, CoreMetadata, IndexFile
from accelpin.models.findings import Code, Origin, error, note, warning
from accelpin.models.metadata import marker_applies, parse_metadata
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import BuildSettings, Hash, RequirementLine, SelectionPreferences
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy import evidence as evidence_rules
from accelpin.policy import rejections
from accelpin.policy.versions import admits, relaxed
from accelpin.resolution.problem import Problem
from accelpin.resolution.resolver import resolve

T = TypeVar("T")
Stager = Callable[[Sequence[tuple[ResolvedPackage, IndexFile]], Resolution], list[PreparedWheel]]


@frozen
class BuildOptions:
    settings: BuildSettings
    constraints: tuple[RequirementLine, ...]
    editable_folder: Path
    isolated: bool
    check_requirements: bool
    may_build: bool


@frozen
class Bench:
    checkouts: SourceTrees
    builder: Builder
    options: BuildOptions
    console: Console
    native: (
        Callable[[], SourcePreparer] | None
    )  # where builds run, if the target is another machine


@frozen
class _Order:
    """One project, and what it will run with as far as that is known."""

    checkout: SourceTree
    label: str
    line: RequirementLine | None
    company: Sequence[RequirementLine]

    @property
    def name(self) -> NormalizedName:
        return canonicalize_name(
            self.checkout.project.name or (self.line and self.line.name) or self.label
        )

    @property
    def origin(self) -> Origin | None:
        return self.line.origin if self.line else None


class SourcePreparer:
    def __init__(self, bench: Bench, problem: Problem, stage: Stager) -> None:
        self._bench, self._problem, self._stage = bench, problem, stage
        self._policy, self._options, self._tell = problem.policy, bench.options, bench.console.tell
        self._metadata: dict[SafeUrl, CoreMetadata] = {}
        self._building: list[str] = []
        self._undeclared: dict[Path, list[NormalizedName]] = {}

    def metadata(self, file: IndexFile) -> CoreMetadata:
        line = file.direct or next(
            (w for w in self._problem.requirements if w.name == file.name), None
        )
        return self._read(file.url, file.hash, f"{file.name} {file.version}", line)

    def locate(self, wanted: RequirementLine, url: SafeUrl) -> IndexFile:
        stated = hash_in(url.fragment)
        try:
            metadata = self._read(url, stated, url.display, wanted)
        except InvalidMetadataError as exc:
            raise damaged(url, exc) from None
        file = IndexFile(metadata.name, metadata.version, url, DIRECT, kind_of(url), hash=stated)
        return replace(file, direct=wanted, commit=self._checkout(url, stated, wanted).commit)

    def checkout(self, file: IndexFile) -> SourceTree:
        return self._checkout(file.url, file.hash, file.direct)

    def build(
        self, package: ResolvedPackage, file: IndexFile, resolution: Resolution
    ) -> BuiltWheel:
        """The build sees the stack that the package will run with."""
        company = [
            RequirementLine(
                name,
                f"{name}=={other.version}",
                Origin("the result"),
                SpecifierSet(f"==={other.version}"),
                url=other.file.url if other.file.direct or not other.metadata.headers else None,
            )
            for name, other in resolution.packages.items()
            if other.file and name != package.name
        ]
        line = file.direct or RequirementLine(
            package.name, "", package.origin or Origin(""), build_settings=package.build_settings
        )
        order = _Order(self.checkout(file), str(package), line, company)
        self._vet(order)
        wheel = self._run(self._bench.builder.wheel, order)
        return BuiltWheel(wheel, order.checkout.project.directory if line.editable else None)

    def _checkout(
        self, url: SafeUrl, stated: Hash | None, line: RequirementLine | None
    ) -> SourceTree:
        lasting = self._options.editable_folder / str(line.name) if line and line.editable else None
        return self._bench.checkouts.get(url, stated, line.hashes if line else frozenset(), lasting)

    def _read(
        self, url: SafeUrl, stated: Hash | None, label: str, line: RequirementLine | None
    ) -> CoreMetadata:
        if url not in self._metadata:
            # The row is still open, so the user's own lines stand in for it.
            company = [
                w for w in self._problem.requirements if w.name and w.url != url and w is not line
            ]
            order = _Order(self._checkout(url, stated, line), label, line, company)
            self._vet(order)
            headers = order.checkout.project.headers
            if not order.checkout.project.is_static:
                headers = self._ask(order) if self._options.may_build else self._guess(order, url)
            self._metadata[url] = parse_metadata(headers)
        return self._metadata[url]

    def _ask(self, order: _Order) -> str:
        if self._bench.native:
            message = f"the dependencies of {order.label} were read by its build on this machine"
            hint = "they may differ on the target; a release with a wheel would be certain"
            self._tell(warning(Code.UNCHECKED, message, origin=order.origin, hint=hint))
        return self._run(self._bench.builder.headers, order)

    def _guess(self, order: _Order, url: SafeUrl) -> str:
        message = f"only a build knows all that {order.label} needs; what it lists is checked"
        self._tell(warning(Code.UNCHECKED, message, origin=order.origin, hint="pass --build"))
        name, version, _, _ = split_filename(url.filename) or (url.filename, "0", "", "")
        headers = order.checkout.project.headers
        named = f"Name: {(order.line and order.line.name) or name}\nVersion: {version}"
        return headers if "Name:" in headers else named + headers

    def _vet(self, order: _Order) -> None:
        """Refuse what can be refused before the project's code runs."""
        policy, project, name = self._policy, order.checkout.project, order.name
        denial, evidence = policy.denial(name), evidence_rules.by_backend(policy, project.backend)
        rejection = rejections.denied(name, denial) if denial else None
        if evidence and not policy.content_allowance(name):
            rejection = rejection or rejections.foreign(policy, name, order.label, evidence)
        details = []
        for line in self._declared(order, project.requires) if self._options.isolated else ():
            if line.name and not rejection and (denial := policy.denial(line.name, line.extras)):
                rejection = rejections.denied(line.name, denial, name)
                details = [f"{line.origin} asks for {line.text}"]
        if rejection:
            message = f"{name} cannot be installed on {policy.platform}"
            raise PolicyError(
                error(
                    rejection.code,
                    message,
                    *details,
                    rejection.reason,
                    origin=order.origin,
                    package=name,
                    hint=rejection.hint,
                )
            )
        for other in filter(policy.binding, project.redirected):
            message = f"{name} names an index of its own for {other}; the rules decide instead"
            self._tell(note(Code.INDEX_IGNORED, message, package=other))

    def _declared(self, order: _Order, texts: Sequence[str]) -> Iterator[RequirementLine]:
        """Yield the build requirements that apply here, after overrides."""
        origin = Origin(f"the build of {order.label}")
        for text in texts:
            line = parse_requirement(text, text, origin)
            try:
                new, rule = self._policy.overridden(order.name, Requirement(text))
                if not marker_applies(line.marker, self._policy.markers):
                    continue
            except (InvalidRequirement, ValueError):
                new, rule = None, None
            if rule:
                self._tell(
                    rejections.overriding(f"{origin} needs {text}", new, rule, str(line.name))
                )
            if new or not rule:
                yield parse_requirement(str(new), str(new), origin) if rule else line

    def _run(self, step: Callable[[BuildRequest], T], order: _Order) -> T:
        """A project may import the stack without declaring it; then it is given that too."""
        if order.label in self._building:
            message = f"{order.label} needs itself to be built: {' > '.join(self._building)}"
            raise OperationError(
                error(Code.BUILD_FAILED, message, hint="let one of these use a wheel")
            )
        project, present = order.checkout.project, {line.name for line in order.company}
        more = self._undeclared.setdefault(project.directory, [])
        for name in map(canonicalize_name, project.imports):
            if self._may_lend(order, name) and (
                name in present or self._problem.environment.usable(name)
            ):
                more.append(name)
        self._building.append(order.label)
        try:
            while True:
                try:
                    return step(self._job(order, more))
                except MissingModule as missing:
                    name = canonicalize_name(missing.module)
                    if name in more or not self._may_lend(order, name):
                        raise
                    more.append(name)
        finally:
            self._building.pop()

    def _may_lend(self, order: _Order, name: NormalizedName) -> bool:
        listed = not self._options.isolated and any(line.name == name for line in order.company)
        stacked = self._policy.binding(name) or self._problem.environment.kept(name)
        return bool(listed or stacked) and name != order.name

    def _job(self, order: _Order, undeclared: Sequence[str]) -> BuildRequest:
        line, checkout, native = order.line, order.checkout, self._bench.native
        settings = (*self._options.settings, *(line.build_settings if line else ()))
        here = (
            partial(native()._provide, replace(order, company=()))
            if native
            else partial(self._provide, order)
        )
        editable = bool(line and line.editable)
        # A folder can change at any time, so only an archive's or a commit's build is kept.
        source = checkout.archive.sha256 if checkout.archive else checkout.commit
        key = json.dumps([source, checkout.subdirectory, settings, self._circumstances(order)])
        return BuildRequest(
            checkout.project,
            order.label,
            partial(here, tuple(undeclared)),
            self._bench.console.working,
            settings,
            editable,
            key if source and not editable else None,
            self._policy.foreign_builds,
        )

    def _circumstances(self, order: _Order) -> list[object]:
        """What a build's result depends on: above all, the row."""
        problem, environment = self._problem, self._problem.environment
        kept = filter(None, map(environment.kept, sorted(environment.stack)))
        return [
            self._policy.platform,
            problem.sdk,
            [(str(package), record_digest(package.info)) for package in kept],
            sorted(
                str(w.url or w.text)
                for w in order.company
                if w.name and self._policy.binding(w.name)
            ),
            [line.text for line in self._options.constraints],
            [(rule.id, rule.use) for rule in self._policy.rules.overrides],
        ]

    def _provide(
        self, order: _Order, undeclared: Sequence[str], requires: Sequence[str]
    ) -> BuildEnvironment:
        problem, isolated = self._problem, self._options.isolated
        environment, selection = problem.environment, problem.selection
        if isolated:
            kept = {name: p for name in environment.stack if (p := environment.kept(name))}
            environment = replace(
                environment, installed=kept, stack={n: environment.stack[n] for n in kept}
            )
        company = [
            w for w in order.company if w.name and (self._policy.binding(w.name) or not isolated)
        ]
        dependencies = replace(
            problem,
            environment=environment,
            requirements=tuple(self._dependencies(order, company, [*requires, *undeclared])),
            constraints=tuple(
                replace(w, hashes=frozenset(), extras=frozenset())
                for w in (*company, *self._options.constraints)
                if not w.url or w.url.filename.endswith(".whl")
            ),
            selection=SelectionPreferences(
                selection.source_only,
                selection.prereleases,
                selection.prefer_binary,
                uploaded_before=selection.uploaded_before,
            ),
            for_build=True,
            preferred={n: p for n, p in problem.preferred.items() if self._policy.binding(n)},
        )
        try:
            resolution = resolve(dependencies)
            pins = resolution.packages.values()
            staged = self._stage(
                [(package, package.file) for package in pins if package.file], resolution
            )
        except PolicyError as refused:
            hint = (
                f"this is a build requirement of {order.label}: take a release that has a wheel,"
                f" or drop it with --override '{order.name}:-NAME'"
            )
            raise PolicyError(
                *(replace(f, hint=hint, fix=None) if f.is_error else f for f in refused.findings)
            ) from None
        borrows = not isolated or any(package.file is None for package in pins)
        return BuildEnvironment(tuple(item.wheel for item in staged), borrows)

    def _dependencies(
        self, order: _Order, company: Sequence[RequirementLine], texts: Sequence[str]
    ) -> Iterator[RequirementLine]:
        """Declared pins on the stack do not count; nor, as in pip, any without isolation."""
        environment, planned = self._problem.environment, {line.name: line for line in company}
        for line in self._declared(order, texts):
            name = line.name
            present = environment.usable(name) if name else None
            if name and not self._options.isolated:
                met = name in planned or (present and admits(line.specifier, present.version))
                if self._options.check_requirements and not met:
                    message = f"{line.origin} needs {line.text}, which is not installed"
                    raise OperationError(
                        error(Code.BUILD_FAILED, message, hint="add it to the request")
                    )
                if name in planned or not (present or self._policy.denial(name)):
                    yield with_specifier(line, SpecifierSet())
            elif (
                name
                and (name in planned or environment.kept(name))
                and line.specifier != relaxed(line.specifier)
            ):
                message = f"{line.origin} asks for {line.text}, but gets the one it will run with"
                self._tell(note(Code.BUILD_STACK, message, package=name))
                yield with_specifier(line, relaxed(line.specifier))
            else:
                yield line
