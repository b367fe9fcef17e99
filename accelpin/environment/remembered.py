"""The platform and SDK that an environment remembers, from its guard or from an earlier install."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accelpin.environment.installed import read_json
from accelpin.models.target import HOME, RECORD_FILE, RememberedPlatform

_GUARD_HOOK = "accelpin-guard.pth"
_GUARD_SETTINGS = f"{HOME}/guard.json"


def remembered_platforms(search_path: Iterable[Path]) -> list[RememberedPlatform]:
    """Return what each directory remembers, in the order of precedence."""
    found: list[RememberedPlatform] = []
    for site in search_path:
        if (site / HOME).is_dir():
            found += filter(None, (_from_guard(site), recorded_platform(site)))
    return found


def recorded_platform(site: Path) -> RememberedPlatform | None:
    """Return the platform that accelpin's record has for one site directory."""
    table = (read_json(site / RECORD_FILE) or {}).get("platform")
    if not isinstance(table, dict):
        return None
    return _platform(table.get("accel"), table.get("sdk"), "recorded by an earlier install")


def _from_guard(site: Path) -> RememberedPlatform | None:
    """A damaged file counts as empty here. `doctor` and the guard itself report it."""
    if not (site / _GUARD_HOOK).exists():
        return None
    words = (read_json(site / _GUARD_SETTINGS) or {}).get("options")
    if not isinstance(words, list):
        return None
    options = {}
    for word in words:
        # "--sdk=musa=5.2.0" gives the key "--sdk=musa".
        name, _, value = str(word).rpartition("=")
        options[name] = value
    accel = options.get("--accel")
    sdk = options.get(f"--sdk={accel}") or options.get("--sdk")
    return _platform(accel, sdk, "from the environment's guard")


def _platform(accel: Any, sdk: Any, reason: str) -> RememberedPlatform | None:
    if not accel or not isinstance(accel, str):
        return None
    return RememberedPlatform(accel, sdk if sdk and isinstance(sdk, str) else None, reason)
