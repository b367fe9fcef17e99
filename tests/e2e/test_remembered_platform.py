"""An environment remembers its platform and SDK on a machine that shows neither."""

import json
import shutil

import pytest

from tests.support.world import MUSA, PLUGIN, TORCH

RECORDED = "recorded by an earlier install"
OLD_STACK = ("torch 2.5.0+musa4.3.0", "torch-musa 2.5.0+musa4.3.0")


@pytest.fixture
def login_node(musa):
    musa.vendor.add("torch 2.9.1+cpu", *OLD_STACK)
    musa.public.add("alpha 1", "beta 1")
    return musa


def header(world, command="install --dry-run beta"):
    return world.run(command, None).err.splitlines()[0]


def remove_stack(world):
    for path in world.site.glob("torch*"):
        shutil.rmtree(path)


def test_the_stack_is_gone(login_node):
    login_node.install("torch", on="--accel musa --sdk 4.3.0")
    remove_stack(login_node)
    login_node.install("alpha", on="")

    result = login_node.install("torch", on="")

    assert result.err.startswith(f"Platform: musa ({RECORDED}), SDK 4.3.0 ({RECORDED})\n")
    assert login_node.evaluate("torch") == f"{OLD_STACK[0]} vendor"


@pytest.mark.parametrize("command", ["lock -o - torch", "rules", "doctor", "explain torch"])
def test_every_command_knows(login_node, command):
    login_node.install("alpha", on="--accel musa --sdk 4.3.0")

    result = login_node.run(command, None)

    assert f"musa ({RECORDED}), SDK 4.3.0" in result.out + result.err


def test_sync_takes_the_lock_of_the_remembered_platform(login_node):
    login_node.run("lock --accel cpu --accel musa --sdk musa=5.2.0 torch")
    login_node.install("alpha")

    assert "this lock is for cpu, not musa" in login_node.run("sync pylock.cpu.toml", 1).err
    login_node.run("sync")

    assert login_node.evaluate("torch") == f"{TORCH} vendor"


def test_a_detected_platform_is_remembered_on_another_machine(login_node):
    sdk = login_node.write("sdk/version.json", '{"musa_toolkits": {"version": "4.3.0"}}').parent
    login_node.environ["MUSA_HOME"] = str(sdk)
    login_node.install("alpha", on="")
    assert RECORDED not in header(login_node)

    login_node.environ["ASCEND_HOME_PATH"] = login_node.environ.pop("MUSA_HOME")

    assert header(login_node) == f"Platform: musa ({RECORDED}), SDK 4.3.0 ({RECORDED})"


def test_a_guard_tells_the_platform_of_a_damaged_stack(login_node):
    login_node.have(TORCH, PLUGIN)
    login_node.run("guard on --accel musa --sdk 5.2.0")
    remove_stack(login_node)
    login_node.have("torch 2.9.1+cu128")

    result = login_node.run("doctor --fix --yes")

    assert "Platform: musa (from the environment's guard), SDK 5.2.0" in result.out
    assert login_node.origins() == [f"{TORCH} vendor", f"{PLUGIN} vendor"]


def test_a_guard_that_is_off_tells_nothing(login_node):
    login_node.run("guard on --accel musa")
    login_node.run("guard off")

    assert header(login_node).startswith("Platform: cpu")


def test_a_given_platform_wins_and_stays_only_with_its_stack(login_node):
    login_node.install("torch")

    for other in ("cpu", "ascend"):
        said = login_node.install("--force-reinstall alpha", on=f"--accel {other}").err
        assert said.startswith(f"Platform: {other} (")
        assert header(login_node).startswith("Platform: musa (")

    remove_stack(login_node)
    login_node.install("torch", on="--accel cpu")
    assert header(login_node) == "Platform: cpu (no accelerator found)"


def test_the_sdk_is_remembered_for_its_own_platform_only(login_node):
    login_node.install("alpha", on="--accel musa --sdk 4.3.0")

    assert "SDK 4.3.0" in header(login_node, "install --accel musa --dry-run beta")
    assert "SDK 5.2.0" in header(login_node, "install --sdk 5.2.0 --dry-run beta")
    assert "SDK" not in header(login_node, "install --accel ascend --dry-run beta")


def test_the_sdk_is_that_of_the_stack_that_accelpin_installed(login_node):
    login_node.install("torch")
    login_node.install("alpha", on="--sdk 4.3.0")
    remove_stack(login_node)
    login_node.have(*OLD_STACK)

    result = login_node.run("doctor", 1)

    assert f"SDK 5.2.0 ({RECORDED})" in result.out and "is for SDK 4.3.0" in result.out


def test_undo_and_a_failure_take_it_back(login_node):
    login_node.install("alpha")
    login_node.run("undo")
    assert header(login_node).startswith("Platform: cpu")

    login_node.spawn(f"install {MUSA} alpha", f"SIGKILL 20 {login_node.prefix}").wait()

    assert "Platform: cpu" in login_node.run("install --dry-run beta").err
    assert not (login_node.site / ".accelpin/record.json").exists()


def test_a_virtual_environment_has_the_platform_of_the_one_below_it(login_node):
    login_node.install("alpha")
    base = shutil.move(login_node.site, login_node.folder / "base")
    login_node.empty()
    (login_node.site / "base.pth").write_text(str(base))

    assert header(login_node).startswith(f"Platform: musa ({RECORDED})")


def edit_record(world, platform):
    path = world.site / ".accelpin/record.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "platform": platform}))


def test_a_platform_that_the_rules_lack_is_not_taken_for_cpu(login_node):
    login_node.install("alpha")
    edit_record(login_node, {"accel": "acme"})

    assert "this environment is for acme" in login_node.install("beta", 2, on="").err
    login_node.install("beta")


@pytest.mark.parametrize("platform", [[], {"accel": 1}, {"accel": "musa", "sdk": "../x"}])
def test_a_damaged_entry_is_ignored(login_node, platform):
    login_node.install("alpha")
    edit_record(login_node, platform)

    assert "SDK" not in header(login_node)


def test_upgrade_stack_without_a_requirement_moves_the_stack(login_node):
    login_node.install("torch alpha")

    result = login_node.install("--upgrade-stack", on="--sdk 4.3.0")

    assert result.added == ["torch==2.5.0+musa4.3.0 (musa)", "torch-musa==2.5.0+musa4.3.0 (musa)"]
    assert login_node.install("--upgrade-stack", on="").added == []
    remove_stack(login_node)
    assert "SDK 4.3.0" in header(login_node)
    assert "no vendor package for musa" in login_node.install("--upgrade-stack", 2, on="").err


def test_moving_the_stack_applies_the_limits_of_its_row(login_node):
    login_node.have(*OLD_STACK, "numpy 2.1")
    login_node.public.add("numpy 1.26", "numpy 2.1")

    assert "numpy==1.26 (public)" in login_node.install("--upgrade-stack").added


def test_moving_the_stack_lets_torch_choose_its_dependencies(world):
    world.have("torch 2.9.1+rocm6.4: pytorch-triton-rocm", "pytorch-triton-rocm 3.5.1")
    world.vendor.add("torch 2.10.0+rocm7.1: triton-rocm", "triton-rocm 3.6.0")

    on = f"--accel rocm --sdk 7.1 --source rocm={world.vendor.url}"
    added = world.install("--upgrade-stack", on=on).added

    assert added == ["torch==2.10.0+rocm7.1 (rocm)", "triton-rocm==3.6.0 (rocm)"]
