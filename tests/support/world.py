"""One test's machine: a virtual environment, a public index and a vendor's."""

import contextlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from accelpin.cli.main import main
from tests.support.archives import Package, write_tree
from tests.support.index import Index

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
GUARD = Path(__file__).parent / "guard"
MUSA = "--accel musa --sdk 5.2.0"
TORCH, PLUGIN = "torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0"
# Enough of torch for doctor's probes. FAULT names what goes wrong.
FAKE_TORCH = """
import contextlib, os, time, types
__version__, bfloat16, FAULT = "2.9.1", "bfloat16", os.environ.get("FAULT", "")
if FAULT.startswith("raise "):
    raise ImportError(FAULT[6:])
time.sleep(60 * (FAULT == "hang"))
if FAULT == "crash":
    os.abort()
class Tensor:
    dtype = bfloat16
    __matmul__ = float = mean = numpy = lambda self, *other: self
    item = lambda self: 0 if FAULT == "wrong" else 64
ones = lambda *size, **options: Tensor()
autocast = lambda *name, **options: contextlib.nullcontext()
musa = types.SimpleNamespace(
    is_available=lambda: FAULT != "absent", device_count=lambda: 1, mem_get_info=lambda n: (1, 8)
)
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def added(self):
        return [line[2:] for line in self.out.splitlines() if line.startswith("+ ")]

    @property
    def removed(self):
        return [line[2:] for line in self.out.splitlines() if line.startswith("- ")]

    @property
    def message(self):
        """stderr without its two opening lines."""
        lines = self.err.splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("Platform: ", "Target: ")))


class World:
    def __init__(self, folder, server):
        self.folder = folder
        self.public, self.vendor = Index(server, "public"), Index(server, "vendor")
        self.prefix = folder / "env"
        venv.create(self.prefix, symlinks=True)
        self.python = str(self.prefix / "bin" / "python")
        self.site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": self.prefix}))
        self.host_rules = write_tree(folder, {"host.toml": "", ".git": ""}) / "host.toml"
        sources = ("musa", "ascend", "torch-cpu", "torch-cuda")
        self.environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "VIRTUAL_ENV": str(self.prefix),
            "PYTHONPATH": str(GUARD),
            "TESTS_ESCAPE_LOG": os.environ["TESTS_ESCAPE_LOG"],
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": self.public.url,
            "PIP_RETRIES": "0",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "ACCELPIN_HOST_RULES": str(self.host_rules),
            "ACCELPIN_CACHE_DIR": str(folder / "cache"),
            "ACCELPIN_SOURCE": " ".join(f"{name}={self.vendor.url}" for name in sources),
        }

    def run(self, command, status=0):
        """Run a command line in this process, and check its exit status."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            actual = main(shlex.split(command), self.environ)
        assert status is None or actual == status, err.getvalue()
        return Result(actual, self.plain(out.getvalue()), self.plain(err.getvalue()))

    def install(self, arguments, status=0, on=MUSA):
        """Install. A run that fails must leave the environment as it was."""
        before = self.snapshot()
        result = self.run(f"install {on} {arguments}", status)
        if result.status or "--dry-run" in arguments:
            assert self.snapshot() == before
        return result

    def plan(self, arguments, status=0, on=MUSA):
        return self.install(f"--dry-run {arguments}", status, on)

    def spawn(self, command, fault=None, **options):
        arguments = [sys.executable, "-m", "accelpin", *shlex.split(command)]
        environ = {**self.environ, "PYTHONPATH": os.pathsep.join((str(GUARD), str(ROOT)))}
        environ.update({"TESTS_FAULT": fault} if fault else {})
        return subprocess.Popen(arguments, env=environ, **options)

    def steps(self, command):
        """Run a command, and return each of its changes to the environment, as `spawn` counts."""
        process = self.spawn(command, f"LIST 0 {self.prefix}", stdout=subprocess.PIPE, text=True)
        steps = re.findall(r"^step: (.*)", process.communicate()[0], re.MULTILINE)
        assert process.returncode == 0
        return steps

    def plain(self, text):
        """Replace what differs from run to run."""
        for index in (self.public, self.vendor):
            text = text.replace(index.url, index.name.upper())
            text = text.replace(index.root, index.name.upper())
        return text.replace(str(self.folder), "TMP")

    def write(self, name, content):
        return write_tree(self.folder, {name: content}) / name

    def wheel(self, text, folder="wheels", **more):
        filename, data = Package.parse(text, **more).wheel()
        return self.write(f"{folder}/{filename}", data)

    def have(self, *texts, installer="pip", site=None, **more):
        """Put packages into the environment, as an image would have them."""
        for text in texts:
            package = Package.parse(text, **more)
            members = {**package.members("image"), f"{package.stem}.dist-info/INSTALLER": installer}
            write_tree(site or self.site, members)

    def evaluate(self, module, name="ORIGIN"):
        code = f"import {module}; print({module}.{name})"
        command = [self.python, "-B", "-c", code]
        return subprocess.check_output(command, env=self.environ, text=True, cwd="/").strip()

    def pip(self, *arguments):
        """Run the real pip on the environment."""
        import pip

        command = [self.python, str(Path(pip.__file__).parent / "__pip-runner__.py"), *arguments]
        environ = {**self.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
        return subprocess.run(command, env=environ, capture_output=True, text=True)

    def check(self, arguments, status=1):
        """Return the gate's findings as "FILE:LINE SEVERITY CODE"."""
        findings = json.loads(self.run(f"check --format json {arguments}", status).out)["findings"]
        return [f"{f['file']}:{f['line']} {f['severity']} {f['code']}" for f in findings]

    def empty(self):
        """Start again with a fresh environment."""
        venv.create(self.prefix, symlinks=True, clear=True)

    def peer(self, tool, *arguments):
        """Install with pip or uv."""
        if tool == "pip":
            return self.pip("install", *arguments)
        import uv

        command = [uv.find_uv_bin(), "pip", "install", "--no-config", "--no-cache", *arguments]
        environ = {**self.environ, "UV_DEFAULT_INDEX": self.environ["PIP_INDEX_URL"]}
        return subprocess.run(command, env=environ, capture_output=True, text=True)

    def origins(self):
        """What each installed test package says of itself."""
        texts = (path.read_text() for path in self.site.glob("*/__init__.py"))
        return sorted(text.split("'")[1] for text in texts)

    def snapshot(self):
        return snapshot(self.prefix)


def snapshot(top, skip=()):
    """Every file, link and folder, with its mode and what it holds."""

    def content(path):
        if path.name == "journal.done":  # without the times in it
            journal = json.loads(path.read_bytes())
            return {**journal, "written": None, "marks": sorted(journal["marks"])}
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = (path for path in top.rglob("*") if not set(path.parts) & set(skip))
    return {path.relative_to(top): (path.lstat().st_mode, content(path)) for path in paths}
