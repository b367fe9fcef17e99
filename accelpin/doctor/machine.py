"""The machine checks that the rules list: variables, devices, programs and shared libraries."""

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

from packaging.version import Version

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

_COMMAND_TIMEOUT = 20  # seconds
_NOT_FOUND = "not found"  # what ldd prints instead of a path
_LDD_LINE = re.compile(rf"^\s*(\S+) => ({_NOT_FOUND}|/.*?)(?: \(0x\w+\))?$", re.MULTILINE)


class _CheckFailed(Exception):
    def __init__(self, message: str, fix: str = "") -> None:
        self.message = message
        self.fix = fix  # replaces the rule's own


class MachineAudit:
    """A `_check_*` returns what it found, or None if it does not apply, or raises _CheckFailed."""

    def __init__(
        self, policy: Policy, environment: Environment, target: TargetPython, machine: Machine
    ) -> None:
        self._policy = policy
        self._environment = environment
        self._target = target
        self._machine = machine
        self._environ = machine.environ

    def results(self) -> Iterator[Diagnostic]:
        """Run the checks. Those of the platform are skipped if it is not on this machine."""
        rules = self._policy.rules
        checks = rules.checks
        if any(rule.platform for rule in checks) and not self._machine.evidence(rules.detect):
            yield Diagnostic(
                check="machine",
                status=WARNING,
                message=f"no {rules.platform} SDK or device was found, so neither was checked",
                cause="nothing can run on the device",
                fix="run doctor on the machine with the device; this is normal in an image build",
            )
            checks = tuple(rule for rule in checks if not rule.platform)
        for rule in checks:
            if diagnostic := self._run_rule(rule):
                yield diagnostic

    def find_library(self, name: str) -> str | None:
        """Find a shared library where the target's dynamic loader would look for it."""
        directories = []
        if (self._target.prefix / "conda-meta").is_dir():
            directories.append(str(self._target.prefix / "lib"))  # conda's Python looks here first
        directories += self._environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        candidates = [os.path.join(directory, name) for directory in directories if directory]
        for path in (*candidates, *self._ldconfig_libraries):
            if os.path.basename(path) == name and os.path.isfile(path):
                return path
        return None

    def _run_rule(self, rule: CheckRule) -> Diagnostic | None:
        checks_by_field = {
            "variable": self._check_variable,
            "paths": self._check_paths,
            "devices": self._check_devices,
            "command": self._check_command,
            "library": self._check_library,
            "loads": self._check_loads,
            "preload": self._check_preload,
        }
        try:
            found = [check(rule) for name, check in checks_by_field.items() if getattr(rule, name)]
        except _CheckFailed as failure:
            known = diagnose(self._policy, failure.message)
            fix = failure.fix or rule.fix
            return Diagnostic(
                check=rule.id,
                status=rule.severity,
                message=failure.message,
                cause=known.cause if known else rule.cause,
                fix=known.fix if known else fix,
            )
        if found and found[0]:
            return Diagnostic(rule.id, OK, found[0])
        return None

    def _expand_all(self, texts: Iterable[str]) -> list[str]:
        """Expand variables, and skip each text that uses an unset one."""
        expanded = [self._machine.expand(text) for text in texts]
        return [text for text in expanded if text]

    def _check_variable(self, rule: CheckRule) -> str | None:
        name = rule.variable
        value = self._environ.get(name)
        if rule.holds:
            if value is not None and not fnmatch.fnmatchcase(value, rule.holds):
                raise _CheckFailed(f"{name} is {value!r}")
            return f"{name} is {value}" if value else None
        required = self._expand_all(rule.lists)
        if rule.lists and not required:
            return None  # the unset variables have their own checks
        if not value:
            raise _CheckFailed(f"{name} is not set")
        if required:
            return _check_path_list(name, value, required)
        if not os.path.exists(value):
            raise _CheckFailed(f"{name} is {value}, which does not exist")
        return f"{name} is {value}"

    def _check_paths(self, rule: CheckRule) -> str | None:
        patterns = self._expand_all(rule.paths)
        if not patterns:
            return None
        for pattern in patterns:
            if matches := glob.glob(pattern):
                return min(matches)
        raise _CheckFailed(f"there is no {patterns[0]}")

    def _check_devices(self, rule: CheckRule) -> str:
        devices = sorted(glob.glob(rule.devices))
        if len(devices) < rule.least:
            if devices:
                raise _CheckFailed(f"there is only {devices[0]}")
            raise _CheckFailed(f"there is no {rule.devices}")
        forbidden = [path for path in devices if not os.access(path, os.R_OK | os.W_OK)]
        if len(devices) - len(forbidden) < rule.least:
            group = _group_of(forbidden[0])
            message = f"permission denied for {forbidden[0]}, which belongs to the group {group}"
            raise _CheckFailed(message, fix=f"sudo usermod -aG {group} $USER, and log in again")
        return join_first(devices, 3)

    def _check_command(self, rule: CheckRule) -> str:
        command = " ".join(rule.command)
        status, lines = self._run_program(*rule.command)
        if status:
            reason = lines[-1] if lines else f"exit status {status}"
            raise _CheckFailed(f"{command}: {reason}")
        return f"{command} runs"

    def _check_library(self, rule: CheckRule) -> str:
        path = self.find_library(rule.library)
        if path is None:
            raise _CheckFailed(f"there is no {rule.library}")
        if f"{rule.holds}\0".encode() not in Path(path).read_bytes():
            raise _CheckFailed(f"{path} lacks {rule.holds}")
        return f"{path} has {rule.holds}" if rule.holds else path

    def _check_loads(self, rule: CheckRule) -> str | None:
        """Ask the real dynamic loader whether it finds the libraries that some files link to."""
        files = []
        for pattern in rule.loads:
            for site in self._target.search_path:
                files += [str(path) for path in site.glob(pattern)]
        if not files:
            return None
        status, lines = self._run_program("ldd", *files)
        libraries = dict(_LDD_LINE.findall("\n".join(lines)))
        # A library that a vendor package bundles is already loaded when it is needed.
        bundled: set[str] = set()
        for package in self._environment.stack.values():
            bundled.update(map(os.path.basename, recorded_files(package.installed)))
        missing = []
        sdk_roots = set()
        for name, path in libraries.items():
            if path == _NOT_FOUND:
                if name not in bundled:
                    missing.append(name)
            elif name in rule.one_sdk:
                sdk_roots.add(_sdk_root(path))
        if missing:
            raise _CheckFailed(f"not found: {join_first(missing, 4)}")
        if status:
            raise _CheckFailed(f"ldd: {lines[-1].strip() if lines else status}")
        if len(sdk_roots) > 1:
            raise _CheckFailed(f"the libraries come from {' and from '.join(sorted(sdk_roots))}")
        if sdk_roots:
            return f"all libraries were found; the SDK is {sdk_roots.pop()}"
        return "all libraries were found"

    def _check_preload(self, rule: CheckRule) -> str | None:
        """A preloaded library of torch must have the version of the installed torch."""
        entries = self._environ.get("LD_PRELOAD", "").replace(":", " ").split()
        preloaded = [Path(entry) for entry in entries if os.path.basename(entry) == rule.preload]
        anchor_name = self._policy.anchor
        anchor = self._environment.installed.get(anchor_name) if anchor_name else None
        if not preloaded or anchor is None:
            return None
        path = preloaded[0]
        version = _version_of_library(path, anchor.name)
        if version is None:
            message = f"the version of {path} is unknown: its package has no version.py"
            raise _CheckFailed(message, fix="unpack the whole wheel, and preload the file in it")
        description = f"{path} is from {anchor.name} {version}"
        if base_of(version) != base_of(anchor.version):
            raise _CheckFailed(f"{description}, but {anchor} is installed")
        return description

    def _run_program(self, program: str, *arguments: str) -> tuple[int, list[str]]:
        """Return a program's exit status and output lines, also if it cannot be run."""
        path = shutil.which(program, path=self._environ.get("PATH", ""))
        if path is None:
            return 127, ["it is not on PATH"]
        try:
            result = subprocess.run(
                [path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self._environ,
                timeout=_COMMAND_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired) as exc:
            return 1, [str(exc)]
        return result.returncode, result.stdout.decode(errors="replace").strip().splitlines()

    @cached_property
    def _ldconfig_libraries(self) -> list[str]:
        """The paths of the 64-bit libraries in the dynamic loader's cache."""
        ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin") or "ldconfig"
        _, lines = self._run_program(ldconfig, "-p")
        return [line.rpartition(" => ")[2] for line in lines if " => " in line and "64" in line]


def _check_path_list(name: str, value: str, required: list[str]) -> str:
    """Check that a variable such as PATH lists the required directories, in their order."""
    listed = [os.path.realpath(entry) for entry in value.split(os.pathsep)]
    positions = []
    for directory in required:
        real_path = os.path.realpath(directory)
        if real_path not in listed:
            raise _CheckFailed(f"{name} does not list {directory}")
        positions.append(listed.index(real_path))
    if positions != sorted(positions):
        raise _CheckFailed(f"{name} lists {required[-1]} before {required[0]}")
    return f"{name} lists {', then '.join(required)}"


def _version_of_library(path: Path, package: str) -> Version | None:
    """For SITE/PACKAGE/lib/FILE, read the version from SITE/PACKAGE/version.py."""
    site = path.resolve().parent.parent.parent
    files = [file.relative_to(site).as_posix() for file in site.glob(f"{package}/version.py")]
    contents = contents_of(files, lambda name: (site / name).read_bytes())
    versions = list(contents.versions.values())
    return parse_version(versions[0]) if versions else None


def _sdk_root(library: str) -> str:
    """An SDK's libraries are in ROOT/lib or ROOT/ARCH-linux/lib, or the same with lib64."""
    directory = os.path.dirname(os.path.realpath(library))
    return re.sub(r"(/[^/]+-linux)?/lib(64)?(/.*)?$", "", directory)


def _group_of(path: str) -> str:
    try:
        return Path(path).group()
    except KeyError:
        return str(os.stat(path).st_gid)
