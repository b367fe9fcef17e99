"""Combine the locks of one platform's targets into one lock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from accelpin.inputs.locks import WheelChooser
from accelpin.lockfile.create import sorted_rewrites
from accelpin.lockfile.markers import any_of, marker_for
from accelpin.models.files import DIRECT, FileKind
from accelpin.models.findings import COMMAND_LINE
from accelpin.models.lock import Lock, LockedPackage, LockMetadata
from accelpin.models.target import TargetPython

_Entry = dict[str, LockedPackage]  # what becomes one of the lock's packages, by target


def merged(parts: Sequence[tuple[TargetPython, Lock]]) -> Lock:
    """Return a lock from which each target selects exactly the files of its own part."""
    _, first = parts[0]
    if len(parts) == 1:
        return first
    targets = []
    choosers = {}
    entries: dict[str, list[_Entry]] = {}
    for python, lock in parts:
        assert lock.metadata
        targets.append(lock.metadata)
        environment = lock.metadata.environment
        choosers[environment] = WheelChooser(python)
        for package in lock.packages:
            of_name = entries.setdefault(package.name, [])
            for entry in of_name:
                if _can_be_one_entry({**entry, environment: package}, choosers):
                    entry[environment] = package
                    break
            else:
                of_name.append({environment: package})
    packages: list[LockedPackage] = []
    for name in sorted(entries):
        for entry in entries[name]:
            packages += _files_of(entry, list(choosers))
    return Lock(first.file, _shared_metadata(targets), tuple(packages))


def _can_be_one_entry(entry: _Entry, choosers: dict[str, WheelChooser]) -> bool:
    """An entry can list several wheels, if an installer then takes the right one on each target."""
    if len({_shared_fields(package) for package in entry.values()}) > 1:
        return False
    files = {(package.url, package.hashes) for package in entry.values()}
    if len(files) == 1:
        return True
    first = next(iter(entry.values()))
    filenames = sorted({url.filename for url, _ in files if url})
    if first.kind is not FileKind.WHEEL or first.source == DIRECT or len(filenames) < len(files):
        return False
    for environment, package in entry.items():
        assert package.url
        # In both orders: installers break a tie between equal tags in different ways.
        for listed in (filenames, filenames[::-1]):
            if choosers[environment].best(listed) != package.url.filename:
                return False
    return True


def _shared_fields(package: LockedPackage) -> LockedPackage:
    """Return a package without the fields in which the wheels of one entry may differ."""
    return replace(
        package,
        url=None,
        hashes=frozenset(),
        size=None,
        needed_by=(),
        by_name=False,
        origin=COMMAND_LINE,
    )


def _files_of(entry: _Entry, environments: Sequence[str]) -> Iterator[LockedPackage]:
    marker = marker_for(entry, environments)
    needed_by = tuple(sorted({name for package in entry.values() for name in package.needed_by}))
    by_url = {package.url: package for package in entry.values()}
    for package in by_url.values():
        yield replace(package, marker=marker, needed_by=needed_by)


def _shared_metadata(targets: Sequence[LockMetadata]) -> LockMetadata:
    """Sources and allowances are read before a target is chosen, so those of all targets count."""
    first = targets[0]
    source_files: dict[str, set[str]] = {}
    for target in targets:
        for name, directories in target.source_files.items():
            source_files.setdefault(name, set()).update(directories)
    return replace(
        first,
        environment=any_of(target.environment for target in targets),
        sdk=first.sdk if all(target.sdk == first.sdk for target in targets) else None,
        row=first.row if all(target.row == first.row for target in targets) else None,
        target={},
        sources={name: url for target in targets for name, url in target.sources.items()},
        source_files={name: tuple(sorted(urls)) for name, urls in source_files.items()},
        allow=tuple(sorted({name for target in targets for name in target.allow})),
        rewrites=sorted_rewrites(rewrite for target in targets for rewrite in target.rewrites),
        needs_no_deps=any(target.needs_no_deps for target in targets),
        targets=tuple(targets),
    )
