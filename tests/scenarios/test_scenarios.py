"""Each table in this folder's TOML files is one `install --dry-run`.

`public`, `vendor` and `installed` list packages as "NAME VERSION: REQUIREMENT | ...", in addition
to the file's [defaults]. `install` is exactly what would be installed, or `errors` the codes.
"""

import re
from pathlib import Path

import pytest
import tomli

from accelpin.config.settings import load_layers
from accelpin.policy.rules import Policy

KEYS = {"why", "on", "args", "requires", "public", "vendor", "installed", "rules"}
KEYS |= {"install", "remove", "errors", "says", "silent", "vendor-asked"}


def scenarios():
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        tables = tomli.loads(path.read_text(encoding="utf-8"))
        defaults = tables.pop("defaults")
        for name, table in tables.items():
            lists = {
                k: defaults.get(k, []) + table.get(k, []) for k in ("public", "vendor", "installed")
            }
            yield pytest.param({**defaults, **table, **lists}, id=f"{path.stem}/{name}")


@pytest.mark.parametrize("scenario", list(scenarios()))
def test_scenario(world, scenario):
    assert set(scenario) <= KEYS
    for index in (world.public, world.vendor):
        for text in scenario[index.name]:
            index.add(text)
    for source in ("rocm", "xpu", "flagos"):
        world.environ["ACCELPIN_SOURCE"] += f" {source}={world.vendor.url}"
    world.have(*scenario["installed"])
    world.write("accelpin.toml", scenario.get("rules", ""))
    world.write("r.txt", "\n".join(scenario["requires"]))

    status = 1 if "errors" in scenario else 0
    result = world.plan(f"{scenario.get('args', '')} -r r.txt", status, scenario["on"])

    if status:
        assert re.findall(r"^error\[(.*?)\]", result.err, re.MULTILINE) == scenario["errors"]
    else:
        assert result.added == scenario["install"]
    if "remove" in scenario:
        assert result.removed == scenario["remove"]
    for text in scenario.get("says", ()):
        assert text in result.err
    for text in scenario.get("silent", ()):
        assert text not in result.err
    if "vendor-asked" in scenario:
        assert sorted(set(world.vendor.asked())) == scenario["vendor-asked"]
    if "=public" not in scenario.get("args", "") and "--allow" not in scenario.get("args", ""):
        assert_nothing_strayed(world, scenario["on"].split()[1])


def assert_nothing_strayed(world, platform):
    rules, _ = load_layers({}, world.environ).effective(platform)
    policy = Policy(rules, {})
    assert not [
        name for name in world.public.asked() if policy.binding(name) or policy.denial(name)
    ]
    assert all(policy.binding(name) for name in world.vendor.asked() if name)
