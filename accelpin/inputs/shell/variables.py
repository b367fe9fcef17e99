"""The values that a script's variables can have. After an `if`, a variable may have several."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from accelpin.inputs.shell.words import ARGUMENTS, REPOSITORY_ROOT, Value, Word
from accelpin.inputs.unknown import UNKNOWN

Variables = dict[str, tuple[Value, ...]]

UNKNOWN_VALUE = (Word(UNKNOWN, "...", 0),)

_MAX_VALUES = 32  # of one variable
_MAX_COMBINATIONS = 64  # for one command
_REFERENCE = re.compile(r"\$\{?(\w+|[@*])(:?[-=+])?")


def merged(outcomes: list[Variables]) -> Variables:
    """Return the variables after any one of several branches."""
    result: Variables = {}
    for name in {name: None for outcome in outcomes for name in outcome}:
        each = [outcome.get(name, (None,)) for outcome in outcomes]
        if all(values is each[0] for values in each):
            result[name] = each[0]
        else:
            result[name] = distinct(value for values in each for value in values)
    return result


def distinct(values: Iterable[Value]) -> tuple[Value, ...]:
    """Drop repeated values. Past the limit, an unknown value stands for the earliest ones."""
    unique = tuple(dict.fromkeys(values))
    if len(unique) <= _MAX_VALUES:
        return unique
    return (UNKNOWN_VALUE, *unique[-_MAX_VALUES:])


def combinations(
    variables: Variables, code: str, also: Iterable[str] = ()
) -> Iterator[Mapping[str, Value]]:
    """Yield each way to give one value to the variables that some code uses, and to `also`."""
    has_default = dict.fromkeys(("PWD", REPOSITORY_ROOT, *also), False)
    for name, operator in _REFERENCE.findall(code):
        if name == "*" or (name.isdecimal() and name != "0"):
            name = ARGUMENTS
        has_default[name] = has_default.get(name, False) or bool(operator)
    choices = {}
    for name in has_default:
        values = variables.get(name, (None,))
        if not has_default[name]:
            # Code that sets a variable in one branch expects that branch to run before it is used.
            values = tuple(value for value in values if value is not None) or values
        choices[name] = values
    if math.prod(map(len, choices.values())) <= _MAX_COMBINATIONS:
        for combination in product(*choices.values()):
            yield dict(zip(choices, combination))
        return
    for position in range(max(map(len, choices.values()))):  # at least use each value once
        yield {name: values[position % len(values)] for name, values in choices.items()}


def literal(text: str, line: int = 0) -> tuple[Value, ...]:
    """Return the values of a variable that has just this one."""
    return ((Word(text, text, line),),)
