"""The manual's commands and examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from accelpin.config.commands import COMMANDS
from tests.support.world import FAKE_TORCH, GUARD, PLUGIN, ROOT, TORCH

PAGES = [*ROOT.glob("README*.md"), *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
# These need the public index. `.ci/run` runs them; for pipx, pip into a fresh environment.
ELSEWHERE = ("examples/demo/run", "tests/run", "pipx install .", ".venv/bin/python benchmarks/")
INSTALL_SCRIPT = """
import subprocess, sys
for words in (["ensurepip"], ["pip", "install", "tqdm"]):
    subprocess.run([sys.executable, "-m", *words], check=True)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line.partition("  #")[0].strip() for line in lines if not line.startswith(ELSEWHERE)]


def each(has):
    pages = [page for page in PAGES if has(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def project(world):
    """A project, in an environment that has had its first install for MUSA."""
    world.vendor.add(TORCH, files={"torch/__init__.py": FAKE_TORCH})
    world.vendor.add(PLUGIN, "torch 2.7.1+cpu", "torch-npu 2.7.1.post8")
    world.public.add("numpy 1.26.4", "tqdm 4.0", "pyyaml 6.0", "setuptools 80.0")
    world.write("requirements.txt", "torch\nnumpy\n")
    world.write("pyproject.toml", '[project]\nname = "p"\nversion = "1"\ndependencies = ["torch"]')
    world.write("install.py", INSTALL_SCRIPT)
    world.write("LOG", "ImportError: libmusart.so.4: cannot open shared object file\n")
    world.write("bin/accelpin", f'#!/bin/sh\nexec "{sys.executable}" -m accelpin "$@"').chmod(0o755)
    world.install("torch")
    world.environ.update(
        PATH=os.pathsep.join((f"{world.folder}/bin", f"{world.prefix}/bin", os.environ["PATH"])),
        PYTHONPATH=os.pathsep.join((str(GUARD), str(ROOT))),
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    return world


def run(world, *command, status=0):
    done = subprocess.run(
        command, env=world.environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


@each(commands)
def test_the_commands_of_a_page_run_in_turn(project, page):
    for command in commands(page):
        run(project, "sh", "-c", command, status=int("--explain LOG" in command))  # it has an error


def test_the_python_example(project):
    (code,) = blocks(ROOT / "docs/api.md", "python")

    assert "install numpy 1.26.4 from public\n" in run(project, sys.executable, "-c", code)


def test_both_readmes_show_the_same_commands():
    assert commands(ROOT / "README.zh-CN.md") == commands(ROOT / "README.md") != []


def test_every_command_is_in_the_manual():
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)

    assert listed == list(COMMANDS)


@each(lambda page: "](" in page.read_text())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}
