"""A target on another machine, described by pip's options such as --platform."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.tags import mac_platforms
from packaging.version import Version

from accelpin.environment.tags import MANYLINUX_ALIASES, linux_platforms, tags_for
from accelpin.models.errors import usage_error
from accelpin.models.target import Scheme, TargetPython

_DEFAULT_LIBC = "glibc 2.28"  # the oldest that current versions of torch run on
_IMPLEMENTATIONS = {"cp": ("cpython", "CPython"), "pp": ("pypy", "PyPy")}
_WINDOWS_MACHINES = {"win_amd64": "AMD64", "win_arm64": "ARM64", "win32": "x86"}
_LINUX_TAG = (
    r"(?:(?P<libc>many|musl)linux_(?P<major>\d)_(?P<minor>\d\d?)_|linux_)?"
    r"(?P<machine>x86_64|aarch64|i686|armv7l|ppc64le|s390x|loongarch64|riscv64)"
)
_MACOS_TAG = r"macosx_(?P<major>\d\d)_(?P<minor>\d\d?)_(?P<machine>arm64|x86_64)"
_LINUX_MARKERS = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
_MACOS_MARKERS = {"os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin"}
_WINDOWS_MARKERS = {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows"}


def assumed_target() -> TargetPython:
    """Return Linux x86_64 with the running Python version, so that all CI runners agree."""
    version = Version(".".join(map(str, sys.version_info[:3])))
    blank = TargetPython(
        python="",
        chosen_by="assumed",
        version=version,
        markers={},
        tags=(),
        search_path=(),
        scheme=Scheme.flat(Path()),
        user_scheme=None,
        prefix=Path(os.devnull),
        base_prefix=Path(os.devnull),
        is_virtual=False,
    )
    options = {"platform": ["x86_64"], "python-version": [str(version)], "implementation": ["cp"]}
    return with_target_options(blank, options)


def with_target_options(base: TargetPython, options: Mapping[str, Sequence[str]]) -> TargetPython:
    """Return `base` with --platform, --python-version, --implementation and --abi applied."""
    if not options:
        return base
    markers = dict(base.markers)

    if options.get("platform"):
        platform_markers, platforms = _parse_platforms(options["platform"])
        markers.update(platform_markers, platform_release="", platform_version="")
    else:
        platforms = [tag.rpartition("-")[2] for tag in base.tags]
    platforms = [platform for platform in dict.fromkeys(platforms) if platform != "any"]

    version = base.version
    if options.get("python-version"):
        version = _parse_python_version(options["python-version"][-1])
        markers["python_version"] = f"{version.major}.{version.minor}"
        markers["python_full_version"] = str(version)
        markers["implementation_version"] = str(version)

    if options.get("implementation"):
        implementation = options["implementation"][-1]
    else:
        implementation = base.tags[0][:2]
    if implementation in _IMPLEMENTATIONS:
        name, title = _IMPLEMENTATIONS[implementation]
        markers["implementation_name"] = name
        markers["platform_python_implementation"] = title

    abis = options.get("abi") or [f"{implementation}{version.major}{version.minor}"]
    tags = tags_for(implementation, version.release[:2], abis=abis, platforms=platforms)
    return replace(base, version=version, markers=markers, tags=tags)


def _parse_python_version(text: str) -> Version:
    match = re.fullmatch(r"3\.?(?P<minor>\d{1,2})(?:\.(?P<micro>\d{1,3}))?", text)
    if match is None:
        raise usage_error(f"invalid --python-version: {text!r}", "specify a version such as 3.11")
    return Version(f"3.{match['minor']}.{match['micro'] or 0}")


def _parse_platforms(tags: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    parsed = [_parse_platform(tag) for tag in tags]
    first_markers, _ = parsed[0]
    platforms = []
    for markers, compatible in parsed:
        if markers != first_markers:
            message = "the --platform tags are for different machines"
            raise usage_error(message, "run accelpin once for each machine")
        platforms += compatible
    return first_markers, platforms


def _parse_platform(tag: str) -> tuple[dict[str, str], list[str]]:
    """Return a platform tag's marker values, and every platform tag that such a machine accepts."""
    tag = tag.lower().replace("-", "_")
    for minor, alias in MANYLINUX_ALIASES.items():
        tag = tag.replace(f"{alias}_", f"manylinux_2_{minor}_")
    if match := re.fullmatch(_LINUX_TAG, tag):
        libc = _DEFAULT_LIBC
        if match["libc"]:
            libc = f"{match['libc']} {match['major']}.{match['minor']}"
        markers = {**_LINUX_MARKERS, "platform_machine": match["machine"]}
        return markers, list(linux_platforms(match["machine"], libc))
    if match := re.fullmatch(_MACOS_TAG, tag):
        version = (int(match["major"]), int(match["minor"]))
        markers = {**_MACOS_MARKERS, "platform_machine": match["machine"]}
        return markers, list(mac_platforms(version, match["machine"]))
    if tag in _WINDOWS_MACHINES:
        return {**_WINDOWS_MARKERS, "platform_machine": _WINDOWS_MACHINES[tag]}, [tag]
    hint = (
        "specify x86_64, aarch64 or a wheel tag such as manylinux_2_28_aarch64; "
        "--accel chooses the accelerator"
    )
    raise usage_error(f"invalid --platform: {tag!r}", hint)
