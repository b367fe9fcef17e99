"""Every hint works: doing what a message says gets past that message."""

import ast
import os
import re
import shlex
import shutil
import socket
import ssl
import sys
import venv

import pytest
import tomli
import trustme
from packaging.requirements import Requirement
from pytest_httpserver import HTTPServer
from werkzeug import Response

from accelpin.config.commands import COMMANDS
from accelpin.config.settings import load_layers
from tests.support.archives import Package, library, write_tree
from tests.support.hints import Hint
from tests.support.index import Index
from tests.support.pythons import base_python, use
from tests.support.world import MUSA, PLUGIN, ROOT, TORCH

PLAN = f"install --dry-run {MUSA}"
ASCEND = "--accel ascend --sdk 9.1.0"
STACK = [TORCH, PLUGIN]
OLD_STACK = ["torch 2.7.1+musa4.3.0", "torch-musa 2.7.1+musa4.3.0"]
NEW_STACK = ["torch 2.13.0+musa5.2.0", "torch-musa 2.13.0+musa5.2.0"]
CUDA_TORCH = "torch 2.9.1+cu128"
APP_LOCK = [f"lock {MUSA} app"]
PROJECT = "[project]\nname = 'p'\nversion = '1'\ndependencies = [{}]\n"
CANN_PACKAGES = ("absl-py", "attrs", "cffi", "cython", "decorator", "numpy", "pathlib2")
CANN_PACKAGES += ("protobuf", "psutil", "requests", "scipy", "sympy")
COMMAND = r"(accelpin [^;`\n]*)"
FIX = rf"fix: .*?{COMMAND}"


def cuda_wheel(world):
    world.wheel("ext 1", files={"ext/_C.so": library("_C.so", "libcudart.so.12")})


def local_project(text, **options):
    return lambda world: write_tree(world.folder / "p", Package.parse(text).project(**options))


def without(pattern):
    return lambda world: [path.unlink() for path in world.site.glob(pattern)]


def redirects_to_public(world):
    location = {"Location": f"{world.public.url}/triton/"}
    world.vendor.intercept = lambda request: (
        Response("", 302, location) if "triton" in request.path else None
    )


def only_for_windows(*texts):
    return lambda world: world.public.add(*texts, tag="py3-none-win_amd64")


def needs_newer_setuptools(world):
    world.public.add("setuptools 59", "setuptools 80")
    code = "import setuptools\nif '59' in setuptools.ORIGIN: exit(\"No module named 'distutils'\")"
    world.public.add_sdist("app 1", code=code, build_requires=["setuptools<60"])


def other_environment(*texts):
    def prepare(world):
        venv.create(world.folder / "other", symlinks=True)
        world.have(*texts, site=next(world.folder.glob("other/lib/*/site-packages")))

    return prepare


def managed_python(world):
    base_python(world.folder / "base")
    use(world, world.folder / "base")
    next(world.folder.glob("base/lib/python*")).joinpath("EXTERNALLY-MANAGED").write_text("")


def changed_file(world):
    (file,) = world.public.files.values()
    name, data = Package.parse("app 1").wheel("changed")
    world.public.put("app", name, data, file.metadata)


REFUSALS = {
    "allow a denied name": Hint(
        f"{PLAN} xformers", "denied-package", r"(--allow \S+) installs it", public=["xformers 1"]
    ),
    "allow one of a group": Hint(
        f"{PLAN} cudf cuml cugraph",
        "3 packages are denied",
        r"(--allow NAME) installs one",
        fill={"NAME": "cudf,cuml,cugraph"},
        public=["cudf 1", "cuml 1", "cugraph 1"],
    ),
    "use the replacement": Hint(
        f"{PLAN} faiss-gpu",
        "denied-package",
        r"use (\S+) instead",
        replaces="faiss-gpu",
        public=["faiss-cpu 1"],
    ),
    "adapt a denied name": Hint(f"{PLAN} xformers", "denied-package", r"(--adapt) skips it"),
    "name the other platform": Hint(
        "install --dry-run torch-musa", "denied-package", r"pass (--accel \w+)", vendor=STACK
    ),
    "drop a denied dependency": Hint(
        f"{PLAN} app", "denied-dependency", r"(--override '.*?')", public=["app 1: nvidia-cublas"]
    ),
    "replace a denied dependency": Hint(
        f"{PLAN} app",
        "denied-dependency",
        r"(--override '.*?')",
        gives="+ faiss-cpu",
        public=["app 1: faiss-gpu", "faiss-cpu 1"],
    ),
    "drop several denied dependencies": Hint(
        f"{PLAN} app",
        "denied-dependency",
        r"pass (--override .*') if",
        gives="+ faiss-cpu",
        public=["app 1: nvidia-cublas | nvidia-nccl-cu12 | pycuda | faiss-gpu", "faiss-cpu 1"],
    ),
    "allow several denied dependencies": Hint(
        f"{PLAN} app",
        "denied-dependency",
        r"(--allow \S+) installs them",
        public=["app 1: nvidia-a | nvidia-b | pycuda", "nvidia-a 1", "nvidia-b 1", "pycuda 1"],
    ),
    "use the older version": Hint(
        f"{PLAN} app",
        "denied-dependency",
        r"use (app==\S+);",
        replaces="app",
        public=["app 2: nvidia-cublas", "app 1"],
    ),
    "keep what adapt skips": Hint(
        f"{PLAN} --adapt app",
        "to keep it",
        r"pass (--override '.*?')",
        gives="+ app",
        public=["app 1: nvidia-cublas"],
    ),
    "allow a dropped dependency": Hint(
        "install --dry-run --accel cpu app",
        "edge-dropped",
        r"pass (--allow \S+)",
        gives="+ triton",
        public=["app 1: triton", "triton 3"],
    ),
    "allow a CUDA wheel": Hint(
        f"{PLAN} -f wheels ext", "foreign-build", r"(--allow \S+) installs", prepare=cuda_wheel
    ),
    "remove the label": Hint(
        f"{PLAN} ext==1+cu121",
        "foreign-build",
        r"write (\S+), without",
        replaces="ext==1+cu121",
        public=["ext 1"],
    ),
    "write plain torch": Hint(
        f"{PLAN} torch==2.1.0+cu121",
        "foreign-build",
        r"write plain (\w+)",
        replaces="torch==2.1.0+cu121",
        vendor=STACK,
    ),
    "adapt a CUDA index": Hint(
        f"{PLAN} torch -i PUBLIC -i https://download.pytorch.org/whl/cu121",
        "foreign-index",
        r"(--adapt) ignores",
        vendor=STACK,
    ),
    "allow a package that overwrites the stack": Hint(
        f"{PLAN} -f wheels patch",
        "would overwrite",
        r"pass (--allow \S+)",
        installed=STACK,
        prepare=lambda world: world.wheel("patch 1", module="torch"),
    ),
    "allow pre-releases": Hint(
        f"{PLAN} --only-final lib app",
        "is a pre-release",
        r"pass (--all-releases \S+)",
        public=["app 1: lib>1", "lib 1", "lib 2rc1"],
    ),
    "adapt a denied dependency": Hint(
        f"{PLAN} app", "denied-dependency", r"(--adapt) skips", public=["app 1: nvidia-cublas"]
    ),
    "adapt to the replacement": Hint(
        f"{PLAN} faiss-gpu", "denied-package", r"(--adapt) changes", public=["faiss-cpu 1"]
    ),
    "adapt to the older version": Hint(
        f"{PLAN} app",
        "denied-dependency",
        r"(--adapt) uses app 1",
        public=["app 2: nvidia-cublas", "app 1"],
    ),
    "adapt a group": Hint(f"{PLAN} cudf cuml cugraph", "are denied", r"(--adapt) skips them"),
    "adapt a CUDA torch": Hint(
        f"{PLAN} torch==2.1.0+cu121", "foreign-build", r"(--adapt) uses the nearest", vendor=STACK
    ),
    "adapt a project's dependency to its replacement": Hint(
        f"{PLAN} ./p",
        "denied-dependency",
        r"(--adapt) replaces",
        public=["faiss-cpu 1"],
        prepare=local_project("p 1: faiss-gpu"),
    ),
    "adapt a project's indirect dependency": Hint(
        f"{PLAN} ./p",
        "denied-dependency",
        r"(--adapt) leaves out app",
        public=["app 1: pycuda"],
        prepare=local_project("p 1: app"),
    ),
    "adapt a project's pin on torch": Hint(
        f"{PLAN} ./p",
        "not-at-source",
        r"(--adapt) loosens that project",
        vendor=STACK,
        prepare=local_project("p 1: torch==2.1.0"),
    ),
    "adapt a project's dependency": Hint(
        f"{PLAN} ./p",
        "denied-dependency",
        r"(--adapt) leaves out",
        prepare=local_project("p 1: pycuda"),
    ),
    "drop a denied build requirement": Hint(
        f"{PLAN} ./p",
        "denied-dependency",
        r"pass (--override '.*?')",
        prepare=local_project("p 1", build_requires=["pycuda"]),
    ),
    "drop a missing build requirement": Hint(
        f"{PLAN} app",
        "is a build requirement",
        r"with (--override '.*?')",
        fill={"NAME": "absent"},
        prepare=lambda world: world.public.add_sdist("app 1", build_requires=["absent"]),
    ),
    "lend a module to a build": Hint(
        f"{PLAN} ./p",
        "without declaring it",
        r"and pass (--no-build-isolation)",
        fill={"--no": "lib --no"},
        public=["lib 1"],
        prepare=local_project("p 1", code="import lib"),
    ),
}

SOURCES = {
    "a failed source": Hint(
        f"{PLAN} torch",
        "source-failed",
        r"pass (--source \S+)",
        fill={"WHERE": "wheels"},
        wheels=STACK,
        prepare=lambda world: world.vendor.answer(500),
    ),
    "a package that the source lacks": Hint(
        f"{PLAN} triton",
        "not-at-source",
        r"pass (--source \S+)",
        fill={"WHERE": "wheels"},
        wheels=["triton 3.2.0"],
    ),
    "a vendor without an index": Hint(
        "install --dry-run --accel hygon torch",
        "no index is known",
        r"pass (--source \S+)",
        fill={"DIRECTORY": "wheels"},
        wheels=["torch 2.9.0+das.opt1.dtk2604"],
    ),
    "the SDK of the matching build": Hint(
        f"{PLAN} torch==2.7.1", "not-at-source", r"pass (--sdk [\d.]+)", vendor=STACK + OLD_STACK
    ),
    "the SDK of a wheel": Hint(
        f"check {MUSA} r.txt",
        "not 5.2.0",
        r"pass (--sdk [\d.]+)",
        files={"r.txt": "torch==2.7.1+musa4.3.0"},
    ),
    "state the SDK": Hint(
        "install --dry-run --accel musa torch",
        "the SDK was not found",
        r"pass (--sdk) with",
        fill={"--sdk": "--sdk 5.2.0"},
        vendor=STACK,
    ),
    "torch-npu from the public index": Hint(
        f"install --dry-run {ASCEND} torch",
        "not-at-source",
        r"public index: (--source [\w=-]+)",
        vendor=["torch 2.7.1+cpu"],
        public=["torch-npu 2.7.1.post8", "pyyaml 6", "setuptools 80"],
    ),
    "AMD's own index": Hint(
        "install --dry-run --accel rocm --source rocm=wheels torch",
        "not-at-source",
        r"pass (--accel [\w-]+)",
        replaces="--accel rocm",
        wheels=["torch 2.11.0+rocm7.14.0"],
    ),
    "a source that redirects to the public index": Hint(
        f"{PLAN} triton",
        "redirects to the public index",
        r"pass (--source \S+)",
        public=["triton 3.2.0"],
        prepare=redirects_to_public,
    ),
    "a source without torch": Hint(
        f"rules --live {MUSA}",
        "lists no torch",
        r"with (--source \S+)",
        fill={"WHERE": "wheels"},
        wheels=STACK,
    ),
    "a vendor's source under --no-index": Hint(
        f"{PLAN} --no-index torch",
        "--no-index",
        r"(--source \S+)",
        fill={"WHERE": "wheels"},
        wheels=STACK,
    ),
    "a package on no index": Hint(
        f"{PLAN} app", "has no app", r"with (-f) or", fill={"-f": "-f wheels"}, wheels=["app 1"]
    ),
    "a package under --no-index": Hint(
        f"{PLAN} --no-index app",
        "or remove --no-index",
        r"with (-f), or",
        fill={"-f": "-f wheels"},
        wheels=["app 1"],
    ),
    "a dependency without a wheel for this machine": Hint(
        f"{PLAN} app",
        "no-solution",
        r"pass (--override '.*?')",
        gives="+ decord2",
        public=["app 1: decord", "decord2 3"],
        prepare=only_for_windows("decord 0.6"),
    ),
    "adapt to the alternative": Hint(
        f"{PLAN} decord",
        "no-solution",
        r"(--adapt) replaces",
        gives="+ decord2",
        public=["decord2 3"],
        prepare=only_for_windows("decord 0.6"),
    ),
    "adapt by skipping what has no wheel": Hint(
        f"{PLAN} lib", "no-solution", r"(--adapt) skips", prepare=only_for_windows("lib 1")
    ),
    "a wheel of one's own": Hint(
        f"{PLAN} lib",
        "no-solution",
        r"directory with (-f)",
        fill={"-f": "-f wheels"},
        wheels=["lib 1"],
        prepare=only_for_windows("lib 1"),
    ),
    "adapt a known failure of a build": Hint(
        f"{PLAN} app",
        "build-failed",
        r"with (--adapt) it is built",
        prepare=needs_newer_setuptools,
    ),
    "build with the target's packages": Hint(
        f"{PLAN} app",
        "build-failed",
        r"and pass (--no-build-isolation)",
        fill={"--no": "setuptools>=66.1 --no"},
        prepare=needs_newer_setuptools,
    ),
    "the cache's directory": Hint(
        f"{PLAN} app",
        "cache-unusable",
        r"pass (--cache-dir)",
        fill={"--cache-dir": "--cache-dir other"},
        public=["app 1"],
        files={"cache": "a file"},
    ),
}

NEEDS_NEW_TORCH = {"installed": STACK, "vendor": NEW_STACK, "public": ["app 1: torch>=2.13"]}
NEEDS_NUMPY_2 = {"installed": STACK, "public": ["app 1: numpy>=2", "numpy 1.26", "numpy 2.3"]}
TWO_SDKS = {"installed": [*STACK, "app 1"], "vendor": OLD_STACK}
INSTALLED_STACK = {
    "replace torch": Hint(
        f"{PLAN} app", "stack-protected", r"pass (--upgrade-stack)", **NEEDS_NEW_TORCH
    ),
    "accept any torch": Hint(
        f"{PLAN} app", "stack-protected", r"risk: (--override '.*?')", **NEEDS_NEW_TORCH
    ),
    "adapt a pin on torch": Hint(
        f"{PLAN} torch==2.1.0", "stack-protected", r"(--adapt) loosens", installed=STACK
    ),
    "beat the limit": Hint(f"{PLAN} app", "no-solution", r"by adding (\S+) to", **NEEDS_NUMPY_2),
    "accept any numpy": Hint(
        f"{PLAN} app", "no-solution", r"risk: (--override '.*?')", **NEEDS_NUMPY_2
    ),
    "replace torch with a file": Hint(
        f"{PLAN} wheels/torch-2.13.0+musa5.2.0-py3-none-any.whl",
        "stack-protected",
        r"pass (--upgrade-stack)",
        installed=STACK,
        wheels=NEW_STACK[:1],
        vendor=NEW_STACK[1:],
    ),
    "replace another vendor's torch": Hint(
        f"{PLAN} torch",
        "stack-protected",
        r"pass (--upgrade-stack)",
        installed=["torch 2.9.1+rocm6.4"],
        vendor=STACK,
    ),
    "replace a torch without metadata": Hint(
        f"{PLAN} torch",
        "already importable",
        r"pass (--upgrade-stack)",
        vendor=STACK,
        prepare=lambda world: write_tree(world.site, {"torch/__init__.py": ""}),
    ),
    "move the stack to the given SDK": Hint(
        "install --sdk 4.3.0 app", "is for SDK 5.2.0", f"run: {COMMAND}", **TWO_SDKS
    ),
    "move the stack, which the request does not need": Hint(
        "install --sdk 4.3.0 --upgrade-stack app", "is for SDK 5.2.0", f"run: {COMMAND}", **TWO_SDKS
    ),
    "match a kept package to torch": Hint(
        f"{PLAN} torchvision",
        "does not match",
        r"pass (--upgrade-stack)",
        gives="+ torchvision==0.24.1",
        installed=[*STACK, "torchvision 0.28.0+musa5.2.0"],
        vendor=[*STACK, "torchvision 0.24.1+musa5.2.0"],
    ),
    "replace a package with the same files": Hint(
        f"{PLAN} triton-musa",
        "own the same files",
        r"pass (--upgrade-stack)",
        installed=["triton 3.2.0"],
        vendor=["triton-musa 3.6.0"],
    ),
    "remove a CUDA torch": Hint(
        f"{PLAN} app", "foreign-installed", f"it: {COMMAND}", installed=[CUDA_TORCH, "app 1"]
    ),
    "remove another vendor's torch": Hint(
        f"{PLAN} app",
        "foreign-installed",
        f"it: {COMMAND}",
        installed=["torch 2.9.1+rocm6.4", "app 1"],
    ),
    "remove the leftovers": Hint(
        f"{PLAN} torch",
        "are still installed",
        f"hint: {COMMAND}",
        installed=[CUDA_TORCH, "nvidia-cublas 1"],
        vendor=STACK,
    ),
    "resolve with the installed package": Hint(
        f"{PLAN} -U lib",
        "breaks-installed",
        r"add (\S+) to your",
        installed=["app 1: lib<2", "lib 1"],
        public=["lib 2"],
    ),
    "install over a package without a file list": Hint(
        f"install {MUSA} lib==2",
        "does not list its files",
        f"files: {COMMAND}",
        installed=["lib 1"],
        public=["lib 2"],
        prepare=without("lib-*/RECORD"),
    ),
    "uninstall torch": Hint(
        f"uninstall --dry-run {MUSA} torch",
        "stack-protected",
        r"pass (--upgrade-stack)",
        installed=STACK,
    ),
    "confirm": Hint("uninstall app", "without a terminal", r"pass (--yes)", installed=["app 1"]),
    "see why torch is held back": Hint(
        "install --dry-run --accel cpu torch torchvision",
        "held-back",
        r"add (\S+) to them",
        status=1,
        gives="torchvision cannot be installed",
        vendor=["torch 2.9.1+cpu", "torch 2.10.0+cpu", "torchvision 0.24.1+cpu: torch==2.9.1"],
    ),
    "adapt to a known bound": Hint(
        f"{PLAN} diffusers",
        "known-bound",
        r"(--adapt) applies",
        public=["diffusers 0.20: huggingface-hub", "huggingface-hub 0.25", "huggingface-hub 0.30"],
    ),
}

USAGE = {
    "a misspelt command": Hint(
        "instal --dry-run app", "unknown", r"mean (\w+)\?", replaces="instal", public=["app 1"]
    ),
    "a misspelt platform": Hint(
        "rules --accel mus", "no platform", r"mean (\w+)\?", replaces="mus"
    ),
    "no requirement": Hint(
        PLAN, "no requirement", r"pass (-r \S+)", files={"requirements.txt": ""}
    ),
    "nothing to uninstall": Hint(
        "uninstall --dry-run",
        "error[usage]",
        r"pass (-r \S+)",
        installed=["app 1"],
        files={"requirements.txt": "app"},
    ),
    "a file as a requirement": Hint(
        f"{PLAN} r.txt", "is a file", r"pass (-r \S+)", replaces="r.txt", files={"r.txt": ""}
    ),
    "another machine": Hint(
        f"install {MUSA} --python-version 3.12 app",
        "another machine",
        r"add (--dry-run)",
        public=["app 1"],
    ),
    "the platform of another machine": Hint(
        "lock --python-version 3.12 app",
        "ambiguous-platform",
        r"pass (--accel NAME)",
        fill={"NAME": "cpu"},
        public=["app 1"],
    ),
    "one of FlagOS's platforms": Hint(
        "rules --accel flagos", "ambiguous-platform", r"with one of ([\w-]+)", replaces="flagos"
    ),
    "signs of two platforms": Hint(
        "rules",
        "ambiguous-platform",
        r"pass (--accel \w+)",
        prepare=lambda world: world.environ.update(MUSA_HOME="/m", ASCEND_HOME_PATH="/a"),
    ),
    "a platform that is no tag": Hint(
        f"{PLAN} app --platform ascend",
        "invalid --platform",
        r"such as (\w+)",
        replaces="ascend",
        public=["app 1"],
    ),
    "a missing interpreter": Hint(
        "list",
        "bad-target",
        r"pass (--python) with",
        fill={"--python": "--python env"},
        prepare=lambda world: world.environ.update(ACCELPIN_PYTHON="absent"),
    ),
    "a system's Python": Hint(
        f"install {MUSA} app",
        "managed by the system",
        r"pass (--break-system-packages)",
        public=["app 1"],
        prepare=managed_python,
    ),
    "a platform of another project": Hint(
        "rules",
        "no platform of that name",
        r"pass (--rules) with",
        fill={"--rules": "--rules acme.toml"},
        gives="Platform: acme",
        files={"acme.toml": "[platforms.acme.stack]\nanchor = 'torch'"},
        before=["guard on --rules acme.toml --accel acme"],
    ),
    "a path as --import": Hint(
        "verify --accel cpu --import ./main.py",
        "is not the name of a module",
        r"as in: (--import \S+)",
        replaces="--import ./main.py",
        files={"main.py": ""},
    ),
    "only the dependencies": Hint(
        f"{PLAN} --only-deps -r r.txt",
        "cannot be combined",
        r"as in: (.*)",
        replaces="--only-deps -r r.txt",
        files=Package.parse("p 1").project(),
    ),
    "a setting for the backend": Hint(
        f"{PLAN} app -C key", "error[usage]", r"example: (.*)", replaces="-C key", public=["app 1"]
    ),
    "no name to explain": Hint(
        "explain",
        "error[usage]",
        f"example: {COMMAND}",
        is_instead=True,
        public=["numpy 1"],
        files={"requirements.txt": "numpy"},
    ),
    "no directory": Hint(
        f"download {MUSA} app", "no directory", r"pass (-d DIR)", public=["app 1"]
    ),
    "another lock in the directory": Hint(
        f"download {MUSA} -d . app",
        "refusing to overwrite",
        r"with (-d)",
        fill={"-d": "-d other"},
        public=["app 1"],
        before=APP_LOCK,
    ),
    "a required virtual environment": Hint(
        f"{PLAN} --require-virtualenv app",
        "is not in one",
        r"pass (--python)",
        fill={"--python": "--python env"},
        public=["app 1"],
        prepare=lambda world: use(world, base_python(world.folder / "base")),
    ),
    "a line of another machine": Hint(
        f"{PLAN} 'six @ file:///croot/six/work'",
        "missing-path",
        r"write just (\w+)",
        replaces="'six @ file:///croot/six/work'",
        public=["six 1"],
    ),
    "no command to run": Hint(
        "run",
        "no command",
        f"example: {COMMAND}",
        fill={"python": sys.executable},
        is_instead=True,
        files={"install.py": ""},
    ),
    "a shell script as requirements": Hint(
        f"{PLAN} -r setup.sh",
        "error[",
        f"`{COMMAND}`",
        is_instead=True,
        files={"setup.sh": "#!/bin/sh\ntrue"},
    ),
    "a question without --fix": Hint(
        "doctor --accel cpu --yes", "--yes has no effect", r"add (--fix)"
    ),
    "a network option without --live": Hint(
        f"rules {MUSA} --retries 1", "--retries has no effect", r"add (--live)", vendor=STACK
    ),
    "the newest versions": Hint(
        f"{PLAN} --as-of 2020-01-01 app", "security fixes", r"pass (--as-of now)", public=["app 1"]
    ),
    "a project without a date": Hint(
        f"{PLAN} --as-of auto app", "auto has no effect", r"as in (--as-of \S+)", public=["app 1"]
    ),
}

CUDA_LOCK = {
    "pylock.toml": "lock-version = '1.0'\ncreated-by = 'x'\n[[packages]]\nname = 'pycuda'\n"
    "version = '1'\n[[packages.wheels]]\npath = 'pycuda-1-py3-none-any.whl'\n"
    f"hashes = {{ sha256 = '{'0' * 64}' }}\n"
}
LOCKED = {"public": ["app 1"], "before": APP_LOCK}
LOCKS = {
    "no lock": Hint(
        "sync --dry-run",
        "has no pylock",
        f"`{COMMAND}`",
        files={"requirements.txt": "app"},
        public=["app 1"],
    ),
    "install what is no lock": Hint(
        "sync r.txt", "not a lock", f"use `{COMMAND}`", is_instead=True, files={"r.txt": ""}
    ),
    "the lock's platform": Hint(
        "sync --dry-run --accel cpu",
        "lock-mismatch",
        r"pass (--accel \w+)",
        replaces="--accel cpu",
        **LOCKED,
    ),
    "the lock's SDK": Hint(
        "sync --dry-run --sdk 4.3.0",
        "lock-mismatch",
        r"pass (--sdk \S+)",
        vendor=STACK,
        before=[f"lock {MUSA} torch"],
    ),
    "adapt a lock": Hint(
        f"{PLAN} -r pylock.toml",
        "denied-package",
        r"(--adapt) fits",
        files=CUDA_LOCK,
    ),
    "install what was downloaded": Hint(
        f"download {MUSA} -d bundle app",
        "install with",
        f"with: {COMMAND}",
        is_instead=True,
        gives="+ app",
        public=["app 1"],
    ),
    "a lock for another platform in the gate": Hint(
        "check --accel cpu pylock.toml", "only for musa", r"add (--accel \w+)", **LOCKED
    ),
    "a lock whose source has moved": Hint(
        "sync --dry-run --source musa=.",
        "does not have",
        r"with (--source \S+),",
        fill={"WHERE": "VENDOR"},
        vendor=STACK,
        before=[f"lock {MUSA} torch"],
    ),
    "a lock that is out of date": Hint(
        f"lock {MUSA} --check app lib",
        "stale-lock",
        r"run the (same command without --check)",
        fill={"same command without --check": f"accelpin lock {MUSA} app lib"},
        public=["app 1", "lib 1"],
        before=APP_LOCK,
    ),
    "lock what is no lock": Hint(
        "sync --dry-run r.txt",
        "not a lock",
        f"one with `{COMMAND}`",
        is_instead=True,
        gives="Locked 1 package",
        public=["app 1"],
        files={"r.txt": "app"},
    ),
    "an output that is an input": Hint(
        f"lock {MUSA} -r r.txt -o r.txt",
        "also an input",
        r"with (-o)",
        fill={"-o": "-o locked.txt"},
        files={"r.txt": ""},
    ),
    "a check without a file": Hint(
        f"lock {MUSA} --check -o - app",
        "needs a file",
        r"with (-o)",
        fill={"-o": "-o pylock.toml"},
        **LOCKED,
    ),
    "allow a package in a lock": Hint(
        f"check {MUSA} pylock.toml", "denied-package", r"pass (--allow \S+)", files=CUDA_LOCK
    ),
    "a file that has changed": Hint(
        f"lock {MUSA} app",
        "no longer has the hash",
        r"pass (--upgrade-package \S+)",
        prepare=changed_file,
        **LOCKED,
    ),
    "an output that is no lock": Hint(
        f"lock {MUSA} app",
        "error[",
        r"with (-U)",
        public=["app 1"],
        files={"pylock.toml": "lock-version = ["},
    ),
}

GATE = {
    "a remote include": Hint(
        f"check {MUSA} r.txt",
        "unchecked",
        r"pass (--resolve)",
        public=["app 1"],
        prepare=lambda world: world.write(
            "r.txt", f"-r {world.public.put('r', 'remote.txt', b'app')}"
        ),
    ),
    "the build of a directory": Hint(
        f"check --resolve {MUSA} r.txt",
        "unchecked",
        r"pass (--build)",
        files={"r.txt": "./p"},
        prepare=local_project("p 1"),
    ),
    "a uv project under the guard": Hint(
        "guard status",
        "is a uv project",
        f"run `{COMMAND}`",
        status=1,
        files={"pyproject.toml": PROJECT.format("'torch'"), "uv.lock": ""},
        vendor=["torch 2.9.1+cpu"],
    ),
    "uv's settings are out of date": Hint(
        "configure uv --accel cpu --check",
        "stale-settings",
        r"run the (same command without --check)",
        fill={"same command without --check": "accelpin configure uv --accel cpu"},
        files={"pyproject.toml": PROJECT.format("'torch'")},
        vendor=["torch 2.9.1+cpu"],
    ),
    "a project that is not installed": Hint(
        "verify --accel cpu",
        "missing-module",
        COMMAND,
        files={"requirements.txt": "lib", "main.py": "import lib"},
        public=["lib 1"],
    ),
}


def broken_guard(world):
    world.run("guard on --accel cpu")
    (world.site / ".accelpin/guard.json").write_text("{")


def replaced_by_pip(world):
    shutil.rmtree(next(world.site.glob("triton-*.dist-info")))
    world.have("triton 3.2.0")


DOCTOR = f"doctor {MUSA}"
FIXES = {
    "a CUDA torch": Hint(
        DOCTOR, "it is a CUDA build", FIX, gives="musa5.2.0", installed=[CUDA_TORCH], vendor=STACK
    ),
    "a CUDA torch, with the source that was given": Hint(
        f"{DOCTOR} --source musa=wheels", "a CUDA build", FIX, installed=[CUDA_TORCH], wheels=STACK
    ),
    "a CUDA torch in another environment": Hint(
        f"{DOCTOR} --python other",
        "it is a CUDA build",
        FIX,
        vendor=STACK,
        prepare=other_environment(CUDA_TORCH),
    ),
    "leftovers beside another vendor's torch": Hint(
        DOCTOR,
        "nvidia-cublas",
        rf"leftovers.*\n.*\n *{FIX}",
        installed=["torch 2.9.1+rocm6.4", "nvidia-cublas 1"],
        vendor=STACK,
    ),
    "another SDK": Hint(DOCTOR, "is for SDK 4.3.0", FIX, installed=OLD_STACK, vendor=STACK),
    "no torch": Hint(DOCTOR, "torch is not installed", FIX, vendor=STACK),
    "a mismatch": Hint(
        DOCTOR,
        "is not compatible",
        FIX,
        installed=[*STACK, "torchvision 0.28.0"],
        vendor=[*STACK, "torchvision 0.24.1+musa5.2.0"],
    ),
    "a package that pip has replaced": Hint(
        DOCTOR,
        "another tool installed it",
        rf"its source: {COMMAND}",
        vendor=["triton 3.2.0"],
        before=[f"install {MUSA} triton"],
        prepare=replaced_by_pip,
    ),
    "what CANN imports": Hint(
        f"install --dry-run {ASCEND} -U --upgrade-stack torch",
        "CANN's own tools",
        f"hint: {COMMAND}",
        installed=["pyyaml 6", "setuptools 80"],
        vendor=["torch 2.7.1+cpu", "torch-npu 2.7.1.post8"],
        public=[f"{name} 1" for name in CANN_PACKAGES],
    ),
    "the SDK's own packages": Hint(
        DOCTOR, "not installed: mkl", FIX, installed=STACK, public=["mkl 2024.0.0"]
    ),
    "remove another platform's build": Hint(
        "doctor --accel cpu", "a CUDA build", rf"CUDA.*\n *{FIX}", installed=["ext 1+cu121"]
    ),
    "allow another platform's build": Hint(
        "doctor --accel cpu", "a CUDA build", r"pass (--allow \S+)", installed=["ext 1+cu121"]
    ),
    "a broken requirement": Hint(
        "doctor --accel cpu",
        "requires lib>=2",
        rf"reports\n *{FIX}",
        installed=["app 1: lib>=2", "lib 1"],
        public=["lib 2"],
    ),
    "a broken requirement on torch": Hint(
        "doctor --accel cpu",
        "requires torch<2",
        FIX,
        installed=["app 1: torch<2", "torch 2.9.1+cpu"],
        public=["app 2: torch"],
    ),
    "a damaged guard": Hint(
        "doctor --accel cpu", "`pip install` fails", rf"guard.*\n.*\n *{FIX}", prepare=broken_guard
    ),
    "the status of a damaged guard": Hint(
        "guard status", "error[", f"`{COMMAND}`", prepare=broken_guard
    ),
    "a hint of install, for another environment": Hint(
        f"{PLAN} --python other app",
        "foreign-installed",
        f"it: {COMMAND}",
        prepare=other_environment(CUDA_TORCH, "app 1"),
    ),
}


def each(**tables):
    cases = {f"{title}: {name}": hint for title in tables for name, hint in tables[title].items()}
    return pytest.mark.parametrize("hint", cases.values(), ids=list(cases))


@each(
    refusal=REFUSALS,
    source=SOURCES,
    stack=INSTALLED_STACK,
    usage=USAGE,
    lock=LOCKS,
    gate=GATE,
    doctor=FIXES,
)
def test_following_a_hint_gets_past_its_message(world, hint):
    hint.follow(world)


def test_turning_off_a_proxy_that_fails(world):
    world.public.add("app 1")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        world.environ["PIP_PROXY"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        (option,) = re.findall(r'pass (--proxy "")', world.plan("app", 3).err)

        assert world.plan(f"{option} app").added == ["app==1 (public)"]


def test_trusting_a_certificate(world):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(world.folder / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with HTTPServer("127.0.0.1", ssl_context=context, threaded=True) as server:
        index = Index(server, "private")
        index.add("app 1")
        arguments = f"-i {index.url} app"
        said = world.plan(arguments, 3).err
        ((cert, trusted_host),) = re.findall(r"pass (--cert) .*, or (--trusted-host)", said)

        for option in (f"{cert} ca.pem", f"{trusted_host} 127.0.0.1"):
            assert world.plan(f"--no-cache-dir {option} {arguments}").added == ["app==1 (public)"]


def test_running_once_without_offline(world):
    world.public.add("app 1")
    assert "run once without --offline" in world.plan("--offline app", 3).err

    world.plan("app")

    assert world.plan("--offline app").added == ["app==1 (public)"]


def test_the_line_with_a_hash(world):
    world.public.add("app 1")
    (line,) = re.findall(r"hint: write (.*)", world.plan("--require-hashes app", 1).err)
    world.write("r.txt", line)

    assert world.plan("--require-hashes -r r.txt").added == ["app==1 (public)"]


def test_a_new_lock_in_place_of_another_tools(world):
    write_tree(world.folder, CUDA_LOCK)
    said = world.run(f"check {MUSA} pylock.toml", 1).out
    (command,) = re.findall(r"convert it with `accelpin (.*?)`", said)

    (new_lock,) = re.findall(r"Locked .* in (\S+)", world.run(command).err)

    world.run(f"check {MUSA} {new_lock}")


def test_a_trusted_url_becomes_the_source(world):
    world.vendor.add(PLUGIN)
    url = world.public.add(TORCH)
    (option,) = re.findall(r"use (--source \S+=)URL", world.plan(url, 1).err)

    assert "torch==2.9.1+musa5.2.0 (torch)" in world.plan(f"{option}{url} torch").added


def test_the_rules_that_are_written_for_an_unlisted_sdk(world):
    on = "--accel musa --sdk 9.0.0"
    world.vendor.add("torch 3.1.0+musa9.0.0", "torch-musa 3.1.0+musa9.0.0")
    ((command, file),) = re.findall(r"`accelpin (.*)` to (\S+)", world.plan("torch", on=on).err)
    world.write(file, world.run(command).out)

    assert "unlisted" not in world.plan("torch", on=on).err


def test_keeping_one_of_two_packages_with_the_same_module(world):
    world.public.add("a 1", module="shared")
    world.have("a 1", "b 1", module="shared")
    report = world.run("doctor --accel cpu").out
    ((uninstall, install),) = re.findall(r"keep one: accelpin (.*); accelpin (.*)", report)

    world.run(f"{uninstall} --yes")
    world.run(install)

    assert "overwritten by" not in world.run("doctor --accel cpu").out
    assert world.evaluate("shared") == "a 1 public"


def test_what_run_offers_for_a_removed_package(world):
    world.vendor.add("triton 3.2.0")
    world.have("triton 3.2.0")
    remove = shlex.join(["rm", "-r", *map(str, world.site.glob("triton*"))])
    (command,) = re.findall(r"fix: accelpin (.*)", world.run(f"run {MUSA} -- {remove}", 1).err)

    assert world.run(command).added == ["triton==3.2.0 (musa)"]


def test_what_undo_offers_for_a_later_package(world):
    world.public.add("lib 1")
    world.install("lib")
    world.have("app 1: lib")
    (command,) = re.findall(r"run: accelpin (.*)", world.run("undo").err)

    assert world.run(f"{command} --dry-run").added == ["lib==1 (public)"]


def test_allowing_the_package_of_a_missing_module(world):
    world.public.add("triton 3")
    world.write("log", "ModuleNotFoundError: No module named 'triton'")
    report = world.run("doctor --accel cpu --explain log", 1).out
    (command,) = re.findall(r"run: accelpin (.*?) \(", report)

    assert world.run(f"{command} --dry-run").added == ["triton==3 (public)"]


def test_each_install_command_in_the_rules_has_a_result(world):
    """These cure errors of real libraries, so here they are only planned."""
    commands = set()
    for platform in ("musa", "ascend"):
        rules, _ = load_layers({}, {"ACCELPIN_HOST_RULES": os.devnull}).effective(platform)
        for rule in (*rules.failures, *rules.system):
            found = re.findall(r"accelpin install ([^;]*?)(?:;|, and|$)", rule.fix)
            commands.update((rule.platform or "musa", arguments) for arguments in found)
    world.vendor.add(*STACK, "triton 3.2.0", "torch 2.7.1+cpu", "torch-npu 2.7.1.post8")
    world.vendor.add("torchvision 0.24.1+musa5.2.0", "torchaudio 2.9.1+musa5.2.0")
    world.public.add("pyyaml 6", "setuptools 80")

    assert len(commands) > 15
    for platform, arguments in sorted(commands):
        arguments = arguments.replace("YOUR-SDK", "5.2.0").replace("YOUR-CANN", "9.1.0")
        name = Requirement(shlex.split(arguments)[-1]).name
        for version in ("0.1", *re.findall(r"[>=]=([\d.]+)", arguments)):
            world.public.add(f"{name} {version}")
        assert world.run(f"install --dry-run --accel {platform} {arguments}").added, arguments


def texts_in(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "evidence"]
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


def test_every_command_in_a_message_exists_and_has_those_options():
    texts = []
    for path in (ROOT / "rules").glob("*.toml"):
        texts += texts_in(tomli.loads(path.read_text(encoding="utf-8")))
    for path in (ROOT / "accelpin").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.JoinedStr):
                texts.append(ast.unparse(node))
            elif isinstance(node, ast.Constant):
                texts += texts_in(node.value)
    commands = re.findall(r"accelpin ([a-z]+)((?: [^ ;`\n]+)*)", "\n".join(texts))
    with_options = [(name, words.split()) for name, words in commands if words.startswith(" -")]

    assert len(with_options) > 30
    for name, words in with_options:
        flags = {flag for spec in COMMANDS[name].specs for flag in spec.flags.split()}
        used = {word.strip("'\",.") for word in words if re.match(r"--?[a-zA-Z]", word)}
        assert used <= flags, (name, words)


class TestOptionsWithoutEffect:
    @pytest.mark.parametrize(
        ("command", "message"),
        [
            (f"{PLAN} app --allow xformer", "--allow xformer matches nothing"),
            (f"{PLAN} app --no-default-groups", "--no-default-groups has no effect"),
            ("doctor --upgrade-stack", "--upgrade-stack has no effect without --fix"),
            ("doctor --device-timeout 9", "has no effect without --device or --all-reduce"),
            ("guard off --accel musa", "--accel has no effect on `guard off`"),
            ("rules --offline", "--offline has no effect without --live"),
        ],
    )
    def test_they_say_so(self, world, command, message):
        world.public.add("app 1")

        assert message in world.run(command).err

    def test_an_allowance_for_a_denied_or_present_name_is_not_one(self, world):
        world.public.add("app 1")

        assert "usage" not in world.plan("app --allow xformers --allow 'ap*'").err

    def test_the_guards_options_are_not_repeated_at_each_install(self, world):
        world.have("app 1")
        world.run("guard on --allow ext --override a:b --source kernels=wheels --proxy ''")

        done = world.pip("install", "app")

        assert done.returncode == 0
        assert "Nothing to install" in done.stderr and "warning" not in done.stderr
        assert "--allow ext matches nothing" in world.pip("install", "-v", "app").stderr


class TestWording:
    def test_a_dependency_is_not_called_misspelt(self, world):
        world.public.add("app 1: lib")

        assert "hint: give its location" in world.plan("app", 1).err

    def test_a_given_source_without_a_vendors_build_is_named(self, world):
        world.wheel("vllm 0.11")

        said = world.plan("--source vllm=wheels vllm", 1).err

        assert "the given source has no vllm that is built for musa" in said

    def test_a_preferred_torch_is_told_from_one_that_failed(self, world):
        world.vendor.add(*STACK, *NEW_STACK)

        assert "instead of 2.13.0+musa5.2.0: the rules prefer" in world.plan("torch").err

    def test_sync_takes_the_directory_of_a_download(self, world):
        world.public.add("app 1")
        world.run(f"download {MUSA} -d bundle app")

        assert world.run("sync --dry-run --offline bundle").added == ["app==1 (public)"]
