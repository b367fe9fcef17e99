"""The options that `guard` and `run` pass to each install, as command-line words."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from accelpin.config.arguments import Arguments
from accelpin.config.commands import COMMANDS
from accelpin.config.layers import Layers
from accelpin.config.option_table import OUTPUT
from accelpin.models.files import PUBLIC
from accelpin.models.findings import COMMAND_LINE
from accelpin.models.requirements import Option
from accelpin.models.rules import Platform, SdkOrigin
from accelpin.models.urls import is_url

_PATHS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "source",
    "rules",
    "cache-dir",
    "cert",
    "client-cert",
)
_SWITCHES = {spec.name for spec in COMMANDS["guard"].specs if not spec.value}
_NOT_STORED = ("python", *(spec.name for spec in OUTPUT))


def added_to_stored(stored_words: Sequence[str], given: Arguments) -> Arguments:
    """Start from the guard's stored options, unless another platform is given."""
    stored = []
    for word in stored_words:
        name, _, value = word.removeprefix("--").partition("=")
        stored.append(Option(name, value, COMMAND_LINE))
    stored_accel = Arguments(stored).last("accel")
    if stored_accel and given.last("accel") not in (None, stored_accel):
        return given
    replaced = set(map(_key, given.options))
    kept = [
        option
        for option in stored
        if _key(option) not in replaced and (option.name != "rules" or os.path.exists(option.value))
    ]
    return Arguments([*kept, *given.options], given.positional)


def words_to_store(given: Arguments, layers: Layers, platform: Platform) -> list[str]:
    """An install may start in any directory, and after the stack that told the platform is gone."""
    implied = {}
    # A machine that shows no accelerator may be an image build, which will run on one.
    if not layers.detect_rule(platform.name).fallback:
        implied["accel"] = platform.name
    if platform.sdk and platform.sdk_origin is SdkOrigin.INSTALLED:
        implied["sdk"] = platform.sdk
    if layers.project_file:
        implied["rules"] = layers.project_file
    added = [
        Option(name, value, COMMAND_LINE) for name, value in implied.items() if not given.has(name)
    ]
    return _words([*given.options, *added])


def _key(option: Option) -> tuple[str, str]:
    """Each source has its own --source, which replaces only that one."""
    source = option.value.partition("=")[0] if option.name == "source" else ""
    return option.name, source


def _words(options: Iterable[Option]) -> list[str]:
    words = []
    for option in options:
        if option.name in _NOT_STORED:
            continue
        if option.name in _SWITCHES:
            words.append(f"--{option.name}")
            continue
        prefix = ""
        value = option.value
        if option.name == "source":
            source, _, value = value.partition("=")
            prefix = f"{source}="
        if value and option.name in _PATHS and not is_url(value) and value != PUBLIC:
            value = os.path.abspath(os.path.expanduser(value))
        words.append(f"--{option.name}={prefix}{value}")
    return words
