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

from accelpin.build.source_tree import split_revision
from accelpin.filesystem import write
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.target import RECORD_FILE, RECORD_FORMAT, InstallRecord
from accelpin.models.urls import SafeUrl, redact


def direct_url(file: IndexFile, sha256: str | None, checkout: Path | None = None) -> dict[str, Any]:
    """Describe a file's origin as PEP 610 and pip's report do. `checkout` is an editable's."""
    editable = file.direct is not None and file.direct.editable
    below = file.url.parameter("subdirectory")
    origin: dict[str, Any] = {"url": str(file.url), **({"subdirectory": below} if below else {})}
    if editable and checkout:
        return {"url": str(SafeUrl.from_path(checkout)), "dir_info": {"editable": True}}
    if file.kind is FileKind.DIRECTORY:
        return {**origin, "dir_info": {"editable": True} if editable else {}}
    if file.kind is FileKind.GIT:
        repository, revision = split_revision(file.url)
        asked = {"requested_revision": revision} if revision else {}
        url = repository if repository.startswith("ssh:") else redact(repository)
        return {**origin, "url": url, "vcs_info": {"vcs": "git", "commit_id": file.commit, **asked}}
    digest = ("sha256", sha256) if sha256 else file.hash
    info = {"hash": "=".join(digest), "hashes": dict([digest])} if digest else {}
    return {**origin, "archive_info": info}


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
