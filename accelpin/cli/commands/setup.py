"""`accelpin setup`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from accelpin.cli.commands.install import show_install
from accelpin.cli.commands.verify import read_verify_options, summary
from accelpin.cli.console import IMPORTANT, VERBOSE, Console
from accelpin.cli.invocation import Invocation
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Code, Finding, Severity, join_first
from accelpin.operations.setup import SetupOptions, SetupResult, setup
from accelpin.operations.verify import VerifyResult
from accelpin.reporting.findings import text_lines
from accelpin.reporting.text import count
from accelpin.verify.messages import grouped

_MOST_WARNINGS = 5


def run(invocation: Invocation) -> int:
    console = invocation.console
    arguments = invocation.arguments
    setup_options = SetupOptions(read_verify_options(arguments), shims=arguments.has("shims"))
    result = setup(invocation.runtime, invocation.options, setup_options)
    is_listed = result.install.is_dry_run or console.verbosity >= VERBOSE
    show_install(console, result.install, with_changes=is_listed)
    console.message(_shim_lines(result), IMPORTANT)
    if result.verify:
        _show_verification(console, result.verify)
    if not result.install.is_dry_run:
        console.message(_next_commands(result, setup_options))
    return PolicyError.status if result.has_errors else 0


def _shim_lines(result: SetupResult) -> Iterator[str]:
    if result.shims:
        yield "Shims:"
    for shim in result.shims:
        yield f"  {shim.id}: {shim.reason}"
        if shim.advice:
            yield f"    {shim.advice}"


def _show_verification(console: Console, result: VerifyResult) -> None:
    """Show in full what stops an entry point, and the rest briefly."""
    failing_lines = {failure.origin for failure in result.failures}
    shown: list[Finding] = []
    others: list[Finding] = []
    for finding in result.findings:
        stops = finding.origin in result.stopping and finding.code is not Code.CUDA_CODE
        lacks_code = finding.origin not in failing_lines and _is_missing_code(finding)
        is_shown = finding.is_error or stops or lacks_code or console.verbosity >= VERBOSE
        (shown if is_shown else others).append(finding)
    console.message(text_lines(console.with_hints(grouped(shown)), result.texts), IMPORTANT)
    console.info(summary(result))
    if not result.has_errors and any(finding.origin in result.stopping for finding in shown):
        console.important("  an entry point will still fail, as shown above")
    explained = {finding.message for finding in shown}
    warnings = [finding for finding in others if finding.severity is Severity.WARNING]
    failing = [f for f in warnings if f.code is not Code.UNCHECKED and f.message not in explained]
    lines = [f"    {finding.origin}: {finding.message}" for finding in grouped(failing)]
    if lines:
        console.message(["  these fail too, but not on the import of an entry point:"], IMPORTANT)
        console.message(lines[:_MOST_WARNINGS], IMPORTANT)
    if len(lines) > _MOST_WARNINGS:
        console.important(f"    and {len(lines) - _MOST_WARNINGS} more")
    if cuda := [finding for finding in others if finding.code is Code.CUDA_CODE]:
        console.info(f"  cuda or nccl is used in {count(len(cuda), 'file')}")


def _is_missing_code(finding: Finding) -> bool:
    return finding.code is Code.MISSING_MODULE and finding.severity is Severity.WARNING


def _next_commands(result: SetupResult, options: SetupOptions) -> Iterator[str]:
    directory = options.verify.directory
    project = [] if os.path.normpath(directory) == os.curdir else [directory]
    imports = [word for module in options.verify.imports for word in ("--import", module)]
    arguments = [*project, *imports, *(["--python", result.python] if result.python else [])]
    commands = []
    if result.venv:
        commands.append((["source", f"{result.venv}/bin/activate"], "use the environment"))
    if result.useful_shims:
        commands.append((["accelpin", "setup", "--shims", *arguments], _why_shims(result)))
    if result.verify and result.verify.findings:
        commands.append((["accelpin", "verify", *arguments], "show every finding"))
    if commands:
        yield "Next:"
    width = max((len(shlex.join(words)) for words, _ in commands), default=0)
    for words, purpose in commands:
        yield f"  {shlex.join(words):{width}}  # {purpose}"


def _why_shims(result: SetupResult) -> str:
    return f"add {join_first([shim.id for shim in result.useful_shims], 3)}"
