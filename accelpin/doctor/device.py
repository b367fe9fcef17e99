"""Operations on the device, in a process of the target, and the table of known failures."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from accelpin.models.health import ERROR, OK, Diagnostic
from accelpin.models.rules import DenyRule, FailureRule
from accelpin.policy.rules import Policy

_MARK = "accelpin-probe:"
_RUNNER = f"""
import json, sys
probes, scope = json.load(sys.stdin)
for code in probes:
    exec(code, scope)
    print("\\n{_MARK}" + str(scope.pop("result", "")), flush=True)
"""
# The line of a traceback, and not a library's warning that quotes the error.
_MISSING_MODULE = re.compile(r"(?:^|Error: )No module named '([\w.]+)'")
_PORTING = "{porting}"  # in a rule's fix, this stands for the platform's stack.porting
_WITHOUT_PORTING = "run `accelpin doctor` to check that torch is this platform's build"


def diagnose(policy: Policy, text: str) -> FailureRule | None:
    """Return the rule that knows an error: a platform's own before a common one, else the first."""
    lines = text.splitlines()
    for rule in sorted(policy.rules.failures, key=lambda rule: rule.rank, reverse=True):
        if _matching_lines(rule, lines):
            porting = policy.rules.stack.porting or _WITHOUT_PORTING
            return replace(rule, fix=rule.fix.replace(_PORTING, porting))
    return None


def denial_of_module(policy: Policy, module: str) -> DenyRule | None:
    """Return the rule that denies a package with a module's name, as flash-attn for flash_attn."""
    parts = module.split(".")
    for name in (parts[0], ".".join(parts[:2])):
        denial = policy.denial(canonicalize_name(name))
        if denial and not denial.instead:  # a replacement would provide the module
            return denial
    return None


def denied_module_fix(policy: Policy, module: str, denial: DenyRule) -> str:
    """Say what to do when code imports the module of a denied package."""
    top_level = module.partition(".")[0]
    name = canonicalize_name(top_level)
    is_other_build = denial.build or any(
        rule.build and name in rule.names for rule in policy.rules.denied
    )
    if not is_other_build:  # --allow would not help with another platform's build
        command = f"to install it anyway, run: accelpin install --allow {name} {name}"
        return f"{command} ({denial.lacks})" if denial.lacks else command
    known = diagnose(policy, f"No module named '{top_level}'")
    fix = known.fix if known else f"remove the import of {top_level}, or make it optional"
    return f"{fix}; {denial.advice}" if denial.advice else fix


def of_text(policy: Policy, check: str, text: str, otherwise: str = "") -> Diagnostic:
    """Explain the error in a log. `otherwise` is the message if no rule knows the error."""
    lines = [line for line in text.splitlines() if line.strip()]
    known = diagnose(policy, text)
    # The real error can be far above the last line, under the message of a wrapper.
    known_lines = _matching_lines(known, lines) if known else []
    for line in reversed(known_lines or lines):
        missing = _MISSING_MODULE.search(line)
        denial = denial_of_module(policy, missing[1]) if missing else None
        if missing and denial:
            cause = f"accelpin does not install this package on {policy.platform}, by {denial}"
            if denial.reason:
                cause += f": {denial.reason}"
            fix = denied_module_fix(policy, missing[1], denial)
            return Diagnostic(check, ERROR, line.strip(), cause, fix)
    if known and known_lines:
        return Diagnostic(check, ERROR, known_lines[-1].strip(), known.cause, known.fix)
    message = otherwise or _error_line(lines)
    fix = "show this table to the vendor"
    return Diagnostic(check, ERROR, message, "no rule knows this error", fix)


def _matching_lines(rule: FailureRule, lines: Sequence[str]) -> list[str]:
    matching = set()
    for pattern in rule.text.items:
        matching.update(fnmatch.filter(lines, f"*{pattern}*"))
    return [line for line in lines if line in matching] if matching else []


def _error_line(lines: Sequence[str]) -> str:
    """Return the first line that names an exception, or else the last line."""
    for line in lines:
        if not line.startswith(" ") and "Error" in line.partition(":")[0]:
            return line
    return lines[-1] if lines else ""


def run_probes(
    policy: Policy, python: str, environ: Mapping[str, str], timeout: float, all_reduce: bool
) -> Iterator[Diagnostic]:
    """Run the probes up to the first that fails, since each depends on those before it."""
    probes = [probe for probe in policy.rules.probes if all_reduce or not probe.on_request]
    request = json.dumps([[probe.code for probe in probes], {"device": policy.rules.stack.device}])
    output, interruption = _run(python, request, environ, timeout)
    before_first_result, *results = output.split(f"\n{_MARK}")
    for probe, result in zip(probes, results):
        yield Diagnostic(probe.id, OK, result.partition("\n")[0])
    if len(results) < len(probes):
        failed = probes[len(results)]
        its_output = results[-1].partition("\n")[2] if results else before_first_result
        yield of_text(policy, failed.id, its_output, otherwise=interruption)


def _run(python: str, request: str, environ: Mapping[str, str], timeout: float) -> tuple[str, str]:
    """Return the process's output and, if it did not end by itself, the reason."""
    interruption = ""
    # The working directory could be a checkout that hides the installed package.
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [python, "-c", _RUNNER],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=directory,
            env=environ,
            start_new_session=True,
        )
        try:
            process.communicate(request.encode(), timeout)
            if process.returncode < 0:
                interruption = f"it was ended by signal {-process.returncode}"
        except subprocess.TimeoutExpired:
            interruption = f"no result within {timeout:g} s"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # its child processes too
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)  # a process can be stuck in a driver
        output.seek(0)
        return output.read().decode(errors="replace"), interruption
