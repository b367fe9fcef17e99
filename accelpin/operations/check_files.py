"""Which files `check` reads: those that are named, and those that it finds in directories."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from accelpin.config.layers import Layers
from accelpin.inputs.formats import InputFormat, Part, unsupported
from accelpin.models.errors import AccelpinError, UsageError, usage_error
from accelpin.models.findings import Code, Severity
from accelpin.models.values import entity

if TYPE_CHECKING:
    from accelpin.inputs.discovery import Exclusions
    from accelpin.operations.check_log import FindingLog


@entity
class InputFile:
    path: str
    is_discovered: bool = False  # found in a directory
    format: InputFormat | None = None  # these two are set when the file has been read
    parts: tuple[Part, ...] = ()


def select_files(
    paths: Sequence[str],
    *,
    ignore_unknown: bool,
    layers: Layers,
    environ: Mapping[str, str],
    log: FindingLog,
) -> list[InputFile]:
    """Return each file once. What cannot be searched or read goes to the log."""
    selected: dict[str, InputFile] = {}
    for path in paths or ["."]:
        try:
            if os.path.isdir(path):
                files = list(_search(path, layers, environ, log))
            elif ignore_unknown and os.path.exists(path):
                files = [InputFile(path)] if _is_wanted(path, layers, log) else []
            else:
                files = [InputFile(path)]
        except AccelpinError as exc:
            log.add_failure(exc, path)
            continue
        for file in files:
            name = log.name_of(file.path)
            if name not in selected or not file.is_discovered:
                selected[name] = replace(file, path=name)
    return list(selected.values())


def without_included(files: Sequence[InputFile]) -> list[InputFile]:
    """Leave out each discovered requirements file that is checked as a part of another file.

    The other file knows more about it: it may hold constraints, or belong to an extra.
    """
    includes = {file.path: _included_by(file) for file in files}
    included_by_any = set().union(*includes.values())
    covered: set[str] = set()
    kept = set()
    # Of files that include each other, one must stay.
    for file in sorted(files, key=lambda file: os.path.realpath(file.path) in included_by_any):
        is_requirements = file.format is not None and file.format.name == "requirements"
        if not (file.is_discovered and is_requirements and os.path.realpath(file.path) in covered):
            kept.add(file.path)
            covered |= includes[file.path]
    return [file for file in files if file.path in kept]


def _included_by(file: InputFile) -> set[str]:
    names = set()
    for part in file.parts:
        with_requirements = {line.origin.file for line in part.reader.requirements}
        for name in part.reader.texts:
            # `-c requirements.txt` is common, and that file is installed too.
            if name in with_requirements or "req" not in os.path.basename(name).lower():
                names.add(name)
    return set(map(os.path.realpath, names - {file.path}))


def _search(
    directory: str, layers: Layers, environ: Mapping[str, str], log: FindingLog
) -> Iterator[InputFile]:
    from accelpin.inputs.discovery import find_dependency_files  # slow to import

    discovery = find_dependency_files(directory, environ, _exclusions(layers))
    log.add(discovery.findings, directory)
    if not discovery.files:
        message = f"found no dependency file in {os.path.abspath(directory)}"
        raise usage_error(message, "run it in the project's directory, or name the files to check")
    for file in discovery.files:
        if _is_readable(file.path, log):
            yield InputFile(file.path, is_discovered=True)


def _is_wanted(path: str, layers: Layers, log: FindingLog) -> bool:
    from accelpin.inputs.file_kinds import kind_of  # slow to import

    return bool(kind_of(path)) and not _exclusions(layers).match(path) and _is_readable(path, log)


def _is_readable(path: str, log: FindingLog) -> bool:
    """A file in a format that accelpin does not read is only a warning, unless it is named."""
    try:
        unsupported.reject(path)
    except UsageError as exc:
        log.add([replace(exc.findings[0], severity=Severity.WARNING, code=Code.UNCHECKED)], path)
        return False
    return True


def _exclusions(layers: Layers) -> Exclusions:
    from accelpin.inputs.discovery import Exclusions  # slow to import

    patterns, where = layers.setting("exclude") or ((), "")
    # A file that --rules names is a copy, and may be anywhere.
    is_projects_own = where == layers.project_file and not layers.settings.rules_file
    return Exclusions(patterns, os.path.dirname(where) if is_projects_own else ".")
