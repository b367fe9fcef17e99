"""Each key and machine-readable value that 0.1.0 put into an output is still there."""

import pytest

from tests.release import inputs, stored

# Only their type is promised: they are prose, or depend on something else.
TYPE_ONLY = {"message", "text", "evidence", "chain", "pip_version", "ruleIndex"}
OPTIONAL_PROSE = {"hint", "cause", "fix"}
MAY_GROW = {"findings", "check", "checks", "results", "rules"}


def differences(released, current, path):
    """Yield what `current` lacks of `released`. `path` is the list of keys that leads here."""
    key = path[-1]
    if key in OPTIONAL_PROSE:
        is_same = current is None or isinstance(current, str)
    elif type(released) is not type(current):
        is_same = False
    elif isinstance(released, dict):
        for name, value in released.items():
            if name in current:
                yield from differences(value, current[name], [*path, name])
            else:
                yield f"{'.'.join(path)} has no key {name}"
        return
    elif key in TYPE_ONLY:
        is_same = isinstance(released, int) or bool(current) or not released
    elif isinstance(released, list) and key in MAY_GROW:
        for item in released:
            candidates = [list(differences(item, other, path)) for other in current]
            yield from min(candidates, key=len, default=[f"{'.'.join(path)} is empty"])
        return
    elif isinstance(released, list) and len(released) == len(current):
        for item, other in zip(released, current):
            yield from differences(item, other, path)
        return
    else:
        is_same = released == current
    if not is_same:
        yield f"{'.'.join(path)} was {released!r} and is {current!r}"


@pytest.mark.parametrize("name", inputs.OUTPUTS)
def test_an_output_has_all_that_it_had(world, name):
    inputs.serve(world)

    current = inputs.OUTPUTS[name](world)

    assert list(differences(stored.load_output(world, name), current, [name])) == []
    if name == "sarif":
        (run,) = current["document"]["runs"]
        for result in run["results"]:
            assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
