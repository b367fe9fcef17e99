"""Where the resolver gets listings and metadata, and an install gets its wheels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import NormalizedName, parse_wheel_filename

from accelpin.build.failures import naming_nearest_wheel
from accelpin.build.source_tree import SourceTrees, check_hashes, kind_of, split_revision
from accelpin.config.indexes import (
    PublicSources,
    pips_default_index,
    public_sources,
    with_index_urls,
)
from accelpin.environment.gpus import detect_gpus
from accelpin.index.links import hash_in
from accelpin.index.metadata import damaged
from accelpin.index.pages import PageParser
from accelpin.index.readers import IndexReaders
from accelpin.inputs.reqfile import RequestReader
from accelpin.install.prepare import PreparedWheel, WheelPreparer
from accelpin.models.distribution import BuiltWheel
from accelpin.models.errors import OperationError, PolicyError, UsageError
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
from accelpin.models.lock import LockedPackage
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.projects import NO_PROJECT, BuildSetting
from accelpin.models.requirements import Option, Request, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.network.client import NetworkClient
from accelpin.network.download import Download
from accelpin.network.settings import NetworkSettings
from accelpin.policy.indexes import INDEX_OPTIONS
from accelpin.policy.projects import applies
from accelpin.policy.vendor_builds import Offers
from accelpin.problem import installs_adapted_lock, new_problem, solve_for_build
from accelpin.resolution import project_metadata
from accelpin.resolution.problem import Adaptation, Problem
from accelpin.session import Session
from accelpin.wheel.distribution import libraries_of_wheel

if TYPE_CHECKING:
    from accelpin.build.preparer import SourcePreparer
    from accelpin.build.requirements import BuildPreferences, BuildRequirementResolver
    from accelpin.resolution.project_sources import ProjectSources


def open_repository(
    session: Session,
    request: Request,
    locked: Sequence[LockedPackage] = (),
    may_build: bool = True,
    *,
    adapting: bool = False,
) -> IndexRepository:
    """Return the repository for a request, whose files may add indexes to the session's.

    Its `problem` prefers the `locked` versions. Without `may_build`, no project code is run.
    With `adapting`, builds and their requirements are adapted too.
    """
    sources = public_sources(
        session.policy,
        configured=session.options.configured_finder,
        given=given_options(session),
        in_files=request.options,
        cache=session.cache,
        environ=session.runtime.environ,
    )
    return IndexRepository(
        session=session,
        request=request,
        sources=sources,
        readers=_open_readers(session, request.options),
        locked=locked,
        may_build=may_build,
        adapting=adapting,
    )


def _open_readers(session: Session, file_options: tuple[Option, ...]) -> IndexReaders:
    connect = partial(open_client, session, file_options)
    if session.shared_readers:
        readers = session.shared_readers.get((*given_options(session), *file_options), connect)
    else:
        readers = IndexReaders(connect())
    session.cleanup.callback(readers.close)
    return readers


def given_options(session: Session) -> list[Option]:
    """Return the options on indexes and versions from the command line and accelpin's settings."""
    return with_index_urls(session.policy, session.options.finder, session.layers.index_urls())


def open_client(session: Session, file_options: Sequence[Option] = ()) -> NetworkClient:
    """Return a client with pip's network options, and the credentials in the index URLs."""
    options = session.options.with_file_options(file_options)
    network = options.network
    finder = (*options.configured_finder, *options.finder, *file_options)
    is_upgrade = any(option.name == "upgrade" for option in finder)
    settings = NetworkSettings(
        session.runtime.environ,
        secrets=session.runtime.secrets,
        offline=session.layers.settings.offline,
        retries=5 if network.retries is None else int(network.retries),
        timeout=network.timeout or 15,
        proxy=network.proxy,
        proxy_from_environment=not network.no_proxy_env,
        cert=network.cert,
        client_cert=network.client_cert,
        trusted_hosts=network.trusted_hosts,
        keyring_provider=network.keyring_provider or "auto",
        no_input=network.no_input,
        python=session.interpreter.python,
        refresh=frozenset([":all:"] if is_upgrade else network.refresh_packages),
    )
    client = NetworkClient(settings, session.cache, session.reporter.report)
    for option in finder:
        if option.name in INDEX_OPTIONS and not option.inline:
            client.remember(SafeUrl.from_location(option.value))
    session.cleanup.callback(client.close)
    return client


def new_reader(session: Session, offline: bool = False) -> RequestReader:
    """Return a reader of requirements files. Unless it is `offline`, it can follow a URL."""
    fetch = None if offline else open_client(session).read
    directory = str(session.options.project_directory or "")
    return RequestReader(session.runtime.variables, fetch, directory=directory)


def _is_git(line: RequirementLine) -> bool:
    return line.url is not None and line.url.scheme.startswith("git+")


class IndexRepository:
    """Implements the resolver's Repository with indexes, directories and source builds."""

    def __init__(
        self,
        *,
        session: Session,
        request: Request,
        sources: PublicSources,
        readers: IndexReaders,
        locked: Sequence[LockedPackage],
        may_build: bool,
        adapting: bool,
    ) -> None:
        self._session = session
        self._request = request
        self._locked = locked
        self._may_build = may_build
        self._adapting = adapting or installs_adapted_lock(session)
        self._built_with: dict[IndexFile, str] = {}
        self._parser = PageParser(session.target.tags)
        self._listings = readers.listings(session.target.tags, sources.primary.locations)
        self._located: dict[SafeUrl, IndexFile] = {}
        self.sources = sources
        self.downloads = readers.downloads
        self.listed: set[NormalizedName] = set()
        self._wheels = readers.wheels
        self._workers = readers.workers
        self._sdist_metadata = readers.sdist_metadata
        settings = request.project
        self._preparers: dict[tuple[BuildSetting, ...], SourcePreparer] = {}
        self._metadata: dict[IndexFile, CoreMetadata] = {}
        # A repository may have its own sources. No name is guessed until those are known.
        self._unread = {
            line.url
            for line in (*request.requirements, *settings.dependencies)
            if _is_git(line) and applies(session.policy, line)
        }
        self._waiting: list[Callable[[], object]] = []
        for index in (*settings.indexes, *(source.index for source in settings.sources)):
            if index and index.url:
                readers.client.remember(index.url)

    @cached_property
    def problem(self) -> Problem:
        """The request as the resolver takes it. `--as-of auto` may have to ask the indexes."""
        settings = self._request.project
        problem = new_problem(
            self._session,
            self._request,
            repository=self,
            sources=self.sources,
            locked=self._locked,
            project=self._project_sources() if settings != NO_PROJECT or self._unread else None,
        )
        session = self._session
        kernels = session.policy.rules.kernels
        return replace(
            problem,
            policy=project_metadata.with_overrides(problem.policy, settings),
            environment=project_metadata.with_project_metadata(problem.environment, settings),
            offers=Offers(listing=self._offered, libraries=cache(libraries_of_wheel)),
            gpus=() if session.is_cross else detect_gpus(kernels, session.runtime.environ),
            adaptation=Adaptation() if self._adapting else None,
            trial_build=self._trial_build if self._session.will_change else None,
        )

    def _project_sources(self) -> ProjectSources:
        from accelpin.resolution.project_sources import ProjectSources  # most runs have no project

        session = self._session

        def is_default_index(url: SafeUrl) -> bool:
            address = url.address.rstrip("/")
            if url.scheme != "https" or not address.endswith("/simple"):
                return False  # asking pip would start a process
            return address == self._default_index

        return ProjectSources(
            self._request.project,
            policy=session.policy,
            public=self.sources.public,
            no_index=self.sources.no_index,
            is_default_index=is_default_index,
        )

    @cached_property
    def _default_index(self) -> str:
        return pips_default_index(self._session.cache, self._session.runtime.environ).rstrip("/")

    def listing(self, name: NormalizedName, source: Source) -> Listing:
        self.listed.add(name)
        is_remote = not all(location.url.is_local for location in source.locations)
        if self.sources.no_index and is_remote and self._session.policy.binding(name):
            message = f"the source {source} cannot be used with --no-index"
            raise OperationError(error(Code.SOURCE_FAILED, message))
        return self._listings.of(name, source)

    def _offered(self, name: NormalizedName) -> Listing | None:
        session = self._session
        source = session.policy.offering_source(name, session.platform.sdk, self.sources.public)
        return self.listing(name, source) if source.locations else None

    def prefetch(self, task: Callable[[], object]) -> None:
        if self._unread:
            self._waiting.append(task)
        else:
            self._workers.submit(task)

    def contents(self, file: IndexFile) -> Contents:
        return self._wheels.contents(file)

    def metadata(self, file: IndexFile) -> CoreMetadata:
        settings = self._request.project
        if not (settings.metadata or settings.overrides):
            return self._own_metadata(file)
        if file not in self._metadata:
            declared = project_metadata.declared_metadata(settings, file.name, file.version)
            metadata = declared or self._own_metadata(file)
            self._metadata[file] = project_metadata.without_overridden_markers(settings, metadata)
        return self._metadata[file]

    def _own_metadata(self, file: IndexFile) -> CoreMetadata:
        if file.kind is FileKind.WHEEL:
            return self._wheels.metadata(file)
        # It is read on this machine, so the targets of one platform all get the same answer.
        key = (self._session.platform, self._session.is_cross, file.url, file.hash)
        if file.direct or key not in self._sdist_metadata:
            with naming_nearest_wheel(self.problem, file):
                self._sdist_metadata[key] = self.source_preparer(file.name).metadata(file)
        return self._sdist_metadata[key]

    def locate(self, line: RequirementLine) -> IndexFile:
        url = line.url
        assert url
        if url in self._located:
            return self._located[url]
        if kind_of(url) is FileKind.WHEEL:
            file = self._locate_wheel(line, url)
        else:
            name = line.name or dict(self._request.project.directories).get(url)
            file = self.source_preparer(name).locate(line, url)
        if line.name and line.name != file.name:
            message = f"{url.display} is {file.name}, not {line.name}"
            hint = f"write {file.name} @ URL"
            raise PolicyError(error(Code.BAD_METADATA, message, origin=line.origin, hint=hint))
        self._located[url] = file
        if file.kind is FileKind.GIT:
            self._read_sources(file, line)
        return file

    def _read_sources(self, file: IndexFile, line: RequirementLine) -> None:
        from accelpin.build.project_settings import sources_in_repository

        if self.problem.project and not self._session.lock:  # a lock has every source already
            tree = self.source_preparer(file.name).source_tree(file)
            variables = self._session.runtime.variables
            self.problem.project.add(sources_in_repository(tree, line, variables))
        self._unread.discard(file.url)
        while self._waiting and not self._unread:
            self._workers.submit(self._waiting.pop(0))

    def prepare(
        self,
        packages: Sequence[tuple[ResolvedPackage, IndexFile]],
        resolution: Resolution,
        problem: Problem | None = None,
    ) -> list[PreparedWheel]:
        """Download, build and inspect some packages of a solution to `problem`, or to our own."""
        if not packages:
            return []
        preparer = WheelPreparer(
            evaluator=(problem or self.problem).evaluator_for(resolution),
            downloads=self.downloads,
            build=partial(self._build, resolution),
            cache=self._session.cache,
            scratch=self._session.scratch,
            reporter=self._session.reporter,
        )
        return [self._with_built_with(wheel) for wheel in preparer.prepare(packages)]

    def _with_built_with(self, wheel: PreparedWheel) -> PreparedWheel:
        if wheel.file not in self._built_with:
            return wheel
        return replace(
            wheel, package=replace(wheel.package, built_with=self._built_with[wheel.file])
        )

    def source_preparer(self, name: NormalizedName | None) -> SourcePreparer:
        """Return what builds a package. A project may have settings for just that one."""
        builds = self._request.project.builds
        settings = tuple(setting for setting in builds if setting.package in (None, name))
        if settings not in self._preparers:
            self._preparers[settings] = self._new_preparer(settings)
        return self._preparers[settings]

    @cached_property
    def _trees(self) -> SourceTrees:
        session = self._session
        trees = SourceTrees(
            self.downloads,
            session.runtime.environ,
            session.scratch,
            offline=session.layers.settings.offline,
            secrets=session.runtime.secrets,
        )
        for package in self._locked:
            if package.url and package.commit:
                repository_url, _ = split_revision(package.url)
                trees.commits[repository_url, package.revision] = package.commit
        return trees

    def _new_preparer(self, settings: Sequence[BuildSetting]) -> SourcePreparer:
        # Slow to import, and most runs build nothing.
        from accelpin.build.backend import Builder
        from accelpin.build.preparer import SourcePreparer
        from accelpin.build.project_settings import with_build_settings

        session = self._session
        runtime = session.runtime
        preferences = with_build_settings(self._build_preferences, settings, runtime.environ)
        builder = Builder(
            target=session.interpreter,
            pip=session.pip,
            environ=runtime.environ,
            scratch=session.scratch,
            isolated=preferences.isolated,
            cache=session.cache,
            secrets=runtime.secrets,
            reporter=session.reporter,
        )
        native = self
        if session.is_cross and self._may_build:
            native = open_repository(
                session.for_this_machine(), self._request, adapting=self._adapting
            )
        return SourcePreparer(
            built_headers=session.built_headers,
            problem=self.problem,
            trees=self._trees,
            builder=builder if self._may_build else None,
            build_requirements=native._build_requirement_resolver(preferences),
            preferences=preferences,
            editable_directory=self._editable_directory(),
            is_cross=session.is_cross,
            reporter=session.reporter,
        )

    def _build_requirement_resolver(
        self, preferences: BuildPreferences
    ) -> BuildRequirementResolver:
        from accelpin.build.requirements import BuildRequirementResolver

        def fetch_wheels(problem: Problem, resolution: Resolution) -> list[Download]:
            return [item.wheel for item in self.prepare(resolution.files, resolution, problem)]

        return BuildRequirementResolver(
            problem=replace(self.problem, policy=self._session.policy),  # no project's overrides
            preferences=preferences,
            solve=partial(solve_for_build, self._session.reporter),
            fetch_wheels=fetch_wheels,
            reporter=self._session.reporter,
        )

    @cached_property
    def _build_preferences(self) -> BuildPreferences:
        from accelpin.build.requirements import BuildPreferences

        options = self._session.options.build
        reader = new_reader(self._session)
        for file in options.constraints:
            reader.add_file(file.value, constraints=True, origin=file.origin)
        request = reader.request()
        if any(finding.is_error for finding in request.findings):
            raise UsageError(*request.findings)
        return BuildPreferences(
            config_settings=options.config_settings,
            constraints=request.constraints,
            isolated=not options.no_isolation,
            check_dependencies=options.check_dependencies,
        )

    def _editable_directory(self) -> Path:
        """The clone of an editable repository has to outlive only a run that installs it."""
        session = self._session
        if not session.will_change:
            return session.scratch
        default = session.target.prefix / "src" if session.target.is_virtual else Path("src")
        return Path(session.options.build.source_directory or default).absolute()

    def _trial_build(self, package: ResolvedPackage, resolution: Resolution) -> None:
        file = package.file
        assert file
        download = self.downloads.get(file.url, file.hash)
        check_hashes(file.url, download, package.hashes, str(package.origin))
        self._build(resolution, package, file)

    def _build(
        self, resolution: Resolution, package: ResolvedPackage, file: IndexFile
    ) -> BuiltWheel:
        with naming_nearest_wheel(self.problem, file):
            built, used_stack = self.source_preparer(package.name).build(package, file, resolution)
        name = self._session.policy.anchor
        if used_stack and name:
            anchor = resolution.packages.get(name) or self._session.environment.usable(name)
            self._built_with[file] = str(anchor.version) if anchor else ""
        if self._tag_priority(built.wheel.name) is None:
            message = (
                f"{package} has no wheel for the target; this machine builds {built.wheel.name}"
            )
            hint = "use a version that has a wheel, or run this on a machine like the target"
            raise PolicyError(
                error(Code.NO_SOLUTION, message, *package.chain, origin=package.origin, hint=hint)
            )
        return built

    def _tag_priority(self, wheel_name: str) -> int | None:
        tags = wheel_name.removesuffix(".whl").split("-")[-3:]
        return self._parser.tag_priority("-".join(tags))

    def _locate_wheel(self, line: RequirementLine, url: SafeUrl) -> IndexFile:
        try:
            name, version, build, _ = parse_wheel_filename(url.filename)
        except ValueError as exc:
            raise damaged(url, exc) from None
        tag_priority = self._tag_priority(url.filename)
        if tag_priority is None:
            message = f"{url.filename} is not a wheel for {self.problem.target}"
            hint = "use a wheel with compatible tags"
            raise PolicyError(error(Code.NO_SOLUTION, message, origin=line.origin, hint=hint))
        return IndexFile(
            name=name,
            version=version,
            url=url,
            source=DIRECT,
            kind=FileKind.WHEEL,
            tag_priority=tag_priority,
            build=build,
            hash=hash_in(url.fragment),
            direct=line,
        )
