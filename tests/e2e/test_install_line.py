"""PyTorch's own install line: on the command line, under the guard and under `run`."""

import os
import subprocess
from pathlib import Path

import pip
import pytest
import uv

from tests.support.index import Index
from tests.support.world import MUSA, PLUGIN, TORCH

# A request to this host fails the test.
CUDA = "https://host.invalid/whl/cu121"
RUN_PIP = Path(pip.__file__).parent / "__pip-runner__.py"
RESULT = ["six 1 public", f"{TORCH} vendor", f"{PLUGIN} vendor"]


@pytest.fixture
def shop(musa):
    musa.public.add("six 1")
    musa.environ["PATH"] += os.pathsep + os.path.dirname(uv.find_uv_bin())
    return musa


@pytest.fixture
def mirror(server):
    index = Index(server, "mirror")
    index.add("six 1")
    return index


def run(world, arguments, **options):
    process = world.spawn(f"run {MUSA} {arguments}", stderr=subprocess.PIPE, text=True, **options)
    said = process.communicate()[1]
    assert process.returncode == 0, said
    return said


@pytest.mark.parametrize("option", ["--index-url", "-i", "--extra-index-url", "-f"])
def test_on_the_command_line(shop, option):
    line = f"torch==2.1.0+cu121 six {option} {CUDA}"

    refused = shop.install(line, 1).err
    adapted = shop.install(f"--adapt {line}").err

    assert "own source\n  --adapt ignores this index\n" in refused
    assert refused.count("--adapt uses the nearest torch") == 1
    assert f"{CUDA} -> skipped" in adapted
    assert shop.origins() == RESULT


def test_the_lock_keeps_the_change_and_not_the_index(shop):
    shop.run(f"lock {MUSA} --adapt six -i {CUDA} -o lock.txt")
    shop.run(f"lock --check six -i {CUDA} -o lock.txt")

    lines = (shop.folder / "lock.txt").read_text().splitlines()
    assert {line[0] for line in lines if CUDA in line} == {"#"}


@pytest.mark.parametrize("earlier", ["option", "variable", "rule file"])
def test_the_users_mirror_stays(shop, mirror, earlier):
    option = f"-i {mirror.url}" if earlier == "option" else ""
    if earlier == "variable":
        shop.environ["ACCELPIN_INDEX_URL"] = mirror.url
    if earlier == "rule file":
        shop.write("accelpin.toml", f'index-url = "{mirror.url}"')

    shop.install(f"--adapt {option} six -i {CUDA}")

    assert shop.origins() == ["six 1 mirror"] and shop.public.asked() == []


def test_a_later_index_replaces_the_cuda_one(shop, mirror):
    shop.install(f"six -i {CUDA} -i {mirror.url}")

    assert shop.origins() == ["six 1 mirror"]


def test_under_the_guard(shop, mirror):
    shop.run(f"guard on {MUSA} -i {mirror.url}")
    refused = shop.pip("install", "torch", "six", "--index-url", CUDA)
    shop.run("guard on --adapt")
    adapted = shop.pip("install", "torch", "six", "--index-url", CUDA)

    assert refused.returncode == 1 and "--adapt ignores this index" in refused.stderr
    assert adapted.returncode == 0, adapted.stderr
    assert shop.origins() == ["six 1 mirror", *RESULT[1:]]


@pytest.mark.parametrize(
    "command",
    [
        f"{{python}} {RUN_PIP} install torch==2.1.0+cu121 six --extra-index-url {CUDA}",
        f"uv pip install torch==2.1.0+cu121 six --index-url {CUDA}",
        f"sh -c 'uv pip install torch six --index pytorch={CUDA}'",
        f"sh -c 'UV_EXTRA_INDEX_URL={CUDA} uv pip install -v torch six'",
    ],
    ids=["pip", "uv", "uv in a script", "uv's variable"],
)
def test_under_run(shop, command):
    said = run(shop, f"--adapt -- {command.format(python=shop.python)}")

    assert CUDA in said and shop.origins() == RESULT


@pytest.mark.parametrize("arguments", ["-r <(echo six)", "-- six", "-r /dev/stdin <<< six"])
def test_pips_other_forms_under_the_guard(shop, arguments):
    shop.run(f"guard on {MUSA}")
    command = ["bash", "-c", f"{shop.python} {RUN_PIP} install {arguments}"]

    done = subprocess.run(command, env=shop.environ, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Platform: musa" in done.stderr and shop.origins() == ["six 1 public"]


def test_run_passes_on_an_open_file(shop):
    with shop.write("r.txt", "six").open() as stream:
        command = f"-- {shop.python} {RUN_PIP} install -r /dev/fd/{stream.fileno()}"
        run(shop, command, pass_fds=[stream.fileno()])

    assert shop.origins() == ["six 1 public"]
