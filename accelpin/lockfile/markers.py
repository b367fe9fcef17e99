"""The markers by which a lock tells its targets apart."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

from packaging.markers import Marker

_KEYS = ("sys_platform", "platform_machine", "implementation_name", "python_version")
_CLAUSE = re.compile(r"(\w+) == '([^']*)'")


def environment_of(markers: Mapping[str, str]) -> str:
    """Return the marker that stands for a target. It is that target's identity in a lock."""
    return _all_of(markers, _KEYS)


def values_of(environment: str) -> dict[str, str]:
    """Return the marker values that `environment_of` has written."""
    return dict(_CLAUSE.findall(environment))


def machine_of(environment: str) -> str:
    """Return a name such as "aarch64", or "darwin arm64" for another system than Linux."""
    values = values_of(environment)
    system = values.get("sys_platform", "linux")
    machine = values.get("platform_machine", "")
    return machine if system == "linux" else f"{system} {machine}"


def title_of(environment: str) -> str:
    """Return a phrase such as "Python 3.11 on aarch64"."""
    python = values_of(environment).get("python_version")
    return f"Python {python} on {machine_of(environment)}" if python else environment


def describe(some: Collection[str], environments: Sequence[str]) -> str:
    """Name some of a lock's targets briefly: "Python 3.10" if they are all those with it."""
    keys = _deciding_keys(some, environments)
    titles = []
    for environment in environments:
        if environment not in some:
            continue
        if keys == ("python_version",):
            titles.append(f"Python {values_of(environment)['python_version']}")
        elif keys and "python_version" not in keys:
            titles.append(machine_of(environment))
        else:
            titles.append(title_of(environment))
    return ", ".join(dict.fromkeys(titles))


def marker_for(some: Collection[str], environments: Sequence[str]) -> str | None:
    """Return a short marker that only some of a lock's targets meet. None stands for all."""
    keys = _deciding_keys(some, environments)
    if not keys:
        return None
    return any_of(_all_of(values_of(item), keys) for item in environments if item in some)


def any_of(markers: Iterable[str]) -> str:
    """Return a marker that holds if one of these does."""
    unique = list(dict.fromkeys(markers))
    if len(unique) == 1:
        return unique[0]
    return " or ".join(f"({marker})" if " and " in marker else marker for marker in unique)


def applies(marker: str | None, environment: str) -> bool:
    """Whether a package's marker selects a target. Raises ValueError."""
    return marker is None or Marker(marker).evaluate(values_of(environment), "lock_file")


def _all_of(values: Mapping[str, str], keys: Iterable[str]) -> str:
    return " and ".join(f"{key} == '{values[key]}'" for key in keys)


def _deciding_keys(some: Collection[str], environments: Sequence[str]) -> tuple[str, ...]:
    """Return the fewest marker names whose values separate `some` from the other targets."""
    inside = [values_of(item) for item in environments if item in some]
    outside = [values_of(item) for item in environments if item not in some]
    for count in range(len(_KEYS)):
        for keys in combinations(_KEYS, count):
            selected = {_all_of(values, keys) for values in inside}
            if selected.isdisjoint(_all_of(values, keys) for values in outside):
                return keys
    return _KEYS
