"""The result of `list`, as a table or as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from accelpin.models.inventory import Inventory, ListedPackage
from accelpin.models.urls import SafeUrl
from accelpin.reporting.install_report import as_json

JSON_FORMAT = 1
_HEADINGS = ("Package", "Version", "Installer", "Source", "Hash", "URL")
_UNKNOWN = "unknown"
_SHORT_HASH = 12


def table_lines(inventory: Inventory, full_hashes: bool) -> Iterator[str]:
    """Yield one line for each package, and then what was adapted, replaced and shimmed."""
    hash_length = None if full_hashes else _SHORT_HASH
    rows = [_HEADINGS, *(_cells(package, hash_length) for package in inventory.packages)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()

    packages = inventory.packages
    sections = {
        "Adapted": [f"{p.name}: {change}" for p in packages for change in p.adapted],
        "Left out by --adapt": [text for texts in inventory.skipped.values() for text in texts],
        "Replaced by another tool": [
            f"{p.name}: accelpin had installed {p.replaced}" for p in packages if p.replaced
        ],
        "Shims": [f"{shim.id}: {shim.reason}" for shim in inventory.shims],
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", f"{title}:")
            yield from (f"  {line}" for line in lines)


def _cells(package: ListedPackage, hash_length: int | None) -> tuple[str, ...]:
    origin = package.origin
    identity = "-"
    if origin.commit:
        identity = f"commit:{origin.commit[:hash_length]}"
    elif origin.hashes:
        hashes = dict(origin.hashes)
        algorithm = "sha256" if "sha256" in hashes else max(hashes)
        identity = f"{algorithm}:{hashes[algorithm][:hash_length]}"
    url = SafeUrl(origin.url).display if origin.url else "-"
    if origin.editable:
        url += " (editable)"
    if origin.downloaded_from:
        url += f" (downloaded from {SafeUrl(origin.downloaded_from).display})"
    installer = package.installer or _UNKNOWN
    return package.name, str(package.version), installer, origin.source or _UNKNOWN, identity, url


def json_text(inventory: Inventory) -> str:
    """Return the JSON document. docs/list.md describes its keys."""
    skipped = inventory.skipped
    return as_json(
        {
            "version": JSON_FORMAT,
            "python": inventory.python,
            "packages": [_package_json(package) for package in inventory.packages],
            "skipped": [{"name": name, "adapted": skipped[name]} for name in skipped],
            "shims": [{"id": shim.id, "reason": shim.reason} for shim in inventory.shims],
        }
    )


def _package_json(package: ListedPackage) -> dict[str, Any]:
    origin = package.origin
    return {
        "name": package.name,
        "version": str(package.version),
        "location": package.location,
        "installer": package.installer,
        "source": origin.source,
        "url": origin.url,
        "hashes": dict(origin.hashes),
        "commit": origin.commit,
        "editable": origin.editable,
        "downloaded_from": origin.downloaded_from,
        "accel": package.accel,
        "requested": package.requested,
        "dependencies": package.dependencies,
        "adapted": package.adapted,
        "replaced": package.replaced,
    }
