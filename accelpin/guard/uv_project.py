"""What `uv pip install` takes from the file system: its target, extras and settings."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from accelpin.config.arguments import Arguments
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError, usage_error
from accelpin.models.findings import COMMAND_LINE, Code, Finding, warning
from accelpin.models.requirements import Option
from accelpin.models.toml import Toml

_EXTRAS_TABLES = (
    ("project", "optional-dependencies"),
    ("tool", "setuptools", "dynamic", "optional-dependencies"),
    ("tool", "poetry", "extras"),
)
_INDEX_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index", "pip")


def target(given: Arguments, environ: Mapping[str, str]) -> list[Option]:
    """Return the --python that uv would use, or nothing if uv would find no environment."""
    requested = given.last("python") or ""
    version = re.fullmatch(r"(?:c?python@?)?(3(?:\.\d+)?)(?:\.\d+)?", requested)
    if requested and not version:
        return [Option("python", requested, COMMAND_LINE)]
    program = f"python{version[1]}" if version else "python3"
    if given.has("system"):
        directories = environ.get("PATH", os.defpath).split(os.pathsep)
        search_path = [path for path in directories if not _is_virtual(Path(path).parent)]
    else:
        environment = environ.get("VIRTUAL_ENV") or _active_conda(environ) or _nearest_venv()
        if not environment and not version:
            return []
        search_path = [os.path.join(environment, "bin")] if environment else []
    python = shutil.which(program, path=os.pathsep.join(search_path))
    if python is None:
        message = f"there is no {program} where `uv pip install` would look for it"
        raise usage_error(message, "activate an environment, or pass --python PATH")
    return [Option("python", python, COMMAND_LINE)]


def _is_virtual(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg")


def _active_conda(environ: Mapping[str, str]) -> str | None:
    """To uv, conda's base environment is a system Python."""
    return None if environ.get("CONDA_DEFAULT_ENV") == "base" else environ.get("CONDA_PREFIX")


def _nearest_venv() -> str | None:
    for directory in _upwards():
        if _is_virtual(directory / ".venv"):
            return str(directory / ".venv")
    return None


def _upwards() -> tuple[Path, ...]:
    return (Path.cwd(), *Path.cwd().parents)


def all_extras(given: Arguments) -> list[str]:
    """Return the extras of the files that -r names. Raises UsageError if they are not known."""
    paths = [path for path in given.values("requirements") if path.endswith(".toml")]
    if not paths:
        raise usage_error(
            "--all-extras needs -r pyproject.toml", "for a package, write NAME[EXTRA]"
        )
    extras = []
    for toml in map(_read, paths):
        names = [name for table in _EXTRAS_TABLES for name in toml.keys(table)]
        names += _strings(toml, "extras")  # of a pylock.toml
        if not names and "optional-dependencies" in _strings(toml, "project", "dynamic"):
            message = f"--all-extras cannot be used: the extras of {toml.file} are dynamic"
            raise usage_error(message, "name them, as in .[EXTRA,EXTRA]")
        extras += names
    return list(dict.fromkeys(extras))


def file_with_sources(given: Arguments) -> str | None:
    """Return a pyproject.toml of this command that has the table [tool.uv.sources]."""
    paths = [path for path in given.values("requirements") if path.endswith(".toml")]
    paths += [group.rpartition(":")[0] or "pyproject.toml" for group in given.values("group")]
    for text in (*given.positional, *given.values("editable")):
        paths.append(os.path.join(text.partition("[")[0], "pyproject.toml"))
    for path in filter(os.path.isfile, paths):
        if _read(path).get(("tool", "uv", "sources")):
            return path
    return None


def unread_settings(given: Arguments) -> Iterator[Finding]:
    """Warn of the settings in the project's configuration that only uv would apply."""
    named = {os.path.abspath(path) for path in given.values("requirements")}
    for directory in _upwards():
        for name, table in (("uv.toml", ()), ("pyproject.toml", ("tool", "uv"))):
            path = directory / name
            try:
                toml = _read(os.path.relpath(path)) if os.path.isfile(path) else None
            except UsageError:
                continue  # uv passes over a damaged file too
            if toml is None or (table and toml.get(table) is None):
                continue
            keys = ("pip",) if str(path) in named else _INDEX_KEYS
            for key in sorted(set(keys) & set(toml.keys(table))):
                message = f"uv's setting `{key}` is not applied"
                hint = "pass it as options, or pass --no-config"
                yield warning(Code.UNCHECKED, message, origin=toml.origin((*table, key)), hint=hint)
            return


def _read(path: str) -> Toml:
    return Toml(read_text(path), path, Code.UNREADABLE_FILE)


def _strings(toml: Toml, *keys: str) -> list[str]:
    value = toml.get(keys)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
