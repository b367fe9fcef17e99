"""`check` alone or with a directory, extras that are opt-in, and URLs without a name."""

import os
import re
import shlex
import subprocess

import pytest
import yaml

import accelpin
from accelpin.inputs.discovery import MAX_FILES, find_dependency_files
from tests.support.archives import write_tree
from tests.support.world import MUSA, ROOT

DENIED = "error denied-package"
DEPENDENCY_FILES = {
    "requirements.txt": ("requirements", "cupy"),
    "dev-requirements.in": ("requirements", "cupy"),
    "requirments_gpu.txt": ("requirements", "cupy"),
    "extra-req.txt": ("requirements", "cupy"),
    "requirements.lock": ("requirements", "cupy==1"),
    "requirements/base.txt": ("requirements", "cupy"),
    "requirements/gpu/all.txt": ("requirements", "cupy>=1"),
    "freeze.txt": ("requirements", "cupy==1"),
    "constraints.txt": ("constraints", "torch==2.1.0+cu118"),
    "a/pyproject.toml": ("pyproject", "project.dependencies = ['cupy']"),
    "b/setup.py": ("setuptools", "setup(install_requires=['cupy'])"),
    "c/setup.cfg": ("setuptools", "[options]\ninstall_requires = cupy"),
    "environment.yml": ("conda", "dependencies:\n- cupy"),
    "envs/gpu.yaml": ("conda", "channels: [a]\ndependencies: [cupy]"),
    "conda-list.txt": ("conda", "cudatoolkit=11.3=h0"),
    "docker/gpu.Dockerfile": ("dockerfile", "FROM a\nRUN pip install cupy"),
    "docker/gpu": ("dockerfile", "FROM a\nRUN pip install cupy"),
    ".ci/setup": ("shell", "#!/bin/sh\npip install cupy"),
    "\u5b89\u88c5 it.sh": ("shell", "pip install cupy"),
}
OTHER_FILES = {
    "CMakeLists.txt": "cupy",
    "MANIFEST.in": "include cupy",
    "labels.txt": "cupy",
    "packages.txt": "g++\ncupy",
    "apt-requirements.txt": "g++\ncupy",
    "docs/system_requirements.txt": "You need a computer.\nAnd it must have\ncupy",
    "requirements/README.txt": "cupy",
    "docs/environment.yaml": "jobs: {}",
    "chart/Chart.yaml": "apiVersion: v2\ndependencies:\n- name: cupy",
    "config/env.yaml": "name: x\nchannels: [3]\nsize: {{ broken",
    "d/setup.py": "def setup_model(): pass",
    "d/setup.cfg": "[flake8]",
    "d/pyproject.toml": "[tool.ruff]",
    "dockerfile.py": "from x import y  # pip install cupy",
    "yarn.lock": "cupy",
    "train.sh": "set -o pipefail; python train.py",
    "LICENSE": "pip install cupy",
    "venv/pyvenv.cfg": "",
    "venv/requirements.txt": "cupy",
    "mamba/conda-meta/history": "",
    "mamba/requirements.txt": "cupy",
    "node_modules/x/requirements.txt": "cupy",
    "me.egg-info/requires.txt": "cupy",
}


@pytest.fixture
def project(world, monkeypatch):
    """An empty working directory that is in no git repository."""
    directory = world.folder / "project"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def files_of(findings):
    return sorted(finding.rpartition(":")[0] for finding in findings)


@pytest.mark.parametrize("how", ["in git", "outside git", "without git"])
def test_every_dependency_file_is_found_and_no_other(world, project, how):
    write_tree(project, {name: text for name, (_, text) in DEPENDENCY_FILES.items()} | OTHER_FILES)
    os.mkfifo("requirements-pipe.txt")
    if how != "outside git":
        git("init")
    if how == "without git":
        world.environ["PATH"] = str(project)

    found = find_dependency_files(".", world.environ)

    kinds = {name: kind for name, (kind, _) in DEPENDENCY_FILES.items()}
    assert {file.path: file.kind.value for file in found.files} == kinds
    assert files_of(world.check("")) == sorted(kinds)
    assert sorted(f.file for f in accelpin.check(environ=world.environ)) == sorted(kinds)


def test_what_git_ignores_is_skipped_unless_it_is_tracked(world, project):
    names = ["build/requirements.txt", "reqs.txt", "requirements.txt", "a/requirements.txt"]
    ignores = {".gitignore": "build/\n*.txt\n[\n!\n", "a/.gitignore": "!requirements.txt"}
    write_tree(project, dict.fromkeys(names, "cupy") | ignores)

    assert sorted(world.check("")) == [
        f"a/requirements.txt:1 {DENIED}",
        "reqs.txt:None note unchecked",
        "requirements.txt:None note unchecked",
    ]
    git("init")
    git("add", "--force", "requirements.txt")
    assert files_of(world.check("")) == ["a/requirements.txt", "requirements.txt"]
    assert files_of(world.check("build")) == ["build/requirements.txt"]


def test_another_repository_is_named_and_not_searched(world, project):
    write_tree(project, {"requirements.txt": "six", "other/requirements.txt": "cupy"})
    git("init")
    git("init", "other")
    git("config", "core.fsmonitor", "touch ran")

    assert world.check("", 0) == ["other:None note unchecked"]
    assert world.check("other") == [f"other/requirements.txt:1 {DENIED}"]
    assert not (project / "ran").exists()


def test_finding_nothing_is_an_error(world, project):
    write_tree(project, OTHER_FILES)

    assert "found no dependency file in TMP/project" in world.run("check", 2).out
    assert [finding.severity for finding in accelpin.check(environ=world.environ)] == ["error"]


def test_too_many_files_are_refused_with_a_hint_that_works(world, project):
    write_tree(project, {"requirements.txt": "six", "data/0": ""})
    for number in range(1, MAX_FILES):
        os.link("data/0" if number % 2 else "requirements.txt", f"data/{number}.jpg")

    assert "more than 50,000 files" in world.run("check", 2).out
    assert world.check("--exclude data", 0) == []


def test_a_file_that_is_reached_twice_is_reported_once(world, project):
    files = {
        "requirements.txt": "cupy\n-r requirements-dev.txt",
        "requirements-dev.txt": "pycuda",
        "s.sh": "pip install -r requirements.txt",
    }
    write_tree(project, files)
    os.symlink("requirements.txt", "reqs.txt")

    for arguments in ("", f". . {project}", "requirements.txt ./requirements.txt reqs.txt ."):
        assert files_of(world.check(arguments)) == ["requirements-dev.txt", "requirements.txt"]


def test_a_file_is_checked_as_what_it_is_included_for(world, project):
    files = {
        "requirements-dev.txt": "-c pins.txt\n-c requirements.txt",
        "pins.txt": "nvidia-cublas==1",
        "constraints.txt": "nvidia-cublas==1",
        "requirements.txt": "cupy==1",
    }
    write_tree(project, files)

    assert world.check("") == [f"requirements.txt:1 {DENIED}"]


def test_files_that_include_each_other_are_still_checked(world, project):
    write_tree(project, {"a-reqs.txt": "-r b-reqs.txt\ncupy", "b-reqs.txt": "-r a-reqs.txt\nsix"})

    assert f"a-reqs.txt:2 {DENIED}" in world.check("")


def test_a_damaged_file_is_found_and_reported(world, project):
    write_tree(project, {"environment.yml": "channels: [a]\ndependencies:\n  - a\n b: ["})

    assert world.check("", 2) == ["environment.yml:4 error unreadable-file"]


def test_a_format_that_is_not_read_fails_strict(world, project):
    write_tree(project, {"Pipfile": "[packages]"})

    assert world.check("", 0) == world.check("--strict") == ["Pipfile:None warning unchecked"]


def test_a_lock_for_another_platform_is_a_warning(musa, project):
    musa.run(f"lock {MUSA} torch")

    assert musa.check(MUSA, 0) == []
    assert musa.check("--accel cpu", 0) == ["pylock.toml:None warning lock-mismatch"]


def test_exclude_is_relative_to_the_projects_settings(world, project, monkeypatch):
    files = dict.fromkeys(["docker/cuda/requirements.txt", "docker/requirements.txt"], "cupy")
    write_tree(project, {**files, "accelpin.toml": "exclude = ['/docker/cuda']", "t.toml": ""})

    assert len(world.check("--rules t.toml")) == 2
    monkeypatch.chdir("docker")
    assert files_of(world.check("")) == ["requirements.txt"]
    assert files_of(world.check("cuda/requirements.txt")) == ["cuda/requirements.txt"]


def test_the_hook_skips_what_is_no_dependency_file(world, project):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    arguments = hook["entry"].removeprefix("accelpin check")
    write_tree(project, {**OTHER_FILES, "Dockerfile": "FROM a\nRUN pip install cupy"})
    others = shlex.join(name for name in OTHER_FILES if OTHER_FILES[name] != "cupy")

    assert world.check(f"{arguments} {others}", 0) == []
    assert world.check(f"{arguments} {others} Dockerfile") == [f"Dockerfile:2 {DENIED}"]


@pytest.mark.parametrize(
    ("files", "where"),
    [
        (
            {"pyproject.toml": "[project]\nname = 'me'\noptional-dependencies.cuda = ['cupy']\n"},
            "the extra cuda",
        ),
        (
            {"pyproject.toml": "[dependency-groups]\nGPU=['cupy']\na=[{include-group='gpu'}]\n"},
            "the group GPU and the group a",
        ),
        (
            {
                "setup.py": "setup(extras_require={'cuda': list(open('requirements-cu.txt'))})",
                "requirements-cu.txt": "cupy\nnvidia-a\nnvidia-b\nnvidia-c",
            },
            "the extra cuda",
        ),
    ],
)
def test_an_error_in_an_extra_names_the_setting_that_exempts_it(world, project, files, where):
    write_tree(project, files)

    report = world.run("check --accel musa", 1).out

    assert report.count(f"only {where} would install it") == report.count("error[")
    ((setting, table, file),) = set(re.findall(r"set `(.*)` in (?:(\[.*\]) of )?(\S+)", report))
    write_tree(project, {file: f"{files.get(file, '')}{table}\n{setting}\n"})
    assert "0 errors, 0 warnings" in world.run("check --accel musa --strict --fix").err
    assert all("cupy" not in text or "cupy" in (project / name).read_text().partition("#")[0]
               for name, text in files.items())  # fmt: skip


def test_an_excluded_extra_counts_where_something_installs_it(world, project):
    text = "[project]\ndependencies = ['pycuda']\noptional-dependencies.cuda = ['cupy']\n"
    files = {
        "pyproject.toml": f"{text}[tool.accelpin]\nexclude-extras = ['cuda']",
        "install.sh": "pip install .[cuda]",
    }
    write_tree(project, files)

    report = world.run("check", 1).out

    assert report.count("error[") == 2 and "exclude-extras" not in report
    assert report.count("it is in the extra cuda, and install.sh installs it") == 1


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("git+https://host.invalid/me/xformers.git", DENIED),
        ("git+ssh://git@host.invalid/me/xformers@feature/x", DENIED),
        ("git+https://host.invalid/me/FlashAttn.git@v1", DENIED),
        ("https://host.invalid/me/xformers/archive/refs/tags/v1.zip", DENIED),
        ("https://host.invalid/flash_attn-2.5.tar.gz", DENIED),
        ("git+https://host.invalid/me/xformers#subdirectory=docs", "warning unchecked"),
        ("git+https://host.invalid/xformers/tools.git@xformers", None),
        ("mine @ git+https://host.invalid/me/xformers.git", None),
    ],
)
def test_a_url_without_a_name_is_judged_by_its_repository(world, url, expected):
    world.write("r.txt", url)

    assert world.check("--accel musa r.txt", None) == ([f"r.txt:1 {expected}"] if expected else [])


def test_install_refuses_such_a_url_before_it_clones(musa, server):
    url = f"git+{musa.public.root}/me/xformers.git"
    musa.public.add("six 1.0")

    assert "xformers is denied" in musa.install(url, 1).err
    assert musa.install(f"--adapt six {url}").added == ["six==1.0 (public)"]
    assert [request for request, _ in server.log if "xformers" in request.path] == []
    musa.install(f"--allow xformers {url}", 3)  # now it is cloned, and is not there
