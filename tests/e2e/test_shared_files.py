"""When wheels of one install have the same file, the same one wins as with pip."""

import itertools
import os
import random
import subprocess

import pytest

from tests.support.pythons import tree
from tests.support.world import MUSA, TORCH

LARGE = b"x" * 11_000_000


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the cores cannot be limited")
@pytest.mark.parametrize("larger", ["opencv-python", "opencv-python-headless"])
def test_the_winner_does_not_depend_on_the_cores(world, larger):
    """The wheels are large enough to be unpacked by two runs of pip."""
    for name in ("opencv-python", "opencv-python-headless"):
        size = len(LARGE) - (name != larger)
        world.public.add(f"{name} 4", module="cv2", files={"cv2/data": LARGE[:size]})
    request = ["--no-compile", "opencv-python-headless", "opencv-python"]
    world.empty()
    world.pip("install", *request)
    theirs = tree(world.prefix)
    cores = os.sched_getaffinity(0)

    for allowed in ({min(cores)}, cores):
        world.empty()
        process = world.spawn(
            f"install {MUSA} {' '.join(request)}",
            preexec_fn=lambda allowed=allowed: os.sched_setaffinity(0, allowed),
            stderr=subprocess.PIPE,
            text=True,
        )
        said = process.communicate()[1]

        assert tree(world.prefix) == theirs
        assert (
            "warning[shared-files]: opencv-python 4 and opencv-python-headless 4 have different "
            "files with the same path; those of opencv-python are installed, as pip would do: "
            "cv2/__init__.py"
        ) in said


def random_graph(rng):
    """Yield packages with dependencies, extras and Requires-Python, but without a cycle."""
    names = rng.sample("abcdefgh", 8)
    for position, name in enumerate(names):
        requires = []
        for other in names[position + 1 :]:
            if rng.random() < 0.25:
                extra = rng.choice(["", "[x]"])
                requires.append(f"{other}{extra}" + rng.choice(["", "", "; extra == 'x'"]))
        headers = ["Provides-Extra: x"] + ["Requires-Python: >=3"] * rng.randint(0, 1)
        # Each pair of packages has one file, and one script, in common.
        pairs = ["".join(sorted(name + other)) for other in names if other != name]
        files = {f"shared/{pair}": name for pair in pairs}
        scripts = "".join(f"{pair} = {name}:main\n" for pair in pairs)
        files[f"{name}-1.dist-info/entry_points.txt"] = f"[console_scripts]\n{scripts}"
        yield f"{name} 1: {' | '.join(requires)}", {"files": files, "headers": headers}


@pytest.mark.parametrize(
    ("seed", "options"), [(0, []), (1, []), (2, ["--no-deps"]), (3, ["--ignore-requires-python"])]
)
def test_the_winner_follows_pips_order(world, seed, options):
    for text, more in random_graph(random.Random(seed)):
        world.public.add(text, **more)
    request = ["--no-compile", *options, *"abcdefgh"]
    world.empty()
    world.pip("install", *request)
    theirs = tree(world.prefix)
    world.empty()

    world.install(" ".join(request))

    assert tree(world.prefix) == theirs


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations("ab")))
def test_in_a_cycle_the_requested_package_wins(world, first, second):
    world.public.add(f"{first} 1: {second}", f"{second} 1: {first}", module="shared")
    world.pip("install", first)
    theirs = world.evaluate("shared")
    world.empty()

    world.install(first)

    assert world.evaluate("shared") == theirs == f"{first} 1 public"


def test_equal_files_give_no_warning(world):
    world.public.add("one 1", "two 1", files={"space/__init__.py": ""})

    assert "warning" not in world.install("one two").err


def test_a_vendor_package_wins(musa):
    musa.vendor.add(TORCH, files={"top.py": "WHO = 'torch'"})
    musa.public.add("app 1: torch", files={"top.py": "WHO = 'app'"})

    said = musa.install("app").err

    assert "those of torch are installed, because it is a vendor package: top.py" in said
    assert musa.evaluate("top", "WHO") == "torch"
