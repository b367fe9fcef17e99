"""A source tree's build requirements, resolved under the same rules as everything else."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.build.backend import BuildEnvironment
from accelpin.build.source_tree import SourceTree
from accelpin.inputs.specs import parse_requirement
from accelpin.models.errors import OperationError, PolicyError
from accelpin.models.filenames import parse_version
from accelpin.models.findings import Code, Origin, error, note
from accelpin.models.metadata import marker_applies
from accelpin.models.plan import Resolution
from accelpin.models.reporter import Reporter
from accelpin.models.requirements import BuildSettings, RequirementLine, SelectionPreferences
from accelpin.models.values import frozen
from accelpin.network.download import Download
from accelpin.policy import rejections
from accelpin.policy.versions import admits, is_exact, named_version, relaxed, with_specifier
from accelpin.resolution.known_bounds import compiled_against
from accelpin.resolution.problem import Preference, Problem

# Downloads or builds, and inspects, the wheels of a solved problem.
FetchWheels = Callable[[Problem, Resolution], Sequence[Download]]


@frozen
class BuildPreferences:
    """The options that apply to every build of a run."""

    config_settings: BuildSettings
    constraints: tuple[RequirementLine, ...]
    isolated: bool
    check_dependencies: bool
    extra_requirements: tuple[str, ...] = ()  # added to those that a project declares


@frozen
class BuildSubject:
    """A source tree to build, and the packages that it will run with as far as they are known."""

    tree: SourceTree
    title: str
    line: RequirementLine | None
    runs_with: Sequence[RequirementLine]
    as_of: str | None = None  # the date whose build requirements are preferred

    @property
    def name(self) -> NormalizedName:
        required = self.line.name if self.line else None
        return canonicalize_name(self.tree.project.name or required or self.title)

    @property
    def override_parent(self) -> NormalizedName:
        """Its name in an --override. Only the build may tell the name of a directory's project."""
        is_named = self.tree.project.name or (self.line and self.line.name)
        return self.name if is_named else NormalizedName(rejections.ANY_PARENT)

    @property
    def origin(self) -> Origin | None:
        return self.line.origin if self.line else None


class BuildRequirementResolver:
    """Fills build environments. `problem` is that of the interpreter that runs the builds."""

    def __init__(
        self,
        *,
        problem: Problem,
        preferences: BuildPreferences,
        solve: Callable[[Problem], Resolution],
        fetch_wheels: FetchWheels,
        reporter: Reporter,
    ) -> None:
        self._problem = problem
        self._policy = problem.policy
        self._preferences = preferences
        self._solve = solve
        self._fetch_wheels = fetch_wheels
        self._reporter = reporter

    def declared(self, subject: BuildSubject, texts: Sequence[str]) -> Iterator[RequirementLine]:
        """Yield the build requirements whose markers apply, after overrides."""
        origin = Origin(f"the build of {subject.title}")
        for text in texts:
            line = parse_requirement(text, text, origin)
            try:
                replacement, rule = self._policy.overridden(subject.name, Requirement(text))
                if not marker_applies(line.marker, self._policy.markers):
                    continue
            except (InvalidRequirement, ValueError):  # a bare URL; or the resolver reports it
                rule = None
            if rule is None:
                yield line
                continue
            original = f"{origin} requires {text}"
            self._reporter.report(
                rejections.overridden(original, replacement, rule, str(line.name))
            )
            if replacement:
                yield parse_requirement(str(replacement), str(replacement), origin)

    def environment(self, subject: BuildSubject, texts: Sequence[str]) -> BuildEnvironment:
        """Resolve and fetch these build requirements."""
        problem = self._build_problem(subject, [*texts, *self._preferences.extra_requirements])
        try:
            resolution = self._solve(problem)
            wheels = self._fetch_wheels(problem, resolution)
        except PolicyError as exc:
            hint = (
                f"this is a build requirement of {subject.title}: use a version that has a wheel,"
                f" or drop the requirement with --override '{subject.override_parent}:-NAME'"
            )
            findings = [replace(f, hint=hint, fix=None) if f.is_error else f for f in exc.findings]
            raise PolicyError(*findings) from None
        uses_installed = any(package.file is None for package in resolution.packages.values())
        declared = [line.name for line in self.declared(subject, texts) if line.name]
        return BuildEnvironment(
            wheels=tuple(wheels),
            borrows_stack=uses_installed or not self._preferences.isolated,
            has_stack=any(map(problem.is_vendor_package, (*resolution.packages, *declared))),
        )

    def _build_problem(self, subject: BuildSubject, texts: Sequence[str]) -> Problem:
        problem = self._problem
        if self._preferences.isolated:
            environment = problem.environment.only_kept_stack()
            runs_with = [
                line for line in subject.runs_with if self._policy.binding(line.name or "")
            ]
        else:
            environment = problem.environment
            runs_with = [line for line in subject.runs_with if line.name]
        constraints = [
            replace(line, hashes=frozenset(), extras=frozenset())
            for line in (*runs_with, *self._preferences.constraints)
            if line.url is None or line.url.filename.endswith(".whl")
        ]
        planned = {line.name for line in runs_with}
        adjust = self._in_isolation if self._preferences.isolated else self._without_isolation
        requirements = [adjust(line, planned) for line in self.declared(subject, texts)]
        return replace(
            problem,
            environment=environment,
            requirements=tuple(filter(None, requirements)),
            constraints=tuple(constraints),
            selection=SelectionPreferences(
                source_only=problem.selection.source_only,
                prereleases=problem.selection.prereleases,
                prefer_binary=problem.selection.prefer_binary,
                uploaded_before=problem.selection.uploaded_before,
            ),
            for_build=True,
            preferred=self._preferred(subject),
            as_of=subject.as_of,
            repairs=(),
            trial_build=None,
        )

    def interface_versions(self, subject: BuildSubject) -> dict[NormalizedName, str]:
        """With a date, return the version that a package such as NumPy will have at run time.

        An extension that is compiled against the date's version may not load beside a newer one.
        """
        versions = {}
        for name in sorted(compiled_against(self._problem)) if subject.as_of else ():
            if installed := self._problem.environment.usable(name):
                versions[name] = str(installed.version)
            for line in subject.runs_with:
                if line.name == name and is_exact(line.specifier):
                    versions[name] = str(named_version(line.specifier))
        return versions

    def _preferred(self, subject: BuildSubject) -> dict[NormalizedName, Preference]:
        preferred = {
            name: preference
            for name, preference in self._problem.preferred.items()
            if self._policy.binding(name)
        }
        for name, text in self.interface_versions(subject).items():
            if version := parse_version(text):
                preferred[name] = Preference(version)
        return preferred

    def _in_isolation(
        self, line: RequirementLine, planned: set[NormalizedName | None]
    ) -> RequirementLine | None:
        """A build gets the stack that the package will run with, whatever it pins."""
        name = line.name
        if name is None or not (name in planned or self._problem.environment.kept(name)):
            return line
        if line.specifier == relaxed(line.specifier):
            return line
        message = f"{line.origin} requires {line.text}, but gets the version that it will run with"
        self._reporter.report(note(Code.BUILD_STACK, message, package=name))
        return with_specifier(line, relaxed(line.specifier))

    def _without_isolation(
        self, line: RequirementLine, planned: set[NormalizedName | None]
    ) -> RequirementLine | None:
        """As in pip, declared versions do not count, and what is installed is used as it is."""
        name = line.name
        if name is None:
            return line
        installed = self._problem.environment.usable(name)
        is_satisfied = name in planned or (installed and admits(line.specifier, installed.version))
        if self._preferences.check_dependencies and not is_satisfied:
            message = f"{line.origin} requires {line.text}, which is not installed"
            raise OperationError(
                error(Code.BUILD_FAILED, message, hint="add it to the requirements")
            )
        if name in planned or not (installed or self._policy.denial(name)):
            return with_specifier(line, SpecifierSet())
        return None


def with_added(declared: Sequence[str], added: Sequence[str]) -> list[str]:
    """Return the requirements of a build. An added version replaces the project's own pin."""
    with_versions = [text for text in added if _name_of(text) not in (text, None)]
    replaced = set(map(_name_of, with_versions))
    return [*(text for text in declared if _name_of(text) not in replaced), *added]


def _name_of(text: str) -> NormalizedName | None:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement:
        return None  # a bare URL; or the resolver reports it
