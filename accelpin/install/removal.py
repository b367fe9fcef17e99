"""The files that go when an installed package is removed, for each way of installing one."""

from __future__ import annotations

import os
from pathlib import Path

from accelpin.environment.installed import metadata_directory, recorded_files
from accelpin.install import moves
from accelpin.install.destination import Destination
from accelpin.models.findings import Code, Finding, error, warning
from accelpin.models.plan import ResolvedPackage
from accelpin.models.target import InstalledPackage, Scheme
from accelpin.wheel.archive import script_lines


def has_file_list(package: InstalledPackage) -> bool:
    """Whether it is known which files belong to a package."""
    info = package.info
    if package.egg or recorded_files(package):
        return True
    lists = (info / "installed-files.txt", info / "top_level.txt")
    return info.suffix == ".egg-info" and any(path.is_file() for path in lists)


def can_be_removed(package: InstalledPackage) -> bool:
    """pip refuses a distutils install, whose egg-info is a file, and a dist-info without RECORD."""
    is_egg_info_directory = package.info.suffix == ".egg-info" and package.info.is_dir()
    return is_egg_info_directory or has_file_list(package)


def missing_file_list(
    old: InstalledPackage, new: ResolvedPackage | None, ignore_installed: bool
) -> Finding:
    """Report a leaving package without a file list. It is an error wherever pip would stop."""
    if can_be_removed(old) or (new and ignore_installed):
        message = f"the metadata of {old} does not list its files, so only the metadata is removed"
        hint = f"check {old.location} for files that are left over"
        return warning(Code.UNKNOWN_FILES, message, package=old.name, hint=hint)
    message = f"{old} cannot be replaced or removed: its metadata does not list its files"
    hint = _remove_it_yourself(old)
    if new:
        command = f"accelpin install --ignore-installed --no-deps {new.name}=={new.version}"
        hint += f"; or install over its files: {command}"
    return error(Code.INSTALL_FAILED, message, package=old.name, hint=hint)


def not_removed(package: InstalledPackage) -> Finding:
    """Warn that `sync` leaves a package that the lock does not list."""
    message = f"{package} is not in the lock, but stays: its metadata does not list its files"
    hint = _remove_it_yourself(package)
    return warning(Code.UNKNOWN_FILES, message, package=package.name, hint=hint)


def _remove_it_yourself(package: InstalledPackage) -> str:
    return f"remove it with {package.installer or 'the tool that installed it'}"


def files_of(package: InstalledPackage, destination: Destination) -> set[str]:
    """Return the files to remove with a package, ignoring any outside the install location."""
    scheme = _scheme_of(package, destination)
    paths = _tree(package.egg or package.info)
    if not package.egg:  # an egg has all its files, and an egg-link's project is the user's
        paths |= _listed_files(package)
    paths.update(str(scheme.scripts / name) for name in _script_names(package))
    paths = {destination.without_alias(os.path.normpath(path)) for path in paths}
    prefixes = tuple(str(directory).rstrip("/") + "/" for directory in vars(scheme).values())
    return {path for path in paths if path.startswith(prefixes)}


def _scheme_of(package: InstalledPackage, destination: Destination) -> Scheme:
    for scheme in destination.schemes:
        if package.location in (scheme.purelib, scheme.platlib):
            return scheme
    return destination.scheme


def _tree(path: Path) -> set[str]:
    """Return the files of a directory, or the path itself if it is a file or a link."""
    if not moves.is_directory(str(path)):
        return {str(path)}
    return {os.path.join(path, name) for name in moves.files_below(path)}


def _listed_files(package: InstalledPackage) -> set[str]:
    info = package.info
    site = info.parent
    if recorded := recorded_files(package):
        return {os.path.join(site, path) for path in recorded}
    if info.suffix != ".egg-info":
        return set()
    if installed_files := _read_lines(info / "installed-files.txt"):
        return {os.path.join(info, path) for path in installed_files}
    # Other packages also have files in a namespace package.
    namespaces = _read_lines(info / "namespace_packages.txt")
    paths = set()
    for name in _read_lines(info / "top_level.txt"):
        if name.isidentifier() and name not in namespaces:
            paths |= _tree(site / name)
            paths.update(f"{site / name}{suffix}" for suffix in (".py", ".pyc", ".pyo"))
    return paths


def _script_names(package: InstalledPackage) -> list[str]:
    """Return a package's scripts. Only a wheel's RECORD is sure to list them."""
    with metadata_directory(package.info) as info:
        entry_points = "\n".join(_read_lines(info / "entry_points.txt"))
        scripts = info / "scripts"
        names = [path.name for path in scripts.iterdir()] if scripts.is_dir() else []
    names += [line.partition("=")[0].strip() for line in script_lines(entry_points)]
    return [name for name in names if name and "/" not in name]


def _read_lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    text = path.read_bytes().decode("utf-8", "surrogateescape")
    return [line.strip() for line in text.splitlines() if line.strip()]
