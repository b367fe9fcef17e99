"""Have pip unpack wheels into a staging directory, and compile their bytecode."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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

# The amount of work for which another process is worth its start-up time.
_BYTES_PER_PIP = 20_000_000
_MODULES_PER_COMPILER = 100
_MOST_PIPS = 8
_PIP_OPTIONS = ("--ignore-installed", "--no-compile", "--no-warn-script-location")

Module = tuple[str, str]  # a staged source file, and its install location


def check_space(wheels: Sequence[PreparedWheel], destination: Destination) -> None:
    """Fail if the wheels do not fit. The old files are kept until the end, and free no space."""
    needed = _total_size(wheels)
    free = shutil.disk_usage(destination.site).free
    if needed > free:
        message = (
            f"{destination.site} has {format_size(free)} free, "
            f"and the packages need {format_size(needed)}"
        )
        hint = f"free {format_size(needed - free)} there; `accelpin undo --forget` may help"
        raise OperationError(error(Code.INSTALL_FAILED, message, hint=hint))


def unpack_wheels(
    wheels: Sequence[PreparedWheel],
    *,
    preferred: Sequence[PreparedWheel],
    pip: Pip,
    destination: Destination,
    directory: Path,
    processes: ProcessGroup,
) -> tuple[Path, str]:
    """Return the tree of unpacked files, and pip's output.

    If two wheels contain the same path, the file of a `preferred` wheel is used. Between other
    wheels, it depends on how they were divided; `overlaps.py` corrects that.
    """
    groups = _group_wheels([wheel for wheel in wheels if wheel not in preferred], preferred)
    trees = [directory / str(number) for number in range(max(1, len(groups)))]

    install = partial(run_pip, pip=pip, destination=destination, processes=processes)
    trees[0].mkdir()
    try:
        with ThreadPoolExecutor() as pool, processes.kill_on_error():
            output = "".join(pool.map(install, groups, trees))
    except OperationError:
        _check_archives(wheels)
        raise
    for tree in trees[1:]:
        moves.merge(str(tree), str(trees[0]))
    return trees[0], output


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


def _group_wheels(
    ordinary: Sequence[PreparedWheel], preferred: Sequence[PreparedWheel]
) -> list[list[PreparedWheel]]:
    """Divide the wheels among several runs of pip. The preferred wheels are in the last group."""
    wheels = [*ordinary, *preferred]
    if not wheels:
        return []
    preferred_paths = {path for wheel in preferred for path in wheel.paths}
    has_overlap = any(not preferred_paths.isdisjoint(wheel.paths) for wheel in ordinary)
    count = min(_cores(), 1 + _total_size(wheels) // _BYTES_PER_PIP, _MOST_PIPS)
    if count == 1 and not has_overlap:
        return [wheels]
    if preferred:
        count = max(1, count - 1)  # they get a process of their own
    groups: list[list[PreparedWheel]] = [[] for _ in range(count)]
    for wheel in sorted(ordinary, key=lambda wheel: -wheel.size):
        smallest_group = min(groups, key=_total_size)
        smallest_group.append(wheel)
    groups.append(list(preferred))
    return [group for group in groups if group]


def _total_size(wheels: Sequence[PreparedWheel]) -> int:
    return sum(wheel.size for wheel in wheels)


def _check_archives(wheels: Sequence[PreparedWheel]) -> None:
    """Find a damaged wheel. For a bad checksum, pip prints a traceback that names no wheel."""
    for prepared in wheels:
        try:
            with open_wheel(prepared.wheel.path) as archive:
                archive.test()
        except InvalidArchiveError as exc:
            raise damaged(prepared.file.url, exc) from None


def compile_all(python: str, modules: Sequence[Module], processes: ProcessGroup) -> dict[str, str]:
    """Compile on all cores, where pip would use one. Return each source file's bytecode file."""
    if not modules:
        return {}
    count = min(_cores(), 1 + len(modules) // _MODULES_PER_COMPILER)
    batches = [modules[start::count] for start in range(count)]
    bytecode = {}
    with ThreadPoolExecutor(count) as pool, processes.kill_on_error():
        for compiled in pool.map(partial(_compile, python, processes), batches):
            bytecode.update(compiled)
    return bytecode


def _compile(python: str, processes: ProcessGroup, modules: Sequence[Module]) -> dict[str, str]:
    command = [python, "-I", "-S", compiler.__file__]
    result = processes.run(command, stdin=json.dumps(modules).encode())
    if result.returncode:
        last_line = result.stdout.decode(errors="replace").splitlines()[-1:]
        hint = "check the free disk space, or pass --no-compile"
        raise OperationError(
            error(Code.INSTALL_FAILED, "cannot compile bytecode", *last_line, hint=hint)
        )
    compiled = json.loads(result.stdout.splitlines()[-1])
    return {source: bytecode for (source, _), bytecode in zip(modules, compiled) if bytecode}


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
