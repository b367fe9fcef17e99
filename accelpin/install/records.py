"""Where an installed package came from: PEP 610's file for pip, and accelpin's own record."""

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
from accelpin.models.target import RECORD_FILE, RECORD_FORMAT, InstallRecord
from accelpin.models.urls import SafeUrl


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
        # The user name in an SSH URL is not a secret.
        url = (
            secrets.mask(repository)
            if repository.startswith("ssh:")
            else secrets.redact(repository)
        )
        vcs_info = VcsInfo(vcs="git", commit_id=file.commit or "", requested_revision=revision)
        origin = DirectUrl(url=url, subdirectory=subdirectory, vcs_info=vcs_info)
    else:
        digest = ("sha256", sha256) if sha256 else file.hash
        archive_info = ArchiveInfo(hashes=dict([digest]) if digest else None)
        origin = DirectUrl(url=url, subdirectory=subdirectory, archive_info=archive_info)
    return origin.to_dict(generate_legacy_hash=True, strip_user_password=False)


def update_dist_info(
    info: Path,
    origin: Mapping[str, Any] | None,
    requested: bool,
    more: Iterable[str],
    less: Collection[str],
    flat: bool,
) -> None:
    """Leave a dist-info as if pip had been asked what accelpin was.

    pip got a path, so it recorded the cache as the origin, which `pip freeze` would print, and
    marked every package as requested. RECORD gains `more` and loses `less`; in a `flat` folder,
    pip's paths of scripts begin two levels too high.
    """
    changes: dict[str, bytes | None] = {
        "direct_url.json": json.dumps(origin, sort_keys=True).encode() if origin else None,
        "REQUESTED": b"" if requested else None,
    }
    lines = (info / "RECORD").read_text(encoding="utf-8").splitlines()
    paths = {f"{info.name}/{name}" for name in changes}
    rows = [row for row in csv.reader(lines) if row and row[0] not in paths and row[0] not in less]
    rows = [[row[0].removeprefix("../../" * flat), *row[1:]] for row in rows]
    rows += ([path, "", ""] for path in more)
    for name, data in changes.items():
        if data is None:
            (info / name).unlink(missing_ok=True)
            continue
        write(info / name, data)
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.append([f"{info.name}/{name}", f"sha256={digest}", str(len(data))])
    text = io.StringIO()
    csv.writer(text).writerows(sorted(rows))
    write(info / "RECORD", text.getvalue().encode())


def write_records(
    site: Path, earlier: Mapping[str, Any], records: Mapping[str, InstallRecord]
) -> None:
    """Write a site folder's record."""
    packages = {**earlier, **{name: asdict(record) for name, record in records.items()}}
    record = {"format": RECORD_FORMAT, "packages": dict(sorted(packages.items()))}
    (site / RECORD_FILE).parent.mkdir(parents=True, exist_ok=True)
    write(site / RECORD_FILE, json.dumps(record, indent=1).encode() + b"\n")
