"""Requirements that name a URL or a path: the rules hold for them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.models.errors import UsageError
from accelpin.models.files import IndexFile
from accelpin.models.findings import Code
from accelpin.models.requirements import RequirementLine, missing_path
from accelpin.models.target import InstalledPackage
from accelpin.models.urls import SafeUrl
from accelpin.policy.rejections import Rejection, wrong_source
from accelpin.resolution.candidates import CandidateEvaluator
from accelpin.resolution.problem import Problem


def name_all(problem: Problem, lines: Sequence[RequirementLine]) -> tuple[RequirementLine, ...]:
    """Learn the names of bare folders and archives, after checking that every path exists."""
    missing = list(filter(None, map(missing_path, lines)))
    if missing:
        raise UsageError(*missing)
    return tuple(
        line if line.name else replace(line, name=problem.repository.locate(line).name)
        for line in lines
    )


def is_from(installed: InstalledPackage, url: SafeUrl) -> bool:
    """Whether a package was installed from this very place."""
    recorded = [(installed.direct_url or {}).get("url"), installed.record and installed.record.url]
    return any(url.was_recorded_as(text) for text in recorded if isinstance(text, str))


def check_place(
    candidates: CandidateEvaluator, name: NormalizedName, url: SafeUrl, own: bool
) -> Rejection | None:
    """Refuse a location for a pinned or kept package. `own` means the user's line names it."""
    kept = candidates.problem.environment.kept(name)
    if kept:
        return protected(kept)
    return check_source(candidates, name, url, own)


def protected(kept: InstalledPackage) -> Rejection:
    reason = f"it would replace the installed {kept}, which is part of the stack"
    return Rejection(Code.STACK_PROTECTED, reason, "if that is intended, pass --upgrade-stack")


def check_source(
    candidates: CandidateEvaluator, name: NormalizedName, url: SafeUrl, own: bool
) -> Rejection | None:
    """A local file is a place that the user names. A remote one must be the source's."""
    binding = candidates.problem.policy.binding(name)
    if binding is None or (own and url.is_local):
        return None
    source = candidates.source(name)
    if any(location.url.holds(url) for location in source.locations):
        return None
    if not url.is_local and any(file.url.holds(url) for file in candidates.listing(name).files):
        return None
    return wrong_source(name, source, binding, url)


def check_file(candidates: CandidateEvaluator, file: IndexFile) -> Rejection | None:
    """Refuse a located file that the shelf would not have offered."""
    if rejection := candidates.evaluator.other_sdk(file.name, file.version.local):
        return rejection
    if candidates.is_usable(file):
        return None
    rejection = candidates.rejected[file]
    pinned = candidates.problem.policy.binding(file.name)
    hint = f"ask for plain {file.name}" if pinned else "use another build of it"
    return Rejection(rejection.code, f"{file.filename} {rejection.reason}", hint)
