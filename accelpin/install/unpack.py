"""Have pip unpack wheels into a staging directory, and list the files of each."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path

from accelpin.environment.installed import recorded_files, scan_directory
from accelpin.environment.pip_runner import Pip, ProcessGroup
from accelpin.index.metadata import damaged
from accelpin.install.destination import Destination
from accelpin.install.overlaps import StagedFile
from accelpin.install.prepare import PreparedWheel
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error, format_size
from accelpin.models.target import InstalledPackage
from accelpin.models.values import entity
from accelpin.wheel.archive import InvalidArchiveError, open_wheel

_BYTES_PER_PIP = 20_000_000  # the amount of work for which another pip is worth its start-up time
_MOST_PIPS = 8
_PIP_OPTIONS = ("--ignore-installed", "--no-compile", "--no-warn-script-location")


@entity
class UnpackedWheel:
    """A wheel's files in a staging tree. No other wheel in that tree has any of them."""

    wheel: PreparedWheel
    tree: Path  # it stands for the destination's `base`; the other paths are relative to it
    info: str  # the dist-info directory
    files: Sequence[StagedFile]
    bytecode: Mapping[str, str] = field(default_factory=dict)  # by the path of its source


def check_space(wheels: Sequence[PreparedWheel], destination: Destination) -> None:
    """Fail if the wheels do not fit. The old files are kept until the end, and free no space."""
    needed = total_size(wheels)
    free = shutil.disk_usage(destination.site).free
    if needed > free:
        message = (
            f"{destination.site} has {format_size(free)} free, "
            f"and the packages need {format_size(needed)}"
        )
        hint = f"free {format_size(needed - free)} there; `accelpin undo --forget` may help"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))


def total_size(wheels: Sequence[PreparedWheel]) -> int:
    """Return the size of the wheels once they are unpacked."""
    return sum(wheel.size for wheel in wheels)


def group_wheels(wheels: Sequence[PreparedWheel], cores: int) -> list[list[PreparedWheel]]:
    """Divide the wheels among runs of pip, largest first. Those with a path in common are apart."""
    count = min(cores, 1 + total_size(wheels) // _BYTES_PER_PIP, _MOST_PIPS)
    groups: list[list[PreparedWheel]] = [[] for _ in range(count)]
    paths: list[set[str]] = [set() for _ in range(count)]
    for wheel in sorted(wheels, key=lambda wheel: -wheel.size):
        possible = [number for number, taken in enumerate(paths) if taken.isdisjoint(wheel.paths)]
        if not possible:
            possible.append(len(groups))
            groups.append([])
            paths.append(set())
        smallest = min(possible, key=lambda number: total_size(groups[number]))
        groups[smallest].append(wheel)
        paths[smallest].update(wheel.paths)
    return [group for group in groups if group]


def run_pip(
    wheels: Sequence[PreparedWheel],
    tree: Path,
    *,
    pip: Pip,
    destination: Destination,
    processes: ProcessGroup,
) -> str:
    """Unpack wheels into `tree` with one run of pip, and return its output."""
    with _linked_alias(tree, destination):
        return pip.install(
            destination.target.python,
            wheels=[prepared.wheel for prepared in wheels],
            options=[*_PIP_OPTIONS, *destination.pip_options(tree)],
            processes=processes,
        )


def find_unpacked(
    wheels: Sequence[PreparedWheel], tree: Path, destination: Destination
) -> list[UnpackedWheel]:
    """Read from each wheel's RECORD what pip has unpacked."""
    sites = [tree / site.relative_to(destination.base) for site in destination.sites]
    packages = {package.name: package for site in sites for package in scan_directory(site)}
    unpacked = []
    for wheel in wheels:
        package = packages.get(wheel.package.name)
        if package is None:
            message = (
                f"pip reported success, but did not install {wheel.package} "
                "into the target's site-packages"
            )
            raise OperationError(error(Code.INSTALL_FAILED, message, hint="run again with -v"))
        info = str(package.info.relative_to(tree))
        unpacked.append(UnpackedWheel(wheel, tree, info, _files_of(package, tree, destination)))
    return unpacked


def _files_of(package: InstalledPackage, tree: Path, destination: Destination) -> list[StagedFile]:
    """A RECORD can also list files that its wheel lacks, even outside the tree."""
    base = str(destination.base).rstrip("/")
    site = package.info.parent
    files = {}
    for name, file_hash in recorded_files(package).items():
        path = os.path.normpath(f"{site}/{name}")
        if destination.alias and name.startswith("../"):
            location = destination.without_alias(base + path.removeprefix(str(tree)))
            path = str(tree) + location.removeprefix(base)
        elif destination.directory and name.startswith("../../"):
            # With --target, the paths that pip records for scripts start two levels too high.
            path = os.path.normpath(f"{tree}/{name.removeprefix('../../')}")
        if path.startswith(f"{tree}/") and os.path.isfile(path):
            files[path] = StagedFile(name, path.removeprefix(f"{tree}/"), file_hash)
    return list(files.values())


@contextmanager
def _linked_alias(tree: Path, destination: Destination) -> Iterator[None]:
    """If lib64 is a link to lib in the environment, link them in the tree too while pip runs."""
    if destination.alias is None:
        yield
        return
    site = tree / destination.site.relative_to(destination.base)
    link = tree / destination.alias.relative_to(destination.base)
    site.mkdir(parents=True, exist_ok=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(site)
    yield
    link.unlink()
    if not os.listdir(link.parent):
        os.removedirs(link.parent)


def check_archives(wheels: Sequence[PreparedWheel]) -> None:
    """Find a damaged wheel. For a bad checksum, pip prints a traceback that names no wheel."""
    for prepared in wheels:
        try:
            with open_wheel(prepared.wheel.path) as archive:
                archive.test()
        except InvalidArchiveError as exc:
            raise damaged(prepared.file.url, exc) from None
