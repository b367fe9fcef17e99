"""uv.lock, poetry.lock and multi-use pylock.toml with the rules: check, refusals and --adapt."""

import json
import re
from pathlib import Path

import pytest

from tests.support.archives import Package
from tests.support.index import Index
from tests.support.projects import Projects, local_project, needs_poetry
from tests.support.world import MUSA, PLUGIN, TORCH

NVIDIA = ("nvidia-cublas", "nvidia-cudnn", "nvidia-nccl")
CUDA_TORCH = f"torch 2.8.0: sympy | cuda-helper | triton==3.5.1 | {' | '.join(NVIDIA)}"
PYPROJECT = """
[project]
name = 'app'
version = '1.0'
requires-python = '>=3.9'
dependencies = ['torch>=2.5', 'beta', 'secret', 'trainer']
optional-dependencies.fast = ['xformers']
[tool.uv]
sources.secret.index = 'corp'
index = [{ name = 'corp', url = '$corp', explicit = true }]
[tool.poetry]
package-mode = false
dependencies.secret.source = 'corp'
source = [
    { name = 'public', url = '$public' },
    { name = 'corp', url = '$corp', priority = 'explicit' },
]
"""
ADAPTED = {
    "beta": "3.0 public",
    "secret": "2.0 corp",
    "sympy": "1 public",
    "torch": "2.9.1+musa5.2.0 vendor",
    "torch-musa": "2.9.1+musa5.2.0 vendor",
    "trainer": "2 public",
}
LOCKS = ["uv.lock", "pylock.toml", pytest.param("poetry.lock", marks=needs_poetry)]


@pytest.fixture
def projects(world, server):
    world.vendor.add(f"{TORCH}: sympy", PLUGIN, "triton 3.2.0")
    return Projects(world, server)


def lock_for_cuda(projects, name):
    """Lock with the real tool. Afterwards, newer versions come out."""
    public = projects.world.public
    public.add(CUDA_TORCH, "sympy 1", "cuda-helper 1", "triton 3.5.1", "trainer 1: torch<2.9")
    public.add("xformers 1: omega", *(f"{package} 1" for package in NVIDIA))
    projects.write({"pyproject.toml": PYPROJECT})
    if name == "poetry.lock":
        projects.poetry("lock")
    else:
        projects.uv("export", "-o", "pylock.toml") if name == "pylock.toml" else projects.uv("lock")
    public.add("beta 5.0", "sympy 2", "trainer 2: torch", "trainer 3: torch")
    projects.corp.add("secret 3.0")
    public.log.clear()


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_for_cuda(projects, name):
    lock_for_cuda(projects, name)
    world = projects.world

    refusal = world.install(f"-r {name}", 1).err
    assert "3 packages are denied" in refusal and "--adapt fits the lock" in refusal
    assert world.public.log == []

    planned = projects.planned(f"install --adapt -r {name}")
    if name == "pylock.toml":  # it does not say which package needs which
        assert planned.pop("cuda-helper") and planned.pop("triton") == "3.2.0 vendor"
    else:
        assert "cuda-helper" in projects.message
    assert planned == ADAPTED
    assert "torch==2.8.0 -> torch==2.9.1" in projects.message
    assert "trainer==1 -> trainer==2" in projects.message
    assert not {"secret", "torch", *NVIDIA} & set(world.public.asked())

    world.run(f"lock {MUSA} --adapt -r {name}")
    world.run(f"sync {MUSA}")
    assert {f"{package} {place}" for package, place in ADAPTED.items()} <= set(world.origins())
    world.run(f"lock {MUSA} --check -r {name}")

    world.run(f"download {MUSA} --adapt -r {name} -d bundle")
    world.empty()
    world.install("--offline -r bundle/pylock.toml")
    assert "secret 2.0 corp" in world.origins()


@pytest.mark.parametrize("name", ["uv.lock", LOCKS[2]])
def test_check_names_every_package_and_its_extra(projects, name):
    lock_for_cuda(projects, name)
    world = projects.world

    findings = json.loads(world.run(f"check {MUSA} --format json {name}", 1).out)["findings"]
    text = world.run(f"check {MUSA}", 1).out

    errors = {f["package"]: f for f in findings if f["severity"] == "error"}
    assert set(errors) == {*NVIDIA, "torch", "triton", "xformers"}
    lines = Path(name).read_text().split("\n")
    assert all(lines[f["line"] - 1] == f'name = "{package}"' for package, f in errors.items())
    assert text.count("3 packages are denied") == 1 and "only the extra fast would" in text
    assert "xformers==1 -> skipped" in world.plan(f"--adapt -r {name} --extra fast").err


@pytest.mark.parametrize("name", LOCKS)
def test_as_people_save_it(projects, name):
    lock_for_cuda(projects, name)
    world = projects.world
    data = Path(name).read_bytes()

    def results():
        return world.check(f"{MUSA} {name}"), world.plan(f"--adapt -r {name}").out

    expected = results()
    for variant in (b"\xef\xbb\xbf" + data, data.replace(b"\n", b"\r\n")):
        Path(name).write_bytes(variant)
        assert results() == expected

    damaged = [data[: data.rindex(b"sha256") + 9], data.replace(b'name = "beta"', b"name = 7")]
    if name != "pylock.toml":  # nothing in it shows that its last packages are missing
        damaged += [data[: data.rindex(b"[[package]]")], b""]
    for variant in damaged:
        Path(name).write_bytes(variant)
        (finding,) = world.check(f"{MUSA} {name}", 2)
        assert finding.endswith(" error invalid-lock") and ":None" not in finding
        assert world.run(f"sync {MUSA} {name}", 2).err.count("error[") == 1


def test_the_requirements_that_uv_exports(projects):
    lock_for_cuda(projects, "uv.lock")
    projects.uv("export", "--no-emit-package", "secret", "-o", "requirements.txt")

    planned = projects.planned("install --adapt -r requirements.txt")

    assert planned["torch"] == ADAPTED["torch"] and not planned.keys() & set(NVIDIA)
    assert (planned["beta"], planned["sympy"]) == ("3.0 public", "1 public")


def test_the_installed_stack_stays(projects):
    lock_for_cuda(projects, "uv.lock")
    projects.world.have("torch 2.7.1+musa5.2.0: sympy", "torch-musa 2.7.1+musa5.2.0", "sympy 2")

    result = projects.world.run(f"sync {MUSA} --adapt")

    assert result.added == [
        "beta==3.0 (public)",
        "secret==2.0 (index:corp)",
        "sympy==1 (public)",
        "trainer==1 (public)",
    ]
    assert projects.world.run(f"sync {MUSA} --adapt").added == []


def test_no_version_moves_below_what_the_project_requires(projects):
    lock_for_cuda(projects, "uv.lock")
    projects.world.have("torch 2.1.0+musa5.2.0", "torch-musa 2.1.0+musa5.2.0")

    assert "torch>=2.5" in projects.world.plan("--adapt -r uv.lock", 1).err


def test_adapt_does_not_accept_another_file_of_a_locked_version(projects):
    lock_for_cuda(projects, "uv.lock")
    projects.world.public.add("beta 3.0", files={"beta/changed.py": ""})

    assert "hash" in projects.world.plan("--adapt -r uv.lock", 1).err


def test_copies_on_a_cuda_index_come_from_the_public_one(projects):
    projects.write(local_project("app 1.0: beta"))
    projects.uv("lock")
    lock = (
        Path("uv.lock")
        .read_text()
        .replace(projects.world.public.root, "https://host.invalid/whl/cu124")
    )
    Path("uv.lock").write_text(lock)

    assert projects.planned("sync --adapt")["beta"] == "3.0 public"
    assert "the lock's index is another platform's" in projects.message


def test_accelpins_own_lock_for_another_platform(projects):
    world = projects.world
    world.vendor.add("torch 2.9.1+cpu: sympy | gamma")
    world.public.add("sympy 1")
    world.run("lock --accel cpu torch beta")
    world.public.add("beta 5.0", "sympy 2")

    assert "this lock is for cpu" in world.plan("-r pylock.toml", 1).err
    assert sorted(projects.planned("sync --adapt").items()) == [
        (name, ADAPTED[name]) for name in ("beta", "sympy", "torch", "torch-musa")
    ]


def test_adapt_resolves_what_the_project_has_changed_since(projects):
    projects.write(local_project("app 1.0: alpha | beta<2"))
    projects.uv("lock")
    projects.world.public.add("alpha 3.0")
    projects.write(local_project("app 1.0: alpha | beta>=2 | gamma"))

    assert "requires beta>=2, gamma, which it lacks" in projects.world.plan("-r uv.lock", 1).err
    assert projects.planned("sync --adapt --no-install-project") == {
        "alpha": "2.0 public",
        "beta": "3.0 public",
        "gamma": "2.0 public",
    }
    assert projects.message.count("warning[stale-lock]") == 2


BOTH_TOOLS = """
[project]
name = 'app'
version = '1.0'
requires-python = '>=3.9'
dependencies = ['mylib', 'secret']
optional-dependencies.more = ['gamma']
[dependency-groups]
dev = ['alpha']
[tool.uv]
index = [{ name = 'corp', url = '$corp', explicit = true }]
# uv
[tool.poetry]
package-mode = false
source = [
    { name = 'public', url = '$public' },
    { name = 'corp', url = '$corp', priority = 'explicit' },
]
# poetry
"""
TOOLS = ["uv", pytest.param("poetry", marks=needs_poetry)]
LOCKED = {"alpha": "2.0 public", "mylib": "9.0 public", "secret": "9.0 public"}


def lock_with(projects, tool, text):
    projects.write({"pyproject.toml": text, "mylib": local_project("mylib 1.0")})
    getattr(projects, tool)("lock")


@pytest.mark.parametrize("tool", TOOLS)
def test_a_lock_does_not_hide_what_the_project_has_changed_since(projects, tool):
    lock_with(projects, tool, BOTH_TOOLS)
    sources = {
        "uv": "sources.mylib.path = 'mylib'\nsources.secret.index = 'corp'",
        "poetry": "dependencies.mylib.path = 'mylib'\ndependencies.secret.source = 'corp'",
    }
    changes = [
        (f"# {tool}", sources[tool], {"mylib": "1.0 /app/mylib", "secret": "2.0 corp"}),
        ("'secret']", "'secret', 'gamma']", {"gamma": "2.0 public"}),
        ("['alpha']", "['alpha<2', 'delta']", {"alpha": "1.3 public", "delta": "2.0 public"}),
    ]
    for old, new, changed in changes:
        projects.write({"pyproject.toml": BOTH_TOOLS.replace(old, new)})

        refusal = projects.world.plan(f"-r {tool}.lock", 1).err

        assert "error[stale-lock]" in refusal and all(name in refusal for name in changed)
        assert projects.planned("sync --adapt") == {**LOCKED, **changed}
        assert projects.message.count("warning[stale-lock]") == len(changed)
        assert "mylib" not in changed or not {*changed} & set(projects.world.public.asked())


@pytest.mark.parametrize("tool", TOOLS)
def test_a_lock_is_not_compared_with_the_other_tools_tables(projects, tool):
    other = {
        "uv": ("# poetry", "dependencies.mylib.path = 'mylib'\ndev-dependencies.beta = '*'"),
        "poetry": ("# uv", "sources.mylib.path = 'mylib'\ndev-dependencies = ['beta']"),
    }
    lock_with(projects, tool, BOTH_TOOLS.replace(*other[tool]))

    assert projects.planned("sync") == LOCKED


def test_a_lock_has_another_revision_than_the_project(projects):
    def write(revision):
        sources = f"[tool.uv.sources]\nrepo = {{ git = '$git', {revision} }}"
        projects.write(local_project("app 1.0: repo", sources))

    write("tag = 'v1'")
    projects.uv("lock")
    assert projects.planned("sync --no-install-project")["repo"].startswith("1.0 ")

    write("branch = 'next'")

    assert "requires repo from the source at" in projects.world.plan("-r uv.lock", 1).err


@pytest.mark.parametrize(("deleted", "nearest"), [("1.2.3", "1.2.9"), ("2.0", "1.3")])
def test_adapt_moves_a_locked_version_that_its_index_has_deleted(projects, deleted, nearest):
    projects.write(local_project(f"app 1.0: alpha<={deleted}"))
    projects.uv("lock")
    projects.write(local_project("app 1.0: alpha"))
    del projects.world.public.files[f"alpha-{deleted}-py3-none-any.whl"]

    assert projects.planned("sync --adapt --no-install-project") == {"alpha": f"{nearest} public"}
    assert f"its index no longer has alpha {deleted}" in projects.message


def test_adapt_moves_a_locked_version_that_has_no_file_for_the_target(projects):
    package = Package.parse("beta 3.1")
    name, data = package.wheel()
    projects.world.public.put("beta", name.replace("any", "win_amd64"), data, package.metadata())
    projects.write(local_project("app 1.0: beta"))
    projects.uv("lock")

    assert "hint: pass --adapt" in projects.world.plan("-r uv.lock", 1).err
    assert projects.planned("sync --adapt --no-install-project") == {"beta": "3.0 public"}


def test_adapt_moves_a_locked_version_that_the_installed_stack_rejects(projects):
    lock_for_cuda(projects, "uv.lock")
    projects.world.public.add("sympy 3")
    projects.world.have("torch 2.7.1+musa5.2.0: sympy>=2", "torch-musa 2.7.1+musa5.2.0")

    assert projects.planned("sync --adapt")["sympy"] == "2 public"
    assert "sympy==1 -> sympy==2" in projects.message and "ignored" not in projects.message


def test_the_hint_of_check_gets_a_lock_past_the_gate(projects):
    lock_for_cuda(projects, "uv.lock")
    world = projects.world
    world.write("accelpin.toml", "exclude-extras = ['fast']")

    hints = re.findall("hint: (.*)", world.run(f"check {MUSA}", 1).out)
    ((command, option),) = {
        re.search("`accelpin (.*?)`.* (--exclude [^;]+)", h).groups() for h in hints
    }

    world.run(f"{command} --sdk 5.2.0")
    world.run(f"check {MUSA} {option}")


def test_a_lock_for_another_python_can_be_resolved_anew(projects):
    projects.write(local_project("app 1.0: beta"))
    projects.uv("lock")
    projects.write(local_project("app 1.0: beta", "requires-python = '<3'"))
    lock = Path("uv.lock")
    lock.write_text(re.sub("requires-python = .*", "requires-python = '<3'", lock.read_text()))

    arguments = re.search("resolve anew with (.*)", projects.world.plan("-r uv.lock", 1).err)[1]

    assert projects.planned(f"install {arguments}") == {"beta": "3.0 public"}


def test_a_lock_converts_without_adapt(projects):
    projects.write(local_project("app 1.0: beta"))
    projects.uv("lock")
    projects.world.public.add("beta 5.0")

    projects.world.run(f"lock {MUSA} -r uv.lock")

    assert projects.planned("sync pylock.toml") == {"app": "1.0 -e /app", "beta": "3.0 public"}


def test_refusals_of_a_uv_lock(projects):
    tables = "[project.optional-dependencies]\na = ['beta<2']\nb = ['beta>2']\n"
    tables += "[tool.uv]\nconflicts = [[{ extra = 'a' }, { extra = 'b' }]]"
    projects.write(local_project("app 1.0", tables))
    projects.uv("lock")
    lock = Path("uv.lock").read_text()

    def refusal(arguments, status):
        return projects.world.run(f"sync {MUSA} {arguments}", status).err

    assert "the extra a and the extra b conflict" in refusal("--extra a --extra b", 2)
    assert "has no extra named 'c'" in refusal("--extra c", 2)
    assert "has no group named 'c'" in refusal("--group c", 2)
    Path("poetry.lock").write_text("")
    assert "both uv.lock and poetry.lock" in refusal("", 2)
    Path("uv.lock").write_text(
        lock.replace('requires-python = ">=3.', 'requires-python = ">=3.20, >=3.')
    )
    assert "it requires Python >=3.20" in refusal("uv.lock", 1)
    assert projects.world.check("uv.lock", 0) == []
    Path("uv.lock").write_text(lock.replace("version = 1", "version = 2", 1))
    assert "upgrade accelpin" in refusal("uv.lock", 2)
    Path("uv.lock").write_text(lock + "#" * 50_000_000)
    assert "larger than 50 MB" in refusal("uv.lock", 2)


def multi_use_lock(world, **markers):
    """Write a lock as PDM does: the dependencies are a default group."""
    text = "lock-version = '1.0'\ncreated-by = 'other'\nextras = ['viz', 'gpu']\n"
    text += "dependency-groups = ['default', 'test']\ndefault-groups = ['default']\n"
    for name, marker in markers.items():
        url = world.public.add(f"{name} 1")
        sha256 = world.public.files[url.rpartition("/")[2]].sha256
        text += f"[[packages]]\nname = '{name.replace('_', '-')}'\nversion = '1'\n"
        text += f"marker = '{marker}'\nwheels = [{{ url = '{url}', hashes.sha256 = '{sha256}' }}]\n"
    world.write("pylock.toml", text)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sync", "base"),
        ("sync --extra viz", "base plot"),
        ("sync --adapt --extra viz --extra gpu", "base both plot"),
        ("install -r pylock.toml --extra VIZ --group test", "base plot runner"),
        ("install -r pylock.toml --group test --no-default-groups", "runner"),
    ],
)
def test_a_multi_use_pylock(world, command, expected):
    multi_use_lock(
        world,
        base='"default" in dependency_groups',
        plot='"viz" in extras',
        runner='"test" in dependency_groups',
        both='"viz" in extras and "gpu" in extras',
        cupy_cuda12x='"gpu" in extras',
    )

    added = world.run(f"{command} {MUSA} --dry-run").added

    assert [line.partition("==")[0] for line in added] == expected.split()
    assert world.public.asked() == []  # the lock does not say that the files are public ones


def test_check_looks_behind_the_extras_of_a_pylock(world):
    both = '"viz" in extras and "gpu" in extras'
    multi_use_lock(world, cupy_cuda12x='"gpu" in extras', pycuda=both)

    text = world.run("check pylock.toml", 1).out
    assert "cupy-cuda12x is denied" in text and "only the extra gpu would install it" in text
    assert "pycuda is denied" in text

    world.write("accelpin.toml", "exclude-extras = ['gpu']")
    assert world.check("pylock.toml", 0) == []


@pytest.mark.parametrize("is_public", [True, False])
def test_a_file_of_an_unknown_index_moves_only_if_the_public_index_has_it(world, server, is_public):
    world.vendor.add(TORCH, PLUGIN)
    world.public.add("trainer 2: torch")
    index = world.public if is_public else Index(server, "private")
    url = index.add("trainer 1: torch<2")
    sha256 = index.files[url.rpartition("/")[2]].sha256
    text = "lock-version = '1.0'\ncreated-by = 'other'\n[[packages]]\nname = 'trainer'\n"
    world.write("pylock.toml", f"{text}wheels = [{{ url = '{url}', hashes.sha256 = '{sha256}' }}]")

    result = world.plan("--adapt -r pylock.toml", 0 if is_public else 1)

    assert ("trainer==2 (public)" in result.added) == is_public


@pytest.mark.parametrize("flag", ["--extra-index", "--extr", "--ext"])
def test_abbreviations_of_extra_index_url_keep_working(world, flag):
    multi_use_lock(world, base='"default" in dependency_groups')

    assert world.run(f"sync {MUSA} --dry-run {flag} {world.vendor.url}").added


@pytest.mark.parametrize("adapt", ["", "--adapt"])
@pytest.mark.parametrize("key", ["url", "path"])
def test_a_wheels_name_wins_over_its_location(world, key, adapt):
    name, data = Package.parse("base 1").wheel()
    url = world.public.put("base", "blob", data)
    world.write("blob", data)
    location = f"{key} = '{url if key == 'url' else 'blob'}'"
    sha256 = world.public.files["blob"].sha256
    text = "lock-version = '1.0'\ncreated-by = 'other'\n[[packages]]\nname = 'base'\n"
    text += f"wheels = [{{ name = '{name}', {location}, hashes.sha256 = '{sha256}' }}]"
    world.write("pylock.toml", text)

    world.install(f"{adapt} -r pylock.toml")

    assert world.origins() == ["base 1 local"]
