"""Run pip on exactly the given wheels, unaffected by the machine's pip settings."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.environment.installed import scan
from accelpin.environment.pip_config import without_pip_settings
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import Scheme, TargetPython
from accelpin.network.download import Download

# Imports pip from a given directory or wheel, without adding that to sys.path.
_FIND_PIP = """\
import sys
from importlib.machinery import PathFinder
home = sys.argv.pop(1)
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [home], target) if name == "pip" else None
sys.meta_path.insert(0, Finder)
sys.path[:] = filter(None, sys.path)
"""
_LAUNCHER = f"""{_FIND_PIP}\
import runpy
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""
_PRINT_SCHEME = f"""{_FIND_PIP}\
import json
from pip._internal.locations import get_scheme
scheme = get_scheme("any", prefix=sys.argv[1])
keys = "purelib", "platlib", "scripts", "headers", "data"
print(json.dumps({{key: getattr(scheme, key) for key in keys}}))
"""
_INSTALL_OPTIONS = (
    "--no-deps",
    "--no-index",
    "--require-hashes",
    "--ignore-requires-python",
    "--no-cache-dir",
    "--no-input",
)
_ERROR_LINES = 15  # of pip's output


class ProcessGroup:
    """Child processes that are killed together after an error or an interrupt.

    They inherit `descriptors`. If accelpin is killed, they hold its lock until they exit.
    """

    def __init__(self, *descriptors: int) -> None:
        self._descriptors = descriptors
        self._running: list[subprocess.Popen[bytes]] = []
        self._is_killed = False

    def run(
        self, command: Sequence[str], environ: Mapping[str, str] | None = None, stdin: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command to its end. Its stderr is merged into its stdout."""
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environ,
            pass_fds=self._descriptors,
        ) as process:
            self._running.append(process)
            if self._is_killed:
                process.kill()
            with self.kill_on_error():
                output, _ = process.communicate(stdin)
        return subprocess.CompletedProcess(command, process.returncode, output)

    @contextmanager
    def kill_on_error(self) -> Iterator[None]:
        """Kill every process of the group, and any started later, if the block raises."""
        try:
            yield
        except BaseException:
            self._is_killed = True
            for process in self._running:
                process.kill()
            raise


class Pip:
    """Runs the target's pip; or else accelpin's, if it supports the target; or else ensurepip's."""

    def __init__(self, target: TargetPython, environ: Mapping[str, str], scratch: Path) -> None:
        self._target = target
        self._environ = environ
        self._scratch = scratch

    def home(self) -> Path:
        """Return the directory or wheel from which pip is imported."""
        home = _find_pip(self._target)
        if home is None:
            message = f"{self._target.python} has no pip, and accelpin's own pip cannot run on it"
            raise UsageError(error(Code.BAD_TARGET, message, hint="install pip into the target"))
        return home

    def version(self) -> str:
        """Return the version of the pip that would be run."""
        home = self.home()
        installed = scan([home]).get(NormalizedName("pip"))
        if installed:
            return str(installed.version)
        # ensurepip's wheel is named pip-VERSION-TAGS.whl.
        parts = home.name.split("-")
        return parts[1] if len(parts) > 1 else ""

    def install(
        self,
        python: str,
        *,
        wheels: Iterable[Download],
        options: Sequence[str],
        processes: ProcessGroup | None = None,
    ) -> str:
        """Install the wheels, and return pip's output.

        pip gets their paths. From an index or --find-links, it would discard a wheel whose local
        version label is missing from its metadata.
        """
        # A later run recognises the temporary directory of a killed run by the name "pins".
        (self._scratch / "pins").mkdir(exist_ok=True)
        directory = Path(tempfile.mkdtemp(dir=self._scratch / "pins"))
        requirements = directory / "pins.txt"
        lines = [
            f"{wheel.path.absolute().as_uri()} --hash=sha256:{wheel.sha256}\n" for wheel in wheels
        ]
        requirements.write_text("".join(lines), encoding="utf-8")
        environ = without_pip_settings(self._environ)
        if python != self._target.python:
            environ.pop("PYTHONPATH", None)
        environ.update(PIP_ROOT_USER_ACTION="ignore", TMPDIR=str(directory))
        command = [python, "-c", _LAUNCHER, str(self.home()), "install"]
        command += [*_INSTALL_OPTIONS, *options, "-r", str(requirements)]
        result = (processes or ProcessGroup()).run(command, environ)
        output = result.stdout.decode(errors="replace")
        if result.returncode:
            message = f"pip failed with status {result.returncode}"
            log = [line for line in output.splitlines() if not line.startswith("Processing ")]
            details = log[-_ERROR_LINES:]
            hint = "fix the error above and retry"
            raise OperationError(error(Code.INSTALL_FAILED, message, *details, hint=hint))
        return output


def scheme_for_prefix(target: TargetPython, prefix: Path, environ: Mapping[str, str]) -> Scheme:
    """Return the scheme of --prefix. On Debian it depends on pip's version, so pip is asked."""
    home = _find_pip(target)
    if home:
        command = [target.python, "-c", _PRINT_SCHEME, str(home), str(prefix)]
        result = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode == 0:
            scheme = Scheme.from_dict(json.loads(result.stdout.splitlines()[-1]))
            return replace(scheme, headers=scheme.headers.parent)
    # That function is internal to pip, and a later pip may not have it.
    return target.scheme.map(lambda path: prefix / os.path.relpath(path, target.scheme.data))


def _find_pip(target: TargetPython) -> Path | None:
    return target.pip_home or _own_pip(target) or target.bundled_pip


def _own_pip(target: TargetPython) -> Path | None:
    """Return the directory of accelpin's own pip, if that supports the target's Python version."""
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None:
        return None
    home = Path(spec.origin).parent.parent
    pip = scan([home]).get(NormalizedName("pip"))
    requires_python = pip.metadata.requires_python if pip else None
    return home if SpecifierSet(requires_python or "").contains(target.version) else None
