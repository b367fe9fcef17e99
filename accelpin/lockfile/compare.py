"""A new lock beside the one that it replaces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.lockfile.create import sorted_rewrites
from accelpin.models.errors import usage_error
from accelpin.models.findings import Code, suggest
from accelpin.models.lock import Lock, LockedPackage

_COMPARED_METADATA = ("accel", "sdk", "environment", "image", "allow")


def kept_packages(existing: Lock, upgrade_packages: Sequence[str]) -> list[LockedPackage]:
    """Return the entries whose versions the resolver should prefer."""
    for text in upgrade_packages:
        if set(text) & set("<=>"):
            hint = f"to choose a version, add {text} to the requirements"
            raise usage_error("--upgrade-package takes a name", hint)
    upgraded = {canonicalize_name(name) for name in upgrade_packages}
    listed = {package.name for package in existing.packages}
    unknown = sorted(upgraded - listed)
    if unknown:
        hint = suggest(unknown[0], listed) if listed else "remove the option"
        raise usage_error(f"--upgrade-package: {existing.file} does not list {unknown[0]}", hint)
    return [package for package in existing.packages if package.name not in upgraded]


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


def differences(old: Lock, new: Lock) -> Iterator[str]:
    """Describe each change of the target or of a package."""
    if old.metadata is None:
        yield "it was not created by accelpin"
    else:
        for key in _COMPARED_METADATA:
            before = getattr(old.metadata, key)
            after = getattr(new.metadata, key)
            if before != after:
                yield f"{key}: {_format_value(before)} -> {_format_value(after)}"
    old_packages = {package.name: package for package in old.packages}
    new_packages = {package.name: package for package in new.packages}
    for name in sorted({*old_packages, *new_packages}):
        if name not in new_packages:
            yield f"- {old_packages[name]}"
        elif name not in old_packages:
            yield f"+ {new_packages[name]}"
        else:
            yield from _change(old_packages[name], new_packages[name], old.metadata is not None)


def _change(old: LockedPackage, new: LockedPackage, has_sources: bool) -> Iterator[str]:
    has_moved = has_sources and old.source != new.source
    if old.is_same(new) and not has_moved:
        return
    if old.version in (new.version, None):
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
