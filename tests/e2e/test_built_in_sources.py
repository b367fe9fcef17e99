"""Each platform's built-in source, with the vendor's file names and without --source."""

import json
import os
import re

import pytest

from accelpin.config import rule_files
from accelpin.config.settings import load_layers
from tests.support.archives import Package
from tests.support.vendors import TAG, TARGET, VendorHosts

PYTORCH = "download.pytorch.org/whl"
CPU = f"{PYTORCH}/cpu"
AMD = "stable.repo.amd.com/rocm/whl-next"
NO_INDEX = None  # the vendor has none, so its wheels are in a directory


def flagos(vendor):
    return f"resource.flagos.net/repository/flagos-pypi-{vendor}/simple"


# Each has "PLATFORM [--sdk VERSION]": {index: files}. All these files must be installed.
LISTED = {
    "cpu": {CPU: ["torch 2.14.0+cpu", "torchvision 0.29.0+cpu", "torchcodec 0.16.0+cpu"]},
    "cuda --sdk 13.0": {
        f"{PYTORCH}/cu130": ["torch 2.14.0+cu130", "triton 3.8.0", "torchcodec 0.16.0+cu130"]
    },
    "rocm --sdk 6.4.1": {
        f"{PYTORCH}/rocm6.4": [
            "torch 2.9.1+rocm6.4: pytorch-triton-rocm==3.5.1",
            "pytorch-triton-rocm 3.5.1",
        ],
        CPU: ["torchcodec 0.9.1"],
    },
    "rocm-amd --sdk 7.14": {
        "repo.amd.com/rocm/whl-multi-arch": [
            "torch 2.12.0+rocm7.14.0: triton==3.7.1+git0263a6a6.rocm7.14.0",
            "triton 3.7.1+git0263a6a6.rocm7.14.0",
            "torchaudio 2.11.0+rocm7.14.0",
            "apex 1.12.0+rocm7.14.0",
        ]
    },
    "xpu": {f"{PYTORCH}/xpu": ["torch 2.13.0+xpu: triton-xpu==3.7.2", "triton-xpu 3.7.2"]},
    "musa --sdk 5.2.0": {
        "dl.mthreads.com/repo/api/pypi/pypi/simple": [
            "torch 2.11.0.post2+musa5.2.0",
            "torch-musa 2.11.0.post2+musa5.2.0",
            "torchaudio 2.11.0.post2+musa5.2.0",
            "triton 3.2.0",
            "flash-attn-3 0.2.7+musa",
            "deep-ep 1.1.0+musa5.2.0torch2.11.0.post2",
            "apache-tvm-ffi 0.1.11.post1+musa.1",
        ]
    },
    "ascend --sdk 9.1.0": {
        CPU: ["torch 2.10.0+cpu", "torchcodec 0.10.0"],
        "mirrors.huaweicloud.com/ascend/repos/pypi": [
            "torch-npu 2.10.0.post6: torch==2.10.0+cpu",
            "triton-ascend 3.2.2",
        ],
    },
    "metax --sdk 3.8.0.3": {
        "repos.metax-tech.com/r/maca-pypi/simple": [
            "torch 2.10.0+metax3.8.0.7",
            "torchaudio 2.4.1+metax3.8.0.7",
            "torchcodec 0.6.0+metax3.8.0.7",
            "flash-attn 2.6.3+metax3.8.0.7torch2.10",
            "mcoplib 0.4.2+maca3.5.3.20.torch2.10",
        ]
    },
    "gaudi --sdk 1.22.0": {NO_INDEX: ["torch 2.7.1+hpu.1.22.0", "habana-torch-plugin 1.22.0"]},
    "flagos-ascend --sdk 9.0.0": {
        CPU: ["torch 2.10.0+cpu"],
        flagos("ascend"): ["torch-npu 2.10.0", "flagtree 0.6.0+ascend3.5"],
    },
    "flagos-cambricon --sdk 4.7.2": {
        CPU: ["torch 2.11.0+cpu"],
        flagos("cambricon"): ["torch-mlu 1.33.1+torch2.11.0", "triton 3.4.0+mlu2.1.1"],
    },
    "flagos-enflame --sdk 1.10.6": {
        CPU: ["torch 2.11.0+cpu"],
        flagos("enflame"): [
            "torch-gcu 2.11.0+3.8.20260713",
            "torchcodec 3.8.20260624+torch.2.11.0",
            "flash-attn 2.7.2+torch.2.11.0.gcu.3.8.20260706",
        ],
    },
    "flagos-hygon --sdk 26.04": {
        flagos("hygon"): ["torch 2.9.0+das.opt1.dtk2604", "triton 3.3.0+das.opt1.dtk2604.torch290"]
    },
    "flagos-iluvatar --sdk 4.4.0": {
        flagos("iluvatar"): ["torch 2.7.1+corex.4.4.0", "triton 3.1.0+corex.4.4.0"]
    },
    "flagos-kunlunxin --sdk 5.37.1": {
        flagos("kunlunxin"): [
            "torch 2.9.0+cu129",
            "xmlir 1.0.0.1",
            "xformers 0.0.29+1e7a8ec.d20260114",
            "flagtree 0.5.1+xpu3.0",
        ]
    },
    "flagos-metax --sdk 3.8.1.3": {
        flagos("metax"): ["torch 2.10.0+metax3.8.1.0", "flagtree 0.6.1a2+metax3.6"]
    },
    "flagos-mthreads --sdk 4.3.6": {
        flagos("mthreads"): [
            "torch 2.9.0+musa.4.3.6",
            "torch-musa 2.9.0",
            "triton 3.6.0+git89458660",
        ]
    },
    "flagos-nvidia --sdk 12.8": {flagos("nvidia"): ["torch 2.10.0+cu128", "flagtree 0.6.0"]},
    "flagos-spacemit": {flagos("spacemit"): ["torch 2.8.0+spacemit.0", "triton 3.6.0+spacemit.a5"]},
    "flagos-sunrise": {
        CPU: ["torch 2.11.0+cpu"],
        flagos("sunrise"): ["torch-ptpu 0.2.3+torch2.11", "triton 3.6.0.1+git0a5cfb35"],
    },
    "flagos-thead": {flagos("thead"): ["torch 2.9.0+ppu2.0.0.oe", "triton 3.5.0+ppu2.0.0.oe"]},
    "flagos-tsingmicro": {
        CPU: ["torch 2.11.0+cpu"],
        flagos("tsingmicro"): [
            "torch-txda 0.1.0+20260728.f6fbdb71",
            "triton 3.6.0.post2026072919+git8f5b0609",
        ],
    },
}
# Made-up later versions, named in the same way.
LATER_CPU = ["torch 3.1.0+cpu", "torchvision 0.41.0+cpu: torch==3.1.0"]
LATER_MUSA = ["torch 3.1.0.post1+musa9.0.0", "torch-musa 3.1.0.post1+musa9.0.0", "triton-musa 4.1"]
LATER_ASCEND = ["torch-npu 3.1.0.post1: torch==3.1.0", "triton-ascend 4.1.0"]
LATER_METAX = ["torch 3.1.0+metax9.0.0.1", "flash-attn 2.9+metax9.0.0.1torch3.1"]
UNLISTED = {
    "cpu": {CPU: [*LATER_CPU, "torchaudio 2.11.0+cpu", "torchcodec 0.30.0+cpu"]},
    "cuda --sdk 15.4": {f"{PYTORCH}/cu154": ["torch 3.1.0+cu154: triton==4.1.0", "triton 4.1.0"]},
    "rocm --sdk 12.0.1": {
        f"{PYTORCH}/rocm12.0": ["torch 3.1.0+rocm12.0: triton-rocm==4.1.0", "triton-rocm 4.1.0"]
    },
    "rocm-amd --sdk 12.0": {
        AMD: ["torch 3.1.0+rocm12.0.0: triton", "triton 4.1.0+git669b31ac.rocm12.0.0"]
    },
    "xpu": {f"{PYTORCH}/xpu": ["torch 3.1.0+xpu: triton-xpu==4.1.0", "triton-xpu 4.1.0"]},
    "musa --sdk 9.0.0": {"dl.mthreads.com/repo/api/pypi/pypi/simple": LATER_MUSA},
    "ascend --sdk 12.0.RC1": {
        CPU: LATER_CPU,
        "mirrors.huaweicloud.com/ascend/repos/pypi": LATER_ASCEND,
    },
    "metax --sdk 9.0.0.3": {"repos.metax-tech.com/r/maca-pypi/simple": LATER_METAX},
    "gaudi --sdk 2.0.0": {NO_INDEX: ["torch 3.1.0+hpu.2.0.0", "habana-torch-plugin 2.0.0"]},
    "flagos-ascend --sdk 12.0.0": {CPU: LATER_CPU, flagos("ascend"): LATER_ASCEND},
    "flagos-cambricon --sdk 9.0.0": {
        CPU: LATER_CPU,
        flagos("cambricon"): ["torch-mlu 1.50.0+torch3.1.0", "triton 4.1.0+mlu3.0.0"],
    },
    "flagos-enflame --sdk 3.0.0": {CPU: LATER_CPU, flagos("enflame"): ["torch-gcu 3.1.0+5.0.1"]},
    "flagos-hygon --sdk 30.04": {flagos("hygon"): ["torch 3.1.0+das.opt1.dtk3004"]},
    "flagos-iluvatar --sdk 9.0.0": {flagos("iluvatar"): ["torch 3.1.0+corex.9.0.0"]},
    "flagos-kunlunxin --sdk 9.0.0": {flagos("kunlunxin"): ["torch 3.1.0+cu154", "xmlir 2.0"]},
    "flagos-metax --sdk 9.0.0.3": {flagos("metax"): LATER_METAX},
    "flagos-mthreads --sdk 9.0.0": {flagos("mthreads"): LATER_MUSA},
    "flagos-nvidia --sdk 15.4": {flagos("nvidia"): ["torch 3.1.0+cu154"]},
    "flagos-spacemit": {flagos("spacemit"): ["torch 3.1.0+spacemit.1"]},
    "flagos-sunrise": {CPU: LATER_CPU, flagos("sunrise"): ["torch-ptpu 0.9.0+torch3.1"]},
    "flagos-thead": {flagos("thead"): ["torch 3.1.0+ppu5.0.0.oe"]},
    "flagos-tsingmicro": {
        CPU: LATER_CPU,
        flagos("tsingmicro"): ["torch-txda 0.9.0+20290101.f6fbdb71: torch==3.1.0"],
    },
}
for cases in (LISTED, UNLISTED):
    for vendor in ("cambricon", "enflame", "hygon", "iluvatar", "kunlunxin"):
        (case,) = [case for case in cases if case.startswith(f"flagos-{vendor}")]
        cases[case.removeprefix("flagos-")] = {
            index if index == CPU else NO_INDEX: [text for text in files if "flagtree" not in text]
            for index, files in cases[case].items()
        }


@pytest.fixture
def hosts(world, server, monkeypatch):
    """The vendors' hosts. accelpin finds its built-in rules in a copy that names them."""
    hosts = VendorHosts(server)
    hosts.write_rules(world.folder / "package/_rules")
    monkeypatch.setattr(rule_files, "_PACKAGE", world.folder / "package")
    del world.environ["ACCELPIN_SOURCE"]
    world.public.add("pyyaml 6", "setuptools 80")
    return hosts


def plan(world, platform, arguments, status=0):
    return world.plan(f"{TARGET} {arguments}", status, on=f"--accel {platform}")


def from_vendor(result):
    return sorted(line.split()[0] for line in result.added if "(public)" not in line)


def install_everything(world, hosts, platform, indexes):
    """Publish the files, beside a newer torch without a label, and check that they are chosen."""
    packages = [Package.parse(text) for texts in indexes.values() for text in texts]
    options = ""
    for index, texts in indexes.items():
        if index is NO_INDEX:
            options = f"--source {platform.split()[0]}=wheels"
            for text in texts:
                world.wheel(text, tag=TAG)
        else:
            hosts.add(index, *texts, "torch 9.0.0")
    names = [package.name for package in packages]

    result = plan(world, platform, f"{options} {' '.join(names)}")

    assert from_vendor(result) == sorted(f"{p.name}=={p.version}" for p in packages)
    assert set(world.public.asked()).isdisjoint(names)
    return result


def test_every_platform_has_both_tests():
    platforms = load_layers({}, {"ACCELPIN_HOST_RULES": os.devnull}).platforms

    for cases in (LISTED, UNLISTED):
        assert sorted(case.split()[0] for case in cases) == platforms


@pytest.mark.parametrize("platform", LISTED)
def test_the_built_in_source_gives_the_vendors_files(world, hosts, platform):
    result = install_everything(world, hosts, platform, LISTED[platform])

    assert "warning" not in result.err


@pytest.mark.parametrize("platform", UNLISTED)
def test_an_sdk_and_a_torch_newer_than_any_row(world, hosts, platform):
    result = install_everything(world, hosts, platform, UNLISTED[platform])

    assert "warning[unlisted]: the rules do not list torch 3.1.0" in result.err
    if "--sdk" in platform:
        assert f"SDK {platform.split()[-1]}" in result.err.splitlines()[0]


@pytest.mark.parametrize(("sdk", "post"), [("9.1.0", 10), ("9.1.1", 10), ("9.2.0", 11)])
def test_the_post_release_of_torch_npu_follows_cann(world, hosts, sdk, post):
    hosts.add(CPU, "torch 2.7.1+cpu")
    posts = (f"torch-npu 2.7.1.post{number}" for number in (8, 10, 11))
    hosts.add("mirrors.huaweicloud.com/ascend/repos/pypi", *posts)

    chosen = from_vendor(plan(world, f"ascend --sdk {sdk}", "torch"))

    assert chosen == [f"torch-npu==2.7.1.post{post}", "torch==2.7.1+cpu"]


class TestUnlistedSdk:
    @pytest.fixture
    def cuda(self, hosts):
        hosts.add(f"{PYTORCH}/cu132", "torch 2.14.1+cu132", "torchvision 0.29.1+cu132")
        hosts.add(f"{PYTORCH}/cu134", "torch 2.14.0+cu134", "torchvision 0.29.0+cu134")

    def test_its_own_builds_come_before_newer_ones_for_the_nearest_sdk(self, world, cuda):
        result = plan(world, "cuda --sdk 13.4", "torch torchvision")

        assert from_vendor(result) == ["torch==2.14.0+cu134", "torchvision==0.29.0+cu134"]
        assert "the rules do not list cuda SDK 13.4" in result.err

    def test_builds_for_two_sdks_are_not_mixed(self, world, cuda):
        result = plan(world, "cuda --sdk 13.4", "torch torchvision==0.29.1")

        assert from_vendor(result) == ["torch==2.14.1+cu132", "torchvision==0.29.1+cu132"]

    def test_without_an_index_it_takes_the_builds_of_the_nearest(self, world, cuda):
        result = plan(world, "cuda --sdk 13.3", "torch")

        assert from_vendor(result) == ["torch==2.14.1+cu132"]
        assert "no build for 13.3 was usable, so those for 13.2 are used" in result.err

    def test_uv_is_given_the_index_that_has_the_builds(self, world, hosts):
        hosts.add(f"{PYTORCH}/cu132", "torch 2.14.1+cu132", tag="py3-none-any")
        project = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['torch']\n"
        path = world.write("pyproject.toml", project)

        world.run("configure uv --accel cuda --sdk 13.3")

        assert "whl/cu132" in path.read_text() and "whl/cu133" not in path.read_text()

    def test_an_index_that_fails_is_an_error(self, world, hosts, cuda):
        hosts.is_down = lambda path: "cu134" in path

        assert "error[source-failed]" in plan(world, "cuda --sdk 13.4", "torch", status=3).err

    @pytest.mark.parametrize(
        ("sdk", "later_sdk", "label"),
        [("10.0", "10.0", "10.0"), ("7.13", "7.13", "7.2"), ("7.2.1", "7.2.3", "7.2")],
    )
    def test_it_is_kept_in_a_lock_and_by_later_runs(self, world, hosts, sdk, later_sdk, label):
        hosts.add(f"{PYTORCH}/rocm{label}", f"torch 2.14.0+rocm{label}", tag="py3-none-any")
        world.run(f"lock --accel rocm --sdk {sdk} torch")
        assert f'sdk = "{sdk}"' in next(world.folder.glob("pylock*.toml")).read_text()

        world.run(f"sync --accel rocm --sdk {later_sdk}")

        assert world.evaluate("torch") == f"torch 2.14.0+rocm{label} vendor"
        assert "warning" not in world.install("torch", on=f"--accel rocm --sdk {later_sdk}").err
        report = json.loads(world.run(f"doctor --sdk {later_sdk} --format json", None).out)
        assert {c["check"] for c in report["checks"] if c["status"] == "error"} <= {"devices"}


class TestAmd:
    GPUS = ("gfx1100", "gfx90a", "gfx942")

    @pytest.fixture(autouse=True)
    def amd(self, world, hosts):
        """Two SDKs, as AMD lays them out. The driver's files are below the test's directory."""
        for sdk in ("7.14.0", "10.0.0"):
            label = f"+rocm{sdk}"
            triton = f"3.8.0+git4cff872c.rocm{sdk}"
            needs = {
                f"torch 2.13.0{label}": f"rocm=={sdk} | rocm-bootstrap | triton=={triton}",
                f"torchvision 0.28.0{label}": "torch",
            }
            texts = [f"triton {triton}", f"rocm {sdk}: rocm-sdk-core", f"rocm-sdk-core {sdk}"]
            for title, requires in needs.items():
                name, version = title.split()
                for gpu in self.GPUS:
                    requires += f" | amd-{name}-device-{gpu}=={version}; extra == 'device-{gpu}'"
                    texts.append(f"amd-{name}-device-{gpu} {version}")
                texts.append(f"{title}: {requires}")
            hosts.add(AMD, *texts, tag="py3-none-any")
        hosts.add(AMD, "rocm-bootstrap 0.3.0", tag="py3-none-any")
        path = world.folder / "nodes/*/properties"
        world.host_rules.write_text(f"platforms.rocm-amd.kernels.path = '{path}'")

    def have_gpus(self, world, *numbers):
        for node, number in enumerate((0, *numbers)):  # the first node is the processor
            world.write(f"nodes/{node}/properties", f"simd_count 4\ngfx_target_version {number}\n")

    def kernels(self, world, arguments):
        result = world.plan(arguments, on="--accel rocm-amd")
        return re.findall(r"^amd-(.*?)==", "\n".join(result.added), re.MULTILINE), result.err

    def test_the_documented_command_asks_only_amd_and_takes_the_newest_sdk(self, world, hosts):
        rocm = Package.parse("rocm 10.0.0: rocm-sdk-core")  # AMD publishes it only as an sdist
        hosts.put(AMD, rocm, *rocm.sdist())
        arguments = "--no-binary rocm torch[device-gfx942] torchvision[device-gfx942]"

        result = world.install(arguments, on="--accel rocm-amd")

        assert from_vendor(result) == [
            "amd-torch-device-gfx942==2.13.0+rocm10.0.0",
            "amd-torchvision-device-gfx942==0.28.0+rocm10.0.0",
            "rocm-bootstrap==0.3.0",
            "rocm-sdk-core==10.0.0",
            "rocm==10.0.0",
            "torch==2.13.0+rocm10.0.0",
            "torchvision==0.28.0+rocm10.0.0",
            "triton==3.8.0+git4cff872c.rocm10.0.0",
        ]
        assert not world.public.asked() and "warning" not in result.err
        assert world.install(f"-U {arguments}", on="--accel rocm-amd").added == []

    def test_plain_torch_gets_the_kernels_of_each_detected_gpu(self, world):
        self.have_gpus(world, 90010, 110000, 90010)

        kernels, said = self.kernels(world, "torch")

        assert kernels == ["torch-device-gfx1100", "torch-device-gfx90a"]
        assert "torch[device-gfx90a,device-gfx1100], for this machine's GPU" in said

    def test_a_given_gpu_wins_and_applies_to_torchvision_too(self, world):
        self.have_gpus(world, 110000)

        kernels, _ = self.kernels(world, "torchvision torch[device-gfx942]")

        assert kernels == ["torch-device-gfx942", "torchvision-device-gfx942"]

    def test_the_runtimes_own_override_wins(self, world):
        self.have_gpus(world, 110003)
        world.environ["HSA_OVERRIDE_GFX_VERSION"] = "11.0.0"

        assert self.kernels(world, "torch")[0] == ["torch-device-gfx1100"]

    @pytest.mark.parametrize(
        ("gpus", "options", "message"),
        [
            ([], "", "without GPU kernels, because no GPU was detected"),
            ([110000], TARGET, "without GPU kernels"),
            ([130000], "", "has no extra device-gfx1300"),
        ],
    )
    def test_the_warning_names_an_extra_that_works(self, world, gpus, options, message):
        self.have_gpus(world, *gpus)
        kernels, said = self.kernels(world, f"{options} torch")
        assert kernels == [] and message in said

        (hinted,) = re.findall(r"add ('.*?') to the requirements", said)
        kernels, said = self.kernels(world, f"{options} torch {hinted}")

        assert kernels == ["torch-device-gfx942"] and "warning" not in said

    def test_a_given_gpu_without_kernels_gets_the_warning_too(self, world):
        _, said = self.kernels(world, "torch[device-gfx1300]")

        (hinted,) = re.findall(r"cannot use that GPU\n  hint: write ('.*?') instead", said)

        assert self.kernels(world, hinted)[0] == ["torch-device-gfx942"]

    def test_its_other_own_packages_are_not_asked_of_the_public_index(self, world, hosts):
        names = ["migraphx", "migraphx-libs", "torch-migraphx", "transformer-engine"]
        names += ["jax-rocm10-pjrt", "jax-rocm10-plugin", "rocm-profiler", "rocm-sdk-devel"]
        hosts.add(AMD, *(f"{name} 2" for name in names), tag="py3-none-any")

        result = world.plan(" ".join(names), on="--accel rocm-amd")

        assert len(from_vendor(result)) == len(names) and not world.public.asked()

    def test_a_project_may_name_the_extra(self, world):
        world.public.add("app 1: torch[device-gfx90a]")

        kernels, said = self.kernels(world, "app")

        assert kernels == ["torch-device-gfx90a"] and "warning" not in said

    def test_kernels_can_be_added_to_an_installed_torch(self, world):
        world.install("torch", on="--accel rocm-amd")

        assert self.kernels(world, "torch[device-gfx942]")[0] == ["torch-device-gfx942"]


class TestTorchcodec:
    @pytest.fixture(autouse=True)
    def codecs(self, hosts):
        versions = ("0.5", "0.6.0", "0.7.0", "0.8.1", "0.11.0+cpu", "0.16.0+cpu")
        hosts.add(CPU, *(f"torchcodec {version}" for version in versions))
        hosts.add(CPU, "torch 2.8.0+cpu", "torch 2.14.1+cpu", "torch 2.16.0+cpu")

    @pytest.mark.parametrize(
        ("requirements", "torch", "torchcodec"),
        [
            ("torch==2.8.0 torchcodec", "2.8.0+cpu", "0.7.0"),
            ("torch torchcodec==0.6.0", "2.8.0+cpu", "0.6.0"),
            ("torch torchcodec", "2.16.0+cpu", "0.16.0+cpu"),
            ("--adapt torch==2.8.0 torchcodec==0.5", "2.8.0+cpu", "0.7.0"),
        ],
    )
    def test_it_matches_torch(self, world, requirements, torch, torchcodec):
        chosen = from_vendor(plan(world, "cpu", requirements))

        assert chosen == [f"torch=={torch}", f"torchcodec=={torchcodec}"]

    def test_the_cpu_build_is_at_home_on_rocm(self, world, hosts):
        on = "--accel rocm --sdk 7.2"
        world.have("torch 2.14.0+rocm7.2")
        files = {"torchcodec/version.py": "__version__ = '0.15.0+cpu'"}
        package = Package.parse("torchcodec 0.15.0", files=files)
        hosts.put(CPU, package, *package.wheel())

        assert world.install("torchcodec==0.15.0", on=on).added == [
            "torchcodec==0.15.0 (torch-cpu)"
        ]
        (world.site / ".accelpin/record.json").unlink()
        assert "warning" not in world.install("torchcodec", on=on).err

    def test_the_hint_for_the_public_index_works(self, world):
        world.public.add("torchcodec 0.7.1")
        arguments = "torch==2.8.0 torchcodec==0.7.1"
        assert "--source torchcodec=public" in plan(world, "cpu", arguments, status=1).err

        result = plan(world, "cpu", f"--source torchcodec=public {arguments}")

        assert "torchcodec==0.7.1 (public)" in result.added
