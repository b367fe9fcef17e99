"""`accelpin setup` with the real public index and the real CPU torch, for each kind of repair."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.archives import write_tree

PYTHON = os.environ.get("ACCELPIN_TEST_TORCH_PYTHON")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="ACCELPIN_TEST_TORCH_PYTHON must name a Python 3.12 with torch 2.9"
)

ATTENTION = """
import torch
from flash_attn import flash_attn_func
from torchvision.transforms.functional_tensor import rgb_to_grayscale

value = torch.ones(1, 4, 2, 8)
assert torch.allclose(flash_attn_func(value, value, value, causal=True), value)
assert rgb_to_grayscale(torch.ones(3, 2, 2)).shape == (1, 2, 2)
"""


class Project:
    """A clone with a requirements file and main.py, and no environment yet."""

    def __init__(self, directory, cache):
        self.root = directory / "clone"
        (directory / "no-wheels").mkdir()
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")
        }
        self.environ = {
            **inherited,
            "PATH": os.pathsep.join((str(Path(PYTHON).parent), os.environ["PATH"])),
            "PIP_CONSTRAINT": os.devnull,
            "ACCELPIN_ACCEL": "cpu",
            "ACCELPIN_SOURCE": f"torch-cpu={directory / 'no-wheels'}",
            "ACCELPIN_CACHE_DIR": str(cache),
        }

    def write(self, requirements, code, committed=None):
        write_tree(self.root, {"requirements.txt": requirements, "main.py": code})
        if committed:
            self.environ["GIT_COMMITTER_DATE"] = f"{committed}T12:00:00Z"
            author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
            for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "first"]):
                self.run("git", *arguments)

    def run(self, *command, status=0):
        result = subprocess.run(
            command, cwd=self.root, env=self.environ, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def setup(self, *arguments, status=0):
        """Return the report. After a success, the project's code must run."""
        command = [sys.executable, "-m", "accelpin", "setup", "--no-compile", *arguments]
        report = self.run(*command, status=status).stderr
        assert not any(name.startswith(("torch-", "nvidia", "triton")) for name in self.added())
        if status == 0:
            self.run(".venv/bin/python", "main.py")
        return report

    def added(self):
        paths = self.root.glob(".venv/lib/*/site-packages/*.dist-info")
        return {path.name.lower().removesuffix(".dist-info") for path in paths}


@pytest.fixture
def project(tmp_path, tmp_path_factory):
    return Project(tmp_path, tmp_path_factory.getbasetemp() / "cache")


def test_a_pin_without_a_wheel_moves(project):
    project.write("torch==1.13.1+cu117\nsentencepiece==0.1.96\n", "import sentencepiece, torch\n")

    report = project.setup()

    assert "sentencepiece-0.2.0" in project.added()
    assert "Building" not in report


def test_a_parent_that_caps_such_a_version_moves(project):
    code = "from transformers import BertModel\n"
    project.write("torch\ntransformers==4.25.1\n", code, committed="2023-07-01")

    project.setup()

    assert "transformers-4.34.0" in project.added()


def test_dependencies_are_of_the_projects_date(project):
    project.write("flask\n", "from flask import Markup\n", committed="2021-06-01")

    report = project.setup()

    assert {"flask-2.0.1", "werkzeug-2.0.1"} <= project.added()
    assert "Tried" not in report


def test_a_known_bound_applies(project):
    project.write("torchmetrics==0.10.3\n", "import torchmetrics\n")

    report = project.setup("--as-of", "now")

    assert "torchmetrics 0.10.3 works only with setuptools<81" in report
    assert "Tried" not in report


def test_another_version_is_found_by_trial(project):
    project.write("itsdangerous\n", "from itsdangerous import JSONWebSignatureSerializer\n")

    report = project.setup("--as-of", "now")

    assert "itsdangerous-2.0.1" in project.added()
    assert ": it helps" in report
    undone = project.run(sys.executable, "-m", "accelpin", "undo")
    assert undone.stdout == "- itsdangerous==2.0.1\n"


def test_shims_supply_what_no_version_has(project):
    project.write("torch\ntorchvision==0.15.2\nflash-attn\n", ATTENTION)

    assert "accelpin setup --shims" in project.setup(status=1)
    project.setup("--shims")

    listed = project.run(
        sys.executable, "-m", "accelpin", "list", "--python", ".venv", "--format=json"
    )
    assert "accelpin-shims" in {
        package["name"] for package in json.loads(listed.stdout)["packages"]
    }


def test_a_call_of_cuda_is_named(project):
    project.write("torch\n", "import torch\nDEVICE = torch.cuda.current_device()\n")

    report = project.setup("--import", "main", status=1)

    assert "main.py:2: " in report
    assert "the code says cuda" in report
