"""--report: pip's installation report, with the original URLs and an `accelpin` key."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from accelpin import __version__
from accelpin.models.files import IndexFile
from accelpin.models.findings import Finding
from accelpin.models.metadata import fields_of
from accelpin.models.plan import Action, Plan, PlanStep, ResolvedPackage
from accelpin.models.target import Environment
from accelpin.models.urls import redact

FORMAT = 1
_MULTIPLE_USE_FIELDS = {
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
    """Return the report as JSON.

    For each package to install, `origins` has its PEP 610 data and `headers` its wheel's metadata.
    """
    resolution = plan.resolution
    install = [
        _install_item(
            package,
            file,
            download_info=origins[package.name],
            headers=headers.get(package.name, package.metadata.headers),
        )
        for package, file in plan.incoming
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
            "packages": [_step_json(step, environment) for step in plan.steps],
            "findings": [finding_json(finding, accel) for finding in findings],
        },
    }
    return as_json(document)


def as_json(document: object) -> str:
    """Return JSON text. `##` is escaped: a CI runner treats `##[` in a log as a command."""
    return json.dumps(document, indent=2).replace("##", "#\\u0023") + "\n"


def finding_json(finding: Finding, accel: str | None) -> dict[str, Any]:
    """Return a finding in the form that every JSON output uses."""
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


def _install_item(
    package: ResolvedPackage, file: IndexFile, *, download_info: Mapping[str, Any], headers: str
) -> dict[str, Any]:
    item: dict[str, Any] = {
        "download_info": download_info,
        "is_direct": file.direct is not None,
        "is_yanked": file.yanked is not None,
        "requested": package.requested,
    }
    if package.extras:
        item["requested_extras"] = sorted(package.extras)
    item["metadata"] = {
        "name": package.name,
        "version": str(package.version),
        **_metadata_json(headers),
    }
    return item


def _step_json(step: PlanStep, environment: Environment) -> dict[str, Any]:
    member = environment.stack.get(step.name)
    return {
        "name": step.name,
        "action": step.action.value,
        "version": str(step.package.version) if step.package else None,
        "previous_version": str(step.old.version) if step.old else None,
        "source": _source(step),
        "standing": member.provenance.value if member else None,
    }


def _source(step: PlanStep) -> str | None:
    if step.action is not Action.KEEP and step.package and step.package.file:
        return step.package.file.source
    return step.old.record.source if step.old and step.old.record else None


def _metadata_json(headers: str) -> dict[str, Any]:
    """Convert core metadata to its JSON form (PEP 566)."""
    fields: dict[str, Any] = {}
    for header, values in fields_of(headers).items():
        key = header.replace("-", "_")
        if key == "requires_dist":
            fields[key] = [redact(value) for value in values]
        elif key in _MULTIPLE_USE_FIELDS:
            fields[key] = values
        elif key == "keywords":
            separator = "," if "," in values[-1] else None
            fields[key] = [keyword.strip() for keyword in values[-1].split(separator)]
        else:
            fields[key] = values[-1]
    return fields
