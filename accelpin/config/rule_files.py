"""Find and read the files of each layer of rules."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.text import decode
from accelpin.models.values import frozen

NAME = "accelpin.toml"
LIBRARY_FILES = ("bounds.toml", "build-failures.toml")  # long, and most commands need neither
_PACKAGE = Path(__file__).resolve().parent.parent
_PYPROJECT_TABLE = ("tool", "accelpin")
_NAMES_THE_TABLE = re.compile(r"^[^#\n]*tool\.accelpin", re.MULTILINE)


@frozen
class RuleFile:
    """The text of one file of rules."""

    name: str
    text: str  # empty for a pyproject.toml that has no rules
    table: tuple[str, ...] = ()  # the keys of the table that holds the rules


def built_in(libraries: bool = False) -> list[RuleFile]:
    """Read the packaged rules or, in a checkout, the `rules` directory beside the package.

    With `libraries`, read the files about public libraries instead of the others.

    The packaged ones come first: beside an installed package, `rules` could be another project's.
    """
    packaged = _PACKAGE / "_rules"
    directory = packaged if packaged.is_dir() else _PACKAGE.parent / "rules"
    paths = sorted(p for p in directory.glob("*.toml") if (p.name in LIBRARY_FILES) == libraries)
    return [RuleFile(path.name, path.read_text(encoding="utf-8")) for path in paths]


def of_host(environ: Mapping[str, str]) -> list[RuleFile]:
    """Read the file that ACCELPIN_HOST_RULES names, or else the machine's and the user's."""
    if named := environ.get("ACCELPIN_HOST_RULES"):
        return [read(named)]
    home = environ.get("HOME") or os.path.expanduser("~")
    user_config = environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    paths = (os.path.join(directory, "accelpin", NAME) for directory in ("/etc", user_config))
    return [read(path) for path in paths if os.path.exists(path)]


def of_project(start: Path) -> list[RuleFile]:
    """Read the nearest file with rules in or above `start`, up to the root of a git repository."""
    for directory in (start, *start.parents):
        for path in (directory / NAME, directory / "pyproject.toml"):
            if not os.path.isfile(path):
                continue
            file = read(os.path.relpath(path, start))
            if file.text or not file.table:  # an empty accelpin.toml ends the search too
                return [file]
        if os.path.exists(directory / ".git"):
            break
    return []


def read(path: str) -> RuleFile:
    """Read a file whose rules are at the top level or in `tool.accelpin`. Raises UsageError."""
    try:
        data = Path(path).read_bytes()
    except OSError as exc:
        message = f"cannot read the rules in {path}: {exc.strerror}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="check the path")) from None
    # A pyproject.toml without rules must not stop a run, even if it is damaged.
    if _NAMES_THE_TABLE.search(decode(data, path, errors="replace")):
        return RuleFile(path, decode(data, path), _PYPROJECT_TABLE)
    if "pyproject" in os.path.basename(path):
        return RuleFile(path, "", _PYPROJECT_TABLE)
    return RuleFile(path, decode(data, path))
