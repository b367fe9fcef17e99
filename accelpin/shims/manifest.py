"""The list of shims in the metadata of the `accelpin-shims` package."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.rules import ShimRule

PACKAGE = canonicalize_name("accelpin-shims")
MANIFEST = "shims.json"  # in the dist-info directory
FORMAT = 1


def to_manifest(shims: Iterable[ShimRule]) -> dict[str, Any]:
    """Return the shims as JSON data. It holds enough to build them again without the rules."""
    entries = [
        {
            "id": shim.id,
            "reason": shim.reason,
            "advice": shim.advice,
            "adds-modules": shim.adds_modules,
            "adds-names": shim.adds_names,
            "import-module": shim.import_module,
            "after-import": shim.after_import,
            "wait-for": list(shim.wait_for),
            "requires": [str(requirement) for requirement in shim.requires],
        }
        for shim in shims
    ]
    return {"format": FORMAT, "shims": entries}


def read_installed_shims(dist_info: Path) -> tuple[ShimRule, ...]:
    """Read the shims from the dist-info directory of `accelpin-shims`. Raises UsageError."""
    path = dist_info / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] == FORMAT:
            return tuple(_from_entry(entry, path) for entry in manifest["shims"])
        cause = f"it has format {manifest['format']}, but this accelpin reads format {FORMAT}"
    except OSError as exc:
        cause = str(exc.strerror)
    except (ValueError, KeyError, TypeError):
        cause = "the file is damaged"
    message = f"cannot read the installed shims from {path}: {cause}"
    hint = f"run `accelpin uninstall {PACKAGE}`, then install the shims again"
    raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint))


def _from_entry(entry: dict[str, Any], path: Path) -> ShimRule:
    return ShimRule(
        id=str(entry["id"]),
        file=str(path),
        reason=str(entry["reason"]),
        advice=str(entry["advice"]),
        adds_modules=dict(entry["adds-modules"]),
        adds_names=dict(entry["adds-names"]),
        import_module=str(entry["import-module"]),
        after_import=str(entry["after-import"]),
        wait_for=tuple(entry["wait-for"]),
        requires=tuple(Requirement(text) for text in entry["requires"]),
    )
