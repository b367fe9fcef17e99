"""Where a lock is written, and in which format."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from accelpin.inputs.formats import detect_format
from accelpin.lockfile.urls import UrlFormatter
from accelpin.lockfile.writer import hashed_text, pylock_text
from accelpin.models.errors import PolicyError, usage_error
from accelpin.models.files import FileKind
from accelpin.models.findings import Code, Finding, error, note, warning
from accelpin.models.lock import Lock, LockInputs
from accelpin.models.requirements import Option
from accelpin.models.urls import SafeUrl

STDOUT = "-"
DEFAULT_PATH = "pylock.toml"


def paths(output: str | None, platforms: Sequence[str]) -> dict[str | None, str]:
    """Return each platform's file. With no platform given, the one key is None."""
    path = output or DEFAULT_PATH
    if path != STDOUT and os.path.splitext(path)[1] not in (".toml", ".txt"):
        raise usage_error(f"cannot tell the format of {path!r}", "end the name in .toml or .txt")
    if not platforms:
        return {None: path}
    if len(platforms) > 1 and path == STDOUT:
        raise usage_error("-o - can print only one lock", "name a file, or one platform")
    if len(platforms) > 1 or (output is None and os.path.exists(own_path(path, platforms[0]))):
        return {platform: own_path(path, platform) for platform in platforms}
    return {platforms[0]: path}


def own_path(path: str, platform: str) -> str:
    """PEP 751 allows one word between `pylock` and `toml`."""
    stem, suffix = os.path.splitext(path)
    separator = "-" if os.path.basename(stem).startswith("pylock.") else "."
    return f"{stem}{separator}{platform}{suffix}"


def check_writable(path: str, input_files: Iterable[str]) -> None:
    """Refuse a path that cannot be written, or whose file is something other than a lock."""
    if path == STDOUT:
        return
    check_not_input(path, input_files)
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise usage_error(f"cannot write {path}", "name a file in a directory that exists")
    if path.endswith(".toml") and os.path.exists(path) and detect_format(path).name != "pylock":
        message = f"{path} is not a lock; refusing to overwrite it"
        raise usage_error(message, "name the lock pylock.NAME.toml")


def check_distinct(paths: Sequence[str]) -> None:
    """Refuse two names of one file, as a symbolic link would give."""
    seen: dict[str, str] = {}
    for path in paths:
        other = seen.setdefault(os.path.realpath(path), path)
        if other != path:
            raise usage_error(f"{other} and {path} are the same file", "delete one of them")


def check_not_input(path: str, input_files: Iterable[str]) -> None:
    if os.path.realpath(path) in map(os.path.realpath, input_files):
        raise usage_error(f"{path} is also an input", "name another file with -o")


def render(
    lock: Lock, variables: Mapping[str, str], indexes: Sequence[Option], inputs: LockInputs | None
) -> tuple[str, list[Finding]]:
    """Return the text of a lock in the format that its name implies, and any warnings."""
    urls = UrlFormatter.for_lock(lock.file, variables)
    findings = [
        _credentials_omitted(package.name)
        for package in lock.packages
        if package.url and not package.signed and urls.loses_secret(package.url)
    ]
    if lock.file.endswith(".txt"):
        _check_hashable(lock)
        for option in indexes:
            if urls.loses_secret(SafeUrl.from_location(option.value)):
                findings.append(_credentials_omitted(f"--{option.name}"))
        return hashed_text(lock, urls, indexes, inputs), findings
    name = os.path.basename(lock.file)
    if lock.file != STDOUT and not (name.startswith("pylock.") and name.count(".") < 3):
        message = f"pip and uv will not recognise {name} as a lock"
        findings.append(note(Code.USAGE, message, hint="name it pylock.NAME.toml"))
    return pylock_text(lock, urls, inputs), findings


def _check_hashable(lock: Lock) -> None:
    for package in lock.packages:
        if package.kind in (FileKind.DIRECTORY, FileKind.GIT):
            message = f"{package.name} is a directory or a repository, which has no hash"
            raise PolicyError(error(Code.UNLOCKABLE, message, hint="write pylock.toml instead"))


def _credentials_omitted(subject: str) -> Finding:
    message = f"the credentials or query in the URL of {subject} are not written to the lock"
    hint = "write them as ${VARIABLE} in the requirements file, or use ~/.netrc"
    return warning(Code.CREDENTIALS, message, hint=hint)
