"""What 0.1.0 left in an environment: its record, a journal, an undo directory and the guard."""

import json

import pytest

from tests.release import inputs, stored
from tests.release.inputs import MUSA

TIMES = pytest.mark.parametrize("keep_times", [True, False], ids=["in-place", "copied"])


@pytest.fixture(autouse=True)
def indexes(world):
    inputs.serve(world)


def without_state(files):
    """accelpin's own files may be migrated, so they are judged by their effect."""
    return {path: text for path, text in files.items() if ".accelpin" not in path.split("/")}


def assert_packages_are(world, name):
    assert without_state(stored.files_of(world)) == without_state(stored.stored_files(world, name))


def recorded_source(world, requirement):
    (package,) = stored.report(world, f"install {MUSA} {requirement}")["packages"].values()
    assert package["action"] == "keep"
    return package["source"]


def test_the_record_verifies_a_package_without_a_label(world):
    stored.restore(world, "record")

    triton = stored.report(world, f"install {MUSA} triton")["packages"]["triton"]
    assert (triton["action"], triton["source"], triton["standing"]) == ("keep", "musa", "verified")

    with (world.site / "triton-3.2.0.dist-info/RECORD").open("a") as record:
        record.write("triton/added.py,,\n")
    triton = stored.report(world, f"install {MUSA} triton")["packages"]["triton"]
    assert (triton["source"], triton["standing"]) == (None, "unknown")


def test_the_record_shows_that_the_locked_files_are_installed(world):
    stored.restore(world, "record")
    lock = stored.copy(world, "locks/pylock.plain.toml").name

    packages = stored.report(world, f"install -r {lock}")["packages"]
    assert {package["action"] for package in packages.values()} == {"keep"}

    (world.site / ".accelpin/record.json").unlink()
    assert stored.report(world, f"install -r {lock}")["packages"]["lib"]["action"] == "replace"


def test_the_record_keeps_a_dependency_dropped(world):
    stored.restore(world, "record")

    assert list(stored.report(world, f"install {MUSA} mine")["packages"]) == ["mine"]


def test_an_install_adds_to_the_record(world):
    stored.restore(world, "record")

    world.run(f"install {MUSA} --no-compile side")

    assert recorded_source(world, "side") == "public"
    assert recorded_source(world, "triton") == "musa"


@TIMES
@pytest.mark.parametrize("phase", ["out", "in"])
def test_an_unfinished_install_is_taken_back(world, phase, keep_times):
    stored.restore(world, f"journal-{phase}", keep_times)
    assert not (world.site / "lib-1.dist-info/RECORD").exists()

    assert "restored" in stored.codes(world.run("undo").err)

    assert_packages_are(world, "before")
    assert recorded_source(world, "lib==1") == "public"
    assert "cannot-undo" in stored.codes(world.run("undo", 1).err)


@TIMES
def test_a_finished_install_stays_and_can_be_undone(world, keep_times):
    stored.restore(world, "journal-done", keep_times)

    assert "restored" not in stored.codes(world.run(f"install {MUSA} lib").err)

    assert_packages_are(world, "undo")
    assert recorded_source(world, "lib==2") == "public"
    world.run("undo")
    assert_packages_are(world, "before")


def test_an_install_recovers_first(world):
    stored.restore(world, "journal-in")

    assert "restored" in stored.codes(world.run(f"install {MUSA} lib").err)

    assert_packages_are(world, "before")


@TIMES
def test_undo_takes_back_the_last_install(world, keep_times):
    stored.restore(world, "undo", keep_times)
    world.run("undo --dry-run")
    assert world.origins() == ["lib 2 public", "side 1 public"]

    world.run("undo")

    assert_packages_are(world, "before")
    assert recorded_source(world, "lib==1") == "public"


def test_undo_does_not_lose_a_later_edit(world):
    stored.restore(world, "undo")
    (world.site / "lib/only2/m.py").write_text("mine")

    assert "cannot-undo" in stored.codes(world.run("undo", 1).err)
    assert (world.site / "lib/only2/m.py").read_text() == "mine"


def restore_guard(world):
    stored.restore(world, "guard")
    world.write("guarded.toml", '[denied.mine]\nnames = ["side"]\n')


def test_the_guard_hands_pip_over_with_its_options(world):
    restore_guard(world)
    world.environ["ACCELPIN_SOURCE"] = f"musa={world.folder / 'absent'}"  # the options win

    installed = world.pip("install", "triton", "nvidia-allowed")
    refused = world.pip("install", "side")

    assert installed.returncode == 0, installed.stderr
    assert refused.returncode == 1
    assert "denied-package" in stored.codes(refused.stderr)
    assert world.origins() == ["nvidia-allowed 1 public", "triton 3.2.0 vendor"]


def test_the_guard_is_reported_and_turned_off(world):
    restore_guard(world)

    assert "nvidia-allowed" in world.run("guard status").out
    checks = json.loads(world.run(f"doctor {MUSA} --format json", status=None).out)["checks"]
    assert [check["status"] for check in checks if check["check"] == "guard"] == ["ok"]

    world.run("guard off")
    world.run("guard status", 1)
    assert list(world.site.rglob("*guard*")) == []


def test_guard_on_keeps_the_stored_options(world):
    restore_guard(world)

    world.run("guard on --adapt")

    assert "nvidia-allowed" in world.run("guard status").out
