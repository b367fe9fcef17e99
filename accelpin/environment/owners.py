"""Tell which installed packages belong to another package manager: conda, or the system's."""

from __future__ import annotations

from enum import Enum

from accelpin.models.target import InstalledPackage, TargetPython

_SYSTEM_INSTALLERS = ("apk", "deb", "debian", "dpkg", "rpm")


class Owner(Enum):
    CONDA = "conda"
    SYSTEM = "the system's package manager"


def owner_of(package: InstalledPackage, target: TargetPython) -> Owner | None:
    """Return the package manager that owns a package, or None if it is the user's."""
    if package.is_from_conda:
        return Owner.CONDA
    if package.installer in _SYSTEM_INSTALLERS:
        return Owner.SYSTEM
    # pip and uv write INSTALLER or installed-files.txt. Most systems' packages have neither.
    if package.installer or package.egg or (package.info / "installed-files.txt").exists():
        return None
    in_virtual = target.is_virtual and package.location.is_relative_to(target.prefix)
    in_base = package.location.is_relative_to(target.base_prefix / "lib") or (
        package.location.is_relative_to(target.base_prefix / "lib64")
    )
    if in_base and not in_virtual and not (target.base_prefix / "conda-meta").is_dir():
        return Owner.SYSTEM
    return None
