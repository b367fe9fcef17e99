"""Give each ordinary package one version on all targets, wherever they can have one.

Each target is first resolved by itself. For a package whose versions differ, the targets are then
resolved again, preferring a version that they all seem able to use. A preference never makes a
resolution fail: if a target takes another version, the next candidate is tried.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Generic, Protocol, TypeVar

from packaging.utils import NormalizedName
from packaging.version import Version

from accelpin.models.files import DIRECT, FileKind
from accelpin.models.plan import Resolution
from accelpin.models.values import entity
from accelpin.policy.projects import applies
from accelpin.resolution.history import is_much_older
from accelpin.resolution.problem import Problem

_MAX_ROUNDS = 20
_OLDER_CANDIDATES = 3  # versions to try below the oldest that a target has chosen

Versions = Mapping[NormalizedName, Version]


class Target(Protocol):
    """One platform, machine and Python, with its current solution."""

    @property
    def resolution(self) -> Resolution: ...

    @property
    def problem(self) -> Problem: ...

    @property
    def locked(self) -> Versions:
        """The versions that the existing lock has for this very target, and that are kept."""

    def resolve_again(self, preferred: Versions) -> None:
        """Replace the solution by one with these preferences, if there is one."""


T = TypeVar("T", bound=Target)


@entity
class Outcome(Generic[T]):
    """How far the targets agree."""

    # By a package's name, the version that is used, and the newer one that these targets could use.
    held_back: Mapping[tuple[NormalizedName, Version, Version], Sequence[T]]
    exceptions: Mapping[NormalizedName, Mapping[Version, Sequence[T]]]
    has_locked_exceptions: bool  # for those, no common version was looked for


def _ordinary_versions(target: Target) -> dict[NormalizedName, Version]:
    """Return the versions of the packages that are neither the vendor's nor given by URL."""
    problem = target.problem
    versions = {}
    for package, file in target.resolution.files:
        name = package.name
        is_vendor_build = package.version.local or problem.policy.denial(name)
        if not (file.source == DIRECT or is_vendor_build or problem.is_vendor_package(name)):
            versions[name] = package.version
    return versions


def agree(targets: Sequence[T]) -> Outcome[T]:
    """Resolve targets again until no more of their versions can be made equal."""
    if len(targets) < 2:
        return Outcome({}, {}, has_locked_exceptions=False)
    states = [_TargetState(target) for target in targets]
    for _ in range(_MAX_ROUNDS):
        for name in sorted({name for state in states for name in state.versions}):
            _choose(name, [state for state in states if name in state.versions])
        pending = [state for state in states if state.unmet]
        if not pending:
            break
        for state in pending:
            state.resolve_again()
    return _outcome(targets, states)


def _outcome(targets: Sequence[T], states: Sequence[_TargetState]) -> Outcome[T]:
    held_back: dict[tuple[NormalizedName, Version, Version], list[T]] = {}
    users: dict[NormalizedName, dict[Version, list[T]]] = {}
    for target, state in zip(targets, states):
        for name, version in state.versions.items():
            users.setdefault(name, {}).setdefault(version, []).append(target)
            if version < state.own[name]:
                held_back.setdefault((name, version, state.own[name]), []).append(target)
    exceptions = {
        name: dict(sorted(users[name].items())) for name in sorted(users) if len(users[name]) > 1
    }
    is_locked = any(_is_locked(name, states) for name in exceptions)
    return Outcome(held_back, exceptions, has_locked_exceptions=is_locked)


class _TargetState:
    """What has been asked of one target so far, and what it has answered."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.versions = _ordinary_versions(target)
        self.own = dict(self.versions)  # the first version that it took of each package
        self.wanted: dict[NormalizedName, Version] = {}
        self._preferred_at_first = {name: p.version for name, p in target.problem.preferred.items()}
        self._refused: set[tuple[NormalizedName, Version]] = set()

    @property
    def unmet(self) -> list[tuple[NormalizedName, Version]]:
        """The wanted versions of the packages of which it has another."""
        return [
            (name, version)
            for name, version in self.wanted.items()
            if self.versions.get(name, version) != version
        ]

    def resolve_again(self) -> None:
        self.target.resolve_again(self.wanted)
        self.versions = _ordinary_versions(self.target)
        self.own = {**self.versions, **self.own}
        self._refused.update(self.unmet)

    def may_take(self, name: NormalizedName, version: Version) -> bool:
        """Whether a version is worth trying. No target gives up a wheel to agree with another."""
        if version == self.versions[name]:
            return True
        if (name, version) in self._refused:
            return False
        own = self.own[name]
        if version == own:
            return True
        if version > own and self._preferred_at_first.get(name) != own:
            return False  # it has already taken the newest that it can use
        problem = self.target.problem
        for line in (*problem.requirements, *problem.constraints):
            is_about_it = line.name == name and applies(problem.policy, line)
            if is_about_it and not problem.admits(name, line.specifier, version):
                return False
        release = problem.history(name).of(version)
        if (
            release is None
            or release.is_yanked
            or (version.is_prerelease and not own.is_prerelease)
        ):
            return False
        file = self.target.resolution.packages[name].file
        return release.has_wheel or (file is not None and file.kind is FileKind.SDIST)


def _choose(name: NormalizedName, states: Sequence[_TargetState]) -> None:
    """Set the version of one package that each target should try."""
    if len({state.versions[name] for state in states}) == 1:
        return
    if _is_locked(name, states):
        return  # locked versions stay, whatever has been released since
    candidates = _chosen_versions(name, states)
    for version in (*candidates, *_older_versions(name, states[0], min(candidates))):
        if all(state.may_take(name, version) for state in states):
            candidates = [version]
            break
    # If no version suits all, the targets get as few different ones as possible.
    remaining = list(states)
    while remaining:
        takers = {v: [state for state in remaining if state.may_take(name, v)] for v in candidates}
        best = max(candidates, key=lambda version: len(takers[version]))
        for state in takers[best]:
            state.wanted[name] = best
            remaining.remove(state)


def _is_locked(name: NormalizedName, states: Sequence[_TargetState]) -> bool:
    return all(state.target.locked.get(name) == state.versions.get(name) for state in states)


def _chosen_versions(name: NormalizedName, states: Sequence[_TargetState]) -> list[Version]:
    """Return the versions that some target has taken: the locked ones first, then the newest."""
    locked = {state.target.locked.get(name) for state in states}
    chosen = {version for state in states for version in (state.own[name], state.versions[name])}
    return sorted(chosen, key=lambda version: (version in locked, version), reverse=True)


def _older_versions(name: NormalizedName, state: _TargetState, than: Version) -> Iterator[Version]:
    """Yield the last few releases before a version, but none that is years older."""
    history = state.target.problem.history(name)
    reference = history.of(than) or history.of(state.versions[name])
    older = (v for v in history.versions if v < than and not (v.is_prerelease or v.local))
    for version in islice(older, _OLDER_CANDIDATES):
        release = history.of(version)
        if release and reference and not is_much_older(release.date, reference.date):
            yield version
