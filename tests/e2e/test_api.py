"""The names that `accelpin` exports."""

import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import accelpin
from tests.support.world import MUSA, PLUGIN, ROOT, TORCH


def on_musa(world, **more):
    return {"accel": "musa", "sdk": "5.2.0", "environ": world.environ, **more}


def test_check_returns_what_the_command_prints(world, capfd):
    path = Path(world.write("r.txt", "numpy\nnvidia-cublas-cu12\ntorch==2.1.0+cu118\n").name)

    found = accelpin.check(path, **on_musa(world))

    assert capfd.readouterr() == ("", "")
    assert [(f.line, f.severity) for f in found] == [(2, "error"), (3, "error")]
    printed = json.loads(world.run(f"check {MUSA} --format json {path}", 1).out)
    assert list(map(dataclasses.asdict, found)) == printed["findings"]


def test_check_takes_several_platforms_and_never_passes_a_missing_file(world):
    world.write("-odd.txt", "xformers\n")

    found = accelpin.check("-odd.txt", "gone.txt", accel=["musa", "cpu"], environ=world.environ)

    assert {(f.file, f.accel, f.severity) for f in found} == {
        ("-odd.txt", "musa", "error"),
        ("-odd.txt", "cpu", "error"),
        ("gone.txt", None, "error"),
    }


def test_resolve_names_each_source_and_prints_nothing(musa, capfd):
    musa.public.add("model 1.0: torch")
    musa.have("model 0.9")
    before = musa.snapshot()

    plan = accelpin.resolve(files=musa.write("r.txt", "model\n"), **on_musa(musa))

    assert capfd.readouterr() == ("", "") and musa.snapshot() == before
    assert (plan.accel, plan.sdk, plan.row) == ("musa", "5.2.0", "musa-5.2.0-torch-2.9.1")
    assert [(f"{p.name} {p.version}", p.source, p.action) for p in plan.packages] == [
        ("model 1.0", "public", "install"),
        (TORCH, "musa", "install"),
        (PLUGIN, "musa", "install"),
    ]
    torch = plan.packages[1]
    assert torch.url.startswith(musa.vendor.root) and len(torch.sha256) == 64
    assert "r.txt:1" in torch.chain[0]
    assert [f.code for f in plan.findings] == ["companion"]
    assert pickle.loads(pickle.dumps(plan)) == plan


def test_plan_sees_what_is_installed(musa):
    musa.public.add("model 1.0: torch")
    musa.have("model 0.9", TORCH, PLUGIN)

    plan = accelpin.plan("model>=1", **on_musa(musa, python=musa.prefix))

    assert [(p.name, p.action, p.replaces) for p in plan.changes] == [("model", "replace", "0.9")]
    assert {p.name for p in plan.packages if p.source is None} == {"torch", "torch-musa"}


def test_a_local_wheel_is_inspected_and_options_reach_the_run(musa):
    folder = musa.wheel("torch 2.9.1+musa5.2.0", "own").parent
    musa.wheel(PLUGIN, "own")
    more = {"sources": {"musa": folder}, "options": ["--adapt"]}

    plan = accelpin.resolve("torch==2.1.0+cu118", "xformers", **on_musa(musa, **more))

    assert all(p.url.startswith(folder.as_uri()) for p in plan.packages) and plan.packages
    assert {f.package for f in plan.findings if f.code == "adapted"} == {"torch", "xformers"}


@pytest.mark.parametrize(
    ("requirements", "options", "status"),
    [
        (["nvidia-cublas"], [], 1),
        ([], [], 2),
        (["--no-deps"], [], 2),
        (["torch"], ["--nonsense"], 2),
        (["torch"], ["--report", "out.json"], 2),
        (["six"], ["-i", "http://me:hunter2@127.0.0.1:1/simple"], 3),
    ],
)
def test_a_failure_is_one_exception_with_the_exit_status(musa, requirements, options, status):
    with pytest.raises(accelpin.Error) as caught:
        accelpin.resolve(*requirements, **on_musa(musa, options=options))

    problem = pickle.loads(pickle.dumps(caught.value))
    assert problem.status == status and problem.findings[0].message.splitlines()[0] in str(problem)
    assert "hunter2" not in repr(problem)


def test_importing_the_package_loads_nothing_else():
    code = "import sys, accelpin; print(*(m for m in sys.modules if m.startswith('accelpin')))"

    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"accelpin\n"
    assert all(hasattr(accelpin, name) for name in dir(accelpin))


def test_an_installed_stack_names_the_platform_and_is_otherwise_unseen(musa):
    musa.install("torch")

    plan = accelpin.resolve("torch", environ=musa.environ)

    assert plan.accel == "musa" and [p.action for p in plan.packages] == ["install"] * 2
    assert "Platform: musa" in musa.run("download -d bundle torch").err
    assert "Platform: musa" in musa.run("rules --live").err
    assert len(musa.plan("--python-version 3.10 torch").added) == 2


def test_a_refusal_keeps_its_hint_and_its_platform(musa):
    with pytest.raises(accelpin.Error, match=r"\n  hint: .*--allow xformers") as caught:
        accelpin.plan("xformers", **on_musa(musa))

    assert [(f.file, f.accel) for f in caught.value.findings] == [(None, "musa")]


def test_check_takes_an_sdk_for_each_platform(world):
    world.write("r.txt", "xformers\n")
    sdks = {"musa": "5.2.0", "ascend": "9.1.0"}

    found = accelpin.check("r.txt", accel=list(sdks), sdk=sdks, environ=world.environ)

    assert {finding.accel for finding in found} == set(sdks)


@pytest.mark.parametrize(
    ("requirement", "more", "named"),
    [
        (["six"], {}, "each requirement"),
        (Path("r.txt"), {}, "files="),
        ("six", {"sources": "musa=x"}, "sources"),
        ("six", {"sdk": 5.2}, "sdk"),
        ("six", {"files": [b"r.txt"]}, "files"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(world, requirement, more, named):
    with pytest.raises(TypeError, match=named):
        accelpin.plan(requirement, **on_musa(world, **more))


def test_help_is_not_printed(world, capfd):
    with pytest.raises(accelpin.Error, match="--help"):
        accelpin.check("r.txt", options=["--help"], environ=world.environ)

    assert capfd.readouterr() == ("", "")
