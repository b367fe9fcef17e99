"""The environment that is being installed into."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from enum import Enum
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import CoreMetadata
from accelpin.models.values import entity, frozen

HOME = ".accelpin"  # in each site-packages directory
PROJECT_VENV = "the project's own"  # `TargetPython.chosen_by` for the .venv that `setup` uses
RECORD_FILE = f"{HOME}/record.json"
RECORD_FORMAT = 1


@frozen
class Scheme:
    """The directories into which pip installs the parts of a wheel."""

    purelib: Path
    platlib: Path  # for a wheel with compiled code
    scripts: Path
    headers: Path
    data: Path

    @classmethod
    def flat(cls, directory: Path) -> Scheme:
        """Return the scheme of pip's --target."""
        return cls(directory, directory, directory / "bin", directory / "include", directory)

    @classmethod
    def from_dict(cls, paths: Mapping[str, str]) -> Scheme:
        return cls(**{key: Path(path) for key, path in paths.items()})

    def map(self, move: Callable[[Path], Path]) -> Scheme:
        """Return this scheme with a function applied to each directory."""
        return Scheme(**{key: move(path) for key, path in vars(self).items()})


@frozen
class TargetPython:
    """An interpreter, as it describes itself."""

    python: str
    chosen_by: str
    version: Version
    markers: Mapping[str, str]
    tags: tuple[str, ...]  # best first
    search_path: tuple[Path, ...]
    scheme: Scheme
    user_scheme: Scheme | None  # None if the user site is disabled
    prefix: Path
    base_prefix: Path  # of the Python from which a virtual environment was made
    is_virtual: bool
    managed_notice: str | None = None  # PEP 668
    pip_home: Path | None = None  # the directory from which it imports pip
    bundled_pip: Path | None = None  # ensurepip's wheel

    @property
    def site(self) -> Path:
        """Its own site-packages directory."""
        return self.scheme.purelib

    @property
    def title(self) -> str:
        """A description for messages, such as "Python 3.12 on Linux x86_64"."""
        markers = self.markers
        system = f"{markers['platform_system']} {markers['platform_machine']}"
        return f"Python {markers['python_version']} on {system}"


@frozen
class InstallRecord:
    """Where accelpin installed a package from. It is invalid once the package's RECORD changes."""

    version: str
    source: str
    url: str
    sha256: str | None
    accel: str
    row: str | None
    record_sha256: str
    downloaded_from: str | None = None  # where `download` got the file at `url`
    # What --adapt replaced each dependency with. An empty text means that it was dropped.
    adapted: Mapping[str, str] = field(default_factory=dict)
    # The anchor's version if it was built from source with the stack, else "". None if unknown.
    built_with: str | None = None


@frozen
class RememberedPlatform:
    """The platform that an environment is for, and how that is known."""

    name: str
    sdk: str | None
    reason: str = ""


@entity
class CondaPackage:
    """conda's record of one of its packages."""

    name: str  # conda's name for it, such as pytorch
    files: frozenset[str]  # those in site-packages, relative to it


@entity
class InstalledPackage:
    """A distribution that the target can import."""

    metadata: CoreMetadata
    info: Path  # its dist-info or egg-info
    installer: str = ""
    direct_url: Mapping[str, Any] | None = None
    record: InstallRecord | None = None
    previous_record: InstallRecord | None = None  # of an install that another tool has replaced
    egg: Path | None = None  # the egg that contains `info`, or the egg-link that leads to it
    conda_package: Callable[[], CondaPackage | None] = lambda: None  # slow on the first call

    @property
    def location(self) -> Path:
        """The site directory in which it is installed."""
        return (self.egg or self.info).parent

    @property
    def is_from_conda(self) -> bool:
        if self.record:
            return False
        return self.installer == "conda" or self.conda_package() is not None

    @property
    def name(self) -> NormalizedName:
        return self.metadata.name

    @property
    def version(self) -> Version:
        return self.metadata.version

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Provenance(Enum):
    """Whether an installed vendor package is a build for this platform."""

    VERIFIED = "verified"
    UNKNOWN = "unknown"
    FOREIGN = "foreign"


@frozen
class StackPackage:
    """An installed vendor package, with its provenance and the reason for that."""

    installed: InstalledPackage
    provenance: Provenance
    reason: str
    replaceable: bool = False  # it is foreign, and a public index could provide it again
    is_overwritten: bool = False  # another distribution's files have replaced its own


@frozen
class Environment:
    """What is installed, and how much of it may change."""

    installed: Mapping[NormalizedName, InstalledPackage]
    stack: Mapping[NormalizedName, StackPackage]
    upgrade_stack: bool = False

    def usable(self, name: NormalizedName) -> InstalledPackage | None:
        """Return the installed package unless it is another platform's build."""
        member = self.stack.get(name)
        if member and member.provenance is Provenance.FOREIGN:
            return None
        return self.installed.get(name)

    def kept(self, name: NormalizedName) -> InstalledPackage | None:
        """Return the installed package if it is a vendor package that must not change."""
        return self.usable(name) if name in self.stack and not self.upgrade_stack else None

    def only_kept_stack(self) -> Environment:
        """Return this environment without any package that may change."""
        stack = {name: package for name, package in self.stack.items() if self.kept(name)}
        installed = {name: package.installed for name, package in stack.items()}
        return Environment(installed, stack, self.upgrade_stack)

    def blocker(self, name: NormalizedName) -> StackPackage | None:
        """Return a foreign build of this name that may not be replaced."""
        member = self.stack.get(name)
        if member is None or member.provenance is not Provenance.FOREIGN:
            return None
        return None if member.replaceable or self.upgrade_stack else member


EMPTY_ENVIRONMENT = Environment({}, {})
