"""The checks that the rules list: variables, devices, programs and shared libraries."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from accelpin.doctor.device import diagnose
from accelpin.environment.hardware import Machine
from accelpin.environment.installed import recorded_files
from accelpin.models.filenames import parse_version
from accelpin.models.findings import join_first
from accelpin.models.health import OK, WARNING, Diagnostic
from accelpin.models.rules import CheckRule
from accelpin.models.target import Environment, TargetPython
from accelpin.policy.rules import Policy
from accelpin.policy.versions import base_of
from accelpin.wheel.contents import contents_of

_PATIENCE = 20  # seconds for a vendor's program


class _Fault(Exception):
    def __init__(self, message: str, fix: str = "") -> None:
        self.message, self.fix = message, fix


class MachineAudit:
    """Each way of checking returns what it saw (nothing if it does not apply) or raises _Fault."""

    def __init__(
        self, policy: Policy, environment: Environment, target: TargetPython, machine: Machine
    ):
        self._policy, self._environment, self._target = policy, environment, target
        self._machine, self._environ = machine, machine.environ

    def results(self) -> Iterator[Diagnostic]:
        rules = self._policy.rules
        checks = rules.checks
        if any(rule.platform for rule in checks) and not self._machine.sign(rules.detect):
            message = f"no SDK or device of {rules.platform} is here, so neither was checked"
            fix = "run doctor on the machine; in an image build this is as expected"
            yield Diagnostic("machine", WARNING, message, "nothing can run on the device", fix)
            checks = tuple(rule for rule in checks if not rule.platform)
        for rule in checks:
            yield from self._run(rule)

    def _run(self, rule: CheckRule) -> Iterator[Diagnostic]:
        ways = {
            "variable": self._variable,
            "paths": self._paths,
            "devices": self._devices,
            "command": self._command,
            "library": self._library,
            "loads": self._loads,
            "preload": self._preload,
        }
        try:
            seen = [way(rule) for key, way in ways.items() if getattr(rule, key)]
        except _Fault as fault:
            known = diagnose(self._policy, fault.message)
            cause, fix = (known.cause, known.fix) if known else (rule.cause, fault.fix or rule.fix)
            yield Diagnostic(rule.id, rule.severity, fault.message, cause, fix)
        else:
            yield from (Diagnostic(rule.id, OK, text) for text in seen[:1] if text)

    def _variable(self, rule: CheckRule) -> str | None:
        name, value = rule.variable, self._environ.get(rule.variable)
        if rule.holds:
            if value is not None and not fnmatch.fnmatchcase(value, rule.holds):
                raise _Fault(f"{name} is {value!r}")
            return value and f"{name} is {value}"
        wanted = list(filter(None, map(self._machine.expand, rule.lists)))
        if rule.lists and not wanted:
            return None  # the variables that it would list have checks of their own
        if not value:
            raise _Fault(f"{name} is not set")
        if not rule.lists and not os.path.exists(value):
            raise _Fault(f"{name} is {value}, which does not exist")
        listed = [os.path.realpath(entry) for entry in value.split(os.pathsep)]
        if lacking := [
            directory for directory in wanted if os.path.realpath(directory) not in listed
        ]:
            raise _Fault(f"{name} does not list {lacking[0]}")
        positions = [listed.index(os.path.realpath(directory)) for directory in wanted]
        if positions != sorted(positions):
            raise _Fault(f"{name} lists {wanted[-1]} before {wanted[0]}")
        return f"{name} lists {', then '.join(wanted)}" if wanted else f"{name} is {value}"

    def _paths(self, rule: CheckRule) -> str | None:
        patterns = list(filter(None, map(self._machine.expand, rule.paths)))
        found = [path for pattern in patterns for path in sorted(glob.glob(pattern))]
        if patterns and not found:
            raise _Fault(f"there is no {patterns[0]}")
        return next(iter(found), None)

    def _devices(self, rule: CheckRule) -> str:
        found = sorted(glob.glob(rule.devices))
        if len(found) < rule.least:
            raise _Fault(f"there is {f'only {found[0]}' if found else f'no {rule.devices}'}")
        closed = [path for path in found if not os.access(path, os.R_OK | os.W_OK)]
        if len(found) - len(closed) < rule.least:
            group = _group_of(closed[0])
            fix = f"sudo usermod -aG {group} $USER, and log in again"
            raise _Fault(f"you may not open {closed[0]}, which belongs to the group {group}", fix)
        return join_first(found, 3)

    def _command(self, rule: CheckRule) -> str:
        status, lines = self._call(*rule.command)
        if status:
            raise _Fault(f"{' '.join(rule.command)}: {lines[-1] if lines else f'status {status}'}")
        return f"{' '.join(rule.command)} runs"

    def _call(self, program: str, *arguments: str) -> tuple[int, list[str]]:
        path = shutil.which(program, path=self._environ.get("PATH", ""))
        if path is None:
            return 127, ["it is not on PATH"]
        try:
            done = subprocess.run(
                [path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self._environ,
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired) as exc:
            return 1, [str(exc)]
        return done.returncode, done.stdout.decode(errors="replace").strip().splitlines()

    @cached_property
    def _known_to_loader(self) -> list[str]:
        listing = self._call(shutil.which("ldconfig", path="/sbin:/usr/sbin") or "ldconfig", "-p")[
            1
        ]
        return [line.rpartition(" => ")[2] for line in listing if " => " in line and "64" in line]

    def find_library(self, name: str) -> str | None:
        """Look where the target's loader would: conda's Python has its own folder first."""
        own = [str(self._target.prefix / "lib")] * (self._target.prefix / "conda-meta").is_dir()
        directories = [
            *own,
            *filter(None, self._environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)),
        ]
        paths = (
            *(os.path.join(directory, name) for directory in directories),
            *self._known_to_loader,
        )
        return next((p for p in paths if os.path.basename(p) == name and os.path.isfile(p)), None)

    def _library(self, rule: CheckRule) -> str:
        path = self.find_library(rule.library)
        if path is None or f"{rule.holds}\0".encode() not in Path(path).read_bytes():
            raise _Fault(f"{path} lacks {rule.holds}" if path else f"there is no {rule.library}")
        return f"{path} has {rule.holds}".removesuffix(" has ")

    def _loads(self, rule: CheckRule) -> str | None:
        """Ask the real loader. What the stack ships is loaded by the time that it is needed."""
        sites = self._target.search_path
        files = [str(p) for pattern in rule.loads for site in sites for p in site.glob(pattern)]
        if not files:
            return None
        status, lines = self._call("ldd", *files)
        links = dict(
            re.findall(r"^\s*(\S+) => (not found|/.*?)(?: \(0x\w+\))?$", "\n".join(lines), re.M)
        )
        members = (member.installed for member in self._environment.stack.values())
        shipped = {
            os.path.basename(path) for package in members for path in recorded_files(package)
        }
        if missing := [
            name for name, path in links.items() if path == "not found" and name not in shipped
        ]:
            raise _Fault(f"not found: {join_first(missing, 4)}")
        if status:
            raise _Fault(f"ldd: {lines[-1].strip() if lines else status}")
        roots = sorted(
            _roots(p for name, p in links.items() if name in rule.one_sdk and p[0] == "/")
        )
        if len(roots) > 1:
            raise _Fault(f"they come from {' and from '.join(roots)}")
        return f"all resolve{f', from {roots[0]}' if roots else ''}"

    def _preload(self, rule: CheckRule) -> str | None:
        paths = self._environ.get("LD_PRELOAD", "").replace(":", " ").split()
        path = next((Path(p) for p in paths if os.path.basename(p) == rule.preload), None)
        anchor = (
            self._environment.installed.get(self._policy.anchor) if self._policy.anchor else None
        )
        if path is None or anchor is None:
            return None
        site = path.resolve().parent.parent.parent  # of SITE/torch/lib/FILE
        files = [p.relative_to(site).as_posix() for p in site.glob(f"{anchor.name}/version.py")]
        stated = contents_of(files, lambda name: (site / name).read_bytes()).versions.values()
        version = parse_version(next(iter(stated), ""))
        if version is None:
            fix = "unpack the whole wheel, and preload the file in it"
            raise _Fault(f"the release of {path} cannot be told: no version.py lies above it", fix)
        if base_of(version) != base_of(anchor.version):
            raise _Fault(f"{path} is of {anchor.name} {version}, but {anchor} is installed")
        return f"{path} is of {anchor.name} {version}"


def _roots(paths: Iterable[str]) -> set[str]:
    """An SDK's libraries lie in its lib or lib64, perhaps below a folder for the architecture."""
    return {
        re.sub(r"(/[^/]+-linux)?/lib(64)?(/.*)?$", "", os.path.dirname(os.path.realpath(p)))
        for p in paths
    }


def _group_of(path: str) -> str:
    try:
        return Path(path).group()
    except KeyError:
        return str(os.stat(path).st_gid)
