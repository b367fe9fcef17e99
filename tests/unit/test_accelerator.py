"""Detection, on made-up file trees."""

from types import SimpleNamespace

import pytest
from packaging.version import Version

from accelpin.config.platforms import choose_platform
from accelpin.config.settings import load_layers
from accelpin.environment.hardware import Machine
from accelpin.models.errors import UsageError
from tests.support.archives import write_tree

VERSION_JSON = (
    '{"mcc": {"version": "9.9"},\n "musa_toolkits": {\n  "branch": "x",\n  "version": "%s"}}'
)
INSTALL_INFO = "package_name=toolkit\ninnerversion=V100R001\nversion=%s\ncompatible_version=[V1]\n"
QUERY = """#!/bin/sh
echo 'mcc:
{
\t"version":\t"1"
}
musa_toolkits:
{
\t"version":\t"4.2.0"
}'
"""


@pytest.fixture
def detect(world):
    layers = load_layers({}, world.environ)

    def run(files, installed=(), **environ):
        root = write_tree(world.folder / "root", files)
        for program in root.glob("bin/*"):
            program.chmod(0o755)
        machine = Machine({"PATH": str(root / "bin"), **environ}, root)
        packages = {
            name: SimpleNamespace(version=Version(f"1+{label}" if label else "1"), record=None)
            for name, label in dict(installed).items()
        }
        name = choose_platform(layers, machine, lambda: packages).name
        return name, (machine.sdk(layers.rules(name)) or [None])[0]

    return run


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ("cpu", None)),
        ({"usr/local/cuda/bin/nvcc": ""}, ("cpu", None)),
        ({"sys/bus/pci/devices/0/vendor": "0x19e5\n"}, ("cpu", None)),
        ({"dev/mtgpu.0": ""}, ("musa", None)),
        ({"sys/bus/pci/devices/0/vendor": "0x1ed5\n"}, ("musa", None)),
        ({"usr/local/musa/version.json": VERSION_JSON % "5.1.0"}, ("musa", "5.1.0")),
        ({"bin/musa_version_query": QUERY}, ("musa", "4.2.0")),
        (
            {"dev/davinci0": "", "usr/local/Ascend/driver/version.info": "Version=25.3"},
            ("ascend", None),
        ),
        (
            {
                "usr/local/Ascend/cann/aarch64-linux/ascend_toolkit_install.info": INSTALL_INFO
                % "8.5.0"
            },
            ("ascend", "8.5.0"),
        ),
        (
            {
                "usr/local/Ascend/ascend-toolkit/latest/version.cfg": (
                    "# version: 1.0\nruntime_running_version=[7.6.0.1.220:8.0.RC3]\n"
                )
            },
            ("ascend", "8.0.RC3"),
        ),
        ({"dev/nvidia0": "", "sys/module/nvidia/version": "550.144.03\n"}, ("cuda", "12.6")),
        (
            {
                "dev/nvidiactl": "",
                "proc/driver/nvidia/version": "NVRM: x86_64 Module  580.65.06  Sun",
            },
            ("cuda", "13.0"),
        ),
    ],
)
def test_machines(detect, files, expected):
    assert detect(files) == expected


def test_a_variable_chooses_among_sdks(detect):
    files = {
        f"{d}/version.json": VERSION_JSON % v for d, v in [("usr/local/musa", 1), ("opt/m", 2)]
    }

    assert detect(files, MUSA_HOME="/opt/m") == ("musa", "2")


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({"torch": "musa5.2.0"}, "musa"),
        ({"torch": "cpu", "torch-npu": None}, "ascend"),
        ({"torch": "cpu"}, "cpu"),
        ({"torch": "cu128"}, "cpu"),
    ],
)
def test_the_installed_stack_decides_when_the_machine_does_not(detect, installed, expected):
    assert detect({}, installed)[0] == expected


def test_conflicting_signs(detect):
    with pytest.raises(UsageError) as caught:
        detect({"dev/nvidia0": "", "dev/mtgpu0": ""})

    assert caught.value.findings[0].hint == "pass --accel cuda or --accel musa"


ROCM = {"opt/rocm/.info/version": "6.4.1-83", "dev/kfd": "", "bin/rocminfo": ""}
CUDA = {"usr/local/cuda/bin/nvcc": "", "bin/nvidia-smi": ""}


def pci(address, vendor):
    folder = f"sys/bus/pci/devices/0000:{address}"
    return {f"{folder}/vendor": vendor, f"{folder}/class": "0x030000"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (ROCM, ("rocm", "6.4.1")),
        ({"dev/kfd": ""}, ("cpu", None)),
        ({**ROCM, "opt/dtk/lib/x": "", "dev/mkfd": ""}, ("hygon", None)),
        (pci("03:00.0", "0x8086"), ("xpu", None)),
        (pci("00:02.0", "0x8086"), ("cpu", None)),
        ({**CUDA, "opt/maca/Version.txt": "Version:3.8.1.2"}, ("metax", "3.8.1.2")),
        ({**CUDA, "dev/iluvatar0": ""}, ("iluvatar", None)),
        ({**CUDA, "dev/xpu0": "", "bin/xpu-smi": ""}, ("kunlunxin", None)),
        ({"usr/local/neuware/version.txt": "Neuware Version 4.7.2"}, ("cambricon", "4.7.2")),
        ({"bin/hl-smi": ""}, ("gaudi", None)),
        ({"bin/ppu-smi": ""}, ("flagos-thead", None)),
        ({"bin/spacemit-tcm-smi": ""}, ("flagos-spacemit", None)),
        ({"bin/pt_smi": ""}, ("flagos-sunrise", None)),
        ({"bin/tsm_smi": ""}, ("flagos-tsingmicro", None)),
    ],
)
def test_each_vendor_is_told_from_its_look_alike(detect, files, expected):
    assert detect(files) == expected


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({"torch": "cpu", "torch-gcu": None}, "enflame"),
        ({"torch": "cu129", "xmlir": None}, "kunlunxin"),
        ({"torch": "das.opt1.dtk2604"}, "hygon"),
        ({"torch": "metax3.8.1.0"}, "metax"),
    ],
)
def test_an_image_is_told_by_its_stack(detect, installed, expected):
    assert detect({}, installed)[0] == expected
