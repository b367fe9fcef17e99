"""The arguments for setup() that a setup.cfg gives."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterator

from accelpin.inputs.setuptools.values import Item, Shape, Value
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error

# configparser keeps no line numbers, so each line gets its own as a suffix before it is parsed.
_LINE_MARK = "\ue003"
_MARKED_LINE = re.compile(rf"([^\n{_LINE_MARK}]*){_LINE_MARK}(\d+)")


class _Parser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # the names of extras keep their case


def read_arguments(text: str, file: str) -> Value:
    """Return a dict with the name and the requirements. Raises UsageError."""
    lines = text.replace(_LINE_MARK, "").split("\n")
    parser = _Parser()
    try:
        parser.read_file(_marked(lines))
    except configparser.Error as exc:
        raise _invalid(exc, Origin(file, _line_of(exc))) from None
    arguments = Value(Shape.DICT)
    extras = arguments.entries["extras_require"] = Value(Shape.DICT)
    for section in parser.sections():
        for key in parser.options(section):
            name = key.lower().replace("-", "_")
            if section in ("options.extras_require", "options.extras-require", "extras"):
                extras.entries[key] = _requirements(parser, section, key, file)
            elif section == "options" and name in ("install_requires", "setup_requires"):
                arguments.entries[name] = _requirements(parser, section, key, file)
            elif section == "metadata" and name == "name":
                value = parser.get(section, key, raw=True).partition(_LINE_MARK)[0]
                arguments.entries[name] = Value.string(value.strip(), Origin(file))
    return arguments


def _marked(lines: list[str]) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        yield f"{line}{_LINE_MARK}{number}" if line.strip() else line


def _requirements(parser: _Parser, section: str, key: str, file: str) -> Value:
    try:
        marked = _MARKED_LINE.findall(parser.get(section, key))
    except configparser.InterpolationError as exc:
        line = _MARKED_LINE.findall(parser.get(section, key, raw=True))[0][1]
        raise _invalid(exc, Origin(file, int(line))) from None
    lines = [(text.strip(), Origin(file, int(number))) for text, number in marked if text.strip()]
    if lines and lines[0][0].startswith("file:"):
        directory = os.path.dirname(file)
        files = [
            Item(os.path.join(directory, name.strip()), origin, is_file=True)
            for text, origin in lines
            for name in text.removeprefix("file:").split(",")
            if name.strip()
        ]
        return Value(Shape.LIST, files)
    if len(marked) == 1 and lines:  # setuptools splits a single line at each semicolon
        lines = [(text, lines[0][1]) for text in lines[0][0].split(";")]
    return Value(Shape.LIST, [Item(text, origin) for text, origin in lines])


def _line_of(exc: configparser.Error) -> int | None:
    if isinstance(exc, configparser.ParsingError) and getattr(exc, "errors", None):
        return int(exc.errors[0][0])
    return getattr(exc, "lineno", None)


def _invalid(exc: configparser.Error, origin: Origin) -> UsageError:
    if isinstance(exc, configparser.InterpolationError):
        cause = "a % in this value refers to no other value"
        hint = "write %% for a percent sign"
    elif isinstance(exc, (configparser.DuplicateOptionError, configparser.DuplicateSectionError)):
        cause = "this key or section appears twice"
        hint = "remove one of the two"
    else:
        cause = "this line is not a [section], or a KEY = VALUE in one"
        hint = "indent the lines of a list, and resolve any merge conflict"
    message = f"not a valid setup.cfg: {cause}"
    return UsageError(error(Code.UNREADABLE_FILE, message, origin=origin, hint=hint))
