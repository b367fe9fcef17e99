"""The CUDA verdict, on real ELF files."""

import pytest

from tests.support.archives import library
from tests.support.world import TORCH

CUDART = "libcudart.so.13"
BUNDLED = "libcudart-09529672.so.12.6.77"


def bound():
    return library("_C.so", CUDART)


REFUSED = {
    "one bound library": lambda: {"ext/_C.so": bound()},
    "bound through its own helper": lambda: {
        "ext/_C.so": library("_C.so", "libhelp.so.1"),
        "ext.libs/libhelp.so.1": library("libhelp.so.1", "libtorch_cuda.so"),
    },
    "below .data": lambda: {"ext-1.0.data/platlib/ext/_C.so": bound()},
    "version.py": lambda: {
        "ext/_C.so": library("_C.so"),
        "ext/version.py": "__version__ = '1+cu130'",
    },
    "torch's CUDA half": lambda: {"torch/lib/libtorch_cuda.so": library("libtorch_cuda.so")},
}
WARNED = {
    "a clean second root": lambda: {"ext/cuda.so": bound(), "ext/cpu.so": library("cpu.so")},
    "static kernels": lambda: {"ext/_C.so": library("_C.so", kernels=True)},
    "a bundled runtime": lambda: {
        "ext/_C.so": library("_C.so", BUNDLED),
        f"ext.libs/{BUNDLED}": library(BUNDLED),
    },
    "a damaged library": lambda: {"ext/_C.so": bound()[:80]},
}
PASSED = {
    "look-alike names": lambda: {"ext/_C.so": library("_C.so", "libcurl.so.4", "libcutils.so")},
    "cuda in paths": lambda: {"ext/cuda/ops.py": "", "ext/_C.so": library("_C.so")},
    "pure Python with a label": lambda: {"ext/version.py": "__version__ = '1.0+cu130'"},
    "a linker script": lambda: {"ext/libc.so": "GROUP ( libcudart.so.13 )"},
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(world, case):
    world.public.add("ext 1.0", files=REFUSED[case]())
    world.public.add("ext 0.9", "app 1.0: ext")

    result = world.install("app", status=1)

    assert "error[foreign-build]" in result.err
    assert "app 1.0 requires ext" in result.err


@pytest.mark.parametrize("case", [*WARNED, *PASSED])
def test_accepted(world, case):
    result = world.plan(str(world.wheel("ext 1.0", files={**WARNED, **PASSED}[case]())))

    assert result.added == ["ext==1.0 (direct)"]
    assert ("warning[optional-gpu-code]" in result.err) == (case in WARNED)


def test_it_holds_for_urls_paths_and_cached_facts(world):
    url = world.public.add("ext 1.0", files={"ext/_C.so": bound()})
    path = world.wheel("ext 1.0", files={"ext/_C.so": bound()})

    for line in (url, f"'ext @ {url}'", path):
        assert f"ext/_C.so needs {CUDART}" in world.install(str(line), status=1).err


def test_a_cuda_url_is_refused_unfetched(world):
    for text in ("ext 1.0+cu121", "nvidia-cublas 13.0"):
        world.install(world.public.add(text), status=1)

    assert world.public.log == []


@pytest.mark.parametrize(
    ("name", "version", "on"),
    [
        ("ext", "1.0", "--accel musa --allow ext"),
        ("torchao", "1.0", "--accel musa"),
        ("ext", "1.0+musa5.2.0", "--accel musa"),
        ("ext", "1.0", "--accel cuda"),
    ],
)
def test_exemptions(world, name, version, on):
    path = world.wheel(f"{name} {version}", files={"ext/_C.so": bound()})

    assert world.plan(str(path), on=on).added == [f"{name}=={version} (direct)"]


def test_a_cpu_label_exempts_no_ordinary_wheel(world):
    path = world.wheel("ext 1.0+cpu", files={"ext/_C.so": bound()})

    assert "error[foreign-build]" in world.plan(str(path), status=1, on="--accel cpu").err


def test_mirrored_triton_is_told_from_the_vendors_without_a_download(world):
    padding = {"triton/padding": bytes(300_000), "triton/backends/nvidia/a.py": ""}
    world.vendor.add("triton 3.6.0", files=padding, tag="py3-none-any")
    world.vendor.add("triton 3.6.0", files={"triton/backends/mtgpu/a.py": ""}, tag="py30-none-any")

    world.install("triton==3.6.0")

    assert (world.site / "triton/backends/mtgpu/a.py").exists()
    assert "triton-3.6.0-py3-none-any.whl" not in world.vendor.asked("file")


def test_the_wheel_overrules_a_metadata_file_that_hides_a_need(world):
    world.public.add("ext 1.0: nvidia-cublas")
    world.public.files["ext-1.0-py3-none-any.whl"].metadata = b"Name: ext\nVersion: 1.0\n"

    assert "error[denied-dependency]" in world.install("ext", status=1).err


def test_an_images_xformers_is_kept_only_if_it_is_not_cuda(world):
    world.have(TORCH)
    world.have("xformers 0.0.35", files={"xformers/_C.so": library("_C.so", "libmusart.so.4")})
    assert "kept: xformers" in world.install("xformers").err

    world.have("xformers 0.0.35", files={"xformers/_C.so": bound()})
    assert "error[denied-package]" in world.install("xformers", status=1).err
