"""Running pip on exactly the given files, with no setting of the machine able to change them."""

from __future__ import annotations

import importlib.util
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet

from accelpin.host.installed import scan
from accelpin.host.pipconfig import without_pip_settings
from accelpin.index.download import Download
from accelpin.model.errors import BadInput, Failed
from accelpin.model.findings import Code, error
from accelpin.model.target import Target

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


class Pip:
    """The target's own pip, else accelpin's if it supports the target, else ensurepip's."""

    def __init__(self, target: Target, environ: Mapping[str, str], scratch: Path) -> None:
        self._target = target
        self._environ = environ
        self._scratch = scratch

    def home(self) -> Path:
        target = self._target
        home = target.pip_home or _own_pip(target) or target.bundled_pip
        if home is None:
            message = f"{target.python} has no pip, and accelpin's does not support it"
            raise BadInput(error(Code.BAD_TARGET, message, hint="install pip into the target"))
        return home

    def install(
        self,
        python: str,
        wheels: Iterable[Download],
        flags: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Install the wheels and return what pip said.

        By path, since pip discards a listed wheel whose label is missing from its metadata; and
        forced, since it would keep the same version from another source.
        """
        pins = self._scratch / "pins.txt"
        lines = (f"{w.path.absolute().as_uri()} --hash=sha256:{w.sha256}\n" for w in wheels)
        pins.write_text("".join(lines), encoding="utf-8")
        fixed = ["--no-deps", "--no-index", "--force-reinstall", "--require-hashes"]
        arguments = ["install", *fixed, "--ignore-requires-python", *flags, "-r", str(pins)]
        return self._run(python, arguments, variables or {})

    def uninstall(self, python: str, names: Sequence[str], variables: Mapping[str, str]) -> str:
        return self._run(python, ["uninstall", "--yes", *names], variables)

    def _run(self, python: str, arguments: list[str], variables: Mapping[str, str]) -> str:
        environ = without_pip_settings(self._environ)
        if python != self._target.python:
            environ.pop("PYTHONPATH", None)
        done = subprocess.run(
            [python, "-c", _LAUNCHER, str(self.home()), *arguments, "--no-cache-dir", "--no-input"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for us to answer
            env={**environ, "PIP_ROOT_USER_ACTION": "ignore", **variables},
        )
        output = done.stdout.decode(errors="replace")
        if done.returncode:
            said = [line for line in output.splitlines() if not line.startswith("Processing ")]
            message = f"pip {arguments[0]} failed with status {done.returncode}"
            hint = "mend the cause and run the same command again"
            raise Failed(error(Code.INSTALL_FAILED, message, *said[-15:], hint=hint))
        return output


def _own_pip(target: Target) -> Path | None:
    spec = importlib.util.find_spec("pip")
    if spec is None or spec.origin is None:
        return None
    home = Path(spec.origin).parent.parent
    needs = (p.metadata.requires_python for name, p in scan([home]).items() if name == "pip")
    return home if SpecifierSet(next(needs, None) or "").contains(target.version) else None
