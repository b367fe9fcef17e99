"""A resolution → a lock, for `lock` and `download`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from accelpin.build.source_tree import check_hashes, split_revision
from accelpin.cli.context import Context
from accelpin.models.errors import OperationError
from accelpin.models.files import DIRECT, PUBLIC, FileKind, IndexFile, IndexLayout
from accelpin.models.findings import Code, Finding, error
from accelpin.models.lock import LockedPackage, LockMetadata, Rewrite
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.rules import Layer
from accelpin.models.urls import SafeUrl, redact
from accelpin.policy.rules import url_for
from accelpin.repository import IndexRepository

# After one of these, the packages' own metadata no longer describes the result.
_CHANGED_EDGES = (Code.EDGE_DROPPED, Code.PROVIDED, Code.BASE_RELEASE, Code.OVERRIDDEN)
_REWRITES = (*_CHANGED_EDGES, Code.COMPANION, Code.HELD_BACK, Code.LIMIT_OVERRIDDEN, Code.ADAPTED)
_ENVIRONMENT = ("sys_platform", "platform_machine", "implementation_name", "python_version")


def terms_of(
    context: Context, resolution: Resolution, described: Mapping[str, tuple[str, ...]]
) -> LockMetadata:
    policy, pins = context.policy, resolution.packages
    used = {
        rule.source
        for name, resolved in pins.items()
        if resolved.file and (rule := policy.binding(name))
    }
    moved = (s for s in policy.rules.sources if s.id in used and s.layer > Layer.BUILT_IN)
    image = {name: package.version for name, package in context.environment.installed.items()}
    changed = any(finding.code in _CHANGED_EDGES for finding in resolution.findings)
    return LockMetadata(
        context.platform.name,
        " and ".join(f"{key} == '{context.target.markers[key]}'" for key in _ENVIRONMENT),
        resolution.sdk,
        resolution.row.id if resolution.row else None,
        described,
        {source.id: url_for(source, resolution.sdk) for source in moved},
        tuple(name for name in pins if policy.user_allowance(name)),
        image,
        in_order(_rewrites(resolution.findings)),
        needs_no_deps=changed or bool(image) or any(resolved.adapted for resolved in pins.values()),
    )


def in_order(rewrites: Iterable[Rewrite]) -> tuple[Rewrite, ...]:
    return tuple(sorted(set(rewrites), key=lambda r: (r.package, r.code, r.message)))


def _rewrites(findings: Iterable[Finding]) -> Iterator[Rewrite]:
    for finding in findings:
        if finding.code in _REWRITES:
            told = "; ".join(filter(None, (finding.message, *finding.details)))
            # Neither a line that has moved nor another checkout should change the lock.
            text = re.sub(r"(?<![\w:/.])(?:[^\s,()]*/)?([^\s/]+\.\w+):\d+(?= )", r"\1", told)
            text = re.sub(r", [^,()]*/([^/()]+\.toml)\)", r", \1)", text)
            yield Rewrite(finding.code.value, finding.package or "", redact(text))


def entry_of(package: ResolvedPackage, file: IndexFile, sha256: str | None) -> LockedPackage:
    """Describe a chosen file."""
    url, revision = file.url, None
    if file.kind is FileKind.GIT:
        revision = split_revision(url)[1]
        repository = url.address.rpartition("@")[0] if revision else url.address
        url = replace(url, address=f"{repository}@{file.commit}")
    return LockedPackage(
        package.name,
        package.version,
        file.kind,
        url,
        file.source,
        frozenset([("sha256", sha256)] if sha256 else []),
        signed=file.direct is None and "?" in url.address,
        size=file.size,
        editable=bool(file.direct and file.direct.editable),
        commit=file.commit,
        revision=revision,
        requested=package.requested,
        needed_by=package.needed_by,
        build_settings=package.build_settings,
    )


def entries_of(
    context: Context,
    warehouse: IndexRepository,
    resolution: Resolution,
    kept: Sequence[LockedPackage],
) -> tuple[list[LockedPackage], list[Finding]]:
    """Give each file its hash. One that has to be fetched for that is inspected too."""
    chosen = [(package, package.file) for package in resolution.packages.values() if package.file]
    before = {entry.url.filename: entry for entry in kept if entry.url and entry.sha256}
    digests: dict[IndexFile, str | None] = {}
    for _, file in chosen:
        old = before.get(file.filename)
        if file.kind in (FileKind.DIRECTORY, FileKind.GIT):
            digests[file] = None
        elif file.hash and file.hash[0] == "sha256":
            digests[file] = file.hash[1]
            _check_unchanged(file, old)
        elif old and old.url and old.url.bare == file.url.bare and not file.url.is_local:
            digests[file] = old.sha256
    wheels = [
        (package, f) for package, f in chosen if f not in digests and f.kind is FileKind.WHEEL
    ]
    staged = warehouse.stage(wheels, resolution) if wheels else []
    digests.update({item.file: item.origin_sha256 for item in staged})
    entries = []
    for package, file in chosen:
        if file not in digests:
            download = warehouse.downloads.get(file.url, file.hash)
            check_hashes(file.url, download, package.hashes, str(package.origin))
            digests[file] = download.sha256
        by_name = file.source == PUBLIC and not context.policy.binding(package.name)
        by_name = by_name and file.hash is not None and not file.url.is_local
        entry = entry_of(package, file, digests[file])
        index = _index_of(context, file, resolution.sdk)
        entries.append(replace(entry, by_name=by_name, index=index))
    return entries, [finding for item in staged for finding in item.findings]


def _check_unchanged(file: IndexFile, old: LockedPackage | None) -> None:
    if old and old.source == file.source and file.hash not in old.hashes:
        message = f"{file.filename} no longer has the hash that it was locked with"
        hint = f"if you trust the new file, pass --upgrade-package {file.name}"
        raise OperationError(error(Code.HASH_MISMATCH, message, origin=old.origin, hint=hint))


def _index_of(context: Context, file: IndexFile, sdk: str | None) -> SafeUrl | None:
    """Return the index that lists a file, if only one can have."""
    binding, sources = context.policy.binding(file.name), context.sources
    source = context.policy.source(binding, sdk, sources.primary) if binding else sources.public
    remote = [location for location in source.locations if not location.url.is_local]
    if file.source == DIRECT or file.url.is_local or len(remote) != 1:
        return None
    is_page = remote[0].layout is IndexLayout.LINKS or os.path.splitext(remote[0].url.filename)[
        1
    ] in (
        ".whl",
        ".html",
    )
    return None if is_page else remote[0].url
