"""Where a project's settings let each package come from. The rules decide for the vendor's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from packaging.utils import NormalizedName

from accelpin.models.files import PUBLIC, IndexFile, IndexLayout, IndexLocation, Listing, Source
from accelpin.models.findings import Code, Finding, note, warning
from accelpin.models.plan import Resolution
from accelpin.models.projects import (
    INDEX_PREFIX,
    PUBLIC_PRIORITY,
    ProjectIndex,
    ProjectSettings,
    ProjectSource,
    UploadCutoff,
)
from accelpin.models.requirements import Option, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen
from accelpin.policy.indexes import filter_index_options
from accelpin.policy.projects import applies, foreign_index
from accelpin.policy.rejections import Rejection
from accelpin.policy.rules import Policy

if TYPE_CHECKING:
    from accelpin.resolution.problem import Problem


@frozen
class _SearchStep:
    """Indexes that are searched together."""

    source: Source
    needs_match: bool


class ProjectSources:
    """The sources of the target. A name that has one is never sent to any other index."""

    def __init__(
        self,
        settings: ProjectSettings,
        *,
        policy: Policy,
        public: Source,
        no_index: bool,
        is_default_index: Callable[[SafeUrl], bool],
    ) -> None:
        """`is_default_index` recognises pip's own default, which stands for the public index."""
        self.findings: list[Finding] = []  # about the indexes that are ignored
        self.in_use: dict[str, Source] = {}  # by the name that their files have as their source
        self._policy = policy
        self._public = public
        self._no_index = no_index
        self._is_default_index = is_default_index
        self._dependencies = [line for line in settings.dependencies if applies(policy, line)]
        self._cutoffs = settings.cutoffs
        self._sources: dict[NormalizedName, list[ProjectSource]] = {}
        self._searched: set[NormalizedName] = set()
        self._too_late: set[NormalizedName] = set()
        self.add(settings.sources)
        indexes = list(self._usable(settings.indexes))
        self._links = tuple(
            IndexLocation(index.url, IndexLayout.LINKS, extra=True)
            for index in indexes
            if index.is_additional and index.url
        )
        self._steps = list(self._search_steps(indexes))

    def add(self, sources: Iterable[ProjectSource]) -> None:
        """Add sources. Those of a repository are known only once it is cloned."""
        for source in sources:
            if not applies(self._policy, source):
                continue
            if source.name in self._searched and source.index:
                self._too_late.add(source.name)
            self._sources[source.name] = [*self._sources.get(source.name, ()), source]

    def rejection(self, name: NormalizedName) -> Rejection | None:
        """Say why a package's source cannot be used. The package then comes from nowhere."""
        sources = self._sources_of(name)
        for source in sources:
            if refusal := source.refusal:
                reason = f"{refusal.origin}: {refusal.message}"
                return Rejection(refusal.code, reason, refusal.hint or "")
            if foreign := foreign_index(self._policy, source):
                reason = f"{source.origin}: {foreign.reason}"
                return Rejection(Code.FOREIGN_BUILD, reason, foreign.hint)
            if source.is_virtual:
                reason = f"{source.origin}: {name} is virtual, so no package can require it"
                return Rejection(Code.UNSUPPORTED, reason, "set package = true in that source")
            if self._place(source) != self._place(sources[0]):
                reason = (
                    f"{sources[0].origin} and {source.origin} give different sources for {name}"
                )
                return Rejection(Code.WRONG_SOURCE, reason, "make them the same, or remove one")
        if name in self._too_late:
            reason = f"{name} was resolved before {sources[-1].project} gave it its own index"
            hint = f"add {sources[-1].project} to your own requirements"
            return Rejection(Code.WRONG_SOURCE, reason, hint)
        return None

    def direct(self, name: NormalizedName) -> RequirementLine | None:
        """Return the requirement for a package that has a URL or a path as its source."""
        sources = self._sources_of(name)
        if not sources or sources[0].url is None:
            return None
        editable = any(source.editable for source in sources)
        text = f"{name} @ {sources[0].url}"
        return RequirementLine(name, text, sources[0].origin, url=sources[0].url, editable=editable)

    def source(self, name: NormalizedName, problem: Problem) -> Source:
        """Return the only source that has a package's candidates. This may ask indexes in turn."""
        if sources := self._sources_of(name):
            source = sources[0]
            if source.url or self.rejection(name):
                return Source(f"the source at {source.origin}", ())
            if source.index:
                return self._source_of([source.index])
            return self._locked_source(source, problem)
        self._searched.add(name)
        step = self._first_with_package(name, problem)
        if self._links:
            return Source(step.name, (*step.locations, *self._links))
        return step

    def source_name(self, name: NormalizedName) -> str:
        """Return what a package's files have as their source, without asking an index."""
        sources = self._sources_of(name)
        return self._source_of([sources[0].index]).name if sources and sources[0].index else PUBLIC

    def cutoff(self, file: IndexFile) -> UploadCutoff | None:
        """Return the exclude-newer that applies to a file. The vendor's packages have none."""
        if not self._cutoffs or self._policy.binding(file.name):
            return None
        for_package = [c for c in self._cutoffs if c.package == file.name]
        for_index = [c for c in self._cutoffs if c.index and INDEX_PREFIX + c.index == file.source]
        for_all = [c for c in self._cutoffs if not c.package and not c.index]
        cutoffs = for_package or for_index or for_all
        return cutoffs[0] if cutoffs and cutoffs[0].time else None

    def findings_about(self, resolution: Resolution) -> Iterator[Finding]:
        """Say which settings had no effect on the packages of a result."""
        for name, package in resolution.packages.items():
            for source in self._sources.get(name, ()):
                if (
                    source.tool
                    and source not in self._sources_of(name)
                    and not _is_from(package.file, source)
                ):
                    kind = "source" if source.url else "index"
                    message = (
                        f"{source.project} sets its own {kind} for {name};"
                        " accelpin's rules are used instead"
                    )
                    yield note(Code.INDEX_IGNORED, message, origin=source.origin, package=name)
            file = package.file
            if file and not (file.uploaded or file.direct) and (cutoff := self.cutoff(file)):
                message = (
                    f"exclude-newer has no effect on {file.source}, which gives no upload times"
                )
                yield warning(Code.UNCHECKED, message, origin=cutoff.origin)

    def _sources_of(self, name: NormalizedName) -> Sequence[ProjectSource]:
        """As on the command line, a vendor package may come from the user's own file."""
        sources = self._sources.get(name, ())
        if sources and self._policy.binding(name):
            return [source for source in sources if source.url and source.url.is_local]
        return sources

    def _place(self, source: ProjectSource) -> object:
        if source.index:
            return PUBLIC if self._is_public(source.index) else _address(source.index.url)
        return source.url or source.locked_file

    def _usable(self, indexes: Iterable[ProjectIndex]) -> Iterator[ProjectIndex]:
        """Leave out the accelerators' indexes among those that are searched for every package."""
        for index in indexes:
            findings: list[Finding] = []
            if index.url and (index.priority is not None or index.is_additional):
                option = Option("index-url", index.url.address, index.origin)
                _, findings = filter_index_options(
                    self._policy, [option], strict=False, explicit=True
                )
            if findings:
                message = f"the index {index.name} is ignored: it has an accelerator's builds"
                details = "only the vendor packages use such an index, and the rules choose theirs"
                self.findings.append(
                    note(Code.INDEX_IGNORED, message, details, origin=index.origin)
                )
            else:
                yield index

    def _search_steps(self, indexes: list[ProjectIndex]) -> Iterator[_SearchStep]:
        searched: list[tuple[int, ProjectIndex | None]] = [
            (index.priority, index) for index in indexes if index.priority is not None
        ]
        if not any(index.replaces_public for index in indexes):
            searched.append((PUBLIC_PRIORITY, None))
        searched.sort(key=lambda item: item[0])
        needs_match = any(index.needs_match for index in indexes)
        for _, items in groupby(searched, key=lambda item: item[0]):
            yield _SearchStep(self._source_of([index for _, index in items]), needs_match)

    def _first_with_package(self, name: NormalizedName, problem: Problem) -> Source:
        if not self._steps:
            links = tuple(
                item for item in self._public.locations if item.layout is IndexLayout.LINKS
            )
            return Source(PUBLIC, links)
        with_package: list[Source] = []
        for step in self._steps:
            if step is self._steps[-1] and not with_package:
                return step.source
            listing = problem.repository.listing(name, step.source)
            if not (listing.versions or listing.incompatible_versions):
                continue
            if not step.needs_match or self._has_match(name, listing, problem):
                return step.source
            with_package.append(step.source)
        return with_package[0]

    def _has_match(self, name: NormalizedName, listing: Listing, problem: Problem) -> bool:
        """Whether a listing has a version that the user's and the project's own lines accept."""
        lines = (*problem.requirements, *problem.constraints, *self._dependencies)
        specifiers = [line.specifier for line in lines if line.name == name]
        return any(
            all(problem.admits(name, specifier, version) for specifier in specifiers)
            for version in listing.each_version()
        )

    def _source_of(self, indexes: Sequence[ProjectIndex | None]) -> Source:
        """Return the source for some indexes. None is the public one."""
        names = []
        locations: list[IndexLocation] = []
        for index in indexes:
            if index is None or index.url is None or self._is_public(index):
                names.append(PUBLIC)
                locations += self._public.locations
                continue
            names.append(index.name)
            if index.url.is_local or not self._no_index:
                # Unlike a page of --find-links, a flat index that fails must be an error.
                layout = IndexLayout.LINKS if index.is_flat else IndexLayout.INDEX
                locations.append(IndexLocation(index.url, layout))
        if set(names) == {PUBLIC}:
            return self._public
        source = Source(INDEX_PREFIX + "+".join(names), tuple(dict.fromkeys(locations)))
        self.in_use[source.name] = source
        return source

    def _is_public(self, index: ProjectIndex) -> bool:
        if index.url is None:
            return True
        main = self._public.locations[:1]
        is_main = any(_address(location.url) == _address(index.url) for location in main)
        return is_main or self._is_default_index(index.url)

    def _locked_source(self, source: ProjectSource, problem: Problem) -> Source:
        """Use the lock's own file, and ask the public index only if the version has to move."""
        assert source.locked_file
        url, file_hash = source.locked_file
        lines = (*problem.requirements, *problem.constraints)
        if not any(line.name == source.name and line.hashes for line in lines):
            listing = problem.repository.listing(source.name, self._public)
            if file_hash and any(file.hash == file_hash for file in listing.files):
                return self._public
        locked = Source(f"{INDEX_PREFIX}unknown", (IndexLocation(url, IndexLayout.LINKS),))
        self.in_use[locked.name] = Source(locked.name, ())
        return locked


def _address(url: SafeUrl | None) -> str:
    return url.address.rstrip("/") if url else ""


def _is_from(file: IndexFile | None, source: ProjectSource) -> bool:
    return file is not None and file.url == source.url
