"""Environments as real machines have them: their install schemes, and who owns their files."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import partial

import pytest

from tests.support.archives import Package, write_tree
from tests.support.pythons import (
    SITE,
    assert_same_trees,
    base_python,
    imitate_lib64,
    tree,
    use,
    venv_over,
)
from tests.support.world import GUARD, MUSA, PLUGIN, ROOT, TORCH

CPU = "--accel cpu"


def add_binary(world, text, **files):
    """List a wheel whose root is platlib."""
    package = Package.parse(text, files=files)
    members = package.members("public")
    wheel_file = f"{package.stem}.dist-info/WHEEL"
    members[wheel_file] = members[wheel_file].replace(b"Purelib: true", b"Purelib: false")
    world.public.put(package.name, package.wheel()[0], zipped(members), package.metadata())


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            archive.writestr(path, data)
    return buffer.getvalue()


def sync_to(world, requirement):
    world.run(f"lock {CPU} {requirement}")
    return world.run("sync")


def doctor(world, check, status=0):
    checks = json.loads(world.run(f"doctor {CPU} --format json", status).out)["checks"]
    return [entry for entry in checks if entry["check"] == check]


@pytest.mark.parametrize("is_linked", [True, False], ids=["linked", "separate"])
def test_a_lib64_python(world, is_linked):
    imitate_lib64(world.prefix, is_linked)
    for version in "12":
        more = {f"fast-{version}.data/purelib/pure{version}.py": "", f"fast/v{version}.py": ""}
        add_binary(world, f"fast {version}: slow", **more)
    world.public.add("slow 1", files={"slow-1.data/platlib/helper.py": ""})

    assert_same_trees(
        world.prefix,
        theirs=[
            partial(world.pip, "install", "fast==1"),
            partial(world.pip, "install", "-U", "fast"),
            partial(world.pip, "uninstall", "--yes", "fast"),
        ],
        ours=[
            partial(world.install, "fast==1", on=CPU),
            partial(world.install, "-U fast", on=CPU),
            partial(sync_to, world, "slow"),
        ],
    )

    world.run("undo")
    assert world.evaluate("fast") == "fast 2 public"
    assert world.install("fast").added == []


@pytest.mark.parametrize("option", ["--prefix", "--root"])
def test_a_lib64_python_and_another_directory(world, option):
    imitate_lib64(world.prefix, is_linked=True)
    add_binary(world, "fast 1", **{"fast/old.py": ""})
    add_binary(world, "fast 2")
    out = world.folder / "out"

    assert_same_trees(
        out,
        theirs=[partial(world.pip, "install", option, out, "fast==1")],
        ours=[partial(world.install, f"{option} out fast==1")],
    )

    assert world.install(f"{option} out fast==2").removed == ["fast==1"]
    assert not [path for path in tree(out) if "old" in path]


def test_the_user_site_is_outside_a_virtual_environment(world):
    use(world, venv_over(base_python(world.folder / "base"), world.prefix))
    user_site = world.folder / "home/.local/lib" / SITE
    world.have("mine 1", "alpha 1", site=user_site)
    world.public.add("alpha 2")
    before = tree(user_site)

    assert "note[shadowed]" in sync_to(world, "alpha").err

    assert tree(user_site) == before
    assert world.evaluate("alpha") == "alpha 2 public"


def conda_installs(world, text, name, *, installer="", without=(), **more):
    """Add a package with its record in conda-meta. `without` names files that conda left out."""
    package = Package.parse(text, **more)
    members = {**package.members("conda"), f"{package.stem}.dist-info/INSTALLER": installer}
    members = {path: data for path, data in members.items() if path not in without}
    write_tree(world.site, members)
    record = {"name": name, "files": [f"lib/{SITE}/{path}" for path in members]}
    write_tree(world.prefix, {f"conda-meta/{name}-{package.version}-0.json": json.dumps(record)})


@pytest.mark.parametrize("installer", ["", "pip", "uv", "conda"])
def test_sync_keeps_what_conda_owns(world, installer):
    conda_installs(world, "wheel 1: needed", "python-wheel", installer=installer)
    write_tree(world.prefix, {"conda-meta/damaged-1-0.json": "{", "conda-meta/odd-1-0.json": "[]"})
    world.have("needed 1", "stray 1")
    world.public.add("alpha 1")

    assert sync_to(world, "alpha").removed == ["stray==1"]


def test_a_conda_package_that_has_been_replaced_is_no_longer_condas(world):
    conda_installs(world, "beta 1", "beta")
    world.public.add("alpha 1", "beta 1")
    world.install("--force-reinstall beta", on=CPU)

    assert sync_to(world, "alpha").removed == ["beta==1"]


def test_doctor_goes_by_condas_list_of_files(world):
    header = "torch/include/a.h"
    conda_installs(world, "torch 2.9.1", "pytorch", files={header: ""}, without=[header])
    assert [entry["status"] for entry in doctor(world, "files")] == ["ok"]

    (world.site / "torch/__init__.py").unlink()

    (entry,) = doctor(world, "files")
    assert entry["message"] == "torch 2.9.1 is missing torch/__init__.py"
    assert entry["fix"] == "conda install --force-reinstall pytorch"


def test_doctor_accepts_the_dependencies_that_conda_chose(world):
    conda_installs(world, "app 1: left-out | lib", "app")
    conda_installs(world, "lib 1", "lib")
    assert [entry["status"] for entry in doctor(world, "requirements")] == ["note"]

    world.pip("uninstall", "--yes", "lib")

    assert [entry["status"] for entry in doctor(world, "requirements", 1)] == ["note", "error"]


def test_a_repair_removes_only_what_is_the_users(world):
    conda_installs(world, "nvidia-conda 1", "nvidia-conda")
    world.have("nvidia-mine 1")
    world.have("nvidia-outside 1", site=world.folder / "base")
    (world.site / "base.pth").write_text(str(world.folder / "base"))

    assert world.run(f"doctor {CPU} --fix --yes", 1).err.count("- nvidia-") == 1

    assert [entry["fix"] for entry in doctor(world, "leftovers", 1)] == [
        f"uninstall with conda, from TMP/env/lib/{SITE}",
        "uninstall from TMP/base, which is outside this environment",
    ]


def test_sync_keeps_what_the_system_owns(world):
    use(world, base_python(world.folder / "base"))
    world.have("from-rpm 1", installer="rpm")
    world.have("unsigned 1: needed | left-out", installer="")
    world.have("needed 1", "stray 1")
    world.public.add("alpha 1")

    assert sync_to(world, "alpha").removed == ["stray==1"]
    assert [entry["status"] for entry in doctor(world, "requirements")] == ["note"]


def test_the_systems_packages_keep_nothing_in_a_virtual_environment(world):
    base = base_python(world.folder / "base")
    world.have("tool 1: lib", "lib 1", installer="rpm", site=base / "lib" / SITE)
    use(world, venv_over(base, world.prefix))
    world.have("lib 2", installer="")
    world.public.add("alpha 1")

    assert sync_to(world, "alpha").removed == ["lib==2"]


PKG_INFO = "Metadata-Version: 1.1\nName: old\nVersion: 1\n"
UNLISTED = {
    "distutils": {"old-1.egg-info": PKG_INFO},
    "no RECORD": {"old-1.dist-info/METADATA": PKG_INFO, "old-1.dist-info/top_level.txt": "old"},
}


@pytest.mark.parametrize("kind", UNLISTED)
def test_a_package_that_pip_cannot_remove(world, kind):
    write_tree(world.site, {**UNLISTED[kind], "old/__init__.py": "", "old/left.py": ""})
    world.public.add("old 2", "alpha 1")
    assert world.pip("install", "-U", "old").returncode == 1
    assert "old 1 is not in the lock, but stays" in sync_to(world, "alpha").err
    before = tree(world.prefix)

    command = world.install("-U old", 3, on=CPU).err.partition("accelpin install ")[2]
    said = world.install(command.splitlines()[0], on=CPU).err

    assert "--ignore-installed" in command and "only the metadata is removed" in said
    assert world.evaluate("old") == "old 2 public" and (world.site / "old/left.py").exists()
    assert world.install("old==2", on=CPU).added == []
    world.run("undo")
    assert tree(world.prefix) == before


def test_the_metadata_that_pip_left_when_it_ignored_a_package(world):
    write_tree(world.site, UNLISTED["distutils"])
    world.public.add("old 2", "old 3")
    world.pip("install", "--ignore-installed", "old==2")

    world.install("old==3")

    assert [path.name for path in world.site.glob("old-*")] == ["old-3.dist-info"]


def legacy_install(world, kind):
    """Install `old 1`, which requires `needed`, as setuptools did."""
    code = {"old/__init__.py": "ORIGIN = 'old 1'", "old/gone.py": ""}
    metadata = {
        "PKG-INFO": PKG_INFO,
        "top_level.txt": "old\nspace\n",
        "namespace_packages.txt": "space\n",
        "requires.txt": "needed\n",
        "entry_points.txt": "[console_scripts]\ntool = old:main\n",
        "scripts/script": "",
    }

    def below(directory, files):
        return {f"{directory}/{path}": data for path, data in files.items()}

    egg = {**code, **below("EGG-INFO", metadata)}
    line = "./old-1-py3.egg\n"
    if kind == "zipped egg":
        files = {"old-1-py3.egg": zipped(egg)}
    elif kind == "directory egg":
        files = below("old-1-py3.egg", egg)
    elif kind == "egg-link":
        project = write_tree(world.folder / "project", {**code, **below("old.egg-info", metadata)})
        files = {"old.egg-link": f"{project}\n."}
        line = f"{project}\n"
    else:
        files = {**code, **below("old-1.egg-info", metadata)}
        line = ""
    files.update({"easy-install.pth": f"./first\n{line}./last\n", "space/other.py": ""})
    write_tree(world.site, files)
    write_tree(world.prefix, {"bin/tool": "", "bin/script": ""})
    world.public.add("old 2", "needed 1")
    world.install("--no-undo needed", on=CPU)


LEGACY = pytest.mark.parametrize("kind", ["zipped egg", "directory egg", "egg-link", "egg-info"])


@LEGACY
def test_a_legacy_install_satisfies_a_requirement(world, kind):
    legacy_install(world, kind)

    said = world.install("old").err

    assert "Nothing to install" in said and "2 already installed" in said


@LEGACY
@pytest.mark.parametrize("action", ["replace", "remove"])
def test_a_legacy_install_goes_as_with_pip(world, kind, action):
    legacy_install(world, kind)
    if kind == "zipped egg":
        (world.prefix / "bin/script").unlink()  # pip removes it only before Python 3.11
    project = tree(world.folder / "project")
    theirs = partial(world.pip, "install", "-U", "old")
    ours = partial(world.install, "-U old")
    if action == "remove":
        theirs = partial(world.pip, "uninstall", "--yes", "old")
        ours = partial(sync_to, world, "needed")
    before = tree(world.prefix)

    (result,) = assert_same_trees(world.prefix, [theirs], [ours])

    assert "old==1" in result.removed and "shadowed" not in result.err
    assert tree(world.folder / "project") == project
    world.run("undo")
    assert tree(world.prefix) == before


def test_an_egg_that_is_not_on_the_path_is_not_installed(world):
    legacy_install(world, "zipped egg")
    (world.site / "easy-install.pth").unlink()

    assert world.install("old").removed == []
    assert (world.site / "old-1-py3.egg").exists()


def test_an_egg_that_only_pythonpath_lists(world):
    legacy_install(world, "zipped egg")
    (world.site / "easy-install.pth").unlink()
    world.environ["PYTHONPATH"] += f":{world.site}/old-1-py3.egg"

    assert world.install("-U old").removed == ["old==1"]
    assert not (world.prefix / "bin/script").exists()
    assert world.evaluate("old") == "old 2 public"


def test_an_editable_goes_and_its_project_stays(world):
    project = write_tree(world.folder / "project", {"old/__init__.py": ""})
    write_tree(project, {"old.egg-info/PKG-INFO": PKG_INFO})
    origin = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
    files = {"__editable__.old.pth": str(project), "old-1.dist-info/direct_url.json": origin}
    files["old-1.dist-info/INSTALLER"] = "pip"
    world.have("old 1", module="unused", files=files)
    world.public.add("old 2")
    before = tree(project)

    assert_same_trees(
        world.prefix,
        [partial(world.pip, "install", "-U", "old")],
        [partial(world.install, "-U old")],
    )

    assert tree(project) == before


@pytest.fixture
def read_only(musa):
    """Return a function that runs a command without the right to write to the environment."""
    # Permissions do not stop root, except in a user namespace that has no mapping.
    drop_rights = ["unshare", "--user"] if os.geteuid() == 0 else []
    if drop_rights and (
        not shutil.which("unshare") or subprocess.run([*drop_rights, "true"]).returncode
    ):
        pytest.skip("no user namespace can be made here")
    musa.have(TORCH, PLUGIN)
    musa.public.add("alpha 1", "beta 1")
    musa.install("alpha")
    musa.run(f"lock {MUSA} alpha")
    directories = [path for path in musa.site.rglob("*") if path.is_dir()] + [musa.site]

    def run(command):
        before = musa.snapshot()
        environ = {**musa.environ, "PYTHONPATH": f"{GUARD}:{ROOT}"}
        arguments = [*drop_rights, sys.executable, "-m", "accelpin", *command.split()]
        result = subprocess.run(arguments, env=environ, capture_output=True, text=True)
        assert musa.snapshot() == before
        return result

    for directory in directories:
        directory.chmod(0o555)
    yield run
    for directory in directories:
        directory.chmod(0o755)


def test_a_read_only_environment(musa, read_only):
    for command in ("install torch alpha", "sync", "doctor --fix --yes"):
        assert read_only(command).returncode == 0, command
    musa.public.log.clear()

    for command in ("install beta", "undo", "guard on", "guard off"):
        result = read_only(command)
        assert result.returncode == 2 and "is not writable" in result.stderr, command
    assert musa.public.asked("file") == []
