"""Checking how dependency groups (PEP 735) include each other, with the library that pip uses.

The library does not expand the groups. Its requirements have no line numbers, and it returns none
of a group's requirements if one is invalid, while `check` reports each one on its line.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from packaging.dependency_groups import CyclicDependencyGroup, DependencyGroupResolver
from packaging.errors import ExceptionGroup
from packaging.utils import canonicalize_name

from accelpin.models.findings import Code, Finding, error
from accelpin.models.toml import KeyPath, Toml

TABLE = "dependency-groups"
INCLUDE = "include-group"

# For each group, the position of each include in its list, and the included group's name.
_Includes = dict[str, dict[int, str]]


def include_errors(toml: Toml, group: str) -> list[Finding]:
    """Return the errors that make pip reject a group: include cycles and duplicate names."""
    includes = _includes(toml.data[TABLE])
    table = {
        name: [{INCLUDE: included} for included in by_position.values()]
        for name, by_position in includes.items()
    }
    try:
        DependencyGroupResolver(table).resolve(group)
    except ExceptionGroup as errors:
        return [_finding(toml, includes, exc) for exc in errors.exceptions]
    return []


def _includes(groups: dict[str, Any]) -> _Includes:
    """Leave out the includes of unknown groups, which are reported with the other bad items."""
    known = {canonicalize_name(name) for name in groups}
    return {
        name: {position: target for position, target in _targets(items) if target in known}
        for name, items in groups.items()
    }


def _targets(items: Any) -> Iterator[tuple[int, str]]:
    if isinstance(items, list):
        for position, item in enumerate(items):
            if isinstance(item, dict) and isinstance(item.get(INCLUDE), str):
                yield position, canonicalize_name(item[INCLUDE])


def _finding(toml: Toml, includes: _Includes, exc: Exception) -> Finding:
    if isinstance(exc, CyclicDependencyGroup):
        message = f"the dependency group {exc.group!r} includes itself"
        if exc.include_group != exc.group:
            message += f" through {exc.include_group!r}"
        origin = toml.origin(_path_of_include(includes, exc))
        return error(Code.INCLUDE_CYCLE, message, origin=origin, hint=f"remove this {INCLUDE}")
    return error(
        Code.INVALID_REQUIREMENT,
        f"[{TABLE}] is invalid",
        str(exc),
        origin=toml.origin((TABLE,)),
        hint="rename one of the groups; letter case and the characters - _ . are not significant",
    )


def _path_of_include(includes: _Includes, cycle: CyclicDependencyGroup) -> KeyPath:
    for name, by_position in includes.items():
        for position, included in by_position.items():
            if canonicalize_name(name) == cycle.group and included == cycle.include_group:
                return (TABLE, name, position)
    return (TABLE,)
