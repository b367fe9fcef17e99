"""`accelpin download`."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from accelpin.cli.call import Call
from accelpin.cli.job import Job, see_image_stack
from accelpin.filesystem import replacing, write
from accelpin.install.prepare import PreparedWheel
from accelpin.lockfile import create as locking
from accelpin.lockfile.reader import LockFile
from accelpin.lockfile.urls import UrlFormatter
from accelpin.lockfile.writer import pylock_text
from accelpin.models.errors import UsageError
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, error, format_size
from accelpin.models.lock import Lock, LockedPackage
from accelpin.models.urls import SafeUrl
from accelpin.reporting import text


def run(call: Call) -> int:
    """Source projects are built here: a machine with no network could not fetch their tools."""
    directory = _directory(call)
    job = Job(call, call.arguments, sees_installed=False)
    context, earlier = job.context, job.lock.terms if job.lock else None
    if call.given.has("image-stack") and not job.lock:
        see_image_stack(context)
    if job.lock:
        entries = tuple(replace(entry, editable=False) for entry in job.lock.packages)
        job.lock = Lock(job.lock.file, earlier and replace(earlier, image={}), entries)
    request = job.request()
    wanted = tuple(replace(line, editable=False) for line in request.requirements)
    warehouse, resolution = job.solve(replace(request, requirements=wanted))
    pins = [(package, package.file) for package in resolution.packages.values() if package.file]
    staged = warehouse.stage(pins, resolution)
    terms = replace(earlier or locking.terms_of(context, resolution, job.described), sources={})
    directory.mkdir(parents=True, exist_ok=True)
    lock = Lock(
        str(directory / "pylock.toml"), terms, tuple(_save(item, directory) for item in staged)
    )
    top = Path(os.path.abspath(directory))
    write(Path(lock.file), pylock_text(lock, UrlFormatter(top, top, {})).encode())
    call.console.tell(*resolution.findings, *(f for item in staged for f in item.findings))
    total = sum(entry.size or 0 for entry in lock.packages)
    call.console.say(
        *text.lock_lines(lock),
        f"  {text.count(len(staged), 'wheel')}, {format_size(total)}",
        f"  install with: accelpin install -r {shlex.quote(lock.file)}",
    )
    return 0


def _directory(call: Call) -> Path:
    directory = call.given.last("dest")
    if not directory or (os.path.exists(directory) and not os.path.isdir(directory)):
        message = f"{directory} is not a folder" if directory else "no folder was given"
        raise UsageError(error(Code.USAGE, message, hint="pass -d DIR"))
    lock, top = os.path.join(directory, "pylock.toml"), Path(os.path.abspath(directory))
    entries = LockFile(lock, call.environ).read(None).packages if os.path.exists(lock) else ()
    if not all(e.url and e.url.is_local and e.url.path.parent == top for e in entries):
        message = f"{lock} is no earlier download's, and would be lost"
        raise UsageError(error(Code.USAGE, message, hint="name another folder with -d"))
    return Path(directory)


def _save(item: PreparedWheel, directory: Path) -> LockedPackage:
    path = directory / item.wheel.path.name
    with replacing(path) as draft:
        shutil.copyfile(item.wheel.path, draft)
    return LockedPackage(
        item.package.name,
        parse_wheel_filename(path.name)[1],
        FileKind.WHEEL,
        SafeUrl.from_path(path),
        item.file.source,
        frozenset([("sha256", item.wheel.sha256)]),
        size=path.stat().st_size,
        requested=item.package.requested,
        needed_by=item.package.needed_by,
    )
