"""The findings of `verify`: what fails, how much that counts, and the way out."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.utils import NormalizedName

from accelpin.doctor.device import denied_module_fix
from accelpin.models.findings import Code, Finding, Origin, Severity, join_first, note
from accelpin.models.requirements import RequirementLine
from accelpin.models.rules import DenyRule
from accelpin.policy.rules import Policy
from accelpin.shims.selection import is_beyond_shims
from accelpin.verify.declared import requirement_named_like
from accelpin.verify.failures import Cause, ImportFailure
from accelpin.verify.graph import ImportedName, MissingModule, Use
from accelpin.verify.project import Project
from accelpin.verify.worker import FailureKind

_ENDINGS = {
    FailureKind.EXIT: "exits the process on import, with status {}",
    FailureKind.CRASH: "crashes the interpreter on import: {}",
    FailureKind.TIMEOUT: "did not finish importing within {}",
    FailureKind.OUTPUT: "prints more than {} on import",
    FailureKind.STDIN: "reads standard input on import",
}
_BUILD_FILES = ("pyproject.toml", "setup.py")
_SEARCH = "`accelpin setup` looks for one"


class Messages:
    """Writes the finding for each failure."""

    def __init__(
        self,
        *,
        project: Project,
        policy: Policy,
        python: str,
        not_installed: Mapping[NormalizedName, RequirementLine],
    ) -> None:
        """`python` names the target, and `not_installed` has the project's unmet requirements."""
        self._project = project
        self._policy = policy
        self._python = python
        self._not_installed = not_installed

    def failure(self, failure: ImportFailure) -> Finding | None:
        """Return the finding for a failure, or None if the code may well work when it is run."""
        cause = failure.cause
        if cause.kind is FailureKind.NETWORK:
            message = f"{_subject(failure)} uses the network on import, so it was not checked"
            hint = (
                f"to check it with the network, run: python -c 'import {failure.imported.module}'"
            )
            finding = Finding(Severity.WARNING, Code.UNCHECKED, message, hint=hint)
        elif cause.is_not_installed:
            finding = self._not_installed_module(failure)
        elif cause.missing:
            finding = self._missing_name(failure)
        else:
            finding = self._failed_import(failure)

        if failure.is_beyond_shims(self._policy):
            finding = replace(finding, hint=_no_shim_hint(failure.imported))
        severity = finding.severity
        if failure.is_entry_import and finding.code is not Code.UNCHECKED:
            severity = Severity.ERROR
        elif failure.entry_point is None and severity is Severity.ERROR:
            severity = Severity.WARNING
        elif failure.entry_point is None and finding.code is Code.UNDECLARED_IMPORT:
            if cause.missing in self._project.module_names:
                return None  # probably a script that is run from another directory
            severity = Severity.NOTE
        culprit = cause.importer or cause.provider
        return replace(
            finding,
            severity=severity,
            details=(*_trace(failure), *finding.details),
            origin=failure.origin,
            package=culprit.name if culprit else finding.package,
        )

    def patched(self, failure: ImportFailure, patch: Origin) -> Finding:
        """Return the note for a failure that the project's code appears to work around."""
        message = f"{_subject(failure)} was not checked: it needs {failure.cause.missing}"
        detail = f"that does not exist here, but {patch} may add it"
        hint = "pass --import MODULE to run the project's own code"
        return note(Code.UNCHECKED, message, detail, origin=failure.origin, hint=hint)

    def denied_in_function(self, use: Use, denial: DenyRule) -> Finding:
        """Return the note for a function that fails only when it is called."""
        module = use.imported.top_level
        message = f"a function imports {module}, which is not installed on {self._policy.platform}"
        hint = denied_module_fix(self._policy, module, denial)
        if is_beyond_shims(self._policy, module, str(use.imported)):
            hint = _no_shim_hint(use.imported)
        return note(Code.DENIED_IMPORT, message, _denied_by(denial), origin=use.origin, hint=hint)

    def missing_own_module(self, missing: MissingModule, entry_point: str | None) -> Finding:
        """A package can add modules when it is imported, so only a generated file is an error."""
        project = self._project
        imported = missing.use.imported
        message = f"the project has no module {imported.module}"
        hint = "see the project's documentation for a step that creates it"
        if any(os.path.isfile(os.path.join(project.root, name)) for name in _BUILD_FILES):
            directory = os.path.join(project.directory, "")
            hint = f"if the project's build creates it, run: accelpin install -e {directory}"
        if missing.is_name:
            message = f"the project's module {imported.module} has no {imported.name}"
            if missing.file is None:
                hint = "correct this line, or that module"
        severity = Severity.WARNING if entry_point else Severity.NOTE
        origin = missing.use.origin
        finding = Finding(severity, Code.MISSING_MODULE, message, origin=origin, hint=hint)
        if not entry_point:
            return finding
        details = [f"the entry point {entry_point} reaches this line"]
        if missing.file and project.checkout.would_ignore(missing.file):
            file = project.origin(missing.file).file
            details.append(f"git ignores {file}, so a step of the project's build creates it")
            finding = replace(finding, severity=Severity.ERROR)
            if script := project.nested_setup_script(missing.file):
                hint = f"see how the project's documentation runs {project.origin(script).file}"
                finding = replace(finding, hint=hint)
        return replace(finding, details=tuple(details))

    def empty_submodules(self, paths: Sequence[str]) -> Finding:
        """Return the warning for a clone that lacks a part of the project's code."""
        project = self._project
        return Finding(
            Severity.WARNING,
            Code.MISSING_MODULE,
            f"these git submodules are empty: {join_first(paths)}",
            origin=project.origin(os.path.join(project.root, ".gitmodules")),
            hint=f"git -C {shlex.quote(project.directory)} submodule update --init --recursive",
        )

    def cuda(self, file: str, line: int, word: str) -> Finding:
        """Return the note for a file that names NVIDIA's device or backend."""
        origin = self._project.origin(file, line)
        hint = self._policy.rules.stack.porting
        return note(Code.CUDA_CODE, f"this file uses {word}", origin=origin, hint=hint)

    def _not_installed_module(self, failure: ImportFailure) -> Finding:
        cause = failure.cause
        module = cause.missing_module or ""
        subject = "this code" if cause.is_in_project else _subject(failure)
        if cause.denial:
            message = (
                f"{subject} imports {module}, which is not installed on {self._policy.platform}"
            )
            hint = denied_module_fix(self._policy, module, cause.denial)
            return _error(Code.DENIED_IMPORT, message, [_denied_by(cause.denial)], hint)

        message = f"{subject} imports {module}, which no installed package provides"
        if failure.origin is None and cause.is_in_project:
            message = f"there is no module {module} in {self._project.directory} or the environment"
            return _error(Code.MISSING_MODULE, message, [], "check the value of --import")
        if cause.known:
            return _error(Code.MISSING_MODULE, message, [cause.known.cause], cause.known.fix)
        is_parent = failure.imported.module.startswith(f"{module}.")
        wanted = failure.imported.module if is_parent else module
        declared = requirement_named_like(wanted, self._not_installed)
        if declared:
            detail = f"{declared.origin} requires {declared.name}, which is not installed"
            hint = f"accelpin install --adapt -r {declared.origin.file}"
            finding = _error(Code.MISSING_MODULE, message, [detail], hint)
            return replace(finding, package=declared.name)
        hint = "install the package that provides it"
        if not cause.is_in_project:
            hint += f"; see the documentation of {subject}, or run `accelpin doctor`"
            return _error(Code.MISSING_MODULE, message, [], hint)
        if not self._not_installed:
            if failure.entry_point is None:
                hint = f"if you need this code, {hint}"
            return note(Code.UNDECLARED_IMPORT, message, hint=hint)
        # A distribution's name does not tell which modules it has.
        names = join_first(list(self._not_installed))
        detail = f"it may belong to a requirement that is not installed: {names}"
        first = next(iter(self._not_installed.values()))
        hint = f"accelpin install --adapt -r {first.origin.file}"
        return Finding(Severity.WARNING, Code.UNDECLARED_IMPORT, message, (detail,), hint=hint)

    def _missing_name(self, failure: ImportFailure) -> Finding:
        cause = failure.cause
        provider = cause.provider
        if provider is None and not cause.is_stdlib:
            return self._failed_import(failure)
        owner = str(provider or self._python)
        if cause.is_in_project:
            message = f"{owner} has no {cause.missing}"
        else:
            message = f"{_subject(failure)} needs {cause.missing}, which {owner} does not have"
        if cause.known:
            return _error(Code.MISSING_NAME, message, [cause.known.cause], cause.known.fix)

        importer = cause.importer
        if importer and importer is provider:
            hint = f"reinstall it: accelpin install --force-reinstall --no-deps {importer.name}"
            if self._policy.in_stack(importer.name):
                hint = "run `accelpin doctor` to check the vendor's packages"
        elif provider and not self._policy.in_stack(provider.name):
            hint = f"install a version of {provider.name} that has it; {_SEARCH}"
        elif importer:
            hint = f"install a version of {importer.name} that works with {owner}; {_SEARCH}"
        else:
            hint = f"change this code to work with {owner}"
        return _error(Code.MISSING_NAME, message, [], hint)

    def _failed_import(self, failure: ImportFailure) -> Finding:
        cause = failure.cause
        subject = _subject(failure)
        lines = cause.message.splitlines() or [""]
        details = []
        if cause.kind is FailureKind.EXCEPTION:
            summary = ": ".join(filter(None, (cause.exception, lines[0])))
            message = f"{subject} fails to import: {summary}"
            if failure.imported.is_call:
                message = f"{failure.imported} is called on import, and fails: {summary}"
        else:
            message = f"{subject} {_ENDINGS[cause.kind].format(lines[0] or 0)}"
        if cause.kind in (FailureKind.CRASH, FailureKind.EXIT) and cause.output.strip():
            details.append(f"its last output: {cause.output.strip().splitlines()[-1]}")

        importer = cause.importer
        if cause.known:
            details.append(cause.known.cause)
            hint = cause.known.fix
        elif cause.kind is FailureKind.TIMEOUT:
            hint = "if it is only slow, raise --import-timeout"
        elif importer and self._policy.in_stack(importer.name):
            hint = "run `accelpin doctor --device` to check the vendor's packages"
        elif importer:
            hint = f"install another version of {importer.name}"
        else:
            hint = f"to see it in full, run: python -c 'import {failure.imported.module}'"
        return _error(Code.IMPORT_FAILED, message, details, hint)


def grouped(findings: Sequence[Finding]) -> list[Finding]:
    """Join the lines that fail for one reason, for people to read. Other formats list each line."""
    groups: dict[object, list[Finding]] = {}
    for position, finding in enumerate(findings):
        is_about_file = finding.code in (Code.CUDA_CODE, Code.SYNTAX_ERROR)
        key = position if is_about_file else (finding.severity, finding.code, finding.message)
        groups.setdefault(key, []).append(finding)
    result = []
    has_porting_hint = False
    for first, *others in groups.values():
        if others:
            origins = join_first([str(finding.origin) for finding in others], 3)
            first = replace(first, details=(*first.details, f"also at {origins}"))
        if first.code is Code.CUDA_CODE:
            first = replace(first, hint=None) if has_porting_hint else first
            has_porting_hint = True
        result.append(first)
    return result


def _no_shim_hint(imported: ImportedName) -> str:
    return f"no shim has {imported}: change this code, or make the import optional"


def _error(code: Code, message: str, details: Sequence[str], hint: str) -> Finding:
    return Finding(Severity.ERROR, code, message, tuple(details), hint=hint)


def _subject(failure: ImportFailure) -> str:
    """Name what fails: the distribution if it is known, else the module."""
    return str(failure.cause.importer or failure.imported.module)


def _denied_by(denial: DenyRule) -> str:
    return f"it is denied by {denial}" + (f": {denial.reason}" if denial.reason else "")


def _trace(failure: ImportFailure) -> list[str]:
    """Say how the line is reached, and where outside the project it fails."""
    lines = []
    if failure.is_entry_import:
        lines.append(f"`import {failure.entry_point}` fails here")
    elif failure.entry_point:
        lines.append(f"the entry point {failure.entry_point} reaches this line")
    return [*lines, *_outside_project(failure.cause)]


def _outside_project(cause: Cause) -> list[str]:
    lines = []
    if cause.importer and cause.importer in cause.chain[1:]:
        packages = cause.chain[: cause.chain.index(cause.importer) + 1]
        lines.append(f"imported through {' -> '.join(map(str, packages))}")
    if cause.frame:
        site = f"{cause.importer.info.parent}{os.sep}" if cause.importer else ""
        lines.append(f"it fails at {cause.frame.file.removeprefix(site)}:{cause.frame.line}")
    return lines
