"""Record where a package came from: in direct_url.json for pip, and in accelpin's own record."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from packaging.direct_url import ArchiveInfo, DirectUrl, DirInfo, VcsInfo

from accelpin.build.source_tree import split_revision
from accelpin.filesystem import write
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.secrets import Secrets
from accelpin.models.target import RECORD_FILE, RECORD_FORMAT, InstallRecord, RememberedPlatform
from accelpin.models.urls import SafeUrl

WRITTEN_FOR_EACH_INSTALL = ("direct_url.json", "REQUESTED")  # in the dist-info directory


def direct_url(
    file: IndexFile, sha256: str | None, secrets: Secrets, editable_directory: Path | None = None
) -> Mapping[str, Any]:
    """Describe a file's origin as PEP 610 and pip's report do."""
    if editable_directory:
        url = str(SafeUrl.from_path(editable_directory))
        return DirectUrl(url=url, dir_info=DirInfo(editable=True)).to_dict()
    url = secrets.mask(str(file.url))
    subdirectory = file.url.parameter("subdirectory")
    if file.kind is FileKind.DIRECTORY:
        origin = DirectUrl(url=url, subdirectory=subdirectory, dir_info=DirInfo())
    elif file.kind is FileKind.GIT:
        repository, revision = split_revision(file.url)
        is_ssh = repository.startswith("ssh:")  # the user name in an SSH URL is not a secret
        url = secrets.mask(repository) if is_ssh else secrets.redact(repository)
        vcs_info = VcsInfo(vcs="git", commit_id=file.commit or "", requested_revision=revision)
        origin = DirectUrl(url=url, subdirectory=subdirectory, vcs_info=vcs_info)
    else:
        file_hash = ("sha256", sha256) if sha256 else file.hash
        archive_info = ArchiveInfo(hashes=dict([file_hash]) if file_hash else None)
        origin = DirectUrl(url=url, subdirectory=subdirectory, archive_info=archive_info)
    return origin.to_dict(generate_legacy_hash=True, strip_user_password=False)


def update_dist_info(
    info: Path,
    *,
    origin: Mapping[str, Any] | None,
    requested: bool,
    added_files: Iterable[str],
    removed_files: Collection[str],
    is_target_directory: bool,
) -> None:
    """Make a dist-info directory look as if pip had been given the user's requirements.

    pip was given the paths of wheels. So it recorded the cache as each package's origin, which
    `pip freeze` would print, and it marked every package as requested.
    """
    contents: dict[str, bytes | None] = {  # None removes the file
        "direct_url.json": json.dumps(origin, sort_keys=True).encode() if origin else None,
        "REQUESTED": b"" if requested else None,
    }
    outdated = {*removed_files, *(f"{info.name}/{name}" for name in contents)}
    rows = [row for row in _read_rows(info) if row[0] not in outdated]
    if is_target_directory:
        # With --target, the paths that pip records for scripts start two levels too high.
        rows = [[row[0].removeprefix("../../"), *row[1:]] for row in rows]
    rows += [[path, "", ""] for path in added_files]
    for name, data in contents.items():
        if data is None:
            (info / name).unlink(missing_ok=True)
        else:
            write(info / name, data)
            rows.append([f"{info.name}/{name}", record_hash(data), str(len(data))])
    _write_rows(info, rows)


def rehash_files(info: Path, contents: Mapping[str, bytes]) -> None:
    """Give RECORD the hash and size of the files that have been rewritten."""
    rows = _read_rows(info)
    for row in rows:
        if row[0] in contents:
            data = contents[row[0]]
            row[1:] = record_hash(data), str(len(data))
    _write_rows(info, rows)


def _read_rows(info: Path) -> list[list[str]]:
    lines = (info / "RECORD").read_text(encoding="utf-8").splitlines()
    return [row for row in csv.reader(lines) if row]


def _write_rows(info: Path, rows: Iterable[list[str]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(sorted(rows))
    write(info / "RECORD", text.getvalue().encode())


def record_hash(data: bytes) -> str:
    """Return a file's hash as RECORD has it."""
    encoded = base64.urlsafe_b64encode(hashlib.sha256(data).digest())
    return "sha256=" + encoded.rstrip(b"=").decode()


def write_records(
    site: Path,
    existing: Mapping[str, Any],
    records: Mapping[str, InstallRecord],
    platform: RememberedPlatform | None,
) -> None:
    """Write accelpin's record for a site directory: the existing entries and the new ones."""
    packages = dict(existing)
    for name, record in records.items():
        packages[name] = asdict(record)
    document: dict[str, Any] = {"format": RECORD_FORMAT}
    if platform:
        document["platform"] = {"accel": platform.name, "sdk": platform.sdk}
    document["packages"] = dict(sorted(packages.items()))
    (site / RECORD_FILE).parent.mkdir(parents=True, exist_ok=True)
    write(site / RECORD_FILE, json.dumps(document, indent=1).encode() + b"\n")
