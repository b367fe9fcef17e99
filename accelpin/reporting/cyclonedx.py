"""The result of `list` as a CycloneDX 1.6 software bill of materials (SBOM).

It has no timestamp, serial number or install location, so equal environments give equal bytes.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from accelpin import __version__
from accelpin.models.files import PUBLIC
from accelpin.models.inventory import Inventory, ListedPackage, PackageOrigin
from accelpin.reporting.install_report import as_json

_ROOT = "python:environment"  # no package can have this name
_ALGORITHMS = {
    "md5": "MD5",
    "sha1": "SHA-1",
    "sha256": "SHA-256",
    "sha384": "SHA-384",
    "sha512": "SHA-512",
}
_URL_PUNCTUATION = "%/:@!$&'()*+,;=[]"

_Object = dict[str, Any]


def cyclonedx_text(inventory: Inventory) -> str:
    """Return the JSON document."""
    packages = inventory.packages
    required = {name for package in packages for name in package.dependencies}
    top_level = [p.name for p in packages if p.requested or p.name not in required]
    properties = [("python", str(inventory.python_version))]
    properties += [("skipped", text) for texts in inventory.skipped.values() for text in texts]
    properties += [("shim", f"{shim.id}: {shim.reason}") for shim in inventory.shims]
    tool = {"type": "application", "name": "accelpin", "version": __version__}
    environment = {
        "type": "application",
        "bom-ref": _ROOT,
        "name": "python-environment",
        "properties": _properties(properties),
    }
    return as_json(
        {
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {"tools": {"components": [tool]}, "component": environment},
            "components": [_component(package) for package in packages],
            "dependencies": [
                {"ref": _ROOT, "dependsOn": top_level},
                *({"ref": package.name, "dependsOn": package.dependencies} for package in packages),
            ],
        }
    )


def _component(package: ListedPackage) -> _Object:
    origin = package.origin
    properties = [
        ("source", origin.source or "unknown"),
        ("installer", package.installer),
        ("accel", package.accel),
        ("commit", origin.commit),
        ("replaced", package.replaced),
        *(("adapted", change) for change in package.adapted),
    ]
    component = {
        "type": "library",
        "bom-ref": package.name,
        "name": package.name,
        "version": str(package.version),
        "purl": _purl(package),
        "hashes": _hashes(origin),
        "licenses": [{"expression": package.license}] if package.license else [],
        "externalReferences": _references(origin),
        "properties": _properties(properties),
    }
    return {key: value for key, value in component.items() if value}


def _purl(package: ListedPackage) -> str:
    """Without a qualifier, a purl means the public project. A vendor's file is another one."""
    origin = package.origin
    purl = f"pkg:pypi/{_escape(package.name)}@{_escape(str(package.version))}"
    if origin.url and origin.vcs and origin.commit:
        return f"{purl}?vcs_url={_escape(f'{origin.vcs}+{origin.url}@{origin.commit}')}"
    if origin.url and origin.source != PUBLIC:
        return f"{purl}?download_url={_escape(origin.downloaded_from or origin.url)}"
    return purl


def _escape(text: str, keep: str = ":/") -> str:
    return quote(text, safe=keep, errors="replace")


def _hashes(origin: PackageOrigin) -> list[_Object]:
    hashes = []
    for algorithm, digest in origin.hashes:
        if algorithm not in _ALGORITHMS:
            continue
        length = 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size
        if re.fullmatch(f"[0-9a-fA-F]{{{length}}}", digest):
            hashes.append({"alg": _ALGORITHMS[algorithm], "content": digest})
    return hashes


def _references(origin: PackageOrigin) -> list[_Object]:
    references: list[_Object] = []
    if origin.url:
        kind = "vcs" if origin.vcs else "distribution"
        references.append({"type": kind, "url": _escape(origin.url, _URL_PUNCTUATION)})
    if origin.downloaded_from:
        url = _escape(origin.downloaded_from, _URL_PUNCTUATION)
        comment = "where `accelpin download` got the file, or the source that it was built from"
        references.append({"type": "distribution", "url": url, "comment": comment})
    return references


def _properties(pairs: Iterable[tuple[str, str | None]]) -> list[_Object]:
    return [{"name": f"accelpin:{name}", "value": value} for name, value in pairs if value]
