"""Source builds obey the same rules."""

import subprocess
from pathlib import Path

import pytest

from tests.support.archives import Package, library, tar, write_tree
from tests.support.world import PLUGIN, TORCH

SEES_TORCH = "import torch; SEEN = torch.ORIGIN"
ASKS_FOR_TORCH = "MORE = ['torch']\ndef SEEN(settings): import torch; return torch.ORIGIN"


def seen(world):
    return world.evaluate("seen_by_build", "SEEN")


@pytest.mark.parametrize(("static", "code"), [(["torch"], SEES_TORCH), ([], ASKS_FOR_TORCH)])
def test_a_build_gets_the_vendors_torch(musa, static, code):
    musa.public.add_sdist("ext 1.0", build_requires=static, code=code)

    assert musa.install("ext").added == ["ext==1.0 (public)"]
    assert seen(musa) == f"{TORCH} vendor"
    assert musa.public.asked() == ["ext"]


def test_a_build_gets_the_row_that_it_will_run_with(musa):
    musa.vendor.add("torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0")
    musa.public.add("lib 1.0: torch>=2.11")
    musa.public.add_sdist("ext 1.0", build_requires=["torch"], code=SEES_TORCH)

    musa.install("ext lib")

    assert seen(musa) == musa.evaluate("torch") == "torch 2.11.0+musa5.2.0 vendor"


def test_a_build_sees_a_torch_that_is_on_no_index(world):
    world.have("torch 2.5.0a0+git12")
    world.public.add_sdist("ext 1.0", build_requires=["torch>=2.5"], code=SEES_TORCH)

    world.install("ext")

    assert seen(world) == "torch 2.5.0a0+git12 image"
    assert world.vendor.log == []


@pytest.mark.parametrize("origin", ["image", "vendor"])
def test_an_undeclared_import_of_the_stack(musa, origin):
    if origin == "image":
        musa.have(TORCH, PLUGIN)
    musa.public.add_sdist("ext 1.0: torch", code=SEES_TORCH)

    musa.install("ext")

    assert seen(musa) == musa.evaluate("torch") == f"{TORCH} {origin}"


def test_no_isolation_in_a_fresh_environment(musa):
    """The build's own pins do not count, and it sees what the request will install."""
    musa.public.add("tool 1", "tool 2", "helper 1")
    code = "import helper, tool, torch; SEEN = tool.ORIGIN + ', ' + torch.ORIGIN"
    musa.public.add_sdist("ext 1.0", build_requires=["torch==2.1", "tool>=2", "cupy"], code=code)
    musa.write("r.txt", "ext\nhelper\ntool<2\ntorch")

    musa.install("--no-build-isolation -r r.txt")

    assert seen(musa) == f"tool 1 public, {TORCH} vendor"
    checked = musa.install(
        "--no-build-isolation --check-build-dependencies --force-reinstall ext", 3
    )
    assert "requires torch==2.1, which is not installed" in checked.err


def test_another_undeclared_import_names_the_way(world):
    world.public.add("helper 1")
    world.public.add_sdist("ext 1.0", code="import helper")

    assert "your requirements, and pass --no-build-isolation" in world.install("ext", 3).err
    world.install("--no-build-isolation ext helper")


def test_a_builds_pin_on_the_stack_yields_to_what_it_will_run_with(musa):
    musa.have(TORCH, PLUGIN)
    musa.public.add_sdist("ext 1.0", build_requires=["torch==2.1.0"], code=SEES_TORCH)
    musa.public.add_sdist("future 1.0", build_requires=["torch>=99"])

    assert "note[build-stack]" in musa.install("ext").err
    assert seen(musa) == f"{TORCH} image"
    musa.install("future", 1)


def test_a_built_wheel_is_cached_by_row(musa):
    musa.vendor.add("torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0")
    musa.public.add_sdist("ext 1.0", build_requires=["torch"], code=SEES_TORCH)

    for version, builds in (("2.9.1", True), ("2.11.0", True), ("2.9.1", False)):
        musa.empty()
        assert ("Building ext" in musa.install(f"ext torch=={version}").err) == builds
        assert seen(musa) == f"torch {version}+musa5.2.0 vendor"


def test_build_constraints_and_overrides(world):
    world.public.add("tool 1", "tool 2")
    world.public.add_sdist(
        "ext 1.0", build_requires=["tool", "cupy"], code="from tool import ORIGIN as SEEN"
    )
    world.write("b.txt", "tool<2")

    world.install("--build-constraint b.txt --override ext:-cupy ext")

    assert seen(world) == "tool 1 public"


def test_a_long_log_keeps_its_first_error(world):
    world.public.add_sdist("ext 1.0", code="raise SystemExit('x.c:1: error: no' + '\\nnoise' * 99)")

    said = world.install("ext", 3).err

    assert "| x.c:1: error: no\n  | ...\n" in said
    log = Path(said.partition("the whole log is ")[2].split()[0])
    assert log.read_text().count("noise") == 99
    log.unlink()


def test_a_denied_build_requirement(musa):
    musa.public.add_sdist("ext 1.0", build_requires=["nvidia-cublas"])

    assert "the build of ext 1.0 requires nvidia-cublas" in musa.install("ext", status=1).err
    assert "nvidia-cublas" not in musa.public.asked()


def test_no_code_runs_of_what_can_be_refused_unread(world):
    code = f"open({str(world.folder / 'ran')!r}, 'w')"
    world.public.add_sdist("stub 1.0", backend="wheel_stub.buildapi", code=code)
    archive = world.write("x.tar.gz", Package("flash-attn", "2.8").sdist(code=code)[1])
    world.public.add_sdist("hashed 1.0", code=code)
    world.public.hashes = False
    world.write("r.txt", f"hashed==1.0 --hash=sha256:{'a' * 64}")

    assert "downloads a prebuilt wheel" in world.install("stub", status=1).err
    assert "error[denied-package]" in world.install(str(archive), status=1).err
    assert "error[hash-mismatch]" in world.install("-r r.txt", status=3).err
    assert not (world.folder / "ran").exists()


def test_static_metadata_spares_a_dry_run_the_build(world):
    world.public.add_sdist("ext 1.0: beta", code="raise SystemExit(1)", static=True)
    world.public.add("beta 1.0")

    assert world.plan("ext").added == ["beta==1.0 (public)", "ext==1.0 (public)"]


def test_a_built_wheel_gets_the_verdict(world):
    world.public.add_sdist("ext 1.0", files={"ext/_C.so": library("_C.so", "libcudart.so.12")})

    assert "needs libcudart.so.12" in world.install("ext", status=1).err


def test_a_failed_build_shows_its_log_and_tries_no_older_release(world):
    world.public.add_sdist("ext 2.0", code="raise SystemExit('no compiler')")
    world.public.add("ext 1.0")

    assert "| no compiler" in world.install("ext", status=3).err


def test_a_project_that_needs_itself(world):
    world.public.add_sdist("ext 1.0", build_requires=["ext"])

    assert "its own build requirements" in world.install("ext", status=3).err


def test_config_settings(world):
    world.public.add_sdist("ext 1.0", code="SEEN = lambda settings: sorted(settings.items())")
    world.write("r.txt", "ext -C k=2")

    world.install("-C k=1 -C other=x -r r.txt")

    assert seen(world) == "[('k', ['1', '2']), ('other', 'x')]"


def test_an_archive_cannot_write_outside(world):
    archive = world.write("bad-1.0.tar.gz", tar({"../escaped": b"", "bad/setup.py": b""}))

    assert "error[bad-archive]" in world.install(str(archive), status=3).err


def test_folder(world):
    write_tree(world.folder / "my proj", Package("proj", "1.0").project())

    world.install("'./my proj'")

    assert world.pip("freeze").stdout == f"proj @ {(world.folder / 'my proj').as_uri()}\n"


def test_editable(world):
    package = Package("proj", "1.0", files={"proj.pth": str(world.folder / "proj")})
    code = "def build_editable(*a, **k): return build_wheel(*a, **k)"
    write_tree(world.folder / "proj", {**package.project(code=code), "live.py": "ORIGIN = 1"})

    world.install("-e proj")

    assert world.evaluate("live") == "1"
    assert f"-e {world.folder / 'proj'}" in world.pip("freeze").stdout


def test_an_editable_gets_the_verdict_too(world):
    code = "def build_editable(*a, **k): return build_wheel(*a, **k)"
    built = {"proj/__init__.py": "", "proj/_C.so": library("_C.so", "libcudart.so.12")}
    write_tree(world.folder / "proj", {**Package("proj", "1.0").project(code=code), **built})

    assert "proj/_C.so needs libcudart.so.12" in world.install("-e proj", status=1).err


def test_git(world):
    project = Package("proj", "1.0").project(
        code="def build_editable(*a, **k): return build_wheel(*a, **k)"
    )
    repo = write_tree(world.folder / "repo/py", project).parent

    def git(*arguments):
        command = ["git", "-C", repo, "-c", "user.name=t", "-c", "user.email=t@t", *arguments]
        return subprocess.check_output(command, text=True, env=world.environ).strip()

    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "1"], ["tag", "v1"]):
        git(*arguments)
    commit = git("rev-parse", "HEAD")
    git("rm", "-qr", "py")
    git("commit", "-qm", "2")
    line = f"git+{repo.as_uri()}@v1#subdirectory=py"

    world.install(line)

    assert world.pip("freeze").stdout == f"proj @ git+{repo.as_uri()}@{commit}#subdirectory=py\n"
    assert world.install(line).out == ""
    assert world.plan(f"-e '{line}&egg=proj'").added == ["proj==1.0 (direct)"]
    assert "error[source-failed]" in world.install(line.replace("@v1", "@v9"), status=3).err


@pytest.mark.parametrize(
    ("said", "accel", "is_foreign"),
    [
        ("OSError: CUDA_HOME environment variable is not set.", "cpu", True),
        ("sh: 1: nvcc: not found", "cpu", True),
        ("sh: 1: nvcc: not found", "cuda", False),
        ("sh: 1: gcc: not found", "cpu", False),
    ],
)
def test_a_build_that_wants_another_platforms_compiler(world, said, accel, is_foreign):
    world.public.add_sdist("ext 1.0", code=f"raise SystemExit({said!r})")

    result = world.install("ext", 3, on=f"--accel {accel}")

    assert ("this is a CUDA extension" in result.err) == is_foreign
    assert ("try a version that has a wheel" in result.err) != is_foreign
