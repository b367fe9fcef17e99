"""Try imports in processes of the target, so that no failure causes or hides another.

A process for each import would load torch each time. So the imports share a process, and a
failure that an earlier import could have caused is tried again in a clean one.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.values import frozen
from accelpin.verify.finder import Location
from accelpin.verify.graph import ImportedName
from accelpin.verify.worker import FailureKind, Frame, Worker, WorkerStoppedError

SCRIPT = os.path.join(os.path.dirname(__file__), "importer.py")


@frozen
class Traceback:
    """How an import has failed."""

    kind: FailureKind
    message: str  # of the exception; else the signal, the exit status or the limit
    frames: tuple[Frame, ...]  # outermost first
    exception: str | None = None  # the name of its type
    wrappers: tuple[str, ...] = ()  # the messages of the exceptions that were raised from it
    missing_module: str | None = None  # is missing, or lacks `missing_name`
    missing_name: str | None = None
    output: str = ""  # the end of what the import printed

    @property
    def cause(self) -> tuple[object, ...]:
        """Equal for imports that fail in the same way at the same line."""
        return self.kind, self.exception, self.message, self.frames[-1:]

    @property
    def has_side_effects(self) -> bool:
        """Whether code was stopped half-way, which can break later imports."""
        return self.missing_module is None or any(frame.is_module_level for frame in self.frames)


class _Process:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.is_fresh = True  # it has imported nothing
        self.is_tainted = False  # by a failed import, or by the project's own code
        self.lacks_earlier_imports = False


class ImportRunner:
    """Imports each module and name at most once, unless its failure has to be confirmed."""

    def __init__(self, start_worker: Callable[[Path | None], Worker]) -> None:
        """`start_worker` takes the working directory, or None for an empty one."""
        self._start_worker = start_worker
        self._shared = _Process(start_worker(None))
        self._spare: _Process | None = None
        self._locator = self._shared
        self._locations: dict[str, Location] = {}
        self._results: dict[ImportedName, Traceback | None] = {}
        self._confirmed: set[tuple[object, ...]] = set()
        self._conflicting: set[str] = set()  # top-level modules that import only by themselves
        self._fatal_files: dict[str, Traceback] = {}  # importing one of these ends the process

    def search_path(self) -> list[Path]:
        """Return the target's `sys.path`. Raises UsageError."""
        return [Path(entry) for entry in self._ask_locator({"action": "path"})["path"] if entry]

    def locate(self, top_level: str) -> Location:
        """Find a top-level module in the target, without running it. Raises UsageError."""
        if top_level not in self._locations:
            reply = self._ask_locator({"action": "locate", "module": top_level})
            self._locations[top_level] = Location(**reply)
        return self._locations[top_level]

    def import_project(self, module: str, path: Sequence[str], directory: Path) -> Traceback | None:
        """Import the project's own module, in a new process that later imports go on to use."""
        self._shared.worker.close()
        self._shared = _Process(self._start_worker(directory))
        failure = self._attempt(self._shared, ImportedName(module), path)
        self._shared.is_tainted = True
        if failure:
            self._accept(failure)
        return failure

    def check(self, imported: ImportedName) -> Traceback | None:
        """Import a third-party module or name. A package that fails is not run for each member."""
        parts = imported.module.split(".")
        modules = [ImportedName(".".join(parts[: end + 1])) for end in range(len(parts))]
        for step in (*modules, imported):
            if step not in self._results:
                self._results[step] = self._run(step)
            if self._results[step]:
                return self._results[step]
        return None

    def _run(self, imported: ImportedName) -> Traceback | None:
        if not self._shared.worker.is_running:
            self._shared = self._process_with_earlier_imports()
        was_fresh = self._shared.is_fresh
        was_tainted = self._shared.is_tainted
        failure = self._attempt(self._shared, imported)
        if failure and not was_fresh and self._is_doubtful(failure, was_tainted):
            failure = self._confirm(imported, failure)
        if failure:
            self._accept(failure)
        return failure

    def _is_doubtful(self, failure: Traceback, was_tainted: bool) -> bool:
        if failure.cause in self._confirmed:
            return False
        if failure.missing_module is None:
            # Two libraries that the project never imports together can be in conflict.
            return was_tainted or failure.kind in (FailureKind.EXCEPTION, FailureKind.CRASH)
        if not was_tainted:
            return False
        return self.locate(failure.missing_module.partition(".")[0]).is_found

    def _confirm(self, imported: ImportedName, failure: Traceback) -> Traceback | None:
        if self._spare is None or self._spare.is_tainted:
            if self._spare:
                self._spare.worker.close()
            self._spare = _Process(self._start_worker(None))
        alone = self._attempt(self._spare, imported)
        if alone and alone.cause == failure.cause and not self._shared.lacks_earlier_imports:
            return alone
        self._shared.worker.close()
        if alone is None:
            self._shared = self._spare
            self._shared.lacks_earlier_imports = True
            self._spare = None
            return None
        # It may depend on an earlier import, as an extension of torch depends on torch.
        self._shared = self._process_with_earlier_imports()
        return self._attempt(self._shared, imported)

    def _process_with_earlier_imports(self) -> _Process:
        """Start a process and repeat the imports that worked, except those that conflict."""
        while True:
            process = _Process(self._start_worker(None))
            for imported, failure in self._results.items():
                is_skipped = failure or imported.name or imported.top_level in self._conflicting
                if not is_skipped and self._attempt(process, imported):
                    self._conflicting.add(imported.top_level)
                    process.worker.close()
                    break
            else:
                return process

    def _accept(self, failure: Traceback) -> None:
        self._confirmed.add(failure.cause)
        files = [frame.file for frame in failure.frames if frame.is_module_level]
        if failure.exception is None and files:
            self._fatal_files.setdefault(files[-1], failure)

    def _attempt(
        self, process: _Process, imported: ImportedName, path: Sequence[str] = ()
    ) -> Traceback | None:
        request = {
            "action": "import",
            "module": imported.module,
            "name": imported.name,
            "is_attribute": imported.is_attribute,
            "path": list(path),
            "fatal_files": list(self._fatal_files),
        }
        process.is_fresh = False
        try:
            reply = process.worker.ask(request)
        except WorkerStoppedError as exc:
            process.is_tainted = True
            return Traceback(exc.kind, exc.detail, exc.frames, output=process.worker.output)
        if not reply:
            return None
        failure = self._traceback(reply, process.worker.output)
        if failure.has_side_effects:
            process.is_tainted = True
        return failure

    def _traceback(self, reply: Mapping[str, Any], output: str) -> Traceback:
        frames = tuple(Frame(*frame) for frame in reply["frames"])
        if "fatal_file" in reply:
            earlier = self._fatal_files[reply["fatal_file"]]
            start = [frame.file for frame in earlier.frames].index(reply["fatal_file"])
            return replace(earlier, frames=(*frames, *earlier.frames[start:]))
        return Traceback(
            kind=FailureKind(reply["kind"]),
            message=reply["message"],
            frames=frames,
            exception=reply["exception"],
            wrappers=tuple(reply["wrappers"]),
            missing_module=reply["missing_module"],
            missing_name=reply["missing_name"],
            output=output,
        )

    def _ask_locator(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Ask a process that has imported nothing, since an import can change the path."""
        if not (self._locator.is_fresh and self._locator.worker.is_running):
            self._locator = _Process(self._start_worker(None))
        try:
            return self._locator.worker.ask(request)
        except WorkerStoppedError as exc:
            message = f"the target's Python stopped before any import ({exc.kind.value}: {exc})"
            last_lines = self._locator.worker.output.splitlines()[-3:]
            hint = "run `accelpin doctor`; if it is only slow, raise --import-timeout"
            raise UsageError(error(Code.BAD_TARGET, message, *last_lines, hint=hint)) from None
