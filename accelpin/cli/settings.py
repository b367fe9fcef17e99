"""The layers of one run, and the platform that they lead to."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from accelpin.cli.options import Given, truth
from accelpin.host import rulefiles
from accelpin.host.accelerator import Machine
from accelpin.model.errors import BadInput
from accelpin.model.findings import COMMAND_LINE, Code, Origin, error
from accelpin.model.rules import Layer, Platform
from accelpin.model.target import Installed
from accelpin.policy.layers import Layers, variable_for
from accelpin.policy.schema import SETTINGS, Document, read_document, suggest

_SWITCHES = ("upgrade-stack", "no-cache-dir", "offline")
_LISTS = ("source", "allow")


def load_layers(given: Given, environ: Mapping[str, str]) -> Layers:
    """Read every layer: built-in, host, project, environment and command line."""
    from_environment = _document(
        Layer.ENVIRONMENT,
        _variables(environ),
        lambda key: Origin(variable_for(key)),
    )
    options = {
        key: [option.value or ("yes" if key in _SWITCHES else "") for option in given.all(key)]
        for key in SETTINGS
        if given.all(key)
    }
    from_command_line = _document(Layer.COMMAND_LINE, options, lambda key: COMMAND_LINE)
    below = [
        *_read(rulefiles.built_in(), Layer.BUILT_IN),
        *_read(rulefiles.of_host(environ), Layer.HOST),
    ]
    above = [from_environment, from_command_line]
    named = Layers([*below, *above]).value("rules")
    files = [rulefiles.read(named)] if named else rulefiles.of_project(Path.cwd())
    return Layers([*below, *_read(files, Layer.PROJECT), *above])


def _variables(environ: Mapping[str, str]) -> dict[str, list[str]]:
    known = {variable_for(key): key for key in SETTINGS}
    found = {}
    for name, text in environ.items():
        if name in known and text:
            try:
                found[known[name]] = shlex.split(text) if known[name] in _LISTS else [text]
            except ValueError as problem:
                hint = "separate items with spaces, and quote one that holds a space"
                raise BadInput(error(Code.USAGE, f"{name}: {problem}", hint=hint)) from None
        elif name.startswith("ACCELPIN_") and name not in known:
            # Only a near miss: a script may well keep its own ACCELPIN_VERSION.
            for close in difflib.get_close_matches(name, known, n=1, cutoff=0.9):
                message, hint = f"{name} is not a setting", f"did you mean {close}?"
                raise BadInput(error(Code.USAGE, message, hint=hint))
    return found


def _read(files: Sequence[rulefiles.RuleFile], layer: Layer) -> list[Document]:
    return [read_document(file.text, file.name, layer, file.table) for file in files]


def _document(
    layer: Layer, texts: Mapping[str, list[str]], origin: Callable[[str], Origin]
) -> Document:
    settings: dict[str, Any] = {}
    for key, values in texts.items():
        try:
            if not all(values):
                raise ValueError("is empty")
            if key in _SWITCHES:
                settings[key] = truth(values[-1], key, origin(key))
            elif key == "source":
                settings[key] = dict(map(_source, values))
            else:
                names = [name for value in values for name in value.split(",") if name]
                settings[key] = SETTINGS[key](names if key == "allow" else values[-1])
        except ValueError as problem:
            hint = "see accelpin install --help"
            message = f"--{key}: {problem}"
            raise BadInput(error(Code.USAGE, message, origin=origin(key), hint=hint)) from None
    return Document(layer, "", settings)


def _source(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.-]+)=(.+)", text, re.DOTALL)
    if match is None:
        raise ValueError(
            f"{text!r} is not NAME=WHERE, as in musa=./wheels; quote a path with spaces"
        )
    return match[1], match[2]


def choose_platform(
    layers: Layers, environ: Mapping[str, str], installed: Callable[[], Mapping[Any, Installed]]
) -> Platform:
    """Take the stated platform, else the machine's, else the installed stack's."""
    machine = Machine(environ)
    stated = layers.setting("accel")
    if stated and stated[0] not in layers.platforms:
        message = f"{stated[1]}: there is no platform named {stated[0]!r}"
        raise BadInput(error(Code.USAGE, message, hint=suggest(stated[0], layers.platforms)))
    if stated is None:
        labels = {name: package.version.local for name, package in installed().items()}
        stated = machine.platform([layers.rules(name) for name in layers.platforms], labels)
    rules = layers.rules(stated[0])
    default = (rules.stack.default_sdk, "the default") if rules.stack.default_sdk else (None, "")
    sdk, reason = layers.setting("sdk") or machine.sdk(rules) or default
    if sdk is not None and not re.fullmatch(r"[A-Za-z]*\d[\w.+-]*", sdk):
        message, hint = f"{reason}: {sdk!r} is not an SDK release", "give one such as 5.2.0"
        raise BadInput(error(Code.USAGE, message, hint=hint))
    has_sdks = any(row.sdk for row in rules.rows) or any(pin.sdk_label for pin in rules.pinned)
    return Platform(stated[0], stated[1], sdk if has_sdks else None, reason)
