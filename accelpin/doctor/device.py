"""Real work on the device, in a process of the target; and known error texts."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping

from accelpin.models.health import ERROR, OK, Diagnostic
from accelpin.models.rules import FailureRule
from accelpin.policy.rules import Policy

_MARK = "accelpin-probe:"
_RUNNER = f"""
import json, sys
probes, scope = json.load(sys.stdin)
for code in probes:
    exec(code, scope)
    print("\\n{_MARK}" + str(scope.pop("result", "")), flush=True)
"""


def diagnose(policy: Policy, text: str) -> FailureRule | None:
    """A platform's own rule speaks before a common one, and an earlier before a later."""
    for rule in sorted(policy.rules.failures, key=lambda rule: rule.rank, reverse=True):
        for pattern in rule.text.items:
            if fnmatch.filter(text.splitlines(), f"*{pattern}*"):
                return rule
    return None


def of_text(policy: Policy, check: str, text: str, otherwise: str = "") -> Diagnostic:
    """Explain an error's text. A wrapper's message may hide the real error above it."""
    lines = [line for line in text.splitlines() if line.strip()]
    known = diagnose(policy, text)
    telling = (line for line in lines[::-1] if known and diagnose(policy, line) is known)
    errors = (line for line in lines if line[0] != " " and "Error" in line.partition(":")[0])
    message = next(telling, None) or otherwise or next(errors, None) or "".join(lines[-1:])
    if known:
        return Diagnostic(check, ERROR, message.strip(), known.cause, known.fix)
    return Diagnostic(
        check, ERROR, message, "no rule knows this error", "show this table to the vendor"
    )


def run_probes(
    policy: Policy, python: str, environ: Mapping[str, str], timeout: float, all_reduce: bool
) -> Iterator[Diagnostic]:
    """Stop at the first that fails: the later ones build on it."""
    probes = [probe for probe in policy.rules.probes if all_reduce or not probe.on_request]
    order = json.dumps([[probe.code for probe in probes], {"device": policy.rules.stack.device}])
    # Away from the working folder, which may be a checkout that hides the installed package.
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
            process.communicate(order.encode(), timeout)
            ending = (
                f"it was ended by signal {-process.returncode}" if process.returncode < 0 else ""
            )
        except subprocess.TimeoutExpired:
            ending = f"no result within {timeout:g} s"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)  # a process can be stuck in a driver
        output.seek(0)
        text = output.read().decode(errors="replace")
    before, *done = text.split(f"\n{_MARK}")
    for probe, said in zip(probes, done):
        yield Diagnostic(probe.id, OK, said.partition("\n")[0])
    if len(done) < len(probes):
        rest = done[-1].partition("\n")[2] if done else before
        yield of_text(policy, probes[len(done)].id, rest, ending)
