"""What `setup` has done for each project of an environment, so that a second run keeps it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from accelpin.models.plan import Repair
from accelpin.models.target import HOME
from accelpin.models.values import frozen

FILE = f"{HOME}/setup.json"  # in the site directory
_FORMAT = 1


@frozen
class SetupRecord:
    digest: str  # of the project's requirements; the repairs hold only while it is the same
    repairs: tuple[Repair, ...] = ()


def read_record(site: Path, project: str) -> SetupRecord | None:
    """Return a project's record. One that cannot be read counts as missing."""
    try:
        entry = _projects(site)[project]
        repairs = [
            Repair(Requirement(item["requirement"]), str(item["reason"]), bool(item["constraint"]))
            for item in entry["repairs"]
        ]
        return SetupRecord(str(entry["digest"]), tuple(repairs))
    except (ValueError, KeyError, TypeError):
        return None


def with_record(site: Path, project: str, record: SetupRecord) -> str:
    """Return the contents of the file with this record for a project."""
    repairs = [
        {
            "requirement": str(repair.requirement),
            "reason": repair.reason,
            "constraint": repair.is_constraint,
        }
        for repair in record.repairs
    ]
    projects = {**_projects(site), project: {"digest": record.digest, "repairs": repairs}}
    return json.dumps({"format": _FORMAT, "projects": projects}, indent=1) + "\n"


def _projects(site: Path) -> dict[str, Any]:
    try:
        document = json.loads((site / FILE).read_bytes())
        return dict(document["projects"]) if document["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
