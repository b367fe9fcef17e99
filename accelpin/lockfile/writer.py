"""Writing a lock, as PEP 751's pylock.toml or as hashed requirements.

The tables are plain dictionaries. For 100 packages, `packaging.pylock`'s model takes 30 ms: 11 to
import, 14 to build and convert, and 5 to validate. The tests validate the output with it instead.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import tomli_w
from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from accelpin.lockfile.markers import marker_for
from accelpin.lockfile.urls import UrlFormatter
from accelpin.models.files import DIRECT, PUBLIC, FileKind
from accelpin.models.lock import (
    HEADER_MARK,
    LOCK_FORMAT,
    ONE_TARGET_FORMAT,
    Lock,
    LockedPackage,
    LockInputs,
    LockMetadata,
    Rewrite,
)
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl

NO_DEPS = "pip and uv need --no-deps to install this lock: they know nothing of its rewrites"

_Table = dict[str, Any]


def pylock_text(lock: Lock, locations: UrlFormatter, inputs: LockInputs | None = None) -> str:
    """Return a lock as pylock.toml."""
    assert lock.metadata
    document: _Table = {
        "lock-version": "1.0",
        "environments": [target.environment for target in lock.metadata.each_target],
        "created-by": "accelpin",
    }
    if not lock.packages:
        document["packages"] = []
    sections = [_opening_comment(lock.metadata) + tomli_w.dumps(document)]
    for _, files in groupby(lock.packages, key=lambda package: (package.name, package.marker)):
        first, *other_wheels = files
        entry = _package_table(first, locations)
        for package in other_wheels:
            entry["wheels"] += _file_table(package, locations)["wheels"]
        # tomli_w would write a list of short tables inline, so each is written as `[packages]`,
        # and that header is replaced.
        table = tomli_w.dumps({"packages": entry})
        sections.append("[[packages]]\n" + table.removeprefix("[packages]\n"))
    metadata = _metadata_table(lock.metadata, locations) | _inputs_table(inputs)
    sections.append(tomli_w.dumps({"tool": {"accelpin": metadata}}))
    return "\n".join(sections)


def hashed_text(
    lock: Lock, locations: UrlFormatter, indexes: Sequence[Option], inputs: LockInputs | None = None
) -> str:
    """Return a lock as hashed requirements. pip needs `indexes` to find the public files."""
    assert lock.metadata
    table = _metadata_table(lock.metadata, locations) | _summary_table(lock.packages)
    header = tomli_w.dumps({"tool": {"accelpin": table | _inputs_table(inputs)}})
    lines = [f"{HEADER_MARK}{line}" for line in header.split("\n") if line]
    lines.append("")
    if options := list(_index_lines(indexes, locations)):
        lines += [*options, ""]
    for package in lock.packages:
        lines += _requirement_lines(package, locations)
    return _opening_comment(lock.metadata) + "".join(f"{line}\n" for line in lines)


def _opening_comment(metadata: LockMetadata) -> str:
    platform = metadata.accel
    if metadata.sdk:
        platform += f", SDK {metadata.sdk}"
    comment = f"# Made by accelpin for {platform}. Install it with `accelpin sync`.\n"
    if metadata.needs_no_deps:
        comment += f"# {NO_DEPS}.\n"
    return comment


def _without_empty(table: _Table) -> _Table:
    return {key: value for key, value in table.items() if value}


def _metadata_table(metadata: LockMetadata, locations: UrlFormatter) -> _Table:
    sources = {}
    for name, location in sorted(metadata.sources.items()):
        if location == PUBLIC:
            sources[name] = PUBLIC
        else:
            sources[name] = locations.location(SafeUrl.from_location(location))
    return _without_empty(
        {
            "format": LOCK_FORMAT if metadata.targets else ONE_TARGET_FORMAT,
            "accel": metadata.accel,
            "sdk": metadata.sdk,
            "row": metadata.row,
            "environment": metadata.environment,
            "as-of": metadata.as_of,
            "needs-no-deps": metadata.needs_no_deps,
            "allow": list(metadata.allow),
            "target": _target_options(metadata),
            "sources": sources,
            "source-files": {
                name: [locations.url(SafeUrl(url)) for url in urls]
                for name, urls in sorted(metadata.source_files.items())
            },
            "image": {name: str(version) for name, version in sorted(metadata.image.items())},
            "rewrites": [_rewrite_table(rewrite, metadata) for rewrite in metadata.rewrites],
            "targets": [_target_table(target, metadata) for target in metadata.targets],
        }
    )


def _rewrite_table(rewrite: Rewrite, metadata: LockMetadata) -> _Table:
    environments = [target.environment for target in metadata.targets]
    users = [target.environment for target in metadata.targets if rewrite in target.rewrites]
    return vars(rewrite) | _without_empty({"marker": marker_for(users, environments)})


def _target_table(target: LockMetadata, shared: LockMetadata) -> _Table:
    """Return what one of several targets does not share with all the others."""
    return _without_empty(
        {
            "environment": target.environment,
            "sdk": None if shared.sdk else target.sdk,
            "row": None if shared.row else target.row,
            "target": _target_options(target),
        }
    )


def _target_options(metadata: LockMetadata) -> _Table:
    return {name: list(values) for name, values in sorted(metadata.target.items())}


def _inputs_table(inputs: LockInputs | None) -> _Table:
    if inputs is None:
        return {}
    table = {
        "arguments": list(inputs.arguments),
        "directory": None if inputs.directory == os.curdir else inputs.directory,
        "requirements": list(inputs.fingerprint.requirements),
        "constraints": list(inputs.fingerprint.constraints),
        "options": inputs.fingerprint.options,
        "rules": dict(inputs.fingerprint.rules),
    }
    return {"inputs": _without_empty(table)}


def _package_table(package: LockedPackage, locations: UrlFormatter) -> _Table:
    is_source_tree = package.kind in (FileKind.DIRECTORY, FileKind.GIT)
    accelpin_table = {
        "source": package.source,
        "requested": package.requested,
        "needed-by": list(package.needed_by),
        "signed": package.signed,
        "downloaded-from": package.downloaded_from,
        "config-settings": [list(setting) for setting in package.build_settings],
    }
    return _without_empty(
        {
            "name": package.name,
            "version": None if is_source_tree else str(package.version),  # as PEP 751 requires
            "marker": package.marker,
            "requires-python": package.requires_python,
            "index": locations.url(package.index.bare) if package.index else None,
            **_file_table(package, locations),
            "tool": {"accelpin": _without_empty(accelpin_table)},
        }
    )


def _file_table(package: LockedPackage, locations: UrlFormatter) -> _Table:
    """Return a table with one key: directory, vcs, archive, wheels or sdist."""
    url = package.url
    assert url
    subdirectory = url.parameter("subdirectory")
    if package.kind is FileKind.GIT:
        vcs = {
            "type": "git",
            "url": locations.url(url).removeprefix("git+").rpartition("@")[0],
            "requested-revision": package.revision,
            "commit-id": package.commit,
            "subdirectory": subdirectory,
        }
        return {"vcs": _without_empty(vcs)}
    location = {"path": locations.path(url)} if url.is_local else {"url": locations.url(url)}
    if package.kind is FileKind.DIRECTORY:
        directory = {**location, "editable": package.editable, "subdirectory": subdirectory}
        return {"directory": _without_empty(directory)}
    file = {**location, "size": package.size, "hashes": dict(sorted(package.hashes))}
    is_archive = package.source == DIRECT and not url.name  # an archive cannot have a name
    if is_archive or not _has_standard_filename(package, url):
        return {"archive": _without_empty({**file, "subdirectory": subdirectory})}
    distribution = _without_empty({"name": url.filename, **file})
    if package.kind is FileKind.WHEEL:
        return {"wheels": [distribution]}
    return {"sdist": distribution}


def _has_standard_filename(package: LockedPackage, url: SafeUrl) -> bool:
    if package.kind is FileKind.WHEEL:
        return True
    try:
        name, _ = parse_sdist_filename(url.filename)
    except InvalidSdistFilename:
        return False
    return name == package.name


def _summary_table(packages: Sequence[LockedPackage]) -> _Table:
    """Return what the header of hashed requirements records about their packages."""
    return _without_empty(
        {
            "count": len(packages),
            "requested": [package.name for package in packages if package.requested],
            "signed": [package.name for package in packages if package.signed],
            "origins": {
                package.name: package.source for package in packages if package.source != PUBLIC
            },
        }
    )


def _index_lines(indexes: Sequence[Option], locations: UrlFormatter) -> Iterator[str]:
    for option in indexes:
        url = SafeUrl.from_location(option.value)
        if not url.is_local:
            yield f"--{option.name} {locations.url(url)}"


def _requirement_lines(package: LockedPackage, locations: UrlFormatter) -> Iterator[str]:
    parts = [_requirement(package, locations)]
    for algorithm, digest in sorted(package.hashes):
        parts.append(f"--hash={algorithm}:{digest}")
    for key, value in package.build_settings:
        setting = shlex.quote(f"{key}={value}")
        parts.append(f"--config-settings={setting}")
    yield " \\\n    ".join(parts)
    if package.needed_by:
        yield f"    # via {', '.join(package.needed_by)}"


def _requirement(package: LockedPackage, locations: UrlFormatter) -> str:
    """Give a path or URL unless pip would find the same file: pip treats all indexes alike."""
    if package.by_name:
        return f"{package.name}=={package.version}"
    url = package.url
    assert url
    if subdirectory := url.parameter("subdirectory"):
        return f"{package.name} @ {locations.url(url)}#subdirectory={subdirectory}"
    is_direct_sdist = package.source == DIRECT and package.kind is FileKind.SDIST
    if url.is_local and not is_direct_sdist:
        relative = os.path.relpath(url.path, locations.project)
        has_special_character = any(character in relative for character in " #;$")
        if not relative.startswith("..") and not has_special_character:
            return f"./{relative}"  # pip resolves it against the working directory
    return f"{package.name} @ {locations.url(url)}"
