"""The guide for teams, with its settings, from an empty project to the SBOM."""

import json
import os
import platform
import sys

import pytest
import tomli

from tests.e2e.test_manual import blocks, commands, run
from tests.support.world import GUARD, PLUGIN, ROOT, TORCH

GUIDE = ROOT / "docs/teams.md"


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"),
    reason="the guide's fleet does not have this machine",
)
def test_the_guide(world):
    world.vendor.add(TORCH, PLUGIN, "torch 2.7.1+cpu", "torch-npu 2.7.1.post8")
    world.public.add("numpy 1.26.4", "numpy 2.2.0", "pyyaml 6.0", "setuptools 80.0")
    world.write("requirements.txt", "torch\nnumpy\n")
    (settings,) = blocks(GUIDE, "toml")
    if sys.version_info[:2] != (3, 10):
        settings = settings.replace('"3.11"', f'"3.{sys.version_info.minor}"')
    world.write("accelpin.toml", settings)
    world.write("bin/accelpin", f'#!/bin/sh\nexec "{sys.executable}" -m accelpin "$@"').chmod(0o755)
    world.environ.update(
        PATH=os.pathsep.join((f"{world.folder}/bin", f"{world.prefix}/bin", os.environ["PATH"])),
        PYTHONPATH=os.pathsep.join((str(GUARD), str(ROOT))),
    )

    for command in commands(GUIDE):
        run(world, "sh", "-c", command)

    for accel, targets in {"cpu": 4, "musa": 2, "ascend": 2}.items():
        lock = tomli.loads((world.folder / f"pylock.{accel}.toml").read_text())
        assert len(lock["environments"]) == targets
        assert [p["version"] for p in lock["packages"] if p["name"] == "numpy"] == ["1.26.4"]
    components = json.loads((world.folder / "sbom.json").read_text())["components"]
    assert {c["name"]: c["version"] for c in components} == {
        "numpy": "1.26.4",
        "torch": "2.7.1+cpu",
    }
    world.write("requirements.txt", "torch\nnumpy\npyyaml\n")
    for gate in (command for command in commands(GUIDE) if "--check" in command):
        run(world, "sh", "-c", gate, status=1)
