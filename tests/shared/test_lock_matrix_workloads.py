"""The four workloads, locked for two accelerators, two architectures and two Pythons at once."""

import subprocess
import sys

import pytest
import tomli

from tests.shared.test_workloads import WORKLOADS, sources
from tests.support.standins import write_indexes_with_aarch64
from tests.support.world import SHARED

MATRIX = (
    "--accel musa --accel ascend --sdk musa=5.2.0 --sdk ascend=9.1.0"
    " --platform x86_64 --platform aarch64 --python-version 3.11 --python-version 3.12"
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    indexes = write_indexes_with_aarch64(SHARED / "testindex", tmp_path_factory.mktemp("indexes"))
    command = [sys.executable, SHARED / "testindex/serve.py", "--indexes", indexes]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.mark.skipif(sys.version_info[:2] not in ((3, 11), (3, 12)), reason="not a locked Python")
@pytest.mark.parametrize("workload", ["small", "finetune", "diffusion", "speech"])
def test_one_command_locks_all_and_every_tool_installs_alike(world, url, workload):
    indexes = {"musa": "musa", "ascend": "ascend", "torch-cpu": "cpu"}
    world.environ["ACCELPIN_SOURCE"] = " ".join(
        f"{n}={url}/{i}/simple/" for n, i in indexes.items()
    )
    world.environ["PIP_INDEX_URL"] = f"{url}/public/simple/"

    world.run(f"lock {MATRIX} -r {WORKLOADS / workload}.txt")

    assert "stale-lock" not in world.run("lock --check").err
    world.run("check pylock.musa.toml pylock.ascend.toml")
    public = {}
    for accel, torch in {"musa": "2.9.1+musa5.2.0", "ascend": "2.7.1+cpu"}.items():
        name = f"pylock.{accel}.toml"
        lock = tomli.loads((world.folder / name).read_text())
        assert len(lock["environments"]) == 4
        for package in lock["packages"]:
            if package["tool"]["accelpin"]["source"] == "public":
                assert public.setdefault(package["name"], package["version"]) == package["version"]
        world.empty()
        world.run(f"sync --no-compile {name}")
        expected = sources(world)
        assert expected["torch"][0] == torch
        for tool in ("pip", "uv"):
            world.empty()
            done = world.peer(tool, "--no-deps", "--no-compile", "-r", name)
            assert done.returncode == 0, done.stderr
            assert sources(world) == expected
    assert not [name for name in public if name.startswith("nvidia")]
