"""From several --platform and --python-version values to one set of options for each target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product

from accelpin.environment.cross_target import with_target_options
from accelpin.lockfile.markers import environment_of
from accelpin.models.errors import usage_error
from accelpin.models.lock import LockMetadata
from accelpin.models.target import TargetPython

TargetOptions = Mapping[str, tuple[str, ...]]  # --platform and the like, by name

# Each option that a setting can stand for.
TARGET_SETTINGS = {"platform": "lock-platform", "python-version": "lock-python-version"}
MAX_TARGETS = 64  # in one lock
_ABIS_OF_ANY_PYTHON = ("abi3", "none")


def each_target(interpreter: TargetPython, options: TargetOptions) -> list[TargetOptions]:
    """Return the options for each machine with each Python. Raises UsageError.

    As in pip, several tags for one machine describe one target. The order of the values on the
    command line does not matter.
    """
    machines = _machines(interpreter, options.get("platform", ()))
    pythons = _pythons(interpreter, options.get("python-version", ()))
    if len(pythons) > 1 and not set(options.get("abi", ())) <= set(_ABIS_OF_ANY_PYTHON):
        message = "--abi cannot apply to several versions of Python"
        raise usage_error(message, "remove --abi, or write one lock for each version with -o")
    if len(machines) * len(pythons) > MAX_TARGETS:
        message = f"one lock can have at most {MAX_TARGETS} targets"
        raise usage_error(message, "give fewer machines or versions of Python")
    targets: list[TargetOptions] = []
    for tags, python in product(machines, pythons):
        target = {**options, "platform": tags, "python-version": python}
        targets.append({name: values for name, values in target.items() if values})
    return targets


def locked_targets(targets: Sequence[LockMetadata]) -> TargetOptions:
    """Return the options that give a lock's targets again."""
    options: dict[str, tuple[str, ...]] = {}
    for target in targets:
        for name, values in target.target.items():
            if name == "python-version":
                values = values[-1:]  # accelpin 0.1.0 recorded them all, and used the last
            options[name] = tuple(dict.fromkeys((*options.get(name, ()), *values)))
    return options


def _machines(interpreter: TargetPython, tags: Sequence[str]) -> list[tuple[str, ...]]:
    by_machine: dict[str, list[str]] = {}
    for tag in dict.fromkeys(tags):
        target = with_target_options(interpreter, {"platform": [tag]})
        by_machine.setdefault(environment_of(target.markers), []).append(tag)
    return [tuple(by_machine[machine]) for machine in sorted(by_machine)] or [()]


def _pythons(interpreter: TargetPython, texts: Sequence[str]) -> list[tuple[str, ...]]:
    by_series: dict[tuple[int, ...], tuple[object, str]] = {}
    for text in texts:
        version = with_target_options(interpreter, {"python-version": [text]}).version
        first_version, first_text = by_series.setdefault(version.release[:2], (version, text))
        if first_version != version:
            message = f"one lock cannot be for both Python {first_text} and Python {text}"
            raise usage_error(message, "give the older one; its lock fits the later releases too")
    return [(by_series[series][1],) for series in sorted(by_series)] or [()]
