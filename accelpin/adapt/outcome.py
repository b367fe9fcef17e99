"""Report what the steps of --adapt have come to, once the versions are chosen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes
from accelpin.adapt.steps import Step, apply
from accelpin.config.keys import override
from accelpin.models.findings import Code, Finding, FixKind
from accelpin.models.plan import Resolution
from accelpin.models.requirements import Change, RequirementLine
from accelpin.policy.versions import with_specifier
from accelpin.resolution.problem import Problem


def final_changes(
    problem: Problem, changes: Changes, *, steps: Sequence[Step], resolution: Resolution
) -> list[Change]:
    """Return the changes to report, with each loosened requirement pinned to the chosen version."""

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
    adapted, made = apply(changed_lines, changes, steps)
    for line in (*adapted.requirements, *adapted.constraints):
        if line.relaxed and line.name and line.name in resolution.packages:
            version = resolution.packages[line.name].version
            pin = version.base_version if problem.policy.binding(line.name) else str(version)
            made.record(line, with_specifier(line, SpecifierSet(f"=={pin}")), why="")

    moved = {step.moved for step in steps}
    result = []
    for change in made:
        package = resolution.packages.get(NormalizedName(change.package or ""))
        is_moved_dependency = not change.is_line and change.package in moved
        if is_moved_dependency and package and not problem.is_vendor_package(package.name):
            change = replace(change, new=f"{package.name}=={package.version}")
        result.append(change)
    return result


def with_adapted_dependencies(resolution: Resolution, steps: Sequence[Step]) -> Resolution:
    """Attach the changed dependencies to each project. Once recorded, later runs accept them."""
    packages = dict(resolution.packages)
    for step in steps:
        if step.fix.kind is not FixKind.OVERRIDE:
            continue
        rule = override(step.fix.value)
        for name in resolution.packages:
            if name in rule.parents:
                adapted = {**dict(packages[name].adapted), step.fix.package: rule.use}
                packages[name] = replace(packages[name], adapted=tuple(adapted.items()))
    return replace(resolution, packages=packages)


def with_bound_findings(
    resolution: Resolution, steps: Sequence[Step], made: Sequence[Change]
) -> Resolution:
    """Add what the known bounds have changed, apart from the packages in `made`."""
    reported = {change.package for change in made}
    findings = []
    for step in steps:
        if step.fix.kind is FixKind.ENFORCE:
            for finding in _effects(step, resolution):
                if finding.package not in reported:
                    reported.add(finding.package)
                    findings.append(finding)
    for finding in resolution.findings:
        is_unmet = finding.fix is not None and finding.fix.kind is FixKind.ENFORCE
        findings.append(replace(finding, fix=None) if is_unmet else finding)
    return replace(resolution, findings=tuple(findings))


def _effects(step: Step, resolution: Resolution) -> Iterator[Finding]:
    """Yield a finding for each of a bound's two packages that it has added or moved."""
    before = dict(step.before)
    bounded = canonicalize_name(Requirement(step.fix.value).name)
    for name in (NormalizedName(step.fix.package), bounded):
        package = resolution.packages.get(name)
        if package is None or before.get(name) == str(package.version):
            continue
        change = Change(
            origin=step.origin,
            package=name,
            old=f"{name} {before[name]}" if name in before else f"no {name}",
            new=f"{name}=={package.version}",
            why=step.fix.why,
            is_line=False,
        )
        # With the version in a lock, the next run has nothing to move. A lock keeps this code.
        yield replace(change.finding, code=Code.HELD_BACK) if name in before else change.finding
