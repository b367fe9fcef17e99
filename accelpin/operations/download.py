"""Download: fill a directory with wheels and a lock, to install without a network."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from accelpin.config.options import Options
from accelpin.filesystem import replacing, write
from accelpin.install.prepare import PreparedWheel
from accelpin.lockfile.create import lock_metadata
from accelpin.lockfile.reader import LockFile
from accelpin.lockfile.urls import UrlFormatter
from accelpin.lockfile.writer import pylock_text
from accelpin.models.errors import usage_error
from accelpin.models.files import FileKind
from accelpin.models.findings import Finding
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.urls import SafeUrl
from accelpin.models.values import entity
from accelpin.operations.resolve import Resolved, read_request, resolve_lock, resolve_request
from accelpin.runtime import Runtime
from accelpin.session import Access, Session, open_session


@entity
class DownloadResult:
    lock: Lock
    findings: tuple[Finding, ...]


def download(
    runtime: Runtime, options: Options, directory: Path, image_stack: bool = False
) -> DownloadResult:
    """Source trees are built here: a machine without a network cannot fetch their build tools."""
    lock_path = directory / "pylock.toml"
    _check_directory(runtime, directory, lock_path)
    with open_session(runtime, options, Access.IGNORE) as session:
        if image_stack and not (session.lock and session.lock.metadata):
            session = session.with_image_stack()
        resolved = _resolve_without_editables(session)
        resolution = resolved.resolution
        wheels = resolved.repository.prepare(resolution.files, resolution)
        metadata = session.lock.metadata if session.lock else None
        is_adapted = any(finding.change for finding in resolution.findings)
        if metadata is None or is_adapted:
            metadata = lock_metadata(
                resolved.repository.problem, resolution, session.options.machine, runtime.secrets
            )
        metadata = replace(metadata, sources={}, source_files={})
        directory.mkdir(parents=True, exist_ok=True)
        packages = [_save(wheel, directory, _first_origin(session, wheel)) for wheel in wheels]
        lock = Lock(str(lock_path), metadata, tuple(packages))
    top = Path(os.path.abspath(directory))
    write(lock_path, pylock_text(lock, UrlFormatter(top, top, {})).encode())
    findings = (*resolution.findings, *(finding for wheel in wheels for finding in wheel.findings))
    return DownloadResult(lock, findings)


def _resolve_without_editables(session: Session) -> Resolved:
    lock = session.lock
    if lock is None:
        request = read_request(session)
        lines = tuple(replace(line, editable=False) for line in request.requirements)
        sources = tuple(replace(source, editable=False) for source in request.project.sources)
        project = replace(request.project, sources=sources)
        return resolve_request(session, replace(request, requirements=lines, project=project))
    packages = tuple(replace(package, editable=False) for package in lock.packages)
    # The image has to match where the directory is installed, not here.
    metadata = replace(lock.metadata, image={}) if lock.metadata else None
    return resolve_lock(session, Lock(lock.file, metadata, packages))


def _check_directory(runtime: Runtime, directory: Path, lock_path: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise usage_error(f"{directory} is not a directory", "pass -d DIR")
    if not lock_path.exists():
        return
    top = Path(os.path.abspath(directory))
    for package in LockFile(str(lock_path), runtime.variables).read(None).packages:
        if not (package.url and package.url.is_local and package.url.path.parent == top):
            message = (
                f"{lock_path} was not written by `accelpin download`; refusing to overwrite it"
            )
            raise usage_error(message, "name another directory with -d")


def _first_origin(session: Session, wheel: PreparedWheel) -> str:
    """Return a wheel's URL or path, without secrets. A copy of a download keeps the first one."""
    for entry in session.lock.packages if session.lock else ():
        if entry.name == wheel.package.name and entry.downloaded_from:
            return entry.downloaded_from
    return session.runtime.secrets.mask(wheel.file.url.bare.display)


def _save(wheel: PreparedWheel, directory: Path, downloaded_from: str) -> LockedPackage:
    path = directory / wheel.wheel.path.name
    with replacing(path) as draft:
        shutil.copyfile(wheel.wheel.path, draft)
    return LockedPackage(
        name=wheel.package.name,
        version=parse_wheel_filename(path.name)[1],
        kind=FileKind.WHEEL,
        url=SafeUrl.from_path(path),
        source=wheel.file.source,
        downloaded_from=downloaded_from,
        hashes=frozenset([("sha256", wheel.wheel.sha256)]),
        size=path.stat().st_size,
        requested=wheel.package.requested,
        needed_by=wheel.package.needed_by,
    )
