"""The input of a resolution, and the repository through which it does all I/O."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Protocol

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import Contents, CoreMetadata, IndexFile, Listing, Source
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Hash, RequirementLine, SelectionPreferences
from accelpin.models.rules import Row
from accelpin.models.target import Environment
from accelpin.models.values import frozen
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.rows import SelectedStack
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits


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
    # A build environment links to the kept stack and its dependencies instead of resolving them.
    for_build: bool = False
    preferred: Mapping[NormalizedName, Preference] = field(default_factory=dict)
    assumed_present: frozenset[NormalizedName] = frozenset()  # requirements on these are skipped

    def evaluator_for(self, resolution: Resolution) -> Evaluator:
        """Return the evaluator for the files of a solution to this problem."""
        selected = SelectedStack(self.policy, resolution.row or Row("none"), resolution.sdk)
        return Evaluator(selected, self.environment, self.requirements)

    def admits(self, name: NormalizedName, specifier: SpecifierSet, version: Version) -> bool:
        """Whether a version matches a specifier. A stack package counts as its base version."""
        if self.policy.binding(name) or name in self.environment.stack:
            return admits(specifier, version)
        return specifier.contains(version, prereleases=True)
