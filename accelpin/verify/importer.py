"""Run by the target interpreter, to import modules and describe how they fail.

Standard library only, and Python 3.8 syntax. `worker.py` describes the protocol.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's directory

import contextlib
import faulthandler
import importlib
import importlib.util
import io
import json
import os
import re
import signal
import sysconfig
import traceback
from types import ModuleType
from typing import Any

_LONGEST_MESSAGE = 4000
_SENDING = ("socket.connect", "socket.sendto")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
# Older interpreters give these names only in the text of the exception.
_NO_NAME = re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'")
_NO_ATTRIBUTE = re.compile(r"module '?(?P<module>[\w.]+)'? has no attribute '?(?P<name>\w+)")


class _NetworkBlockedError(OSError):
    pass


class _StdinReadError(EOFError):
    pass


class _KnownToFail(BaseException):
    """Stops an import before it runs a file that has already hung or crashed a process."""


class _Stdin(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        raise _StdinReadError


def _locate(name: str) -> dict[str, Any]:
    """Find a top-level module without running it."""
    try:
        spec = importlib.util.find_spec(name)
    except Exception:  # from a finder that a .pth file has installed; the import will show it
        return {"is_found": True}
    if spec is None:
        return {"is_found": False}
    file = spec.origin if spec.has_location else None
    below_stdlib = os.path.relpath(file or os.sep, sysconfig.get_path("stdlib"))
    in_stdlib = not below_stdlib.startswith((os.pardir, "site-packages", "dist-packages"))
    return {
        "is_found": True,
        "file": file,
        "is_namespace": spec.origin is None and spec.submodule_search_locations is not None,
        "is_stdlib": in_stdlib or spec.origin in ("built-in", "frozen"),
    }


def _read_attribute(module: str, path: str) -> None:
    """Follow `path` through modules. Reading an attribute of any other object could run code.

    If it ends in parentheses, the function that it leads to is called.
    """
    value: Any = importlib.import_module(module)
    for name in path.replace("()", "").split("."):
        if not isinstance(value, ModuleType):
            return
        try:
            value = getattr(value, name)
        except AttributeError:
            # Any other import in the program can make a submodule an attribute.
            submodule = f"{value.__name__}.{name}"
            if not (hasattr(value, "__path__") and importlib.util.find_spec(submodule)):
                raise
            try:
                value = importlib.import_module(submodule)
            except Exception:
                return  # the line that imports it has the finding
    if path.endswith("()"):
        value()


def _missing(exc: BaseException) -> tuple[str | None, str | None]:
    """Return the module that is missing, or a module and the name that it lacks."""
    if isinstance(exc, ModuleNotFoundError):
        return exc.name, None
    if isinstance(exc, (ImportError, AttributeError)):
        match = _NO_NAME.match(_text(exc)) or _NO_ATTRIBUTE.match(_text(exc))
        if match:
            return match["module"], match["name"]
        owner = getattr(exc, "obj", None)
        if isinstance(owner, ModuleType) and "partially initialized" not in _text(exc):
            return owner.__name__, exc.name
    if isinstance(exc, AttributeError) and exc.__traceback__:
        # A module's own __getattr__ can use any words.
        frame, _ = list(traceback.walk_tb(exc.__traceback__))[-1]
        if getattr(frame.f_globals.get("__getattr__"), "__code__", None) is frame.f_code:
            return frame.f_globals["__name__"], str(frame.f_locals[frame.f_code.co_varnames[0]])
    return None, None


def _text(exc: BaseException) -> str:
    try:
        return str(exc).strip()[:_LONGEST_MESSAGE]
    except Exception:
        return ""


def _chain(exc: BaseException) -> list[BaseException]:
    """Return an exception and all that led to it, outermost first."""
    chain = []
    current: BaseException | None = exc
    while current is not None and current not in chain:
        chain.append(current)
        current = current.__cause__ or current.__context__
    return chain


def _wrappers_and_cause(chain: list[BaseException]) -> list[BaseException]:
    """Cut a chain after the real error. A lazy module wraps that in an exception of its own."""
    for position, (outer, inner) in enumerate(zip(chain, chain[1:])):
        hides_import_error = isinstance(inner, ImportError) and _missing(outer)[0] is None
        if outer.__cause__ is None and not hides_import_error:
            return chain[: position + 1]
    return chain


def _describe(exc: BaseException) -> dict[str, Any]:
    chain = _chain(exc)
    relevant = _wrappers_and_cause(chain)
    cause = relevant[-1]
    kind = "exit" if isinstance(cause, SystemExit) else "exception"
    if any(isinstance(link, _StdinReadError) for link in chain):
        kind = "stdin"
    if any(isinstance(link, _NetworkBlockedError) for link in chain):
        kind = "network"
    frames = []
    for link in relevant:
        for frame, line in traceback.walk_tb(link.__traceback__):
            code = frame.f_code
            if code.co_filename != __file__ and not code.co_filename.startswith("<"):
                frames.append((code.co_filename, line, code.co_name))
    if isinstance(cause, SyntaxError) and cause.filename:
        frames.append((cause.filename, cause.lineno or 1, "<module>"))
    module, name = _missing(cause)
    return {
        "kind": kind,
        "exception": type(cause).__name__,
        "message": _text(cause),
        "wrappers": [_text(link) for link in relevant[:-1]],
        "missing_module": module,
        "missing_name": name,
        "frames": frames,
    }


def _forget_orphans(before: set[str]) -> None:
    """Python keeps the submodules of a package that failed, so they would seem to import."""
    for name in sorted(set(sys.modules) - before):
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:
            del sys.modules[name]


class _Importer:
    def __init__(self) -> None:
        self._fatal_files: frozenset[str] = frozenset()
        self._reached_fatal_file: str | None = None
        self._local_hosts = (None, "", "localhost", "127.0.0.1", "::1", os.uname().nodename)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Keep the imports off the network, and away from files that have ended a process."""
        if event == "exec":
            file = getattr(arguments[0], "co_filename", None)
            if file in self._fatal_files:
                self._reached_fatal_file = file
                raise _KnownToFail
        elif (event in _SENDING and isinstance(arguments[1], tuple)) or (
            event in _LOOKUPS and arguments[0] not in self._local_hosts
        ):
            raise _NetworkBlockedError("accelpin verify does not let imports use the network")

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Handle one request. The reply to an import that succeeds is empty."""
        if request["action"] == "path":
            return {"path": sys.path}
        if request["action"] == "locate":
            return _locate(request["module"])
        self._fatal_files = frozenset(request["fatal_files"])
        self._reached_fatal_file = None
        before = set(sys.modules)
        reply = {}
        try:
            self._import(request)
        except BaseException as exc:
            reply = _describe(exc)
            _forget_orphans(before)
        if self._reached_fatal_file:
            return {"fatal_file": self._reached_fatal_file, "frames": reply.get("frames", [])}
        return reply

    def _import(self, request: dict[str, Any]) -> None:
        module = request["module"]
        name = request["name"]
        sys.path[:0] = request["path"]
        if request["is_attribute"]:
            _read_attribute(module, name)
        elif name:
            exec(f"from {module} import {name}", {})
        else:
            importlib.import_module(module)


def _serve() -> None:
    descriptors = [int(argument) for argument in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    request_pipe, reply_pipe, stack_file = descriptors
    del sys.argv[1:]
    faulthandler.enable(stack_file, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack_file, all_threads=False)
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Stdin()), encoding="utf-8")
    importer = _Importer()
    sys.addaudithook(importer.audit)
    process = os.getpid()
    with open(request_pipe) as requests, open(reply_pipe, "w") as replies:
        for line in requests:
            reply = importer.answer(json.loads(line))
            if os.getpid() != process:  # the import has forked
                break
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):  # the import may have replaced it
                    stream.flush()
            replies.write(json.dumps(reply) + "\n")
            replies.flush()
    os._exit(0)  # without waiting for the threads that imports have started


if __name__ == "__main__":
    _serve()
