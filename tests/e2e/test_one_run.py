"""One run reports everything, once, and in the right place."""

import json

import pytest

import accelpin
from tests.support.world import MUSA, PLUGIN, TORCH

NVIDIA = [f"nvidia-lib{number}-cu12==12.1" for number in range(15)]


def test_each_platforms_warning_is_in_the_json(world):
    world.public.add_sdist("dynamic 1.0")
    world.write("r.txt", "dynamic")

    result = world.run("check --resolve --accel cpu --accel musa --format json r.txt")

    found = [(f["code"], f["accel"]) for f in json.loads(result.out)["findings"]]
    assert found == [("unchecked", "cpu"), ("unchecked", "musa")]
    assert "unchecked" not in result.err


@pytest.mark.parametrize("pin", ["torch==2.1.0", "torch==2.1.0+cu118"])
def test_an_unsatisfiable_line_does_not_make_diff_guess_a_torch(world, pin):
    world.vendor.add("torch 2.8.0+musa5.2.0", "torch-musa 2.8.0+musa5.2.0", "triton 3.2.0")
    world.write("r.txt", f"{pin}\nnowhere\n")

    diff = world.run(f"check {MUSA} --resolve --diff r.txt", status=1).out

    assert [line for line in diff.splitlines()[2:] if line[0] == "+"] == ["+torch==2.8.0"]


def test_diff_proposes_no_torch_while_the_source_is_down(world):
    world.vendor.answer(500)
    world.write("r.txt", "torch==2.1.0+cu118\ntorchvision\nxformers\n")

    diff = world.run(f"check {MUSA} --resolve --diff r.txt", status=3).out

    assert "-xformers" in diff and "+torch" not in diff


def test_a_version_in_a_variable_is_not_a_secret(world):
    world.public.add("keyring 25.6.0")
    world.environ["KEYRING_VERSION"] = "25.6.0"
    world.write("r.txt", "keyring==${KEYRING_VERSION}")

    assert world.install("-r r.txt").added == ["keyring==25.6.0 (public)"]
    record = json.loads((world.site / ".accelpin/record.json").read_text())
    assert record["packages"]["keyring"]["url"].endswith("keyring-25.6.0-py3-none-any.whl")


def test_one_calls_secret_does_not_change_the_next_call(world):
    world.public.add("alphabet 1.0")
    world.write("r.txt", "x @ https://host.invalid/${TOKEN}/cu118/x-1-cp3-none-linux_x86_64.whl")

    (finding,) = accelpin.check("r.txt", environ={**world.environ, "TOKEN": "alphabet"})
    plan = accelpin.resolve("alphabet", accel="cpu", environ=world.environ)

    assert "alphabet" not in str(finding) and "****" in str(finding)
    assert plan.packages[0].url.endswith("alphabet-1.0-py3-none-any.whl")


@pytest.mark.parametrize(
    ("line", "code"),
    [("six @ file:///croot/six_1/work", "missing-path"), ("six=1=py38", "invalid-requirement")],
)
def test_an_unreadable_line_does_not_hide_a_denied_one(world, line, code):
    world.write("r.txt", f"{line}\nnvidia-cublas-cu12\n")

    err = world.install("-r r.txt", status=2).err

    assert f"error[{code}]: r.txt:1" in err and "error[denied-package]: r.txt:2" in err


def test_many_lines_that_one_rule_denies_are_one_error(world):
    world.write("r.txt", "\n".join(NVIDIA))

    for output in (world.install("-r r.txt", 1).message, world.run("check r.txt", 1).out):
        assert output.count("error[") == 1 and "15 packages are denied" in output
        assert all(f"r.txt:{n + 1}: nvidia-lib{n}-cu12\n" in output for n in range(15))
        assert len(output.splitlines()) <= 20
    assert len(world.check("r.txt")) == 15  # programs still get one finding a line


@pytest.mark.parametrize(("flag", "is_shown"), [("", False), ("-v", True)])
def test_a_build_backends_warnings_take_verbose(world, flag, is_shown):
    code = """
import warnings
SEEN = lambda settings: warnings.warn("setup.py install is deprecated")
"""
    world.public.add_sdist("old 1.0", code=code, static=True)

    with world.spawn(f"install {MUSA} {flag} old", stderr=-1, text=True) as process:
        err = process.communicate()[1]

    assert process.returncode == 0
    assert ("is deprecated" in err) == is_shown


def test_notes_about_installed_packages_are_not_repeated(musa):
    musa.public.add("xgboost 3.0: nvidia-nccl-cu12", "six 1")

    assert "note[edge-dropped]" in musa.install("xgboost").err
    assert "note[" not in musa.install("xgboost six").err
    assert "note[edge-dropped]" in musa.install("-v xgboost").err
    assert "edge-dropped" in musa.install("--report - xgboost").out


def test_the_note_on_porting_is_only_for_code_that_was_written_for_another_device(musa):
    musa.public.add("six 1.16")
    musa.write("r.txt", "six=1.16=py38_0")

    assert "note[advice]" not in musa.plan("--adapt -r r.txt").err
    assert "note[advice]" in musa.plan("--adapt torch==2.1.0+cu118").err


def test_a_project_may_list_the_pythons_of_its_own_row(musa):
    musa.have(TORCH, PLUGIN)
    row = "[platforms.musa.rows.mine]\npython = ['3.11']\nmembers = { torch = '9.0' }"
    musa.write("accelpin.toml", row)

    assert "mine" in musa.run(f"rules {MUSA}").out
