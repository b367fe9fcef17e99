import importlib
import logging
import os
import signal
import tempfile
from pathlib import Path

import pytest
from pytest_httpserver import HTTPServer

from tests.support.world import PLUGIN, TORCH, World


@pytest.fixture(scope="session")
def escape_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("guard") / "escapes"
    os.environ["TESTS_ESCAPE_LOG"] = str(path)
    importlib.import_module("tests.support.guard.sitecustomize")
    return path


@pytest.fixture(scope="session", autouse=True)
def signals_arrive():
    """A job in the background, or under nohup, would hand "ignore it" down to each child."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def stay_on_loopback(escape_log):
    """Fail a test that tried to leave loopback, even if it swallowed the error."""
    escape_log.write_text("")
    yield
    assert escape_log.read_text() == ""


@pytest.fixture(scope="session")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with HTTPServer("127.0.0.1", threaded=True) as running:
        yield running


@pytest.fixture
def world(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield World(Path.cwd(), server)
    server.clear()


@pytest.fixture
def other_file_system(tmp_path):
    """A directory from which no file can be linked into `tmp_path`."""
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        yield Path(directory)


@pytest.fixture
def musa(world):
    """A world with one MUSA row at the vendor, and CUDA torch on the public index."""
    world.vendor.add(TORCH, PLUGIN, "triton 3.2.0")
    world.public.add(
        "torch 2.9.1: nvidia-cublas | triton==3.5.1", "triton 3.5.1", "nvidia-cublas 1"
    )
    return world
