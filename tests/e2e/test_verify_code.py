"""What `verify` reads in a project's code. `lib` is installed, and has no name `gone`."""

import os
import subprocess

import pytest

from accelpin.verify.project import MAX_FILES
from tests.support.verifying import Project
from tests.support.world import MUSA, snapshot

BAD = "from lib import gone\n"


@pytest.fixture
def project(world):
    project = Project(world)
    project.have("the-lib 2.0", "lib", "here = 1\nclass Base: pass\n", sub="here = 1")
    return project


@pytest.mark.parametrize(
    ("files", "reached"),
    [
        ({"run.py": "import a.b.c", "a/b/c.py": ""}, "a/b/__init__.py"),
        ({"run.py": "from a.b import c"}, "a/b/c.py"),
        ({"a/__init__.py": "from .b import c", "a/b/c.py": "from ..d import gone"}, "a/d.py"),
        ({"a/__init__.py": "from . import b"}, "a/b.py"),
        ({"a/__init__.py": "from a.b import gone"}, "a/b.py"),
        ({"src/a/__init__.py": "import a.b"}, "src/a/b.py"),
        ({"run.py": "from a import *", "a/__init__.py": "__all__ = ['b']"}, "a/b.py"),
        ({"run.py": "import importlib\nimportlib.import_module('a.b')"}, "a/b.py"),
        ({"run.py": "import a.b", "a/b.py": "import a.c", "a/c.py": "import a.b, a.d"}, "a/d.py"),
        ({"run.py": "import sys\nsys.path.append('vendor')\nimport b"}, "vendor/b.py"),
        (
            {
                "run.py": "import a.paths\nimport b",
                "a/paths.py": "import sys\nfrom pathlib import Path\n"
                "ROOT = Path(__file__).resolve().parents[1]\n"
                "if ROOT:\n    sys.path.insert(0, str(ROOT / 'vendor'))",
            },
            "vendor/b.py",
        ),
        (
            {
                "run.py": "import os.path as osp, sys\n"
                "sys.path += [osp.join(osp.dirname(osp.abspath(__file__)), 'vendor')]\nimport b"
            },
            "vendor/b.py",
        ),
        ({"pyproject.toml": "[project]\nname='p'\nscripts={go='tools.go:main'}"}, "tools/go.py"),
        ({"setup.py": "setup(entry_points={'console_scripts': ['g=tools.go:f']})"}, "tools/go.py"),
        (
            {"setup.cfg": "[options.entry_points]\nconsole_scripts =\n  g = tools.go:f"},
            "tools/go.py",
        ),
        (
            {"pyproject.toml": "[tool.setuptools.packages.find]\nwhere=['python']"},
            "python/a/__init__.py",
        ),
        ({".gitignore": "made.py", "a/__init__.py": "from . import made"}, "a/made.py"),
        (
            {
                "a/__init__.py": "from .b import gone",
                "a/b.py": "try:\n    from .c import gone\nexcept Exception:\n    pass",
            },
            "a/c.py",
        ),
    ],
)
def test_a_file_that_an_entry_point_reaches_has_an_error(project, files, reached):
    project.write({**files, reached: BAD, "demo/other.py": BAD})

    assert project.summary() == sorted(
        [f"{reached}:1 error missing-name", "demo/other.py:1 warning missing-name"]
    )


@pytest.mark.parametrize(
    ("files", "other"),
    [
        ({"a/__init__.py": ""}, "a/b.py"),
        ({"a/__init__.py": "def f():\n    from . import b"}, "a/b.py"),
        ({"run.py": "from a import b", "a/__init__.py": "b = 1"}, "a/b.py"),
        (
            {
                "a/__init__.py": "from .b import Model",
                "a/b.py": "try:\n    from .c import Model\nexcept Exception:\n    Model = None",
            },
            "a/c.py",
        ),
        ({"run.py": ""}, "tests/__init__.py"),
        ({"run.py": ""}, "training/__init__.py"),
        ({"run.py": ""}, "conftest.py"),
    ],
)
def test_any_other_file_has_a_warning(project, files, other):
    project.write({**files, other: BAD})

    assert project.summary() == [f"{other}:1 warning missing-name"]
    project.run("--strict", status=1)


HARMLESS = {
    "try": f"try:\n    {BAD}except ImportError:\n    {BAD}",
    "typing": f"import typing\nif typing.TYPE_CHECKING:\n    {BAD}",
    "function": f"class A:\n    async def f(self):\n        {BAD}",
    "condition": f"import sys\nif sys.platform == 'win32':\n    {BAD}",
    "suppress": f"import contextlib\nwith contextlib.suppress(ImportError):\n    {BAD}",
    "attribute_in_function": "import lib\ndef f(): return lib.gone\ng = lambda: lib.gone",
    "attribute_branch": "import lib\nx = lib.gone if lib.here > 1 else lib.here or lib.gone",
    "attribute_loop": "import lib\nx = [lib.gone for _ in ()]",
    "annotation": "from __future__ import annotations\nimport lib\ndef f(x: lib.gone): pass",
    "rebound": "import lib\nlib = wrap(lib)\nlib.gone",
    "replaced_by_star": "import lib\nfrom os import *\nlib.gone",
    "not_a_module": "import lib\nlib.Base.added_later",
    "submodule": "import lib\nlib.sub.here",
    "patched": "import lib\nlib.added = 1\nlib.added",
    "main_module": "from __main__ import x",
    "words": "# cuda\n'''Runs without cuda.'''\nbarracuda = 1",
}


def test_guarded_and_uncertain_code_has_no_finding(project):
    project.write({f"case_{name}.py": code for name, code in HARMLESS.items()})

    assert project.summary() == []


CERTAIN = {
    "alias": "import lib as l\nx = l.gone",
    "base": "import lib\nclass A(lib.gone): pass",
    "class_body": f"class A:\n    {BAD}",
    "decorator": "import lib\n@lib.gone\ndef f(): pass",
    "default": "import lib\ndef f(x=lib.gone): pass",
    "finally": f"try:\n    {BAD}finally:\n    pass",
    "from_import": "from lib import sub\nprint(sub.gone())",
    "standard_library": "import os\nos.gone",
    "submodule": "\nimport lib.gone\nlib.gone.x",
    "tested": "import lib\nif lib.gone: pass",
}


def test_what_is_certain_to_run_has_an_error(project):
    project.write({f"case_{name}.py": code for name, code in CERTAIN.items()})

    assert project.summary() == [f"case_{name}.py:2 error missing-name" for name in CERTAIN]


def test_a_main_block_has_a_warning(project):
    project.write({"run.py": f"if __name__ == '__main__':\n    {BAD}"})

    assert project.summary() == ["run.py:2 warning missing-name"]


def test_the_project_and_an_installed_package_hide_each_other_as_in_python(project):
    project.write(
        {
            "run.py": BAD,  # a directory without __init__.py does not hide a package
            "lib/app.py": "",
            "scripts/lib.py": "gone = 1",
            "scripts/beside.py": BAD,
            "a/__init__.py": "from . import b",
            "a/b.py": BAD,  # in a package, a sibling is not on the path
            "a/lib.py": "gone = 1",
            "tools/unknown.py": f"import sys\nsys.path.insert(0, find())\n{BAD}",
        }
    )

    assert project.summary() == ["a/b.py:1 error missing-name", "run.py:1 error missing-name"]


def test_environments_builds_and_ignored_files_are_skipped(project):
    skipped = (
        "env/x.py",
        "conda/x.py",
        "build/x.py",
        ".tox/x.py",
        "out/x.py",
        "old.py",
        "setup.py",
    )
    project.write(dict.fromkeys((*skipped, "a/build/__init__.py", "tracked/x.py"), BAD))
    project.write({"env/pyvenv.cfg": "", "conda/conda-meta/history": ""})
    project.write({".gitignore": "out/\n/old.py\ntracked\n"})
    (project.root / "loop").symlink_to(project.root)
    os.mkfifo(project.root / "pipe.py")
    package = "a/build/__init__.py:1 warning missing-name"
    assert project.summary() == [package]

    subprocess.run("git init -q && git add -f tracked", shell=True, cwd=project.root, check=True)

    assert project.summary() == [package, "tracked/x.py:1 warning missing-name"]


def test_a_file_that_cannot_be_parsed_is_a_note(project):
    project.write(
        {
            "big.py": BAD + "#" * 5_000_000,
            "binary.py": b"\0\xff",
            "deep.py": "x = " + "-" * 100_000 + "1",
            "latin.py": f"# coding: latin-1\r\n'é'\r\n{BAD}".encode("latin-1"),
            "marked.py": BAD.encode("utf-8-sig"),
            "old.py": "import os\nprint 'a'\n",
        }
    )

    found = [line.partition(":")[0] + line[line.index(" ") :] for line in project.summary()]

    assert found[:2] == ["big.py note unchecked", "binary.py note syntax-error"]
    assert found[2].startswith("deep.py note ")
    assert project.summary()[3:] == [
        "latin.py:3 error missing-name",
        "marked.py:1 error missing-name",
        "old.py:2 note syntax-error",
    ]


def test_a_chain_of_imports_can_be_longer_than_the_recursion_limit(project):
    project.write({f"a/m{n}.py": f"from . import m{n + 1}" for n in range(1200)})
    project.write({"a/__init__.py": "from . import m0", "a/m1200.py": BAD})

    assert project.summary() == ["a/m1200.py:1 error missing-name"]


def test_too_many_files_are_refused(project):
    project.root.mkdir()
    for number in range(MAX_FILES + 1):
        (project.root / f"{number}.py").touch()

    assert "more than 50,000 Python files" in project.run(status=2).err


def test_the_projects_code_is_not_run_even_if_it_is_installed_editable(project, world):
    code = f"open({str(world.folder / 'ran')!r}, 'w')\n{BAD}"
    project.write({"run.py": "import a", "odd/place/a/__init__.py": code})
    (world.site / "project.pth").write_text(str(project.root / "odd/place"))
    before = snapshot(project.root)

    assert project.summary() == ["odd/place/a/__init__.py:2 error missing-name"]
    assert not (world.folder / "ran").exists()
    assert snapshot(project.root) == before


def test_a_missing_module_of_the_project(project):
    project.write(
        {"a/__init__.py": "from .version import *\nfrom ._C import f", "a/_C.abi3.so": ""}
    )

    assert project.summary() == ["a/__init__.py:1 warning missing-module"]


def test_a_generated_module_that_is_missing_is_an_error(project):
    project.write(
        {"a/__init__.py": "from .version import v", "a/setup.py": "", ".gitignore": "version.py\n"}
    )

    assert project.summary() == ["a/__init__.py:1 error missing-module"]
    assert project.findings()[0]["hint"].endswith("a/setup.py")

    project.write({"a/version.py": "v = 1"})
    assert project.summary() == []


def test_a_submodule_that_was_not_cloned(project):
    modules = '[submodule "x"]\n\tpath = third party/x\n\turl = ../x\n'
    project.write({"run.py": "", ".gitmodules": modules})
    (project.root / "third party/x").mkdir(parents=True)

    (finding,) = project.findings()
    assert finding["message"] == "these git submodules are empty: third party/x"
    assert finding["hint"].endswith("submodule update --init --recursive")

    project.write({"third party/x/x.py": ""})
    assert project.summary() == []


def test_cuda_code_has_one_note_for_each_file(project):
    project.write({"a.py": "\ndef f(x):\n    x.cuda()\n    x.to('cuda:0')", "b.py": "g('nccl')"})

    assert project.summary() == ["a.py:3 note cuda-code", "b.py:1 note cuda-code"]
    assert "import torchada" in project.findings(on=MUSA)[0]["hint"]
    assert project.summary(on="--accel rocm") == []


def test_comments_and_severities_work_as_in_check(project):
    project.write({"a.py": "from lib import gone  # accelpin: ignore[missing-name]", "b.py": BAD})

    assert project.summary() == ["b.py:1 error missing-name"]
    assert project.summary("--severity missing-name=note") == ["b.py:1 note missing-name"]
    assert project.run("--format github", 1).out.startswith("::error file=project/b.py,line=1,")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("nowhere", "cannot read the directory nowhere: No such file"),
        ("project/a/b.py", "Not a directory"),
        ("project/empty", "has no Python files"),
        ("project project", "give one directory"),
        ("--import a/b.py project", "as in: --import a.b"),
        ("--import-timeout 0 project", "give a number"),
    ],
)
def test_wrong_usage(project, world, arguments, expected):
    project.write({"a/b.py": "", "empty/README": ""})

    assert expected in world.run(f"verify --accel cpu {arguments}", 2).err


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"run.py": "from util import y", "util.py": "x = 1"}, "run.py:1"),
        ({"a/__init__.py": "from . import _C"}, "a/__init__.py:1"),
        ({"a/__init__.py": "", "run.py": "from a import b"}, "run.py:1"),
    ],
)
def test_a_name_that_the_projects_own_module_lacks(project, files, line):
    project.write(files)

    assert project.summary() == [f"{line} warning missing-module"]


@pytest.mark.parametrize(
    "code",
    [
        "if 1:\n    y = 1",
        "for y in (1,): pass",
        "with open(__file__) as y: pass",
        "x, *y = 1, 2",
        "class y: pass",
        "def f():\n    global y",
        "from os.path import *",
        "globals()['y'] = 1",
        "def __getattr__(name): return 1",
    ],
)
def test_each_way_to_define_a_name(project, code):
    project.write({"run.py": "from util import y, __file__", "util.py": code})

    assert project.summary() == []


NO_CUDA = "def current_device():\n    raise AssertionError('Torch not compiled with CUDA enabled')"


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        ("import torch\nDEVICE = torch.cuda.current_device()", True),
        ("import torch\nclass A:\n    def f(device=torch.cuda.current_device()): pass", True),
        ("from torch import cuda\nDEVICE = cuda.current_device()", True),
        ("import torch\ndef f():\n    torch.cuda.current_device()", False),
        ("import torch\nDEVICE = torch.cuda.current_device() if 0 else 'cpu'", False),
        ("import torch\ntry:\n    torch.cuda.current_device()\nexcept Exception: pass", False),
    ],
)
def test_a_call_on_import_that_needs_cuda(project, code, fails):
    project.have("torch 2.9.1+cpu", "torch", "from . import cuda", cuda=NO_CUDA)
    project.write({"run.py": code})

    errors = [finding for finding in project.findings() if finding["severity"] == "error"]

    assert [finding["line"] for finding in errors] == [len(code.splitlines())] * fails
    assert all("current_device() is called on import" in error["message"] for error in errors)


def test_such_a_call_passes_where_it_works(project):
    project.have("torch 2.9.1+cpu", "torch", "from . import cuda", cuda="current_device = int")
    project.write({"run.py": "import torch\nDEVICE = torch.cuda.current_device()"})

    assert project.summary() == ["run.py:2 note cuda-code"]
