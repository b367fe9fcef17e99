"""A project's Python files, and those among them that are its entry points."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, Origin, error
from accelpin.models.rules import Patterns
from accelpin.models.toml import Toml
from accelpin.models.values import entity
from accelpin.verify.checkout import Checkout

MAX_FILES = 50_000
PACKAGE_FILE = "__init__.py"

_SKIPPED_DIRECTORIES = Patterns(
    (".*", "*.egg", "*.egg-info", "__pycache__", "dist-packages", "node_modules", "site-packages")
)
_BUILD_DIRECTORIES = ("_build", "build", "dist")  # unless they are packages
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")
# Packages beside the project's own, which its users do not have to import.
_SIDE_PACKAGES = re.compile(
    r"(.*_)?(bench|benchmark|demo|doc|eval|evaluation|example|experiment|finetune|finetuning"
    r"|notebook|sample|script|test|testing|third_?party|tool|train|training|tutorial)s?",
    re.IGNORECASE,
)
# Files in the root that a tool runs in an environment of its own, or that are no scripts.
_NOT_SCRIPTS = Patterns(
    ("__init__.py", "conftest.py", "noxfile.py", "test_*.py", "*_test.py", "versioneer.py")
)
_SCRIPT_TABLES = (("project", "scripts"), ("project", "gui-scripts"), ("tool", "poetry", "scripts"))
# In setup.py and setup.cfg, up to the end of the list or of the section.
_CONSOLE_SCRIPTS = re.compile(r"console_scripts\]?([^\[\]]*\[?[^\[\]]*)")
_SCRIPT_MODULE = re.compile(r"=\s*([\w.]+)\s*:\s*\w")


@entity
class Project:
    """All paths are absolute, and symbolic links in the root's own path are resolved."""

    directory: str  # as the user gave it
    root: str
    files: Sequence[str]  # those nearest to the root come first
    checkout: Checkout

    def origin(self, file: str, line: int | None = None) -> Origin:
        """Return a location with the path that the user would type."""
        relative = file[len(self.root) :].lstrip(os.sep)
        return Origin(os.path.normpath(os.path.join(self.directory, relative)), line)

    def contains(self, path: str) -> bool:
        """Say whether a path is in the project, and not in an environment below its root."""
        while path != self.root:
            parent = os.path.dirname(path)
            if path in self.directories:
                return True
            if parent == path or _is_environment(path):
                return False
            path = parent
        return True

    @cached_property
    def directories(self) -> frozenset[str]:
        """The directories with a Python file in or below them."""
        found = {self.root}
        for file in self.files:
            directory = os.path.dirname(file)
            while directory not in found:
                found.add(directory)
                directory = os.path.dirname(directory)
        return frozenset(found)

    @cached_property
    def module_names(self) -> frozenset[str]:
        """Every name that some addition to `sys.path` could make a top-level module."""
        paths = (*self.files, *(self.directories - {self.root}))
        return frozenset(os.path.basename(path).removesuffix(".py") for path in paths)

    @cached_property
    def source_roots(self) -> tuple[str, ...]:
        """The directories that hold the top-level modules: the root, and `src` or the like."""
        where = self._setting("tool", "setuptools", "packages", "find", "where")
        names = [self._setting("tool", "setuptools", "package-dir", "")]
        names += where if isinstance(where, list) else []
        if not is_package(os.path.join(self.root, "src")):
            names.append("src")
        paths = [os.path.normpath(os.path.join(self.root, n)) for n in names if isinstance(n, str)]
        return tuple(
            path for path in dict.fromkeys([self.root, *paths]) if path in self.directories
        )

    def entry_modules(self) -> list[str]:
        """Return the top-level packages, and the modules of the console scripts."""
        own_name = str(self._setting("project", "name")).lower().replace("-", "_")
        packages = []
        for file in self.files:
            directory, filename = os.path.split(file)
            parent, name = os.path.split(directory)
            is_top_level = filename == PACKAGE_FILE and parent in self.source_roots
            is_side_package = _SIDE_PACKAGES.fullmatch(name) and name.lower() != own_name
            if is_top_level and name.isidentifier() and not is_side_package:
                packages.append(name)
        return list(dict.fromkeys([*packages, *self._console_script_modules()]))

    def entry_scripts(self) -> list[str]:
        """Return the scripts in the root."""
        in_root = [file for file in self.files if os.path.dirname(file) == self.root]
        return [file for file in in_root if os.path.basename(file) not in _NOT_SCRIPTS]

    def nested_setup_script(self, file: str) -> str | None:
        """Return the nearest setup.py above a file, other than the one in the root."""
        scripts = (str(parent / "setup.py") for parent in Path(file).parents)
        return next((script for script in scripts if script in self.files), None)

    def _console_script_modules(self) -> Iterator[str]:
        for keys in _SCRIPT_TABLES:
            table = self._setting(*keys)
            for reference in table.values() if isinstance(table, dict) else ():
                if isinstance(reference, str):
                    yield reference.partition(":")[0].strip()
        for name in ("setup.cfg", "setup.py"):
            for section in _CONSOLE_SCRIPTS.findall(self._text_of(name)):
                yield from _SCRIPT_MODULE.findall(section)

    def _setting(self, *keys: str) -> Any:
        return self._pyproject.get(keys) if self._pyproject else None

    @cached_property
    def _pyproject(self) -> Toml | None:
        try:
            return Toml(self._text_of("pyproject.toml"), "", Code.UNREADABLE_FILE)
        except UsageError:
            return None  # it is reported when the dependencies are read

    def _text_of(self, name: str) -> str:
        path = os.path.join(self.root, name)
        try:
            return read_text(path) if os.path.isfile(path) else ""
        except UsageError:
            return ""


def is_package(directory: str) -> bool:
    """Say whether a directory is a regular package."""
    return os.path.isfile(os.path.join(directory, PACKAGE_FILE))


def find_project(directory: str, environ: Mapping[str, str], scratch: Path) -> Project:
    """List a project's Python files. Raises UsageError."""
    root = os.path.realpath(directory)
    try:
        os.scandir(directory).close()
    except OSError as exc:
        message = f"cannot read the directory {directory}: {exc.strerror}"
        hint = "give the project's root directory; --import MODULE selects one module in it"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint=hint)) from None
    checkout = Checkout(root, environ, scratch)
    skipped = checkout.ignored()
    skipped.add(os.path.join(root, "setup.py"))  # it runs in a build environment
    files = []
    for file in _python_files(root, skipped):
        files.append(file)
        if len(files) > MAX_FILES:
            message = f"{directory} has more than {MAX_FILES:,} Python files"
            hint = "that is accelpin's limit; give the directory of one project"
            raise UsageError(error(Code.LIMIT_EXCEEDED, message, hint=hint))
    files.sort(key=lambda file: (file.count(os.sep), file))
    return Project(directory, root, files, checkout)


def _python_files(root: str, skipped: set[str]) -> Iterator[str]:
    for directory, subdirectories, names in os.walk(root):
        kept = []
        for name in subdirectories:
            path = os.path.join(directory, name)
            is_build = name in _BUILD_DIRECTORIES and not is_package(path)
            is_skipped = name in _SKIPPED_DIRECTORIES or path in skipped
            if not (is_skipped or is_build or _is_environment(path)):
                kept.append(name)
        subdirectories[:] = kept
        for name in names:
            if name.endswith(".py") and not name.startswith("."):
                path = os.path.join(directory, name)
                if path not in skipped and os.path.isfile(path):
                    yield path


def _is_environment(directory: str) -> bool:
    if os.path.basename(directory) in ("site-packages", "dist-packages"):
        return True
    return any(os.path.exists(os.path.join(directory, sign)) for sign in _ENVIRONMENT_SIGNS)
