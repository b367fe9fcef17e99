"""--adapt and --as-of through real builds, locks and another architecture."""

import json
import platform
import sys

import pytest
import tomli

from tests.support.world import MUSA, PLUGIN, TORCH

TARGET = f"Python 3.{sys.version_info.minor} on {platform.machine()}"
OLD_PYTHON = "cp37-cp37m-manylinux2014_x86_64"
X86 = "py3-none-manylinux2014_x86_64"
ARM = "py3-none-manylinux2014_aarch64"
ON_ARM = "--platform manylinux_2_28_aarch64 --python-version 3.11"
FAILS = "raise SystemExit({!r})"
FAILS_LATE = "def SEEN(settings): raise SystemExit('error: no luck')"
SEES_TOOL = "import tool; SEEN = tool.ORIGIN"


@pytest.fixture
def dates(world):
    """The upload date of each "NAME-VERSION" on the public index."""
    by_stem = {}
    undated_entry = world.public._entry

    def entry(filename, file):
        stem = "-".join(filename.removesuffix(".tar.gz").split("-")[:2])
        time = {"upload-time": f"{by_stem[stem]}T08:00:00.123Z"} if stem in by_stem else {}
        return {**undated_entry(filename, file), **time}

    world.public._entry = entry
    return by_stem


def add_years(world, dates, name):
    """Publish versions 1, 2 and 3 in 2021, 2022 and 2023."""
    for version in (1, 2, 3):
        world.public.add(f"{name} {version}")
        dates[f"{name}-{version}"] = f"202{version}-01-01"


def seen(world):
    return world.evaluate("seen_by_build", "SEEN")


class TestWheels:
    def test_by_default_it_is_built_and_with_adapt_not_even_fetched(self, world):
        world.public.add("tok 1", tag=OLD_PYTHON)
        world.public.add_sdist("tok 1", code=FAILS.format("error: can't find Rust compiler"))
        world.public.add("tok 2", "tok 3", "models 1: tok<2", "models 2: tok<3", "models 3: tok")

        adapted = world.plan("--adapt models==1")
        fetched = world.public.asked("file")
        failed = world.install("models==1", status=3)

        assert adapted.added == ["models==2 (public)", "tok==2 (public)"]
        assert "models==1 -> models==2" in adapted.err
        assert fetched == []
        assert failed.message.endswith(
            "  cause: no Rust compiler is installed (rule rust)\n"
            "  hint: install Rust, for example with rustup, and put cargo on PATH; "
            f"tok 2 is the nearest version that has a usable wheel for {TARGET}\n"
            "  --adapt moves to a version that has a wheel\n"
            "Nothing was installed.\n"
        )

    def test_no_binary_builds_it(self, world):
        world.public.add("tok 1", tag=OLD_PYTHON)
        world.public.add_sdist("tok 1")
        world.public.add("tok 2")

        world.install("--adapt --no-binary tok tok==1")

        assert world.origins() == ["tok 1 built"]

    def test_aarch64(self, world):
        world.public.add("tok 1", "tok 2", "decord 0.6.0", "video 1", tag=X86)
        world.public.add_sdist("tok 1")
        world.public.add("tok 2", "decord2 3", tag=ARM)
        world.public.add("app 1: decord | video")

        refused = world.plan(f"{ON_ARM} decord", status=1)
        result = world.plan(f"{ON_ARM} --adapt tok==1 app")

        assert "no version of decord has a wheel or a source distribution for" in refused.err
        assert result.added == ["app==1 (public)", "decord2==3 (public)", "tok==2 (public)"]
        assert "tok 1 has no wheel for Python 3.11 on aarch64" in result.err
        assert "app's video -> skipped" in result.err

    def test_a_skipped_dependency_stays_skipped(self, world):
        world.public.add("video 1", tag=OLD_PYTHON)
        world.public.add("app 1: video")

        assert world.install("--adapt app").added == ["app==1 (public)"]
        assert world.install("app").added == []

    @pytest.mark.parametrize("code", [FAILS.format("error: no luck"), FAILS_LATE])
    def test_a_source_only_version_that_fails_to_build_moves(self, world, code):
        world.public.add_sdist("av 1", code=code, static=code == FAILS_LATE)
        world.public.add("av 2", "av 3")

        result = world.install("--adapt av==1")

        assert world.origins() == ["av 2 public"]
        assert "av 1 has no wheel, and does not build on this machine" in result.err

    def test_one_that_builds_is_built_once(self, world):
        world.public.add_sdist("av 1", static=True)
        world.public.add("av 2")

        result = world.install("--adapt av==1")

        assert world.origins() == ["av 1 built"]
        assert result.err.count("Building av 1") == 1

    def test_if_no_other_version_will_do_the_failure_is_reported(self, world):
        world.public.add_sdist("av 2", code=FAILS.format("error: no luck"))
        world.public.add("av 1")

        assert "error: no luck" in world.install("--adapt 'av>=2'", status=3).err


class TestBuildFailures:
    @pytest.mark.parametrize(
        ("line", "rule"),
        [
            ("x.c:1:10: fatal error: Python.h: No such file or directory", "python-header"),
            ("x.c:1:10: fatal error: portaudio.h: No such file or directory", "header"),
            ("error: command 'gcc' failed: No such file or directory", "compiler"),
            ("ModuleNotFoundError: No module named 'imp'", "imp"),
            ("AttributeError: cython_sources", "cython-3"),
        ],
    )
    def test_a_known_cause_is_named(self, world, line, rule):
        world.public.add_sdist("old 1", code=FAILS.format(line))

        assert f"(rule {rule})\n  hint: " in world.install("old", status=3).err

    @pytest.fixture
    def old_sdist(self, world):
        world.public.add("setuptools 80", files={"pkg_resources/__init__.py": "ORIGIN = 'old'"})
        world.public.add("setuptools 84")
        code = "import pkg_resources; SEEN = pkg_resources.ORIGIN"
        world.public.add_sdist("old 1", build_requires=["setuptools"], code=code)

    @pytest.mark.parametrize("option", ["--adapt", "--as-of 2030-01-01"])
    def test_what_setuptools_has_dropped_is_provided(self, world, old_sdist, option):
        failed = world.install("old", status=3)
        result = world.install(f"{option} old")

        assert "hint: with --adapt it is built with 'setuptools<81'" in failed.err
        assert "old 1 is built with setuptools<81: the build imports pkg_resources" in result.err
        assert (result.added, seen(world)) == (["old==1 (public)"], "old")

    def test_a_build_requirement_without_a_wheel_moves(self, world):
        world.public.add("tool 1", tag=OLD_PYTHON)
        world.public.add_sdist("tool 1", code=FAILS.format("error: no luck"))
        world.public.add("tool 2", "tool 3")
        world.public.add_sdist("ext 1", build_requires=["tool==1"], code=SEES_TOOL)

        assert "tool==1 -> tool==2" in world.install("--adapt ext").err
        assert seen(world) == "tool 2 public"


class TestAsOf:
    def test_build_requirements_are_of_the_date_too(self, world, dates):
        add_years(world, dates, "tool")
        add_years(world, dates, "lib")
        world.public.add_sdist("ext 1: lib", build_requires=["tool"], code=SEES_TOOL)

        result = world.install("--as-of 2022-06-01 ext")

        assert (result.added[1], seen(world)) == ("lib==2 (public)", "tool 2 public")
        assert "old versions lack later security fixes" in result.err

    @pytest.mark.parametrize("message", ["''", '"No module named " + repr("imp")'])
    def test_a_build_that_fails_with_them_gets_the_newest(self, world, dates, message):
        add_years(world, dates, "tool")
        code = f"{SEES_TOOL}\nif 'tool 3' not in SEEN: raise ModuleNotFoundError({message})"
        world.public.add_sdist("ext 1", build_requires=["tool"], code=code)

        assert "so the newest are tried" in world.install("--as-of 2022-06-01 ext").err
        assert seen(world) == "tool 3 public"

    def test_a_build_gets_the_numpy_that_it_will_run_with(self, world, dates):
        add_years(world, dates, "numpy")
        world.have("numpy 3")
        code = "import numpy; SEEN = numpy.ORIGIN"
        world.public.add_sdist("ext 1: numpy", build_requires=["numpy"], code=code)

        world.install("--as-of 2021-06-01 ext")

        assert seen(world) == "numpy 3 public"

    def test_the_setting_and_auto(self, world, dates):
        add_years(world, dates, "lib")
        add_years(world, dates, "pinned")
        world.write("r.txt", "lib\npinned==2\n")
        world.write("accelpin.toml", "as-of = 2021-05-01\n")

        assert world.plan("-r r.txt").added[0] == "lib==1 (public)"
        assert world.plan("--as-of auto -r r.txt").added[0] == "lib==2 (public)"
        assert world.plan("--as-of now -r r.txt").added[0] == "lib==3 (public)"
        assert "is not auto, now or a date" in world.plan("--as-of 2021 lib", status=2).err

    def test_a_lock_records_the_date_and_keeps_its_versions(self, world, dates):
        add_years(world, dates, "lib")
        add_years(world, dates, "new")

        def lock(arguments):
            world.run(f"lock {MUSA} {arguments}")
            data = tomli.loads((world.folder / "pylock.toml").read_text())
            packages = [f"{p['name']} {p['version']}" for p in data["packages"]]
            return data["tool"]["accelpin"].get("as-of"), packages

        assert lock("--as-of 2022-06-01 lib") == ("2022-06-01", ["lib 2"])
        assert lock("--check lib") == lock("--check --as-of 2021-06-01 lib")
        assert lock("lib new") == ("2022-06-01", ["lib 2", "new 2"])
        assert lock("--as-of 2021-06-01 lib new") == ("2021-06-01", ["lib 2", "new 2"])
        assert lock("-U lib") == ("2021-06-01", ["lib 1"])
        assert lock("-U --as-of now lib") == (None, ["lib 3"])

    def test_download(self, world, dates):
        add_years(world, dates, "lib")

        world.run(f"download {MUSA} --as-of 2022-06-01 -d bundle lib")

        assert (world.folder / "bundle/lib-2-py3-none-any.whl").exists()


def test_a_lock_with_a_known_bound_is_stable(world):
    world.public.add("diffusers 0.27.2: huggingface-hub", "torchmetrics 0.10.3", "setuptools 80")
    world.public.add("huggingface-hub 0.25.2", "huggingface-hub 0.30.0")

    world.run(f"lock {MUSA} --adapt diffusers torchmetrics")
    first = (world.folder / "pylock.toml").read_text()
    world.run(f"lock {MUSA} diffusers torchmetrics")

    assert "huggingface-hub 0.30.0 -> huggingface-hub==0.25.2" in first
    assert (world.folder / "pylock.toml").read_text() == first


def test_transformers_beside_an_old_torch(world):
    world.have("torch 2.1.0+musa5.2.0", "torch-musa 2.1.0+musa5.2.0")
    extra = {"headers": ["Provides-Extra: torch"]}
    world.public.add("transformers 4.50.0: torch>=2.0; extra == 'torch'", **extra)
    world.public.add("transformers 5.0.0: torch>=2.2; extra == 'torch'", **extra)

    by_default = world.plan("'transformers>=4.43'")
    adapted = world.plan("--adapt 'transformers>=4.43'")

    assert "warning[known-bound]" in by_default.err
    assert adapted.added == ["transformers==4.50.0 (public)"]


class TestReplacedStack:
    @pytest.fixture
    def built(self, musa):
        code = "import torch; SEEN = torch.ORIGIN"
        musa.public.add_sdist("ext 1.0", build_requires=["torch"], code=code)
        musa.public.add_sdist("plain 1.0: torch")
        musa.have(TORCH, PLUGIN)
        musa.install("plain")
        musa.install("ext")
        musa.vendor.add("torch 2.11.0+musa5.2.0", "torch-musa 2.11.0+musa5.2.0")
        return musa

    def test_a_build_against_the_old_torch_is_named_with_a_command_that_works(self, built):
        result = built.install("--upgrade-stack torch==2.11.0")

        assert result.err.count("was built from source") == 1
        assert f"the installed ext 1.0 was built from source with {TORCH}" in result.err
        command = result.err.partition("build it again: accelpin install ")[2].splitlines()[0]
        assert "was built from source" in built.plan("ext").err
        built.install(command)
        assert seen(built) == "torch 2.11.0+musa5.2.0 vendor"
        assert "was built from source" not in built.plan("ext").err

    def test_with_an_older_record_a_dependency_on_torch_decides(self, built):
        path = built.site / ".accelpin/record.json"
        record = json.loads(path.read_text())
        for entry in record["packages"].values():
            del entry["built_with"]
        path.write_text(json.dumps(record))

        result = built.plan("--upgrade-stack torch==2.11.0")

        assert "the installed plain 1.0 was built from source" in result.err
