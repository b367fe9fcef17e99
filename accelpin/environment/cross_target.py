"""A target that is described by pip's options, not asked: another machine's Python."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.tags import mac_platforms
from packaging.version import Version

from accelpin.environment.tags import ALIASES, linux_platforms, tags_for
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.target import TargetPython

_GLIBC = "glibc 2.28"  # where none is stated: the oldest that today's torch runs on
_IMPLEMENTATIONS = {"cp": ("cpython", "CPython"), "pp": ("pypy", "PyPy")}
_WINDOWS_MACHINES = {"win_amd64": "AMD64", "win_arm64": "ARM64", "win32": "x86"}
_LINUX_MACHINES = "x86_64|aarch64|i686|armv7l|ppc64le|s390x|loongarch64|riscv64"


def assumed_target() -> TargetPython:
    """Linux x86_64 with the running Python's version, so that every runner judges alike."""
    version = Version(".".join(map(str, sys.version_info[:3])))
    blank = TargetPython("", "assumed", version, {}, (), (), Path(), None, Path(os.devnull), False)
    stated = {"platform": ["x86_64"], "python-version": [str(version)], "implementation": ["cp"]}
    return described(blank, stated)


def described(base: TargetPython, options: Mapping[str, Sequence[str]]) -> TargetPython:
    """Return `base` with what the options say in place of its own facts."""
    if not options:
        return base
    markers, version = dict(base.markers), base.version
    platforms = list(dict.fromkeys(tag.rpartition("-")[2] for tag in base.tags))
    if options.get("platform"):
        systems = [_system(tag) for tag in options["platform"]]
        if any(system[0] != systems[0][0] for system in systems):
            raise _usage("the --platform tags are of different machines", "run once for each")
        markers.update(systems[0][0], platform_release="", platform_version="")
        platforms = list(dict.fromkeys(tag for _, ladder in systems for tag in ladder))
    if options.get("python-version"):
        version = _version(options["python-version"][-1])
        markers["python_version"] = f"{version.major}.{version.minor}"
        markers["python_full_version"] = markers["implementation_version"] = str(version)
    short = (options.get("implementation") or [base.tags[0][:2]])[-1]
    if short in _IMPLEMENTATIONS:
        names = ("implementation_name", "platform_python_implementation")
        markers.update(zip(names, _IMPLEMENTATIONS[short]))
    abis = options.get("abi") or [f"{short}{version.major}{version.minor}"]
    tags = tags_for(short, version.release[:2], abis, [p for p in platforms if p != "any"])
    return replace(base, version=version, markers=markers, tags=tags)


def _version(text: str) -> Version:
    match = re.fullmatch(r"(3)\.?(\d{1,2})(?:\.(\d{1,3}))?", text)
    if match is None:
        raise _usage(f"--python-version is {text!r}", "give one such as 3.11")
    return Version(f"{match[1]}.{match[2]}.{match[3] or 0}")


def _system(tag: str) -> tuple[dict[str, str], list[str]]:
    """Return a platform tag's marker values, and every tag that such a machine accepts."""
    tag = tag.lower().replace("-", "_")
    for minor, alias in ALIASES.items():
        tag = tag.replace(f"{alias}_", f"manylinux_2_{minor}_")
    linux = rf"(?:(many|musl)linux_(\d)_(\d\d?)_|linux_)?({_LINUX_MACHINES})"
    if match := re.fullmatch(linux, tag):
        libc = f"{match[1]} {match[2]}.{match[3]}" if match[1] else _GLIBC
        return _markers("posix", "linux", "Linux", match[4]), list(linux_platforms(match[4], libc))
    if match := re.fullmatch(r"macosx_(\d\d)_(\d\d?)_(arm64|x86_64)", tag):
        ladder = mac_platforms((int(match[1]), int(match[2])), match[3])
        return _markers("posix", "darwin", "Darwin", match[3]), list(ladder)
    if tag in _WINDOWS_MACHINES:
        return _markers("nt", "win32", "Windows", _WINDOWS_MACHINES[tag]), [tag]
    hint = "give a wheel tag such as manylinux_2_28_aarch64; the accelerator is chosen with --accel"
    raise _usage(f"--platform is {tag!r}", hint)


def _markers(*values: str) -> dict[str, str]:
    return dict(zip(("os_name", "sys_platform", "platform_system", "platform_machine"), values))


def _usage(message: str, hint: str) -> UsageError:
    return UsageError(error(Code.USAGE, message, hint=hint))
