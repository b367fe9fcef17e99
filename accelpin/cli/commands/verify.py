"""`accelpin verify`."""

from __future__ import annotations

import os
from collections import Counter

from accelpin.cli.invocation import Invocation
from accelpin.config.arguments import Arguments
from accelpin.models.errors import PolicyError, usage_error
from accelpin.models.findings import Code, Severity, join_first
from accelpin.operations.verify import IMPORT_TIMEOUT, VerifyOptions, VerifyResult, verify
from accelpin.reporting.findings import github_text, json_text, sarif_text, text_lines
from accelpin.reporting.text import count
from accelpin.verify.messages import grouped

_WRITERS = {"json": json_text, "sarif": sarif_text, "github": github_text}


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    console = invocation.console
    result = verify(invocation.runtime, invocation.options, read_verify_options(arguments))
    writer = _WRITERS.get(arguments.last("format") or "text")
    if writer:
        console.print_document(writer(result.findings))
    else:
        for finding in filter(console.is_shown, console.with_hints(grouped(result.findings))):
            # Most projects have many notes on cuda, so each takes one line.
            texts = {} if finding.code is Code.CUDA_CODE else result.texts
            console.print(text_lines([finding], texts))
    console.info(summary(result))

    has_warnings = any(finding.severity is Severity.WARNING for finding in result.findings)
    has_failed = result.has_errors or (has_warnings and arguments.has("strict"))
    return PolicyError.status if has_failed else 0


def read_verify_options(arguments: Arguments) -> VerifyOptions:
    """Return the options that `verify` and `setup` share. Raises UsageError."""
    if len(arguments.positional) > 1:
        hint = "give one directory; name each module with its own --import"
        raise usage_error(f"unexpected argument {arguments.positional[1]!r}", hint)
    return VerifyOptions(
        directory=arguments.positional[0] if arguments.positional else os.curdir,
        imports=arguments.values("import"),
        import_timeout=arguments.number("import-timeout", minimum=0.1) or IMPORT_TIMEOUT,
    )


def summary(result: VerifyResult) -> str:
    """Return the last line of a report."""
    totals = Counter(finding.severity for finding in grouped(result.findings))
    counts = [count(totals[level], level.value) for level in (Severity.ERROR, Severity.WARNING)]
    if result.suppressed:
        counts.append(f"{result.suppressed} ignored")
    entry_points = join_first(result.entry_points, 4) or "none were found; pass --import"
    files = count(result.file_count, "file")
    return f"Verified {files} (entry points: {entry_points}): {', '.join(counts)}"
