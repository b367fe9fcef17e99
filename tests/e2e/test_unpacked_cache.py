"""Wheels are unpacked and compiled once, and every environment still gets what pip would give."""

import os
import subprocess
import time
import venv
from functools import partial

import pytest

from accelpin.cache.hashes import forget_hash, remembered_hash
from accelpin.cache.store import Cache
from accelpin.network.download import hash_file
from tests.support.archives import library
from tests.support.pythons import assert_same_trees, imitate_lib64, tree, use
from tests.support.world import MUSA

MODES = ("clone", "copy", "hardlink")
FILES = {
    "alpha/tool.py": "def main():\n    print(main.__code__.co_filename)\n",
    "alpha/broken.py": "def",
    "alpha-1.data/data/share/a.txt": "data",
    "alpha-1.data/headers/a.h": "",
    "alpha-1.data/scripts/plain.py": "#!python\nimport sys; print(sys.prefix)\n",
    "alpha-1.data/scripts/shell": "#!/bin/sh\n",
    "alpha-1.dist-info/entry_points.txt": "[console_scripts]\ntool = alpha.tool:main\n",
}


@pytest.fixture
def alpha(world):
    world.public.add("alpha 1", files=FILES)
    return world


def switch(world, name):
    """Make a new environment the target."""
    venv.create(world.folder / name, symlinks=True)
    use(world, world.folder / name)


def install(world, arguments, *, runs_pip):
    said = world.install(f"-v {arguments}").err
    assert ("Successfully installed" in said) == runs_pip, said
    return said


def cached(world, name):
    (path,) = world.folder.glob(f"cache/v1/unpacked-v1/*/files/**/{name}")
    return path


def trees(world):
    return list(world.folder.glob("cache/v1/unpacked-v1/*"))


@pytest.mark.parametrize(
    ("mode", "first", "second"),
    [
        ("clone", "one", "another"),
        ("copy", "with space", "with two spaces"),
        ("hardlink", "a" * 130, "b" * 140),
    ],
    ids=["plain", "spaces", "long"],
)
def test_an_environment_from_the_cache_equals_pips(world, mode, first, second):
    switch(world, first)
    fixed = {"alpha-1.data/scripts/fixed": f"#!{world.python}\n"}  # pip leaves this line alone
    world.public.add("alpha 1", files={**FILES, **fixed})
    world.public.add("app 1: alpha")
    install(world, f"--link-mode {mode} alpha app", runs_pip=True)
    first_prefix, first_tree = world.prefix, tree(world.prefix)
    switch(world, second)

    assert_same_trees(
        world.prefix,
        theirs=[partial(world.pip, "install", "app")],  # alpha is no longer REQUESTED
        ours=[partial(install, world, f"--link-mode {mode} app", runs_pip=False)],
    )

    assert tree(first_prefix) == first_tree
    said = subprocess.check_output([world.prefix / "bin/tool"], text=True)
    assert said == f"{world.site}/alpha/tool.py\n"
    bytecode = list(world.prefix.rglob("*.pyc"))
    assert len(bytecode) == 4
    for path in bytecode:
        source = (path.parent.parent / f"{path.name.partition('.')[0]}.py").stat()
        header = [int(source.st_mtime), source.st_size]
        data = path.read_bytes()
        assert [int.from_bytes(data[at : at + 4], "little") for at in (8, 12)] == header
        assert os.fsencode(first_prefix) not in data


@pytest.mark.parametrize("option", ["--target", "--prefix", "--root"])
def test_another_directory_from_the_cache(alpha, option):
    imitate_lib64(alpha.prefix, is_linked=True)
    install(alpha, f"{option} first alpha", runs_pip=True)

    install(alpha, f"{option} second alpha", runs_pip=False)

    assert tree(alpha.folder / "second") == tree(alpha.folder / "first")


def test_what_changes_pips_result_is_in_the_key(world):
    world.public.add("alpha 1", files={name: FILES[name] for name in list(FILES)[-1:]})
    install(world, "--no-compile alpha", runs_pip=True)

    world.empty()
    install(world, "alpha", runs_pip=True)
    assert list(world.site.glob("alpha/__pycache__/*"))

    world.empty()
    assert world.spawn(f"install {MUSA} -q alpha", umask=0o077).wait() == 0
    assert (world.site / "alpha/__init__.py").stat().st_mode & 0o777 == 0o600

    switch(world, "a space")
    install(world, "alpha", runs_pip=True)
    assert (world.prefix / "bin/tool").read_text().startswith("#!/bin/sh\n")


def test_a_url_is_recorded_for_each_install(world):
    wheel = world.wheel("alpha 1")
    install(world, "--no-index -f wheels alpha", runs_pip=True)
    world.empty()

    assert_same_trees(
        world.prefix,
        theirs=[partial(world.pip, "install", wheel)],
        ours=[partial(install, world, str(wheel), runs_pip=False)],
    )


def test_shared_files_and_their_bytecode_follow_each_install(world):
    world.public.add("one 1", "two 1", module="shared")
    install(world, "--link-mode hardlink one two", runs_pip=True)
    winner = world.evaluate("shared")

    for request in ("one", "two", "one two"):
        world.empty()
        install(world, f"--link-mode hardlink {request}", runs_pip=False)
        assert world.evaluate("shared") == (winner if " " in request else f"{request} 1 public")


def test_by_default_an_edit_stays_in_its_environment(alpha):
    for name, runs_pip in (("first", True), ("second", False), ("third", False)):
        switch(alpha, name)
        assert "cache-unusable" not in install(alpha, "alpha", runs_pip=runs_pip)
        assert alpha.evaluate("alpha") == "alpha 1 public"
        (alpha.site / "alpha/__init__.py").write_text("ORIGIN = 'edited'")


@pytest.mark.parametrize("mode", ["copy", "hardlink"])
def test_an_edit_through_a_hard_link_is_noticed(alpha, mode):
    alpha.install("--link-mode hardlink alpha")
    edited = alpha.site / "alpha/__init__.py"
    assert edited.samefile(cached(alpha, "alpha/__init__.py"))
    edited.write_text(edited.read_text().replace("public", "edited"))
    switch(alpha, "second")

    said = install(alpha, f"--link-mode {mode} alpha", runs_pip=True)

    assert "the cached files of alpha 1 have changed, so it was unpacked again" in said
    assert alpha.evaluate("alpha") == "alpha 1 public"
    assert "public" in cached(alpha, "alpha/__init__.py").read_text()


def test_each_kind_of_damage_is_repaired(world):
    """One wheel for each kind, so that one install covers them all."""

    def same_size_and_time(path):
        status = path.stat()
        path.write_bytes(b"#" * status.st_size)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def replace_with(make, path):
        path.unlink()
        make(path)

    damages = {
        "flipped": same_size_and_time,
        "empty": lambda path: path.write_text(""),
        "missing": os.unlink,
        "pipe": partial(replace_with, os.mkfifo),
        "directory": partial(replace_with, os.mkdir),
        "bytecode": lambda path: same_size_and_time(next(path.parent.glob("__pycache__/*"))),
        "manifest": lambda path: same_size_and_time(path.parents[5] / "manifest"),
    }
    world.public.add(*(f"{name} 1" for name in damages))
    request = " ".join(damages)
    world.install(request)
    expected = tree(world.site)
    for name, damage in damages.items():
        damage(cached(world, f"{name}/__init__.py"))

    for runs_pip in (True, False):
        world.empty()
        said = install(world, request, runs_pip=runs_pip)
        assert said.count("have changed") == (len(damages) if runs_pip else 0)
        assert tree(world.site) == expected


def test_the_rules_are_applied_to_a_cached_wheel(world):
    world.public.add("fast 1", files={"fast/_C.so": library("_C.so", "libcudart.so.12")})
    world.install("fast", on="--accel cuda")
    assert trees(world)
    world.empty()

    assert "libcudart.so.12" in world.install("fast", 1).err


def test_across_file_systems_only_a_requested_mode_is_reported(alpha, other_file_system):
    alpha.environ["ACCELPIN_CACHE_DIR"] = str(other_file_system)
    assert "warning" not in install(alpha, "alpha", runs_pip=True)
    expected = tree(alpha.site)

    for mode in MODES:
        alpha.empty()
        said = install(alpha, f"--link-mode {mode} alpha", runs_pip=False)
        assert (f"cannot {mode} files from" in said) == (mode != "copy")
        assert tree(alpha.site) == expected


def test_without_a_cache_that_can_be_used(alpha):
    assert "warning" not in alpha.install("--no-cache-dir --link-mode hardlink alpha").err
    expected = tree(alpha.site)
    assert not (alpha.folder / "cache").exists()
    alpha.empty()
    alpha.write("cache/v1/unpacked-v1", "a file in the way")

    said = alpha.install("alpha").err

    assert "warning[cache-unusable]: cannot keep the unpacked wheels in TMP/cache" in said
    assert tree(alpha.site) == expected
    assert not [path for path in alpha.folder.glob("cache/v1/incoming/*") if path.is_dir()]


def test_a_cache_that_fills_up(alpha):
    alpha.wheel("alpha 1", files=FILES)
    command = f"install {MUSA} --no-index -f wheels alpha"
    # The steps before this one make the cache's directories and store what was inspected.
    process = alpha.spawn(command, f"ENOSPC 20 {alpha.folder}/cache", stderr=subprocess.PIPE)

    assert b"cannot keep the unpacked wheels" in process.communicate()[1]
    assert process.returncode == 0 and alpha.evaluate("alpha") == "alpha 1 local"
    assert trees(alpha) == list(alpha.folder.glob("cache/v1/incoming/*")) == []


def test_a_kill_while_storing_leaves_only_what_prune_removes(alpha):
    alpha.wheel("alpha 1", files=FILES)
    request = "--no-index -f wheels alpha"
    assert alpha.spawn(f"install {MUSA} {request}", f"SIGKILL 20 {alpha.folder}/cache").wait() == -9
    (leftover,) = alpha.folder.glob("cache/v1/incoming/*")

    assert "have changed" not in install(alpha, request, runs_pip=True)

    alpha.run("cache prune --keep-days 0")
    assert leftover.exists()  # it could be that of a run that is still going
    os.utime(leftover, (0, 0))
    alpha.run("cache prune")
    assert not leftover.exists()


def test_runs_in_each_mode_share_one_cache(alpha):
    prefixes = [alpha.folder / mode for mode in MODES]
    for _ in ("cold", "warm"):
        processes = []
        for prefix in prefixes:
            venv.create(prefix, symlinks=True, clear=True)
            command = f"install {MUSA} -q --python {prefix} --link-mode {prefix.name} alpha"
            processes.append(alpha.spawn(command))

        assert [process.wait() for process in processes] == [0, 0, 0]
        assert len(trees(alpha)) == 1
        for prefix in prefixes:
            said = subprocess.check_output([prefix / "bin/tool"], text=True)
            assert said.startswith(f"{prefix}/lib/")


def test_credentials_in_a_local_wheel_stay_out_of_the_cache(world):
    wheel = world.wheel("alpha 1", headers=["Home-page: https://me:hunter2@example.invalid/"])

    world.install(str(wheel))

    stored = [path for path in (world.folder / "cache").rglob("*") if path.is_file()]
    assert [path for path in stored if b"hunter2" in path.read_bytes()] == []


def test_prune_keeps_what_is_in_use(world):
    world.public.add("old 1", "used 1")
    world.install("--link-mode hardlink old used")
    assert "  unpacked-v1: " in world.run("cache info").out
    long_ago = time.time() - 40 * 24 * 60 * 60
    for path in (world.folder / "cache").rglob("*"):
        if path.is_dir():
            os.utime(path, (long_ago, long_ago))
    first_site = world.site
    switch(world, "second")
    install(world, "used", runs_pip=False)

    assert "Freed" in world.run("cache prune").err

    assert [path.name for path in world.folder.glob("cache/v1/files/*/*/*")] == [
        "used-1-py3-none-any.whl"
    ]
    assert trees(world) == [cached(world, "used/__init__.py").parents[5]]
    assert "old 1" in (first_site / "old/__init__.py").read_text()
    world.run("cache prune --keep-days 0")
    assert world.run("cache info").out == "TMP/cache: 0.0 kB\n"
    assert "run `accelpin cache prune`" in world.run("cache clean --keep-days 1", 2).err


def test_a_large_file_is_hashed_again_only_after_a_change(tmp_path, monkeypatch):
    cache, path, hashed = Cache(tmp_path / "cache"), tmp_path / "large", []
    path.write_bytes(bytes(9_000_000))

    def compute(path):
        hashed.append(path)
        return hash_file(path)

    def is_hashed():
        hashed.clear()
        assert remembered_hash(cache, path, compute) == hash_file(path)
        return bool(hashed)

    written = path.stat()
    monkeypatch.setattr(time, "time_ns", lambda: written.st_ctime_ns)
    assert is_hashed() and is_hashed()  # too new for its times to be trusted
    monkeypatch.setattr(time, "time_ns", lambda: written.st_ctime_ns + 10**12)
    assert is_hashed() and not is_hashed()
    forget_hash(cache, path)
    assert is_hashed() and not is_hashed()
    while path.stat().st_ctime_ns == written.st_ctime_ns:
        path.write_bytes(b"x" * 9_000_000)
        os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert is_hashed()
