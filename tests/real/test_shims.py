"""The shims on the real torch, in a virtual environment over it. shim_cases.py has the cases."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from accelpin.config.settings import load_layers
from accelpin.shims.wheel import build_wheel

PYTHON = os.environ.get("ACCELPIN_TEST_TORCH_PYTHON")
CASES = Path(__file__).with_name("shim_cases.py")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="ACCELPIN_TEST_TORCH_PYTHON must name a Python with torch and torchvision"
)


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    import pip

    directory = tmp_path_factory.mktemp("shims")
    output_of(PYTHON, "-m", "venv", "--without-pip", directory / "env")
    python = directory / "env/bin/python"
    # Unlike --system-site-packages, this also works when PYTHON is itself a virtual environment.
    find_torch = "import importlib.util as u; print(u.find_spec('torch').origin)"
    torch_site = Path(output_of(PYTHON, "-c", find_torch)).parent.parent
    (site,) = directory.glob("env/lib/python*/site-packages")
    (site / "torch.pth").write_text(f"{torch_site}\n")

    shims = load_layers({}, {"ACCELPIN_HOST_RULES": os.devnull}).rules("cpu").shims
    runner = Path(pip.__file__).with_name("__pip-runner__.py")
    output_of(python, runner, "--isolated", "install", "--no-index", build_wheel(shims, directory))
    return json.loads(output_of(python, "-B", CASES).splitlines()[-1])


@pytest.mark.parametrize("case", re.findall(r"^def (case_\w+)", CASES.read_text(), re.MULTILINE))
def test_case(failures, case):
    failure = failures[case]
    if failure and failure.endswith("No module named 'torchaudio'\n"):
        pytest.skip("that Python has no torchaudio")

    assert failure is None, failure
