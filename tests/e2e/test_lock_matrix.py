"""One lock for each platform, each for several machines and Pythons."""

import errno
import json
import os
import platform
import sys

import pip
import pytest
import tomli
from packaging.pylock import Pylock
from packaging.tags import Tag
from packaging.version import Version

from accelpin.environment.cross_target import assumed_target, with_target_options
from accelpin.filesystem import write_all
from accelpin.lockfile.reader import LockFile
from tests.support.world import MUSA, PLUGIN, TORCH

MACHINES = "--platform x86_64 --platform aarch64"
PYTHONS = "--python-version 3.10 --python-version 3.11"
FOUR = f"{MACHINES} {PYTHONS}"
TARGETS = [(machine, python) for machine in ("aarch64", "x86_64") for python in ("3.10", "3.11")]
BOTH = "--accel musa --accel cpu --sdk musa=5.2.0"


def tag(machine, python):
    abi = f"cp{python.replace('.', '')}"
    return f"{abi}-{abi}-manylinux2014_{machine}"


def add_compiled(index, text, targets=TARGETS):
    for target in targets:
        index.add(text, tag=tag(*target))


def selected(world, machine, python, name="pylock.toml"):
    """The file that an installer takes for each package, by the reference implementation."""
    options = {"platform": [machine], "python-version": [python]}
    target = with_target_options(assumed_target(), options)
    lock = Pylock.from_dict(load(world, name))
    tags = [Tag(*text.split("-")) for text in target.tags]
    return {
        package.name: file.name
        for package, file in lock.select(environment=target.markers, tags=tags)
    }


def load(world, name="pylock.toml"):
    return tomli.loads((world.folder / name).read_text())


def entries(world, name="pylock.toml"):
    return [(p["name"], p["version"], p.get("marker")) for p in load(world, name)["packages"]]


def versions(world, package, name="pylock.toml"):
    return [version for other, version, _ in entries(world, name) if other == package]


@pytest.fixture
def fleet(world):
    add_compiled(world.vendor, TORCH)
    add_compiled(world.vendor, PLUGIN)
    add_compiled(world.vendor, "torch 2.9.1+cpu")
    add_compiled(world.public, "numpy 1.26.4")
    add_compiled(world.public, "numpy 2.2.0")
    world.public.add("app 1: torch | numpy | old; python_version < '3.11'", "old 1")
    world.public.add("arm 1", "lib 1")
    world.write("r.in", "app\narm; platform_machine == 'aarch64'\n")
    return world


def test_each_target_selects_its_own_files(fleet):
    result = fleet.run(f"lock {MUSA} {FOUR} -r r.in")

    assert entries(fleet) == [
        ("app", "1", None),
        ("arm", "1", "platform_machine == 'aarch64'"),
        ("numpy", "1.26.4", None),
        ("old", "1", "python_version == '3.10'"),
        ("torch", "2.9.1+musa5.2.0", None),
        ("torch-musa", "2.9.1+musa5.2.0", None),
    ]
    for machine, python in TARGETS:
        fleet.run(f"lock {MUSA} --platform {machine} --python-version {python} -r r.in -o 1.toml")
        assert selected(fleet, machine, python) == selected(fleet, machine, python, "1.toml")
        (fleet.folder / "1.toml").unlink()
    assert "Locked 6 packages for musa, SDK 5.2.0 in pylock.toml" in result.err
    fleet.run("check --strict --severity source-moved=off pylock.toml")


def test_only_a_lock_for_several_targets_has_the_newer_format(fleet):
    fleet.run(f"lock {MUSA} {FOUR} -r r.in")
    fleet.run(f"lock {MUSA} --platform aarch64 --python-version 3.10 -r r.in -o 1.toml")

    assert load(fleet)["tool"]["accelpin"]["format"] == 2
    assert load(fleet, "1.toml")["tool"]["accelpin"]["format"] == 1


def test_each_page_is_requested_once(fleet):
    fleet.run(f"lock {BOTH} {FOUR} -r r.in --no-cache-dir")

    assert sorted(fleet.public.asked()) == ["app", "arm", "numpy", "old"]
    assert sorted(fleet.vendor.asked()) == ["torch", "torch-musa"]


def test_the_same_bytes_in_any_order_and_when_locked_again(fleet):
    fleet.run(f"lock {BOTH} {FOUR} -r r.in")
    first = {path: path.read_bytes() for path in fleet.folder.glob("pylock*")}
    reordered = "--python-version 3.11 --platform aarch64 --python-version 3.10 --platform x86_64"

    for command in (
        f"lock -U {BOTH} {reordered} -r r.in",
        f"lock {BOTH} -r r.in",
        "lock",
        "lock -U",
    ):
        fleet.run(command)
        assert {path: path.read_bytes() for path in fleet.folder.glob("pylock*")} == first


@pytest.mark.parametrize("tool", ["accelpin", "pip", "uv"])
@pytest.mark.skipif(sys.platform != "linux", reason="the wheels are for Linux")
def test_every_installer_takes_this_machines_part(world, tool):
    if tool == "pip" and Version(pip.__version__) < Version("26.1"):
        pytest.skip("this pip cannot install from a lock")
    here = (platform.machine(), f"3.{sys.version_info.minor}")
    other = ("ppc64le", "3.8")
    add_compiled(world.public, "fast 1", [here, other, (here[0], other[1]), (other[0], here[1])])
    world.public.add("split 1", "split 2", "far 1")
    lines = ["fast", "far; platform_machine == 'ppc64le'", "split<2; python_version == '3.8'"]
    world.write("r.in", "\n".join([*lines, "split>=2; python_version != '3.8'"]))
    targets = " ".join(f"--platform {m} --python-version {p}" for m, p in (here, other))
    world.run(f"lock --accel cpu {targets} -r r.in")

    if tool == "accelpin":
        world.run("sync --no-compile")
    else:
        done = world.peer(tool, "--no-compile", "-r", "pylock.toml")
        assert done.returncode == 0, done.stderr

    assert world.origins() == ["fast 1 public", "split 2 public"]
    assert [name for name in world.public.asked("file") if "fast" in name] == [
        f"fast-1-{tag(*here)}.whl"
    ]


def test_a_machine_that_is_no_target_is_refused(fleet):
    fleet.run("lock --accel cpu --platform ppc64le --platform s390x --python-version 3.11 lib")

    said = fleet.run("sync", 1).err

    assert "the lock is for Python 3.11 on ppc64le, Python 3.11 on s390x" in said


def test_download_takes_one_targets_part(fleet):
    fleet.run(f"lock {MUSA} {FOUR} -r r.in")

    fleet.run("download -r pylock.toml --platform aarch64 --python-version 3.11 -d out")

    wheels = {path.name for path in fleet.folder.glob("out/*.whl")}
    assert wheels == set(selected(fleet, "aarch64", "3.11").values())
    assert "targets" not in load(fleet, "out/pylock.toml")["tool"]["accelpin"]


def test_wheels_share_an_entry_only_if_each_target_then_picks_its_own(world):
    """By its tags the first wheel is the better one for 3.11 too, which it does not support."""
    world.public.add("fast 1", tag="py310-none-any", requires_python="<3.11")
    world.public.add("fast 1", tag="py3-none-any")

    world.run(f"lock --accel cpu --platform x86_64 {PYTHONS} fast")

    assert selected(world, "x86_64", "3.10") == {"fast": "fast-1-py310-none-any.whl"}
    assert selected(world, "x86_64", "3.11") == {"fast": "fast-1-py3-none-any.whl"}


def test_an_sdist_is_read_once_and_only_for_the_targets_without_a_wheel(world):
    add_compiled(world.public, "fast 1", [("x86_64", "3.10"), ("x86_64", "3.11")])
    world.public.add_sdist("fast 1")

    world.run(f"lock --accel cpu {FOUR} fast")

    assert selected(world, "aarch64", "3.10") == {"fast": "fast-1.tar.gz"}
    assert selected(world, "x86_64", "3.11") == {"fast": f"fast-1-{tag('x86_64', '3.11')}.whl"}
    assert world.public.asked("file") == ["fast-1.tar.gz"]


# Agreement


def test_the_platforms_agree_on_ordinary_packages(fleet):
    """MUSA's torch needs numpy 1, so the CPU gets that too, and what goes with it."""
    fleet.public.add("vision 1: numpy", "vision 2: numpy>=2")

    said = fleet.run(f"lock {BOTH} {FOUR} -r r.in vision").err

    for name in ("pylock.cpu.toml", "pylock.musa.toml"):
        assert (versions(fleet, "numpy", name), versions(fleet, "vision", name)) == (
            ["1.26.4"],
            ["1"],
        )
    assert said.endswith(
        "note[held-back]: older versions of 2 packages make the targets agree\n"
        "  numpy 1.26.4 instead of 2.2.0 (cpu)\n"
        "  vision 1 instead of 2 (cpu)\n"
    )
    rewrites = load(fleet, "pylock.cpu.toml")["tool"]["accelpin"]["rewrites"]
    assert [r["message"] for r in rewrites if r["package"] != "torch"] == [
        "numpy 1.26.4 is used instead of 2.2.0, so that the targets agree",
        "vision 1 is used instead of 2, so that the targets agree",
    ]


def test_a_rewrite_is_shown_only_on_its_targets(fleet):
    fleet.public.add("lib 2", requires_python=">=3.11")
    fleet.run(f"lock --accel cpu {FOUR} lib")

    def explained(python):
        options = f"--platform x86_64 --python-version {python}"
        return fleet.run(f"explain lib -r pylock.toml {options}").out

    assert "lib 1 is used instead of 2" in explained("3.11")
    assert "instead of" not in explained("3.10")


def test_a_common_version_that_no_target_chose(world):
    add_compiled(world.public, "fast 1")
    add_compiled(world.public, "fast 2", TARGETS[:2])
    add_compiled(world.public, "fast 3", TARGETS[2:])

    world.run(f"lock --accel cpu {FOUR} fast")

    assert entries(world) == [("fast", "1", None)]


def test_a_version_that_a_dependency_excludes_is_passed_over(world):
    world.public.add("lib 1", "lib 2", "lib 3")
    world.public.add("app 1: lib<3; python_version == '3.10' | lib!=2; python_version == '3.11'")

    world.run(f"lock --accel cpu {FOUR} app")

    assert versions(world, "lib") == ["1"]


@pytest.mark.parametrize("obstacle", ["requirement", "dependency", "sdist", "yanked"])
def test_exceptions_are_listed(world, obstacle):
    add_compiled(world.public, "lib 1", TARGETS[::2])
    add_compiled(world.public, "lib 2", TARGETS[1::2])
    for target in TARGETS[1::2] if obstacle != "sdist" else ():
        world.public.add("lib 1", tag=tag(*target), yanked="" if obstacle == "yanked" else None)
    if obstacle == "sdist":
        world.public.add_sdist("lib 1")
    newer = "lib>=2; python_version >= '3.11'"
    world.public.add(f"app 1: {newer}" if obstacle == "dependency" else "app 1")
    world.write("r.in", "app\nlib\n" + (newer if obstacle == "requirement" else ""))

    said = world.run(f"lock --accel cpu {FOUR} -r r.in").err

    assert entries(world)[1:] == [
        ("lib", "1", "python_version == '3.10'"),
        ("lib", "2", "python_version == '3.11'"),
    ]
    assert said.endswith(
        "note[versions-differ]: the targets have different versions of 1 package\n"
        "  lib 1: cpu with Python 3.10\n"
        "  lib 2: cpu with Python 3.11\n"
    )
    assert world.public.asked("file") == []
    world.run("lock --check")
    world.run("check pylock.toml")


def test_those_targets_that_can_agree_do(world):
    world.public.add("lib 1", "lib 2", "lib 3")
    limits = {"3.9": "<2", "3.10": "==2", "3.11": ">=2"}
    world.write("r.in", "\n".join(f"lib{v}; python_version == '{p}'" for p, v in limits.items()))

    world.run(f"lock --accel cpu --platform x86_64 --python-version 3.9 {PYTHONS} -r r.in")

    assert entries(world) == [
        ("lib", "1", "python_version == '3.9'"),
        ("lib", "2", "python_version == '3.10' or python_version == '3.11'"),
    ]


def test_locked_versions_that_differ_stay_until_an_upgrade(fleet):
    for accel in (MUSA, "--accel cpu"):
        fleet.run(f"lock {accel} {FOUR} -r r.in")

    assert "-U, or -P NAME, looks for a common one" in fleet.run("lock --check").err
    assert "numpy 2.2.0 -> 1.26.4" in fleet.run("lock -P numpy").err
    assert "versions-differ" not in fleet.run("lock --check").err


def test_a_new_target_gets_the_locked_versions(fleet):
    fleet.run("lock --accel cpu --platform x86_64 --python-version 3.11 lib")
    fleet.public.add("lib 2")

    said = fleet.run(f"lock {MACHINES}").err

    assert entries(fleet) == [("lib", "1", None)]
    assert said.endswith("  changes:\n    + target Python 3.11 on aarch64\n")


def test_a_change_names_its_targets(fleet):
    fleet.run(f"lock {MUSA} {FOUR} -r r.in")
    fleet.public.add("arm 2", "old 2")

    said = fleet.run("lock -U").err

    assert said.endswith("  changes:\n    arm 1 -> 2 (aarch64)\n    old 1 -> 2 (Python 3.10)\n")


# Failures


def test_a_target_without_a_solution_is_named_and_nothing_is_written(fleet):
    fleet.run(f"lock {BOTH} {FOUR} -r r.in")
    before = {path: path.read_bytes() for path in fleet.folder.glob("pylock*")}
    del fleet.vendor.files[f"torch_musa-2.9.1+musa5.2.0-{tag('aarch64', '3.10')}.whl"]

    said = fleet.run("lock -U -r r.in lib " + BOTH, 1).err

    assert "  target: musa with Python 3.10 on aarch64\n" in said
    assert said.endswith("Failed: musa with Python 3.10 on aarch64\nNo lock was written.\n")
    assert {path: path.read_bytes() for path in fleet.folder.glob("*pylock*")} == before


def test_an_error_of_all_targets_is_shown_once(fleet):
    said = fleet.run(f"lock --accel cpu {FOUR} nvidia-cublas", 1).err

    assert said.count("error[") == 1


def test_no_file_is_replaced_if_one_cannot_be_written(fleet):
    (fleet.folder / "pylock.cpu.toml").symlink_to("missing/pylock.toml")

    fleet.run(f"lock {BOTH} lib", 3)

    assert [path.name for path in fleet.folder.glob("*pylock*")] == ["pylock.cpu.toml"]


@pytest.mark.parametrize("blocked", ["first", "last"])
def test_files_are_put_back_if_a_later_one_cannot_be_replaced(tmp_path, monkeypatch, blocked):
    paths = [tmp_path / name for name in ("first", "new", "last")]
    paths[0].write_text("old"), paths[2].write_text("old")
    replace = os.replace

    def failing(source, target):
        if os.path.basename(target) == blocked:
            raise PermissionError(errno.EPERM, "immutable")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(PermissionError):
        write_all(dict.fromkeys(paths, b"new"))

    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"first": "old", "last": "old"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (f"{FOUR} -o lock.txt", "can hold only one target"),
        (f"{PYTHONS} --abi cp311", "--abi cannot apply to several"),
        ("--python-version 3.11 --python-version 3.11.4", "both Python 3.11 and Python 3.11.4"),
        ("--platform x86_64 --platform arm", "invalid --platform: 'arm'"),
        (" ".join(f"--python-version 3.{minor}" for minor in range(70)), "at most 64 targets"),
    ],
    ids=["hashed", "abi", "patch", "tag", "many"],
)
def test_targets_that_cannot_be_locked_together(fleet, options, said):
    assert said in fleet.run(f"lock --accel cpu {options} lib", 2).err


def test_tags_of_one_machine_and_spellings_of_one_python_are_one_target(fleet):
    tags = "--platform manylinux_2_28_x86_64 --platform linux_x86_64"

    fleet.run(f"lock --accel cpu {tags} --python-version 3.11 --python-version 311 lib")

    assert len(load(fleet)["environments"]) == 1


def test_the_gate_judges_every_wheel_of_an_entry(fleet):
    fleet.run(f"lock {MUSA} {FOUR} -r r.in")
    last = f"/files/torch_musa-2.9.1%2Bmusa5.2.0-{tag('x86_64', '3.11')}"
    text = (fleet.folder / "pylock.toml").read_text()
    fleet.write("pylock.toml", text.replace(fleet.vendor.root + last, fleet.public.root + last))

    findings = json.loads(fleet.run("check --format json pylock.toml").out)["findings"]

    assert [f["package"] for f in findings if f["code"] == "wrong-source"] == ["torch-musa"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("marker = \"python_version == '3.11'\"\n", "", "the lock lists lib twice"),
        ("targets]]\nenvironment", "targets]]\nenviron", "tool.accelpin.targets is damaged"),
        ('targets]]\nenvironment = "sys_', 'targets]]\nenvironment = "', "targets is damaged"),
    ],
)
def test_a_damaged_lock(fleet, old, new, said):
    fleet.public.add("lib 2")
    fleet.write("r.in", "lib<2; python_version < '3.11'\nlib>=2; python_version >= '3.11'")
    fleet.run(f"lock --accel cpu {FOUR} -r r.in")
    fleet.write("pylock.toml", (fleet.folder / "pylock.toml").read_text().replace(old, new))

    assert said in fleet.run("lock --check", 2).err
    assert fleet.check("pylock.toml", 2)[0].endswith("error invalid-lock")


# Settings


def test_the_matrix_of_the_projects_settings(fleet):
    settings = """
        accel = ["musa", "cpu"]
        sdk = { musa = "5.2.0" }
        lock-platform = { musa = "x86_64", cpu = ["x86_64", "aarch64"] }
        lock-python-version = ["3.10", "3.11"]
    """
    fleet.write("accelpin.toml", settings)
    fleet.run("lock -r r.in")
    assert len(load(fleet, "pylock.musa.toml")["environments"]) == 2
    assert len(load(fleet, "pylock.cpu.toml")["environments"]) == 4

    fleet.write("accelpin.toml", settings.replace('"3.10", ', ""))

    assert "- target Python 3.10 on x86_64" in fleet.run("lock --check --offline", 1).err
    fleet.run("lock")
    assert LockFile("pylock.musa.toml", {}).metadata.targets == ()


def test_a_lock_for_another_target_than_the_settings_keeps_it(fleet):
    fleet.write("accelpin.toml", "accel = 'musa'\nsdk = '5.2.0'\nlock-platform = 'x86_64'")
    fleet.run("lock lib")
    fleet.run("lock lib --platform aarch64 --sdk 4.3.0 -o pylock.arm.toml")
    before = (fleet.folder / "pylock.arm.toml").read_text()

    fleet.run("lock -U")

    assert (fleet.folder / "pylock.arm.toml").read_text() == before
    assert "aarch64" in before and "--sdk=musa=4.3.0" in before


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("lock-python-version = [3.10]", "accelpin.toml:1: lock-python-version is invalid"),
        ("lock-platform = { muse = 'x86_64' }", "did you mean musa?"),
        ("lock-platform = 'arm'", "accelpin.toml: lock-platform is invalid: 'arm'"),
        ("lock-python-version = '3.x'", "accelpin.toml: lock-python-version is invalid: '3.x'"),
    ],
)
def test_a_wrong_setting(fleet, setting, said):
    fleet.write("accelpin.toml", setting)

    assert said in fleet.run("lock --accel cpu lib", 2).err


# One lock never overwrites another


def test_a_second_platform_gets_its_own_file(fleet):
    fleet.run(f"lock {MUSA} lib")
    before = (fleet.folder / "pylock.toml").read_bytes()

    assert "in pylock.cpu.toml" in fleet.run("lock --accel cpu -U arm").err
    assert "is the lock for musa" in fleet.run("lock --accel cpu -U arm -o pylock.toml", 2).err

    assert (fleet.folder / "pylock.toml").read_bytes() == before
    assert fleet.run("sync --dry-run --accel cpu").added == ["arm==1 (public)"]
    assert fleet.run("sync --dry-run --accel musa").added == ["lib==1 (public)"]


def test_a_second_machine_does_not_replace_the_first(fleet):
    fleet.run("lock --accel cpu --platform x86_64 lib")

    said = fleet.run("lock --accel cpu --platform aarch64 lib", 2).err

    assert "pylock.toml is the lock for x86_64; refusing to overwrite it" in said
    fleet.run(f"lock --accel cpu {MACHINES} lib")


def test_another_tools_lock_is_left_alone(fleet):
    text = 'lock-version = "1.0"\ncreated-by = "other"\npackages = []\n'
    fleet.write("pylock.toml", text)

    fleet.run("lock --accel cpu lib")
    fleet.run("lock -U")

    assert (fleet.folder / "pylock.toml").read_text() == text
    assert versions(fleet, "lib", "pylock.cpu.toml") == ["1"]


def test_two_names_of_one_file(fleet):
    (fleet.folder / "pylock.cpu.toml").symlink_to("pylock.musa.toml")

    assert "are the same file" in fleet.run(f"lock {BOTH} lib", 2).err
