"""Running pip on exactly the given files, with no setting of the machine able to change them."""

from __future__ import annotations

import importlib.util
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName

from accelpin.environment.installed import scan
from accelpin.environment.pip_config import without_pip_settings
from accelpin.models.errors import OperationError, UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import TargetPython
from accelpin.network.download import Download

# Imports pip from one given place, without putting the rest of that place on the path.
_LAUNCHER = """\
import runpy, sys
from importlib.machinery import PathFinder
home = sys.argv.pop(1)
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [home], target) if name == "pip" else None
sys.meta_path.insert(0, Finder)
sys.path[:] = filter(None, sys.path)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


class ProcessGroup:
    """Processes that end when this run does. If it is killed, they hold its lock until they end."""

    def __init__(self, *descriptors: int) -> None:
        self._descriptors = descriptors
        self._running: list[subprocess.Popen[bytes]] = []
        self._is_over = False

    def run(
        self, command: Sequence[str], environ: Mapping[str, str] | None = None, stdin: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environ,
            pass_fds=self._descriptors,
        ) as process:
            self._running.append(process)
            if self._is_over:
                process.kill()
            with self.ended():
                output = process.communicate(stdin)[0]
        return subprocess.CompletedProcess(command, process.returncode, output)

    @contextmanager
    def ended(self) -> Iterator[None]:
        """On a failure or an interrupt, end all of them."""
        try:
            yield
        except BaseException:
            self._is_over = True
            for process in self._running:
                process.kill()
            raise


class Pip:
    """The target's own pip, else accelpin's if it supports the target, else ensurepip's."""

    def __init__(self, target: TargetPython, environ: Mapping[str, str], scratch: Path) -> None:
        self._target = target
        self._environ = environ
        self._scratch = scratch

    def home(self) -> Path:
        target = self._target
        home = target.pip_home or _own_pip(target) or target.bundled_pip
        if home is None:
            message = f"{target.python} has no pip, and accelpin's does not support it"
            raise UsageError(error(Code.BAD_TARGET, message, hint="install pip into the target"))
        return home

    def version(self) -> str:
        """Return the version of the pip that would be run."""
        home = self.home()
        installed = scan([home]).get(NormalizedName("pip"))
        if installed:
            return str(installed.version)
        return "".join(home.name.split("-")[1:2])  # ensurepip's wheel

    def install(
        self,
        python: str,
        wheels: Iterable[Download],
        flags: Sequence[str],
        processes: ProcessGroup | None = None,
    ) -> str:
        """Install the wheels and return what pip said.

        By path, since pip discards a listed wheel whose label is missing from its metadata.
        """
        (self._scratch / "pins").mkdir(exist_ok=True)
        directory = Path(tempfile.mkdtemp(dir=self._scratch / "pins"))
        lines = (f"{w.path.absolute().as_uri()} --hash=sha256:{w.sha256}\n" for w in wheels)
        (directory / "pins.txt").write_text("".join(lines), encoding="utf-8")
        fixed = ["--no-deps", "--no-index", "--require-hashes", "--ignore-requires-python"]
        arguments = [
            *fixed,
            "--no-cache-dir",
            "--no-input",
            *flags,
            "-r",
            str(directory / "pins.txt"),
        ]
        environ = without_pip_settings(self._environ)
        if python != self._target.python:
            environ.pop("PYTHONPATH", None)
        environ.update(PIP_ROOT_USER_ACTION="ignore", TMPDIR=str(directory))
        command = [python, "-c", _LAUNCHER, str(self.home()), "install", *arguments]
        done = (processes or ProcessGroup()).run(command, environ)
        output = done.stdout.decode(errors="replace")
        if done.returncode:
            said = [line for line in output.splitlines() if not line.startswith("Processing ")]
            message, hint = (
                f"pip failed with status {done.returncode}",
                "mend the cause and run it again",
            )
            raise OperationError(error(Code.INSTALL_FAILED, message, *said[-15:], hint=hint))
        return output


def _own_pip(target: TargetPython) -> Path | None:
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None:
        return None
    home = Path(spec.origin).parent.parent
    dependencies = (p.metadata.requires_python for name, p in scan([home]).items() if name == "pip")
    return home if SpecifierSet(next(dependencies, None) or "").contains(target.version) else None
