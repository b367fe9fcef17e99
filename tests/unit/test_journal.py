"""Kill a real process before each step of a swap, of its recovery, and of an undo."""

import itertools
import os
import shutil
import tempfile
from functools import partial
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
    "lib/directory/z": "1",
    "bin/s": "1",
}
NEW = {
    "lib/a/x.py": "2",
    "lib/b/deep/y.py": "2",
    "lib/file/z": "2",
    "lib/directory": "2",
    "bin/s": "2",
}
OTHERS = {"lib/other.py": "0", "lib/a/__pycache__/x.cpython-311.pyc": "stale", "bin/python": "0"}
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def swap(top):
    journal = Journal(top / "lib")
    tree = write_tree(journal.begin(), NEW)
    journal.swap(
        tree,
        top,
        outgoing={"a": [str(top / path) for path in OLD]},
        new_entry=partial(JournalEntry, added={}, removed={}, keep=True),
        verify=lambda: None,
    )
    journal.recover()


def completes(action, top, *, fault="SIGKILL", step):
    """Run an action in a child process. Return whether it ended before the step that fails."""
    child = os.fork()
    if child == 0:
        steps_left = faults.arm(fault, step, "/")
        try:
            action(top)
        finally:
            os._exit(0 if steps_left[0] > 0 else 1)
    _, status = os.waitpid(child, 0)
    return status == 0


def recover(top):
    Journal(top / "lib").recover()


def undo(top):
    Journal(top / "lib").undo()


def state(top):
    return snapshot(top, skip=[".accelpin"])


@pytest.fixture(params=["one file system", "two file systems"])
def make_environment(tmp_path, request):
    """Return a function that creates the old environment, with its journal on either disk."""
    journal_parent = tmp_path
    if request.param == "two file systems":
        journal_parent = Path("/dev/shm")
        if not journal_parent.is_dir() or journal_parent.stat().st_dev == tmp_path.stat().st_dev:
            pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir=journal_parent) as home:

        def make():
            top = tmp_path / "env"
            for directory in (top, home):
                shutil.rmtree(directory, ignore_errors=True)
            write_tree(top, {**OLD, **OTHERS})
            (top / "bin/s").chmod(0o700)
            Path(home).mkdir()
            (top / "lib/.accelpin").symlink_to(home)
            return top

        yield make


@pytest.mark.parametrize("fault", ["SIGKILL", "ENOSPC"])
def test_every_step_of_a_swap(make_environment, fault):
    top = make_environment()
    old = state(top)
    swap(top)
    new = state(top)
    contents = {str(path): data.decode() for path, (_, data) in new.items() if data}
    assert contents == {**NEW, "lib/other.py": "0", "bin/python": "0"}

    committed = []
    for step in itertools.count(1):
        top = make_environment()
        if completes(swap, top, fault=fault, step=step):
            break
        recover(top)
        recovered = state(top)
        assert recovered in (old, new)
        assert not Journal(top / "lib").is_pending
        committed.append(recovered == new)

    assert len(committed) > 40
    assert set(committed) == {False, True}
    if fault == "SIGKILL":
        assert committed == sorted(committed)  # one step commits the swap


def test_every_step_of_a_recovery_and_of_an_undo(make_environment):
    old = state(make_environment())
    for step in itertools.count(1):
        top = make_environment()
        swap(top)
        new = state(top)
        if completes(undo, top, step=step):
            break
        # The recovery is killed too, a little later each time, until it completes.
        recovery_step = 1
        while not completes(recover, top, step=recovery_step):
            recovery_step += 7
        assert state(top) == (old if step > 2 else new)

    assert step > 20
    assert state(top) == old


def write_in_series(top, text):
    journal = Journal(top / "lib")
    tree = write_tree(journal.begin("one series"), {"lib/other.py": text})
    entry = partial(JournalEntry, added={}, removed={}, keep=True)
    journal.swap(tree, top, outgoing={}, new_entry=entry, verify=lambda: None)
    journal.recover()


@pytest.mark.parametrize("action", [partial(write_in_series, text="3"), undo])
def test_a_series_can_be_undone_after_a_kill_at_any_step(tmp_path, action):
    for step in itertools.count(1):
        top = write_tree(tmp_path / str(step), OTHERS)
        old = state(top)
        write_in_series(top, "1")
        write_in_series(top, "2")
        has_completed = completes(action, top, step=step)
        recover(top)

        kept = len(list(Journal(top / "lib").plan_undo()))
        assert (top / "lib/other.py").read_text() == str(kept)
        for _ in range(kept):
            undo(top)
        assert state(top) == old
        if has_completed:
            break

    assert step > 8


def test_undo_in_a_copy_of_an_environment_leaves_the_original(tmp_path):
    top = write_tree(tmp_path / "original", {**OLD, **OTHERS})
    old = state(top)
    swap(top)
    new = state(top)
    copy = shutil.copytree(top, tmp_path / "copy")

    undo(copy)

    assert state(copy) == old
    assert state(top) == new
