"""Build a set of shims into the `accelpin-shims` wheel. The same set gives the same bytes."""

from __future__ import annotations

import base64
import hashlib
import json
import pprint
import stat
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from accelpin.models.rules import ShimRule
from accelpin.shims.manifest import MANIFEST, PACKAGE, to_manifest
from accelpin.shims.selection import merge_shims

_PAYLOAD = Path(__file__).parent / "payload"
_IMPORT_NAME = "_accelpin_shims"  # the name of the payload in the target
_ZIP_EPOCH = (1980, 1, 1, 0, 0, 0)
_WHEEL = "Wheel-Version: 1.0\nGenerator: accelpin\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel(shims: Iterable[ShimRule], directory: Path) -> Path:
    """Write the wheel into an existing directory, and return its path."""
    ordered = merge_shims((), shims)
    manifest = json.dumps(to_manifest(ordered), indent=1, sort_keys=True)
    files = {
        f"{_IMPORT_NAME}/{path.name}": path.read_text(encoding="utf-8")
        for path in sorted(_PAYLOAD.glob("*.py"))
    }
    files[f"{_IMPORT_NAME}/start.py"] = _start_module(manifest)
    files[f"{PACKAGE}.pth"] = f"import {_IMPORT_NAME}.start\n"

    version = _version(files)
    stem = f"{PACKAGE.replace('-', '_')}-{version}"
    dist_info = f"{stem}.dist-info"
    files[f"{dist_info}/METADATA"] = _metadata(ordered, version)
    files[f"{dist_info}/WHEEL"] = _WHEEL
    files[f"{dist_info}/top_level.txt"] = _top_level(ordered)
    files[f"{dist_info}/{MANIFEST}"] = manifest + "\n"
    files[f"{dist_info}/RECORD"] = _record(files) + f"{dist_info}/RECORD,,\n"

    wheel = directory / f"{stem}-py3-none-any.whl"
    # Not compressed, because the compressed bytes depend on the version of zlib.
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name, _ZIP_EPOCH)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, text)
    return wheel


def _start_module(manifest: str) -> str:
    """Write the shims as Python literals, so that the target's start-up does not import json."""
    shims = pprint.pformat(json.loads(manifest)["shims"], width=100)
    return f"from .hook import install\n\nSHIMS = {shims}\n\ninstall(SHIMS)\n"


def _version(files: Mapping[str, str]) -> str:
    """Derive the version from the contents.

    It must be very low: transformers 5.0 takes it for the version of flash-attn.
    """
    checksum = hashlib.sha256(json.dumps(files).encode()).digest()
    return f"0.0.0.{int.from_bytes(checksum[:4], 'big')}"


def _metadata(shims: Sequence[ShimRule], version: str) -> str:
    requirements = {str(requirement) for shim in shims for requirement in shim.requires}
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {PACKAGE}",
        f"Version: {version}",
        "Summary: Compatibility shims that accelpin built for this environment",
        "Requires-Python: >=3.8",
        *(f"Requires-Dist: {requirement}" for requirement in sorted(requirements)),
        "",
        *(f"- {shim.id}: {shim.reason}" for shim in shims),
    ]
    return "\n".join(lines) + "\n"


def _top_level(shims: Sequence[ShimRule]) -> str:
    """List the packages that the shims stand in for, so that tools can tell who supplies them.

    transformers 5.5 raises KeyError for a `flash_attn` that belongs to no distribution.
    """
    packages = {module for shim in shims for module in shim.adds_modules if "." not in module}
    return "".join(f"{name}\n" for name in (_IMPORT_NAME, *sorted(packages)))


def _record(files: Mapping[str, str]) -> str:
    lines = []
    for name, text in files.items():
        data = text.encode()
        checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={checksum.decode()},{len(data)}\n")
    return "".join(lines)
