"""accelpin as it is shipped, and targets other than the running Python."""

import glob
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support.world import MUSA, ROOT, TORCH


def test_the_wheel_carries_its_rules_and_manages_its_own_environment(musa):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", musa.folder / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = (musa.folder / "dist").iterdir()
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if "/_rules/" in name}
    assert shipped == {f"accelpin/_rules/{path.name}" for path in (ROOT / "rules").iterdir()}
    assert musa.pip("install", "--no-deps", wheel).returncode == 0
    (musa.site / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    command = [musa.prefix / "bin/accelpin", "install", *MUSA.split(), "torch"]
    subprocess.run(command, env=musa.environ, check=True, capture_output=True)

    assert musa.evaluate("accelpin", "__file__").startswith(str(musa.site))
    assert musa.evaluate("torch") == f"{TORCH} vendor"


def find_python(version):
    home = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
    candidates = [
        *glob.glob(f"{home}/versions/{version}.*/bin/python"),
        shutil.which(f"python{version}"),
    ]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    return pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_another_python_without_pip(musa, version):
    prefix = musa.folder / "\u73af\u5883 env"
    subprocess.run([find_python(version), "-m", "venv", "--without-pip", prefix], check=True)
    tag = f"cp{version.replace('.', '')}"
    musa.public.add("alpha 1.0", tag=f"{tag}-{tag}-{sysconfig.get_platform().replace('-', '_')}")
    musa.public.add("alpha 2.0", tag="cp37-cp37m-linux_x86_64")
    musa.public.add_sdist(f"ext 1.0: alpha; python_version == '{version}' | torch")

    musa.install(f"--python '{prefix}' ext")

    musa.python = str(prefix / "bin/python")
    assert musa.evaluate("alpha") == "alpha 1.0 public"
    assert musa.evaluate("torch") == f"{TORCH} vendor"


def test_the_guard_of_this_suite_works(world, escape_log):
    """The audit hook stops the look-up before anything is sent."""
    process = world.spawn(f"install {MUSA} -i http://index.invalid/ alpha", stderr=subprocess.PIPE)
    process.communicate()

    assert escape_log.read_text() == "index.invalid\n"
    escape_log.write_text("")
