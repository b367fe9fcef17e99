"""What `verify` finds by importing, and the table of failures that it shares with `doctor`."""

import json
import os
import time

import pytest

from accelpin.config.options import Options
from accelpin.operations.verify import VerifyOptions, verify_project
from accelpin.runtime import Runtime
from accelpin.session import Access, open_session
from tests.support.archives import write_tree
from tests.support.verifying import Project
from tests.support.world import MUSA, snapshot


@pytest.fixture
def project(world):
    project = Project(world)
    project.have("the-lib 2.0", "lib", "here = 1")
    return project


def test_the_whole_report(project):
    project.have("outer-dist 1.0", "outer", "import inner.core")
    project.have("inner-dist 0.5", "inner", core="\nfrom lib import gone")
    project.write({"run.py": "import a.b", "a/b.py": "import outer\nfrom outer import x"})
    project.write({"demo/app.py": "import gradio\nDEVICE = 'cuda'"})

    result = project.run(status=1)

    assert result.out == (
        "note[cuda-code]: project/demo/app.py:2: this file uses cuda\n"
        "  hint: code written for CUDA must use cpu and gloo instead of cuda and nccl\n"
        "note[undeclared-import]: project/demo/app.py:1: this code imports gradio,"
        " which no installed package provides\n"
        "  | import gradio\n"
        "  hint: if you need this code, install the package that provides it\n"
        "error[missing-name]: project/a/b.py:1: inner-dist 0.5 needs lib.gone,"
        " which the-lib 2.0 does not have\n"
        "  | import outer\n"
        "  the entry point project/run.py reaches this line\n"
        "  imported through outer-dist 1.0 -> inner-dist 0.5\n"
        "  it fails at inner/core.py:2\n"
        "  also at project/a/b.py:2\n"
        "  hint: install a version of the-lib that has it; `accelpin setup` looks for one\n"
    )
    assert (
        result.message == "Verified 3 files (entry points: project/run.py): 1 error, 0 warnings\n"
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("raise ValueError('no\\nmore')", "fails to import: ValueError: no\n"),
        ("def f(:", "fails to import: SyntaxError"),
        ("import time; time.sleep(600)", "did not finish importing within 3 s"),
        ("import ctypes; ctypes.string_at(0)", "crashes the interpreter on import: Segmentation"),
        ("import sys; sys.exit(4)", "exits the process on import, with status 4"),
        ("import os; os._exit(0)", "exits the process on import, with status 0"),
        ("input()", "reads standard input"),
        ("import sys; sys.stdin.read()", "reads standard input"),
        ("while True: print('x' * 1000)", "prints more than 5 MB"),
    ],
)
def test_a_bad_import_is_a_finding_and_does_not_stop_the_others(project, code, expected):
    project.have("bad-dist 1.0", "bad", code)
    project.write({"run.py": "from lib import here\nimport bad\nfrom lib import gone\nimport json"})

    bad, missing = project.findings("--import-timeout 3" if "sleep" in code else "")

    assert (bad["line"], bad["code"], bad["package"]) == (2, "import-failed", "bad-dist")
    assert f"bad-dist 1.0 {expected}" in bad["message"]
    assert (missing["line"], missing["code"], missing["package"]) == (3, "missing-name", "the-lib")


def test_a_shared_dependency_hangs_only_once_and_leaves_no_process(project, world):
    log = world.folder / "log"
    hang = "import subprocess\nchild = subprocess.Popen(['sleep', '600'])\n"
    hang += f"print(child.pid, file=open({str(log)!r}, 'a'), flush=True)\nchild.wait()"
    project.have("stuck 1", "stuck", hang)
    project.have("first 1", "first", "import stuck")
    project.have("second 1", "second", "try:\n    import stuck\nexcept:\n    pass")
    project.write({"run.py": "import first\nimport second"})

    findings = project.findings("--import-timeout 3")

    assert [(f["line"], f["package"]) for f in findings] == [(1, "stuck"), (2, "stuck")]
    (child,) = log.read_text().split()
    for _ in range(100):
        if "sleep" not in os.popen(f"cat /proc/{child}/cmdline 2>&1").read():
            return
        time.sleep(0.05)
    pytest.fail("the child process is still running")


@pytest.mark.parametrize(
    "damage",
    [
        "import sys; sys.path.clear()",
        "import sys; sys.modules['good'] = None",
        "import lib; del lib.here",
        "import os; os.environ['BROKEN'] = '1'",
    ],
)
def test_a_failed_import_causes_no_other_failure(project, damage):
    project.have("bad 1", "bad", f"{damage}\nraise RuntimeError")
    project.have("good 1", "good", "import os\nassert 'BROKEN' not in os.environ")
    project.write({"run.py": "import bad\nimport good\nfrom lib import here"})

    assert project.summary() == ["run.py:1 error import-failed"]


def test_a_failed_import_hides_no_other_failure(project):
    project.have("bad 1", "bad", "from . import sub\nraise RuntimeError", sub="x = 1")
    project.have("user 1", "user", "from bad.sub import x")
    project.write({"run.py": "import bad\nimport user"})

    assert project.summary() == ["run.py:1 error import-failed", "run.py:2 error import-failed"]


def test_a_missing_attribute_is_still_found_after_a_failed_import(project):
    project.have("bad 1", "bad", "raise RuntimeError")
    project.have("good 1", "good", sub="")
    project.write({"run.py": "import bad\nfrom good import sub\nsub.gone"})

    assert project.summary() == ["run.py:1 error import-failed", "run.py:3 error missing-name"]


def test_packages_that_conflict_in_separate_scripts(project):
    project.have("one 1", "one")
    project.have("two 1", "two", "import sys\nassert 'one' not in sys.modules")
    project.have("plugin 1", "plugin", "import sys\nassert 'lib' in sys.modules")
    project.write({"a.py": "import lib, one", "b.py": "import two", "c.py": "import lib, plugin"})

    assert project.summary() == []


def test_an_import_that_depends_on_an_earlier_one_survives_a_crash(project):
    project.have("bad 1", "bad", "import os; os.abort()")
    project.have("plugin 1", "plugin", "import sys\nsys.modules['lib'].device = 1")
    project.write({"run.py": "import lib\nimport bad\nimport plugin\nlib.device"})

    assert project.summary() == ["run.py:2 error import-failed"]


def test_imports_do_not_reach_the_network(project, world, server):
    fetch = f"import urllib.request\nurllib.request.urlopen({world.public.url!r})"
    project.have("eager 1", "eager", fetch)
    project.have("polite 1", "polite", f"try:\n    exec({fetch!r})\nexcept OSError:\n    pass")
    project.write({"run.py": "import polite\nimport eager"})

    assert project.summary() == ["run.py:2 warning unchecked"]
    assert server.log == []


def test_the_cause_behind_a_lazy_module(project):
    lazy = "def __getattr__(name):\n    if name != 'Model': raise AttributeError(name)\n"
    lazy += "    try: import lazy.model\n    except Exception as e: raise RuntimeError('no') from e"
    project.have("lazy-dist 1", "lazy", lazy, model="import flash_attn")
    project.write({"run.py": "from lazy import Model"})

    (finding,) = project.findings()

    assert (finding["code"], finding["package"]) == ("denied-import", "lazy-dist")
    assert finding["message"].startswith("lazy-dist 1 imports flash_attn, which is not installed")
    assert "accelpin setup --shims" in finding["hint"]


def test_a_module_that_explains_its_own_missing_names(project):
    explain = "def __getattr__(name):\n    raise AttributeError('It was removed.')"
    project.have("new-dist 2", "new", explain)
    project.write({"run.py": "import new\nnew.old"})

    (finding,) = project.findings()

    assert finding["message"].startswith("new-dist 2 has no new.old\n")


def test_a_distribution_without_a_record(project, world):
    info = {"Old-1.0.egg-info/PKG-INFO": "Name: Old\nVersion: 1.0"}
    write_tree(
        world.site, {**info, "Old-1.0.egg-info/top_level.txt": "aged", "aged/__init__.py": ""}
    )
    project.write({"run.py": "from aged import gone"})

    assert [finding["package"] for finding in project.findings()] == ["old"]


def test_modules_that_are_not_installed(project, world):
    world.have("space-a 1", module="space/a")
    code = (
        "import tqdm\nimport unknown\nimport space.b\nimport xformers.ops\nimport pkg_resources\n"
    )
    code += "def f():\n    import flash_attn\n    import optional"
    project.write({"run.py": code, "requirements.txt": "the-lib\nxformers\nx; os_name == 'nt'"})
    assert project.summary() == [
        "run.py:1 note undeclared-import",
        "run.py:2 note undeclared-import",
        "run.py:3 note undeclared-import",
        "run.py:4 error denied-import",
        "run.py:5 error missing-module",
        "run.py:7 note denied-import",
    ]

    project.write({"requirements.txt": "tqdm"})

    assert project.summary()[:2] == [
        "run.py:1 error missing-module",
        "run.py:2 warning undeclared-import",
    ]


def test_the_hint_for_a_denied_dependency_works(project, world):
    world.public.add("triton 3.6.0")
    project.have("kernels 1", "kernels", "import triton")
    project.write({"run.py": "import kernels"})
    (finding,) = project.findings()
    assert "accelpin install --allow triton triton" in finding["hint"]

    world.install("--allow triton triton", on="--accel cpu")

    assert project.summary() == []


def test_a_project_that_works_around_a_missing_name(project):
    project.have("aged 1", "aged", "from collections import Gone")
    patch = "import collections\nfor name in ['Gone']:\n    setattr(collections, name, 1)\n"
    project.write({"a/__init__.py": f"{patch}import aged"})

    assert project.summary() == ["a/__init__.py:4 note unchecked"]
    assert project.summary("--import a") == []


def test_an_import_that_fails_in_the_projects_own_code(project):
    project.have(
        "torch 2.9.1", "torch", "def device(): assert 0, 'Torch not compiled with CUDA enabled'"
    )
    model = "import torch\n\ndef load(device=torch.device()): pass"
    project.write(
        {"generate.py": "import a.model", "a/model.py": model, "other.py": "import lib.x"}
    )

    other, finding = project.findings("--import generate")

    assert (other["file"], other["severity"]) == ("project/other.py", "warning")
    assert (finding["file"], finding["line"], finding["package"]) == ("project/a/model.py", 3, None)
    assert "must use cpu and gloo" in finding["hint"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("\nfrom lib import gone", "src/a.py:2 error missing-name"),
        ("\nimport unknown", "src/a.py:2 error undeclared-import"),
        ("\ndef f(:", "src/a.py:2 error import-failed"),
        ("import os\nos.abort()", "src/a.py:2 error import-failed"),
    ],
)
def test_a_failed_import_option_is_one_error(project, code, expected):
    project.write({"src/a.py": code})

    assert [line for line in project.summary("--import a") if " note " not in line] == [expected]


def test_an_import_option_that_names_no_module(project):
    project.write({"a.py": ""})

    assert "there is no module b in project" in project.run("--import b", status=1).out


def test_an_import_option_reads_the_root_and_writes_nothing_there(project):
    code = "import a.b\nassert open('VERSION').read() == '1'\nopen('run.log', 'w')"
    project.write({"run.py": code, "a/b.py": "", "VERSION": "1"})
    before = snapshot(project.root)

    assert project.summary("--import run") == []
    assert snapshot(project.root) == before


def test_failures_as_data_follow_the_environment_within_one_session(project, world):
    project.have("outer-dist 1.0", "outer", "import inner")
    project.have("inner-dist 0.5", "inner", "from lib import gone")
    project.write({"run.py": "import os\nfrom outer import inner", "demo/app.py": "import absent"})
    options = Options(settings={"accel": ("cpu",)})

    with open_session(Runtime(world.environ), options, Access.READ) as session:
        result = verify_project(session, VerifyOptions("project"))
        project.have("absent-dist 1", "absent", "raise ValueError")
        later = verify_project(session, VerifyOptions("project"))

    reached, demo = result.failures
    cause = reached.cause
    assert (str(reached.imported), reached.entry_point) == ("outer.inner", "project/run.py")
    assert (cause.exception, cause.missing_module, cause.missing_name) == (
        "ImportError",
        "lib",
        "gone",
    )
    assert [package.name for package in cause.chain] == ["outer-dist", "inner-dist"]
    assert (cause.importer.name, cause.provider.name) == ("inner-dist", "the-lib")
    assert (cause.is_not_installed, demo.cause.is_not_installed) == (False, True)
    assert demo.entry_point is None
    assert set(map(str, result.required)) == {"outer.inner"}
    assert later.failures[1].cause.importer.name == "absent-dist"


NO_MODULE = "ModuleNotFoundError: No module named"


@pytest.mark.parametrize(
    ("on", "error", "cause", "fix"),
    [
        ("--accel cpu", f"{NO_MODULE} 'triton'", "does not install", "--allow triton triton"),
        (MUSA, f"{NO_MODULE} 'triton'", "is not installed", f"accelpin install {MUSA} triton"),
        (MUSA, f"{NO_MODULE} 'flash_attn'", "rule flash-attn", f"setup {MUSA} --shims"),
        (MUSA, f"{NO_MODULE} 'xformers'", "rule cuda-attention", f"setup {MUSA} --shims"),
        (MUSA, f"{NO_MODULE} 'cupy'", "rule cuda-only", "remove the import of cupy"),
        (MUSA, "AssertionError: Torch not compiled with CUDA enabled", "says cuda", "torchada"),
        ("--accel rocm", "AssertionError: Torch not compiled with CUDA enabled", "cuda", "doctor"),
        (MUSA, f"{NO_MODULE} 'pkg_resources'", "setuptools", "'setuptools<81'"),
        (MUSA, f"{NO_MODULE} 'impala'", "no rule knows", "vendor"),
        (MUSA, "AttributeError: module 'numpy' has no attribute 'float'.", "1.24", "write float"),
        ("--accel cpu", "KeyError: 1", "no rule knows", "vendor"),
    ],
)
def test_doctor_explains_the_same_failures(world, on, error, cause, fix):
    warning = "A warning. Error caught was: No module named 'mamba_ssm'"
    world.write("log", f"{warning}\nTraceback (most recent call last):\n  File x\n{error}\n")

    (check,) = json.loads(world.run(f"doctor {on} --explain log --format json", 1).out)["checks"]

    assert cause in check["cause"]
    assert fix in check["fix"]
