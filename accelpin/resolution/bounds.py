"""What holds for a package whoever asks for it: the user's lines, limits, the kept stack."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.models.findings import Code, Finding, Fix, FixKind, warning
from accelpin.models.metadata import format_requirement
from accelpin.models.rules import ROW, Row
from accelpin.models.target import Provenance
from accelpin.models.values import frozen
from accelpin.policy.rejections import overridden
from accelpin.policy.versions import named_version
from accelpin.resolution.problem import Problem


class Cause(Enum):
    USER = "user"
    LIMIT = "limit"
    KEPT = "kept"


@frozen
class Bound:
    specifier: SpecifierSet
    cause: Cause
    text: str


class Bounds:
    """`row` is None until the stack is known to be needed: limits bind only then."""

    def __init__(self, problem: Problem, row: Row | None) -> None:
        self._bounds: dict[NormalizedName, list[Bound]] = {}
        self.overridden: dict[NormalizedName, Finding] = {}
        for lines, verb in (
            (problem.requirements, "asks for"),
            (problem.constraints, "allows only"),
        ):
            for line in lines:
                if line.name and line.specifier:
                    text = f"{line.origin} {verb} {line.text}"
                    self._add(line.name, Bound(line.specifier, Cause.USER, text))
        if row:
            self._add_limits(problem, row)
        if not problem.for_build:
            self._add_kept(problem)

    def of(self, name: NormalizedName) -> list[Bound]:
        return self._bounds.get(name, [])

    def is_ruled(self, name: NormalizedName) -> bool:
        """Whether anything but the user bounds this name."""
        return any(bound.cause is not Cause.USER for bound in self.of(name))

    def _add(self, name: NormalizedName, bound: Bound) -> None:
        known = self._bounds.setdefault(name, [])
        if all(bound.specifier != other.specifier for other in known):
            known.append(bound)

    def _add_limits(self, problem: Problem, row: Row) -> None:
        for limit in row.limits:
            new, rule = problem.policy.overridden(ROW, limit)
            if rule:
                name, what = canonicalize_name(limit.name), f"the row {row.id} limits {limit}"
                self.overridden[name] = overridden(what, new, rule, name)
        for limit in problem.policy.limits(row):
            name, text = (
                canonicalize_name(limit.name),
                f"the row {row.id} limits {format_requirement(limit)}",
            )
            against = [
                b for b in self.of(name) if (b.specifier & limit.specifier).is_unsatisfiable()
            ]
            if against:
                message = f"{against[0].text}, which wins although {text}"
                hint = "the stack may fail with that release; remove the pin to stay in the limit"
                found = warning(Code.LIMIT_OVERRIDDEN, message, package=name, hint=hint)
                fix = Fix(FixKind.RELAX, "--adapt loosens that line", name, text)
                pinned = any(named_version(bound.specifier) for bound in against)
                self.overridden[name] = replace(found, fix=fix) if pinned else found
            else:
                self._add(name, Bound(limit.specifier, Cause.LIMIT, text))

    def _add_kept(self, problem: Problem) -> None:
        """Nothing may break what a kept member needs, even if nobody asked for that member."""
        environment = problem.environment
        for name, member in environment.stack.items():
            if not environment.kept(name):
                continue
            for dependency in problem.policy.dependencies(member.installed.metadata):
                needed = canonicalize_name(dependency.name)
                present = environment.usable(needed)
                # An image often runs on other versions than its packages declare.
                holds = present and dependency.specifier.contains(present.version, prereleases=True)
                trusted = member.provenance is Provenance.VERIFIED and not environment.kept(needed)
                limited = any(
                    (bound.specifier & dependency.specifier).is_unsatisfiable()
                    for bound in self.of(needed)
                    if bound.cause is not Cause.USER
                )
                if dependency.specifier and (holds or trusted) and not limited:
                    text = (
                        f"the installed {member.installed} needs {format_requirement(dependency)}"
                    )
                    self._add(needed, Bound(dependency.specifier, Cause.KEPT, text))
