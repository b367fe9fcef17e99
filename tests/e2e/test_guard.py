"""`guard` and `run`, with the real pip and uv."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pip
import pytest
import uv

from tests.support.world import MUSA, TORCH

IN_PROCESS = "from pip._internal.cli.main import main; exit(main(['install', 'xformers']))"
CHILD = (
    "import subprocess, sys; exit(subprocess.call([sys.executable, '-m', 'pip', *sys.argv[1:]]))"
)


@pytest.fixture
def stack(musa):
    musa.public.add("torch 2.10.0: nvidia-cublas", "xformers 1: torch", "six 1", "attrs 1")
    musa.environ.update(PIP_DISABLE_PIP_VERSION_CHECK="1", PYTHONDONTWRITEBYTECODE="1")
    musa.install("torch")
    return musa


def python(world, *arguments, **environ):
    command, environ = [world.python, *arguments], {**world.environ, **environ}
    return subprocess.run(command, env=environ, capture_output=True, text=True)


def newest_pip(world):
    shutil.rmtree(world.site / "pip", ignore_errors=True)
    shutil.copytree(Path(pip.__file__).parent, world.site / "pip")


def run(world, command, status=0):
    process = world.spawn(f"run {MUSA} -- {command}", stderr=subprocess.PIPE, text=True)
    said = process.communicate()[1]
    assert process.returncode == status, said
    return said


@pytest.mark.parametrize("upgraded", [False, True], ids=["the pip of ensurepip", "the newest"])
def test_pip_obeys_the_rules(stack, upgraded):
    assert python(stack, "-m", "ensurepip").returncode == 0
    stack.run(f"guard on {MUSA}")
    if upgraded:
        newest_pip(stack)

    upgrade = ("install", "-U", "torch", "--extra-index-url", stack.public.url)
    assert python(stack, "-m", "pip", *upgrade).returncode == 0
    assert stack.evaluate("torch") == f"{TORCH} vendor"
    for way in ([str(stack.prefix / "bin/pip3")], ["-I", "-m", "pip"], ["-c", CHILD]):
        done = python(stack, *way, "install", "xformers")
        assert (done.returncode, "error[denied" in done.stderr) == (1, True), done.stderr
    assert "error[denied" in python(stack, "-c", IN_PROCESS).stderr
    assert python(stack, "-m", "pip", "install", "six").returncode == 0
    assert "six==1" in python(stack, "-m", "pip", "freeze").stdout
    assert python(stack, "-m", "pip", "uninstall", "-y", "six").returncode == 0


def test_off_leaves_no_trace(stack):
    before = stack.snapshot()
    stack.run(f"guard on {MUSA} --allow xformers")
    assert "--accel=musa --sdk=5.2.0 --allow=xformers" in stack.run("guard status").out
    assert stack.pip("install", "--dry-run", "xformers").returncode == 0

    stack.run("guard off")

    assert stack.snapshot() == before
    assert "is off" in stack.run("guard status", 1).out


def test_when_accelpin_has_gone_there_is_a_way_round(stack):
    stack.run(f"guard on {MUSA}")
    path = stack.site / ".accelpin/guard.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "command": ["/gone/python"]}))

    refused = stack.pip("install", "six")

    assert refused.returncode == 3 and "ACCELPIN_GUARD=off" in refused.stderr
    assert "does not exist" in stack.run("guard status", 1).err
    stack.environ["ACCELPIN_GUARD"] = "off"
    assert stack.pip("install", "six").returncode == 0


def test_a_password_is_not_stored(stack):
    said = stack.run(f"guard on {MUSA} -i http://me:secret@127.0.0.1/simple", 2).err

    assert "secret" not in said and not (stack.site / ".accelpin/guard.json").exists()


def test_run_guards_a_command_and_its_children(stack):
    newest_pip(stack)
    script = stack.write("install.py", CHILD)

    assert "error[denied" in run(stack, f"{stack.python} {script} install xformers", 1)
    run(stack, f"{stack.python} {script} install -U torch six")

    assert stack.evaluate("torch") == f"{TORCH} vendor" and stack.evaluate("six")
    assert not list(stack.site.glob("*accelpin[-_]guard*"))


def test_run_guards_uv(stack):
    stack.environ["PATH"] += os.pathsep + os.path.dirname(uv.find_uv_bin())

    assert "error[denied" in run(stack, "uv pip install --link-mode copy xformers", 1)
    run(stack, "sh -c 'uv pip install -U torch six && uv pip list --no-cache'")

    assert stack.evaluate("torch") == f"{TORCH} vendor" and stack.evaluate("six")


def test_run_reports_damage_that_it_could_not_prevent(stack):
    newest_pip(stack)

    said = run(stack, f"{stack.python} -I -m pip install -q -U torch", 1)

    assert "has damaged the environment" in said and "nvidia-cublas" in said


def test_run_reports_an_unmarked_build_in_the_vendors_place(stack):
    newest_pip(stack)
    stack.vendor.add("triton 3.2.0")
    stack.public.add("triton 3.9.0")
    stack.install("triton")

    said = run(stack, f"{stack.python} -I -m pip install -q -U triton", 1)

    assert "replacing 3.2.0 from musa" in said


def test_the_platform_outlives_the_stack_that_told_it(stack):
    stack.vendor.add("torch 2.9.1+cpu", "torch 2.9.1+musa5.1.0", "torch-musa 2.9.1+musa5.1.0")
    assert "--accel=musa --sdk=5.2.0" in stack.run("guard on").err
    assert stack.pip("uninstall", "-y", "torch", "torch-musa").returncode == 0

    assert stack.pip("install", "torch").returncode == 0

    assert stack.evaluate("torch") == f"{TORCH} vendor"


def test_the_projects_rules_hold_in_any_folder(stack, monkeypatch):
    rules = stack.write("project/accelpin.toml", 'denied.mine.names = ["six"]')
    monkeypatch.chdir(rules.parent)
    stack.run("guard on")
    monkeypatch.chdir(stack.folder)

    assert "error[denied" in stack.pip("install", "six").stderr
    rules.unlink()
    assert "accelpin.toml does not exist" in stack.run("doctor", 1).out
    assert "--adapt" not in stack.run("guard status", 1).err
    stack.run("guard on")
    assert stack.pip("install", "six").returncode == 0


def test_later_options_add_to_the_earlier(stack):
    newest_pip(stack)
    stack.run("guard on --accel musa --sdk 5.1.0 --allow xformers")

    stack.run("guard on --adapt --sdk 5.2.0")

    options = "--accel=musa --allow=xformers --adapt --sdk=5.2.0"
    assert f"options: {options}\n" in stack.run("guard status").out
    assert "warning[allowed]" in run(stack, f"{stack.python} -m pip install xformers")
    assert "options: --accel=cpu\n" in stack.run("guard on --accel cpu").err
