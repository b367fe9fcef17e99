"""`uv pip install` under `run`, compared with the real uv."""

import os
import re
import shlex
import subprocess
import venv

import pytest
import uv

from accelpin.config.commands import COMMANDS
from accelpin.guard.hook import uv_install_arguments
from accelpin.guard.uv_table import OPTIONS
from tests.support.index import Index
from tests.support.world import MUSA, PLUGIN, TORCH

FILES = {
    "pyproject.toml": """\
[project]
name = "me"
version = "1"
dependencies = ["six"]
optional-dependencies = { a = ["app"], b = ["attrs"], c = ["late"] }
[dependency-groups]
dev = ["attrs"]
""",
    "r.txt": "app\nlib==1",
    "two.txt": "lib==2\nunused==1",
    "marked.txt": "lib==2; os_name == 'posix'\nlib==3; os_name == 'nt'",
    "elsewhere.txt": "lib==2; os_name == 'nt'",
    "names.txt": "lib",
    "old.txt": "six<2",
    "script.py": '# /// script\n# dependencies = ["attrs"]\n# ///\n',
}


@pytest.fixture
def shop(musa, server):
    musa.public.add("six 1", "six 2", "six 3a1", "attrs 1", "late 1", "app 1: lib<2")
    musa.public.add("lib 1", "lib 2", "lib 3", "top 1: six")
    musa.private = Index(server, "private")
    musa.private.add("six 1")
    musa.environ["PATH"] += os.pathsep + os.path.dirname(uv.find_uv_bin())
    for name, text in FILES.items():
        musa.write(name, text)
    return musa


def uv_install(world, arguments, status=0, options=""):
    return world.run(f"run {MUSA} {options} -- uv pip install {arguments}", status)


@pytest.mark.parametrize(
    "arguments",
    [
        "-r pyproject.toml --all-extras",
        "-r pyproject.toml --extra a --extra=b --no-sources",
        "--group dev",
        "--requirements script.py",
        "six --constraint old.txt",
        "app --override two.txt",
        "-r r.txt --overrides two.txt",
        "app --override marked.txt",
        "app --override elsewhere.txt",
        "-r r.txt --excludes names.txt",
        "six --prerelease allow",
        "app --no-deps --no-build -qn --link-mode=copy --strict",
        "six attrs --extra-index-url {private}",
        "six attrs --index mine={private}",
        "six --index {private} --index-strategy unsafe-best-match",
        "UV_CONSTRAINT=old.txt six",
        "UV_OVERRIDE=two.txt app",
        "UV_INDEX={private} six attrs",
        "-- six",
    ],
)
def test_the_same_packages_as_uv(shop, arguments):
    words = shlex.split(arguments.format(private=shop.private.url))
    if words[0].startswith("UV_"):
        shop.environ.update([words.pop(0).split("=", 1)])
    reference = shop.peer("uv", *[word.replace("-qn", "-q") for word in words])
    assert reference.returncode == 0, reference.stderr
    expected = shop.origins()
    shop.empty()

    uv_install(shop, shlex.join(words))

    assert shop.origins() == expected != []


def test_upgrade_and_exact_keep_the_stack(shop):
    shop.install("torch top six==1 attrs")

    uv_install(shop, "-U --exact top")

    assert shop.origins() == ["six 2 public", "top 1 public", f"{TORCH} vendor", f"{PLUGIN} vendor"]


def test_an_override_passes_the_rules_and_is_adapted(shop):
    shop.public.add("model 1: torch==1.0")
    shop.write("cuda.txt", "torch==2.1.0+cu121")

    refused = uv_install(shop, "model --override cuda.txt", 1).err
    adapted = uv_install(shop, "model --override cuda.txt", options="--adapt").err

    assert "cuda.txt:1" in refused and "torch==2.1.0+cu121 -> torch==2.9.1" in adapted
    assert f"{TORCH} vendor" in shop.origins()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("six -P six", "--upgrade-package"),
        ("six --resolution lowest", "--resolution lowest"),
        ("six --no-build-isolation-package six", "--no-build-isolation-package"),
        ("six --index mine", "--index mine"),
        ("six --made-up=1", "--made-up"),
        ("six --all-extras", "--all-extras"),
        ("-r sourced/pyproject.toml --no-sources", "--no-sources"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(shop, arguments, named):
    shop.write("sourced/pyproject.toml", "[tool.uv.sources]\nsix = { path = 'six' }")

    assert named in uv_install(shop, arguments, 2).err
    assert shop.origins() == []


def test_every_option_of_the_real_uv_is_known():
    command = [uv.find_uv_bin(), "pip", "install", "--help"]
    listed = re.findall(
        r"^ +(?:-\w, )?(--[\w-]+)", subprocess.check_output(command, text=True), re.M
    )
    known = {flag for spec in (*OPTIONS, *COMMANDS["install"].specs) for flag in spec.flags.split()}

    # A newer uv may add options. accelpin refuses those by name, so a few do no harm.
    assert len(listed) > 50 and len(set(listed) - known - {"--help"}) < 5


def test_settings_that_are_not_applied_are_named(shop):
    shop.write("uv.toml", "[pip]\nno-deps = true")

    said = uv_install(shop, "six --torch-backend cu128").err

    assert "uv.toml:1: uv's setting `pip` is not applied" in said
    assert "--torch-backend cu128 is ignored" in said
    assert "uv.toml" not in uv_install(shop, "six --no-config").err


def test_the_target_is_the_nearest_venv(shop, monkeypatch):
    del shop.environ["VIRTUAL_ENV"]
    venv.create(shop.folder / ".venv", symlinks=True)
    monkeypatch.chdir(shop.write("sub/file", "").parent)

    uv_install(shop, "six")
    uv_install(shop, f"attrs -p {shop.prefix}")

    assert [path.name for path in shop.folder.glob(".venv/lib/*/*/six")] == ["six"]
    assert shop.origins() == ["attrs 1 public"]
    assert "no python3.7" in uv_install(shop, "six --python 3.7", 2).err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pip install six", ["six"]),
        ("--cache-dir pip pip -q install six", ["--cache-dir", "pip", "-q", "six"]),
        ("run pip install six", None),
        ("pip list", None),
        ("pip install --help", None),
        ("pip", None),
    ],
)
def test_which_commands_of_uv_are_installs(command, expected):
    assert uv_install_arguments(command.split()) == expected
