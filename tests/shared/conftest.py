"""Checks on the public cases and the recorded index in ../shared, which are not in the project."""

import json
import subprocess
import sys

import pytest

from tests.support.world import SHARED


class Recorded:
    """The recorded public index, with stand-ins for the vendors' indexes."""

    def __init__(self, url, log):
        self._url, self._log = url, log
        self._seen = 0

    def url(self, index):
        return f"{self._url}/{index}/simple/"

    def requests(self):
        """Return the requests made since the last call."""
        lines = self._log.read_text().splitlines()
        new, self._seen = lines[self._seen :], len(lines)
        return [json.loads(line) for line in new]


@pytest.fixture(scope="session")
def recorded_server(tmp_path_factory):
    log = tmp_path_factory.mktemp("recorded") / "requests.jsonl"
    command = [sys.executable, SHARED / "testindex/serve.py", "--log", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield Recorded(process.stdout.readline().strip(), log)
        process.terminate()


@pytest.fixture
def recorded(recorded_server, world):
    sources = {"musa": "musa", "ascend": "ascend", "torch-cpu": "cpu"}
    moves = (f"{name}={recorded_server.url(index)}" for name, index in sources.items())
    world.environ["ACCELPIN_SOURCE"] = " ".join(moves)
    world.environ["PIP_INDEX_URL"] = recorded_server.url("public")
    recorded_server.requests()
    return recorded_server
