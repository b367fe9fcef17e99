"""Poetry's version constraints, as specifiers and markers. poetry-core parses them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from accelpin.inputs.projects.values import parse_marker
from accelpin.models.values import frozen


@frozen
class Constraint:
    """A specifier cannot say "or". So `specifier` covers all alternatives, and what is between."""

    specifier: SpecifierSet
    alternatives: tuple[SpecifierSet, ...] = ()

    def __str__(self) -> str:
        return " || ".join(map(str, self.alternatives or (self.specifier,)))


def parse_constraint(text: str) -> Constraint:
    """Parse a constraint such as ^1.2, ~1.2.3, 1.* or `1.0 || >=2`. Raises ValueError."""
    if text.strip() == "*":
        return Constraint(SpecifierSet())
    with suppress(InvalidSpecifier):
        return Constraint(SpecifierSet(text))
    from poetry.core.constraints.version import parse_constraint as parse  # takes 30 ms

    ranges = parse(text).flatten()
    if not ranges:
        raise ValueError("no version can satisfy it")

    def specifier(first: Any, last: Any) -> SpecifierSet:
        clauses = _clauses(first, last)
        if (
            "dev" not in text
        ):  # poetry-core writes <2.0 as <2.0.dev0, which would allow pre-releases
            clauses = [clause.removesuffix(".dev0") for clause in clauses]
        return SpecifierSet(",".join(clauses))

    covering = specifier(ranges[0], ranges[-1])
    if len(ranges) == 1:
        return Constraint(covering)
    alternatives = tuple(specifier(item, item) for item in ranges)
    return Constraint(covering or SpecifierSet(">=0"), alternatives)


def _clauses(first: Any, last: Any) -> list[str]:
    """Return the clauses from the start of one range to the end of another."""
    if first.min is not None and first.min == last.max:
        return [f"=={first.min}"]
    clauses = []
    if first.min is not None:
        clauses.append(f"{'>=' if first.include_min else '>'}{first.min.without_local()}")
    if last.max is not None and last.max.is_local():
        clauses.append(f"<={last.max.without_local()}")
    elif last.max is not None:
        clauses.append(f"{'<=' if last.include_max else '<'}{last.max}")
    return clauses


def python_marker(text: str) -> Marker | None:
    """Convert the value of `python`, in which "3.9" means every 3.9.x. Raises ValueError."""
    from poetry.core.constraints.version import parse_constraint as parse

    return _marker("python_version", parse(text))


def platform_marker(text: str) -> Marker | None:
    """Convert the value of `platform`. Raises ValueError."""
    from poetry.core.constraints.generic import parse_constraint as parse

    return _marker("sys_platform", parse(text))


def _marker(variable: str, constraint: Any) -> Marker | None:
    from poetry.core.packages.utils.utils import create_nested_marker  # takes 75 ms

    if constraint.is_empty():
        raise ValueError("nothing can satisfy it")
    text = create_nested_marker(variable, constraint)
    return parse_marker(text) if text else None


def are_disjoint(first: Marker, second: Marker) -> bool:
    """Say whether no machine can meet both markers."""
    from poetry.core.version.markers import parse_marker as parse

    try:
        return bool(parse(str(first)).intersect(parse(str(second))).is_empty())
    except ValueError:
        return False
