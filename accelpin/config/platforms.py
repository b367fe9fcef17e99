"""Which platform and SDK a run is for."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from accelpin.config.layers import Layers
from accelpin.environment.hardware import Machine
from accelpin.models.errors import PolicyError, UsageError
from accelpin.models.findings import Code, Origin, error, suggest
from accelpin.models.lock import Lock
from accelpin.models.rules import Platform, SdkOrigin
from accelpin.models.target import InstalledPackage
from accelpin.policy.rules import Policy
from accelpin.policy.versions import nearest_sdk, same_sdk


def stated_platforms(layers: Layers, families: bool = False) -> list[tuple[str, str]]:
    """Return each platform that was stated, and where. A family NAME is all called NAME-*."""
    stated, where = layers.setting("accel") or ((), "")
    names = []
    for name in stated:
        family = [
            p for p in layers.platforms if p.startswith(f"{name}-") and name not in layers.platforms
        ]
        if family and not families:
            hint = f"choose from {', '.join(family)}"
            raise UsageError(error(Code.USAGE, f"{where}: say which of {name}", hint=hint))
        names += family or [name]
    for name in (*names, *filter(None, layers.table("sdk"))):
        if name not in layers.platforms:
            message = f"{where if name in names else 'sdk'}: there is no platform named {name!r}"
            raise UsageError(error(Code.USAGE, message, hint=suggest(name, layers.platforms)))
    return [(name, where) for name in dict.fromkeys(names)]


def each_platform(layers: Layers, machine: Machine | None = None) -> list[Platform]:
    """Return the stated platforms, for a command that takes several."""
    platforms = [with_sdk(layers, *stated, machine) for stated in stated_platforms(layers)]
    sharing = [p.name for p in platforms if p.sdk and p.sdk == layers.table("sdk").get("")]
    if len(sharing) > 1:
        hint = " ".join(f"--sdk {name}=VERSION" for name in sharing)
        message = f"one SDK release cannot serve {' and '.join(sharing)}"
        raise UsageError(error(Code.USAGE, message, hint=f"give each its own: {hint}"))
    return platforms


def choose_platform(
    layers: Layers,
    machine: Machine | None,
    installed: Callable[[], Mapping[Any, InstalledPackage]] = dict,
    lock: Lock | None = None,
) -> Platform:
    """Take the stated platform, else the machine's, else the installed stack's, else a lock's.

    There is no `machine` to look at when the target is another one.
    """
    stated, terms = dict(stated_platforms(layers, families=True)), lock.metadata if lock else None
    found = next(iter(stated.items())) if len(stated) == 1 else None
    if found is None and machine:
        packages = installed()
        labels = {name: package.version.local for name, package in packages.items()}
        expected = terms.accel if terms else _recorded_platform(layers, packages)
        names = stated or [name for name in layers.platforms if not layers.is_channel(name)]
        found = machine.platform(list(map(layers.rules, names)), labels, expected)
        if found and expected and not stated and expected in layers.kin(found[0]):
            found = expected, found[1]
        elif found is None and not terms and expected and expected in (stated or layers.platforms):
            found = expected, "accelpin installed the stack for it"
    if lock and terms:
        if terms.accel not in layers.platforms or (found and found[0] != terms.accel):
            other = f"not {found[0]} ({found[1]})" if found else "which no rule here defines"
            message = f"this lock is for {terms.accel}, {other}"
            hint = f"use a lock for this platform; or pass --accel {terms.accel} if that is right"
            raise PolicyError(
                error(Code.LOCK_MISMATCH, message, origin=Origin(lock.file), hint=hint)
            )
        return with_sdk(layers, *(found or (terms.accel, lock.file)), machine, terms.sdk, lock.file)
    fallback = [name for name in stated or layers.platforms if layers.signs(name).fallback]
    if found is None and not (machine and fallback):
        message = (
            "this machine shows none of these platforms" if machine else "cannot tell the platform"
        )
        hint = f"pass --accel with one of {', '.join(stated)}" if stated else "pass --accel NAME"
        raise UsageError(error(Code.AMBIGUOUS_PLATFORM, message, hint=hint))
    return with_sdk(layers, *(found or (fallback[0], "no accelerator found")), machine)


def _recorded_platform(layers: Layers, packages: Mapping[Any, InstalledPackage]) -> str | None:
    """Return the platform for which accelpin installed a stack that is still there."""
    for package in packages.values():
        accel = package.record.accel if package.record and package.record.row else None
        if accel and accel in layers.platforms and not layers.signs(accel).fallback:
            return accel
    return None


def with_installed_sdk(
    layers: Layers, platform: Platform, packages: Mapping[Any, InstalledPackage]
) -> Platform:
    """Where nothing else names the SDK, the label of the installed anchor does."""
    rules = layers.rules(platform.name)
    anchor = packages.get(rules.stack.anchor) if platform.sdk_origin is SdkOrigin.DEFAULT else None
    sdk = Policy(rules, {}).sdk_of(anchor.name, anchor.version) if anchor else None
    if sdk is None:
        return platform
    reason = "the installed stack's label"
    return replace(platform, sdk=sdk, sdk_reason=reason, sdk_origin=SdkOrigin.INSTALLED)


def with_sdk(
    layers: Layers,
    name: str,
    reason: str,
    machine: Machine | None,
    locked: str | None = None,
    lock_file: str = "",
) -> Platform:
    """Add the SDK: the stated one, else the machine's, else a lock's, else the default."""
    rules = layers.rules(name)
    found = layers.sdk(name) or (machine.sdk(rules) if machine else None)
    default = (locked, lock_file) if locked else (rules.stack.default_sdk, "the default")
    sdk, why = found or default
    if sdk is not None and not re.fullmatch(r"[A-Za-z]*\d[\w.+-]*", sdk):
        message, hint = f"{why}: {sdk!r} is not an SDK release", "give one such as 5.2.0"
        raise UsageError(error(Code.USAGE, message, hint=hint))
    nearest = nearest_sdk(sdk, (s for row in rules.rows for s in row.sdk)) if sdk else None
    if sdk and nearest and rules.stack.nearest_sdk and not same_sdk(sdk, nearest):
        sdk, why = nearest, f"the nearest to {sdk}, from {why}"
    has_sdks = any(row.sdk for row in rules.rows) or any(
        binding.sdk_label for binding in rules.pinned
    )
    origin = SdkOrigin.FOUND if found or locked else SdkOrigin.DEFAULT
    return Platform(name, reason, sdk if has_sdks else None, why, origin)
