"""What a project tells its own tool (uv or Poetry) besides its requirements.

docs/projects.md says which table each value comes from.
"""

from __future__ import annotations

from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from packaging.markers import Marker
from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.findings import Finding, Origin
from accelpin.models.urls import SafeUrl
from accelpin.models.values import frozen

if TYPE_CHECKING:
    from accelpin.models.requirements import BuildSettings, Hash, RequirementLine

PUBLIC_PRIORITY = 1000  # of the public index; a lower number is searched earlier
INDEX_PREFIX = "index:"  # begins the source name of a file from one of a project's indexes


@frozen
class ProjectIndex:
    """An index that a project declares."""

    name: str
    url: SafeUrl | None  # None means the public index
    origin: Origin
    tool: str = ""
    priority: int | None = None  # None if it serves only the packages that name it
    replaces_public: bool = False
    is_flat: bool = False  # one page or directory for all packages
    is_additional: bool = False  # find-links: its files are added to those of any index
    # Whether the search goes on if it has the package, but no version that the project accepts.
    needs_match: bool = False


@frozen
class ProjectSource:
    """Where a project takes one package from: a URL, a path, or an index."""

    name: NormalizedName
    origin: Origin
    project: str  # for messages
    tool: str = ""  # empty for a URL in the requirement itself
    marker: Marker | None = None
    url: SafeUrl | None = None
    editable: bool = False
    is_virtual: bool = False  # only its dependencies are installed
    index: ProjectIndex | None = None
    # A lock may give a file, but not its index. The public index counts only if it has that file.
    locked_file: tuple[SafeUrl, Hash | None] | None = None
    refusal: Finding | None = None  # why accelpin cannot use this source


@frozen
class Exclusion:
    """A dependency that is left out: everywhere, or only where `parent` requires it."""

    name: NormalizedName
    origin: Origin
    parent: NormalizedName | None = None
    is_virtual: bool = False


@frozen
class DeclaredMetadata:
    """Metadata that replaces a package's own."""

    name: NormalizedName
    version: Version | None  # None means every version
    requires: tuple[str, ...]
    requires_python: str | None
    extras: frozenset[str]
    origin: Origin


@frozen
class UploadCutoff:
    """Files that were uploaded later are not used. It is for one package, one index, or all."""

    time: datetime | None  # None lifts a more general cutoff
    origin: Origin
    package: NormalizedName | None = None
    index: str | None = None


@frozen
class BuildSetting:
    """How one package, or every package, is built from source."""

    package: NormalizedName | None
    origin: Origin
    no_isolation: bool = False
    config_settings: BuildSettings = ()
    constraints: tuple[RequirementLine, ...] = ()
    requirements: tuple[str, ...] = ()  # in addition to those that it declares
    variables: tuple[tuple[str, str], ...] = ()  # that the environment must have


@frozen
class Choice:
    """A project, or one of its extras or groups."""

    project: str
    extra: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        if self.extra:
            return f"the extra {self.extra}"
        return f"the group {self.group}" if self.group else f"the package {self.project}"


@frozen
class Conflict:
    """Choices of which at most one can be installed."""

    choices: tuple[Choice, ...]
    origin: Origin


@frozen
class TargetCondition:
    """A marker that the target must meet."""

    marker: Marker
    description: str  # completes a sentence that begins with the file's name
    origin: Origin


@frozen
class ProjectSettings:
    """The settings of all the projects in a request."""

    sources: tuple[ProjectSource, ...] = ()
    indexes: tuple[ProjectIndex, ...] = ()
    overrides: tuple[RequirementLine, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    metadata: tuple[DeclaredMetadata, ...] = ()
    cutoffs: tuple[UploadCutoff, ...] = ()
    builds: tuple[BuildSetting, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    chosen: tuple[Choice, ...] = ()
    conditions: tuple[TargetCondition, ...] = ()
    directories: tuple[tuple[SafeUrl, NormalizedName], ...] = ()  # and their projects' names
    dependencies: tuple[RequirementLine, ...] = ()  # of the directories that will be built
    findings: tuple[Finding, ...] = ()

    def merged(self, other: ProjectSettings) -> ProjectSettings:
        """Return the settings of both, without repeats."""
        values: dict[str, Any] = {}
        for item in fields(self):
            both = (*getattr(self, item.name), *getattr(other, item.name))
            values[item.name] = tuple(dict.fromkeys(both))
        return ProjectSettings(**values)


NO_PROJECT = ProjectSettings()
