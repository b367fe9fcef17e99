"""What --adapt has changed in the requirements of an environment. `accelpin list` shows it.

It has a file of its own, because a package that was skipped or kept has no entry in record.json.
"""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from accelpin.filesystem import write
from accelpin.models.findings import Code
from accelpin.models.plan import Plan
from accelpin.models.secrets import Secrets
from accelpin.models.target import HOME
from accelpin.models.values import frozen

_FILE = f"{HOME}/adapted.json"
_FORMAT = 1


@frozen
class Adaptation:
    """The changes to the requirements on one package."""

    version: str | None  # that they led to; None if the package was left out
    changes: tuple[str, ...]


def read_adaptations(site: Path) -> dict[str, Adaptation]:
    """Return the adaptations by package name. A file that cannot be read counts as empty."""
    try:
        document = json.loads((site / _FILE).read_bytes())
        if document["format"] != _FORMAT:
            return {}
        return {
            name: Adaptation(entry["version"], tuple(map(str, entry["changes"])))
            for name, entry in document["packages"].items()
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def write_adaptations(plan: Plan, site: Path, staged_site: Path, secrets: Secrets) -> None:
    """Stage the file as it must be after a plan, unless the plan leaves it as it is."""
    before = read_adaptations(site)
    changing = {step.name for step in plan.steps if step.is_change}
    after = {name: entry for name, entry in before.items() if name not in changing}

    changes: dict[str, list[str]] = {}
    for finding in plan.findings:
        if finding.code is Code.ADAPTED and finding.package:
            text = "; ".join(filter(None, (finding.message, *finding.details)))
            changes.setdefault(finding.package, []).append(secrets.redact(text))
    packages = plan.resolution.packages
    versions: dict[str, str] = {name: str(package.version) for name, package in packages.items()}
    for name, texts in changes.items():
        after[name] = Adaptation(versions.get(name), tuple(dict.fromkeys(texts)))

    if after != before:
        entries = {name: asdict(after[name]) for name in sorted(after)}
        text = json.dumps({"format": _FORMAT, "packages": entries}, indent=1)
        (staged_site / HOME).mkdir(parents=True, exist_ok=True)
        write(staged_site / _FILE, text.encode() + b"\n")
