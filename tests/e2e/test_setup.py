"""`accelpin setup`, from a project's files to imports that work."""

import json
import os
import re
import subprocess
import venv

import pytest

from tests.support.archives import Package, write_tree
from tests.support.world import MUSA, PLUGIN, TORCH, snapshot

NEEDS_OLD_NAME = {"lib/__init__.py": "from hub import old\nORIGIN = 'lib'\n"}
HAS_OLD_NAME = {"hub/old.py": ""}
EDITABLE = """
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return build_wheel(wheel_directory)
"""


def setup(world, arguments="", status=0, on=MUSA):
    return world.run(f"setup {on} {arguments}", status)


def project(world, files):
    """Write a project into app/."""
    return write_tree(world.folder / "app", files)


def installed(world):
    return sorted(path.name.removesuffix(".dist-info") for path in world.site.glob("*.dist-info"))


@pytest.fixture
def drifted(world):
    """A project whose dependency needs a name that only old versions of `hub` have."""
    world.public.add("lib 1: hub", files=NEEDS_OLD_NAME)
    world.public.add("hub 1.0", "hub 1.1", files=HAS_OLD_NAME)
    world.public.add("hub 1.2", "hub 1.3")
    project(world, {"requirements.txt": "lib\n", "main.py": "import lib\n"})
    return world


class TestChoosingFiles:
    @pytest.mark.parametrize(
        ("others", "chosen"),
        [
            (["requirements-dev.txt", "docs/requirements.txt"], "requirements.txt"),
            (["requirements/test.txt", "requirements/docs.txt"], "requirements/base.txt"),
            (["requirements-cu121.txt", "requirements-mac.txt"], "requirements-cpu.txt"),
            (["requirements-dev.txt"], "backend/requirements.txt"),
        ],
    )
    def test_the_main_requirements_file(self, world, others, chosen):
        world.public.add("right 1")
        project(world, {chosen: "right\n", **dict.fromkeys(others, "wrong\n")})

        result = setup(world, "--dry-run app")

        assert result.added == ["right==1 (public)"]
        assert f"Using app/{chosen}; passed over " in result.err
        assert all(name in result.err for name in others)

    def test_each_kind_in_its_order(self, world):
        world.public.add("locked 1", "declared 1", "listed 1", "in-conda 1")
        files = {
            "pyproject.toml": "[project]\nname='app'\nversion='1'\ndependencies=['declared']\n"
            "[tool.uv]\npackage = false\n",
            "requirements.txt": "listed\n",
            "environment.yml": "dependencies:\n  - pip\n  - pip:\n    - in-conda\n",
        }
        app = project(world, files)
        world.run(f"lock {MUSA} locked -o app/pylock.toml")

        chosen = []
        for name in ("pylock.toml", *files):
            chosen += setup(world, "--dry-run app").added
            (app / name).unlink()

        assert [line.split("==")[0] for line in chosen] == [
            "locked",
            "declared",
            "listed",
            "in-conda",
        ]

    def test_the_lock_for_this_platform(self, world):
        world.public.add("for-cpu 1", "for-musa 1")
        project(world, {"main.py": ""})
        world.run("lock --accel cpu for-cpu -o app/pylock.cpu.toml")
        world.run(f"lock {MUSA} for-musa -o app/pylock.musa.toml")

        assert setup(world, "--dry-run app").added == ["for-musa==1 (public)"]

    def test_r_overrides_the_choice(self, world):
        world.public.add("other 1")
        project(world, {"requirements.txt": "wrong\n", "demo.txt": "other\n"})

        assert setup(world, "--dry-run app -r app/demo.txt").added == ["other==1 (public)"]

    def test_a_relative_requirement_starts_at_the_project(self, world):
        world.wheel("local 1", "app/wheels")
        project(world, {"requirements.txt": "./wheels/local-1-py3-none-any.whl\n"})

        assert setup(world, "--dry-run app").added == ["local==1 (direct)"]

    def test_only_a_script(self, world):
        project(world, {"install.sh": "pip install torch\n", "main.py": ""})

        result = setup(world, "app", status=2)

        assert "these files run an installer: app/install.sh" in result.err
        assert "accelpin run --adapt -- sh SCRIPT" in result.err

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("absent", "absent is not a directory"),
            ("app other", "unexpected argument 'other'"),
            ("app --import main.py", "--import main"),
        ],
    )
    def test_wrong_usage_installs_nothing(self, drifted, arguments, message):
        assert message in setup(drifted, arguments, status=2).err
        assert installed(drifted) == []


class TestPackage:
    def package(self, world, text, code=EDITABLE):
        files = Package.parse(text).project(code=code)
        del files["PKG-INFO"]
        return project(world, {**files, "setup.py": "setup()", "requirements.txt": "listed\n"})

    def test_it_is_installed_editable_and_once(self, world):
        world.public.add("listed 1", "needed 1")
        app = self.package(world, "app 1: needed")
        files = snapshot(app, skip=["__pycache__"])

        setup(world, "app")
        after = world.snapshot()
        setup(world, "app")

        assert installed(world) == ["app-1", "listed-1", "needed-1"]
        origin = json.loads((world.site / "app-1.dist-info/direct_url.json").read_text())
        assert origin["dir_info"] == {"editable": True}
        assert world.snapshot() == after
        assert snapshot(app, skip=["__pycache__"]) == files

    def test_if_its_build_fails_the_dependencies_are_still_installed(self, world):
        world.public.add("listed 1")
        self.package(world, "app 1", code="raise SystemExit('no compiler here')")

        result = setup(world, "app")

        assert installed(world) == ["listed-1"]
        assert "warning[not-installed]: could not install the project itself" in result.err
        assert "no compiler here" in result.err

    def test_a_setup_py_that_cannot_run_still_gives_its_list(self, world):
        world.public.add("needed 1")
        files = Package.parse("app 1").project(code="raise SystemExit('no compiler here')")
        del files["PKG-INFO"]
        setup_py = "from setuptools import setup\nsetup(install_requires=['needed'])"
        project(world, {**files, "setup.py": setup_py})

        result = setup(world, "app")

        assert installed(world) == ["needed-1"]
        assert "could not install the project itself" in result.err

    def static_package(self, world, more=""):
        world.public.add("needed 1")
        files = Package.parse("app 1: needed").project(code=EDITABLE)
        del files["PKG-INFO"]
        table = f"[project]\nname = 'app'\nversion = '1'\ndependencies = ['needed']\n{more}\n"
        project(world, {**files, "pyproject.toml": f"{table}{files['pyproject.toml'].decode()}"})

    def test_it_can_be_left_out(self, world):
        self.static_package(world)

        setup(world, "app --no-install-project")

        assert installed(world) == ["needed-1"]

    @pytest.mark.parametrize("option", ["", "--no-install-project"])
    def test_its_upper_bound_on_python_is_only_a_warning(self, world, option):
        self.static_package(world, "requires-python = '>=3.6,<3.8'")

        result = setup(world, f"app {option}")

        assert installed(world) == ["app-1", "needed-1"][bool(option) :]
        assert re.search("requires Python .*<3.8.*, but is installed for 3", result.err)

    def test_its_minimum_python_holds(self, world):
        self.static_package(world, "requires-python = '>=3.99'")

        assert "requires Python >=3.99" in setup(world, "app", status=1).err


class TestTarget:
    @pytest.fixture
    def image(self, musa):
        """No environment is active, and the Python on PATH has the vendor's packages."""
        musa.have(TORCH, PLUGIN)
        del musa.environ["VIRTUAL_ENV"]
        musa.environ["PATH"] = os.pathsep.join((str(musa.prefix / "bin"), musa.environ["PATH"]))
        musa.public.add("lib 1")
        project(musa, {"requirements.txt": "torch==2.1.0\nlib\n", "main.py": "import lib, torch\n"})
        return musa

    def test_a_new_venv_sees_the_stack(self, image, monkeypatch):
        before = image.snapshot()

        result = setup(image, "app")

        code = "import lib, torch; print(torch.ORIGIN)"
        command = ["app/.venv/bin/python", "-B", "-c", code]
        assert subprocess.check_output(command, text=True).strip() == f"{TORCH} image"
        assert "source app/.venv/bin/activate" in result.err
        assert "0 errors" in image.run(f"verify {MUSA} app --import main").err
        monkeypatch.chdir("app")
        assert image.run("undo").removed == ["lib==1"]
        assert image.snapshot() == before

    @pytest.mark.parametrize("included", ["true", "false"])
    def test_a_new_venv_sees_the_system_only_if_the_image_does(self, image, included):
        config = image.prefix / "pyvenv.cfg"
        setting = "include-system-site-packages = "
        config.write_text(config.read_text().replace(f"{setting}false", setting + included))

        setup(image, "app")

        assert setting + included in (image.folder / "app/.venv/pyvenv.cfg").read_text()

    @pytest.mark.parametrize(("arguments", "status"), [("--dry-run", 0), ("-r absent.txt", 2)])
    def test_no_venv_is_left_without_an_install(self, image, arguments, status):
        setup(image, f"app {arguments}", status)

        assert sorted(os.listdir("app")) == ["main.py", "requirements.txt"]

    def test_later_commands_in_the_project_find_its_venv(self, image, monkeypatch):
        image.public.add("more 1")
        before = image.snapshot()
        setup(image, "app")
        monkeypatch.chdir("app")

        image.run(f"install {MUSA} more")

        assert "more" in image.run("list").out
        assert image.run("uninstall -y more").removed == ["more==1"]
        assert image.snapshot() == before

    def test_a_venv_that_setup_has_not_used_is_not_the_target(self, image):
        venv.create(".venv", symlinks=True)

        image.run(f"install {MUSA} lib")

        assert "lib-1" in installed(image)

    def test_a_hint_names_the_venv_of_another_directory(self, image):
        project(image, {"main.py": "import triton\n"})

        said = setup(image, "app", status=1).err

        assert "hint: accelpin install --python app/.venv triton" in said

    def test_a_venv_whose_creation_was_killed_is_made_again(self, image):
        venv.create("app/.venv", symlinks=True)
        image.write("app/.venv/.being-created-by-accelpin", "")
        os.remove("app/.venv/bin/activate")

        assert "Created app/.venv" in setup(image, "app").err
        assert os.path.exists("app/.venv/bin/activate")

    def test_an_interrupt_after_the_last_install_keeps_the_venv(self, image, monkeypatch):
        def interrupt(*arguments):
            raise KeyboardInterrupt

        monkeypatch.setattr("accelpin.operations.setup.combined", interrupt)

        assert "The install was complete." in setup(image, "app", status=130).err
        assert list(image.folder.glob("app/.venv/lib/*/site-packages/lib"))

    def test_a_broken_venv_is_not_overwritten(self, image):
        mine = image.write("app/.venv/mine.txt", "mine")

        assert "has no working Python interpreter" in setup(image, "app", status=2).err
        assert mine.read_text() == "mine"

    def test_a_target_directory_is_verified(self, drifted):
        setup(drifted, "app --target libs")

        assert (drifted.folder / "libs/hub/old.py").exists()


class TestRepairs:
    def test_the_provider_goes_back_and_a_second_run_changes_nothing(self, drifted):
        result = setup(drifted, "app")
        after = drifted.snapshot()
        again = setup(drifted, "app")

        assert installed(drifted) == ["hub-1.1", "lib-1"]
        assert "lib 1 needs hub.old" in result.err.partition("Adapted:")[2]
        assert "Installed 2 packages" in result.err
        assert "Nothing to install" in again.err
        assert drifted.snapshot() == after

    def test_the_importer_moves_past_its_pin_when_the_stack_lacks_the_name(self, musa):
        musa.public.add("lib 1.0", files={"lib/__init__.py": "from torch import gone"})
        musa.public.add("lib 1.1", "lib 2.0")
        project(musa, {"requirements.txt": "torch\nlib==1.0\n", "main.py": "import lib\n"})

        result = setup(musa, "app")

        assert "lib-1.1" in installed(musa)
        assert "lib==1.0 -> " in result.err
        assert musa.evaluate("torch") == f"{TORCH} vendor"
        assert "torch" not in musa.public.asked()

    def test_a_known_failure_names_its_cure(self, world):
        world.public.add("setuptools 80.0", module="pkg_resources")
        world.public.add("setuptools 90.0")
        world.public.add("lib 1", files={"lib/__init__.py": "import pkg_resources"})
        project(world, {"requirements.txt": "lib\n", "main.py": "import lib\n"})

        setup(world, "app")

        assert installed(world) == ["lib-1", "setuptools-80.0"]

    def test_a_needed_package_from_a_file_that_was_passed_over(self, world):
        world.public.add("lib 1", "plots 1", "unused 1")
        files = {"requirements.txt": "lib\n", "requirements-demo.txt": "plots\nunused\n"}
        project(world, {**files, "main.py": "import plots\n"})

        setup(world, "app")

        assert installed(world) == ["lib-1", "plots-1"]

    def test_a_name_is_never_guessed_from_a_module(self, world):
        script = {"lib-1.data/scripts/tool.py": ""}  # outside site-packages, so no module
        world.public.add("lib 1", "plots 1", files=script)
        project(world, {"requirements.txt": "lib\n", "main.py": "import plots\n"})

        result = setup(world, "app")

        assert "app/main.py:1: this code imports plots" in result.err
        assert "plots" not in world.public.asked()

    def test_trials_that_do_not_help_are_bounded_and_taken_back(self, world):
        broken = {"lib/__init__.py": "raise ValueError('always')"}
        world.public.add(*(f"lib {version}" for version in range(1, 40)), files=broken)
        project(world, {"requirements.txt": "lib==20\n", "main.py": "import lib\n"})

        result = setup(world, "app", status=1)

        assert installed(world) == ["lib-20"]
        assert 0 < result.err.count("it does not help") <= 6
        assert "app/main.py:1: lib 20 fails to import: ValueError: always" in result.err
        assert "Adapted" not in result.err
        assert world.run("undo").removed == ["lib==20"]

    def test_a_second_run_keeps_a_version_that_the_user_has_chosen(self, world):
        world.public.add("lib 1", requires_python="<3")
        world.public.add("lib 2", "lib 3")
        project(world, {"requirements.txt": "lib==1\n"})
        setup(world, "app")
        assert installed(world) == ["lib-2"]
        world.install("lib==3")

        setup(world, "app")

        assert installed(world) == ["lib-3"]

    @pytest.mark.parametrize(
        ("files", "said"),
        [
            ({"main.py": "print 'hi'"}, "the entry point app/main.py reaches this file"),
            ({"main.py": "import undeclared"}, "no installed package provides"),
        ],
    )
    def test_it_says_if_an_entry_point_fails_without_an_error(self, world, files, said):
        world.public.add("lib 1")
        project(world, {"requirements.txt": "lib\n", **files})

        result = setup(world, "app")

        assert said in result.err and "an entry point will still fail" in result.err

    def test_new_requirements_drop_the_old_repairs(self, drifted):
        setup(drifted, "app")
        project(drifted, {"requirements.txt": "hub>=1.3\n", "main.py": "import hub\n"})

        setup(drifted, "app")

        assert "hub-1.3" in installed(drifted)


class TestShims:
    def test_only_on_request(self, musa):
        project(
            musa,
            {"requirements.txt": "torch\n", "main.py": "from torch._six import string_classes\n"},
        )

        without = setup(musa, "app", status=1)
        with_shims = setup(musa, "app --shims")
        after = musa.snapshot()
        setup(musa, "app --shims")

        assert "accelpin setup --shims app" in without.err
        assert "Shims:\n  torch-six: " in with_shims.err
        assert musa.evaluate("torch._six", "int_classes") == "<class 'int'>"
        assert musa.snapshot() == after

    def test_an_import_in_a_function(self, musa):
        code = "def forward():\n    from flash_attn import flash_attn_func\n"
        project(musa, {"requirements.txt": "torch\nflash-attn\n", "main.py": code})

        assert "accelpin setup --shims app" in setup(musa, "app").err
        assert "Shims:\n  flash-attn: " in setup(musa, "app --shims").err

    @pytest.mark.parametrize(
        "line",
        [
            "from xformers.ops import SwiGLU",
            "import flash_attn.layers",
            "from torch._six import PY2",
        ],
    )
    def test_none_is_offered_for_a_name_that_it_lacks(self, musa, line):
        project(musa, {"requirements.txt": "torch\n", "main.py": line})

        said = setup(musa, "app", status=1).err

        assert "hint: no shim has " in said and "--shims" not in said


class TestSystemPackages:
    ON = "--accel ascend --sdk 8.5.0"

    @pytest.fixture
    def ascend(self, world):
        world.vendor.add("torch 2.7.1+cpu", "torch-npu 2.7.1.post2")
        world.public.add("pyyaml 6.0", "numpy 1.26.4", "setuptools 80.0")
        rule = '[platforms.ascend.system.cann]\nnames = ["decorator"]\nreason = "CANN needs it"\n'
        world.host_rules.write_text(rule)
        project(world, {"requirements.txt": "torch\n"})
        return world

    def test_install_names_them_and_setup_installs_them(self, ascend):
        ascend.public.add("decorator 5")

        assert "hint: accelpin install decorator" in ascend.plan("torch", on=self.ON).err
        setup(ascend, "app", on=self.ON)
        assert "decorator-5" in installed(ascend)

    def test_their_failure_is_a_warning(self, ascend):
        assert "could not install decorator" in setup(ascend, "app", on=self.ON).err


class TestUndo:
    def test_every_step_is_taken_back_and_no_more(self, drifted):
        drifted.public.add("earlier 1")
        drifted.install("earlier hub==1.3")
        before = snapshot(drifted.prefix, skip=["undo"])
        setup(drifted, "app")

        planned = drifted.run("undo --dry-run")
        undone = drifted.run("undo")

        assert (undone.removed, undone.added) == (["hub==1.1", "lib==1"], ["hub==1.3"])
        assert planned.out == undone.out
        assert drifted.snapshot() == before
        assert "nothing to undo" in drifted.run("undo", 1).err

    def test_a_change_to_an_early_step_stops_all_of_it(self, drifted):
        setup(drifted, "app")
        (drifted.site / "lib/__init__.py").write_text("mine")
        before = drifted.snapshot()

        assert "lib/__init__.py was changed" in drifted.run("undo", 1).err
        assert drifted.snapshot() == before

    def test_no_undo_keeps_nothing(self, drifted):
        setup(drifted, "app --no-undo")

        assert installed(drifted) == ["hub-1.1", "lib-1"]
        assert "nothing to undo" in drifted.run("undo", 1).err

    def test_an_interrupt_between_steps_takes_them_back(self, drifted):
        drifted.public.add("earlier 1")
        drifted.install("earlier")
        before = drifted.snapshot()
        code = "import os, signal, time\nos.kill(os.getppid(), signal.SIGINT)\ntime.sleep(30)\n"
        project(drifted, {"main.py": code})

        process = drifted.spawn(f"setup {MUSA} app --import main", stderr=subprocess.PIPE)
        _, errors = process.communicate()

        assert process.returncode == 130
        assert b"Nothing was installed." in errors
        assert drifted.snapshot() == before
