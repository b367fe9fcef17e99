"""A real kill before every single step of a swap, of its recovery, and of an undo."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from accelpin.install.journal import Journal
from accelpin.install.journal_entry import JournalEntry
from tests.support.archives import write_tree
from tests.support.guard import faults
from tests.support.world import snapshot

OLD = {
    "lib/a/x.py": "1",
    "lib/a/gone/y.py": "1",
    "lib/file": "1",
    "lib/folder/z": "1",
    "bin/s": "1",
}
NEW = {
    "lib/a/x.py": "2",
    "lib/b/deep/y.py": "2",
    "lib/file/z": "2",
    "lib/folder": "2",
    "bin/s": "2",
}
OTHERS = {"lib/other.py": "0", "lib/a/__pycache__/x.cpython-311.pyc": "stale", "bin/python": "0"}
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def swap(top):
    journal = Journal(top / "lib")
    tree = write_tree(journal.begin(), NEW)
    outgoing = {"a": [str(top / path) for path in OLD]}
    journal.swap(
        tree, top, outgoing, lambda *paths: JournalEntry(*paths, {}, {}, True), lambda: None
    )
    journal.recover()


def survives(action, top, how="SIGKILL", step=0):
    """Run an action in a child. True if it ended before its fault was due."""
    if (child := os.fork()) == 0:
        left = faults.arm(how, step, "/")
        try:
            action(top)
        finally:
            os._exit(int(left[0] <= 0))
    return os.waitpid(child, 0)[1] == 0


def recover(top):
    Journal(top / "lib").recover()


def state(top):
    return snapshot(top, skip=[".accelpin"])


@pytest.fixture(params=["one file system", "two"])
def fresh(tmp_path, request):
    """Make the old environment. In the second kind, the journal's folder is elsewhere."""
    apart = request.param == "two"
    if apart and (
        not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev
    ):
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm" if apart else tmp_path) as home:

        def make():
            top = tmp_path / "env"
            for folder in (top, home):
                shutil.rmtree(folder, ignore_errors=True)
            write_tree(top, {**OLD, **OTHERS})
            (top / "bin/s").chmod(0o700)
            Path(home).mkdir()
            (top / "lib/.accelpin").symlink_to(home)
            return top

        yield make


@pytest.mark.parametrize("how", ["SIGKILL", "ENOSPC"])
def test_every_step_of_a_swap(fresh, how):
    old = state(top := fresh())
    swap(top)
    new, seen = state(top), []
    assert {str(p): data.decode() for p, (_, data) in new.items() if data} == {
        **NEW, "lib/other.py": "0", "bin/python": "0",
    }  # fmt: skip

    for step in itertools.count(1):
        if survives(swap, top := fresh(), how, step):
            break
        recover(top)
        seen.append([old, new].index(state(top)))
        assert not Journal(top / "lib").is_pending

    assert len(seen) > 40 and set(seen) == {0, 1}
    assert how == "ENOSPC" or seen == sorted(seen)  # there is one moment of no return


def test_every_step_of_a_recovery_and_of_an_undo(fresh):
    old = state(fresh())
    for step in itertools.count(1):
        swap(top := fresh())
        new = state(top)
        if survives(lambda top: Journal(top / "lib").undo(), top, step=step):
            break
        # The recovery is killed too, a little later each time, until it gets through.
        next(n for n in itertools.count(1, 7) if survives(recover, top, step=n))
        assert state(top) == (old if step > 2 else new)

    assert step > 20 and state(top) == old


def test_a_copy_of_an_environment_is_undone_by_itself(tmp_path):
    old = state(top := write_tree(tmp_path / "one", {**OLD, **OTHERS}))
    swap(top)
    new, copy = state(top), shutil.copytree(top, tmp_path / "two")

    Journal(copy / "lib").undo()

    assert (state(copy), state(top)) == (old, new)
