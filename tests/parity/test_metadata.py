"""Our quick readers, against the slow ones that they stand in for."""

import dataclasses
import email.parser
import email.policy
import random

import pytest

from accelpin.models.metadata import fields_of
from accelpin.models.values import entity, frozen

PIECES = [
    *("Name: a", "name:b", "Version:  1.0 ", "Requires-Dist: x ; extra == 'y'", "Summary:"),
    *(" folded", "\tfolded: too", "no field", "Two Words: x", "A:b:c", "From here", "É: é", ""),
]


def test_headers_are_read_as_the_email_package_reads_them():
    rng, parser = random.Random(1), email.parser.HeaderParser(policy=email.policy.compat32)
    for _ in range(3000):
        lines = ["Metadata-Version: 2.1", *rng.choices(PIECES, k=rng.randrange(8))]
        text, expected = rng.choice(["\n", "\r\n"]).join(lines), {}
        for name, value in parser.parsestr(text).items():
            expected.setdefault(name.lower(), []).append(value.split())

        found = {name: [v.split() for v in values] for name, values in fields_of(text).items()}

        assert found == expected, text


def define(decorator, instances=0):
    @decorator
    class Value:
        first: int
        second: str = "two"
        hidden: int = dataclasses.field(default=0, repr=False, compare=False)
        made: tuple = dataclasses.field(default_factory=tuple)

    for number in range(instances):
        Value(number)
    return Value


def outcome(action, cls):
    try:
        return action(cls)
    except (TypeError, dataclasses.FrozenInstanceError) as problem:
        return type(problem)


@pytest.mark.parametrize(
    "action",
    [
        lambda cls: dataclasses.astuple(cls(1, made=(2,))),
        lambda cls: dataclasses.astuple(dataclasses.replace(cls(1, "b"), hidden=3)),
        lambda cls: repr(cls(1)).partition("(")[2],
        lambda cls: (cls(1) == cls(1, hidden=5), cls(1) == cls(2), cls(1) == (1, "two", ())),
        lambda cls: len({cls(1), cls(1, hidden=5), cls(2)}),
        lambda cls: setattr(cls(1), "first", 2),
        lambda cls: cls(),
        lambda cls: cls(1, other=2),
        lambda cls: cls(1, first=2),
        lambda cls: cls(1, 2, 3, 4, 5),
    ],
)
@pytest.mark.parametrize(("ours", "eq"), [(frozen, True), (entity, False)])
@pytest.mark.parametrize("instances", [0, 200])  # with many, `__init__` is compiled
def test_values_behave_as_frozen_dataclasses(action, ours, eq, instances):
    theirs = dataclasses.dataclass(frozen=True, eq=eq)

    assert outcome(action, define(ours, instances)) == outcome(action, define(theirs))
