"""Checks of a whole solution against the rules on variants, and against the options."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.utils import NormalizedName

from accelpin.models.findings import Code, Finding, warning
from accelpin.models.plan import Resolution
from accelpin.models.rules import Layer, Patterns
from accelpin.resolution.messages import move_stack_hint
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


def unused_options(problem: Problem, resolution: Resolution) -> Iterator[Finding]:
    """Warn of the options that have not done what the user must have meant."""
    if problem.for_build:
        return
    yield from _unused_sources(problem, resolution)
    yield from _unused_allowances(problem, resolution)
    yield from _stack_left_on_other_sdk(problem, resolution)


def _unused_allowances(problem: Problem, resolution: Resolution) -> Iterator[Finding]:
    """A name that a rule denies may be for a build requirement, which only the build sees."""
    policy = problem.policy
    known = {*resolution.packages, *problem.environment.installed}
    for rule in policy.rules.allowed:
        if rule.layer is not Layer.COMMAND_LINE:
            continue
        for name in rule.names.items:
            pattern = Patterns((name,))
            is_denied = policy.matching(policy.rules.denied, name)
            if not is_denied and not any(package in pattern for package in known):
                message = f"--allow {name} matches nothing: {name} is not among the packages"
                yield warning(Code.USAGE, message, hint="check its spelling")


def _stack_left_on_other_sdk(problem: Problem, resolution: Resolution) -> Iterator[Finding]:
    """--upgrade-stack permits a change, but moves only the packages that the request needs."""
    policy = problem.policy
    anchor = problem.environment.usable(policy.anchor) if policy.anchor else None
    if anchor is None or problem.sdk is None or anchor.name in resolution.packages:
        return
    built_for = policy.sdk_of(anchor.name, anchor.version)
    if built_for and not policy.sdks.accepts(built_for, problem.sdk):
        message = (
            f"the installed {anchor} is for SDK {built_for}, not {problem.sdk}; "
            "it is kept, because the requirements do not need it"
        )
        hint = move_stack_hint(policy, problem.sdk)
        yield warning(Code.STACK_PROTECTED, message, package=anchor.name, hint=hint)


def _unused_sources(problem: Problem, resolution: Resolution) -> Iterator[Finding]:
    """Warn of each --source for an ordinary package that is not in the result."""
    for binding in problem.policy.rules.pinned:
        if not binding.is_from_option or binding.layer is not Layer.COMMAND_LINE:
            continue
        name = NormalizedName(binding.source)
        if name not in resolution.packages:
            message = f"--source {name} matches nothing: {name} is not among the packages"
            hint = f"check its spelling, or add {name} to the requirements"
            yield warning(Code.USAGE, message, hint=hint)
