"""What each file of the project imports, as the target's own parser reads it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from accelpin.models.findings import Code, Finding, note
from accelpin.models.values import entity, frozen
from accelpin.verify.project import Project
from accelpin.verify.worker import Worker, WorkerStoppedError

MAX_BYTES = 5_000_000
SCRIPT = os.path.join(os.path.dirname(__file__), "scanner.py")


class Guard(Enum):
    """What keeps an import from running, or from failing, when its file is imported."""

    NONE = "none"
    MAIN = "main"  # if __name__ == "__main__"
    CONDITION = "condition"  # any other if, a loop, with, or an except clause
    FUNCTION = "function"
    TRY = "try"


@frozen
class Import:
    """`import module`, or `from module import name`."""

    line: int
    module: str
    name: str
    level: int  # the number of leading dots
    guard: Guard
    binds: str


@frozen
class PathChange:
    """An addition to `sys.path`."""

    directory: str | None  # None if only running the code would give it
    is_first: bool


@entity
class Source:
    """One parsed file. Imports under `if TYPE_CHECKING` never run, so they are left out."""

    steps: tuple[Import | PathChange, ...] = ()  # in the order of the file
    # The attributes of imported modules that importing this file is certain to read:
    attributes: tuple[tuple[int, str, str], ...] = ()  # line, module, dotted attribute
    # What the file adds to other modules or to sys.modules. `module.*` is any name.
    patches: tuple[tuple[int, str], ...] = ()  # line, dotted name
    bound: frozenset[str] = frozenset()  # its global names
    bound_once: frozenset[str] = frozenset()  # those that only one statement can set
    has_other_names: bool = True  # it may have names that are not in `bound`
    exported: tuple[str, ...] = ()  # __all__
    cuda: tuple[int, str] | None = None  # the first line that says cuda or nccl, and the word


class Sources:
    """Parses each file once, when it is first needed."""

    def __init__(self, project: Project, start_worker: Callable[[], Worker], python: str) -> None:
        """`python` names the target in messages, as in "Python 3.12"."""
        self.parsed: dict[str, Source] = {}
        self.notes: dict[str, Finding] = {}  # about the files that could not be parsed
        self._project = project
        self._start_worker = start_worker
        self._python = python
        self._worker: Worker | None = None

    def get(self, file: str) -> Source:
        """Return a file's contents. One that cannot be parsed counts as empty, and gets a note."""
        if file not in self.parsed:
            reply = self._scan(file)
            if "steps" in reply:
                self.parsed[file] = _source(reply)
            else:
                self.parsed[file] = Source()
                self.notes[file] = self._note(file, reply)
        return self.parsed[file]

    def _scan(self, file: str) -> dict[str, Any]:
        if self._worker is None or not self._worker.is_running:
            self._worker = self._start_worker()
        try:
            if os.path.getsize(file) > MAX_BYTES:
                return {"unreadable": f"it is larger than {MAX_BYTES // 1_000_000} MB"}
            return self._worker.ask({"file": file})
        except OSError as exc:
            return {"unreadable": exc.strerror}
        except WorkerStoppedError as exc:
            return {"unreadable": f"the parser stopped ({exc.kind.value}: {exc.detail})"}

    def _note(self, file: str, reply: Mapping[str, Any]) -> Finding:
        origin = self._project.origin(file, reply.get("line") or None)
        if "unreadable" in reply:
            message = f"the imports of this file were not checked: {reply['unreadable']}"
            return note(Code.UNCHECKED, message, origin=origin)
        message = f"{self._python} cannot parse this file: {reply['syntax_error']}"
        return note(Code.SYNTAX_ERROR, message, "its imports were not checked", origin=origin)


def _source(reply: Mapping[str, Any]) -> Source:
    steps: list[Import | PathChange] = []
    for step in reply["steps"]:
        if "directory" in step:
            steps.append(PathChange(**step))
        else:
            steps.append(Import(**{**step, "guard": Guard(step["guard"])}))
    return Source(
        steps=tuple(steps),
        attributes=tuple(sorted(map(tuple, reply["attributes"]))),
        patches=tuple(map(tuple, reply["patches"])),
        bound=frozenset(reply["bound"]),
        bound_once=frozenset(reply["bound_once"]),
        has_other_names=reply["has_other_names"],
        exported=tuple(reply["exported"]),
        cuda=tuple(reply["cuda"]) if reply["cuda"] else None,
    )
