"""`accelpin check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from accelpin.cli.call import Call
from accelpin.cli.gate import Gate
from accelpin.config.layers import COMMON
from accelpin.models.errors import PolicyError
from accelpin.models.findings import Finding, Fix, FixKind, Severity
from accelpin.reporting import findings as reports
from accelpin.reporting.text import count

if TYPE_CHECKING:
    from accelpin.adapt.files import FileEdit

_ROUNDS = 5
_WRITERS = {"json": reports.json_text, "sarif": reports.sarif_text, "github": reports.github_text}


def run(call: Call) -> int:
    console, showing = call.console, call.given.has("diff")
    gate = Gate(call, fixing=showing or call.given.has("fix"))
    findings = gate.check(call.arguments)
    if showing:
        fixes = _fixes(gate)
        diff = "".join(fix.diff() for fix in fixes)
        console.document(diff)
        left = [f for f in findings if not any(fix.mends(f) for fix in fixes)]
        console.tell(*reports.merged(_for_a_person(left)))
        console.say(_summary(gate, findings))
        return _status(call, gate, findings) or (PolicyError.status if diff else 0)
    if call.given.has("fix"):
        gate, findings = _fix(call, gate, findings)
    if writer := _WRITERS.get(call.given.last("format") or "text"):
        console.document(writer(findings))
    else:
        console.data(reports.text_lines(list(filter(console.shows, findings)), gate.texts))
    console.say(_summary(gate, findings))
    return _status(call, gate, findings)


def _fixes(gate: Gate) -> list[FileEdit]:
    from accelpin.adapt.files import fixes  # not needed for a plain check

    return list(fixes(gate.changes))


def _fix(call: Call, gate: Gate, findings: list[Finding]) -> tuple[Gate, list[Finding]]:
    """Write and check again until nothing changes: one platform's fix may not suit the next."""
    from accelpin.filesystem import write

    for _ in range(_ROUNDS):
        if not (fixes := _fixes(gate)):
            break
        for fix in fixes:
            write(Path(fix.file), fix.data)
        call.console.tell(*(change.finding for fix in fixes for change in fix.changes))
        gate = Gate(call, fixing=True)
        findings = gate.check(call.arguments)
    return gate, _for_a_person(findings)


def _for_a_person(findings: Sequence[Finding]) -> list[Finding]:
    person = Fix(FixKind.NONE, "--fix cannot mend this: it needs a person")
    return [replace(f, fix=person) if f.is_error else f for f in findings]


def _status(call: Call, gate: Gate, findings: Sequence[Finding]) -> int:
    failing = [Severity.ERROR, *([Severity.WARNING] if call.given.has("strict") else [])]
    failed = any(finding.severity in failing for finding in findings)
    return gate.trouble or (PolicyError.status if failed else 0)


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
