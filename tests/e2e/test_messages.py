"""Whole messages, as a user reads them."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.support.world import MUSA, PLUGIN, TORCH


def test_summary(musa):
    musa.public.add("xgboost 3.0: nvidia-nccl-cu12 | numpy", "numpy 1.26.4", "numpy 2.0")

    result = musa.install("torch xgboost")

    assert result.err.startswith("Platform: musa (--accel), SDK 5.2.0 (--sdk)\nTarget: TMP/env/")
    assert result.message == (
        "Installed 4 packages for musa, SDK 5.2.0\n"
        "  row: musa-5.2.0-torch-2.9.1\n"
        "  2 from musa (VENDOR): torch 2.9.1+musa5.2.0, torch-musa 2.9.1+musa5.2.0\n"
        "  2 from public (PUBLIC)\n"
        "note[edge-dropped]: xgboost 3.0 requires nvidia-nccl-cu12, which is left out: xgboost"
        " imports, trains and predicts without NCCL; rule xgboost-nccl (built-in, common.toml)\n"
        "note[held-back]: numpy 1.26.4 is used instead of 2.0: numpy<2 is required with"
        " torch 2.9.1 on musa (row musa-5.2.0-torch-2.9.1)\n"
        "note[companion]: torch 2.9.1+musa5.2.0 requires torch-musa on this platform,"
        " although its metadata does not say so\n"
    )


def test_a_deep_torch_conflict_among_flexible_libraries(world):
    """Plain backtracking would try 12**12 combinations before giving up."""
    world.have(TORCH, PLUGIN)
    libraries = [f"lib{n}" for n in range(12)]
    for version in range(1, 13):
        world.public.add(*(f"{name} {version}: torch" for name in libraries))
        world.public.add(f"top {version}: mid=={version}", f"mid {version}: torch>=2.11")
    world.write("requirements.txt", "\n".join([*libraries, "top"]))

    assert world.plan("-r requirements.txt", status=1).message == (
        "error[stack-protected]: top cannot be installed on musa\n"
        "  requirements.txt:13 asks for top\n"
        "  top 12 requires mid==12\n"
        "  (top 1 to 11 (11 versions): also excluded because of mid)\n"
        "  mid 12 requires torch>=2.11\n"
        "  the installed vendor package torch 2.9.1+musa5.2.0 is kept"
        " (its label is +musa5.2.0)\n"
        "  hint: require another version of top, or remove it; or accept any torch version,"
        " at your own risk: --override 'mid:torch';"
        " or pass --upgrade-stack to allow replacing torch\n"
        "  --adapt cannot fix this\n"
        "Nothing was installed.\n"
    )
    assert len(world.public.asked("metadata")) < 60


def test_an_ordinary_conflict(world):
    world.public.add("a 1: shared==1", "b 1: shared==2", "shared 1", "shared 2")

    assert world.plan("a b", status=1).message == (
        "error[no-solution]: no version of shared satisfies every requirement\n"
        "  the command line asks for a\n"
        "  a 1 requires shared==1\n"
        "  the command line asks for b\n"
        "  b 1 requires shared==2\n"
        "  hint: loosen one of these requirements, or remove it\n"
        "  --adapt cannot fix this\n"
        "Nothing was installed.\n"
    )


def test_a_long_search_says_where_it_is_stuck_without_a_terminal(world):
    for version in range(1, 121):
        world.wheel(f"client {version}: core=={version}")
        world.wheel(f"core {version}: http>=2")
    for package in ("old 1: http<2", "http 1", "http 2"):
        world.wheel(package)

    result = world.plan("--no-index -f wheels client old", status=1)

    assert result.message == (
        "Still resolving. Versions rejected so far: client (100), core (99)."
        " Narrower requirements on these would shorten the search.\n"
        "error[no-solution]: no version of http satisfies every requirement\n"
        "  the command line asks for client\n"
        "  client 120 requires core==120\n"
        "  (client 2 to 119 (118 versions): other requirements on core)\n"
        "  client 1 requires core==1\n"
        "  core 1 to 120 (120 versions) requires http>=2\n"
        "  the command line asks for old\n"
        "  old 1 requires http<2\n"
        "  hint: loosen one of these requirements, or remove it\n"
        "  --adapt cannot fix this\n"
        "Nothing was installed.\n"
    )
    assert "Still" not in world.plan("-q --no-index -f wheels client old", status=1).err


def test_all_bad_lines_at_once(world):
    world.write("r.txt", "numpy=1.21.2=py38_0\nok\nalpha\uff1d\uff1d1.0\n-r gone.txt\n")

    assert world.install("-r r.txt", status=2).message == (
        "error[invalid-requirement]: r.txt:1: cannot read the requirement 'numpy=1.21.2=py38_0'\n"
        "  this is conda's notation\n"
        "  hint: write numpy==1.21.2\n"
        "  --adapt changes it to numpy==1.21.2\n"
        "error[invalid-requirement]: r.txt:3: cannot read the requirement 'alpha\uff1d\uff1d1.0'\n"
        "  the line contains U+FF1D FULLWIDTH EQUALS SIGN\n"
        "  hint: write alpha==1.0\n"
        "  --adapt changes it to alpha==1.0\n"
        "error[unreadable-file]: r.txt:4: cannot read gone.txt: No such file or directory\n"
        "  hint: check the path; it is relative to the file that includes it\n"
        "Nothing was installed.\n"
    )
    assert world.public.log == []


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("'six @ file:///croot/six_1/work'", 2, "write just six"),
        ("--accel muza alpha", 2, "did you mean musa?"),
        ("--source mussa=x alpha", 2, "did you mean musa?"),
        ("--source wheels alpha", 2, "is not NAME=WHERE"),
        ("--sdk latest alpha", 2, "is not an SDK version"),
        ("--python /bin/true alpha", 2, "is not a working Python"),
        ("--python /bin/cat alpha", 2, "is not a working Python"),
        ("--python absent alpha", 2, "there is no Python interpreter"),
        ("--retries many alpha", 2, "give a number"),
        ("--use-feature x alpha", 2, "--use-feature cannot be used"),
        ("--report absent/r.json alpha", 2, "cannot write the report"),
        ("--user alpha", 2, "remove --user"),
        ("-i example/simple alpha", 2, "neither a URL nor a directory"),
        ("--frobnicate", 2, "unrecognized arguments"),
        ("", 2, "no requirement was given"),
        ("alpha", 1, "alpha 1.0 has no wheel for Python 3."),
        ("beta", 1, "beta 1.0 was yanked: broken"),
        ("gamma", 1, "gamma 1.0 requires Python <3"),
    ],
)
def test_ways_out(world, arguments, status, said):
    world.public.add("alpha 1.0", tag="cp27-none-win32")
    world.public.add("beta 1.0", yanked="broken")
    world.public.add("gamma 1.0", requires_python="<3")

    result = world.install(arguments, status)

    assert said in result.err
    assert "  hint: " in result.err


def test_users_text_stays_text(world):
    world.public.add("alpha 1.0", yanked="\x1b[2J\nerror[fake]: no")

    assert "yanked: \\x1b[2J\\nerror[fake]: no\n" in world.plan("alpha==1.0").err


def test_quiet(musa):
    result = musa.plan("-q torch")

    assert result.out == result.err == ""


def test_progress_on_a_terminal(world):
    world.public.add("alpha 1.0", files={"alpha/padding": bytes(6_000_000)})
    world.environ["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    process = world.spawn(f"install {MUSA} alpha", stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)

    assert process.wait() == 0
    assert b"Downloading and inspecting 1 file" in shown
    assert b"6.0" in shown


# A line, and what its refusal says will get to a working install: options, or another line.
REFUSALS = [
    ("xformers==0.0.22", "--adapt"),
    ("onnxruntime-gpu", "onnxruntime"),
    ("cupy", "--allow cupy"),
    ("torch==2.1.0+cu118", "--adapt"),
    ("torch==2.4.0", "--adapt"),
    ("-f https://host.invalid/whl/cu118/", "--adapt"),
    ("near", "near==1.0"),
    ("far", "--override 'far:-nvidia-cublas'"),
    ("picky", "--override 'picky:torch'"),
    ("six @ file:///croot/six/work", "six"),
    ("six=1.16=py38_0", "six==1.16"),
]


def test_each_refusal_leads_to_a_working_install(musa):
    """To renew the snapshot, delete it and run this twice."""
    musa.public.add("near 1.0", "near 2.0: nvidia-cublas", "far 1: nvidia-cublas", "six 1.16")
    musa.public.add("picky 1: torch==2.1.0", "onnxruntime 1", "cupy 1")
    said = ""
    for line, way in REFUSALS:
        musa.write("r.txt", line)
        refusal = musa.plan("-r r.txt", None)
        assert refusal.status and way in refusal.message
        said += f"$ {line}\n{refusal.message}\n"
        musa.write("r.txt", line if way.startswith("-") else way)
        musa.plan(f"-r r.txt {way if way.startswith('-') else ''}")

    snapshot = Path(__file__).with_name("refusals.txt")
    if not snapshot.exists():
        snapshot.write_text(said)
        pytest.fail("the snapshot is new: read it")
    assert said == snapshot.read_text()
