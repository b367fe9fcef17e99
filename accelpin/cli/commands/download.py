"""`accelpin download`."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from accelpin.cli import locking
from accelpin.cli.call import Call
from accelpin.cli.job import Job, see_image_stack
from accelpin.formats import text
from accelpin.formats.lock import pylock_text
from accelpin.formats.places import Places
from accelpin.inputs.lockfile import LockFile
from accelpin.install.files import replacing, write
from accelpin.install.stage import Staged
from accelpin.model.errors import BadInput
from accelpin.model.files import Kind
from accelpin.model.findings import Code, error, size
from accelpin.model.lock import Lock, Locked
from accelpin.model.urls import SafeUrl


def run(call: Call) -> int:
    """Source projects are built here: a machine with no network could not fetch their tools."""
    folder = _folder(call)
    job = Job(call, call.arguments, sees_installed=False)
    context, earlier = job.context, job.lock.terms if job.lock else None
    if call.given.has("image-stack") and not job.lock:
        see_image_stack(context)
    if job.lock:
        entries = tuple(replace(entry, editable=False) for entry in job.lock.packages)
        job.lock = Lock(job.lock.file, earlier and replace(earlier, image={}), entries)
    request = job.request()
    wanted = tuple(replace(line, editable=False) for line in request.wanted)
    warehouse, resolution = job.solve(replace(request, wanted=wanted))
    pins = [(pin, pin.file) for pin in resolution.pins.values() if pin.file]
    staged = warehouse.stage(pins, resolution)
    terms = replace(earlier or locking.terms_of(context, resolution, job.described), sources={})
    folder.mkdir(parents=True, exist_ok=True)
    lock = Lock(str(folder / "pylock.toml"), terms, tuple(_save(item, folder) for item in staged))
    top = Path(os.path.abspath(folder))
    write(Path(lock.file), pylock_text(lock, Places(top, top, {})).encode())
    call.console.tell(*resolution.findings, *(f for item in staged for f in item.findings))
    total = sum(entry.size or 0 for entry in lock.packages)
    call.console.say(
        *text.lock_lines(lock),
        f"  {text.count(len(staged), 'wheel')}, {size(total)}",
        f"  install with: accelpin install -r {shlex.quote(lock.file)}",
    )
    return 0


def _folder(call: Call) -> Path:
    folder = call.given.last("dest")
    if not folder or (os.path.exists(folder) and not os.path.isdir(folder)):
        message = f"{folder} is not a folder" if folder else "no folder was given"
        raise BadInput(error(Code.USAGE, message, hint="pass -d DIR"))
    lock, top = os.path.join(folder, "pylock.toml"), Path(os.path.abspath(folder))
    entries = LockFile(lock, call.environ).read(None).packages if os.path.exists(lock) else ()
    if not all(e.url and e.url.is_local and e.url.path.parent == top for e in entries):
        message = f"{lock} is no earlier download's, and would be lost"
        raise BadInput(error(Code.USAGE, message, hint="name another folder with -d"))
    return Path(folder)


def _save(item: Staged, folder: Path) -> Locked:
    path = folder / item.wheel.path.name
    with replacing(path) as draft:
        shutil.copyfile(item.wheel.path, draft)
    return Locked(
        item.pin.name,
        parse_wheel_filename(path.name)[1],
        Kind.WHEEL,
        SafeUrl.of_path(path),
        item.file.source,
        frozenset([("sha256", item.wheel.sha256)]),
        size=path.stat().st_size,
        requested=item.pin.requested,
        needed_by=item.pin.needed_by,
    )
