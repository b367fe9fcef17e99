"""uv's and Poetry's tables with the rules: refusals, the vendor's packages, builds and --fix.

tests/parity compares what the tables mean with the real tools.
"""

import base64
import re
from pathlib import Path

import pytest
import tomli

from tests.support.archives import Package
from tests.support.projects import Projects, local_project
from tests.support.world import MUSA, PLUGIN, TORCH

CUDA_INDEX = "https://host.invalid/whl/cu124"
CUDA_WHEEL = f"{CUDA_INDEX}/torch-2.9.1%2Bcu124-cp311-cp311-linux_x86_64.whl"
UV_CUDA = f"[[tool.uv.index]]\nname = 'cuda'\nurl = '{CUDA_INDEX}'\n"
POETRY_CUDA = f"[[tool.poetry.source]]\nname = 'cuda'\nurl = '{CUDA_INDEX}'\n"
CORP = "[[tool.uv.index]]\nname = 'corp'\nurl = '$corp'\nexplicit = true\n"
SECRET = f"[tool.uv.sources]\nsecret = {{ index = 'corp' }}\n{CORP}"
POETRY = "[tool.poetry.dependencies]\n"
STACK = ["torch==2.9.1+musa5.2.0 (musa)", "torch-musa==2.9.1+musa5.2.0 (musa)"]


@pytest.fixture
def projects(world, server):
    projects = Projects(world, server)
    world.vendor.add(TORCH, PLUGIN)
    return projects


def write(projects, requires, tables=""):
    projects.write(local_project(f"app 1.0: {requires}", tables))


def test_poetry_gives_the_directory_the_bound_and_no_optional_entry(projects):
    text = "mylib = { path = 'mylib' }\nalpha = '^1.2'\nbeta = { version = '*', optional = true }"
    projects.write({"pyproject.toml": POETRY + text, "mylib": local_project("mylib 1.0")})

    projects.world.install("-r pyproject.toml")

    assert projects.world.origins() == ["alpha 1.3 public", "mylib 1.0 built"]
    assert projects.world.public.asked() == ["alpha"]


@pytest.mark.parametrize("arguments", ["-r pyproject.toml", ".", "-e .", "-r r.txt"])
def test_a_source_replaces_the_public_package_even_if_that_is_installed(projects, arguments):
    write(projects, "user | mylib", "[tool.uv.sources]\nmylib = { path = 'libs/mylib' }")
    projects.write({"libs/mylib": local_project("mylib 1.0"), "r.txt": "user\n-e ."})
    projects.world.have("mylib 9.0")

    projects.world.install(arguments)

    assert "mylib 1.0 built" in projects.world.origins()
    assert "mylib" not in projects.world.public.asked()


def test_a_repositorys_sources_are_known_before_any_name_is_guessed(projects):
    projects.write({"r.txt": "needs-inner\nother @ git+$git#subdirectory=other"})
    projects.world.public.add("needs-inner 1: inner")

    assert "inner==1.0 (direct)" in projects.world.plan("-r r.txt").added
    assert "inner" not in projects.world.public.asked()


@pytest.mark.parametrize("date", ["auto", "2021-12-31"])
def test_a_date_sends_no_private_name_to_the_public_index(projects, date):
    write(projects, "user | secret==1.0", SECRET)

    result = projects.world.plan(f"--adapt --as-of {date} -r pyproject.toml")

    assert "secret==1.0 (index:corp)" in result.added
    assert "secret" not in projects.world.public.asked()


def test_the_users_own_path_wins_over_a_projects_source(projects):
    write(projects, "secret", SECRET)
    wheel = projects.world.wheel("secret 5")

    assert "secret==5 (direct)" in projects.world.plan(f". {wheel}").added


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_named_index_that_fails_is_never_replaced(projects, status):
    write(projects, "user | secret", SECRET)
    projects.corp.answer(status)

    projects.world.plan("--adapt -r pyproject.toml", 1 if status == 404 else 3)

    assert "secret" not in projects.world.public.asked()


@pytest.mark.parametrize("kind", ["", "format = 'flat'"])
def test_a_searched_index_that_fails_stops_the_search(projects, kind):
    write(projects, "secret", f"[[tool.uv.index]]\nurl = '$corp'\n{kind}")
    projects.corp.answer(403)

    projects.world.plan("-r pyproject.toml", 3)

    assert projects.world.public.asked() == []


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        (f"[project]\nname = 'app'\ndependencies = ['secret']\n{SECRET}", "UV_INDEX_CORP"),
        (
            f"{POETRY}secret = '*'\n[[tool.poetry.source]]\nname = 'corp'\nurl = '$corp'",
            "POETRY_HTTP_BASIC_CORP",
        ),
    ],
)
def test_credentials_come_from_the_tools_variables_and_reach_no_lock(projects, text, prefix):
    projects.write({"pyproject.toml": text})
    projects.world.environ.update({f"{prefix}_USERNAME": "me", f"{prefix}_PASSWORD": "hunter/22"})

    result = projects.world.run(f"lock {MUSA} -v -r pyproject.toml")

    expected = "Basic " + base64.b64encode(b"me:hunter/22").decode()
    assert {request.headers["Authorization"] for request in projects.corp.requests} == {expected}
    assert "hunter" not in result.err + Path("pylock.toml").read_text()


@pytest.mark.parametrize("lock", ["pylock.toml", "lock.txt"])
def test_a_lock_keeps_the_named_index(projects, lock):
    write(projects, "secret", SECRET)
    projects.world.run(f"lock {MUSA} -r pyproject.toml -o {lock}")

    projects.world.run(f"sync {lock}")

    assert projects.world.origins() == ["secret 2.0 corp"]
    assert projects.world.public.asked() == []


@pytest.mark.parametrize(
    ("requires", "tables"),
    [
        ("torch", f"[tool.uv.sources]\ntorch.index = 'cuda'\n{UV_CUDA}explicit = true"),
        ("torch | alpha", UV_CUDA),
        ("torch | alpha", f"[tool.uv]\nindex-url = '{CUDA_INDEX}'"),
        ("torch | alpha", f"{POETRY}torch.source = 'cuda'\n{POETRY_CUDA}"),
    ],
)
@pytest.mark.parametrize("arguments", ["-r pyproject.toml", "."])
def test_the_rules_decide_the_stacks_source_and_say_so(projects, requires, tables, arguments):
    write(projects, requires, tables)

    result = projects.world.plan(arguments)

    assert result.added[-2:] == STACK
    assert re.search(r"note\[index-ignored\]: pyproject.toml:\d+", result.err)


def test_a_cuda_wheel_as_the_source_of_torch(projects):
    write(projects, "torch", f"[tool.uv.sources]\ntorch.url = '{CUDA_WHEEL}'")

    assert "error[foreign-build]" in projects.world.plan("-r pyproject.toml", 1).err
    assert projects.world.plan("--adapt -r pyproject.toml").added == STACK
    assert "sets its own source for torch" in projects.world.plan(".").err


@pytest.mark.parametrize("arguments", ["-r pyproject.toml", "."])
def test_another_package_from_a_cuda_index_is_not_taken_from_the_public_one(projects, arguments):
    write(projects, "secret | alpha", f"[tool.uv.sources]\nsecret.index = 'cuda'\n{UV_CUDA}")

    assert "from the index cuda, which has CUDA builds" in projects.world.plan(arguments, 1).err
    result = projects.world.plan(f"--adapt {arguments}")

    assert "secret -> skipped" in result.err and "alpha==2.0 (public)" in result.added
    assert "secret" not in projects.world.public.asked()


def test_adapt_loosens_an_override_of_torch(projects):
    projects.world.public.add("trainer 1: torch<2")
    write(projects, "trainer", "[tool.uv]\noverride-dependencies = ['torch==2.4.0+cu124']")

    result = projects.world.plan("--adapt -r pyproject.toml")

    assert result.added[:2] == STACK and "torch==2.4.0+cu124 -> torch==2.9.1" in result.err


def test_an_exclusion_removes_a_denied_dependency_but_no_build_requirement(projects):
    projects.world.public.add_sdist(
        "trainer 1: xformers", build_requires=["gamma"], code="import gamma"
    )
    write(projects, "trainer | xformers", "[tool.uv]\nexclude-dependencies = ['xformers', 'gamma']")

    result = projects.world.install("-r pyproject.toml")

    assert result.added == ["trainer==1 (public)"]
    assert "dropped by rule exclude-dependencies" in result.err
    assert projects.world.check("--accel musa pyproject.toml", 0) == [
        "pyproject.toml:4 note overridden"
    ]


def test_an_installed_version_between_poetrys_alternatives_is_replaced(projects):
    projects.write({"pyproject.toml": f"{POETRY}beta = '^1 || ^3'"})
    projects.world.have("beta 2.0")

    assert projects.world.plan("-r pyproject.toml").added == ["beta==3.0 (public)"]


@pytest.mark.parametrize(
    ("tables", "seen"),
    [
        ("[tool.uv]\nbuild-constraint-dependencies = ['gamma<2']", "1.0 None"),
        ("[tool.poetry.build-constraints]\nbuilt.gamma = '^1'", "1.0 None"),
        ("[tool.uv.extra-build-dependencies]\nbuilt = ['gamma<2']", "1.0 None"),
        ("[tool.uv.extra-build-dependencies]\nalpha = ['gamma<2']", "2.0 None"),
        ("[tool.uv]\nconfig-settings-package.built.key = 'value'", "2.0 {'key': 'value'}"),
        ("[tool.uv]\nno-build-isolation-package = ['built']", "0.5 None"),
        ("[tool.uv]\nno-build-isolation-package = ['alpha']", "2.0 None"),
    ],
)
def test_build_settings(projects, tables, seen):
    code = "import gamma; SEEN = lambda settings: f'{gamma.ORIGIN.split()[1]} {settings or None}'"
    projects.world.public.add_sdist("built 1", build_requires=["gamma"], code=code)
    projects.world.have("gamma 0.5")
    write(projects, "built", tables)

    projects.world.install("-r pyproject.toml")

    assert projects.world.evaluate("seen_by_build", "SEEN") == seen


def test_build_variables_must_be_in_the_environment(projects):
    projects.world.public.add_sdist("built 1")
    write(projects, "built", "[tool.uv.extra-build-variables]\nbuilt.FAST = '1'")

    assert (
        "does not set FAST for the build of built"
        in projects.world.plan("-r pyproject.toml", 2).err
    )
    projects.world.environ["FAST"] = "1"
    assert projects.world.plan("-r pyproject.toml").added == ["built==1 (public)"]


@pytest.mark.parametrize(
    ("tables", "status", "said"),
    [
        ("[tool.uv]\nresolution = 'lowest'", 2, 'does not support resolution = "lowest"'),
        (
            "[tool.uv]\noverride-dependencies = [{ package.name = 'a', dependencies = ['b'] }]",
            2,
            "does not support an override for one package's dependencies",
        ),
        ("[tool.uv]\nenvironments = [\"os_name == 'nt'\"]", 1, "is only for os_name == 'nt'"),
        ("[tool.uv]\nexclude-newer = 'soon'", 2, "exclude-newer is not a date"),
        ("[tool.uv]\nindex = 3", 2, "tool.uv.index must be a list"),
        ("[tool.uv.sources]\nsecret = { git = '$git', lfs = true }", 1, "lfs in a git source"),
        ("[tool.uv.sources]\nsecret = { index = 'typo' }", 1, "no [[tool.uv.index]] has that name"),
        ("[tool.uv.sources]\nsecret = { workspace = true }", 1, "has no member secret"),
        ("[tool.uv.sources]\nsecret = { pth = 'x' }", 1, "a source has git or url or path"),
        ("[tool.uv.sources]\nsecret = 'x'", 1, "tool.uv.sources.secret must be a list"),
        (f"{POETRY}secret = {{ source = 'typo' }}", 1, "no [[tool.poetry.source]] has that name"),
        (
            f"{POETRY}secret = {{ hg = 'x' }}",
            2,
            "does not support tool.poetry.dependencies.secret.hg",
        ),
        (f"{POETRY}secret = 'newest'", 2, "'newest', which is not a usable constraint"),
    ],
)
@pytest.mark.parametrize("arguments", ["-r pyproject.toml", "."])
def test_what_cannot_be_honoured_is_refused_on_its_line(projects, tables, status, said, arguments):
    write(projects, "secret", tables)

    result = projects.world.plan(arguments, status)

    assert said in result.err and "pyproject.toml:6" in result.err
    assert result.err.count("error[") == 1
    assert projects.world.public.asked() == []


def test_a_source_that_cannot_be_used_matters_only_if_it_is_needed(projects):
    tables = "[project.optional-dependencies]\nx = ['secret']\n[tool.uv.sources]\nsecret.hg = 'x'"
    write(projects, "alpha", tables)

    assert projects.world.plan("-r pyproject.toml").added == ["alpha==2.0 (public)"]
    assert projects.world.check("pyproject.toml") == ["pyproject.toml:8 error invalid-option"]


def test_a_member_without_a_source_is_not_a_public_package(projects):
    write(projects, "member", "[tool.uv.workspace]\nmembers = ['member']")
    projects.write({"member": local_project("member 1.0")})

    assert "member = { workspace = true }" in projects.world.plan("-r pyproject.toml", 1).err
    assert projects.world.public.asked() == []


def test_an_unknown_setting_of_uv_is_a_warning(projects):
    write(projects, "alpha", "[tool.uv]\nnew-setting = 1")

    assert "does not know tool.uv.new-setting" in projects.world.plan("-r pyproject.toml").err


def test_pdms_sources_are_a_warning(projects):
    write(projects, "alpha", "[[tool.pdm.source]]\nname = 'corp'\nurl = '$corp'")

    assert "PDM's sources are not used" in projects.world.plan("-r pyproject.toml").err


def test_a_scripts_own_sources(projects):
    block = "".join(f"# {line}\n" for line in f"dependencies = ['secret']\n{SECRET}".splitlines())
    projects.write({"run.py": f"# /// script\n{block}# ///\n"})

    result = projects.world.plan("--requirements-from-script run.py")

    assert result.added == ["secret==2.0 (index:corp)"]


def test_conflicting_extras_are_refused(projects):
    tables = "[project.optional-dependencies]\na = []\nb = []\n"
    write(projects, "", tables + "[tool.uv]\nconflicts = [[{ extra = 'a' }, { extra = 'b' }]]")

    for arguments in ("-r pyproject.toml --extra a --extra b", ".[a,b]"):
        assert "the extra a and the extra b conflict" in projects.world.plan(arguments, 2).err


@pytest.mark.parametrize(("python", "status"), [("^3.8", 0), ("~2.7 || >=3.8", 0), ("~3.7", 1)])
def test_poetrys_python(projects, python, status):
    projects.write({"pyproject.toml": f"{POETRY}python = '{python}'\nalpha = '*'"})

    assert ("requires Python" in projects.world.plan("-r pyproject.toml", status).err) == bool(
        status
    )


def test_an_extra_under_a_marker_and_groups_in_a_cycle(projects):
    tables = """
    [project.optional-dependencies]
    gpu = ['cupy']
    all = ["app[gpu]; sys_platform == 'win32'", 'alpha']
    [dependency-groups]
    a = [{ include-group = 'b' }]
    b = [{ include-group = 'a' }]
    """
    write(projects, "", tables)

    assert projects.world.plan("-r pyproject.toml --extra all").added == ["alpha==2.0 (public)"]
    assert "error[include-cycle]" in projects.world.plan("--group a", 2).err


def test_check_follows_sources_and_sends_no_private_name(projects):
    write(projects, "user | mylib", "[tool.uv.sources]\nmylib.path = 'mylib'")
    projects.write({"mylib": local_project("mylib 1.0: secret | pycuda", SECRET)})

    assert projects.world.check("pyproject.toml") == ["mylib/pyproject.toml:4 error denied-package"]
    projects.world.check("--accel musa --resolve pyproject.toml")
    assert projects.world.public.asked() == ["user"]


SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
}
UV_BEFORE = f"""\
[project]
name = "app"
dependencies = [
    "torch==2.9.1",  # the same as in CI
    "xformers",
]
[tool.uv]
override-dependencies = ["torchvision==0.24.1+cu124"]

[tool.uv.sources]
torch = [
    {{ index = "cuda", marker = "sys_platform == 'linux'" }},  # servers
    {{ index = "windows", marker = "sys_platform == 'win32'" }},
]
xformers.index = "cuda"

[[tool.uv.index]]  # for torch
name = "cuda"
url = "{CUDA_INDEX}"
explicit = true

[[tool.uv.index]]
name = "windows"
url = "{CUDA_INDEX}/windows"
explicit = true
"""
UV_AFTER = f"""\
[project]
name = "app"
dependencies = [
    "torch==2.9.1",  # the same as in CI
    # "xformers",  # accelpin: WHY
]
[tool.uv]
override-dependencies = ["torchvision==0.24.1"]

[tool.uv.sources]
torch = [
    # {{ index = "cuda", marker = "sys_platform == 'linux'" }},  # servers  # accelpin: WHY
    {{ index = "windows", marker = "sys_platform == 'win32'" }},
]
# xformers.index = "cuda"  # accelpin: WHY

# [[tool.uv.index]]  # for torch  # accelpin: WHY
# name = "cuda"
# url = "{CUDA_INDEX}"
# explicit = true

[[tool.uv.index]]
name = "windows"
url = "{CUDA_INDEX}/windows"
explicit = true
"""
POETRY_BEFORE = f"""\
[tool.poetry.dependencies]
python = "^3.9"
torch = {{ version = "2.1.0+cu124", source = "cuda" }}  # keep in step with CI
faiss-gpu = {{ version = '^1.7', optional = true }}
xformers = {{ version = "^0.0.22", optional = true }}
numpy = "^1.26"

[tool.poetry.group.dev.dependencies.cupy]
version = "*"

[tool.poetry.extras]
fast = ["faiss-gpu", "xformers"]

[[tool.poetry.source]]
name = "cuda"
url = "{CUDA_INDEX}"
"""
POETRY_AFTER = f"""\
[tool.poetry.dependencies]
python = "^3.9"
torch = {{ version = "2.9.1" }}  # keep in step with CI
faiss-cpu = {{ version = '*', optional = true }}
# xformers = {{ version = "^0.0.22", optional = true }}  # accelpin: WHY
numpy = "^1.26"

# [tool.poetry.group.dev.dependencies.cupy]  # accelpin: WHY
# version = "*"

[tool.poetry.extras]
fast = ["faiss-cpu"]

# [[tool.poetry.source]]  # accelpin: WHY
# name = "cuda"
# url = "{CUDA_INDEX}"
"""


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("before", "after"),
    [(UV_BEFORE, UV_AFTER), (POETRY_BEFORE, POETRY_AFTER)],
    ids=["uv", "poetry"],
)
def test_fix_keeps_comments_and_layout(world, save, before, after):
    path = world.write("pyproject.toml", save(before))
    assert any("error foreign-index" in line for line in world.check(f"{MUSA} pyproject.toml"))

    world.run(f"check {MUSA} --fix pyproject.toml")

    assert re.sub(rb"accelpin: [^\r\n]*", b"accelpin: WHY", path.read_bytes()) == save(after)


PROJECT = "[project]\nname = 'app'\ndependencies = ['torch']\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{PROJECT}[tool.uv.sources]\ntorch = {{ url = '{CUDA_WHEEL}' }}",
        f"{PROJECT}[tool.uv.sources.torch]\nindex = 'cuda'\n{UV_CUDA}",
        f"{PROJECT}[[tool.uv.sources.torch]]\nindex = 'cuda'\n{UV_CUDA}",
        f"{PROJECT}[tool.uv]\nsources = {{ torch = [{{ index = 'cuda' }}] }}\n{UV_CUDA}",
        f"{PROJECT}[tool.uv]\nindex = [{{ url = '{CUDA_INDEX}' }}, {{ url = '{CUDA_INDEX}/b' }}]",
        f"{PROJECT}[tool.uv]\nextra-index-url = ['{CUDA_INDEX}']",
        f"{PROJECT}[tool.uv.pip]\nindex-url = '{CUDA_INDEX}'",
        f"{PROJECT}{POETRY}torch = {{ source = 'cuda' }}\n{POETRY_CUDA}",
        f"{POETRY}torch = {{ source = 'cuda' }}\n{POETRY_CUDA}",
        f"{POETRY}torch = {{ url = '{CUDA_WHEEL}' }}",
        f"{POETRY}torch = [{{ url = '{CUDA_WHEEL}', platform = 'linux' }}]",
        f"[tool.poetry.dependencies.torch]\nversion = '^2'\nsource = 'cuda'\n{POETRY_CUDA}",
    ],
)
def test_fix_leaves_torch_but_nothing_of_cuda(world, text):
    path = world.write("pyproject.toml", text)
    world.check(f"{MUSA} pyproject.toml")

    world.run(f"check {MUSA} --fix --strict pyproject.toml")

    left = str(tomli.loads(path.read_text()))
    assert "torch" in left and "cu124" not in left and "cuda" not in left


def test_fix_edits_uv_toml(world):
    world.write("pyproject.toml", PROJECT)
    path = world.write("uv.toml", f"[[index]]\nurl = '{CUDA_INDEX}'\n")

    world.run(f"check {MUSA} --fix --strict pyproject.toml")

    assert tomli.loads(path.read_text()) == {}


def test_fix_does_not_move_a_private_name_to_the_public_index(world):
    text = (
        f"{PROJECT.replace('torch', 'secret')}[tool.uv.sources]\nsecret.index = 'cuda'\n{UV_CUDA}"
    )
    path = world.write("pyproject.toml", text)

    assert "edit the file by hand" in world.run(f"check {MUSA} --fix pyproject.toml", 1).out
    assert path.read_text() == text


def test_a_wheel_that_is_named_by_a_source_is_inspected(projects):
    name, data = Package.parse("mylib 1.0: pycuda").wheel()
    write(projects, "mylib", f"[tool.uv.sources]\nmylib.path = '{name}'")
    projects.write({name: data})

    assert projects.world.check("--accel musa pyproject.toml") == [
        "pyproject.toml:4 error denied-dependency"
    ]


def test_fix_removes_a_source_that_nothing_uses_with_its_index(world):
    sources = "[tool.uv.sources]\ntorch.index = 'cuda'\ntorchvision = [{ index = 'cuda' }]\n"
    path = world.write("pyproject.toml", f"{PROJECT}{sources}{UV_CUDA}explicit = true\n")

    world.run(f"check {MUSA} --fix --strict pyproject.toml")

    assert tomli.loads(path.read_text())["tool"]["uv"] == {"sources": {}}


def test_fix_uses_poetrys_entry_for_a_replacement(world):
    entry = "{ version = '>=1.17', optional = true }"
    text = f"{POETRY}onnxruntime = {entry}\nonnxruntime-gpu = {entry}\n[tool.poetry.extras]\n"
    text += "gpu = ['onnxruntime-gpu']\nall = ['onnxruntime', 'onnxruntime-gpu']\n"
    path = world.write("pyproject.toml", text)

    world.run(f"check {MUSA} --fix --strict pyproject.toml")

    assert tomli.loads(path.read_text())["tool"]["poetry"] == {
        "dependencies": {"onnxruntime": {"version": ">=1.17", "optional": True}},
        "extras": {"gpu": ["onnxruntime"], "all": ["onnxruntime"]},
    }


def test_fix_does_not_make_a_dependency_of_poetry_optional(world):
    text = f"{POETRY}onnxruntime = {{ version = '*', optional = true }}\nonnxruntime-gpu = '*'\n"
    path = world.write("pyproject.toml", text)

    assert "edit the file by hand" in world.run(f"check {MUSA} --fix pyproject.toml", 1).out
    assert path.read_text() == text


def test_a_poetry_project_without_a_package_says_how_to_go_on(projects):
    projects.add_poetry_core()
    text = f"[tool.poetry]\nname = 'app'\nversion = '1'\n{POETRY}beta = '*'\n[build-system]\n"
    text += "requires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n"
    projects.write({"pyproject.toml": text})

    assert "install -r pyproject.toml" in projects.world.install("-e .", 3).err
    assert projects.planned("install -r pyproject.toml") == {"beta": "3.0 public"}


@pytest.mark.parametrize("arguments", ["-r requirements.txt", "beta -c pyproject.toml"])
def test_a_project_file_cannot_be_included(projects, arguments):
    write(projects, "beta")
    projects.write({"requirements.txt": "-r pyproject.toml"})

    refusal = projects.world.plan(arguments, 2).err

    assert refusal.count("error[") == 1 and "pass -r pyproject.toml on the command" in refusal
