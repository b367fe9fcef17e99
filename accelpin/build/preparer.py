"""Metadata and wheels from source trees: sdists, directories and git repositories."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.build.backend import Builder, BuildRequest, BuildResult
from accelpin.build.failures import BuildError, known_failures
from accelpin.build.requirements import (
    BuildPreferences,
    BuildRequirementResolver,
    BuildSubject,
    with_added,
)
from accelpin.build.source_tree import SourceTree, SourceTrees, kind_of
from accelpin.environment.installed import record_digest
from accelpin.index.links import hash_in
from accelpin.index.metadata import damaged
from accelpin.models.distribution import BuiltWheel, Distribution
from accelpin.models.errors import InvalidMetadataError, OperationError, PolicyError
from accelpin.models.filenames import split_filename
from accelpin.models.files import DIRECT, CoreMetadata, IndexFile
from accelpin.models.findings import Code, Origin, error, note, warning
from accelpin.models.metadata import format_requirement, parse_metadata
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.reporter import Reporter
from accelpin.models.requirements import Hash, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.rejections import Rejection
from accelpin.resolution.problem import Problem

T = TypeVar("T")


class SourcePreparer:
    """Without a `builder` no project code runs, and dynamic metadata is only estimated.

    `is_cross` means that the target is another machine than the one that runs the builds.
    """

    def __init__(
        self,
        *,
        problem: Problem,
        trees: SourceTrees,
        builder: Builder | None,
        build_requirements: BuildRequirementResolver,
        preferences: BuildPreferences,
        editable_directory: Path,
        is_cross: bool,
        reporter: Reporter,
        built_headers: dict[SafeUrl, str],
    ) -> None:
        self._problem = problem
        self._policy = problem.policy
        self._trees = trees
        self._builder = builder
        self._build_requirements = build_requirements
        self._preferences = preferences
        self._editable_directory = editable_directory
        self._is_cross = is_cross
        self._reporter = reporter
        self._built_headers = built_headers
        self._retries = bool(problem.adaptation or problem.as_of)
        self._metadata: dict[SafeUrl, CoreMetadata] = {}
        self._building: list[str] = []
        # What each source tree has needed in an earlier hook, by its directory:
        self._undeclared: dict[Path, list[str]] = {}
        self._undated: set[Path] = set()  # these get today's build requirements
        self._results: dict[tuple[IndexFile, tuple[str, ...]], BuildResult] = {}

    def metadata(self, file: IndexFile) -> CoreMetadata:
        """Return the metadata of an sdist, or of a source tree that was located before."""
        named = (line for line in self._problem.requirements if line.name == file.name)
        line = file.direct or next(named, None)
        title = f"{file.name} {file.version}"
        return self._read_metadata(
            file.url, file.hash, title=title, line=line, as_of=self._as_of(file)
        )

    def locate(self, line: RequirementLine, url: SafeUrl) -> IndexFile:
        """Fetch the source tree at a URL, to learn its name and version."""
        expected_hash = hash_in(url.fragment)
        try:
            metadata = self._read_metadata(
                url, expected_hash, title=url.display, line=line, as_of=self._problem.as_of
            )
        except InvalidMetadataError as exc:
            raise damaged(url, exc) from None
        return IndexFile(
            name=metadata.name,
            version=metadata.version,
            url=url,
            source=DIRECT,
            kind=kind_of(url),
            hash=expected_hash,
            direct=line,
            commit=self._tree(url, expected_hash, line).commit,
        )

    def source_tree(self, file: IndexFile) -> SourceTree:
        """Return a file's unpacked or cloned source."""
        return self._tree(file.url, file.hash, file.direct)

    def build(
        self, package: ResolvedPackage, file: IndexFile, resolution: Resolution
    ) -> tuple[BuiltWheel, bool]:
        """Build a wheel against the stack that it will run with, and say if it has used that."""
        assert self._builder
        runs_with = [
            _as_pin(other, other_file)
            for other, other_file in resolution.files
            if other.name != package.name
        ]
        line = file.direct or RequirementLine(
            package.name, "", package.origin or Origin(""), build_settings=package.build_settings
        )
        tree = self.source_tree(file)
        subject = BuildSubject(tree, str(package), line, runs_with, as_of=self._as_of(file))
        self._evaluate(subject)
        key = (file, tuple(other.text for other in runs_with))
        if key not in self._results:
            self._results[key] = self._run(self._builder.wheel, subject)
        result = self._results[key]
        editable_directory = tree.project.directory if line.editable else None
        return BuiltWheel(result.wheel, editable_directory), result.used_stack

    def _as_of(self, file: IndexFile) -> str | None:
        """An sdist that is newer than the date gets the build requirements of its own time."""
        as_of = self._problem.as_of
        if as_of and file.uploaded:
            return max(as_of, file.uploaded[:10])
        return as_of

    def _tree(
        self, url: SafeUrl, expected: Hash | None, line: RequirementLine | None
    ) -> SourceTree:
        keep_in = self._editable_directory / str(line.name) if line and line.editable else None
        return self._trees.get(url, expected, line.hashes if line else frozenset(), keep_in)

    def _read_metadata(
        self,
        url: SafeUrl,
        expected: Hash | None,
        *,
        title: str,
        line: RequirementLine | None,
        as_of: str | None,
    ) -> CoreMetadata:
        if url in self._metadata:
            return self._metadata[url]
        # The stack is not chosen yet, so the user's other requirements take its place.
        runs_with = [
            other
            for other in self._problem.requirements
            if other.name and other.url != url and other is not line
        ]
        subject = BuildSubject(self._tree(url, expected, line), title, line, runs_with, as_of=as_of)
        self._evaluate(subject)
        if subject.tree.project.is_static:
            headers = subject.tree.project.headers
        elif self._builder:
            headers = self._dynamic_headers(self._builder, subject, url)
        else:
            headers = self._static_headers(subject, url)
        self._metadata[url] = parse_metadata(headers)
        return self._metadata[url]

    def _dynamic_headers(self, builder: Builder, subject: BuildSubject, url: SafeUrl) -> str:
        if self._is_cross:
            message = (
                f"the dependencies of {subject.title} were read by building it on this machine"
            )
            hint = "they may differ on the target; a version with a wheel avoids that"
            self._reporter.report(
                warning(Code.UNCHECKED, message, origin=subject.origin, hint=hint)
            )
        if url not in self._built_headers:
            self._built_headers[url] = self._run(builder.headers, subject)
        return self._built_headers[url]

    def _static_headers(self, subject: BuildSubject, url: SafeUrl) -> str:
        message = f"{subject.title} has dynamic dependencies; only the static ones were checked"
        finding = warning(Code.UNCHECKED, message, origin=subject.origin, hint="pass --build")
        self._reporter.report(finding)
        headers = subject.tree.project.headers
        if "Name:" in headers:
            return headers
        name, version, _, _ = split_filename(url.filename) or (url.filename, "0", "", "")
        if subject.line and subject.line.name:
            name = subject.line.name
        return f"Name: {name}\nVersion: {version}{headers}"

    def _evaluate(self, subject: BuildSubject) -> None:
        """Refuse what can be refused before any of the project's code runs."""
        problem = self._problem
        project = subject.tree.project
        name = subject.name
        evaluator = Evaluator.for_sdk(
            self._policy, problem.sdk, problem.environment, problem.requirements
        )
        objection = evaluator.verdict(
            Distribution(name, subject.title, build_backend=project.backend)
        )
        if objection:
            raise self._refusal(subject, objection.rejection)
        if self._preferences.isolated:
            for line in self._build_requirements.declared(subject, project.requires):
                parent = subject.override_parent
                decision = evaluator.line(line, parent=parent) if line.name else None
                if isinstance(decision, Rejection) and decision.code is Code.DENIED_DEPENDENCY:
                    raise self._refusal(subject, decision, f"{line.origin} requires {line.text}")

    def _refusal(self, subject: BuildSubject, rejection: Rejection, *chain: str) -> PolicyError:
        platform = self._policy.platform
        name = subject.name if subject.name == subject.override_parent else subject.title
        return PolicyError(rejection.install_error(name, platform, subject.origin, chain))

    def _run(self, hook: Callable[[BuildRequest], T], subject: BuildSubject) -> T:
        """Run a build hook. A project that imports the stack without declaring it gets it too."""
        if subject.title in self._building:
            cycle = " > ".join(self._building)
            message = f"{subject.title} is one of its own build requirements: {cycle}"
            hint = "let one of these be installed from a wheel"
            raise OperationError(error(Code.BUILD_FAILED, message, hint=hint))
        project = subject.tree.project
        planned = {line.name for line in subject.runs_with}
        undeclared = self._undeclared.setdefault(project.directory, [])
        for name in map(canonicalize_name, project.imports):
            is_available = name in planned or self._problem.environment.usable(name)
            if is_available and self._may_add(subject, name):
                undeclared.append(name)
        self._building.append(subject.title)
        try:
            return self._run_until_built(hook, subject, undeclared)
        finally:
            self._building.pop()

    def _run_until_built(
        self, hook: Callable[[BuildRequest], T], subject: BuildSubject, undeclared: list[str]
    ) -> T:
        """After a failure, change the build requirements if that may help, and run it again."""
        failure = None
        while True:
            try:
                return hook(self._request(subject, tuple(undeclared)))
            except BuildError as exc:
                failure = exc
                if not self._change_requirements(subject, exc, undeclared):
                    raise
            except PolicyError:
                if failure is None:
                    raise
                raise failure from None  # the added requirement conflicts with the declared ones

    def _change_requirements(
        self, subject: BuildSubject, failure: BuildError, undeclared: list[str]
    ) -> bool:
        """Prepare another attempt at a build. False if nothing is left to try."""
        module = canonicalize_name(failure.module)
        if module and module not in undeclared and self._may_add(subject, module):
            undeclared.append(module)
            return True
        if not self._preferences.isolated or not self._retries:
            return False

        if rule := failure.rule:
            added = [text for text in map(format_requirement, rule.retry) if text not in undeclared]
            if added:
                undeclared += added
                message = f"{subject.title} is built with {' and '.join(added)}: {rule.cause}"
                self._reporter.report(warning(Code.ADAPTED, message, package=subject.name))
                return True
        directory = subject.tree.project.directory
        if subject.as_of and directory not in self._undated and not failure.is_final:
            self._undated.add(directory)
            message = (
                f"{subject.title} does not build with the build requirements of {subject.as_of}, "
                "so the newest are tried"
            )
            self._reporter.report(note(Code.AS_OF, message, package=subject.name))
            return True
        return False

    def _may_add(self, subject: BuildSubject, name: NormalizedName) -> bool:
        """Whether a build may get a package that it has not declared."""
        if name == subject.name:
            return False
        if self._policy.binding(name) or self._problem.environment.kept(name):
            return True
        is_planned = any(line.name == name for line in subject.runs_with)
        return is_planned and not self._preferences.isolated

    def _request(self, subject: BuildSubject, undeclared: Sequence[str]) -> BuildRequest:
        line = subject.line
        tree = subject.tree
        settings = (*self._preferences.config_settings, *(line.build_settings if line else ()))
        editable = bool(line and line.editable)
        # A directory can change at any time, so only the build of an archive or a commit is cached.
        source = tree.archive.sha256 if tree.archive else tree.commit
        key = None
        if source and not editable:
            key = json.dumps([source, tree.subdirectory, settings, self._cache_inputs(subject)])
        # The packages for another machine cannot be used on this one.
        here = replace(subject, runs_with=()) if self._is_cross else subject
        if tree.project.directory in self._undated:
            here = replace(here, as_of=None)
        return BuildRequest(
            project=tree.project,
            label=subject.title,
            provide=lambda texts: self._build_requirements.environment(
                here, with_added(texts, undeclared)
            ),
            settings=settings,
            editable=editable,
            key=key,
            foreign=self._policy.foreign_builds,
            known_failures=known_failures(self._problem),
            retries=self._retries,
        )

    def _cache_inputs(self, subject: BuildSubject) -> list[object]:
        """Return what a build's result depends on, besides its source: above all, the stack."""
        kept = self._problem.environment.only_kept_stack().installed
        planned_stack = [
            str(line.url or line.text)
            for line in subject.runs_with
            if line.name and self._policy.binding(line.name)
        ]
        return [
            self._policy.platform,
            self._problem.sdk,
            [(str(kept[name]), record_digest(kept[name].info)) for name in sorted(kept)],
            sorted(planned_stack),
            [
                *(line.text for line in self._preferences.constraints),
                *self._preferences.extra_requirements,
            ],
            [(rule.id, rule.use) for rule in self._policy.rules.overrides],
            subject.as_of,
            self._problem.adaptation is not None,
            self._build_requirements.interface_versions(subject),
        ]


def _as_pin(package: ResolvedPackage, file: IndexFile) -> RequirementLine:
    """Return the requirement that selects exactly this file again."""
    is_from_lock = not package.metadata.headers
    return RequirementLine(
        package.name,
        f"{package.name}=={package.version}",
        Origin("the result"),
        specifier=SpecifierSet(f"==={package.version}"),
        url=file.url if file.direct or is_from_lock else None,
    )
