"""Checks of a whole solution against the rules on variants and sources."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.models.findings import Code, Finding, warning
from accelpin.models.plan import Resolution
from accelpin.models.rules import Layer
from accelpin.resolution.problem import Problem
from accelpin.resolution.solver import Conflict, Solution


def variants_beside_plain(
    problem: Problem, outcome: Solution | Conflict
) -> frozenset[NormalizedName]:
    """Return the chosen packages that provide another chosen one, which should be left out."""
    if isinstance(outcome, Conflict):
        return frozenset()
    policy = problem.policy
    names = {candidate.name for candidate in outcome.reached}
    return frozenset(
        variant
        for name in names
        if policy.is_public_variant(name)
        for variant in policy.providers(name)
        if variant in names
    )


def unused_sources(problem: Problem, resolution: Resolution) -> Iterator[Finding]:
    """Warn of each --source for an ordinary package that is not in the result."""
    if problem.for_build:
        return
    for binding in problem.policy.rules.pinned:
        if not binding.is_from_option or binding.layer is not Layer.COMMAND_LINE:
            continue
        name = NormalizedName(binding.source)
        if name not in resolution.packages:
            message = f"--source {name} matches nothing: {name} is not among the packages"
            hint = f"check its spelling, or add {name} to the requirements"
            yield warning(Code.USAGE, message, hint=hint)
