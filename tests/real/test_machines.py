"""Install, upgrade and remove real wheels with accelpin and with pip, and compare the trees.

.ci/machines gets the inputs, and runs this.
"""

import os
import shutil
import subprocess
import zipfile
from functools import partial
from pathlib import Path

import pytest
from packaging.utils import parse_wheel_filename

from tests.support.archives import write_tree
from tests.support.pythons import (
    SITE,
    assert_same_trees,
    base_python,
    imitate_lib64,
    use,
    venv_over,
)

INPUTS = Path(os.environ.get("ACCELPIN_TEST_MACHINES", ""))
DEBIAN_PYTHON = Path("/usr/bin/python3")

pytestmark = pytest.mark.skipif(
    not INPUTS.name, reason="ACCELPIN_TEST_MACHINES must name the inputs; .ci/machines sets it"
)


def pins(directory):
    """Name a directory's wheels, except the one that is installed only as a dependency."""
    wheels = [parse_wheel_filename(path.name) for path in sorted((INPUTS / directory).iterdir())]
    return [f"{name}=={version}" for name, version, _, _ in wheels if name != "more-itertools"]


@pytest.fixture
def machine(world):
    world.environ.update(
        PIP_NO_INDEX="1",
        PIP_FIND_LINKS=f"{INPUTS / 'old'} {INPUTS / 'new'}",
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        PIP_NO_CACHE_DIR="1",
        PYTHONDONTWRITEBYTECODE="1",  # only what an install compiles is compared
    )
    return world


def pip(world, *arguments):
    """Run the environment's own pip if it has one, as accelpin does."""
    if subprocess.run([world.python, "-Bc", "import pip"], capture_output=True).returncode:
        return world.pip(*arguments)
    command = [world.python, "-m", "pip", *arguments]
    return subprocess.run(command, env=world.environ, capture_output=True, text=True)


def assert_as_pip(world):
    """Install the old versions, upgrade them, and remove all but six."""
    old = pins("old")
    names = [pin.partition("==")[0] for pin in old]
    removed = [name for name in (*names, "more-itertools") if name != "six"]
    world.run("lock --accel cpu six")
    results = assert_same_trees(
        world.prefix,
        theirs=[
            partial(pip, world, "install", *old),
            partial(pip, world, "install", "-U", *names),
            partial(pip, world, "uninstall", "--yes", *removed),
        ],
        ours=[
            partial(world.run, f"install --accel cpu {' '.join(old)}"),
            partial(world.run, f"install --accel cpu -U {' '.join(names)}"),
            partial(world.run, "sync"),
        ],
    )
    assert len(results[1].added) >= len(pins("new"))
    assert [result.err for result in results if "warning" in result.err] == []
    assert world.run("doctor").err.endswith("0 errors, 0 warnings\n")


def test_a_virtual_environment(machine):
    assert_as_pip(machine)


@pytest.mark.parametrize("is_linked", [True, False], ids=["linked", "separate"])
def test_a_lib64_python(machine, is_linked):
    imitate_lib64(machine.prefix, is_linked)

    assert_as_pip(machine)


def test_a_conda_forge_environment(machine):
    use(machine, shutil.copytree(INPUTS / "conda", machine.folder / "conda", symlinks=True))
    assert list(machine.prefix.glob("conda-meta/markupsafe-*"))

    assert_as_pip(machine)

    for name in ("setuptools", "wheel"):
        assert machine.evaluate(name, "__file__").startswith(str(machine.site))


def setup_py(world, name, *command, zip_safe=False):
    """Install a made-up old version of a project with the real setuptools."""
    module = name.lower().replace(".", "_")
    options = (
        f"name={name!r}, version='0.1', packages=[{module!r}], zip_safe={zip_safe}, "
        f"entry_points={{'console_scripts': ['old-{module} = {module}:main']}}"
    )
    files = {
        "setup.py": f"from setuptools import setup\nsetup({options})",
        f"{module}/__init__.py": "",
        f"{module}/only_old.py": "",
    }
    project = write_tree(world.folder / "projects" / name, files)
    environ = {**world.environ, "PYTHONPATH": str(world.folder / "setuptools")}
    command = [world.python, "setup.py", *command]
    result = subprocess.run(command, cwd=project, env=environ, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_virtual_environment_over_system_packages_with_eggs(machine):
    (setuptools,) = (INPUTS / "tools").glob("setuptools-*.whl")
    with zipfile.ZipFile(setuptools) as archive:
        archive.extractall(machine.folder / "setuptools")
    base = base_python(machine.folder / "system")
    use(machine, base)
    setup_py(machine, "six", "install", zip_safe=True)
    setup_py(machine, "greenlet", "install")
    distutils_install = {"ninja-0.1.egg-info": "Name: ninja\nVersion: 0.1\n", "ninja.py": ""}
    write_tree(machine.site, distutils_install)
    use(machine, venv_over(base, machine.folder / "env"))
    setup_py(machine, "jmespath", "install", zip_safe=True)
    setup_py(machine, "MarkupSafe", "install")
    setup_py(machine, "blinker", "develop")
    flat = ["install", "--single-version-externally-managed", "--record", os.devnull]
    setup_py(machine, "jaraco.classes", *flat)
    assert sorted(path.is_dir() for path in machine.site.glob("*.egg")) == [False, True]
    system_files = sorted((base / "lib" / SITE).rglob("*"))

    assert_as_pip(machine)

    assert not list(machine.site.glob("*.egg*"))
    assert sorted((base / "lib" / SITE).rglob("*")) == system_files
    assert (machine.folder / "projects/blinker/blinker.egg-info").is_dir()


@pytest.mark.skipif(
    not Path("/usr/lib/python3/dist-packages/pip").is_dir(), reason="Debian's pip is not installed"
)
@pytest.mark.parametrize("option", ["--prefix", "--root", "--user"])
def test_the_scheme_of_debian(machine, option):
    out = machine.folder / "out"
    machine.python = str(DEBIAN_PYTHON)
    machine.environ.update(PYTHONUSERBASE=str(out), PIP_BREAK_SYSTEM_PACKAGES="1")
    where = [option] if option == "--user" else [option, str(out)]
    names = ("jmespath", "pybind11-global")
    arguments = [*where, *(pin for pin in pins("new") if pin.startswith(names))]

    assert_same_trees(
        out,
        theirs=[partial(pip, machine, "install", "--ignore-installed", *arguments)],
        ours=[
            partial(
                machine.run,
                f"install --accel cpu --python {DEBIAN_PYTHON} -I {' '.join(arguments)}",
            )
        ],
    )
