"""Choose the file that a project's author would have you install."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence

from accelpin.inputs.discovery import DependencyFile, find_dependency_files
from accelpin.inputs.file_kinds import DependencyFileKind as Kind
from accelpin.inputs.text import read_text
from accelpin.models.errors import UsageError
from accelpin.models.findings import Code, error, join_first
from accelpin.models.toml import Toml
from accelpin.models.values import frozen

_SCRIPTS = (Kind.DOCKERFILE, Kind.SHELL_SCRIPT)
# A file's path below the root is judged by its words. These mark a file as not the main one.
_SIDE_WORDS = re.compile(
    r"all|bench\w*|build|ci|demos?|dev|develop\w*|docs?|eval\w*|examples?|extras?|github|lint\w*"
    r"|min|notebooks?|optional|party|style|test\w*|tools?|tutorials?|typing|vendor"
)
_MAIN_WORDS = re.compile(
    r"requirements?|environment|env|conda|base|common|core|default|main|prod\w*|runtime|txt|ya?ml"
)
_OTHER_SYSTEMS = re.compile(r"apple|darwin|mac\w*|mps|osx|win|win32|windows")
_LOCK_ORDER = ("pylock.toml", "uv.lock", "poetry.lock")


@frozen
class ProjectFiles:
    """What `setup` has found in a directory."""

    directory: str
    chosen: DependencyFile | None  # None if the project has no file that can be installed
    others: tuple[DependencyFile, ...]  # the files that it passes over, best first
    scripts: tuple[str, ...]  # Dockerfiles and shell scripts that install something
    is_package: bool
    needs_build: bool  # whether only a build of the project tells its dependencies

    @property
    def build_file(self) -> str:
        """The file that describes the project as a package."""
        is_setup_py = self.needs_build and os.path.isfile(os.path.join(self.directory, "setup.py"))
        name = "setup.py" if is_setup_py else "pyproject.toml"
        return os.path.normpath(os.path.join(self.directory, name))


def find_project_files(
    directory: str, environ: Mapping[str, str], is_for_platform: Callable[[str], bool | None]
) -> ProjectFiles:
    """Rank the dependency files in a directory and one level below it. Raises UsageError.

    `is_for_platform` says whether a lock was made for this platform, or None if it does not say.
    """
    found = find_dependency_files(directory, environ).files
    near = [file for file in found if len(_parts(directory, file)) <= 2]
    in_root = [file for file in near if len(_parts(directory, file)) == 1]
    pyproject = _read_pyproject(directory)
    has_setup_py = any(os.path.basename(file.path) == "setup.py" for file in in_root)
    is_static = _lists_dependencies(pyproject)
    is_dynamic = "dependencies" in _list(pyproject.get(("project", "dynamic")))

    def of_kind(files: Sequence[DependencyFile], kind: Kind) -> list[DependencyFile]:
        matching = [file for file in files if file.kind is kind]
        return sorted(matching, key=lambda file: _rank(directory, file))

    is_package = has_setup_py or _describes_package(directory, pyproject)
    locks = sorted(of_kind(in_root, Kind.LOCK), key=lambda file: _lock_rank(file, is_for_platform))
    pyprojects = of_kind(in_root, Kind.PYPROJECT) if is_static or is_dynamic else []
    lists = [*of_kind(near, Kind.REQUIREMENTS), *of_kind(near, Kind.CONDA)]
    builds = of_kind(in_root, Kind.SETUPTOOLS) or of_kind(in_root, Kind.PYPROJECT)
    ranked = [
        *(file for file in locks if not _is_side_file(directory, file)),
        *pyprojects,
        *(file for file in lists if _is_in_usual_place(directory, file)),
        *(builds[-1:] if is_package else ()),
        *(file for file in lists if not _is_side_file(directory, file)),
    ]
    chosen = ranked[0] if ranked else None
    others = dict.fromkeys([*ranked, *locks, *lists, *of_kind(in_root, Kind.UNSUPPORTED)])
    return ProjectFiles(
        directory=directory,
        chosen=chosen,
        others=tuple(file for file in others if file != chosen),
        scripts=tuple(file.path for file in near if file.kind in _SCRIPTS),
        is_package=is_package,
        needs_build=not is_static,
    )


def describe_choice(files: ProjectFiles) -> str:
    """Say which file was chosen, and which were passed over."""
    assert files.chosen
    passed_over = [*(file.path for file in files.others), *files.scripts]
    if not passed_over:
        return f"Using {files.chosen.path}"
    return f"Using {files.chosen.path}; passed over {join_first(passed_over, 4)} (-r FILE chooses)"


def nothing_to_install(files: ProjectFiles) -> UsageError:
    """Return the error for a project in which no file was chosen."""
    message = f"{files.directory} has no lock, pyproject.toml, requirements, conda file or setup.py"
    hint = "give the project's root directory, or name its requirements with -r FILE"
    details = []
    if files.others:
        message = f"{files.directory} has no main dependency file"
        details.append(f"passed over: {join_first([file.path for file in files.others])}")
    if files.scripts:
        details.append(f"these files run an installer: {join_first(files.scripts)}")
        hint += "; to run an install script under the rules: accelpin run --adapt -- sh SCRIPT"
    return UsageError(error(Code.USAGE, message, *details, hint=hint))


def _parts(directory: str, file: DependencyFile) -> list[str]:
    return os.path.relpath(file.path, directory).split(os.sep)


def _words(directory: str, file: DependencyFile) -> list[str]:
    return re.findall(r"[a-z0-9]+", os.path.relpath(file.path, directory).lower())


def _is_side_file(directory: str, file: DependencyFile) -> bool:
    words = _words(directory, file)
    return any(_SIDE_WORDS.fullmatch(word) or _OTHER_SYSTEMS.fullmatch(word) for word in words)


def _is_in_usual_place(directory: str, file: DependencyFile) -> bool:
    *parents, _ = _parts(directory, file)
    is_near = all(parent.lower().startswith("req") for parent in parents)
    return is_near and not _is_side_file(directory, file)


def _rank(directory: str, file: DependencyFile) -> tuple[int, bool, int, bool, str]:
    """The plainest name comes first. Of variants, the one for the CPU needs the fewest changes."""
    words = _words(directory, file)
    unusual = [word for word in words if not _MAIN_WORDS.fullmatch(word)]
    is_input = file.path.endswith(".in")
    return len(unusual), "cpu" not in words, len(_parts(directory, file)), is_input, file.path


def _lock_rank(
    file: DependencyFile, is_for_platform: Callable[[str], bool | None]
) -> tuple[int, int]:
    name = os.path.basename(file.path)
    position = _LOCK_ORDER.index(name) if name in _LOCK_ORDER else len(_LOCK_ORDER)
    return (True, None, False).index(is_for_platform(file.path)), position


def _read_pyproject(directory: str) -> Toml:
    path = os.path.normpath(os.path.join(directory, "pyproject.toml"))
    return Toml(read_text(path) if os.path.isfile(path) else "", path, Code.UNREADABLE_FILE)


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _lists_dependencies(pyproject: Toml) -> bool:
    in_poetry = set(pyproject.keys(("tool", "poetry", "dependencies"))) - {"python"}
    return bool(pyproject.get(("project", "dependencies")) or in_poetry)


def _describes_package(directory: str, pyproject: Toml) -> bool:
    """uv does not install a project that has no build system, so its authors do not expect it."""
    stated = (
        pyproject.get(("tool", "uv", "package")),
        pyproject.get(("tool", "poetry", "package-mode")),
    )
    if False in stated:
        return False
    if "build-system" in pyproject.data:
        has_setup_cfg = os.path.isfile(os.path.join(directory, "setup.cfg"))
        return has_setup_cfg or any(map(pyproject.get, [("project",), ("tool", "poetry")]))
    uses_uv = pyproject.get(("tool", "uv")) or os.path.exists(os.path.join(directory, "uv.lock"))
    return "project" in pyproject.data and (True in stated or not uses_uv)
