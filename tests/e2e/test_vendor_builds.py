"""A build with the platform's label or libraries is the vendor's, whatever its name."""

import re

import pytest

from tests.support.archives import library
from tests.support.index import Index
from tests.support.vendors import TARGET
from tests.support.world import MUSA

ROCM = "--accel rocm --sdk 7.2"
ASCEND = "--accel ascend --sdk 9.1.0"
VLLM = "vllm 0.22.1+rocm722"


def linked_to(*needed):
    return {"ext/_C.so": library("_C.so", *needed)}


@pytest.fixture
def extra(world, server):
    """An extra index. It mirrors the CUDA vllm of the public one, of which nothing may be read."""
    index = Index(server, "extra")
    for each in (world.public, index):
        each.add("vllm 0.23.0: nvidia-cublas", "vllm 0.22.1: nvidia-cublas")
    world.public.add("app 1: vllm>=0.20")
    yield index
    assert "vllm" not in world.public.asked()
    assert [name for kind, name in index.log if kind != "page" and "+" not in name] == []


class TestOffered:
    @pytest.mark.parametrize(
        "requirement", ["vllm", "vllm==0.22.1", "app", "--adapt vllm", "--as-of 2020-01-01 app"]
    )
    def test_on_an_extra_index(self, world, extra, requirement):
        assert "--extra-index-url" in world.plan(requirement.split()[-1], 1, on=ROCM).err
        extra.add(VLLM)

        result = world.plan(f"--extra-index-url {extra.url} {requirement}", on=ROCM)

        assert "vllm==0.22.1+rocm722 (public)" in result.added

    def test_it_is_locked_checked_and_kept(self, world, extra):
        extra.add(VLLM)
        world.write("r.txt", f"--extra-index-url {extra.url}\nvllm")
        world.run(f"check --resolve {ROCM} r.txt")
        world.run(f"lock {ROCM} -r r.txt")

        world.run(f"sync {ROCM}")

        assert world.evaluate("vllm") == f"{VLLM} extra"
        assert world.install("-U app vllm", on=ROCM).added == ["app==1 (public)"]

    @pytest.mark.parametrize("build", [None, "vllm 0.22.1+cu129", "vllm 0.22.1+musa5.2.0"])
    def test_other_builds_lift_no_denial(self, world, extra, build):
        if build:
            extra.add(build)

        for option in ("--extra-index-url ", "--source vllm="):
            assert "error[denied-package]" in world.plan(f"{option}{extra.url} vllm", 1, ROCM).err

    @pytest.mark.parametrize(
        ("on", "build"),
        [
            (MUSA, "flash-attn 2.7+musa5.2.0"),
            (MUSA, "bitsandbytes 0.47+musa5.2.0"),
            ("--accel metax --sdk 3.8.0", "flashinfer-python 0.2+metax3.8.0.7"),
        ],
    )
    def test_where_the_platform_has_its_own_denial(self, world, on, build):
        world.wheel(build)
        name, version = build.split()

        assert world.plan(f"-f wheels {name}", on=on).added == [f"{name}=={version} (public)"]

    def test_for_another_python(self, world, extra):
        extra.add(VLLM, tag="cp312-cp312-linux_x86_64")
        arguments = f"--extra-index-url {extra.url} vllm"

        said = world.plan(f"{TARGET.replace('3.12', '3.11')} {arguments}", 1, on=ROCM).err

        assert "has no wheel for Python 3.11 on x86_64; its wheels are for cp312" in said
        assert world.plan(f"{TARGET} {arguments}", on=ROCM).added

    def test_in_another_version(self, world, extra):
        extra.add(VLLM)
        option = f"--extra-index-url {extra.url}"
        (hinted,) = re.findall(r"hint: use (\S+);", world.plan(f"{option} vllm==0.9", 1, ROCM).err)

        for arguments in (hinted, "--adapt vllm==0.9"):
            added = world.plan(f"{option} {arguments}", on=ROCM).added
            assert added == ["vllm==0.22.1+rocm722 (public)"]

    @pytest.mark.parametrize(("on", "label"), [(MUSA, "musa5.2.0"), ("--accel cpu", "cpu")])
    def test_at_the_source_that_the_hint_asks_for(self, world, extra, on, label):
        assert "--source vllm=URL" in world.plan("vllm", 1, on=on).err
        extra.add(f"vllm 0.22.1+{label}")

        result = world.plan(f"--source vllm={extra.url} vllm", on=on)

        assert result.added == [f"vllm==0.22.1+{label} (vllm)"]

    @pytest.mark.parametrize(
        "arguments", ["{}", "-f wheels xformers", "--source xformers=wheels xformers"]
    )
    def test_without_a_label_but_with_the_sdks_libraries(self, world, arguments):
        wheel = world.wheel("xformers 0.0.30", files=linked_to("libamdhip64.so.7"))
        world.write("r.txt", str(wheel))
        for command in (
            f"inspect {wheel}",
            "check r.txt",
            f"lock {arguments.format(wheel)}",
            "sync",
        ):
            world.run(f"{command} {ROCM}")
        world.public.add("app 1: xformers")

        assert world.install("-U app", on=ROCM).added == ["app==1 (public)"]
        assert world.evaluate("xformers") == "xformers 0.0.30 local"

    @pytest.mark.parametrize("needed", [["libcudart.so.12", "libamdhip64.so.7"], ["libmusart.so"]])
    def test_other_libraries_lift_no_denial(self, world, needed):
        wheel = world.wheel("xformers 0.0.30", files=linked_to(*needed))

        for arguments in (wheel, "-f wheels xformers"):
            assert "error[denied-package]" in world.plan(arguments, 1, on=ROCM).err


@pytest.mark.parametrize(
    ("name", "tag", "needed", "is_kept"),
    [
        ("ext", "linux_x86_64", "libmusart.so.5", True),
        ("cupy", "manylinux_2_28_x86_64", "libmusart.so.5", True),
        ("ext", "linux_x86_64", "libz.so.1", False),
        ("ext", "manylinux_2_28_x86_64", "libmusart.so.5", False),  # the public index's own
    ],
)
def test_an_installed_build_that_links_to_the_sdk_is_kept(world, name, tag, needed, is_kept):
    world.have(f"{name} 1", tag=f"py3-none-{tag}", files=linked_to(needed))
    world.public.add(f"{name} 2")

    assert world.plan(f"-U {name}").added == ([] if is_kept else [f"{name}==2 (public)"])


@pytest.mark.parametrize("first_try", ["", "--allow vllm"])
def test_the_hints_lead_to_the_source_build_of_vllm_for_ascend(world, first_try):
    world.vendor.add("torch 2.10.0+cpu", "torch-npu 2.10.0.post4")
    world.public.add("vllm 0.27.1: nvidia-cublas", "pyyaml 6", "setuptools 80")
    world.public.add("vllm-ascend 0.27.1: torch==2.10.0")
    world.public.add_sdist("vllm 0.27.1", code="SEEN = os.environ['VLLM_TARGET_DEVICE']")
    said = world.plan(f"{first_try} vllm vllm-ascend", 1, on=ASCEND).err
    assert "installs it anyway" not in said

    ((variable, value, options),) = re.findall(r"set (\w+)=(\w+) and pass (.*)", said)
    world.environ[variable] = value
    world.install(f"{options} vllm vllm-ascend", on=ASCEND)

    assert world.evaluate("seen_by_build", "SEEN") == "empty"


def test_the_source_option_pins_any_package_also_in_a_lock(world):
    world.public.add("app 1: kernels", "kernels 9")
    world.vendor.add("kernels 1")
    world.run(f"lock {MUSA} --source kernels={world.vendor.url} app")

    world.run(f"sync {MUSA}")

    assert world.evaluate("kernels") == "kernels 1 vendor"
    assert "kernels" not in world.public.asked()


def test_the_source_option_refuses_a_misspelt_name(world):
    assert "did you mean triton?" in world.plan("--source tirton=wheels app", 2).err


def test_the_hint_for_vllm_on_kunlunxin(world):
    on = "--accel kunlunxin"
    world.public.add("vllm 0.11.0: nvidia-cublas", files=linked_to("libcudart.so.12"))
    (options,) = re.findall(r"its dependencies: (.*?);", world.plan("vllm", 1, on=on).err)

    assert world.install(f"{options} vllm", on=on).added == ["vllm==0.11.0 (public)"]
