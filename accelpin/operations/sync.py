"""Sync: install a lock, and remove what it does not list."""

from __future__ import annotations

import os
from dataclasses import replace

from accelpin.config.options import Options
from accelpin.config.settings import load_layers
from accelpin.inputs.formats import detect_format
from accelpin.inputs.text import read_text
from accelpin.lockfile.output import DEFAULT_PATH
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import COMMAND_LINE, Code, error
from accelpin.models.requirements import Option
from accelpin.operations.install import InstallResult, install
from accelpin.operations.rules import detect_platform
from accelpin.runtime import Runtime

_OTHER_TOOLS_LOCKS = ("uv.lock", "poetry.lock")


def sync(runtime: Runtime, options: Options, path: str | None = None) -> InstallResult:
    """Make the environment match a lock. The vendor's packages are never removed."""
    if path is None:
        path = _default_lock(runtime, options)
        if not os.path.exists(path):
            hint = "name a lock, or create one with `accelpin lock -r requirements.txt`"
            message = f"this directory has no {path}"
            raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint))
    elif os.path.isfile(os.path.join(path, DEFAULT_PATH)):
        path = os.path.join(path, DEFAULT_PATH)  # a directory that `download` has filled
    if not detect_format(path).is_lock:
        read_text(path)  # if the file is missing, that is the error
        hint = f"create one with `accelpin lock -r {path}`, or use `accelpin install -r {path}`"
        raise UsageError(error(Code.INVALID_LOCK, f"{path} is not a lock", hint=hint))
    inputs = replace(options.inputs, files=(Option("requirement", path, COMMAND_LINE),))
    return install(runtime, replace(options, inputs=inputs), exact=True)


def _default_lock(runtime: Runtime, options: Options) -> str:
    """Prefer this platform's own lock, as `lock` names it when there are several."""
    layers = load_layers(options.settings, runtime.environ)
    if not any(os.path.exists(f"pylock.{name}.toml") for name in layers.platforms):
        return _only_lock()
    own = f"pylock.{detect_platform(runtime, layers).name}.toml"
    if os.path.exists(DEFAULT_PATH) and not os.path.exists(own):
        return DEFAULT_PATH
    return own


def _only_lock() -> str:
    others = [name for name in _OTHER_TOOLS_LOCKS if os.path.exists(name)]
    if os.path.exists(DEFAULT_PATH) or not others:
        return DEFAULT_PATH
    if len(others) > 1:
        message = f"this directory has both {' and '.join(others)}"
        raise usage_error(message, f"name one, as in `accelpin sync {others[0]}`")
    return others[0]
