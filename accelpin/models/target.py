"""The environment that is being installed into."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from enum import Enum
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import CoreMetadata
from accelpin.models.values import entity, frozen

HOME = ".accelpin"  # in each site-packages directory
RECORD_FILE = f"{HOME}/record.json"
RECORD_FORMAT = 1


@frozen
class TargetPython:
    """An interpreter, as it describes itself."""

    python: str
    chosen_by: str
    version: Version
    markers: Mapping[str, str]
    tags: tuple[str, ...]  # best first
    search_path: tuple[Path, ...]
    site: Path
    user_site: Path | None
    prefix: Path
    is_virtual: bool
    managed_notice: str | None = None  # PEP 668
    pip_home: Path | None = None  # the directory from which it imports pip
    bundled_pip: Path | None = None  # ensurepip's wheel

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
    # What --adapt replaced each dependency with. An empty text means that it was dropped.
    adapted: Mapping[str, str] = field(default_factory=dict)


@entity
class InstalledPackage:
    """A distribution that the target can import."""

    metadata: CoreMetadata
    info: Path  # its dist-info or egg-info
    installer: str = ""
    direct_url: Mapping[str, Any] | None = None
    record: InstallRecord | None = None
    previous_record: InstallRecord | None = (
        None  # of an earlier install that another tool has replaced
    )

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
