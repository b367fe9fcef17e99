"""The rules' view of the indexes and sources that a project gives to uv or Poetry."""

from __future__ import annotations

from collections.abc import Iterator

from accelpin.models.files import PUBLIC, Source
from accelpin.models.findings import Code, Finding, error
from accelpin.models.lock import LockedPackage
from accelpin.models.metadata import marker_applies
from accelpin.models.projects import ProjectIndex, ProjectSource, TargetCondition
from accelpin.models.requirements import Request, RequirementLine
from accelpin.models.rules import BuildKind
from accelpin.policy.indexes import build_served
from accelpin.policy.rejections import Rejection
from accelpin.policy.rules import Policy


def applies(policy: Policy, item: ProjectSource | RequirementLine | TargetCondition) -> bool:
    """Whether a marker applies to the target. An invalid one is reported elsewhere."""
    try:
        return marker_applies(item.marker, policy.markers)
    except ValueError:
        return False


def foreign_build_at(policy: Policy, index: ProjectIndex | None, name: str) -> BuildKind | None:
    """Return the kind of build at an index, if this platform cannot use it for a package."""
    build = build_served(policy, index.url) if index and index.url else None
    if build is None or policy.is_native(build):
        return None
    if policy.binding(name):
        return build
    return None if build.portable or policy.is_allowed_by_user(name) else build


def foreign_index(policy: Policy, source: ProjectSource) -> Rejection | None:
    """Reject a package that a project takes from another platform's index."""
    build = foreign_build_at(policy, source.index, source.name)
    if build is None:
        return None
    assert source.index
    reason = (
        f"{source.tool or 'the lock'} would take {source.name} from the index {source.index.name},"
        f" which has {build.title} builds"
    )
    if policy.binding(source.name):
        hint = "remove this source; accelpin takes the vendor packages from the platform's source"
    else:
        hint = f"remove this source to take {source.name} from the public index"
    return Rejection(Code.FOREIGN_INDEX, reason, hint)


def check_sources(policy: Policy, request: Request) -> Iterator[Finding]:
    """For `check`, yield an error for each requirement whose source is unusable or foreign."""
    lines = {line.name: line for line in request.requirements if applies(policy, line)}
    sources = [source for source in request.project.sources if applies(policy, source)]
    for source in sources:
        if source.name not in lines or policy.denial(source.name):
            continue
        if source.refusal:
            yield source.refusal
        elif rejection := foreign_index(policy, source):
            yield rejection.finding(source.name, source.origin)

    anchor = policy.anchor
    if anchor is None or anchor not in lines or any(source.name == anchor for source in sources):
        return
    for index in request.project.indexes:
        is_searched = index.priority is not None or index.is_additional
        if is_searched and (build := foreign_build_at(policy, index, anchor)):
            message = (
                f"{index.tool} would search {index.name} for {anchor}: it has {build.title} builds"
            )
            hint = f"remove the index at {index.origin}"
            origin = lines[anchor].origin
            yield error(Code.FOREIGN_INDEX, message, origin=origin, package=anchor, hint=hint)


def locked_elsewhere(policy: Policy, entry: LockedPackage, sdk: str | None) -> Rejection | None:
    """Reject a vendor package of a lock that gives no URLs, if it is from another index."""
    binding = policy.binding(entry.name)
    if binding is None or entry.url or entry.source or entry.version is None:
        return None
    source = policy.source(binding, sdk, Source(PUBLIC, ()))
    if source.name == PUBLIC or entry.version.local in binding.labels:
        return None
    if entry.index and any(location.url.contains(entry.index) for location in source.locations):
        return None
    index = entry.index.display if entry.index else "the public index"
    reason = f"the lock takes {entry.name} from {index}, but it may come only from {source}"
    return Rejection(Code.WRONG_SOURCE, f"{reason}, by {binding}")
