"""Find and read the files of each layer of rules."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error
from accelpin.models.toml import decode
from accelpin.models.values import frozen

NAME = "accelpin.toml"
_PACKAGE = Path(__file__).resolve().parent.parent


@frozen
class RuleFile:
    name: str
    text: str
    table: tuple[str, ...] = ()


def built_in() -> list[RuleFile]:
    """Read the packaged rules or, in a checkout, the ones beside the package.

    In that order: beside an installed package, `rules` could be someone else's.
    """
    packaged = _PACKAGE / "_rules"
    directory = packaged if packaged.is_dir() else _PACKAGE.parent / "rules"
    return [
        RuleFile(p.name, p.read_text(encoding="utf-8")) for p in sorted(directory.glob("*.toml"))
    ]


def of_host(environ: Mapping[str, str]) -> list[RuleFile]:
    """Read the machine's file and then the user's, or else the one that is named."""
    if named := environ.get("ACCELPIN_HOST_RULES"):
        return [read(named)]
    home = environ.get("HOME") or os.path.expanduser("~")
    directories = ("/etc", environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"))
    paths = (os.path.join(directory, "accelpin", NAME) for directory in directories)
    return [read(path) for path in paths if os.path.exists(path)]


def of_project(start: Path) -> list[RuleFile]:
    """Read the nearest project file at or above `start`, not looking beyond a repository."""
    for directory in (start, *start.parents):
        for path in (directory / NAME, directory / "pyproject.toml"):
            file = read(os.path.relpath(path, start)) if os.path.isfile(path) else None
            if file and (not file.table or file.text):
                return [file]
        if os.path.exists(directory / ".git"):
            break
    return []


def read(path: str) -> RuleFile:
    try:
        data = Path(path).read_bytes()
    except OSError as exc:
        message = f"cannot read the rules in {path}: {exc.strerror}"
        raise UsageError(error(Code.UNREADABLE_FILE, message, hint="check the path")) from None
    nested = re.search(rb"(?m)^[^#\n]*tool\.accelpin", data.replace(b"\0", b""))  # UTF-16 too
    if nested or "pyproject" in os.path.basename(path):
        return RuleFile(path, decode(data, path) if nested else "", ("tool", "accelpin"))
    return RuleFile(path, decode(data, path))
