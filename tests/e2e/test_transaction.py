"""Whatever happens, the environment is the old one or the complete new one."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support.archives import Package, write_tree
from tests.support.world import GUARD, MUSA, PLUGIN, ROOT, TORCH, snapshot

REPLACE = f"install {MUSA} -q --no-compile --upgrade-stack -U torch alpha beta"
SCRIPT = "[console_scripts]\n{}\n"


def with_script(text, line="tool = alpha:main"):
    return {
        "files": {f"{Package.parse(text).stem}.dist-info/entry_points.txt": SCRIPT.format(line)}
    }


@pytest.fixture
def stack(musa):
    """An older stack and one ordinary package, all of which REPLACE replaces."""
    musa.have("torch 2.5.0+musa5.2.0", "torch-musa 2.5.0+musa5.2.0")
    musa.have("alpha 1.0", files={"alpha/old/only.py": ""})
    musa.public.add("alpha 2.0", **with_script("alpha 2.0"))
    musa.public.add("beta 2.0")
    return musa


@pytest.fixture(params=["clone", "copy", "hardlink", "hardlink across file systems"])
def cached_stack(stack, request):
    """The same, with each way in which files come from the cache."""
    stack.environ["ACCELPIN_LINK_MODE"] = request.param.split()[0]
    if request.param.endswith("file systems"):
        stack.environ["ACCELPIN_CACHE_DIR"] = str(request.getfixturevalue("other_file_system"))
    return stack


def both_states(world):
    """Return the old and the new state, and a function that puts the old one back.

    The cache then has the unpacked wheels.
    """
    copy = shutil.copytree(world.prefix, world.folder / "copy", symlinks=True)

    def reset():
        shutil.rmtree(world.prefix)
        shutil.copytree(copy, world.prefix, symlinks=True)

    old = world.snapshot()
    world.run(REPLACE)
    new = world.snapshot()
    reset()
    return old, new, reset


def swap_steps(steps):
    """Return the numbers of the steps that move a new file into the environment."""
    moves = [(number, step) for number, step in enumerate(steps, 1) if step.startswith("os.rename")]
    return [number for number, step in moves if "/.accelpin/" not in step]


def middle_of_the_swap(world):
    """Return the number of that step. The environment is left as it is."""
    _, _, reset = both_states(world)
    swap = swap_steps(world.steps(REPLACE))
    reset()
    return swap[len(swap) // 2]


def assert_kills_leave_a_whole_state(world, seed):
    """Ten kills: by the clock, or by the step, in staging, in the swap and after it."""
    rng, (old, new, reset) = random.Random(seed), both_states(world)
    steps = world.steps(REPLACE)
    reset()
    first, *_, last = swap_steps(steps)
    chosen = [0, 0, *rng.sample(range(1, first), 3), *rng.sample(range(first, last), 3)]
    outcomes = set()
    for step in (*chosen, rng.randrange(last, len(steps)), len(steps)):
        with world.spawn(REPLACE, f"SIGKILL {step} {world.prefix}") as process:
            if not step:
                time.sleep(rng.uniform(0.2, 1.0))
                process.kill()
        if rng.random() < 0.4:
            world.spawn("undo --dry-run -qq", f"SIGKILL {rng.randint(1, 30)} {world.prefix}").wait()

        world.run(f"install {MUSA} --no-deps -q torch")

        assert world.snapshot() in (old, new)
        outcomes.add("old" if world.snapshot() == old else "new")
        reset()
    assert outcomes == {"old", "new"}


def test_a_kill_at_random_moments(cached_stack, request):
    assert_kills_leave_a_whole_state(cached_stack, seed=request.node.name)


def test_a_kill_at_random_moments_while_pip_unpacks(stack):
    stack.environ["PIP_NO_CACHE_DIR"] = "1"

    assert_kills_leave_a_whole_state(stack, seed=0)

    assert not (stack.folder / "cache").exists()


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "ENOSPC"])
def test_a_fault_that_can_be_answered_is_undone_at_once(stack, how):
    old, _, reset = both_states(stack)
    first, *_, last = swap_steps(stack.steps(REPLACE))
    reset()
    for step in (5, first // 2, first - 1, (first + last) // 2):
        process = stack.spawn(REPLACE, f"{how} {step} {stack.prefix}", stderr=subprocess.PIPE)
        said = process.communicate()[1]

        assert process.returncode == (3 if how == "ENOSPC" else 130)
        assert said.endswith(b"Nothing was installed.\n") and b"Traceback" not in said
        assert stack.snapshot() == old


def test_a_terminal_that_is_gone(stack):
    step = middle_of_the_swap(stack)
    old, scratch = stack.snapshot(), stack.folder / "scratch"
    scratch.mkdir()
    stack.environ["TMPDIR"] = str(scratch)
    ours, theirs = os.openpty()
    process = stack.spawn(REPLACE, f"SIGSTOP {step} {stack.prefix}", stderr=theirs)
    os.waitpid(process.pid, os.WUNTRACED)
    os.close(ours)
    os.close(theirs)

    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGCONT)

    assert process.wait() == 130
    assert stack.snapshot() == old and list(scratch.iterdir()) == []


def test_under_nohup_a_hangup_changes_nothing(stack):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    fault = f"SIGHUP {middle_of_the_swap(stack)} {stack.prefix}"
    assert stack.spawn(REPLACE, fault, preexec_fn=nohup).wait() == 0
    assert stack.evaluate("alpha") == "alpha 2.0 public"


def test_two_installs_at_once(cached_stack):
    stack = cached_stack
    _, new, reset = both_states(stack)
    step = swap_steps(stack.steps(REPLACE))[0]
    reset()
    first = stack.spawn(REPLACE, f"SIGSTOP {step} {stack.prefix}")
    os.waitpid(first.pid, os.WUNTRACED)

    second = stack.spawn(REPLACE, stderr=subprocess.PIPE, text=True)
    said = second.stderr.readline()
    first.send_signal(signal.SIGCONT)
    second.communicate()

    assert f"Waiting for process {first.pid} on" in said
    assert [first.wait(), second.returncode] == [0, 0] and stack.snapshot() == new


FULL_DISK = """
import os, shutil, subprocess, sys
from pathlib import Path
from tests.support.world import snapshot
mount, source, *command = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", mount], check=True)
top = Path(shutil.copytree(source, mount + "/env", symlinks=True))
subprocess.run([*command, "--python", top], check=True)  # fills the cache
shutil.rmtree(top)
shutil.copytree(source, top, symlinks=True)
old, statuses = snapshot(top), []
for free in range(0, 200, 12):
    with open(mount + "/filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(mount).free - 1024 * free)
    statuses.append(subprocess.run([*command, "--python", top]).returncode)
    if statuses[-1] == 0:
        break
    assert statuses[-1] == 3 and snapshot(top) == old
assert len(statuses) > 2 and statuses[-1] == 0
subprocess.run([top / "bin/python", "-Bc", "import torch, torch_musa, alpha, beta"], check=True)
"""


@pytest.mark.parametrize(
    ("cache", "mode"),
    [
        ("cache", "hardlink"),
        ("disk/cache", "hardlink"),
        ("disk/cache", "copy"),
        ("disk/cache", "clone"),
    ],
)
def test_a_disk_that_is_really_full(stack, cache, mode):
    """A small tmpfs in a mount namespace of its own, with a little more room each time."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("no mount namespace can be made here")
    (stack.folder / "disk").mkdir()
    install = [sys.executable, "-m", "accelpin", *REPLACE.split(), "--link-mode", mode]
    stack.environ["ACCELPIN_CACHE_DIR"] = str(stack.folder / cache)
    command = ["unshare", "-rm", sys.executable, "-c", FULL_DISK, "disk", stack.prefix, *install]
    environ = {**stack.environ, "PYTHONPATH": f"{GUARD}:{ROOT}"}

    done = subprocess.run(command, env=environ, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "free, and the packages need" in done.stderr and "No space left" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("checksum", "beta-2.0-py3-none-any.whl cannot be used"),
        ("tool = beta", "its entry point 'tool = beta' is invalid"),
        ("../../../escaped = beta:main", "is invalid"),
        ("blocked", "site-packages/beta is in the way"),
        ("bomb", "over the limit of 200 times"),
    ],
)
def test_one_bad_wheel_changes_nothing(stack, fault, said):
    if fault == "blocked":
        (stack.site / "beta").write_text("")
    elif fault in ("checksum", "bomb"):
        filename, data = Package.parse("beta 2.0").wheel()
        at = data.index(b"PK\x01\x02") + 24  # the first member's size, in the directory
        bomb = data[:at] + (2**31).to_bytes(4, "little") + data[at + 4 :]
        data = bomb if fault == "bomb" else data.replace(b"ORIGIN", b"ORIGIM")
        stack.public.put("beta", filename, data, Package.parse("beta 2.0").metadata())
    else:
        stack.public.add("beta 2.0", **with_script("beta 2.0", fault))

    assert said in stack.install("--upgrade-stack -U torch alpha beta", 3).err


def test_the_result_is_what_pip_would_have_made(world):
    more = {
        "alpha/broken.py": "def",
        "alpha-1.data/data/share/a.txt": "",
        "alpha-1.data/scripts/s": "#!python\n",
    }
    wheel = world.wheel("alpha 1", files={**more, **with_script("alpha 1")["files"]})
    world.empty()
    world.pip("install", "--no-index", wheel)
    theirs = world.snapshot()
    world.empty()
    empty = world.snapshot()

    world.install(str(wheel))

    ours = snapshot(world.prefix, skip=[".accelpin"])
    assert set(ours) == set(theirs)
    assert {p.name for p in ours if ours[p] != theirs[p]} <= {
        "RECORD",
        *(p.name for p in ours if p.suffix == ".pyc"),
    }
    records = ((s[next(p for p in s if p.name == "RECORD")][1]).split() for s in (ours, theirs))
    assert next(records) == sorted(next(records))
    world.pip("uninstall", "-y", "alpha")
    assert [
        p
        for p, (_, data) in snapshot(world.prefix, [".accelpin"]).items()
        if data and p not in empty
    ] == []


def test_undo(stack):
    old = stack.snapshot()
    stack.run(REPLACE)
    subprocess.run([stack.python, "-c", "import torch, alpha, beta"], check=True)  # leaves bytecode
    stack.public.log.clear()

    planned = stack.run("undo --dry-run")
    result = stack.run("undo")

    assert "kB is kept" in planned.err and planned.out == result.out
    assert result.added == ["alpha==1.0", "torch==2.5.0+musa5.2.0", "torch-musa==2.5.0+musa5.2.0"]
    assert stack.snapshot() == old and stack.public.log == []
    assert "nothing to undo" in stack.run("undo", 1).err


def test_a_failed_install_leaves_the_one_before_it_to_undo(stack):
    old = stack.snapshot()
    stack.run(REPLACE)
    stack.public.add("gamma 1")
    stack.spawn(f"install {MUSA} gamma", f"SIGKILL 22 {stack.prefix}").wait()

    stack.run(f"install {MUSA} alpha")
    stack.run("undo")

    assert stack.snapshot() == old


@pytest.mark.parametrize("change", ["edit", "uninstall", "reinstall"])
def test_undo_refuses_after_someone_elses_change(stack, change):
    stack.run(REPLACE)
    if change == "edit":
        (stack.site / "beta/__init__.py").write_text("mine")
    else:
        stack.pip(
            *(["uninstall", "-y"] if change == "uninstall" else ["install", "--force-reinstall"]),
            "beta",
        )
    before = stack.snapshot()

    assert "beta" in stack.run("undo", 1).err
    assert stack.snapshot() == before


def test_undo_leaves_what_others_have_added(stack):
    stack.public.add("one 1", files={"space/one.py": ""})
    stack.install("one")
    stack.have("two 1", files={"space/two.py": ""})

    stack.run("undo")

    assert [path.name for path in (stack.site / "space").iterdir()] == ["two.py"]


@pytest.mark.parametrize("how", ["undo --forget", "--no-undo"])
def test_the_space_can_be_freed(stack, how):
    stack.run(f"{REPLACE} {how if how.startswith('-') else ''}")
    stack.run(how if how.startswith("undo") else "undo --forget --dry-run")

    assert [path.name for path in (stack.site / ".accelpin").iterdir()] == ["record.json"]


@pytest.mark.parametrize(
    ("edit", "said"),
    [({"format": 2}, "upgrade accelpin"), ({"files": ["../x"]}, "outside the environment")],
)
def test_a_journal_that_cannot_be_trusted(stack, edit, said):
    stack.run(REPLACE)
    path = stack.site / ".accelpin/undo/journal.done"
    path.write_text(json.dumps({**json.loads(path.read_text()), **edit}))

    assert said in stack.run("undo", 2).err


@pytest.mark.parametrize("known", [True, False])
def test_removing_one_of_two_that_share_files(world, known):
    world.public.add("cv 1", "cv-headless 1", module="cv2")
    world.run(f"lock {MUSA} cv")
    world.install("cv") if known else world.have("cv 1", module="cv2", installer="conda")
    assert "also has files of cv 1, which are overwritten" in world.install("cv-headless").err

    said = world.run("sync").err

    assert world.evaluate("cv2") == ("cv 1 public" if known else "cv-headless 1 public")
    assert ("is reinstalled" if known else "--force-reinstall") in said


@pytest.mark.parametrize("together", [True, False])
def test_nothing_is_written_over_a_file_of_the_stack(musa, together):
    musa.vendor.add(TORCH, files={"top.py": "WHO = 'torch'", "tests/x.py": "1"})
    rude = {"top.py": "", "tests/x.py": "2", "torch/__init__.py": "", ".accelpin/record.json": "{}"}
    musa.public.add("zrude 1", files=rude)
    if not together:
        musa.install("torch")

    musa.install("--allow zrude torch zrude")

    assert (musa.evaluate("top", "WHO"), musa.evaluate("torch")) == ("torch", f"{TORCH} vendor")
    assert "accelpin installed it" in musa.plan("torch").err
    if not together:
        musa.pip("uninstall", "-y", "zrude")
        assert musa.evaluate("top", "WHO") == "torch"


def test_the_environments_own_files_are_not_a_packages(world):
    site = world.site.relative_to(world.prefix)
    data = ["pyvenv.cfg", "bin/pyvenv.cfg", "bin/activate", "bin/Activate.ps1", "bin/python3"]
    data += [f"{site}/.accelpin/undo/x"]
    if (world.prefix / "lib64").is_symlink():
        data += [f"{site}/_accelpin_guard.py".replace("lib/", "lib64/")]
    paths = ["accelpin-guard.pth", "_accelpin_guard.py", "_accelpin_guard/__init__.py"]
    paths += [f"ev-1.data/data/{path}" for path in data]
    world.public.add("ev 1", files=dict.fromkeys(paths, "# theirs"))
    write_tree(world.site, {"accelpin-guard.pth": "# ours"})
    before = world.snapshot()

    said = world.install("--no-undo ev").err

    for owner in ("the environment", "the interpreter", "accelpin's guard", "accelpin's record"):
        assert f"also has files of {owner}, which are not overwritten" in said
    assert os.listdir(world.site / ".accelpin") == ["record.json"]
    assert snapshot(world.prefix, [".accelpin", "ev", "ev-1.dist-info"]) == before
    world.pip("uninstall", "-y", "ev")
    assert snapshot(world.prefix, [".accelpin"]) == before


def test_the_environments_own_files_do_not_leave_with_a_package(world):
    world.have("ev 1", files={"accelpin-guard.pth": ""})
    with (world.site / "ev-1.dist-info/RECORD").open("a") as record:
        record.write("../../../pyvenv.cfg,,\n")
    world.public.add("ev 2")

    world.install("-U ev")

    assert (world.prefix / "pyvenv.cfg").exists() and (world.site / "accelpin-guard.pth").exists()


def test_a_record_cannot_lead_out_of_the_environment(world):
    precious = world.write("precious", "")
    world.have("alpha 1", "alpha 1.5")  # as two pips at once would leave it
    with (world.site / "alpha-1.dist-info/RECORD").open("a") as record:
        record.write(f"{precious},,\n../../../../precious,,\n")
    world.public.add("alpha 2")

    world.install("-U alpha")

    assert precious.exists() and [path.name for path in world.site.glob("*-info")] == [
        "alpha-2.dist-info"
    ]


def test_a_package_without_a_list_of_its_files(world):
    write_tree(world.site, {"old-1.egg-info/PKG-INFO": "Name: old\nVersion: 1", "old/gone.py": ""})
    world.public.add("old 2")
    assert "so only the metadata is removed" in world.plan("-U old").err

    (world.site / "old-1.egg-info/top_level.txt").write_text("old")
    world.install("-U old")

    assert not (world.site / "old/gone.py").exists()


@pytest.mark.parametrize("option", ["--target", "--prefix", "--root"])
def test_another_folder(musa, option):
    musa.have(TORCH, PLUGIN, "six 1")
    musa.public.add("alpha 1: torch | six", files={"alpha/old.py": ""})
    musa.public.add("alpha 2: torch | six", **with_script("alpha 2"))
    musa.public.add("six 1")
    before, out = musa.snapshot(), musa.folder / "out"
    musa.install(f"{option} out cupy", 1)
    assert not out.exists()

    first = musa.install(f"{option} out alpha==1")
    musa.install(f"{option} out alpha==2")

    assert first.added == ["alpha==1 (public)", "six==1 (public)"][: 1 + (option == "--target")]
    assert [
        path.name for path in snapshot(out, [".accelpin"]) if path.name in ("tool", "old.py")
    ] == ["tool"]
    assert musa.install(f"{option} out alpha").added == []
    musa.run(f"undo {option} out")
    assert [
        path.name for path in snapshot(out, [".accelpin"]) if path.name in ("tool", "old.py")
    ] == ["old.py"]
    assert musa.snapshot() == before
