"""The wheel tags of a target, from the raw facts that its probe reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging import tags

ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_32_BIT = {"x86_64": "i686", "aarch64": "armv7l"}


def tags_of(facts: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the supported tags, best first."""
    version, name = tuple(facts["version"][:2]), facts["markers"]["implementation_name"]
    abis = ["_".join(facts["soabi"].split("-")[:2])]
    if name == "cpython":
        stem, flags = "cp" + "".join(map(str, version)), facts["abiflags"]
        abis = list(dict.fromkeys([stem + flags, stem + flags.replace("d", "")]))
    short = tags.INTERPRETER_SHORT_NAMES.get(name, name)
    return tags_for(short, version, abis, list(_platforms(facts)))


def tags_for(
    implementation: str, version: Sequence[int], abis: Sequence[str], platforms: Sequence[str]
) -> tuple[str, ...]:
    """Return the tags of an implementation such as `cp`, best first."""
    interpreter = implementation + "".join(map(str, version))
    if implementation == "cp":
        own = tags.cpython_tags(version, abis, platforms)
    else:
        own = tags.generic_tags(interpreter, abis, platforms)
    return tuple(map(str, (*own, *tags.compatible_tags(version, interpreter, platforms))))


def _platforms(facts: Mapping[str, Any]) -> Iterator[str]:
    platform = re.sub(r"[-. ]", "_", facts["platform"])
    if facts["macos"]:
        major, minor = (*map(int, facts["macos"].split(".")), 0)[:2]
        yield from tags.mac_platforms((major, minor), facts["markers"]["platform_machine"])
        return
    if not platform.startswith("linux_"):
        yield platform
        return
    arch = platform.removeprefix("linux_")
    arch = _32_BIT.get(arch, arch) if facts["is_32bit"] else arch
    yield from linux_platforms(arch, facts["libc"])


def linux_platforms(arch: str, library: str) -> Iterator[str]:
    """Yield the platform tags for a C library such as "glibc 2.28"."""
    yield f"linux_{arch}"
    libc = re.match(r"(\w+) (\d+)\.(\d+)", library)
    if libc and libc[1] == "musl":
        yield from (f"musllinux_{libc[2]}_{n}_{arch}" for n in range(int(libc[3]), -1, -1))
    elif libc:
        oldest = 5 if arch in ("x86_64", "i686") else 17
        for minor in range(int(libc[3]), oldest - 1, -1):
            yield f"manylinux_{libc[2]}_{minor}_{arch}"
            if minor in ALIASES:
                yield f"{ALIASES[minor]}_{arch}"
