"""Choose the GPU kernels of a package that ships them in one extra for each model of GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin.models.files import CoreMetadata
from accelpin.models.findings import Code, Finding, join_first, note, warning
from accelpin.resolution.graph import Candidate, Dependency
from accelpin.resolution.problem import Problem

_MAX_EXTRAS = 40


def kernel_requirements(
    problem: Problem, candidate: Candidate, metadata: CoreMetadata
) -> Iterator[Requirement]:
    """Yield the dependencies of the extras for the GPUs that were given or detected."""
    available = _available_extras(problem, candidate, metadata)
    if not available or _given_extras(problem, [candidate.name]):
        return
    for extra in _wanted_extras(problem):
        if extra in available:
            yield from problem.policy.dependencies(metadata, extra)


def kernel_findings(
    problem: Problem,
    candidate: Candidate,
    metadata: CoreMetadata,
    dependencies: Sequence[Dependency],
) -> Iterator[Finding]:
    """Say which kernels were added to a candidate, and warn if a GPU is left without any."""
    name = candidate.name
    available = _available_extras(problem, candidate, metadata)
    if not available:
        return
    own_extras = _given_extras(problem, [name])
    wanted = own_extras or _wanted_extras(problem)
    added = [extra for extra in wanted if extra in available]
    if added and not own_extras:
        is_given = _given_extras(problem, problem.policy.rules.kernels.names)
        why = "as in your other requirements" if is_given else "for this machine's GPU"
        message = f"{candidate} gets the kernels of {name}[{','.join(added)}], {why}"
        yield note(Code.COMPANION, message, package=name)

    if missing := [extra for extra in wanted if extra not in available]:
        message = f"{candidate} has no extra {' or '.join(missing)}, so it cannot use that GPU"
    elif wanted or any(dependency.extra in available for dependency in dependencies):
        return
    else:
        message = f"{candidate} is installed without GPU kernels, because no GPU was detected"
    example = f"'{name}[{available[-1]}]'"
    action = f"write {example} instead" if own_extras else f"add {example} to the requirements"
    hint = f"{action}, with the extra for your GPU: {join_first(available, _MAX_EXTRAS)}"
    yield warning(Code.COMPANION, message, package=name, hint=hint)


def _available_extras(problem: Problem, candidate: Candidate, metadata: CoreMetadata) -> list[str]:
    """An installed package stays as it is, and a build needs no kernels."""
    rule = problem.policy.rules.kernels
    if candidate.name not in rule.names or candidate.extra or candidate.file is None:
        return []
    if problem.for_build or problem.selection.no_deps:
        return []
    return sorted(extra for extra in metadata.extras if extra.startswith(rule.extra_prefix))


def _wanted_extras(problem: Problem) -> list[str]:
    """An extra that the user has given for one of the packages applies to them all."""
    rule = problem.policy.rules.kernels
    detected = [f"{rule.extra_prefix}{gpu}" for gpu in problem.gpus]
    return _given_extras(problem, rule.names) or detected


def _given_extras(problem: Problem, names: Sequence[str]) -> list[str]:
    prefix = problem.policy.rules.kernels.extra_prefix
    extras = {
        canonicalize_name(extra)
        for line in problem.requirements
        if line.name in names
        for extra in line.extras
    }
    return sorted(extra for extra in extras if extra.startswith(prefix))
