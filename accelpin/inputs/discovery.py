"""Finding the dependency files of a project."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from accelpin.inputs.file_kinds import DependencyFileKind, kind_of, read_start
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import Code, Finding, Origin, error, note, warning
from accelpin.models.values import frozen

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_FILES = 50_000

_INSTALLED_OR_CACHED = re.compile(
    r"\.(?:git|hg|svn|eggs|ipynb_checkpoints|nox|pixi|tox|\w+_cache)|__pycache__|__pypackages__"
    r"|(?:dist|site)-packages|node_modules|.*\.(?:egg|dist)-info"
)
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
# Git sets these for its hooks. They would make it list another repository than the directory's.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")

_IgnoreFile = tuple[str, "GitIgnoreSpec"]  # the prefix of the paths below it, and its patterns


@frozen
class DependencyFile:
    path: str  # begins with the directory that was searched
    kind: DependencyFileKind


@frozen
class Discovery:
    files: tuple[DependencyFile, ...]  # by depth, and then by name
    findings: tuple[Finding, ...]  # about the places that were not searched


class Exclusions:
    """Patterns in the notation of .gitignore, relative to one directory."""

    def __init__(self, patterns: Sequence[str] = (), directory: str = ".") -> None:
        """Raises UsageError."""
        self._directory = directory or "."
        try:
            self._spec = _compile(patterns) if patterns else None
        except ValueError as exc:
            raise usage_error(f"exclude: {exc}", "write it as in .gitignore") from None

    def match(self, path: str, is_directory: bool = False) -> bool:
        """Say whether a path is excluded."""
        if self._spec is None:
            return False
        relative = os.path.relpath(path, self._directory)
        return self._spec.match_file(f"{relative}/" if is_directory else relative)


def find_dependency_files(
    directory: str, environ: Mapping[str, str], exclusions: Exclusions | None = None
) -> Discovery:
    """Find each dependency file in a directory that git does not ignore. Raises UsageError."""
    search = _Search(directory, exclusions or Exclusions())
    listed = _list_with_git(directory, environ)
    # Git lists nothing in a directory that it ignores. The user has named this one all the same.
    names = search.filter(listed) if listed else search.walk("", ())
    paths = []
    for name in names:
        paths.append(search.path_of(name))
        if len(paths) > MAX_FILES:
            message = f"{directory} has more than {MAX_FILES:,} files"
            hint = "that is accelpin's limit; name the files to check, or pass --exclude DIRECTORY"
            raise UsageError(error(Code.LIMIT_EXCEEDED, message, hint=hint))
    files = []
    for path in paths:
        kind = kind_of(path)
        if kind and not search.exclusions.match(path):
            files.append(DependencyFile(path, kind))
    # A link comes after the file that it leads to.
    files.sort(key=lambda file: (os.path.islink(file.path), file.path.count("/"), file.path))
    return Discovery(tuple(files), tuple(search.findings))


def _list_with_git(directory: str, environ: Mapping[str, str]) -> list[str]:
    """Return the files that are tracked or not ignored, or none if git cannot tell."""
    command = ["git", "-c", "core.fsmonitor=false"]  # that setting names a program to run
    command += ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    env = {name: value for name, value in environ.items() if name not in _REPOSITORY_VARIABLES}
    try:
        result = subprocess.run(
            command, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return []
    names = os.fsdecode(result.stdout).split("\0") if result.returncode == 0 else []
    return [name.rstrip("/") for name in dict.fromkeys(names) if name not in ("", "./")]


class _Search:
    """Lists the files below one directory, by their relative names."""

    def __init__(self, directory: str, exclusions: Exclusions) -> None:
        self.exclusions = exclusions
        self.findings: list[Finding] = []
        self._directory = directory
        self._is_skipped = cache(self._find_out_if_skipped)

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._directory, name))

    def filter(self, names: Sequence[str]) -> Iterator[str]:
        """Go through git's list, in which another repository is a single entry."""
        for name in names:
            if self._is_skipped(name.rpartition("/")[0]):
                continue
            if os.path.lexists(os.path.join(self._directory, name, ".git")):
                self._report_repository(name)
            else:
                yield name

    def walk(self, start: str, outer_ignores: tuple[_IgnoreFile, ...]) -> Iterator[str]:
        """List files without git. `start` is empty, or a directory's name with a slash."""
        pending = [(start, outer_ignores)]
        while pending:
            prefix, ignores = pending.pop()
            entries = self._entries(prefix)
            if any(entry.name == ".gitignore" for entry in entries):
                ignores = (*ignores, (prefix, _read_gitignore(self.path_of(f"{prefix}.gitignore"))))
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if not self._is_skipped(name) and not _is_ignored(f"{name}/", ignores):
                        pending.append((f"{name}/", ignores))
                elif not _is_ignored(name, ignores):
                    yield name
                elif kind_of(entry.path) and not self.exclusions.match(entry.path):
                    self._report_ignored(name)

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        path = self.path_of(prefix)
        try:
            with os.scandir(path) as entries:
                return list(entries)
        except OSError as exc:
            message = f"this directory was not searched: {exc.strerror}"
            hint = f"make it readable, or pass --exclude {path}"
            self.findings.append(warning(Code.UNCHECKED, message, origin=Origin(path), hint=hint))
            return []

    def _find_out_if_skipped(self, directory: str) -> bool:
        if not directory:
            return False
        parent, _, name = directory.rpartition("/")
        if _INSTALLED_OR_CACHED.fullmatch(name):
            return True
        path = self.path_of(directory)
        if self._is_skipped(parent) or self.exclusions.match(path, is_directory=True):
            return True
        return any(os.path.exists(os.path.join(path, sign)) for sign in _SIGNS_OF_AN_ENVIRONMENT)

    def _report_repository(self, name: str) -> None:
        if self._is_skipped(name):
            return
        inside = _Search(self._directory, self.exclusions).walk(f"{name}/", ())
        if any(kind_of(self.path_of(file)) for file in inside):
            path = self.path_of(name)
            message = "this directory was not searched, because it is another git repository"
            hint = f"run `accelpin check {path}`"
            self.findings.append(note(Code.UNCHECKED, message, origin=Origin(path), hint=hint))

    def _report_ignored(self, name: str) -> None:
        path = self.path_of(name)
        message = "this file was skipped: it is in .gitignore, and git cannot say if it is tracked"
        hint = f"run `accelpin check {path}`"
        self.findings.append(note(Code.UNCHECKED, message, origin=Origin(path), hint=hint))


def _compile(patterns: Sequence[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec  # slow to import, and git usually does this work

    return GitIgnoreSpec.from_lines(patterns)


def _read_gitignore(path: str) -> GitIgnoreSpec:
    valid = []
    for line in read_start(path).split("\n"):
        try:
            _compile([line])
        except ValueError:
            continue  # as in git, a malformed pattern matches nothing
        valid.append(line)
    return _compile(valid)


def _is_ignored(name: str, ignores: tuple[_IgnoreFile, ...]) -> bool:
    for prefix, spec in reversed(ignores):  # the nearest file that has a matching pattern decides
        verdict = spec.check_file(name.removeprefix(prefix)).include
        if verdict is not None:
            return verdict
    return False
