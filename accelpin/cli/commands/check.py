"""`accelpin check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from accelpin.cli.invocation import Invocation
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Finding, Fix, FixKind, Severity
from accelpin.operations.check import ANY_PLATFORM, CheckOptions, CheckResult, check, fix
from accelpin.reporting.findings import github_text, json_text, merged, sarif_text, text_lines
from accelpin.reporting.text import count

_WRITERS = {"json": json_text, "sarif": sarif_text, "github": github_text}


def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    console = invocation.console
    check_options = CheckOptions.from_arguments(arguments)
    if arguments.has("diff"):
        result = check(invocation.runtime, invocation.options, check_options, with_edits=True)
        console.print_document("".join(edit.diff() for edit in result.edits))
        left = [
            f for f in result.findings if not any(edit.fixes_finding(f) for edit in result.edits)
        ]
        console.report(*merged(_marked_as_manual(left)))
    elif arguments.has("fix"):
        result = fix(invocation.runtime, invocation.options, check_options)
        _print_findings(invocation, result, _marked_as_manual(result.findings))
    else:
        result = check(invocation.runtime, invocation.options, check_options)
        _print_findings(invocation, result, result.findings)
    console.info(_summary(result))

    failing = {Severity.ERROR, Severity.WARNING} if arguments.has("strict") else {Severity.ERROR}
    has_failed = any(finding.severity in failing for finding in result.findings)
    if arguments.has("diff") and result.edits:
        has_failed = True
    return result.failure_status or (PolicyError.status if has_failed else 0)


def _print_findings(
    invocation: Invocation, result: CheckResult, findings: Sequence[Finding]
) -> None:
    console = invocation.console
    writer = _WRITERS.get(invocation.arguments.last("format") or "text")
    if writer:
        console.print_document(writer(findings))
    else:
        console.print(text_lines(list(filter(console.is_shown, findings)), result.texts))


def _marked_as_manual(findings: Sequence[Finding]) -> list[Finding]:
    manual = Fix(FixKind.NONE, "--fix cannot fix this; edit the file by hand")
    return [replace(finding, fix=manual) if finding.is_error else finding for finding in findings]


def _summary(result: CheckResult) -> str:
    names = []
    for platform in result.platforms:
        if platform == ANY_PLATFORM:
            names.append("the common rules (no --accel was given)")
        else:
            names.append(f"{platform.name} {platform.sdk or ''}".strip())
    subject = count(len(result.texts), "file")
    if names:
        subject += f" against {', '.join(dict.fromkeys(names))}, for {result.target.title}"
    totals = Counter(finding.severity for finding in merged(result.findings))
    counts = [count(totals[level], level.value) for level in (Severity.ERROR, Severity.WARNING)]
    if result.suppressed:
        counts.append(f"{result.suppressed} ignored")
    return f"Checked {subject}: {', '.join(counts)}"
