"""What Python's own functions, methods and operators give, for the values that setup.py uses.

Whatever is computed from the lines of a file counts as that file. So every way to strip, split or
filter a requirements file gives the same result: the whole file is checked.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice, product

from accelpin.inputs.setuptools.values import ESCAPED_NEWLINE, Item, Shape, Value
from accelpin.inputs.unknown import UNKNOWN
from accelpin.models.findings import Origin

_READERS = ("open", "read", "read_text", "readlines")
_KEEP_A_STRING = ("str", "Path", "PurePath", "fspath", "abspath", "realpath", "normpath", "dedent")
_STRING_METHODS_WITHOUT_EFFECT = ("resolve", "absolute", "as_posix", "strip", "rstrip", "lstrip")
_COLLECT = ("list", "tuple", "set", "frozenset", "sorted", "sum", "chain", "from_iterable")
_REQUIREMENTS_SUFFIXES = (".txt", ".in", ".pip")
_MAX_ALTERNATIVES = 100


def combined(function: Callable[..., str], values: Sequence[Value], origin: Origin) -> Value:
    """Apply a function of strings to each choice of one alternative from each value."""
    choices = []
    for value in values:
        is_string = value.shape is Shape.STRING and not value.files
        choices.append([item.text for item in value.items] if is_string else [UNKNOWN])
    chosen = list(islice(product(*choices), _MAX_ALTERNATIVES + 1))
    if len(chosen) > _MAX_ALTERNATIVES:
        return Value.unknown(origin)
    return Value(Shape.STRING, [Item(function(*texts), origin) for texts in chosen])


def concatenated(values: Sequence[Value], origin: Origin) -> Value:
    """Join strings, as + and an f-string do."""
    start = values[0].text if values else None
    if any(value.files for value in values) and not re.match(r"\w", start or ""):
        return derived(values, origin)
    return combined(lambda *texts: "".join(texts), values, origin)


def derived(values: Sequence[Value], origin: Origin) -> Value:
    """Return the result of an operation that is not followed."""
    files = [item for value in values for item in value.files]
    return Value(Shape.LIST, files) if files else Value.unknown(origin)


def call(name: str, receiver: Value | None, arguments: Sequence[Value], origin: Origin) -> Value:
    """Return what a function or a method gives. A function in a module has an unknown receiver."""
    if receiver and receiver.shape is Shape.STRING and not receiver.files:
        return _call_on_string(name, receiver, arguments, origin)
    if receiver and receiver.files and not _has_strings(receiver):
        return derived([receiver], origin)
    if receiver and name == "copy" and not arguments:
        return Value.either([receiver])
    if receiver and receiver.shape is Shape.DICT and name == "values":
        return Value(Shape.LIST, _items_of([receiver, *receiver.entries.values()]))
    if name in _COLLECT and not any(value.shape is Shape.DICT for value in arguments):
        return Value(Shape.LIST, _items_of(arguments))
    if not arguments:
        return Value.unknown(origin)
    if name in _KEEP_A_STRING or name == "deepcopy":
        return Value.either(arguments[:1])
    if name == "dirname":
        return combined(os.path.dirname, arguments[:1], origin)
    if name == "join":
        return combined(os.path.join, arguments, origin)
    if name == "open" or (re.search(r"req", name, re.I) and _is_requirements_path(arguments[0])):
        return _opened(arguments[0], origin)
    return derived(arguments, origin)


def _call_on_string(name: str, string: Value, arguments: Sequence[Value], origin: Origin) -> Value:
    if name in _READERS:
        return _opened(string, origin)
    if name in _STRING_METHODS_WITHOUT_EFFECT:
        return string
    if name == "splitlines" or (
        name == "split" and [a.text for a in arguments] == [ESCAPED_NEWLINE]
    ):
        return Value(Shape.LIST, (line for item in string.items for line in item.lines()))
    if name == "split" and not arguments:
        lines = (line for item in string.items for line in item.lines())
        words = (replace(line, text=word) for line in lines for word in line.text.split())
        return Value(Shape.LIST, words)
    if name == "joinpath":
        return combined(os.path.join, [string, *arguments], origin)
    if name == "with_name" and arguments:
        return combined(_with_name, [string, arguments[0]], origin)
    if name == "format":
        return combined(_format, [string, *arguments], origin)
    return derived(arguments, origin)


def percent_format(template: str, *texts: str) -> str:
    """Fill in the %s fields of a string."""
    return _filled(r"%(\(\w+\))?[sd]", template, texts)


def _format(template: str, *texts: str) -> str:
    return _filled(r"\{([^{}]*)\}", template, texts)


def _filled(field: str, template: str, texts: Sequence[str]) -> str:
    """Fill in the fields in order. One that has a name, in the pattern's group, is unknown."""
    remaining = iter(texts)
    return re.sub(field, lambda match: UNKNOWN if match[1] else next(remaining, UNKNOWN), template)


def _with_name(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)


def _opened(path: Value, origin: Origin) -> Value:
    if path.files:
        return derived([path], origin)  # a file that another one includes
    if not _is_requirements_path(path):
        return Value.unknown(origin)
    directory = os.path.dirname(origin.file)  # a build runs setup.py in its own directory
    files = (Item(os.path.join(directory, i.text), origin, is_file=True) for i in path.items)
    return Value(Shape.LIST, files)


def _is_requirements_path(path: Value) -> bool:
    texts = [item.text for item in path.items]
    return path.shape is Shape.STRING and all(
        UNKNOWN not in text and text.endswith(_REQUIREMENTS_SUFFIXES) for text in texts
    )


def _has_strings(value: Value) -> bool:
    return any(not item.is_file and item.text != UNKNOWN for item in value.items)


def _items_of(values: Sequence[Value]) -> list[Item]:
    return [item for value in values for item in value.items]
