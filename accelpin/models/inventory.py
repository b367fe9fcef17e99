"""What `list` knows about an environment. A value of None means that it is unknown."""

from __future__ import annotations

from collections.abc import Mapping

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.requirements import Hash
from accelpin.models.rules import ShimRule
from accelpin.models.values import entity, frozen


@frozen
class PackageOrigin:
    """Where an installed package came from. Its URLs have no credentials and no query."""

    source: str | None = None  # the name of a vendor source, "public" or "direct"
    url: str | None = None
    hashes: tuple[Hash, ...] = ()  # of the file at that URL
    commit: str | None = None  # set if the URL is a repository
    vcs: str | None = None
    editable: bool = False
    downloaded_from: str | None = None  # where `accelpin download` got the file at that URL


@frozen
class ListedPackage:
    """One installed package."""

    name: NormalizedName
    version: Version
    location: str
    installer: str | None
    origin: PackageOrigin
    requested: bool
    dependencies: tuple[NormalizedName, ...]  # those that are installed
    license: str | None  # an SPDX expression
    accel: str | None  # the platform that accelpin installed it for
    adapted: tuple[str, ...]
    replaced: str | None  # the version that accelpin installed, if another tool has replaced it


@entity
class Inventory:
    """The packages of an environment, sorted by name."""

    python: str
    python_version: Version
    packages: tuple[ListedPackage, ...]
    skipped: Mapping[str, tuple[str, ...]]  # what --adapt left out, and why
    shims: tuple[ShimRule, ...]
