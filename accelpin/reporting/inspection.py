"""The result of `inspect`, as text or JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accelpin.models.findings import join_first
from accelpin.models.urls import redact
from accelpin.policy.evaluator import Check
from accelpin.policy.inspection import Inspection
from accelpin.reporting.install_report import as_json

JSON_FORMAT = 1


def json_text(inspections: Sequence[Inspection]) -> str:
    """Return the JSON document for all the inspected packages."""
    wheels = [
        {
            "name": inspection.name,
            "version": str(inspection.version),
            "place": redact(inspection.location),
            "tags": inspection.tags,
            "fits": inspection.is_compatible,
            "build": inspection.build.title if inspection.build else None,
            "libraries": inspection.library_count,
            "links": inspection.links,
            "accel": inspection.platform,
            "verdict": _verdict(inspection),
            "evidence": _evidence(inspection),
        }
        for inspection in inspections
    ]
    return as_json({"version": JSON_FORMAT, "wheels": wheels})


def text_lines(inspection: Inspection) -> Iterator[str]:
    """Yield the facts about one package, then the verdict and its evidence."""
    yield f"{inspection.name} {inspection.version} ({inspection.location})"
    tags = ", ".join(inspection.tags) or "no tags are recorded"
    if not inspection.is_compatible:
        tags += " (not the target)"
    yield f"  for: {tags}"
    yield f"  build: {inspection.build.title if inspection.build else 'no sign of a platform'}"
    libraries = f"  shared libraries: {inspection.library_count}"
    if inspection.library_count and not inspection.links:
        libraries += "; none links to a GPU or BLAS library"
    yield libraries
    for family, names in inspection.links.items():
        yield f"  {family}: {', '.join(names)}"
    yield f"  verdict on {inspection.platform}: {_verdict(inspection)}"
    for line in _evidence(inspection):
        yield f"    {line}"


def _verdict(inspection: Inspection) -> str:
    if inspection.is_refused:
        return "refused"
    return "warning" if inspection.objections else "accepted"


def _evidence(inspection: Inspection) -> list[str]:
    """Return one line for each check that has an objection."""
    lines = []
    for check in Check:
        objections = [objection for objection in inspection.objections if objection.check is check]
        if not objections:
            continue
        evidence = objections[0].evidence
        if check is Check.METADATA:
            names = [objection.dependency or "" for objection in objections]
            text = f"it requires {join_first(names, 3)}"
        elif evidence:
            doubt = "" if evidence.conclusive else ", probably optional"
            text = f"{evidence.build.title} code{doubt}: {evidence.reason}"
        else:
            text = objections[0].rejection.reason
        lines.append(f"{check.value}: {text}")
    return lines
