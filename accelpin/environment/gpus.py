"""Detect the models of this machine's GPUs, for a vendor that packages kernels by model."""

from __future__ import annotations

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelpin.models.rules import KernelRule


def detect_gpus(rule: KernelRule, environ: Mapping[str, str]) -> tuple[str, ...]:
    """Return the name of each model, from the rule's variable or else from the driver's files."""
    if override := environ.get(rule.variable):
        found: list[Sequence[str]] = [override.strip().split(".")]
    else:
        found = []
        for path in sorted(glob.glob(rule.path)):
            match = rule.pattern.search(_read_text(path)) if rule.pattern else None
            if match:
                found.append(match.groups())
    names = (_name_of(rule, numbers) for numbers in found)
    return tuple(dict.fromkeys(filter(None, names)))


def _name_of(rule: KernelRule, numbers: Sequence[str]) -> str | None:
    try:
        return rule.model.format(*map(int, numbers))
    except (AttributeError, LookupError, TypeError, ValueError):
        return None  # the resolver warns that no GPU was detected


def _read_text(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""  # a container may not read the files of the GPUs that it was not given
