"""`uninstall`: pip's behaviour, as one transaction."""

import os
import pty
import signal
import subprocess

import pytest

from accelpin.config.settings import load_layers
from accelpin.shims.wheel import build_wheel
from tests.support.world import MUSA, PLUGIN, TORCH, snapshot

UNINSTALL = f"uninstall {MUSA}"


def files(world):
    return snapshot(world.prefix, skip=[".accelpin"])


def test_it_removes_what_pip_would_and_undo_restores_it(world):
    script = {"Alpha_One-1.dist-info/entry_points.txt": "[console_scripts]\nalpha = alpha:main\n"}
    world.public.add("Alpha_One 1", files=script)
    world.public.add("beta 1", "gamma 1")
    world.install("alpha-one beta gamma")
    before = files(world)

    result = world.run(f"{UNINSTALL} -y ALPHA.one beta==5 beta")

    assert (result.out, result.message) == ("- alpha-one==1\n- beta==1\n", "Removed 2 packages\n")
    ours = files(world)
    world.run("undo")
    assert files(world) == before
    assert world.run("list").out.count("accelpin  ") == 3
    world.pip("uninstall", "-y", "alpha-one", "beta")
    assert files(world) == ours


def test_a_dry_run(world):
    world.have("alpha 1")
    before = world.snapshot()

    result = world.run(f"{UNINSTALL} --dry-run alpha")

    assert (result.removed, result.message) == (["alpha==1"], "Would remove 1 package\n")
    assert world.snapshot() == before


def test_requirements_files_and_locks(world):
    world.public.add("gamma 1")
    world.have("alpha 1", "beta 1", "gamma 1", "delta 1")
    world.write("r.txt", "alpha>=2  # any version goes\n-r more.txt\n./project\n-c c.txt\n")
    world.write("more.txt", "beta; os_name == 'nt'\n")
    world.write("project/setup.py", "")
    world.write("c.txt", "delta<2\n")
    world.run(f"lock {MUSA} gamma")

    result = world.run("uninstall -y -r r.txt -r pylock.toml")

    assert world.origins() == ["delta 1 image"]
    assert "r.txt:3: ./project is skipped" in result.err


@pytest.mark.parametrize("arguments", ["", "-r missing.txt alpha", "alpha 'a b'"])
def test_bad_input_removes_nothing(world, arguments):
    world.have("alpha 1")

    assert world.run(f"{UNINSTALL} -y {arguments}", 2).err.endswith("Nothing was removed.\n")
    assert world.origins() == ["alpha 1 image"]


def test_a_name_that_is_not_installed_is_skipped(world):
    world.have("alpha 1")

    said = world.run(f"{UNINSTALL} absent").message

    assert (
        said
        == "warning[not-installed]: absent is skipped: it is not installed\nNothing to remove\n"
    )
    assert world.run(f"{UNINSTALL} -y absent alpha").removed == ["alpha==1"]


def test_a_package_outside_the_environment(world):
    world.have("alpha 1", "beta 1", site=world.folder / "outside")
    world.have("beta 2", "app 1: beta>=2", "tool 1: beta")
    (world.site / "outside.pth").write_text(str(world.folder / "outside"))

    said = world.run(f"{UNINSTALL} -y alpha beta").err

    assert "alpha 1 is skipped: it is in TMP/outside, outside the environment" in said
    assert "beta 1 in TMP/outside, outside the environment, is imported instead" in said
    assert "app 1 requires beta>=2" in said and "tool" not in said
    assert (world.evaluate("alpha"), world.evaluate("beta")) == ("alpha 1 image", "beta 1 image")


@pytest.mark.parametrize(("answer", "status", "left"), [("y", 0, 0), ("n", 1, 1), (None, 2, 1)])
def test_the_question(world, answer, status, left):
    world.have("alpha 1", "app 1: alpha")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    stdin = terminal if answer else subprocess.DEVNULL

    process = world.spawn(f"{UNINSTALL} alpha", stdin=stdin, stderr=subprocess.PIPE, text=True)
    said = process.communicate()[1]

    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == status
    assert said.index("requires alpha, but loses alpha 1") < said.index("  - alpha==1")
    assert ("Proceed?" if answer else "pass --yes") in said
    assert world.origins().count("alpha 1 image") == left


def test_the_vendors_packages_take_upgrade_stack(musa):
    musa.have("six 1")
    musa.install("torch")
    before = files(musa)

    said = musa.run("uninstall -y six torch torch-musa", 1).err

    assert said.count("error[stack-protected]") == 2 and "pass --upgrade-stack" in said
    assert files(musa) == before
    said = musa.run("uninstall -y --upgrade-stack torch-musa").err
    assert f"the installed {TORCH} requires torch-musa, but loses {PLUGIN}" in said


def test_cuda_builds_need_no_option_but_another_vendors_do(world):
    world.have("torch 2.9.1+cu128: nvidia-cublas", "nvidia-cublas 1")

    world.run(f"{UNINSTALL} -y torch nvidia-cublas")
    world.have("torch-npu 2.9.0")
    world.run(f"{UNINSTALL} -y torch-npu", 1)
    world.run(f"{UNINSTALL} -y --upgrade-stack torch-npu")

    assert world.origins() == []


def test_a_provider_and_a_package_of_the_sdk(world):
    world.have("torch 2.7.1+cpu", "app 1: triton", "decorator 1")
    world.have("triton-ascend 3.2.2", module="triton")
    command = "uninstall --accel ascend -y --upgrade-stack"

    assert "the installed triton-ascend provides triton" in world.run(f"{command} triton").err
    said = world.run(f"{command} triton-ascend decorator").err

    assert "app 1 requires triton, but loses triton-ascend 3.2.2" in said
    assert "the vendor's software may need decorator 1" in said


def test_shared_files_stay(world):
    world.have("alpha 1", "beta 1", files={"space/common.py": "VALUE = 1"})

    world.run(f"{UNINSTALL} -y alpha")

    assert world.evaluate("space.common", "VALUE") == "1"
    world.run(f"{UNINSTALL} -y beta")
    assert not (world.site / "space").exists()


def test_a_package_that_was_overwritten_is_reinstalled(world):
    world.public.add("cv 1", "cv-headless 1", module="cv2")
    world.install("cv")
    world.install("cv-headless")

    result = world.run(f"{UNINSTALL} -y --offline cv-headless")

    assert "so cv is reinstalled" in result.err
    assert world.evaluate("cv2") == "cv 1 public"


def test_the_shims_leave_no_trace(world):
    before = files(world)
    rules, _ = load_layers({}, world.environ).effective("musa")
    shim = next(shim for shim in rules.shims if not shim.requires)
    world.install(f"--no-compile {build_wheel([shim], world.folder)}")
    subprocess.run([world.python, "-c", "import _accelpin_shims"], check=True, env={})

    world.run(f"{UNINSTALL} -y accelpin-shims")

    assert files(world) == before


def test_after_a_kill_the_next_run_finds_all_packages_or_none(world):
    world.have("alpha 1", "beta 1", "gamma 1")
    old = files(world)
    world.run(f"{UNINSTALL} -y alpha beta")
    new = files(world)
    world.run("undo")
    outcomes = set()

    for step in range(2, 100, 5):
        command = f"{UNINSTALL} -qy alpha beta"
        status = world.spawn(command, f"SIGKILL {step} {world.prefix}").wait()
        if status == 0:
            break  # it has fewer steps
        assert status == -signal.SIGKILL
        was_torn = files(world) not in (old, new)

        world.run(f"install {MUSA} --no-index gamma")

        assert files(world) in (old, new)
        outcomes.add("restored" if was_torn and files(world) == old else "whole")
        if files(world) == new:
            world.run("undo")
    assert "restored" in outcomes and files(world) == new
