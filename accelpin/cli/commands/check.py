"""`accelpin check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from accelpin.cli.call import Call
from accelpin.cli.gate import Gate
from accelpin.formats import gate as reports
from accelpin.formats.text import count
from accelpin.model.errors import BadInput, Refused
from accelpin.model.findings import Code, Finding, Severity, error
from accelpin.policy.layers import COMMON

_WRITERS = {"json": reports.json_text, "sarif": reports.sarif_text, "github": reports.github_text}


def run(call: Call) -> int:
    if not call.arguments:
        hint = "as in: accelpin check --accel musa requirements.txt"
        raise BadInput(error(Code.USAGE, "no file was given", hint=hint))
    gate, console = Gate(call), call.console
    findings = gate.check(call.arguments)
    if writer := _WRITERS.get(call.given.last("format") or "text"):
        console.document(writer(findings))
    else:
        console.data(reports.text_lines(list(filter(console.shows, findings)), gate.texts))
    console.say(_summary(gate, findings))
    failing = [Severity.ERROR, *([Severity.WARNING] if call.given.has("strict") else [])]
    failed = any(finding.severity in failing for finding in findings)
    return gate.trouble or (Refused.status if failed else 0)


def _summary(gate: Gate, findings: Sequence[Finding]) -> str:
    names = [
        "the common rules (no --accel was given)"
        if p.name == COMMON
        else f"{p.name} {p.sdk or ''}".strip()
        for p in gate.covered
    ]
    tally = Counter(finding.severity for finding in reports.merged(findings))
    counts = [count(tally[level], level.value) for level in (Severity.ERROR, Severity.WARNING)]
    counts += [f"{gate.excused} excused"] if gate.excused else []
    against = (
        f" against {', '.join(dict.fromkeys(names))}, for {gate.target.title}" if names else ""
    )
    return f"Checked {count(len(gate.texts), 'file')}{against}: {', '.join(counts)}"
