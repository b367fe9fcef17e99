"""accelpin's own settings, from rule files, environment variables and the command line."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelpin.config import rule_files
from accelpin.config.arguments import Arguments, parse_boolean
from accelpin.config.keys import SETTINGS, SWITCHES
from accelpin.config.layers import Layers, variable_for
from accelpin.config.library_rules import with_amended_library_rules
from accelpin.config.schema import Document, read_document
from accelpin.models.errors import UsageError
from accelpin.models.findings import COMMAND_LINE, Code, Origin, error
from accelpin.models.rules import Layer

_PAIRS = {
    "source": "NAME=WHERE, as in musa=./wheels; quote a path with spaces",
    "severity": "CODE=LEVEL, as in no-row=error",
    "sdk": "VERSION or PLATFORM=VERSION",
}
_LISTS = (
    "accel",
    "allow",
    "override",
    "exclude",
    "exclude-extras",
    "lock-platform",
    "lock-python-version",
    *_PAIRS,
)


def load_layers(command_line: Mapping[str, Any], environ: Mapping[str, str]) -> Layers:
    """Read every layer: built-in, host, project, environment and command line."""
    above = [
        Document(Layer.ENVIRONMENT, "", _environment_settings(environ)),
        Document(Layer.COMMAND_LINE, "", dict(command_line)),
    ]
    below = [
        *_read_files(rule_files.built_in(), Layer.BUILT_IN),
        *_read_files(rule_files.of_host(environ), Layer.HOST),
    ]
    below = with_amended_library_rules(below)
    named = Layers([*below, *above]).settings.rules_file
    project = [rule_files.read(named)] if named else rule_files.of_project(Path.cwd())
    below = with_amended_library_rules([*below, *_read_files(project, Layer.PROJECT)])
    return Layers([*below, *above])


def command_line_settings(arguments: Arguments) -> dict[str, Any]:
    """Return the settings among a command's options. Raises UsageError."""
    settings = {}
    for key in filter(arguments.has, SETTINGS):
        values = ["yes"] if key in SWITCHES else arguments.values(key)
        settings[key] = _parse(key, values, COMMAND_LINE)
    return settings


def cache_directory(layers: Layers) -> Path:
    directory = layers.settings.cache_dir
    if not directory:
        import platformdirs  # slow to import

        directory = platformdirs.user_cache_dir("accelpin")
    return Path(directory).expanduser().absolute()


def _environment_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    keys = {variable_for(key): key for key in SETTINGS}
    settings = {}
    for name, text in environ.items():
        if name in keys and text:
            key = keys[name]
            values = _split_variable(name, text) if key in _LISTS else [text]
            settings[key] = _parse(key, values, Origin(name))
        elif name.startswith("ACCELPIN_") and name not in keys:
            import difflib  # few runs need it

            # Only a near miss is an error: a script may have its own ACCELPIN_VERSION.
            similar = difflib.get_close_matches(name, keys, n=1, cutoff=0.9)
            if similar:
                hint = f"did you mean {similar[0]}?"
                raise UsageError(error(Code.USAGE, f"{name} is not a setting", hint=hint))
    return settings


def _split_variable(name: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as exc:
        hint = "separate items with spaces, and quote an item that contains a space"
        raise UsageError(error(Code.USAGE, f"{name}: {exc}", hint=hint)) from None


def _read_files(files: Sequence[rule_files.RuleFile], layer: Layer) -> list[Document]:
    return [read_document(file.text, file.name, layer, file.table) for file in files]


def _parse(key: str, values: Sequence[str], origin: Origin) -> Any:
    read = SETTINGS[key]
    try:
        if not all(values):
            raise ValueError("is empty")
        if key in SWITCHES:
            return parse_boolean(values[-1], key, origin)
        if key == "override":
            return read(list(values))
        if key in _PAIRS:
            return read(dict(_parse_pair(key, value) for value in values))
        if key in _LISTS:
            return read([name for value in values for name in value.split(",") if name])
        return read(values[-1])
    except ValueError as exc:
        finding = error(Code.USAGE, f"--{key}: {exc}", origin=origin, hint="see --help")
        raise UsageError(finding) from None


def _parse_pair(key: str, text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.-]+)=(.+)", text, re.DOTALL)
    if match:
        return match[1], match[2]
    if key == "sdk":
        return "", text  # for whichever platform is chosen
    raise ValueError(f"{text!r} is not {_PAIRS[key]}")
