"""--adapt and --fix on the sources and indexes in uv's and Poetry's tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from accelpin.adapt.changes import Changes, import_will_fail
from accelpin.models.projects import ProjectSource
from accelpin.models.requirements import Change, Request, RequirementLine
from accelpin.models.urls import SafeUrl
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.indexes import build_served
from accelpin.policy.projects import applies, foreign_build_at
from accelpin.policy.rejections import Rejection
from accelpin.policy.rules import Policy


def without_foreign_sources(policy: Policy, request: Request, changes: Changes) -> Request:
    """Skip each requirement whose only source is another platform's index.

    The public package of that name may be anybody's. The vendor packages have their own source.
    """
    reasons = {}
    for source in request.project.sources:
        build = foreign_build_at(policy, source.index, source.name)
        if build and applies(policy, source) and not policy.in_stack(source.name):
            reasons[source.name] = f"its index has {build.title} builds ({source.origin})"
    requirements = []
    for line in request.requirements:
        if line.name not in reasons or policy.denial(line.name) or not applies(policy, line):
            requirements.append(line)
            continue
        lacks = f"{import_will_fail(line.name)}; install it by name if the public one will do"
        changes.record(line, None, reasons[line.name], lacks=lacks)
    return replace(request, requirements=tuple(requirements))


def source_fixes(policy: Policy, sdk: str | None, request: Request) -> Iterator[Change]:
    """For --fix, remove the sources and indexes that would give uv or Poetry a foreign build."""
    checker = RequirementChecker(policy, sdk)
    names = {line.name for line in request.requirements if applies(policy, line)}
    for source in request.project.sources:
        if source.tool and source.name in names and applies(policy, source):
            why = _why_removed(policy, checker, source)
            if why is None:
                continue
            index_name = source.index.name if source.index else None
            yield Change(
                source.origin,
                package=None,
                old=f"the source {index_name or source.url} of {source.name}",
                new=None,
                why=why,
                source_of=source.name,
                index_name=index_name,
            )
    for index in request.other_indexes:
        build = build_served(policy, SafeUrl.from_location(index.value))
        if build and not policy.is_native(build):
            why = f"this index has {build.title} builds"
            yield Change(index.origin, package=None, old=index.value, new=None, why=why)


def _why_removed(policy: Policy, checker: RequirementChecker, source: ProjectSource) -> str | None:
    """An ordinary package keeps a foreign index: only its author knows what could replace it."""
    name = source.name
    if source.url:
        line = RequirementLine(name, name, source.origin, url=source.url)
        if isinstance(checker.decision(line), Rejection):
            return "this source is not for this platform"
        return None
    if policy.denial(name):
        return f"{name} is not for this platform"
    build = foreign_build_at(policy, source.index, name)
    if build and policy.in_stack(name):
        return f"its index has {build.title} builds"
    return None
