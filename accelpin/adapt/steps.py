"""Apply fixes to a problem. Each step gives a new problem, and records what it has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes, import_will_fail
from accelpin.config.keys import override
from accelpin.models.findings import Finding, Fix, FixKind, Origin
from accelpin.models.plan import Repair
from accelpin.models.requirements import RELAXED_FULLY, RELAXED_UPWARD, Change, RequirementLine
from accelpin.models.rules import ADAPT, Layer
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy
from accelpin.policy.versions import named_version, relaxed, with_specifier
from accelpin.resolution.fixes import can_relax
from accelpin.resolution.messages import join_hints
from accelpin.resolution.problem import Adaptation, Preference, Problem

ADAPT_ORIGIN = Origin("--adapt")


@frozen
class Step:
    """A fix, and the user's line whose finding it is for."""

    fix: Fix
    origin: Origin
    # For a known bound: the version of each of its two packages before it was applied.
    before: tuple[tuple[NormalizedName, str], ...] = ()

    @classmethod
    def of(cls, finding: Finding) -> Step:
        assert finding.fix
        return cls(finding.fix, finding.origin or ADAPT_ORIGIN)

    @property
    def moved(self) -> str | None:
        """The package whose pin or upper bound this step loosens, if it does that."""
        fix = self.fix
        if fix.kind is FixKind.RELAX:
            return fix.package
        if fix.kind is not FixKind.OVERRIDE:
            return None
        use = override(fix.value).use
        is_same_package = use and canonicalize_name(Requirement(use).name) == fix.package
        if is_same_package and Requirement(use).extras == Requirement(fix.dependency).extras:
            return fix.package
        return None


def apply(problem: Problem, changes: Changes, steps: Sequence[Step]) -> tuple[Problem, Changes]:
    """Return the problem after all steps, and a copy of `changes` that includes them."""
    changes = changes.copy()
    problem = replace(problem, adaptation=Adaptation())
    for step in steps:
        problem = _APPLY_FIX[step.fix.kind](problem, step, changes)
    return problem, changes


def _near(problem: Problem, step: Step, specifier: SpecifierSet) -> Problem:
    """Prefer the versions near the one that a specifier names, unless a lock has a preference."""
    name = NormalizedName(step.fix.package)
    version = named_version(specifier)
    preference = problem.preferred.get(name)
    if version is None or (preference and (preference.near or preference.version != version)):
        return problem
    nearest = Preference(version, near=True, is_unfit=step.fix.is_for_target)
    return replace(problem, preferred={**problem.preferred, name: nearest})


def _relax(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Loosen all lines on a package by one stage, and prefer versions near the original one."""
    name = NormalizedName(step.fix.package)
    is_stack_package = problem.policy.binding(name) or problem.environment.kept(name)
    for line in (*problem.requirements, *problem.constraints):
        if line.name == name and can_relax(line):
            problem = _near(problem, step, line.specifier)

    def relax_line(line: RequirementLine) -> RequirementLine:
        if line.name != name or not can_relax(line):
            return line
        minimum = relaxed(line.specifier) if line.minimum is None else line.minimum
        specifier = minimum
        if named_version(line.specifier):
            # Only newer versions are allowed at first. Otherwise the resolver could choose a very
            # old version just because it has no dependencies.
            specifier = relaxed(line.specifier, upward=not is_stack_package)
        stage = RELAXED_FULLY if specifier == minimum else RELAXED_UPWARD
        new = replace(with_specifier(line, specifier), relaxed=stage, minimum=minimum)
        changes.record(line, new, step.fix.why)
        return new

    requirements = tuple(map(relax_line, problem.requirements))
    constraints = tuple(map(relax_line, problem.constraints))
    return replace(problem, requirements=requirements, constraints=constraints)


def _skip(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Remove the user's requirements on a package."""
    fix = step.fix
    lacks = join_hints(import_will_fail(fix.package), fix.value)
    requirements = []
    for line in problem.requirements:
        if line.name == fix.package:
            changes.record(line, None, fix.why, lacks=lacks)
        else:
            requirements.append(line)
    return replace(problem, requirements=tuple(requirements))


def _replace(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Replace the user's requirements on a package by the alternative that the rules name."""
    fix = step.fix
    alternative = Requirement(fix.value)
    requirements = []
    for line in problem.requirements:
        new = line
        if line.name == fix.package:
            new = replace(line, extras=frozenset(alternative.extras), guessed=True)
            new = with_specifier(new, alternative.specifier, alternative.name)
            changes.record(line, new, fix.why, lacks=_about_alternative(problem, fix.package))
        requirements.append(new)
    return replace(problem, requirements=tuple(requirements))


def _about_alternative(problem: Problem, name: str) -> str:
    rules = problem.policy.matching(problem.library_rules.alternatives, name)
    return join_hints(rules[-1].reason, rules[-1].lacks) if rules else ""


def _hold(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Add a constraint that pins a package to an older version."""
    name = NormalizedName(step.fix.package)
    specifier = SpecifierSet(f"=={step.fix.value}")
    text = f"{name}{specifier}"
    line = RequirementLine(name, text, ADAPT_ORIGIN, specifier=specifier, guessed=True)
    changes.add(Change(step.origin, name, old=name, new=text, why=step.fix.why, is_line=False))
    return replace(problem, constraints=(*problem.constraints, line))


def _override(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Replace or drop a package's dependency, as --override would."""
    fix = step.fix
    policy = problem.policy
    rule = replace(override(fix.value), id=ADAPT, layer=Layer.COMMAND_LINE)
    denial = policy.denial(canonicalize_name(fix.package))
    if denial:
        lacks = denial.lacks or ("" if rule.use else import_will_fail(fix.package))
        lacks = join_hints(lacks, denial.advice)
    elif not rule.use:
        lacks = import_will_fail(fix.package)
    else:
        lacks = "" if step.moved else _about_alternative(problem, fix.package)
    change = Change(
        origin=step.origin,
        package=fix.package,
        old=f"{rule.parents}'s {fix.dependency}",
        new=rule.use or None,
        why=fix.why,
        lacks=lacks,
        is_line=False,
    )
    changes.add_for_dependency(change, parent=str(rule.parents))
    if step.moved and not problem.is_vendor_package(NormalizedName(fix.package)):
        problem = _near(problem, step, Requirement(fix.dependency).specifier)
    rules = replace(policy.rules, overrides=(*policy.rules.overrides, rule))
    return replace(problem, policy=Policy(rules, policy.markers))


def _enforce(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Treat the known bounds of one package on another as its dependencies."""
    assert problem.adaptation
    parent = step.fix.package
    bound = Requirement(step.fix.value)
    name = canonicalize_name(bound.name)
    repairs = problem.repairs
    if problem.is_vendor_package(name) and named_version(bound.specifier):
        # The stack is too new for the parent. An older parent has only left the bound out.
        minimum = Requirement(f"{parent}>={dict(step.before)[NormalizedName(parent)]}")
        repairs = (*repairs, Repair(minimum, step.fix.why, is_reported=False))
    enforced = problem.adaptation.enforced | {(parent, name)}
    adaptation = replace(problem.adaptation, enforced=enforced)
    return replace(problem, adaptation=adaptation, repairs=repairs)


def _use_wheel(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Avoid the versions of a package that have no wheel."""
    assert problem.adaptation
    failed_builds = problem.adaptation.failed_builds | {step.fix.package}
    return replace(problem, adaptation=replace(problem.adaptation, failed_builds=failed_builds))


def _accept(problem: Problem, step: Step, changes: Changes) -> Problem:
    """Allow every version of a package that pip would use."""
    assert problem.adaptation
    accepted = problem.adaptation.accepted | {step.fix.package}
    return replace(problem, adaptation=replace(problem.adaptation, accepted=accepted))


_APPLY_FIX: Mapping[FixKind, Callable[[Problem, Step, Changes], Problem]] = {
    FixKind.RELAX: _relax,
    FixKind.SKIP: _skip,
    FixKind.REPLACE: _replace,
    FixKind.HOLD: _hold,
    FixKind.OVERRIDE: _override,
    FixKind.ENFORCE: _enforce,
    FixKind.USE_WHEEL: _use_wheel,
    FixKind.ACCEPT: _accept,
}
