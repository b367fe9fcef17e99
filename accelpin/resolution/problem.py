"""The input of a resolution, and the repository through which it does all I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Protocol

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import Contents, CoreMetadata, IndexFile, Listing, Source
from accelpin.models.plan import Repair, Resolution, ResolvedPackage
from accelpin.models.requirements import Hash, RequirementLine, SelectionPreferences
from accelpin.models.rules import LibraryRules, Row
from accelpin.models.target import Environment
from accelpin.models.values import frozen
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.rows import Rows, SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import NO_OFFERS, Offers
from accelpin.policy.versions import admits
from accelpin.resolution.history import ReleaseHistory
from accelpin.resolution.progress import SearchProgress

if TYPE_CHECKING:
    from accelpin.resolution.project_sources import ProjectSources


class Repository(Protocol):
    """Finds files and reads them. It caches its answers, so each file is always the same object.

    All methods are thread-safe, except `locate`, and `metadata` of a file that needs a build.
    """

    def listing(self, name: NormalizedName, source: Source) -> Listing:
        """Return the files that a source has for a project."""

    def metadata(self, file: IndexFile) -> CoreMetadata:
        """Return a file's metadata. Raises InvalidMetadataError to reject only this file."""

    def contents(self, file: IndexFile) -> Contents:
        """Return the paths inside a wheel."""

    def locate(self, line: RequirementLine, /) -> IndexFile:
        """Return the file that a requirement's URL or path refers to."""

    def prefetch(self, task: Callable[[], object]) -> None:
        """Run a task in the background, to fill the cache for later calls."""


@frozen
class Preference:
    """A version to try first, even if it has been yanked."""

    version: Version
    hashes: frozenset[Hash] = frozenset()  # of the file to try first
    near: bool = False  # after this version, try the nearest ones instead of the newest
    # The version does not fit the target. The nearest with a wheel wins over an installed one.
    is_unfit: bool = False
    is_built: bool = False  # one of accelpin's locks has its sdist, so --adapt leaves it


@frozen
class Adaptation:
    """What --adapt has learned so far. Its changes to lines are in the lines themselves."""

    enforced: frozenset[tuple[str, str]] = frozenset()  # the known bounds of one package on another
    failed_builds: frozenset[str] = frozenset()  # a wheel of another version is used for these
    accepted: frozenset[str] = frozenset()  # no version that fits the target will do for these


@frozen
class Problem:
    """The requirements to resolve, and everything that affects the result."""

    policy: Policy
    repository: Repository
    environment: Environment
    python: Version
    sdk: str | None
    public: Source  # all indexes and --find-links, for names that no rule binds to a source
    primary: Source  # only the main index, for `--source NAME=public`
    requirements: tuple[RequirementLine, ...]
    constraints: tuple[RequirementLine, ...]
    selection: SelectionPreferences
    offers: Offers = NO_OFFERS
    gpus: tuple[str, ...] = ()  # the models on this machine, if the platform's kernels depend on it
    variants: frozenset[NormalizedName] = frozenset()  # dependencies that provide another name
    # A build environment links to the kept stack and its dependencies instead of resolving them.
    for_build: bool = False
    preferred: Mapping[NormalizedName, Preference] = field(default_factory=dict)
    assumed_present: frozenset[NormalizedName] = frozenset()  # requirements on these are skipped
    project: ProjectSources | None = None  # set if a project or a lock has sources or indexes
    as_of: str | None = None  # YYYY-MM-DD: public versions of that date are preferred
    library_rules: LibraryRules = LibraryRules()
    repairs: tuple[Repair, ...] = ()
    is_repeat: bool = False  # a version that was installed in place of a moved pin stays
    adaptation: Adaptation | None = None  # set with --adapt
    # Builds a package ahead of the install, so that --adapt can react to a failure.
    trial_build: Callable[[ResolvedPackage, Resolution], object] | None = None
    progress: SearchProgress = field(default_factory=SearchProgress, compare=False)
    # A cache that the problems which are derived from this one share.
    histories: dict[Listing, ReleaseHistory] = field(default_factory=dict, compare=False)

    @property
    def target(self) -> str:
        """A phrase such as "Python 3.12 on aarch64"."""
        markers = self.policy.markers
        return f"Python {markers['python_version']} on {markers['platform_machine']}"

    def is_vendor_package(self, name: NormalizedName) -> bool:
        """Whether the vendor decides a package's versions, and neither a date nor a known bound."""
        policy = self.policy
        if policy.binding(name) or name in policy.row_members:
            return True
        return self.environment.kept(name) is not None

    def ordinary_source(self, name: NormalizedName) -> Source:
        """Return the source of a package that no rule binds: a project's, or the public one.

        For a denied name, it has only the indexes that may offer a vendor's build.
        """
        source = self.project.source(name, self) if self.project else self.public
        if self.policy.denial(name):
            evaluator = self.evaluator(Rows(self.policy, None).empty())
            if evaluator.offered(name):
                return self.policy.offering_source(name, self.sdk, source)
        return source

    def history(self, name: NormalizedName) -> ReleaseHistory:
        """Return the versions that the public indexes have of a package that is not a vendor's."""
        assert not self.policy.binding(name), "only its own source may be asked"
        listing = self.repository.listing(name, self.ordinary_source(name))
        if listing not in self.histories:
            self.histories.setdefault(listing, ReleaseHistory(listing, self.python))
        return self.histories[listing]

    def evaluator_for(self, resolution: Resolution) -> Evaluator:
        """Return the evaluator for the files of a solution to this problem."""
        selected = SelectedStack(self.policy, resolution.row or Row("none"), resolution.sdk)
        return self.evaluator(selected)

    def evaluator(self, selected: SelectedStack) -> Evaluator:
        """Return the evaluator for one row."""
        return Evaluator(
            selected,
            self.environment,
            self.requirements,
            offers=self.offers,
            variants=self.variants,
        )

    def admits(self, name: NormalizedName, specifier: SpecifierSet, version: Version) -> bool:
        """Whether a version matches a specifier. A stack package counts as its base version."""
        if self.policy.binding(name) or name in self.environment.stack:
            return admits(specifier, version)
        return specifier.contains(version, prereleases=True)
