"""`configure uv`, judged by what the real uv then installs."""

import json
from urllib.parse import unquote

import pytest

from tests.support.archives import write_tree
from tests.support.uv_project import run_uv, uv_table, write_project
from tests.support.world import MUSA, PLUGIN, TORCH

CONFIGURE = f"configure uv {MUSA}"
ASCEND = "--accel ascend --sdk 9.1.0"
STACK = [f"{TORCH} vendor", f"{PLUGIN} vendor"]
CUDA_INDEX = "http://127.0.0.1:9/whl/cu128"  # nothing listens there


@pytest.fixture
def indexes(world):
    """The vendor's index also has CUDA torch, another SDK, another row and an old numpy."""
    world.vendor.add(TORCH, PLUGIN, "torch 2.9.1+musa5.1.0", "torch-musa 2.9.1+musa5.1.0")
    world.vendor.add("torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0", "numpy 1.20.0")
    world.vendor.add("torch 2.12.0: nvidia-cublas-cu12", "triton 3.2.0", "triton 3.6.0")
    world.vendor.add("torchvision 0.24.1+musa5.2.0: torch==2.9.1", "torchvision 0.27.0")
    world.public.add("torch 2.12.0: nvidia-cublas-cu12", "torchvision 0.27.0", "triton 3.6.0")
    world.public.add("nvidia-cublas-cu12 12", "nvidia-nccl-cu12 2", "numpy 1.26.4", "numpy 2.3.0")
    world.public.add("xgboost 2.0.3: numpy", "xgboost 3.0.0: numpy | nvidia-nccl-cu12")
    world.public.add("speech 1: torch | triton | numpy", "vision 1: torchvision", "six 1")
    return world


def test_sync_add_and_run_keep_the_stack(indexes):
    world = indexes
    write_project(world, "speech", "xgboost")

    world.run(CONFIGURE)

    run_uv(world, "sync")
    expected = ["numpy 1.26.4 public", "speech 1 public", *STACK]
    expected += ["triton 3.2.0 vendor", "xgboost 3.0.0 public"]
    assert world.origins() == expected
    run_uv(world, "add", "vision")
    expected += ["torchvision 0.24.1+musa5.2.0 vendor", "vision 1 public"]
    assert world.origins() == sorted(expected)
    world.empty()
    code = "import torch_musa; print(torch_musa.ORIGIN)"
    assert run_uv(world, "run", "--upgrade", "python", "-c", code).stdout == f"{PLUGIN} vendor\n"
    assert world.origins() == sorted(expected)
    assert not {"torch", "triton", "torchvision", "torch-musa"} & set(world.public.asked())
    assert not [name for name in world.public.asked() if name.startswith("nvidia")]
    world.run("configure uv --check")
    assert world.check(f"{MUSA} pyproject.toml", status=0) == []


def test_the_settings_count_only_for_their_own_platform(indexes):
    indexes.vendor.add("torch 2.9.1+cpu")
    write_project(indexes, "torch", "numpy")
    indexes.write("accelpin.toml", "accel = ['musa', 'cpu']\nsdk = { musa = '5.2.0' }")
    assert "uv will install for musa on every machine" in indexes.run(CONFIGURE).err

    said = indexes.run("lock --accel cpu -r pyproject.toml -o -")

    assert "torch-2.9.1+cpu" in unquote(said.out) and "numpy-2.3.0" in said.out
    assert indexes.check("pyproject.toml", status=0) == []


def test_a_source_holds_for_an_indirect_package_without_a_pin(indexes):
    indexes.vendor.add("mate 0.2.8")
    indexes.public.add("mate 9", "needy 1: mate")
    write_project(indexes, "needy")
    indexes.run(CONFIGURE)

    run_uv(indexes, "sync")

    assert "mate 0.2.8 vendor" in indexes.origins()
    assert "mate" not in indexes.public.asked()


def test_its_settings_leave_accelpins_own_locks_alone(indexes):
    indexes.vendor.add("torch 2.7.1+cpu")
    write_project(indexes, "torch")
    indexes.run("lock --accel cpu -r pyproject.toml")

    indexes.run("configure uv --accel cpu")

    indexes.run("lock --check --offline")
    indexes.vendor.add("torch 2.9.1+cpu")
    assert "torch 2.7.1+cpu -> 2.9.1+cpu" in indexes.run("lock -U").err


def test_without_it_uv_installs_cuda(indexes):
    write_project(indexes, "speech")

    run_uv(indexes, "sync")

    assert "nvidia-cublas-cu12 12 public" in indexes.origins()


def test_a_project_without_torch_gets_it_only_when_it_needs_it(indexes):
    write_project(indexes, "six")
    indexes.run(CONFIGURE)

    run_uv(indexes, "sync")
    assert indexes.origins() == ["six 1 public"]
    run_uv(indexes, "add", "torch")
    assert indexes.origins() == ["six 1 public", *STACK]


def test_uv_refuses_a_denied_package(indexes):
    indexes.public.add("fast 1: nvidia-cublas-cu12")
    write_project(indexes, "torch")
    indexes.run(CONFIGURE)

    assert "nvidia-cublas-cu12==0+denied" in run_uv(indexes, "add", "fast", status=1).stderr


def test_a_name_that_only_a_pattern_denies_is_found_in_the_lock(indexes):
    indexes.public.add("fast 1", "fast 2: nvidia-new-thing", "nvidia-new-thing 1")
    write_project(indexes, "torch")
    assert "it takes no patterns" in indexes.run(CONFIGURE).err
    run_uv(indexes, "add", "fast>=1")

    assert "+ nvidia-new-thing==0+denied" in indexes.run("configure uv --check", 1).err
    indexes.run("configure uv")
    run_uv(indexes, "sync")
    assert indexes.origins() == ["fast 1 public", *STACK]
    indexes.run("configure uv --check")


CUDA_SETTINGS = {
    "explicit": f"""
[tool.uv.sources]
torch = [{{ index = "cu", marker = "sys_platform == 'linux'" }}]
[[tool.uv.index]]
name = "cu"
url = "{CUDA_INDEX}"
explicit = true
""",
    "searched": f'[[tool.uv.index]]\nurl = "{CUDA_INDEX}"\n',
    "extra-index-url": f'[tool.uv]\nextra-index-url = ["{CUDA_INDEX}"]\n',
    "index-url": f'[tool.uv]\nindex-url = "{CUDA_INDEX}"\n',
    "wheel": f"""
[tool.uv.sources.torch]
url = "{CUDA_INDEX}/torch-2.9.1%2Bcu128-py3-none-any.whl"
""",
    "extras": f"""
[project.optional-dependencies]
cpu = ["torch"]
gpu = ["torch"]
[tool.uv]
conflicts = [[{{ extra = "cpu" }}, {{ extra = "gpu" }}]]
index = [{{ name = "cu", url = "{CUDA_INDEX}", explicit = true }}]
sources.torch = [{{ index = "cu", extra = "gpu" }}]
""",
}


@pytest.mark.parametrize("form", CUDA_SETTINGS)
def test_a_project_that_came_with_a_cuda_index(indexes, form):
    path = write_project(indexes, "torch", more=CUDA_SETTINGS[form])

    assert "it has CUDA builds" in indexes.run(CONFIGURE).err

    assert "cu128" not in path.read_text()
    run_uv(indexes, "sync")
    assert indexes.origins() == STACK
    indexes.run("configure uv --check")


def test_a_lock_made_for_cuda_is_replaced(indexes):
    write_project(indexes, "speech")
    run_uv(indexes, "sync")

    indexes.run(CONFIGURE)

    run_uv(indexes, "sync")
    expected = ["numpy 1.26.4 public", "speech 1 public", *STACK, "triton 3.2.0 vendor"]
    assert indexes.origins() == expected


def test_cuda_requirements_are_refused_and_the_hints_work(indexes):
    extra = '[project.optional-dependencies]\nfast = ["xformers"]\n'
    path = write_project(indexes, "torch==2.9.1+cu128", more=extra)
    before = path.read_text()

    said = indexes.run(CONFIGURE, 1).err

    assert "pyproject.toml:5" in said and "pyproject.toml:7" in said
    assert "`accelpin check --accel musa --fix`" in said and "--override p:-xformers" in said
    assert path.read_text() == before
    indexes.run("check --accel musa --fix")
    indexes.run(CONFIGURE)
    write_project(indexes, "torch", more=extra)
    indexes.run(f"{CONFIGURE} --override p:-xformers")
    run_uv(indexes, "sync", "--all-extras")
    assert indexes.origins() == STACK


def test_the_projects_requirement_chooses_the_row(indexes):
    write_project(indexes, "speech", more='[dependency-groups]\ndev = ["torch>=2.10"]\n')

    assert "row: musa-5.2.0-torch-2.11.0" in indexes.run(CONFIGURE).err

    run_uv(indexes, "sync")
    assert "torch-musa 2.11.0+musa5.2.0 vendor" in indexes.origins()
    assert "torchvision==0+denied" in uv_table(indexes)["constraint-dependencies"]


def test_a_version_that_the_vendor_lacks(indexes):
    write_project(indexes, "torch==2.1.0")

    said = indexes.run(CONFIGURE, 1).err

    assert "check --accel musa --fix" in said and "--adapt" not in said


def test_a_post_release_meets_a_plain_pin(world):
    world.vendor.add("torch 2.9.1.post1+musa5.2.0", "torch-musa 2.9.1.post1+musa5.2.0")
    write_project(world, "torch==2.9.1")

    assert "uv ignores every version bound on torch" in world.run(CONFIGURE).err

    run_uv(world, "sync")
    assert world.evaluate("torch") == "torch 2.9.1.post1+musa5.2.0 vendor"
    world.run("configure uv --check")


def test_the_projects_requirement_wins_over_a_limit(indexes):
    write_project(indexes, "torch", "numpy>=2")

    assert "warning[limit-overridden]" in indexes.run(CONFIGURE).err

    run_uv(indexes, "sync")
    assert indexes.evaluate("numpy") == "numpy 2.3.0 public"


def test_ascend_gets_companions_and_its_own_triton(indexes):
    indexes.vendor.add("torch 2.7.1+cpu", "torch-npu 2.7.1.post8", "torch-npu 2.7.1.post11")
    indexes.vendor.add("triton-ascend 3.2.2: triton", module="triton")
    indexes.public.add("pyyaml 6", "setuptools 80")
    write_project(indexes, "speech")

    indexes.run(f"configure uv {ASCEND}")

    run_uv(indexes, "sync")
    assert indexes.origins() == [
        "numpy 2.3.0 public",
        "pyyaml 6 public",
        "setuptools 80 public",
        "speech 1 public",
        "torch 2.7.1+cpu vendor",
        "torch-npu 2.7.1.post8 vendor",
        "triton-ascend 3.2.2 vendor",
    ]


def test_another_platform_leaves_nothing_of_the_first(indexes):
    indexes.vendor.add("torch 2.9.0+cpu", "torch 2.9.1+cpu")
    indexes.vendor.add(
        "torchvision 0.24.0+cpu: torch==2.9.0", "torchvision 0.24.1+cpu: torch==2.9.1"
    )
    path = write_project(indexes, "speech", "vision")
    indexes.run(CONFIGURE)
    path.write_text(path.read_text().replace('"vision"]', '"vision", "torch==2.9.0"]'))

    indexes.run("configure uv --accel cpu")

    assert "accelpin-musa" not in path.read_text() and "dependency-metadata" not in uv_table(
        indexes
    )
    run_uv(indexes, "sync")
    assert indexes.origins() == [
        "numpy 2.3.0 public",
        "speech 1 public",
        "torch 2.9.0+cpu vendor",
        "torchvision 0.24.0+cpu vendor",
        "vision 1 public",
    ]


def test_builds_get_the_vendors_torch(indexes):
    code = "import torch, torch_musa; SEEN = torch.ORIGIN"
    indexes.public.add_sdist("ext 1", build_requires=["torch"], code=code, static=True)
    write_project(indexes, "ext")
    indexes.run(CONFIGURE)

    run_uv(indexes, "sync")

    assert indexes.evaluate("seen_by_build", "SEEN") == f"{TORCH} vendor"


def test_check_and_diff_find_drift_and_write_nothing(indexes):
    path = write_project(indexes, "torch")
    indexes.run(CONFIGURE)
    written = path.read_bytes()
    assert "matches the rules for musa, SDK 5.2.0" in indexes.run("configure uv").err
    assert indexes.run("configure uv --diff").out == ""
    indexes.write("accelpin.toml", '[denied.mine]\nnames = ["zzz"]\nreason = "no"\n')

    assert indexes.run("configure uv --check", 1).message == (
        "error[stale-settings]: pyproject.toml: uv's settings do not match the rules"
        " for musa, SDK 5.2.0\n"
        "  constraint-dependencies: + zzz==0+denied\n"
        "  hint: run the same command without --check\n"
    )
    assert '"zzz==0+denied"' in indexes.run("configure uv --diff", 1).out
    assert path.read_bytes() == written
    indexes.run("configure uv")
    indexes.write("accelpin.toml", "")
    indexes.run("configure uv")
    assert path.read_bytes() == written


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("explicit = true", "explicit = false"),
        ('triton = { index = "accelpin-musa" }\n', ""),
        ('    "numpy<2",  # accelpin\n', ""),
        ('requires-dist = ["torch-musa"]', "requires-dist = []"),
    ],
)
def test_an_edit_by_hand_is_drift(indexes, old, new):
    path = write_project(indexes, "torch")
    indexes.run(CONFIGURE)
    path.write_text(path.read_text().replace(old, new))

    indexes.run("configure uv --check", 1)
    indexes.run("configure uv")
    indexes.run("configure uv --check")


def test_a_new_build_at_the_vendor_takes_upgrade(indexes):
    write_project(indexes, "torch")
    indexes.run(CONFIGURE)
    indexes.vendor.add("torch 2.9.1.post1+musa5.2.0", "torch-musa 2.9.1.post1+musa5.2.0")
    indexes.vendor.add("torchvision 0.24.1.post1+musa5.2.0")

    indexes.run("configure uv --check")
    indexes.run("configure uv -U")

    assert "torch==2.9.1.post1+musa5.2.0" in uv_table(indexes)["constraint-dependencies"]


def test_overrides_of_the_rules(indexes):
    indexes.public.add("old 1: numpy==1.0 | six | gone")
    write_project(indexes, "old")

    overrides = "--override old:numpy>=1.26 --override old:-gone --override old:torch>=2"
    said = indexes.run(f"{CONFIGURE} {overrides}").err

    assert "uv cannot replace the dependency of old on torch" in said
    run_uv(indexes, "sync")
    assert indexes.origins() == ["numpy 1.26.4 public", "old 1 public", "six 1 public"]


@pytest.mark.parametrize("kind", ["directory", "page"])
def test_a_flat_source(indexes, kind):
    indexes.wheel(TORCH)
    indexes.wheel(PLUGIN)
    write_project(indexes, "torch")
    where = "wheels" if kind == "directory" else f"{indexes.vendor.root}/flat/"

    indexes.run(f"{CONFIGURE} --source musa={where}")

    (index,) = uv_table(indexes)["index"]
    assert (index["url"], index["format"]) == ("./wheels" if kind == "directory" else where, "flat")
    run_uv(indexes, "sync")
    assert indexes.evaluate("torch_musa").startswith(PLUGIN)


def test_a_source_that_fails_changes_nothing(indexes):
    path = write_project(indexes, "torch")
    before = path.read_text()
    indexes.vendor.answer(500)

    indexes.run(CONFIGURE, 3)

    assert path.read_text() == before


def test_no_credentials_are_written(indexes):
    path = write_project(indexes, "torch")
    vendor, public = (
        i.url.replace("://", "://me:hunter2@") for i in (indexes.vendor, indexes.public)
    )

    result = indexes.run(f"{CONFIGURE} --source musa={vendor} -i {public}")

    assert "hunter2" not in path.read_text() + result.err
    assert "UV_INDEX_ACCELPIN_MUSA_PASSWORD" in result.err
    assert uv_table(indexes)["index"][1] == {
        "name": "accelpin-public",
        "url": indexes.public.url,
        "default": True,
    }
    said = indexes.run(f"{CONFIGURE} --source musa={indexes.vendor.url}?token=hunter2", 2).err
    assert "error[credentials]" in said and "hunter2" not in path.read_text() + said


def test_the_projects_own_sources(indexes):
    def project(url):
        more = '[tool.uv.sources]\ntorch = { index = "mine" }\n'
        more += f'[[tool.uv.index]]\nname = "mine"\nurl = "{url}"\nexplicit = true\n'
        write_project(indexes, "torch", more=more)

    project(indexes.public.url)
    assert "error[wrong-source]: pyproject.toml:7" in indexes.run(CONFIGURE, 1).err

    write_project(indexes, "torch", more='[tool.uv.sources]\ntorch = { index = "typo" }\n')
    assert "is 'typo', but no index has that name" in indexes.run(CONFIGURE, 1).err

    project(indexes.vendor.url)
    indexes.run(CONFIGURE)
    assert uv_table(indexes)["sources"]["torch"] == {"index": "mine"}
    run_uv(indexes, "sync")
    assert indexes.origins() == STACK


def test_a_workspace_is_configured_in_its_root(indexes, monkeypatch):
    indexes.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["packages/*"]\n')
    text = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.9"\n'
    text += 'dependencies = ["torch>=2.10"]\n'
    member = indexes.write("packages/a/pyproject.toml", text)
    monkeypatch.chdir(member.parent)

    assert "into ../../pyproject.toml" in indexes.run(CONFIGURE).err

    assert member.read_text() == text
    run_uv(indexes, "sync")
    assert indexes.evaluate("torch_musa") == "torch-musa 2.11.0+musa5.2.0 vendor"
    member.write_text(f'{text}[tool.uv.sources]\ntorch = {{ path = "torch" }}\n')
    assert "a member of a workspace" in indexes.run(CONFIGURE, 1).err


def test_a_python_that_the_vendor_lacks(world):
    world.vendor.add(TORCH, PLUGIN, headers=["Requires-Python: >=3.9"])
    write_project(world, "torch", python=">=3.8")

    assert 'set requires-python to ">=3.9"' in world.run(CONFIGURE).err


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "there is no pyproject.toml"),
        ({"pyproject.toml": "[project"}, "pyproject.toml:1: not valid TOML"),
        ({"pyproject.toml": "[tool.poetry]\n"}, "no [project] table"),
        ({"pyproject.toml": "[project]\n", "uv.toml": ""}, "move its settings"),
        ({"pyproject.toml": "[project]\ndependencies = ['a b']"}, "pyproject.toml:2: cannot read"),
        ({"pyproject.toml": "[project]\n[tool]\nuv = 1"}, ":3: tool.uv must be a table"),
        ({"pyproject.toml": "[project]\n[tool.uv]\nindex = [1]"}, "index.url must be a string"),
        ({"pyproject.toml": "[project]\n[tool.uv.sources]\na = 1"}, "sources.a must be a table"),
        ({"pyproject.toml": "[project]\n[tool.uv]\nenvironments = 1"}, "is not an array"),
    ],
)
def test_a_project_that_cannot_be_configured(indexes, files, says):
    write_tree(indexes.folder, files)

    assert says in indexes.run(CONFIGURE, 2).err


def test_doctor_and_the_guard_point_to_it(indexes):
    def pointers():
        checks = json.loads(indexes.run(f"doctor {MUSA} --format json", None).out)["checks"]
        return [
            any(check["fix"] == "accelpin configure uv" for check in checks),
            "accelpin configure uv" in indexes.run(f"guard on {MUSA}").err,
            "accelpin configure uv" in indexes.run("guard status").err,
        ]

    write_project(indexes, "torch")
    assert pointers() == [False] * 3
    indexes.write("uv.lock", "version = 1\n")
    assert pointers() == [True] * 3
    indexes.run(CONFIGURE)
    assert pointers() == [False] * 3
