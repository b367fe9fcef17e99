"""A new lock beside the one that it replaces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.lockfile import markers
from accelpin.lockfile.create import sorted_rewrites
from accelpin.models.errors import usage_error
from accelpin.models.files import DIRECT
from accelpin.models.findings import Code, suggest
from accelpin.models.lock import Lock, LockedPackage, LockMetadata

_COMPARED_METADATA = ("accel", "sdk", "image", "allow")


def upgraded_names(existing: Sequence[Lock], upgrade_packages: Sequence[str]) -> frozenset[str]:
    """Return the names whose locked versions are given up. Each must be in one of the locks."""
    for text in upgrade_packages:
        if set(text) & set("<=>"):
            hint = f"to choose a version, add {text} to the requirements"
            raise usage_error("--upgrade-package takes a name", hint)
    upgraded = frozenset(canonicalize_name(name) for name in upgrade_packages)
    listed = {package.name for lock in existing for package in lock.packages}
    unknown = sorted(upgraded - listed)
    if unknown and existing:
        files = ", ".join(lock.file for lock in existing)
        verb = "does" if len(existing) == 1 else "do"
        hint = suggest(unknown[0], listed) if listed else "remove the option"
        raise usage_error(f"--upgrade-package: {files} {verb} not list {unknown[0]}", hint)
    return upgraded


def keep_reasons(new: Lock, existing: Lock | None, kept: Sequence[LockedPackage]) -> Lock:
    """A kept version keeps its note on why it was held back, whatever was released since."""
    if existing is None or existing.metadata is None or new.metadata is None:
        return new
    versions = {(package.name, package.version) for package in kept}
    unchanged = {p.name for p in new.packages if (p.name, p.version) in versions}
    held_back = Code.HELD_BACK.value
    rewrites = [
        r for r in new.metadata.rewrites if r.code != held_back or r.package not in unchanged
    ]
    rewrites += [
        r for r in existing.metadata.rewrites if r.code == held_back and r.package in unchanged
    ]
    return replace(new, metadata=replace(new.metadata, rewrites=sorted_rewrites(rewrites)))


def differences(old: Lock, parts: Sequence[tuple[Lock | None, Lock]]) -> Iterator[str]:
    """Describe each change of the targets or of a package.

    `parts` has what each target had in the `old` lock, if it was in it, and what it has now.
    """
    environments = [new.metadata.environment for _, new in parts if new.metadata]
    if old.metadata:
        yield from target_differences(old.metadata, environments)
    pairs = {
        environment: (before, new)
        for environment, (before, new) in zip(environments, parts)
        if before
    }
    if not pairs and not (old.metadata and old.metadata.targets):  # its one target was replaced
        pairs = {environment: (old, new) for environment, (_, new) in zip(environments, parts)}
    targets_of: dict[tuple[str, str], list[str]] = {}
    for environment, (before, new) in pairs.items():
        for change in _changes(before, new):
            targets_of.setdefault(change, []).append(environment)
    for (_, text), targets in sorted(targets_of.items(), key=lambda item: item[0][0]):
        is_for_all = len(targets) == len(pairs)
        yield text if is_for_all else f"{text} ({markers.describe(targets, environments)})"


def target_differences(old: LockMetadata, environments: Sequence[str]) -> Iterator[str]:
    """Name each target that a lock loses or gains."""
    before = [target.environment for target in old.each_target]
    yield from (f"- target {markers.title_of(e)}" for e in before if e not in environments)
    yield from (f"+ target {markers.title_of(e)}" for e in environments if e not in before)


def _changes(old: Lock, new: Lock) -> Iterator[tuple[str, str]]:
    """Yield each change for one target, after the name of the package that it is about."""
    if old.metadata is None:
        yield "", "it was not created by accelpin"
    else:
        for key in _COMPARED_METADATA:
            before = getattr(old.metadata, key)
            after = getattr(new.metadata, key)
            if before != after:
                yield "", f"{key}: {_format_value(before)} -> {_format_value(after)}"
    old_packages = {package.name: package for package in old.packages}
    new_packages = {package.name: package for package in new.packages}
    for name in sorted({*old_packages, *new_packages}):
        if name not in new_packages:
            yield name, f"- {old_packages[name]}"
        elif name not in old_packages:
            yield name, f"+ {new_packages[name]}"
        else:
            for text in _change(old_packages[name], new_packages[name], old.metadata is not None):
                yield name, text


def _change(old: LockedPackage, new: LockedPackage, has_sources: bool) -> Iterator[str]:
    has_moved = has_sources and old.source != new.source
    is_same_version = old.version in (new.version, None)
    # An edit by hand may change a version and leave the hash. A URL need not tell its version.
    if old.is_same(new) and (is_same_version or new.source == DIRECT) and not has_moved:
        return
    if is_same_version:
        yield f"{old} -> another file, from {new.source}"
    else:
        yield f"{old} -> {new.version}"


def _format_value(value: str | Sequence[str] | Mapping[str, object] | None) -> str:
    if not value:
        return "none"
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {version}" for name, version in value.items())
    return ", ".join(value)
