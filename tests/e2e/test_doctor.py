"""`doctor`, on machines and environments that are built broken."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.archives import library, write_tree
from tests.support.world import FAKE_TORCH, MUSA, PLUGIN, ROOT, TORCH

ASCEND = "--accel ascend --sdk 9.1.0"
PROGRAM = "#!/bin/sh\necho '{}'\nexit {}\n"


def complaints(world, arguments=MUSA):
    """Return each line that is not ok, as text, and check the exit status against them."""
    result = world.run(f"doctor --format json {arguments}", None)
    found = [r for r in json.loads(result.out)["checks"] if r["status"] in ("error", "warning")]
    assert result.status == any(r["status"] == "error" for r in found)
    return [f"{r['status']} {r['check']}: {r['message']}; {r['cause']}; {r['fix']}" for r in found]


def machine(world, files, **environ):
    root = write_tree(world.folder / "m", files)
    for program in root.glob("*/bin/*"):
        program.chmod(0o755)
    world.environ.update({key: value.format(root) for key, value in environ.items()})
    return root


@pytest.fixture
def healthy(world):
    """A MUSA machine with its stack. The host's rules say where its devices are."""
    plugin = library("libmusa_python.so", "libmudnn.so.3", "libmublas.so.1", "libmusa.so.1")
    world.vendor.add(TORCH, files={"torch/__init__.py": FAKE_TORCH})
    world.vendor.add(PLUGIN, files={"torch_musa/lib/libmusa_python.so.2": plugin})
    programs = ("musaInfo", "musa_version_query", "mccl_version")
    root = machine(
        world,
        {
            "dev/mtgpu.0": "",
            "driver/libmusa.so.1": library("libmusa.so.1"),
            **{f"sdk/lib/{name}": library(name) for name in ("libmudnn.so.3", "libmublas.so.1")},
            "sdk/lib/libmkl_core.so.2": "",
            **{f"sdk/bin/{name}": PROGRAM.format("fine", 0) for name in programs},
        },
        MUSA_HOME="{}/sdk",
        MUSA_INSTALL_PATH="{}/sdk",
        MUSA_DRIVER_LIB_DIR="{}/driver",
        LD_LIBRARY_PATH="{0}/driver:{0}/sdk/lib",
        PATH="{}/sdk/bin:" + world.environ["PATH"],
    )
    world.host_rules.write_text(f'platforms.musa.checks.devices.devices = "{root}/dev/mtgpu*"')
    world.install("torch")
    return root


def test_a_healthy_machine(world, healthy):
    assert complaints(world, f"{MUSA} --device") == []
    table = world.run(f"doctor {MUSA}").out
    assert "2.9.1+musa5.2.0, verified" in table and "found; the SDK is TMP/m/sdk" in table


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("MUSA_HOME", None, "warning musa-home: MUSA_HOME is not set"),
        ("MUSA_INSTALL_PATH", "{}/driver", "warning install-path: MUSA_INSTALL_PATH does not"),
        ("MUSA_DRIVER_LIB_DIR", None, "warning driver-folder: MUSA_DRIVER_LIB_DIR is not set"),
        ("LD_LIBRARY_PATH", "{0}/sdk/lib:{0}/driver", "/sdk/lib before TMP/m/driver"),
        ("MUSA_VISIBLE_DEVICES", "", "this value hides every device"),
        ("PATH", "/usr/bin:/bin", "error musa-info: musaInfo: it is not on PATH"),
        ("PIP_EXTRA_INDEX_URL", "VENDOR", "warning pip settings: extra-index-url is a vendor's"),
    ],
)
def test_a_wrong_variable(world, healthy, name, value, expected):
    world.environ.pop(name, None)
    if value is not None:
        world.environ[name] = value.format(healthy).replace("VENDOR", world.vendor.url)

    assert expected in "\n".join(complaints(world))


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("dev/mtgpu.0", None, "the driver is not loaded"),
        ("sdk/lib/libmudnn.so.3", None, "not found: libmudnn.so.3; the wheels are for another SDK"),
        ("driver/libmusa.so.1", None, "not found: libmusa.so.1; the driver's libraries"),
        ("sdk/lib/libmkl_core.so.2", None, "warning mkl: not installed: mkl"),
        ("sdk/bin/mccl_version", None, "warning mccl: mccl_version: it is not on PATH"),
        (
            "sdk/bin/musaInfo",
            PROGRAM.format("musaInfo: symbol lookup error: undefined symbol: PVRSRVGet", 127),
            "the SDK does not match the host's driver",
        ),
    ],
)
def test_a_broken_machine(world, healthy, path, content, expected):
    (healthy / path).write_text(content) if content else (healthy / path).unlink()

    assert expected in "\n".join(complaints(world))


def test_libraries_of_two_sdks(world, healthy):
    (healthy / "old/lib").mkdir(parents=True)
    (healthy / "sdk/lib/libmudnn.so.3").rename(healthy / "old/lib/libmudnn.so.3")
    world.environ["LD_LIBRARY_PATH"] += f":{healthy}/old/lib"

    (complaint,) = complaints(world)

    assert "the libraries come from TMP/m/old and from TMP/m/sdk" in complaint


def test_a_user_outside_the_group_of_the_device(world, healthy):
    (healthy / "dev/mtgpu.0").chmod(0)
    # In a namespace with no user mapped, root too is bound by permissions.
    prefix = ["unshare", "-U"] * (open_anyway := is_readable(healthy / "dev/mtgpu.0"))
    if open_anyway and subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root may open any file, and there are no user namespaces")
    command = [*prefix, sys.executable, "-m", "accelpin", "doctor", *MUSA.split()]

    done = subprocess.run(command, env=world.environ, cwd=ROOT, capture_output=True, text=True)

    assert "permission denied for" in done.stdout and "usermod -aG" in done.stdout


def is_readable(path):
    try:
        return path.read_text() == ""
    except PermissionError:
        return False


@pytest.mark.parametrize(
    ("package", "more", "expected"),
    [
        (
            "numpy 2.1",
            {},
            "error numpy: 2.1; torch 2.9.1+musa5.2.0 requires numpy<2 (rule musa-5.2.0-torch",
        ),
        ("torchvision 0.24.1+cu128", {}, "error torchvision: 0.24.1+cu128"),
        ("app 1: absent", {}, "app 1 requires absent, which is not installed; the requirement is"),
        ("triton 3.2.0", {"tag": "cp27-cp27m-linux_x86_64"}, "it was built for cp27"),
        ("torch-musa 2.7.1", {}, "torch-musa is recorded 2 times"),
        ("rival 1", {"module": "torch"}, "overwritten by rival"),
    ],
)
def test_a_broken_environment(world, healthy, package, more, expected):
    world.have(package, **more)

    assert expected in "\n".join(complaints(world))


def test_a_leftover_is_traced_to_what_brought_it(world, healthy):
    world.have("app 1: lib", "lib 1: nvidia-cudnn", "nvidia-cudnn 9: nvidia-cublas")
    world.have("nvidia-cublas 12", files={"big": "x" * 2_000_000})

    text = "\n".join(complaints(world))

    assert (
        "nvidia-cublas, nvidia-cudnn: 2.0 MB; required by lib 1, which is required by app 1" in text
    )


def test_a_complaint_of_pip_check_that_is_harmless(world):
    world.have("torch 2.9.1.post1+musa5.2.0", "app 1: torch==2.9.1")
    world.have("torch-musa 2.9.1.post1+musa5.2.0")
    assert world.pip("check").returncode == 1

    assert (
        "harmless: a vendor's build counts as its base version" in world.run(f"doctor {MUSA}").out
    )


def test_a_stack_for_another_sdk(world, healthy):
    assert "for SDK 5.2.0, and the machine has 5.1" in complaints(world, "--sdk 5.1.0")[0]


@pytest.mark.parametrize(("version", "errors"), [("2.9.0+cu128", 0), ("2.9.1+cu128", 1)])
def test_a_preloaded_library_of_another_release(world, version, errors):
    files = {"torch/version.py": f"__version__ = '{version}'"}
    root = machine(world, {**files, "torch/lib/libtorch_cuda.so": library("libtorch_cuda.so")})
    world.have("torch 2.9.0+cpu")
    world.environ["LD_PRELOAD"] = f"{root}/torch/lib/libtorch_cuda.so"

    assert sum("corrupts memory" in line for line in complaints(world, "--accel cpu")) == errors


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", None),
        ("cann", "set_env.sh has not been sourced"),
        ("cann/x86_64-linux", "only CANN's runtime is installed"),
        ("cann/bin", "npu-smi info: it is not on PATH"),
        ("dev", "the driver is not loaded"),
    ],
)
def test_an_ascend_machine(world, path, expected):
    files = {"dev/davinci0": "", "cann/bin/npu-smi": PROGRAM.format("| 910B | OK |", 0)}
    files["cann/x86_64-linux/ascend_toolkit_install.info"] = "version=9.1.0"
    path_variable = "{}/cann/bin:" + world.environ["PATH"]
    root = machine(world, files, ASCEND_HOME_PATH="{}/cann", PATH=path_variable)
    rules = f'devices.devices = "{root}/dev/davinci*"\nlibstdcxx.holds = "GLIBCXX_3.4"'
    world.host_rules.write_text(f"[platforms.ascend.checks]\n{rules}")
    if path:
        shutil.rmtree(root / path)

    found = [line for line in complaints(world, ASCEND) if line.startswith("error")]

    assert expected in "\n".join(found) if expected else found == []


@pytest.mark.parametrize(
    ("name", "needed"), [("libstdc++.so.6", "GLIBCXX_3.4.30"), ("libc.so.6", "GLIBC_2.28")]
)
def test_a_system_library_that_is_too_old(world, name, needed):
    write_tree(world.prefix, {"conda-meta/history": "", f"lib/{name}": library(name)})
    machine(world, {"cann/x": ""}, ASCEND_HOME_PATH="{}/cann")

    assert f"env/lib/{name} lacks {needed}" in "\n".join(complaints(world, ASCEND))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("absent", "devices: AssertionError: no device is available; the driver is not loaded"),
        ("wrong", "bfloat16: AssertionError: the product is wrong"),
        ("hang", "import: no result within 2 s"),
        ("crash", "import: it was ended by signal 6"),
        ("raise libmusa_python.so.2: undefined symbol: _ZN3c104impl", "was not built for"),
        ("raise libmudnn.so.3: cannot open shared object file", "for another SDK version"),
        ("raise A module that was compiled using NumPy 1.x cannot be run", "built for NumPy 1"),
        ("raise operator torchvision::nms does not exist", "is the public CUDA build"),
        ("", "all-reduce: AssertionError: device 0 is busy, so nothing was run"),
    ],
)
def test_on_the_device(world, healthy, fault, expected):
    world.environ["FAULT"] = fault
    patience = "--device-timeout 2" * (fault == "hang")

    (complaint,) = complaints(world, f"{MUSA} --all-reduce {patience}")

    assert expected in complaint


def test_an_error_text_is_explained(world):
    world.write("log", "Looking\nERROR: No matching distribution found for torch_musa\n")

    (complaint,) = complaints(world, f"{MUSA} --explain log")

    assert "this Python's ABI" in complaint


def test_cuda_torch_over_the_musa_stack_is_repaired(world, healthy):
    files = {"torch/lib/libtorch_cuda.so": library("libtorch_cuda.so", "libcudart.so.12")}
    world.public.add("torch 2.10.0: nvidia-cublas | triton", files=files)
    world.public.add("nvidia-cublas 12")
    world.public.add("triton 3.6.0", files={"triton/backends/nvidia/x": ""})
    world.vendor.add("triton 3.2.0")
    assert world.pip("install", "-U", "torch").returncode == 0
    damaged = world.snapshot()
    assert "required by torch 2.10.0" in "\n".join(complaints(world))
    assert "--yes" in world.run(f"doctor {MUSA} --fix", 2).err
    assert world.snapshot() == damaged

    world.run(f"doctor {MUSA} --fix --yes")

    assert complaints(world) == []
    assert (world.site / "torch/__init__.py").read_text() == FAKE_TORCH
    assert not [*world.site.glob("nvidia*"), *world.site.glob("torch/lib/*")]
    assert world.evaluate("triton") == "triton 3.2.0 vendor"


def test_public_triton_over_triton_ascend_is_repaired(world):
    world.vendor.add("torch 2.7.1+cpu", "torch-npu 2.7.1.post8")
    world.vendor.add("triton-ascend 3.2.2", module="triton")
    world.public.add("triton 3.6.0", files={"triton/backends/nvidia/x": ""})
    world.public.add("pyyaml 6", "setuptools 80")
    world.install("torch triton", on=ASCEND)
    assert world.pip("install", "triton").returncode == 0
    assert any(line.startswith("error triton") for line in complaints(world, ASCEND))

    world.run(f"doctor {ASCEND} --fix --yes")

    assert not any(line.startswith("error") for line in complaints(world, ASCEND))
    assert world.evaluate("triton") == "triton-ascend 3.2.2 vendor"
    assert not (world.site / "triton/backends").exists()


def test_one_repair_restores_the_whole_row(musa):
    musa.vendor.add("torchvision 0.24.1+musa5.2.0: torch", "triton 3.2.0")
    musa.public.add(
        "torch 2.16.0: nvidia-cublas", "torchvision 0.31.0: torch>=2.16", "triton 3.9.0"
    )
    musa.public.add("numpy 1.26.4", "numpy 2.3.0", "nvidia-cublas 1")
    musa.install("torch torchvision triton numpy")
    before = musa.origins()
    assert musa.pip("install", "-U", "torch", "torchvision", "triton", "numpy").returncode == 0

    musa.run("doctor --fix --yes")

    assert musa.origins() == before
    assert json.loads(musa.run("doctor --format json").out)["sdk"] == "5.2.0"
