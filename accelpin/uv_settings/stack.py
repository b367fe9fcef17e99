"""Choose the exact vendor packages for a uv project.

uv cannot choose by a version label, and a vendor's index may also list CUDA builds and builds for
other SDKs. So accelpin's resolver chooses, and uv gets pins.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.errors import OperationError, PolicyError
from accelpin.models.findings import Origin
from accelpin.models.metadata import marker_applies
from accelpin.models.plan import Resolution, ResolvedPackage
from accelpin.models.requirements import FormatControl, RequirementLine
from accelpin.models.values import entity
from accelpin.policy.evaluator import Evaluator
from accelpin.policy.rules import Policy
from accelpin.policy.versions import admits
from accelpin.resolution.problem import Preference, Problem
from accelpin.resolution.resolver import resolve

_ORIGIN = Origin("`configure uv`")


@entity
class Stack:
    """What uv may install of each package that a rule binds to a source."""

    evaluator: Evaluator
    resolution: Resolution  # of the anchor, and of the vendor packages that the project lists
    pinned: Mapping[NormalizedName, ResolvedPackage]  # only this version
    unpinned: frozenset[NormalizedName]  # any version at its source
    unavailable: frozenset[NormalizedName]  # its source has no build that fits


def applicable(policy: Policy, lines: Iterable[RequirementLine]) -> list[RequirementLine]:
    """Return the named lines whose markers apply to the target."""
    result = []
    for line in lines:
        try:
            if line.name and marker_applies(line.marker, policy.markers):
                result.append(line)
        except ValueError:
            continue  # uv reports the marker
    return result


def choose_stack(
    problem: Problem, names: Iterable[NormalizedName], preferred: Mapping[NormalizedName, Version]
) -> Stack:
    """Resolve the part of a project's requirements that concerns the vendor packages.

    Those of `names` that are bound to a source are decided too, since `uv add` may bring them in.
    """
    policy = problem.policy
    limited = {canonicalize_name(limit.name) for row in policy.rules.rows for limit in row.limits}
    roots = [_line(policy.anchor)] if policy.anchor else []
    for line in problem.requirements:
        assert line.name
        is_limited = line.name in limited and not line.url
        is_provided = policy.providers(line.name) and not policy.is_public_variant(line.name)
        if policy.binding(line.name) or is_provided or is_limited:
            roots.append(line)
    problem = replace(
        problem,
        requirements=tuple(roots),
        preferred={name: Preference(version) for name, version in preferred.items()},
    )
    resolution = resolve(problem)
    evaluator = problem.evaluator_for(resolution)
    members = evaluator.selected.row.members

    pinned: dict[NormalizedName, ResolvedPackage] = {}
    unpinned = set()
    unavailable = set()
    for name in (*resolution.packages, *sorted(set(names) - set(resolution.packages))):
        binding = policy.binding(name)
        if binding is None:
            continue
        package = resolution.packages.get(name)
        if not policy.source(binding, resolution.sdk, problem.primary).locations and not package:
            unavailable.add(name)
        elif not (binding.labels or name in members or _has_role(policy, name)):
            unpinned.add(name)
        elif package := package or _look_up(problem, resolution, name, list(pinned.values())):
            pinned[name] = package
        else:
            unavailable.add(name)
    return Stack(
        evaluator=evaluator,
        resolution=resolution,
        pinned=pinned,
        unpinned=frozenset(unpinned),
        unavailable=frozenset(unavailable),
    )


def _has_role(policy: Policy, name: NormalizedName) -> bool:
    return name == policy.anchor or bool(policy.companions(name))


def _look_up(
    problem: Problem,
    resolution: Resolution,
    name: NormalizedName,
    chosen: Sequence[ResolvedPackage],
) -> ResolvedPackage | None:
    """Return the best wheel of a package that goes with the chosen ones, if its source has one."""
    policy = problem.policy
    anchor = [_line(p.name, f"=={p.version}") for p in chosen if p.name == policy.anchor]
    only_wheels = FormatControl(second=frozenset([":all:"]))
    selection = replace(problem.selection, no_deps=True, source_only=only_wheels)
    problem = replace(problem, sdk=resolution.sdk, selection=selection)
    rejected: list[str] = []
    while True:
        line = _line(name, ",".join(rejected))
        try:
            result = resolve(replace(problem, requirements=(*anchor, line)))
        except PolicyError:
            return None
        except OperationError:
            # Every row has the paired packages, whose source the project may never need.
            is_member = resolution.row and name in resolution.row.members
            if name in problem.preferred or (is_member and name not in policy.paired):
                raise
            return None  # some indexes answer 403 for a project that they do not have
        package = result.packages.get(name)
        if package is None or package.file is None or result.row != resolution.row:
            return None
        package = replace(package, metadata=problem.repository.metadata(package.file))
        if _goes_with(policy, package, chosen):
            return package
        exclusion = f"!={package.version}"
        if exclusion in rejected:
            return None
        rejected.append(exclusion)


def _goes_with(policy: Policy, package: ResolvedPackage, chosen: Sequence[ResolvedPackage]) -> bool:
    versions = {other.name: other.version for other in chosen}
    for dependency in policy.dependencies(package.metadata):
        version = versions.get(canonicalize_name(dependency.name))
        if version and not admits(dependency.specifier, version):
            return False
    return True


def _line(name: NormalizedName, specifier: str = "") -> RequirementLine:
    return RequirementLine(name, f"{name}{specifier}", _ORIGIN, specifier=SpecifierSet(specifier))
