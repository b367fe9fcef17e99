"""Where a pyproject.toml has requirements in pip's syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.toml import KeyPath, Toml

DEPENDENCIES = ("project", "dependencies")
EXTRAS = ("project", "optional-dependencies")
GROUPS = ("dependency-groups",)
BUILD_REQUIRES = ("build-system", "requires")
SETUPTOOLS_DEPENDENCIES = ("tool", "setuptools", "dynamic", "dependencies")
SETUPTOOLS_EXTRAS = ("tool", "setuptools", "dynamic", "optional-dependencies")
UV_DEV = ("tool", "uv", "dev-dependencies")


def requirement_strings(toml: Toml) -> Iterator[tuple[KeyPath, str]]:
    """Yield each string that is a requirement in pip's syntax, with its path."""
    lists: list[KeyPath] = [DEPENDENCIES, BUILD_REQUIRES, UV_DEV]
    lists += (("tool", "uv", f"{kind}-dependencies") for kind in ("constraint", "override"))
    for table in (EXTRAS, GROUPS):
        lists += ((*table, name) for name in toml.keys(table))
    for path in lists:
        items = toml.get(path)
        if isinstance(items, list):
            for position, item in enumerate(items):
                if isinstance(item, str):
                    yield (*path, position), item


def strings(value: Any) -> list[str]:
    """Return the strings in a list. One string counts as a list of one."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def leading_name(requirement: str) -> NormalizedName:
    """Return the name that a requirement begins with, even if the rest is invalid."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


def require_defined(name: str, defined: Sequence[str], *, kind: str, file: str) -> None:
    """Raise UsageError unless a file has an extra or a group of this name."""
    if canonicalize_name(name) not in map(canonicalize_name, defined):
        hint = f"choose from {', '.join(defined)}" if defined else f"the file defines no {kind}s"
        raise UsageError(error(Code.USAGE, f"{file} has no {kind} named {name!r}", hint=hint))
