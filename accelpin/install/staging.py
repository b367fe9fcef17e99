"""Get each wheel's files and bytecode into a staging tree, from the cache or else from pip."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from accelpin.environment.pip_runner import Pip, ProcessGroup
from accelpin.install import moves, unpack
from accelpin.install.bytecode import batches_of, compile_batch
from accelpin.install.destination import Destination
from accelpin.install.overlaps import StagedFile
from accelpin.install.prepare import PreparedWheel
from accelpin.install.unpack import UnpackedWheel
from accelpin.install.unpacked_cache import UnpackedCache
from accelpin.models.errors import OperationError
from accelpin.models.findings import Finding


class Stager:
    """Runs pips and compilers on all cores. One wheel is compiled while the next is unpacked."""

    def __init__(
        self,
        directory: Path,
        *,
        destination: Destination,
        pip: Pip,
        processes: ProcessGroup,
        cache: UnpackedCache | None,
        bytecode: bool,
    ) -> None:
        self._directory = directory
        self._destination = destination
        self._pip = pip
        self._processes = processes
        self._cache = cache
        self._bytecode = bytecode
        self._cores = _cores()
        self._outputs: list[str] = []

    @property
    def output(self) -> str:
        """What pip has printed."""
        return "".join(self._outputs)

    def stage(self, wheels: Sequence[PreparedWheel]) -> tuple[list[UnpackedWheel], list[Finding]]:
        """Return the unpacked wheels in the given order, and what went wrong with the cache."""
        cache = self._cache
        if cache:
            cache.check_space(wheels)
        restored = self._restore_all(cache, wheels) if cache else []
        by_wheel = {unpacked.wheel: unpacked for unpacked in restored}
        missing = [wheel for wheel in wheels if wheel not in by_wheel]
        try:
            by_wheel.update((unpacked.wheel, unpacked) for unpacked in self._unpack_all(missing))
        except OperationError:
            unpack.check_archives(missing)
            raise
        findings = cache.findings(has_unpacked=bool(missing)) if cache else []
        return [by_wheel[wheel] for wheel in wheels], findings

    def _restore_all(
        self, cache: UnpackedCache, wheels: Sequence[PreparedWheel]
    ) -> list[UnpackedWheel]:
        largest_first = sorted(filter(cache.has, wheels), key=lambda wheel: -wheel.size)
        with ThreadPoolExecutor(self._cores) as pool:
            return self._results(
                [pool.submit(self._restore, cache, wheel) for wheel in largest_first]
            )

    def _restore(self, cache: UnpackedCache, wheel: PreparedWheel) -> list[UnpackedWheel]:
        tree = self._directory / f"cached-{wheel.package.name}"
        unpacked = cache.restore(wheel, tree)
        if unpacked is None:
            return []
        bytecode = dict(unpacked.bytecode)
        for batch in self._batches(list(filter(cache.is_script, unpacked.files))):
            bytecode.update(self._compile(batch, tree))
        return [replace(unpacked, bytecode=bytecode)]

    def _unpack_all(self, wheels: Sequence[PreparedWheel]) -> list[UnpackedWheel]:
        """Each group has a thread that hands its work to `cores`, one process for each core."""
        groups = unpack.group_wheels(wheels, self._cores)
        with ThreadPoolExecutor(self._cores) as cores, ThreadPoolExecutor() as pool:
            return self._results(
                [
                    pool.submit(self._unpack, group, self._directory / str(number), cores)
                    for number, group in enumerate(groups)
                ]
            )

    def _unpack(
        self, wheels: Sequence[PreparedWheel], tree: Path, cores: Executor
    ) -> list[UnpackedWheel]:
        run_pip = partial(
            unpack.run_pip, pip=self._pip, destination=self._destination, processes=self._processes
        )
        self._outputs.append(cores.submit(run_pip, wheels, tree).result())
        found = unpack.find_unpacked(wheels, tree, self._destination)
        owners = Counter(file.path for unpacked in found for file in unpacked.files)
        is_complete = set(moves.files_below(tree)) == set(owners)

        # Wheels can share a script or a data file, which shows only now. Each needs its own copy.
        apart = []
        for unpacked in list(found):
            if any(owners[file.path] > 1 for file in unpacked.files):
                found.remove(unpacked)
                _remove_files(unpacked)
                own_tree = tree.with_name(f"only-{unpacked.wheel.package.name}")
                apart += self._unpack([unpacked.wheel], own_tree, cores)

        batches = self._batches([file for unpacked in found for file in unpacked.files])
        bytecode: dict[str, str] = {}
        for compiled in cores.map(partial(self._compile, tree=tree), batches):
            bytecode.update(compiled)
        found = [_with_bytecode(unpacked, bytecode) for unpacked in found]
        if self._cache and is_complete:  # a file that no RECORD lists would be lost
            for unpacked in found:
                self._cache.store(unpacked)
        return [*found, *apart]

    def _batches(self, files: Sequence[StagedFile]) -> list[list[StagedFile]]:
        return batches_of(files) if self._bytecode else []

    def _compile(self, modules: Sequence[StagedFile], tree: Path) -> dict[str, str]:
        return compile_batch(
            modules, tree=tree, destination=self._destination, processes=self._processes
        )

    def _results(self, futures: Sequence[Future[list[UnpackedWheel]]]) -> list[UnpackedWheel]:
        """Wait for all the tasks. The first error, or an interrupt, stops the others."""
        try:
            with self._processes.kill_on_error():
                done, _ = wait(futures, return_when=FIRST_EXCEPTION)
                return [unpacked for future in done for unpacked in future.result()]
        except BaseException:
            if self._cache:
                self._cache.cancel()
            raise


def _with_bytecode(unpacked: UnpackedWheel, bytecode: dict[str, str]) -> UnpackedWheel:
    own = {file.path: bytecode[file.path] for file in unpacked.files if file.path in bytecode}
    return replace(unpacked, bytecode=own)


def _remove_files(unpacked: UnpackedWheel) -> None:
    for file in unpacked.files:
        moves.remove(f"{unpacked.tree}/{file.path}")
    moves.prune(str(unpacked.tree))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
