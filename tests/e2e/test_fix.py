import subprocess

import pytest

from tests.support.world import MUSA

BEFORE = """\
# \u4f9d\u8d56
--extra-index-url https://host.invalid/whl/cu118
Torch==2.1.0+cu118 ; os_name == "posix"  # core
torchvision==0.16.0
  xformers \\
    >=0.0.22  # fast
onnxruntime-gpu==1.19.2
cupy  # accelpin: ignore[denied-package]
tensorrt; os_name == "nt"
numpy==2.1.0
six @ file:///croot/six/work
tqdm=4.62.3=pyhd3eb1b0_1
einops --index-url https://host.invalid/whl/cu118
last"""
AFTER = """\
# \u4f9d\u8d56
# --extra-index-url https://host.invalid/whl/cu118  # accelpin: this index is for another platform
Torch==2.9.1 ; os_name == "posix"  # core
torchvision==0.24.1
  # xformers \\
    # >=0.0.22  # fast  # accelpin: its public build has kernels for CUDA only
onnxruntime==1.19.2
cupy  # accelpin: ignore[denied-package]
tensorrt; os_name == "nt"
numpy<2
six
tqdm==4.62.3
einops
last"""


@pytest.mark.parametrize(
    ("encoding", "mark", "end"),
    [
        ("utf-8", "", "\n"),
        ("utf-8", "\ufeff", "\r\n"),
        ("utf-16-be", "\ufeff", "\r\n"),
        ("gbk", "", "\n"),
    ],
)
def test_fix_keeps_all_else(world, encoding, mark, end):
    path = world.write("r.txt", (mark + BEFORE.replace("\n", end)).encode(encoding))
    path.chmod(0o640)

    for said in (True, False):
        assert ("Adapted:" in world.run(f"check {MUSA} --strict --fix r.txt").err) == said
        assert path.read_bytes() == (mark + AFTER.replace("\n", end)).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o640


def test_diff_writes_nothing(world):
    path = world.write("r.txt", "torch==2.4.0\n")

    assert world.run(f"check {MUSA} --diff r.txt", 1).out.endswith("-torch==2.4.0\n+torch==2.9.1\n")
    assert path.read_text() == "torch==2.4.0\n"


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("", "torch==2.1.0"),
        ("--accel cpu", "torch==2.1.0"),
        ("--accel musa --accel ascend", "torch"),
    ],
)
def test_a_pin_moves_only_for_one_platform(world, on, expected):
    path = world.write("r.txt", "torch==2.1.0+cu118")

    world.run(f"check {on} --fix r.txt")

    assert path.read_text() == expected


@pytest.mark.parametrize("line", ["what is this", f"torch==2.1.0+cu118 --hash=sha256:{'a' * 64}"])
def test_what_needs_a_person(world, line):
    path = world.write("r.txt", f"cupy\n{line}\n")

    result = world.run(f"check {MUSA} --fix r.txt", 1)

    assert "r.txt:2" in result.out and "edit the file by hand" in result.out
    assert path.read_text().startswith("# cupy") and path.read_text().endswith(f"\n{line}\n")


def test_pyproject_and_conda(world):
    toml = world.write(
        "pyproject.toml",
        """[project]\ndependencies = [\n  "cupy",  # x\n  "faiss-gpu; os_name == 'posix'",\n]\n"""
        """optional-dependencies.a = ['cupy', 'six', "pycuda"]\n""",
    )
    yml = world.write(
        "e.yml", "dependencies:\n- cudatoolkit=11\n- pip:\n  - cupy\n  - 'faiss-gpu'  # y\n"
    )

    world.run(f"check {MUSA} --fix pyproject.toml e.yml")

    why = "  # accelpin: its public build works only with CUDA"
    assert toml.read_text().splitlines()[2:] == [
        f'  # "cupy",  # x{why}',
        "  \"faiss-cpu; os_name == 'posix'\",",
        "]",
        "optional-dependencies.a = ['six']",
    ]
    assert yml.read_text().splitlines()[1:] == [
        "# - cudatoolkit=11  # accelpin: cudatoolkit is part of conda's CUDA software",
        "- pip:",
        f"  # - cupy{why}",
        "  - 'faiss-cpu'  # y",
    ]


def test_with_resolve_the_sources_decide(musa):
    musa.vendor.add("torch 2.9.1+musa5.2.0: sympy>=1.13")
    musa.public.add("sympy 1.12", "sympy 1.13", "sympy 1.14")
    path = musa.write("r.txt", "torch==2.10.0\nsympy==1.12\n")

    musa.run(f"check {MUSA} --resolve --fix r.txt")

    assert path.read_text() == "torch==2.9.1\nsympy==1.13\n"


@pytest.mark.parametrize(
    "entry",
    [
        "- pip: [xformers, tqdm, requests]",
        "- pip: [onnxruntime-gpu, tqdm]",
        "- pip: [onnxruntime-gpu]",
        "- pip: onnxruntime-gpu",
        "- {pip: [tqdm, xformers]}",
        "- pip: [xformers,\n    tqdm]",
        "- pip:\n  - >-\n    xformers\n  - tqdm",
        "- pip:\n  - xformers\n    >=0.1\n  - tqdm",
        "- pip:\n  - &a xformers\nother: *a",
    ],
)
def test_an_edit_that_would_harm_another_entry_is_left_to_a_person(world, entry):
    path = world.write("e.yml", f"dependencies:\n- cudatoolkit\n{entry}\n")

    assert "edit the file by hand" in world.run(f"check {MUSA} --fix e.yml", 1).out
    assert path.read_text().startswith("dependencies:\n# - cudatoolkit")
    assert path.read_text().endswith(f"\n{entry}\n")


def test_a_requirement_behind_an_index_option_is_not_lost(world):
    line = "-i https://host.invalid/whl/cu118 six tqdm\n"
    path = world.write("r.txt", f"{line}cupy\n")

    world.run(f"check {MUSA} --fix r.txt", 1)

    assert path.read_text().startswith(f"{line}# cupy")


@pytest.mark.parametrize(
    "text", ["six\ncupy", "cupy\nsix", "cupy\r\nsix\r\n", "\ufeffcupy\r\n\r\nsix", "cupy\n"]
)
def test_the_diff_is_a_patch_that_gives_what_fix_does(world, text):
    fixed, patched = (world.write(name, text.encode()) for name in ("f.txt", "r.txt"))
    world.run(f"check {MUSA} --fix f.txt")
    patch = world.run(f"check {MUSA} --diff r.txt", 1).out

    command = ["git", "apply", "-p0", "--whitespace=nowarn"]
    (world.folder / ".git").unlink()
    subprocess.run(command, input=patch.encode(), cwd=world.folder, env=world.environ, check=True)

    assert patched.read_bytes() == fixed.read_bytes()


@pytest.mark.parametrize(("other", "expected"), [("six", "numpy==2.2.0"), ("torch", "numpy<2")])
def test_a_limit_binds_only_with_the_stack(world, other, expected):
    world.write("base.txt", other)
    path = world.write("r.txt", "-r base.txt\nnumpy==2.2.0")

    world.run(f"check {MUSA} --fix r.txt")

    assert path.read_text() == f"-r base.txt\n{expected}"


def test_each_change_is_told_once(world):
    path = world.write(
        "pyproject.toml",
        '[project]\nname = "p"\ndependencies = ["torch==2.1.0+cu118", "xformers", "faiss-gpu"]\n'
        '[project.optional-dependencies]\ngpu = ["cupy"]\nall = ["p[gpu]"]\n',
    )

    said = world.run(f"check {MUSA} --fix pyproject.toml").err

    assert 'dependencies = ["torch==2.9.1", "faiss-cpu"]' in path.read_text()
    assert said.count(" -> ") == 4 and said.count("kernels for CUDA only") == 1


def test_diff_shows_what_it_cannot_fix(world):
    world.write(
        "pyproject.toml",
        '[project]\ndependencies = ["cupy", "faiss-gpu"]\n'
        "[tool.poetry.group.a.dependencies]\n"
        'faiss-gpu = [{ platform = "linux" }, { platform = "darwin" }]\n',
    )

    result = world.run(f"check {MUSA} --diff pyproject.toml", 1)

    assert '+dependencies = ["faiss-cpu"]' in result.out and "error" not in result.out
    assert "pyproject.toml:4: faiss-gpu is denied" in result.err
    assert result.err.count("error[") == result.err.count("edit the file by hand") == 1
