"""Put into words the dependencies from which a learning search has concluded that it must fail.

There may be thousands, so those of one package on another are summarized.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.resolution.finder import CandidateFinder
from accelpin.resolution.graph import Candidate, Dependency
from accelpin.resolution.messages import describe_versions

_MAX_REQUIREMENTS = 3  # of one package on another; of more, only the newest and oldest are shown
_MAX_LINES = 30


class Proof:
    """Groups the dependencies by their two packages, in depth-first order from the user's lines."""

    def __init__(self, finder: CandidateFinder, dependencies: Sequence[Dependency]) -> None:
        self._finder = finder
        by_parent: dict[NormalizedName | None, dict[NormalizedName, list[Dependency]]] = {}
        for dependency in dict.fromkeys(dependencies):
            if not dependency.is_on_own_package:
                parent = dependency.parent.name if dependency.parent else None
                by_parent.setdefault(parent, {}).setdefault(dependency.name, []).append(dependency)

        pending = list(reversed(by_parent.pop(None).values()))
        self._groups: list[list[Dependency]] = []
        while pending:
            group = pending.pop()
            if group[0].parent:
                group.sort(key=lambda dependency: _parent(dependency).version, reverse=True)
            self._groups.append(group)
            pending += reversed(by_parent.pop(group[0].name, {}).values())

    @property
    def newest(self) -> list[Dependency]:
        """The dependency of the newest version in each group. The first is one of the user's."""
        return [group[0] for group in self._groups]

    @property
    def contested(self) -> list[NormalizedName]:
        """The packages whose versions are restricted from several sides, or else the last one."""
        sides: dict[NormalizedName, int] = {}
        for group in self._groups:
            if any(dependency.specifier or dependency.exact for dependency in group):
                sides[group[0].name] = sides.get(group[0].name, 0) + 1
        return [name for name, count in sides.items() if count > 1] or [self._groups[-1][0].name]

    @property
    def unmatched(self) -> list[Dependency]:
        """For each package, the first dependency on it that no usable version satisfies."""
        first: dict[NormalizedName, Dependency] = {}
        for group in self._groups:
            for dependency in group:
                if dependency.name not in first and not self._finder.has_match(dependency):
                    first[dependency.name] = dependency
        return list(first.values())

    def lines(self) -> list[str]:
        """Return the details of the error."""
        lines = list(dict.fromkeys(line for group in self._groups for line in self._lines(group)))
        if len(lines) > _MAX_LINES:
            lines[_MAX_LINES:] = [f"and {len(lines) - _MAX_LINES} more lines"]
        return lines

    def _lines(self, group: Sequence[Dependency]) -> Iterator[str]:
        if group[0].parent is None:
            yield from map(str, group)
            return
        by_text: dict[str, list[Dependency]] = {}
        for dependency in group:
            by_text.setdefault(dependency.text, []).append(dependency)
        newest, *older = by_text.values()
        yield self._line(newest)
        if len(by_text) > _MAX_REQUIREMENTS:
            between = {_parent(dependency).version for same in older[:-1] for dependency in same}
            parents = _describe_parents(group[0], between)
            yield f"({parents}: other requirements on {group[0].name})"
            older = older[-1:]
        yield from map(self._line, older)

    def _line(self, same: Sequence[Dependency]) -> str:
        """Describe a requirement that several versions of a package have."""
        dependency = same[0]
        versions = {_parent(other).version for other in same}
        line = str(dependency)
        if len(versions) > 1:
            parents = _describe_parents(dependency, versions)
            line = dependency.kind.describe(parents, dependency.text)
        if not self._finder.has_match(dependency):
            line += ", which no usable version satisfies"
        return line


def _describe_parents(dependency: Dependency, versions: Iterable[Version]) -> str:
    parent = _parent(dependency)
    name = f"{parent.name}[{parent.extra}]" if parent.extra else parent.name
    return f"{name} {describe_versions(versions)}"


def _parent(dependency: Dependency) -> Candidate:
    assert dependency.parent
    return dependency.parent
