"""A conda file under --adapt, and under `check --fix`."""

import json

import pytest

from tests.support.archives import Package, write_tree
from tests.support.world import MUSA

STACK = ["torch==2.9.1+musa5.2.0 (musa)", "torch-musa==2.9.1+musa5.2.0 (musa)"]
BEFORE = """\
name: demo
channels:
  - pytorch
  - nvidia
dependencies:
  - python=3.8.18  # the oldest
  - pytorch=1.11.0  # keep me
  - pytorch-cuda=11.7
  # arrays
  - numpy=1.25
  - timm=0.6

variables: {A: b}
"""
AFTER = """\
name: demo
channels:
  - pytorch
  # - nvidia
dependencies:
  - python=3.10  # the oldest
  # - pytorch=1.11.0  # keep me
  # - pytorch-cuda=11.7
  # arrays
  - numpy=1.25
  # - timm=0.6
  - pip
  - pip:
    - torch==2.9.1
    - timm==0.6.*

variables: {A: b}
"""
SAVED = pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "bom-crlf", "utf-16"],
)


@pytest.fixture
def shop(musa):
    musa.public.add("numpy 1.25.2", "numpy 1.26.4", "six 1.16", "six 1.17", "timm 0.6.1: torch")
    musa.public.add("opencv-python 4.5.3.56", "zlib 9", "in-house 1", "in-house 2", "graphviz 1")
    return musa


def conda_file(world, *entries, name="e.yml"):
    return world.write(name, "dependencies:\n" + "".join(f"{entry}\n" for entry in entries))


def others(result):
    return [line.split()[0] for line in result.added if line not in STACK]


def without_reasons(text):
    return "\n".join(line.partition("  # accelpin:")[0] for line in text.splitlines()) + "\n"


@SAVED
def test_adapt_gives_the_stack_and_the_python_packages(shop, save):
    shop.write("e.yml", save(BEFORE))

    result = shop.install("--adapt -r e.yml")

    assert set(STACK) < set(result.added)
    assert others(result) == ["numpy==1.25.2", "timm==0.6.1"]
    assert "pytorch=1.11.0 -> torch==2.9.1" in result.err
    assert "python=3.8.18 -> skipped" in result.err and "the target is " in result.err
    assert set(shop.public.asked()) == {"numpy", "timm"}


def test_without_adapt_only_the_pip_section_is_installed(shop):
    conda_file(shop, "- python=3.7", "- numpy", "- pip: [six]")

    result = shop.plan("-r e.yml")

    assert others(result) == ["six==1.17"]
    assert "--adapt also installs" in result.err and "the file specifies python=3.7" in result.err


def test_a_python_that_fits_is_no_difference(shop):
    conda_file(shop, "- python>=3.8", "- six")

    assert "the target is" not in shop.plan("--adapt -r e.yml").err


def test_the_index_is_not_asked_for_condas_own_or_unknown_names(shop):
    own = ["zlib", "graphviz", "ffmpeg", "libgcc-ng", "_openmp_mutex"]
    conda_file(
        shop, *(f"- {name}" for name in own), "- in-house=1", "- acme::six", "- opencv=4.5.3"
    )

    result = shop.plan("--adapt -r e.yml")

    assert others(result) == ["opencv-python==4.5.3.56"]
    assert shop.public.asked() == ["opencv-python"]
    assert f"5 packages\n  {', '.join(own)}\n" in result.err
    assert "2 conda packages\n  in-house, acme::six\n" in result.err


def test_both_ways_to_add_a_listed_name_work(shop):
    conda_file(shop, "- acme::in-house=1", "- pytorch")
    settings = ['conda.same = ["in-house"]', 'conda.channels = ["acme"]']
    assert " and ".join(settings) in shop.plan("--adapt -r e.yml").err

    named = shop.plan("--adapt -r e.yml in-house")
    shop.write("accelpin.toml", "\n".join(settings))
    configured = shop.plan("--adapt -r e.yml")

    assert others(named) == ["in-house==2"] and "another project" not in named.err
    assert configured.added == ["in-house==1 (public)", *STACK]


def test_a_projects_list_wins_over_the_built_in_one(shop):
    conda_file(shop, "- numpy", "- zlib")
    shop.write("accelpin.toml", '[conda]\nown = ["numpy"]\nsame = ["zlib"]')

    assert others(shop.plan("--adapt -r e.yml")) == ["zlib==9"]


def test_the_pip_section_wins(shop):
    pip = ["- pip:", "  - six==1.17", "  - numpy==1.26.4; os_name == 'nt'"]
    conda_file(shop, "- six=1.16", "- numpy=1.25", *pip)

    assert others(shop.plan("--adapt -r e.yml")) == ["numpy==1.25.2", "six==1.17"]


def test_a_version_that_the_index_lacks_is_moved(shop):
    conda_file(shop, "- numpy=1.24.3=py38h_0")

    assert "numpy==1.24.3 -> numpy==1.25.2" in shop.plan("--adapt -r e.yml").err


def test_selectors(shop):
    conda = ["- numpy  # [win]", "- sel(unix): six", "- sel(win): cudnn", "- nccl  # [win]"]
    conda_file(shop, *conda, "- pip:", "  - in-house  # [not unix]", "  - zlib  # [optional]")

    assert others(shop.plan("--adapt -r e.yml")) == ["six==1.17", "zlib==9"]
    assert shop.check("e.yml") == ["e.yml:5 error denied-package"]


def test_the_pip_sections_paths_start_from_the_files_directory(shop):
    write_tree(shop.folder / "sub", Package.parse("me 1").project())
    write_tree(shop.folder, Package.parse("wrong 1").project())
    first = shop.wheel("first 1", "sub/wheels").name
    shop.write("sub/more/r.txt", f"./wheels/{shop.wheel('second 1', 'sub/wheels').name}\nsix")
    pip = ["- pip:", "  - .", f"  - wheels/{first}", "  - -r file:more/r.txt"]
    conda_file(shop, *pip, name="sub/e.yml")

    assert others(shop.plan("-r sub/e.yml")) == ["first==1", "me==1", "second==1", "six==1.17"]


def test_a_lock_stays_adapted_and_a_download_has_the_packages(shop):
    conda_file(shop, "- six=1.16")

    shop.run(f"lock {MUSA} --adapt -r e.yml")
    shop.run("lock --check -r e.yml")
    shop.run(f"download {MUSA} --adapt -r e.yml -d out")

    assert others(shop.plan("-r pylock.toml")) == ["six==1.16"]
    assert [path.name[:8] for path in (shop.folder / "out").glob("*.whl")] == ["six-1.16"]


def test_the_report_has_each_skipped_package(shop):
    conda_file(shop, "- zlib", "- xz", "- tk", "- sqlite", "- in-house")

    report = json.dumps(json.loads(shop.plan("--adapt -r e.yml --report -").out))

    assert all(f"{name} -> skipped" in report for name in ("zlib", "sqlite", "in-house"))


@pytest.mark.parametrize("entry", ["- pipp: [six]", "- sel(gpu): six", "- six\u00a0=1", "- [six]"])
def test_an_unreadable_entry_is_one_located_error(shop, entry):
    conda_file(shop, "- numpy", entry)

    assert shop.check("e.yml", None) == ["e.yml:3 error invalid-requirement"]
    assert "e.yml:3" in shop.plan("--adapt -r e.yml", 2).err


@SAVED
def test_fix_leaves_a_file_that_gives_the_right_torch(shop, save):
    path = shop.write("e.yml", save(BEFORE))
    plain = shop.write("plain.yml", BEFORE)

    shop.run(f"check {MUSA} --strict --fix e.yml plain.yml")

    assert without_reasons(plain.read_text()) == AFTER
    assert path.read_bytes() == save(plain.read_text())
    assert shop.run(f"check {MUSA} --strict --diff e.yml").out == ""
    assert set(STACK) < set(shop.plan("-r e.yml").added)


def test_the_diff_has_all_that_fix_does(shop):
    shop.write("e.yml", BEFORE)

    patch = shop.run(f"check {MUSA} --diff e.yml", 1).out

    assert "+  - python=3.10" in patch and "+    - torch==2.9.1" in patch


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- pytorch", "# - pytorch\n- pip\n- pip:\n  - torch"),
        ("- pip=23\n- 'pytorch'\n", "- pip=23\n# - 'pytorch'\n- pip:\n  - torch\n"),
        ("- pip:\n- pytorch\n", "- pip:\n  - torch\n# - pytorch\n"),
        (
            "- pytorch  # [linux]\n- pip:\n      # x\n      - six\n",
            "# - pytorch  # [linux]\n- pip:\n      - torch  # [linux]\n      # x\n      - six\n",
        ),
        ("- pytorch=1\n- pip:\n  - torch\n", "# - pytorch=1\n- pip:\n  - torch\n"),
        ("- faiss-gpu\n- pip:\n  - six\n", "# - faiss-gpu\n- pip:\n  - faiss-cpu\n  - six\n"),
        ("- six\n- pytorch-mutex=1.0=cuda\n", "- six\n# - pytorch-mutex=1.0=cuda\n"),
        (
            "- pytorch-gpu\n- sel(win): six\n",
            "# - pytorch-gpu\n- sel(win): six\n- pip\n- pip:\n  - torch\n",
        ),
    ],
)
def test_layouts(world, before, after):
    path = world.write("e.yml", f"dependencies:\n{before}")

    world.run(f"check {MUSA} --strict --fix e.yml")

    assert without_reasons(path.read_text()).rstrip() == f"dependencies:\n{after}".rstrip()
    assert path.read_text().endswith("\n") == before.endswith("\n")


def test_python_must_move_where_fix_cannot_move_it(world):
    entries = ["- python=3.9.18=h_0", "- six=1.16=py39_0", "- pip:", "  - torch==1.13.1+cu117"]
    path = conda_file(world, *entries)

    said = world.run(f"check {MUSA} --strict --fix e.yml", 1).out

    assert "python=3.9.18=h_0 must move" in said and "Python 3.10, 3.12" in said
    assert path.read_text().splitlines()[1:] == [*entries[:3], "  - torch==2.9.1"]


@pytest.mark.parametrize(
    "entries",
    [
        ["- pytorch", "- pip: [six]"],
        ["- sel(linux): pytorch"],
        ["- pytorch3d"],
        ["- libfaiss=1.7=h_0_cuda"],
    ],
)
@pytest.mark.parametrize("on", [MUSA, "--accel cpu", ""])
def test_what_fix_cannot_move_still_fails(world, entries, on):
    path = conda_file(world, "- cudatoolkit", *entries)

    world.run(f"check {on} --strict --fix e.yml", 1)

    assert path.read_text().splitlines()[2:] == entries


@pytest.mark.parametrize("on", ["", "--accel cpu", "--accel musa --accel cpu", f"{MUSA} --resolve"])
def test_condas_torch_goes_and_a_second_run_changes_nothing(shop, on):
    path = shop.write("e.yml", BEFORE)

    shop.run(f"check {on} --fix e.yml")
    fixed = path.read_text()
    shop.run(f"check {on} --fix e.yml")

    assert "\n  # - pytorch=1.11.0" in fixed and "\n    - torch" in fixed
    assert path.read_text() == fixed


def test_a_list_of_conda_packages_has_no_pip_section_to_move_to(world):
    path = world.write("conda.txt", "cudatoolkit=11\ncupy=9\npytorch=1.11\n")

    world.run(f"check {MUSA} --fix conda.txt", 1)

    assert without_reasons(path.read_text()) == "# cudatoolkit=11\n# cupy=9\npytorch=1.11\n"
