"""Projects for uv and Poetry, the indexes that they use, and what each tool installs from them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path
from string import Template
from textwrap import dedent

import pytest
from packaging.utils import canonicalize_name

from tests.support.archives import Package, write_tree
from tests.support.index import Index

POETRY = os.environ.get("TESTS_POETRY") or shutil.which("poetry")
needs_poetry = pytest.mark.skipif(
    not POETRY or sys.version_info < (3, 10),
    reason="it needs Python 3.10, and Poetry on PATH or in TESTS_POETRY",
)
BUILD_SYSTEM = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
EDITABLE = "\nbuild_editable = build_wheel\n"
# Each private name is on the public index too, in a higher version.
PUBLIC = (
    *(f"alpha {version}" for version in ("0.1.5", "0.2.0", "1.0", "1.2.3", "1.2.9", "1.3", "2.0")),
    *(f"beta {version}" for version in ("1.0", "2.0", "3.0", "4.0b1")),
    *(f"{name} {version}" for name in ("gamma", "delta", "omega") for version in ("1.0", "2.0")),
    *(f"{name} 9.0" for name in ("mylib", "inner", "secret", "member", "other", "repo", "archive")),
    "capper 1.0: beta<2 | gamma",
    "windows 1.0: delta ; sys_platform == 'win32'",
    "user 1.0: mylib | secret",
)


class DatedIndex(Index):
    """Each file was uploaded in the year 2020 plus its major version."""

    def _entry(self, filename, file):
        major = int(filename.split("-")[1][0])
        return {**super()._entry(filename, file), "upload-time": f"{2020 + major}-06-01T00:00:00Z"}


def local_project(text, tables=""):
    """Return the files of a project with a static [project] table, given as in Package.parse."""
    package = Package.parse(text)
    files = package.project()
    del files["PKG-INFO"]
    head = f"[project]\nname = '{package.name}'\nversion = '{package.version}'\n"
    head += f"dependencies = {json.dumps(package.requires)}\n"
    files["pyproject.toml"] = head + dedent(tables) + "\n" + BUILD_SYSTEM
    files["backend.py"] += EDITABLE.encode()
    return files


class Projects:
    """A world with a public and two private indexes, and a directory `app` for a project."""

    def __init__(self, world, server):
        self.world = world
        self.directory = world.folder / "app"
        world.public = DatedIndex(server, "public")
        world.environ["PIP_INDEX_URL"] = world.public.url
        world.public.add(*PUBLIC)
        world.public.add("featured 1.0: omega ; extra == 'more'", headers=["Provides-Extra: more"])
        self.corp = DatedIndex(server, "corp")
        self.corp.add("secret 1.0", "secret 2.0", "beta 1.5")
        self.second = DatedIndex(server, "second")
        self.second.add("secret 3.0", "gamma 1.5", "rare 1.0")
        self.host = Index(server, "host")
        self.indexes = (world.public, self.corp, self.second)
        self.values = {index.name: index.url for index in self.indexes}
        self.values["flat"] = f"{self.second.root}/flat/"
        self.values["wheel"] = self.host.add("archive 1.0: gamma")
        self.values["sdist"] = self.host.add_sdist("archive 1.1")
        self.values["git"] = (world.folder / "repository").as_uri()
        self.values["app"] = self.directory.as_uri()
        self.directory.mkdir()
        os.chdir(self.directory)

    def write(self, files):
        """Write files into `app`. In a text, $corp and the like stand for URLs."""
        for name, content in files.items():
            if isinstance(content, dict):
                self.write({f"{name}/{path}": data for path, data in content.items()})
                continue
            if isinstance(content, str):
                if "$git" in content:
                    self._make_repository()
                content = Template(dedent(content)).safe_substitute(self.values)
            write_tree(self.directory, {name: content})

    def _make_repository(self):
        """`repo` is 1.0 at the tag v1, 2.0 on the branch next, and 3.0 on the default branch."""
        top = self.world.folder / "repository"
        if top.exists():
            return
        top.mkdir()

        def git(*arguments):
            identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
            command = ["git", "-C", str(top), *identity, *arguments]
            return subprocess.check_output(command, env=self.world.environ, text=True).strip()

        git("init", "-q", "-b", "main")
        write_tree(top / "inner", local_project("inner 1.0"))
        sources = "[tool.uv.sources]\ninner = { path = '../inner' }"
        write_tree(top / "other", local_project("other 1.0: inner", sources))
        for version, mark in (("1.0", ("tag", "v1")), ("2.0", ("branch", "next")), ("3.0", ())):
            shutil.rmtree(top / "prebuilt", ignore_errors=True)
            write_tree(top, local_project(f"repo {version}"))
            git("add", ".")
            git("commit", "-q", "-m", version)
            if mark:
                git(*mark)
        self.values["commit"] = git("rev-parse", "v1")

    def add_poetry_core(self):
        """Put the installed poetry-core on the public index, for builds."""
        core = metadata.distribution("poetry-core")
        files = {
            str(path): path.read_binary()
            for path in core.files
            if path.parts[0] == "poetry" and path.suffix != ".pyc"
        }
        self.world.public.add(f"poetry-core {core.version}", files=files, module="unused")

    def uv(self, *arguments):
        """Run the real uv, for which the loopback index takes the place of the public one."""
        import uv

        settings = f"[[index]]\nurl = '{self.world.public.url}'\ndefault = true\n"
        write_tree(self.world.folder, {"config/uv/uv.toml": settings})
        variables = {
            "XDG_CONFIG_HOME": str(self.world.folder / "config"),
            "UV_PROJECT_ENVIRONMENT": str(self._peer_prefix()),
            "UV_PYTHON_DOWNLOADS": "never",
        }
        return self._run([uv.find_uv_bin(), *arguments], variables)

    def poetry(self, *arguments):
        """Run the real Poetry. It must have a primary source, or it would ask the public index."""
        variables = {"POETRY_KEYRING_ENABLED": "false", "POETRY_SYSTEM_GIT_CLIENT": "true"}
        return self._run([POETRY, "--no-interaction", *arguments], variables)

    def _peer_prefix(self):
        prefix = self.world.folder / "peer"
        if not prefix.exists():
            venv.create(prefix, symlinks=True)
        return prefix

    def _run(self, command, variables):
        environ = {**self.world.environ, "VIRTUAL_ENV": str(self._peer_prefix()), **variables}
        result = subprocess.run(command, env=environ, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def installed_by_peer(self):
        """Return "VERSION PLACE" for each package that uv or Poetry has installed."""
        site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": self._peer_prefix()}))
        packages = {}
        for package in metadata.distributions(path=[str(site)]):
            name = canonicalize_name(package.metadata["Name"])
            direct_url = json.loads(package.read_text("direct_url.json") or "{}")
            if direct_url and not direct_url["url"].startswith(self._roots()):
                place = self._place(direct_url)
            else:
                place = (site / name / "__init__.py").read_text().split("'")[1].split()[-1]
            packages[name] = f"{package.version} {place}"
        return packages

    def planned(self, command):
        """Return the same for what a command of accelpin's would install."""
        for index in self.indexes:
            index.log.clear()
        result = self.world.run(f"{command} --accel musa --sdk 5.2.0 --dry-run --report plan.json")
        self.message = result.message
        report = json.loads(Path("plan.json").read_text())
        return {
            canonicalize_name(item["metadata"]["name"]): (
                f"{item['metadata']['version']} {self._place(item['download_info'])}"
            )
            for item in report["install"]
        }

    def _roots(self):
        return tuple(index.root for index in self.indexes)

    def _place(self, info):
        url = info["url"].replace("file://None/", "file:///")  # as Poetry writes a local repository
        for index in (*self.indexes, self.host, self.world.vendor):
            if url.startswith(index.root):
                return index.name
        if "/wheelhouse/" in url:
            return "local"
        place = url.replace(self.world.folder.as_uri(), "").removeprefix("git+").rstrip("/")
        if "vcs_info" in info:
            return f"{place}@{info['vcs_info']['commit_id']} {info.get('subdirectory', '')}".strip()
        return f"-e {place}" if info.get("dir_info", {}).get("editable") else place
