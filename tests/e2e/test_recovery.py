"""Going back, after something else has been at the environment."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.archives import write_tree
from tests.support.world import GUARD, MUSA, ROOT, snapshot

UPGRADE = f"install {MUSA} -q --no-compile big==2 side==2"


@pytest.fixture
def big(world):
    for version in "123":
        files = {"big/same.py": "", "big/z.py": f"V = {version}", f"big/only{version}/m.py": ""}
        world.public.add(f"big {version}", files=files)
    world.public.add("side 1", "side 2")
    world.install("--no-compile big==1 side==1")
    return world


def kill(world, when):
    """Kill UPGRADE at the first step at which one file is there, or with a `-`, is not."""
    path, is_there = str(world.site / when.lstrip("-")), when[0] != "-"
    hook = f"""
import os, sys
def hook(event, arguments):
    if event == "os.rename" and os.path.exists({path!r}) == {is_there}:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
from accelpin.__main__ import run
run()
"""
    environ = {**world.environ, "PYTHONPATH": f"{GUARD}:{ROOT}"}
    assert (
        subprocess.run([sys.executable, "-c", hook, *UPGRADE.split()], env=environ).returncode == -9
    )


def packages(world):
    return snapshot(world.site, [".accelpin"])


@pytest.mark.parametrize("version", "123")
@pytest.mark.parametrize("when", ["-big/__init__.py", "big/only2", "side-2.dist-info"])
def test_what_pip_installs_after_a_kill_stays(big, when, version):
    kill(big, when)
    # pip cannot uninstall half a package, and then suggests the second option.
    options = ("--force-reinstall", "--ignore-installed")
    assert any(
        big.pip("install", option, "--no-compile", f"big=={version}").returncode == 0
        for option in options
    )

    said, recovered = big.run("undo").err, packages(big)

    assert "warning[restored]" in said
    assert version == "1" or f"has installed since then stays: big {version}" in said
    big.empty()
    big.pip("install", "--no-compile", f"big=={version}", "side==1")
    assert recovered == packages(big)


def test_an_edit_after_a_kill_stops_recovery_until_it_is_moved(big):
    old = packages(big)
    kill(big, "big/only2")
    (big.site / "big/__init__.py").write_text("mine")
    half = packages(big)

    assert "site-packages/big/__init__.py was changed" in big.run("undo", 3).err
    assert packages(big) == half
    (big.site / "big/__init__.py").unlink()
    big.run("undo")
    assert packages(big) == old


def test_a_copy_with_new_times_is_recovered(big):
    old = packages(big)
    kill(big, "side-2.dist-info")
    for path in big.site.rglob("*"):
        os.utime(path)

    assert "another tool" not in big.run("undo").err
    assert packages(big) == old


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "obstacle"),
    [
        ("dd/x", "dd/x/y", "dd/x/mine"),
        ("dd/x", "dd/y", "dd/x/a/mine"),
        ("dd/x/a/y", "dd/y", "dd/x"),
    ],
)
def test_something_in_the_way_of_an_old_file(world, old, new, obstacle, is_cut_off):
    world.have("dd 1", files={old: ""})
    world.public.add("dd 2", files={new: ""})
    first = packages(world)
    world.install("dd==2")
    write_tree(world.site, {obstacle: "mine"})
    if is_cut_off:  # as a kill just before the last step leaves it
        work = shutil.move(world.site / ".accelpin/undo", world.site / ".accelpin/work")
        (work / "journal.done").rename(work / "journal.in")
    before = world.snapshot()

    for command in ("undo --dry-run", "undo"):
        said = world.run(command, 3 if is_cut_off else 1).err
        assert f"site-packages/{obstacle} is in the way" in said
        assert world.snapshot() == before

    (world.site / obstacle).unlink()
    world.run("undo")
    assert packages(world) == first


@pytest.mark.parametrize(
    ("before", "later", "said"),
    [
        ([], "app 1: lib", "app 1 requires lib, but is left without it"),
        (["lib 1"], "app 1: lib>=2", "app 1 requires lib>=2, but is left with lib 1"),
        (["lib 1: app<2"], "app 2", "lib 1 requires app<2, but is left with app 2"),
        (["lib 1"], "app 1: lib | absent | lib>=2; os_name == 'none'", None),
    ],
)
def test_undo_says_what_it_breaks(world, before, later, said):
    world.have(*before)
    world.public.add("lib 2")
    world.install("lib==2")
    world.have(later)

    for command in ("undo --dry-run", "undo"):
        err = world.run(command).err
        assert f"[breaks-installed]: the installed {said}" in err if said else "warning" not in err


def test_recovery_says_what_it_breaks(big):
    kill(big, "side-2.dist-info")
    big.have("app 1: big>=2")

    assert "app 1 requires big>=2, but is left with big 1" in big.run("undo").err
