"""Report where a solution departs from the date of --as-of."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import NormalizedName

from accelpin.models.files import IndexFile
from accelpin.models.findings import Code, Finding, join_first, note, warning
from accelpin.policy.versions import is_exact
from accelpin.resolution.graph import Candidate, Dependency
from accelpin.resolution.problem import Problem

_MAX_NAMES = 8


def is_after_date(problem: Problem, file: IndexFile) -> bool:
    """Whether a public file's version was published after the date."""
    if problem.as_of is None or problem.is_vendor_package(file.name):
        return False
    release = problem.history(file.name).of(file.version)
    return bool(release and release.date and release.date > problem.as_of)


def about_dates(
    problem: Problem,
    chosen: Mapping[NormalizedName, Candidate],
    dependencies_on: Mapping[NormalizedName, Sequence[Dependency]],
) -> Iterator[Finding]:
    """Name the packages that are newer than the date, and those whose date is not known."""
    if problem.as_of is None:
        return
    later = []
    undated = []
    for name, candidate in chosen.items():
        file = candidate.file
        if file is None or file.direct or problem.is_vendor_package(name):
            continue
        is_pinned = any(is_exact(dependency.specifier) for dependency in dependencies_on[name])
        release = problem.history(name).of(candidate.version)
        if release is None or is_pinned or name in problem.preferred:
            continue  # the date has had no say
        if release.date is None:
            undated.append(str(name))
        elif release.date > problem.as_of:
            later.append(str(candidate))
    if undated:
        message = (
            f"--as-of has no effect on {join_first(undated, _MAX_NAMES)}: "
            "the index gives no upload times"
        )
        hint = "use an index that gives them; --adapt applies known bounds without them"
        yield warning(Code.UNCHECKED, message, hint=hint)
    if later:
        message = (
            f"these are newer than {problem.as_of}, because no version of that date fits: "
            f"{join_first(later, _MAX_NAMES)}"
        )
        yield note(Code.AS_OF, message)
