"""`configure uv` on the speech workload, with the real uv."""

import json

import pytest

from tests.shared.test_workloads import ROW, WORKLOADS, sources
from tests.support.uv_project import run_uv, write_project
from tests.support.world import MUSA

CUDA = """
[tool.uv.sources]
torch = { index = "pytorch-cu128" }
torchaudio = { index = "pytorch-cu128" }

[[tool.uv.index]]
name = "pytorch-cu128"
url = "http://127.0.0.1:9/whl/cu128"
explicit = true
"""


def nvidia_requests(recorded):
    projects = filter(None, (request["project"] for request in recorded.requests()))
    return [project for project in projects if project.startswith(("nvidia", "cuda"))]


def write_speech(world, more=""):
    lines = (WORKLOADS / "speech.txt").read_text().splitlines()
    requirements = filter(None, (line.partition("#")[0].strip() for line in lines))
    write_project(world, *requirements, more=more, python="==3.11.*")


@pytest.mark.parametrize("more", ["", CUDA], ids=["plain", "cuda-index"])
def test_musa(world, recorded, more):
    pips = world.pip("install", "-qI", "--no-deps", "--dry-run", "--report", "-", "xgboost")
    newest = json.loads(pips.stdout)["install"][0]["metadata"]["version"]
    write_speech(world, more)

    world.run(f"configure uv {MUSA}")

    for command in (["sync"], ["add", "torchvision"], ["run", "--upgrade", "python", "-c", ""]):
        run_uv(world, *command)
        installed = sources(world)
        members = set(ROW) - {"torchvision"} if command == ["sync"] else ROW
        assert {name: installed[name] for name in members} == {n: (ROW[n], "musa") for n in members}
        assert installed["numpy"] == ("1.26.4", "public")
        assert installed["xgboost"] == (newest, "public")
        assert "musa-mirror" not in {source for _, source in installed.values()}
    assert nvidia_requests(recorded) == []
    world.run("configure uv --check")


@pytest.mark.parametrize(
    ("platform", "torch", "triton"),
    [("ascend --sdk 9.1.0", "2.7.1+cpu", ("3.2.2", "ascend")), ("cpu", "2.9.1+cpu", None)],
)
def test_other_platforms(world, recorded, platform, torch, triton):
    write_speech(world)

    world.run(f"configure uv --accel {platform}")

    run_uv(world, "sync")
    installed = sources(world)
    assert (installed["torch"], installed.get("triton")) == ((torch, "cpu"), triton)
    assert nvidia_requests(recorded) == []
