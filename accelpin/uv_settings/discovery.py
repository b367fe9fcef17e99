"""Find a uv project, and tell whether `configure uv` has been run in it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code
from accelpin.models.rules import Platform
from accelpin.models.toml import Toml

PYPROJECT = "pyproject.toml"
CONFIGURE = "accelpin configure uv"
INDEX_PREFIX = "accelpin-"  # begins the name of each index that accelpin writes
MARK = "# accelpin"
_COMMAND_COMMENT = re.compile(
    rf"^\s*# {CONFIGURE} --accel (\S+)(?: --sdk (\S+))?\s*$", re.MULTILINE
)


def read_toml(path: str) -> Toml:
    """Parse a file. Raises UsageError."""
    return Toml(read_text(path), path, Code.UNREADABLE_FILE)


def nearest_pyproject(start: Path) -> str | None:
    """Return the pyproject.toml that uv would use in a directory."""
    for directory in (start, *start.parents):
        if os.path.isfile(directory / PYPROJECT):
            return os.path.relpath(directory / PYPROJECT)
    return None


def workspace_of(project: Toml) -> list[Toml]:
    """Return the root of a project's workspace, and then its other members. Raises UsageError."""
    root = project
    directory = directory_of(project)
    parent_file = nearest_pyproject(directory.parent)  # as in uv, only the nearest parent counts
    if parent_file and project.get(("tool", "uv", "workspace")) is None:
        try:
            parent = read_toml(parent_file)
        except UsageError:
            return [project]  # that file may have nothing to do with the project
        if directory in _member_directories(parent):
            root = parent
    files = (os.path.relpath(member / PYPROJECT) for member in _member_directories(root))
    return [root, *(read_toml(file) for file in files if os.path.isfile(file))]


def directory_of(toml: Toml) -> Path:
    """Return the absolute path of the directory that a file is in."""
    return Path(os.path.abspath(toml.file)).parent


def _member_directories(root: Toml) -> list[Path]:
    import glob  # `doctor` and `guard` rarely need it

    top = directory_of(root)

    def matching(key: str) -> set[Path]:
        patterns = root.get(("tool", "uv", "workspace", key))
        paths = []
        for pattern in patterns if isinstance(patterns, list) else ():
            paths += glob.glob(os.path.join(glob.escape(str(top)), str(pattern)), recursive=True)
        return {Path(os.path.normpath(path)) for path in paths}

    return sorted(matching("members") - matching("exclude") - {top})


def has_mark(line: str) -> bool:
    """Whether a line ends in the comment that marks it as accelpin's."""
    return line.rstrip().endswith(MARK)


def command_comment(platform: Platform, sdk: str | None) -> str:
    """Return the comment that says which platform a file was configured for."""
    sdk_option = f" --sdk {sdk}" if sdk else ""
    return f"# {CONFIGURE} --accel {platform.name}{sdk_option}"


def configured_platform(text: str) -> tuple[str, str | None] | None:
    """Return the platform and the SDK in a file's `command_comment`."""
    match = _COMMAND_COMMENT.search(text)
    return (match[1], match[2]) if match else None


def unconfigured_project() -> str | None:
    """Return the pyproject.toml of the uv project around here, if the rules are not in it."""
    try:
        path = nearest_pyproject(Path.cwd())
        root = workspace_of(read_toml(path))[0] if path else None
    except (UsageError, OSError):
        return None
    if root is None or configured_platform(root.text):
        return None
    uses_uv = root.get(("tool", "uv")) is not None or (directory_of(root) / "uv.lock").exists()
    return root.file if uses_uv else None
