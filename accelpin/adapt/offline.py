"""What --adapt and --fix can do to a request from its text alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name, is_normalized_name

from accelpin.adapt.changes import Changes
from accelpin.models.filenames import parse_version
from accelpin.models.findings import COMMAND_LINE, Code
from accelpin.models.metadata import marker_applies
from accelpin.models.requirements import (
    Change,
    CondaLine,
    MalformedRequirement,
    Option,
    Request,
    RequirementLine,
    missing_path,
)
from accelpin.models.rules import DenyRule, Row
from accelpin.models.target import Environment
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.indexes import screen
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import Rows
from accelpin.policy.rules import Policy
from accelpin.policy.versions import (
    could_satisfy,
    lowest_version,
    named_version,
    nearest_first,
    relaxed,
    specifier_of,
    unlabelled,
    with_specifier,
)


class Adapter:
    def __init__(self, policy: Policy, sdk: str | None, environment: Environment) -> None:
        self._policy, self._sdk = policy, sdk
        self._environment = environment
        self._lint = RequirementChecker(policy, sdk, environment)
        self.changes = Changes()

    def request(self, request: Request) -> Request:
        """Return the request without what can be refused unseen."""
        self._lint = RequirementChecker(
            self._policy, self._sdk, self._environment, request.requirements
        )
        respelled = {item: self._respell(item) for item in request.malformed}
        for entry in request.conda:
            for finding in self._lint.request(Request(conda=(entry,))):
                if finding.code in (Code.DENIED_PACKAGE, Code.FOREIGN_INDEX):
                    package = finding.package or entry.text
                    self.changes.add(
                        Change(entry.origin, package, entry.text, None, finding.message)
                    )
        fixed = {item.finding for item in respelled}
        # A line is read twice if two includes or extras lead to it, but it changes once.
        lines = list(dict.fromkeys((*request.requirements, *filter(None, respelled.values()))))
        named = {line.name for line in lines if self._applies(line)}
        wanted = (self._line(line, named) if self._applies(line) else line for line in lines)
        constraints = (
            self._line(line, set()) if self._binds(line) else line
            for line in dict.fromkeys(request.constraints)
        )
        return replace(
            request,
            requirements=tuple(filter(None, wanted)),
            constraints=tuple(filter(None, constraints)),
            options=tuple(filter(self._keeps, request.options)),
            findings=tuple(f for f in request.findings if f not in fixed),
            malformed=(),
        )

    def without_stack_hashes(self, request: Request) -> Request:
        """A file that was compiled for CUDA has the hashes of the public stack's files."""
        hashed = any(line.hashes for line in (*request.requirements, *request.constraints))
        if not hashed or any(option.name == "require-hashes" for option in request.options):
            return request

        def freed(line: RequirementLine) -> RequirementLine:
            if not (line.hashes and line.name and self._policy.binding(line.name)) or line.url:
                return line
            new = with_specifier(line, line.specifier)
            self.changes.record(
                line, new, "its hashes are left out, since they are not this source's"
            )
            return new

        return replace(
            request,
            requirements=tuple(map(freed, request.requirements)),
            constraints=tuple(map(freed, request.constraints)),
            options=(*request.options, Option("no-require-hashes", "", COMMAND_LINE)),
        )

    def to_rows(self, request: Request, move: bool) -> None:
        """With no source to ask, take the pins on the stack to the nearest row, or drop them."""
        policy = self._policy
        lines = [
            w for w in (*request.requirements, *request.constraints) if w.name and self._applies(w)
        ]
        # As in a resolution, a row's limits bind only together with its stack.
        stacked = any(w.name in policy.row_members or policy.binding(w.name or "") for w in lines)
        for line in lines if stacked else ():
            limit = line.name and self._lint.limit_against(line.name, line.specifier)
            if limit and not (relaxed(line.specifier) & limit.specifier).is_unsatisfiable():
                new = with_specifier(line, relaxed(line.specifier) & limit.specifier)
                self.changes.record(line, new, f"the stack is limited to {limit}")
        pinned = [w for w in lines if w.name in policy.row_members and named_version(w.specifier)]
        unmet = (f.code is Code.NO_ROW for line in pinned for f in self._lint.line(line))
        if not any(unmet) and not any(line.guessed for line in pinned):
            return
        row = self._nearest_row(pinned)
        for line in pinned:
            releases = row.members.get(line.name, ()) if line.name else ()
            if any(could_satisfy(line.specifier, release) for release in releases):
                continue
            rest = relaxed(line.specifier)
            fitting = [release for release in releases if could_satisfy(rest, release)]
            if fitting or not releases:
                new = with_specifier(
                    line, SpecifierSet(f"=={fitting[0]}") if move and fitting else rest
                )
                self.changes.record(line, new, f"the nearest row is {row.id}")

    def _nearest_row(self, lines: Sequence[RequirementLine]) -> Row:
        """Without an SDK, only the rows of the preferred one count."""
        listed = Rows(self._policy, self._sdk).listed()
        rows = [selected.row for selected in listed if selected.sdk == listed[0].sdk]
        for line in sorted(lines, key=lambda line: line.name != self._policy.anchor):
            aim, name = named_version(line.specifier), line.name
            having = {
                lowest_version(r.members[name][0]): r
                for r in rows[::-1]
                if name and name in r.members
            }
            if aim and having:
                return having[nearest_first(having, aim)[0]]
        return rows[0]

    def _applies(self, line: RequirementLine) -> bool:
        try:
            return marker_applies(line.marker, self._policy.markers)
        except ValueError:
            return False  # whoever uses the line says so

    def _binds(self, line: RequirementLine) -> bool:
        return self._applies(line) and not self._policy.denial(line.name or "")

    def _keeps(self, option: Option) -> bool:
        for finding in screen(self._policy, [option], strict=True)[1]:
            if finding.is_error:
                text = f"--{option.name} {option.value}"
                self.changes.add(
                    Change(option.origin, None, text, None, "it serves another platform")
                )
                return False
        return True

    def _respell(self, item: MalformedRequirement) -> RequirementLine | None:
        line = self._from_conda(item.meant) if isinstance(item.meant, CondaLine) else item.meant
        name = line.name if line else item.meant.name
        why = "pip cannot read it as it is" if line else "it is conda's own, and no Python package"
        self.changes.add(Change(item.origin, name, item.text, line.text if line else None, why))
        return line

    def _from_conda(self, line: CondaLine) -> RequirementLine | None:
        """A build string says `py` if the package is Python's: py38_0, pyhd8ed1ab_0, pypi_0."""
        rules = self._policy.rules
        name = rules.conda.renames.get(line.name) or canonicalize_name(line.name)
        own = line.name in rules.conda.own or any(
            line.name in b.conda_packages for b in rules.builds
        )
        if own or not is_normalized_name(name) or (line.build and "py" not in line.build):
            return None
        version = parse_version(line.version.lstrip("=").removesuffix(".*"))
        series = ".*" if version and not line.build and len(version.release) < 3 else ""
        exact = f"=={version.base_version if series else version}{series}" if version else ""
        return RequirementLine(
            name, f"{name}{exact}", line.origin, SpecifierSet(exact), guessed=True
        )

    def _line(
        self, line: RequirementLine, named: set[NormalizedName | None]
    ) -> RequirementLine | None:
        if line.name is None:
            return line
        decision = self._lint.decision(line)
        if isinstance(decision, Rejection) and decision.code is not Code.STACK_PROTECTED:
            new, why, lacks = self._around(line, line.name, decision, named)
        elif missing_path(line) and "file:" in line.text:
            new = replace(with_specifier(line, unlabelled(specifier_of(line))), guessed=True)
            why, lacks = "that path is another machine's", ""
        else:
            return line
        self.changes.record(line, new, why, lacks)
        return self._line(new, set()) if new and new.text != line.text else new

    def _around(
        self,
        line: RequirementLine,
        name: NormalizedName,
        rejection: Rejection,
        named: Iterable[str | None],
    ) -> tuple[RequirementLine | None, str, str]:
        """Return what takes a refused line's place, why, and what the project will lack."""
        denial = self._policy.denial(name, line.extras)
        if denial is None:
            owned = self._policy.in_stack(name)
            if line.url and not owned:
                return None, "it is another platform's wheel", f"whatever imports {name} will fail"
            plain = replace(with_specifier(line, unlabelled(specifier_of(line))), guessed=True)
            is_build = rejection.code is Code.FOREIGN_BUILD
            return plain, rejection.reason if is_build else "its URL is not the source's", ""
        why = denial.reason or f"it is denied by {denial}"
        new = self._instead(line, denial)
        lacks = denial.lacks or ("" if new else f"whatever imports {name} will fail")
        if new and new.name != name and new.name in named:
            return None, f"{why}, and {new.name} is listed already", lacks
        return new, why, "; ".join(filter(None, (lacks, denial.advice)))

    def _instead(self, line: RequirementLine, denial: DenyRule) -> RequirementLine | None:
        if not denial.instead:
            return None
        other = Requirement(denial.instead)
        same = canonicalize_name(other.name) == line.name
        extras = {e for e in line.extras if same and canonicalize_name(e) not in denial.extras}
        kept = unlabelled(specifier_of(line)) if same or denial.same_versions else SpecifierSet()
        line = replace(line, extras=frozenset(extras | other.extras), guessed=True)
        new = with_specifier(line, kept & other.specifier, other.name)
        return None if same and self._policy.denial(other.name, new.extras) else new
