import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.support.archives import Package, write_tree
from tests.support.world import MUSA, ROOT, TORCH

CUDA_WHEEL = "https://host.invalid/whl/cu121/ext-1.0-cp311-cp311-linux_x86_64.whl"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nvidia-cublas-cu12==12.1", "error denied-package"),
        ("NVIDIA_cuDNN.cu13", "error denied-package"),
        ("jax[cuda12]", "error denied-package"),
        ("torch==2.1.0+cu118", "error foreign-build"),
        ("dgl==1.0+cu117", "error foreign-build"),
        ("torch==2.9.1+musa5.1.0", "error foreign-build"),
        (CUDA_WHEEL, "error foreign-build"),
        ("torch @ https://host.invalid/torch-2.9.1-py3-none-any.whl", "error wrong-source"),
        ("torch @ git+https://host.invalid/pytorch", "error wrong-source"),
        ("https://host.invalid/torch-2.9.1%2Bmusa5.2.0-py3-none-any.whl", "warning wrong-source"),
        ("--extra-index-url https://host.invalid/whl/cu121", "error foreign-index"),
        ("numpy=1.21.2=py38_0", "error invalid-requirement"),
        ("alpha=>1/2", "error invalid-requirement"),
        ("-r gone.txt", "error unreadable-file"),
        ("-r https://host.invalid/r.txt", "warning unchecked"),
        ("six @ file:///croot/six_1/work", "warning missing-path"),
        ("-e ./submodule", "note missing-path"),
        ("torch==2.4.0", "warning no-row"),
        ("torch>=99", "warning no-row"),
        ("numpy==2.1.0", "warning limit-overridden"),
        ("pytorch3d", "note advice"),
        ("torch==2.9.1", None),
        ("torchvision==0.24.1.post1", None),
        ("torch<2.10,>=2", None),
        ("nvidia-ml-py", None),
        ("barracuda-api", None),
        ("xformers; sys_platform == 'win32'", None),
        ("# xformers", None),
    ],
)
def test_one_line(world, line, expected):
    world.write("r.txt", f"alpha\n{line}\nomega\n")

    found = world.check(f"{MUSA} r.txt", status=int(str(expected).startswith("error")))

    assert found == ([f"r.txt:2 {expected}"] if expected else [])
    assert world.public.log == world.vendor.log == []


def test_the_json_shape(world):
    world.write("r.txt", "xformers")

    document = json.loads(world.run("check --accel cpu --format json r.txt", 1).out)

    (finding,) = document.pop("findings")
    assert document == {"version": 1}
    assert finding.pop("message").startswith("xformers is denied") and finding.pop("hint")
    assert finding == {
        "code": "denied-package", "severity": "error", "file": "r.txt", "line": 1,
        "package": "xformers", "accel": "cpu",
    }  # fmt: skip


def test_text_shows_the_line_once_for_all_platforms(world):
    world.write("r.txt", "-r sub/more.txt\n")
    world.write("sub/more.txt", "numpy\ntorch==2.1.0+cu118  # old\n")

    result = world.run(
        "check --accel musa --accel ascend --python-version 3.10 r.txt sub/more.txt", 1
    )

    assert result.out.splitlines()[:2] == [
        "error[foreign-build] (musa, ascend): sub/more.txt:2: +cu118 is the label of a CUDA build",
        "  | torch==2.1.0+cu118  # old",
    ]
    assert result.err == (
        "Checked 2 files against musa, ascend, for Python 3.10 on Linux x86_64: "
        "1 error, 0 warnings\n"
    )


def test_without_a_platform_only_cuda_is_refused_whatever_the_machine(world):
    world.environ["MUSA_HOME"] = str(world.folder)
    world.write("r.txt", "bitsandbytes\ntorch-musa==2.9.1+musa5.2.0\ntorch==2.9.1+cpu\ncupy\n")

    assert world.check("r.txt") == ["r.txt:4 error denied-package"]
    assert "the common rules (no --accel was given)" in world.run("check r.txt", 1).err


def test_a_foreign_target_decides_the_markers(world):
    world.write("r.txt", "cupy; platform_machine == 'aarch64' and python_version < '3.9'")

    assert world.check("r.txt", 0) == []
    assert world.check("--platform manylinux2014_aarch64 --python-version 38 r.txt")


def test_a_constraint_installs_nothing(world):
    world.write("r.txt", "-c c.txt")
    world.write("c.txt", "nvidia-cublas==1\ntorch==2.1.0+cu118")

    assert world.check("--accel musa r.txt") == ["c.txt:2 error foreign-build"]


def test_pyproject(world):
    world.write("more.txt", "pycuda")
    world.write(
        "pyproject.toml",
        """\
[build-system]
requires = ["setuptools", "nvidia-cuda-nvcc"]
[project]
name = "Me"
description = '''
dependencies = ["xformers"]
'''
dependencies = [
    "numpy",  # "xformers"
    "xformers",
    "not a requirement",
]
[project.optional-dependencies]
gpu = ['cupy', "flash-attn; os_name == 'nt'"]
all = ["me[gpu]"]
[dependency-groups]
dev = [{ include-group = "Bench" }, { include-group = "none" }]
bench = [
    "tensorrt",
]
[tool.setuptools.dynamic.optional-dependencies]
more = { file = ["more.txt"] }
[tool.poetry.dependencies]
python = "^3.9"
faiss-gpu = { version = "^1.7" }
""",
    )

    assert world.check("--accel musa pyproject.toml") == [
        "pyproject.toml:2 error denied-package",
        "pyproject.toml:10 error denied-package",
        "pyproject.toml:11 error invalid-requirement",
        "pyproject.toml:14 error denied-package",
        "pyproject.toml:17 error invalid-requirement",
        "pyproject.toml:19 error denied-package",
        "pyproject.toml:25 warning ambiguous-line",
        "pyproject.toml:25 error denied-package",
        "more.txt:1 error denied-package",
    ]


def test_conda(world):
    world.write("more.txt", "pycuda")
    world.write(
        "environment.yml",
        """\
channels: [conda-forge, nvidia]
dependencies:
  - python=3.10
  - libcurl >=8,<9
  - pytorch-cuda=11.8
  - pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0
  - torchvision
  - cupy  # accelpin: ignore[denied-package]
  - pip:
      - numpy
      - "xformers ; os_name == 'posix'"
      - -r more.txt
""",
    )

    assert world.check("--accel musa environment.yml") == [
        "environment.yml:1 error foreign-index",
        "environment.yml:5 error denied-package",
        "environment.yml:6 error foreign-build",
        "environment.yml:7 error wrong-source",
        "environment.yml:11 error denied-package",
        "more.txt:1 error denied-package",
    ]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("pyproject.toml", "[project]\ndependencies = [x]", "pyproject.toml:2: not valid TOML"),
        ("environment.yml", "dependencies:\n  - a\n b: [", "environment.yml:3: not valid YAML"),
        ("environment.yml", "jobs: {}", "the file has no dependencies key"),
        ("pylock.toml", "lock-version = '1.0'", "error[invalid-lock]"),
        ("pdm.lock", "", "pdm export -f pylock"),
        ("gone.txt", None, "cannot read gone.txt"),
    ],
)
def test_an_unreadable_file_does_not_hide_the_others(world, name, text, said):
    world.write("r.txt", "cupy")
    if text is not None:
        world.write(name, text)

    result = world.run(f"check {name} r.txt", 2)

    assert said in result.out and "r.txt:1: cupy is denied" in result.out


def test_excuses_name_their_code(world):
    lines = [
        "cupy  # needed on the cluster; accelpin: ignore[no-row, denied-package]",
        f"pycuda==1 \\\n  --hash=sha256:{'a' * 64}  # accelpin: ignore[denied-package]",
        "xformers  # accelpin: ignore[foreign-build]",
        "alpha  # accelpin: ignore",
        "beta  # accelpin: ignore[denied-pakage]",
    ]
    world.write("r.txt", "\n".join(lines))

    assert world.check("r.txt") == [
        "r.txt:4 error denied-package",
        "r.txt:5 warning excuse",
        "r.txt:6 warning excuse",
    ]


def test_severities_and_strict(world):
    world.write("r.txt", "cupy\ntorch==2.4.0")
    world.write(
        "pyproject.toml", "[tool.accelpin]\naccel = ['musa']\nseverity.denied-package = 'off'"
    )

    assert world.check("r.txt", 0) == world.check("--strict r.txt") == ["r.txt:2 warning no-row"]
    assert world.check("--severity no-row=error r.txt") == ["r.txt:2 error no-row"]
    assert "did you mean no-row?" in world.run("check --severity norow=off r.txt", 2).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("accelpin.toml", "allow = ['cupy']"),
        ("accelpin.toml", "accel = 'cuda'"),
        ("accelpin.toml", "[denied.cuda-only]\nenabled = false"),
        ("pyproject.toml", "[tool.accelpin.severity]\ndenied-package = 'note'"),
        ("r.txt", "cupy  # accelpin: ignore[denied-package]"),
    ],
)
def test_a_pull_request_cannot_loosen_trusted_rules(world, name, text):
    write_tree(world.folder, {"trusted.toml": "", "r.txt": "cupy", name: text})

    world.check("r.txt", 0)
    assert "r.txt:1 error denied-package" in world.check("--rules trusted.toml r.txt")


def test_trusted_rules_may_honour_excuses(world):
    world.write("trusted.toml", "excuses = true")
    world.write("r.txt", "cupy  # accelpin: ignore[denied-package]")

    assert "1 ignored" in world.run("check --rules trusted.toml r.txt").err


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_text_stays_text(world, form):
    name = "::stop-commands::x\n::add-mask::,\x1b[2J.txt"
    lines = [
        "cupy @ https://me:hunter2@host.invalid/x?k=hunter2",
        "::error::\x1b]0;x\x07 ##[group]%0A",
    ]
    world.write(name, "\n".join(lines))

    result = world.run(f"check --format {form} '{name}'", 1)

    assert not [bad for bad in ("\x1b", "\x07", "##[", "hunter2") if bad in result.out + result.err]
    commands = [line for line in result.out.splitlines() if line.strip().startswith("::")]
    assert [line.split("=")[0] for line in commands] == ["::error file"] * 2 * (form == "github")
    assert all(
        line.count(",") >= 2 and ",title=accelpin " in line.split("::")[1] for line in commands
    )


def test_sarif(world):
    world.write("\u4f9d \u8d56.txt", "\ncupy")

    (run,) = json.loads(world.run("check --format sarif '\u4f9d \u8d56.txt'", 1).out)["runs"]

    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%E4%BE%9D%20%E8%B5%96.txt"},
        "region": {"startLine": 2},
    }


def test_the_action_annotates(world):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    write_tree(world.folder, {"a.txt": "triton", "--allow=triton.txt": ""})
    program = world.write(
        "temp/accelpin/bin/accelpin", f'#!/bin/sh\nexec {sys.executable} -m accelpin "$@"'
    )
    program.chmod(0o755)
    environ = {
        **world.environ,
        "RUNNER_TEMP": "temp",
        "FILES": "*.txt",
        "ACCELPIN_ACCEL": "musa cpu",
    }
    environ["PYTHONPATH"] += f"{os.pathsep}{ROOT}"

    done = subprocess.run(["bash", "-ec", step["run"]], env=environ, capture_output=True, text=True)

    assert done.returncode == 1
    assert done.stdout.startswith("::error file=a.txt,line=1,title=accelpin denied-package::cpu: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "alpha\n\ncupy\n"),
        ("pyproject.toml", "[project]\ndependencies = [\n'cupy']\n"),
        ("environment.yml", "dependencies:\n- alpha\n- cupy\n"),
    ],
)
def test_as_windows_saves_it(world, name, text, encoding):
    world.write(f"\u9879\u76ee/{name}", text.replace("\n", "\r\n").encode(encoding))

    assert world.check(f"\u9879\u76ee/{name}") == [f"\u9879\u76ee/{name}:3 error denied-package"]


def test_resolve_blames_the_root_line(musa):
    musa.public.add("app 1.0: lib", "lib 1.0: nvidia-cublas", "fine 1.0: torch")
    musa.write("r.txt", "fine\napp\ncupy\nbad line\n")

    result = musa.run(f"check {MUSA} --resolve r.txt", 1)

    assert (
        "  r.txt:2 asks for app\n  app 1.0 requires lib\n  lib 1.0 requires nvidia-cublas\n"
        in result.out
    )
    assert [f for f in musa.check(f"{MUSA} --resolve r.txt") if "note" not in f] == [
        "r.txt:2 error denied-dependency",
        "r.txt:3 error denied-package",
        "r.txt:4 error invalid-requirement",
    ]
    assert musa.public.asked("file") == []


def test_resolve_knows_better_than_the_rows(musa):
    musa.vendor.add(TORCH.replace("2.9.1", "2.10.0"), "torch-musa 2.10.0+musa5.2.0")
    for version, code in (("2.10.0", "warning unlisted"), ("2.4.0", "error not-at-source")):
        musa.write("r.txt", f"torch=={version}")
        found = musa.check(f"{MUSA} --resolve r.txt", None)
        assert [f for f in found if "note" not in f] == [f"r.txt:1 {code}"]


def test_resolve_without_a_platform_leaves_the_stack_out(musa):
    musa.public.add("app 1.0: torch | cupy")
    musa.write("r.txt", "app")

    assert musa.check("--resolve r.txt") == ["r.txt:1 error denied-dependency"]
    assert musa.public.asked() == ["app"]


def test_resolve_runs_code_only_with_build(musa):
    ran = musa.folder / "ran"
    package = Package.parse("ext 1.0: nvidia-cublas")
    project = package.project(code=f"open({str(ran)!r}, 'w')")
    write_tree(musa.folder / "ext", project)
    musa.write("r.txt", "./ext")

    assert "r.txt:1 warning unchecked" in musa.check(f"{MUSA} --resolve r.txt", 0)
    assert not ran.exists()
    assert "r.txt:1 error denied-dependency" in musa.check(f"{MUSA} --resolve --build r.txt")


def test_a_source_that_is_down_fails_the_gate_whatever_the_severities(musa):
    musa.vendor.answer(500)
    musa.write("r.txt", "torch")

    assert "r.txt:None error source-failed" in musa.check(f"{MUSA} --resolve r.txt", 3)
    musa.check(f"{MUSA} --resolve --severity source-failed=off r.txt", 3)


def test_other_tools_settings(world):
    world.write(
        "pyproject.toml",
        f"""\
[tool.uv]
dev-dependencies = ["cupy"]
[[tool.uv.index]]
name = "cu"
url = "https://host.invalid/whl/cu124"
[tool.poetry.dependencies]
ext = {{ url = "{CUDA_WHEEL}" }}
""",
    )

    assert world.check("pyproject.toml") == [
        "pyproject.toml:2 error denied-package",
        "pyproject.toml:5 warning foreign-index",
        "pyproject.toml:7 error foreign-build",
    ]


@pytest.mark.parametrize("spec", ["jaxlib=*=*cuda*", "jaxlib[build=cuda*]", "jaxlib 0.4 cuda12_0"])
def test_conda_build_strings(world, spec):
    world.write("e.yml", f"dependencies:\n- {spec}")

    assert world.check("e.yml") == ["e.yml:2 error foreign-build"]


def test_a_named_folder_is_looked_into(world):
    world.write("a/pyproject.toml", "[project]\nname = 'a'\noptional-dependencies.x = ['cupy']")
    world.write("b/setup.py", "")
    world.write("r.txt", "-e ./a[x]\n./b")

    assert world.check("r.txt") == [
        "a/pyproject.toml:3 error denied-package",
        "b/setup.py:1 warning unchecked",
    ]
