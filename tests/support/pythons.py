"""Pythons that are laid out as on real machines, and a comparison of accelpin with pip."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

SITE = f"python{sysconfig.get_python_version()}/site-packages"


def use(world, prefix):
    """Make another environment the target."""
    world.prefix = Path(prefix)
    world.python = str(world.prefix / "bin/python")
    world.site = world.prefix / "lib" / SITE
    world.environ["VIRTUAL_ENV"] = str(prefix)


def base_python(prefix):
    """Make a Python that is not a virtual environment, with an empty site-packages."""
    site = prefix / "lib" / SITE
    site.mkdir(parents=True)
    (prefix / "bin").mkdir()
    shutil.copy2(os.path.realpath(sys.executable), prefix / "bin/python")
    for path in Path(sysconfig.get_path("stdlib")).iterdir():
        if path.name not in ("site-packages", "EXTERNALLY-MANAGED", "sitecustomize.py"):
            (site.parent / path.name).symlink_to(path)
    for library in Path(sys.base_prefix, "lib").glob("lib*.so*"):  # conda's Python looks here
        (prefix / "lib" / library.name).symlink_to(library)
    return prefix


def venv_over(base, prefix):
    """Make a virtual environment that sees the packages of another Python."""
    options = ["--clear", "--without-pip", "--system-site-packages"]
    subprocess.run([base / "bin/python", "-B", "-m", "venv", *options, prefix], check=True)
    return prefix


def imitate_lib64(prefix, is_linked):
    """Red Hat and SUSE build Python so. `venv` links lib64 to lib; `virtualenv` does not."""
    lib64 = prefix / "lib64"
    lib64.unlink(missing_ok=True)
    if is_linked:
        lib64.symlink_to("lib")
    code = (
        "import sys; sys.platlibdir = 'lib64'; "
        f"sys.path.insert(len(sys.path) - 1, sys.prefix + '/lib64/{SITE}')\n"
    )
    (prefix / "lib" / SITE / "lib64.pth").write_text(code)


def tree(top):
    """Return every file and link, without accelpin's record and what differs from run to run."""
    files = {}
    for directory, subdirectories, names in os.walk(top):
        subdirectories[:] = [name for name in subdirectories if name != ".accelpin"]
        for name in (*names, *subdirectories):
            path = Path(directory, name)
            if path.is_symlink() or path.is_file():
                files[str(path.relative_to(top))] = (path.lstat().st_mode, _content(path))
    return files


def _content(path):
    if path.is_symlink():
        return os.readlink(path)
    if path.suffix == ".pyc":
        return "bytecode"  # it contains its source's time
    if path.name == "RECORD":
        return sorted(path.read_text().splitlines())
    return hashlib.sha256(path.read_bytes()).hexdigest()


def assert_same_trees(top, theirs, ours):
    """Run pip's steps and, from the same start, accelpin's. Each pair must give the same tree."""
    start = top.with_name(f"{top.name}-start")
    top.mkdir(exist_ok=True)
    shutil.copytree(top, start, symlinks=True)
    expected = [tree(top)]
    for step in theirs:
        result = step()
        assert result.returncode == 0, result.stderr
        expected.append(tree(top))
        assert expected[-1] != expected[-2], "pip changed nothing"
    shutil.rmtree(top)
    start.rename(top)
    results = []
    for number, (step, pips) in enumerate(zip(ours, expected[1:]), 1):
        results.append(step())
        found = tree(top)
        assert sorted(found.keys() - pips.keys()) == [], f"extra after step {number}"
        assert sorted(pips.keys() - found.keys()) == [], f"missing after step {number}"
        for path, expected_file in pips.items():
            assert found[path] == expected_file, f"{path} differs after step {number}"
    return results
