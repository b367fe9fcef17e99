"""Real installs, with real pip."""

import hashlib
import json
import signal
import subprocess
import threading
import time

import pytest

from tests.support.world import MUSA, PLUGIN, TORCH


def record(world):
    return json.loads((world.site / ".accelpin/record.json").read_text())


def test_the_main_job(musa):
    musa.public.add("app 1.0: torch | triton")
    musa.install(f"-r {musa.write('requirements.txt', 'app')}")

    assert musa.evaluate("torch") == f"{TORCH} vendor"
    assert musa.evaluate("triton") == "triton 3.2.0 vendor"
    assert musa.pip("freeze").stdout.split() == [
        "app==1.0",
        "torch==2.9.1+musa5.2.0",
        "torch-musa==2.9.1+musa5.2.0",
        "triton==3.2.0",
    ]
    assert [path.parent.name for path in musa.site.glob("*/REQUESTED")] == ["app-1.0.dist-info"]
    triton = record(musa)["packages"]["triton"]
    assert (triton["source"], triton["row"]) == ("musa", "musa-5.2.0-torch-2.9.1")
    assert triton["sha256"] == musa.vendor.files["triton-3.2.0-py3-none-any.whl"].sha256
    assert musa.pip("uninstall", "-y", "app").returncode == 0
    assert not list(musa.site.glob("app*"))


def test_a_second_run_asks_nothing_and_changes_nothing(musa):
    musa.install("torch triton")
    before, musa.vendor.log[:], musa.public.log[:] = musa.snapshot(), [], []

    result = musa.install("torch triton")

    assert musa.snapshot() == before
    assert musa.vendor.log == musa.public.log == []
    assert "kept: triton 3.2.0 (verified: accelpin installed it from musa)" in result.err


def test_same_version_from_the_wrong_source_is_replaced(musa):
    backends = {f"triton/backends/{name}/driver.py": "" for name in ("nvidia", "amd")}
    musa.public.add("triton 3.2.0", files=backends)
    musa.install("triton")
    musa.pip("install", "--force-reinstall", "triton==3.2.0")
    assert musa.evaluate("triton") == "triton 3.2.0 public"

    result = musa.install("triton")

    assert musa.evaluate("triton") == "triton 3.2.0 vendor"
    assert not (musa.site / "triton/backends").exists()
    assert "its only backends are amd and nvidia" in result.err


def test_no_setting_of_the_machine_changes_the_files(musa):
    musa.wheel("triton 3.2.0", folder="links")
    (musa.prefix / "pip.conf").write_text(f"[global]\nfind-links = {musa.folder / 'links'}\n")
    del musa.environ["PIP_CONFIG_FILE"]
    musa.environ.update(PIP_FIND_LINKS=str(musa.folder / "links"), PIP_CONSTRAINT="c.txt")
    musa.write("c.txt", "triton<9")
    musa.write("pip/__init__.py", "raise SystemExit('the working folder was imported')")

    musa.install("triton")

    assert musa.evaluate("triton") == "triton 3.2.0 vendor"


@pytest.fixture
def ascend(world):
    backends = {"triton/backends/nvidia/driver.py": "", "triton/only_public.py": ""}
    world.public.add("triton 3.2.0", files=backends)
    world.vendor.add("triton-ascend 3.2.2", module="triton")
    return world


@pytest.mark.parametrize("had_provider", [False, True])
def test_public_triton_makes_way_for_its_provider(ascend, had_provider):
    on = "--accel ascend --sdk 9.1.0"
    if had_provider:
        ascend.install("triton", on=on)
    ascend.pip("install", "triton")

    result = ascend.install("triton", on=on)

    assert "triton==3.2.0" in result.removed
    assert ascend.evaluate("triton") == "triton-ascend 3.2.2 vendor"
    assert not (ascend.site / "triton/only_public.py").exists()


def test_public_triton_under_its_provider_is_healthy(ascend):
    ascend.pip("install", "triton")
    ascend.pip("install", "-i", ascend.vendor.url, "triton-ascend")

    result = ascend.install("triton", on="--accel ascend --sdk 9.1.0")

    assert result.out == ""
    assert "warning" not in result.err


def test_no_wheel_overwrites_the_stack(musa):
    musa.have(TORCH)
    musa.public.add("helper 1.0", module="torch")

    assert "would overwrite files of torch" in musa.install("helper", status=1).err


def test_a_stack_in_a_lower_layer_is_kept(musa):
    musa.have("torch 2.5.0a0+git12", site=musa.folder / "base")
    (musa.site / "base.pth").write_text(str(musa.folder / "base"))
    musa.public.add("lib 1.0: torch>=2.5")

    assert musa.install("lib").added == ["lib==1.0 (public)"]


def test_a_foreign_copy_that_would_still_shadow_is_refused(musa):
    musa.have("torch 2.9.1+cu128", site=musa.folder / "front")
    musa.environ["PYTHONPATH"] += f":{musa.folder / 'front'}"

    assert "comes earlier on sys.path" in musa.install("torch", status=1).err


def test_a_torch_without_metadata_is_not_overwritten_unasked(musa):
    (musa.site / "torch").mkdir()
    (musa.site / "torch/__init__.py").write_text("")

    assert "is already importable" in musa.install("torch", status=1).err
    assert musa.plan("--upgrade-stack torch").added


def test_condas_cuda_torch_takes_consent(musa):
    musa.have("torch 2.9.1", installer="conda", files={"torch/lib/libtorch_cuda.so": ""})

    assert "--upgrade-stack" in musa.install("torch", status=1).err


def test_a_kept_stack_needs_no_vendor_index(musa):
    musa.have(TORCH)
    musa.vendor.answer(500)

    assert "torch-musa on this platform, which is ignored" in musa.install("torch").err


def test_label_missing_from_the_metadata(world):
    world.vendor.add(TORCH, PLUGIN, stated_version="2.9.1")

    assert "has the version 2.9.1" in world.install("torch").err
    assert world.evaluate("torch") == f"{TORCH} vendor"
    assert world.install("torch").out == ""


def test_self_built_torch_from_a_folder(world):
    world.wheel("torch 2.13.0a0+git1234")
    world.wheel("torch 2.14.1: nvidia-cublas")

    result = world.install("--source torch=wheels torch", on="--accel cpu")

    assert result.added == ["torch==2.13.0a0+git1234 (torch)"]
    assert world.install("-U torch", on="--accel cpu").out == ""


def test_direct_wheel_keeps_its_origin_and_is_installed_once(world):
    url = world.public.add("alpha 1.0")
    world.install(url)

    assert world.pip("freeze").stdout.startswith(f"alpha @ {url}#sha256=")
    assert world.install(url).out == ""


def test_a_rebuilt_local_wheel_is_installed_again(world):
    world.install(str(world.wheel("alpha 1.0")))
    world.install(str(world.wheel("alpha 1.0", files={"alpha/new.py": ""})))

    assert (world.site / "alpha/new.py").exists()


def test_urls_cannot_bypass_a_source(musa):
    url = musa.public.add("triton 3.2.0")
    musa.public.add(f"app 1.0: triton @ {musa.wheel('triton 3.2.0').as_uri()}")

    assert "error[wrong-source]" in musa.install(url, status=1).err
    assert "error[wrong-source]" in musa.install("app", status=1).err
    assert musa.plan(f"--source triton={url} triton").added == ["triton==3.2.0 (triton)"]
    assert musa.plan(musa.vendor.add("triton 3.2.0")).added == ["triton==3.2.0 (direct)"]


def test_a_local_wheel_of_torch_still_brings_its_plugin(musa):
    added = musa.plan(str(musa.wheel(TORCH))).added

    assert added == ["torch==2.9.1+musa5.2.0 (direct)", "torch-musa==2.9.1+musa5.2.0 (musa)"]


def test_a_local_wheel_does_not_replace_the_stack(musa):
    musa.have(TORCH)

    assert "error[stack-protected]" in musa.install(str(musa.wheel(TORCH)), status=1).err


def test_report(musa):
    musa.have("torch 2.9.1+cu128")
    report = json.loads(musa.plan("--report - torch").out)

    torch = report["install"][0]
    file = "torch-2.9.1+musa5.2.0-py3-none-any.whl"
    assert report["version"] == "1"
    assert torch["download_info"]["url"] == f"VENDOR/files/{file.replace('+', '%2B')}"
    assert torch["download_info"]["archive_info"]["hashes"] == {
        "sha256": musa.vendor.files[file].sha256
    }
    assert [(i["metadata"]["name"], i["requested"]) for i in report["install"]] == [
        ("torch", True),
        ("torch-musa", False),
    ]
    assert report["accelpin"]["packages"][0] == {
        "name": "torch",
        "action": "replace",
        "version": "2.9.1+musa5.2.0",
        "previous_version": "2.9.1+cu128",
        "source": "musa",
        "standing": "foreign",
    }
    assert [f["code"] for f in report["accelpin"]["findings"]] == ["companion", "foreign-installed"]


class TestHashes:
    def line(self, world, text, digest=None):
        world.public.add(text)
        actual = list(world.public.files.values())[-1].sha256
        return f"{'=='.join(text.partition(':')[0].split())} --hash=sha256:{digest or actual}\n"

    def test_right(self, world):
        world.write("r.txt", self.line(world, "alpha 1.0: beta") + self.line(world, "beta 1.0"))
        assert world.install("-r r.txt").added == ["alpha==1.0 (public)", "beta==1.0 (public)"]

    @pytest.mark.parametrize(("listed", "status"), [(True, 1), (False, 3)])
    def test_wrong(self, world, listed, status):
        world.public.hashes = listed
        world.write("r.txt", self.line(world, "alpha 1.0", "a" * 64))
        assert "error[hash-mismatch]" in world.install("-r r.txt", status).err

    def test_a_dependency_needs_one_too(self, world):
        needed = self.line(world, "beta 1.0")
        world.write("r.txt", self.line(world, "alpha 1.0: beta"))
        assert f"hint: write {needed}" in world.install("-r r.txt", 1).err

    def test_another_algorithm(self, world):
        world.public.add("alpha 1.0")
        digest = hashlib.sha512(world.public.files["alpha-1.0-py3-none-any.whl"].data).hexdigest()
        world.write("r.txt", f"alpha==1.0 --hash=sha512:{digest}")
        assert world.install("-r r.txt").added == ["alpha==1.0 (public)"]


def test_interrupt_while_downloading(world):
    world.public.add("alpha 1.0")
    arrived, release = threading.Event(), threading.Event()

    def stall(request):
        if request.path.endswith(".whl"):
            arrived.set()
            release.wait(30)

    world.public.intercept = stall
    process = world.spawn(f"install {MUSA} alpha", stderr=subprocess.PIPE, text=True)
    assert arrived.wait(30)
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    _, said = process.communicate(timeout=20)
    release.set()

    assert process.returncode == 130
    assert said.endswith("Interrupted.\nNothing was installed.\n")
