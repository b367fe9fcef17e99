import hashlib
import shutil
import subprocess

import pip
import pytest
import tomli
import tomli_w

from tests.support.archives import Package, write_tree
from tests.support.index import Index
from tests.support.world import MUSA, PLUGIN, TORCH

FORMATS = ["pylock.toml", "lock.txt"]
STACK = [f"{TORCH} vendor", f"{PLUGIN} vendor", "triton 3.2.0 vendor"]
ALL = sorted(["app 1.0 public", "numpy 1.26.4 public", "xgboost 3.0 public", *STACK])


@pytest.fixture
def project(musa):
    musa.public.add(
        "app 1.0: torch | triton | numpy", "numpy 1.26.4", "numpy 2.2.0", "triton 3.2.0"
    )
    musa.public.add("xgboost 3.0: nvidia-nccl-cu12")
    musa.write("r.in", "app\nxgboost\n")
    return musa


def lock(world, output="pylock.toml", more="", status=0, on=MUSA):
    return world.run(f"lock {on} -r r.in -o {output} {more}", status)


def load(world, name="pylock.toml"):
    return tomli.loads((world.folder / name).read_text())


def versions(world, name="pylock.toml"):
    return {package["name"]: package.get("version") for package in load(world, name)["packages"]}


def foreign_lock(world, *urls):
    """A lock as another tool would write it."""
    packages = []
    for url in urls:
        filename = url.rpartition("/")[2].replace("%2B", "+")
        file = {**world.public.files, **(world.vendor.files if "vendor" in url else {})}[filename]
        wheels = [{"url": url, "hashes": {"sha256": file.sha256}}]
        packages.append({"name": file.project, "version": filename.split("-")[1], "wheels": wheels})
    document = {"lock-version": "1.0", "created-by": "other", "packages": packages}
    world.write("pylock.toml", tomli_w.dumps(document))


def test_what_a_lock_records(project):
    project.vendor.hashes = False

    result = lock(project)

    document = load(project)
    terms, torch = document["tool"]["accelpin"], document["packages"][2]
    assert (terms["format"], terms["accel"], terms["row"]) == (1, "musa", "musa-5.2.0-torch-2.9.1")
    assert [r["code"] for r in terms["rewrites"]] == ["held-back", "edge-dropped", "companion"]
    assert torch["tool"]["accelpin"] == {"source": "musa", "needed-by": ["app", "torch-musa"]}
    data = project.vendor.files[torch["wheels"][0]["name"]].data
    assert torch["wheels"][0]["hashes"] == {"sha256": hashlib.sha256(data).hexdigest()}
    assert "need --no-deps" in result.err
    assert "need --no-deps" in (project.folder / "pylock.toml").read_text().split("\n")[1]
    assert project.public.asked("file") == []


@pytest.mark.parametrize("tool", ["accelpin", "pip", "uv"])
@pytest.mark.parametrize("output", FORMATS)
def test_every_installer_gets_the_same_files(project, output, tool):
    if (tool, output) == ("pip", "pylock.toml") and pip.__version__ < "26.1":
        pytest.skip("this pip cannot read pylock.toml")
    project.vendor.hashes = False
    lock(project, output)
    del project.environ["ACCELPIN_SOURCE"]  # the lock knows where the source was

    if tool == "accelpin":
        project.install(f"-r {output}", on="")
        assert " @ " not in project.pip("freeze").stdout
        assert project.install(f"-r {output}", on="").added == []
    else:
        done = project.peer(tool, "--no-deps", "-r", output)
        assert done.returncode == 0, done.stderr

    assert project.origins() == ALL


@pytest.mark.parametrize("output", FORMATS)
def test_the_same_bytes_whatever_is_installed_or_released(project, output):
    project.public.add("picky 1.0", "picky 2.0: torch>=3")
    project.write("r.in", "app\nxgboost\npicky")
    lock(project, output)
    first = (project.folder / output).read_bytes()
    project.have("numpy 1.24.0", "torch 2.5.0+musa5.2.0")
    lock(project, output, "-U")
    assert (project.folder / output).read_bytes() == first

    project.public.add("app 2.0", "numpy 2.3.0")
    project.write("r.in", "# a comment\napp\nxgboost\npicky")
    lock(project, output, "--check", on="")
    lock(project, output)

    assert (project.folder / output).read_bytes() == first


def test_upgrading(project):
    lock(project)
    project.public.add("app 1.1: torch | numpy", "xgboost 3.1")
    project.public.add("numpy 1.26.4", yanked="")

    assert "app 1.0 -> 1.1" in lock(project, more="-P App").err
    assert (versions(project)["xgboost"], versions(project)["numpy"]) == ("3.0", "1.26.4")
    assert "triton" not in versions(project)
    assert "did you mean app?" in lock(project, more="-P apq", status=2).err
    project.public.add("numpy 1.26.5")
    lock(project, more="-U")
    assert versions(project)["xgboost"] == "3.1"


def test_a_locked_row_is_kept(project):
    project.vendor.add("torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0")
    lock(project, more="torch==2.11.0")

    lock(project)

    assert versions(project)["torch-musa"] == "2.11.0+musa5.2.0"


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.in", "app", "- xgboost 3.0"),
        ("r.in", "app\nxgboost\nnumpy>2", "numpy 1.26.4 -> 2.2.0"),
        ("accelpin.toml", "[denied.x]\nnames = ['xgboost']", "xgboost is denied"),
        ("accelpin.toml", "[pinned.x]\nnames = ['numpy']\nsource = 'musa'", "from musa"),
    ],
)
def test_a_stale_lock(project, output, name, text, said):
    project.vendor.add("numpy 1.26.4")
    lock(project, output)
    before = (project.folder / output).read_bytes()
    project.write(name, text)

    assert said in lock(project, output, "--check", 1).err
    assert (project.folder / output).read_bytes() == before


def test_a_file_that_changed_under_its_name_is_not_locked_again(project):
    lock(project)
    project.public.add("xgboost 3.0", files={"more.py": ""})

    assert "no longer has the hash" in lock(project, status=3).err
    lock(project, more="-P xgboost")


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("name", ["app", "triton"])
def test_a_changed_byte_is_refused(project, output, name):
    lock(project, output, "--no-cache-dir")
    index = project.vendor if name == "triton" else project.public
    file = next(file for file in index.files.values() if file.project == name)
    file.data = file.data.replace(b"ORIGIN", b"ORIGIM")

    assert "error[hash-mismatch]" in project.install(f"-r {output}", 3).err


def test_another_machine_and_several_platforms(project):
    tag = "cp310-cp310-manylinux2014_aarch64"
    project.vendor.add("torch 2.7.1", "torch-npu 2.7.1.post8", "triton-ascend 3.2.2", tag=tag)
    project.public.add("pyyaml 6", "setuptools 80", "arm 1", tag=tag)
    project.write("r.in", "app\narm; platform_machine == 'aarch64'")
    on = "--accel musa --accel ascend --sdk musa=5.2.0 --sdk ascend=9.1.0"

    project.run(f"lock {on} --platform manylinux_2_28_aarch64 --python-version 3.10 -r r.in")

    assert versions(project, "pylock.musa.toml")["arm"] == "1"
    assert versions(project, "pylock.ascend.toml")["torch-npu"] == "2.7.1.post8"
    project.run("lock --check -r r.in -o pylock.ascend.toml")
    assert "does not fit Python" in project.install("-r pylock.musa.toml", 1).err
    assert (
        "one for each platform"
        in project.run("lock --accel musa --accel ascend --sdk 5.2.0 app", 2).err
    )


def test_no_lock_is_written_if_one_platform_fails(project):
    project.run("lock --accel musa --accel cpu -r r.in", 1)

    assert list(project.folder.glob("pylock*")) == []


@pytest.mark.parametrize(
    ("on", "said"),
    [
        ("--accel cpu", "this lock is for musa, not cpu"),
        ("--sdk 5.1.0", "for SDK 5.2.0, not 5.1.0"),
    ],
)
def test_a_lock_for_another_machine_is_refused(project, on, said):
    lock(project)

    assert said in project.install("-r pylock.toml", 1, on).err


def test_the_stack_comes_with_the_image(project):
    image = ["torch 2.9.1a0+git1", "torch-musa 2.9.1", "triton 3.2.0"]
    project.have(*image, "numpy 1.20.0")
    lock(project, more="--image-stack")
    assert versions(project) == {"app": "1.0", "numpy": "1.26.4", "xgboost": "3.0"}
    assert len(project.run("sync").added) == 3 and project.vendor.log == []

    project.empty()
    project.have("torch 2.9.0", *image[1:])

    assert "expects torch 2.9.1a0+git1 to be installed" in project.run("sync", 1).err


def test_another_tools_cuda_lock_is_refused_before_any_request(project):
    foreign_lock(project, project.public.add("torch 2.9.1"), project.public.add("nvidia-cublas 1"))

    said = project.install("-r pylock.toml", 1).err

    assert (
        "error[wrong-source]: pylock.toml:5: torch 2.9.1 cannot" in said
        and "denied-package" in said
    )
    assert project.public.log == project.vendor.log == []
    assert [f.split()[2] for f in project.check(f"{MUSA} pylock.toml")] == [
        "companion",
        "wrong-source",
        "denied-package",
    ]


def test_cuda_torch_from_the_vendors_mirror_is_refused(project):
    foreign_lock(project, project.vendor.add("torch 2.9.1: nvidia-cublas"))

    assert "it requires nvidia-cublas" in project.install("-r pylock.toml", 1).err
    assert project.vendor.asked("file") == []


def test_another_tools_sound_lock(project):
    foreign_lock(project, project.vendor.add(TORCH), project.public.add("app 1.0"))

    assert "without torch-musa" in project.install("-r pylock.toml").err
    assert project.origins() == ["app 1.0 public", STACK[0]]


def test_an_edited_url_does_not_move_a_pinned_package(project):
    lock(project)
    path = project.folder / "pylock.toml"
    path.write_text(
        path.read_text().replace(
            f"{project.vendor.root}/files/tri", f"{project.public.root}/files/tri"
        )
    )

    assert [f for f in project.check("pylock.toml", 0) if "warning wrong-source" in f]
    project.install("-r pylock.toml")
    assert project.origins() == ALL


def test_a_lock_cannot_loosen_trusted_rules(project):
    project.public.add("cupy 1")
    lock(project, more="--allow cupy cupy")
    project.write("trusted.toml", "")

    project.check("pylock.toml", 0)
    assert [f for f in project.check("--rules trusted.toml pylock.toml") if "denied-package" in f]


def test_a_mirror_of_the_source_serves_the_lock(project, server):
    lock(project)
    mirror = Index(server, "mirror")
    mirror.files = project.vendor.files
    project.vendor.answer(500)

    project.install(f"--source musa={mirror.url} -r pylock.toml")

    assert project.origins() == ALL


def test_the_same_version_from_the_wrong_source_is_replaced(project):
    lock(project)
    project.have("triton 3.2.0", "app 1.0")

    assert "the installed triton 3.2.0 is of unknown origin" in project.run("sync").err
    assert project.origins() == ALL


@pytest.mark.parametrize("installed", ["torch 2.5.0+musa5.2.0", "triton 3.1.0"])
def test_a_lock_does_not_change_the_working_stack(project, installed):
    lock(project)
    project.have(installed)

    assert "error[stack-protected]" in project.install("-r pylock.toml", 1).err
    project.install("--upgrade-stack -r pylock.toml")
    assert project.origins() == ALL


def test_sync_removes_only_what_nothing_needs(project):
    project.write("r.in", "xgboost")
    lock(project)
    project.have(
        f"{TORCH}: sympy[x]", "sympy 1: mpmath; extra == 'x'", "mpmath 1", "mkl 2024", "vllm 1"
    )
    project.have("accelpin 1: httpx", "httpx 1", "stray 1: leaf", "leaf 1", "nvidia-cublas 1")
    project.have("certifi 1: idna", installer="conda")
    project.have("idna 1")

    assert project.run("sync --dry-run").removed == ["leaf==1", "nvidia-cublas==1", "stray==1"]
    project.run("sync")

    left = {origin.split()[0] for origin in project.origins()}
    assert left == {
        "torch",
        "sympy",
        "mpmath",
        "mkl",
        "vllm",
        "accelpin",
        "httpx",
        "certifi",
        "idna",
        "xgboost",
    }
    assert "is not a lock" in project.run("sync r.in", 2).err


def test_sources_folders_and_repositories(project):
    project.public.add_sdist("ext 1.0: numpy<2")
    write_tree(project.folder / "me", Package.parse("me 1.0: ext").project())
    repository = write_tree(project.folder / "repo", Package.parse("far 1.0").project())
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@host.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        subprocess.run([*git, *arguments], check=True)
    wheel = project.wheel("near 1.0").relative_to(project.folder)
    project.write("r.in", f"./me\ngit+file://{repository}\n{wheel}")
    lock(project)
    subprocess.run([*git, "commit", "-qm", "two", "--allow-empty"], check=True)

    lock(project, more="--check")
    project.run("sync")

    kinds = [set(p) & {"sdist", "vcs", "directory", "archive"} for p in load(project)["packages"]]
    assert kinds == [{"sdist"}, {"vcs"}, {"directory"}, {"archive"}, set()]
    assert load(project)["packages"][2]["directory"] == {"path": "me"}
    assert len(project.origins()) == 5 and project.run("sync").added == ["me==1.0 (direct)"]
    assert "error[unlockable]" in lock(project, "lock.txt", status=1).err


@pytest.mark.parametrize("output", FORMATS)
def test_no_credentials(project, output):
    def with_login(url, login):
        return url.replace("://", f"://{login}@")

    project.environ["TOKEN"] = "hunter2"
    project.environ["ACCELPIN_SOURCE"] = f"musa={with_login(project.vendor.url, 'me:hunter2')}"
    one, two = project.public.add("one 1"), project.public.add("two 1")
    lines = [f"-i {with_login(project.public.url, 'hunter2')}", "app", f"one @ {one}?key=hunter22"]
    project.write("r.in", "\n".join([*lines, f"two @ {with_login(two, 'me:${TOKEN}')}"]))

    result = lock(project, output)

    text = (project.folder / output).read_text()
    assert "hunter2" not in text + result.err and "me:${TOKEN}@" in text
    assert "warning[credentials]: the credentials or query in the URL of one" in result.err
    project.install(f"--no-cache-dir -r {output}")
    assert (
        next(
            r for r in reversed(project.public.requests) if "two-1" in r.path
        ).authorization.password
        == "hunter2"
    )


@pytest.mark.parametrize("source", ["-r r.in", "-r pylock.toml"])
def test_a_download_installs_anywhere_with_no_network(project, source):
    project.public.add("tool 1")
    project.public.add_sdist("ext 1.0", build_requires=["tool"])
    project.write("r.in", "app\nxgboost\next")
    lock(project)
    project.run(f"download {MUSA} {source} -d out")
    shutil.move("out", "\u79bb\u7ebf here")
    project.public.log.clear(), project.vendor.log.clear()

    result = project.install("--no-cache-dir -r '\u79bb\u7ebf here/pylock.toml'", on="")

    assert project.origins() == sorted([*ALL, "ext 1.0 built"])
    assert "triton==3.2.0 (musa)" in result.added
    assert project.public.log == project.vendor.log == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("output", FORMATS)
def test_as_windows_saves_it(project, output, encoding):
    lock(project, output)
    project.write(
        output, (project.folder / output).read_text().replace("\n", "\r\n").encode(encoding)
    )

    lock(project, output, "--check")
    assert "triton==3.2.0 (musa)" in project.plan(f"-r {output}", on="").added


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("format = 1", "format = 3", "upgrade accelpin"),
        ('name = "app"', 'name\xa0= "app"', "no-break"),
        ('name = "app"', '<<<<<<< HEAD\nname = "app"', "merge conflict"),
        ('version = "1.0"\nindex', 'version = "1.1"\nindex', "pylock.toml:14: Version in"),
        ('sha256 = "', 'sha256 = "../', "no hash that can be checked"),
        ('accel = "musa"', "accel = 1", "tool.accelpin is damaged"),
    ],
)
def test_a_damaged_lock(project, old, new, said):
    lock(project)
    project.write("pylock.toml", (project.folder / "pylock.toml").read_text().replace(old, new))

    assert said in project.install("-r pylock.toml", 2).err
    lock(project, status=2)
    lock(project, more="-U")


@pytest.mark.parametrize("output", ["r.txt", "inner.txt", "pyproject.toml"])
def test_an_input_is_not_written_over(project, output):
    files = {"r.txt": "-r inner.txt", "inner.txt": "app", "pyproject.toml": "[project]"}
    write_tree(project.folder, files)

    project.run(f"lock {MUSA} -U -r r.txt -o {output}", 2)

    assert (project.folder / output).read_text() == files[output]


@pytest.mark.parametrize("output", FORMATS)
def test_a_lock_that_lost_its_end_or_was_merged_badly(project, output):
    lock(project, output)
    text, mark = (
        (project.folder / output).read_text(),
        "[[packages]]" if "toml" in output else "\nxgb",
    )
    last = text[text.rindex(mark) :].partition("\n[tool.accelpin]")[0]

    for damaged in (text[: text.rindex(mark)], text.replace(last, last * 2)):
        project.write(output, damaged)
        assert project.check(output, 2)[0].endswith("error invalid-lock")
        project.run(f"sync {output}", None)
        assert project.origins() == []


def test_each_platforms_lock_is_found_again(project):
    project.write("accelpin.toml", "accel = ['musa', 'cpu']")
    project.run("lock xgboost")

    project.run("lock --accel cpu numpy")
    project.run("sync --accel cpu")

    assert project.origins() == ["numpy 2.2.0 public"]
    assert project.check("--accel musa pylock.cpu.toml") == [
        "pylock.cpu.toml:None error lock-mismatch"
    ]


def test_a_download_does_not_write_over_the_projects_lock(project):
    lock(project)

    assert "refusing to overwrite" in project.run(f"download {MUSA} numpy -d .", 2).err
    for name in ("numpy", "xgboost"):
        project.run(f"download {MUSA} {name} -d out")
