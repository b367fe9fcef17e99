"""The wheel tags of a target, from the raw facts that its probe reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging import tags

# The older names of manylinux tags, by the minor version of glibc 2.
MANYLINUX_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_32_BIT_ARCHITECTURES = {"x86_64": "i686", "aarch64": "armv7l"}


def tags_of(facts: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the tags that a probed interpreter supports, best first."""
    version = tuple(facts["version"][:2])
    name = facts["markers"]["implementation_name"]
    if name == "cpython":
        interpreter = f"cp{version[0]}{version[1]}"
        flags = facts["abiflags"]
        abis = [interpreter + flags]
        if "d" in flags:  # a debug build also loads ordinary extensions
            abis.append(interpreter + flags.replace("d", ""))
    else:
        abis = ["_".join(facts["soabi"].split("-")[:2])]
    implementation = tags.INTERPRETER_SHORT_NAMES.get(name, name)
    return tags_for(implementation, version, abis=abis, platforms=list(_platforms(facts)))


def tags_for(
    implementation: str, version: Sequence[int], *, abis: Sequence[str], platforms: Sequence[str]
) -> tuple[str, ...]:
    """Return the tags of an implementation such as `cp`, best first."""
    interpreter = implementation + "".join(map(str, version))
    if implementation == "cp":
        specific = tags.cpython_tags(version, abis, platforms)
    else:
        specific = tags.generic_tags(interpreter, abis, platforms)
    compatible = tags.compatible_tags(version, interpreter, platforms)
    return tuple(str(tag) for tag in (*specific, *compatible))


def _platforms(facts: Mapping[str, Any]) -> Iterator[str]:
    platform = re.sub(r"[-. ]", "_", facts["platform"])
    if facts["macos"]:
        numbers = [int(part) for part in facts["macos"].split(".")]
        minor = numbers[1] if len(numbers) > 1 else 0
        yield from tags.mac_platforms((numbers[0], minor), facts["markers"]["platform_machine"])
    elif platform.startswith("linux_"):
        arch = platform.removeprefix("linux_")
        if facts["is_32bit"]:
            arch = _32_BIT_ARCHITECTURES.get(arch, arch)
        yield from linux_platforms(arch, facts["libc"])
    else:
        yield platform


def linux_platforms(arch: str, libc: str) -> Iterator[str]:
    """Yield the platform tags for a C library such as "glibc 2.28"."""
    yield f"linux_{arch}"
    match = re.match(r"(\w+) (\d+)\.(\d+)", libc)
    if match is None:
        return
    name, major, newest_minor = match.groups()
    if name == "musl":
        for minor in range(int(newest_minor), -1, -1):
            yield f"musllinux_{major}_{minor}_{arch}"
        return
    oldest_minor = 5 if arch in ("x86_64", "i686") else 17
    for minor in range(int(newest_minor), oldest_minor - 1, -1):
        yield f"manylinux_{major}_{minor}_{arch}"
        if minor in MANYLINUX_ALIASES:
            yield f"{MANYLINUX_ALIASES[minor]}_{arch}"
