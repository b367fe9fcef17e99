"""--adapt with the resolver: apply the fix of each error and resolve again, until it succeeds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes, import_will_fail
from accelpin.config.keys import override
from accelpin.models.errors import AccelpinError, PolicyError
from accelpin.models.findings import Finding, Fix, FixKind, Origin
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Change, RequirementLine
from accelpin.models.rules import ADAPT, Layer
from accelpin.models.values import frozen
from accelpin.policy.rules import Policy
from accelpin.policy.versions import named_version, relaxed, with_specifier
from accelpin.resolution.fixes import RELAXED_FULLY, RELAXED_UPWARD, can_relax
from accelpin.resolution.messages import join_hints
from accelpin.resolution.problem import Preference, Problem
from accelpin.resolution.resolver import prepared, resolve

_ADAPT_ORIGIN = Origin("--adapt")


@frozen
class _Step:
    """A fix, and the user's line whose error it is for."""

    fix: Fix
    origin: Origin

    @classmethod
    def of(cls, finding: Finding) -> _Step:
        assert finding.fix
        return cls(finding.fix, finding.origin or _ADAPT_ORIGIN)

    def relaxes(self, name: str) -> bool:
        return self.fix.kind is FixKind.RELAX and self.fix.package == name


def adapt(problem: Problem, changes: Changes) -> tuple[Resolution, list[Change]]:
    """Return a resolution and all changes, including the offline ones that are in `changes`.

    Raises PolicyError with the errors that no change can fix.
    """
    problem = prepared(problem)
    steps, resolution = _fix_until_resolved(problem, changes, [])

    # A pin that overrides a limit is only a warning. It stays if loosening it fails.
    for finding in resolution.findings:
        if finding.fix:
            step = _Step.of(finding)
            with contextlib.suppress(PolicyError):
                # The first step only allows newer versions. The second allows older ones too.
                steps, resolution = _fix_until_resolved(problem, changes, [*steps, step, step])

    # Fixes are found one conflict at a time, so a later one may have made an earlier unnecessary.
    relaxed_names = dict.fromkeys(s.fix.package for s in steps if s.fix.kind is FixKind.RELAX)
    for name in relaxed_names:
        fewer_steps = [step for step in steps if not step.relaxes(name)]
        less_changed, _ = _apply(problem, changes, fewer_steps)
        try:
            alternative = resolve(less_changed)
        except PolicyError:
            continue
        if _is_as_good(alternative, resolution):
            steps = fewer_steps
            resolution = alternative

    made = _final_changes(problem, changes, steps=steps, resolution=resolution)
    return _with_adapted_dependencies(resolution, steps), made


def _fix_until_resolved(
    problem: Problem, changes: Changes, steps: list[_Step]
) -> tuple[list[_Step], Resolution]:
    """Add steps until there is a solution. This ends, because no fix can be applied for ever."""
    while True:
        adapted, made = _apply(problem, changes, steps)
        # An error may be caused by a change, so the changes are reported with it.
        change_findings = [change.finding for change in made]
        try:
            return steps, resolve(adapted)
        except PolicyError as exc:
            new_steps = _next_steps(exc.findings, steps, problem.policy.anchor)
            if not new_steps:
                errors = [replace(finding, fix=None) for finding in exc.findings]
                raise PolicyError(*change_findings, *errors) from None
            steps = [*steps, *new_steps]
        except AccelpinError as exc:
            exc.findings = (*change_findings, *exc.findings)
            raise


def _next_steps(
    findings: Sequence[Finding], done: Sequence[_Step], anchor: NormalizedName | None
) -> list[_Step]:
    distinct = {}
    for finding in findings:
        fix = finding.fix
        if fix and finding.is_error:
            distinct[fix.kind, fix.package, fix.value] = _Step.of(finding)
    # Only loosening has an effect when it is repeated.
    steps = [s for s in distinct.values() if s.fix.kind is FixKind.RELAX or s not in done]
    # The anchor decides the row, and the row decides what else has to change.
    return [step for step in steps if step.fix.package == anchor] or steps


def _is_as_good(alternative: Resolution, resolution: Resolution) -> bool:
    """Whether an alternative has the same row, and overrides no further limit."""

    def row_id(result: Resolution) -> str | None:
        return result.row.id if result.row else None

    def overridden_limits(result: Resolution) -> set[str | None]:
        return {finding.package for finding in result.findings if finding.fix}

    has_same_row = row_id(alternative) == row_id(resolution)
    return has_same_row and overridden_limits(alternative) <= overridden_limits(resolution)


def _final_changes(
    problem: Problem, changes: Changes, *, steps: Sequence[_Step], resolution: Resolution
) -> list[Change]:
    """Return the changes to report, with each loosened line pinned to the chosen version."""

    def has_changed(line: RequirementLine) -> bool:
        """All lines on a name are loosened together, but the result may still satisfy some."""
        package = resolution.packages.get(line.name) if line.name else None
        if package is None or line.hashes:  # loosening removes a line's hashes
            return True
        return not problem.admits(package.name, line.specifier, package.version)

    changed_lines = replace(
        problem,
        requirements=tuple(filter(has_changed, problem.requirements)),
        constraints=tuple(filter(has_changed, problem.constraints)),
    )
    adapted, made = _apply(changed_lines, changes, steps)
    for line in (*adapted.requirements, *adapted.constraints):
        if line.relaxed and line.name and line.name in resolution.packages:
            version = resolution.packages[line.name].version
            pin = version.base_version if problem.policy.binding(line.name) else str(version)
            made.record(line, with_specifier(line, SpecifierSet(f"=={pin}")), why="")
    return list(made)


def _with_adapted_dependencies(resolution: Resolution, steps: Sequence[_Step]) -> Resolution:
    """Attach the changed dependencies to each project. Once recorded, later runs accept them."""
    packages = dict(resolution.packages)
    for step in steps:
        if step.fix.kind is not FixKind.OVERRIDE:
            continue
        rule = override(step.fix.value)
        for name in resolution.packages:
            if name in rule.parents:
                adapted = (*packages[name].adapted, (step.fix.package, rule.use))
                packages[name] = replace(packages[name], adapted=adapted)
    return replace(resolution, packages=packages)


def _apply(problem: Problem, changes: Changes, steps: Sequence[_Step]) -> tuple[Problem, Changes]:
    """Return the problem after all steps, and a copy of `changes` that includes them."""
    changes = changes.copy()
    for step in steps:
        problem = _APPLY_FIX[step.fix.kind](problem, step, changes)
    return problem, changes


def _relax(problem: Problem, step: _Step, changes: Changes) -> Problem:
    """Loosen all lines on a package by one stage, and prefer versions near the original one."""
    name = NormalizedName(step.fix.package)
    preferred = dict(problem.preferred)
    is_stack_package = problem.policy.binding(name) or problem.environment.kept(name)

    def relax_line(line: RequirementLine) -> RequirementLine:
        if line.name != name or not can_relax(line):
            return line
        minimum = relaxed(line.specifier) if line.minimum is None else line.minimum
        specifier = minimum
        if version := named_version(line.specifier):
            preferred.setdefault(name, Preference(version, near=True))
            # Only newer versions are allowed at first. Otherwise the resolver could choose a very
            # old version just because it has no dependencies.
            specifier = relaxed(line.specifier, upward=not is_stack_package)
        stage = RELAXED_FULLY if specifier == minimum else RELAXED_UPWARD
        new = replace(with_specifier(line, specifier), relaxed=stage, minimum=minimum)
        changes.record(line, new, step.fix.why)
        return new

    requirements = tuple(map(relax_line, problem.requirements))
    constraints = tuple(map(relax_line, problem.constraints))
    return replace(problem, requirements=requirements, constraints=constraints, preferred=preferred)


def _skip(problem: Problem, step: _Step, changes: Changes) -> Problem:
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


def _hold(problem: Problem, step: _Step, changes: Changes) -> Problem:
    """Add a constraint that pins a package to an older version."""
    name = NormalizedName(step.fix.package)
    specifier = SpecifierSet(f"=={step.fix.value}")
    text = f"{name}{specifier}"
    line = RequirementLine(name, text, _ADAPT_ORIGIN, specifier=specifier, guessed=True)
    changes.add(Change(step.origin, name, old=name, new=text, why=step.fix.why, is_line=False))
    return replace(problem, constraints=(*problem.constraints, line))


def _override(problem: Problem, step: _Step, changes: Changes) -> Problem:
    """Replace or drop a dependency of the user's project, as --override would."""
    fix = step.fix
    policy = problem.policy
    rule = replace(override(fix.value), id=ADAPT, layer=Layer.COMMAND_LINE)
    denial = policy.denial(canonicalize_name(fix.package))
    lacks = "" if rule.use else import_will_fail(fix.package)
    if denial:
        lacks = join_hints(denial.lacks or lacks, denial.advice)
    change = Change(
        origin=step.origin,
        package=fix.package,
        old=f"{rule.parents}'s {fix.dependency}",
        new=rule.use or None,
        why=fix.why,
        lacks=lacks,
        is_line=False,
    )
    changes.add(change)
    rules = replace(policy.rules, overrides=(*policy.rules.overrides, rule))
    return replace(problem, policy=Policy(rules, policy.markers))


_APPLY_FIX: Mapping[FixKind, Callable[[Problem, _Step, Changes], Problem]] = {
    FixKind.RELAX: _relax,
    FixKind.SKIP: _skip,
    FixKind.HOLD: _hold,
    FixKind.OVERRIDE: _override,
}
