"""The locks and the download directory that 0.1.0 wrote."""

import json
import re
import shutil

import pytest
import tomli

from tests.release import inputs, stored
from tests.release.inputs import MUSA, REQUEST

FORMATS = pytest.mark.parametrize("pattern", ["pylock.{}.toml", "{}.txt"])
STACK = ["torch 2.9.1+musa5.2.0", "torch-musa 2.9.1+musa5.2.0", "triton 3.2.0"]
PUBLIC = ["app 1 public", "lib 2 public", "nvidia-allowed 1 public"]
LOCKED = [*PUBLIC, *(f"{package} vendor" for package in STACK)]


@pytest.fixture(autouse=True)
def indexes(world):
    """The public index has newer versions than the locks."""
    inputs.serve(world)
    world.public.add("app 2", "lib 3", "nvidia-allowed 2")


def copy_lock(world, name, **more):
    return stored.copy(world, f"locks/{name}", **more).name


def hashes(world, name):
    return set(re.findall(r"\b[0-9a-f]{64}\b", (world.folder / name).read_text()))


@FORMATS
def test_a_lock_installs(world, pattern):
    world.have("side 1")

    world.run(f"install --no-compile -r {copy_lock(world, pattern.format('plain'))}")

    assert world.origins() == sorted([*LOCKED, "side 1 image"])
    requested = {path.parent.name.partition("-")[0] for path in world.site.glob("*/REQUESTED")}
    assert requested == {"app", "nvidia_allowed", "torch", "triton"}


@FORMATS
def test_a_lock_syncs(world, pattern):
    world.have("lib 1", "side 1")

    world.run(f"sync --no-compile {copy_lock(world, pattern.format('plain'))}")

    assert world.origins() == LOCKED


@FORMATS
def test_check_reads_a_lock(world, pattern):
    lock = copy_lock(world, pattern.format("plain"))
    world.run(f"check {lock}")

    world.write("accelpin.toml", '[denied.mine]\nnames = ["lib"]\n')
    findings = json.loads(world.run(f"check --format json {lock}", 1).out)["findings"]

    errors = [(f["file"], f["package"], f["accel"]) for f in findings if f["severity"] == "error"]
    assert errors == [(lock, "lib", "musa")]


@FORMATS
def test_a_lock_is_refused_for_another_platform(world, pattern):
    lock = copy_lock(world, pattern.format("plain"))

    for other in ("--accel ascend", "--accel musa --sdk 4.3.0"):
        assert "lock-mismatch" in stored.codes(world.run(f"sync {other} {lock}", 1).err)


@FORMATS
def test_the_hashes_of_a_lock_are_checked(world, pattern):
    lock = copy_lock(world, pattern.format("plain"))
    world.public.add("lib 2", files={"lib/added.py": ""})

    result = world.run(f"sync {lock}", status=None)

    assert result.status in (1, 3)
    assert "hash-mismatch" in stored.codes(result.err)
    assert world.origins() == []


@FORMATS
def test_explain_reads_a_lock(world, pattern):
    lock = copy_lock(world, pattern.format("plain"))

    assert "2.9.1+musa5.2.0" in world.run(f"explain torch-musa -r {lock}").out
    assert world.public.requests == world.vendor.requests == []


@FORMATS
@pytest.mark.parametrize("kind", ["plain", "other", "image"])
def test_locking_again_keeps_the_files(world, pattern, kind):
    """The platform, the other machine and the image's packages come from the lock alone."""
    lock = copy_lock(world, pattern.format(kind))
    before = hashes(world, lock)
    if kind == "image":
        world.have(*STACK)

    world.run(f"lock --check {REQUEST} -o {lock}")
    assert "stale-lock" in stored.codes(world.run(f"lock --check {REQUEST} side -o {lock}", 1).err)
    world.run(f"lock {REQUEST} side -o {lock}")

    assert hashes(world, lock) == {*before, world.public.files["side-1-py3-none-any.whl"].sha256}
    assert ("manylinux_2_28_ppc64le" in (world.folder / lock).read_text()) == (kind == "other")


@FORMATS
def test_a_lock_for_another_machine_is_refused(world, pattern):
    lock = copy_lock(world, pattern.format("other"))

    assert "lock-mismatch" in stored.codes(world.run(f"sync {lock}", 1).err)


@FORMATS
def test_a_lock_requires_its_image(world, pattern):
    lock = copy_lock(world, pattern.format("image"))
    assert "lock-mismatch" in stored.codes(world.run(f"sync {lock}", 1).err)

    world.have(*STACK)
    packages = stored.report(world, f"sync {lock}")["packages"].values()

    changed = {p["name"]: p["version"] for p in packages if p["action"] != "keep"}
    assert changed == {"app": "1", "lib": "2", "nvidia-allowed": "1"}


@pytest.mark.parametrize(
    ("name", "trees"),
    [("pylock.projects.toml", ["directory 1 built", "repository 1 built"]), ("projects.txt", [])],
)
def test_a_lock_of_source_projects_and_urls_installs(world, name, trees):
    inputs.sign_links(world, "second")
    lock = copy_lock(world, name, commit=inputs.write_projects(world))

    world.run(f"sync {lock}")

    files = ["built 1 built", "direct 1 public", "local 1 public", "signed 1 public"]
    assert world.origins() == sorted([*files, *trees])
    assert world.evaluate("seen_by_build", "SEEN") == "{'mode': 'fast'}"


def test_a_download_directory_installs_without_an_index(world):
    shutil.copytree(stored.FIXTURES / "download", world.folder / "moved")
    stored.copy(world, "download/pylock.toml", "moved/pylock.toml")
    del world.environ["ACCELPIN_SOURCE"]

    world.run("install --offline -r moved/pylock.toml")

    assert world.origins() == LOCKED
    assert world.public.requests == world.vendor.requests == []


def test_download_writes_into_a_download_directory_again(world):
    shutil.copytree(stored.FIXTURES / "download", world.folder / "bundle")
    lock = stored.copy(world, "download/pylock.toml", "bundle/pylock.toml")

    world.run(f"download {MUSA} side -d bundle")

    assert "side" in [package["name"] for package in tomli.loads(lock.read_text())["packages"]]


@FORMATS
def test_a_lock_learns_its_inputs_when_they_are_given_once_more(world, pattern):
    lock = copy_lock(world, pattern.format("plain"))
    before = hashes(world, lock)
    assert "usage" in stored.codes(world.run("lock --check", 2).err)
    world.run(f"lock --check {REQUEST} -o {lock}")
    world.run(f"lock --check --offline {REQUEST} -o {lock}")  # from the cache, as before

    world.run(f"lock {REQUEST} -o {lock}")

    assert hashes(world, lock) == before
    world.run("lock --check")
    world.run("lock --check --offline --no-cache-dir")
