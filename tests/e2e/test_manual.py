"""The manual's commands and examples run, and its links lead somewhere."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import tomli

from accelpin.config.commands import COMMANDS
from tests.support.index import Index
from tests.support.world import FAKE_TORCH, GUARD, PLUGIN, ROOT, TORCH, snapshot

DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("README*.md"), *sorted(DOCS.glob("*.md")), ROOT / "examples/README.md"]
# These need the public index. `.ci/run` runs them; for pipx, pip into a fresh environment.
ELSEWHERE = ("examples/demo/run", "tests/run", "pipx install .", ".venv/bin/python benchmarks/")
# So do the commands that install accelpin itself. tests/real/test_manual.py runs them.
INSTALLS_ACCELPIN = re.compile(r"venv ~/accelpin-env|accelpin-env/bin/pip |\./accelpin ")
# Each of these has a test of its own, which starts where its reader does.
GUIDES = ("tutorial", "cuda-project", "ci", "image", "offline", "mirror", "repair")
CUDA_REQUIREMENTS = "torch==2.1.0+cu121\nxformers\nnumpy\n"
INSTALL_SCRIPT = """
import subprocess, sys
for words in (["ensurepip"], ["pip", "install", "tqdm"]):
    subprocess.run([sys.executable, "-m", *words], check=True)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def steps(page):
    """Return each command of a page, with the exit status that its comment gives."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    parts = [line.partition("  #") for line in lines if not line.startswith(ELSEWHERE)]
    return [(command.strip(), int("exits with 1" in comment)) for command, _, comment in parts]


def commands(page):
    return [command for command, _ in steps(page)]


def type_in(environ, directory, page_steps):
    """Run the steps in one shell, as a reader would. Return all that they print."""
    lines = [
        f"{command}\n[ $? = {status} ] || {{ echo {shlex.quote(command)} went wrong; exit 1; }}"
        for command, status in page_steps
    ]
    done = subprocess.run(
        ["sh", "-c", "\n".join(lines)],
        cwd=directory,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def follow(world, page_steps):
    kept = [step for step in page_steps if not INSTALLS_ACCELPIN.search(step[0])]
    return type_in(world.environ, world.folder, kept)


def assert_shows(page, output):
    """Each line of the page's sample output was printed. "..." stands for the rest of a line."""
    for line in "".join(blocks(page, "text")).splitlines():
        assert line.removesuffix("...").rstrip() in output, output


def for_this_machine(page_steps):
    """Put this machine and its Python in the place of those that a page names."""
    here = f"--platform {platform.machine()} --python-version 3.{sys.version_info.minor}"
    named = "--platform x86_64 --python-version 3.11"
    return [(command.replace(named, here), status) for command, status in page_steps]


def each(has):
    pages = [page for page in PAGES if has(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def machine(world):
    """An empty environment, with `accelpin` on PATH and a stack at the vendor's index."""
    world.vendor.add(TORCH, files={"torch/__init__.py": FAKE_TORCH})
    world.vendor.add("torch 2.7.1+cpu", files={"torch/__init__.py": f"{FAKE_TORCH}cpu = musa\n"})
    world.vendor.add(PLUGIN, "torch-npu 2.7.1.post8")
    world.public.add("numpy 1.26.4", "tqdm 4.0", "pyyaml 6.0", "setuptools 80.0")
    for program in ("bin/accelpin", "home/accelpin-env/bin/accelpin"):
        world.write(program, f'#!/bin/sh\nexec "{sys.executable}" -m accelpin "$@"').chmod(0o755)
    world.environ.update(
        PATH=os.pathsep.join((f"{world.folder}/bin", f"{world.prefix}/bin", os.environ["PATH"])),
        PYTHONPATH=os.pathsep.join((str(GUARD), str(ROOT))),
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    return world


@pytest.fixture
def project(machine):
    """A project, in an environment that has had its first install for MUSA."""
    pyproject = '[project]\nname = "p"\nversion = "1"\ndependencies = ["torch"]'
    machine.write("requirements.txt", "torch\nnumpy\n")
    machine.write("pyproject.toml", pyproject)
    machine.write("install.py", INSTALL_SCRIPT)
    machine.install("torch")
    return machine


def run(world, *command, status=0):
    done = subprocess.run(
        command, env=world.environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


@each(lambda page: commands(page) and page.stem not in GUIDES)
def test_the_commands_of_a_page_run_in_turn(project, page):
    follow(project, steps(page))


@pytest.mark.parametrize("accel", ["cpu", "musa"])
def test_the_tutorial(machine, accel):
    """A CPU starts without torch. The MUSA image has one that is on no index."""
    if accel == "musa":
        machine.have("torch 2.9.1", files={"torch/__init__.py": FAKE_TORCH})
        machine.have("torch-musa 2.9.1")
        machine.vendor.answer(404)
    machine.environ["ACCELPIN_ACCEL"] = accel
    old_class = {"itsdangerous/__init__.py": "class JSONWebSignatureSerializer: pass"}
    machine.public.add("itsdangerous 2.0.1", files=old_class)
    machine.public.add("itsdangerous 2.1.2", "humanize 4.0")
    shutil.copytree(ROOT / "examples/demo", machine.folder / "examples/demo")
    before = snapshot(machine.prefix, skip=["__pycache__"])

    output = follow(machine, steps(DOCS / "tutorial.md"))

    assert "app.py runs, with torch" in output
    assert f"xformers cannot be installed on {accel}" in output
    assert snapshot(machine.prefix, skip=["__pycache__"]) == before


def test_running_a_cuda_project(machine):
    machine.install("torch")
    machine.write("requirements.txt", CUDA_REQUIREMENTS)
    machine.write("app.py", "import numpy, torch\n")
    machine.write("install.py", INSTALL_SCRIPT)

    follow(machine, steps(DOCS / "cuda-project.md"))

    assert machine.evaluate("tqdm") == "tqdm 4.0 public"
    locked = tomli.loads((machine.folder / "pylock.toml").read_text())["packages"]
    assert [package["name"] for package in locked] == ["numpy", "torch", "torch-musa"]


def test_checking_a_repository(machine):
    page = DOCS / "ci.md"
    (settings,) = blocks(page, "toml")
    machine.write("accelpin.toml", settings)
    machine.write("requirements.txt", CUDA_REQUIREMENTS)
    machine.write("requirements-cuda.txt", "cupy-cuda12x\n")
    (machine.folder / ".git").unlink()
    author = "-c user.name=test -c user.email=test@example.invalid"
    for words in ("init", "add accelpin.toml", f"{author} commit -m base", "branch origin/main"):
        run(machine, "git", *words.split())

    follow(machine, steps(page))

    machine.write("requirements.txt", CUDA_REQUIREMENTS)
    machine.write("accelpin.toml", 'exclude = ["requirements.txt"]')
    assert "denied-package" in follow(machine, [(commands(page)[-1], 1)])


def test_building_an_image(machine):
    page = DOCS / "image.md"
    machine.have("torch 2.9.1", "torch-musa 2.9.1")
    machine.vendor.answer(404)
    machine.write("requirements.txt", CUDA_REQUIREMENTS)
    (dockerfile,) = blocks(page, "dockerfile")
    layers = [(line, 0) for line in re.findall(r"^RUN (accelpin .*)", dockerfile, re.MULTILINE)]

    follow(machine, [*layers, *steps(page)])

    assert machine.origins() == [
        "numpy 1.26.4 public",
        "torch 2.9.1 image",
        "torch-musa 2.9.1 image",
    ]
    assert machine.pip("install", "xformers").returncode == 1


def test_installing_without_a_network(machine):
    machine.write("requirements.txt", CUDA_REQUIREMENTS)
    download, *rest = for_this_machine(steps(DOCS / "offline.md"))
    follow(machine, [download])
    shutil.rmtree(machine.folder / "cache")
    for index in (machine.public, machine.vendor):
        index.answer(503)

    follow(machine, rest)

    assert machine.evaluate("torch_musa") == f"{PLUGIN} vendor"


def test_using_a_mirror(project, server):
    page = DOCS / "mirror.md"
    private = Index(server, "private")
    private.add("acme-kernels 1.0")
    project.public.add("acme-kernels 9.0")
    urls = {
        "https://mirror.example/simple": project.public.url,
        "https://mirror.example/musa/simple": project.vendor.url,
        "https://wheels.example/simple": private.url,
    }
    text = page.read_text()
    for example, url in urls.items():
        text = text.replace(example, url)
    page = project.write("page.md", text)
    project.write("accelpin.toml", *blocks(page, "toml"))
    del project.environ["ACCELPIN_SOURCE"], project.environ["PIP_INDEX_URL"]

    follow(project, steps(page))

    assert project.evaluate("acme_kernels") == "acme-kernels 1.0 private"
    assert "acme-kernels" not in project.public.asked()


def test_repairing_an_environment(project):
    page = DOCS / "repair.md"
    project.public.add("torch 2.9.1: nvidia-cublas", "nvidia-cublas 1")
    assert project.pip("install", "--force-reinstall", "torch").returncode == 0
    project.write("error.log", "ImportError: libmusart.so.4: cannot open shared object file\n")

    output = follow(project, steps(page))

    assert_shows(page, output)
    assert "the wheels are for another SDK version" in output


def test_the_index_lists_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)\)", (DOCS / "README.md").read_text()))

    assert linked == {page.name for page in DOCS.glob("*.md")} - {"README.md"}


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
