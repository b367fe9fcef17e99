"""The changes that --adapt and --fix can make without asking an index."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.adapt.changes import Changes, import_will_fail
from accelpin.adapt.nearest_row import move_to_nearest_row, relax_to_limits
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
from accelpin.models.rules import DenyRule
from accelpin.models.target import Environment
from accelpin.models.values import frozen
from accelpin.policy.checker import RequirementChecker
from accelpin.policy.indexes import filter_index_options
from accelpin.policy.rejections import Rejection
from accelpin.policy.rows import renamed_package
from accelpin.policy.rules import Policy
from accelpin.policy.vendor_builds import NO_OFFERS, Offers
from accelpin.policy.versions import specifier_of, unlabelled, with_specifier


@frozen
class _Rewrite:
    """What becomes of one line."""

    new: RequirementLine | None  # None skips the line
    why: str
    lacks: str = ""  # what the project loses by it


class Adapter:
    """Rewrites requests, and collects what it has done in `changes`."""

    def __init__(
        self,
        policy: Policy,
        sdk: str | None,
        environment: Environment,
        edits_files: bool = False,
        offers: Offers = NO_OFFERS,
    ) -> None:
        """With `edits_files`, the changes are for --fix, so conda keeps what it may install."""
        self._edits_files = edits_files
        self._offers = offers
        self._policy = policy
        self._sdk = sdk
        self._environment = environment
        self.changes = Changes()

    def request(self, request: Request) -> Request:
        """Return the request with each line that the rules reject replaced or removed."""
        if request.conda:
            request = self._adapt_conda_lines(request)
        checker = self._checker_for(request)
        corrected = [self._correct(malformed) for malformed in request.malformed]

        # Two includes or extras can lead to the same line, which must be changed only once.
        lines = list(dict.fromkeys((*request.requirements, *filter(None, corrected))))
        requested = {line.name for line in lines if self._applies(line)}
        requirements = [
            self._adapt_line(checker, line, requested) if self._applies(line) else line
            for line in lines
        ]
        constraints = [
            self._adapt_line(checker, line) if self._is_effective_constraint(line) else line
            for line in dict.fromkeys(request.constraints)
        ]
        fixed = {malformed.finding for malformed in request.malformed}
        return replace(
            request,
            requirements=tuple(filter(None, requirements)),
            constraints=tuple(filter(None, constraints)),
            options=self.ignore_foreign_indexes(request.options),
            findings=tuple(finding for finding in request.findings if finding not in fixed),
            malformed=(),
        )

    def ignore_foreign_indexes(self, options: Iterable[Option]) -> tuple[Option, ...]:
        """Record each index for another platform as skipped, and return the other options."""
        kept = []
        for option in options:
            _, findings = filter_index_options(self._policy, [option], strict=True)
            if any(finding.is_error for finding in findings):
                text = f"--{option.name} {option.value}"
                why = "this index is for another platform"
                self.changes.add(Change(option.origin, package=None, old=text, new=None, why=why))
            else:
                kept.append(option)
        return tuple(kept)

    def without_stack_hashes(self, request: Request) -> Request:
        """Remove the hashes of stack packages: in a file made for CUDA, they are other files'."""
        has_hashes = any(line.hashes for line in (*request.requirements, *request.constraints))
        if not has_hashes or any(option.name == "require-hashes" for option in request.options):
            return request
        return replace(
            request,
            requirements=tuple(map(self._without_stack_hash, request.requirements)),
            constraints=tuple(map(self._without_stack_hash, request.constraints)),
            options=(*request.options, Option("no-require-hashes", "", COMMAND_LINE)),
        )

    def fit_to_rows(self, request: Request, move: bool) -> None:
        """Record the changes that fit the stack to the nearest row, without asking a source.

        A version that the row does not have is replaced if `move` is set, and otherwise removed.
        """
        checker = self._checker_for(request)
        all_lines = (*request.requirements, *request.constraints)
        lines = [line for line in all_lines if line.name and self._applies(line)]
        relax_to_limits(checker, lines, self.changes)
        move_to_nearest_row(checker, lines, self.changes, pin=move)
        if move and request.conda:
            from accelpin.adapt import conda

            conda.move_python(self._policy, self._sdk, request, self.changes)

    def _checker_for(self, request: Request) -> RequirementChecker:
        return RequirementChecker(
            self._policy,
            self._sdk,
            self._environment,
            requested=request.requirements,
            offers=self._offers,
        )

    def _applies(self, line: RequirementLine) -> bool:
        try:
            return marker_applies(line.marker, self._policy.markers)
        except ValueError:
            return False  # the resolver or the checker reports the marker

    def _is_effective_constraint(self, line: RequirementLine) -> bool:
        """A constraint installs nothing, so one on a denied package can stay."""
        return self._applies(line) and not self._policy.denial(line.name or "")

    def _without_stack_hash(self, line: RequirementLine) -> RequirementLine:
        if line.url or not (line.hashes and line.name and self._policy.binding(line.name)):
            return line
        new = with_specifier(line, line.specifier)
        why = "its hashes are left out, because they are for another source's files"
        self.changes.record(line, new, why)
        return new

    def _adapt_conda_lines(self, request: Request) -> Request:
        """Return the request with conda's packages as requirements, where the rules know them."""
        from accelpin.adapt import conda  # most requests have no conda notation

        if self._edits_files:
            return conda.for_fix(self._policy, request, self.changes)
        return conda.for_install(self._policy, request, self.changes, self._environment.installed)

    def _correct(self, malformed: MalformedRequirement) -> RequirementLine | None:
        """Return the line in pip's syntax, or None if it is not a Python package."""
        meant = malformed.meant
        if isinstance(meant, CondaLine):
            from accelpin.adapt import conda

            return conda.for_requirements_file(self._policy, meant, self.changes)
        change = Change(
            origin=malformed.origin,
            package=meant.name,
            old=malformed.text,
            new=meant.text,
            why="it is not valid in pip's syntax",
        )
        self.changes.add(change)
        return meant

    def _adapt_line(
        self,
        checker: RequirementChecker,
        line: RequirementLine,
        requested: Collection[NormalizedName | None] = (),
    ) -> RequirementLine | None:
        """Return the line to use instead, or None to skip it. `requested` has all lines' names."""
        if line.name is None:
            return line
        decision = checker.decision(line)
        if isinstance(decision, Rejection) and decision.code is not Code.STACK_PROTECTED:
            denial = self._policy.denial(line.name, line.extras)
            if decision.is_skipped:
                rewrite = _Rewrite(None, "it comes from the operating system, not from an index")
            elif decision.available:
                why = "only that version has a build for this platform"
                rewrite = _Rewrite(with_specifier(line, decision.available), why)
            elif denial:
                rewrite = self._rewrite_denied(line, denial, requested)
            else:
                rewrite = self._rewrite_wrong_build(line, decision)
        elif not line.url and (name := renamed_package(self._policy, self._sdk, line.name)):
            new_line = with_specifier(line, SpecifierSet(), name)
            rewrite = _Rewrite(new_line, f"it is called {name} for this SDK")
        elif missing_path(line) and "file:" in line.text:  # as `pip freeze` writes it
            rewrite = _Rewrite(_from_index(line), "that path is from another machine")
        else:
            return line

        new = rewrite.new
        self.changes.record(line, new, rewrite.why, lacks=rewrite.lacks)
        if new and new.text != line.text:
            return self._adapt_line(checker, new)  # the rules may reject the new line too
        return new

    def _rewrite_wrong_build(self, line: RequirementLine, rejection: Rejection) -> _Rewrite:
        """Rewrite a line whose name is allowed, but whose label or URL is not."""
        assert line.name
        if line.url and not self._policy.in_stack(line.name):
            return _Rewrite(None, "this wheel is for another platform", import_will_fail(line.name))
        if rejection.code is Code.FOREIGN_BUILD:
            return _Rewrite(_from_index(line), rejection.reason)
        return _Rewrite(_from_index(line), "its URL is not at the vendor's source")

    def _rewrite_denied(
        self, line: RequirementLine, denial: DenyRule, requested: Collection[NormalizedName | None]
    ) -> _Rewrite:
        assert line.name
        new = self._alternative(line, denial)
        why = denial.reason or f"it is denied by {denial}"
        lacks = denial.lacks
        if new is None and not lacks:
            lacks = import_will_fail(line.name)
        if new and new.name != line.name and new.name in requested:
            return _Rewrite(None, f"{why}, and {new.name} is listed already", lacks)
        return _Rewrite(new, why, "; ".join(filter(None, (lacks, denial.advice))))

    def _alternative(self, line: RequirementLine, denial: DenyRule) -> RequirementLine | None:
        """Return the requirement that the rule names instead of a denied one."""
        if not denial.instead:
            return None
        alternative = Requirement(denial.instead)
        is_same_package = canonicalize_name(alternative.name) == line.name  # jax for jax[cuda12]
        extras = set(alternative.extras)
        if is_same_package:
            extras.update(e for e in line.extras if canonicalize_name(e) not in denial.extras)
        specifier = alternative.specifier
        if is_same_package or denial.same_versions:
            specifier = unlabelled(specifier_of(line)) & specifier
        line = replace(line, extras=frozenset(extras), guessed=True)
        new = with_specifier(line, specifier, alternative.name)
        if is_same_package and self._policy.denial(alternative.name, new.extras):
            return None
        return new


def _from_index(line: RequirementLine) -> RequirementLine:
    """Return a requirement for the same versions, without a URL or a local version label."""
    return replace(with_specifier(line, unlabelled(specifier_of(line))), guessed=True)
