"""Every command that can see inside a wheel comes to the same verdict on it."""

import json

import pytest

from tests.support.archives import Package, library, write_tree
from tests.support.world import MUSA, PLUGIN, TORCH


def cuda_library():
    return {"ext/_C.so": library("_C.so", "libcudart.so.12")}


# The wheel, its files, and the code that refuses it.
WHEELS = {
    "ordinary": ("ext 1.0", dict, None),
    "a vendor's build of a denied name": ("xformers 0.0.22+musa5.2.0", cuda_library, None),
    "a vendor's build that looks like CUDA": ("ext 1.0+musa5.2.0", cuda_library, None),
    "known to work without CUDA": ("torchao 1.0", cuda_library, None),
    "an optional CUDA dependency": ("xgboost 3.0: nvidia-nccl-cu12", dict, None),
    "a denied name": ("cupy 13.0", dict, "denied-package"),
    "a denied name with a CPU label": ("cupy 13.0+cpu", dict, "denied-package"),
    "a CUDA label": ("ext 1.0+cu121", dict, "foreign-build"),
    "another vendor's label": ("ext 1.0+rocm6.4", dict, "foreign-build"),
    "CUDA libraries": ("ext 1.0", cuda_library, "foreign-build"),
    "another SDK": ("torchvision 0.24.1+musa4.3.0", dict, "foreign-build"),
    "a CUDA dependency": ("ext 1.0: nvidia-cublas", dict, "denied-dependency"),
}


@pytest.mark.parametrize(("text", "files", "code"), WHEELS.values(), ids=WHEELS)
def test_the_same_wheel_gets_the_same_verdict(musa, text, files, code):
    wheel = musa.wheel(text, files=files())
    musa.write("r.txt", str(wheel))
    requirement = f"{Package.parse(text).name} @ {wheel.as_uri()}"
    write_tree(musa.folder / "project", Package.parse("project 1").project([requirement]))

    status = 1 if code else 0
    report = json.loads(musa.run(f"inspect {MUSA} --format json {wheel}", status).out)
    assert report["wheels"][0]["verdict"] == ("refused" if code else "accepted")
    for command in (
        "check r.txt",
        "check --resolve r.txt",
        "lock -r r.txt",
        "download -d bundle -r r.txt",
        "install --dry-run -r r.txt",
        "install -r r.txt",
    ):
        result = musa.run(f"{command} {MUSA}", status)
        assert (f"error[{code}]" in result.out + result.err) == bool(code), command
    if not code:
        musa.empty()
        musa.run("sync")
    musa.empty()
    musa.run(f"download {MUSA} -d built ./project", status)  # as a build requirement


@pytest.mark.parametrize(("text", "files", "code"), WHEELS.values(), ids=WHEELS)
def test_doctor_has_that_verdict_on_what_pip_has_installed(musa, text, files, code):
    musa.have(TORCH, PLUGIN)
    musa.have(text, files=files())
    name = Package.parse(text).name

    checks = json.loads(musa.run(f"doctor {MUSA} --format json", None).out)["checks"]

    about = [c for c in checks if name in f"{c['check']} {c['message']}"]
    assert any(c["status"] in ("error", "warning") for c in about) == bool(code), about


def test_a_vendors_build_of_a_denied_name_serves_the_packages_that_need_it(musa):
    musa.public.add("app 1: xformers", "other 1: xformers", "xformers 0.0.35")
    wheel = musa.wheel("xformers 0.0.22+musa5.2.0")

    assert "xformers==0.0.22+musa5.2.0 (direct)" in musa.install(f"app {wheel}").added
    assert musa.install("-U other").added == ["other==1 (public)"]
    assert "xformers" not in musa.public.asked()


def test_a_vendors_label_does_not_lift_a_denial_that_is_not_about_cuda(musa):
    musa.write("accelpin.toml", "[denied.policy]\nnames = ['ext']")
    wheel = musa.wheel("ext 1.0+musa5.2.0")

    assert "error[denied-package]" in musa.install(str(wheel), status=1).err
    musa.run(f"inspect {MUSA} {wheel}", status=1)
