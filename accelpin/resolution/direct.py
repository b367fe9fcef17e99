"""Apply the rules to requirements that have a URL or a path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.errors import UsageError
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code
from accelpin.models.lock import LockedPackage
from accelpin.models.requirements import RequirementLine, missing_path
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl
from accelpin.policy.rejections import Rejection, wrong_source
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem


def with_names(problem: Problem, lines: Sequence[RequirementLine]) -> tuple[RequirementLine, ...]:
    """Read the name of each unnamed directory or archive. Raises UsageError for missing paths."""
    missing = list(filter(None, map(missing_path, lines)))
    if missing:
        raise UsageError(*missing)
    return tuple(
        line if line.name else replace(line, name=problem.repository.locate(line).name)
        for line in lines
    )


def is_installed_from(package: InstalledPackage, url: SafeUrl) -> bool:
    """Whether direct_url.json or accelpin's record says that a package came from this URL."""
    recorded = []
    if package.direct_url:
        recorded.append(package.direct_url.get("url"))
    if package.record:
        recorded.append(package.record.url)
    return any(url.was_recorded_as(text) for text in recorded if isinstance(text, str))


def replaces_kept(kept: InstalledPackage) -> Rejection:
    """Reject a file that would replace an installed stack package."""
    reason = f"it would replace the installed vendor package {kept}"
    return Rejection(Code.STACK_PROTECTED, reason, "if that is intended, pass --upgrade-stack")


def check_source(
    candidates: CandidateEvaluator, name: NormalizedName, url: SafeUrl, *, from_user: bool
) -> Rejection | None:
    """Reject a URL outside the package's source. The user's own local file is always allowed."""
    binding = candidates.problem.policy.binding(name)
    if binding is None or (from_user and url.is_local):
        return None
    source = candidates.source(name)
    if any(location.url.contains(url) for location in source.locations):
        return None
    if not url.is_local and any(file.url.contains(url) for file in candidates.listing(name).files):
        return None
    return wrong_source(name, source, binding, url=url)


def check_locked_file(
    candidates: CandidateEvaluator, entry: LockedPackage, listed: IndexFile
) -> Rejection | None:
    """Reject another tool's lock entry that shares only its name with the source's file."""
    binding = candidates.problem.policy.binding(entry.name)
    if binding is None or entry.source is not None or entry.url is None or listed.hash is None:
        return None
    comparable = {item for item in entry.hashes if item[0] == listed.hash[0]}
    if not comparable or listed.hash in comparable or listed.url.bare.contains(entry.url.bare):
        return None
    return wrong_source(entry.name, candidates.source(entry.name), binding, url=entry.url)


def check_file(candidates: CandidateEvaluator, file: IndexFile) -> Rejection | None:
    """Reject a file that is for another SDK, or whose metadata shows that it is unusable."""
    if rejection := candidates.evaluator.other_sdk(file.name, file.version.local):
        return rejection
    if candidates.is_usable(file):
        return None
    rejection = candidates.rejected[file]
    if candidates.problem.policy.binding(file.name):
        hint = f"require plain {file.name}, without the URL or path"
    else:
        hint = f"use another build of {file.name}"
    return Rejection(rejection.code, f"{file.filename} {rejection.reason}", hint)
