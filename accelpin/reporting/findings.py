"""The findings of `check`, as text, JSON, SARIF 2.1.0 or GitHub annotations."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from accelpin import __version__
from accelpin.models.findings import Finding, Origin, Severity
from accelpin.models.urls import SafeUrl, is_url, redact
from accelpin.reporting.grouping import grouped
from accelpin.reporting.install_report import as_json, finding_json
from accelpin.reporting.text import clean, finding_lines

JSON_FORMAT = 1
_GITHUB_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}

Texts = Mapping[str, Sequence[str]]  # the lines of each file


def text_lines(findings: Sequence[Finding], texts: Texts) -> Iterator[str]:
    """Yield each finding, with the line of the file that it is about."""
    for finding in grouped(merged(findings)):
        yield from finding_lines(finding, _line_at(finding.origin, texts))


def json_text(findings: Sequence[Finding]) -> str:
    """Return the JSON document, which repeats a finding for each platform."""
    listed = [finding_json(finding, finding.accel) for finding in findings]
    return as_json({"version": JSON_FORMAT, "findings": listed})


def github_text(findings: Sequence[Finding]) -> str:
    """Return the workflow commands that GitHub Actions shows as annotations."""
    return "".join(_github_command(finding) for finding in merged(findings))


def sarif_text(findings: Sequence[Finding]) -> str:
    """Return a SARIF log with one run."""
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
            # In SARIF, [text](target) would be a link.
            "message": {"text": _full_message(finding).replace("](", "] (")},
            "locations": [_sarif_location(finding.origin)] if finding.origin else [],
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
    """Merge the findings that differ only in their platform."""
    platforms: dict[Finding, list[str]] = {}
    for finding in findings:
        names = platforms.setdefault(replace(finding, accel=None), [])
        if finding.accel:
            names.append(finding.accel)
    return [
        replace(finding, accel=", ".join(names) or None) for finding, names in platforms.items()
    ]


def _line_at(origin: Origin | None, texts: Texts) -> str | None:
    if origin is None or not origin.line:
        return None
    lines = texts.get(origin.file, ())
    return lines[origin.line - 1] if origin.line <= len(lines) else None


def _full_message(finding: Finding) -> str:
    prefix = f"{finding.accel}: " if finding.accel else ""
    lines = [prefix + finding.message, *finding.details]
    if finding.advice:
        lines.append(f"hint: {finding.advice}")
    return "\n".join(map(clean, lines))


def _github_command(finding: Finding) -> str:
    properties = []
    if origin := finding.origin:
        path = _github_escape(clean(_repository_path(origin.file)), also=":,")
        properties.append(f"file={path}")
        if origin.line:
            properties.append(f"line={origin.line}")
    properties.append(f"title=accelpin {finding.code.value}")
    message = _github_escape(_full_message(finding))
    return f"::{_GITHUB_COMMANDS[finding.severity]} {','.join(properties)}::{message}\n"


def _github_escape(text: str, also: str = "") -> str:
    return text.translate({ord(char): f"%{ord(char):02X}" for char in f"%\r\n{also}"})


def _repository_path(file: str) -> str:
    """A code host expects a path from the root of the checkout, which is where CI runs."""
    if is_url(file):
        return redact(file)
    relative = os.path.relpath(file or ".")
    return os.path.abspath(file) if relative.startswith("..") else relative


def _sarif_location(origin: Origin) -> dict[str, Any]:
    path = _repository_path(origin.file)
    if is_url(path) or os.path.isabs(path):
        uri = SafeUrl.from_location(path).bare.address
    else:
        uri = quote(os.fsencode(path))
    region = {"startLine": origin.line or 1}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
