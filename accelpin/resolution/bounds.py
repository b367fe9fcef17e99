"""Version bounds that apply to a package whatever requires it, like pip's constraints."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from enum import Enum

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from accelpin.models.findings import Code, Finding, Fix, FixKind, warning
from accelpin.models.metadata import format_requirement
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import ROW, Row
from accelpin.models.target import Provenance, StackPackage
from accelpin.models.values import frozen
from accelpin.policy.rejections import overridden
from accelpin.policy.versions import named_version
from accelpin.resolution.messages import describe_row
from accelpin.resolution.problem import Problem


class BoundKind(Enum):
    USER = "user"  # a requirement or a constraint
    LIMIT = "limit"  # a row's limit, such as numpy<2
    KEPT = "kept"  # a dependency of an installed stack package
    REPAIR = "repair"  # accelpin has added it to the user's requirements


@frozen
class Bound:
    specifier: SpecifierSet
    kind: BoundKind
    description: str
    line: RequirementLine | None = None  # set if the kind is USER

    def contradicts(self, specifier: SpecifierSet) -> bool:
        """Whether no version can match both."""
        return (self.specifier & specifier).is_unsatisfiable()


class Bounds:
    """The bounds of all packages."""

    def __init__(self, problem: Problem, row: Row | None) -> None:
        """Pass a `row` only if the stack is in the result: its limits apply only then."""
        self._problem = problem
        self._bounds: dict[NormalizedName, list[Bound]] = {}
        self.overridden_limits: dict[NormalizedName, Finding] = {}
        self._add_lines(problem.requirements, "asks for")
        self._add_lines(problem.constraints, "allows only")
        for repair in problem.repairs:
            description = f"{format_requirement(repair.requirement)} is required: {repair.reason}"
            bound = Bound(repair.requirement.specifier, BoundKind.REPAIR, description)
            self._add(canonicalize_name(repair.requirement.name), bound)
        if row:
            self._add_limits(row)
        if not problem.for_build:
            self._add_kept_dependencies()

    def of(self, name: NormalizedName) -> list[Bound]:
        """Return all bounds of a package."""
        return self._bounds.get(name, [])

    def from_user(self, name: NormalizedName) -> list[Bound]:
        """Return the bounds from the user's requirements and constraints."""
        return [bound for bound in self.of(name) if bound.kind is BoundKind.USER]

    def from_stack(self, name: NormalizedName) -> list[Bound]:
        """Return the bounds from the row's limits, installed stack packages and repairs."""
        return [bound for bound in self.of(name) if bound.kind is not BoundKind.USER]

    def first_against(self, name: NormalizedName, version: Version) -> Bound | None:
        """Return the first bound that excludes a version."""
        for bound in self.of(name):
            if not self._problem.admits(name, bound.specifier, version):
                return bound
            alternatives = bound.line.alternatives if bound.line else ()
            if alternatives and not any(
                self._problem.admits(name, a, version) for a in alternatives
            ):
                return bound
        return None

    def _add(self, name: NormalizedName, bound: Bound) -> None:
        bounds = self._bounds.setdefault(name, [])
        has_alternatives = bound.line and bound.line.alternatives
        if has_alternatives or all(bound.specifier != other.specifier for other in bounds):
            bounds.append(bound)

    def _add_lines(self, lines: Iterable[RequirementLine], verb: str) -> None:
        for line in lines:
            if line.name and line.specifier:
                description = f"{line.origin} {verb} {line.text}"
                self._add(line.name, Bound(line.specifier, BoundKind.USER, description, line=line))

    def _add_limits(self, row: Row) -> None:
        policy = self._problem.policy
        stack = describe_row(policy, row)
        for limit in row.limits:
            replacement, rule = policy.overridden(ROW, limit)
            if rule:
                name = canonicalize_name(limit.name)
                original = f"{stack} has the limit {limit}"
                self.overridden_limits[name] = overridden(original, replacement, rule, package=name)
        for limit in policy.limits(row):
            name = canonicalize_name(limit.name)
            description = f"{format_requirement(limit)} is required with {stack}"
            against = [bound for bound in self.of(name) if bound.contradicts(limit.specifier)]
            if against:
                self.overridden_limits[name] = _user_overrides_limit(name, description, against)
            else:
                self._add(name, Bound(limit.specifier, BoundKind.LIMIT, description))

    def _add_kept_dependencies(self) -> None:
        """Protect the dependencies of each kept package, even if nothing requires that package."""
        environment = self._problem.environment
        for name, package in environment.stack.items():
            if not environment.kept(name):
                continue
            for requirement in self._problem.policy.dependencies(package.installed.metadata):
                if requirement.specifier and self._is_enforced(package, requirement):
                    text = format_requirement(requirement)
                    description = f"the installed {package.installed} requires {text}"
                    bound = Bound(requirement.specifier, BoundKind.KEPT, description)
                    self._add(canonicalize_name(requirement.name), bound)

    def _is_enforced(self, parent: StackPackage, requirement: Requirement) -> bool:
        """A vendor's image often works with other versions than its packages declare."""
        environment = self._problem.environment
        name = canonicalize_name(requirement.name)
        if any(bound.contradicts(requirement.specifier) for bound in self.from_stack(name)):
            return False
        installed = environment.usable(name)
        if installed and requirement.specifier.contains(installed.version, prereleases=True):
            return True
        return parent.provenance is Provenance.VERIFIED and not environment.kept(name)


def _user_overrides_limit(name: NormalizedName, limit: str, against: list[Bound]) -> Finding:
    finding = warning(
        Code.LIMIT_OVERRIDDEN,
        f"{against[0].description}, which is used although {limit}",
        package=name,
        hint="the vendor's packages may fail with that version; to avoid that, loosen your line",
    )
    if not any(named_version(bound.specifier) for bound in against):
        return finding  # --adapt never removes a minimum version
    fix = Fix(FixKind.RELAX, "--adapt loosens that line", package=name, why=limit)
    return replace(finding, fix=fix)
