"""What the target can import: dist-info folders, their RECORD, and accelpin's own record."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from packaging.utils import NormalizedName

from accelpin.models.errors import InvalidMetadataError, UsageError
from accelpin.models.files import Contents, CoreMetadata, Library
from accelpin.models.findings import Code, error
from accelpin.models.metadata import headers_of, parse_metadata, with_replacements
from accelpin.models.target import RECORD_FILE, RECORD_FORMAT, InstalledPackage, InstallRecord
from accelpin.wheel.contents import contents_of, libraries_in


def scan(directories: Iterable[Path]) -> dict[NormalizedName, InstalledPackage]:
    """Read the installed distributions. Of two with one name, the first on the path wins."""
    found: dict[NormalizedName, InstalledPackage] = {}
    for package in (package for directory in directories for package in scan_directory(directory)):
        found.setdefault(package.name, package)
    return found


def scan_directory(directory: Path) -> list[InstalledPackage]:
    """Read every distribution in one folder, even two of one name."""
    try:
        names = sorted(os.listdir(directory))
    except OSError:
        return []
    records = read_record(directory)
    # A leading ~ marks what an interrupted pip left behind.
    infos = (
        n for n in names if n.endswith((".dist-info", ".egg-info", "EGG-INFO")) and n[0] != "~"
    )
    return list(filter(None, (_read(directory / name, records) for name in infos)))


def read_record(site: Path) -> dict[str, Any]:
    """Return the raw receipts kept in a site folder. A damaged record proves nothing."""
    record = _json(site / RECORD_FILE) or {}
    version, packages = record.get("format", RECORD_FORMAT), record.get("packages")
    if isinstance(version, int) and version > RECORD_FORMAT:
        message = f"{site / RECORD_FILE} has format {version}; this accelpin reads {RECORD_FORMAT}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="upgrade accelpin"))
    return packages if isinstance(packages, dict) else {}


def record_digest(info: Path) -> str:
    """Identify one installation: any reinstall of other files changes its RECORD."""
    return hashlib.sha256(_bytes(info / "RECORD")).hexdigest()


def recorded_files(package: InstalledPackage) -> dict[str, str]:
    """Return the paths in RECORD, relative to the site folder, each with its hash."""
    lines = _bytes(package.info / "RECORD").decode(errors="replace").splitlines()
    try:
        return {row[0]: row[1] for row in csv.reader(lines) if len(row) > 1}
    except csv.Error:
        return {}


def is_intact(path: str | Path, recorded: str) -> bool:
    """Whether a file has the hash that a RECORD gives. Without one, it has."""
    algorithm, _, expected = recorded.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return True
    hasher = hashlib.new(algorithm)
    try:
        with open(path, "rb") as stream:
            while chunk := stream.read(1 << 20):
                hasher.update(chunk)
    except OSError:
        return False
    return expected.rstrip("=") in (
        base64.urlsafe_b64encode(hasher.digest()).rstrip(b"=").decode(),
        hasher.hexdigest(),
    )


def wheel_tags(package: InstalledPackage) -> list[str]:
    """Return the tags of the wheel that a package came from, if it came from one."""
    return re.findall(
        r"^Tag: *(\S+)", _bytes(package.info / "WHEEL").decode(errors="replace"), re.M
    )


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _json(path: Path) -> dict[str, Any] | None:
    try:
        data = json.loads(_bytes(path))
    except ValueError:
        return None
    return data if isinstance(data, dict) else None


def _read(info: Path, records: Mapping[str, Any]) -> InstalledPackage | None:
    data = _bytes(info / "METADATA") or _bytes(info / "PKG-INFO") or _bytes(info)
    metadata = _metadata(headers_of(data), info)
    if metadata is None or not (data or (info / "RECORD").exists()):  # left by an uninstall
        return None
    if not metadata.requires and (info / "requires.txt").is_file():
        from importlib.metadata import PathDistribution  # slow to import, and seldom needed

        metadata = replace(metadata, requires=tuple(PathDistribution(info).requires or ()))
    installer = _bytes(info / "INSTALLER").decode(errors="replace").strip()
    record, direct_url = _record(records.get(metadata.name)), _json(info / "direct_url.json")
    if record and record.record_sha256 != record_digest(info):
        return InstalledPackage(metadata, info, installer, direct_url, displaced=record)
    if record and record.adapted:
        metadata = with_replacements(metadata, record.adapted)
    return InstalledPackage(metadata, info, installer, direct_url, record)


def _metadata(headers: str, info: Path) -> CoreMetadata | None:
    """Fall back on the folder's name: a vendor's package counts even if its metadata is faulty."""
    name, _, rest = info.stem.partition("-")
    for text in (headers, f"Name: {name}\nVersion: {rest.partition('-')[0]}"):
        try:
            return parse_metadata(text)
        except InvalidMetadataError:
            continue
    return None


def _record(raw: Any) -> InstallRecord | None:
    if not isinstance(raw, dict):
        return None
    adapted = raw.get("adapted")
    is_sound = isinstance(adapted, dict) and all(isinstance(use, str) for use in adapted.values())
    raw = {**raw, "adapted": adapted if is_sound else {}}
    try:
        return InstallRecord(**{field.name: raw[field.name] for field in fields(InstallRecord)})
    except KeyError:
        return None


class InstalledFiles:
    """The evidence that installed packages have on disk."""

    def contents(self, installed: InstalledPackage) -> Contents:
        site = installed.info.parent
        return contents_of(self._paths(installed), lambda path: _bytes(site / path))

    def libraries(self, installed: InstalledPackage) -> Sequence[Library]:
        return libraries_in(installed.info.parent, self._paths(installed))

    def overwrote(self, winner: InstalledPackage, loser: InstalledPackage) -> bool:
        """Whether a file that both own, with different bytes, holds the winner's."""
        theirs = recorded_files(loser)
        if winner.info.parent != loser.info.parent:
            return False
        for path, digest in recorded_files(winner).items():
            if digest.startswith("sha256=") and theirs.get(path, digest) not in (digest, ""):
                return is_intact(winner.info.parent / path, digest)
        return False

    def _paths(self, installed: InstalledPackage) -> list[str]:
        """Without a RECORD (conda, setup.py install), look at the package's own folder."""
        paths = list(recorded_files(installed))
        if paths:
            return paths
        site = installed.info.parent
        below = (site / installed.name.replace("-", "_")).rglob("*")
        return [path.relative_to(site).as_posix() for path in below]
