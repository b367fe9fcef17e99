"""Sources, the files that they list, and what is inside a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum

from packaging.utils import BuildTag, NormalizedName
from packaging.version import Version

from accelpin.models.requirements import Hash, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.models.values import entity, frozen

PUBLIC = "public"
DIRECT = "direct"  # the source of a file that a requirement names by URL or path

SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".tbz", ".txz", ".tar")


class IndexLayout(Enum):
    """How a location lists its files."""

    INDEX = "index"  # one page for each project, as with --index-url
    LINKS = "links"  # one page or directory for all projects, as with --find-links
    EITHER = "either"  # not known until the location is read


@frozen
class IndexLocation:
    """One index, page of links or directory."""

    url: SafeUrl
    layout: IndexLayout
    extra: bool = False  # an addition to the public index, which may lack most projects
    exclusive: bool = False  # as in uv: if it has a project, the later locations are not asked


@frozen
class Source:
    """A named set of locations. Only the public source has more than one."""

    name: str
    locations: tuple[IndexLocation, ...]
    user_named: bool = False  # its location does not come from the built-in rules

    def __str__(self) -> str:
        urls = ", ".join(location.url.display for location in self.locations)
        return f"{self.name} ({urls or 'no index'})"


class FileKind(Enum):
    WHEEL = "wheel"
    SDIST = "sdist"
    DIRECTORY = "folder"
    GIT = "git"


@entity
class IndexFile:
    """A file or source tree to install. The repository creates each once; `==` is identity."""

    name: NormalizedName
    version: Version
    url: SafeUrl
    source: str
    kind: FileKind
    tag_priority: int = 0  # position of a wheel's best tag among the target's; lower is better
    build: BuildTag = ()
    requires_python: str | None = None
    yanked: str | None = None  # the reason, possibly empty
    hash: Hash | None = None
    size: int | None = None
    metadata_file: str | None = None  # PEP 658 file: its sha256, or empty if none is given
    uploaded: str | None = None  # ISO 8601, in UTC
    direct: RequirementLine | None = None
    commit: str | None = None

    @property
    def filename(self) -> str:
        return self.url.filename

    @property
    def is_local_wheel(self) -> bool:
        return self.kind is FileKind.WHEEL and self.url.is_local


@entity
class Listing:
    """What a source has for one project. Wheels for other machines are only summarised.

    Most versions of a project are never considered, so their files are created on demand.
    """

    versions: Sequence[str]  # newest first, each once
    each_version: Callable[[], Iterator[Version]]
    release: Callable[[int], Sequence[IndexFile]]  # the files of the version at that position
    # Versions that have a wheel for another machine, and the tags of those wheels:
    incompatible_versions: tuple[str, ...] = ()
    incompatible_tags: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # the names of some files that have a wrong name or other tags

    @property
    def files(self) -> list[IndexFile]:
        """The files of every version, newest first."""
        return [file for position in range(len(self.versions)) for file in self.release(position)]


@frozen
class CoreMetadata:
    """The fields that the resolver needs. Requirements are parsed only when they are used."""

    name: NormalizedName
    version: Version
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    extras: frozenset[str] = frozenset()
    headers: str = ""  # empty if it was not read: a lock needs only the name and version


@frozen
class Contents:
    """The paths that a distribution installs, and the version in each `version.py`."""

    paths: tuple[str, ...]
    versions: Mapping[str, str]


@frozen
class Library:
    """One ELF shared library."""

    path: str
    soname: str | None = None
    needed: tuple[str, ...] = ()  # its DT_NEEDED entries
    sections: tuple[str, ...] = ()
    readable: bool = True
