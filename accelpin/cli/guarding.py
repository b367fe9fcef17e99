"""The options that `guard` and `run` hand to each install."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from accelpin.cli.call import Call
from accelpin.cli.context import Context
from accelpin.config.pip_options import OUTPUT, Given
from accelpin.config.platforms import BY_LABEL, load_layers
from accelpin.environment.interpreter import find_target
from accelpin.guard import install as placing
from accelpin.models.errors import UsageError
from accelpin.models.files import PUBLIC
from accelpin.models.findings import COMMAND_LINE
from accelpin.models.requirements import Option
from accelpin.models.urls import is_url

_INDEXES = ("index-url", "extra-index-url", "find-links")
_PATHS = (*_INDEXES, "source", "rules", "cache-dir", "cert", "client-cert")


def after_guard(call: Call) -> Call:
    """Start from the options that the guard has already, unless the platform differs."""
    target = find_target(load_layers(call.given, call.environ).setting("python"), call.environ)
    earlier: list[Option] = []
    with contextlib.suppress(UsageError):  # `guard on` mends a damaged file
        guard = placing.status(target.site)
        words = (
            word.removeprefix("--").partition("=") for word in (guard.options if guard else ())
        )
        earlier = [Option(name, value, COMMAND_LINE) for name, _, value in words]
    was, now = Given(earlier).last("accel"), call.given.last("accel")
    if was and now and was != now:
        return call
    restated = set(map(_key, call.given.options))
    kept = [
        o
        for o in earlier
        if _key(o) not in restated and (o.name != "rules" or os.path.exists(o.value))
    ]
    return replace(call, given=Given([*kept, *call.given.options]))


def _key(option: Option) -> tuple[str, str]:
    return option.name, option.value.partition("=")[0] if option.name == "source" else ""


def remembered(call: Call, context: Context) -> list[str]:
    """An install may start in any folder, and after the stack that told the platform has gone."""
    return [*_words(call.given.options), *_words(list(_implied(call.given, context)))]


def _implied(given: Given, context: Context) -> Iterator[Option]:
    layers, platform = context.layers, context.platform
    # A machine that shows no accelerator may be an image build, which will run on one.
    if not given.all("accel") and not layers.signs(platform.name).fallback:
        yield Option("accel", platform.name, COMMAND_LINE)
    if not given.all("sdk") and platform.sdk and platform.sdk_reason == BY_LABEL:
        yield Option("sdk", platform.sdk, COMMAND_LINE)
    if not given.all("rules") and layers.project_file:
        yield Option("rules", layers.project_file, COMMAND_LINE)


def _words(options: Sequence[Option]) -> Iterator[str]:
    for option in options:
        if option.name == "python" or any(option.name in spec.names for spec in OUTPUT):
            continue
        name, equals, value = (
            option.value.partition("=") if option.name == "source" else ("", "", option.value)
        )
        if option.name in _PATHS and not is_url(value) and value != PUBLIC:
            value = os.path.abspath(os.path.expanduser(value))
        yield f"--{option.name}={name}{equals}{value}" if option.value else f"--{option.name}"
