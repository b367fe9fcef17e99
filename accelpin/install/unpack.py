"""Wheels → the tree of new files, made by pip beside the environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from accelpin.environment.pip_runner import Pip, ProcessGroup
from accelpin.index.metadata import damaged
from accelpin.install import compiler, moves
from accelpin.install.destination import Destination
from accelpin.install.prepare import PreparedWheel
from accelpin.models.errors import OperationError
from accelpin.models.findings import Code, error, format_size
from accelpin.wheel.archive import InvalidArchiveError, open_wheel

_WORTH_A_PROCESS = 20_000_000  # bytes to unpack, against the start of another pip
_MODULES_A_PROCESS = 100


def check_space(staged: Sequence[PreparedWheel], destination: Destination) -> None:
    """The old files stay until the end, so they free nothing."""
    needed, free = sum(item.size for item in staged), shutil.disk_usage(destination.site).free
    if needed > free:
        available = f"{destination.site} has {format_size(free)} free"
        message = f"{available}, and the packages need {format_size(needed)}"
        hint = f"free {format_size(needed - free)} there; `accelpin undo --forget` may help"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))


def unpack(
    staged: Sequence[PreparedWheel],
    last: Sequence[PreparedWheel],
    pip: Pip,
    destination: Destination,
    directory: Path,
    processes: ProcessGroup,
) -> tuple[Path, str]:
    """Return the tree and what pip said. Where two wheels hold one path, those in `last` win."""
    groups = _groups([item for item in staged if item not in last], last)
    trees = [directory / str(number) for number in range(max(1, len(groups)))]
    python = destination.target.python

    def install(group: Sequence[PreparedWheel], tree: Path) -> str:
        flags = ["--ignore-installed", "--no-compile", "--no-warn-script-location"]
        wheels = [item.wheel for item in group]
        return pip.install(python, wheels, [*flags, *destination.flags(tree)], processes)

    trees[0].mkdir()
    try:
        with ThreadPoolExecutor() as pool, processes.ended():
            said = "".join(pool.map(install, groups, trees))
    except OperationError:
        _blame_archive(staged)
        raise
    for tree in trees[1:]:
        moves.merge(str(tree), str(trees[0]))
    return trees[0], said


def _groups(
    first: Sequence[PreparedWheel], last: Sequence[PreparedWheel]
) -> list[list[PreparedWheel]]:
    """Share the work among several pips, as far as that pays."""
    paths = {path for item in last for path in item.paths}
    overlap = any(not paths.isdisjoint(item.paths) for item in first)
    total = sum(item.size for item in (*first, *last))
    count = min(_cores(), 1 + total // _WORTH_A_PROCESS, 8)
    if count == 1 and not overlap:
        return list(filter(None, [[*first, *last]]))
    groups: list[list[PreparedWheel]] = [
        *([] for _ in range(max(1, count - bool(last)))),
        list(last),
    ]
    for item in sorted(first, key=lambda item: -item.size):
        min(groups[:-1], key=lambda group: sum(other.size for other in group)).append(item)
    return list(filter(None, groups))


def _blame_archive(staged: Sequence[PreparedWheel]) -> None:
    """On a bad checksum pip gives a traceback that names no wheel."""
    for item in staged:
        try:
            with open_wheel(item.wheel.path) as wheel:
                wheel.test()
        except InvalidArchiveError as exc:
            raise damaged(item.file.url, exc) from None


def compile_all(
    python: str, pairs: Sequence[tuple[str, str]], processes: ProcessGroup
) -> dict[str, str]:
    """Compile on all cores, where pip would use one. Return each file's bytecode."""
    count = min(_cores(), 1 + len(pairs) // _MODULES_A_PROCESS)
    shares = [pairs[start::count] for start in range(count)] if pairs else []
    with ThreadPoolExecutor(count) as pool, processes.ended():
        made = pool.map(partial(_compile, python, processes), shares)
        return {f: c for share, done in zip(shares, made) for (f, _), c in zip(share, done) if c}


def _compile(
    python: str, processes: ProcessGroup, pairs: Sequence[tuple[str, str]]
) -> list[str | None]:
    done: subprocess.CompletedProcess[bytes] = processes.run(
        [python, "-I", "-S", compiler.__file__], stdin=json.dumps(pairs).encode()
    )
    if done.returncode:
        said = done.stdout.decode(errors="replace").splitlines()[-1:]
        hint = "check the free space, or pass --no-compile"
        raise OperationError(
            error(Code.INSTALL_FAILED, "cannot compile bytecode", *said, hint=hint)
        )
    return list(json.loads(done.stdout.splitlines()[-1]))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
