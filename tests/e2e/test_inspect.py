import json

from tests.support.archives import library
from tests.support.world import MUSA


def test_a_self_built_torch(world):
    files = {
        "torch/lib/libtorch_cpu.so": library("libtorch_cpu.so", "libblis.so.4", "libflame.so.1")
    }
    wheel = world.wheel("torch 2.9.0a0+git1", files=files)

    assert world.run(f"inspect --accel cpu {wheel}").out.splitlines()[1:] == [
        "  for: py3-none-any",
        "  build: no sign of a platform",
        "  shared libraries: 1",
        "  BLAS and LAPACK: libblis.so.4, libflame.so.1",
        "  verdict on cpu: accepted",
    ]


def test_a_url_and_an_installed_package_alike(world):
    files = {"ext/_C.so": library("_C.so", "libcudart.so.12", "libmusart.so.4")}
    url = world.public.add("ext 1.0+cu121: nvidia-cublas", files=files)
    world.have("ext 1.0+cu121: nvidia-cublas", files=files)

    remote, installed = json.loads(world.run(f"inspect {MUSA} --format json {url} Ext", 1).out)[
        "wheels"
    ]

    assert {**remote, "place": ""} == {**installed, "place": ""}
    assert remote["links"] == {"CUDA": ["libcudart.so.12"], "MUSA": ["libmusart.so.4"]}
    assert [line.split(":")[0] for line in remote["evidence"]] == ["label", "metadata", "files"]
    world.run(f"inspect --accel cuda {url}")
    assert "not installed" in world.run("inspect other", 2).err
