"""Whether a file that nobody has named is a dependency file: by its name, then by its content.

The content is only searched, not parsed, so that a damaged dependency file is still found.
"""

from __future__ import annotations

import os
import re
from enum import Enum

from accelpin.inputs.formats import detect_format
from accelpin.inputs.formats.code import MAX_CODE_BYTES, may_install
from accelpin.inputs.formats.requirements import is_named_as_constraints
from accelpin.inputs.formats.unsupported import is_unsupported
from accelpin.inputs.lines import logical_lines
from accelpin.models.text import decode


class DependencyFileKind(Enum):
    LOCK = "lock"
    PYPROJECT = "pyproject"
    SETUPTOOLS = "setuptools"
    REQUIREMENTS = "requirements"
    CONSTRAINTS = "constraints"
    CONDA = "conda"  # an environment file, or a list of packages
    DOCKERFILE = "dockerfile"
    SHELL_SCRIPT = "shell"
    UNSUPPORTED = "unsupported"  # another tool's file, such as a Pipfile


_START_BYTES = 65_536
_CANDIDATE = re.compile(
    r"[^.]*|.*(?:dockerfile|containerfile).*|setup\.(?:py|cfg)|(?:pyproject|pylock|pixi).*\.toml"
    r"|.*\.(?:txt|in|pip|lock|ya?ml|sh|bash|zsh|ksh|slurm|sbatch|docker)"
)
_LIST_SUFFIXES = (".txt", ".in", ".pip", ".lock")
# In a file's or its directory's name. The first has room for the usual misspellings.
_SAYS_REQUIREMENTS = re.compile(
    r"requ?[ie]{0,2}r[ei]?m|constraint|dependenc|(?<![a-z])(?:reqs?|requires?|deps|pip)(?![a-z])"
)
_MAY_SAY_REQUIREMENTS = re.compile(
    r"packages|pkgs|env|freeze|frozen|lock|pin|install|conda|overrid"
)
_FOR_ANOTHER_TOOL = re.compile(r"(?<![a-z])(?:apt|apk|deb|rpm|yum|dnf|brew|bindep|npm)(?![a-z])")
_HAS_VERSION = re.compile(r"[\w\]]\s*(?:[=~<>]=|=)\s*\d|^git\+|^@EXPLICIT")
_LOOKS_LIKE_A_REQUIREMENT = re.compile(
    r"--?[a-zA-Z]|\.{0,2}/\S|\.(?:\[|$)|[\w+]+://|git\+|@EXPLICIT|\$\{|pip3? install"
    r"|[\w.-]+\s*(?:$|\[[\w, .-]*\]|[=<>!~^]+\s*(?:v?\d|$)|\([=<>!~]|@\s*\S+:"
    r"|;\s*\w+_|::|--|\d+\.\d)",
    re.ASCII,
)
_PYPROJECT = re.compile(r"dependenc|project|build-system|tool\.(?:uv|poetry|pdm)")
_SETUP_PY = re.compile(r"\b(?:setuptools|distutils|skbuild|install_requires)\b|^setup\(", re.M)
_SETUP_CFG = re.compile(r"(?:install|setup)[_-]requires|extras[_-]require")
_YAML_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_CONDA_KEYS = {"name", "channels", "dependencies", "prefix", "variables", "platforms", "category"}
_CONDA_DEPENDENCIES = re.compile(
    r"""^["']?dependencies["']?\s*:(?:\s|#.*\n)*(?:\[|-\s*(?:pip\s*:|(?![\w-]+\s*:\s|\{)\S))""",
    re.M,
)
_DOCKER_INSTRUCTION = re.compile(r"^[ \t]*(?:FROM|RUN|from \S+$)\b", re.MULTILINE)


def kind_of(path: str) -> DependencyFileKind | None:
    """Return a file's kind, or None if it is no dependency file."""
    name = os.path.basename(path).lower()
    if not _CANDIDATE.fullmatch(name):
        return None
    if is_unsupported(path):
        return DependencyFileKind.UNSUPPORTED if os.path.isfile(path) else None
    is_list = name.endswith(_LIST_SUFFIXES)
    if is_list and not (name.endswith(".lock") or _may_be_requirements(path)):
        return None  # a data set has thousands of .txt files, which need not be opened
    if not os.path.isfile(path):
        return None
    if name.endswith((".yml", ".yaml")):  # most are not conda's, and its parser is slow to import
        return DependencyFileKind.CONDA if _is_conda_environment(path) else None
    file_format = detect_format(path)
    if file_format.is_lock:
        return DependencyFileKind.LOCK
    if file_format.name == "conda-list":
        return DependencyFileKind.CONDA
    if file_format.name != "requirements":
        return (
            DependencyFileKind(file_format.name) if _has_content(file_format.name, path) else None
        )
    if not is_list or not _is_requirements(path):
        return None
    if is_named_as_constraints(path):
        return DependencyFileKind.CONSTRAINTS
    return DependencyFileKind.REQUIREMENTS


def read_start(path: str, size: int = _START_BYTES) -> str:
    """Return the beginning of a regular file, or "" if it cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as stream:
            return decode(stream.read(size), path, errors="replace")
    except OSError:
        return ""


def _has_content(format_name: str, path: str) -> bool:
    if not os.access(path, os.R_OK):
        return True  # so that the error is reported
    text = read_start(path, MAX_CODE_BYTES)
    if format_name == "pyproject":
        return bool(_PYPROJECT.search(text))
    if format_name == "setuptools":
        return bool((_SETUP_PY if path.endswith(".py") else _SETUP_CFG).search(text))
    if format_name == "dockerfile" and not _DOCKER_INSTRUCTION.search(text):
        return False
    return may_install(text) or os.path.getsize(path) > MAX_CODE_BYTES


def _is_conda_environment(path: str) -> bool:
    """Helm, Ansible and others have a `dependencies` key too, among keys that conda lacks."""
    text = read_start(path)
    is_named_so = re.search(r"env|conda", os.path.basename(path).lower()) is not None
    if "dependencies" not in text and "channels" not in text:
        return is_named_so and not os.access(path, os.R_OK)  # so that the error is reported
    keys = set(_YAML_KEY.findall(text))
    if _CONDA_DEPENDENCIES.search(text):
        has_python = re.search(r"^\s*-\s*(?:python|pip)\b", text, re.MULTILINE) is not None
        return "channels" in keys or has_python or (keys <= _CONDA_KEYS and is_named_so)
    return "channels" in keys and keys <= _CONDA_KEYS and is_named_so  # it has been cut off


def _may_be_requirements(path: str) -> bool:
    name = os.path.basename(path).lower()
    if _FOR_ANOTHER_TOOL.search(name) or name in ("cmakelists.txt", "manifest.in"):
        return False
    return bool(_MAY_SAY_REQUIREMENTS.search(name)) or _says_requirements(path)


def _says_requirements(path: str) -> bool:
    *directories, name = os.path.normpath(path).lower().split(os.sep)
    if name.startswith(("readme", "license")):
        return False
    # As in requirements/cuda/base.txt. The name of a directory further up says little.
    return any(_SAYS_REQUIREMENTS.search(part) for part in (*directories[-2:], name))


def _is_requirements(path: str) -> bool:
    name = os.path.basename(path).lower()
    if re.fullmatch(r"(?:requirements|constraints)\.(?:txt|in)", name):
        return True
    if name.endswith(".lock") and not _SAYS_REQUIREMENTS.search(name):
        return False
    lines = [line.text for line in logical_lines(read_start(path).split("\n"), {})]
    valid = [line for line in lines if _LOOKS_LIKE_A_REQUIREMENT.match(line)]
    if len(valid) * 2 < len(lines):
        return False
    # A list of bare words may be anything, so then the file's own name must say what it is.
    directory = os.path.basename(os.path.dirname(path)).lower()
    if _SAYS_REQUIREMENTS.search(name) or directory.startswith(("req", "constraint")):
        return True
    return any(_HAS_VERSION.search(line) for line in valid)
