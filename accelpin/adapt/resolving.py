"""--adapt: resolve, follow each failure's remedy, resolve again; then undo what was needless."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes
from accelpin.config.keys import override
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.findings import Finding, Fix, FixKind, Origin
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Change, RequirementLine
from accelpin.models.rules import ADAPT, Layer
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy
from accelpin.policy.versions import named_version, relaxed, with_specifier
from accelpin.resolution.problem import Preference, Problem
from accelpin.resolution.resolver import prepared, resolve

_ADDED = Origin("--adapt")


@frozen
class _Step:
    fix: Fix
    origin: Origin


def adapt(problem: Problem, changes: Changes) -> tuple[Resolution, list[Change]]:
    """`changes` holds what was done to the text. Raises Refused with what cannot be got past."""
    problem = prepared(problem)
    trials = _Trials(problem, changes)
    steps, resolution = trials.push([])
    # A pin that beats a limit has a solution already, which stays if loosening it leads nowhere.
    for finding in resolution.findings:
        if finding.fix:
            try:
                steps, resolution = trials.push([*steps, *[_step(finding)] * 2])
            except PolicyError:
                continue
    # Remedies are found one conflict at a time, so a later one may have made an earlier needless.
    for name in dict.fromkeys(s.fix.package for s in steps if s.fix.kind is FixKind.RELAX):
        fewer = [s for s in steps if (s.fix.kind, s.fix.package) != (FixKind.RELAX, name)]
        try:
            leaner = resolve(trials.applied(fewer)[0])
        except PolicyError:
            continue
        if _beaten(leaner) <= _beaten(resolution) and _row(leaner) == _row(resolution):
            steps, resolution = fewer, leaner
    adapted, changes = _Trials(_unmet(problem, resolution), changes).applied(steps)
    for line in (*adapted.requirements, *adapted.constraints):
        if line.relaxed and line.name and (package := resolution.packages.get(line.name)):
            version = (
                package.version.base_version
                if adapted.policy.binding(line.name)
                else package.version
            )
            changes.record(line, with_specifier(line, SpecifierSet(f"=={version}")), "")
    return _with_stand_ins(resolution, steps), list(changes)


def _unmet(problem: Problem, resolution: Resolution) -> Problem:
    """All lines on a name are loosened together, but one that the result meets has not changed."""

    def is_unmet(line: RequirementLine) -> bool:
        package = resolution.packages.get(line.name) if line.name else None
        if package is None or line.hashes:  # loosening has cost it those
            return True
        return not problem.admits(package.name, line.specifier, package.version)

    wanted, constraints = (
        filter(is_unmet, problem.requirements),
        filter(is_unmet, problem.constraints),
    )
    return replace(problem, requirements=tuple(wanted), constraints=tuple(constraints))


def _with_stand_ins(resolution: Resolution, steps: list[_Step]) -> Resolution:
    """A project is recorded as it was adapted, so that later runs accept it."""
    pins = dict(resolution.packages)
    for fix in (step.fix for step in steps if step.fix.kind is FixKind.OVERRIDE):
        rule = override(fix.value)
        for name in (name for name in resolution.packages if name in rule.parents):
            adapted = (*pins[name].adapted, (fix.package, rule.use))
            pins[name] = replace(pins[name], adapted=adapted)
    return replace(resolution, packages=pins)


def _step(finding: Finding) -> _Step:
    assert finding.fix
    return _Step(finding.fix, finding.origin or _ADDED)


def _beaten(resolution: Resolution) -> set[str | None]:
    return {finding.package for finding in resolution.findings if finding.fix}


def _row(resolution: Resolution) -> str | None:
    return resolution.row.id if resolution.row else None


class _Trials:
    def __init__(self, problem: Problem, changes: Changes) -> None:
        self._problem, self._changes = problem, changes

    def push(self, steps: list[_Step]) -> tuple[list[_Step], Resolution]:
        """Add remedies until there is a solution. Each uses something up, so this ends."""
        while True:
            problem, changes = self.applied(steps)
            made = [change.finding for change in changes]  # a failure may be due to one of them
            try:
                return steps, resolve(problem)
            except PolicyError as refused:
                found = {
                    (f.fix.kind, f.fix.package, f.fix.value): _step(f)
                    for f in refused.findings
                    if f.fix and f.is_error
                }
                new = [s for s in found.values() if s.fix.kind is FixKind.RELAX or s not in steps]
                # The anchor decides the row, and the row decides what else has to move.
                anchor = [s for s in new if s.fix.package == problem.policy.anchor]
                if not new:
                    final = (replace(f, fix=None) for f in refused.findings)
                    raise PolicyError(*made, *final) from None
                steps = [*steps, *(anchor or new)]
            except AccelpinError as trouble:
                trouble.findings = (*made, *trouble.findings)
                raise

    def applied(self, steps: list[_Step]) -> tuple[Problem, Changes]:
        problem, changes = self._problem, self._changes.copy()
        ways: dict[FixKind, Callable[[Problem, _Step, Changes], Problem]] = {
            FixKind.RELAX: _loosen,
            FixKind.SKIP: _skip,
            FixKind.HOLD: _hold,
            FixKind.OVERRIDE: _override,
        }
        for step in steps:
            problem = ways[step.fix.kind](problem, step, changes)
        return problem, changes


def _loosen(problem: Problem, step: _Step, changes: Changes) -> Problem:
    """First only upward, so that a pin does not slide to an ancient release that needs nothing."""
    name, preferred = NormalizedName(step.fix.package), dict(problem.preferred)
    stacked = problem.policy.binding(name) or problem.environment.kept(name)

    def loosen(line: RequirementLine) -> RequirementLine:
        aim = named_version(line.specifier)
        if line.name != name or line.url or not (aim or line.relaxed == 1):
            return line
        if aim:
            preferred.setdefault(name, Preference(aim, near=True))
        minimum = relaxed(line.specifier) if line.minimum is None else line.minimum
        specifier = relaxed(line.specifier, upward=not stacked) if aim else minimum
        new = replace(
            with_specifier(line, specifier), relaxed=1 + (specifier == minimum), minimum=minimum
        )
        changes.record(line, new, step.fix.why)
        return new

    wanted, constraints = (
        tuple(map(loosen, problem.requirements)),
        tuple(map(loosen, problem.constraints)),
    )
    return replace(problem, requirements=wanted, constraints=constraints, preferred=preferred)


def _skip(problem: Problem, step: _Step, changes: Changes) -> Problem:
    name = step.fix.package
    lacks = "; ".join(filter(None, (f"whatever imports {name} will fail", step.fix.value)))
    for line in (line for line in problem.requirements if line.name == name):
        changes.record(line, None, step.fix.why, lacks)
    return replace(
        problem, requirements=tuple(line for line in problem.requirements if line.name != name)
    )


def _hold(problem: Problem, step: _Step, changes: Changes) -> Problem:
    name, exact = NormalizedName(step.fix.package), f"=={step.fix.value}"
    line = RequirementLine(name, f"{name}{exact}", _ADDED, SpecifierSet(exact), guessed=True)
    changes.add(Change(step.origin, name, name, line.text, step.fix.why, is_line=False))
    return replace(problem, constraints=(*problem.constraints, line))


def _override(problem: Problem, step: _Step, changes: Changes) -> Problem:
    fix, policy = step.fix, problem.policy
    rule = replace(override(fix.value), id=ADAPT, layer=Layer.COMMAND_LINE)
    old = f"{rule.parents}'s {fix.dependency}"
    changes.add(
        Change(
            step.origin,
            fix.package,
            old,
            rule.use or None,
            fix.why,
            "; ".join(_lacks(policy, fix, rule.use)),
            is_line=False,
        )
    )
    rules = replace(policy.rules, overrides=(*policy.rules.overrides, rule))
    return replace(problem, policy=Policy(rules, policy.markers))


def _lacks(policy: Policy, fix: Fix, use: str) -> Iterator[str]:
    denial = policy.denial(canonicalize_name(fix.package))
    if denial and denial.lacks:
        yield denial.lacks
    elif not use:
        yield f"whatever imports {fix.package} will fail"
    if denial and denial.advice:
        yield denial.advice
