"""--adapt: resolve, follow each failure's remedy, resolve again; then undo what was needless."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.model.errors import AccelpinError, Refused
from accelpin.model.findings import Finding, Origin, Remedy, Way
from accelpin.model.plan import Resolution
from accelpin.model.requirements import Change, Wanted
from accelpin.model.rules import ADAPT, Layer
from accelpin.model.values import frozen
from accelpin.policy.adapt import Changes, respecified
from accelpin.policy.keys import override
from accelpin.policy.rules import Policy
from accelpin.policy.versions import aim_of, loosened
from accelpin.resolution.problem import Preference, Problem
from accelpin.resolution.resolver import prepared, resolve

_ADDED = Origin("--adapt")


@frozen
class _Step:
    remedy: Remedy
    origin: Origin


def adapt(problem: Problem, changes: Changes) -> tuple[Resolution, list[Change]]:
    """`changes` holds what was done to the text. Raises Refused with what cannot be got past."""
    problem = prepared(problem)
    trials = _Trials(problem, changes)
    steps, resolution = trials.push([])
    # A pin that beats a limit has a solution already, which stays if loosening it leads nowhere.
    for finding in resolution.findings:
        if finding.remedy:
            try:
                steps, resolution = trials.push([*steps, *[_step(finding)] * 2])
            except Refused:
                continue
    # Remedies are found one conflict at a time, so a later one may have made an earlier needless.
    for name in dict.fromkeys(s.remedy.package for s in steps if s.remedy.way is Way.LOOSEN):
        fewer = [s for s in steps if (s.remedy.way, s.remedy.package) != (Way.LOOSEN, name)]
        try:
            leaner = resolve(trials.applied(fewer)[0])
        except Refused:
            continue
        if _beaten(leaner) <= _beaten(resolution) and _row(leaner) == _row(resolution):
            steps, resolution = fewer, leaner
    adapted, changes = _Trials(_unmet(problem, resolution), changes).applied(steps)
    for line in (*adapted.wanted, *adapted.constraints):
        if line.loosened and line.name and (pin := resolution.pins.get(line.name)):
            version = pin.version.base_version if adapted.policy.pin(line.name) else pin.version
            changes.record(line, respecified(line, SpecifierSet(f"=={version}")), "")
    return _with_stand_ins(resolution, steps), list(changes)


def _unmet(problem: Problem, resolution: Resolution) -> Problem:
    """All lines on a name are loosened together, but one that the result meets has not changed."""

    def is_unmet(line: Wanted) -> bool:
        pin = resolution.pins.get(line.name) if line.name else None
        if pin is None or line.hashes:  # loosening has cost it those
            return True
        return not problem.admits(pin.name, line.specifier, pin.version)

    wanted, constraints = filter(is_unmet, problem.wanted), filter(is_unmet, problem.constraints)
    return replace(problem, wanted=tuple(wanted), constraints=tuple(constraints))


def _with_stand_ins(resolution: Resolution, steps: list[_Step]) -> Resolution:
    """A project is recorded as it was adapted, so that later runs accept it."""
    pins = dict(resolution.pins)
    for remedy in (step.remedy for step in steps if step.remedy.way is Way.OVERRIDE):
        rule = override(remedy.value)
        for name in (name for name in resolution.pins if name in rule.parents):
            adapted = (*pins[name].adapted, (remedy.package, rule.use))
            pins[name] = replace(pins[name], adapted=adapted)
    return replace(resolution, pins=pins)


def _step(finding: Finding) -> _Step:
    assert finding.remedy
    return _Step(finding.remedy, finding.origin or _ADDED)


def _beaten(resolution: Resolution) -> set[str | None]:
    return {finding.package for finding in resolution.findings if finding.remedy}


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
            except Refused as refused:
                found = {
                    (f.remedy.way, f.remedy.package, f.remedy.value): _step(f)
                    for f in refused.findings
                    if f.remedy and f.is_error
                }
                new = [s for s in found.values() if s.remedy.way is Way.LOOSEN or s not in steps]
                # The anchor decides the row, and the row decides what else has to move.
                anchor = [s for s in new if s.remedy.package == problem.policy.anchor]
                if not new:
                    final = (replace(f, remedy=None) for f in refused.findings)
                    raise Refused(*made, *final) from None
                steps = [*steps, *(anchor or new)]
            except AccelpinError as trouble:
                trouble.findings = (*made, *trouble.findings)
                raise

    def applied(self, steps: list[_Step]) -> tuple[Problem, Changes]:
        problem, changes = self._problem, self._changes.copy()
        ways: dict[Way, Callable[[Problem, _Step, Changes], Problem]] = {
            Way.LOOSEN: _loosen,
            Way.SKIP: _skip,
            Way.HOLD: _hold,
            Way.OVERRIDE: _override,
        }
        for step in steps:
            problem = ways[step.remedy.way](problem, step, changes)
        return problem, changes


def _loosen(problem: Problem, step: _Step, changes: Changes) -> Problem:
    """First only upward, so that a pin does not slide to an ancient release that needs nothing."""
    name, preferred = NormalizedName(step.remedy.package), dict(problem.preferred)
    stacked = problem.policy.pin(name) or problem.environment.kept(name)

    def loosen(line: Wanted) -> Wanted:
        aim = aim_of(line.specifier)
        if line.name != name or line.url or not (aim or line.loosened == 1):
            return line
        if aim:
            preferred.setdefault(name, Preference(aim, near=True))
        minimum = loosened(line.specifier) if line.minimum is None else line.minimum
        specifier = loosened(line.specifier, upward=not stacked) if aim else minimum
        new = replace(
            respecified(line, specifier), loosened=1 + (specifier == minimum), minimum=minimum
        )
        changes.record(line, new, step.remedy.why)
        return new

    wanted, constraints = (
        tuple(map(loosen, problem.wanted)),
        tuple(map(loosen, problem.constraints)),
    )
    return replace(problem, wanted=wanted, constraints=constraints, preferred=preferred)


def _skip(problem: Problem, step: _Step, changes: Changes) -> Problem:
    name = step.remedy.package
    lacks = "; ".join(filter(None, (f"whatever imports {name} will fail", step.remedy.value)))
    for line in (line for line in problem.wanted if line.name == name):
        changes.record(line, None, step.remedy.why, lacks)
    return replace(problem, wanted=tuple(line for line in problem.wanted if line.name != name))


def _hold(problem: Problem, step: _Step, changes: Changes) -> Problem:
    name, exact = NormalizedName(step.remedy.package), f"=={step.remedy.value}"
    line = Wanted(name, f"{name}{exact}", _ADDED, SpecifierSet(exact), guessed=True)
    changes.add(Change(step.origin, name, name, line.text, step.remedy.why, is_line=False))
    return replace(problem, constraints=(*problem.constraints, line))


def _override(problem: Problem, step: _Step, changes: Changes) -> Problem:
    remedy, policy = step.remedy, problem.policy
    rule = replace(override(remedy.value), id=ADAPT, layer=Layer.COMMAND_LINE)
    old = f"{rule.parents}'s {remedy.need}"
    changes.add(
        Change(
            step.origin,
            remedy.package,
            old,
            rule.use or None,
            remedy.why,
            "; ".join(_lacks(policy, remedy, rule.use)),
            is_line=False,
        )
    )
    rules = replace(policy.rules, overrides=(*policy.rules.overrides, rule))
    return replace(problem, policy=Policy(rules, policy.markers))


def _lacks(policy: Policy, remedy: Remedy, use: str) -> Iterator[str]:
    denial = policy.denial(canonicalize_name(remedy.package))
    if denial and denial.lacks:
        yield denial.lacks
    elif not use:
        yield f"whatever imports {remedy.package} will fail"
    if denial and denial.advice:
        yield denial.advice
