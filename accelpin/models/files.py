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
    INDEX = "index"  # one page per project
    LINKS = "links"  # one page, or folder, for all
    EITHER = "either"


@frozen
class IndexLocation:
    url: SafeUrl
    layout: IndexLayout
    extra: bool = False  # an addition to the public index; it need not know every name


@frozen
class Source:
    """A named set of places. Only the public source has more than one."""

    name: str
    locations: tuple[IndexLocation, ...]
    user_named: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(p.url.display for p in self.locations) or 'no index'})"


class FileKind(Enum):
    WHEEL = "wheel"
    SDIST = "sdist"
    DIRECTORY = "folder"
    GIT = "git"


@entity
class IndexFile:
    """Something installable. The catalog makes each one once, so identity is equality."""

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

    Most of a project's releases are never looked at, so their files are made on demand.
    """

    versions: Sequence[str]  # newest first, each once
    each_version: Callable[[], Iterator[Version]]
    release: Callable[[int], Sequence[IndexFile]]  # the files of the version at that position
    unfit_versions: tuple[str, ...] = ()
    unfit_tags: tuple[str, ...] = ()
    invalid_versions: tuple[str, ...] = ()

    @property
    def files(self) -> list[IndexFile]:
        return [file for position in range(len(self.versions)) for file in self.release(position)]


@frozen
class CoreMetadata:
    """The fields that resolving needs. Requirements stay text until they are asked for."""

    name: NormalizedName
    version: Version
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    extras: frozenset[str] = frozenset()
    headers: str = ""  # empty if it was not read: a lock needs only the name and version


@frozen
class Contents:
    """The paths that a distribution installs, and what its `version.py` files say."""

    paths: tuple[str, ...]
    versions: Mapping[str, str]


@frozen
class Library:
    """One ELF shared library."""

    path: str
    soname: str | None = None
    needed: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    readable: bool = True
