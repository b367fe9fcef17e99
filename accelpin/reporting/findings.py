"""The findings of `check`: as text, JSON, SARIF 2.1.0 or GitHub annotations."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from accelpin import __version__
from accelpin.models.findings import Finding, Severity
from accelpin.models.urls import SafeUrl, is_url, redact
from accelpin.reporting.grouping import grouped
from accelpin.reporting.install_report import as_json, finding_json
from accelpin.reporting.text import clean, finding_lines

JSON_FORMAT = 1
_GITHUB = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}

Texts = Mapping[str, Sequence[str]]  # the lines of each file


def text_lines(findings: Sequence[Finding], texts: Texts) -> Iterator[str]:
    for finding in grouped(merged(findings)):
        origin = finding.origin
        lines = texts.get(origin.file, ()) if origin else ()
        quoted = lines[origin.line - 1 : origin.line] if origin and origin.line else ()
        yield from finding_lines(finding, next(iter(quoted), None))


def json_text(findings: Sequence[Finding]) -> str:
    listed = [finding_json(finding, finding.accel) for finding in findings]
    return as_json({"version": JSON_FORMAT, "findings": listed})


def github_text(findings: Sequence[Finding]) -> str:
    commands = []
    for finding in merged(findings):
        origin = finding.origin
        properties = {
            "file": _relative(origin.file) if origin else None,
            "line": origin.line if origin else None,
            "title": f"accelpin {finding.code.value}",
        }
        listed = ",".join(
            f"{k}={_escaped(clean(str(v)), ':,')}" for k, v in properties.items() if v
        )
        message = _escaped("\n".join(map(clean, _message(finding))))
        commands.append(f"::{_GITHUB[finding.severity]} {listed}::{message}\n")
    return "".join(commands)


def sarif_text(findings: Sequence[Finding]) -> str:
    findings = merged(findings)
    codes = sorted({finding.code.value for finding in findings})
    rules = [
        {"id": code, "shortDescription": {"text": code.replace("-", " ").capitalize()}}
        for code in codes
    ]
    results = [
        {
            "ruleId": finding.code.value,
            "ruleIndex": codes.index(finding.code.value),
            "level": finding.severity.value,
            # [text](target) would be a link.
            "message": {"text": "\n".join(map(clean, _message(finding))).replace("](", "] (")},
            "locations": list(_locations(finding)),
        }
        for finding in findings
    ]
    driver = {"name": "accelpin", "version": __version__, "rules": rules}
    return as_json(
        {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "results": results}],
        }
    )


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Say once what holds for several platforms."""
    accels: dict[Finding, list[str]] = {}
    for finding in findings:
        accels.setdefault(replace(finding, accel=None), []).extend(filter(None, [finding.accel]))
    return [replace(finding, accel=", ".join(names) or None) for finding, names in accels.items()]


def _message(finding: Finding) -> Iterator[str]:
    yield (f"{finding.accel}: " if finding.accel else "") + finding.message
    yield from finding.details
    if finding.advice:
        yield f"hint: {finding.advice}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(char): f"%{ord(char):02X}" for char in f"%\r\n{also}"})


def _relative(file: str) -> str:
    """A code host knows a file by its path from the checkout's top, where CI runs."""
    if is_url(file):
        return redact(file)
    relative = os.path.relpath(file or ".")
    return os.path.abspath(file) if relative.startswith("..") else relative


def _locations(finding: Finding) -> Iterator[dict[str, Any]]:
    if origin := finding.origin:
        path = _relative(origin.file)
        uri = (
            SafeUrl.from_location(path).bare.address
            if is_url(path) or os.path.isabs(path)
            else quote(os.fsencode(path))
        )
        region = {"startLine": origin.line or 1}
        yield {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
