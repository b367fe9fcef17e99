"""Choose the platform and the SDK version of a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from accelpin.config.layers import Layers
from accelpin.environment.hardware import Machine
from accelpin.models.errors import PolicyError, UsageError, usage_error
from accelpin.models.findings import Code, Origin, error, suggest
from accelpin.models.lock import Lock
from accelpin.models.rules import Platform, Rules, SdkOrigin
from accelpin.models.target import InstalledPackage, RememberedPlatform
from accelpin.policy.rules import Policy
from accelpin.policy.sdks import Sdks
from accelpin.policy.versions import same_sdk

_Choice = tuple[str, str]  # a platform's name, and why it was chosen
_Installed = Mapping[Any, InstalledPackage]


def each_platform(layers: Layers, machine: Machine | None = None) -> list[Platform]:
    """Return the platforms in the `accel` setting, for a command that takes several."""
    platforms = [
        with_sdk(layers, name, where, machine=machine)
        for name, where in _given_platforms(layers, expand_prefixes=False).items()
    ]
    shared_sdk = layers.table("sdk").get("")  # given without a platform
    sharing = [platform.name for platform in platforms if shared_sdk and platform.sdk == shared_sdk]
    if len(sharing) > 1:
        options = " ".join(f"--sdk {name}=VERSION" for name in sharing)
        message = f"one SDK version cannot apply to {' and '.join(sharing)}"
        raise usage_error(message, f"give one for each platform: {options}")
    return platforms


def choose_platform(
    layers: Layers,
    machine: Machine | None,
    installed: Callable[[], Mapping[Any, InstalledPackage]] = dict,
    lock: Lock | None = None,
    remembered: Sequence[RememberedPlatform] = (),
) -> Platform:
    """Return the platform: the given one, else the remembered one, else a detected one.

    It is detected from the machine, else from the installed stack, else from the lock.
    `machine` is None if the target is another machine.
    """
    given = _given_platforms(layers, expand_prefixes=True)
    metadata = lock.metadata if lock else None
    locked = metadata.accel if metadata else None
    choice: _Choice | None = None
    if len(given) == 1:
        (choice,) = given.items()
    elif machine:
        choice = _recall(layers, machine, remembered, given=list(given), locked=locked)
        if choice is None:
            packages = installed()
            choice = _detect(layers, machine, packages=packages, given=list(given), locked=locked)
        if choice is None and locked is None and not given:
            _check_is_defined(layers, remembered)

    if lock and metadata:
        _check_lock_platform(layers, choice, locked=metadata.accel, lock_file=lock.file)
        name, reason = choice or (metadata.accel, lock.file)
        platform = with_sdk(
            layers, name, reason, machine=machine, locked=metadata.sdk, lock_file=lock.file
        )
    else:
        name, reason = choice or _fallback(layers, machine, list(given))
        platform = with_sdk(layers, name, reason, machine=machine)
    return _with_remembered_sdk(layers, platform, remembered) if machine else platform


def with_sdk(
    layers: Layers,
    name: str,
    reason: str,
    machine: Machine | None,
    locked: str | None = None,
    lock_file: str = "",
) -> Platform:
    """Return a platform with the given SDK, else the machine's, the lock's, or the default."""
    rules = layers.rules(name)
    found = layers.sdk(name)
    if found is None and machine:
        found = machine.sdk(rules)
    if found is None and locked:
        found = locked, lock_file
    sdk, sdk_reason = found or (rules.stack.default_sdk, "the default")
    if sdk is not None and not _is_sdk_version(sdk):
        message = f"{sdk_reason}: {sdk!r} is not an SDK version"
        raise usage_error(message, "give a version such as 5.2.0")
    if sdk and layers.sdk(name) is None:
        nearest = Sdks(rules).listed_as(sdk)  # a detected 6.4.1 is 6.4
        if nearest and not same_sdk(sdk, nearest):
            sdk_reason = f"the nearest to {sdk}, from {sdk_reason}"
            sdk = nearest
    return Platform(
        name,
        reason,
        sdk=sdk if _depends_on_sdk(rules) else None,
        sdk_reason=sdk_reason,
        sdk_origin=SdkOrigin.FOUND if found else SdkOrigin.DEFAULT,
    )


def with_installed_sdk(
    layers: Layers, platform: Platform, packages: Mapping[Any, InstalledPackage]
) -> Platform:
    """If no SDK is known yet, take it from the label of the installed anchor (torch)."""
    if platform.sdk_origin is not SdkOrigin.DEFAULT:
        return platform
    rules = layers.rules(platform.name)
    anchor = packages.get(rules.stack.anchor)
    if anchor is None:
        return platform
    sdk = Policy(rules, {}).sdk_of(anchor.name, anchor.version)
    if sdk is None:
        return platform
    reason = f"the label of the installed {anchor.name}"
    return replace(platform, sdk=sdk, sdk_reason=reason, sdk_origin=SdkOrigin.INSTALLED)


def _with_remembered_sdk(
    layers: Layers, platform: Platform, remembered: Sequence[RememberedPlatform]
) -> Platform:
    """If no SDK was given or detected, take the one that the environment remembers."""
    if platform.sdk_origin is SdkOrigin.FOUND or not _depends_on_sdk(layers.rules(platform.name)):
        return platform
    for memory in remembered:
        if memory.name in layers.same_hardware(platform.name) and _is_sdk_version(memory.sdk or ""):
            return replace(
                platform, sdk=memory.sdk, sdk_reason=memory.reason, sdk_origin=SdkOrigin.INSTALLED
            )
    return platform


def _is_sdk_version(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z]*\d[\w.+-]*", text) is not None


def _given_platforms(layers: Layers, expand_prefixes: bool) -> dict[str, str]:
    """Return each platform in the `accel` setting, with where that was given.

    With `expand_prefixes`, a name such as flagos means all the platforms called flagos-*.
    """
    given, where = layers.listed_platforms()
    names = []
    for name in given:
        prefixed = [other for other in layers.platforms if other.startswith(f"{name}-")]
        if name in layers.platforms or not prefixed:
            names.append(name)
        elif expand_prefixes:
            names += prefixed
        else:
            message = f"{where}: {name} matches several platforms"
            raise usage_error(message, f"choose from {', '.join(prefixed)}")
    for name in names:
        _check_exists(layers, name, where)
    for name in layers.table("sdk"):
        if name:
            _check_exists(layers, name, "sdk")
    return dict.fromkeys(names, where)


def _check_exists(layers: Layers, name: str, where: str) -> None:
    if name not in layers.platforms:
        message = f"{where}: there is no platform named {name!r}"
        raise usage_error(message, suggest(name, layers.platforms))


def _recall(
    layers: Layers,
    machine: Machine,
    remembered: Sequence[RememberedPlatform],
    *,
    given: list[str],
    locked: str | None,
) -> _Choice | None:
    """Return the accelerator that the environment remembers, whatever this machine has."""
    for memory in remembered:
        if memory.name not in (given or layers.platforms):
            continue
        detect = layers.detect_rule(memory.name)
        if detect.fallback:
            continue
        reason = machine.evidence(detect) or memory.reason
        if locked and not given and locked in layers.same_hardware(memory.name):
            return locked, reason
        return memory.name, reason
    return None


def _check_is_defined(layers: Layers, remembered: Sequence[RememberedPlatform]) -> None:
    """A platform may come from a project's rule file, which a run elsewhere does not read."""
    for memory in remembered:
        if memory.name not in layers.platforms:
            message = (
                f"this environment is for {memory.name} ({memory.reason}), "
                "but the rules here have no platform of that name"
            )
            hint = "pass --rules with the file that defines it, or pass --accel NAME"
            raise UsageError(error(Code.AMBIGUOUS_PLATFORM, message, hint=hint))


def _detect(
    layers: Layers, machine: Machine, *, packages: _Installed, given: list[str], locked: str | None
) -> _Choice | None:
    """Detect one of the `given` platforms, or else any. `locked` is the platform of a lock."""
    labels = {name: package.version.local for name, package in packages.items()}
    expected = locked if locked is not None else _recorded_platform(layers, packages)
    candidates = given or [name for name in layers.platforms if not layers.extends_another(name)]
    detected = machine.platform([layers.rules(name) for name in candidates], labels, expected)
    if not expected:
        return detected
    if detected:
        name, reason = detected
        # The machine cannot tell apart the platforms for one kind of hardware.
        if not given and expected in layers.same_hardware(name):
            return expected, reason
    elif locked is None and expected in (given or layers.platforms):
        return expected, "accelpin installed the vendor packages for it"
    return detected


def _recorded_platform(layers: Layers, packages: _Installed) -> str | None:
    """Return the accelerator for which accelpin installed a row that is still installed.

    This is for a record without a remembered platform, as accelpin 0.1.0 wrote it.
    """
    for package in packages.values():
        record = package.record
        if record is None or not record.row or record.accel not in layers.platforms:
            continue
        if not layers.detect_rule(record.accel).fallback:
            return record.accel
    return None


def _check_lock_platform(
    layers: Layers, choice: _Choice | None, *, locked: str, lock_file: str
) -> None:
    if choice and choice[0] != locked:
        name, reason = choice
        message = f"this lock is for {locked}, not {name} ({reason})"
    elif locked not in layers.platforms:
        message = f"this lock is for {locked}, which no rule here defines"
    else:
        return
    hint = f"use a lock for this platform; or pass --accel {locked} if that is right"
    raise PolicyError(error(Code.LOCK_MISMATCH, message, origin=Origin(lock_file), hint=hint))


def _fallback(layers: Layers, machine: Machine | None, given: list[str]) -> _Choice:
    """Return the platform for a machine without an accelerator. Raises UsageError if none fits."""
    message = "cannot detect the platform of another machine"
    if machine:
        for name in given or layers.platforms:
            if layers.detect_rule(name).fallback:
                return name, "no accelerator found"
        message = "none of these platforms was detected on this machine"
    hint = f"pass --accel with one of {', '.join(given)}" if given else "pass --accel NAME"
    raise UsageError(error(Code.AMBIGUOUS_PLATFORM, message, hint=hint))


def _depends_on_sdk(rules: Rules) -> bool:
    return any(row.sdk for row in rules.rows) or any(binding.sdk_label for binding in rules.pinned)
