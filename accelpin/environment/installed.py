"""Read the installed packages: their metadata, their RECORD, and accelpin's own record."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.environment import eggs
from accelpin.environment.conda import CondaRecords
from accelpin.models.errors import InvalidMetadataError, UsageError
from accelpin.models.files import Contents, CoreMetadata, Library
from accelpin.models.findings import Code, error
from accelpin.models.metadata import headers_of, parse_metadata, with_replacements
from accelpin.models.target import RECORD_FILE, RECORD_FORMAT, InstalledPackage, InstallRecord
from accelpin.wheel.contents import contents_of, libraries_in

_METADATA_SUFFIXES = (".dist-info", ".egg-info")
_EGG_SUFFIXES = (eggs.EGG, eggs.EGG_LINK)
_CHUNK_BYTES = 1 << 20


def scan(directories: Iterable[Path]) -> dict[NormalizedName, InstalledPackage]:
    """Read the installed packages. If two have the same name, the first on the path is used."""
    packages: dict[NormalizedName, InstalledPackage] = {}
    for directory in directories:
        for package in scan_site(directory):
            first = packages.setdefault(package.name, package)
            if package.egg and package.info == first.info:
                packages[package.name] = package  # its project came before the egg-link
    return packages


def scan_site(directory: Path) -> list[InstalledPackage]:
    """Read every package of one entry of sys.path, including its eggs and egg-links."""
    if directory.suffix == eggs.EGG:
        return _read_egg(directory, CondaRecords(directory.parent))
    packages = scan_directory(directory)
    paths = [directory / name for name in _list(directory) if name.endswith(_EGG_SUFFIXES)]
    if not paths:
        return packages
    conda = CondaRecords(directory)
    active = eggs.path_entries(directory)
    for path in paths:
        if path.suffix == eggs.EGG_LINK:
            packages += _read_egg_link(path)
        elif path.resolve() in active:
            packages += _read_egg(path, conda)
    return packages


def scan_directory(directory: Path) -> list[InstalledPackage]:
    """Read every dist-info and egg-info in one directory, even if two have the same name."""
    # An interrupted pip leaves directories whose names start with ~.
    names = [
        name
        for name in _list(directory)
        if name.endswith(_METADATA_SUFFIXES) and not name.startswith("~")
    ]
    records = read_record(directory)
    conda = CondaRecords(directory)
    packages = [_read_package(directory / name, records, conda) for name in names]
    return [package for package in packages if package]


def _list(directory: Path) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def _read_egg(egg: Path, conda: CondaRecords) -> list[InstalledPackage]:
    with metadata_directory(egg / eggs.EGG_METADATA) as info:
        data = _read_bytes(info / "PKG-INFO")
        metadata = _parse_metadata(headers_of(data), egg) if data else None
        if metadata is None:
            return []
        metadata = _with_legacy_requirements(metadata, info)
    package = InstalledPackage(
        metadata=metadata,
        info=egg / eggs.EGG_METADATA,
        egg=egg,
        conda_package=partial(conda.owner, egg.name),
    )
    return [package]


def _read_egg_link(link: Path) -> list[InstalledPackage]:
    """Several projects can share a directory, so only the one that the link is named for counts."""
    directory = eggs.linked_directory(link)
    packages = scan_directory(directory) if directory else []
    name = canonicalize_name(link.stem)
    return [replace(package, egg=link) for package in packages if package.name == name][:1]


@contextmanager
def metadata_directory(info: Path) -> Iterator[Any]:
    """Yield a package's metadata directory, which is a `zipfile.Path` if it is in a zipped egg."""
    if not info.parent.is_file():
        yield info
        return
    import zipfile  # slow to import, and rarely needed

    try:
        archive = zipfile.ZipFile(info.parent)
    except (OSError, zipfile.BadZipFile):
        yield info
        return
    with archive:
        yield zipfile.Path(archive, f"{info.name}/")


def read_record(site: Path) -> dict[str, Any]:
    """Return the unparsed entries of accelpin's record. A damaged record counts as empty."""
    record = read_json(site / RECORD_FILE) or {}
    version = record.get("format", RECORD_FORMAT)
    if isinstance(version, int) and version > RECORD_FORMAT:
        message = f"{site / RECORD_FILE} has format {version}; this accelpin reads {RECORD_FORMAT}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="upgrade accelpin"))
    packages = record.get("packages")
    return packages if isinstance(packages, dict) else {}


def record_digest(info: Path) -> str:
    """Return the SHA-256 of RECORD, which changes if a reinstall changes any file."""
    return hashlib.sha256(_read_bytes(info / "RECORD")).hexdigest()


def recorded_files(package: InstalledPackage) -> dict[str, str]:
    """Return the hash of each file in RECORD, by its path relative to the site directory."""
    lines = _read_text(package.info / "RECORD").splitlines()
    try:
        return {row[0]: row[1] for row in csv.reader(lines) if len(row) > 1}
    except csv.Error:
        return {}


def recorded_paths(package: InstalledPackage) -> dict[str, str]:
    """Return the hash of each file in RECORD, by its absolute path."""
    site = str(package.info.parent)
    return {
        os.path.normpath(os.path.join(site, path)): file_hash
        for path, file_hash in recorded_files(package).items()
    }


def is_intact(path: str | Path, recorded_hash: str) -> bool:
    """Whether a file matches its hash in RECORD. True if there is no usable hash."""
    algorithm, _, expected = recorded_hash.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return True
    hasher = hashlib.new(algorithm)
    try:
        with open(path, "rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                hasher.update(chunk)
    except OSError:
        return False
    as_base64 = base64.urlsafe_b64encode(hasher.digest()).rstrip(b"=").decode()
    return expected.rstrip("=") in (as_base64, hasher.hexdigest())


def wheel_tags(package: InstalledPackage) -> list[str]:
    """Return the tags of the wheel that a package came from, if it came from one."""
    return re.findall(r"^Tag: *(\S+)", _read_text(package.info / "WHEEL"), re.MULTILINE)


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, KeyError):  # a zip archive raises KeyError
        return b""


def _read_text(path: Path) -> str:
    return _read_bytes(path).decode(errors="replace")


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the object in a JSON file, or None if the file is missing or damaged."""
    try:
        data = json.loads(_read_bytes(path))
    except ValueError:
        return None
    return data if isinstance(data, dict) else None


def _read_package(
    info: Path, records: Mapping[str, Any], conda: CondaRecords
) -> InstalledPackage | None:
    data = _read_bytes(info / "METADATA") or _read_bytes(info / "PKG-INFO") or _read_bytes(info)
    metadata = _parse_metadata(headers_of(data), info)
    if metadata is None:
        return None
    if not data and not (info / "RECORD").exists():
        return None  # an uninstall has left this directory behind
    metadata = _with_legacy_requirements(metadata, info)
    installer = _read_text(info / "INSTALLER").strip()
    direct_url = read_json(info / "direct_url.json")
    record = _parse_record(records.get(metadata.name))
    previous_record = None
    if record and record.record_sha256 != record_digest(info):
        # Another tool has replaced the package that accelpin installed.
        previous_record = record
        record = None
    if record and record.adapted:
        metadata = with_replacements(metadata, record.adapted)
    return InstalledPackage(
        metadata=metadata,
        info=info,
        installer=installer,
        direct_url=direct_url,
        record=record,
        previous_record=previous_record,
        conda_package=partial(conda.owner, info.name),
    )


def _with_legacy_requirements(metadata: CoreMetadata, info: Path) -> CoreMetadata:
    """An egg or egg-info may list its dependencies only in requires.txt."""
    if metadata.requires or not (info / "requires.txt").exists():
        return metadata
    from importlib.metadata import PathDistribution  # slow to import, and rarely needed

    return replace(metadata, requires=tuple(PathDistribution(info).requires or ()))


def _parse_metadata(headers: str, info: Path) -> CoreMetadata | None:
    """Fall back on the directory's name: a vendor package counts even with invalid metadata."""
    name, _, rest = info.stem.partition("-")
    version = rest.partition("-")[0]
    for text in (headers, f"Name: {name}\nVersion: {version}"):
        try:
            return parse_metadata(text)
        except InvalidMetadataError:
            continue
    return None


def _parse_record(entry: Any) -> InstallRecord | None:
    if not isinstance(entry, dict):
        return None
    entry = {"downloaded_from": None, **entry}
    adapted = entry.get("adapted")
    if not isinstance(adapted, dict) or not all(isinstance(use, str) for use in adapted.values()):
        entry = {**entry, "adapted": {}}
    if not isinstance(entry.get("built_with"), str):
        entry = {**entry, "built_with": None}
    try:
        return InstallRecord(**{field.name: entry[field.name] for field in fields(InstallRecord)})
    except KeyError:
        return None


class InstalledFiles:
    """Reads the files of installed packages, from which the policy learns their platform."""

    def contents(self, installed: InstalledPackage) -> Contents:
        """Summarise a package's files, as for a wheel."""
        site = installed.info.parent
        return contents_of(self._paths(installed), lambda path: _read_bytes(site / path))

    def libraries(self, installed: InstalledPackage) -> Sequence[Library]:
        """Read a package's shared libraries."""
        return libraries_in(installed.info.parent, self._paths(installed))

    def tags(self, installed: InstalledPackage) -> Sequence[str]:
        """Read the tags of the wheel that a package came from."""
        return wheel_tags(installed)

    def overwrote(self, winner: InstalledPackage, loser: InstalledPackage) -> bool:
        """Whether the first file that the two packages record differently has `winner`'s hash."""
        site = winner.info.parent
        if site != loser.info.parent:
            return False
        loser_hashes = recorded_files(loser)
        for path, winner_hash in recorded_files(winner).items():
            loser_hash = loser_hashes.get(path)
            if winner_hash.startswith("sha256=") and loser_hash and loser_hash != winner_hash:
                return is_intact(site / path, winner_hash)
        return False

    def _paths(self, installed: InstalledPackage) -> list[str]:
        """Without a RECORD (conda, setup.py install), list the package's own directory."""
        if paths := list(recorded_files(installed)):
            return paths
        site = installed.info.parent
        directory = site / installed.name.replace("-", "_")
        return [path.relative_to(site).as_posix() for path in directory.rglob("*")]
