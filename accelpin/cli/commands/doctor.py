"""`accelpin doctor`."""

from __future__ import annotations

import sys
from collections import Counter
from functools import partial

from accelpin import __version__
from accelpin.cli.commands.install import show_install
from accelpin.cli.console import VERBOSE
from accelpin.cli.invocation import Invocation
from accelpin.inputs.text import read_text
from accelpin.models.errors import PolicyError
from accelpin.models.health import ERROR, WARNING
from accelpin.operations.doctor import DEVICE_TIMEOUT, DoctorOptions, DoctorResult, diagnose, repair
from accelpin.reporting.doctor import json_text, table_lines
from accelpin.reporting.text import count, platform_line


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    console = invocation.console
    log = arguments.last("explain")
    doctor_options = DoctorOptions(
        error_text=_read_log(log) if log else None,
        device=arguments.has("device"),
        all_reduce=arguments.has("all-reduce"),
        device_timeout=arguments.number("device-timeout", minimum=0.1) or DEVICE_TIMEOUT,
    )
    if arguments.has("fix"):
        repaired = repair(
            invocation.runtime, invocation.options, partial(invocation.confirm, "The repair:")
        )
        if repaired.install:
            show_install(console, repaired.install, with_changes=False)
        elif repaired.was_needed:
            console.important("Nothing was changed.")
            return PolicyError.status
        else:
            console.info("There is nothing that --fix can repair.")
    console.header_level = VERBOSE  # the report has its own header
    result = diagnose(invocation.runtime, invocation.options, doctor_options)
    _print_report(invocation, result)
    totals = Counter(diagnostic.status for diagnostic in result.diagnostics)
    console.info(f"{count(totals[ERROR], 'error')}, {count(totals[WARNING], 'warning')}")
    return PolicyError.status if totals[ERROR] else 0


def _read_log(path: str) -> str:
    return sys.stdin.read() if path == "-" else read_text(path)


def _print_report(invocation: Invocation, result: DoctorResult) -> None:
    platform = result.platform
    target = result.target
    diagnostics = invocation.with_own_options(result.diagnostics)
    if invocation.arguments.last("format") == "json":
        header = {"accel": platform.name, "sdk": platform.sdk, "python": target.python}
        invocation.console.print_document(json_text(diagnostics, header))
        return
    target_line = f"Target: {target.python} ({target.title}); accelpin {__version__}"
    invocation.console.print([platform_line(platform), target_line, "", *table_lines(diagnostics)])
