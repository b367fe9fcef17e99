"""What a resolution starts from, and its only way to the outside."""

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
    """Answers are remembered. All but `locate`, and `metadata` of a project, are thread-safe."""

    def listing(self, name: NormalizedName, source: Source) -> Listing: ...

    def metadata(self, file: IndexFile) -> CoreMetadata:
        """Raises BadMetadata to rule out this one file."""

    def contents(self, file: IndexFile) -> Contents: ...

    def locate(self, wanted: RequirementLine) -> IndexFile:
        """Return what a URL or path stands for."""

    def prefetch(self, task: Callable[[], object]) -> None:
        """Run a task in the background, for its effect on later answers."""


@frozen
class Preference:
    """A release to try first, even if it has been yanked since."""

    version: Version
    hashes: frozenset[Hash] = frozenset()  # of the file to try first
    near: bool = False  # failing that, try the nearest first, not the newest


@frozen
class Problem:
    policy: Policy
    repository: Repository
    environment: Environment
    python: Version
    sdk: str | None
    public: Source  # every place that may serve an unpinned name
    primary: Source  # the public index alone, for `--source NAME=public`
    requirements: tuple[RequirementLine, ...]
    constraints: tuple[RequirementLine, ...]
    selection: SelectionPreferences
    # In a build environment the kept stack is only lent, together with what it needs.
    for_build: bool = False
    preferred: Mapping[NormalizedName, Preference] = field(default_factory=dict)
    assumed_present: frozenset[NormalizedName] = frozenset()  # neither chosen nor looked into

    def evaluator_for(self, resolution: Resolution) -> Evaluator:
        """Return the evaluator for the files of a solution to this problem."""
        selected = SelectedStack(self.policy, resolution.row or Row("none"), resolution.sdk)
        return Evaluator(selected, self.environment, self.requirements)

    def admits(self, name: NormalizedName, specifier: SpecifierSet, version: Version) -> bool:
        """Whether a release meets a specifier. A stack member counts as its base release."""
        if self.policy.binding(name) or name in self.environment.stack:
            return admits(specifier, version)
        return specifier.contains(version, prereleases=True)
