"""Explain a failed build: the known cause in its log, and the nearest version that has a wheel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from accelpin.models.errors import OperationError
from accelpin.models.files import FileKind, IndexFile
from accelpin.models.findings import Finding, Fix, FixKind
from accelpin.models.metadata import format_requirement, marker_applies
from accelpin.models.rules import BuildFailureRule, BuildKind
from accelpin.resolution.messages import join_hints
from accelpin.resolution.problem import Problem
from accelpin.resolution.unfit import nearest_usable

_LONGEST_LINE = 500  # characters of a log line that are matched against patterns
_MATCHED_LINES = 5000  # from the end of the log


class BuildError(OperationError):
    """A build backend has failed."""

    def __init__(
        self,
        *findings: Finding,
        module: str = "",
        rule: BuildFailureRule | None = None,
        is_final: bool = False,
    ) -> None:
        super().__init__(*findings)
        self.module = module  # the top-level module that it could not import, if any
        self.rule = rule
        self.is_final = is_final  # no other versions of its build requirements can help


def known_failures(problem: Problem) -> list[BuildFailureRule]:
    """Return the rules, each with only those requirements to retry with that are for the target."""
    markers = problem.policy.markers
    return [
        replace(rule, retry=tuple(r for r in rule.retry if marker_applies(r.marker, markers)))
        for rule in problem.library_rules.build_failures
    ]


def diagnose(
    finding: Finding,
    *,
    log: str,
    foreign: Sequence[BuildKind],
    known: Sequence[BuildFailureRule],
    isolated: bool,
    retries: bool,
) -> BuildError:
    """Return the error for a failed build, with the hint that its log leads to.

    `retries` means that the caller tries a rule's build requirements before it shows the error.
    """
    lines = [line[:_LONGEST_LINE] for line in log.splitlines()[-_MATCHED_LINES:]]
    missing_modules = re.findall(r"No module named '(\w+)", log)
    module = missing_modules[-1] if missing_modules else ""
    for build in () if module else foreign:
        if any(line in build.build_errors for line in lines):
            hint = (
                f"this is a {build.title} extension, which does not build for this platform: "
                "remove the requirement, or use the project's option "
                f"for a build without {build.title}"
            )
            return BuildError(replace(finding, hint=hint), is_final=True)

    rule = _last_match(lines, known)
    if rule:
        details = (*finding.details, f"cause: {rule.cause} (rule {rule.id})")
        hint = join_hints(rule.fix, _retry_hint(rule, isolated=isolated, retries=retries))
        finding = replace(finding, details=details, hint=hint or None)
        # It may be an old build requirement, and not the project, that imports a missing module.
        return BuildError(finding, module=module, rule=rule, is_final=not (rule.retry or module))
    if module:
        hint = f"the build imports {module} without declaring it: add it to your requirements"
        if isolated:
            hint += ", and pass --no-build-isolation"
        return BuildError(replace(finding, hint=hint, package=module), module=module)
    hint = "the output above is from the project's own build; try a version that has a wheel"
    return BuildError(replace(finding, hint=hint))


def _last_match(lines: Sequence[str], known: Sequence[BuildFailureRule]) -> BuildFailureRule | None:
    """A build may recover from an early error, so the last known line decides."""
    for line in reversed(lines):
        for rule in reversed(known):
            if line in rule.text:
                return rule
    return None


def _retry_hint(rule: BuildFailureRule, *, isolated: bool, retries: bool) -> str:
    if not rule.retry:
        return ""
    requirements = " ".join(f"'{format_requirement(r)}'" for r in rule.retry)
    if not isolated:
        return f"add {requirements} to your requirements"
    if retries:
        return f"{requirements} does not help; try another version"
    return (
        f"with --adapt it is built with {requirements}; "
        "or add that to your requirements, and pass --no-build-isolation"
    )


@contextmanager
def naming_nearest_wheel(problem: Problem, file: IndexFile) -> Iterator[None]:
    """If the build of an index's sdist fails in this block, name a version that has a wheel."""
    try:
        yield
    except BuildError as exc:
        is_from_index = file.kind is FileKind.SDIST and file.direct is None
        if is_from_index and not problem.is_vendor_package(file.name):
            with suppress(OperationError):  # a lock's index may be out of reach
                exc.findings = tuple(_with_wheel(problem, file, f) for f in exc.findings)
        raise


def _with_wheel(problem: Problem, file: IndexFile, finding: Finding) -> Finding:
    name = file.name
    release = problem.history(name).of(file.version)
    is_forced = problem.selection.source_only.value_for(name) is True
    if release is None or (release.has_wheel and is_forced):
        return finding
    nearest = nearest_usable(problem, name, file.version)
    if nearest is None:
        return finding
    hint = f"{name} {nearest} is the nearest version that has a usable wheel for {problem.target}"
    fix = None
    if not is_forced:
        fix = Fix(FixKind.USE_WHEEL, "--adapt moves to a version that has a wheel", package=name)
    return replace(finding, hint=join_hints(finding.hint, hint), fix=fix)
