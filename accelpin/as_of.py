"""The date of --as-of. For `auto` it comes from the project's commits, or else from its pins."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import NormalizedName, canonicalize_name

from accelpin.build.project import read_project
from accelpin.config.readers import AUTO, NOW
from accelpin.models.errors import InvalidMetadataError
from accelpin.models.filenames import parse_version
from accelpin.models.findings import Code, Finding, note, warning
from accelpin.models.metadata import marker_applies, parse_metadata
from accelpin.models.requirements import RequirementLine
from accelpin.models.values import frozen
from accelpin.resolution.problem import Problem
from accelpin.wheel.archive import InvalidArchiveError

# A commit that changes only other files, such as a README or a licence, says nothing about the
# versions that the code was run with. These are git's pathspecs, in which * also matches a slash.
_CODE_AND_DEPENDENCIES = (
    *("*.py", "*.pyx", "*.c", "*.cc", "*.cpp", "*.cu", "*.rs"),
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt"),
    *("*pyproject.toml", "*setup.cfg", "*pylock*.toml", "*uv.lock", "*poetry.lock"),
    *("*environment*.yml", "*environment*.yaml", "*conda*.yml", "*conda*.yaml"),
)
_GIT_TIMEOUT = 30  # seconds


@frozen
class _Evidence:
    date: str  # YYYY-MM-DD
    reason: str


def choose_date(
    setting: str, problem: Problem, *, directory: Path | None, environ: Mapping[str, str]
) -> tuple[str | None, Finding | None]:
    """Return the date for a value of --as-of, or None for the newest versions, and a message.

    Without a `directory`, the project is that of the first local requirement or file.
    """
    if setting == NOW:
        return None, None
    if setting != AUTO:
        return setting, _announce(setting)

    directory = directory or _project_directory(problem)
    commit, is_certain = _last_commit(directory, environ)
    evidence = commit if is_certain else _newest_pin(problem) or commit
    if evidence is None:
        message = (
            "--as-of auto has no effect: the project has no commit that changes its code, "
            "and no pin with an upload time"
        )
        return None, warning(Code.AS_OF, message, hint="give the date, as in --as-of 2024-03-31")
    return evidence.date, _announce(f"{evidence.date} ({evidence.reason})")


def _announce(date: str) -> Finding:
    message = f"public packages are preferred as of {date}"
    hint = "old versions lack later security fixes; for the newest, pass --as-of now"
    return note(Code.AS_OF, message, hint=hint)


def _local_projects(problem: Problem) -> list[Path]:
    paths = [line.url.path for line in problem.requirements if line.url and line.url.is_local]
    return [path for path in paths if os.path.isdir(path)]


def _project_directory(problem: Problem) -> Path:
    """Return the directory of the first requirements file, else of the first local project."""
    for line in problem.requirements:
        if os.path.isfile(line.origin.file):
            directory = Path(line.origin.file).absolute().parent
            # In requirements/base.txt, the code is one level up.
            return directory.parent if directory.name.startswith("requirements") else directory
    projects = _local_projects(problem)
    return projects[0] if projects else Path.cwd()


def _last_commit(directory: Path, environ: Mapping[str, str]) -> tuple[_Evidence | None, bool]:
    """Return the last commit that changed code or dependencies, and whether that is certain.

    It is not for the first commit of a shallow clone, which seems to add every file.
    """
    git = partial(_git, directory, environ)
    output = git("rev-list", "-1", "--timestamp", "HEAD", "--", *_CODE_AND_DEPENDENCIES)
    if len(output) < 2 or not output[0].isdecimal():
        return None, False
    timestamp, commit = output[:2]
    try:
        date = datetime.fromtimestamp(int(timestamp), timezone.utc).date().isoformat()
    except (ValueError, OverflowError, OSError):
        return None, False
    is_first = git("rev-list", "-1", "--parents", commit) == [commit]
    is_cut_off = is_first and git("rev-parse", "--is-shallow-repository") == ["true"]
    reason = "the last commit to the project's code or dependencies"
    if is_cut_off:
        reason = "the first commit of this shallow clone"
    return _Evidence(date, reason), not is_cut_off


def _git(directory: Path, environ: Mapping[str, str], *arguments: str) -> list[str]:
    """Return the words that a git command prints, or none if git is missing or fails."""
    # Variables such as GIT_DIR, which a hook inherits, would lead to another repository.
    variables = {name: value for name, value in environ.items() if not name.startswith("GIT_")}
    variables.update(GIT_NO_LAZY_FETCH="1", GIT_TERMINAL_PROMPT="0", GIT_ALLOW_PROTOCOL="none")
    try:
        result = subprocess.run(
            ["git", "-C", str(directory), *arguments],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=variables,
            timeout=_GIT_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return result.stdout.decode(errors="replace").split() if result.returncode == 0 else []


def _newest_pin(problem: Problem) -> _Evidence | None:
    """Return the newest pinned version. A minimum version that is newer still counts instead."""
    requirements = list(_public_requirements(problem))
    for name, _ in requirements:
        problem.repository.prefetch(partial(problem.history, name))
    pins = []
    minimums = []
    for name, specifier in requirements:
        for clause in specifier:
            version = parse_version(clause.version.removesuffix(".*"))
            if version is None or clause.operator not in ("==", "===", "~=", ">="):
                continue
            release = problem.history(name).of(version)
            if release is None or release.date is None:
                continue
            if clause.operator == ">=":
                minimums.append(_Evidence(release.date, f"the newest minimum, {name} {version}"))
            else:
                pins.append(_Evidence(release.date, f"the newest pin, {name} {version}"))
    return max(pins + minimums, key=lambda evidence: evidence.date) if pins else None


def _public_requirements(problem: Problem) -> Iterator[tuple[NormalizedName, SpecifierSet]]:
    """Yield the versioned requirements that the resolver would ask the public indexes about."""
    lines = [line for line in problem.requirements if _applies(problem, line)]
    requirements = [(line.name, line.specifier) for line in lines if line.name]
    direct = {line.name for line in (*lines, *problem.constraints) if line.url}
    for directory in _local_projects(problem):
        try:
            metadata = parse_metadata(read_project(directory, is_sdist=False).headers)
        except (InvalidArchiveError, InvalidMetadataError, OSError):
            continue  # only a build can tell its dependencies, and that build needs the date
        direct.add(metadata.name)
        for requirement in problem.policy.dependencies(metadata):
            requirements.append((canonicalize_name(requirement.name), requirement.specifier))
    for name, specifier in requirements:
        is_public = not (problem.is_vendor_package(name) or problem.policy.in_stack(name))
        if specifier and is_public and name not in direct and not problem.policy.denial(name):
            yield name, specifier


def _applies(problem: Problem, line: RequirementLine) -> bool:
    try:
        return marker_applies(line.marker, problem.policy.markers)
    except ValueError:
        return False  # the resolver reports it
