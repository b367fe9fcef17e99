"""--report: pip's installation report, with the real origins and an `accelpin` key."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from accelpin import __version__
from accelpin.models.findings import Finding
from accelpin.models.metadata import fields_of
from accelpin.models.plan import Action, Plan, PlanStep
from accelpin.models.target import Environment
from accelpin.models.urls import redact

FORMAT = 1
_REPEATED = {
    "classifier", "dynamic", "import_name", "import_namespace", "license_file", "obsoletes_dist",
    "platform", "project_url", "provides_dist", "provides_extra", "requires_dist",
    "requires_external", "supported_platform",
}  # fmt: skip


def report(
    plan: Plan,
    findings: Sequence[Finding],
    origins: Mapping[str, Mapping[str, Any]],
    environment: Environment,
    accel: str,
    markers: Mapping[str, str],
    headers: Mapping[str, str],
    pip_version: str,
) -> str:
    """`origins` holds each incoming package's PEP 610 description; `headers`, its wheel's."""
    resolution = plan.resolution
    install = [
        {
            "download_info": origins[package.name],
            "is_direct": file.direct is not None,
            "is_yanked": file.yanked is not None,
            "requested": package.requested,
            **({"requested_extras": sorted(package.extras)} if package.extras else {}),
            "metadata": {
                "name": package.name,
                "version": str(package.version),
                **_metadata(headers.get(package.name, package.metadata.headers)),
            },
        }
        for package, file in plan.incoming
    ]
    packages = [
        {
            "name": step.name,
            "action": step.action.value,
            "version": str(step.package.version) if step.package else None,
            "previous_version": str(step.old.version) if step.old else None,
            "source": _source(step),
            "standing": member.provenance.value
            if (member := environment.stack.get(step.name))
            else None,
        }
        for step in plan.steps
    ]
    document = {
        "version": "1",
        "pip_version": pip_version,
        "install": install,
        "environment": dict(markers),
        "accelpin": {
            "version": FORMAT,
            "accelpin_version": __version__,
            "accel": accel,
            "sdk": resolution.sdk,
            "row": resolution.row.id if resolution.row else None,
            "packages": packages,
            "findings": [finding_json(finding, accel) for finding in findings],
        },
    }
    return as_json(document)


def as_json(document: object) -> str:
    """Serialise. A CI runner would obey `##[` wherever it stands in a log."""
    return json.dumps(document, indent=2).replace("##", "#\\u0023") + "\n"


def finding_json(finding: Finding, accel: str | None) -> dict[str, Any]:
    origin = finding.origin
    return {
        "code": finding.code.value,
        "severity": finding.severity.value,
        "file": redact(origin.file) if origin else None,
        "line": origin.line if origin else None,
        "package": finding.package,
        "accel": accel,
        "message": redact("\n".join((finding.message, *finding.details))),
        "hint": redact(finding.advice) if finding.advice else None,
    }


def _source(step: PlanStep) -> str | None:
    if step.action is not Action.KEEP and step.package and step.package.file:
        return step.package.file.source
    return step.old.record.source if step.old and step.old.record else None


def _metadata(headers: str) -> dict[str, Any]:
    """The JSON form of core metadata (PEP 566)."""
    fields: dict[str, Any] = {}
    for header, values in fields_of(headers).items():
        key, value = header.replace("-", "_"), values[-1]
        if key in _REPEATED:
            fields[key] = list(map(redact, values)) if key == "requires_dist" else values
        elif key == "keywords":
            fields[key] = [word.strip() for word in value.split("," if "," in value else None)]
        else:
            fields[key] = value
    return fields
