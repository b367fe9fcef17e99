"""The tutorial and the guide without a network as written, with the real index and CPU torch."""

import os
import sys
from pathlib import Path

import pytest

from tests.e2e.test_manual import (
    DOCS,
    INSTALLS_ACCELPIN,
    assert_shows,
    for_this_machine,
    steps,
    type_in,
)
from tests.support.world import ROOT

PYTHON = os.environ.get("ACCELPIN_TEST_TORCH_PYTHON")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="ACCELPIN_TEST_TORCH_PYTHON must name a Python 3.12 with torch 2.9"
)


@pytest.fixture
def environ(tmp_path):
    """A new home directory, in which pip keeps its settings."""
    (tmp_path / "no-wheels").mkdir()
    return {
        "XDG_CONFIG_HOME": str(Path.home() / ".config"),
        **os.environ,
        "HOME": str(tmp_path),
        "PIP_CONSTRAINT": os.devnull,
        "ACCELPIN_ACCEL": "cpu",
        "ACCELPIN_SOURCE": f"torch-cpu={tmp_path / 'no-wheels'}",
    }


def first_on_path(environ, python):
    return {**environ, "PATH": os.pathsep.join((str(Path(python).parent), environ["PATH"]))}


def test_the_tutorial_prints_what_it_shows(environ):
    page = DOCS / "tutorial.md"
    image = {**first_on_path(environ, PYTHON), "CONDA_PREFIX": str(Path(PYTHON).parents[1])}
    image.pop("VIRTUAL_ENV", None)

    output = type_in(image, ROOT, steps(page))

    # `check` names the platform only because this test states it, for a machine with a GPU.
    assert_shows(page, output.replace("] (cpu): ", "]: "))


def test_accelpin_itself_installs_from_a_download(environ, tmp_path):
    (tmp_path / "accelpin").symlink_to(ROOT)
    page_steps = for_this_machine(steps(DOCS / "offline.md"))
    own = [step for step in page_steps if INSTALLS_ACCELPIN.search(step[0])]
    started = ("~/accelpin-env/bin/accelpin rules --accel musa", 0)

    assert "torch" in type_in(first_on_path(environ, sys.executable), tmp_path, [*own, started])
