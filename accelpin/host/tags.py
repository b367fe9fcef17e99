"""The wheel tags of a target, from the raw facts that its probe reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from packaging import tags

_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_32_BIT = {"x86_64": "i686", "aarch64": "armv7l"}


def tags_of(facts: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the supported tags, best first."""
    version = tuple(facts["version"][:2])
    digits = "".join(map(str, version))
    implementation = facts["markers"]["implementation_name"]
    interpreter = tags.INTERPRETER_SHORT_NAMES.get(implementation, implementation) + digits
    platforms = list(_platforms(facts))
    if implementation == "cpython":
        flags = facts["abiflags"]
        abis = dict.fromkeys([interpreter + flags, interpreter + flags.replace("d", "")])
        own = tags.cpython_tags(version, list(abis), platforms)
    else:
        abi = "_".join(facts["soabi"].split("-")[:2])
        own = tags.generic_tags(interpreter, [abi], platforms)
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
    yield f"linux_{arch}"
    libc = re.match(r"(\w+) (\d+)\.(\d+)", facts["libc"])
    if libc and libc[1] == "musl":
        yield from (f"musllinux_{libc[2]}_{n}_{arch}" for n in range(int(libc[3]), -1, -1))
    elif libc:
        oldest = 5 if arch in ("x86_64", "i686") else 17
        for minor in range(int(libc[3]), oldest - 1, -1):
            yield f"manylinux_{libc[2]}_{minor}_{arch}"
            if minor in _ALIASES:
                yield f"{_ALIASES[minor]}_{arch}"
