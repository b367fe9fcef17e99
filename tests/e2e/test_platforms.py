"""Each platform installs its own stack, and `rules --live` reads a source."""

import re

import pytest
import tomli

from accelpin.config.settings import load_layers
from tests.support.world import MUSA, PLUGIN, ROOT, TORCH

CPU = "torch 2.11.0+cpu"
STACKS = {
    "rocm --sdk 6.4": ["torch 2.9.1+rocm6.4: pytorch-triton-rocm", "pytorch-triton-rocm 3.5.1"],
    "rocm-amd": ["torch 2.9.1+rocm7.10.0: triton", "triton 3.5.1+rocm7.10.0"],
    "xpu": ["torch 2.9.1+xpu: pytorch-triton-xpu", "pytorch-triton-xpu 3.5.0"],
    "cambricon": [CPU, "torch-mlu 1.33.1+torch2.11.0"],
    "metax": ["torch 2.10.0+metax3.8.1.0"],
    "hygon": ["torch 2.9.0+das.opt1.dtk2604"],
    "iluvatar": ["torch 2.7.1+corex.4.4.0"],
    "kunlunxin": ["torch 2.9.0+cu129", "xmlir 1.0"],
    "enflame": [CPU, "torch-gcu 2.11.0+3.8.20260713"],
    "gaudi": ["torch 2.7.1+hpu.1.22.0", "habana-torch-plugin 1.22.0"],
    "flagos-mthreads --sdk 5.2.0": [TORCH, PLUGIN],
    "flagos-ascend --sdk 9.1.0": ["torch 2.7.1+cpu", "torch-npu 2.7.1.post8"],
    "flagos-cambricon": [CPU, "torch-mlu 1.33.1+torch2.11.0"],
    "flagos-enflame": [CPU, "torch-gcu 2.11.0"],
    "flagos-hygon": ["torch 2.9.0+das.opt1.dtk2604"],
    "flagos-iluvatar": ["torch 2.7.1+corex.4.4.0"],
    "flagos-kunlunxin": ["torch 2.9.0+cu129", "xmlir 1.0"],
    "flagos-metax": ["torch 2.10.0+metax3.8.1.0"],
    "flagos-nvidia": ["torch 2.9.1+cu126"],
    "flagos-thead": ["torch 2.9.0+ppu2.0.0"],
    "flagos-spacemit": ["torch 2.8.0+spacemit.0"],
    "flagos-sunrise": [CPU, "torch-ptpu 0.2.3"],
    "flagos-tsingmicro": [CPU, "torch-txda 0.1.0"],
}


@pytest.fixture
def cuda_era(world):
    world.public.add("app 1: torch", "torch 2.12.0: nvidia-cublas", "nvidia-cublas 1")
    return world


@pytest.mark.parametrize("platform", STACKS)
def test_a_project_gets_the_stack_of_its_platform(cuda_era, platform):
    rules = load_layers({}, cuda_era.environ).rules(platform.split()[0])
    sources = (f"{source.id}={cuda_era.vendor.url}" for source in rules.sources)
    cuda_era.environ["ACCELPIN_SOURCE"] = " ".join(sources)
    cuda_era.vendor.add(*STACKS[platform])
    cuda_era.have("pyyaml 6", "setuptools 80")

    cuda_era.install("app", on=f"--accel {platform}")

    stack = [f"{text.partition(':')[0]} vendor" for text in STACKS[platform]]
    assert cuda_era.origins() == sorted(
        [*stack, "app 1 public", "pyyaml 6 image", "setuptools 80 image"]
    )
    assert cuda_era.install("-U app torch", on=f"--accel {platform}").added == []
    cuda_era.run(f"doctor --accel {platform}")


def test_a_vendor_without_an_index_asks_for_a_folder(cuda_era):
    assert "--source hygon=DIRECTORY" in cuda_era.install("app", 1, on="--accel hygon").err
    cuda_era.wheel(STACKS["hygon"][0])

    cuda_era.install("--source hygon=wheels app", on="--accel hygon")

    assert cuda_era.evaluate("torch") == "torch 2.9.0+das.opt1.dtk2604 local"


def test_the_vendor_of_the_manual(cuda_era):
    page = (ROOT / "docs/vendors.md").read_text()
    cuda_era.write("accelpin.toml", "\n".join(re.findall(r"```toml\n(.*?)```", page, re.S)))
    cuda_era.wheel("torch 2.9.1+acme1.2")
    cuda_era.wheel("torch-acme 2.9.1+acme1.2")
    sdk = cuda_era.write("sdk/VERSION", "1.2\n").parent
    cuda_era.environ["ACME_HOME"] = str(sdk)

    result = cuda_era.install("app", on="")

    assert result.added[1:] == ["torch==2.9.1+acme1.2 (acme)", "torch-acme==2.9.1+acme1.2 (acme)"]
    assert "row: acme-1.2" in result.err + result.out


def test_live_rows_can_be_pasted(world):
    world.vendor.add(TORCH, PLUGIN, "torch 2.20.0+musa5.2.0", "torch-musa 2.20.0+musa5.2.0")

    printed = world.run(f"rules --live {MUSA}", None).out

    rows = tomli.loads(printed)["platforms"]["musa"]["rows"]
    new = rows["musa-5.2.0-torch-2.20.0"]
    assert "2.20.0" in new["members"]["torch-musa"] and "date" in new
    world.write("accelpin.toml", printed)
    assert "no-row" not in world.plan("torch==2.20.0").err
    assert not world.public.asked()


def test_live_prints_no_row_without_its_plugin(world):
    world.vendor.add("torch 2.9.1+cpu", "torch 2.7.1+cpu", "torch-npu 2.7.1.post8")

    printed = world.run("rules --live --accel ascend").out

    rows = tomli.loads(printed)["platforms"]["ascend"]["rows"]
    assert rows and all("torch-npu" in row["members"] for row in rows.values())
    assert "not at the source: a matching torch-npu" in printed


@pytest.mark.parametrize("accel", ["musa", "hygon"])
def test_live_says_when_there_is_nothing_to_compare(world, accel):
    assert f"--source {accel}=WHERE" in world.run(f"rules --live --accel {accel}", 1).err


def test_the_record_tells_platforms_with_one_stack_apart(world):
    world.vendor.add("torch 2.9.1+rocm6.4")
    world.install("torch", on=f"--accel rocm --sdk 6.4 --source rocm={world.vendor.url}")

    assert "Platform: rocm (" in world.run("doctor", None).out
