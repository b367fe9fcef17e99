import json
import subprocess
import sys

import pytest

from tests.support.world import MUSA, SHARED

WORKLOADS = SHARED / "testindex/workloads"
PINNED = {"torch", "torch-musa", "torchvision", "torchaudio", "triton", "apache-tvm-ffi"}
ROW = {
    "torch": "2.9.1+musa5.2.0",
    "torch_musa": "2.9.1+musa5.2.0",
    "torchvision": "0.24.1.post1+musa5.2.0",
    "torchaudio": "2.9.1+musa5.2.0",
    "triton": "3.2.0",
}


def sources(world):
    """Each stand-in's module says which index served it."""
    found = {}
    for path in world.site.glob("*/__init__.py"):
        values = {}
        exec(path.read_text(), values)
        found[path.parent.name] = values["__version__"], values["SOURCE"]
    return found


@pytest.mark.parametrize("workload", ["small", "finetune", "diffusion", "speech"])
def test_musa(world, recorded, workload):
    world.install(f"-r {WORKLOADS / workload}.txt")

    requests, installed = recorded.requests(), sources(world)
    assert {"torch", "torch_musa"} < set(installed)
    for module in set(ROW) & set(installed):
        assert installed[module] == (ROW[module], "musa")
    assert installed["numpy"] == ("1.26.4", "public")
    assert "musa-mirror" not in {source for _, source in installed.values()}
    assert all((r["project"] in PINNED) == (r["index"] == "musa") for r in requests)
    assert not [r for r in requests if r["project"].startswith(("nvidia", "cuda"))]
    files = [r["filename"] for r in requests if r["index"] == "musa" and r["filename"]]
    assert all("+musa" in name or name.startswith("triton") for name in files)
    assert " @ " not in world.pip("freeze").stdout
    if workload == "speech":
        pips = world.pip("install", "-qI", "--no-deps", "--dry-run", "--report", "-", "xgboost")
        newest = json.loads(pips.stdout)["install"][0]["metadata"]["version"]
        assert (installed["xgboost"][0], installed["triton"][1]) == (newest, "musa")


def test_an_sdk_that_no_row_lists(world, recorded):
    world.install("torch", on="--accel musa --sdk 5.1.0")

    assert sources(world)["torch"] == sources(world)["torch_musa"] == ("2.9.1+musa5.1.0", "musa")


def test_a_post_release_meets_a_plain_pin(world, recorded):
    world.install(f"--source musa={recorded.url('musa-post1')} torch==2.9.1")

    assert sources(world)["torch"] == ("2.9.1.post1+musa5.2.0", "musa-post1")


def test_ascend(world, recorded):
    world.install(f"-r {WORKLOADS}/speech.txt", on="--accel ascend --sdk 9.1.0")

    installed = sources(world)
    assert installed["torch"] == ("2.7.1+cpu", "cpu")
    assert installed["torch_npu"] == ("2.7.1.post8", "ascend")
    assert installed["triton"] == ("3.2.2", "ascend")
    assert "triton" not in {request["project"] for request in recorded.requests()}


def test_cpu(world, recorded):
    world.install(f"-r {WORKLOADS}/speech.txt", on="--accel cpu")

    assert sources(world)["torch"] == ("2.9.1+cpu", "cpu")
    assert "triton" not in sources(world)


@pytest.mark.parametrize("plain", [[], ["--plain"]], ids=["json", "plain"])
@pytest.mark.parametrize(("file", "count"), [("packse.json", 99), ("resolvelib.json", 11)])
def test_outside_resolver_scenarios(world, file, count, plain):
    options = "--accel cpu --dry-run --ignore-installed --quiet --no-cache-dir"
    tail = "--report {report} --index-url {index} -r {requirements}"
    command = f"{sys.executable} -m accelpin install {options} {tail}"
    runner = [sys.executable, SHARED / "cases/scenarios/run.py", "--file", file, *plain]

    done = subprocess.run(
        [*runner, "--cmd", command], env=world.environ, capture_output=True, text=True
    )

    assert done.stdout == f"{count} passed, 0 failed\n"


@pytest.mark.parametrize("output", ["pylock.toml", "lock.txt"])
@pytest.mark.parametrize("workload", ["small", "finetune", "diffusion", "speech"])
def test_a_lock_installs_alike_with_every_tool(world, recorded, workload, output):
    world.run(f"lock {MUSA} -r {WORKLOADS / workload}.txt -o {output}")
    world.install(f"--no-compile -r {WORKLOADS / workload}.txt")
    expected = sources(world)

    for tool in ("accelpin", "pip", "uv"):
        world.empty()
        if tool == "accelpin":
            world.run(f"sync --no-compile {output}")
        else:
            done = world.peer(tool, "--no-deps", "--no-compile", "-r", output)
            assert done.returncode == 0, done.stderr
        assert sources(world) == expected


def test_a_freeze_made_with_cuda_torch(world, recorded):
    made = world.pip("install", "--no-compile", "-r", WORKLOADS / "small.txt", "torch==2.7.1")
    assert made.returncode == 0, made.stderr
    frozen = world.pip("freeze").stdout.lower().split()
    assert "triton==3.3.1" in frozen and any(line.startswith("numpy==2") for line in frozen)
    world.write("freeze.txt", "\n".join(frozen))
    world.empty()
    world.install("-r freeze.txt", 1)

    print(world.install("--adapt -r freeze.txt").err)

    moved = {
        line.split("==")[0]
        for line in set(frozen) - set(world.pip("freeze").stdout.lower().split())
    }
    assert {name for name in moved if not name.startswith("nvidia")} == {*ROW, "numpy"} - {
        "torch_musa"
    }
    assert all(sources(world)[module] == (version, "musa") for module, version in ROW.items())
